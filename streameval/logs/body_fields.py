"""Look among the fields of a request's rows, each of which speaks for itself."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import cast

from streameval.logs.formats.jsonlines import AS_TEXT
from streameval.logs.values.columns import Column, folded
from streameval.logs.values.plan import Plan


def item_at(value: object, key: str) -> object:
    if type(value) is str and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = AS_TEXT.decode(value)
    if type(value) is list and key.isdecimal():
        return value[int(key)] if int(key) < len(value) else None
    return value.get(key) if type(value) is dict else None


def is_table_by_columns(row: dict[str, object], plan: Plan) -> bool:
    """Whether an object is rather a whole table, with its names under "columns"."""
    if type(names := row.get("columns")) is not list:
        return False
    wanted = {folded(column.name) for column in plan.columns}
    return wanted.isdisjoint(map(folded, row)) and not wanted.isdisjoint(map(str, names))


def rows_with_several(
    objects: list[dict[str, object]], column: Column, keys: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """The rows that have several of a column's keys, unless one is the name that was given."""
    for place, row in enumerate(objects if len(keys) > 1 else ()):
        given = [key for key in keys if row.get(key) not in (None, "")]
        if len(given) > 1 and (column.found or given[0] != column.name):
            yield place, given


def rows_naming_scores(
    objects: list[dict[str, object]], score: str, classes: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """The rows that list the classes in another order beside a list of scores, and that field."""
    *above, own = score.split(".")
    in_order, in_any_order = list(classes), set(classes)
    for place, row in enumerate(objects):
        holder = reduce(item_at, above, cast(object, row))
        if type(holder) is not dict or type(holder.get(own)) is not list:
            continue
        for key, names in holder.items():
            is_alike = type(names) is list and key != own and len(names) == len(classes)
            if is_alike and names != in_order and set(map(str, names)) == in_any_order:
                yield place, ".".join([*above, key])
