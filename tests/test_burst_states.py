"""The states and estimators behind the design effect, against brute force."""

import json

import numpy as np
import pytest
from scipy import stats

from streameval import Sliding
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.clusters import GROUPS, ClusterBatch, ClusterState
from streameval.accumulators.runs import RunBatch, RunState
from streameval.evaluators.keepers.bursts import PartialPanes, RunPanes
from streameval.metrics.dependence import Scatter, between_groups, between_runs
from streameval.metrics.intervals import widened_share
from streameval.roles import cluster_number


def runs_batch(rng, n):
    times = rng.integers(-(10**9), 10**12, n)
    times[: n // 3] //= 10**7  # dense, with ties
    times[-2:] = NO_TIME, 10**17  # one is left out, and one is a stray
    return RunBatch.of(times, rng.integers(-1, 4, n))


def clusters_batch(rng, n):
    clusters = np.where(rng.random(n) < 0.1, np.nan, rng.integers(0, 2**32, n))
    return ClusterBatch.of(clusters, rng.integers(-1, 4, n), rng.integers(1, 9, n) / 4)


def contents(state):
    if isinstance(state, ClusterState):
        return state.n, state.table().tolist()
    shift, starts, counts = state.slots()
    return state.n, shift, starts.tolist(), counts.tolist()


@pytest.mark.parametrize("n", [40, 900, 12_000])
@pytest.mark.parametrize(("kind", "draw"), [(RunState, runs_batch), (ClusterState, clusters_batch)])
def test_order_batches_merges_saving_and_corrections_change_nothing(kind, draw, n):
    rng = np.random.default_rng(n)
    (whole := kind()).add_many(batch := draw(rng, n))
    expected, merged, single = contents(whole), kind(), kind()
    for rows in np.split(rng.permutation(n), np.sort(rng.integers(0, n, 6))):
        (part := kind()).add_many(batch[rows])
        (loaded := kind()).restore(json.loads(json.dumps(part.dump())))
        merged.absorb(loaded)
    samples = list(single.samples_of(batch))
    for sample in samples[::-1]:
        single.add(sample)
    assert contents(merged) == contents(single) == expected
    for sample in samples[:30]:
        single.remove(sample)
    assert single.n == whole.n - sum(sample[0] >= 0 for sample in samples[:30])
    single.add_many(batch[:30])
    assert contents(single) == expected


@pytest.mark.parametrize("size", [30, 12_000])
def test_a_window_of_loose_marks_holds_what_one_of_panes_does(size):
    rng, window = np.random.default_rng(size), Sliding(600)
    loose, plain = RunPanes(window), PartialPanes(RunState(), None, window)
    for step in range(40):
        times = np.sort(rng.integers(0, 700 * 10**6, size)) + step * 45 * 10**6
        batch = RunBatch.of(times, rng.integers(-1, 4, size))
        samples = list(zip(loose.state.samples_of(batch), times.tolist(), strict=True))
        for keeper in (loose, plain):
            keeper.add_many(batch[5:-5], times[5:-5])
            for sample, time in samples[:5] + samples[-5:]:
                keeper.add(sample, time)
            if step % 7 == 6:
                keeper.remove(*samples[-9])
        if step % 5 == 4:
            (loaded := RunPanes(window)).restore(json.loads(json.dumps(loose.dump())))
            (loose := RunPanes(window)).absorb(loaded)
        assert loose.n == plain.n
        if step % 3:
            assert contents(loose.current()) == contents(plain.current())


def test_slots_are_few_and_count_what_falls_in_them():
    rng = np.random.default_rng(0)
    (state := RunState()).add_many(batch := runs_batch(rng, 200_000))
    shift, starts, counts = state.slots()
    marks = batch.marks[batch.marks >= 0]
    assert len(set(marks >> shift)) <= 64 < len(set(marks >> shift - 1))
    assert len(starts) <= 1344
    for cell in range(4):
        places = starts.searchsorted(marks[marks % 4 == cell], "right") - 1
        assert np.bincount(places, minlength=len(starts)).tolist() == counts[:, cell].tolist()


def test_groups_of_one_size_give_the_jackknife():
    hits = np.random.default_rng(1).binomial(10, 0.8, GROUPS) * 5.0
    sums = np.array([[hits], [50 - hits]])
    (scatter,) = between_groups(sums, sums, np.zeros(GROUPS, bool))
    size, rate = 50 * GROUPS, hits.mean() / 50
    without = (hits.sum() - hits) / (size - 50)
    jackknife = (GROUPS - 1) * without.var()
    assert scatter.ratio == pytest.approx(jackknife / (rate * (1 - rate) / size))


@pytest.mark.parametrize("freedom", [2, 5, 30, 120])
def test_the_allowance_for_few_runs_is_students(freedom):
    expected = (stats.t.isf(0.025, freedom) / stats.norm.isf(0.025)) ** 2
    assert Scatter(1, freedom).widening == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("hits", [0, 40, 360, 400])
def test_a_widened_share_is_wilsons_of_fewer_samples(hits):
    narrow, wide = (
        stats.binomtest(hits // k, 400 // k).proportion_ci(method="wilson") for k in (1, 8)
    )
    assert widened_share(hits / 400, narrow, 8) == pytest.approx(tuple(wide), abs=1e-9)


def scatter_of(caught):
    times = 1_700_000_000_000_000 + 37_000_000 * np.arange(len(caught))
    (state := RunState()).add_many(RunBatch.of(times, 2 + caught.astype(int)))
    counts, opens = state.slots().counts.T.astype(float), state.slots().opens_stretch
    return between_runs(counts[3:], counts.sum(0, keepdims=True), opens)[0]


@pytest.mark.parametrize("n", [0, 100, 300, 1000, 5000])
@pytest.mark.parametrize(
    "rates", [(1, 0), (1, 0, 1), (0.97, 0.33, 0.33), (0.1, 0.98, 0.98, 0.4), (1, 0.1, 1, 0)]
)
def test_sudden_changes_are_no_bursts(rates, n):
    rng = np.random.default_rng(2)
    chances = np.repeat(rates, n // len(rates))
    effects = [scatter_of(rng.random(len(chances)) < chances).design_effect for _ in range(20)]
    assert effects.count(1) >= 19


def test_a_cluster_has_one_number_however_it_is_spelled():
    assert len({cluster_number(each) for each in (7, 7.0, "7", " 7 ", np.int64(7), b"7")}) == 1
    assert all(np.isnan(cluster_number(blank)) for blank in (None, np.nan, "", np.float32("nan")))
