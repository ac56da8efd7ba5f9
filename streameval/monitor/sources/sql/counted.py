"""The state's table of the rows that a query has given, each as a few hashes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Ints
from streameval.monitor.store.database import Database, encoded
from streameval.monitor.store.ledger import Ledger

ENTRY = np.dtype(
    [
        ("place", np.int64),
        ("tag", np.int64),
        ("key", np.int64),
        ("prediction", np.int32),
        ("labelled", np.bool_),
        ("era", np.int32),  # the number of checks before it counted
        ("version", np.int32),  # of the columns that were hashed
        ("gone", np.int64),  # when it was found to be deleted, or 0
    ]
)
RowEntries = NDArray[np.void]

_FIELDS = ", ".join(f"{name} INTEGER NOT NULL" for name, *_ in ENTRY.descr)
_PAGE = 20_000  # entries that are read at a time


class CountedRows(Ledger):
    """Only saved entries are read, so a pass starts once the edits of the last one are saved.

    Attributes
    ----------
    edits
        How many edits there have been. A position holds it, so that each edit moves that.
    has_key_index
        Set it before the first `save` if `has_keys` will be asked.
    """

    def __init__(self) -> None:
        super().__init__()
        self._rows = ""
        self._unsaved: list[tuple[str, NDArray[np.generic]]] = []
        self._confirmed_edits = self.edits = 0
        self.has_key_index = False

    def attach(self, database: Database, lock: AbstractContextManager[object], feed: str) -> None:
        super().attach(database, lock, feed)
        self._rows = f"ledger_rows_{feed}"
        with self._using(), database.transaction():
            database.run(
                f"CREATE TABLE IF NOT EXISTS {self._rows} ({_FIELDS}, PRIMARY KEY (place, tag)) "
                "WITHOUT ROWID"
            )

    @property
    def is_saved(self) -> bool:
        return not self._unsaved

    def between(self, first: int, last: int) -> Iterator[RowEntries]:
        """Yield the saved entries at these places and those between, in order."""
        select = f"SELECT * FROM {self._rows} WHERE (place, tag) {{}} (?, ?) AND place <= ?"
        after, start = ">=", (first, np.iinfo(np.int64).min)
        while self._rows:
            with self._using() as database:
                query = f"{select.format(after)} ORDER BY place, tag LIMIT {_PAGE}"
                rows = database.rows(query, *start, last)
            yield np.array(rows, ENTRY)
            if len(rows) < _PAGE:
                return
            after, start = ">", rows[-1][:2]

    def has_keys(self, keys: Ints) -> Bools:
        """Tell for each key whether a saved row has it."""
        query = f"SELECT key FROM {self._rows} WHERE key IN (SELECT value FROM json_each(?))"
        with self._using() as database:
            found = database.rows(f"{query} AND NOT gone", encoded(keys.tolist()))
        return np.isin(keys, np.array(found, np.int64))

    def put(self, entries: RowEntries) -> None:
        marks = ", ".join("?" * len(ENTRY.descr))
        self._edit(f"INSERT OR REPLACE INTO {{}} VALUES ({marks})", entries)

    def drop(self, entries: RowEntries) -> None:
        self._edit("DELETE FROM {} WHERE place = ? AND tag = ?", entries[["place", "tag"]])

    def drop_versions_before(self, version: int) -> None:
        self._edit("DELETE FROM {} WHERE version < ?", np.array([[version]]))
        self.remove_before(np.iinfo(np.int64).max)  # the entries of earlier releases

    def confirm(self) -> None:
        super().confirm()
        self._confirmed_edits = len(self._unsaved)

    def save(self) -> None:
        super().save()
        with self._using() as database:
            if self.has_key_index:
                database.run(f"CREATE INDEX IF NOT EXISTS {self._rows}_keys ON {self._rows} (key)")
            for statement, values in self._unsaved[: self._confirmed_edits]:
                for start in range(0, len(values), _PAGE):
                    rows = values[start : start + _PAGE].tolist()
                    database.run_each(statement.format(self._rows), rows)
        del self._unsaved[: self._confirmed_edits]
        self._confirmed_edits = 0

    def _edit(self, statement: str, values: NDArray[np.generic]) -> None:
        if len(values):
            self._unsaved.append((statement, values))
            self.edits += 1


def joined(parts: list[RowEntries]) -> RowEntries:
    return np.concatenate([np.empty(0, ENTRY), *parts])
