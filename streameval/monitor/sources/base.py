"""What `watch` needs of a source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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
    """What one `read` gives.

    One with `changed`, `gaps` or `unreadable` is not committed, and its source is read no further,
    unless the user allows gaps. For that case the source says each thing once, and carries on.

    Attributes
    ----------
    changed
        Why rows that have counted are no longer as they were, so that all must be counted afresh.
    gaps
        Each way in which rows were lost before they were read. Like `changed`, they are stored,
        so they quote no value.
    unreadable
        Why some part that is there cannot be read, by its name. The state keeps only the names.
    is_behind
        Whether more is there to be read at once.
    """

    batch: LogBatch | None = None
    rejected: list[Rejection] = field(default_factory=list)  # besides those of the batch
    changed: str | None = None
    gaps: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    is_behind: bool = False

    @property
    def losses(self) -> list[str]:
        return [*filter(None, [self.changed]), *self.gaps]

    @property
    def faults(self) -> list[str]:
        return [*self.losses, *self.unreadable.values()]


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
    is_retried
        Whether it costs little to open it again now and then, to see if a fault has been mended.
    grace, holds
        Set where ids are let go after a wait: for how many seconds they outlast it, and a function
        that says which of some ids are still held.
    """

    name: str
    plan: Plan | None = None
    has_ended = False
    ledger: Ledger | None = None
    reads_ahead = False
    is_retried = False
    grace = math.inf
    holds: Callable[[pa.Array], NDArray[np.bool_]] | None = None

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
    def origin(self) -> Any:
        """The position from which a new source reads all that this one has, and the rest."""
        return None

    @property
    def lacks(self) -> str | None:
        """Why reading from the `origin` would miss rows that have counted, or None if it would not.

        It is asked once the source has caught up, or has delivered a change.
        """
        return f"{self.name} may no longer hold all that was read from it"

    @property
    def recount_wish(self) -> str | None:
        """Why the counts differ from a replay of it now, though they are true to what it gave.

        The watch counts afresh if that loses nothing, and otherwise carries on.
        """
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
