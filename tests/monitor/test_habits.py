"""Do random things to a source between runs. Each run has the true figures, or says why not."""

import gzip
import os
import random
import shutil
import time
from itertools import count

import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn import metrics

import streameval as se
from streameval.monitor.store.archive import read_state
from tests.databases import Sqlite
from tests.monitor.pieces import watched_once

START = 1_700_000_000
COLUMNS = ("time", "label", "score", "shop")
OTHER_FLAGS = [{"by": "shop"}, {"window": "1h"}, {"every": "1d"}, {"on_error": "stop"}]


class World:
    """The events that have happened. Those in `expired` are no longer in the source."""

    def __init__(self, folder, rng):
        self.folder, self.rng, self.options = folder, rng, {}
        self.expired, self._ticks = [], count(1)
        folder.mkdir()

    def events(self, *, back=0):
        rng, events = self.rng, []
        for _ in range(rng.choice([3, 20, 150])):
            when, label = START + next(self._ticks) - back, rng.choice([0, 1, None])
            events.append([when, label, rng.randrange(1000) / 1000, rng.choice("ab")])
        return events

    def relabel(self, events):
        for event in self.rng.sample(events, min(len(events), self.rng.choice([1, 10]))):
            event[1] = int(not event[1])

    def write(self, path, events, *, mode="w", header=True):
        if ".parquet" in path.name:
            columns = map(list, zip(*events, strict=True))
            parquet.write_table(pa.table(dict(zip(COLUMNS, columns, strict=True))), path)
        else:
            rows = [COLUMNS] * header + events
            with path.open(mode) as file:
                file.writelines(",".join(map(str, row)).replace("None", "") + "\n" for row in rows)
        self.age(path)

    def age(self, path):
        """Date it back, so that no run waits to see whether its writer has finished."""
        os.utime(path, (time.time() - 1000 + next(self._ticks) / 100,) * 2)

    def backfill(self):
        self.append(back=90 * 86_400)


class RotatedLog(World):
    habits = ("append", "backfill", "rewrite", "replace", "update", "rotate", "expire")

    def __init__(self, folder, rng):
        super().__init__(folder, rng)
        self.source = self.log = folder / "log.csv"
        self.live, self.copies, self.seen = self.events(), {}, set()
        self.write(self.log, self.live)

    def held(self):
        self.seen = set(self.copies)
        return [*(event for events in self.copies.values() for event in events), *self.live]

    def append(self, back=0):
        self.live += (new := self.events(back=back))
        self.write(self.log, new, mode="a", header=False)

    def rewrite(self):
        self.live += self.events()
        self.write(self.log, self.live)

    def replace(self):
        self.live += self.events()
        self.write(draft := self.folder / "draft.tmp", self.live)
        draft.replace(self.log)

    def update(self):
        self.relabel(self.live)
        self.write(self.log, self.live)

    def rotate(self):
        copy = self.folder / f"log.csv-2026{next(self._ticks):06}"
        way = self.rng.choice(["rename", "copy", "pack"])
        if way == "rename":
            self.log.rename(copy)
        elif way == "copy":
            shutil.copy2(self.log, copy)
        else:
            copy = copy.with_name(f"{copy.name}.gz")
            copy.write_bytes(gzip.compress(self.log.read_bytes()))
            self.age(copy)
            self.log.unlink()
        self.copies[copy], self.live = self.live, self.events()
        self.write(self.log, self.live)

    def expire(self):
        if (oldest := next(iter(self.copies), None)) in self.seen:
            self.expired += self.copies.pop(oldest)
            oldest.unlink()


class RotatedInAFolder(RotatedLog):
    def __init__(self, folder, rng):
        super().__init__(folder, rng)
        self.source = folder


class Partitions(World):
    habits = ("append", "backfill", "grow", "update", "overwrite", "split", "expire")

    def __init__(self, folder, rng):
        super().__init__(folder, rng)
        self.source, self.parts, self.seen = folder, {}, {}
        self.append()

    def held(self):
        self.seen = {day: repr(part) for day, part in self.parts.items()}
        return [event for _, events in self.parts.values() for event in events]

    def put(self, day, events, pieces=1):
        shutil.rmtree(folder := self.folder / f"day={day}", ignore_errors=True)
        folder.mkdir()
        paths = [folder / f"part-{next(self._ticks)}.parquet" for _ in range(pieces)]
        for place, path in enumerate(paths):
            self.write(path, events[place::pieces])
        self.parts[day] = paths, events

    def append(self, back=0):
        self.put(next(self._ticks), self.events(back=back))

    def grow(self):
        self.rewrite(lambda events: events.extend(self.events()))

    def update(self):
        self.rewrite(self.relabel)

    def rewrite(self, change):
        paths, events = self.rng.choice(list(self.parts.values()))
        if len(paths) == 1:
            change(events)
            self.write(paths[0], events)

    def overwrite(self, pieces=1):
        day, (_, events) = self.rng.choice(list(self.parts.items()))
        if len(events) > 10:
            if self.rng.random() < 0.5:
                self.relabel(events)
            self.put(day, events, pieces)

    def split(self):
        self.overwrite(pieces=2)

    def expire(self):
        day, part = next(iter(self.parts.items()))
        if len(self.parts) > 1 and self.seen.get(day) == repr(part):
            self.expired += self.parts.pop(day)[1]
            shutil.rmtree(self.folder / f"day={day}")


