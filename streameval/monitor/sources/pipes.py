"""Rows from standard input or a named pipe. What has been read cannot be read again."""

import os
from pathlib import Path
from threading import Condition, Thread
from typing import Any

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.formats.blocks import MAX_RECORD
from streameval.monitor.sources.base import BLOCK_SIZE, Delivery, Source, SourceStatus
from streameval.monitor.sources.text import GrowingText, too_long


class PipeSource(Source):
    """A thread does the waiting, and reads about a block ahead."""

    def __init__(self, name: str, pipe: int | Path) -> None:
        self.name, self._pipe = name, pipe
        self._changed = Condition()
        self._arrived = bytearray()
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
        Thread(target=self._gather, name="streameval-pipe", daemon=True).start()

    def read(self) -> Delivery:
        with self._changed:
            arrived, self._arrived, final = self._arrived, bytearray(), self._is_closed
            self._changed.notify()
        self._text += arrived
        delivery = Delivery(is_behind=len(arrived) >= BLOCK_SIZE // 16)
        if self._is_skipping:
            _, line_end, self._text = self._text.partition(b"\n")
            self._is_skipping = not line_end
        self._log = self._log or self._start(final, delivery)
        if self._log and (taken := self._log.take(self._text, self._line, final=final)):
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
        with self._changed:
            self._is_stopped = True
            self._changed.notify()

    def close(self) -> list[str]:
        self.stop()
        is_cut = self._log is not None and self._text
        return [f"{self.name}, line {self._line}: unfinished, and not counted"] if is_cut else []

    def _start(self, final: bool, delivery: Delivery) -> GrowingText | None:
        if log := GrowingText.learn(self.name, self._text, self._settings, final=final):
            self.plan, self._line = log.decoder.plan, log.first_line
            self._text = self._text[log.start :]
            delivery.warnings += log.warnings
        return log

    def _gather(self) -> None:
        try:
            pipe = self._pipe
            descriptor = pipe if isinstance(pipe, int) else os.open(pipe, os.O_RDONLY)
            while piece := os.read(descriptor, BLOCK_SIZE):
                with self._changed:
                    self._arrived += piece
                    self._changed.wait_for(
                        lambda: self._is_stopped or len(self._arrived) < BLOCK_SIZE
                    )
                    if self._is_stopped:
                        return
        except OSError as error:
            self._fault = error
        with self._changed:
            self._is_closed = True
