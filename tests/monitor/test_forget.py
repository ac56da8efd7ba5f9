"""What is forgotten is out of every figure and every file, as if it had never been logged."""

import json
import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import streameval as se
from streameval.cli import main
from streameval.monitor.lookup import look_up
from streameval.monitor.store.digests import digests
from tests.monitor import traffic
from tests.monitor.pieces import Wall, recorder_of, watched_once

DAY = 86_400
NOW = 1_700_006_400  # a midnight
FIXTURES = Path(__file__).parents[1] / "fixtures"
SETTINGS = {"by": "shop", "windows": ["2d"], "every": "1d", "examples": 2, "wait": "4d"}


def cases(task):
    """Id, time, shop, output and label, over five days."""
    rng, made = random.Random(task), []
    for number in range(500):
        chance = rng.random()
        truth = rng.random() < chance
        output, label = {
            "binary": (chance, int(truth)),
            "multiclass": ({"a": chance, "b": 1 - chance}, "a" if truth else "b"),
            "multilabel": ([chance, 0.3], [int(truth), rng.randrange(2)]),
        }[task]
        time = NOW - 5 * DAY + number * DAY // 100
        shop = "rare" if number == 333 else rng.choice("xy")
        made.append((f"case-{number}-z", time, shop, output, label if number % 5 else None))
    return made


def opened(task, state, **settings):
    evaluator = {
        "binary": se.BinaryEvaluator,
        "multiclass": se.MulticlassEvaluator,
        "multilabel": lambda: se.MultilabelEvaluator(["a", "b"]),
    }[task]()
    return se.Monitor(evaluator, state=state, clock=Wall(NOW), **SETTINGS | settings)


def log(monitor, some):
    for id_, time, shop, output, label in some:
        monitor.log_prediction(id_, output, segment={"shop": shop}, time=time)
        if label is not None:
            monitor.log_label(id_, label, time=time + 1)
    monitor.flush()


def core_of(monitor):
    monitor.flush()
    return recorder_of(monitor).core


def figures(monitor):
    """Without the estimates, which are simulated."""
    left_out = {"changes", "estimated", "estimated_intervals"}
    return json.loads(
        json.dumps(monitor.report().to_dict()),
        parse_float=lambda text: round(float(text), 9),
        object_hook=lambda part: {key: part[key] for key in part.keys() - left_out},
    )


def bytes_of(state):
    return b"".join(path.read_bytes() for path in state.iterdir())


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(
    ("task", "missing"),
    [("binary", None), ("binary", 0), ("multiclass", "b"), ("multilabel", None)],
)
@pytest.mark.slow
def test_a_range_can_be_taken_out_and_sent_again(tmp_path, task, missing, is_stopped):
    every, start, stop = cases(task), NOW - 4.5 * DAY, NOW - DAY
    inside = [case for case in every if start <= case[1] < stop]
    with opened(task, tmp_path, missing=missing) as monitor:
        log(monitor, every)
        whole = figures(monitor)
        if not is_stopped:
            assert core_of(monitor).forget(from_=start, to=stop) == len(inside)
    if is_stopped:
        assert main(["forget", str(tmp_path), f"--from={start}", f"--to={stop}"]) == 0
    with opened(task, None, missing=missing) as expected:
        log(expected, [case for case in every if case not in inside])
    with opened(task, tmp_path, missing=missing) as monitor:
        assert figures(monitor) == figures(expected)
        log(monitor, inside)
        assert figures(monitor) == whole
    (change,) = monitor.report().to_dict()["changes"]
    assert (change["setting"], change["to"]) == ("forget", "2023-11-14T00:00:00Z")


