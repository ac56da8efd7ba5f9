"""Figures while labels are still to come, in simulated streams of 180 days with a wait of 60.

Each run replays the logs as they are on the last day. The truth is what scikit-learn makes of the
same predictions with all their labels. With classes, precision and recall are macro averages.

"Plain" is the count of the labels at hand, which the report no longer shows. A metric is biased if
its mean error over the runs is more than 0.003 and three standard errors from 0. A renamed model
should win or lose in 5% of the tests, give or take two standard errors of so few runs.
"""

import warnings
from collections import defaultdict
from datetime import datetime
from functools import partial

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

import streameval as se
from scripts.benchmark import late_worlds as worlds
from scripts.benchmark.harness import table, verdict
from scripts.benchmark.late_worlds import DAY, START, changing, charged_back, payments, posts

RUNS, DAYS = 100, 180

# The cases, the delays, and whether a missing label is assumed.
STEADY = {
    "chargebacks": (payments, charged_back, True),
    "chargebacks, recall 0.8 to 0.6 at 45 days ago": (
        partial(payments, later=(135, 0.6)),
        charged_back,
        True,
    ),
    "chargebacks, recall 0.8 to 0.5 at 15 days ago": (
        partial(payments, later=(165, 0.5)),
        charged_back,
        True,
    ),
    "negatives labelled late": (payments, worlds.negatives_late, False),
    "flags labelled first": (payments, worlds.flags_first, False),
    "even delays": (payments, worlds.even, False),
    "four classes": (posts, charged_back, True),
    "four classes, negatives labelled late": (posts, worlds.negatives_late, False),
}
CHANGES = {
    "none": charged_back,
    "5-60 days to 20-60, 30 days ago": changing(
        150, charged_back, partial(charged_back, soonest=20)
    ),
    "5-60 days to 1-15, 30 days ago": changing(
        150, charged_back, partial(charged_back, soonest=1, latest=15)
    ),
    "80% reviewed to 40%, 30 days ago": changing(
        150, charged_back, partial(charged_back, reviewed=0.4)
    ),
    "no chargebacks for the last 10 days": worlds.held_up(170, 200, charged_back),
    "5-60 days to 1-15, 100 days ago": changing(
        80, charged_back, partial(charged_back, soonest=1, latest=15)
    ),
}


def made(seed, cases, delay, assumes, days=DAYS):
    rng = np.random.default_rng(seed)
    drawn = cases(rng, days)
    version = np.where(drawn.day < days - 75, "v1", "v2")  # only a name
    return worlds.world(rng, drawn, delay, assumes=assumes, version=version)


def replayed(world, **options):
    with warnings.catch_warnings(action="ignore"):
        given = {"labels_from": world.labels, **world.options, **options}
        return se.replay_log(world.predictions, **given).report()


def day_of(text):
    return (datetime.fromisoformat(text).timestamp() - START) / DAY


def truth_of(world, rows):
    """Precision and recall, by their keys in a report."""
    truth, decision = world.cases.truth[rows], world.cases.decision[rows]
    average, suffix = ("binary", "") if truth.dtype == bool else ("macro", "_macro")
    values = precision_recall_fscore_support(truth, decision, average=average, zero_division=0)
    return {f"precision{suffix}": values[0], f"recall{suffix}": values[1]}


def labelled_rows(world):
    return np.isin(np.arange(len(world.cases.day)), world.labels["id"].to_numpy())


