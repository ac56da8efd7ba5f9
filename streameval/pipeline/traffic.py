"""What all predictions show, labelled or not: how many are flagged, and which get labels."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.name_order import in_name_order
from streameval.accumulators.traffic import TrafficState, Volume
from streameval.errors import option, quoted
from streameval.evaluators.tasks import Task
from streameval.metrics.averages import ManyClasses
from streameval.reports.cautions import unless_trusted
from streameval.reports.report import Report
from streameval.reports.sections.traffic import TrafficSection
from streameval.reports.tables import percentage

# Labels are selective if one rate is so many times the other, and so many standard errors from it.
_CLEAR_RATIO, _CLEAR_Z = 1.25, 4.0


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
    outcomes: BinaryState | ManyClasses, state: TrafficState, periods: Sequence[TrafficState] = ()
) -> str | None:
    """The caution where labels depend on the decisions, unless their weights undo that.

    It must show within the `periods` too, if any: while labels are only late, a change in the rate
    of flags sets the coverage of the two kinds apart as well.
    """
    known, found = Stratum.of(state.known), []
    clear = math.sqrt(_CLEAR_Z**2 + 2 * math.log(len(state.by_class) or 1))  # each is a chance
    for name, volume in state.by_class.items():
        rest = (flagged := Stratum.of(volume)).rest_of(known)
        if (z := _standard_errors_apart(flagged, rest, state.unit)) > clear:
            own = outcomes if isinstance(outcomes, BinaryState) else outcomes.against_rest(name)
            tp, fp, fn, tn = counts = own.counts()
            pairs = (
                (flagged.coverage, rest.coverage),
                ((tp + fp) / flagged.size, (fn + tn) / rest.size),
            )
            is_clear = all(max(pair) > _CLEAR_RATIO * min(pair) for pair in pairs)
            if is_clear and (not periods or _apart_within(periods, name) > clear):
                found.append((z, name, flagged, rest, counts))
    if not found:
        return None
    _, name, flagged, rest, (tp, fp, fn, tn) = max(found, key=lambda each: each[0])
    which, sound, recall = "flagged predictions", "precision and NPV", "recall"
    if not isinstance(outcomes, BinaryState):
        which, sound, recall = f"predictions of {quoted(name)}", "a class's precision", "its recall"
    guess = ""
    if tp + fp and fn + tn and tp + fn:
        hits, misses = flagged.size * tp / (tp + fp), rest.size * fn / (fn + tn)
        guess = f" (if labels are otherwise random, {recall} is about {hits / (hits + misses):.2f})"
    return (
        f"labels are selective: {percentage(flagged.coverage)} of the {which} have one, and "
        f"{percentage(rest.coverage)} of the others. That biases recall, specificity, F1, "
        f"accuracy, AUC and every other metric but {sound}{guess}; label a random sample of each "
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


def _standard_errors_apart(one: Stratum, other: Stratum, unit: float) -> float:
    """Of their coverage, by a likelihood ratio, which holds for a rare class too."""
    if not (one.size and other.size):
        return 0.0
    both = Stratum(one.size + other.size, one.labelled + other.labelled)
    gain = _log_likelihood(one) + _log_likelihood(other) - _log_likelihood(both)
    return math.sqrt(2 * max(gain, 0) * unit)


def _apart_within(periods: Sequence[TrafficState], name: Hashable) -> float:
    """Mantel and Haenszel's statistic for a class's coverage, in standard errors."""
    excess = variance = 0.0
    for period in periods:
        whole, own = Stratum.of(period.known), Stratum.of(period.by_class.get(name))
        if whole.size > 1:
            excess += own.labelled - own.size * whole.coverage
            spread = whole.coverage * (1 - whole.coverage) / (whole.size - 1)
            variance += own.size * (whole.size - own.size) * spread
    return abs(excess) / math.sqrt(variance) if variance > 0 else 0.0


def _log_likelihood(stratum: Stratum) -> float:
    parts = stratum.labelled, stratum.size - stratum.labelled
    return sum(part * math.log(part / stratum.size) for part in parts if part > 0)
