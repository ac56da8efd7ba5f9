"""The cautions of a board: those of any evaluator, and those that need its other counts."""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from streameval.accumulators.binary import FN, FP, TN, TP, BinaryState
from streameval.accumulators.checks import DEFAULT_THRESHOLD, Assumed
from streameval.accumulators.columns import several
from streameval.errors import CALLER, option
from streameval.evaluators.tasks import cautions_of
from streameval.pipeline.board import Board, Scope
from streameval.pipeline.board.states import OffScale
from streameval.pipeline.comparing import contrast_in
from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.join.matching import LABEL_FATES
from streameval.pipeline.silent import silent_labels
from streameval.pipeline.traffic import (
    Coverages,
    Stratum,
    is_apart_within,
    one_sided_labels,
    reported_errors,
    selective_labels,
)
from streameval.pipeline.uneven import stretch_of, uneven_delays
from streameval.pipeline.weighting import unlike_weights
from streameval.reports.cautions import (
    Cautions,
    keep_raised,
    no_threshold,
    of_candidate,
    of_labels,
    unless_trusted,
    without_trusted,
)

NONE_MET = "no label met a prediction; ids are compared as text"

REFUSED_CLASS = {"label": "labels_refused_for_class", "prediction": "refused_for_class"}
"""The counts of what a running monitor rejected for a label's or a prediction's value."""

_LARGE_SHARE, _BAD_SHARE, _STRAY_SHARE, _FEWEST = 0.2, 0.05, 0.01, 5
_NEARLY_ALL = 0.98


def of_board(board: Board, scope: Scope) -> Cautions:
    """Those of the join are of all time, whatever the scope."""
    cautions = cautions_of(board.evaluator(scope, scope.whole))
    cautions |= keep_raised(
        threshold=no_threshold() if lacks_threshold(board, scope) else None,
        top_score=_top_score(board),
        segments=board.encoder.segments.why_alike(),
    )
    cautions |= _of_challenger(board, scope) | unlike_weights(board)
    if board.baseline:
        cautions |= board.baseline.cautions
    if estimation := board.estimation(scope):
        cautions |= estimation.cautions(scope.whole.outcomes.current())
    whole, selective = scope.whole, _selective(board, scope)
    if board.spec.has_challengers_log:
        cautions |= keep_raised(
            unpaired=_unpaired(board),
            repeated_ids=_repeated_ids(board),
            contradicted=_contradicted(board),
        )
    if selective and "selective" not in board.task.trust:
        outcomes, traffic = whole.outcomes.current(), whole.traffic.current()
        one_sided = keep_raised(one_sided=one_sided_labels(outcomes, traffic))
        cautions |= keep_raised(selective=selective)
        cautions |= one_sided or reported_errors(outcomes, traffic, _are_flags_checked(board))
    else:
        cautions |= keep_raised(uneven=uneven_delays(board, scope))
    cautions |= keep_raised(rejected=_rejected(board), duplicates=_duplicates(board))
    cautions |= _unmatched(board) | keep_raised(silent=silent_labels(board))
    cautions |= keep_raised(unassumed=_unassumed(board, scope))
    return without_trusted(cautions, board.task.trust)


def lacks_threshold(board: Board, scope: Scope) -> bool:
    """Whether the default threshold has decided scores outside [0, 1].

    That holds for every part of such a log, or once a threshold is given, for the earlier ones.
    """
    thresholds = several(board.task.threshold)
    if thresholds and all(isinstance(each, Assumed) for each in thresholds):
        return OffScale.name in board.started
    if all(each == DEFAULT_THRESHOLD and not isinstance(each, Assumed) for each in thresholds):
        return False
    return OffScale.name in board.started and scope.whole.keepers[OffScale.name].n > 0


def lacks_assumed(board: Board, scope: Scope, segment: int | None) -> bool:
    """Whether some of a cell's waits ended with no label, before `missing` was given."""
    if not board.eras:
        return False
    cell = scope.whole if segment is None else scope.segment(segment)
    if cell.pending is None:
        return False
    counted = cell.outcomes.n
    return counted > 0 and cell.traffic.n - cell.pending.n - counted > _STRAY_SHARE * counted


