"""Follow the rows of a SQL query by a column that grows.

A new row may be an old one that was updated, which only the end of a pass can tell. So once any
rows have counted, new ones are held until then. A poll sees only the latest rows: where it cannot
rule out an update, it counts nothing and leaves its rows to a check.
"""

import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto
from typing import Any, cast

import numpy as np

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
from streameval.monitor.sources.sql.counted import CountedRows, RowEntries
from streameval.monitor.sources.sql.cursor import Floor, Lag, Mark, Order
from streameval.monitor.sources.sql.hashes import HashedColumns
from streameval.monitor.sources.sql.legacy import EarlierPosition, floor_time
from streameval.monitor.sources.sql.passes import Pass, QueryProgress
from streameval.monitor.sources.sql.polling import RowFetch, Schedule
from streameval.monitor.sources.sql.settings import SqlSettings

_GLANCE, _PATIENCE = 0.005, 0.1  # seconds that `read` waits for a chunk, and after a full one
_SILENCE = 30.0  # seconds without one, after which the status says so


@dataclass
class _Request:
    """What the thread of a pass settles before its first chunk. `started` is monotonic."""

    started: float
    start: Mark | None = None
    transactions: frozenset[int] = frozenset()
    offsets: tuple[int, ...] = (0,)


class _Stage(Enum):
    """What a pass is doing."""

    READING = auto()
    COUNTING_THE_REST = auto()
    RELEASING = auto()


