"""A misreading is pointed out by every route, and a sound log by none."""

import json
import pickle
import threading
import time

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.cli import main
from streameval.monitor.spec import watch_spec
from streameval.monitor.watch import run as watching
from streameval.replay.cluster import driver
from streameval.server.dashboard import dashboard_data
from streameval.server.queries import PageQuery
from tests.browser import chromium, open_page  # noqa: F401 - fixtures
from tests.monitor.pieces import recorder_of
from tests.replay.test_cluster import dask_client  # noqa: F401 - a fixture

TRUTH = [1, 0, 1, 0, 0, 1, 0, 1, 0, 0]
DECIDED = [1, 0, 1, 0, 1, 0, 0, 1, 0, 0]
SURE = [0.92, 0.96, 0.71, 0.82, 0.62, 0.65, 0.91, 0.83, 0.73, 0.98]
SCORES = [sure if decided else 1 - sure for sure, decided in zip(SURE, DECIDED, strict=True)]
THREE = [0, 1, 2] * 3
NAMED = [f"LABEL_{name}" for name in THREE]


def spelled(values, negative, positive):
    return [positive if value else negative for value in values]


def binary(**settings):
    return se.BinaryEvaluator(**settings)


MAIL = spelled(TRUTH, "ham", "spam")
MISREAD = [
    ("confidence", binary(), TRUTH, SURE, DECIDED),
    ("confidence", binary(), DECIDED, SURE, None),
    ("confidence", binary(), TRUTH, SURE, [0] * 10),
    ("threshold", binary(), TRUTH, [8 * score - 4 for score in SCORES], None),
    ("threshold", se.MultilabelEvaluator(["a", "b"]), [[1, 0]], [[3.0, -2.0]], None),
    ("classes", se.MulticlassEvaluator(), THREE, None, NAMED),
    ("classes", se.MulticlassEvaluator(), NAMED, [{0: 0.5, 1: 0.3, 2: 0.2}] * 9, None),
    ("classes", se.MulticlassEvaluator(), NAMED, [{0: 0.5, 1: 0.3, 2: 0.2}] * 9, NAMED),
    ("positive", binary(positive="spam"), MAIL, None, spelled(DECIDED, False, True)),
    ("positive", binary(positive="spam"), MAIL, None, spelled(DECIDED, "LABEL_0", "LABEL_1")),
    ("positive", binary(positive="junk"), MAIL, SCORES, None),
]
SOUND = [
    (binary(), TRUTH, SCORES, DECIDED),
    (binary(positive=1), spelled(TRUTH, -1, 1), SCORES, DECIDED),
    (binary(), TRUTH, SURE, [sure > 0.8 for sure in SURE]),
    (binary(), TRUTH, [1 - score for score in SCORES], None),
    (binary(), TRUTH, [0.5] * 10, DECIDED),
    (binary(), TRUTH, [8 * score for score in SCORES], DECIDED),
    (binary(threshold=0), TRUTH, [8 * score - 4 for score in SCORES], None),
    (binary(positive="spam"), ["ham"] * 10, SCORES, spelled(DECIDED, "ham", "spam")),
    (binary(positive="spam"), ["ham"] * 10, SCORES, ["ham"] * 10),
    (binary(positive="spam"), MAIL, SCORES, ["ham"] * 10),
    (se.MulticlassEvaluator(), THREE, None, [1, 2, 0] * 3),
    (se.MulticlassEvaluator(), [0, 1], None, [2, 3]),
    (se.MultilabelEvaluator(["a", "b"]), [[1, -1], [-1, 1]], None, [[1, -1], [-1, -1]]),
]


def rows(y_true, score, y_pred):
    blank = [None] * len(y_true)
    return list(zip(y_true, score or blank, y_pred or blank, strict=True))


def by_every_route(template, y_true, score, y_pred, folder):
    """Reports of the same samples."""
    samples = rows(y_true, score, y_pred)
    single, batch, *halves = (template.empty_copy() for _ in range(4))
    segmented = se.Segmented(template, by="half")
    for place, (truth, one, decision) in enumerate(samples):
        single.update(truth, one, y_pred=decision)
        halves[place % 2].update(truth, one, y_pred=decision)
        segmented.update(truth, one, y_pred=decision, segment={"half": place % 2})
    batch.update_many(y_true, score, y_pred=y_pred)
    segmented.save(folder / "saved")
    for half in (0, 1):
        with se.Monitor(template, state=folder / "state", windows="1h") as monitor:
            for place, (truth, one, decision) in list(enumerate(samples))[half::2]:
                monitor.log_prediction(place, one, y_pred=decision)
                monitor.log_label(place, truth)
    pickled = pickle.loads(pickle.dumps(single))
    routes = single, batch, halves[0].merge(halves[1]), pickled, se.load(folder / "saved"), monitor
    return [route.report() for route in routes]


@pytest.mark.parametrize(("kind", "template", "y_true", "score", "y_pred"), MISREAD)
def test_a_misreading_is_noted_once_by_every_route(tmp_path, kind, template, y_true, score, y_pred):
    reports = by_every_route(template, y_true, score, y_pred, tmp_path)
    note = reports[0].notes[0]
    assert reports[0].cautions[kind].lower() + "." == note.lower()
    assert "--" not in note
    for report in reports:
        assert (list(report.cautions), report.notes[0]) == ([kind], note)
        assert json.dumps(report.to_dict()).count(note) == 1