def _unassumed(board: Board, scope: Scope) -> str | None:
    if not lacks_assumed(board, scope, None):
        return None
    return (
        f"some waits ended with no label before {option('missing').rstrip('=')} was given, so the "
        "parts that have them are withheld; read later periods and windows, or start a new state"
    ) + unless_trusted("unassumed")


def _selective(board: Board, scope: Scope) -> str | None:
    """Labels that are only late set the coverage of decisions apart too, in two ways.

    The rate of a decision may have moved since they were made, or its labels may come sooner.
    """
    if board.spec.missing is not None:  # each prediction that counts has a label
        return None

    def is_lasting(name: Hashable) -> bool:
        delays = board.delays()
        timed = delays.cohorts.predicted[COUNT].sum()
        if board.task.name == "multilabel" or 2 * timed < board.counts["accepted"]:
            periods = [period.whole.traffic.current() for period in board.periods.values()]
            return not periods or is_apart_within(Coverages.of_states(periods, name))
        cohorts, side = delays.cohorts, delays.labelling.names.index(name)
        chosen = np.zeros(len(cohorts), np.bool_)
        chosen[stretch_of(scope, scope.whole).overlap(cohorts).places] = True
        if delays.lesson is not None and delays.are_uneven:
            chosen = (chosen & delays.is_over) | delays.lesson.taught
        predicted, labelled = cohorts.predicted[COUNT, chosen], cohorts.labelled[COUNT, chosen]
        own = predicted[:, side], labelled[:, side]
        return is_apart_within(Coverages(predicted.sum(1), labelled.sum(1), *own))

    whole = scope.whole
    return selective_labels(whole.outcomes.current(), whole.traffic.current(), is_lasting)


def _are_flags_checked(board: Board) -> bool:
    """Whether nearly every flagged prediction gets a label. The older half has had time to."""
    if board.task.name != "binary":
        return False
    cohorts = board.delays().cohorts
    flagged, labelled = cohorts.predicted[COUNT, :, 1], cohorts.labelled[COUNT, :, 1]
    are_older = flagged.cumsum() <= flagged.sum() / 2
    older = Stratum(flagged[are_older].sum(), labelled[are_older].sum())
    overall = Stratum.of(board.total.whole.traffic.current().by_class.get(True))
    return older.coverage >= _NEARLY_ALL or overall.coverage >= _NEARLY_ALL


def drop_told(cautions: Cautions, warnings: Iterable[str]) -> Cautions:
    """Those that are not among the warnings, one of which may show the ids that never met."""
    told = set(warnings)
    if any(warning.startswith(NONE_MET) for warning in told):
        told.update(words for words in cautions.values() if words.startswith(NONE_MET))
    return {kind: words for kind, words in cautions.items() if words not in told}


def _top_score(board: Board) -> str | None:
    if board.task.name != "multiclass" or "confidence" not in board.spec.columns:
        return None
    return (
        f"{option('confidence')} gives only the score of the predicted class, so the metrics that "
        f"need those of the others are undefined; log them all, and give {option('score')}"
    )


def _of_challenger(board: Board, scope: Scope) -> Cautions:
    contrast = contrast_in(board, scope) if board.has_pairs else None
    if not (contrast and contrast.sides):
        return {}
    own, theirs = contrast.sides
    cautions = of_candidate(own, theirs, "challenger_threshold")
    return of_labels(board.encoder.given, board.task.settings["positive"], theirs) | cautions


def _rejected(board: Board) -> str | None:
    counts = board.counts
    labels = counts["labelled"] + counts["labelled_elsewhere"] - counts["assumed"]
    taken = {
        "label": labels + counts["unmatched"],
        "prediction": counts["accepted"] + counts["filtered"],
    }
    for role, fate in REFUSED_CLASS.items():
        read = counts[fate] + taken[role]
        share = _large_share(counts[fate], read, _STRAY_SHARE)
        may_be_a_class = role == "label" and counts[fate] >= max(_FEWEST, _rarer_class(board) / 4)
        if may_be_a_class or counts[fate] > max(1, _BAD_SHARE * read):
            share = f"{counts[fate]:,} of {read:,}"
        if share:
            flags = ("positive",) if CALLER.get() == "library" else ("positive", "negative")
            flags = flags if board.task.name == "binary" else ("classes",)
            return (
                f"{share} {role}s were rejected for their value, so the rest are no fair sample; "
                f"mend the values or name them with {' and '.join(map(option, flags))}, "
                f"and start a new state{unless_trusted('rejected')}"
            )
    return None


