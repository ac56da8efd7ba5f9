"""Read numbers as people write them: with a decimal comma, grouped thousands or a percent sign."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Floats
from streameval.logs.values import compute as pc
from streameval.logs.values.arrays import (
    distinct,
    is_number,
    matches,
    may_contain,
    select,
    to_numpy,
    to_text,
)

_PLAIN = r"[+-]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WITH_MARK = {mark: re.compile(_PLAIN.format(re.escape(mark))) for mark in ".,"}
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+(?:\.[0-9]+)?"),
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+(?:,[0-9]+)?"),
}


def read_numbers(array: pa.Array, decimal: str | None) -> Floats:
    """The number in each cell, or NaN where there is none."""
    if is_number(array.type):
        return to_numpy(array, np.float64, np.nan)
    text = to_text(array)
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return to_numpy(text, np.float64, np.nan)
    easy = text
    if pc.any(pc.ends_with(text, "%")).as_py():
        easy = pc.replace_substring_regex(text, " ?%$", "e-2")
    plain = matches(easy, _WITH_MARK[decimal or "."].pattern)
    easy = select(easy, plain)
    if decimal == ",":
        easy = pc.replace_substring(easy, ",", ".")
    codes, others = distinct(select(text, ~plain))
    numbers = np.empty(len(text))
    numbers[plain] = to_numpy(easy, np.float64, np.nan)
    numbers[~plain] = np.array([read_number(other, decimal) for other in others])[codes]
    return numbers


def read_number(text: str, decimal: str | None = None) -> float:
    """The number that the text spells, or NaN. `decimal` settles what ``1,234`` means.

    >>> read_number("0,25"), read_number("91 %"), read_number("1,234"), read_number("1,234", ".")
    (0.25, 0.91, nan, 1234.0)
    """
    readings = _readings(text)
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if decimal is None and "," in text:
        return math.nan
    return readings.get(decimal or ".", math.nan)


def decimal_mark(columns: Iterable[pa.Array], known: str | None = None) -> str | None:
    """The decimal mark that these columns of text prove, if they and any `known` one agree."""
    proven = set(known or ())
    for texts in columns:
        for mark in ".,":
            if not len(texts):
                break
            # Most have no other mark, so they can prove only this one, and once is enough.
            alike = matches(texts, rf"-?\d*(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?")
            if mark not in proven and may_contain(texts, mark.encode()):
                cells = (texts[row].as_py() for row in np.flatnonzero(alike))
                if any(proves(cell, mark) for cell in cells):
                    proven.add(mark)
            texts = texts[:0] if alike.all() else select(texts, ~alike)
        for readings in map(_readings, texts.to_pylist()):
            if len(readings) == 1:
                proven.update(readings)
    return proven.pop() if len(proven) == 1 else None


def proves(text: str, mark: str) -> bool:
    """Whether the text is a number only with this decimal mark."""
    return mark in text and [*_readings(text)] == [mark]


def is_ambiguous(text: str) -> bool:
    """Whether the text is one number with a decimal point and another with a decimal comma."""
    return len(set(_readings(text).values())) > 1


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that gives one."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    digits = text.removesuffix("%").rstrip()
    readings = {}
    for mark, other in (".,", ",."):
        if _WITH_MARK[mark].fullmatch(digits):
            plain = digits.replace(mark, ".")
        elif _GROUPED[mark].fullmatch(digits):
            plain = re.sub(f"[{other}' ]", "", digits).replace(mark, ".")
        else:
            continue
        readings[mark] = float(plain) if digits == text else _percent(plain)
    return readings


def _percent(digits: str) -> float:
    # Moving the point gives the float of 0.407 for 40.7%; a division is one bit off.
    return float(digits) / 100 if "e" in digits.lower() else float(f"{digits}e-2")
