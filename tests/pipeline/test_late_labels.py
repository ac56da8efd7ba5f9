"""Labels that are still to come bias no figure, and what they will show is estimated."""

import math
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import streameval as se
from scripts.benchmark import late_worlds as worlds
from scripts.benchmark.late_labels import day_of, labelled_rows, replayed, truth_of
from scripts.benchmark.late_worlds import DAY, START, changing, charged_back

payments, posts = (partial(cases, per_day=120) for cases in (worlds.payments, worlds.posts))
UNEVEN = "the labels of some outcomes come sooner than others"


def made(cases=payments, delay=charged_back, *, assumes=True, days=150, seed=0, **columns):
    rng = np.random.default_rng(seed)
    drawn = cases(rng, days)
    columns = {name: column(rng, drawn) for name, column in columns.items()}
    return worlds.world(rng, drawn, delay, assumes=assumes, **columns)


def counts(world, rows):
    cells = np.bincount(2 * world.cases.truth[rows] + world.cases.decision[rows], minlength=4)
    return dict(zip(("tn", "fp", "fn", "tp"), cells.tolist(), strict=True))


def assert_estimates(report, world, rows, within):
    for key, truth in truth_of(world, rows).items():
        value, (low, high), _ = report.figure(f"estimated_{key}")
        assert low <= truth <= high
        assert abs(value - truth) < within


def in_window(world, report):
    return world.cases.day >= day_of(report.window["start"])


def test_a_prediction_counts_once_its_wait_is_over_in_every_part():
    world = made(shop=lambda rng, cases: np.where(np.arange(len(cases.day)) % 3, "x", "y"))
    report = replayed(world, by="shop", every="30d")
    day, shops = world.cases.day, world.predictions["shop"].to_numpy()
    parts = [(report, day >= 0), *zip(report.segments, (shops == "x", shops == "y"), strict=True)]
    for period in report.periods:
        start, end = (day_of(period.to_dict()[side]) for side in ("start", "end"))
        parts.append((period, (day >= start) & (day < end)))
    waiting = day >= day[-1] - 60
    for part, rows in parts:
        assert part.confusion == counts(world, rows & ~waiting)
        so_far = counts(world, rows & waiting & labelled_rows(world))
        assert part.to_dict()["pending"] == {"n": (rows & waiting).sum(), "confusion": so_far}
        assert (part.estimates is None) == part.labelling.final == (not part.pending.n)
    assert report.tallies.rows["pending"] == waiting.sum()
    assert report.tallies.rows["used"] == report.n
    assert report.periods[-1].undefined["recall"] == "no prediction's wait is over yet"


def test_a_renamed_model_passes_no_gate_on_the_labels_that_came_first():
    world = made(version=lambda rng, cases: np.where(cases.day < 110, "v1", "v2"))
    rules = ["precision_diff > 0", "precision > 0.4 where version=v2"]
    options = {"baseline": "version=v1", "by": "version", "require": rules}
    assert [gate.passed for gate in replayed(world, **options).gates.gates] == [False, False]


def test_the_delays_are_those_of_the_world():
    delays = replayed(made()).to_dict()["delays"]
    assert list(delays) == ["tp", "fp", "fn"]
    assert delays["fn"] == pytest.approx({"median": 32.45 * DAY, "p95": 57.15 * DAY}, rel=0.06)
    assert delays["fp"] == pytest.approx({"median": 0.5 * DAY, "p95": 0.95 * DAY}, rel=0.06)


@pytest.mark.parametrize(
    ("cases", "delay", "assumes"),
    [
        (payments, charged_back, True),
        (partial(payments, later=(110, 0.5)), charged_back, True),
        (partial(payments, later=(110, 0.05)), charged_back, True),
        (payments, worlds.negatives_late, False),
        (payments, worlds.flags_first, False),
        (posts, charged_back, True),
        (posts, worlds.negatives_late, False),
    ],
)
def test_the_last_30_days_are_estimated(cases, delay, assumes):
    world = made(cases, delay, assumes=assumes)
    report = replayed(world, window="30d")
    assert report.to_dict()["estimated_from"] == "labels"
    assert not report.delays.have_changed
    assert_estimates(report, world, in_window(world, report), 0.05)


