"""Rows from standard input or a named pipe. What has been read cannot be read again."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.formats.blocks import MAX_RECORD
from streameval.logs.formats.delimited import SecondHeaderError
from streameval.monitor.sources.base import BLOCK_SIZE, Delivery, Source, SourceStatus
from streameval.monitor.sources.text import GrowingText, Taken, too_long
from streameval.threads import ReadAhead

_BLOCKS_AHEAD = 2


class PipeSource(Source):
    """A thread does the waiting, and reads a little ahead."""

    def __init__(self, name: str, pipe: int | Path) -> None:
        self.name = name
        self._pieces, self._arrived = _pieces_of(pipe), deque[bytes]()
        self._reads = ReadAhead[bool]("pipe")
        self._is_closed = self._is_stopped = self._is_skipping = False
        self._fault: OSError | None = None
        self._text, self._line = b"", 1
        self._log: GrowingText | None = None

    @property
    def status(self) -> SourceStatus:
        if self.plan is None and not self.has_ended:
            return SourceStatus("waiting", f"no row has come from {self.name} yet")
        return super().status

    @property
    def may_block(self) -> bool:
        return not (self.has_ended or self._is_stopped)

    def open(self, settings: LogSettings, position: Any) -> None:
        self._settings = settings
        for _ in range(_BLOCKS_AHEAD):
            self._reads.start(self._gather)

    def read(self) -> Delivery:
        self._keep_reading()
        final = self._is_closed
        arrived = b"".join([self._arrived.popleft() for _ in range(len(self._arrived))])
        self._text += arrived
        delivery = Delivery(is_behind=len(arrived) >= BLOCK_SIZE // 16)
        if self._is_skipping:
            _, line_end, self._text = self._text.partition(b"\n")
            self._is_skipping = not line_end
        if taken := self._take(final, delivery):
            delivery.batch = taken.batch
            self._text, self._line = self._text[taken.size :], self._line + taken.lines
            delivery.is_behind |= final or b"\n" in self._text
        if len(self._text) > MAX_RECORD and b"\n" not in self._text:
            delivery.rejected.append(too_long(self.name, self._line, self._text))
            self._text, self._line, self._is_skipping = b"", self._line + 1, True
        if final and delivery.batch is None:
            if self._fault is not None:
                raise InputError(f"cannot read {self.name}: {self._fault.strerror}")
            self.has_ended = True
        return delivery

    def stop(self) -> None:
        self._is_stopped = True
        self._keep_reading()  # to learn whether the pipe has ended, so that its last line is whole
        self._reads.cancel()
        self._reads.close()

    def close(self) -> list[str]:
        self.stop()
        is_cut = self._log is not None and self._text
        return [f"{self.name}, line {self._line}: unfinished, and not counted"] if is_cut else []

    def _take(self, final: bool, delivery: Delivery) -> Taken | None:
        while log := self._log or self._start(final, delivery):
            try:
                self._log = log
                return log.take(self._text, self._line, final=final)
            except SecondHeaderError:
                self._log = None
        return None

    def _start(self, final: bool, delivery: Delivery) -> GrowingText | None:
        if log := GrowingText.learn(self.name, self._text, self._settings, final=final):
            self.plan, self._line = log.decoder.plan, self._line + log.first_line - 1
            self._text = self._text[log.start :]
            delivery.warnings += log.warnings
        return log

    def _keep_reading(self) -> None:
        """Start another read in place of each that has filled its block."""
        for _ in range(_BLOCKS_AHEAD):
            if self._is_closed or not self._reads.is_ready():
                return
            try:
                self._is_closed = not self._reads.take()
            except OSError as error:
                self._is_closed, self._fault = True, error
            if not (self._is_closed or self._is_stopped):
                self._reads.start(self._gather)

    def _gather(self) -> bool:
        """Hand over each piece as it comes, up to a block. False at the end of the pipe."""
        size = 0
        for piece in self._pieces:
            self._arrived.append(piece)
            size += len(piece)
            if size >= BLOCK_SIZE or self._is_stopped:
                return True
        return False


def _pieces_of(pipe: int | Path) -> Iterator[bytes]:
    descriptor = pipe if isinstance(pipe, int) else os.open(pipe, os.O_RDONLY)
    while piece := os.read(descriptor, BLOCK_SIZE):
        yield piece
