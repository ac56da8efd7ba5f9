"""Look inside cells that hold lists or objects, typed or printed into text."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.logs.values import compute as pc
from streameval.logs.values.arrays import (
    Mask,
    buffers_of,
    distinct,
    from_bytes,
    from_values,
    matches,
    select,
    spread,
    take,
    to_mask,
    to_numpy,
    to_text,
)

_KEEPING_DIGITS = json.JSONDecoder(parse_float=str, parse_int=str)
_NUMPY_CALL = r"np\.\w+\(([^()]*)\)"  # numpy prints np.float64(0.7) inside a list
_STARRED = r"[\d.eE,-]*\*[\d.eE,-]+"  # Weka marks the predicted class, and writes no brackets
_LIST = rf"(?s)\s*(?:(?:array\(|tensor\()?[\[(].*[\])]|{_STARRED})\s*"
# Objects, a matrix, or decimal commas that would split.
_UNLIKE_NUMBERS = r"\{|\][\s,]*\[|[\[(\s]-?\d+,\d+[ ;]+-?\d"
_PLAIN_LIST = r"\[ *[-+.\deE]+(?:(?:, ?[-+.\deE]+)*|(?:\s+[-+.\deE]+)* *)\]"
_SPACED = bytes.maketrans(b"[,]", b"   ")
_AROUND_LIST = r"^\s*(?:array\(|tensor\()?[\[(\s]+|(?:,\s*(?:dtype|device)=.*)?[\])\s]+$"
_QUOTED = r"""'[^'\\]*+'|"[^"\\]*+\""""
_WITHOUT_COMMAS = re.compile(rf"\[(?:\s*+(?:{_QUOTED}|[\w.+-]++))*+\s*+\]")
_BARE_WORDS = re.compile(r"""\[[^\[\]{}'"]*+\]""")
_SPARK_VECTOR = {"type", "size", "indices", "values"}


