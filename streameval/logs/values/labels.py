"""What the text of a label means. Each function raises ValueError with the reason to refuse it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from streameval.accumulators.binary_values import truth_of
from streameval.accumulators.canonical import loose_text
from streameval.errors import listed, option
from streameval.logs.settings import ALL_OTHERS, Renames
from streameval.logs.values.columns import folded

ONE_RECORD_A_ROW = "a log has a record for each row, as pandas writes with orient='records'"

MISSING = frozenset({"", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", r"\n"})
_FLOAT = re.compile(r"[+-]?(?:(?:\d+[.,]\d*|[.,]\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]\d+)|\+\d+")
_COLLECTION = re.compile(r"""[\[{] *["']|\[[\d., ]*\]$""")
_SHEET_ERROR = re.compile(r"#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_RULED_LINE = re.compile(r":?[-=]{3,}:?|:-+:?|-+:")
_UNKNOWN_TO_WEKA = re.compile(r"\d+:\?")


class UnknownClassError(ValueError):
    """The text may well name a class, but not one that is known."""


def tidy(text: str) -> str:
    """Text without stray spaces, with accents in their composed form."""
    return unicodedata.normalize("NFC", text).strip()


def is_missing(text: str) -> bool:
    """Whether the text is a way to say "no value"."""
    return (key := folded(text)) in MISSING or bool(_UNKNOWN_TO_WEKA.fullmatch(key))


def is_truth(text: str) -> bool:
    """Whether the text is a way to say true or false."""
    return truth_of(class_name(text)) is not None


def renamed(text: str, renames: Renames) -> str:
    """The new name of the class that the text spells, or else the text."""
    if not renames:
        return text
    new = _new_names(renames)
    return new.get(class_name(text), new.get(class_key(text), text))


@lru_cache(maxsize=8)
def _new_names(renames: Renames) -> dict[str, str]:
    new = {class_name(old): name for old, name in renames}
    return {spelling: new[old] for spelling, old in class_lookup(list(new)).items()}


def class_name(text: str) -> str:
    """A class as it is named in a report: 1.0 is the class 1."""
    text = tidy(text)
    if _FLOAT.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text


def class_key(text: str) -> str:
    """What two spellings of one class have in common."""
    return loose_text(class_name(text))


def read_truth(text: str, positive: str | None, negative: Sequence[str] = ()) -> bool | None:
    """Whether a label is of the positive class; None if it is no label."""
    key = class_key(text)
    if positive is not None and key == class_key(positive):
        return True
    if key in map(class_key, negative):
        return False
    if is_missing(key) or (positive is None and key == "none"):
        return None
    _refuse_non_class(class_name(text), "")
    truth = truth_of(key) if positive is None else False
    if truth is None:
        raise UnknownClassError(
            f"is not true/false, yes/no or 1/0: name the positive class with {option('positive')}"
        )
    if not truth and negative and ALL_OTHERS not in negative:
        raise ValueError(f"is neither positive nor among the values of {option('negative')}")
    return truth


def class_lookup(classes: Sequence[str]) -> dict[str, str]:
    """Each class under its own name and, where no other class shares it, under its key."""
    by_key: dict[str, list[str]] = {}
    for name in classes:
        by_key.setdefault(class_key(name), []).append(name)
    lookup = {key: names[0] for key, names in by_key.items() if len(names) == 1}
    return lookup | {name: name for name in classes}


def read_class(text: str, lookup: Mapping[str, str], closed: bool) -> str | None:
    """The class that a label names; None if it is no label. `closed` allows only known ones."""
    name = class_name(text)
    if name in lookup:
        return lookup[name]
    if is_missing(name):
        return None
    _refuse_non_class(name, f", and {option('classes')} names classes such as 401.9")
    if not closed:
        return name
    if (key := class_key(name)) not in lookup:
        classes = listed(list(dict.fromkeys(lookup.values())), 10)
        raise UnknownClassError(
            f"is not one of the classes {classes}; {option('classes')} names them"
        )
    return lookup[key]


def _refuse_non_class(name: str, if_meant: str) -> None:
    if _FLOAT.fullmatch(name):
        raise ValueError(
            f"is a fraction, not a class; a probability goes under {option('score')}{if_meant}"
        )
    if _COLLECTION.match(name):
        raise ValueError(f"is a list or an object, not one class; {ONE_RECORD_A_ROW}")
    if _RULED_LINE.fullmatch(name):
        raise ValueError("is a table's ruled line, not a class")
    if _SHEET_ERROR.fullmatch(name):
        raise ValueError("is a spreadsheet's error, not a class")
