"""Learn a text log's format from its first bytes, and decode its blocks."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from streameval.errors import InputError, quoted
from streameval.logs.formats import undecodable
from streameval.logs.formats.blocks import MAX_RECORD, TOO_LONG, Block, BlockCutter
from streameval.logs.formats.delimited import DelimitedLayout
from streameval.logs.formats.dialect import Header, find_header
from streameval.logs.formats.jsonarray import JsonArrayCutter
from streameval.logs.formats.jsonfields import json_layout
from streameval.logs.formats.jsonlines import JsonLayout
from streameval.logs.formats.limits import TooLargeError
from streameval.logs.settings import LogSettings
from streameval.logs.values.batch import LogBatch
from streameval.logs.values.cells import Cells
from streameval.logs.values.checks import check
from streameval.logs.values.classes import unnamed_length, with_names_noticed
from streameval.logs.values.columns import in_file
from streameval.logs.values.plan import Plan
from streameval.logs.values.planning import make_plan
from streameval.roles import NUMBER_ROLES

SAMPLE_BYTES = 128 << 10

_JSON_ACROSS_LINES = re.compile(rb'\s*(?:\[\s*[{\]]|\{[ \t]*[\r\n]\s*")')
# The first lines may be comments, or the tail of a record that rotation cut.
_JSON_LINES = re.compile(
    rb'\s*\{\s*"|(?:[^\r\n]*+[\r\n]++){1,3}[ \t]*\{ *"[^\r\n\t]*\},? *(?:[\r\n]|\Z)'
)
_LATE_ARRAY = re.compile(rb'(?:(?:#|//|/\*|```)[^\r\n]*+[\r\n]++)+\s*\[\s*\{\s*"')


@dataclass(frozen=True)
class BlockDecoder:
    """Turns any block of one text log into a batch. It is picklable and never changes.

    The rows start at byte `offset`. `sampled` counts the rows that the plan was made from.
    Only if asked does it keep their `cells`, where they are the whole log, to spare a second parse.
    """

    layout: DelimitedLayout | JsonLayout
    plan: Plan
    offset: int
    sampled: int
    warnings: tuple[str, ...]
    cells: Cells | None = None

    @property
    def header(self) -> Header | None:
        return self.layout.header if isinstance(self.layout, DelimitedLayout) else None

    def cutter(self) -> BlockCutter | JsonArrayCutter:
        """A cutter for the log's bytes from `offset` on."""
        return self.layout.cutter()

    def decode(self, block: Block) -> LogBatch:
        """The block's rows. Bad ones are in the batch's `rejected`, whatever `on_error` says."""
        if undecodable.is_utf8(block.data):
            return check(self.layout.cells(block, self.plan), self.plan)
        cells = self.layout.cells(undecodable.with_marks(block), self.plan)
        return check(undecodable.refuse_marked_rows(cells, self.plan), self.plan)


def sniff_start(
    file: str,
    text: bytes,
    settings: LogSettings,
    *,
    final: bool,
    preamble: int = 50,
    unit: str = "line",
    keeps_cells: bool = False,
    earlier: Header | None = None,
) -> BlockDecoder | None:
    """Find the decoder from as little of a log's start as shows its columns and a row.

    Unless the text is `final`, None asks for more of it. The header may still come while there are
    no more than `preamble` lines, comments aside. One of many logs is quicker to read if given the
    header of an `earlier` one.
    """
    size = SAMPLE_BYTES
    while True:
        sample, is_all = text[:size], len(text) <= size
        is_complete = final and is_all
        is_last_try = is_complete or size > MAX_RECORD
        try:
            decoder = sniff(
                file,
                sample,
                settings,
                complete=is_complete,
                unit=unit,
                keeps_cells=keeps_cells,
                earlier=earlier,
            )
            if decoder.sampled or is_last_try:
                return decoder
        except TooLargeError:
            raise
        except InputError:
            lines = sample.splitlines()
            if size > MAX_RECORD and len(lines) == 1:
                raise InputError(f"{file}, line 1: {TOO_LONG}") from None
            ended = lines if sample.endswith((b"\n", b"\r")) else lines[:-1]
            if is_last_try or sum(line[:1] not in (b"", b"#") for line in ended) > preamble:
                raise
        if is_all:
            return None
        size = min(4 * size, MAX_RECORD + SAMPLE_BYTES)


