"""Which values of labels and predictions make a binary pair, in a log or in a program.

Without a named positive class, each value must be a way to say true or false. Words and digits mix
freely. A letter may be an initial, as in T for tumour and N for normal, so a column that has one
keeps to that letter's pair. Outlier detectors give -1 to what they flag, so -1 goes only with 1.
"""

from collections.abc import Collection, Hashable, Mapping

from streameval.accumulators.canonical import canonical_text, loose_text
from streameval.accumulators.numbering import shifts_between
from streameval.errors import listed, quoted

Columns = Mapping[str, Collection[Hashable]]
"""The distinct values of each column of labels or predictions, without blanks."""

_TRUTHS = {
    **dict.fromkeys(("1", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "-1", "f", "no", "n"), False),
}
_LETTERS_AND_WORDS = (({"y", "n"}, {"yes", "no"}), ({"t", "f"}, {"true", "false"}))


def truth_of(value: Hashable) -> bool | None:
    """Return whether a value says true or false, or None if it says neither.

    >>> [truth_of(value) for value in ("Yes", 1.0, "TRUE", -1, "f", "spam")]
    [True, True, True, False, False, None]
    """
    return _TRUTHS.get(loose_text(value))


def why_meaning_is_open(columns: Columns) -> str | None:
    """Return why values that each say true or false do not make a pair, or None if they do.

    The caller adds the remedy, which is to name the positive class.

    >>> why_meaning_is_open({"label": ["yes", "no"], "pred": [1, 0]})
    >>> why_meaning_is_open({"label": [0, 1], "pred": [1, -1]})
    "'pred' has -1 and 'label' has 0, so -1 may mean an outlier or no label"
    >>> why_meaning_is_open({"label": ["F", "N"]})
    "'label' has 'F', 'N', which are not one pair of true and false"
    """
    minus, stranger = None, None
    for column, values in columns.items():
        texts = {canonical_text(value).casefold() for value in values}
        for letters, words in _LETTERS_AND_WORDS:
            if texts & letters and not texts <= letters | words:
                shown = listed(sorted(values, key=str))
                return f"{quoted(column)} has {shown}, which are not one pair of true and false"
        for value in values:
            if loose_text(value) == "-1":
                minus = minus or f"{quoted(column)} has {quoted(value)}"
            elif loose_text(value) != "1":
                stranger = stranger or f"{quoted(column)} has {quoted(value)}"
    if minus and stranger:
        return f"{minus} and {stranger}, so -1 may mean an outlier or no label"
    return None


def why_shifted(columns: Columns) -> str | None:
    """Return why labels and predictions may be numbered from different starts, or None.

    >>> why_shifted({"y_true": [1, 2], "y_pred": [0, 1]})
    'the labels (1, 2) and the predictions (0, 1) seem to be numbered from different starts'
    """
    labels, predictions = (sorted(columns.get(role, ()), key=str) for role in ("y_true", "y_pred"))
    if not shifts_between(labels, predictions):
        return None
    return (
        f"the labels ({listed(labels, 3)}) and the predictions ({listed(predictions, 3)}) "
        "seem to be numbered from different starts"
    )


def why_positive_is_absent(columns: Columns, positive: Hashable) -> str | None:
    """Return why some column cannot be using `positive` for the positive class, or None.

    That is a column with none of the values that occur beside `positive` in another. One value
    alone is what a stream with rare positives starts with, unless another column has both classes.

    >>> why_positive_is_absent({"label": ["ham"]}, "spam")
    >>> why_positive_is_absent({"label": ["spam", "ham"], "pred": [0, 1]}, "spam")
    "the positive class 'spam' never occurs in 'pred', which has 0, 1"
    """
    keys = {column: set(map(loose_text, values)) for column, values in columns.items()}
    vouched = {key for seen in keys.values() if loose_text(positive) in seen for key in seen}
    for column, seen in keys.items():
        if vouched.isdisjoint(seen) and len(seen) + (len(vouched) > 1) > 1:
            return _never_occurs(positive, column, columns)
    return None


def why_pairs_differ(columns: Columns, positive: Hashable) -> str | None:
    """Return why two columns that share a value may still be two codings, or None.

    >>> why_pairs_differ({"y_true": [0, 1], "y_pred": [1, -1]}, -1)
    "the positive class -1 never occurs in 'y_true', which has 0, 1"
    """
    keys = {column: set(map(loose_text, values)) for column, values in columns.items()}
    lacking = [column for column, seen in keys.items() if loose_text(positive) not in seen]
    if len(lacking) != 1 or [len(seen) for seen in keys.values()] != [2, 2]:
        return None
    return _never_occurs(positive, lacking[0], columns)


def _never_occurs(positive: Hashable, column: str, columns: Columns) -> str:
    return (
        f"the positive class {quoted(positive)} never occurs in {quoted(column)}, "
        f"which has {listed(sorted(columns[column], key=str), 10)}"
    )


def spell_one_truth_apart(labels: set[str], predictions: set[str]) -> bool:
    """Whether two columns of true and false each have their own way to say one, as 0 and -1."""
    if any(truth_of(key) is None for key in labels | predictions):
        return False
    own, theirs = (
        set(map(truth_of, keys)) for keys in (labels - predictions, predictions - labels)
    )
    return max(len(labels), len(predictions)) <= 2 and not own.isdisjoint(theirs)
