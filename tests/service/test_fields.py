"""A request's fields are found, and its values read, by the rules of a log."""

import json
import time

import pytest

from streameval.monitor.service import caps
from tests.service.servers import CSV, service


def test_fields_are_found_by_the_names_of_a_logs_columns():
    last_month = time.time() - 30 * 86_400
    rows = [
        {"Target": 1, "proba": 0.9, "timestamp": last_month},
        {"y_true": 1, "score": 0.9, "prediction": 0, "weight": 3},
        {"label": 1, "truth": 0, "score": 0.9},
    ]
    with service(window="1h") as caller:
        assert "any of 'label', 'truth'" in caller.send("predictions", rows)[3]
        report = caller.report()
    assert (report["n"], report["metrics"]["recall"]) == (2, 0.25)
    assert report["windows"]["1h"]["n"] == 1


def test_a_field_may_be_a_segment_too():
    with service(by=["prediction", "weight"]) as caller:
        assert not caller.send("predictions", {"y": 1, "prediction": 1, "weight": "heavy"})
        assert caller.report()["metrics"]["recall"] == 1


def test_a_row_that_names_its_scores_in_another_order_is_rejected():
    rows = [{"y": "a", "out": {"p": [0.8, 0.2], "names": [*names]}} for names in ("ab", "ba")]
    with service(task="multiclass", classes="a,b", score="out.p") as caller:
        errors = caller.send("predictions", rows)
    assert (list(errors), "'out.names' names the scores" in errors[2]) == ([2], True)


def test_a_path_goes_on_into_json_in_text():
    with service(score="out.p.1") as caller:
        assert not caller.send("predictions", {"y": 1, "out": json.dumps({"p": [0.1, 0.9]})})
        assert not caller.send("predictions", 'y,out\n1,"{""p"": [0.8, 0.2]}"\n', CSV)
        assert caller.report()["metrics"]["recall"] == 0.5


def test_a_third_value_is_rejected_even_after_a_restart(tmp_path):
    def rows(*labels):
        return [{"label": label, "score": 0.9} for label in labels]

    with service(positive="bad", state=tmp_path) as caller:
        assert list(caller.send("predictions", rows("ok", "tbd"))) == [1, 2]
        assert not caller.send("predictions", rows("bad", "ok"))
    with service(positive="bad", state=tmp_path) as caller:
        assert list(caller.send("predictions", rows("tbd", "OK"))) == [1]
        report = caller.report()
    assert report["confusion"] == {"tp": 1, "fp": 2, "fn": 0, "tn": 0}
    assert (report["metrics"]["precision"], list(report["cautions"])) == (None, ["rejected"])


def test_a_miss_outside_the_classes_may_come_before_any_scores():
    with service(task="multiclass", classes="a,b") as caller:
        assert not caller.send("predictions", {"label": "b", "prediction": "pass"})
        assert not caller.send("predictions", [{"label": y, "score": [0.8, 0.2]} for y in "aab"])
        metrics = caller.report()["metrics"]
    assert (metrics["accuracy"], metrics["precision_macro"]) == (0.5, pytest.approx(1 / 3))


def test_segments_past_the_cap_on_classes_are_pooled(monkeypatch):
    monkeypatch.setattr(caps, "MAX_CLASS_SEGMENTS", 4)
    rows = [{"label": "a", "prediction": "ab"[shop > 1], "shop": shop} for shop in range(5)]
    with service(task="multiclass", by="shop") as caller:
        assert not caller.send("predictions", rows)
        assert not caller.send("predictions", {"label": "c", "prediction": "c", "shop": 0})
        report = caller.report()
    assert report["metrics"]["accuracy"] == 0.5
    assert [segment["n"] for segment in report["segments"]] == [2, 4]
