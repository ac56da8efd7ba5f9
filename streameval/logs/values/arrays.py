"""Move data between Arrow, numpy and Python.

pyarrow's own conversions (``pa.array``, ``pa.scalar``, ``to_numpy``) import pandas wherever it is
installed, which takes longer than replaying a small log. These work on the buffers instead.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.logs.values import compute as pc

Mask = NDArray[np.bool_]
_Number = TypeVar("_Number", bound=np.generic)


def whole(column: pa.ChunkedArray) -> pa.Array:
    """A table's column as one array."""
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def field_at(table: pa.Table, path: Sequence[str]) -> pa.Array:
    """The column at a path through nested structs."""
    array = whole(table.column(table.column_names.index(path[0])))
    for name in path[1:]:
        array = pc.struct_field(array, [[field.name for field in array.type].index(name)])
    kind = _without_views(array.type)
    return array if kind == array.type else array.cast(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """polars holds text as views, which many of Arrow's functions do not take."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    fields = [kind.field(at) for at in range(kind.num_fields)]
    plain = [field.with_type(_without_views(field.type)) for field in fields]
    if plain == fields:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*plain[0].type)
    return pa.struct(plain) if pa.types.is_struct(kind) else pa.large_list(plain[0])


def to_numpy(array: pa.Array, dtype: type[_Number], null: float) -> NDArray[_Number]:
    """Numbers as `dtype`, with `null` in place of a null; not a copy where none is needed."""
    if not len(array):
        return np.empty(0, dtype)
    if pa.types.is_decimal(array.type):  # Arrow's own cast makes 0.7000000000000001 of 0.7000
        array = array.cast(pa.string())
    stored = np.int32 if array.type == pa.int32() else dtype  # as a dictionary's codes are
    if array.type != (kind := pa.from_numpy_dtype(stored)):
        array = array.cast(kind, safe=False)
    values = np.frombuffer(array.buffers()[1], stored, array.offset + len(array))[array.offset :]
    values = values.astype(dtype, copy=False)
    return np.where(to_mask(array.is_valid()), values, null) if array.null_count else values


def to_mask(array: pa.Array) -> Mask:
    """Booleans, with false in place of a null."""
    if not len(array):
        return np.zeros(0, np.bool_)
    valid, bits = array.buffers()
    first, start = divmod(array.offset, 8)
    packed = np.frombuffer(bits, np.uint8, (start + len(array) + 7) // 8, first)
    if array.null_count:
        packed = packed & np.frombuffer(valid, np.uint8, len(packed), first)
    return np.unpackbits(packed, bitorder="little")[start : start + len(array)].view(np.bool_)


def select(array: pa.Array, rows: Mask) -> pa.Array:
    """The elements where `rows` is true."""
    bits = pa.py_buffer(np.packbits(rows, bitorder="little"))
    return array.filter(pa.Array.from_buffers(pa.bool_(), len(rows), [None, bits]))


def take(array: pa.Array, rows: NDArray[np.intp]) -> pa.Array:
    """The elements at these positions."""
    return array.take(from_numbers(rows.astype(np.int64, copy=False)))


def spread(array: pa.Array, rows: Mask) -> pa.Array:
    """The reverse of `select`: the elements where `rows` is true, with nulls between them."""
    if rows.all():
        return array
    bits = pa.py_buffer(np.packbits(rows, bitorder="little"))
    positions = pa.py_buffer(np.cumsum(rows, dtype=np.int64) - rows)
    return array.take(pa.Array.from_buffers(pa.int64(), len(rows), [bits, positions]))


def may_contain(array: pa.Array, marks: bytes) -> bool:
    """A quick test for any of these bytes in a column of text. False is sure; true is not."""
    if pa.types.is_dictionary(array.type):
        return may_contain(array.dictionary, marks)
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return False
    text = joined_bytes(array)
    return any(mark in text for mark in marks)


def joined_bytes(array: pa.Array) -> bytes:
    """All the text of a string array, end to end."""
    return _edges_and_bytes(array)[1].tobytes()


def lowest_byte(array: pa.Array) -> int:
    """The lowest byte in a string array, which rules out spaces and signs in one pass."""
    return int(_edges_and_bytes(array)[1].min(initial=255))


def buffers_of(array: pa.Array) -> tuple[NDArray[np.signedinteger], NDArray[np.uint8]]:
    """The offsets, from 0, and the bytes of a string array."""
    edges, text = _edges_and_bytes(array)
    return edges - edges[0], text


def _edges_and_bytes(array: pa.Array) -> tuple[NDArray[np.signedinteger], NDArray[np.uint8]]:
    _, offsets, data = array.buffers()
    kind: type[np.signedinteger] = (
        np.int32 if array.type in (pa.string(), pa.binary()) else np.int64
    )
    if not (len(array) and data):
        return np.zeros(len(array) + 1, kind), np.zeros(0, np.uint8)
    edges = np.frombuffer(offsets, kind, array.offset + len(array) + 1)[array.offset :]
    return edges, np.frombuffer(data, np.uint8, edges[-1])[edges[0] :]


def from_numbers(values: NDArray[np.number]) -> pa.Array:
    """The same numbers, not copied if they are contiguous."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_integers(values: NDArray[np.int64]) -> pa.Array:
    """Integers as an array of strings."""
    return from_numbers(values).cast(pa.string())


def matches(text: pa.Array, pattern: str) -> Mask:
    """Where a regular expression matches the whole text."""
    return to_mask(pc.match_substring_regex(to_text(text), f"^(?:{pattern})$"))


def from_bytes(data: bytes | memoryview, offsets: NDArray[np.signedinteger]) -> pa.Array:
    """The bytes between each offset and the next, as a binary array."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_values(values: Sequence[object]) -> pa.Array:
    """Python values as an array of strings. None is blank."""
    texts = cast(Sequence[str], values)
    try:
        joined = "".join(texts)
    except TypeError:
        texts = [v if type(v) is str else "" if v is None else _spelled(v) for v in values]
        joined = "".join(texts)
    if not joined:
        return from_bytes(b"", np.zeros(len(texts) + 1, np.intp)).view(pa.string())
    if joined.isascii():
        data, sizes = joined.encode(), map(len, texts)
    else:
        encoded = [text.encode(errors="backslashreplace") for text in texts]
        data, sizes = b"".join(encoded), map(len, encoded)
    offsets = np.append(0, np.cumsum(np.fromiter(sizes, np.intp, len(texts))))
    return from_bytes(data, offsets).view(pa.string())


def _spelled(value: object) -> str:
    """A Python value as a log would spell it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    if isinstance(value, list | dict):
        try:
            return json.dumps(value, default=str, ensure_ascii=False)
        except RecursionError:
            return "[...]"
    return str(value)


def to_text(array: pa.Array) -> pa.Array:
    """Any array as strings. Nulls stay null or become blank."""
    if pa.types.is_string(array.type):
        return array
    if pa.types.is_dictionary(array.type):
        return to_text(array.dictionary).take(array.indices)
    if array.type != pa.uuid():
        with suppress(pa.ArrowException):
            return array.cast(pa.string())
    return from_values(array.to_pylist())


def is_number(kind: pa.DataType) -> bool:
    """Whether the type is an integer, a float or a decimal."""
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )


def distinct(array: pa.Array) -> tuple[NDArray[np.intp], list[str]]:
    """Codes into the array's distinct values, as text. A null, or a float NaN, is blank."""
    if not pa.types.is_dictionary(array.type):
        try:
            array = array.dictionary_encode()
        except pa.ArrowNotImplementedError:
            array = to_text(array).dictionary_encode()
    texts = [text or "" for text in to_text(array.dictionary).to_pylist()]
    if pa.types.is_floating(array.dictionary.type):
        texts = ["" if text == "nan" else text for text in texts]
    codes = to_numpy(array.indices, np.intp, len(texts))
    return codes, [*texts, ""] if array.indices.null_count else texts
