"""Tell a few bad rows, which are skipped, from so many that the settings must be at fault."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.state import Dump
from streameval.errors import InputError, option
from streameval.logs import LogSettings, Rejection
from streameval.monitor.core import Core
from streameval.monitor.sources import Delivery
from streameval.pipeline.spec import Feed

LATEST_ROWS = 1000
ROWS_PER_BAD_ONE = 20

_KEY = "bad_rows"
# The options that decide whether a row can be read.
_READING = (
    *("label", "score", "prediction", "time", "label_time", "id", "label_id", "weight"),
    *("positive", "negative", "rename", "softmax", "time_format", "tz", "decimal", "encoding"),
)


class TooManyBadRowsError(InputError):
    """The rows that are left would be no fair sample."""


class BadRows:
    """Remembers the latest rows of each feed, among the state's positions.

    For a feed it keeps how many there were, up to `LATEST_ROWS`, and how many rows ago each bad
    one came. Under ``"reading"`` is a checksum of the options that last met bad rows.

    Attributes
    ----------
    cause_for_recount
        Set if an earlier run met bad rows under other options than those of this one.
    """

    def __init__(self, core: Core) -> None:
        self._spec, self._reading = core.spec, _checksum(core.spec.reading)
        self._known: Dump = core.state.positions.get(_KEY, {})
        self.cause_for_recount = None
        if self._known.get("reading", self._reading) != self._reading:
            self.cause_for_recount = "some rows could not be read under the earlier options"
            self._known = {}
        self._delivery, self._seen = Delivery(), 0
        self._places: list[int] = []  # of the bad rows, from the first row of the delivery

    @contextmanager
    def judging(self, feed: Feed, delivery: Delivery, positions: Dump) -> Iterator[None]:
        """Within this, `check` takes the delivery's bad rows. They go into `positions`."""
        self._seen, ages = self._known.get(feed, (0, []))
        self._delivery, self._places = delivery, [-age for age in ages]
        try:
            yield
        except TooManyBadRowsError:
            if self._seen:  # the options that mend these rows may give earlier ones another meaning
                positions[_KEY] = self._known | {"reading": self._reading}
            raise
        if rows := sum(map(len, _line_groups(delivery))):
            recent = self._places[-LATEST_ROWS // ROWS_PER_BAD_ONE :]
            ages = [rows - place for place in recent if rows - place < LATEST_ROWS]
            self._known = self._known | {feed: [min(self._seen + rows, LATEST_ROWS), ages]}
            if self._places:
                self._known["reading"] = self._reading
            positions[_KEY] = self._known

    def check(self, rejected: Sequence[Rejection]) -> None:
        """Raise if more than one row, and more than one in 20 of any 1,000 in a row, are bad."""
        lines = np.sort(np.concatenate(_line_groups(self._delivery)))
        new = np.sort(np.searchsorted(lines, [row.line for row in rejected]))
        self._places += new.tolist()
        if self._spec.reads_past_bad_rows:
            return
        rows = min(self._seen + len(lines), LATEST_ROWS)
        places = np.array(self._places)
        within = np.arange(1, len(places) + 1) - np.searchsorted(places, places - LATEST_ROWS + 1)
        most = int(within[-len(new) :].max())
        is_all_there_is = self._spec.pace == "replay" and most == rows
        if most * ROWS_PER_BAD_ONE > rows and (most > 1 or is_all_there_is):
            raise TooManyBadRowsError(
                f"{rejected[0]}; {most:,} of {rows:,} rows are bad, so the reading stops before "
                f"them: mend the options or the log, or give {option('on_error', 'skip')} to leave "
                "such rows out"
            )


def _line_groups(delivery: Delivery) -> list[NDArray[np.int64]]:
    """The lines of a delivery's rows, good and bad, but for those that are filtered out."""
    rejected, groups = delivery.rejected, []
    if (batch := delivery.batch) is not None:
        rejected = [*rejected, *batch.rejected]
        groups.append(batch.lines if batch.wanted is None else batch.lines[batch.wanted])
    return [*groups, np.array([row.line for row in rejected], np.int64)]


def _checksum(settings: LogSettings) -> int:
    return crc32(ascii([getattr(settings, name) for name in _READING]).encode())
