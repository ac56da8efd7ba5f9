"""Signs that input was misread, each with its remedy in the caller's terms.

`withholding` says which figures each kind withholds. The limits keep chance in a small or lopsided
log from raising one.
"""

import math
from collections.abc import Collection, Hashable

from streameval.accumulators.binary import DECIDED, FN, FP, TN, TP, BinaryState
from streameval.accumulators.binary_values import (
    spell_one_truth_apart,
    why_positive_is_absent,
    why_shifted,
)
from streameval.accumulators.bins import BinTable
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import Assumed
from streameval.accumulators.given_labels import NO_PREDICTION, GivenLabels
from streameval.accumulators.multiclass import OTHER, MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.name_order import in_name_order
from streameval.accumulators.numbering import (
    NumberedCells,
    better_shift,
    is_clearly_more,
    likely_shift,
    number_of,
)
from streameval.accumulators.state import State
from streameval.errors import CALLER, listed, option, quoted
from streameval.reports.report import Report
from streameval.reports.withholding import Figures, why_withheld

Cautions = dict[str, str]
"""The words of each, by its kind."""

POOR_AUC = 0.6
_FEWEST_SCORES = 10
_FEWEST_OF_PAIR = 20  # samples, before two values are taken for all that a column has
_FEWEST_REPEATS = 5  # samples beyond the first of each class


def add_cautions(report: Report, cautions: Cautions) -> None:
    """They stand before the other notes."""
    cautions = {kind: words for kind, words in cautions.items() if kind not in report.cautions}
    place, notes = len(report.cautions), list(map(as_note, cautions.values()))
    report.notes[place:] = notes + [note for note in report.notes[place:] if note not in notes]
    report.cautions |= cautions


def as_note(caution: str) -> str:
    """
    >>> as_note("the scores are odd"), as_note("positive='a' never occurs")
    ('The scores are odd.', "positive='a' never occurs.")
    """
    first, space, rest = caution.partition(" ")
    return f"{first.capitalize() if first.isalpha() else first}{space}{rest}."


def keep_raised(**cautions: str | None) -> Cautions:
    return {kind: words for kind, words in cautions.items() if words}


def without_trusted(cautions: Cautions, trust: Collection[str]) -> Cautions:
    return {kind: words for kind, words in cautions.items() if kind not in trust}


def unless_trusted(kind: str) -> str:
    """The last words of a caution that sound input can raise."""
    return f"; if the input is right as it is, give {option('trust', kind)}"


def of_state(state: State) -> Cautions:
    if isinstance(state, MulticlassState):
        return keep_raised(classes=_of_classes(state))
    if isinstance(state, MultilabelState):
        lacks_threshold = any(label.lacks_threshold for label in state.labels.values())
        return keep_raised(threshold=no_threshold() if lacks_threshold else None)
    assert isinstance(state, BinaryState)
    return keep_raised(
        confidence=_confidence(state), threshold=no_threshold() if state.lacks_threshold else None
    )


def no_threshold() -> str:
    return (
        "some scores are outside [0, 1], so the default threshold of 0.5 may not suit; "
        f"set {option('threshold')} to get the metrics that need one"
    )


def of_candidate(baseline: BinaryState, candidate: BinaryState, threshold_name: str) -> Cautions:
    """For two models on the same cases. `threshold_name` is the option for the candidate's."""
    confidence = None
    if _looks_like_confidence(candidate, has_decisions=not candidate.follows_threshold()):
        confidence = (
            "none of the candidate's scores is below 0.5, so they may be the confidence of the "
            "predicted class; if so, give the probability of the positive one"
        ) + unless_trusted("candidate_confidence")
    return keep_raised(
        candidate_confidence=confidence,
        candidate_threshold=_shared_threshold(baseline, candidate, threshold_name),
    )


def of_baseline(own: Cautions) -> Cautions:
    """What the cautions of a baseline's own evaluator mean for a comparison with it."""
    return {
        "baseline_threshold" if kind == "threshold" else "baseline": f"for the baseline, {words}"
        for kind, words in own.items()
        if why_withheld([kind], Figures.COUNTS)
    }


