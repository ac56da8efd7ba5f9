"""Read the bodies of requests as rows of a log.

A log's first rows settle how the rest is read. Here the rows of many callers are read together, so
only the options settle that, and a row means the same whatever its neighbours are.
"""

import json
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import repeat
from typing import Any, Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.accumulators.bins import Ints
from streameval.accumulators.classes import MAX_CLASSES
from streameval.accumulators.zones import zone_named
from streameval.errors import InputError, listed, option, quoted
from streameval.logs.body_features import BodyFeatures
from streameval.logs.body_fields import (
    is_table_by_columns,
    item_at,
    rows_naming_scores,
    rows_with_several,
)
from streameval.logs.body_tables import BodyRow, BodyTable
from streameval.logs.formats.jsonlines import AS_TEXT, parse_line
from streameval.logs.formats.limits import TooLargeError, check_width
from streameval.logs.settings import LogSettings, quoted_option
from streameval.logs.sources.streams import encoding_of
from streameval.logs.values import arrays
from streameval.logs.values.batch import LogBatch, Rejection
from streameval.logs.values.cells import Cells
from streameval.logs.values.challenger import with_challenger
from streameval.logs.values.checks import check
from streameval.logs.values.columns import WELL_KNOWN, Column, folded, requested_columns, stems
from streameval.logs.values.features import read_feature
from streameval.logs.values.labels import ONE_RECORD_A_ROW
from streameval.logs.values.labelsets import check_orders
from streameval.logs.values.plan import Plan
from streameval.logs.values.planning import make_plan
from streameval.logs.values.times import TimeStyle
from streameval.logs.values.vectors import named_entries
from streameval.roles import CHALLENGER_ROLES, NUMBER_ROLES

__all__ = ["BodyFormat", "BodyReader", "BodyRow", "TooLargeError"]

MAX_ROWS = 500_000
MAX_NAME = 256  # bytes of a class or a segment's value, which are kept for good
MAX_SCORES = 16_000_000  # rows times classes, where the scores may name new ones

BodyFormat = Literal["json", "lines", "csv"]

_BODY = "the body"
_BY_NAME, _THEIRS_BY_NAME = "scores by name", "the challenger's by name"


