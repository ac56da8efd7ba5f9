"""One pass over a query's rows: which are new, and what became of those that had counted."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.accumulators.checks import SECOND
from streameval.errors import option
from streameval.logs.sources.dialects import RowChunk
from streameval.monitor.sources.sql.changes import Fates, fates_of
from streameval.monitor.sources.sql.counted import ENTRY, CountedRows, RowEntries, joined
from streameval.monitor.sources.sql.cursor import NULL_PLACE, Mark, Order
from streameval.monitor.sources.sql.hashes import HashedColumns, Tagger, hashes_of, have_values
from streameval.monitor.sources.sql.held import HeldRows
from streameval.monitor.sources.sql.legacy import EarlierPosition
from streameval.monitor.sources.sql.sweep import Missing, Sweep

_LAST_PLACE = (1 << 63) - 2
_DELETED_KEPT = 2 * 86_400 * SECOND  # so that a table which is loaded again does not count twice


@dataclass
class QueryProgress:
    """A source's position.

    Attributes
    ----------
    rows, deleted
        How many rows have been given, and how many of those the query no longer has.
    era
        The number of checks that have found anything new.
    newest, horizon
        The last place that has counted, and the last that retention has reached.
    columns, version
        The columns of the tags, and how often those have changed.
    former, assumed, earlier
        Until a check has made every tag anew: the columns of older tags; the place up to which
        rows have counted whose tags cannot be made; and the position of an earlier release.
    wish
        Why the counts differ from a replay, though no row has counted wrongly.
    """

    cursor: str
    rows: int = 0
    deleted: int = 0
    era: int = 0
    newest: int = NULL_PLACE
    horizon: int = NULL_PLACE
    columns: list[str] = field(default_factory=list)
    version: int = 0
    former: list[list[str]] = field(default_factory=list)
    assumed: int | None = None
    earlier: Any = None
    wish: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether retention has taken no rows, so that counting afresh would lose no history."""
        return self.horizon == NULL_PLACE

    @property
    def is_rehashing(self) -> bool:
        return bool(self.former) or self.assumed is not None or self.earlier is not None

    def hash_by(self, columns: list[str], names: list[str]) -> list[str]:
        """Make tags of these `columns` from now on. Return those of older tags not in `names`."""
        former = self.former
        if self.columns not in ([], columns) and self.rows:
            former = [*former, self.columns]
            self.version += 1
        self.columns = columns
        self.former = [each for each in former if {*each} <= {*names}]
        if lost := sorted({name for each in former for name in each} - {*names}):
            self.assumed = self.newest
        return lost


class NewRows(NamedTuple):
    chunk: RowChunk
    entries: RowEntries


