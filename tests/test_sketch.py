"""The sketch's promises, and the engine under stress."""

import itertools
import math
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from streameval.accumulators import keys, parallel
from streameval.accumulators.bins import BIN
from streameval.accumulators.engine import (
    COMPILED,
    SketchCore,
    find_ranges,
    overlap,
    share_interval,
    summarise,
)
from streameval.accumulators.pure import pairs, summary, wilson
from streameval.accumulators.pure.sketch import SketchCore as ReferenceCore
from streameval.accumulators.sketch import Sketch, fewest_overfilling
from tests.streams import awkward_scores

SUMS = ("weights", "log_losses", "briers")


def test_keys_keep_the_order_of_scores_and_map_back():
    scores = np.unique(awkward_scores(np.random.default_rng(0), 5000))
    mapped = keys.keys_of(scores)
    assert (mapped[1:] > mapped[:-1]).all()
    assert mapped.tolist() == [keys.key_of(score) for score in scores.tolist()]
    assert (keys.scores_of(mapped) == scores).all()
    assert list(map(keys.score_of, mapped.tolist())) == scores.tolist()


def test_it_is_exact_up_to_max_bins_and_no_further():
    sketch = se.ScoreSketch(max_bins=500)
    sketch.update_many(np.arange(5000) % 3 == 0, np.arange(5000) % 500 / 499)
    assert sketch.exact
    sketch.update(True, 0.123456)
    assert not sketch.exact
    assert 250 < len(sketch.bins().low) <= 500


def test_a_saturated_score_is_a_true_tie():
    rng = np.random.default_rng(0)
    sketch = se.ScoreSketch(max_bins=64)
    sketch.update_many(
        rng.random(4000) < 0.5, np.where(np.arange(4000) < 100, rng.random(4000), 1.0)
    )
    low, high = sketch.bounds("roc_auc")
    assert high - low < 1e-4


def fed_singly(labels, scores, max_bins, asking=False):
    sketch = se.ScoreSketch(max_bins=max_bins)
    for label, score in zip(labels.tolist(), scores.tolist(), strict=True):
        sketch.update(label, score)
        if asking:
            sketch.roc_auc()
    return sketch


@pytest.mark.parametrize("max_bins", [1800, None])
def test_order_and_threads_do_not_change_an_exact_bin(max_bins, monkeypatch):
    rng = np.random.default_rng(1)
    labels, scores = rng.random(3000) < 0.4, awkward_scores(rng, 3000)
    whole, threaded = se.ScoreSketch(max_bins=max_bins), se.ScoreSketch(max_bins=max_bins)
    whole.update_many(labels, scores)
    monkeypatch.setattr(parallel, "ROWS_PER_THREAD", 300)
    threaded.update_many(labels, scores)
    np.testing.assert_array_equal(threaded.bins(), whole.bins())
    assert threaded.metric("f1", threshold=0.5) == whole.metric("f1", threshold=0.5)
    for order in (scores.argsort(), scores.argsort()[::-1], rng.permutation(3000)):
        singly = fed_singly(labels[order], scores[order], max_bins)
        np.testing.assert_array_equal(singly.bins(), whole.bins())


@pytest.mark.parametrize("max_bins", [2, 7, 100, 1500])
@pytest.mark.parametrize("order", ["given", "rising", "falling", "late cluster"])
def test_batches_questions_and_pickles_do_not_change_a_coarse_bin(max_bins, order):
    rng = np.random.default_rng(1)
    labels, scores = rng.random(5000) < 0.4, awkward_scores(rng, 5000)
    scores = {
        "rising": np.sort(scores),
        "falling": np.sort(scores)[::-1],
        "late cluster": np.append(scores[:3500], rng.normal(0.123, 1e-9, 1500)),
    }.get(order, scores)
    wanted = fed_singly(labels, scores, max_bins).bins()
    np.testing.assert_array_equal(fed_singly(labels, scores, max_bins, True).bins(), wanted)
    for cuts in [], [1, 300, 2000, 3501, 4700]:
        batched = se.ScoreSketch(max_bins=max_bins)
        for rows in np.split(np.arange(5000), cuts):
            batched.update_many(labels[rows], scores[rows])
            batched = pickle.loads(pickle.dumps(batched))
        np.testing.assert_array_equal(batched.bins(), wanted)


