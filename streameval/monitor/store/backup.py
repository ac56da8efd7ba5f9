"""Copy a state, running or not, into a folder of its own."""

import os
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from pathlib import Path

from streameval.errors import InputError, StateError
from streameval.monitor.store import legacy
from streameval.monitor.store.archive import state_in
from streameval.monitor.store.database import Database, read
from streameval.monitor.store.folder import DRAFT, FILE, LOCK, claim, publish
from streameval.monitor.store.waiting import TABLES, WaitingTable


def back_up(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    pause: AbstractContextManager[object] | None = None,
) -> None:
    """The copy has the last commit, and is checked before it counts. `pause` is held to make it."""
    folder = Path(target)
    if not Path(source, FILE).is_file():
        raise InputError(f"{source} is not a monitor's state, a directory with {FILE} in it")
    try:
        with ExitStack() as opened:
            _reserve(folder, opened)
            with pause or nullcontext():
                read(source, lambda database: database.copy_to(folder / DRAFT))
            _check(source, folder / DRAFT)
            publish(folder)
    except OSError as error:
        raise StateError(f"cannot back up to {folder}: {error.strerror or error}") from None


def _reserve(folder: Path, opened: ExitStack) -> None:
    """What an interrupted backup left is no obstacle."""
    taken = InputError(f"{folder} is taken; a backup needs a new or empty folder")
    if folder.is_file() or any(each.name not in (DRAFT, LOCK) for each in folder.glob("*")):
        raise taken
    folder.mkdir(parents=True, exist_ok=True)
    if not claim(folder, opened) or (folder / FILE).exists():
        raise taken
    opened.callback((folder / DRAFT).unlink, missing_ok=True)


def _check(source: str | os.PathLike[str], copy: Path) -> None:
    with closing(Database(source, write=False, copy=copy)) as database, database.transaction():
        database.check_pages()
        state_in(database)
        for name in TABLES if legacy.has_blocks(database) else ():
            WaitingTable(database, name).verify()
