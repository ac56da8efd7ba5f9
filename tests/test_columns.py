"""Each quick way of reading a column gives what `update` gives, one sample at a time."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se
from streameval.accumulators import engine
from streameval.accumulators.pure import row_loops
from tests.streams import assert_same_report

SIZE = 200
RNG = np.random.default_rng(0)
SCORES = RNG.random(SIZE).round(2)
NAMES = RNG.choice(["b", "a\0x", "a\0y", "é"], SIZE).tolist()


def in_chunks(names):
    """Each has a dictionary of its own."""
    return pa.chunked_array(pa.array(part).dictionary_encode() for part in (names[:3], names[3:]))


TEXTS = {
    "list": list,
    "objects": lambda names: pd.Series(names, dtype=object),
    "pandas": lambda names: pd.Series(names, dtype="string[pyarrow]"),
    "pandas without Arrow": lambda names: pd.Series(names, dtype="string[python]"),
    "Arrow-backed": lambda names: pd.Series(names, dtype=pd.ArrowDtype(pa.string())),
    "categorical": lambda names: pd.Series(
        pd.Categorical.from_codes(
            [-1 if name is None else 1 + sorted(set(NAMES)).index(name) for name in names],
            ["?", *sorted(set(NAMES))],
        )
    ),
    "polars": pl.Series,
    "polars categorical": lambda names: pl.Series(names, dtype=pl.Categorical),
    "polars enum": lambda names: pl.Series(names, dtype=pl.Enum(["?", *sorted(set(NAMES))])),
    "Arrow": pa.array,
    "Arrow views": lambda names: pa.array(names, pa.string_view()),
    "Arrow slice": lambda names: pa.array(["?", *names]).dictionary_encode()[1:],
    "Arrow chunks": in_chunks,
}


def one_by_one(evaluator, **columns):
    for row in zip(*columns.values(), strict=True):
        evaluator.update(**dict(zip(columns, row, strict=True)))
    return evaluator


def at_once(evaluator, **columns):
    evaluator.update_many(**columns)
    return evaluator


@pytest.mark.parametrize("column", TEXTS.values(), ids=TEXTS)
def test_text_is_read_in_every_form(column):
    for evaluator in (se.BinaryEvaluator(positive="a\0x"), se.MulticlassEvaluator()):
        expected = one_by_one(evaluator.empty_copy(), y_true=NAMES, y_pred=NAMES[::-1])
        evaluator.update_many(column(NAMES), y_pred=column(NAMES[::-1]))
        assert_same_report(evaluator, expected)


@pytest.mark.parametrize("column", TEXTS.values(), ids=TEXTS)
def test_missing_text_is_no_label_but_a_blank_segment(column):
    names = [*NAMES[:7], None, *NAMES[8:]]
    with pytest.raises(se.InputError, match=r"sample 7: y_true is .* no label"):
        se.BinaryEvaluator(positive="b").update_many(column(names), SCORES)
    segmented = se.Segmented(se.BinaryEvaluator(), by="name")
    segmented.update_many(SCORES > 0.3, SCORES, segment={"name": column(names)})
    counts = {key["name"]: part.n for key, part in segmented.items()}
    assert counts == {name: names.count(name) for name in names}


@pytest.mark.parametrize(
    "values",
    [
        np.array([True, False]),
        np.array([-128, -3, 60], np.int8),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([-0.0, 0.0, 3.0], np.float32),
        np.array([0.5, 1.0, 1.5]),
        np.array([np.nan, 7.0]),
        np.array([90210, 90215]),
    ],
)
def test_numbers_name_the_same_segments_in_a_column(values):
    column, segmented = np.resize(values, SIZE), se.Segmented(se.BinaryEvaluator(), by="name")
    samples = {"y_true": SCORES > 0.3, "score": SCORES}
    rows = [{"name": value} for value in column]
    expected = one_by_one(segmented.empty_copy(), **samples, segment=rows)
    segmented.update_many(**samples, segment={"name": column})
    found, wanted = (
        [(key, part.n) for key, part in each.items()] for each in (segmented, expected)
    )
    assert repr(found) == repr(wanted)


ZONED = {
    "series": pd.Series,
    "index": lambda times: times,
    "Arrow-backed": lambda times: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(times))),
    "datetimes": lambda times: (
        times.floor("us", ambiguous=[True] * 60 + [False] * 140).to_pydatetime().tolist()
    ),
    "polars": lambda times: pl.from_arrow(pa.array(times)),
}


@pytest.mark.parametrize("column", ZONED.values(), ids=ZONED)
@pytest.mark.parametrize("ignore", [None, -100])
def test_times_keep_their_zone_when_the_clocks_go_back(column, ignore):
    times = pd.date_range("2025-10-26 00:00:00.000000999Z", periods=SIZE, freq="min")
    truths = np.where(SCORES[0] == SCORES, ignore or 0, SCORES > 0.3)
    evaluator = se.BinaryEvaluator(window=se.Sliding("150m"), ignore=ignore)
    expected = one_by_one(evaluator.empty_copy(), y_true=truths, score=SCORES, time=times)
    evaluator.update_many(truths, SCORES, time=column(times.tz_convert("Europe/Berlin")))
    assert_same_report(evaluator, expected)


def test_a_missing_time_with_a_zone_is_refused():
    times = pd.Series(pd.to_datetime(["2025-01-01", None], utc=True))
    with pytest.raises(se.InputError, match=r"sample 1: time must be .*NaT"):
        se.BinaryEvaluator().update_many([0, 1], [0.1, 0.9], time=times)


ROWS = [{"a": 0.2, "b": 0.7}, {"b": 0.5, "a": 0.5}, {"a": 1, "b": False}]


@pytest.mark.parametrize("last", [{"a": 0.1, "b": 0.9}, {"a": 0.3}, {"a": 0.3, "c": 0.6}])
def test_dicts_of_scores_may_differ_in_their_names(last):
    for evaluator, truths in (
        (se.MulticlassEvaluator(), list("abab")),
        (se.MultilabelEvaluator(list("ab")), [{"a": 1, "b": 0}, {"b": True, "a": 0}] * 2),
        (se.MultilabelEvaluator(list("abc")), [{"a"}, set(), {"c", "a"}, frozenset("b")]),
        (se.MultilabelEvaluator(list("abc")), [["a"], [], ("c", "a"), ["b", "b"]]),
    ):
        if "c" not in last or "c" in getattr(evaluator, "labels", "c"):
            samples = {"y_true": truths, "score": [*ROWS, last]}
            expected = one_by_one(evaluator.empty_copy(), **samples)
            assert_same_report(at_once(evaluator, **samples), expected)


@pytest.mark.parametrize(
    ("truth", "score"),
    [({"a"}, "0.5"), ({"a"}, [0.5]), ({"a"}, np.nan), ({"a"}, None), ({"z"}, 0.5), ({None}, 0.5)],
)
def test_a_bad_row_among_dicts_and_sets_is_named(truth, score):
    evaluator = se.MultilabelEvaluator(["a", "b"])
    with pytest.raises(se.InputError, match="sample 3: "):
        evaluator.update_many([{"b"}] * 3 + [truth], [*ROWS, {"a": 0.1, "b": score}])
    assert evaluator.n == 0


@pytest.mark.parametrize("width", [1, 5, 90])
@pytest.mark.parametrize("order", "CF")
def test_both_engines_rank_the_labels_of_rows_alike(width, order):
    rng = np.random.default_rng(width)
    truths, scores = rng.random((60, width)) < 0.3, rng.random((60, width)).round(1)
    matrices = [np.asarray(each, order=order) for each in (truths, scores)]
    np.testing.assert_array_equal(engine.row_rankings(*matrices), row_loops.row_rankings(*matrices))


def test_both_engines_read_mixed_times_alike():
    moment = pd.Timestamp("2024-06-01 12:00:00.000001999", tz="Asia/Kolkata")
    times = [moment, moment.date(), moment.floor("us").to_pydatetime(), 7, np.datetime64("2024-02")]
    assert engine.read_times(times).tolist() == row_loops.read_times(times).tolist()
    with pytest.raises(se.InputError, match="sample 5: time must be"):
        se.BinaryEvaluator().update_many([1] * 6, [0.5] * 6, time=[*times, "noon"])


def test_a_name_that_first_comes_late_in_a_long_column_is_checked():
    labels = np.arange(9000) % 2
    labels[8000] = 3
    evaluator = at_once(se.MulticlassEvaluator([0, 1, 3]), y_true=labels, y_pred=labels)
    assert evaluator.confusion().matrix.diagonal().tolist() == [4499, 4500, 1]
    with pytest.raises(se.InputError, match="sample 8000: y_true is 3"):
        se.MulticlassEvaluator([0, 1]).update_many(labels, y_pred=labels)


NUMBERS = {
    "list with NaN": lambda ids: [np.nan if each is None else each for each in ids],
    "pandas": lambda ids: pd.Series(ids, dtype="Int64"),
    "Arrow-backed": lambda ids: pd.Series(ids, dtype="int64[pyarrow]"),
    "categorical": lambda ids: pd.Series(ids, dtype="Int64").astype("category"),
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow chunks": in_chunks,
    "Arrow table": lambda ids: pa.table({"id": in_chunks(ids)}),
}


@pytest.mark.parametrize("column", NUMBERS.values(), ids=NUMBERS)
@pytest.mark.parametrize("first", [1, 2**60])
def test_a_null_among_ids_changes_no_other_segment(column, first):
    ids, segmented = [first, None, first + 1, first + 2], se.Segmented(se.BinaryEvaluator(), "id")
    for _ in range(2):  # the second batch may go down the lane
        segmented.update_many([1, 0, 1, 0], [0.1, 0.2, 0.3, 0.4], segment={"id": column(ids)})
    assert {key["id"]: part.n for key, part in segmented.items()} == dict.fromkeys(ids, 2)


@pytest.mark.parametrize("values", [[0, 1], [False, True], ["a", "b"]])
@pytest.mark.parametrize("repeats", [2, 100])
def test_a_null_in_chunks_with_dictionaries_is_no_label(values, repeats):
    evaluator = at_once(se.MulticlassEvaluator(), y_true=values, y_pred=values)
    labels = [*values * repeats, None]
    with pytest.raises(se.InputError, match=rf"sample {2 * repeats}: y_true is .* no label"):
        evaluator.update_many(in_chunks(labels), y_pred=values[:1] * len(labels))


def test_a_complex_number_is_no_class_although_it_equals_one():
    evaluator = one_by_one(se.MulticlassEvaluator(), y_true=[0, 1, 1], y_pred=[0, 1, 1])
    with pytest.raises(se.InputError, match="no label"):
        evaluator.update(np.complex64(1), y_pred=1)
