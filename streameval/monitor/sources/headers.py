"""Learn the format of each file of a log, from its own start or else from the last header."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.formats.delimited import DelimitedLayout, SecondHeaderError
from streameval.logs.formats.jsonlines import JsonLayout
from streameval.monitor.sources.text import GrowingText

_ODD_LINES = 3  # that may start JSON Lines before a row shows the types of their values


@dataclass
class Headers:
    """After copy and truncate, a CSV goes on without its header.

    JSON Lines have none, and a new file may show just one odd row, so their last keys hold.

    Attributes
    ----------
    last
        The last header as Latin-1 text, or a JSON object with null for each key that was read.
    """

    settings: LogSettings
    last: str = ""

    def learn(self, name: str, head: bytes, *, has_mark: bool, final: bool) -> GrowingText | None:
        """Find the format of the text that starts with `head`, or None if that needs more."""
        settings = replace(self.settings, encoding="utf-8") if has_mark else self.settings
        try:
            log = GrowingText.learn(name, head, settings, final=final)
            if log is None and self.last and b"\n" in head:  # a header, or a lone row?
                GrowingText.learn(name, head, settings, final=True)
        except InputError:
            if (log := self._inherited(name, head, settings)) is None:
                raise
            return _once_shown(log, head, final=final)
        if log is None:
            return None
        if self._is_json and _is_json(log) and not log.decoder.plan.of("time"):
            last = self._inherited(name, head, settings)
            if last and last.decoder.plan.of("time"):
                return _once_shown(last, head, final=final)
        layout = log.decoder.layout
        if isinstance(layout, JsonLayout):
            self.last = json.dumps(_with_nulls(layout)) + "\n"
        elif layout.header.written:
            self.last = head[: log.start].rstrip().splitlines()[-1].decode("latin-1") + "\n"
        return log

    @property
    def _is_json(self) -> bool:
        return self.last.startswith("{")

    def _inherited(self, name: str, head: bytes, settings: LogSettings) -> GrowingText | None:
        """The last header's format, unless `head` starts with what looks like another header."""
        if not self.last:
            return None
        text = self.last.encode("latin-1") + head[: head.rfind(b"\n") + 1 or None]
        log = GrowingText.learn(name, text, settings, final=True)
        if log is None or _is_json(log):
            return log
        if _may_be_a_header(head.partition(b"\n")[0], log):
            return None
        notes = (*log.decoder.warnings, f"{name} has no header now, so its last one holds")
        return replace(log, start=0, decoder=replace(log.decoder, warnings=notes))


def _is_json(log: GrowingText) -> bool:
    return not isinstance(log.decoder.layout, DelimitedLayout)


def _may_be_a_header(line: bytes, log: GrowingText) -> bool:
    try:
        taken = log.take(line, 1, final=True)
    except SecondHeaderError:
        return True
    return bool(taken and taken.batch.rejected) and not re.search(rb"\d", line)


def _once_shown(log: GrowingText, head: bytes, *, final: bool) -> GrowingText | None:
    """Keys alone do not say how to read the values, so wait for a row that has them."""
    if final or not _is_json(log) or head.count(b"\n") > _ODD_LINES:
        return log
    taken = log.take(head, 1, final=False)
    return log if taken and len(taken.batch) else None


def _with_nulls(layout: JsonLayout) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for *outer, key in sorted(layout.paths.values(), key=len, reverse=True):
        inner = row
        for name in outer:
            inner = inner.setdefault(name, {})
        inner.setdefault(key, None)
    return row