class SqlSource(Source):
    """Each run starts with a check. One that is `once` and not `resumable` keeps no hashes."""

    ledger: CountedRows

    def __init__(self, url: str, sql: SqlSettings, *, once: bool, resumable: bool = True) -> None:
        self._query = Query(url, sql.query, f"{sql.prefix}query")
        self.name, self._option = self._query.name, option(f"{sql.prefix}cursor")
        if not sql.cursor:
            raise InputError(
                f"to follow {self.name}, {self._option} must name a column that grows, "
                "such as updated_at, or a serial id if rows are never updated"
            )
        self._cursor, self._lag = sql.cursor, Lag.parse(sql.lag)
        self._once, self._remembers = once, resumable or not once
        self.ledger, self._progress = CountedRows(), QueryProgress(sql.cursor)
        self._floor, self._schedule = Floor(self._lag), Schedule(sql.poll)
        self._fetch: RowFetch | None = None
        self._pass: Pass | None = None
        self._stage = _Stage.READING
        self._size = 0  # how many rows the query should give, as of the last pass
        self._layout: TableLayout | None = None
        self._names: list[str] = []
        self._has_answered = self._is_flowing = self._is_first_load = False
        self._heard = self._read_until = self._wasted = 0.0
        self._complete_until: float | None = None
        self._checked_until = 0.0
        self._status = SourceStatus("waiting", f"{self.name} has yet to answer")

    def open(self, settings: LogSettings, position: Any) -> None:
        check_kind(position, "a database")
        self._settings = settings
        if position is None:
            return
        if position["cursor"] != self._cursor:
            raise InputError(
                f"the state was following the column {quoted(position['cursor'])}, "
                f"so {self._option} cannot be {quoted(self._cursor)}"
            )
        if "floor" in position:
            self._progress = QueryProgress(self._cursor, position["rows"], earlier=position)
        else:
            self._progress = QueryProgress(**position["progress"])
            self.ledger.edits = position["edits"]

    @property
    def position(self) -> Any:
        progress = asdict(self._progress)
        return {"cursor": self._cursor, "progress": progress, "edits": self.ledger.edits}

    @property
    def lacks(self) -> str | None:
        if self._progress.is_whole:
            return None
        return f"{self.name} no longer has {self._progress.deleted:,} of the rows that have counted"

    @property
    def recount_wish(self) -> str | None:
        return self._progress.wish and f"{self.name}: {self._progress.wish}"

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
        """No id is let go until a check has looked for a label that the polls missed."""
        if self._once or self._complete_until is None:
            return 0.0
        return time.monotonic() - min(self._complete_until, self._checked_until + self.grace)

    def read(self) -> Delivery:
        delivery = Delivery()
        if self._stage is _Stage.RELEASING:
            self._release(delivery)
            return delivery
        if self._fetch is None:
            is_done = self._once and not self.may_block
            if is_done or not (self._schedule.is_due and self.ledger.is_saved):
                return delivery
            self._begin()
        assert self._fetch is not None
        try:
            chunk = self._fetch.next(_PATIENCE if self._is_flowing or self._once else _GLANCE)
        except InputError as error:
            self._fail(error, delivery)
            return delivery
        self._is_flowing = chunk is not None and len(chunk.rows) == CHUNK
        if chunk is not None and self._stage is _Stage.COUNTING_THE_REST:
            self._take_count(cast(int, chunk.rows[0][0]), delivery)
        elif chunk is not None:
            self._take(chunk, delivery)
        elif time.monotonic() - self._heard > _SILENCE and not self._status.is_failing:
            self._status = SourceStatus("waiting", f"{self.name} is slow to answer")
        return delivery

    def close(self) -> list[str]:
        if self._fetch is not None:
            self._fetch.cancel()
        self._end_pass()
        self._query.close()
        return []

    def _begin(self) -> None:
        self._heard, self._wasted = time.monotonic(), 0.0
        self._request = _Request(self._heard)
        self._is_first_load = not self._progress.rows
        chunks = self._chunks(self._request, is_check=self._schedule.is_check_due)
        self._fetch = RowFetch(self._query, chunks)

    def _chunks(self, request: _Request, *, is_check: bool) -> Generator[RowChunk]:
        """This runs on the thread of the pass."""
        if not self._once:
            request.transactions = self._query.open_transactions()
        if (earlier := self._progress.earlier) is not None:
            request.offsets = tuple(self._query.session_offsets(floor_time(earlier)))
        if not is_check:
            request.start = self._floor.start(request.transactions)
        value, _, inclusive = request.start or Mark(None, 0)
        try:
            yield from self._query.ordered(self._cursor, value, inclusive=inclusive)
        except InputError as error:
            names = [self._cursor]
            if not (self._has_answered or isinstance(error, UnreachableError)):
                with suppress(InputError):
                    names = self._query.names()
            self._check_cursor(names)
            raise

    def _check_cursor(self, names: list[str]) -> None:
        if names.count(self._cursor) != 1:
            raise InputError(
                f"{self.name}: {self._option} is {quoted(self._cursor)}, but it must be "
                f"just one of the query's columns: {listed(names, 30)}"
            )

    def _take(self, chunk: RowChunk, delivery: Delivery) -> None:
        self._has_answered, self._status = True, SourceStatus("ok")
        if self._layout is None or chunk.names != self._names:
            self._choose_columns(chunk.names, delivery)
            if delivery.changed or self._request.start is not None:
                self.close()
                self._schedule.check_next()
                self._complete_until = None
                return
        if self._pass is None:
            self._pass = self._new_pass()
        rows = len(chunk.rows)
        if self._remembers:
            new = self._take_new_rows(self._pass, chunk, delivery)
        else:
            self._pass.check_order(chunk)
            if new := rows:
                delivery.batch = self._batch(chunk, delivery)
            self._progress.rows += rows
        now = time.monotonic()
        self._wasted += (now - self._heard) * (1 - new / CHUNK)
        self._heard, delivery.is_behind = now, rows == CHUNK
        if not delivery.is_behind:
            self._judge(self._pass, delivery)

    def _choose_columns(self, names: list[str], delivery: Delivery) -> None:
        self._check_cursor(names)
        self._layout = TableLayout.of(self.name, table_of(names, []).schema, self._settings)
        self._names, self.plan = names, None
        self._hashed = HashedColumns.of(self._layout, names, self._cursor, self._settings)
        self.ledger.has_key_index = self._watches_released_ids
        if lost := self._progress.hash_by(self._hashed.read, names):
            delivery.changed = f"{self.name}: the query has lost its column {quoted(lost[0])}"

    @property
    def _watches_released_ids(self) -> bool:
        return self.holds is not None and self._hashed.key_kind == "option"

    def _new_pass(self) -> Pass:
        name, now = f"{self.name}: the column {quoted(self._cursor)} of {self._option}", wall_time()
        order, request = Order(name, self._lag, now), self._request
        begun = Pass(self._progress, self.ledger, self._hashed, order, request.start, now)
        if (earlier := self._progress.earlier) is not None:
            begun.earlier = EarlierPosition(earlier, self.ledger, self._names, request.offsets)
        return begun

    def _take_new_rows(self, current: Pass, chunk: RowChunk, delivery: Delivery) -> int:
        chunk, entries = current.new_rows(chunk)
        if not chunk.rows:
            return 0
        batch = self._batch(chunk, delivery)
        accepted = batch.lines - self._next_line
        entries["labelled"][accepted] &= batch.labelled
        if self._hashed.key_kind == "option":  # a bad row holds no id, so none replaces it
            is_bad = np.ones(len(entries), np.bool_)
            is_bad[accepted] = False
            entries["key"][is_bad] ^= 1
        if self._watches_released_ids and not self._is_first_load:
            batch = self._without_released(batch, entries[accepted])
        current.note(entries)
        if self._is_first_load:
            current.count(entries)
            delivery.batch = batch
        else:
            current.held.add(batch, entries)
        return len(entries)

    @property
    def _next_line(self) -> int:
        assert self._pass is not None
        return self._progress.rows + self._pass.held.rows + 1

    def _batch(self, chunk: RowChunk, delivery: Delivery) -> LogBatch:
        assert self._layout is not None
        table = table_of(*chunk)
        if self.plan is None:
            start = LogSource(self.name, frame=table)
            jobs = jobs_of(start, self._settings, BLOCK_SIZE, delivery.warnings.extend)
            self.plan = next(filter(None, jobs)).plan
        batch = check(self._layout.cells(table, self._next_line), self.plan)
        return for_watching(batch, self.plan)

    def _without_released(self, batch: LogBatch, entries: RowEntries) -> LogBatch:
        """Leave out repeats of ids whose wait is over, which would count as new predictions."""
        assert self.holds is not None
        assert batch.ids is not None
        repeats = np.flatnonzero(self.ledger.has_keys(entries["key"]))
        if not len(repeats) or (are_held := self.holds(batch.ids.take(repeats))).all():
            return batch
        is_kept = np.ones(len(batch), np.bool_)
        is_kept[repeats] = are_held
        self._progress.wish = "a row was updated after its wait had ended"
        return batch[is_kept]

    def _judge(self, done: Pass, delivery: Delivery) -> None:
        """Decide whether the new rows of a pass may count, once it has read them all."""
        self._fetch, self._read_until = None, time.monotonic()
        fault = done.judge() if self._remembers else None
        if self._settings.in_order and done.has_late_rows:
            fault = fault or "a row has come before others that had met their labels by order"
        if fault and done.start is not None:  # only a check can tell what the table still holds
            self._leave_to_check()
        elif fault:
            done.finish()
            delivery.changed, delivery.is_behind = f"{self.name}: {fault}", True
            self._stage = _Stage.RELEASING
        elif done.start is not None and done.held.rows and self._hashed.hides_updates:
            value, _, inclusive = done.start
            count = self._query.count_before(self._cursor, value, inclusive=inclusive)
            self._fetch, self._stage = RowFetch(self._query, count), _Stage.COUNTING_THE_REST
        else:
            self._release(delivery)

    def _take_count(self, rows_before: int, delivery: Delivery) -> None:
        """If every row that has counted is still in its place, no new one can be an update."""
        assert self._pass is not None
        self._wasted += time.monotonic() - self._heard
        if rows_before + self._pass.known == self._size:
            self._release(delivery)
        else:
            self._leave_to_check()

    def _leave_to_check(self) -> None:
        self._end_pass()
        self._schedule.wait_for_check()

    def _release(self, delivery: Delivery) -> None:
        """Deliver the next of the held rows, and end the pass with the last."""
        assert self._pass is not None
        done, self._fetch, self._stage = self._pass, None, _Stage.RELEASING
        if done.held.rows:
            delivery.batch, entries = done.held.take()
            done.count(entries)
        delivery.is_behind = bool(done.held.rows)
        if not delivery.is_behind:
            self._finish(done)

    def _finish(self, done: Pass) -> None:
        now, request = time.monotonic(), self._request
        if self._remembers:
            done.finish()
        if request.start is None:
            took = self._read_until - request.started
            # A first load takes far longer than a check of the same rows.
            self._schedule.checked(took, done.size, soon=done.has_late_rows or self._is_first_load)
            self._checked_until, self._size = request.started, done.size
        else:
            self._size += done.size - done.known
        self._floor.lift(request.transactions, done.order, request.started, now)
        self._schedule.rest(self._wasted)
        self._end_pass()
        self._complete_until = request.started

    def _end_pass(self) -> None:
        if self._pass is not None:
            self._pass.held.close()
        self._fetch, self._pass, self._stage = None, None, _Stage.READING

    def _fail(self, error: InputError, delivery: Delivery) -> None:
        """Once the query has worked, whatever stops it may pass."""
        if self._once or not (self._has_answered or isinstance(error, UnreachableError)):
            raise error
        if not self._status.is_failing:
            delivery.warnings.append(f"{error}; trying again")
        self._status = SourceStatus("outage", str(error))
        self._end_pass()
        self._complete_until = None
        self._schedule.retry(is_billed=not isinstance(error, UnreachableError))
