"""Read the scores of several classes from one column of lists or objects."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.logs.settings import Renames
from streameval.logs.values import lists
from streameval.logs.values.arrays import (
    distinct,
    from_values,
    is_number,
    matches,
    may_contain,
    select,
    to_mask,
    to_text,
)
from streameval.logs.values.labels import class_name, renamed
from streameval.logs.values.numbers import read_numbers

_NAME_KEYS = ("label", "class", "class_name", "classname", "name", "displayname", "category")
_SCORE_KEYS = ("score", "confidence", "probability", "proba", "prob")


@dataclass(frozen=True)
class Entries:
    """Each score with its row and its place: in a list its position, else an index into `keys`."""

    rows: NDArray[np.intp]
    places: NDArray[np.intp]
    scores: Floats
    keys: list[str] | None = None


def holds_pairs(array: pa.Array) -> bool:
    """Whether the column holds lists of objects, each of which should have a class and a score."""
    if pa.types.is_nested(array.type):
        return not lists.holds_objects(array) and lists.holds_objects(
            lists.list_items(array).values
        )
    if is_number(array.type):
        return False
    return may_contain(text := to_text(array), b"{") and bool(
        matches(text, r"(?s)\s*\[\s*\{.*").any()
    )


def list_entries(array: pa.Array) -> Entries:
    """The scores in a column of lists. A cell that holds no list has no entries."""
    items = lists.number_items(array)
    return Entries(items.rows, items.places, read_numbers(items.values, "."))


def named_entries(array: pa.Array, names: pa.Array | None, renames: Renames) -> Entries:
    """The scores in objects, in lists of pairs, or in lists that have their `names` beside them."""
    if names is not None:
        entries = _beside(lists.number_items(array), lists.list_items(names))
    elif not holds_pairs(array):
        entries = _object_entries(array)
    else:
        entries = _pair_entries(array)
        if lists.holds_objects(array):  # a column of text may hold both
            entries = _pooled(entries, _object_entries(array))
    return replace(entries, keys=[scored_class(key, renames) for key in entries.keys or ()])


def scored_class(name: str, renames: Renames) -> str:
    """The class that a score is for. Unlike a label, it cannot be renamed to a blank."""
    return class_name(renamed(name, renames) or name)


def _pooled(one: Entries, other: Entries) -> Entries:
    keys = one.keys or []
    return Entries(
        np.append(one.rows, other.rows),
        np.append(one.places, other.places + len(keys)),
        np.append(one.scores, other.scores),
        [*keys, *(other.keys or ())],
    )


def _beside(scores: lists.Items, names: lists.Items) -> Entries:
    """A row whose two lists differ in length has no entries."""
    agree = scores.lengths == names.lengths
    rows = scores.rows
    return _named(
        rows[agree[rows]],
        select(names.values, agree[names.rows]),
        select(scores.values, agree[rows]),
    )


def _pair_entries(array: pa.Array) -> Entries:
    items = lists.list_items(array)
    return _named(items.rows, *lists.fields(items.values, _NAME_KEYS, _SCORE_KEYS))


def _named(rows: NDArray[np.intp], names: pa.Array, scores: pa.Array) -> Entries:
    """A row in which a score has no name has no entries."""
    places, keys = distinct(names)
    blank = np.array([not key.strip() for key in keys], np.bool_)[places]
    if blank.any():
        kept = ~np.isin(rows, rows[blank])
        rows, scores = rows[kept], select(scores, kept)
        places, keys = distinct(to_text(select(names, kept)))
    return Entries(rows, places, read_numbers(scores, "."), keys)


def _object_entries(array: pa.Array) -> Entries:
    """A null is no entry."""
    if pa.types.is_struct(array.type) and array.type.num_fields:
        fields = array.flatten()
        places, rows = np.nonzero([to_mask(field.is_valid()) for field in fields])
        scores = np.array([read_numbers(field, ".") for field in fields])[places, rows]
        return Entries(rows, places, scores, [field.name for field in array.type])
    objects = lists.objects(array)
    rows = np.repeat(np.arange(len(objects)), [len(each) for each in objects])
    places, keys = distinct(from_values([key for each in objects for key in each]))
    values = [score for each in objects for score in each.values()]
    given = np.array([score is not None for score in values], np.bool_)
    scores = read_numbers(select(from_values(values), given), ".")
    return Entries(rows[given], places[given], scores, keys)
