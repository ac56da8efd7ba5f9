"""What a monitor leaves out must not bias what it shows."""

import json
import math
from contextlib import suppress
from datetime import UTC, datetime

import pytest

import streameval as se
from streameval.cli import main
from streameval.monitor.spec import watch_spec
from streameval.monitor.watch import run as watching
from tests.service.servers import service


@pytest.mark.parametrize(
    ("options", "first", "pair"),
    [({"positive": "spam"}, "unsure", ("spam", "ham")), ({}, -1, (1, 0)), ({}, 1, (1, 2))],
)
def test_a_service_that_rejects_a_class_withholds_its_metrics(options, first, pair, tmp_path):
    with service(**options, state=tmp_path) as caller:
        caller.send("predictions", {"score": 0.2, "label": first})
        rows = [{"score": 0.9, "label": label} for label in pair * 50]
        assert len(caller.send("predictions", rows[:8])) == 4
        assert "rejected" in caller.report()["cautions"]
        assert len(caller.send("predictions", rows[8:])) == 46
    with service(**options, state=tmp_path) as caller:
        report = caller.report()
    assert report["cautions"]["rejected"].startswith("50 of 101 labels")
    assert report["metrics"]["accuracy"] is None


def test_a_live_watch_that_rejects_a_class_says_so(tmp_path):
    (log := tmp_path / "log.csv").write_text("label,score\n-1,0.2\n")
    assert main(["watch", str(log), "--once", "--state", str(tmp_path / "state")]) == 0
    log.write_text(log.read_text() + "1,0.9\n0,0.9\n" * 50)
    spec, warnings, turns = (
        watch_spec(source=str(log), state=tmp_path / "state", on_error="skip"),
        [],
        iter(range(9)),
    )

    def is_told():
        return any(words.startswith("50 of 101 labels") for words in warnings)

    watching.watch(spec, warn=warnings.append, is_stopping=lambda: is_told() or next(turns) > 5)
    assert is_told()


@pytest.mark.parametrize(
    ("evaluator", "first", "pair"),
    [(se.BinaryEvaluator, -1, (1, 0)), (se.MulticlassEvaluator, "Cat", ("dog", "cat"))],
)
@pytest.mark.parametrize(("trust", "accuracy"), [(None, math.nan), ("rejected", 50 / 51)])
def test_so_does_a_monitor_whose_errors_are_ignored(evaluator, first, pair, trust, accuracy):
    with se.Monitor(evaluator(trust=[*filter(None, [trust]), "selective"])) as monitor:
        for id_, label in enumerate([first, *pair * 50]):
            monitor.log_prediction(id_, y_pred=pair[0])
            with suppress(se.InputError):
                monitor.log_label(id_, label)
    assert monitor.report().metrics["accuracy"] == pytest.approx(accuracy, nan_ok=True)


def test_a_prediction_past_the_cap_on_classes_is_a_miss(tmp_path):
    rows = [{"label": f"c{n % 200}", "prediction": f"c{n % 200}"} for n in range(400)]
    rows += [{"label": f"c{n % 200}", "prediction": f"junk{n}"} for n in range(600)]
    with service(task="multiclass", state=tmp_path) as caller:
        assert not caller.send("predictions", rows[:700])
    with service(task="multiclass", state=tmp_path) as caller:
        assert not caller.send("predictions", rows[700:])
        assert caller.report()["metrics"]["accuracy"] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("evaluator", "output", "is_sound"),
    [
        (se.BinaryEvaluator, lambda n: {"score": n / 100}, True),
        (se.MulticlassEvaluator, lambda n: {"score": {0: n / 100, 1: 1 - n / 100}}, True),
        (se.BinaryEvaluator, lambda n: {"y_pred": n % 2}, True),
    ],
)
def test_a_prediction_that_is_sent_again_is_no_collision(evaluator, output, is_sound):
    with se.Monitor(evaluator()) as monitor:
        for id_ in [*range(100), *range(30)]:
            monitor.log_prediction(id_, **output(id_))
        monitor.flush()
        for id_ in range(30):
            monitor.log_prediction(id_, **output(id_))
        assert ("duplicates" not in monitor.report().cautions) == is_sound
        for id_ in range(30):
            monitor.log_prediction(id_, **output(99 - id_))
        assert "duplicates" in monitor.report().cautions


@pytest.mark.parametrize("command", ["replay", "watch --once --missing 0 --wait 1d"])
def test_labels_for_positives_alone_give_no_precision(command, tmp_path, capsys):
    rows = "".join(f"{n},{0.9 if n < 100 else 0.1},1700000000\n" for n in range(200))
    (log := tmp_path / "log.csv").write_text(f"id,score,time\n{rows}")
    (labels := tmp_path / "labels.csv").write_text(
        "id,label\n" + "".join(f"{n},1\n" for n in range(30, 110))
    )
    flags = f"{log} --labels-from {labels} --id id --require precision>0.95 --format json"
    assert main(f"{command} {flags}".split()) != 0
    assert json.loads(capsys.readouterr().out)["metrics"]["precision"] is None


def test_two_ways_to_say_false_are_settled_only_by_the_positive_class(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text("label,prediction\n1,1\n-1,0\n-1,0\n-1,1\n")
    command = ["replay", str(log), "--prediction", "prediction"]
    assert main([*command, "--task", "multiclass"]) == 2
    assert "--rename" in capsys.readouterr().err
    assert main([*command, "--positive", "1", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["accuracy"] == 0.75


def test_a_month_is_no_epoch_time():
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        with pytest.raises(se.InputError, match="a month"):
            monitor.log_prediction(1, 0.9, time=202511)
        monitor.log_prediction(1, 0.9, time=datetime(1970, 1, 3, tzinfo=UTC))
    assert monitor.report().traffic.n == 1


def test_a_rare_class_that_is_skipped_passes_no_gate(tmp_path, capsys):
    rows = "".join(f"{2 if row % 150 == 60 else 1},0.9\n" for row in range(1500))
    (log := tmp_path / "log.csv").write_text("label,score\n" + rows)
    command = ["watch", str(log), "--once", "--require", "precision >= 0.999"]
    assert main(command) == 1
    assert "10 of 1,500 labels were rejected" in capsys.readouterr().err
    assert main([*command, "--on-error", "skip"]) == 0
