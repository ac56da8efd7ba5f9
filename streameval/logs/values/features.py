"""Read a column of any type as the codes of a feature. No value is ever refused.

Every step works on the whole column, so one of unique ids is as quick as any other.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.features import BLANK, FeatureCodes, number_codes, text_codes
from streameval.logs.values import arrays
from streameval.logs.values import compute as pc
from streameval.logs.values.numbers import read_numbers

_WORD, _GLANCE = 8, 4  # bytes, and cells
_WHOLE_FLOATS = 2**53  # from here on a float loses an integer's last digits
_HASHED_WORDS = 32  # and then the last one and the length
_MIX = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(_WORD + 1)], np.uint64)
_LOWER = np.uint64(0x2020_2020_2020_2020)
_TRUE, _FALSE = (np.uint64(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_STARTS_NUMBER, _ENDS_NUMBER = (
    np.isin(np.arange(256), list(b"0123456789" + marks)) for marks in (b"+-.,", b".%")
)
_NUMBER = r"[+-]?(?:\d*[.,]?\d*(?:[eE][+-]?\d{1,2})?|\d{1,3}(?:[.,' ]\d{3})+(?:[.,]\d+)?) ?%?"
_UUID_LENGTH, _UUID_DASHES = 36, (8, 13, 18, 23)
_OTHER_SPACE = "[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]"


@dataclass(frozen=True)
class FeatureColumn:
    """`texts` has the cells as they were given, and `are_numbers` if all are plain numbers."""

    codes: FeatureCodes
    texts: pa.Array | None = None
    are_numbers: bool = False

    def __getitem__(self, kept: Bools) -> Self:
        if kept.all():
            return self
        texts = None if self.texts is None else arrays.select(self.texts, kept)
        return type(self)(self.codes[kept], texts, self.are_numbers)


def read_feature(array: pa.Array, decimal: str | None = None) -> FeatureColumn:
    """Code a log's column. A list or an object counts as a blank."""
    if arrays.is_number(array.type):
        return FeatureColumn(number_codes(arrays.to_numpy(array, np.float64, np.nan)), array, True)
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type) or not len(array):
        return FeatureColumn(np.full(len(array), BLANK))
    if pa.types.is_boolean(array.type):
        return FeatureColumn(number_codes(arrays.to_numpy(array, np.float64, np.nan)), array)
    if pa.types.is_dictionary(array.type) and len(array.dictionary) <= len(array):
        listed = read_feature(array.dictionary, decimal)
        places = arrays.to_numpy(array.indices, np.intp, len(array.dictionary))
        return FeatureColumn(np.append(listed.codes, BLANK)[places], array, listed.are_numbers)
    if pa.types.is_dictionary(array.type):
        return read_feature(array.dictionary_decode(), decimal)
    cells = _TextCells(arrays.to_text(array))
    if (numbers := cells.plain_numbers(decimal)) is not None:
        return FeatureColumn(number_codes(numbers), cells.text, not cells.are_padded)
    cells = cells.canonical()
    codes = text_codes(cells.hashes())
    codes[cells.lengths == 0] = BLANK
    if (numbers := cells.numbers(decimal)) is not None:
        codes = np.where(np.isnan(numbers), codes, number_codes(numbers))
    return FeatureColumn(codes, cells.text)


def feature_of(values: Sequence[object]) -> FeatureColumn:
    """Code Python's values, as `read_feature` would their texts."""
    first = next((value for value in values if value is not None), 0)
    if not isinstance(first, str) and (numbers := _as_numbers(values)) is not None:
        if type(first) is not bool:
            cells = arrays.from_numbers(numbers)
            if (np.abs(numbers) >= _WHOLE_FLOATS).any():
                cells = arrays.from_values(values)
            return FeatureColumn(number_codes(numbers), cells, True)
        if (np.isnan(numbers) | (numbers == 0) | (numbers == 1)).all():
            return FeatureColumn(number_codes(numbers), arrays.from_numbers(numbers).cast("bool"))
    try:
        "".join(values)  # type: ignore[arg-type]
    except TypeError:
        values = [None if isinstance(v, list | dict) or v != v else v for v in values]
    return read_feature(arrays.from_values(values), ".")


def numbers_in(array: pa.Array, decimal: str | None) -> Floats:
    """Return the number that each cell has as a feature, with all its digits; or NaN."""
    if arrays.is_number(array.type):
        return arrays.to_numpy(array, np.float64, np.nan)
    numbers = None
    if len(array) and not pa.types.is_nested(array.type):
        cells = _TextCells(arrays.to_text(array))
        if (numbers := cells.plain_numbers(decimal)) is None:
            numbers = cells.canonical().numbers(decimal)
    return np.full(len(array), np.nan) if numbers is None else numbers


def _as_numbers(values: Sequence[object]) -> Floats | None:
    """Return them as floats if each is a number or None."""
    layout = f"{len(values)}d"
    with suppress(struct.error):
        return np.frombuffer(struct.pack(layout, *values))
    with suppress(struct.error):
        return np.frombuffer(struct.pack(layout, *[np.nan if v is None else v for v in values]))
    return None


