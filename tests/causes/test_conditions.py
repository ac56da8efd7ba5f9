"""Every cause and every move is a `--where` that selects the rows that it claims."""

import json

import numpy as np
import pyarrow as pa
import pytest

import streameval as se
from streameval.cli import main
from streameval.evaluators.filters import Condition
from tests.causes.worlds import DAY, SINCE, START, monitor_at

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIZE = 1200
RNG = np.random.default_rng(0)
DAYS = np.linspace(10, 29.9, SIZE)
AFTER = DAYS >= 20
FAULTY = RNG.random(SIZE) < np.where(AFTER, 0.4, 0.15)
SCORES = np.where(RNG.random(SIZE) < np.where(FAULTY & AFTER, 0.2, 0.9), 0.9, 0.1)
TIMES = (START + DAY * DAYS).round()
STEPS = RNG.integers(0, 150, SIZE) + 150 * FAULTY


def among(faulty, *others, kind=None):
    return pa.array(
        [faulty if hit else others[row % len(others)] for row, hit in enumerate(FAULTY)], kind
    )


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("c", among("<5,=a", "b"), "c=<5,=a"),
        ("age>=5", among(True, False), "'age>=5'=true"),
        ("c", among("1.10", "1.9", "2.0.1"), "c=1.10"),
        ("c", among("+1", "+44"), "c=+1"),
        ("c", among(0.5, 0.25), "c=0.5"),
        ("c", among(1.00000001, 2.0, 3.0), "c=1.00000001"),
        ("c", among(20250102, 20250101, 20250103), "c=20250102"),
        ("c", among("007", "7", "8", "9"), None),
        ("c", among(123456789, 123456790, 5), None),
        ("c", pa.array(1_700_000_000 + 7 * STEPS), None),
        ("c", pa.array(STEPS / 100).cast(pa.float32()).cast(pa.float64()), None),
        ("c", pa.array(STEPS * 0.1 * 3), None),
    ],
)
def test_odd_values(name, column, expected):
    log = pa.table({"time": TIMES, "label": np.ones(SIZE, int), "score": SCORES, name: column})
    options = {"positive": 1, "task": "binary"}
    report = se.replay_log(log, explain="recall", since=SINCE, **options).report().to_dict()
    cause, moved = report["explanation"]["causes"][0], report["features"][name]["moved"]
    assert expected is None or cause["where"] == moved["where"] == [expected]
    for found, size in ((cause, cause["n"]), (moved, moved["after"] * AFTER.sum())):
        selected = se.replay_log(log, where=found["where"], from_=SINCE, **options).report()
        assert selected.n == pytest.approx(size)


@pytest.mark.parametrize("column", ["a=b", "a!", "<a>", "it's=", "'a'", "a<b"])
@pytest.mark.parametrize(("sign", "value"), [("=", ""), ("!=", "'=x"), ("<=", "5"), (">", "-1")])
def test_a_condition_is_read_as_it_is_spelled(column, sign, value):
    condition = Condition(column, sign, value)
    assert Condition.parse(str(condition)) == condition


def test_a_segment_is_explained_by_its_own_rows_or_not_at_all(tmp_path, capsys):
    shops = np.resize([0.1, 0.2, 123456789, 123456790], SIZE)
    with monitor_at(by="shop", features="faulty", state=tmp_path) as monitor:
        ids, features = range(SIZE), {"faulty": FAULTY}
        monitor.log_predictions(ids, SCORES, time=TIMES, segment={"shop": shops}, features=features)
        monitor.log_labels(ids, np.ones(SIZE, int), time=TIMES)
    found = []
    for where in ("shop<=0.1", "shop=123456789"):
        flags = f"--explain recall --since {SINCE} --format json --where {where}"
        assert main(["show", str(tmp_path), *flags.split()]) == 0
        found.append(json.loads(capsys.readouterr().out))
    low, long = found
    assert low["explanation"]["after"] == pytest.approx(
        (SCORES[AFTER & (shops == 0.1)] > 0.5).mean()
    )
    assert "123456790" in long["explanation"]["reason"]
    assert "123456790" in long["features"]["faulty"]["reason"]


def test_a_common_text_leaves_the_state_with_its_last_row(tmp_path):
    emails = np.where(DAYS > 29, "heavy@example.org", "light@example.org")
    with monitor_at(features="*", state=tmp_path) as monitor:
        monitor.log_predictions(range(SIZE), SCORES, time=TIMES, features={"email": emails})
        monitor.forget(0)
        monitor.forget(from_=START + 29 * DAY, to=START + 30 * DAY)
        stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"light@" in stored
    assert b"heavy@" not in stored