class Pass:
    """A poll from `start` on, or a check of all rows if that is None. `now` is the wall clock.

    It finds the `new_rows` of each chunk, and is told to `note` them. Then it can `judge` what
    became of the missing rows. If the counts are still right, the new rows `count`, and `finish`
    records the rest.

    Attributes
    ----------
    size, known
        How many rows it has been given, and how many of those had counted.
    held
        The new rows that have yet to count.
    has_late_rows
        Whether it has found a new row before one that had counted.
    earlier
        Set it before the first rows, if the progress has such a position.
    """

    def __init__(
        self,
        progress: QueryProgress,
        counted: CountedRows,
        columns: HashedColumns,
        order: Order,
        start: Mark | None,
        now: int,
    ) -> None:
        self._progress, self._counted, self._columns = progress, counted, columns
        self.order, self.start, self._now = order, start, now
        self._had, self._newest = progress.rows, progress.newest
        self._verdict: tuple[RowEntries, Fates] | None = None
        self.held = HeldRows()
        self._recent: list[RowEntries] = []
        self._former_predictions = [np.empty(0, np.int64)]
        self._has_recent = self._is_finished = False
        self.size, self.known, self.has_late_rows = 0, 0, False
        self.earlier: EarlierPosition | None = None
        # Databases differ on whether NULL sorts first or last, so those rows are swept apart.
        self._placed = self._lane((NULL_PLACE if start is None else start.place) + 1, _LAST_PLACE)
        self._unplaced = self._lane(NULL_PLACE, NULL_PLACE)

    def new_rows(self, chunk: RowChunk) -> NewRows:
        """Find those of the next rows that have not counted."""
        self.size += len(chunk.rows)
        at = chunk.names.index(self._progress.cursor)
        unplaced = RowChunk(chunk.names, [row for row in chunk.rows if row[at] is None])
        placed = RowChunk(chunk.names, [row for row in chunk.rows if row[at] is not None])
        found = []
        if unplaced.rows:
            places = np.full(len(unplaced.rows), NULL_PLACE)
            found.append(self._new_among(unplaced, places, *self._unplaced))
        if placed.rows:
            places = self.order.places([row[at] for row in placed.rows])
            found.append(self._new_among(placed, places, *self._placed))
        rows = [row for each in found for row in each.chunk.rows]
        return NewRows(RowChunk(chunk.names, rows), joined([each.entries for each in found]))

    def check_order(self, chunk: RowChunk) -> None:
        """Check the cursor of rows that are all taken for new."""
        at = chunk.names.index(self._progress.cursor)
        if values := [row[at] for row in chunk.rows if row[at] is not None]:
            self.order.places(values)

    def note(self, entries: RowEntries) -> None:
        """Take note of new rows, which may be what some missing ones have become."""
        self._note_recent(entries)
        self.has_late_rows |= bool(entries["place"].min() < self._newest)

    def count(self, entries: RowEntries) -> None:
        """Record new rows as counted."""
        self._counted.put(entries)
        self._progress.rows += len(entries)
        self._progress.newest = max(self._progress.newest, int(entries["place"].max()))

    def judge(self) -> str | None:
        """Return why the counts are wrong, if they are. Call it once, after the last rows."""
        progress, missing = self._progress, self._missing()
        if progress.earlier is not None and (missed := self.known - self._had) > 0:
            return f"an earlier release missed {missed:,} of the rows"
        if not len(missing.entries):
            return None
        kept, key_kind = self._placed[0].oldest_kept, self._columns.key_kind
        kept, recent = kept[kept["era"] < progress.era], joined(self._recent)
        fates = fates_of(
            missing,
            recent,
            kept,
            key_kind,
            is_whole=progress.is_whole,
            former_predictions=np.concatenate(self._former_predictions),
        )
        self._verdict = missing.entries, fates
        if self.start is None and (unclear := int(fates.unclear.sum())):
            return (
                f"{_rows(unclear)} changed or deleted, "
                f"and it takes {option('id')} or a column named id to tell which"
            )
        if not (count := int(fates.updated.sum())):
            return None
        if key_kind == "option":
            return f"{_rows(count)} changed in more than getting a label"
        return f"{_rows(count)} changed, and only under {option('id')} is a new label a correction"

    def finish(self) -> None:
        """Record what became of the missing rows. A second call does nothing."""
        if self._is_finished:
            return
        progress, self._is_finished = self._progress, True
        if self._verdict is not None:
            self._settle_updates(*self._verdict)
            if self.start is None:
                self._settle_deletions(*self._verdict)
        if self.start is None:
            self._end_rehashing()
            progress.era += self._has_recent
        if not progress.deleted:
            progress.horizon = NULL_PLACE

    def _missing(self) -> Missing:
        """The entries that this pass should have met, and has not."""
        missing = self._placed[0].finish()
        if self.start is not None:  # rows may share the floor's place, and be before its value
            is_judged = missing.entries["place"] > self.start.place
        else:
            missing = Missing.of([self._unplaced[0].finish(), missing])
            if self._progress.assumed is None:
                return missing
            is_judged = missing.entries["version"] == self._progress.version
        return Missing(missing.entries[is_judged], missing.kept_before[is_judged])

    def _lane(self, first: int, last: int) -> tuple[Sweep, list[Tagger]]:
        progress = self._progress
        taggers = [
            Tagger([progress.cursor, *each]) for each in (progress.columns, *progress.former)
        ]
        return Sweep(self._counted, first, last, progress.horizon), taggers

    def _new_among(
        self, chunk: RowChunk, places: Ints, sweep: Sweep, taggers: list[Tagger]
    ) -> NewRows:
        progress = self._progress
        sweep.reach(int(places[0]), int(places[-1]))
        tags = taggers[0].tags(chunk, places)
        is_known, met = sweep.meet(tags)
        self._meet(met)
        entries = np.zeros(len(places), ENTRY)
        entries["place"], entries["tag"] = places, tags
        entries["era"], entries["version"] = progress.era, progress.version
        is_old = np.zeros(len(places), np.bool_)
        if progress.is_rehashing:
            is_old = self._counted_before(chunk, entries, sweep, taggers[1:]) & ~is_known
            rehashed = self._hashed(chunk, entries, is_old).entries
            self._counted.put(rehashed)
            self._note_recent(rehashed[rehashed["era"] == progress.era])
        self.known += int((is_known | is_old).sum())
        return self._hashed(chunk, entries, ~is_known & ~is_old)

    def _counted_before(
        self, chunk: RowChunk, entries: RowEntries, sweep: Sweep, taggers: list[Tagger]
    ) -> Bools:
        """Tell which rows have counted under other tags, and give their entries that era."""
        progress, places = self._progress, entries["place"]
        is_old = np.zeros(len(places), np.bool_)
        if progress.assumed is not None:
            is_old |= places <= progress.assumed
        if self.earlier is not None and places[0] != NULL_PLACE:
            is_old |= self.earlier.counted(chunk, places)
        entries["era"][is_old] = progress.era - 1
        for tagger in taggers:
            is_met, met = sweep.meet(tagger.tags(chunk, places))
            entries["era"][is_met] = met["era"]
            is_old |= is_met
        if is_old.any():
            progress.newest = max(progress.newest, int(places[is_old][-1]))
        return is_old

    def _hashed(self, chunk: RowChunk, entries: RowEntries, wanted: Bools) -> NewRows:
        chunk = RowChunk(chunk.names, list(compress(chunk.rows, wanted.tolist())))
        entries = entries[wanted]
        entries["key"] = hashes_of(chunk, self._columns.key)
        entries["labelled"] = have_values(chunk, self._columns.labels)
        if self._columns.key_kind == "option":
            entries["prediction"] = hashes_of(chunk, self._columns.prediction) >> 32
            is_recent = entries["era"] == self._progress.era
            for read in self._progress.former:
                former = hashes_of(chunk, self._columns.prediction_among(read)) >> 32
                self._former_predictions.append((entries["key"] ^ former)[is_recent])
        return NewRows(chunk, entries)

    def _meet(self, entries: RowEntries) -> None:
        """Take note of rows that have counted before, of which some may have been missing."""
        back = entries[entries["gone"] != 0]
        back["gone"] = 0
        self._counted.put(back)
        self._progress.deleted -= len(back)
        if self.start is None:
            self._note_recent(entries[entries["era"] == self._progress.era])

    def _note_recent(self, entries: RowEntries) -> None:
        self._has_recent |= bool(len(entries))
        if self._had:  # or else none can be missing
            self._recent.append(entries)

    def _settle_updates(self, entries: RowEntries, fates: Fates) -> None:
        replaced = entries[fates.relabelled | fates.updated]
        self._counted.drop(replaced)
        self._progress.deleted -= int(np.count_nonzero(replaced["gone"]))

    def _settle_deletions(self, entries: RowEntries, fates: Fates) -> None:
        progress = self._progress
        is_over = (entries["gone"] != 0) & (entries["gone"] < self._now - _DELETED_KEPT)
        self._counted.drop(entries[is_over])
        gone = entries[fates.retired | fates.deleted | fates.unclear]
        gone["gone"] = self._now
        self._counted.put(gone)
        progress.deleted += len(gone)
        progress.horizon = int(entries["place"][fates.retired].max(initial=progress.horizon))
        if deleted := int(fates.deleted.sum()):
            progress.wish = f"{_rows(deleted)} deleted"

    def _end_rehashing(self) -> None:
        progress = self._progress
        if not progress.is_rehashing:
            return
        if progress.earlier is not None and self.known < self._had:
            progress.deleted, progress.horizon = self._had - self.known, NULL_PLACE + 1
        self._counted.drop_versions_before(progress.version)
        progress.former, progress.assumed, progress.earlier = [], None, None
        self._has_recent = True


def _rows(count: int) -> str:
    if count == 1:
        return "1 row that had counted was"
    return f"{count:,} rows that had counted were"
