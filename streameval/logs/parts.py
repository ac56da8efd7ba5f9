"""Split files into parts that can be read apart, with the lines and the rows of the whole.

Whether a line end closes a record depends on all that comes before it. So each stretch of text is
surveyed from a guess at where its first record starts, and the survey counts only if the stretch
before it ended just there. Otherwise it is made again, from the right place.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from streameval.errors import InputError
from streameval.logs.formats.blocks import BlockCutter
from streameval.logs.formats.detection import PARQUET, plain_text_cutter
from streameval.logs.reader import BLOCK_SIZE
from streameval.logs.settings import LogSettings
from streameval.logs.sources.files import FilePart, LogSource
from streameval.logs.sources.streams import read_range

_Result = TypeVar("_Result")


class Start(Protocol):
    """Starts ``function(source, *more)``, perhaps elsewhere. What it returns awaits that."""

    def __call__(
        self, function: Callable[..., _Result], source: LogSource, /, *more: object
    ) -> Callable[[], _Result]: ...


_LOOK_BACK = 64 << 10  # a longer line only makes a guess wrong
_SURVEY_BYTES = 256 << 10  # so few stay in the cache, and need no fresh pages
# A fault ends the splitting. The reader meets it again, after any that come before it in the logs.
_FAULTS = (InputError, OSError, pa.ArrowException)


class _Survey(NamedTuple):
    start: int
    stop: int
    lines: int


def split(
    sources: Sequence[LogSource], settings: LogSettings, size: int, start: Start
) -> Iterator[LogSource]:
    """The files in order, each in parts of about `size` bytes or else whole."""
    large = {at: source for at, source in enumerate(sources) if (source.size or 0) > size}
    outlines = {at: start(_outline, source, settings, size) for at, source in large.items()}
    parts: dict[int, Iterable[FilePart]] = {}
    for at, outline in outlines.items():
        found = outline()
        parts[at] = (
            _byte_ranges(large[at], found, size, start) if isinstance(found, BlockCutter) else found
        )
    for at, source in enumerate(sources):
        yield from [replace(source, part=part) for part in parts.get(at, ())] or [source]


def _outline(source: LogSource, settings: LogSettings, size: int) -> list[FilePart] | BlockCutter:
    """The parts of Parquet, a cutter for text that has yet to be surveyed, or no parts."""
    with suppress(*_FAULTS):
        with source.open() as file:
            if file.read(8).startswith(PARQUET):
                return list(_row_groups(file, size / (source.size or 1)))
        return plain_text_cutter(replace(source), settings, BLOCK_SIZE) or []
    return []


def _row_groups(file: BinaryIO, share: float) -> Iterator[FilePart]:
    from pyarrow import parquet

    metadata = parquet.ParquetFile(file).metadata
    first, row, rows = 0, 1, 0
    for index in range(metadata.num_row_groups):
        rows += metadata.row_group(index).num_rows
        if rows >= share * metadata.num_rows or index + 1 == metadata.num_row_groups:
            yield FilePart(first, index + 1, row)
            first, row, rows = index + 1, row + rows, 0


def _byte_ranges(
    source: LogSource, cutter: BlockCutter, size: int, start: Start
) -> Iterator[FilePart]:
    """The surveys start at once, and are awaited as the parts are asked for."""
    first, end = cutter.position[0], source.size or 0
    guesses = [
        (stop, start(_survey, source, cutter, near, stop, near != first))
        for near, stop in pairwise(range(first, end, size))
    ]

    def verified() -> Iterator[FilePart]:
        offset, line = cutter.position
        for stop, guess in guesses:
            survey = guess()
            if survey is None or survey.start != offset:
                survey = start(_survey, source, cutter, offset, stop, False)()
            if survey is None:
                break
            if survey.lines:
                yield FilePart(offset, survey.stop, line)
                offset, line = survey.stop, line + survey.lines
        yield FilePart(offset, end, line)

    return verified()


def _survey(
    source: LogSource, cutter: BlockCutter, start: int, stop: int, guess: bool
) -> _Survey | None:
    """The whole records before `stop`, from `start` or, for a `guess`, the start of its line."""
    with suppress(*_FAULTS), source.open() as file:
        if guess:
            back = max(start - _LOOK_BACK, 0)
            by_line = BlockCutter(source.name, None, back)
            by_line.feed(b"".join(read_range(file, back, start, _LOOK_BACK)))
            start = by_line.position[0]
        cutter = cutter.resumed(start, 0)
        for piece in read_range(file, start, stop, _SURVEY_BYTES):
            cutter.feed(piece)
        return _Survey(start, *cutter.position)
    return None