@pytest.mark.parametrize("is_stopped", [False, True])
def test_no_byte_of_a_forgotten_id_stays(tmp_path, is_stopped):
    every = cases("binary")
    missed = sorted((case for case in every if case[4] == 1), key=lambda case: case[3])
    gone = [missed[0], missed[34], every[333], every[5]]  # shown, last let go, alone, unlabelled
    traces = [case[0].encode() for case in gone] + [b"early-label"]
    ids = [trace.decode() for trace in traces]
    traces += digests(traces).tolist()
    with opened("binary", tmp_path) as monitor:
        for start in range(0, len(every), 100):
            log(monitor, every[start : start + 100])
        monitor.log_label("early-label", 1)
        monitor.flush()
        assert all(trace in bytes_of(tmp_path) for trace in traces if trace != b"early-label")
        if not is_stopped:
            assert [core_of(monitor).forget(id_) for id_ in ids] == [1] * 5
            assert [trace for trace in traces if trace in bytes_of(tmp_path)] == []
            assert core_of(monitor).forget(ids[0]) == 0
    if is_stopped:
        assert [main(["forget", str(tmp_path), "--id", id_]) for id_ in ids] == [0] * 5
        assert main(["forget", str(tmp_path), "--id", ids[0]]) == 2
    assert [trace for trace in traces if trace in bytes_of(tmp_path)] == []
    with opened("binary", None) as expected:
        log(expected, [case for case in every if case not in gone])
    with opened("binary", tmp_path) as monitor:
        assert figures(monitor) == figures(expected)
        assert [change["to"] for change in monitor.report().to_dict()["changes"]] == ["an id"] * 5


def test_a_range_that_reaches_ids_no_longer_held_is_refused_whole(tmp_path):
    wall = Wall(NOW)
    with closing(se.Monitor(se.BinaryEvaluator(), wait="4d", clock=wall)) as monitor:
        for day in range(8):
            wall.seconds = NOW + day * DAY
            monitor.log_prediction(day, 0.9)
            monitor.flush()
        core, before = core_of(monitor), figures(monitor)
        with pytest.raises(se.InputError, match="up to 2023-11-16T00:00:00Z are no longer held"):
            core.forget(from_=NOW + DAY, to=NOW + 9 * DAY)
        for arguments in ({}, {"from_": NOW}, {"id": "a", "from_": NOW, "to": NOW + 1}):
            with pytest.raises(se.InputError, match="either an id, or both"):
                core.forget(**arguments)
        assert figures(monitor) == before
        assert core.forget(from_=NOW + DAY + 1, to=NOW + 9 * DAY) == 6


def test_a_log_without_ids_has_no_range_to_forget(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text(f"time,score,label\n{NOW},0.9,1\n")
    watched_once(log, state=tmp_path / "state")
    assert main(["forget", str(tmp_path / "state"), "--from=2023", "--to=2024"]) == 2
    assert "no longer held" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "score", "label"),
    [
        ("binary", 0.75, 1),
        ("multiclass", {"a": 0.75, "b": 0.25}, "b"),
        ("multilabel", {"a": 0.75, "b": 0.25}, {"a": 0, "b": 1}),
    ],
)
def test_lookup_says_what_is_held(tmp_path, capsys, task, score, label):
    uuid = "0a1b2c3d-0000-4000-8000-00000000000f"
    with opened(task, tmp_path) as monitor:
        log(
            monitor,
            [(uuid, NOW - DAY, "x", score, label), ("old", NOW - 90 * DAY, "y", score, None)],
        )
        monitor.log_label("early", label)
        core = core_of(monitor)
        assert core.lookup(uuid.upper()) == {
            "time": "2023-11-14T00:00:00Z",
            "score": score,
            "label": label,
            "segment": {"shop": "x"},
            "held_until": "2023-11-19T00:00:00Z",
        }
        assert core.lookup("old")["held_until"] == "2023-11-16T00:00:00Z"
        assert (core.lookup("early")["time"], core.lookup("early")["label"]) == (None, label)
        assert core.lookup("other") is None
        for id_ in (uuid, "old", "early"):
            assert main(["lookup", str(tmp_path), id_]) == 0
            assert json.loads(capsys.readouterr().out) == core.lookup(id_)
        assert main(["lookup", str(tmp_path), "other"]) == 2
        assert main(["forget", str(tmp_path), "--id", uuid]) == 2
        assert "in use by another monitor" in capsys.readouterr().err


def test_the_next_start_wipes_what_a_kill_left_of_a_forgotten_id(tmp_path, monkeypatch):
    with opened("binary", tmp_path / "first") as monitor:
        log(monitor, [("a-secret-id", NOW, "x", 0.9, 0)])
        monkeypatch.setattr(core_of(monitor).database, "scrub", lambda: False)
        with pytest.raises(se.StateError, match="stays in the state's files"):
            monitor.forget("a-secret-id")
        shutil.copytree(tmp_path / "first", killed := tmp_path / "killed")
    assert b"a-secret-id" in bytes_of(killed)
    with opened("binary", killed) as monitor:
        assert monitor.lookup("a-secret-id") is None
        assert b"a-secret-id" not in bytes_of(killed)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_forgetting_a_bad_day_resolves_its_alert(tmp_path, is_stopped):
    options = {"alerts": "recall < 0.8", "wait": "30d"}
    with opened("binary", tmp_path, **options) as monitor:
        for day, score in ((3, 0.9), (2, 0.1)):
            log(monitor, [(f"{day}-{n}", NOW - day * DAY + n, "x", score, 1) for n in range(300)])
        assert figures(monitor)["alerts"][0]["state"] == "firing"
        if not is_stopped:
            monitor.forget(from_=NOW - 2 * DAY, to=NOW)
    if is_stopped:
        assert main(["forget", str(tmp_path), f"--from={NOW - 2 * DAY}", f"--to={NOW}"]) == 0
    with opened("binary", tmp_path, **options) as monitor:
        assert figures(monitor)["alerts"][0]["state"] == "ok"


