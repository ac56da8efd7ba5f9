"""A state passes between `watch`, `serve` and a `Monitor`, and each finds what it needs."""

import pytest

import streameval as se
from streameval.cli import main
from streameval.monitor.lookup import look_up
from streameval.monitor.spec import serve_spec
from tests.monitor.pieces import watched_once
from tests.monitor.traffic import reported


def changed(report):
    return {change["setting"] for change in report.get("changes", [])}


def written(path, *lines):
    with path.open("a") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def test_a_monitor_keeps_how_logs_are_read(tmp_path):
    log = written(tmp_path / "log.csv", "tx,day,p,q", "a,01/02/2026,0.9,0.2")
    labels = written(tmp_path / "labels.csv", "tx,y", "a,1")
    sources = {"labels_from": str(labels), "state": tmp_path / "state"}
    columns = {"id": "tx", "score": "p", "challenger": "q", "label": "y", "time": "day"}
    watched_once(log, **sources, **columns, time_format="%d/%m/%Y")
    with se.Monitor(se.BinaryEvaluator(), state=sources["state"]) as monitor:
        monitor.log_prediction("b", 0.1, challenger=0.3)
    written(log, "c,03/02/2026,0.8,0.1")
    written(labels, "b,1", "c,0")
    report = watched_once(log, **sources)
    assert report["confusion"] == {"tp": 1, "fp": 1, "fn": 1, "tn": 0}
    assert look_up(sources["state"], "c")["time"].startswith("2026-02-03")
    assert not changed(report)


@pytest.mark.parametrize("classes", [None, [1, 2, 3]])
def test_classes_that_are_numbers_stay_so(tmp_path, classes):
    state, evaluator = tmp_path / "state", se.MulticlassEvaluator(classes)
    with se.Monitor(evaluator, state=state, wait="1d", missing=1) as monitor:
        monitor.log_prediction("a", y_pred=2)
    assert serve_spec(state=state).task.make().classes == tuple(classes or ())
    log = written(tmp_path / "log.csv", "id,p", "b,1")
    labels = written(tmp_path / "labels.csv", "id,label", "a,2", "b,1")
    watched_once(log, labels_from=str(labels), id="id", prediction="p", state=state)
    with se.Monitor(evaluator, state=state) as monitor:
        report = monitor.report().to_dict()
    assert (report["labels"]["matched"], changed(report)) == (2, {"prediction"})


def test_only_watch_takes_up_a_range_and_an_order(tmp_path):
    log, state = written(tmp_path / "log.csv", "time,score", "2026-02-01,0.9"), tmp_path / "state"
    labels = written(tmp_path / "labels.csv", "label", "1")
    watched_once(log, labels_from=str(labels), in_order=True, to="2026-03", state=state)
    reading = serve_spec(state=state).reading
    assert (reading.in_order, reading.until) == (False, None)
    with se.Monitor(se.BinaryEvaluator(), state=state) as monitor:
        assert changed(monitor.report().to_dict()) == {"in-order", "to"}


def test_a_monitor_does_not_pass_over_a_filter(tmp_path):
    log, state = written(tmp_path / "log.csv", "label,score,os", "1,0.9,iOS"), tmp_path / "state"
    watched_once(log, where="os=iOS", state=state)
    with pytest.raises(se.StateError, match=r"os=iOS.*discard=True"):
        se.Monitor(se.BinaryEvaluator(), state=state)
    with se.Monitor(se.BinaryEvaluator(), state=state, discard=True) as monitor:
        report = monitor.report().to_dict()
    assert (report["n"], "where" in changed(report)) == (1, True)


def test_another_task_takes_nothing_from_the_last(tmp_path):
    se.Monitor(se.BinaryEvaluator(), state=tmp_path, wait="1d", missing=0).close()
    with se.Monitor(se.MulticlassEvaluator(["a", "b"]), state=tmp_path) as monitor:
        monitor.log_prediction(1, y_pred="a")
        monitor.log_label(1, "a")
        assert monitor.report().to_dict()["n"] == 1


@pytest.mark.parametrize(
    ("given", "unset", "settings"),
    [
        (
            "--task multiclass --score a --score b --softmax --label kind",
            "--no-softmax",
            {"softmax", "recount"},
        ),
        ("--score a --examples 2", "--examples=0", {"examples"}),
        (
            "--score a --challenger b --challenger-threshold 0.3",
            "--challenger=",
            {"challenger", "challenger_threshold"},
        ),
    ],
)
def test_every_setting_can_be_unset(tmp_path, given, unset, settings):
    log = written(tmp_path / "log.csv", "id,label,kind,a,b", "1,1,a,0.9,0.1")
    watch = ["watch", str(log), "--once", "--state", str(tmp_path / "state")]
    assert main([*watch, *given.split()]) == 0
    assert changed(reported(*watch, unset, "--discard")) == settings
