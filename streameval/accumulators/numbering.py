"""Whether a model numbers the classes from another start than the labels do."""

import math
import re
from collections.abc import Collection, Hashable, Mapping

from streameval.accumulators.canonical import canonical_text

NumberedCells = Mapping[tuple[Hashable, Hashable], int]
"""How many samples have each label and prediction."""

_NUMBER = re.compile(r"-?[0-9]{1,18}")
_FEWEST_AGREEING = 5  # samples


def number_of(name: Hashable) -> int | None:
    return int(text) if _NUMBER.fullmatch(text := canonical_text(name)) else None


def shifts_between(labels: Collection[Hashable], outputs: Collection[Hashable]) -> list[int]:
    """The steps of one that make a label of every output, if some output is no label as it is.

    >>> shifts_between([1, 2, 3], [0, 1]), shifts_between([0, 1], [1, 2]), shifts_between([1], [1])
    ([1], [-1], [])
    """
    true, given = _numbers(labels), _numbers(outputs)
    if len(given) < 2 or given <= true:
        return []
    return [step for step in (1, -1) if {number + step for number in given} <= true]


def is_clearly_more(count: float, other: float) -> bool:
    return count >= 1 and count > other + 2 * math.sqrt(other)


def better_shift(cells: NumberedCells) -> int | None:
    """The step that makes the predictions agree clearly better with the labels, if any.

    If it would leave some prediction without a label, it must make most of the samples agree.
    """
    labels, outputs = {label for label, _ in cells}, {output for _, output in cells}
    if _numbers(outputs) <= _numbers(labels):
        return None
    agreeing = dict.fromkeys((0, 1, -1), 0)
    for (label, output), count in cells.items():
        true, given = number_of(label), number_of(output)
        if true is not None and given is not None and true - given in agreeing:
            agreeing[true - given] += count
    most = max(sum(cells.values()) // 2 + 1, _FEWEST_AGREEING)
    steps = [*shifts_between(labels, outputs), *(s for s in (1, -1) if agreeing[s] >= most)]
    return next((step for step in steps if is_clearly_more(agreeing[step], agreeing[0])), None)


def likely_shift(
    labels: Collection[Hashable],
    outputs: Collection[Hashable],
    cells: NumberedCells | None,
    *,
    are_scores: bool,
    are_all: bool,
) -> int | None:
    """The step from a model's numbers to the labels', if they seem to start apart.

    The `cells` settle it where they can. The classes alone do if they `are_all` that will come,
    except for a prediction below the labels, which may stand for none of them.

    >>> likely_shift([1, 2], [0, 1, 2], None, are_scores=True, are_all=True)
    1
    >>> likely_shift([1, 2], [0, 1, 2], None, are_scores=True, are_all=False)
    """
    true, given = _numbers(labels), _numbers(outputs)
    if are_scores:
        if 0 in given and true == {number + 1 for number in given}:
            return 1
        lacks_first = given == {*range(len(outputs))} and 0 not in true
        if are_all and lacks_first and len(true) == len(labels) > 1:
            return 1
    elif are_all and len(true) > 1 and given == {number + 1 for number in true}:
        return -1
    return better_shift(cells) if cells else None


def _numbers(names: Collection[Hashable]) -> set[int]:
    return {number for number in map(number_of, names) if number is not None}