def sniff(
    file: str,
    head: bytes,
    settings: LogSettings,
    *,
    complete: bool,
    unit: str = "line",
    keeps_cells: bool = False,
    earlier: Header | None = None,
) -> BlockDecoder:
    """The decoder for a log that starts with `head`: UTF-8 without a byte order mark.

    `complete` says that there is no more; otherwise a last, partial line is not looked at.
    """
    whole_lines = head if complete else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
    is_utf8, advice = (
        undecodable.is_utf8(whole_lines),
        undecodable.encoding_advice(settings.encoding),
    )
    try:
        decoder = _sniff(file, head, settings, complete, unit, earlier)
    except InputError as error:
        if b"\0" in head[:1024]:
            raise InputError(f"{file}: not a format that can be read, or it {advice}") from None
        if not is_utf8:
            error.args = (f"{error}; the log {advice}",)
        elif _LATE_ARRAY.match(head):
            error.args = (f"{file}: a JSON array must start its file; remove the lines around it",)
        raise
    if not is_utf8 and (names := undecodable.marked_names(decoder.plan.columns)):
        raise InputError(f"{file}: the name {quoted(names[0])} {advice}")
    is_whole = complete and is_utf8 and head.endswith(b"\n") and not _JSON_ACROSS_LINES.match(head)
    return decoder if keeps_cells and is_whole else replace(decoder, cells=None)


def _sniff(
    file: str, head: bytes, settings: LogSettings, complete: bool, unit: str, earlier: Header | None
) -> BlockDecoder:
    layout: DelimitedLayout | JsonLayout
    settings, delimiter, decimal = settings.for_file(file), None, None
    spans_lines = bool(_JSON_ACROSS_LINES.match(head))
    if spans_lines or _JSON_LINES.match(head):
        cutter = JsonArrayCutter(file) if spans_lines else BlockCutter(file, None)
        sample = (
            cutter.feed(head + b"\n" * complete) or (complete and cutter.finish()) or Block(b"")
        )
        try:
            layout, warnings = json_layout(
                file, sample, settings, one_per_line=not spans_lines, complete=complete
            )
        except InputError as error:
            raise in_file(file, error) from None
        columns, offset = layout.columns, 0
        cells = layout.cells(sample := undecodable.with_marks(sample), None)
    else:
        if not complete:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1]
        layout, sample, cells, decimal = _delimited_start(file, head, settings, unit, earlier)
        header = layout.header
        delimiter = header.delimiter if unit == "line" else None
        columns, offset, warnings = header.columns, header.offset, [*header.warnings]
    plan = make_plan(settings, columns, cells, delimiter, decimal)
    if unnamed_length(plan, cells):
        plan = with_names_noticed(plan, cells, layout.lists_in(sample))
    if plan.decimal == "," and (unit == "row" or isinstance(layout, JsonLayout)):
        # These formats' own numbers become text with a point, so 1.234 may be one of those.
        weights = {each.role for each in plan.of(*NUMBER_ROLES) if each.is_number}
        plan = replace(plan, decimal=None, point_may_group=frozenset(weights))
    notes = tuple(f"{file}: {warning}" for warning in warnings)
    return BlockDecoder(layout, plan, offset, len(cells.lines), notes, cells)


def _delimited_start(
    file: str, head: bytes, settings: LogSettings, unit: str, earlier: Header | None
) -> tuple[DelimitedLayout, Block, Cells, str | None]:
    """Return the layout, the first rows, and what `DelimitedLayout.sample` makes of them."""

    def below(header: Header) -> tuple[DelimitedLayout, Block, Cells, str | None]:
        layout = DelimitedLayout(file, header, unit)
        rows = undecodable.with_marks(Block(head[header.offset :], header.offset, header.line))
        return layout, rows, *layout.sample(rows, settings)

    with suppress(InputError):  # which the search for a header then meets, or gets around
        if earlier and (header := earlier.again(head, settings)):
            layout, rows, cells, decimal = below(header)
            if not cells.broken and len(cells.lines) == rows.data.count(b"\n"):  # all are rows
                return layout, rows, cells, decimal
    try:
        header = find_header(head, settings)
    except InputError as error:
        raise in_file(file, error) from None
    return below(header)