def assert_sound(sketch, held):
    """The bins are in order and cover `held`, each cut is within its doubts, and AUC is theirs."""
    table = sketch.table()
    assert (table["low"][1:] > table["high"][:-1]).all()
    assert len(table) <= (sketch.max_bins or math.inf)
    for edges in table["low"], table["high"]:
        assert (keys.keys_of(keys.scores_of(edges)) == edges).all()
    labels, scores, weights = map(np.array, zip(*held, strict=True))
    rows = np.searchsorted(table["high"], keys.keys_of(scores))
    assert (table["low"][rows] <= keys.keys_of(scores)).all()
    counts, wanted = (
        np.bincount(2 * rows + labels, terms, 2 * len(table)).reshape(-1, 2)
        for terms in (None, weights)
    )
    assert table["count"].sum(0).tolist() == counts.sum(0).tolist()
    assert not table["weight"][table["count"] == 0].any()
    if not sketch.limits.share:
        np.testing.assert_array_equal(table["count"], counts)
        np.testing.assert_allclose(table["weight"], wanted, rtol=1e-9)
    missing = (wanted - table["weight"]).cumsum(0)
    assert (missing <= table["above"] + 1e-8).all()
    assert (-missing <= np.vstack([table["below"][1:], [0, 0]]) + 1e-8).all()
    if 0 < labels.sum() < len(labels):
        assert sketch.auc() == pytest.approx(auc_of(table), abs=1e-12)


def auc_of(table):
    labels, ranks = np.tile([0, 1], len(table)), np.arange(len(table)).repeat(2)
    return roc_auc_score(labels, ranks, sample_weight=table["weight"].ravel())


@pytest.mark.parametrize("max_bins", [2, 40, 3000, None])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_stress_against_brute_force_and_the_reference_engine(seed, max_bins, monkeypatch):
    monkeypatch.setattr(pairs, "BLOCK_SIZE", 16)
    rng, held = np.random.default_rng(seed), [(True, 0.5, 1.0)]
    sketch, reference = engines = SketchCore(max_bins), ReferenceCore(max_bins)

    def on_both(method, *arguments):
        for engine in engines:
            getattr(engine, method)(*arguments)

    on_both("add", *held[0])
    for step in range(28):
        n, action = int(rng.choice([3, 60, 1100])), rng.integers(5)
        drifting = step + np.sort(rng.random(n))[:: rng.choice([1, -1])]
        scores = drifting if rng.random() < 0.4 else awkward_scores(rng, n)
        labels, weights = rng.random(n) < 0.4, rng.uniform(0.1, 3, n) if step % 2 else None
        each = np.ones(n) if weights is None else weights
        samples = list(zip(labels.tolist(), scores.tolist(), each.tolist(), strict=True))
        if action == 0:
            on_both("add_many", labels, scores, weights)
            held += samples
        elif action == 1:
            for engine in engines:
                other = type(engine)(max_bins)
                other.add_many(labels, scores, weights)
                engine.add_table(other.table(), other.limits)
                for sums in SUMS:
                    for own, theirs in zip(
                        getattr(engine, sums), getattr(other, sums), strict=True
                    ):
                        own.absorb(theirs)
                if is_exact := not engine.limits.share:
                    engine.subtract(other)
            held += [] if is_exact else samples
        elif action == 2:
            for _ in range(min(n, len(held) - 1)):
                on_both("remove", *held.pop(rng.integers(len(held)) if step % 3 else 0))
        else:
            for sample in samples:
                on_both("add", *sample)
            held += samples
        assert_sound(sketch, held)
        assert sketch.limits == (pytest.approx(reference.limits.share), *reference.limits[1:])
        assert sketch.auc() == pytest.approx(reference.auc(), nan_ok=True)
        for field in BIN.names:
            ours, theirs = sketch.table()[field], reference.table()[field]
            assert ours.tolist() == theirs.tolist() or field not in ("low", "high")
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
        for sums in SUMS:
            for own, theirs in zip(getattr(sketch, sums), getattr(reference, sums), strict=True):
                assert (own.count, own.total) == pytest.approx((theirs.count, theirs.total))


