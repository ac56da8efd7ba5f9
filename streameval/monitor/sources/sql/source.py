"""Follow the rows of a SQL query by a column that grows."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from streameval.errors import InputError, listed, option, quoted
from streameval.logs import LogBatch, LogSettings
from streameval.logs.formats.detection import jobs_of
from streameval.logs.formats.rows import table_of
from streameval.logs.formats.tables import TableLayout
from streameval.logs.sources.dialects import CHUNK, RowChunk
from streameval.logs.sources.files import LogSource
from streameval.logs.sources.queries import Query, UnreachableError
from streameval.logs.values.checks import check
from streameval.monitor.clock import wall_time
from streameval.monitor.sources.base import (
    BLOCK_SIZE,
    Delivery,
    Source,
    SourceStatus,
    check_kind,
    for_watching,
)
from streameval.monitor.sources.sql.lookback import Lag, LookBack, Mark
from streameval.monitor.sources.sql.polling import Poll
from streameval.monitor.store.ledger import Ledger

_INTERVAL = 1.0  # seconds between polls
_REST = 4  # after a poll, it waits this many times as long as the old rows took
_LONGEST_REST = 60.0
_GLANCE, _PATIENCE = 0.005, 0.1  # seconds that `read` waits for a chunk, and after a full one
_SILENCE = 30.0  # seconds without one, after which the status says so


@dataclass(frozen=True)
class SqlSettings:
    """The options of one feed. `prefix` comes before their names."""

    query: str | None = None
    cursor: str | None = None
    lag: str | None = None
    prefix: str = ""


class SqlSource(Source):
    """Its position is where the next poll starts. The ledger has the rows read from there on."""

    ledger: Ledger

    def __init__(self, url: str, sql: SqlSettings, *, once: bool, resumable: bool = True) -> None:
        self._query = Query(url, sql.query, f"{sql.prefix}query")
        self.name, self._option = self._query.name, option(f"{sql.prefix}cursor")
        if not sql.cursor:
            raise InputError(
                f"to follow {self.name}, {self._option} must name a column that grows, "
                "such as updated_at or a serial id"
            )
        self._cursor, self._lag, self._once = sql.cursor, Lag.parse(sql.lag), once
        self.ledger = Ledger()
        self._poll: Poll | None = None
        self._layout: TableLayout | None = None
        self._names: list[str] = []
        self._notes: list[str] = []
        self._is_checked = self._has_answered = self._is_flowing = False
        self._next_poll = self._started = self._heard = self._wasted = 0.0
        self._complete_until: float | None = None
        self._status = SourceStatus("waiting", f"{self.name} has yet to answer")

    def open(self, settings: LogSettings, position: Any) -> None:
        check_kind(position, "a database")
        if position is not None and position["cursor"] != self._cursor:
            raise InputError(
                f"the state was following the column {quoted(position['cursor'])}, "
                f"so {self._option} cannot be {quoted(self._cursor)}"
            )
        self._settings = settings
        self._rows: int = position["rows"] if position else 0
        name = f"{self.name}: the column {quoted(self._cursor)} of {self._option}"
        self._look_back = LookBack(name, self._lag, self.ledger, position)

    @property
    def position(self) -> Any:
        return {"cursor": self._cursor, "rows": self._rows} | self._look_back.dump()

    @property
    def status(self) -> SourceStatus:
        return self._status

    @property
    def may_block(self) -> bool:
        return self._complete_until is None

    @property
    def is_delayed(self) -> bool:
        return self._complete_until is None or self._status.state != "ok"

    @property
    def staleness(self) -> float:
        if self._once or self._complete_until is None:
            return 0.0
        return time.monotonic() - self._complete_until

    def read(self) -> Delivery:
        delivery = Delivery()
        if self._poll is None:
            if time.monotonic() < self._next_poll or (self._once and not self.may_block):
                return delivery
            self._begin()
        assert self._poll is not None
        try:
            chunk = self._poll.next(_PATIENCE if self._is_flowing or self._once else _GLANCE)
        except InputError as error:
            self._fail(error, delivery)
            return delivery
        self._is_flowing = chunk is not None and len(chunk.rows) == CHUNK
        if chunk is not None:
            self._take(chunk, delivery)
        elif self._poll.has_ended:
            self._finish()
        elif time.monotonic() - self._heard > _SILENCE and not self._status.is_failing:
            self._status = SourceStatus("waiting", f"{self.name} is slow to answer")
        return delivery

    def close(self) -> list[str]:
        if self._poll is not None:
            self._poll.cancel()
        self._query.close()
        return []

    def _begin(self) -> None:
        self._started = self._heard = time.monotonic()
        self._wasted = 0.0
        self._look_back.begin(wall_time())
        chunks = self._chunks(self._look_back.floor, inclusive=self._look_back.is_inclusive)
        self._poll = Poll(self._query, chunks)

    def _chunks(self, floor: Mark | None, *, inclusive: bool) -> Generator[RowChunk]:
        """This runs on the poll's thread."""
        if not self._is_checked:
            if (names := self._query.names()).count(self._cursor) != 1:
                raise InputError(
                    f"{self.name}: {self._option} is {quoted(self._cursor)}, but it must be "
                    f"just one of the query's columns: {listed(names, 30)}"
                )
            if self._query.has_null(self._cursor):
                self._notes = [
                    f"{self.name}: some rows have no {quoted(self._cursor)}, "
                    "and are not read until they have one"
                ]
            self._is_checked = True
        yield from self._query.ordered(self._cursor, floor and floor.value, inclusive=inclusive)

    def _take(self, chunk: RowChunk, delivery: Delivery) -> None:
        self._has_answered = delivery.is_behind = True
        delivery.warnings += self._notes
        if self._layout is None or chunk.names != self._names:
            schema = table_of(chunk.names, []).schema
            self._layout = TableLayout.of(self.name, schema, self._settings)
            self._names, self.plan = chunk.names, None
            if not self._look_back.read_by(sorted(self._layout.stored_names()), chunk.names):
                delivery.gaps.append(
                    f"{self.name}: the query has lost a column by which rows were known again, "
                    "so any that committed late since the last poll are not read"
                )
                self.close()
                self._poll = None
                return
        rows = self._look_back.fresh(chunk, self._cursor, wall_time())
        if rows:
            delivery.batch = self._batch(self._layout, RowChunk(chunk.names, rows), delivery)
        now = time.monotonic()
        self._wasted += (now - self._heard) * (1 - len(rows) / CHUNK)
        self._heard, self._status = now, SourceStatus("ok")

    def _batch(self, layout: TableLayout, chunk: RowChunk, delivery: Delivery) -> LogBatch:
        table = table_of(*chunk)
        if self.plan is None:
            start = LogSource(self.name, frame=table)
            jobs = jobs_of(start, self._settings, BLOCK_SIZE, delivery.warnings.extend)
            self.plan = next(filter(None, jobs)).plan
        batch = check(layout.cells(table, self._rows + 1), self.plan)
        self._rows += len(table)
        return for_watching(batch, self.plan)

    def _finish(self) -> None:
        self._look_back.finish()
        self._poll, self._complete_until = None, self._started
        rest = min(_REST * self._wasted, _LONGEST_REST)
        self._next_poll = time.monotonic() + max(rest, _INTERVAL)

    def _fail(self, error: InputError, delivery: Delivery) -> None:
        """Once the query has worked, whatever stops it may pass."""
        if self._once or not (self._has_answered or isinstance(error, UnreachableError)):
            raise error
        if not self._status.is_failing:
            delivery.warnings.append(f"{error}; trying again")
        self._status = SourceStatus("outage", str(error))
        self._poll = self._complete_until = None
        self._next_poll = time.monotonic() + _INTERVAL
