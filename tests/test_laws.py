"""The laws that every task and window keeps, where it has the operation."""

import copy
import pickle
from functools import reduce

import numpy as np
import pytest

import streameval as se
from tests.streams import (
    assert_same_report,
    assert_same_within_bounds,
    make_stream,
    reference_metrics,
)

WINDOWS = [None, se.Last(150), se.Sliding("3m", step="10s"), se.Decay("40s"), se.Decay(50)]
ORDER_FREE = [None, se.Sliding("3m", step="10s"), se.Decay("40s")]

pytestmark = [
    pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"]),
    pytest.mark.parametrize(("seed", "weighted"), [(0, True), (1, False)]),
]
any_window = pytest.mark.parametrize("window", WINDOWS, ids=repr)
order_free_window = pytest.mark.parametrize("window", ORDER_FREE, ids=repr)
any_size = pytest.mark.parametrize("max_bins", [None, 16])


@pytest.fixture
def stream(task, seed, weighted):
    return make_stream(task, seed, weighted=weighted)


def held_by(window, stream):
    """The samples that `window` holds at the end, with the weights that it gives them."""
    if isinstance(window, se.Last):
        return stream[-150:]
    if isinstance(window, se.Sliding):
        return stream[stream.times // 10 > stream.times.max() // 10 - 18]
    if window == se.Decay("40s"):
        ages = (stream.times.max() - stream.times).round(2)
        return stream.weighted(stream.weights * 0.5 ** (ages / 40))
    if window == se.Decay(50):
        return stream.weighted(stream.weights * 0.5 ** (np.arange(len(stream))[::-1] / 50))
    return stream


def comparer(window, max_bins):
    """The coarse total of a sliding window depends on when its panes were last pooled."""
    is_pooled = max_bins and isinstance(window, se.Sliding)
    return assert_same_within_bounds if is_pooled else assert_same_report


def pieces(stream, seed, count=7):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(stream), count - 1))
    return [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@any_window
def test_agrees_with_scikit_learn(stream, window):
    evaluator = stream.evaluator(window=window)
    stream.one_by_one(evaluator.update)
    held = held_by(window, stream)
    metrics = evaluator.report(reference := reference_metrics(held)).metrics
    assert evaluator.n == len(held)
    assert {key: metrics[key] for key in reference} == pytest.approx(reference, abs=1e-11)
    assert {key: evaluator.metric(key) for key in metrics} == metrics


@any_window
@any_size
def test_one_at_a_time_equals_any_batching(stream, seed, window, max_bins):
    singly, batched, whole = (stream.evaluator(window=window, max_bins=max_bins) for _ in range(3))
    stream.one_by_one(singly.update)
    for piece in pieces(stream, seed):
        piece.at_once(batched)
    comparer(window, max_bins)(batched, singly)
    comparer(window, max_bins)(stream.at_once(whole), singly)


@any_window
@any_size
def test_asking_along_the_way_changes_nothing(stream, window, max_bins):
    asked = stream.evaluator(window=window, max_bins=max_bins)

    def update_and_ask(*arguments, **options):
        asked.update(*arguments, **options)
        asked.roc_auc()

    stream.one_by_one(update_and_ask)
    quiet = stream.at_once(asked.empty_copy())
    if (compare := comparer(window, max_bins)) is assert_same_report:
        assert asked.roc_auc() == pytest.approx(quiet.roc_auc(), abs=1e-11)
    compare(asked, quiet)
    assert_same_report(asked.copy(), quiet.copy())


@order_free_window
@any_size
def test_merge_equals_one_stream(stream, seed, window, max_bins):
    empty = stream.evaluator(window=window, max_bins=max_bins)
    shuffled = stream[np.random.default_rng(seed).permutation(len(stream))]
    parts = [piece.at_once(empty.copy()) for piece in pieces(shuffled, seed)]
    sizes = [part.n for part in parts]
    merge = type(empty).merge
    both = reduce(merge, parts[:3]).merge(reduce(merge, reversed(parts[3:])))
    compare = assert_same_within_bounds if max_bins else assert_same_report
    compare(both, stream.at_once(empty), ignore=["late"])
    assert [part.n for part in parts] == sizes


@order_free_window
def test_weight_three_equals_three_repeats(stream, window):
    repeats = np.where(np.arange(len(stream)) % 4, 1, 3)
    heavy = stream.weighted(stream.weights * repeats).at_once(stream.evaluator(window=window))
    repeated = stream[np.arange(len(stream)).repeat(repeats)].at_once(heavy.empty_copy())
    assert_same_report(heavy, repeated, ignore=["/n", "intervals", "late"])


@order_free_window
def test_revert_restores_the_counts(stream, window):
    last = stream.times.argmax()  # it stays, as a revert does not rewind time
    is_extra = (np.arange(len(stream)) % 3 == 0) & (np.arange(len(stream)) != last)
    evaluator = stream.at_once(stream.evaluator(window=window))
    evaluator.roc_auc()
    stream[is_extra].one_by_one(evaluator.revert)
    assert_same_report(evaluator, stream[~is_extra].at_once(evaluator.empty_copy()), ["late"])


@order_free_window
@any_size
def test_reverting_everything_leaves_nothing(stream, window, max_bins):
    evaluator = stream.at_once(stream.evaluator(window=window, max_bins=max_bins))
    stream.one_by_one(evaluator.revert)
    report, empty = evaluator.report(), evaluator.empty_copy().report()
    assert (report.n, report.confusion) == (0, empty.confusion)
    assert report.to_dict()["metrics"] == empty.to_dict()["metrics"]


@any_window
@any_size
def test_save_then_load_equals_itself(stream, window, max_bins, tmp_path):
    evaluator = stream[:300].at_once(stream.evaluator(window=window, max_bins=max_bins))
    evaluator.save(tmp_path / "a.seval")
    loaded = se.load(tmp_path / "a.seval")
    loaded.save(tmp_path / "b.seval")
    assert (tmp_path / "b.seval").read_bytes() == (tmp_path / "a.seval").read_bytes()
    comparer(window, max_bins)(loaded, evaluator)
    if window is None:
        assert loaded.report().to_dict() == evaluator.report().to_dict()
    twins = [loaded, pickle.loads(pickle.dumps(evaluator)), copy.deepcopy(evaluator)]
    stream[300:].at_once(evaluator)
    for twin in twins:
        stream[300:].one_by_one(twin.update)
        comparer(window, max_bins)(twin, evaluator)


@any_window
def test_the_exact_value_lies_inside_bounds(stream, window):
    reference = reference_metrics(held_by(window, stream))
    for max_bins in (2, 9, 60):
        evaluator = stream.at_once(stream.evaluator(window=window, max_bins=max_bins))
        for key, exact in reference.items():
            low, high = evaluator.bounds(key)
            assert low - 1e-11 <= exact <= high + 1e-11, key
            assert low <= evaluator.metric(key) <= high, key


@order_free_window
def test_the_exact_value_lies_inside_bounds_after_merges_and_reverts(stream, seed, window):
    is_extra = np.arange(len(stream)) % 3 == 0
    is_extra[stream.times.argmax()] = False
    reference = reference_metrics(held_by(window, stream[~is_extra]))
    for max_bins in (2, 9, 60):
        empty = stream.evaluator(window=window, max_bins=max_bins)
        evaluator = reduce(
            type(empty).merge, (p.at_once(empty.copy()) for p in pieces(stream, seed))
        )
        stream[is_extra].one_by_one(evaluator.revert)
        for key, exact in reference.items():
            low, high = evaluator.bounds(key)
            assert low - 1e-9 <= exact <= high + 1e-9, key
