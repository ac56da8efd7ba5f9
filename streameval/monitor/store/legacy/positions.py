"""Up to format 3, a file's position held some of its rows. Replace them with checksums."""

import json
import re
from contextlib import suppress
from typing import Any

from streameval.accumulators.state import Dump
from streameval.monitor.checksums import checksum, checksums_of_starts

_NUMBER_AS_FIELD = re.compile(r'(^|[\t;|, ])"?[-+]?\.?\d[\d.:eE+-]*"?($|[\t;|, \r])')


def upgraded_position(old: Any) -> Any:
    """Return the position as this release keeps it. One that is no file's stays as it is."""
    if not isinstance(old, dict) or "files" not in old or "lacks" in old:
        return old
    return {
        "files": list(map(_upgraded_cursor, old["files"])),
        "header": _without_rows(old["header"]),
        "lacks": "an earlier release did not note which files it had read",
    }


def _upgraded_cursor(old: Dump) -> Dump:
    return old | {
        "opening": checksums_of_starts(old["opening"].encode("latin-1")),
        "tail": checksum(old["tail"].encode("latin-1")),
        "crc": None,
        "rows": None,
    }


def _without_rows(start: str) -> str:
    """Of the start of a log: the line that names its columns, or its keys without their values."""
    lines = [line for line in start.split("\n") if line.strip() and not line.startswith("#")]
    for line in lines[:4]:
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line.encode("latin-1")), dict):
                return json.dumps(_blanked(row)) + "\n"
    if not lines or _NUMBER_AS_FIELD.search(lines[0]):
        return ""
    return lines[0] + "\n"


def _blanked(value: object) -> object:
    if isinstance(value, dict):
        return {key: _blanked(each) for key, each in value.items()}
    return None