@pytest.mark.parametrize("max_bins", [1000, 3000])
def test_auc_after_each_sample_follows_bins_that_move_and_vanish(max_bins):
    """The scores drift and old ones leave, so a remembered path to a bin is often out of date."""
    rng, n, kept = np.random.default_rng(max_bins), 20_000, 6000
    labels = rng.random(n) < 0.4
    scores = rng.normal(labels + np.sin(np.arange(n) / 2000) * 3)
    samples = list(zip(labels.tolist(), scores.tolist(), itertools.repeat(1.0)))
    sketch = SketchCore(max_bins)
    for step, sample in enumerate(samples, 1):
        sketch.add(*sample)
        if step > kept:
            sketch.remove(*samples[step - kept - 1])
        auc = sketch.auc()
        if step % 1000 == 0:
            assert auc == pytest.approx(auc_of(sketch.table()), abs=1e-12)
            assert_sound(sketch, samples[max(step - kept, 0) : step])
    assert sketch.limits.share


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_at_the_ends_after_merges_and_reverts(seed):
    """There the estimate may put nothing on one side of a threshold, and rates are 0 or 1."""
    rng = np.random.default_rng(seed)
    labels, scores, weights = rng.random(150) < 0.4, rng.random(150), rng.uniform(0.1, 3, 150)
    parts = [se.BinaryEvaluator(max_bins=16) for _ in range(2)]
    for part, rows in zip(parts, np.split(np.arange(150), 2), strict=True):
        part.update_many(labels[rows], scores[rows], weight=weights[rows])
    coarse, exact = parts[0].merge(parts[1]), se.BinaryEvaluator(max_bins=None)
    for label, score, weight in zip(labels[30:], scores[30:], weights[30:], strict=True):
        coarse.revert(label, score, weight=weight)
    exact.update_many(labels[:30], scores[:30], weight=weights[:30])
    questions = [("recall_at_fpr(0)", None), ("precision_at_recall(1)", None)]
    questions += itertools.product(
        ["precision", "npv", "mcc"], np.sort(scores[:30])[[0, 1, -3, -2]]
    )
    for name, threshold in questions:
        low, high = coarse.bounds(name, threshold=threshold)
        assert low - 1e-9 <= exact.metric(name, threshold=threshold) <= high + 1e-9, name


def test_a_million_weighted_updates_and_reverts_leave_exactly_nothing():
    rng, n = np.random.default_rng(0), 1_000_000
    columns = rng.random(n) < 0.3, rng.random(n), rng.lognormal(0, 3, n)
    evaluator = se.BinaryEvaluator()
    for label, score, weight in zip(*(column.tolist() for column in columns), strict=True):
        evaluator.update(label, score, weight=weight)
    order = rng.permutation(n)
    for label, score, weight in zip(*(column[order].tolist() for column in columns), strict=True):
        evaluator.revert(label, score, weight=weight)
    assert evaluator.report().to_dict() == se.BinaryEvaluator().report().to_dict()
    evaluator.update_many([0, 1], [0.25, 0.75], weight=1e-30)
    assert (evaluator.roc_auc(), evaluator.brier()) == (1, 0.0625)
    assert evaluator.confusion() == (1e-30, 0, 0, 1e-30)


def test_a_huge_weight_that_passes_through_leaves_auc_as_it_was():
    evaluator = se.BinaryEvaluator()
    evaluator.update_many([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], weight=0.1)
    for method in (evaluator.update, evaluator.revert):
        evaluator.roc_auc()
        method(1, 0.05, weight=1e18)
        method(0, 0.25, weight=1e18)
    assert evaluator.roc_auc() == pytest.approx(0.75)