def test_each_class_has_its_pending_labels_its_delays_and_its_estimates():
    world = made(posts)
    report, cases = replayed(world, window="30d"), world.cases
    rows = in_window(world, report)
    names, at_hand = report.pending.confusion["classes"], rows & labelled_rows(world)
    given = (worlds.CLASSES[each[at_hand]] for each in (cases.truth, cases.decision))
    matrix = metrics.confusion_matrix(*given, labels=names)
    assert report.pending.confusion["matrix"] == matrix.tolist()
    spam = replayed(world).classes["spam"]
    low, high = spam.estimates.intervals["recall"]
    assert low <= metrics.recall_score(cases.truth == 1, cases.decision == 1) <= high
    assert spam.delays.kinds["tp"].median < DAY < spam.delays.kinds["fn"].median


def test_weights_count_in_the_estimates():
    world = made(amount=lambda rng, cases: rng.exponential(np.where(cases.decision, 1, 5)))
    report = replayed(world, window="60d", weight="amount")
    rows, weights = in_window(world, report), world.predictions["amount"].to_numpy()
    given = world.cases.truth[rows], world.cases.decision[rows]
    low, high = report.estimates.intervals["recall"]
    assert 0.3 < low <= metrics.recall_score(*given, sample_weight=weights[rows]) <= high < 0.6


def test_a_segment_with_delays_of_its_own_is_estimated_by_them():
    def delay(rng, cases):
        quick = charged_back(rng, cases, soonest=1, latest=10)
        return np.where(np.arange(len(quick)) % 2, quick, charged_back(rng, cases))

    world = made(delay=delay, bank=lambda rng, cases: np.arange(len(cases.day)) % 2)
    report = replayed(world, window="30d", by="bank")
    for bank, part in enumerate(report.segments):
        rows = in_window(world, report) & (world.predictions["bank"].to_numpy() == bank)
        assert_estimates(part, world, rows, 0.06)
    assert report.segments[1].delays.kinds["fn"].p95 < 11 * DAY


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("assumes", [True, False])
def test_the_whole_is_estimated_by_the_delays_of_its_segments(failing, assumes):
    rng = np.random.default_rng(0)
    day, flagged, truth = worlds.payments(rng, 150, per_day=120)
    bank = rng.choice(5, len(day), p=[0.45, 0.45, 0.04, 0.03, 0.03])
    flagged &= ~(truth & (bank == failing) & (day > 120) & (rng.random(len(day)) < 0.6))

    def delay(rng, cases):
        delays = np.where(bank, charged_back(rng, cases), charged_back(rng, cases, 1, 10))
        return delays if assumes else np.where(np.isinf(delays), 2.0, delays)

    world = worlds.world(rng, worlds.Cases(day, flagged, truth), delay, assumes=assumes, bank=bank)
    report = replayed(world, window="30d", by="bank")
    assert_estimates(report, world, in_window(world, report), 0.05)


@pytest.mark.parametrize(("every", "days"), [(1, [150, 151, 152]), (3, [150, 151, 152])])
def test_labels_that_all_come_with_a_regular_job_are_estimated(every, days):
    def delay(rng, cases):
        known = cases.day + charged_back(rng, cases, latest=56)
        return np.ceil(known / every) * every - cases.day

    errors = []
    for day in days:
        world = made(delay=delay, days=day, seed=day)
        report = replayed(world, window="30d")
        truths = truth_of(world, in_window(world, report))
        errors.append([report.figure(f"estimated_{key}").value - truths[key] for key in truths])
    assert (np.abs(errors).mean(0) < 0.03).all()


@pytest.mark.parametrize("misses_are_late", [True, False])
def test_labels_without_times_do_not_hide_that_misses_are_late(misses_are_late):
    def delay(rng, cases):
        if misses_are_late:
            return rng.random(len(cases.day)) * np.where(cases.truth & ~cases.decision, 50, 1)
        return worlds.even(rng, cases)

    model = partial(payments, later=None if misses_are_late else (130, 0.4))
    world = made(model, delay, assumes=False)
    report = replayed(world._replace(labels=world.labels.drop("time")), every="30d")
    assert not math.isnan(report.periods[0].metrics["recall"])
    assert math.isnan(report.periods[-1].metrics["recall"]) == misses_are_late
    assert ("uneven" in report.cautions) == misses_are_late