class BodyReader:
    """For the predictions of one task, or if it `holds_labels` for its labels.

    Fields are named as a log's columns are. One of the `roles` that the settings leave unnamed is
    found by its own name or a well-known one, after the `prefix`, and a row may lack it.
    """

    def __init__(
        self, settings: LogSettings, holds_labels: bool, roles: Collection[str], prefix: str = ""
    ) -> None:
        unnamed = [role for role in roles if not getattr(settings, role)]
        if settings.confidence or (settings.prediction and settings.task != "binary"):
            unnamed = [role for role in unnamed if role not in ("score", "challenger")]
        found: dict[str, Any] = {role: prefix + role for role in unnamed}
        features, found["feature"] = () if holds_labels else settings.feature, ()
        settings = replace(settings, **found, holds="labels" if holds_labels else "outcomes")
        self._settings, self._holds_labels, classes = settings, holds_labels, settings.classes
        self._optional = (
            () if holds_labels else {*unnamed, "id", "label", *CHALLENGER_ROLES} - {"time"}
        )
        named = [
            (role, name) for role, names in requested_columns(settings).items() for name in names
        ]
        columns = tuple(
            Column(role, name, index, found=name == found.get(role))
            for index, (role, name) in enumerate(named)
        )
        self._features = None
        if features:
            self._features = BodyFeatures(features, columns, prefix, settings.decimal)
        given = [column for column in columns if not column.found]
        # A label or a time may be a segment too, but a segment named "weight" is no weight.
        self._taken = {
            folded(name)
            for column in given
            for name in (column.name, *stems(column.name))
            if column.role not in ("by", "where", "baseline") or folded(column.name) in NUMBER_ROLES
        }
        style = TimeStyle(settings.time_format, zone=zone_named(settings.tz))
        plan = Plan(settings, columns, settings.decimal, time_style=style, classes=settings.classes)
        scores = plan.of("score")
        self._lone_score = scores[0] if len(scores) == 1 else None
        theirs = plan.of("challenger")
        self._lone_challenger = theirs[0] if len(theirs) == 1 else None
        if settings.task == "multilabel" and len(classes) > 1:
            check_orders(plan)
            chosen = map(plan.of, ("label", "score", "prediction"))
            plan = replace(plan, lists=frozenset(each[0] for each in chosen if len(each) == 1))
        elif settings.task == "multiclass" and len(scores) > 1:
            blank = {column.index: arrays.from_values([]) for column in scores}
            alone = make_plan(settings, tuple(scores), _cells([], np.empty(0, np.int64), blank))
            plan = replace(plan, score_order=alone.score_order)
        elif settings.task == "multiclass":
            plan = replace(plan, lists=frozenset(scores))
        self._plan = plan

    @property
    def may_add_classes(self) -> bool:
        """If so, one caller's scores can be too many for another's, so each is read alone."""
        is_open = self._settings.task == "multiclass" and not self._settings.classes
        return is_open and bool(self._plan.of("score", "confidence") or self._lone_challenger)

    @property
    def time_style(self) -> TimeStyle:
        return self._plan.time_style

    def keys_by_role(self, keys: Sequence[str]) -> dict[str, list[str]] | None:
        """Say which of a row's keys each role is read from, and so all that its meaning rests on.

        It is None unless each column has one key at most, scores stand as they are, and every time
        is kept.
        """
        settings, columns = self._settings, self._plan.columns
        if self._features or settings.decimal:
            return None
        if settings.softmax or settings.confidence or settings.classes_from:
            return None
        if settings.since is not None or settings.until is not None:
            return None
        if len(self._plan.of("id")) > 1 or any(stems(column.name) for column in columns):
            return None
        roles: dict[str, list[str]] = {}
        for column in columns:
            if len(own := self._keys_of(column, keys)) > 1:
                return None
            roles.setdefault(column.option, []).extend(own)
        return roles

    def rows(self, body: bytes, form: BodyFormat, known: Iterable[Hashable] = ()) -> list[BodyRow]:
        """Raises `InputError` for a body that cannot be parsed. `known` are the classes so far."""
        if len(body) > MAX_ROWS and _rough_rows(body, form) > MAX_ROWS:
            raise _too_many_rows()
        encoding = encoding_of(body, self._settings.encoding if form == "csv" else None)
        try:
            text = body.decode(encoding).removeprefix("\ufeff")
        except UnicodeDecodeError:
            advice = f"; {option('encoding')} names another encoding" if form == "csv" else ""
            raise InputError(f"the body is not {encoding.upper()}{advice}") from None
        if not text or text.isspace():
            raise InputError("the body is empty")
        if "\n" not in text:  # an old Mac's line ends
            text = text.replace("\r", "\n")
        if form == "csv":
            rows = self._table(text, known)
        else:
            rows = _lines(text) if form == "lines" else _document(text)
        if len(rows) == 1 and type(rows[0]) is dict and is_table_by_columns(rows[0], self._plan):
            raise InputError(f"the body seems to hold a whole table; {ONE_RECORD_A_ROW}")
        if len(rows) > MAX_ROWS:
            raise _too_many_rows()
        return rows

    def batches(self, rows: list[BodyRow], known: int) -> tuple[list[LogBatch], list[Rejection]]:
        """A batch for each set of fields that some rows have, and the rows that are in none.

        Rows are numbered from 1. `known` is how many classes there are already.
        """
        lines, rejected = np.arange(1, len(rows) + 1), []
        objects = [row for row in rows if type(row) is dict]
        if len(objects) < len(rows):
            numbered = enumerate(rows, 1)
            rejected = [replace(row, line=n) for n, row in numbered if isinstance(row, Rejection)]
            lines = np.delete(lines, [row.line - 1 for row in rejected])
        columns = self._plan.columns
        check_width(len(fields := set[str]().union(*objects)))
        keys = sorted(fields)
        choices = {column: self._keys_of(column, keys) for column in columns}
        values = {
            column.index: self._values(objects, column, choices[column]) for column in columns
        }
        cells = _cells(objects, lines, values)
        sizes = [arrays.to_numpy(pc.binary_length(v), np.int32, 0) for v in values.values()]
        kept = np.ones(len(objects), np.bool_)
        for row, reason in dict(self._doubts(objects, choices)).items():
            kept[row] = False
            rejected.append(replace(_broken(reason, objects[row]), line=int(lines[row])))
        for column in columns:
            if column.role not in ("label", "prediction", "by") or column in self._plan.lists:
                continue
            for row in np.flatnonzero(kept & (sizes[column.index] > MAX_NAME)).tolist():
                kept[row], value = False, values[column.index][row].as_py()[:MAX_NAME]
                rejected.append(_fault(cells, row, column, f"is over {MAX_NAME} bytes long", value))
        marks = {
            role: np.any(given, 0)
            for role in ("time", *self._optional)
            if (given := [sizes[column.index] > 0 for column in columns if column.option == role])
        }
        if self.may_add_classes:
            self._check_size(cells, known)
        if self._lone_score is not None:
            marks[_BY_NAME] = self._by_name(cells.of(self._lone_score))
        if self._lone_challenger is not None and marks["challenger"].any():
            marks[_THEIRS_BY_NAME] = self._by_name(cells.of(self._lone_challenger))
        shapes = sum(mark.astype(np.int16) << bit for bit, mark in enumerate(marks.values()))
        batches = []
        for shape in np.flatnonzero(np.bincount(np.asarray(shapes)[kept])).tolist():
            lacking = {role for bit, role in enumerate(marks) if not shape >> bit & 1}
            batches.append(self._batch(cells.only(kept & (shapes == shape)), lacking))
        if self._features is not None:
            by = zip(self._settings.by, map(cells.of, self._plan.of("by")), strict=True)
            features = self._features.read(objects, keys)
            features |= {name: read_feature(array, self._plan.decimal) for name, array in by}
            for place, batch in enumerate(batches):
                own = np.isin(lines, batch.lines)
                batches[place] = replace(batch, features={n: f[own] for n, f in features.items()})
        return batches, rejected

    def _batch(self, cells: Cells, lacking: set[str]) -> LogBatch:
        plan = self._plan
        if "prediction" in lacking or not plan.of("prediction"):
            lacking.discard("score")
        if "label" in lacking:
            lacking.discard("id")
        by_name = self._lone_score is not None and _BY_NAME not in lacking
        plan = replace(
            plan,
            columns=tuple(column for column in plan.columns if column.option not in lacking),
            scores_by_name=by_name,
            sparse_scores=(by_name or bool(plan.of("confidence"))) and not self._settings.softmax,
        )
        batch = check(cells, with_challenger(plan, cells, _THEIRS_BY_NAME not in lacking))
        classes = [name for model in batch.models for name in model.classes]
        if too_long := [name for name in classes if len(name.encode()) > MAX_NAME]:
            raise InputError(f"the class {quoted(too_long[0])} is over {MAX_NAME} bytes long")
        if batch.ids is not None and not self._holds_labels:
            return batch
        # Such a row could never count, and its caller should hear of it.
        reason = "is no label" if self._holds_labels else "is no label, and the row has no id"
        unlabelled = np.flatnonzero(
            ~batch.labelled & (True if batch.wanted is None else batch.wanted)
        )
        if not len(unlabelled):
            return batch
        rows = np.searchsorted(cells.lines, batch.lines[unlabelled]).tolist()
        label = plan.of("label")[0]
        faults = [_fault(cells, row, label, reason, cells.of(label)[row].as_py()) for row in rows]
        return batch.refusing(dict(zip(unlabelled.tolist(), faults, strict=True)))

    def _doubts(
        self, objects: list[dict[str, object]], choices: dict[Column, list[str]]
    ) -> Iterator[tuple[int, str]]:
        """The rows whose other fields leave open what they mean, each with the reason."""
        for column, keys in choices.items():
            flag = self._settings.option_for(column.option)
            for row, several in rows_with_several(objects, column, keys):
                names = listed(several)
                yield (
                    row,
                    f"the {column.option} could be any of {names}; choose with {flag}",
                )
        classes = self._settings.classes
        is_by_place = self._settings.task == "multiclass" and not self._settings.classes_from
        if self._lone_score is not None and classes and is_by_place:
            for row, path in rows_naming_scores(objects, self._lone_score.name, classes):
                flag = quoted_option("classes_from", path)
                yield row, f"{quoted(path)} names the scores in another order; give {flag}"

    def _by_name(self, scores: pa.Array) -> arrays.Mask:
        """Which rows give their scores by name. Without classes, no list could be read."""
        if self.may_add_classes or self._settings.classes_from:
            return np.ones(len(scores), np.bool_)
        if not arrays.may_contain(scores, b"{"):
            return np.zeros(len(scores), np.bool_)
        return arrays.matches(scores, r"(?s).*\{.*")

    def _check_size(self, cells: Cells, known: int) -> None:
        """Each row takes room for every class."""
        if (rows := len(cells.lines)) * MAX_CLASSES <= MAX_SCORES:
            return
        if self._lone_score is None:
            names = arrays.distinct(cells.of(self._plan.of("prediction")[0]))[1]
        else:
            beside = next(map(cells.of, self._plan.of("classes_from")), None)
            names = named_entries(cells.of(self._lone_score), beside, ()).keys or []
        if self._lone_challenger is not None:
            names = [
                *{*names, *(named_entries(cells.of(self._lone_challenger), None, ()).keys or ())}
            ]
        if rows * (count := max(known, len(names))) > MAX_SCORES:
            raise TooLargeError(
                f"{rows:,} rows of {count:,} classes are more than the "
                f"{MAX_SCORES:,} scores that one request may have"
            )

    def _keys_of(self, column: Column, keys: Iterable[str]) -> list[str]:
        """The keys under which a row may have the column, with its exact name first."""
        names = {folded(column.name), *(WELL_KNOWN.get(column.name, ()) if column.found else ())}
        names -= self._taken if column.found else set()
        return sorted((key for key in keys if folded(key) in names), key=column.name.__ne__)

    def _values(
        self, objects: list[dict[str, object]], column: Column, keys: list[str]
    ) -> pa.Array:
        values: list[object] = [None] * len(objects)
        if keys:
            values = list(map(dict.get, objects, repeat(keys[0])))
        for key in keys[1:]:
            pairs = zip(values, objects, strict=True)
            values = [row.get(key) if value in (None, "") else value for value, row in pairs]
        for stem in stems(column.name):  # a path, unless a key has the dots itself
            path, pairs = (
                [stem, *column.name[len(stem) + 1 :].split(".")],
                zip(values, objects, strict=True),
            )
            values = [
                reduce(item_at, path, cast(object, row)) if v is None else v for v, row in pairs
            ]
        if column in self._plan.lists and column.role != "score":
            values = list(map(self._as_flags, values))
        return arrays.from_values(values)

    def _table(self, text: str, known: Iterable[Hashable]) -> list[BodyRow]:
        table = BodyTable(_BODY, text)
        columns, names = self._plan.columns, table.names
        wanted = dict.fromkeys(column.name for column in columns)
        choices = {column: self._keys_of(column, names) for column in columns}
        keys = {key for each in choices.values() for key in each}
        keys.update(stem for name in wanted for stem in stems(name) if stem in names)
        if not keys:
            raise InputError(f"the first line must be a header, with some of {listed(wanted)}")
        keys.update(self._features.keys_among(names) if self._features else ())
        settings = self._settings
        pair = [key for column in self._plan.of("label", "prediction") for key in choices[column]]
        is_open = settings.task == "multiclass" and not (
            settings.classes or settings.trusts_classes
        )
        if is_open and len(pair) == 2 and not self._holds_labels:
            return table.rows(keys, pair, known)
        return table.rows(keys)

    def _as_flags(self, labels: object) -> object:
        """An object of true or false by label, as a list."""
        if type(labels) is not dict:
            return labels
        classes = self._settings.classes
        strangers = [name for name in labels if name not in classes]
        return strangers or [labels.get(name, False) for name in classes]


