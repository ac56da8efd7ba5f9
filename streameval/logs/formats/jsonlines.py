"""Split blocks of JSON Lines into cells.

pyarrow reads a block whose fields keep the types that they had at the start of the log. The lines
that it cannot read are read one by one, with every number kept as the text that it was written as.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.json

from streameval.logs.formats.blocks import Block, BlockCutter, Records, decode
from streameval.logs.formats.jsonarray import JsonArrayCutter
from streameval.logs.values import compute as pc
from streameval.logs.values.arrays import (
    Mask,
    field_at,
    from_bytes,
    from_values,
    matches,
    select,
    take,
    to_mask,
    to_text,
)
from streameval.logs.values.batch import Rejection
from streameval.logs.values.cells import Cells
from streameval.logs.values.columns import (
    Column,
)
from streameval.logs.values.plan import Plan

MAX_DEPTH = 100
_CELLS_PER_BYTE = 2  # the most that a table of inferred columns may have
_IN_CACHE = 256 << 10  # pyarrow parses a third faster in pieces of this size
KeyPath = tuple[str, ...]
AS_TEXT = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    strict=False,
)


def _object_pattern(depth: int) -> str:
    """A regular expression for JSON objects that nest no deeper than this."""
    string = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrtu])*"'
    value = scalar = rf"{string}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null"
    for _ in range(depth):
        pattern = rf"\{{ *(?:{string} *: *(?:{value}) *,? *)*\}}"
        value = rf"{scalar}|{pattern}|\[ *(?:(?:{value}) *,? *)*\]"
    return pattern


_WELL_FORMED = _object_pattern(3) + r"\s*"


@dataclass(frozen=True)
class JsonLayout:
    """Where the cells of a JSON log are.

    `schema` is None if pyarrow cannot read them safely. `misfit` is a pattern that finds a chosen
    field whose value is not of the schema's type. A key may change its letter case from record to
    record, unless it is among the `exact` ones. `text_lists` are fields that were not chosen.
    """

    file: str
    columns: tuple[Column, ...]
    paths: dict[int, KeyPath]
    schema: pa.Schema | None
    misfit: str
    has_objects: bool
    one_per_line: bool
    exact: frozenset[str]
    text_lists: tuple[KeyPath, ...]

    def cutter(self) -> BlockCutter | JsonArrayCutter:
        """A cutter for the whole log."""
        return BlockCutter(self.file, None) if self.one_per_line else JsonArrayCutter(self.file)

    def cells(self, block: Block, plan: Plan | None) -> Cells:
        """The block's cells."""
        records = Records(block, None)
        if self.schema is not None and len(records) and not self._is_too_sparse(records):
            with suppress(pa.ArrowException):
                return self._typed(records, records.nonempty())
            with suppress(pa.ArrowException):
                return self._sifted(records)
        return self._line_by_line(lines_of(block), records.lines.tolist())

    def lists_in(self, block: Block) -> dict[str, pa.Array]:
        """The fields that were not chosen, and have lists of text in them, by name."""
        paths = dict(enumerate(self.text_lists))
        arrays = replace(self, paths=paths, schema=None).cells(block, None).arrays if paths else {}
        return {".".join(paths[at]): array for at, array in arrays.items()}

    def _may_be_respelled(self, path: KeyPath, data: bytes) -> bool:
        """Whether the text may have one of these keys in another letter case."""
        keys = [
            f'"{key}"'.encode(errors="replace") for key in path if key.lower() not in self.exact
        ]
        lowered = data.lower()
        return any(
            not key.isascii() or lowered.count(key.lower()) != data.count(key) for key in keys
        )

    def _is_too_sparse(self, records: Records) -> bool:
        """To find new scores, pyarrow makes a column of every key, even of ids used as keys."""
        if not self.has_objects:
            return False
        return _count_keys(records.data) * len(records) > _CELLS_PER_BYTE * len(records.data)

    def _typed(self, records: Records, kept: Mask) -> Cells:
        rows = np.flatnonzero(kept)
        if (records.first_bytes[rows] != ord("{")).any():
            raise pa.ArrowInvalid("a line does not start an object")
        longest = int((records.stops - records.starts).max())
        table = pyarrow.json.read_json(
            pa.BufferReader(records.joined(kept)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=max(_IN_CACHE, 2 * longest)),
            # An object of scores may gain a key at any time.
            pyarrow.json.ParseOptions(self.schema, None, "infer" if self.has_objects else "ignore"),
            pa.system_memory_pool(),  # whose memory numpy can reuse
        )
        if len(table) != len(rows):
            raise pa.ArrowInvalid("a line holds two objects")
        arrays = {index: field_at(table, path) for index, path in self.paths.items()}
        for index, array in arrays.items():
            if array.null_count:
                lines = from_bytes(records.data, np.append(0, records.stops))
                blanks = take(lines, rows[to_mask(array.is_null())]).buffers()[2].to_pybytes()
                if self._may_be_respelled(self.paths[index], blanks):
                    raise pa.ArrowInvalid("a key is in another letter case")
        return Cells(
            file=self.file,
            unit="line",
            lines=records.lines[rows],
            arrays=arrays,
            raw=lambda row: records.text(rows[row]),
        )

    def _sifted(self, records: Records) -> Cells:
        """Leave to pyarrow the lines that look as if it can read them."""
        texts = from_bytes(records.data, np.append(0, records.stops))
        easy = matches(texts, _WELL_FORMED) & ~to_mask(pc.match_substring_regex(texts, self.misfit))
        typed = self._typed(records, easy)
        hard = np.flatnonzero(~easy).tolist()
        rest = self._line_by_line([records.text(at) for at in hard], records.lines[hard].tolist())
        lines = np.append(typed.lines, rest.lines)
        order = np.argsort(lines, kind="stable")
        count = len(typed.lines)
        return replace(
            rest,
            lines=lines[order],
            arrays={
                index: take(pa.concat_arrays([to_text(array), rest.arrays[index]]), order)
                for index, array in typed.arrays.items()
            },
            raw=lambda row: typed.raw(at) if (at := order[row]) < count else rest.raw(at - count),
        )

    def _line_by_line(self, texts: list[str], numbers: list[int]) -> Cells:
        objects, rows, broken = [], [], []
        for row, text in enumerate(texts):
            if isinstance(found := parse_line(text), str):
                broken.append(Rejection(self.file, numbers[row], None, None, found, text))
            elif found is not None:
                objects.append(found)
                rows.append(row)
        return Cells(
            file=self.file,
            unit="line",
            lines=np.array(numbers, np.int64)[rows],
            arrays={
                index: _text_at(objects, path, self.exact) for index, path in self.paths.items()
            },
            raw=lambda row: texts[rows[row]],
            broken=broken,
        )


