"""Every earlier format of the database. All other code knows only today's.

Each module upgrades the documents of its own format, so a new format needs one more step.
"""

from collections.abc import Iterator

from streameval.monitor.store.database import FORMAT, Database
from streameval.monitor.store.legacy import format1, format2, format3
from streameval.monitor.store.waiting import KEPT, WAITING, WaitingTable
from streameval.pipeline.events import Events

# Each with the last format that needs it. The documents of format 2 are valid in format 3.
_STEPS = ((1, format1.upgrade_documents), (3, format3.upgrade_documents))


def upgrade(database: Database) -> None:
    """Bring a database to today's format, inside the caller's transaction.

    For a reader this changes a private copy of the documents, and leaves the waiting ids alone.
    """
    if database.is_new or database.format == FORMAT:
        return
    database.check_documents()
    if not database.is_writer:
        database.run("CREATE TEMP TABLE documents AS SELECT * FROM main.documents")  # hides it
        database.run("CREATE INDEX temp.documents_by_name ON documents (name, part)")
    with database.parsing():
        for last_format, step in _STEPS:
            if database.format <= last_format:
                step(database)
        if database.is_writer and not has_blocks(database):
            for name in WAITING:
                _move_into_blocks(database, name)
        for name in KEPT if database.is_writer else ():
            WaitingTable(database, name).create(expires=_expires(database))
        if database.is_writer:
            format3.upgrade_receipts(database)
    if database.is_writer:
        database.ask_for_scrub()  # earlier formats held pieces of the logs
        database.mark_format()


def has_blocks(database: Database) -> bool:
    """Whether the waiting ids are stored as a `WaitingTable` reads them."""
    return bool(database.format >= 3)


def held_in(database: Database, name: str) -> Iterator[Events]:
    """Yield all the events in one of the `TABLES` to a reader, whatever the format."""
    if name in KEPT and database.format < FORMAT:
        return
    if has_blocks(database):
        yield from (events for _, events in WaitingTable(database, name).scan())
    else:
        yield from (format1 if database.format == 1 else format2).waiting_events(
            database, name, name
        )


def _expires(database: Database) -> bool:
    return database.get_json("settings")["wait"] is not None


def _move_into_blocks(database: Database, name: str) -> None:
    database.run(f"DROP INDEX {name}_by_key")
    database.run(f"DROP INDEX IF EXISTS {name}_by_time")
    database.run(f"ALTER TABLE {name} RENAME TO old")
    read = format1.waiting_events if database.format == 1 else format2.waiting_events
    batches, table = read(database, name, "old"), WaitingTable(database, name)
    table.create(expires=_expires(database))
    for events in batches:
        table.put(events)
    table.close()
    database.run("DROP TABLE old")
