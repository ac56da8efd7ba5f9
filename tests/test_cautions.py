"""A misreading is refused, or withholds what it spoils, on every route. A sound log is spared."""

import json
import pickle
import threading
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.cli import main
from streameval.monitor.spec import watch_spec
from streameval.monitor.watch import run as watching
from streameval.replay.cluster import driver
from streameval.reports.withholding import CONSEQUENCES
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
        value, interval, reason = report.figure("accuracy")
        assert (np.isnan([value, *interval]).all(), reason) == (True, CONSEQUENCES[kind].reason)
    whole = template.empty_copy()
    whole.update_many(y_true, score, y_pred=y_pred)
    assert np.isnan([whole.f1(), whole.metric("recall"), *whole.interval("accuracy")]).all()
    trusting = type(whole)(**whole._settings(), trust=kind).merge(whole)
    assert (trusting.report().cautions, trusting.accuracy() >= 0) == ({}, True)


def test_a_confidence_has_no_auc_or_curve_however_it_is_asked():
    ev = binary()
    for truth, sure, decided in zip(TRUTH * 2, SURE * 2, DECIDED * 2, strict=True):
        ev.update(truth, sure, y_pred=decided)
        assert np.isnan(ev.roc_auc()) == (ev.n == 1 or bool(ev.report().cautions))
    assert np.isnan(ev.roc_auc())
    with pytest.raises(se.InputError, match="confidence"):
        ev.roc_curve()
    assert not ev.plot.roc().data


def test_logits_have_count_metrics_once_a_threshold_is_given():
    logits = np.array(SCORES) * 8 - 4
    seg, expected = se.Segmented(binary(), by="small"), sk.f1_score(TRUTH, logits > 0)
    seg.update_many(TRUTH, logits, segment={"small": (logits > 0) & (logits < 1)})
    for ev in (seg, pickle.loads(pickle.dumps(seg))):
        assert np.isnan([ev.overall.f1(), ev.where(small=True).accuracy()]).all()
        assert np.isnan([part.metrics["accuracy"] for part in ev.report().segments]).all()
        assert ev.overall.roc_auc() == pytest.approx(sk.roc_auc_score(TRUTH, logits))
        assert ev.overall.f1(threshold=0) == pytest.approx(expected)
    (given := binary(threshold=0.5)).update_many(TRUTH, logits)
    assert pickle.loads(pickle.dumps(given)).f1() == pytest.approx(sk.f1_score(TRUTH, logits > 0.5))

    duel, told = se.Comparison(), se.Comparison(candidate_threshold=0)
    for each in (duel, told):
        each.update_many(TRUTH, SCORES, logits)
    assert np.isnan([duel.diff("f1").value, duel.candidate.f1()]).all()
    assert (duel.diff("roc_auc").value, told.diff("f1").value) == (0, 0)
    assert np.isnan(se.compare(seg, given).diff("f1").value)
    assert np.isnan(se.compare(seg, given).report().figure("f1_diff").value)


def test_a_monitor_withholds_them_in_series_and_alerts_until_it_has_a_threshold(tmp_path):
    options = {"state": tmp_path, "windows": "1h", "by": "site", "alerts": "recall < 0.9"}
    logits, start = np.array(SCORES * 50) * 8 - 4, time.time() - 7200

    def log(monitor, first_id, when):
        ids = np.arange(len(logits)) + first_id
        monitor.log_predictions(ids, logits, segment={"site": 1}, time=when)
        monitor.log_labels(ids, TRUTH * 50, time=when)
        return monitor.report()

    with se.Monitor(binary(), **options) as monitor:
        report = log(monitor, 0, start)
        series = [sample for family in monitor.collector().collect() for sample in family.samples]
    assert [(each["state"], each["reason"]) for each in report.to_dict()["alerts"]] == [
        ("waiting", CONSEQUENCES["threshold"].reason)
    ]
    assert np.isnan([report.figure("flag_rate").value, report.periods[0].metrics["f1"]]).all()
    shown = {sample.labels.get("metric") for sample in series}
    assert ("roc_auc" in shown, "recall" in shown) == (True, False)
    assert not any("flag_rate" in sample.name for sample in series)

    with se.Monitor(binary(threshold=0), **options) as monitor:
        report = log(monitor, 1000, start + 7000)
    assert np.isnan(report.metrics["f1"])  # half of them were decided at 0.5
    assert report.windows["1h"].metrics["f1"] == pytest.approx(sk.f1_score(TRUTH * 50, logits > 0))


