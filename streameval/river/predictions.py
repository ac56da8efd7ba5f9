"""What river passes as `y_pred`, in the evaluators' terms.

It may be a label, a score or a dict of probabilities; or, from a model that has yet to learn, None
or an empty dict.
"""

from collections.abc import Hashable, Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from streameval.accumulators.binary_values import truth_of
from streameval.accumulators.canonical import loose_text
from streameval.accumulators.checks import check_name, check_score
from streameval.accumulators.columns import is_single
from streameval.accumulators.given_labels import NO_PREDICTION
from streameval.accumulators.matrices import named_columns
from streameval.accumulators.spellings import is_letter
from streameval.accumulators.tensors import from_tensor, scalar_of
from streameval.errors import InputError, listed, quoted

_MAPPINGS = (dict, Mapping)  # the first is the quick test
_KINDS = {bool: "b", int: "i", float: "f", np.float64: "f", str: "U"}


def is_absent(y_pred: object) -> bool:
    return y_pred is None or (isinstance(y_pred, _MAPPINGS) and not y_pred)


def label_of(y_pred: object) -> Hashable:
    if is_absent(y_pred):
        return NO_PREDICTION
    try:
        return check_name(y_pred, "y_pred")
    except InputError:
        raise InputError(
            f"y_pred is {quoted(y_pred)}, which is no label; "
            "this metric takes a predicted class, as from predict_one"
        ) from None


def positive_score(y_pred: object, pos_val: Hashable) -> float:
    """The score of the positive class. A predicted label scores 1 if it is that class, else 0."""
    if isinstance(y_pred, _MAPPINGS):
        if is_of_another_kind(pos_val, y_pred):
            raise InputError(
                f"the classes are {listed(y_pred)}, so pos_val cannot be {quoted(pos_val)}; "
                "name the positive one"
            )
        return check_score(score_of(pos_val, y_pred))
    if _is_label(y_pred := scalar_of(y_pred), pos_val):
        return float(_is_spelling(check_name(y_pred, "y_pred"), pos_val))
    return check_score(y_pred)


def score_of(name: Hashable, scores: Mapping[Hashable, object]) -> object:
    """0 for a class that is left out. Its key may be another spelling, or a tensor."""
    return scores[name] if name in scores else next(map(scores.get, _keys_of(name, scores)), 0.0)


def is_of_another_kind(name: Hashable, scores: Mapping[Hashable, object]) -> bool:
    """A model leaves out a class that it has yet to see, but does not mix text with numbers."""
    if name in scores or any(
        isinstance(key, str | bytes) == isinstance(name, str) for key in scores
    ):
        return False
    return not _keys_of(name, scores)


def _keys_of(name: Hashable, scores: Mapping[Hashable, object]) -> list[Hashable]:
    return [key for key in scores if _is_spelling(scalar_of(key), name)]


def _is_spelling(given: Hashable, name: Hashable) -> bool:
    return given == name or (
        (not is_letter(name) or truth_of(name) is not None)
        and loose_text(given) == loose_text(name)
    )


def _is_label(y_pred: object, pos_val: Hashable) -> bool:
    """It goes by type. Where 1 is positive, a whole number ranks alike as label and as score."""
    if isinstance(y_pred, bool | np.bool_):
        return True
    if isinstance(y_pred, Integral):
        return isinstance(pos_val, int) and pos_val != 1
    return isinstance(y_pred, type(pos_val) | bytes)


def class_scores(y_pred: object) -> Mapping[Hashable, object]:
    """A score for each class. A predicted label scores 1."""
    if isinstance(y_pred, _MAPPINGS):
        return dict(y_pred)  # the evaluator is fastest on a plain one, and ensembles pass a Counter
    try:
        return {check_name(y_pred, "y_pred"): 1.0}
    except InputError:
        raise InputError(
            f"y_pred is {quoted(y_pred)}, but this metric takes a dict of scores by class, "
            "as from predict_proba_one"
        ) from None


def require_probabilities(scores: Iterable[object]) -> None:
    """A loss is undefined otherwise, and at 0.0 the broken model would look best."""
    for score in scores:
        if not 0 <= check_score(score) <= 1:
            raise InputError(f"a loss needs probabilities from 0 to 1, not {quoted(score)}")


def holds_only(column: object, kinds: str) -> bool:
    """Whether a column has only values of these kinds, in numpy's letters, and so no None."""
    if isinstance(column, list):
        return all(_KINDS.get(kind, "O") in kinds for kind in set(map(type, column)))
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def plain_column(y_pred: object, kinds: str) -> object:
    """`y_pred` in a form that can be read twice, and that `holds_only` can judge."""
    y_pred = from_tensor(y_pred)
    is_ready = holds_only(y_pred, kinds) or named_columns(y_pred) is not None
    return y_pred if is_ready else entries_of(y_pred, "y_pred")


def entries_of(column: Any, role: str) -> list[object]:
    """A column as Python values, or a data frame as a dict for each row."""
    if (by_name := named_columns(column)) is not None:
        rows = zip(*(entries_of(part, role) for part in by_name.values()), strict=True)
        return [dict(zip(by_name, row, strict=True)) for row in rows]
    if is_single(column) or isinstance(column, Set):
        raise InputError(f"{role} must have an entry for each sample, not be {quoted(column)}")
    for method in ("to_pylist", "to_list"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(from_tensor(column))
