"""Read messages as the lines of a JSON Lines log, and name each by its offset."""

import codecs
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streameval.logs import Block, BlockDecoder, LogSettings, Rejection
from streameval.logs.formats.blocks import decode
from streameval.logs.sources.streams import recode
from streameval.monitor.sources.base import Delivery
from streameval.monitor.sources.text import GrowingText, followed_encoding

SAMPLE = 1000  # messages from which the fields are learned

_UNIT = "offset"
_SHOWN = 1000  # bytes of a message that is no JSON at all


class MessageReader:
    def __init__(self, name: str, settings: LogSettings) -> None:
        self._name = name
        self._settings = replace(settings, encoding=settings.encoding and "utf-8")  # once recoded
        self._encoding = followed_encoding(name, b"", settings.encoding)
        self.decoder: BlockDecoder | None = None
        self.sample: list[bytes] = []

    def notice(self, values: Iterable[bytes]) -> None:
        """Add to the sample, until the fields are known."""
        if self.decoder is None:
            self.sample += filter(_is_record, map(self._line_of, values))

    def learn(self, *, final: bool) -> list[str]:
        """Find the fields, if the sample shows them. It is `final` if no more will come."""
        head = b"\n".join([*self.sample[:SAMPLE], b""])
        log = GrowingText.learn(self._name, head, self._settings, final=False)
        if log is None and final:
            log = GrowingText.learn(self._name, head, self._settings, final=True)
        if log is None:
            return []
        self.decoder = log.decoder
        return log.warnings

    def read(self, partition: int, messages: Sequence[tuple[int, bytes]], into: Delivery) -> None:
        """A message without a value, such as a tombstone, is passed over like a blank line."""
        place, offsets, lines = f"{self._name}, partition {partition}", [], []
        for offset, value in messages:
            if (line := self._line_of(value)).startswith(b"{") and self.decoder is not None:
                offsets.append(offset)
                lines.append(line)
            elif line:
                reason, raw = "not a JSON object with fields", decode(line[:_SHOWN])
                into.rejected.append(Rejection(place, offset, None, None, reason, raw, _UNIT))
        if self.decoder is None or not lines:
            return
        batch = self.decoder.decode(Block(b"\n".join([*lines, b""]), 0, 1, len(lines), True))
        rejected = [
            replace(row, file=place, line=offsets[row.line - 1], unit=_UNIT)
            for row in batch.rejected
        ]
        into.rejected = sorted(into.rejected + rejected, key=lambda row: row.line)
        numbers = np.array(offsets, np.int64)[batch.lines - 1]
        into.batch = replace(batch, file=place, unit=_UNIT, lines=numbers, rejected=())

    def _line_of(self, value: bytes) -> bytes:
        if value.startswith(codecs.BOM_UTF8):
            value = value.removeprefix(codecs.BOM_UTF8)
        else:
            value = recode(value, self._encoding)
        return value.replace(b"\n", b" ").replace(b"\r", b" ").strip()


def _is_record(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and bool(json.loads(decode(line), strict=False))
    except (ValueError, RecursionError):
        return False