def test_a_gate_on_an_estimate_holds_only_if_its_whole_interval_does():
    world = made(partial(payments, later=(143, 0.3)))
    rules = ["estimated_recall > 0.6", "estimated_recall > 0.01"]
    report = replayed(world, window="7d", require=rules)
    doubtful, sure = report.gates.gates
    assert truth_of(world, in_window(world, report))["recall"] < 0.4
    assert (doubtful.passed, sure.passed) == (False, True)
    healthy = replayed(made(), window="7d", require="estimated_recall > 0.7").gates.gates[0]
    assert healthy.interval[0] < 0.7 < healthy.value
    assert not healthy.passed


def test_the_first_labels_of_a_slow_kind_withhold_what_it_biases():
    def delay(rng, cases):
        is_missed = cases.truth & ~cases.decision
        return rng.random(len(is_missed)) * np.where(is_missed, 40, 1) + 10 * is_missed

    report = replayed(made(partial(worlds.payments, per_day=1000), delay, assumes=False, days=14))
    assert 0 < report.confusion["fn"] < 5
    assert report.undefined["recall"] == UNEVEN
    assert report.metrics["precision"] == pytest.approx(40 / (40 + 40), abs=0.05)


@pytest.mark.parametrize(
    ("world", "reason"),
    [
        (lambda: made(days=50), "not known until more predictions' waits are over"),
        (lambda: (w := made())._replace(labels=w.labels.drop("time")), "no times of their own"),
        (
            lambda: made(delay=changing(120, charged_back, partial(charged_back, soonest=25))),
            "may have changed",
        ),
        (
            lambda: made(delay=changing(120, charged_back, partial(charged_back, latest=12))),
            "may have changed",
        ),
        (lambda: made(delay=worlds.held_up(140, 200, charged_back)), "may have changed"),
    ],
)
def test_an_estimate_that_cannot_be_made_is_absent_with_its_reason(world, reason):
    report = replayed(world(), window="30d", require="estimated_recall > 0.1")
    assert "estimated" not in report.to_dict()
    assert reason in report.undefined["estimated_recall"]
    assert not report.gates.gates[0].passed


def test_new_delays_are_learned_once_their_waits_are_over():
    world = made(delay=changing(90, charged_back, partial(charged_back, latest=12)), days=190)
    report = replayed(world, window="30d")
    assert report.delays.kinds["fn"].p95 < 13 * DAY
    assert_estimates(report, world, in_window(world, report), 0.03)


def test_a_stalled_feed_of_labels_is_not_read_as_a_better_model():
    world = made()
    early = world.labels["time"].to_numpy() < START + 144 * DAY
    report = replayed(world._replace(labels=world.labels.filter(early)), window="30d")
    assert_estimates(report, world, in_window(world, report), 0.06)


def test_misses_that_may_only_be_early_widen_the_interval():
    world = made(delay=changing(128, charged_back, partial(charged_back, latest=27)))
    report = replayed(world, window="30d")
    low, high = report.estimates.intervals["recall"]
    assert low <= truth_of(world, in_window(world, report))["recall"] <= high
    assert any("sooner or later than before" in note for note in report.notes)


@pytest.mark.parametrize("wait", ["60d", None])
@pytest.mark.parametrize(
    ("delay", "shown"),
    [
        (worlds.negatives_late, {"recall", "fnr", "specificity", "fpr", "roc_auc"}),
        (worlds.flags_first, {"precision", "npv"}),
        (worlds.even, {"precision", "npv", "recall", "fnr", "specificity", "fpr", "roc_auc", "f1"}),
    ],
)
def test_without_missing_just_the_biased_metrics_are_withheld(delay, shown, wait):
    world = made(delay=delay, assumes=False)
    report = replayed(world, wait=wait)
    keys = {"precision", "npv", "recall", "fnr", "specificity", "fpr", "roc_auc", "f1"}
    assert {key for key in keys if not math.isnan(report.metrics[key])} == shown
    assert {report.undefined[key] for key in keys - shown} <= {UNEVEN}
    assert report.confusion == counts(world, labelled_rows(world))
    assert ("uneven" in report.cautions) == (shown != keys)


