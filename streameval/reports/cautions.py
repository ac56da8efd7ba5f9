"""Signs that input was misread, each with its remedy in the caller's terms.

They are worked out when a report is asked for, and each is worded as a warning. The limits keep
chance in a small or lopsided log from raising one.
"""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress

from streameval.accumulators.binary import DECIDED, FN, FP, TN, TP, BinaryState
from streameval.accumulators.bins import BinTable
from streameval.accumulators.given_labels import GivenLabels, Meanings
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.multilabel import MultilabelState
from streameval.accumulators.name_order import in_name_order
from streameval.accumulators.state import State
from streameval.errors import CALLER, listed, option, quoted
from streameval.metrics.ranking import Ranking, roc_auc
from streameval.reports.report import Report

Cautions = dict[str, str]
"""The words of each, by its kind."""

_DEFAULT_THRESHOLD = 0.5
_FEWEST_SCORES = 10
_FEWEST_REPEATS = 5  # samples beyond the first of each class


def add_cautions(report: Report, cautions: Cautions) -> None:
    """They stand before the other notes."""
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


def of_state(state: State) -> Cautions:
    if isinstance(state, BinaryState):
        return keep_raised(confidence=_confidence(state), threshold=_threshold([state]))
    if isinstance(state, MultilabelState):
        return keep_raised(threshold=_threshold(state.labels.values()))
    assert isinstance(state, MulticlassState)
    return keep_raised(classes=_no_shared_class(state))


def of_candidate(baseline: BinaryState, candidate: BinaryState, threshold_name: str) -> Cautions:
    """For two models on the same cases. `threshold_name` is the option for the candidate's."""
    confidence = None
    if _looks_like_confidence(candidate, has_decisions=not candidate.follows_threshold()):
        confidence = (
            "none of the candidate's scores is below 0.5, so they may be the confidence of the "
            "predicted class; if so, give the probability of the positive one"
        )
    return keep_raised(
        candidate_confidence=confidence,
        candidate_threshold=_shared_threshold(baseline, candidate, threshold_name),
    )


def of_labels(given: GivenLabels, positive: Hashable, state: State) -> Cautions:
    columns = given.columns()
    if positive is None:
        mixed = [column for column, seen in columns.items() if 0 in seen and -1 in seen]
        return keep_raised(negatives=both_negatives(mixed[0]) if mixed else None)
    assert isinstance(state, BinaryState)
    misspelled = _positive_misspelled(columns, positive)
    return keep_raised(positive=misspelled or _positive_absent(columns, positive, state))


def of_segments(by: Sequence[str], keys: Collection[Sequence[Hashable]]) -> Cautions:
    for place, column in enumerate(by):
        spellings: defaultdict[str, set[str]] = defaultdict(set)
        for key in keys:
            if isinstance(value := key[place], str):
                spellings[_folded(value)].add(value)
        if alike := sorted(sorted(values) for values in spellings.values() if len(values) > 1):
            more = ", and so are others like them" if len(alike) > 1 else ""
            return keep_raised(
                segments=f"the values {listed(alike[0], 4)} of {quoted(column)} differ only in "
                f"case or character width, but are separate segments{more}; "
                "if they mean the same, spell them alike"
            )
    return {}


def both_negatives(column: str) -> str:
    return (
        f"{quoted(column)} has both 0 and -1, and both count as negative; "
        f"if either means no label, leave those {'samples out' if _is_library() else 'cells blank'}"
    )


def never_occurs(positive: Hashable, column: str, values: Iterable[Hashable]) -> str:
    where = quoted(column) if _is_library() else f"column {quoted(column)}"
    return (
        f"{_positive(positive)} never occurs in {where}, which has "
        f"{listed(in_name_order(values), 10)}; give it as the labels and predictions both have it"
    )


def _looks_like_confidence(state: BinaryState, *, has_decisions: bool = True) -> bool:
    """The probability of whichever class was predicted is never below a half."""
    sketch = state.sketch
    if sketch.count < _FEWEST_SCORES or sketch.outside:
        return False
    bins, decided = sketch.bins(), state.tallies[DECIDED].count
    if bins["low"][0] < 0.5:
        return False
    flagged = state.tallies[TP].count + state.tallies[FP].count
    if has_decisions and flagged and decided == sketch.count == state.counted:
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
        f"probability of the positive one; if so, {remedy}"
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
    return share <= 0.6 and mean - share > 0.2 and roc_auc(Ranking(state.sketch)) < 0.6


