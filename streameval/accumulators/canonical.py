"""The one text of a value, whether it came from a program, a data frame, a log or a request."""

import re
import unicodedata
from collections.abc import Hashable
from functools import lru_cache

_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_SCIENTIFIC = re.compile(r"-?[1-9](\.[0-9]+)?[eE][+-][0-9]{1,2}")
_CASELESS = re.compile(r"true|false|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I | re.A)
_OTHER_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_UNSEEN = re.compile(
    "\\x1b\\[[0-9;]*m|[\\x00\\u200b\\ufeff]"
)  # colour codes, and marks of no width
_TRUTHS = {"true": "1", "false": "0"}
_PADDED = re.compile(r"\+?(-?)0*([0-9]+)")


def is_interval(value: object) -> bool:
    """Whether it is a bin from pandas' `cut`, whose ends are floats in a column with a blank."""
    return hasattr(value, "left") and hasattr(value, "right")


@lru_cache(4096, typed=True)
def canonical_text(value: Hashable) -> str:
    """Return the text by which a value is compared. A blank is empty.

    Booleans and UUIDs are in lower case, whole numbers have no fraction, accents are composed,
    outer spaces are dropped and inner ones are plain. All other text stays as it is.

    >>> [canonical_text(value) for value in (True, "TRUE", 1, 1.0, " 1.00", None)]
    ['true', 'true', '1', '1', '1', '']
    >>> [canonical_text(value) for value in ("007", "1.10", "DE", "1e-7", 0.0000001)]
    ['007', '1.10', 'DE', '1e-07', '1e-07']
    """
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(int(value)) if value % 1 == 0 else repr(float(value))
    if is_interval(value):
        shown = str(value)
        ends = (canonical_text(getattr(value, end)) for end in ("left", "right"))
        return f"{shown[0]}{', '.join(ends)}{shown[-1]}"
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    # `str.__str__` gives an enum's member as its value.
    text = str.__str__(value) if isinstance(value, str) else str(value)
    text = _OTHER_SPACE.sub(" ", unicodedata.normalize("NFC", text)).strip()
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if _SCIENTIFIC.fullmatch(text):
        return canonical_text(float(text))
    return text.lower() if _CASELESS.fullmatch(text) else text


def segment_text(value: Hashable) -> str:
    """Return the text by which a segment's value is compared. As in Python, `True` is 1.

    >>> [segment_text(value) for value in (True, "true", 1.0, "False", "DE")]
    ['1', '1', '1', '0', 'DE']
    """
    return _TRUTHS.get(text := canonical_text(value), text)


@lru_cache(4096, typed=True)
def loose_text(value: Hashable) -> str:
    """Return what two values have in common if they may be spellings of one class or segment.

    It is the canonical text without letter case, character width, leading zeros or unseen marks.

    >>> [loose_text(value) for value in ("Spam ", b"spam", "07", 7.0, "+1", True, "FALSE")]
    ['spam', 'spam', '7', '7', '1', '1', '0']
    """
    text = _UNSEEN.sub("", canonical_text(value))
    text = canonical_text(unicodedata.normalize("NFKC", text).casefold())
    if padded := _PADDED.fullmatch(text):
        return padded[1] + padded[2]
    return _TRUTHS.get(text, text)


def near_text(value: Hashable) -> str:
    """Return what two values have in common if it is open whether they are one.

    >>> near_text("Paris."), near_text("007"), near_text("...")
    ('paris', '7', '...')
    """
    return (text := loose_text(value)).rstrip(".") or text