def _rarer_class(board: Board) -> float:
    """Count the labels of a binary task's rarer class, with those that are still pending."""
    whole = board.total.whole
    if not isinstance(outcomes := whole.outcomes.current(), BinaryState):
        return math.inf
    tp, fp, fn, tn = (outcomes.tallies[cell].count for cell in (TP, FP, FN, TN))
    return min(tp + fn, fp + tn) + (whole.pending.n if whole.pending else 0)


def _duplicates(board: Board) -> str | None:
    duplicates = board.counts["duplicate"] - board.counts["resent"]
    if duplicates == board.counts["alike"]:  # two cases often share a decision, but not every time
        return None
    if not (share := _large_share(duplicates, duplicates + board.counts["accepted"])):
        return None
    remedy = (
        "give each prediction an id of its own"
        if CALLER.get() == "library"
        else f"if several columns make up the id, give them all as {option('id')}"
    )
    remedy += unless_trusted("duplicates")
    return f"{share} predictions repeat the id of an earlier one, and were left out; {remedy}"


def _unmatched(board: Board) -> Cautions:
    """The labels that met are right for their predictions. One that was assumed may not be."""
    counts = board.counts
    labels = sum(counts[fate] for fate in LABEL_FATES)
    share = _large_share(counts["unmatched"], labels)
    is_apart = counts["unmatched"] and not counts["matched"]
    if not (counts["accepted"] and (share or (is_apart and counts["assumed"]))):
        return {}
    remedy = "check that predictions and labels have the same ids, and cover the same period"
    if board.spec.wait is not None:
        remedy += f", or make {option('wait')} longer"
    words = f"{NONE_MET}, so" if is_apart else f"{share} labels are unmatched, and were left out;"
    assumed = (
        f"{option('missing').rstrip('=')} may have stood in for labels that came but met no "
        f"prediction{unless_trusted('assumed')}"
    )
    return keep_raised(
        unmatched=f"{words} {remedy}", assumed=assumed if counts["assumed"] else None
    )


def _unpaired(board: Board) -> str | None:
    counts = board.counts
    own, paired = counts["accepted"], counts["matched_challengers"]
    remedy = "check that they have the same ids, which are compared as text, and the same period"
    if own and not paired:
        return f"no case is in both the baseline's log and the challenger's; {remedy}"
    cases = own + counts["unmatched_challengers"]
    share = _large_share(cases - paired - counts["ambiguous_challengers"], cases)
    return share and f"{share} cases are in only one of the two logs; {remedy}"


def _repeated_ids(board: Board) -> str | None:
    own, theirs = board.counts["duplicate"], board.counts["duplicate_challengers"]
    faults = []
    if own or theirs:
        faults.append(
            f"{own:,} of the baseline's rows and {theirs:,} of the challenger's repeat an id, "
            "and only the first with each was used"
        )
    if ambiguous := board.counts["ambiguous_challengers"]:
        faults.append(
            f"no challenger was paired for {ambiguous:,} of the ids, which name several cases"
        )
    remedy = f"if several columns make up the id, give them all as {option('id')}"
    return "; ".join([*faults, remedy]) + unless_trusted("repeated_ids") if faults else None


def _contradicted(board: Board) -> str | None:
    if not (cases := board.counts["contradicted"]):
        return None
    return (
        f"the two logs give different labels to {cases:,} of their "
        f"{board.counts['matched_challengers']:,} shared cases, and both models were judged by the "
        f"baseline's; check that the ids name the same cases, or give {option('labels_from')}"
    ) + unless_trusted("contradicted")


def _large_share(part: int, whole: int, least: float = _LARGE_SHARE) -> str | None:
    is_large = part >= max(_FEWEST, least * whole)
    return f"{part:,} of {whole:,}" if is_large else None