def _count_keys(data: bytes) -> int:
    """About how many distinct keys the text has, at any depth."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes[:-1] == ord('"'))
    if len(quotes) < 2:
        return 0
    after = codes[quotes[1:] + 1]
    keys = select(from_bytes(data, quotes), (after == ord(":")) | (after <= ord(" ")))
    return len(keys.unique())


def lines_of(block: Block) -> list[str]:
    text = decode(block.data)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def parse_line(text: str) -> dict[str, object] | str | None:
    """The object on a line, or why there is none, or None for a line without data."""
    try:
        found, end = AS_TEXT.raw_decode(text)
        if end == len(text) and type(found) is dict:
            return found
    except (ValueError, RecursionError):
        pass
    text = text.strip("\ufeff\x1e \t\r").removesuffix(",")
    if not text or text.startswith(("#", "//")):
        return None
    try:
        found = AS_TEXT.decode(text)
    except json.JSONDecodeError as error:
        return f"not JSON ({error.msg.removesuffix(' at').lower()} at character {error.pos + 1})"
    except RecursionError:
        return f"JSON nested deeper than the limit of {MAX_DEPTH} levels"
    return found if isinstance(found, dict) else "not a JSON object"


def _text_at(objects: list[dict[str, object]], path: KeyPath, exact: frozenset[str]) -> pa.Array:
    values: Sequence[object] = objects
    for name in path:
        lowered = None if name.lower() in exact else name.lower()
        values = [
            (found[name] if name in found else _respelled(found, lowered))
            if type(found) is dict
            else None
            for found in values
        ]
    return from_values(values)


def _respelled(found: dict[str, object], lowered: str | None) -> object:
    return next((value for key, value in found.items() if key.lower() == lowered), None)
