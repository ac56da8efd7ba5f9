"""One mistyped time cannot freeze a window of the library."""

import math
import pickle

import numpy as np
import pytest

import streameval as se

START, DAY, YEAR = 1_800_000_000.0, 86_400, 365 * 86_400
WINDOWS = [se.Sliding("1h"), se.Sliding("30d", step="30d"), se.Decay("1h")]


def fed(ev, scores, times, batch):
    further = {"segment": {"site": "a"}} if isinstance(ev, se.Segmented) else {}
    for start in range(0, len(times), batch):
        rows = slice(start, start + batch)
        if batch == 1:
            ev.update(1, float(scores[start]), time=float(times[start]), **further)
        else:
            ev.update_many([1] * len(times[rows]), scores[rows], time=times[rows], **further)
    return ev


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("batch", [1, 3, 200])
@pytest.mark.parametrize("place", [0, 2, 50])
@pytest.mark.parametrize("is_segmented", [False, True])
def test_the_samples_after_a_stray_count(window, batch, place, is_segmented):
    scores, times = np.full(101, 0.1), START + np.arange(101)
    scores[place], times[place] = 0.9, times[place] + YEAR
    ev = se.BinaryEvaluator(window=window)
    ev = fed(se.Segmented(ev, "site") if is_segmented else ev, scores, times, batch)
    for each in (ev, ev.copy(), pickle.loads(pickle.dumps(ev))):
        part = each.where(site="a") if is_segmented else each
        assert (part.n, part.late, part.recall()) == (100, 0, 0)
        assert "1 of the samples are dated far ahead" in each.report().notes[-1]
        each.advance(START + YEAR + 200)
        assert (each.where(site="a") if is_segmented else each).recall() == pytest.approx(1)


def test_a_real_gap_is_believed_at_its_third_sample():
    ev = fed(se.BinaryEvaluator(window=se.Sliding("1h")), [0.9] * 50, START + np.arange(50), 1)
    sizes = [fed(ev, [0.1], [START + 9 * DAY + second], 1).n for second in range(4)]
    assert (sizes, ev.recall(), ev.late) == ([50, 50, 3, 4], 0, 0)


def test_a_sparse_stream_waits_for_nothing_and_a_stray_can_be_reverted():
    ev = se.BinaryEvaluator(window=se.Sliding("1d"))
    for week in range(30):
        assert fed(ev, [week % 2], [START + 7 * DAY * week], 1).recall() == week % 2
    ev.update(1, 0.1, time=START + 10 * YEAR)
    assert math.isnan(ev.recall())
    ev.revert(1, 0.1, time=START + 10 * YEAR)
    assert ev.recall() == 1
    assert not any("ahead" in note for note in ev.report().notes)


@pytest.mark.parametrize("window", [se.Sliding("1d"), se.Decay("1h")], ids=str)
@pytest.mark.parametrize("batch", [1, 100, 200])
@pytest.mark.parametrize("is_segmented", [False, True])
def test_figures_are_withheld_while_the_newest_samples_are_put_off(window, batch, is_segmented):
    ev = se.BinaryEvaluator(window=window)
    ev = se.Segmented(ev, "site") if is_segmented else ev
    fed(ev, [0.9] * 100 + [0.1] * 2, [START] * 100 + [START + 3 * DAY] * 2, batch)
    for each in (ev.copy(), pickle.loads(pickle.dumps(ev)), ev):
        assert list(each.report().cautions) == ["times"]
        assert math.isnan((each.where(site="a") if is_segmented else each).recall())
        fed(each, [0.9], [START + 1], 1)
        assert (each.where(site="a") if is_segmented else each).recall() == 1


@pytest.mark.parametrize("window", [se.Sliding("1h"), se.Decay("1h")], ids=str)
@pytest.mark.parametrize("batch", [1, 103, 500])
def test_a_window_that_mistyped_dates_have_moved_withholds(window, batch):
    times = [START] * 100 + [START + YEAR] * 3 + [START + 60] * 50
    ev = fed(se.BinaryEvaluator(window=window), [0.9] * 103 + [0.1] * 50, times, batch)
    if isinstance(window, se.Sliding):  # this opens the compiled lane
        ev.update(0, 0.2, time=START + YEAR)
    for each in (ev, pickle.loads(pickle.dumps(ev))):
        assert "50 samples came too late" in each.report().cautions["times"]
        assert np.isnan([each.recall(), each.roc_auc(), each.roc_auc()]).all()
    assert math.isnan(fed(ev, [0.9], [START + YEAR + 120], 1).recall())
    assert fed(ev, [0.9] * 80, [START + YEAR + 120] * 80, batch).recall() == pytest.approx(1)


@pytest.mark.parametrize("window", [se.Sliding("1h"), se.Sliding("30d"), se.Decay("1h")], ids=str)
@pytest.mark.parametrize("batch", [1, 7, 500])
@pytest.mark.parametrize(("before", "mistyped"), [(0, 3), (0, 15), (100, 3), (30, 60)])
@pytest.mark.parametrize("is_segmented", [False, True])
def test_the_first_sample_after_mistyped_dates_withholds(
    window, batch, before, mistyped, is_segmented
):
    times = START + np.arange(before + mistyped + 1.0)
    times[before:-1] += YEAR
    ev = se.BinaryEvaluator(window=window)
    ev = se.Segmented(ev, "site") if is_segmented else ev
    fed(ev, [0.1] * before + [0.9] * mistyped + [0.1], times, batch)
    for each in (ev.copy(), pickle.loads(pickle.dumps(ev)), ev):
        part = each.where(site="a") if is_segmented else each
        assert math.isnan(part.recall())
        fed(each, [0.9], [times[-1] + YEAR + 600], 1)
        assert before == 0 or list(each.report().cautions) == ["times"]


@pytest.mark.parametrize("seed", range(6))
def test_scattered_mistyped_dates_leave_every_answer_right_or_withheld(seed):
    random = np.random.default_rng(seed)
    ev = fed(se.BinaryEvaluator(window=se.Sliding("1h")), [0.1] * 50, START + np.arange(50), 1)
    for second in range(50, 250):
        slip = random.choice([0, 0, 0, 0, 0, 0, 0, 2 * DAY, YEAR, 36 * YEAR])
        ev.update(1, 0.9 if slip else 0.1, time=START + second + slip)
        assert not ev.recall() > 0


def test_a_straggler_after_a_real_gap_withholds_only_until_the_stream_goes_on():
    times = [*(START + np.arange(50)), *(START + 3 * DAY + np.arange(50)), START + 50]
    ev = fed(se.BinaryEvaluator(window=se.Sliding("1h")), [0.1] * 50 + [0.9] * 51, times, 1)
    assert np.isnan([ev.recall(), ev.roc_auc()]).all()
    clocked = ev.copy()
    clocked.advance(START + 3 * DAY + 60)
    assert clocked.recall() == fed(ev, [0.9] * 20, [START + 3 * DAY + 60] * 20, 1).recall() == 1


def test_a_batch_in_no_order_is_no_jump():
    random = np.random.default_rng(0)
    times, scores = START + random.uniform(0, 200 * DAY, 3000), random.random(3000)
    ev = fed(se.BinaryEvaluator(window=se.Sliding("150d")), scores, times, 3000)
    assert ev.recall() == pytest.approx(np.mean(scores[np.argsort(times)][-ev.n :] > 0.5))