class _TextCells:
    """The bytes of a column of text that has some rows. A null has none."""

    def __init__(self, text: pa.Array) -> None:
        self.text = text
        edges = np.frombuffer(text.buffers()[1], np.int32, text.offset + len(text) + 1)
        edges = np.subtract(edges[text.offset :], edges[text.offset], dtype=np.intp)
        self._data = arrays.joined_bytes(text) + bytes(_WORD)
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._starts, self.lengths = edges[:-1], np.diff(edges)
        if text.null_count:
            self.lengths[arrays.to_mask(text.is_null())] = 0
        self._firsts = self._bytes.take(self._starts)

    @property
    def are_padded(self) -> bool:
        """Whether some number has a leading zero or a plus, which a condition must spell too."""
        are_digits = self._bytes[1:].take(self._starts) - ord("0") < 10
        are_marks = (self._firsts == ord("0")) | (self._firsts == ord("+"))
        return bool((are_digits & are_marks & (self.lengths > 1)).any())

    def plain_numbers(self, decimal: str | None) -> Floats | None:
        """Return None unless each cell is blank, or a finite number as programs write one."""
        filled, text = self.lengths > 0, self.text
        if decimal == "," or not self._starts_with_numbers():  # a cast is slow to fail
            return None
        if not filled.all():
            bits = np.packbits(np.append(np.zeros(text.offset, np.bool_), filled), None, "little")
            buffers = [pa.py_buffer(bits), *text.buffers()[1:]]
            text = pa.Array.from_buffers(pa.string(), len(text), buffers, offset=text.offset)
        try:
            numbers = arrays.to_numpy(text, np.float64, np.nan)
        except pa.ArrowInvalid:
            return None
        is_finite = np.count_nonzero(np.isfinite(numbers)) == np.count_nonzero(filled)
        return numbers if is_finite else None

    def canonical(self) -> "_TextCells":
        """With accents composed, plain spaces inside and none outside."""
        text = self.text
        if not self._data.isascii():
            text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFC"), _OTHER_SPACE, " ")
        elif not ((np.minimum(self._firsts, self._lasts) <= ord(" ")) & (self.lengths > 0)).any():
            return self
        return _TextCells(pc.utf8_trim_whitespace(text))

    def numbers(self, decimal: str | None) -> Floats | None:
        """Return the number in each cell, where true is 1; or None if there are none."""
        lowered = (self._first_words | _LOWER) & self._masks
        trues, falses = lowered == _TRUE, lowered == _FALSE
        likely = _STARTS_NUMBER.take(self._firsts) & (self.lengths > 0)
        if likely.any():
            likely &= _ENDS_NUMBER.take(self._lasts)
            likely[likely] = arrays.matches(arrays.select(self.text, likely), _NUMBER)
        if not (likely.any() or trues.any() or falses.any()):
            return None
        numbers = np.full(len(likely), np.nan)
        numbers[likely] = read_numbers(arrays.select(self.text, likely), decimal)
        numbers[trues], numbers[falses] = 1, 0
        return numbers

    def hashes(self) -> NDArray[np.uint32]:
        """Hash each cell. A UUID has one hash in either letter case."""
        starts, lengths = self._starts, self.lengths
        lowering = self._are_uuids() * _LOWER
        words = (self._first_words | lowering) & self._masks
        hashes = _mixed(words + lengths.astype(np.uint64) * _MIX)
        for word in range(1, _HASHED_WORDS + 1):
            if not (are_longer := lengths > word * _WORD).any():
                break
            rows = slice(None) if are_longer.all() else np.flatnonzero(are_longer)
            last = lengths[rows] - _WORD
            places = last if word == _HASHED_WORDS else np.minimum(last, word * _WORD)
            words = self._words(starts[rows] + places) | lowering[rows]
            hashes[rows] = _mixed(hashes[rows] + words)
        return (hashes >> np.uint64(32)).astype(np.uint32)

    def _starts_with_numbers(self) -> bool:
        spans = zip(self._starts[:_GLANCE].tolist(), self.lengths[:_GLANCE].tolist(), strict=True)
        return not any(self._data[at : at + size].strip(b"0123456789+-.eE") for at, size in spans)

    @cached_property
    def _first_words(self) -> NDArray[np.uint64]:
        return self._words(self._starts)

    @cached_property
    def _masks(self) -> NDArray[np.uint64]:
        """Of the bytes of each first word that are the cell's own."""
        masks: NDArray[np.uint64] = _MASKS.take(self.lengths, mode="clip")
        return masks

    @cached_property
    def _lasts(self) -> NDArray[np.uint8]:
        lasts: NDArray[np.uint8] = self._bytes.take(self._starts + self.lengths - 1)
        return lasts

    def _are_uuids(self) -> Bools:
        found: Bools = self.lengths == _UUID_LENGTH
        for place in _UUID_DASHES if found.any() else ():
            found[found] = self._bytes[self._starts[found] + place] == ord("-")
        return found

    def _words(self, starts: Ints) -> NDArray[np.uint64]:
        """Return the eight bytes from each of these places on."""
        overlapping = np.ndarray(len(self._data) - _WORD + 1, "<u8", self._data, strides=(1,))
        words: NDArray[np.uint64] = overlapping[starts]
        return words


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    words *= _MIX
    words ^= words >> np.uint64(32)
    words *= _MIX
    return words