@pytest.mark.parametrize("window", [None, se.Last(300), se.Sliding(600)], ids=repr)
def test_another_thread_may_ask_meanwhile(window, frequent_thread_switches):
    rng, n = np.random.default_rng(0), 40_000 if COMPILED else 3000
    labels, scores = rng.random(n) < 0.5, rng.random(n)
    evaluator = se.BinaryEvaluator(window=window, max_bins=200)

    def write():
        for time, (label, score) in enumerate(zip(labels.tolist(), scores.tolist(), strict=True)):
            evaluator.update(label, score, time=time)

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        evaluator.roc_auc()
        report = evaluator.copy().report()
        assert sum(report.confusion.values()) == report.n
        evaluator.roc_curve()
    quiet = evaluator.empty_copy()
    quiet.update_many(labels, scores, time=np.arange(n))
    assert evaluator.copy().report().metrics == pytest.approx(quiet.report().metrics)


@pytest.mark.parametrize("window", [None, se.Last(50)], ids=repr)
def test_a_call_from_inside_a_call_is_safe(window):
    evaluator, rng = se.BinaryEvaluator(window=window, max_bins=8), np.random.default_rng(0)

    class Meddler:
        def meddle(self):
            evaluator.update_many(rng.random(300) < 0.5, rng.random(300))
            evaluator.roc_auc()

        def __float__(self):
            self.meddle()
            return 0.5

        def __hash__(self):
            self.meddle()
            return 1

        def __eq__(self, other):
            return other is self or other == 1

    for _ in range(5):
        evaluator.update(True, 0.5)
        evaluator.update(Meddler(), 0.5)
        evaluator.update(True, Meddler(), weight=Meddler())
    report = evaluator.report()
    assert report.n == (50 if window else 15 + 300 * ((report.n - 15) // 300))
    assert report.metrics == pytest.approx(evaluator.copy().report().metrics)


@pytest.mark.parametrize("max_bins", [None, 64, 2])
@pytest.mark.parametrize("seed", range(8))
def test_both_engines_give_the_same_summary_and_intervals(seed, max_bins):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([2, 9, 400]))
    scores = awkward_scores(rng, size) if seed % 2 else rng.random(size).round(2)
    sketch = SketchCore(max_bins)
    sketch.add_many(np.arange(size) % 3 == 0, scores, rng.uniform(0.1, 9, size) ** (seed % 3))
    for bands in (1, 10, 1000):
        arguments = sketch.table(), bands
        expected = summary.summarise(*arguments)
        assert summarise(*arguments) == pytest.approx(expected, rel=1e-12, abs=1e-15)
        ours, theirs = (
            np.hstack(f(sketch.table(), bands)) for f in (find_ranges, summary.find_ranges)
        )
        assert ours == pytest.approx(theirs, rel=1e-12, abs=1e-14)
    counts = tuple(rng.integers(3, size=4) * rng.random())
    arguments = (1, 0, 0, 0), (0, 0.25, 1, 0), 1.25, counts, tuple(rng.random(4)), 1.96
    expected = wilson.share_interval(*arguments)
    assert share_interval(*arguments) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("max_bins", [30, 700, None])
@pytest.mark.parametrize("weighted", [False, True])
def test_bins_survive_every_change_of_form(max_bins, weighted):
    """Questions or a removal build a tree, and silence or a batch packs it again."""
    rng, sketch, held = np.random.default_rng(0), SketchCore(max_bins), []

    def drawn(n):
        weights = np.where(rng.random(n) < weighted / 2, rng.uniform(0.1, 3, n), 1.0)
        return rng.random(n) < 0.4, awkward_scores(rng, n), weights

    def add(n, *, asking=False):
        for sample in zip(*(column.tolist() for column in drawn(n)), strict=True):
            sketch.add(*sample)
            held.append(sample)
            if asking:
                sketch.auc()

    def add_batch(n):
        sketch.add_many(*(columns := drawn(n)))
        held.extend(zip(*(column.tolist() for column in columns), strict=True))

    def pass_through(n):
        """The other sketch still has its samples unsorted when it is subtracted."""
        other = SketchCore(max_bins)
        for sample in zip(*(column.tolist() for column in drawn(n)), strict=True):
            other.add(*sample)
            sketch.add(*sample)
            held.append(sample)
        if not sketch.limits.share:
            sketch.subtract(other)
            del held[-n:]

    steps = [
        lambda: add(20, asking=True),
        lambda: add(300 + min(len(held), 400)),
        lambda: add_batch(400),
        lambda: sketch.remove(*held.pop(rng.integers(len(held)))),
        lambda: pass_through(40),
    ]
    add(5)
    for first, second in itertools.permutations(steps, 2):
        first()
        second()
        assert_sound(sketch, held)


@pytest.mark.skipif(not COMPILED, reason="only the compiled engine packs")
def test_a_sketch_is_small_again_once_nobody_asks():
    scores, evaluator = np.random.default_rng(0).random(9000).tolist(), se.BinaryEvaluator()
    tracemalloc.start()
    try:
        for place, score in enumerate(scores[:2000]):
            evaluator.update(place % 2, score)
            evaluator.roc_auc()
        as_tree = tracemalloc.get_traced_memory()[0] / 2000
        for place, score in enumerate(scores * 4):
            evaluator.update(place % 2, score)
        evaluator.roc_auc()
        packed = tracemalloc.get_traced_memory()[0] / 9000
    finally:
        tracemalloc.stop()
    assert packed < 16 < 40 < as_tree


@pytest.mark.parametrize("max_bins", [2, 60, 200, 330, 600])
def test_it_is_known_whether_some_sketches_overfill_one(max_bins):
    rng = np.random.default_rng(0)
    parts = [awkward_scores(rng, n) for n in (0, 90, 3, 400, 60)]
    sketches = [Sketch(max_bins) for _ in parts]
    for sketch, scores in zip(sketches, parts, strict=True):
        sketch.add_many(scores > 0.5, scores, None)
    count = fewest_overfilling(sketches)
    assert (len(np.unique(np.concatenate(parts[:count]))) > max_bins) == (count is not None)


def test_two_threads_that_add_batches_lose_nothing(frequent_thread_switches):
    rng, sketch = np.random.default_rng(0), SketchCore(100)
    batches = [
        (rng.random(50_000) < 0.5, rng.random(50_000), None) for _ in range(16 if COMPILED else 1)
    ]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda batch: sketch.add_many(*batch), batches))
    assert (
        sketch.table()["count"].sum()
        == sum(t.count for t in sketch.weights)
        == 50_000 * len(batches)
    )


