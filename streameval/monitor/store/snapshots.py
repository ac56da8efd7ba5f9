"""The dump of a scope as bytes, in about a third of the room that a saved evaluator takes.

Most bins hold one score, and weigh as much as they count. Such values are left out.
"""

import io
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats
from streameval.accumulators.sketch import SAVED_BIN
from streameval.accumulators.state import Dump
from streameval.evaluators import savefile

_AT_ONCE = 1 << 15  # bins, which then stay in the processor's cache


def encode(dump: Dump, *, has_many_cells: bool = False) -> bytes:
    text, bins = savefile.taken_apart(dump)
    if has_many_cells:  # whose texts are much alike
        text = zlib.compress(text, 1)
    file = io.BytesIO()
    np.save(file, np.frombuffer(text, np.uint8))
    for start in range(0, len(bins), _AT_ONCE):
        part = bins[start : start + _AT_ONCE]
        np.save(file, part["low"].copy())
        _save_exceptions(file, part["high"], part["low"])
        for counts, weights in _classes_in(part):
            np.save(file, counts.astype(np.min_scalar_type(counts.max())))
            _save_exceptions(file, weights, counts)
    return file.getvalue()


def decode(data: bytes) -> Any:
    """Malformed contents raise ValueError."""
    file, parts = io.BytesIO(data), [np.empty(0, SAVED_BIN)]
    text = _load(file).tobytes()
    if not text.startswith(b"{"):
        try:
            text = zlib.decompress(text)
        except zlib.error as error:
            raise ValueError(error) from None
    while file.tell() < len(data):
        parts.append(part := np.empty(len(low := _load(file)), SAVED_BIN))
        part["low"] = part["high"] = low
        _load_exceptions(file, part["high"])
        for counts, weights in _classes_in(part):
            counts[:] = weights[:] = _load(file)
            _load_exceptions(file, weights)
    return savefile.put_together(text, np.concatenate(parts))


def _classes_in(bins: NDArray[np.void]) -> Iterator[tuple[NDArray[np.int64], Floats]]:
    return zip(bins["count"].T, bins["weight"].T, strict=True)


def _save_exceptions(file: io.BytesIO, values: Floats, usual: NDArray[Any]) -> None:
    differs = values != usual
    np.save(file, np.packbits(differs))
    np.save(file, values.compress(differs))


def _load_exceptions(file: io.BytesIO, values: Floats) -> None:
    places = np.flatnonzero(np.unpackbits(_load(file)).view(np.bool_))
    values[places] = _load(file)


def _load(file: io.BytesIO) -> NDArray[Any]:
    array: NDArray[Any] = np.lib.format.read_array(file)
    return array
