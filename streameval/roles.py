"""The roles that a column can have. Logs, request bodies and calls are all read by this table.

A role's name is its option, and its field in a request. A role that has `numbers` needs no code of
its own: it is checked on each route, and reaches the board as ``events.numbers[name]``.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal
from zlib import crc32

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.checks import MAX_WEIGHT, MIN_WEIGHT, check_weight, is_missing
from streameval.accumulators.columns import is_single
from streameval.errors import InputError, quoted

UNIT_WEIGHT = 1.0
"""The default of a call's `weight`. It is told by its identity, and needs no check."""


@dataclass(frozen=True)
class Numbers:
    """The rules for a role that has one plain number in each row.

    Attributes
    ----------
    check
        Checks the value in a call, and raises `InputError`.
    allows, limits
        Which of a log's numbers are good, where NaN is a cell without one; and the same in words.
    blank
        The number of an event that has none.
    """

    check: Callable[[object], float]
    allows: Callable[[Floats], Bools] = np.isfinite
    limits: str = "a number"
    blank: float = math.nan


@dataclass(frozen=True)
class Role:
    """What a column means.

    Attributes
    ----------
    holds
        What is in a cell.
    well_known
        The names by which a log's column is found if no option names it.
    keyword, default
        The argument of a call, if calls take it, and its value if it is left out.
    in_labels
        Whether a log of labels has it too.
    of_model
        Whether it is part of what the first model said.
    like
        For a challenger's role, the first model's role whose rules it follows.
    """

    name: str
    holds: Literal["class", "score", "number", "time", "text"]
    well_known: tuple[str, ...] = ()
    keyword: str | None = None
    default: object = None
    in_labels: bool = False
    of_model: bool = False
    like: str | None = None
    numbers: Numbers | None = None


def cluster_text(value: object) -> str:
    """Return the text by which a cluster is known. It is empty for a blank."""
    if type(value) is str and value.isalnum() and value.isascii() and len(value) > len("false"):
        return value
    if not (is_single(value) and isinstance(value, Hashable)):
        raise InputError(f"cluster must be one name or number, not {quoted(value)}")
    if is_missing(value):
        return ""
    return canonical_text(value.item() if isinstance(value, np.generic) else value)


def cluster_number(value: object) -> float:
    """Return a checksum of a cluster's name, which is all that is kept of it. A blank is NaN.

    >>> cluster_number(7) == cluster_number("7.0") != cluster_number("007")
    True
    """
    text = cluster_text(value)
    return float(crc32(text.encode(errors="backslashreplace"))) if text else math.nan


_WEIGHTS = Numbers(
    check_weight,
    lambda weights: (weights == 0) | ((weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT)),
    f"0, or between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}",
    blank=1.0,
)
_LABEL_NAMES = "label labels y y_true target truth ground_truth groundtruth actual"
_SCORE_NAMES = "score y_score prob proba probability y_prob y_pred_proba"

_TABLE = (
    Role("label", "class", tuple(_LABEL_NAMES.split()), keyword="y_true", in_labels=True),
    Role("score", "score", tuple(_SCORE_NAMES.split()), keyword="score", of_model=True),
    Role("prediction", "class", keyword="y_pred", of_model=True),
    Role("confidence", "number", of_model=True),
    Role("classes_from", "text", of_model=True),
    Role("weight", "number", keyword="weight", default=UNIT_WEIGHT, numbers=_WEIGHTS),
    Role("cluster", "text", keyword="cluster", numbers=Numbers(cluster_number)),
    Role("time", "time", ("time", "timestamp", "ts", "date"), keyword="time", in_labels=True),
    Role("id", "text", keyword="id", in_labels=True),
    Role("by", "text"),
    Role("feature", "text", keyword="features"),
    Role("challenger", "score", keyword="challenger", like="score"),
    Role("challenger_prediction", "class", keyword="challenger_pred", like="prediction"),
)

ROLES = {role.name: role for role in _TABLE}
MODEL_ROLES = tuple(role.name for role in _TABLE if role.of_model)
NUMBER_ROLES = {role.name: role.numbers for role in _TABLE if role.numbers}
CHALLENGER_ROLES = {role.name: role.like for role in _TABLE if role.like}