def _rough_rows(body: bytes, form: BodyFormat) -> int:
    """Before it is parsed, since a line or a bracket takes far more memory than its one byte."""
    lines = 0 if form == "json" else body.count(b"\n") + body.count(b"\r") - body.count(b"\r\n")
    return max(lines - 1, (body.count(b"{") + body.count(b"[")) // 4)


def _document(text: str) -> list[BodyRow]:
    try:
        found = AS_TEXT.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise InputError("the body's JSON is nested too deeply") from None
    if type(found) is dict:
        return [found]
    if type(found) is not list:
        raise InputError("the body must be a JSON object, or an array of objects")
    if len(found) > MAX_ROWS:
        raise _too_many_rows()
    return [row if type(row) is dict else _broken("not a JSON object", row) for row in found]


def _lines(text: str) -> list[BodyRow]:
    rows: list[BodyRow] = []
    for line in text.split("\n"):
        if (found := parse_line(line)) is not None:
            rows.append(_broken(found, line) if isinstance(found, str) else found)
    if rows and isinstance(rows[0], Rejection) and dict not in map(type, rows):
        raise InputError(f"the body is not JSON Lines: its first line is {rows[0].reason}")
    return rows


def _cells(objects: Sequence[object], lines: Ints, values: dict[int, pa.Array]) -> Cells:
    return Cells(
        file=_BODY, unit="row", lines=lines, arrays=values, raw=lambda row: _raw(objects[row])
    )


def _fault(cells: Cells, row: int, column: Column, reason: str, value: str = "") -> Rejection:
    line = int(cells.lines[row])
    return Rejection(_BODY, line, column.name, value, reason, cells.raw(row) or "", "row")


def _broken(reason: str, row: object) -> Rejection:
    return Rejection(_BODY, 0, None, None, reason, _raw(row), "row")


def _raw(row: object) -> str:
    try:
        return (
            row.encode(errors="backslashreplace").decode() if type(row) is str else json.dumps(row)
        )
    except RecursionError:
        return "[...]"


def _too_many_rows() -> TooLargeError:
    return TooLargeError(f"a request may have at most {MAX_ROWS:,} rows")
