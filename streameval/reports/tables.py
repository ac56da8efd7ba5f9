"""Tables of text, and how the numbers in them are spelled."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streameval.metrics.names import report_keys
from streameval.metrics.ranking import Bounds

Data = dict[str, Any]

HEADLINES = {
    "binary": ("prevalence", "precision", "recall", "f1", "roc_auc", "average_precision"),
    "multiclass": ("accuracy", "precision_macro", "recall_macro", "f1_macro", "roc_auc_macro"),
    "multilabel": ("accuracy", "hamming_loss", "f1_micro", "f1_macro", "roc_auc_macro"),
}
"""The metrics that stand for a class, a segment or a period."""

CELLS = ("tp", "fp", "fn", "tn")
ANSWERS = {None: "-", True: "yes", False: "NO"}


@dataclass(frozen=True)
class Table:
    """`align` has "<" or ">" for each column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str

    @classmethod
    def of_numbers(cls, header: Sequence[str], rows: Sequence[Sequence[str]]) -> "Table":
        """Each row has a name, and then numbers."""
        return cls(header, rows, "<" + ">" * (len(header) - 1))


TextBlock = Table | list[str]
"""A table, or a paragraph of lines."""


def headlines(task: str, keys: Iterable[str]) -> list[str]:
    """The task's `HEADLINES`, and those of a report's keys that it holds on request."""
    usual = report_keys(task)
    return [*HEADLINES[task], *(key for key in keys if key not in usual)]


def number(value: float | None) -> str:
    """Four decimals, or more where those would round to 0 or 1.

    >>> number(0.5), number(0.00002), number(0.999987), number(None)
    ('0.5000', '2.0e-05', '0.999987', '-')
    """
    if value is None or not math.isfinite(value):
        return "-"
    if 0 < abs(value) < 5e-5:
        return f"{value:.1e}"
    return f"{min(value, 0.999999):.6f}" if 0.99995 <= value < 1 else f"{value:.4f}"


def percentage(share: float) -> str:
    """One decimal, which never rounds a part to none or to all.

    >>> percentage(0.5), percentage(0.99999), percentage(1)
    ('50.0%', '99.9%', '100.0%')
    """
    if math.isnan(share):
        return "-"
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def amount(weight: float) -> str:
    """A count, or a sum of weights to six digits or to a whole number, whichever has more.

    >>> amount(1234), amount(1234.56789), amount(999_999.7), amount(1_234_567.8), amount(1e30)
    ('1,234', '1,234.57', '1,000,000', '1,234,568', '1e+30')
    """
    if isinstance(weight, int):
        return f"{weight:,}"
    return f"{weight:,.0f}" if 1e5 <= weight < 1e15 else f"{weight:,.6g}"


def roughly(seconds: float) -> str:
    """
    >>> roughly(0.2), roughly(119), roughly(9000), roughly(400_000)
    ('0 s', '119 s', '2 h', '4 d')
    """
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{seconds // size:,.0f} {unit}"


def signed(value: float) -> str:
    """
    >>> signed(0.25), signed(-0.00002), signed(-0.0), signed(math.nan)
    ('+0.2500', '-2.0e-05', '0.0000', '-')
    """
    return f"+{number(value)}" if 0 < value < math.inf else number(value + 0.0)


def span(interval: Bounds, spell: Callable[[float], str] = number) -> str:
    """An interval in words, which are none if it is undefined."""
    low, high = interval
    return f"{spell(low)} to {spell(high)}" if math.isfinite(low) else ""


def backlog(source: Data) -> str:
    return "" if source["backlog"] is None else f"{source['backlog']:,} {source['unit']}"
