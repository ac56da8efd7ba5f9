"""What `watch` needs of a source."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from streameval.errors import InputError
from streameval.logs import LogBatch, LogSettings, Rejection
from streameval.logs.values.ids import without_time_units
from streameval.logs.values.plan import Plan
from streameval.monitor.store.ledger import Ledger

BLOCK_SIZE = 1 << 20

SourceState = Literal["ok", "waiting", "missing", "outage", "ended"]


@dataclass(frozen=True)
class SourceStatus:
    """How a source is doing.

    Attributes
    ----------
    state
        "waiting" is for something in the ordinary course, such as a first connection. "missing"
        and "outage" say that it is not there, or cannot be read, and is being tried again.
    detail
        A sentence that names the source and the cause. It never holds a secret.
    backlog
        How many of `unit` are there but not yet read, if that is known.
    """

    state: SourceState = "ok"
    detail: str | None = None
    backlog: int | None = None
    unit: Literal["bytes", "messages", "rows", "files"] | None = None

    @property
    def is_failing(self) -> bool:
        """A log may well be missing, as between its rotation and its next row."""
        return self.state == "outage"


@dataclass
class Delivery:
    """`is_behind` says that more is there to be read at once. A gap is input that was lost."""

    batch: LogBatch | None = None
    rejected: list[Rejection] = field(default_factory=list)  # besides those of the batch
    gaps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_behind: bool = False


class Source(ABC):
    """Batches of rows, and a position from which to resume.

    Attributes
    ----------
    name
        What to call it in a message or a report. It never holds a secret.
    plan
        How the rows are being read. It is known by the first batch.
    has_ended
        Whether no more can ever come.
    ledger
        What it has read, if that is too much for a position. It is saved when the position moves.
    reads_ahead
        Whether another thread may `read` while earlier rows commit. Its positions must then stay
        as they are, and what was read must be there to read again.
    """

    name: str
    plan: Plan | None = None
    has_ended = False
    ledger: Ledger | None = None
    reads_ahead = False

    @abstractmethod
    def open(self, settings: LogSettings, position: Any) -> None:
        """Start after `position`, or at the beginning if that is None."""

    @abstractmethod
    def read(self) -> Delivery:
        """Some of what has arrived, without waiting for more."""

    @property
    def position(self) -> Any:
        """In JSON's types: just after all that `read` gave. It commits together with those rows."""
        return None

    @property
    def status(self) -> SourceStatus:
        """As of the last `read`. Any thread may ask at any time, even before `open`."""
        return SourceStatus("ended" if self.has_ended else "ok")

    @property
    def may_block(self) -> bool:
        """Whether finding nothing to read falls short of being caught up for `--once`."""
        return False

    @property
    def is_delayed(self) -> bool:
        """Whether rows may have been written that `read` cannot give yet."""
        return False

    @property
    def staleness(self) -> float:
        """For one that polls: the seconds since the moment up to which it has given every row."""
        return 0.0

    def stop(self) -> None:  # noqa: B027 - few sources need it
        """Take in no more, so that `read` is soon through with what cannot be read again."""

    def close(self) -> list[str]:
        """Returns warnings about what was left unread."""
        return []


def was_reading(position: Any) -> str:
    """The kind of source that left a position, for a message."""
    if "topic" in position:
        return f"the topic {position['topic']}"
    return (
        "a database" if "cursor" in position else "a folder" if "folder" in position else "a file"
    )


def check_kind(position: Any, kind: str) -> None:
    if position is not None and was_reading(position) != kind:
        raise InputError(f"the state was reading {was_reading(position)}, not {kind}")


def for_watching(batch: LogBatch, plan: Plan) -> LogBatch:
    """Of a batch that was read as `replay` would. Where predictions have times, each needs one."""
    if batch.ids is not None:
        batch = replace(batch, ids=without_time_units(batch.ids))
    if batch.times is None or plan.settings.holds == "labels":
        return batch
    column, lines = plan.of("time")[0].name, batch.lines.tolist()
    return batch.refusing(
        {
            row: Rejection(batch.file, lines[row], column, None, "is not a time", "", batch.unit)
            for row in np.flatnonzero(np.isnan(batch.times)).tolist()
        }
    )
