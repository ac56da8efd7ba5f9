"""Tell a log's format from its content, and split it into jobs that each make one batch."""

import lzma
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from streameval.errors import InputError, listed, option, quoted
from streameval.logs.formats.blocks import Block, BlockCutter
from streameval.logs.formats.decoder import SAMPLE_BYTES, BlockDecoder, sniff_start
from streameval.logs.formats.dialect import Header
from streameval.logs.formats.jsonarray import JsonArrayCutter
from streameval.logs.formats.rows import table_of
from streameval.logs.formats.sheets import sheets_of
from streameval.logs.formats.tables import TableLayout, frame_batches, parquet_tables, sliced
from streameval.logs.settings import LogSettings
from streameval.logs.sources import streams
from streameval.logs.sources.files import FilePart, LogSource
from streameval.logs.values.batch import LogBatch
from streameval.logs.values.checks import check
from streameval.logs.values.classes import unnamed_length, with_names_noticed
from streameval.logs.values.plan import Plan
from streameval.logs.values.planning import make_plan

SAMPLE_ROWS = 1000
_BYTES_PER_ROW = 32  # turns a block size into a number of rows of a typed table
PARQUET, _ARROW, _ZIP, _XLS = b"PAR1", b"ARROW1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ARROW_STREAM = b"\xff\xff\xff\xff"


@dataclass(frozen=True)
class ReadJob:
    """The work for one batch, which any thread may run. A delimited log has a `header`."""

    plan: Plan
    run: Callable[[], LogBatch]
    header: Header | None = None


def jobs_of(
    source: LogSource,
    settings: LogSettings,
    block_size: int,
    warn: Callable[[list[str]], None],
    earlier: Header | None = None,
) -> Iterator[ReadJob | None]:
    """The jobs of one log, in order. None comes before a wait for more input."""
    guard = _reporting_damage(source)
    with _reporting_damage(source):
        for job in _Splitter(source, settings, block_size, warn, earlier).jobs():
            yield job and replace(job, run=guard(job.run))


def plain_text_cutter(
    source: LogSource, settings: LogSettings, block_size: int
) -> BlockCutter | None:
    """A cutter at the first row, for a log whose stored bytes can be cut at any record."""
    with _reporting_damage(source), source.open() as file:
        magic, pieces = streams.peek(streams.read_pieces(file, source, block_size))
        if (
            streams.compression_of(magic)
            or streams.encoding_of(magic, settings.encoding) != "utf-8"
        ):
            return None
        if magic.startswith((PARQUET, _ARROW, _ARROW_STREAM, _ZIP, _XLS)):
            return None
        splitter = _Splitter(source, settings, block_size, lambda _: None)
        _, decoder = splitter._sniff(streams.to_utf8(pieces, None), "line")
    if decoder is None or not isinstance(cutter := decoder.cutter(), BlockCutter):
        return None
    offset, line = cutter.position
    return cutter.resumed(offset + len(BOM_UTF8) * magic.startswith(BOM_UTF8), line)


@contextmanager
def _reporting_damage(source: LogSource) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise InputError(f"cannot read {source.name}: {source.without_secrets(reason)}") from None