@dataclass(frozen=True)
class Items:
    """The items of a column's lists, end to end; and which cells are lists, of what length."""

    values: pa.Array
    is_list: Mask
    lengths: NDArray[np.intp]

    @property
    def rows(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def places(self) -> NDArray[np.intp]:
        return _places(self.lengths)

    def at(self, place: int) -> pa.Array:
        """Each row's item at this place, or null."""
        return spread(select(self.values, self.places == place), self.lengths > place)


def holds_objects(array: pa.Array) -> bool:
    """Whether the column's values come by name, rather than by position."""
    if pa.types.is_nested(array.type):
        return _is_object(_unwrapped(array).type)
    return bool(matches(to_text(array), r"(?s)\s*\{.*").any())


def number_items(array: pa.Array) -> Items:
    """The items of lists of numbers, which are split much faster than they can be parsed."""
    if (typed := _typed_items(array)) is not None:
        return typed
    text = to_text(array)
    if len(text) and (is_list := matches(text, _PLAIN_LIST)).all():
        offsets, stored = buffers_of(text)
        text = from_bytes(stored.tobytes().translate(_SPACED), offsets).view(pa.string())
    else:
        text, is_list = _bare_items(text)
    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
    lengths = np.zeros(len(array), np.intp)
    lengths[is_list] = to_numpy(pc.list_value_length(lists), np.intp, 0)
    return Items(pc.list_flatten(lists), is_list, lengths)


def _bare_items(text: pa.Array) -> tuple[pa.Array, Mask]:
    """Return the lists with only spaces around their items, and which cells they are."""
    is_list = matches(text, _LIST) & ~to_mask(pc.match_substring_regex(text, _UNLIKE_NUMBERS))
    text = pc.replace_substring_regex(select(text, is_list), _NUMPY_CALL, r"\1")
    text = pc.utf8_trim(pc.replace_substring_regex(text, _AROUND_LIST, ""), "], ")
    for mark in ',"*':
        text = pc.replace_substring(text, mark, " ")
    return text, is_list


def list_items(array: pa.Array) -> Items:
    """The items of lists of anything. Those of printed lists are text."""
    if (typed := _typed_items(array)) is not None:
        return typed
    codes, texts = distinct(to_text(array))
    lists = [_parse_list(text) for text in texts]
    sizes = np.array([len(each or ()) for each in lists], np.intp)
    lengths, starts = sizes[codes], (np.cumsum(sizes) - sizes)[codes]
    values = from_values([item for each in lists for item in each or ()])
    values = take(values, np.repeat(starts, lengths) + _places(lengths))
    return Items(values, np.array([each is not None for each in lists], np.bool_)[codes], lengths)


def objects(array: pa.Array) -> list[dict[object, object]]:
    """The object in each cell; an empty one where there is none."""
    if pa.types.is_map(array.type):
        return [dict(pairs or ()) for pairs in array.to_pylist()]
    parsed = (_parse(text or "") for text in to_text(array).to_pylist())
    return [each if isinstance(each, dict) else {} for each in parsed]


def fields(array: pa.Array, *choices: Sequence[str]) -> list[pa.Array]:
    """For each choice of keys, each object's value under the first that it has, or null."""
    if pa.types.is_struct(array.type):
        named = dict(zip((each.name.lower() for each in array.type), array.flatten(), strict=True))
        nulls = pa.nulls(len(array), pa.string())
        return [next((named[key] for key in keys if key in named), nulls) for keys in choices]
    found = [{str(key).lower(): value for key, value in each.items()} for each in objects(array)]
    columns = []
    for keys in choices:
        values = [next((each[key] for key in keys if key in each), None) for each in found]
        given = np.array([value is not None for value in values], np.bool_)
        columns.append(spread(select(from_values(values), given), given))
    return columns


def inside(array: pa.Array, path: Sequence[str], *, is_number: bool) -> pa.Array:
    """What each cell has at a path of places in lists and keys of objects, or null."""
    for depth, step in enumerate(path, 1):
        found = []  # a column of text may hold both
        if step.isdecimal() and len(step) < 9 and not _is_object(_unwrapped(array).type):
            split = number_items if is_number and depth == len(path) else list_items
            found.append(split(array).at(int(step)))
        if not found or holds_objects(array):
            found.append(_field(array, step.lower(), is_last=depth == len(path)))
        array = pc.coalesce(*found) if len(found) > 1 else found[0]
    return array


def _field(array: pa.Array, key: str, *, is_last: bool) -> pa.Array:
    """At the end of a path, a null under the key is a blank. Only a missing key is null."""
    (values,) = fields(array, [key])
    if not (is_last and values.null_count) or pa.types.is_nested(values.type):
        return values
    if pa.types.is_struct(array.type):
        has_key = to_mask(array.is_valid()) & (key in (each.name.lower() for each in array.type))
    else:
        has_key = np.array([key in map(str.lower, map(str, each)) for each in objects(array)])
    return spread(from_values(to_text(select(values, has_key)).to_pylist()), has_key)


def _places(lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _is_object(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) or pa.types.is_map(kind))


def _unwrapped(array: pa.Array) -> pa.Array:
    """Spark's dense vectors as the lists that they are."""
    if pa.types.is_struct(array.type) and {each.name for each in array.type} == _SPARK_VECTOR:
        indices, values = (pc.struct_field(array, name) for name in ("indices", "values"))
        is_dense = to_mask(indices.is_null())
        return spread(select(values, is_dense), is_dense)
    return array


def _typed_items(array: pa.Array) -> Items | None:
    array = _unwrapped(array)
    if not pa.types.is_nested(array.type) or _is_object(array.type):
        return None
    lengths = to_numpy(pc.list_value_length(array), np.intp, 0)
    return Items(pc.list_flatten(array), to_mask(array.is_valid()), lengths)


def _parse_list(text: str) -> Sequence[object] | None:
    text = text.strip()
    if _WITHOUT_COMMAS.fullmatch(text):  # as numpy prints; Python would join 'a' 'b' into one
        words = re.findall(rf"{_QUOTED}|[\w.+-]+", text)
        return [word[1:-1] if word[0] in "'\"" else word for word in words]
    if isinstance(parsed := _parse(text), list | tuple):
        return parsed
    return [word.strip() for word in text[1:-1].split(",")] if _BARE_WORDS.fullmatch(text) else None


def _parse(text: str) -> object:
    """A list or an object in JSON or Python, or None."""
    if not (text := text.strip()).startswith(("[", "{", "(")):
        return None
    try:
        try:
            return _KEEPING_DIGITS.decode(text)
        except ValueError:
            return ast.literal_eval(re.sub(_NUMPY_CALL, r"\1", text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
