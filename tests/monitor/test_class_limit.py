"""Past the limit of classes a run stops, and a live monitor leaves the rows out."""

import pytest

from streameval.accumulators.classes import MAX_CLASSES
from streameval.cli import main
from streameval.monitor.service.caps import MAX_UNDECLARED
from streameval.monitor.spec import watch_spec
from streameval.monitor.store.archive import read_state
from streameval.monitor.watch import run as watching
from tests.service.servers import service

FITTING = MAX_CLASSES // 2  # rows, each with two new classes


@pytest.fixture
def log(tmp_path):
    rows = "".join(f"a{number},b{number}\n" for number in range(3 * FITTING))
    (path := tmp_path / "log.csv").write_text(f"label,p\n{rows}a0,b0\n")
    return str(path)


@pytest.mark.parametrize("command", ["replay", "replay --on-error skip", "watch --once"])
@pytest.mark.slow
def test_a_run_stops_at_the_first_class_too_many(log, command, capsys):
    assert main([*command.split(), log, "--task", "multiclass", "--prediction", "p"]) == 2
    assert f"line {FITTING + 2}: there would be 5,001 classes" in capsys.readouterr().err


@pytest.mark.slow
def test_a_live_monitor_keeps_the_classes_that_came_first(log, tmp_path):
    class EnoughError(Exception):
        """It spares the test a report of so many classes."""

    def is_stopping():
        if warnings:
            raise EnoughError
        return False

    state, warnings = tmp_path / "state", []
    spec = watch_spec(source=log, task="multiclass", prediction="p", state=state, on_error="skip")
    with pytest.raises(EnoughError):
        watching.watch(spec, warn=warnings.append, is_stopping=is_stopping)
    counts = read_state(state).board.counts
    assert (counts["accepted"], counts["rejected"]) == (FITTING + 1, 2 * FITTING)


@pytest.mark.parametrize("field", ["score", "challenger"])
def test_a_service_refuses_just_the_rows_whose_scores_pass_its_cap(field):
    known = {"a": 0.75, "b": 0.25}
    many = dict.fromkeys(map(str, range(MAX_UNDECLARED)), 0.001)
    usual = {"label": "a", "score": known}
    with service(task="multiclass") as caller:
        assert not caller.send("predictions", usual)
        rows = [usual, usual | {field: many}, usual | {field: known}]
        rejected = caller.send("predictions", rows)
        report = caller.report()
    assert list(rejected) == [2]
    assert "there may be 200 classes" in rejected[2]
    assert report["confusion"] == {"classes": ["a", "b"], "matrix": [[3, 0], [0, 0]]}


def test_a_service_takes_the_labels_that_come_first():
    rows = [{"label": f"c{number}", "p": "c0"} for number in range(MAX_UNDECLARED + 2)]
    with service(task="multiclass", prediction="p") as caller:
        assert list(caller.send("predictions", [*rows, rows[5]])) == [201, 202]
