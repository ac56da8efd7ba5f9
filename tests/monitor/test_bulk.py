"""A call with arrays is checked by columns, with the results and refusals of its rows."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se
from streameval.monitor.calls import bulk
from tests.monitor.pieces import Wall, recorder_of

NOW, SIZE = 1_800_000_000, 12
RNG = np.random.default_rng(0)
IDS, SCORES, TRUTHS = np.arange(SIZE), RNG.random(SIZE), RNG.random(SIZE) < 0.5
MATRIX, NAMES = RNG.dirichlet([1, 1, 1], SIZE), RNG.choice(["a", "b", "c"], SIZE)
SECONDS = NOW - 100 * IDS
DATES = pd.Series(pd.to_datetime(SECONDS, unit="s"))
ZONED = DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
FRAME = pd.DataFrame({"x": SCORES, "n": IDS, "s": NAMES, "b": TRUTHS})


def ending_in(value, values):
    return [*list(values)[:-1], value]


def case(is_by_columns, evaluator=se.BinaryEvaluator, monitor=(), y_true=TRUTHS, **call):
    return is_by_columns, evaluator, dict(monitor), y_true, {"ids": IDS, "score": SCORES} | call


def classes(is_by_columns, y_true=NAMES, settings=(), **call):
    settings = dict(settings)
    return case(is_by_columns, lambda: se.MulticlassEvaluator(**settings), (), y_true, **call)


ABC = {"classes": ["a", "b", "c"]}
CASES = [
    case(True, time=SECONDS, weight=IDS, cluster=IDS % 3, y_pred=pl.Series(TRUTHS)),
    case(True, ids=pa.array(ending_in("É ", map(str, IDS))), time=ZONED, challenger=SCORES**2),
    case(True, monitor={"examples": 2}, ids=ending_in(2**70, IDS.tolist()), time=DATES),
    case(True, monitor={"tz": "Asia/Tokyo"}, time=DATES, y_true=TRUTHS * 2 - 1),
    case(True, monitor={"tz": "Asia/Tokyo"}, time=pl.Series(ZONED)),
    case(True, time=ending_in(datetime.fromtimestamp(NOW, UTC), SECONDS)),
    case(True, monitor={"by": ["s", "b"], "features": "*"}, segment=FRAME, features=FRAME),
    case(True, monitor={"by": "s"}, segment={"s": [True, 2, None, 2.5, "2", np.nan] * 2}),
    case(False, score=ending_in(None, SCORES), y_pred=TRUTHS),
    case(False, score=ending_in(np.nan, SCORES)),
    case(False, score=SCORES[1:]),
    case(False, score=None),
    case(False, score=SCORES[:, None].tolist()),
    case(False, ids=pl.DataFrame({"id": IDS})),
    case(False, time=pl.DataFrame({"time": SECONDS})),
    case(False, weight=FRAME[["n"]]),
    case(False, ids=ending_in("", map(str, IDS))),
    case(False, ids=IDS * 1.0),
    case(False, time=IDS),
    case(False, time=np.array(ending_in(NOW + 9999, SECONDS))),
    case(False, weight=IDS - 1),
    case(False, segment={"s": NAMES}),
    case(False, monitor={"by": "s"}, segment={"s": NAMES, "other": [1]}),
    case(False, features={"x": [[1]] * SIZE}),
    classes(True, settings=ABC, score=MATRIX, y_pred=ending_in("z", NAMES)),
    classes(True, settings=ABC, score=MATRIX * 9 - 4),
    classes(True, score=pd.DataFrame(MATRIX, columns=["c", "a", "b"]), challenger_pred=NAMES),
    classes(True, score=None, y_pred=pd.Categorical(NAMES)),
    classes(True, score={"a": SCORES - 2, "b": SCORES}, y_pred=NAMES),
    classes(False, score=MATRIX),
    case(True, lambda: se.MultilabelEvaluator(["a", "b", "c"]), (), MATRIX > 0.3, score=MATRIX),
]


def outcome(evaluator, settings, y_true, call):
    refusals = []
    with se.Monitor(evaluator(), clock=Wall(NOW), **settings) as monitor:
        for log, arguments in ((monitor.log_predictions, call), (monitor.log_labels, None)):
            try:
                log(**arguments or {"ids": call["ids"], "y_true": y_true})
            except se.InputError as error:
                refusals.append(str(error))
        return refusals, monitor.report().to_dict(), monitor.lookup(3)


@pytest.mark.parametrize(("is_by_columns", "evaluator", "settings", "y_true", "call"), CASES)
def test_columns_agree_with_rows(monkeypatch, is_by_columns, evaluator, settings, y_true, call):
    by_rows, read, results = outcome(evaluator, settings, y_true, call), bulk.BulkReader.read, []

    def noted(reader, given):
        results.append(read(reader, given))
        return results[-1]

    monkeypatch.setattr(bulk, "_FEW_ROWS", 1)
    monkeypatch.setattr(bulk.BulkReader, "read", noted)
    assert outcome(evaluator, settings, y_true, call) == by_rows
    assert (results[0] is not None) == is_by_columns


@pytest.mark.parametrize("size", [2, 100])
@pytest.mark.parametrize(
    "form",
    [pd.Series, pd.Index, pa.array, lambda times: times.convert_dtypes(dtype_backend="pyarrow")],
)
def test_a_column_of_times_keeps_its_own_zone(size, form):
    with se.Monitor(se.BinaryEvaluator(), tz="Europe/Berlin", clock=Wall(NOW)) as monitor:
        monitor.log_predictions(range(size), np.ones(size), time=form(ZONED[:1].repeat(size)))
        assert monitor.lookup(1)["time"] == "2027-01-15T08:00:00Z"


def test_calls_keep_their_order_and_arrays_may_be_reused():
    ids, scores = np.arange(100), np.full(100, 0.25)
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        monitor.log_prediction(0, 0.5)
        monitor.log_predictions(ids, scores)
        scores[:] = 0.75
        monitor.log_prediction(1, 0.5)
        monitor.log_predictions(ids + 100, iter(scores))
        assert [monitor.lookup(id_)["score"] for id_ in (0, 1, 100)] == [0.5, 0.25, 0.75]


@pytest.mark.parametrize(
    "values",
    [
        [0.5, 3, None, np.nan, -0.0],
        [1.0, 2**53 + 1, 2**70, np.inf],
        ["a", None, "", " b", "7"],
        ["a", "é"],
        ["a", 1, True, np.float32(0.5)],
        [True, False, None],
        [None],
    ],
)
def test_features_of_single_calls_have_the_codes_of_their_values(values):
    """The engine takes them apart by their types. With changing names it does not."""
    watched = []
    for names in ("x", "xy"):
        with se.Monitor(se.BinaryEvaluator(), features="x", clock=Wall(NOW)) as monitor:
            for id_, value in enumerate(values * 50):
                features = {"x": value, names[id_ % len(names)]: value}
                monitor.log_prediction(id_, 0.5, features=features)
            with recorder_of(monitor).view() as view:
                watched.append((view.board.sample.dump(), view.board.encoder.features.dump()))
    assert watched[0] == watched[1]