class Table(World):
    """An update moves a row's cursor, and a backfill comes with an old one."""

    habits = ("append", "backfill", "update", "rescore", "reload", "expire")
    key = None

    def __init__(self, folder, rng):
        super().__init__(folder, rng)
        self.database, self.rows, self.seen = Sqlite(folder / "log.db"), {}, {}
        self.source = self.database.url
        self.options = {"query": "select * from log", "cursor": "seq", "id": self.key}
        self.database.execute(f"create table log (id primary key, seq, {', '.join(COLUMNS)})")
        self.append()

    def held(self):
        self.seen = {id: list(event) for id, event in self.rows.items()}
        return list(self.rows.values())

    def put(self, rows, *, is_late=False):
        self.rows |= rows
        seq = next(self._ticks) // (1 + is_late)
        values = ", ".join(str((id, seq, *event)) for id, event in rows.items())
        self.database.execute(f"replace into log values {values.replace('None', 'null')}")

    def append(self, back=0):
        self.put({next(self._ticks): each for each in self.events(back=back)}, is_late=back > 0)

    def some(self):
        return dict(self.rng.sample(list(self.rows.items()), min(len(self.rows), 5)))

    def update(self):
        self.relabel(list((rows := self.some()).values()))
        self.put(rows)

    def rescore(self):
        for event in (rows := self.some()).values():
            event[2] = self.rng.randrange(1000) / 1000
        self.put(rows)

    def reload(self):
        self.database.execute("delete from log")
        self.put(self.rows)

    def expire(self):
        oldest = "select id from log where seq = (select min(seq) from log)"
        ids = [id for (id,) in self.database.execute(oldest)]
        if len(ids) < len(self.rows) and self.rows == self.seen:
            self.database.execute(f"delete from log where id in ({oldest})")
            self.expired += map(self.rows.pop, ids)


class TableWithIds(Table):
    key = "id"


WORLDS = [RotatedLog, RotatedInAFolder, Partitions, Table, TableWithIds]


def assert_is_of(report, events):
    assert report["rows"]["read"] - report["rows"].get("duplicate", 0) == len(events)
    labelled = [event for event in events if event[1] is not None]
    labels, scores = ([event[place] for event in labelled] for place in (1, 2))
    assert report["n"] == len(labelled)
    if labelled:
        cells = metrics.confusion_matrix(labels, [s > 0.5 for s in scores], labels=[0, 1]).ravel()
        assert report["confusion"] == dict(zip(("tn", "fp", "fn", "tp"), cells, strict=True))
        brier = sum((event[1] - event[2]) ** 2 for event in labelled) / len(labelled)
        assert report["metrics"]["brier"] == pytest.approx(brier)
    assert "gaps" not in report


def live_through(kind, seed, tmp_path, runs):
    rng, state = random.Random(seed), tmp_path / "state"
    world, flags, done = kind(tmp_path / "logs", rng), {}, []
    for _ in range(runs):
        options = {"state": state, **world.options, **flags}
        try:
            report = watched_once(world.source, **options)
        except se.InputError as error:
            outage = str(error)
            assert world.expired, (done, outage)  # or else a recount would have mended it
            assert str(world.folder) in outage
            assert "cannot be counted afresh" in outage
            counts = read_state(state).board.counts
            with pytest.raises(se.InputError, match="discard"):
                watched_once(world.source, **options)
            assert read_state(state).board.counts == counts
            report = watched_once(world.source, **options, discard=True)
            world.expired = []
        assert_is_of(report, world.expired + world.held())
        flags = rng.choice([{}, *OTHER_FLAGS])
        done.append((flags, habits := rng.choices(world.habits, k=rng.choice([1, 1, 3]))))
        for habit in habits:
            getattr(world, habit)()


@pytest.mark.parametrize("kind", WORLDS)
def test_a_run_has_the_true_figures_or_names_what_keeps_it_from_them(kind, tmp_path):
    live_through(kind, 0, tmp_path, runs=8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("kind", WORLDS)
def test_it_holds_for_other_seeds(kind, seed, tmp_path):
    live_through(kind, seed, tmp_path, runs=20)