def _threshold(states: Iterable[BinaryState]) -> str | None:
    ranges = [
        state.sketch.bins()[[0, -1]]
        for state in states
        if state.threshold == _DEFAULT_THRESHOLD and state.tallies[DECIDED].count < state.counted
        if state.sketch.outside
    ]
    if not ranges:
        return None
    low, high = min(ends["low"][0] for ends in ranges), max(ends["high"][1] for ends in ranges)
    return (
        f"the scores run from {low:g} to {high:g}, outside [0, 1], "
        f"so the default threshold of 0.5 may not suit; set {option('threshold')}"
    )


def _shared_threshold(baseline: BinaryState, candidate: BinaryState, name: str) -> str | None:
    threshold, sketch = candidate.threshold, candidate.sketch
    is_shared = threshold == baseline.threshold and candidate.follows_threshold()
    is_alike = bool(sketch.outside) == bool(baseline.sketch.outside)
    may_suit = not sketch.outside and 0 < threshold < 1
    if is_alike or may_suit or not (is_shared and sketch.count):
        return None
    bins = sketch.bins()
    return (
        f"the candidate's scores run from {bins['low'][0]:g} to {bins['high'][-1]:g}, on another "
        f"scale than the baseline's, so the same threshold of {threshold:g} may not suit; "
        f"set {option(name)}"
    )


def _no_shared_class(state: MulticlassState) -> str | None:
    classes = state.classes.items()
    true = {name for name, one in classes if one.hits.count or one.misses.count}
    samples = state.right.count + state.wrong.count
    if state.declared or len(true) < 2 or samples - len(true) < _FEWEST_REPEATS:
        return None
    outputs = {
        "scores": {name for name, one in classes if one.named.count},
        "predictions": {name for name, one in classes if one.hits.count or one.false_alarms.count},
    }
    for role, names in outputs.items():
        if len(names) > 1 and true.isdisjoint(names):
            remedy = (
                "give both the same names, of the same type"
                if _is_library()
                else f"give them the same names with {option('rename')}"
            )
            return (
                f"the labels ({listed(in_name_order(true), 3)}) and the {role} "
                f"({listed(in_name_order(names), 3)}) share no class; {remedy}"
            )
    return None


def _positive_misspelled(columns: dict[str, Meanings], positive: Hashable) -> str | None:
    wanted = _loosely(positive)
    for column, seen in columns.items():
        for value in in_name_order(value for value in seen if not seen[value]):
            if _loosely(value) == wanted:
                return (
                    f"{quoted(column)} has {quoted(value)}, which counts as negative because it "
                    f"does not equal {_positive(positive)}; "
                    "if they mean the same, give both one spelling and type"
                )
    return None


def _positive_absent(
    columns: dict[str, Meanings], positive: Hashable, state: BinaryState
) -> str | None:
    """One value alone is what a log with rare positives starts with, unless it is a stranger."""
    # The state has the last word, as it may hold samples from a file, which kept no values.
    tallies = state.tallies
    is_predicted = tallies[TP].count or tallies[FP].count or not tallies[DECIDED].count
    if not state.counted or ((tallies[TP].count or tallies[FN].count) and is_predicted):
        return None
    vouched = {value for seen in columns.values() if any(seen.values()) for value in seen}
    for column, seen in columns.items():
        if vouched.isdisjoint(seen) and len(seen) + (len(vouched) > 1) > 1:
            return never_occurs(positive, column, seen)
    return None


def _loosely(label: Hashable) -> str | float:
    """
    >>> {_loosely(label) for label in (True, 1, "True", " 1.0")}
    {1.0}
    """
    text = _folded(str(label))
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text, text))
    return text


def _positive(value: Hashable) -> str:
    return option("positive", quoted(value) if CALLER.get() == "command" else value)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _is_library() -> bool:
    return CALLER.get() == "library"