@pytest.mark.parametrize(
    ("y_true", "score", "y_pred"),
    [
        (THREE, None, NAMED),
        (NAMED, None, THREE),
        (NAMED, [{0: 0.5, 1: 0.3, 2: 0.2}] * 9, None),
        (NAMED, [{0: 0.5, 1: 0.3, 2: 0.2}] * 9, NAMED),
        ([1, 2, 3] * 3, None, THREE),
    ],
)
def test_labels_and_outputs_that_name_classes_differently(y_true, score, y_pred):
    ev = se.MulticlassEvaluator()
    with pytest.raises(se.InputError, match=r"share no class|count from 1 and from 0"):
        ev.update_many(y_true, score, y_pred=y_pred)
    with suppress(se.InputError):
        for truth, one, decision in rows(y_true, score, y_pred):
            ev.update(truth, one, y_pred=decision)
    assert np.isnan([ev.accuracy(), ev.f1(), ev.log_loss()]).all()
    with se.Monitor(se.MulticlassEvaluator()) as monitor:
        monitor.log_predictions(range(9), score, y_pred=y_pred)
        monitor.log_labels(range(9), y_true)
    assert list(monitor.report().cautions) == ["classes"]
    assert np.isnan(monitor.report().metrics["accuracy"])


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
    with pytest.raises(se.InputError, match="spellings of one segment") as refusal:
        seg.update(0, 0.2, segment={"os": "b", "country": other})
    assert (repr(other) in str(refusal.value), seg.n) == (True, 2)
    apart = se.Segmented(binary(trust="segments"), by="country")
    apart.update_many([1, 0], [0.9, 0.2], segment={"country": ["Germany", other]})
    assert len(apart.items()) == 2
    with se.Monitor(binary(), by="country") as monitor:
        monitor.log_predictions(range(3), [0.9] * 3, segment={"country": ["Germany", other, "X"]})
    rates = {
        part.segment.name: part.figure("flag_rate").value for part in monitor.report().segments
    }
    assert [name for name, rate in rates.items() if rate == 1] == ["X"]


def test_ids_that_repeat_or_never_meet():
    with se.Monitor(binary()) as monitor:
        for id_ in range(10):
            monitor.log_label(id_, 1)
        assert not monitor.report().cautions  # their predictions may be yet to come
        for id_ in range(20):
            monitor.log_prediction(id_ % 4, 0.9 - id_ / 40)
        cautions = monitor.report().cautions
        assert cautions["duplicates"].startswith("16 of 20 predictions")
        assert cautions["unmatched"].startswith("6 of 10 labels")
        assert np.isnan(monitor.report().metrics["accuracy"])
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


@pytest.mark.parametrize("positives", [19, 20])
def test_auc_has_an_interval_only_with_enough_of_each_class(positives):
    (ev := binary()).update_many(np.arange(100) < positives, np.arange(100) % 7 / 7)
    report = ev.report()
    is_withheld = np.isnan([*report.intervals["roc_auc"], *ev.interval("gini")])
    assert is_withheld.tolist() == [positives < 20] * 4
    assert any("no interval: roc_auc" in note for note in report.notes) == (positives < 20)


def test_a_top_score_alone_gives_no_loss():
    log = pd.DataFrame({"label": [*THREE, 0], "p": [*THREE, 1], "sure": 0.8})
    with pytest.warns(UserWarning, match="only the score of the predicted class"):
        result = se.replay_log(log, task="multiclass", prediction="p", confidence="sure")
    metrics = result.report().metrics
    assert np.isnan([metrics["log_loss"], metrics["roc_auc_macro"], result.evaluator.brier()]).all()
    assert (metrics["accuracy"], metrics["ece_top"]) == pytest.approx((0.9, 0.1))


