"""The store of waiting ids does what a list would, and digests are those of hashlib."""

import random
from contextlib import closing
from dataclasses import replace
from hashlib import blake2s

import numpy as np
import pyarrow as pa
import pytest

from streameval.accumulators.sparse import as_dense, as_sparse
from streameval.monitor.store import blocks, index, waiting
from streameval.monitor.store.database import Database
from streameval.monitor.store.digests import digests
from streameval.pipeline.events import Events
from streameval.pipeline.join.holding import Held
from streameval.pipeline.join.ids import numbered

WIDEST = 60


def test_a_digest_is_the_start_of_blake2s():
    rng = random.Random(0)
    texts = ["".join(rng.choices("aé\0z", k=size)) for size in rng.sample(range(200), 200)]
    texts += ["x" * size for size in (63, 64, 65, 128)]
    given = [text.encode() for text in texts]
    expected = [blake2s(text).digest()[:16] for text in given]
    assert digests(given).tolist() == expected
    assert digests(pa.array(texts)[3:]).tolist() == expected[3:]
    assert digests([]).tolist() == []
    assert digests([b""]).tolist() == [blake2s().digest()[:16]]


@pytest.mark.parametrize("alike", [0, 1, 7, 15])
def test_ids_share_a_number_just_where_they_are_equal(alike):
    """Some differ in one bit only, of the byte at `alike`."""
    rng = np.random.default_rng(alike)
    pool = rng.integers(256, size=(300, 16), dtype=np.uint8)
    twins = pool[:50].copy()
    twins[:, alike] ^= 1
    for size in (0, 1, 2, 255, 256, 1000):
        ids = rng.choice(np.concatenate([pool, twins]).view("V16")[:, 0], size)
        numbers = numbered(ids).tolist()
        assert set(numbers) == set(range(len(set(ids.tolist()))))
        assert len(set(zip(ids.tolist(), numbers, strict=True))) == len(set(numbers))


def random_scores(rng, size, turn):
    """Dense ones of a few classes, or sparse ones of which some take many records."""
    if turn % 2:
        return rng.random((size, 1 + turn % 3))
    widths = rng.choice([0, 1, 2, 2, 2, 3, 9, WIDEST], (size, 1))
    return as_sparse(np.where(np.arange(WIDEST) < widths, rng.random((size, WIDEST)), np.nan))


def listed(events):
    """Place, id, time, scores and label."""
    if not len(events):
        return []
    labels = [-1] * len(events) if events.labels is None else events.labels[:, 0].tolist()
    scores = as_dense(as_sparse(events.scores), WIDEST)
    columns = events.places, events.ids, events.times, scores
    return [list(row) for row in zip(*(each.tolist() for each in columns), labels, strict=True)]


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.slow
def test_the_store_agrees_with_a_list(tmp_path, monkeypatch, on_disk):
    for module, name, value in [
        *((index, "_IN_MEMORY", 64), (index, "_FEW", 4)),
        (blocks, "_AT_ONCE", 3),
        *((waiting, "_BLOCK_BYTES", 300), (waiting, "_SCANNED", 5)),
    ]:
        monkeypatch.setattr(module, name, value)
    rng, ids, held = np.random.default_rng(on_disk), digests([b"%d" % n for n in range(900)]), []
    with closing(Database(tmp_path if on_disk else None)) as database, database.transaction():
        database.create()
        (table := waiting.WaitingTable(database, "predictions")).create(expires=True)
        table._next_block = 2**32 - 50  # past which the index's numbers wrap around
        for turn in range(120):
            size = int(rng.integers(40))
            events = Events(
                size,
                ids=rng.choice(ids, size),
                times=10 * turn + rng.integers(100, size=size),
                places=100 * turn + np.arange(size),
                scores=random_scores(rng, size, turn),
                labels=None if turn % 4 else rng.integers(-1, 2, (size, 1), np.int8),
            )
            table.put(events)
            held += listed(events)
            wanted = rng.choice(ids, 60)
            rows, found = table.find(Events(60, ids=wanted))
            asked = set(wanted.tolist())
            expected = [row for row in held if row[1] in asked]
            assert [row for row in listed(found) if row[1] in asked] == expected
            assert len(found) <= len(expected) + 3  # which the filter let through
            assert all(row in held for row in listed(found))
            places = {row[0] for row in listed(found)}
            expected = [row for row in held if row[0] in places]
            labels = rng.integers(2, size=(len(rows), 1), dtype=np.int8)
            table.replace(Held(rows[::2], replace(found, labels=labels)[::2]))
            for row, label in zip(expected[::2], labels[::2, 0], strict=True):
                row[-1] = label
            table.drop(rows[::5])
            dropped = {row[0] for row in expected[::5]}
            held = [row for row in held if row[0] not in dropped]
            while turn % 7 == 0 and len((old := table.older_than(10 * turn - 300, 25)).rows):
                assert len(old.rows) <= 25
                for row in listed(old.events):
                    assert row[2] < 10 * turn - 300
                    held.remove(row)
                table.drop(old.rows)
            assert turn % 7 or all(row[2] >= 10 * turn - 300 for row in held)
            if turn == 30:
                (table := waiting.WaitingTable(database, "predictions")).load()
        assert listed(table.find(Events(len(ids), ids=ids)).events) == held
        assert len(table._index) < 3 * len(held)  # it has forgotten most of the ids that left
        table.verify()
