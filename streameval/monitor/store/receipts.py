"""The answers to requests that had an idempotency key, so that a repeat counts nothing."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2s, shake_256
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.checks import SECOND
from streameval.monitor.store.database import Database, encoded
from streameval.monitor.store.index import KeyIndex, Keys

KEPT_FOR = 86_400 * SECOND

TABLE = """CREATE TABLE receipts (number INTEGER PRIMARY KEY, key TEXT NOT NULL,
time INTEGER NOT NULL, checksum INTEGER NOT NULL, answer TEXT NOT NULL)"""

_SCANNED = 50_000  # rows at a time
_FEW = 8  # keys, which are quicker to look for one by one


class Receipt(NamedTuple):
    """An answer that lists bad rows quotes them, so it is stored sealed by the request's body."""

    checksum: int  # of the request's body
    answer: str

    @classmethod
    def of(cls, body: bytes, answer: str) -> Self:
        if '"error"' in answer:
            answer = b64encode(_masked(answer.encode(), body)).decode()
        return cls(zlib.crc32(body), answer)

    def answer_to(self, body: bytes) -> str | None:
        """None if the request had another body."""
        if self.checksum != zlib.crc32(body):
            return None
        if self.answer.startswith("{"):
            return self.answer
        answer = _masked(b64decode(self.answer), body)
        return answer.decode() if answer.isascii() else None  # a checksum may agree by chance


class Receipts:
    """The table is made by the first request that needs it.

    With an index of SQLite's, each request would add a page of it to the commit.

    Attributes
    ----------
    deferred
        Those that are stored with deferred events, and come first in the next `put`.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._index, self._last = database, KeyIndex(database.folder), 0
        self.deferred: dict[str, Receipt] = {}
        self._exists = bool(database.run("SELECT 1 FROM sqlite_master WHERE name = 'receipts'"))
        query = (
            "SELECT json_group_array(CAST(key AS TEXT)), json_group_array(number) "
            "FROM (SELECT number, key FROM receipts WHERE rowid > ? ORDER BY rowid LIMIT ?)"
        )
        while self._exists:
            keys, rows = map(json.loads, database.rows(query, self._last, _SCANNED)[0])
            if not rows:
                break
            self._note(keys, rows)

    def find(self, keys: Sequence[str], now: int) -> dict[str, Receipt]:
        """Those with these keys, each of which is the `digest_of` a request's."""
        known = {key: self.deferred[key] for key in keys if key in self.deferred}
        if len(keys) <= _FEW and not any(self._index.has(_hash(key)) for key in keys):
            return known
        if not len(rows := self._index.find(_hashes(keys))[1]):
            return known
        query = (
            "SELECT held.key, checksum, answer FROM json_each(?) AS given "
            "CROSS JOIN receipts AS held ON held.rowid = given.value WHERE time >= ?"
        )
        with self._database.explaining():
            found = self._database.rows(query, encoded(rows.tolist()), now - KEPT_FOR)
        return {key: Receipt(*fields) for key, *fields in found} | known

    def put(self, receipts: Mapping[str, Receipt], now: int) -> None:
        """Inside the transaction of their events. It drops more old ones than it adds."""
        run = self._database.run
        self.deferred.clear()
        if not self._exists:
            run(TABLE)
            self._exists = True
        fields = ", ".join(f"json_extract(value, '$[{place}]')" for place in range(3))
        run(
            "INSERT OR REPLACE INTO receipts (rowid, time, key, checksum, answer) "
            f"SELECT ? + key, ?, {fields} FROM json_each(?)",
            first := self._last + 1,
            now,
            encoded([(key, *receipt) for key, receipt in receipts.items()]),
        )
        self._note(receipts, range(first, first + len(receipts)))
        oldest, time = self._database.rows("SELECT rowid, time FROM receipts ORDER BY 1 LIMIT 1")[0]
        if time < now - KEPT_FOR:
            end = oldest + len(receipts) + 100
            run("DELETE FROM receipts WHERE rowid < ? AND time < ?", end, now - KEPT_FOR)
            self._index.note_gone(run("SELECT changes()"), run("SELECT min(rowid) FROM receipts"))

    def close(self) -> None:
        self._index.close()

    def _note(self, keys: Iterable[str], rows: Sequence[int]) -> None:
        self._index.add(_hashes(keys), np.array(rows))
        self._last = max(rows)


def digest_of(key: str) -> str:
    """A caller may well make its keys from its ids."""
    return blake2s(key.encode(), digest_size=16).hexdigest()


def _masked(text: bytes, body: bytes) -> bytes:
    mask = shake_256(body).digest(len(text))
    return (int.from_bytes(text) ^ int.from_bytes(mask)).to_bytes(len(text))


def _hash(key: str) -> int:
    return zlib.crc32(key.encode())


def _hashes(keys: Iterable[str]) -> Keys:
    return np.fromiter(map(_hash, keys), np.uint32)