@pytest.mark.parametrize(("template", "y_true", "score", "y_pred"), SOUND)
def test_sound_samples_raise_none(tmp_path, template, y_true, score, y_pred):
    reports = by_every_route(template, y_true, score, y_pred, tmp_path)
    assert not any(report.cautions for report in reports)


@pytest.mark.parametrize("size", [3, 10, 30, 3000])
@pytest.mark.parametrize("share", [0.002, 0.5, 0.95])
@pytest.mark.parametrize("gap", [-3, 0, 1, 6])
def test_models_good_and_bad_raise_none(size, share, gap):
    rng = np.random.default_rng(size)
    for _ in range(5):
        truth = rng.random(size) < share
        logits = rng.normal(size=size) + gap * (truth - 0.5) + np.log(share / (1 - share))
        scores = 1 / (1 + np.exp(-logits))
        for y_pred in (None, scores > 0.5, scores > share):
            ev = binary(max_bins=64)
            ev.update_many(truth, scores, y_pred=y_pred)
            assert not ev.report().cautions


def test_a_caution_leaves_with_its_samples_or_when_the_positive_class_arrives():
    ev = binary(window=se.Last(10))
    ev.update_many(TRUTH, SURE, y_pred=DECIDED)
    assert ev.report().cautions
    ev.update_many(TRUTH, SCORES, y_pred=DECIDED)
    assert not ev.report().cautions

    ev = binary(positive="cat")
    ev.update("cat", 0.9)
    loaded = pickle.loads(pickle.dumps(ev))
    loaded.update_many(["dog", "hen"], [0.1, 0.2])
    assert not loaded.report().cautions


@pytest.mark.parametrize(
    "other", ["germany", " GERMANY", "\N{FULLWIDTH LATIN CAPITAL LETTER G}ermany"]
)
def test_segments_that_look_alike(other):
    seg = se.Segmented(binary(), by=["os", "country"])
    seg.update(1, 0.9, segment={"os": "a", "country": "Germany"})
    seg.update(1, 0.9, segment={"os": "b", "country": "France"})
    assert not seg.report().cautions
    seg.update(0, 0.2, segment={"os": "b", "country": other})
    assert repr(other) in seg.report().cautions["segments"]


def test_ids_that_repeat_or_never_meet():
    with se.Monitor(binary()) as monitor:
        for id_ in range(10):
            monitor.log_label(id_, 1)
        assert not monitor.report().cautions  # their predictions may be yet to come
        for id_ in range(20):
            monitor.log_prediction(id_ % 4, 0.9)
        cautions = monitor.report().cautions
        assert cautions["duplicates"].startswith("16 of 20 predictions")
        assert cautions["unmatched"].startswith("6 of 10 labels")
        assert (
            dashboard_data(recorder_of(monitor), PageQuery())["warnings"][:2]
            == monitor.report().notes[:2]
        )


def test_logs_that_never_meet_are_warned_of_once():
    predictions = pd.DataFrame({"id": [f"0{id_}" for id_ in range(10)], "score": SCORES})
    labels = pd.DataFrame({"id": range(10), "label": TRUTH})
    with pytest.warns(UserWarning, match="'00' and '0'"):
        result = se.replay_log(predictions, labels_from=labels, id="id")
    assert len(result.warnings) == 1
    assert result.report().notes[0].startswith("No label met a prediction")


LOGS = {
    "--confidence": ({"label": TRUTH, "score": SURE, "p": DECIDED}, "--prediction p"),
    "--threshold": ({"label": TRUTH, "score": range(10)}, ""),
    "'SPAM'": ({"label": TRUTH, "score": SCORES, "box": [*MAIL[:9], "SPAM"]}, "--by box"),
}


@pytest.mark.parametrize("words", LOGS)
def test_every_command_notes_and_warns(tmp_path, monkeypatch, capsys, dask_client, words):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(driver, "PART_BYTES", (40, 40))
    columns, flags = LOGS[words]
    pd.DataFrame(columns).to_csv("log.csv", index=False)
    for line in (
        f"replay log.csv {flags} --save a.seval",
        f"replay log.csv {flags} --scheduler {dask_client.scheduler.address}",
        f"watch log.csv {flags} --once --state state",
        f"watch log.csv {flags} --once --state state",
        "show state",
        "show a.seval",
        "merge a.seval",
    ):
        assert main([*line.split(), "--format", "json"]) == 0
        assert words in json.loads(capsys.readouterr().out)["notes"][0], line
        assert main([*line.split(), "--format", "csv"]) == 0
        assert capsys.readouterr().err.count(words) == 1, line


def test_a_running_watch_warns_once(tmp_path):
    log, told, stop = tmp_path / "log.csv", [], threading.Event()
    log.write_text("label,score\n1,2.5\n")

    def warn(message):
        told.append(message)
        with log.open("a") as file:
            file.write("0,-7\n")
        threading.Timer(0.5, stop.set).start()

    deadline = time.monotonic() + 20
    result = watching.watch(
        watch_spec(source=str(log)),
        warn=warn,
        is_stopping=lambda: stop.is_set() or time.monotonic() > deadline,
    )
    assert ["from 2.5 to 2.5" in message for message in told] == [True]
    assert not result.warnings


def test_the_page_shows_them_above_the_numbers(tmp_path, open_page):  # noqa: F811
    ev = binary()
    ev.update_many(TRUTH, range(10))
    ev.plot.write_html(tmp_path / "page.html")
    page = open_page((tmp_path / "page.html").as_uri())
    caution = page.get_by_text("may not suit")
    assert caution.bounding_box()["y"] < page.locator(".card").first.bounding_box()["y"]
