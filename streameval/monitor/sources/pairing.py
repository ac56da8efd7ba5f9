"""Account for each cursor of a log: its file is found, or was rewritten, or is lost."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from streameval.errors import InputError
from streameval.monitor.sources import rotation
from streameval.monitor.sources.fingerprint import Fingerprint
from streameval.monitor.sources.folder.completeness import open_for_writing
from streameval.monitor.sources.headers import Headers
from streameval.monitor.sources.logfile import ALL, Cursor, LogFile
from streameval.monitor.sources.rewrites import Rewrite, first_rows, is_intact

SETTLING = 1.0  # seconds without a write, after which a rewritten file is taken to be whole

_BETWEEN_VERDICTS = 3.0  # seconds, while it is being written
_LONGEST_WAIT = 60.0  # of a run that is to end


class StillWrittenError(Exception):
    """It is too early to tell whether a file will have its counted rows again."""


class Patience:
    """Decides how long to wait for a file that is being written again."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._next_verdict = 0.0
        self._judged: list[int] | None = None
        self.expects_an_end = False

    def before_verdict(self, file: LogFile) -> None:
        """Raise if the last verdict is too recent to be worth another reading of the file."""
        is_open_still = not self.expects_an_end and file.stamp() == self._judged
        if time.monotonic() < self._next_verdict and (_is_fresh(file) or is_open_still):
            raise _still_written(file)

    def after_verdict(self, file: LogFile, *, may_be_a_start: bool) -> None:
        """Raise if the file, which lacks counted rows, may yet get them."""
        now, is_fresh = time.monotonic(), _is_fresh(file)
        if may_be_a_start:
            waits = is_fresh or bool(open_for_writing([str(file.path)]))
        else:  # its first rows may have come in another order
            waits = is_fresh and self._since is None
        if waits:
            self._since, self._judged = self._since or now, file.stamp()
            self._next_verdict = now + _BETWEEN_VERDICTS
            self.expects_an_end = is_fresh and now - self._since < _LONGEST_WAIT
            raise _still_written(file)