def of_labels(given: GivenLabels, positive: Hashable, state: State) -> Cautions:
    if (doubt := given.doubt(positive)) is None:
        return {}
    if positive is None:
        return {"negatives": f"{doubt}; recode it{unless_trusted('negatives')}"}
    # The state has the last word, as it may hold samples from a file, which kept no values.
    assert isinstance(state, BinaryState)
    tallies = state.tallies
    if doubt == why_shifted(given.columns()):
        # Shifted predictions flag another class, so they find fewer positives than chance would.
        hits, flagged = tallies[TP].count, tallies[TP].count + tallies[FP].count
        by_chance = flagged * (hits + tallies[FN].count) / max(state.counted, 1)
        if not is_clearly_more(by_chance, hits):
            return {}
        return {"classes": f"{doubt}; give both the same names{unless_trusted('classes')}"}
    if state.counted < _FEWEST_OF_PAIR and not why_positive_is_absent(given.columns(), positive):
        return {}  # these may be the first of several classes
    is_predicted = tallies[TP].count or tallies[FP].count or not tallies[DECIDED].count
    if not state.counted or ((tallies[TP].count or tallies[FN].count) and is_predicted):
        return {}
    remedy = "name it as the labels and predictions both have it"
    return {"positive": f"{doubt}; {remedy}{unless_trusted('positive')}"}


def why_segments_are_alike(column: str, values: Collection[Hashable]) -> str:
    return (
        f"the values {listed(values, 4)} of {quoted(column)} may be spellings of one segment; "
        f"spell them alike, or keep them apart with {option('trust', 'segments')}"
    )


def why_classes_differ(
    labels: Collection[Hashable],
    outputs: Collection[Hashable],
    samples: int,
    role: str,
    cells: NumberedCells | None = None,
    *,
    are_all: bool = False,
) -> str | None:
    """Why the true classes and those of a model's `role` cannot be the same ones, if so.

    The `cells`, or that these `are_all` the classes, can show that they are numbered apart.

    >>> why_classes_differ(["cat"], [0], 1, "predictions")[:56]
    "the labels ('cat') and the predictions (0) share no clas"
    """
    true, given = (set(map(canonical_text, names)) - {NO_PREDICTION} for names in (labels, outputs))
    are_many = min(len(true), len(given)) > 1 and samples - len(true) >= _FEWEST_REPEATS
    true_numbers, numbers = (
        {n for n in map(number_of, names) if n is not None} for names in (true, given)
    )
    is_named = bool(true and given) and not true_numbers and len(numbers) == len(given)
    is_numbered = len(true_numbers) == len(true) > 0 and not numbers and len(given) > 1
    is_telling = are_many or len(numbers) > 2
    step = likely_shift(true, given, cells, are_scores=role == "scores", are_all=are_all)
    if true.isdisjoint(given) and (are_many or is_named or is_numbered):
        fault = "share no class"
    elif (are_many or (are_all and role != "scores")) and spell_one_truth_apart(true, given):
        fault = "may spell one class in two ways"
    elif is_telling and step:
        fault = f"seem to count from {min(numbers) + step} and from {min(numbers)}"
    else:
        return None
    remedy = "give both the same names"
    if not _is_library():
        remedy += (
            f" with {option('rename')}, or name the classes with {option('classes')}, "
            "in the order of any scores"
        )
    return (
        f"the labels ({listed(in_name_order(labels), 3)}) and the {role} "
        f"({listed(in_name_order(outputs), 3)}) {fault}; {remedy}{unless_trusted('classes')}"
    )


def has_low_score(state: BinaryState) -> bool:
    """Whether some score rules out that they are the confidence of the predicted class."""
    sketch = state.sketch
    return bool(sketch.outside or (sketch.count and sketch.bins()["low"][0] < 0.5))


def _can_judge_decisions(state: BinaryState) -> bool:
    flagged = state.tallies[TP].count + state.tallies[FP].count
    return bool(flagged) and state.tallies[DECIDED].count == state.sketch.count == state.counted


def _ranks_poorly(state: BinaryState) -> bool:
    """Whether positives are not most samples, and the scores barely tell them from the rest."""
    sketch = state.sketch
    return sketch.weights[1].total <= 0.6 * sketch.total and sketch.auc() < POOR_AUC


def may_be_confidence(state: BinaryState) -> bool:
    """What can be told without reading the bins."""
    return _can_judge_decisions(state) or _ranks_poorly(state)


def _looks_like_confidence(state: BinaryState, *, has_decisions: bool = True) -> bool:
    """The probability of whichever class was predicted is never below a half."""
    if state.sketch.count < _FEWEST_SCORES or has_low_score(state):
        return False
    bins = state.sketch.bins()
    if has_decisions and _can_judge_decisions(state):
        return _decisions_defy_scores(state, bins)
    return _scores_defy_labels(state, bins)


