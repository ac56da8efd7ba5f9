"""Learn the fields of a JSON log, and their types, from its first records."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

import pyarrow as pa

from streameval.errors import InputError
from streameval.logs.formats.blocks import Block
from streameval.logs.formats.jsonlines import MAX_DEPTH, JsonLayout, KeyPath, lines_of
from streameval.logs.formats.limits import check_width
from streameval.logs.settings import LogSettings
from streameval.logs.values.columns import (
    WELL_KNOWN,
    Column,
    choose_columns,
    folded,
    requested_columns,
    stems,
    stored,
)
from streameval.logs.values.labels import ONE_RECORD_A_ROW

_DECODER = json.JSONDecoder(strict=False)


def json_layout(
    file: str, sample: Block, settings: LogSettings, *, one_per_line: bool, complete: bool
) -> tuple[JsonLayout, list[str]]:
    """Find the fields and their types in the first records. Also returns warnings."""
    seen, exact = _survey(sample, settings)
    warnings, awaited = [], []
    if seen and not complete:  # the first records may all be without a label or a segment
        known = {folded(".".join(path)) for path in seen}
        known |= {folded(key) for key, _ in settings.partition}
        holders = {
            folded(".".join(path))
            for path, values in seen.items()
            if not any(isinstance(value, dict) for value in values)
        }
        for name in (
            name
            for role in ("label", "by", "where", "feature")
            for name in requested_columns(settings).get(role, ())
        ):
            if folded(name) not in known and holders.isdisjoint(map(folded, stems(name))):
                seen[tuple(name.split("."))] = []
                awaited.append(name)
                warnings.append(f"the first records have no field {name!r}")
        if "label" in settings.optional and not (settings.label or known & {*WELL_KNOWN["label"]}):
            seen[("label",)] = []
            awaited.append("label")
    paths = list(seen)
    try:
        columns = choose_columns([".".join(path) for path in paths], settings, numbered=False)
    except InputError as error:
        if complete and max(map(len, seen.values()), default=0) == 1:
            error.args = (f"{error}; {ONE_RECORD_A_ROW}",)
        raise
    columns = tuple(
        replace(column, awaited=column.name in awaited)
        for column in columns
        if not (column.role == "feature" and column.found and column.constant is None)
        or not any(isinstance(value, dict | list) for value in seen[paths[column.index]])
    )
    types: dict[KeyPath, pa.DataType | None] = {}
    for column in stored(columns):
        path = paths[column.index]
        kind = _arrow_type(seen[path], column)
        types[path] = kind if types.get(path, kind) == kind else None
    has_objects = any(kind is not None and pa.types.is_struct(kind) for kind in types.values())
    overlap = any(path[:depth] in types for path in types for depth in range(1, len(path)))
    typed = not overlap and all(kind is not None for kind in types.values())
    chosen = {column.index: paths[column.index] for column in stored(columns)}
    schema = pa.schema(_struct(types)) if typed else None
    misfit = "|".join(_misfit(path[-1], kind) for path, kind in types.items() if kind is not None)
    lists = tuple(path for path in paths if path not in types and _has_text_list(seen[path]))
    layout = JsonLayout(
        file, columns, chosen, schema, misfit, has_objects, one_per_line, exact, lists
    )
    return layout, warnings


def _survey(
    sample: Block, settings: LogSettings
) -> tuple[dict[KeyPath, list[object]], frozenset[str]]:
    """The values of each field, under its first spelling; and the keys whose letter case matters.

    It matters if a record, or the settings, have two spellings of one key.
    """
    runs = list(_runs(list(_records(sample))))
    named = {
        tuple(name.split(".")) for each in requested_columns(settings).values() for name in each
    }
    exact: set[str] = set()
    for together in {frozenset(named), *map(frozenset, runs)}:
        spellings = Counter((path[:-1], path[-1].lower()) for path in together)
        exact |= {key for (_, key), count in spellings.items() if count > 1}
    first: dict[KeyPath, KeyPath] = {}

    @cache
    def spelled(path: KeyPath) -> KeyPath:
        above, key = spelled(path[:-1]) if len(path) > 1 else (), path[-1]
        return first.setdefault(
            (*above, key if key.lower() in exact else key.lower()), (*above, key)
        )

    seen: dict[KeyPath, list[object]] = {}
    for run in runs:
        for path, values in run.items():
            seen.setdefault(spelled(path), []).extend(values)
    return seen, frozenset(exact)


def _records(sample: Block) -> Iterator[dict[str, object]]:
    for line in lines_of(sample):
        text = line.rstrip(", ").strip(" \t")
        try:
            record, end = _DECODER.raw_decode(text)
        except (ValueError, RecursionError):
            continue
        if end == len(text) and type(record) is dict:
            yield record


def _runs(records: list[dict[str, object]]) -> Iterator[dict[KeyPath, Sequence[object]]]:
    """Yield the values of each field, for each run of records that have the same fields."""
    for _, run in groupby(records, _shape):
        columns = dict(_columns(list(run)))
        check_width(len(columns))
        yield columns


def _shape(record: dict[str, Any], depth: int = 1) -> tuple[object, ...]:
    if depth == MAX_DEPTH or dict not in map(type, record.values()):
        return tuple(record)
    return tuple(
        (key, _shape(value, depth + 1)) if type(value) is dict else key
        for key, value in record.items()
    )


def _columns(
    alike: Sequence[Any], path: KeyPath = ()
) -> Iterator[tuple[KeyPath, Sequence[object]]]:
    for key, first in alike[0].items():
        values = [record[key] for record in alike]
        yield (*path, key), values
        if type(first) is dict and len(path) + 1 < MAX_DEPTH:
            yield from _columns(values, (*path, key))


def _has_text_list(values: Sequence[object]) -> bool:
    lists = [value for value in values if type(value) is list]
    return any(len(each) > 1 and isinstance(each[0], str) for each in lists)


def _arrow_type(values: Sequence[object], column: Column) -> pa.DataType | None:
    """The field's usual type, if pyarrow would read it as the line-by-line path does."""
    kinds = Counter(map(type, values))
    del kinds[type(None)]
    usual = max(kinds, key=kinds.__getitem__, default=int)
    if usual in (int, float) and (column.is_number or column.role in ("time", "feature")):
        return pa.float64()
    if usual in (int, float) and float in kinds:
        return pa.float64() if column.role in ("label", "prediction") else None
    if usual is list:
        items = [item for value in values if isinstance(value, list) for item in value]
        if items and all(isinstance(item, dict) for item in items):
            return _list_of_objects(items, column)
        item = (
            None
            if any(isinstance(each, list | dict) for each in items)
            else _arrow_type(items, column)
        )
        return None if item is None else pa.list_(item)
    if usual is dict and column.role == "score" and not column.inside:
        return pa.struct([])
    return {str: pa.string(), int: pa.int64(), bool: pa.bool_()}.get(usual)


