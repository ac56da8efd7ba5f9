"""Format 2, which has a row of SQLite for each waiting id."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from streameval.monitor.store.blocks import are_whole, layouts_of
from streameval.monitor.store.database import Database
from streameval.pipeline.events import Events

_BYTES_AT_ONCE = 8 << 20


def waiting_events(database: Database, name: str, table: str) -> Iterator[Events]:
    """The events of that `name`, whose `table` may be renamed. The layouts are read at once."""
    layouts = layouts_of(database, name)
    step = 1 + _BYTES_AT_ONCE // max((layout.itemsize for layout in layouts), default=1)

    def batches() -> Iterator[Events]:
        query = f"SELECT rowid, layout, record FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
        last = 0
        while rows := database.rows(query, last, step):
            last = rows[-1][0]
            for number, alike in groupby(rows, itemgetter(1)):
                data = np.frombuffer(b"".join(map(itemgetter(2), alike)), np.uint8)
                data = data.reshape(-1, (layout := layouts[number]).itemsize + 4)
                if not are_whole(data, np.array([number])):
                    raise database.damaged(f"one of its waiting {name} is changed")
                yield Events.of_records(data[:, :-4].view(layout)[:, 0])

    return batches()