class Pairing:
    """What one survey finds. It changes no cursor's place, so it can be dropped.

    `rotated` are all the files beside the `live` one that may be the log's, `kin` those that surely
    are, and `copies` those with a rotated name.

    Attributes
    ----------
    pairs, new
        Each file's cursor, and the rotated files that have yet to get one.
    absent
        The cursor of a log that was removed, while it remains to be seen what takes its place.
    is_undecided
        Whether the live file has taken the log's place, but has too few rows to show what it is.
    changed, gaps
        As in a `Delivery`.
    lacks, stray
        Why a recount would miss rows: for good, and for now.
    """

    def __init__(
        self,
        cursors: Iterable[Cursor],
        live: LogFile | None,
        rotated: Sequence[LogFile],
        kin: Sequence[LogFile],
        copies: Collection[LogFile],
    ) -> None:
        self._cursors, self._live, self.copies = list(cursors), live, copies
        self.live_stamp = None if live is None else live.stamp()
        self.pairs = rotation.paired(self._cursors, rotated, live)
        self.new = rotation.newcomers(kin, [*self.pairs, *filter(None, [live])])
        self.absent: list[Cursor] = []
        self.is_undecided = False
        self.changed: str | None = None
        self.gaps: list[str] = []
        self.lacks: str | None = None
        self.stray: str | None = None

    def review(self, headers: Headers, patience: Patience) -> None:
        """Check that the files have what was read. It may raise `StillWrittenError`."""
        for cursor, heir in self._heirs().items():
            self._judge(cursor, heir, headers, patience)
        if self._live is not None and self._live not in self.pairs:
            self._look_for_backup(self._live, headers, patience)
        found = set(self.pairs.values())
        for cursor in self._cursors:
            if cursor not in found and cursor.offset != ALL:
                self._miss(cursor)
        for file, cursor in self.pairs.items():
            is_aside = file is not self._live and file not in self.copies
            if cursor.has_rows and is_aside and not self._was_rotated(cursor):
                self.stray = f"{cursor.name} has been moved away or removed"

    def _heirs(self) -> dict[Cursor, LogFile]:
        """The files that stand where a cursor's file stood, and may be other versions of it."""
        live, heirs = self._live, {}
        for file, cursor in list(self.pairs.items()):
            is_closed = cursor.offset == ALL or (cursor.is_finished and file.is_packed)
            if not is_closed and not _has_all(file, cursor):
                heirs[cursor] = file
                del self.pairs[file]
        file_of = {cursor: file for file, cursor in self.pairs.items()}
        by_name = {str(file.path): file for file in self.new}
        for cursor in self._cursors:
            if cursor in heirs or not cursor.has_rows:
                continue
            if cursor.is_live and not self._was_rotated(cursor):
                if self.new and cursor not in file_of:  # it may have been changed, then rotated
                    heirs[cursor] = rotation.oldest_first(self.new)[0]
                elif live is not None and live not in self.pairs and live not in heirs.values():
                    heirs[cursor] = live
            elif cursor not in file_of and cursor.name in by_name:
                heirs[cursor] = by_name[cursor.name]
        return heirs

    def _look_for_backup(self, live: LogFile, headers: Headers, patience: Patience) -> None:
        """A copy with a rotated name is only a backup if the new log has its rows again."""
        copies = [(f, c) for f, c in self.pairs.items() if c.has_rows and f in self.copies]
        if not copies or self.is_undecided:
            return
        if (start := first_rows(live, headers)) is None:
            self.is_undecided = True
            return
        copies = [(f, c) for f, c in copies if _is_repeated(c, live, start, headers, patience)]
        if copies and start.is_too_short_to_tell:
            self.is_undecided = True
        elif copies:
            backup, cursor = max(copies, key=lambda each: each[1].offset)
            self._judge(cursor, live, headers, patience)
            if live in self.pairs:
                self.pairs[backup] = Cursor.past_all_of(backup)

    def _was_rotated(self, cursor: Cursor) -> bool:
        """Its file may still be held under no name, after a packed copy has been made."""
        free = (file for file in self.copies if file not in self.pairs)
        own = (file for file, each in self.pairs.items() if each is cursor)
        return any(f in self.copies for f in own) or any(f.continues(cursor) for f in free)

    def _judge(self, old: Cursor, heir: LogFile, headers: Headers, patience: Patience) -> None:
        patience.before_verdict(heir)
        if heir.continues(old) and _has_all(heir, old):
            self._hand_over(old, heir, replace(old))
            return
        rewrite = Rewrite.of(heir, old, headers, may_grow=old.is_live or heir is self._live)
        if not (rewrite.is_unchanged or rewrite.holds_all):
            if heir is not self._live and rewrite.holds_some and _is_short(heir, old):
                # It is a copy that was made just before the last rows came.
                self._hand_over(old, heir, replace(old, stamp=heir.stamp()))
                return
            is_safe = old.is_finished or old in self.pairs.values()
            if rewrite.is_empty and is_safe and heir is self._live:
                self.is_undecided = True
                return
            patience.after_verdict(heir, may_be_a_start=rewrite.is_empty or rewrite.holds_some)
            if not rewrite.holds_some:
                self._disown(old, heir)
                return
            self.lacks = f"{heir.path} no longer has all of them"
        if not rewrite.is_unchanged:
            self.changed = f"{heir.path} was rewritten, and rows that had counted have changed"
        self._hand_over(old, heir, rewrite.cursor)

    def _hand_over(self, old: Cursor, heir: LogFile, cursor: Cursor) -> None:
        self.pairs = {f: c for f, c in self.pairs.items() if c is not old} | {heir: cursor}
        self._cursors = [each for each in self._cursors if each is not old]
        self.new = [file for file in self.new if file is not heir]

    def _disown(self, old: Cursor, heir: LogFile) -> None:
        """The heir has other rows, so it is read from its start."""
        cursor = replace(old, is_live=False)
        self._cursors = [cursor if each is old else each for each in self._cursors]
        self.pairs = {f: cursor if c is old else c for f, c in self.pairs.items()}
        if heir is not self._live and heir not in self.new:
            self.new.append(heir)

    def _miss(self, cursor: Cursor) -> None:
        is_awaited = self.is_undecided or (self._live is None and not self.new)
        if cursor.is_live and cursor.has_rows and is_awaited:
            self.absent.append(cursor)
            self.stray = f"{cursor.name} has been moved away or removed"
            return
        if cursor.has_rows:
            self.lacks = self.lacks or f"{cursor.name} is gone, with rows that had counted"
        if not cursor.is_finished:
            self.gaps.append(
                f"{cursor.name} was truncated or removed, and no copy was found, "
                f"so any rows from its line {cursor.line:,} on are lost"
            )


def _is_repeated(
    old: Cursor, live: LogFile, start: Fingerprint, headers: Headers, patience: Patience
) -> bool:
    """Ids come again in a new log too, so they tell only with the times, or with every value."""
    if old.rows is None or not old.rows.may_be_begun_by(start):
        return False
    if not headers.settings.id:
        return True
    if old.rows.span:
        return old.rows.span[:1] == start.span[:1]
    if Rewrite.of(live, old, headers, may_grow=True).is_unchanged:
        return True
    patience.after_verdict(live, may_be_a_start=False)
    return False


def _has_all(file: LogFile, cursor: Cursor) -> bool:
    try:
        return is_intact(file, cursor)
    except InputError:  # it is packed, and half written
        return False


def _is_short(file: LogFile, cursor: Cursor) -> bool:
    return file.opens_like(cursor.opening) and not file.read(cursor.offset - 1, 1)


def _is_fresh(file: LogFile) -> bool:
    return abs(file.age()) < SETTLING


def _still_written(file: LogFile) -> StillWrittenError:
    return StillWrittenError(f"{file.path} is being written again")