@pytest.mark.parametrize("size", [0, 1, 239, 240, 241, 5000])
@pytest.mark.parametrize("share", [0.3, 1])
def test_overlap_counts_columns_of_any_length_and_stride(size, share):
    first, second = (np.random.default_rng(size).random((size, 2)) < share).T
    pairs = list(zip(first.tolist(), second.tolist(), strict=True))
    expected = sum(a for a, _ in pairs), sum(b for _, b in pairs), pairs.count((True, True))
    assert overlap(first, second) == expected


@pytest.mark.parametrize("max_bins", [None, 64])
@pytest.mark.parametrize("seed", range(3))
def test_a_pass_over_the_weights_is_the_same_in_every_form_of_the_bins(seed, max_bins):
    rng = np.random.default_rng(seed)
    size = 1200
    scores = awkward_scores(rng, size) if seed else rng.random(size).round(3)
    samples = rng.random(size) < 0.3, scores, rng.uniform(0.1, 9, size) ** seed
    packed, tree, reference = SketchCore(max_bins), SketchCore(max_bins), ReferenceCore(max_bins)
    assert math.isnan(packed.average_precision(1e-9))
    assert not len(packed.weighed_bins().rows)
    for sample in zip(*(column.tolist() for column in samples), strict=True):
        for sketch in (packed, tree, reference):
            sketch.add(*sample)
        tree.average_precision(1e-9)  # frequent questions build a tree
    for sketch in (packed, tree):
        assert sketch.average_precision(1e-9) == reference.average_precision(1e-9)
        (rows, *span), (expected, *whole) = sketch.weighed_bins(), reference.weighed_bins()
        assert (rows.tobytes(), span) == (expected.tobytes(), whole)
        assert sketch.bins().tobytes() == reference.bins().tobytes()
    if max_bins is None:
        expected = average_precision_score(*samples[:2], sample_weight=samples[2])
        assert tree.average_precision(1e-9) == pytest.approx(expected, rel=1e-12)