def _confidence(state: BinaryState) -> str | None:
    if not _looks_like_confidence(state):
        return None
    remedy = (
        "pass 1 - score wherever the prediction is negative"
        if _is_library()
        else f"give it as {option('confidence')}, that class as {option('prediction')}, "
        f"and the true one as {option('label')}"
    )
    return (
        "no score is below 0.5, so the score may be the confidence of the predicted class, not the "
        f"probability of the positive one; if so, {remedy}{unless_trusted('confidence')}"
    )


def _decisions_defy_scores(state: BinaryState, bins: BinTable) -> bool:
    """Whether they miss clearly fewer positives than a threshold that flags as many samples."""
    misses = state.tallies[FN].count
    unflagged = misses + state.tallies[TN].count
    below = bins["count"].cumsum(0)
    cut = int(below.sum(1).searchsorted(unflagged))
    # In the bin that the threshold falls in, the negatives may all lie below it.
    fewest_misses = max(below[cut, 1] - bins["count"][cut, 1], unflagged - below[cut, 0])
    return bool(fewest_misses > misses + math.sqrt(misses))


def _scores_defy_labels(state: BinaryState, bins: BinTable) -> bool:
    """Whether scores that fill the upper half are far too high, and barely rank the samples."""
    negatives, positives = bins["weight"].sum(0).tolist()
    if not (negatives and positives and bins["low"][0] < 0.8 < bins["high"][-1]):
        return False
    share = positives / (negatives + positives)
    mean = float(bins["weight"].sum(1) @ bins["low"]) / (negatives + positives)
    return mean - share > 0.2 and _ranks_poorly(state)


def _shared_threshold(baseline: BinaryState, candidate: BinaryState, name: str) -> str | None:
    """The baseline's threshold serves a candidate whose scores are on the same scale."""
    threshold, sketch = candidate.threshold, candidate.sketch
    is_alike = bool(sketch.outside) == bool(baseline.sketch.outside)
    is_default = isinstance(baseline.threshold, Assumed)
    may_suit = (is_alike and not is_default) or (not sketch.outside and 0 < threshold < 1)
    if may_suit or not (isinstance(threshold, Assumed) and sketch.count):
        return None
    if not candidate.follows_threshold() or (is_alike and baseline.follows_threshold()):
        return None  # its decisions were given, or the baseline's own caution covers both
    bins = sketch.bins()
    return (
        f"the candidate's scores run from {bins['low'][0]:g} to {bins['high'][-1]:g}, on another "
        f"scale than the baseline's, so the same threshold of {threshold:g} may not suit; "
        f"set {option(name)}"
    )


def _of_classes(state: MulticlassState) -> str | None:
    classes, samples = state.classes.items(), state.right.count + state.wrong.count
    true = [name for name, one in classes if one.hits.count or one.misses.count]
    cells = {(truth, prediction): cell.count for truth, prediction, cell in state.cells()}
    if state.declared:
        if not state.unlisted.count or samples < _FEWEST_REPEATS:
            return None
        if state.unlisted.count < samples:
            return _shift_past(state.declared, cells)
        return (
            f"no prediction is one of the classes ({listed(state.declared, 3)}); "
            f"give both the same names{unless_trusted('classes')}"
        )
    scored = [name for name, one in classes if one.named.count]
    predicted = [name for name, one in classes if one.hits.count or one.false_alarms.count]
    return why_classes_differ(true, scored, samples, "scores") or why_classes_differ(
        true, predicted, samples, "predictions", cells
    )


def _shift_past(declared: Collection[Hashable], cells: NumberedCells) -> str | None:
    """Predictions that are none of the classes may be the number just beyond either end."""
    numbers = [number for number in map(number_of, declared) if number is not None]
    for beyond in (min(numbers) - 1, max(numbers) + 1) if numbers else ():
        numbered = {(t, beyond if p == OTHER else p): count for (t, p), count in cells.items()}
        if step := better_shift(numbered):
            return (
                f"the labels and the predictions seem to count from {min(numbers)} and from "
                f"{min(numbers) - step}; give both the same names{unless_trusted('classes')}"
            )
    return None


def _is_library() -> bool:
    return CALLER.get() == "library"
