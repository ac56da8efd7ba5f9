"""Take held predictions out of a state: those of one id, or those of a range of time."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.checks import Id
from streameval.accumulators.examples import MISTAKES, Example
from streameval.errors import InputError, StateError, option
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.monitor.changes import note_change
from streameval.monitor.clock import wall_time
from streameval.monitor.lookup import check_is_state, held_with, keys_for
from streameval.monitor.state import MonitorState
from streameval.monitor.store.archive import Archive, empty_state
from streameval.monitor.store.database import Database
from streameval.monitor.store.digests import id_bytes
from streameval.monitor.store.waiting import TABLES, WaitingTable, holdings
from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes, Events
from streameval.pipeline.join.holding import Held
from streameval.pipeline.join.stream import StreamJoin
from streameval.pipeline.mistakes import clear_ids
from streameval.pipeline.selection import Moment, time_range
from streameval.reports.report import iso_time

_LEFT = "withdrawn/"  # before the numbers of the documents that the alerts have yet to see
_UNSEEN = "unseen"


@dataclass(frozen=True)
class Forgetting:
    """A checked request: for an `id`, or else for the times from `start` and before `stop`."""

    id: Id | None
    start: int = 0
    stop: int = 0

    @classmethod
    def of(cls, join: StreamJoin, board: Board, id_: Id | None, from_: Moment, to: Moment) -> Self:
        """Raise `InputError`, before anything has changed, for what cannot be done whole."""
        if id_ is not None and from_ is None and to is None:
            keys_for(id_)
            return cls(id_)
        start, stop = time_range(from_, to, board.spec.zone)
        if id_ is not None or start is None or stop is None:
            raise InputError(f"give either an id, or both {option('from_')} and {option('to')}")
        if (gone := join.state.let_go) and start <= gone[1] and stop > gone[0]:
            raise InputError(
                f"predictions up to {iso_time(gone[1])} are no longer held by id, so they cannot "
                f"be taken out; {option('from_')} must be later"
            )
        return cls(None, start, stop)

    def run(
        self,
        join: StreamJoin,
        state: MonitorState,
        archive: Archive,
        tell_alerts: Callable[[Events], object],
        wall: int,
    ) -> int:
        """Inside a transaction. Returns how many predictions and early labels were taken out."""
        board, count = state.board, 0
        archive.catch_up(board)
        for held in self._predictions(join):
            if len(held.rows):
                events = join.withdraw(held)
                tell_alerts(replace(events, ids=None, clear_ids=None))
                _blank_examples(board, events.clear_ids)
                count += len(held.rows)
        if self.id is not None:
            count += join.withdraw_labels(held_with(join.early, keys_for(self.id)))
        if not count:
            return 0
        if self.id is None:
            note_change(state, "forget", iso_time(self.start), iso_time(self.stop), wall)
        else:
            _blank_examples(board, clear_ids([id_bytes(self.id)]))
            note_change(state, "forget", None, "an id", wall)
        _vacate_segments(board)
        archive.rewrite(board, archive.settings())
        archive.ask_for_scrub()
        return count

    def _predictions(self, join: StreamJoin) -> Iterator[Held]:
        if self.id is not None:
            yield held_with(join.predictions, keys_for(self.id))
            return
        for held in join.predictions.scan(self.stop):
            yield held.at((held.events.dates >= self.start) & (held.events.dates < self.stop))


def forget_in(folder: str | os.PathLike[str], id_: Id | None, from_: Moment, to: Moment) -> int:
    """Forget in the state of a monitor that is stopped. Its alerts follow at its next start."""
    check_is_state(folder)
    with ExitStack() as opened:
        database = opened.enter_context(closing(Database(folder)))
        tables = [opened.enter_context(closing(WaitingTable(database, name))) for name in TABLES]
        with database.transaction():
            state, archive = empty_state(database), Archive(database)
            alerts = archive.load(state)
            for table in tables:
                table.load()
            leave_unseen(database, archive.count_deferred(state, tables))
            join, wall = StreamJoin(state.board, *holdings(tables), archive.join), wall_time()
            request = Forgetting.of(join, state.board, id_, from_, to)
            for moves in join.adopt_settings():
                archive.record(state.board, moves, 0, wall)

            def leave_for_alerts(events: Events) -> None:
                if alerts.get("followed"):  # or there is no rule that has counted them
                    number = len(database.names(f"{_LEFT}*"))
                    database.put(f"{_LEFT}{number}", events.to_npy())

            count = request.run(join, state, archive, leave_for_alerts, wall)
            archive.save_progress(state, alerts)
        check_scrubbed(database.scrub())
    return count


def leave_unseen(database: Database, changes: Changes) -> None:
    """Keep what was counted before the alerts were there to take it. It may be forgotten next."""
    if any(map(len, changes)):
        nameless = Changes(*(replace(events, clear_ids=None) for events in changes))
        database.put(_UNSEEN, nameless.to_bytes())


def take_unseen(database: Database) -> Iterator[Changes]:
    """Yield and delete what `leave_unseen` kept. It comes before all that was forgotten."""
    for name in database.names(_UNSEEN):
        yield Changes.from_bytes(database.get(name))
        database.drop(name)


def take_left_for_alerts(database: Database) -> Iterator[Events]:
    """Yield and delete the predictions, without ids, that were forgotten while no monitor ran."""
    for name in database.names(f"{_LEFT}*"):
        yield Events.of_records(np.load(io.BytesIO(database.get(name))))
        database.drop(name)
        database.ask_for_scrub()


def check_scrubbed(is_scrubbed: bool) -> None:
    if not is_scrubbed:
        raise StateError(
            "it is out of the figures, but stays in the state's files while another process "
            "reads them; try again once that has ended"
        )


def _vacate_segments(board: Board) -> None:
    """Free no place beside an overflow, which may have earlier rows of whichever would take it."""
    index, used = board.encoder.segments, board.total.numbers
    vacant = set(range(len(index.keys))).difference(used)
    index.vacate(vacant, index.freed if OVERFLOW in used else len(vacant))


def _blank_examples(board: Board, ids: NDArray[np.bytes_] | None) -> None:
    """A list also remembers the worst case that it has let go, whose place is all that it needs."""
    if ids is None or not board.spec.examples:
        return
    texts = {id_.decode(errors="backslashreplace") for id_ in ids.tolist()}
    for scope in board.scopes().values():
        for cell in scope.cells():
            for examples in cell.examples.states() if cell.examples else ():
                for kind, worst in zip(MISTAKES, examples.lists, strict=True):
                    if (dropped := worst.dropped) and dropped.id in texts:
                        worst.dropped = Example.of(kind, ("", dropped.time, dropped.score, (), {}))