@dataclass(frozen=True)
class _Splitter:
    source: LogSource
    settings: LogSettings
    block_size: int
    warn: Callable[[list[str]], None]
    earlier: Header | None = None

    @property
    def rows(self) -> int:
        return max(self.block_size // _BYTES_PER_ROW, 1)

    def jobs(self) -> Iterator[ReadJob | None]:
        if self.source.frame is not None:
            batches = frame_batches(self.source.frame, self.settings)
            yield from self._tables(batches.schema, lambda _: sliced(batches, self.rows))
            return
        if (query := self.source.query) is not None:
            with closing(query), closing(query.everything()) as chunks:
                tables = (table_of(*chunk) for chunk in chunks)
                first = next(tables)
                yield from self._tables(first.schema, lambda _: chain([first], tables))
            return
        with ExitStack() as stack:
            file = stack.enter_context(self.source.open())
            magic, pieces = streams.peek(streams.read_pieces(file, self.source, self.block_size))
            if compression := streams.compression_of(magic):
                magic, pieces = streams.peek(
                    streams.decompress(pieces, compression, self.block_size)
                )
            if magic.startswith(_XLS):
                raise InputError(f"{self.source.name}: save it as xlsx or CSV, without a password")
            if not magic.startswith((PARQUET, _ARROW, _ARROW_STREAM, _ZIP)):
                text, part = streams.to_utf8(pieces, self.settings.encoding), self.source.part
                yield from self._range(text, file, part) if part else self._text(text, "line")
                return
            if compression or self.source.size is None:  # these formats are read from their end
                file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(pieces)
            file.seek(0)
            if magic.startswith(_ZIP):
                yield from self._workbook(file)
            elif magic.startswith(_ARROW_STREAM):
                stream = pa.ipc.open_stream(file)
                yield from self._tables(stream.schema, lambda _: sliced(stream, self.rows))
            else:
                yield from self._parquet(file) if magic.startswith(PARQUET) else self._arrow(file)
            self.source.done = self.source.size or self.source.done

    def _text(self, pieces: Iterator[bytes], unit: str) -> Iterator[ReadJob | None]:
        head, decoder = self._sniff(pieces, unit)
        if decoder is None:
            self.warn([f"{self.source.name} is empty"])
            return
        size = self.block_size
        if decoder.cells is not None and len(head) <= size:
            self.warn([*decoder.warnings])
            yield ReadJob(decoder.plan, partial(check, decoder.cells, decoder.plan), decoder.header)
            return
        first = (head[start : start + size] for start in range(decoder.offset, len(head), size))
        pieces = chain(first, [b""] * (self.source.size is None), pieces)
        yield from self._blocks(decoder, decoder.cutter(), pieces)

    def _range(
        self, text: Iterator[bytes], file: BinaryIO, part: FilePart
    ) -> Iterator[ReadJob | None]:
        """Some bytes of a log, which mean what the start of the whole log settles."""
        _, decoder = self._sniff(text, "line")
        if decoder is None or not isinstance(cutter := decoder.cutter(), BlockCutter):
            raise InputError(f"{self.source.name} changed while it was read")
        pieces = streams.read_range(file, part.start, part.stop, self.block_size)
        return self._blocks(decoder, cutter.resumed(part.start, part.line), pieces)

    def _blocks(
        self, decoder: BlockDecoder, cutter: BlockCutter | JsonArrayCutter, pieces: Iterator[bytes]
    ) -> Iterator[ReadJob | None]:
        self.warn([*decoder.warnings])
        count = 0
        for piece in pieces:
            if not piece:
                yield None
            elif block := cutter.feed(piece):
                count += 1
                yield ReadJob(decoder.plan, partial(decoder.decode, block), decoder.header)
        if (block := cutter.finish()) or not count:
            yield ReadJob(decoder.plan, partial(decoder.decode, block or Block(b"")))

    def _sniff(self, pieces: Iterator[bytes], unit: str) -> tuple[bytes, BlockDecoder | None]:
        """Read until the start of the log shows its columns and a row, but no longer."""
        sniff = partial(
            sniff_start, self.source.name, settings=self.settings, unit=unit, earlier=self.earlier
        )
        head, wanted = bytearray(), SAMPLE_BYTES
        for piece in pieces:
            head += piece
            if len(head) > wanted or not piece:
                if decoder := sniff(text := bytes(head), final=False):
                    return text, decoder
                wanted = max(wanted, 2 * len(head))
        if (text := bytes(head)).strip() in (b"", b"[]"):
            return b"", None
        return text, sniff(text, final=True, keeps_cells=True)

    def _workbook(self, file: BinaryIO) -> Iterator[ReadJob | None]:
        """Read the one sheet that has the wanted columns."""
        name, named = self.source.name, self.settings.sheet
        sheets = sheets_of(file, name)
        titles = [title for title in sheets if not named or title in named]
        if named and not titles:
            raise InputError(f"{name}: no sheet {listed(named)}; the sheets are {listed(sheets)}")
        fitting, faults = {}, []
        for title in titles:
            if not (first := next(sheets[title], None)):
                continue
            jobs = self._text(chain([first], sheets[title]), "row")
            try:
                if (job := next(jobs, None)) is not None:
                    fitting[title] = chain([job], jobs)
            except InputError as fault:
                faults.append(fault)
        if len(fitting) > 1:
            raise InputError(
                f"{name}: the sheets {listed(fitting)} all have the wanted columns; "
                f"choose one with {option('sheet')}"
            )
        if not fitting:
            raise faults[0] if faults else InputError(f"{name} is empty")
        ((title, rows),) = fitting.items()
        if len(titles) > 1:
            self.warn([f"{name}: only the sheet {quoted(title)} has the wanted columns"])
        yield from rows

    def _parquet(self, file: BinaryIO) -> Iterator[ReadJob]:
        from pyarrow import parquet

        opened = parquet.ParquetFile(file)

        def tables(layout: TableLayout, groups: range | None = None) -> Iterator[pa.Table]:
            done = 0
            for table in parquet_tables(file, layout, self.rows, groups):
                done += len(table)
                self.source.done = (self.source.size or 0) * done // opened.metadata.num_rows
                yield table

        return self._tables(opened.schema_arrow, tables)

    def _arrow(self, file: BinaryIO) -> Iterator[ReadJob]:
        opened = pa.ipc.open_file(file)
        batches = map(opened.get_batch, range(opened.num_record_batches))
        return self._tables(opened.schema, lambda _: sliced(batches, self.rows))

    def _tables(
        self, schema: pa.Schema, read: Callable[..., Iterator[pa.Table]]
    ) -> Iterator[ReadJob]:
        """`read` takes a layout and, for a part of a file, its row groups."""
        settings = self.settings.for_file(self.source.name)
        layout = TableLayout.of(self.source.name, schema, settings)
        tables = read(layout)
        head: list[pa.Table] = []
        while sum(map(len, head)) < SAMPLE_ROWS and (table := next(tables, None)) is not None:
            head.append(table)
        head = head or [pa.Table.from_batches([], schema)]
        start = pa.concat_tables(head).slice(0, SAMPLE_ROWS)
        sample = layout.cells(start, 1)
        plan = make_plan(settings, layout.with_categories(start).columns, sample)
        if layout.text_lists and unnamed_length(plan, sample):
            others = layout.of_text_lists()
            if not {*others.stored_names()} <= {*start.column_names}:  # Parquet left them unread
                start = next(read(others)).slice(0, SAMPLE_ROWS)
            cells = others.cells(start, 1)
            plan = with_names_noticed(plan, sample, {c.name: cells.of(c) for c in others.columns})
        row, tables = 1, chain(head, tables)
        if part := self.source.part:
            row, tables = part.line, read(layout, range(part.start, part.stop))
        for table in tables:
            yield ReadJob(plan, partial(check, layout.cells(table, row), plan))
            row += len(table)
