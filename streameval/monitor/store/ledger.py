"""What a source has read, one entry each, so that a commit writes only what changed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

from streameval.monitor.store.database import Database, encoded

LedgerKey = tuple[int, int]
"""A place in the source's order, and a number that tells apart the entries at that place."""

_LOWEST = -(1 << 63)
_TABLE = """CREATE TABLE IF NOT EXISTS ledger_{} (place INTEGER NOT NULL, tag INTEGER NOT NULL,
note TEXT, PRIMARY KEY (place, tag)) WITHOUT ROWID"""


@dataclass
class _Edits:
    """Entries before `start` go, then those `removed`, and then those `added` come."""

    start: int = _LOWEST
    removed: set[LedgerKey] = field(default_factory=set)
    added: dict[LedgerKey, str | None] = field(default_factory=dict)

    def extend(self, later: "_Edits") -> None:
        if later.start > _LOWEST:
            self.start = max(self.start, later.start)
            self.added = {key: note for key, note in self.added.items() if key[0] >= later.start}
        for key in later.removed:
            self.added.pop(key, None)
        self.removed |= later.removed
        self.added |= later.added


class Ledger:
    """Edits wait in memory until they are confirmed and saved. Before `attach`, none are stored."""

    def __init__(self) -> None:
        self._database: Database | None = None
        self._lock: AbstractContextManager[object] = nullcontext()
        self._table = ""
        self._confirmed, self._recent = _Edits(), _Edits()
        self._last_saved = _LOWEST  # no stored entry has a later place

    def attach(self, database: Database, lock: AbstractContextManager[object], feed: str) -> None:
        self._database, self._lock, self._table = database, lock, f"ledger_{feed}"
        with self._using(), database.transaction():
            database.run(_TABLE.format(feed))
            query = f"SELECT coalesce(max(place), ?) FROM {self._table}"
            self._last_saved = database.run(query, _LOWEST)

    def notes(self) -> Iterator[tuple[LedgerKey, str]]:
        """The saved entries that have a note, in order."""
        if self._database is not None:
            with self._using() as database:
                rows = database.rows(f"SELECT * FROM {self._table} WHERE note IS NOT NULL")
            yield from (((place, tag), note) for place, tag, note in rows)

    def known(self, keys: Sequence[LedgerKey]) -> set[LedgerKey]:
        """Those that have been added. Any that were removed since may be among them."""
        found = (self._confirmed.added.keys() & keys) | (self._recent.added.keys() & keys)
        if wanted := [key for key in keys if key[0] <= self._last_saved]:
            query = (
                f"SELECT place, tag FROM json_each(?) CROSS JOIN {self._table} "
                "ON place = json_extract(value, '$[0]') AND tag = json_extract(value, '$[1]')"
            )
            with self._using() as database:
                found.update(database.rows(query, encoded(wanted)))
        return found

    def add(self, keys: Iterable[LedgerKey], note: str | None = None) -> None:
        self._recent.added |= dict.fromkeys(keys, note)

    def remove(self, key: LedgerKey) -> None:
        self._recent.extend(_Edits(removed={key}))

    def remove_before(self, place: int) -> None:
        self._recent.extend(_Edits(start=place))

    def confirm(self) -> None:
        """The rows behind the edits so far are in the next commit, whatever fails after this."""
        self._confirmed.extend(self._recent)
        self._recent = _Edits()

    def save(self) -> None:
        """Within the transaction that saves the position."""
        table, edits = self._table, self._confirmed
        rows = sorted((*key, note) for key, note in edits.added.items())
        with self._using() as database:
            database.run(f"DELETE FROM {table} WHERE place < ?", edits.start)
            database.run_each(f"DELETE FROM {table} WHERE place = ? AND tag = ?", edits.removed)
            database.run_each(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", rows)
        if rows:
            self._last_saved = max(self._last_saved, rows[-1][0])
        self._confirmed = _Edits()

    @contextmanager
    def _using(self) -> Iterator[Database]:
        assert self._database is not None
        with self._lock, self._database.explaining():
            yield self._database


def empty_ledgers(database: Database) -> None:
    """Delete every stored entry, inside a transaction. Each source then needs a new `Ledger`."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'ledger_*'"
    for (table,) in database.rows(query):
        database.run(f"DELETE FROM {table}")
