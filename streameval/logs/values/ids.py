"""Read ids as text, from one column or from the several of a compound key."""

import numpy as np
import pyarrow as pa

from streameval.accumulators.canonical import canonical_text
from streameval.logs.values import arrays
from streameval.logs.values import compute as pc
from streameval.logs.values.columns import Column
from streameval.logs.values.refusals import CellReader

_ROUNDED = "is an id that was rounded as a floating-point number; export ids as text"
# A timestamp as Arrow and pandas print it, with three digits for each step of its unit.
_INSTANT = r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.(?:000)+|(\.(?:\d{3})+?)(?:000)*)?Z?($|\|)"
_UUID_LENGTH = 36
_WHOLE = r"^(-?[0-9]+)\.0+$"
_CASELESS = r"(?i:true|false|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"


def read_ids(reader: CellReader) -> pa.Array | None:
    """The parts of a compound key are joined by ``|``, and a ``|`` or ``\\`` in one is escaped."""
    parts = [_part(reader, column) for column in reader.plan.of("id")]
    if len(parts) < 2:
        return parts[0] if parts else None
    parts = [
        pc.replace_substring_regex(part, r"[|\\]", r"\\\0")
        if arrays.may_contain(part, b"|\\")
        else part
        for part in parts
    ]
    return pc.binary_join_element_wise(*parts, arrays.from_values(["|"])[0])


def canonical_ids(ids: pa.Array) -> pa.Array:
    """Return the `canonical_text` of each id, or of each part of one, a column at a time.

    Where that changes none of them, the result is the same object.
    """
    if not arrays.may_contain(ids, b"|"):
        return _canonical(ids)
    lists = pc.split_pattern(ids, "|")
    if (canonical := _canonical(parts := lists.flatten())) is parts:
        return ids
    lists = pa.ListArray.from_arrays(lists.offsets, canonical)
    return pc.binary_join(lists, arrays.from_values(["|"])[0])


def _canonical(ids: pa.Array) -> pa.Array:
    text, result = arrays.joined_bytes(ids), ids
    if not text.isascii():
        cells = ids.view(pa.binary()).to_pylist()
        result = arrays.from_values([canonical_text(cell) for cell in cells])
    else:
        if arrays.lowest_byte(ids) <= ord(" ") and any(space in text for space in b" \t\r\n"):
            result = pc.ascii_trim_whitespace(result)
        if b"." in text and b".0" in text:  # one byte is found far more quickly than two
            result = pc.replace_substring_regex(result, _WHOLE, r"\1")
        if _may_be_in_capitals(result, text):
            caseless = pc.match_substring_regex(result, f"^{_CASELESS}$")
            result = pc.if_else(caseless, pc.ascii_lower(result), result)
    return ids if result is ids or result.equals(ids) else result


def _may_be_in_capitals(ids: pa.Array, text: bytes) -> bool:
    """A quick test for UUIDs and booleans, which spares most ids a pattern."""
    if not any(letter in text for letter in b"ABCDEFT"):
        return False
    if any(word[-2] in text and word in text for word in (b"True", b"TRUE", b"False", b"FALSE")):
        return True
    return b"-" in text and _UUID_LENGTH in arrays.to_numpy(pc.binary_length(ids), np.int32, 0)


def without_time_units(ids: pa.Array) -> pa.Array:
    """Ids in which an instant is spelled alike, whether it was stored in ms, us or ns."""
    if not arrays.may_contain(ids, b":"):
        return ids
    return pc.replace_substring_regex(ids, _INSTANT, r"\1\2\3")


def _part(reader: CellReader, column: Column) -> pa.Array:
    array = reader.array(column)
    if column.found:  # it only names examples, which is no reason to refuse a row
        return arrays.to_text(array)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp(array.type.unit))  # in UTC
    if pa.types.is_floating(array.type):
        numbers = arrays.to_numpy(array, np.float64, np.nan)
        limit = 2.0 ** (53 if array.type == pa.float64() else 24)
        reader.refuse(np.isnan(numbers), column, "is no id")
        reader.refuse((np.abs(numbers) >= limit) | (np.floor(numbers) != numbers), column, _ROUNDED)
        array = array.cast(pa.int64(), safe=False)
    ids = arrays.to_text(array)
    lowest = arrays.lowest_byte(ids)
    if lowest <= ord(" "):
        ids = pc.ascii_trim_whitespace(ids)
    reader.refuse(arrays.to_numpy(pc.binary_length(ids), np.int32, 0) == 0, column, "is no id")
    if lowest <= ord("+") and arrays.may_contain(ids, b"+"):
        reader.refuse(arrays.matches(ids, r"\d(?:[.,]\d+)?[eE]\+\d+"), column, _ROUNDED)
    return ids
