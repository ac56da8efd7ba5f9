"""Rows at either end of a multiclass log that may be no samples, such as types or totals."""

from collections import Counter

import numpy as np

from streameval.errors import listed, option
from streameval.logs.values.batch import CodedText

Row = tuple[str | None, ...]

_HEAD_ROWS = 2
_COMMON = 3  # rows of a class, below which a lone one is no surprise


class EndRows:
    """Such a row has nothing in common with the others, in a log whose classes are all common."""

    def __init__(self) -> None:
        self._counts: list[Counter[str | None]] = [Counter(), Counter()]
        self._head: list[Row] = []
        self._tail: list[Row] = []

    def note(self, labels: CodedText, predictions: CodedText) -> None:
        columns, size = (labels, predictions), len(labels.codes)
        for counts, column in zip(self._counts, columns, strict=True):
            counts.update(dict(zip(column.names, np.bincount(column.codes).tolist(), strict=False)))
        places = [*range(min(size, _HEAD_ROWS)), size - 1] if size else []
        rows = [tuple(column.names[column.codes[at]] for column in columns) for at in places]
        self._extend(rows[:-1], rows[-1:])

    def absorb(self, later: "EndRows") -> None:
        for counts, more in zip(self._counts, later._counts, strict=True):
            counts.update(more)
        self._extend(later._head, later._tail)

    def odd_rows(self) -> list[Row]:
        labels, predictions = self._counts
        odd = [
            row
            for row in self._head + self._tail
            if row[0]
            and all(labels[name] + predictions[name] == row.count(name) for name in row if name)
        ]
        others = [n for name, n in labels.items() if name and all(name != row[0] for row in odd)]
        return odd if others and min(others) >= _COMMON else []

    def why_no_samples(self) -> str | None:
        if not (odd := self.odd_rows()):
            return None
        names = listed([row[0] for row in odd])
        return f"no other row has the classes of the first or last rows, labelled {names}"

    def _extend(self, head: list[Row], tail: list[Row]) -> None:
        self._head, self._tail = (self._head + head)[:_HEAD_ROWS], tail or self._tail


def odd_ends(labels: CodedText, predictions: CodedText) -> dict[int, str]:
    """The places of such rows in one table, each with its label."""
    ends = EndRows()
    ends.note(labels, predictions)
    odd = (label for label, _ in ends.odd_rows() if label)
    return {int((labels.codes == labels.names.index(label)).argmax()): label for label in odd}


def why_odd() -> str:
    return (
        "no other row has these classes, so this may be a second header or a row of totals; "
        f"remove it, or name the classes with {option('classes')}"
    )
