"""A large monitor answers `/api/report` from its stored state."""

import json
import time
from threading import Event

import numpy as np
import pytest

from streameval.monitor import view
from tests.service.servers import service


@pytest.fixture
def caller(tmp_path):
    rng, now = np.random.default_rng(0), time.time()
    scores, ages = rng.random(400).tolist(), np.linspace(5 * 86_400, 3 * 3600, 400).tolist()
    predictions = [
        {"id": n, "time": now - ages[n], "score": scores[n], "shop": n % 40} for n in range(400)
    ]
    labels = [{"id": n, "label": bool(rng.random() < scores[n])} for n in range(0, 400, 3)]
    with service(state=str(tmp_path), by="shop", window="30d", wait="30d") as caller:
        assert not caller.send("predictions", predictions)
        assert not caller.send("labels", labels)
        yield caller


def test_it_is_the_report_of_the_live_board(caller, monkeypatch):
    def reports():
        answers = [caller.request("GET", f"api/report{query}") for query in ("", "?where=shop=7")]
        return [json.loads(text) for _, _, text in answers]

    live = reports()
    assert [len(each["periods"][1]["segments"]) for each in live] == [40, 1]
    monkeypatch.setattr(view, "_MANY_PARTS", 0)
    for stored, expected in zip(reports(), live, strict=True):
        for key in ("metrics", "intervals", "rows", "labels", "segments", "periods", "notes"):
            assert stored.get(key) == expected.get(key)
        assert stored["windows"]["30d"]["confusion"] == expected["windows"]["30d"]["confusion"]
    assert caller.status("api/report?where=nothing=1") == 400


def test_posts_are_committed_while_it_is_made(caller, monkeypatch):
    report, posted = view.View.report, Event()

    def interrupted(self):
        assert not caller.send("predictions", [{"id": "late", "score": 0.5, "shop": 1}])
        posted.set()
        return report(self)

    monkeypatch.setattr(view, "_MANY_PARTS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(view.View, "report", interrupted)
        assert caller.report()["traffic"]["n"] == 400
    assert posted.is_set()
    assert caller.report()["traffic"]["n"] == 401
