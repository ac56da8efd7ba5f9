"""Decide which column of a log plays which role."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from streameval.accumulators.features import ALL_FEATURES, MAX_FEATURES
from streameval.errors import InputError, listed, option, quoted
from streameval.logs.fields import texts
from streameval.logs.settings import LogSettings
from streameval.roles import CHALLENGER_ROLES, ROLES

WELL_KNOWN = {name: role.well_known for name, role in ROLES.items() if role.well_known}
_LIKE_AN_ID = re.compile(r"(?:^|[\W_])(?i:id|uuid|key)$|[a-z]I[dD]$")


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
    stored_type: object = field(default=None, compare=False, repr=False)  # Arrow's, for a segment
    categories: tuple[str, ...] = field(default=(), compare=False, repr=False)  # if it has an order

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


def stems(name: str) -> list[str]:
    """The columns that a path may reach into, the longest first.

    >>> stems("output.0.score")
    ['output.0', 'output']
    """
    return [name[: dot.start()] for dot in re.finditer(r"(?<=.)\.(?=.)", name)][::-1]


def requested_columns(settings: LogSettings) -> dict[str, tuple[str, ...]]:
    """The columns that the settings name, for each role that this kind of log has."""
    named = {role: texts(getattr(settings, role)) for role in ROLES}
    if settings.holds == "labels":
        named["time"] = texts(settings.label_time) or named["time"]
        named["id"] = texts(settings.label_id) or named["id"]
        return {role: columns for role, columns in named.items() if ROLES[role].in_labels}
    if settings.holds == "predictions":
        del named["label"]
    named["feature"] = tuple(name for name in settings.feature if name != ALL_FEATURES)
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
        if not wanted and (role, settings.need_time) == ("time", "incidental"):
            places = [at for at, name in enumerate(names) if folded(name) in WELL_KNOWN[role]]
            if len(places) == 1:
                chosen.append(Column(role, names[places[0]], places[0], found=True))
        elif not wanted and _is_sought(role, settings):
            chosen += _by_well_known_name(role, names, settings)
        if (role, wanted, settings.seeks_id) == ("id", (), True) and "id" in names:
            chosen.append(Column(role, "id", names.index("id"), found=True))
        elif role == "id" and settings.in_order:  # to see whether the logs' orders agree
            places = [at for at, name in enumerate(names) if _LIKE_AN_ID.search(name)]
            chosen += [Column(role, names[at], at, found=True) for at in places[:1]]
    if ALL_FEATURES in settings.feature and settings.holds != "labels":
        chosen += _without_roles(names, chosen, settings)
    return tuple(chosen)


def _without_roles(
    names: Sequence[str], chosen: Sequence[Column], settings: LogSettings
) -> list[Column]:
    """Take as features the columns and folders that are none of the others, nor part of one.

    A label or a time that is not read is still no feature.
    """
    used = {each.name for each in chosen if each.option not in ("where", "baseline")}
    used.update(settings.label, texts(settings.time), texts(settings.label_time))
    taken = {*map(folded, used), *WELL_KNOWN["time"]}
    if not settings.label:
        taken.update(WELL_KNOWN["label"])
    places = {each.index for each in chosen if each.inside and each.option != "feature"}
    free = {
        name: Column("feature", name, at, found=True)
        for at, name in enumerate(names)
        if name.strip() and at not in places and taken.isdisjoint(map(folded, stems(name)))
    }
    for key, value in settings.partition:
        free.setdefault(key, Column("feature", key, -1, found=True, constant=value))
    columns = [column for name, column in free.items() if folded(name) not in taken]
    return columns[: 2 * MAX_FEATURES]  # some may turn out to hold lists or dates


def is_incidental(column: Column, settings: LogSettings) -> bool:
    """Whether it is a time that nobody asked for, and that serves only to find bursts."""
    return column.role == "time" and column.found and settings.need_time == "incidental"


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
    for stem in stems(wanted):
        path = wanted[len(stem) :]
        steps = tuple(path.split(".")[1:])
        # The fields of an object are columns themselves, so one that is absent is misspelled.
        if not steps[0].isdecimal() and any(name.startswith(f"{stem}.") for name in names):
            return None
        if (index := _position(stem, names, numbered)) is not None:
            return Column(role, names[index] + path, index, inside=steps)
    return None


def _of_folder(role: str, wanted: Sequence[str], settings: LogSettings) -> Column | None:
    keys = {folded(name) for name in wanted}
    for key, value in reversed(settings.partition):
        if folded(key) in keys:
            return Column(role, key, -1, constant=value)
    return None


def _position(wanted: str, names: Sequence[str], numbered: bool) -> int | None:
    if wanted in names:
        return _only_place(wanted, names)
    alike = list(dict.fromkeys(name for name in names if folded(name) == folded(wanted)))
    if len(alike) > 1:
        raise InputError(f"{quoted(wanted)} could be {listed(alike)}; spell it as the log does")
    if alike:
        return _only_place(alike[0], names)
    if numbered and wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    return None


def _only_place(name: str, names: Sequence[str]) -> int:
    if names.count(name) > 1:
        numbers = [at for at, each in enumerate(names, 1) if each == name]
        raise InputError(
            f"the columns {listed(numbers)} are all named {quoted(name)}; give the number of one"
        )
    return names.index(name)


def _by_well_known_name(role: str, names: Sequence[str], settings: LogSettings) -> list[Column]:
    known = list(dict.fromkeys(name for name in names if folded(name) in WELL_KNOWN[role]))
    if len(known) == 1:
        return [Column(role, known[0], _only_place(known[0], names), found=True)]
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