def _list_of_objects(items: Sequence[object], column: Column) -> pa.DataType | None:
    """Only for the commonest shape; the keys of any other would have to be searched for."""
    shapes = {
        tuple(sorted((key, type(value) is str) for key, value in item.items()))
        for item in items
        if isinstance(item, dict)
    }
    if shapes != {(("label", True), ("score", False))} or not {*column.inside[1:]} <= {
        "label",
        "score",
    }:
        return None
    return pa.list_(pa.struct([("label", pa.string()), ("score", pa.float64())]))


def _misfit(key: str, kind: pa.DataType) -> str:
    # Any field may be null.
    wrong = {
        pa.string(): r'[^"n\s]',
        pa.bool_(): r"[^tfn\s]",
        pa.float64(): r"[^-\dn\s]",
        pa.int64(): r"[^-\dn\s]|-?\d+[.eE]|-?\d{19}",
    }.get(kind, r"[^\[{n\s]")
    return rf'"{re.escape(key)}"\s*:\s*(?:{wrong})'


def _struct(types: dict[KeyPath, pa.DataType]) -> list[pa.Field]:
    fields = []
    for name in dict.fromkeys(path[0] for path in types):
        below = {path[1:]: kind for path, kind in types.items() if path[0] == name}
        fields.append(pa.field(name, below[()] if () in below else pa.struct(_struct(below))))
    return fields
