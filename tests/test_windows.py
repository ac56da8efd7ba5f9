"""What is particular to each window. `test_laws` has what they share."""

import math
from datetime import timedelta

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.streams import assert_same_report, make_stream

FORGETTING = [se.Last(2), se.Sliding("2s", step="1s")]


@pytest.mark.parametrize("window", FORGETTING, ids=repr)
def test_a_class_that_has_left_is_gone(window):
    evaluator = se.MulticlassEvaluator(window=window)
    for time, sample in enumerate([("x", "y", 0.3), ("x", "y", 0.6), ("z", "z", 1), ("z", "z", 1)]):
        evaluator.update(sample[0], {sample[1]: 1.0}, weight=sample[2], time=time)
        evaluator.f1()
    assert (evaluator.classes, evaluator.f1(), evaluator.n) == (["z"], 1, 2)


@pytest.mark.parametrize("window", FORGETTING, ids=repr)
def test_a_score_outside_the_unit_interval_that_has_left_is_gone(window):
    evaluator, losses = se.BinaryEvaluator(window=window), []
    for time, score in enumerate([4.0, 0.5, 0.5]):
        evaluator.update(True, score, time=time)
        losses.append(evaluator.brier())
    assert losses == pytest.approx([math.nan, math.nan, 0.25], nan_ok=True)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("window", [se.Last(40), se.Sliding("40s", step="1s")], ids=repr)
@pytest.mark.parametrize("fall", ["sudden", "gradual"])
def test_heavy_samples_that_have_left_leave_no_rounding(task, window, fall):
    stream = make_stream(task, 2, n=200, digits=1)
    stream.times = np.arange(200.0)
    scale = np.where(stream.times < 100, 1e17, 1) if fall == "sudden" else 0.7**stream.times
    stream = stream.weighted(stream.weights * scale)
    evaluator = stream.evaluator(window=window)

    def update_and_ask(*arguments, **options):
        evaluator.update(*arguments, **options)
        evaluator.roc_auc()

    stream.one_by_one(update_and_ask)
    fresh = stream[-40:].at_once(evaluator.empty_copy())
    assert evaluator.roc_auc() == pytest.approx(fresh.roc_auc(), abs=1e-11)
    assert_same_report(evaluator, fresh)


def test_last_is_exact_after_every_sample_whatever_max_bins_is():
    stream = make_stream("binary", 0, n=300, weighted=False, digits=9)
    evaluator = se.BinaryEvaluator(window=se.Last(60), max_bins=2)
    stream[:60].at_once(evaluator)
    for end in range(61, 300):
        stream[end - 1 : end].one_by_one(evaluator.update)
        held = stream[end - 60 : end]
        wins = held.scores[held.truths, None] > held.scores[~held.truths]
        assert evaluator.roc_auc() == pytest.approx(wins.mean())
    assert evaluator.bounds("roc_auc") == (evaluator.roc_auc(),) * 2


def test_last_is_exact_however_seldom_it_is_asked():
    stream = make_stream("binary", 0, n=2000, weighted=False)
    evaluator, end = se.BinaryEvaluator(window=se.Last(40)), 0
    for gap in (50, 1, 79, 80, 81, 82, 83, 1, 500, 1, 1000):
        stream[end : (end := end + gap)].one_by_one(evaluator.update)
        held = stream[end - 40 : end]
        assert evaluator.roc_auc() == pytest.approx(roc_auc_score(held.truths, held.scores))