def estimates(name, runs):
    """Rows for the last 7, 30 and 60 days."""
    found = defaultdict(list)
    for seed in range(runs):
        world = made(seed, *STEADY[name])
        for days in (7, 30, 60):
            report = replayed(world, window=f"{days}d")
            rows = world.cases.day >= day_of(report.window["start"])
            at_hand = rows & labelled_rows(world)
            plain = truth_of(world, at_hand)
            for key, truth in truth_of(world, rows).items():
                value, (low, high), _ = report.figure(f"estimated_{key}")
                held = low - 1e-9 <= truth <= high + 1e-9
                found[days, key].append((plain[key] - truth, value - truth, held))
    for days in (7, 30, 60):
        row = [name, f"{days} days"]
        is_met = True
        for results in (each for (span, _), each in found.items() if span == days):
            plain, errors, held = np.array(results).T
            error = np.nanmean(np.abs(errors))
            row += [f"{np.abs(plain).mean():.3f}", f"{error:.3f}", f"{held.mean():.0%}"]
            is_met &= held.mean() >= 0.9 and (days != 30 or error <= 0.03)
        yield [*row, verdict("90%, 0.03" if days == 30 else "90%", is_met)]


def measured(name, runs):
    """The row of the metrics that are shown, in all time, a window, periods and segments."""
    errors, verdicts, withheld = defaultdict(list), [], 0
    for seed in range(runs):
        world = made(seed, *STEADY[name])
        day = world.cases.day
        report = replayed(world, every="30d", by="version", baseline="version=v1")
        window = replayed(world, window="90d")
        parts = [(report, day >= 0), (window, day >= day_of(window.window["start"]))]
        for period in report.periods:
            start, end = (day_of(period.to_dict()[side]) for side in ("start", "end"))
            parts.append((period, (day >= start) & (day < end)))
        parts += zip(report.segments, (day < DAYS - 75, day >= DAYS - 75), strict=True)
        counted = day < day[-1] - 60 if "missing" in world.options else day >= 0
        for place, (part, rows) in enumerate(parts):
            for key, truth in truth_of(world, rows & counted).items() if part.n else ():
                if np.isnan(part.metrics[key]):
                    withheld += 1
                else:
                    errors[place, key].append(part.metrics[key] - truth)
        compared = report.comparison.metrics
        verdicts += [
            compared[key].verdict in ("better", "worse")
            for key in ("precision", "recall", "accuracy")
            if key in compared
        ]
    means = [(np.mean(e), np.std(e) / len(e) ** 0.5) for e in errors.values() if len(e) > 1]
    biased = sum(abs(mean) > max(0.003, 3 * error) for mean, error in means)
    shown = sum(map(len, errors.values()))
    worst, called = max(abs(mean) for mean, _ in means), np.mean(verdicts)
    is_met = not biased and called <= 0.05 + 2 * (0.05 * 0.95 / runs) ** 0.5
    figures = [f"{shown / (shown + withheld):.0%}", f"{worst:.4f}", f"{biased}", f"{called:.0%}"]
    return [name, *figures, verdict("0, 5%", is_met)]


def after_change(name, runs):
    """The row of the last 30 days' recall, where only the delays change."""
    results = []
    for seed in range(runs):
        world = made(seed, payments, CHANGES[name], True)
        report = replayed(world, window="30d")
        truth = truth_of(world, world.cases.day >= day_of(report.window["start"]))["recall"]
        value, (low, high), _ = report.figure("estimated_recall")
        results.append((report.delays.have_changed, np.isnan(value), truth < low or truth > high))
    noticed, absent, missed = np.mean(results, 0)
    return [name, f"{noticed:.0%}", f"{absent:.0%}", f"{missed:.0%}", verdict("10%", missed <= 0.1)]


def main(runs=RUNS) -> None:
    header = [
        "stream",
        "shown",
        "worst bias",
        "biased",
        "a new name wins or loses",
        "target",
    ]
    steady = [name for name in STEADY if "ago" not in name]
    table("Precision and recall under metrics", header, [measured(name, runs) for name in steady])
    figures = [f"{m}: {of}" for m in ("precision", "recall") for of in ("plain", "error", "holds")]
    rows = [row for name in STEADY for row in estimates(name, runs)]
    table("Estimates from labels", ["stream", "the last", *figures, "target"], rows)
    header = ["change", "noticed", "no estimate", "an interval that misses", "target"]
    table("When the delays change", header, [after_change(name, runs) for name in CHANGES])