@pytest.mark.parametrize("origin", ["monitor-1", "monitor-2", "monitor-3"])
def test_an_earlier_format_can_be_looked_into_and_repaired(tmp_path, origin):
    shutil.copy(FIXTURES / origin / "binary.sqlite", tmp_path / "monitor.sqlite")
    ids = [event.id for event in traffic.traffic("binary", seed=1, size=120)[170:180]]
    id_, found = next((id_, found) for id_ in ids if (found := look_up(tmp_path, id_)))
    before = traffic.reported("show", tmp_path)["rows"]["read"]
    assert main(["forget", str(tmp_path), "--id", str(id_)]) == 0
    assert look_up(tmp_path, id_) is None
    assert traffic.reported("show", tmp_path)["rows"]["read"] == before - bool(found["time"])


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_segment_goes_with_its_last_prediction(tmp_path, comes_back):
    with opened("binary", tmp_path) as monitor:
        log(monitor, [("a", NOW, "bob@example.org", 0.9, 0), ("b", NOW, "x", 0.9, 1)])
        monitor.forget("a")
        assert not any(b"bob@" in path.read_bytes() for path in tmp_path.iterdir())
        if comes_back:
            log(monitor, [("c", NOW, "bob@example.org", 0.9, 1)])
    with opened("binary", tmp_path) as monitor:
        log(monitor, [("d", NOW, "bob@example.org", 0.9, 1)])
        segments = monitor.report().to_dict()["segments"]
    sizes = {each["segment"]["shop"]: each["n"] for each in segments}
    assert sizes == {"bob@example.org": 1 + comes_back, "x": 1}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_mended_day_takes_the_places_of_its_wrong_segments(tmp_path, restarts):
    monitor = opened("binary", tmp_path, max_segments=3)
    log(monitor, [("kept", NOW, "DE", 0.9, 1)])
    log(monitor, [(shop, NOW - DAY, shop, 0.9, 1) for shop in ("de ", "j1", "j2", "j3")])
    assert monitor.forget(from_="2023-11-14", to="2023-11-15") == 4
    if restarts:
        monitor.close()
        monitor = opened("binary", tmp_path)
    with monitor:
        log(monitor, [(f"new-{shop}", NOW - DAY, shop, 0.9, 1) for shop in ("FR", "IT", "US")])
        report = monitor.report().to_dict()
    with opened("binary", tmp_path, windows=["2d", "3d"]) as revised:
        assert revised.report().to_dict()["segments"] == report["segments"]
    assert [each["segment"]["shop"] for each in report["segments"]] == ["DE", "FR", "IT", None]
    assert "cautions" not in report


def test_no_segment_of_the_overflow_takes_a_forgotten_place(tmp_path):
    with opened("binary", tmp_path, max_segments=1) as monitor:
        log(monitor, [("a", NOW, "x", 0.9, 1), ("b", NOW, "y", 0.9, 1)])
        monitor.forget("a")
        log(monitor, [("c", NOW, "y", 0.9, 1)])
        [segment] = monitor.report().to_dict()["segments"]
    assert (segment["overflow"], segment["n"]) == (True, 2)


def test_the_command_forgets_each_id_and_names_those_that_it_lacks(tmp_path, capsys):
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path) as monitor:
        monitor.log_predictions(["a", "b", "c"], [0.9] * 3)
    assert main(["forget", str(tmp_path), "--id", "a", "--id", "x", "--id", "b"]) == 2
    out, error = capsys.readouterr()
    assert (out, "does not hold 'x'" in error) == ("forgotten: 2\n", True)
    assert [main(["lookup", str(tmp_path), each]) for each in "abc"] == [2, 2, 0]
