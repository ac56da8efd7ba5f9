"""Format 3, whose documents lack the keys that came after they were written."""

import json
import re

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.state import Dump
from streameval.evaluators import savefile
from streameval.evaluators.baseline import Baseline
from streameval.evaluators.loading import from_bytes
from streameval.evaluators.reference import Reference
from streameval.evaluators.windows import microseconds
from streameval.monitor.store import receipts, snapshots
from streameval.monitor.store.database import Database, encoded
from streameval.monitor.store.legacy.positions import upgraded_position

_LATER_SETTINGS = (
    "tz",
    "examples",
    "reference",
    "baseline",
    "arm",
    "challenger_threshold",
    "from",
    "to",
    "where",
)
_NO_BREACH = dict.fromkeys(("value", "n", "onset", "event_time"))
_NO_RUN = [None, 0, 0, 0]
_ROWS_AT_ONCE = 50_000
_QUOTED = re.compile(r"""(?<!\w)['"].*['"]""", re.DOTALL)  # from a gap's first quote to its last


def upgrade_documents(database: Database) -> None:
    _upgrade_settings(database)
    progress: Dump = {"given_labels": {}} | database.get_json("progress")
    progress["started"] = ["pairs"] if progress.pop("has_pairs", False) else []
    progress["eras"] = [_upgrade_era(*fields) for fields in progress["eras"]]
    progress["join"] = {"let_go": _let_go(database.get_json("settings"), progress)}
    positions = progress["positions"].items()
    progress["positions"] = {feed: upgraded_position(each) for feed, each in positions}
    progress["gaps"] = [_QUOTED.sub("…", gap) for gap in progress["gaps"]]
    _upgrade_alerts(progress["alerts"])
    scopes = database.names("scope/*")
    windows = {f"scope/window/{name}" for name in database.get_json("settings")["windows"]}
    if scopes and not windows.issubset(scopes):
        raise ValueError("a window is missing")
    database.put_json("progress", progress | {"scopes": len(scopes)})
    for name in scopes:
        if (data := database.get(name)).startswith(savefile.MAGIC):  # as format 2 wrote it
            database.put(name, snapshots.encode(savefile.decode(data, name)))


def upgrade_receipts(database: Database) -> None:
    """They had their keys in the clear, and their answers quoted the rows that were rejected."""
    if not database.run("SELECT 1 FROM sqlite_master WHERE name = 'receipts'"):
        return
    database.run("ALTER TABLE receipts RENAME TO old")
    database.run(receipts.TABLE)
    query = "SELECT rowid, key, time, checksum, answer FROM old WHERE rowid > ? ORDER BY 1 LIMIT ?"
    last = 0
    while rows := database.rows(query, last, _ROWS_AT_ONCE):
        upgraded = (
            (number, receipts.digest_of(key), time, checksum, _without_errors(answer))
            for number, key, time, checksum, answer in rows
        )
        database.run_each("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", upgraded)
        last = rows[-1][0]
    database.run("DROP TABLE old")


def _without_errors(text: str) -> str:
    answer = json.loads(text)
    for rejected in answer["rejected"]:
        rejected["error"] = "was rejected when this request first came"
    return encoded(answer)


def _upgrade_settings(database: Database) -> None:
    """A fingerprint is of today's bytes, so an old one would pass for a change of settings."""
    settings: Dump = dict.fromkeys(_LATER_SETTINGS) | database.get_json("settings")
    if settings["reference"]:
        dump = savefile.decode(database.get("reference"), "reference")
        settings["reference"] = Reference.restored(dump).fingerprint
    if settings["baseline"]:
        evaluator = from_bytes(database.get("baseline"), "baseline")
        settings["baseline"] = Baseline(evaluator, None).fingerprint
    database.put_json("settings", settings)


def _let_go(settings: Dump, progress: Dump) -> list[int] | None:
    """A span of time outside which no prediction can have been let go."""
    first, last = min(progress["times"].get("lowest") or [NO_TIME]), progress["clock"]["now"]
    changed = {change["setting"] for change in progress["changes"]}
    if not settings["joined"] or "joined" in changed:
        last = progress["latest"].get("predictions")
    elif last is not None and "wait" not in changed:
        last = settings["wait"] and last - microseconds(settings["wait"], "wait") - 1
    return None if last is None or last < first else [first, last]


def _upgrade_era(
    stop: int,
    threshold: object,
    segments: list[int],
    periods: str | None,
    challenger_threshold: float | None = None,
    is_compared: bool = True,
) -> list[object]:
    has_decisions = stop > 0  # only the predictions of format 1 have places below 0
    return [stop, threshold, segments, periods, challenger_threshold, is_compared, has_decisions]


def _upgrade_alerts(alerts: Dump) -> None:
    for entries in alerts["rules"].values():
        alarms = [entry[1] for entry in entries if isinstance(entry, list)]  # not on a difference
        for alarm in alarms:
            alarm.setdefault("runs", [_NO_RUN] * len(alarm["wealth"]))
            alarm.setdefault("breach", _NO_RUN)
            alarm.setdefault("event_time", None)
    for changes in alerts["undelivered"].values():
        changes[:] = [_NO_BREACH | change for change in changes]
