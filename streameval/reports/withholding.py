"""Which figures each kind of caution withholds, so that no gate or reader relies on them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from enum import Flag, auto
from functools import lru_cache
from typing import NamedTuple

from streameval.accumulators.columns import several
from streameval.errors import InputError, listed, option, quoted
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.differences.inference import MetricDiff
from streameval.metrics.names import ESTIMATED, split_key
from streameval.metrics.ranking import UNDEFINED
from streameval.metrics.table import METRICS, CountMetric
from streameval.reports.contents import Contents
from streameval.reports.sections.chosen import ChosenSection


class Figures(Flag):
    """Groups of figures that the same mistakes spoil."""

    NONE = 0
    PRECISION = auto()  # among the samples that got one decision
    COUNTS = auto()  # the other metrics of the decisions
    NPV = auto()
    PREVALENCE = auto()
    SCORES = auto()
    FLAG_RATE = auto()
    COUNT_DIFFS = auto()
    SCORE_DIFFS = auto()
    COUNT_ESTIMATES = auto()
    SCORE_ESTIMATES = auto()
    DRIFT = auto()
    TOP_SCORE = auto()  # those that need only the score of the predicted class

    DIFFS = COUNT_DIFFS | SCORE_DIFFS
    ESTIMATES = COUNT_ESTIMATES | SCORE_ESTIMATES
    MEASURED = PRECISION | NPV | COUNTS | PREVALENCE | SCORES | TOP_SCORE | DIFFS
    DECIDED = PRECISION | NPV | COUNTS | FLAG_RATE | COUNT_DIFFS | COUNT_ESTIMATES
    ALL = MEASURED | ESTIMATES | FLAG_RATE | DRIFT


class Consequence(NamedTuple):
    """What a kind of caution withholds and why, and whether a whole log with it is refused."""

    figures: Figures
    reason: str = ""
    refuses: bool = False


NO_FIGURE = Consequence(Figures.NONE)
_SPELLINGS = "spellings"  # which only the library refuses, so it is no caution

CONSEQUENCES = {
    "confidence": Consequence(
        Figures.ALL & ~Figures.PREVALENCE & ~Figures.DRIFT,
        "the score may be the confidence of the predicted class",
        refuses=True,
    ),
    "threshold": Consequence(
        Figures.DECIDED, "scores outside [0, 1] need a threshold, and none was given"
    ),
    "candidate_confidence": Consequence(
        Figures.DIFFS,
        "the candidate's score may be the confidence of the predicted class",
        refuses=True,
    ),
    "candidate_threshold": Consequence(
        Figures.COUNT_DIFFS, "the candidate's scores need a threshold of their own"
    ),
    "baseline": Consequence(Figures.DIFFS, "the baseline is in doubt"),
    "baseline_threshold": Consequence(
        Figures.COUNT_DIFFS, "the baseline's scores need a threshold, and none was given"
    ),
    "classes": Consequence(
        Figures.MEASURED, "the labels and the model name the classes differently", refuses=True
    ),
    "top_score": Consequence(
        Figures.SCORES | Figures.SCORE_DIFFS | Figures.SCORE_ESTIMATES,
        "only the score of the predicted class is known",
    ),
    "positive": Consequence(Figures.MEASURED, "a column never has the positive class"),
    "negatives": Consequence(Figures.MEASURED, "-1 may mean an outlier or no label"),
    "times": Consequence(Figures.ALL, "the window may not stand at the stream's time"),
    "segments": Consequence(Figures.ALL, "the segment has several spellings", refuses=True),
    "selective": Consequence(
        Figures.MEASURED & ~Figures.PRECISION & ~Figures.NPV,
        "which predictions have labels depends on them",
    ),
    "one_sided": Consequence(Figures.MEASURED, "the truth decides which cases have labels"),
    "only_misses": Consequence(Figures.NPV, "only the misses among the unflagged have labels"),
    "uneven": Consequence(Figures.MEASURED, "the labels of some outcomes come sooner than others"),
    "lagging": Consequence(
        Figures.MEASURED, "the latest predictions fare otherwise, and have fewer of their labels"
    ),
    "rejected": Consequence(Figures.ALL, "many rows were rejected for their label or prediction"),
    "duplicates": Consequence(Figures.ALL, "many predictions repeat an id, and were left out"),
    "assumed": Consequence(
        Figures.MEASURED, "labels were assumed while many that came met no prediction"
    ),
    "unassumed": Consequence(Figures.MEASURED, "some waits ended before labels were assumed"),
    "silent": Consequence(Figures.MEASURED, "labels were assumed while they had stopped coming"),
    "repeated_ids": Consequence(Figures.DIFFS, "ids repeat, so cases may be paired wrongly"),
    "contradicted": Consequence(Figures.DIFFS, "the two logs give different labels to a case"),
    "reference_order": Consequence(Figures.ESTIMATES, "the reference's scores rank the wrong way"),
    "reference_scale": Consequence(Figures.ESTIMATES, "the scores are beyond the reference's"),
    "reference_classes": Consequence(Figures.ESTIMATES, "the reference lacks a class"),
    "reference_logits": Consequence(Figures.ESTIMATES, "the reference's scores are logits"),
    "reference_weights": Consequence(
        Figures.ESTIMATES | Figures.DRIFT, "only one of this run and the reference has weights"
    ),
    "reference_part": Consequence(Figures.DRIFT, "the reference has no such part"),
    "estimate": Consequence(Figures.ESTIMATES, "the labels contradict the estimate"),
}
"""By kind. Beside any other kind of caution, every figure is right."""

Trust = str | Iterable[str] | None
"""The kinds of caution that the caller knows to be false alarms."""

_REASONS = {each.reason for each in CONSEQUENCES.values()}
NO_DIFF = MetricDiff(math.nan, math.nan, math.nan, UNDEFINED, math.nan, UNDEFINED, "undecided")


def check_trust(given: Trust) -> tuple[str, ...]:
    if given is None or given == ():
        return ()
    kinds: tuple[str, ...] = several(given)
    known = [*CONSEQUENCES, _SPELLINGS]
    for kind in kinds:
        if kind not in known:
            raise InputError(
                f"{option('trust')} takes {listed(known, len(known))}, not {quoted(kind)}"
            )
    return tuple(sorted(set(kinds)))


def keeps_spellings(trust: Iterable[str]) -> bool:
    return _SPELLINGS in trust


def refuse_misread(cautions: Mapping[str, str]) -> None:
    """Raise for a caution that a whole log need not be left with."""
    for kind, words in cautions.items():
        if CONSEQUENCES.get(kind, NO_FIGURE).refuses:
            raise InputError(words)


def is_count_metric(key: str) -> bool:
    """Whether a metric, with any average or parameter, follows from the decisions alone."""
    name = split_key(key)[0].partition("(")[0]
    return isinstance(METRICS.get(name), CountMetric) or name in (
        "fbeta",
        "hamming_loss",
        "weighted_kappa",
    )


@lru_cache(1024)
def figures_of(key: str, *, is_of_classes: bool = False) -> Figures:
    """Return the group of any key that a rule can name.

    >>> figures_of("fbeta_macro(2)"), figures_of("roc_auc_diff")
    (<Figures.COUNTS: 2>, <Figures.SCORE_DIFFS: 128>)
    """
    if key in ("n", "coverage") or key.startswith("psi("):
        return Figures.NONE
    if key in ("flag_rate", "psi", "ks_distance"):
        return Figures.FLAG_RATE if key == "flag_rate" else Figures.DRIFT
    name, average = split_key(key.removeprefix(ESTIMATED).removesuffix(DIFF))
    name = name.partition("(")[0]
    is_count = is_count_metric(name)
    if key.startswith(ESTIMATED):
        is_decided = is_count and name != "prevalence"
        return Figures.COUNT_ESTIMATES if is_decided else Figures.SCORE_ESTIMATES
    if key.endswith(DIFF):
        return Figures.COUNT_DIFFS if is_count else Figures.SCORE_DIFFS
    if name == "ece_top":
        return Figures.TOP_SCORE
    if name == "prevalence":
        return Figures.PREVALENCE
    if name == "precision" and average in (None, "macro"):
        return Figures.PRECISION
    if key == "npv" and not is_of_classes:
        return Figures.NPV
    return Figures.COUNTS if is_count else Figures.SCORES


def why_withheld(kinds: Iterable[str], figures: Figures) -> str | None:
    """Return the reason of the first kind of caution that withholds any of the figures."""
    for kind in kinds:
        if (consequence := CONSEQUENCES.get(kind, NO_FIGURE)).figures & figures:
            return consequence.reason
    return None


def why_withheld_in(report: Contents, figures: Figures) -> str | None:
    """The same, from a report that `withhold` has seen."""
    undefined = dict(report.undefined)
    if report.comparison:
        undefined |= {key + DIFF: why for key, why in report.comparison.undefined.items()}
    reasons = (why for key, why in undefined.items() if figures_of(key) & figures)
    return next((why for why in reasons if why in _REASONS), None)


def withhold(report: Contents, kinds: Iterable[str], *, is_of_classes: bool = False) -> None:
    """Make figures undefined in a report and in its classes and segments, with the reason."""
    if not (kinds := [kind for kind in kinds if kind in CONSEQUENCES]):
        return
    reasons = {figures: why_withheld(kinds, figures) for figures in Figures}

    def is_withheld(key: str) -> bool:
        if reason := reasons.get(figures_of(key, is_of_classes=is_of_classes)):
            report.undefined[key] = reason
        return reason is not None

    _blank_metrics(report, is_withheld)
    if estimates := report.estimates:
        for key in estimates.metrics:
            if is_withheld(ESTIMATED + key):
                estimates.metrics[key] = math.nan
                if key in estimates.intervals:
                    estimates.intervals[key] = UNDEFINED
    if compared := report.comparison:
        for key in compared.metrics:
            if reason := reasons[figures_of(key + DIFF)]:
                compared.metrics[key], compared.undefined[key] = NO_DIFF, reason
    if (traffic := report.traffic) and is_withheld("flag_rate"):
        traffic.flag_rate = None if traffic.flag_rate is None else math.nan
        if traffic.class_rates:
            traffic.class_rates = dict.fromkeys(traffic.class_rates, math.nan)
    if report.drift and is_withheld("psi") and is_withheld("ks_distance"):
        report.drift = replace(report.drift, psi=math.nan, ks_distance=math.nan, score_bins=None)
    if report.chosen and (reason := reasons[Figures.SCORES]):
        report.chosen = _none_chosen(report.chosen, reason)
    for part in (report.classes or {}).values():
        withhold(part, kinds, is_of_classes=True)
    for part in report.segments or ():
        withhold(part, kinds)


def withhold_some(report: Contents, kind: str, is_biased: Callable[[str], bool]) -> None:
    """Withhold just the metrics and differences that a caution biases, in this one report."""
    reason = CONSEQUENCES[kind].reason
    biased = {key for key, value in report.metrics.items() if value == value and is_biased(key)}
    _blank_metrics(report, biased.__contains__)
    report.undefined |= {key: reason for key in report.metrics if key in biased}
    if compared := report.comparison:
        for key, difference in compared.metrics.items():
            if difference is not NO_DIFF and is_biased(key + DIFF):
                compared.metrics[key], compared.undefined[key] = NO_DIFF, reason
    if report.chosen and not math.isnan(report.chosen.threshold):
        report.chosen = _none_chosen(report.chosen, reason)


def _blank_metrics(report: Contents, is_withheld: Callable[[str], bool]) -> None:
    for key in filter(is_withheld, list(report.metrics)):
        report.metrics[key] = math.nan
        for ranges in (report.bounds, report.intervals):
            if key in ranges:
                ranges[key] = UNDEFINED


def _none_chosen(chosen: ChosenSection, reason: str) -> ChosenSection:
    return ChosenSection(chosen.rule, math.nan, dict.fromkeys(chosen.metrics, math.nan), {}, reason)
