"""What all predictions show, labelled or not: how many are flagged, and which get labels."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.accumulators.name_order import in_name_order
from streameval.accumulators.traffic import TrafficState, Volume
from streameval.errors import option, quoted
from streameval.evaluators.tasks import Task
from streameval.metrics.averages import ManyClasses
from streameval.reports.cautions import Cautions, unless_trusted
from streameval.reports.report import Report
from streameval.reports.sections.traffic import TrafficSection
from streameval.reports.tables import percentage

# Labels are selective if one rate is so many times the other, and so many standard errors from it.
_CLEAR_RATIO, _CLEAR_Z = 1.25, 4.0
_MATERIAL, _CLEAR_WITHIN, _LEAST_MIXING = 0.05, 3.0, 0.05  # of the same, within stretches of time
_FEWEST_REPORTS = 10


class Stratum(NamedTuple):
    """The weight of some predictions, and of those among them that have a label."""

    size: float
    labelled: float

    @classmethod
    def of(cls, volume: Volume | None) -> "Stratum":
        if volume is None:
            return cls(0, 0)
        return cls(volume.predictions.total, volume.labelled.total)

    @property
    def coverage(self) -> float:
        return self.labelled / self.size if self.size else math.nan

    def rest_of(self, whole: "Stratum") -> "Stratum":
        return Stratum(max(whole.size - self.size, 0), max(whole.labelled - self.labelled, 0))


class Coverages(NamedTuple):
    """For some stretches of time: all predictions and their labels, and those of one class."""

    size: Floats
    labelled: Floats
    own: Floats
    own_labelled: Floats

    @classmethod
    def of_states(cls, states: Sequence[TrafficState], name: Hashable) -> "Coverages":
        rows = [[*Stratum.of(s.known), *Stratum.of(s.by_class.get(name))] for s in states]
        return cls(*np.array(rows, float).T)


def rate_of(state: TrafficState, name: Hashable) -> float:
    """The share of the predictions that are of a class, which for a binary task is True."""
    known = state.known.predictions.total
    return Stratum.of(state.by_class.get(name)).size / known if known else math.nan


def describe_traffic(report: Report, state: TrafficState, task: Task) -> None:
    """Enter it under `traffic`, and say where decisions are not known."""
    known = Stratum.of(state.known)
    report.traffic = traffic = TrafficSection(state.n, Stratum.of(state.whole).coverage)
    if task.name == "binary":
        flagged = Stratum.of(state.by_class.get(True))
        traffic.flag_rate = rate_of(state, True)
        traffic.coverage_flagged = flagged.coverage
        traffic.coverage_unflagged = flagged.rest_of(known).coverage
    else:
        names = task.classes or in_name_order(n for n in state.by_class if rate_of(state, n))
        traffic.class_rates = {str(name): rate_of(state, name) for name in names}
    if (unknown := state.n - state.known.predictions.count) and state.n:
        report.notes.append(
            f"The rate of flags or classes leaves out {unknown:,} of {state.n:,} predictions, "
            "which were counted without their decisions."
        )


def selective_labels(
    outcomes: BinaryState | ManyClasses, state: TrafficState, is_lasting: Callable[[Hashable], bool]
) -> str | None:
    """The caution where labels depend on the decisions, unless their weights undo that.

    `is_lasting` says whether a class's coverage is apart for more than that labels are late.
    """
    known, found = Stratum.of(state.known), []
    clear = math.sqrt(_CLEAR_Z**2 + 2 * math.log(len(state.by_class) or 1))  # each is a chance
    for name, volume in state.by_class.items():
        rest = (flagged := Stratum.of(volume)).rest_of(known)
        if (z := _standard_errors_apart(flagged, rest, state.unit)) > clear:
            own = outcomes if isinstance(outcomes, BinaryState) else outcomes.against_rest(name)
            tp, fp, fn, tn = own.counts()
            pairs = (
                (flagged.coverage, rest.coverage),
                ((tp + fp) / flagged.size, (fn + tn) / rest.size),
            )
            is_clear = all(max(pair) > _CLEAR_RATIO * min(pair) for pair in pairs)
            if is_clear and is_lasting(name):
                found.append((z, name, flagged, rest))
    if not found:
        return None
    _, name, flagged, rest = max(found, key=lambda each: each[0])
    which, sound = "flagged predictions", "precision and NPV"
    if not isinstance(outcomes, BinaryState):
        which, sound = f"predictions of {quoted(name)}", "a class's precision"
    return (
        f"labels are selective: {percentage(flagged.coverage)} of the {which} have one, and "
        f"{percentage(rest.coverage)} of the others. That biases recall, specificity, F1, "
        f"accuracy, AUC and every other metric but {sound}; label a random sample of each "
        f"kind, and give {option('weight')} the inverse of its rate"
    ) + unless_trusted("selective")


def one_sided_labels(outcomes: BinaryState | ManyClasses, state: TrafficState) -> str | None:
    """The caution where selective labels are all of one class, so that they may depend on it too.

    Precision stands if each decision has a label always or never.
    """
    known, volumes = Stratum.of(state.known), state.by_class
    strata = [Stratum.of(volume) for volume in volumes.values()]
    if not any(0 < each.coverage < 1 for own in strata for each in (own, own.rest_of(known))):
        return None
    is_binary = isinstance(outcomes, BinaryState)
    for name in volumes:
        own = outcomes if isinstance(outcomes, BinaryState) else outcomes.against_rest(name)
        tp, fp, fn, tn = own.counts()
        if not fp + tn or (is_binary and not tp + fn):
            return (
                "every label is of one class, so precision is unknown too; label the others, or if "
                f"no label means another class, give it as {option('missing')} and let waits end"
            ) + unless_trusted("one_sided")
    return None


def reported_errors(
    outcomes: BinaryState | ManyClasses, state: TrafficState, are_flags_checked: bool
) -> Cautions:
    """The caution where a decision has few labels, all of them errors, as with chargebacks.

    Such reports may add to the labels of the other decisions too, unless those all get one anyway.
    """
    known, is_binary = Stratum.of(state.known), isinstance(outcomes, BinaryState)
    remedy = f"if no label means another class, give it as {option('missing')} and let waits end"
    if isinstance(outcomes, BinaryState):
        flagged, (tp, fp, fn, tn) = Stratum.of(state.by_class.get(True)), outcomes.counts()
        decisions = {"flagged": (flagged, tp, fp), "unflagged": (flagged.rest_of(known), tn, fn)}
    else:
        decisions = {
            quoted(name): (Stratum.of(volume), *outcomes.against_rest(name).counts()[:2])
            for name, volume in state.by_class.items()
        }
    for name, (stratum, right, wrong) in decisions.items():
        is_sparse = stratum.labelled * state.unit >= _FEWEST_REPORTS and stratum.coverage < 0.5
        if is_sparse and wrong and not right:
            kind, unknown = "one_sided", "precision"
            if is_binary and name == "unflagged" and are_flags_checked:
                kind, unknown = "only_misses", "NPV"
            words = f"{name} predictions have a label only if they are wrong, so {unknown} is"
            return {kind: f"{words} unknown too; {remedy}{unless_trusted(kind)}"}
    return {}


def _standard_errors_apart(one: Stratum, other: Stratum, unit: float) -> float:
    """Of their coverage, by a likelihood ratio, which holds for a rare class too."""
    if not (one.size and other.size):
        return 0.0
    both = Stratum(one.size + other.size, one.labelled + other.labelled)
    gain = _log_likelihood(one) + _log_likelihood(other) - _log_likelihood(both)
    return math.sqrt(2 * max(gain, 0) * unit)


def is_apart_within(strata: Coverages) -> bool:
    """Whether a class's coverage differs from the rest's among predictions of the same time.

    That is Mantel and Haenszel's test. Where the two are hardly ever of the same time it cannot
    tell, and they are taken to differ.
    """
    size, labelled, own, own_labelled = strata
    coverage, mixing = labelled / size.clip(1), own * (size - own) / size.clip(1)
    if mixing.sum() * size.sum() < _LEAST_MIXING * own.sum() * (size - own).sum():
        return True
    expected = float(own @ coverage)
    excess = abs(own_labelled.sum() - expected)
    variance = (mixing * coverage * (1 - coverage) * size / (size - 1).clip(1)).sum()
    is_material = excess > _MATERIAL * min(expected, labelled.sum() - expected)
    return bool(is_material and excess > _CLEAR_WITHIN * math.sqrt(variance))


def _log_likelihood(stratum: Stratum) -> float:
    parts = stratum.labelled, stratum.size - stratum.labelled
    return sum(part * math.log(part / stratum.size) for part in parts if part > 0)