def test_periods_whose_labels_are_in_stay_measured():
    world = made(delay=worlds.negatives_late, assumes=False)
    first, *_, last = replayed(world, every="30d").periods
    rows = world.cases.day < day_of(first.to_dict()["end"])
    assert first.metrics["precision"] == pytest.approx(truth_of(world, rows)["precision"])
    assert last.undefined["precision"] == UNEVEN
    assert not math.isnan(replayed(world, trust="uneven").metrics["precision"])


def test_uneven_delays_are_seen_before_any_wait_is_over():
    world = made(delay=worlds.negatives_late, assumes=False, days=45)
    assert math.isnan(replayed(world).metrics["precision"])


def test_the_evaluator_of_a_replay_withholds_too():
    world = made(delay=worlds.negatives_late, assumes=False)
    with pytest.warns(UserWarning, match="come sooner"):
        result = se.replay_log(world.predictions, labels_from=world.labels, **world.options)
    assert math.isnan(result.evaluator.precision())


def test_late_labels_under_a_moving_flag_rate_are_not_taken_for_selective_ones():
    def shifting(rng, days):
        day = np.sort(rng.random(120 * days)) * days
        decision = rng.random(len(day)) < np.where(day < 110, 0.05, 0.6)
        return worlds.Cases(day, decision, decision ^ (rng.random(len(day)) < 0.1))

    def selective(rng, cases):
        is_kept = cases.decision | (rng.random(len(cases.day)) < 0.3)
        return np.where(is_kept, worlds.even(rng, cases), np.inf)

    report = replayed(made(shifting, worlds.even, assumes=False))
    assert list(report.cautions) == ["lagging"]  # of recall, which has moved with the flags
    assert report.metrics["precision"] == pytest.approx(0.9, abs=0.02)
    report = replayed(made(shifting, selective, assumes=False))
    assert (list(report.cautions), report.estimates) == (["selective"], None)


def test_a_single_log_whose_latest_labels_are_blank_is_not_selective():
    rng, rows = np.random.default_rng(6), np.arange(600_000)
    scores = 0.9 * (rng.random(len(rows)) < np.where(rows < 400_000, 0.05, 0.4))
    labels = pa.array(scores > 0, mask=rows + 50_000 * rng.random(len(rows)) > 450_000)
    log = pa.table({"time": START + rows, "score": scores, "label": labels})
    assert not se.replay_log(log).report().cautions


def test_many_classes_are_tested_for_uneven_delays_but_not_estimated():
    rng, size = np.random.default_rng(0), 8000
    day, truth = np.sort(rng.random(size)) * 100, rng.integers(30, size=size)
    guess = np.where(rng.random(size) < 0.7, truth, rng.integers(30, size=size))
    known = day + np.where(guess == truth, 2, 50) * rng.random(size)
    came = np.flatnonzero(known < 100)
    report = replayed(
        worlds.World(
            None,
            pa.table({"id": np.arange(size), "time": START + DAY * day, "guess": guess}),
            pa.table({"id": came, "time": START + DAY * known[came], "label": truth[came]}),
            {"id": "id", "wait": "60d", "task": "multiclass", "prediction": "guess"},
        )
    )
    assert report.undefined["accuracy"] == UNEVEN
    assert "up to 20 classes" in report.undefined["estimated_accuracy"]
    assert report.delays.kinds["wrong"].median == pytest.approx(25 * DAY, rel=0.1)


@pytest.mark.parametrize(
    ("later", "window", "source"),
    [(None, "3d", "reference"), (None, "120d", "labels"), ((100, 0.4), "30d", "labels")],
)
def test_of_two_estimates_the_narrower_is_taken_unless_labels_contradict_it(later, window, source):
    past = made(seed=1, days=100)
    reference = pa.table({"score": past.predictions["score"], "label": past.cases.truth})
    world = made(partial(payments, later=later))
    report = replayed(world, window=window, reference=reference)
    assert report.estimates.source == source
    assert math.isnan(report.figure("estimated_roc_auc").value) == (later is not None)
    assert_estimates(report, world, in_window(world, report), 0.08)