def test_labels_are_not_assumed_in_silence_where_some_ids_are_misspelled():
    predictions = pd.DataFrame({"id": range(40), "score": SCORES * 4})
    labels = pd.DataFrame({"id": [f"{'x' * (n < 6)}{n}" for n in range(20)], "label": 1})
    with pytest.warns(UserWarning, match="unmatched|may have stood in"):
        result = se.replay_log(predictions, labels_from=labels, id="id", missing=0)
    assert np.isnan(result.evaluator.precision())


def test_labels_are_not_assumed_in_silence_where_most_met_nothing(tmp_path):
    predictions = pd.DataFrame({"id": range(10), "score": SCORES})
    labels = pd.DataFrame({"id": ["a0", "a2", "a5", "a7"], "label": 1})
    options = {"labels_from": labels, "id": "id", "missing": 0, "save": tmp_path / "saved"}
    with pytest.warns(UserWarning, match="no label met|may have stood in"):
        result = se.replay_log(predictions, **options, require="accuracy > 0")
    assert "labels were assumed" in result.failures[0]
    assert np.isnan([result.evaluator.accuracy(), se.load(tmp_path / "saved").accuracy()]).all()


@pytest.mark.parametrize(
    ("words", "kind", "columns", "flags"),
    [
        ("--confidence", "confidence", {"score": SURE, "p": DECIDED}, "--prediction p"),
        ("'SPAM'", "segments", {"score": SCORES, "box": [*MAIL[:9], "SPAM"]}, "--by box"),
    ],
)
def test_a_whole_log_is_refused_unless_it_is_trusted(
    tmp_path, monkeypatch, capsys, words, kind, columns, flags
):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"label": TRUTH, **columns}).to_csv("log.csv", index=False)
    for line in (f"replay log.csv {flags}", f"watch log.csv {flags} --once --state state"):
        assert main(line.split()) == 2
        out, err = capsys.readouterr()
        assert (out, words in err, f"--trust {kind}" in err) == ("", True, True)
        assert main([*line.split(), "--trust", kind, "--require", "accuracy == 0.8"]) == 0
        assert "aution" not in capsys.readouterr().out


def test_every_command_notes_warns_and_fails_the_gate(tmp_path, monkeypatch, capsys, dask_client):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(driver, "PART_BYTES", (40, 40))
    pd.DataFrame({"label": TRUTH, "score": range(10)}).to_csv("log.csv", index=False)
    for line in (
        "replay log.csv --save a.seval",
        f"replay log.csv --scheduler {dask_client.scheduler.address}",
        "watch log.csv --once --state state",
        "watch log.csv --once --state state",
        "show state",
        "show a.seval --save b.seval",
        "merge a.seval b.seval",
    ):
        assert main([*line.split(), "--format", "json", "--require", "accuracy > 0"]) == 1
        assert "--threshold" in json.loads(capsys.readouterr().out)["notes"][0], line
        assert main([*line.split(), "--format", "csv", "--require", "roc_auc > 0"]) == 0
        assert capsys.readouterr().err.count("--threshold") == 1, line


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
    assert ["outside [0, 1]" in message for message in told] == [True]
    assert not result.warnings


@pytest.mark.slow
def test_the_page_shows_them_above_the_numbers(tmp_path, open_page):  # noqa: F811
    ev = binary()
    ev.update_many(TRUTH, range(10))
    ev.plot.write_html(tmp_path / "page.html")
    page = open_page((tmp_path / "page.html").as_uri())
    caution = page.get_by_text("may not suit")
    assert caution.bounding_box()["y"] < page.locator(".card").first.bounding_box()["y"]
    assert page.get_by_text(CONSEQUENCES["threshold"].reason).count() > 1

    (sure := binary()).update_many(TRUTH, SURE, y_pred=DECIDED)
    sure.plot.write_html(tmp_path / "sure.html")
    page = open_page((tmp_path / "sure.html").as_uri())
    assert page.locator(".card").count() > 0
    assert page.locator(".js-plotly-plot").count() == 0
