"""Decide which column of a log plays which role."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streameval.errors import InputError, listed, option, quoted
from streameval.logs.fields import texts
from streameval.logs.settings import LogSettings
from streameval.roles import CHALLENGER_ROLES, ROLES

WELL_KNOWN = {name: role.well_known for name, role in ROLES.items() if role.well_known}


@dataclass(frozen=True)
class Column:
    """A chosen column.

    `option` is the option that names it. `name` is spelled as in the log; `index` counts from 0.
    `found` says that it was taken for its well-known name, and `awaited` that the start of the log
    lacks it. `inside` is a path into each cell, such as the 1 of ``probability.1``. A column with a
    `constant` is not stored in the log, but is the name of a folder.
    """

    option: str
    name: str
    index: int
    found: bool = False
    awaited: bool = False
    inside: tuple[str, ...] = ()
    constant: str | None = None

    @property
    def role(self) -> str:
        """The role whose rules it follows, which for a challenger's column is the first model's."""
        return CHALLENGER_ROLES.get(self.option, self.option)

    @property
    def is_number(self) -> bool:
        return self.option in ROLES and ROLES[self.option].holds in ("score", "number")


class NoColumnError(InputError):
    """A log lacks the column that was named for a role."""

    role = name = ""


def no_column(message: str, role: str, name: str) -> NoColumnError:
    error = NoColumnError(message)
    error.role, error.name = role, name
    return error


def in_file(file: str, error: InputError) -> InputError:
    """The same error, with the log's name before its message."""
    error.args = (f"{file}: {error}",)
    return error


def stored(columns: Sequence[Column]) -> list[Column]:
    """The columns that are in the log itself."""
    return [column for column in columns if column.constant is None]


def folded(name: str) -> str:
    """A name without its stray spaces, letter case and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def without_item(name: str) -> str:
    """The column that a path such as ``output.0.score`` reaches into."""
    return re.sub(r"\.[0-9]+(\..*)?$", "", name)


def requested_columns(settings: LogSettings) -> dict[str, tuple[str, ...]]:
    """The columns that the settings name, for each role that this kind of log has."""
    named = {role: texts(getattr(settings, role)) for role in ROLES}
    if settings.holds == "labels":
        named["time"] = texts(settings.label_time) or named["time"]
        named["id"] = texts(settings.label_id) or named["id"]
        return {role: columns for role, columns in named.items() if ROLES[role].in_labels}
    if settings.holds == "predictions":
        del named["label"]
    return named | {"where": tuple(settings.where.columns), "baseline": tuple(settings.arm.columns)}


def choose_columns(
    names: Sequence[str], settings: LogSettings, *, numbered: bool = True
) -> tuple[Column, ...]:
    """Match the settings to a log's column names. `numbered` lets a number stand for a column."""
    chosen: list[Column] = []
    for role, wanted in requested_columns(settings).items():
        for name in wanted:
            if column := _named(role, name, names, numbered) or _of_folder(role, [name], settings):
                chosen.append(column)
            elif role == "time" and _is_optional(role, settings):
                chosen += _by_well_known_name(role, names, settings)
            elif role not in settings.optional:
                message = f"no column {quoted(name)} for {settings.option_for(role)}"
                if (role, settings.holds, settings.label_id) == ("id", "labels", None):
                    message += f" ({option('label_id')} gives its name in the labels' log)"
                raise no_column(f"{message}; {_offer(names, settings)}", role, name)
        if not wanted and _is_sought(role, settings):
            chosen += _by_well_known_name(role, names, settings)
        if (role, wanted, settings.seeks_id) == ("id", (), True) and "id" in names:
            chosen.append(Column(role, "id", names.index("id"), found=True))
    return tuple(chosen)


def repeated_names(names: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """A warning for each chosen column whose name the log has more than once."""
    return [
        f"more than one column is named {quoted(column.name)}; column {column.index + 1} was read"
        for column in stored(columns)
        if names.count(column.name) > 1
    ]


def _is_sought(role: str, settings: LogSettings) -> bool:
    if role == "score":  # beside a predicted class, a lone score is only that class's confidence
        return not (settings.confidence or (settings.prediction and settings.task != "binary"))
    return role == "label" or (role == "time" and settings.need_time != "no")


def _is_optional(role: str, settings: LogSettings) -> bool:
    if role in settings.optional:
        return True
    if role == "score":
        return bool(settings.prediction)
    is_named = settings.holds == "labels" and settings.label_time is not None
    return role == "time" and settings.need_time == "optional" and not is_named


def _named(role: str, wanted: str, names: Sequence[str], numbered: bool) -> Column | None:
    """The column of this name, or one whose cells have an item there, as ``p`` has for ``p.1``."""
    if (index := _position(wanted, names, numbered)) is not None:
        return Column(role, names[index], index)
    for item in reversed([*re.finditer(r"\.[0-9]{1,8}(?=\.|$)", wanted)]):
        base, path = wanted[: item.start()], wanted[item.start() :]
        if (index := _position(base, names, numbered)) is not None:
            return Column(role, names[index] + path, index, inside=tuple(path.split(".")[1:]))
    return None


def _of_folder(role: str, wanted: Sequence[str], settings: LogSettings) -> Column | None:
    keys = {folded(name) for name in wanted}
    for key, value in reversed(settings.partition):
        if folded(key) in keys:
            return Column(role, key, -1, constant=value)
    return None


def _position(wanted: str, names: Sequence[str], numbered: bool) -> int | None:
    if wanted in names:
        return names.index(wanted)
    alike = list(dict.fromkeys(name for name in names if folded(name) == folded(wanted)))
    if len(alike) > 1:
        raise InputError(f"{quoted(wanted)} could be {listed(alike)}; spell it as the log does")
    if alike:
        return names.index(alike[0])
    if numbered and wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    return None


def _by_well_known_name(role: str, names: Sequence[str], settings: LogSettings) -> list[Column]:
    known = list(dict.fromkeys(name for name in names if folded(name) in WELL_KNOWN[role]))
    if len(known) == 1:
        return [Column(role, known[0], names.index(known[0]), found=True)]
    if _is_optional(role, settings) and (not known or role == "score"):
        return []
    if not known and (column := _of_folder(role, WELL_KNOWN[role], settings)):
        return [replace(column, found=True)]
    flag = settings.option_for(role)
    if known:
        raise InputError(f"the {role} could be any of {listed(known)}; choose with {flag}")
    flags = f"{flag} or {settings.option_for('prediction')}" if role == "score" else flag
    raise InputError(f"name the {role} column with {flags}; {_offer(names, settings)}")


def _offer(names: Sequence[str], settings: LogSettings) -> str:
    """Users look for a column among these, so more are shown than usual."""
    names = [*names, *(key for key, _ in settings.partition if key not in names)]
    return f"the columns are {listed(names, 30) or 'none'}"
