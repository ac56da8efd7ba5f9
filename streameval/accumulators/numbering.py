"""Whether a model numbers the classes from another start than the labels do."""

import math
import re
from collections.abc import Collection, Hashable, Mapping

from streameval.accumulators.canonical import canonical_text

NumberedCells = Mapping[tuple[Hashable, Hashable], int]
"""How many samples have each label and prediction."""

_NUMBER = re.compile(r"-?[0-9]{1,18}")


def number_of(name: Hashable) -> int | None:
    return int(text) if _NUMBER.fullmatch(text := canonical_text(name)) else None


def shifts_between(labels: Collection[Hashable], outputs: Collection[Hashable]) -> list[int]:
    """The steps of one that make a label of every output, if some output is no label as it is.

    >>> shifts_between([1, 2, 3], [0, 1]), shifts_between([0, 1], [1, 2]), shifts_between([1], [1])
    ([1], [-1], [])
    """
    true, given = (
        {number for number in map(number_of, names) if number is not None}
        for names in (labels, outputs)
    )
    if len(given) < 2 or given <= true:
        return []
    return [step for step in (1, -1) if {number + step for number in given} <= true]


def is_clearly_more(count: float, other: float) -> bool:
    return count >= 1 and count > other + 2 * math.sqrt(other)


def better_shift(cells: NumberedCells) -> int | None:
    """The step that makes the predictions agree clearly better with the labels, if any."""
    steps = shifts_between({label for label, _ in cells}, {output for _, output in cells})
    agreeing = dict.fromkeys((0, *steps), 0)
    for (label, output), count in cells.items() if steps else ():
        true, given = number_of(label), number_of(output)
        if true is not None and given is not None and true - given in agreeing:
            agreeing[true - given] += count
    return next((step for step in steps if is_clearly_more(agreeing[step], agreeing[0])), None)