@pytest.mark.parametrize("max_bins", [8, 50])
def test_sliding_is_exact_whenever_its_scores_fit_through_bursts_and_lulls(max_bins):
    rng = np.random.default_rng(0)
    times = rng.exponential(rng.choice([0.05, 0.3, 3], 15).repeat(60)).cumsum()
    labels, scores = rng.random(900) < 0.5, rng.random(900)
    evaluator = se.BinaryEvaluator(window=se.Sliding("30s", step="1s"), max_bins=max_bins)
    for end, time in enumerate(times, 1):
        evaluator.update(labels[end - 1], scores[end - 1], time=time)
        held = np.flatnonzero(times[:end] // 1 > time // 1 - 30)
        exact = se.BinaryEvaluator(max_bins=None)
        exact.update_many(labels[held], scores[held])
        error = 1e-12 if len(held) <= max_bins else 2.5 / max_bins
        assert evaluator.roc_auc() == pytest.approx(exact.roc_auc(), abs=error, nan_ok=True)
        if end % 150 == 0 and len(held) <= max_bins:
            np.testing.assert_array_equal(evaluator.roc_curve(), exact.roc_curve())
        elif end % 150 == 0:
            low, high = evaluator.bounds("roc_auc")
            assert low <= exact.roc_auc() <= high


@pytest.mark.parametrize(
    ("window", "step"), [(se.Sliding("10s"), 1 / 6), (se.Sliding("10s", step="3s"), 3)]
)
def test_sliding_holds_the_current_pane_and_the_whole_panes_within_the_span(window, step):
    evaluator, times = se.BinaryEvaluator(window=window), np.arange(-200, 200) / 4
    for end, now in enumerate(times, 1):
        evaluator.update(True, 0.9, time=now)
        starts = np.floor(times[:end] / step + 1e-9) * step
        assert evaluator.n == np.count_nonzero(starts > now - 10 + 1e-9)


def test_an_event_too_old_for_the_window_is_counted_and_left_out():
    evaluator = se.BinaryEvaluator(window=se.Sliding("1h"))
    evaluator.update(True, 0.9, time=10_000)
    evaluator.update(True, 0.1, time=100)
    evaluator.update_many([1, 1], [0.1, 0.9], time=[200, 9000])
    assert (evaluator.n, evaluator.late, evaluator.recall()) == (2, 2, 1)
    assert "2 came too late" in str(evaluator.report())


def test_advance_ages_an_idle_window_and_nothing_rewinds_it():
    sliding, decay = (se.BinaryEvaluator(window=w) for w in (se.Sliding("1h"), se.Decay("1h")))
    for evaluator in (sliding, decay):
        evaluator.update(True, 0.9, time=0)
        evaluator.update(True, 0.9, time=3600)
        evaluator.revert(True, 0.9, time=3600)
        evaluator.advance(7200)
        evaluator.advance(0)
    sliding.revert(True, 0.9, time=0)  # it has left, so there is nothing to undo
    assert sliding.n == 0
    assert decay.confusion().tp == pytest.approx(0.25)


@pytest.mark.parametrize("batched", [False, True])
def test_decay_never_overflows_and_never_drops_a_class(batched):
    evaluator, classes = (
        se.BinaryEvaluator(window=se.Decay(2)),
        se.MulticlassEvaluator(window=se.Decay(2)),
    )
    evaluator.update_many([1, 1], [0.2, 0.9])
    classes.update("rare", y_pred="rare")
    for size in [5000] if batched else [1] * 2500:
        evaluator.update_many([0] * size, [0.5] * size, weight=1e100)
        classes.update_many(["common"] * size, y_pred=["common"] * size)
    share = 1 / (1 + 0.5**0.5)
    assert (evaluator.recall(), evaluator.roc_auc()) == pytest.approx((share, share))
    assert evaluator.confusion().tn == pytest.approx(1e100 / (1 - 0.5**0.5))
    assert (classes.classes, classes.balanced_accuracy()) == (["common", "rare"], 1)


def test_decay_keeps_its_metrics_through_any_idle_time():
    stream = make_stream("binary", 0)
    evaluator = stream.at_once(se.BinaryEvaluator(window=se.Decay("1s")))
    before = evaluator.report().metrics
    evaluator.advance(stream.times.max() + 1e9)
    assert evaluator.report().metrics == before
    ages = (stream.times.max() - stream.times).round(2)
    wanted = roc_auc_score(stream.truths, stream.scores, sample_weight=stream.weights * 0.5**ages)
    assert evaluator.roc_auc() == pytest.approx(wanted)


@pytest.mark.parametrize("window", [se.Last(5), se.Decay(5)], ids=repr)
def test_what_depends_on_order_refuses_merge_and_revert(window):
    evaluator = se.BinaryEvaluator(window=window)
    for _ in range(2):
        evaluator.update(True, 0.9)
    with pytest.raises(se.InputError, match=r"cannot merge.*order"):
        evaluator.merge(evaluator)
    with pytest.raises(se.InputError, match=r"cannot revert.*order"):
        evaluator.revert(True, 0.9)


@pytest.mark.parametrize("window", [se.Sliding("1h"), se.Decay("1h")], ids=repr)
def test_a_time_window_needs_a_time(window):
    evaluator = se.BinaryEvaluator(window=window)
    evaluator.update(True, 0.9, time=0)
    for call, arguments in ((evaluator.update, (True, 0.9)), (evaluator.update_many, ([1], [0.9]))):
        with pytest.raises(se.InputError, match="needs time="):
            call(*arguments)
    with pytest.raises(se.InputError, match="not counted"):
        evaluator.revert(True, 0.9, time=1e9)


def test_windows_are_equal_however_they_are_spelled():
    assert se.Sliding("1h") == se.Sliding(timedelta(hours=1), step="60s") == se.Sliding(3600)
    assert se.Sliding(np.timedelta64(1, "h")) == se.Sliding("1h")
    assert se.Decay(np.timedelta64(10**9, "ns")) == se.Decay("1s")
    assert se.Decay("1h30m") == se.Decay("1.5h") != se.Decay(5400)


@pytest.mark.parametrize(
    "make",
    [
        lambda: se.Last(0),
        lambda: se.Last(2.5),
        lambda: se.Sliding("soon"),
        lambda: se.Sliding("3600"),
        lambda: se.Sliding("1M"),
        lambda: se.Sliding("1m", step="1h"),
        lambda: se.Sliding("30d", step="1ms"),
        lambda: se.Sliding(-1),
        lambda: se.Sliding(np.timedelta64(1, "M")),
        lambda: se.Decay(0),
        lambda: se.Decay("0s"),
    ],
)
def test_a_window_without_meaning_is_refused(make):
    with pytest.raises(se.InputError):
        make()


@pytest.mark.parametrize("minutes", [[720], range(1, 3000)], ids=["idle", "only true negatives"])
def test_long_decay_keeps_the_ratios_among_old_samples(minutes):
    window, labels, said = se.Decay("1m"), [1] * 2 + [0] * 98, [1] + [0] + [1] * 9 + [0] * 89
    evaluator, classes = se.BinaryEvaluator(window=window), se.MulticlassEvaluator(window=window)
    evaluator.update_many(labels, said, time=0)
    classes.update_many(labels, y_pred=said, time=0)
    for minute in minutes:
        evaluator.update(0, 0, time=60 * minute)
        classes.update(0, y_pred=0, time=60 * minute)
    for each in (evaluator, classes[1]):
        assert (each.precision(), each.recall(), each.f1()) == pytest.approx((0.1, 0.5, 1 / 6))
    assert evaluator.roc_auc() == pytest.approx(0.75)
    assert evaluator.report().undefined == {"average_precision": "the positives have faded away"}


def test_a_sample_without_weight_only_moves_the_time_of_a_decay():
    evaluator = se.BinaryEvaluator(window=se.Decay("1s"))
    evaluator.update_many([1, 0, 0], [0.9, 0.8, 0.1], time=0)
    before = evaluator.report().metrics
    evaluator.update(1, 0.5, weight=0, time=1e6)
    evaluator.update_many([1], [0.5], weight=0, time=2e6)
    assert evaluator.report().metrics == before