def test_misses_that_have_slowed_down_withhold_recall_before_any_of_them_has_come():
    def delay(rng, cases):
        is_slow = cases.truth & ~cases.decision & (cases.day > 125)
        return rng.uniform(0, 10, len(cases.day)) + 30 * is_slow

    world = made(worlds.payments, delay, assumes=False)
    report = replayed(world, window="30d")
    truth = truth_of(world, in_window(world, report))
    assert report.undefined["recall"] == UNEVEN
    assert report.metrics["precision"] == pytest.approx(truth["precision"], abs=0.02)


@pytest.mark.parametrize("later", [0.8, 0.3])
def test_even_delays_do_not_hide_a_recent_drop_behind_older_labels(later):
    world = made(partial(worlds.payments, later=(125, later)), worlds.even, assumes=False)
    report = replayed(world, window="60d", require="recall > 0.65")
    assert list(report.cautions) == ["lagging"] * (later < 0.8)
    assert report.gates.gates[0].passed == (later == 0.8)
    assert_estimates(report, world, in_window(world, report), 0.04)


@pytest.mark.parametrize("large_are_late", [True, False])
def test_delays_are_learned_by_weight(large_are_late):
    rng = np.random.default_rng(1)
    cases = worlds.payments(rng, 150)
    amounts = np.where(rng.random(len(cases.day)) < 0.25, 300.0, 20.0)
    late = 2 + 8 * rng.random(len(amounts)) + 40 * ((amounts > 100) == large_are_late)
    delays = np.where(cases.decision, 0.5, np.where(cases.truth, late, np.inf))
    world = worlds.world(rng, cases, lambda *_: delays, assumes=True, amount=amounts)
    report = replayed(world, window="60d", weight="amount")
    rows = in_window(world, report)
    truth = metrics.recall_score(
        cases.truth[rows], cases.decision[rows], sample_weight=amounts[rows]
    )
    value, (low, high), _ = report.figure("estimated_recall")
    assert low <= truth <= high
    assert abs(value - truth) < 0.04


@pytest.mark.parametrize(("reviewed", "kind"), [(0.8, "one_sided"), (1, "only_misses")])
def test_chargebacks_without_an_assumed_label_give_only_what_reviews_bear_out(reviewed, kind):
    world = made(delay=partial(charged_back, reviewed=reviewed), assumes=False)
    report = replayed(world)
    truth = truth_of(world, world.cases.day >= 0)["precision"] if reviewed == 1 else math.nan
    assert list(report.cautions) == ["selective", kind]
    assert math.isnan(report.metrics["npv"])
    assert report.metrics["precision"] == pytest.approx(truth, abs=0.005, nan_ok=True)


def test_reports_of_errors_among_classes_give_no_precision():
    report = replayed(made(posts, assumes=False))
    assert report.cautions["one_sided"].startswith("'fine' predictions have a label only if")
    assert math.isnan(report.metrics["precision_macro"])


def explained(cases, delay, issuer):
    rng = np.random.default_rng(3)
    world = worlds.world(rng, cases, delay, assumes=True, issuer=issuer)
    return replayed(world, explain="recall", since=START + 120 * DAY).explanation


def test_an_issuer_that_always_charges_back_sooner_is_no_cause():
    rng = np.random.default_rng(2)
    cases = worlds.payments(rng, 150, recall=0.6)
    is_quick = rng.random(len(cases.day)) < 0.3

    def delay(rng, cases):
        quick, slow = (charged_back(rng, cases, *days) for days in ((2, 10), (10, 59)))
        return np.where(is_quick, quick, slow)

    found = explained(cases, delay, np.where(is_quick, "quick", "slow"))
    assert (found.causes, found.change) == ([], "none")


def test_chargebacks_that_have_begun_to_come_sooner_are_no_change_to_explain():
    rng = np.random.default_rng(2)
    cases = worlds.payments(rng, 133)
    delay = changing(120, charged_back, partial(charged_back, latest=14))
    found = explained(cases, delay, rng.choice(["a", "b"], len(cases.day)))
    assert not found.causes
    assert "sooner" in found.reason
