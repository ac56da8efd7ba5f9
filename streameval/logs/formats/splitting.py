"""The compiled engine's quicker way through delimited text whose quotes, if any, hide nothing."""

from codecs import BOM_UTF8
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Ints
from streameval.accumulators.engine import COMPILED
from streameval.logs.formats.blocks import Block
from streameval.logs.values.arrays import from_numbers

if COMPILED:
    import streameval.accumulators.compiled.core as core


def split_columns(
    block: Block, delimiter: str, width: int, types: Mapping[str, pa.DataType], decimal: str
) -> dict[str, pa.Array] | None:
    """What Arrow's parser makes of the columns at these places; or None, to leave it to that."""
    data = block.data
    if not COMPILED or data.startswith(BOM_UTF8):
        return None
    if (edges := core.field_edges(data, ord(delimiter), block.line_count, width)) is None:
        return None
    if (has_quotes := b'"' in data) and not core.quotes_only_wrap(data, edges):
        return None
    columns, codes = {}, np.frombuffer(data, np.uint8)
    for name, kind in types.items():
        starts, stops = edges[int(name) : -1 : width], edges[int(name) + 1 :: width] - 1
        if int(name) == width - 1 and b"\r" in data:
            stops -= codes[stops - 1] == ord("\r")
        if has_quotes:
            quoted = codes[starts] == ord('"')
            starts, stops = starts + quoted, stops - quoted
        try:
            columns[name] = _column(data, starts, stops, kind, decimal)
        except ValueError:
            return None
    return columns


def _column(data: bytes, starts: Ints, stops: Ints, kind: pa.DataType, decimal: str) -> pa.Array:
    if pa.types.is_dictionary(kind):
        codes, firsts = core.numbered_pieces(data, starts, stops)
        names = _texts(data, starts[firsts], stops[firsts])
        return pa.DictionaryArray.from_arrays(from_numbers(codes), names, safe=False)
    if pa.types.is_string(kind):
        return _texts(data, starts, stops)
    if (numbers := core.short_decimals(data, starts, stops, ord(decimal))) is not None:
        return from_numbers(numbers)
    if decimal != ".":
        raise ValueError("a cast knows only the decimal point")
    return _texts(data, starts, stops).cast(kind)


def _texts(data: bytes, starts: Ints, stops: Ints) -> pa.Array:
    offsets, text = core.joined_pieces(data, starts, stops)
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)]
    array = pa.Array.from_buffers(pa.string(), len(starts), buffers)
    if text.max(initial=0) > 127:
        array.validate(full=True)  # as UTF-8
    return array
