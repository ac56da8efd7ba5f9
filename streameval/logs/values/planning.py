"""Settle once, from the start of a log, what the settings leave open."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from streameval.accumulators.zones import zone_named
from streameval.errors import InputError, quoted
from streameval.logs.settings import LogSettings, quoted_option
from streameval.logs.values.arrays import (
    distinct,
    from_values,
    is_number,
    matches,
    may_contain,
    select,
    to_text,
)
from streameval.logs.values.batch import Rejection
from streameval.logs.values.cells import Cells
from streameval.logs.values.challenger import with_challenger
from streameval.logs.values.classes import with_classes
from streameval.logs.values.columns import Column, is_incidental
from streameval.logs.values.labels import class_key, is_missing, is_truth, renamed
from streameval.logs.values.labelsets import with_labels
from streameval.logs.values.numbers import decimal_mark, read_numbers
from streameval.logs.values.plan import Plan
from streameval.logs.values.times import (
    TimeStyle,
    day_first,
    is_ambiguous_date,
    iso_type,
    may_be_dates_and_hours,
)
from streameval.roles import NUMBER_ROLES

_FIRST = 1000  # distinct values of a column, which settle how it is read


def make_plan(
    settings: LogSettings,
    columns: tuple[Column, ...],
    sample: Cells,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> Plan:
    """The plan for a log that starts with `sample`. `delimiter` is that of a file of text.

    `decimal` is the mark that was shown by numbers which the sample no longer has as text.
    """
    plan = Plan(settings, columns, decimal, classes=settings.classes)
    plan = _with_decimal_mark(plan, sample, delimiter)
    for column in plan.of("time"):
        plan = _with_time(plan, column, sample)
    if settings.task != "multiclass":
        outcomes = plan.of("label", "prediction")
        plain = (each for each in outcomes if _is_true_or_false(sample.of(each), settings))
        plan = replace(plan, true_or_false=frozenset(plain))
    if settings.task == "multilabel":
        return with_labels(plan, sample)
    return with_challenger(with_classes(plan, sample), sample)


def _with_time(plan: Plan, column: Column, sample: Cells) -> Plan:
    settings, array = plan.settings, sample.of(column)
    zone, is_asked_for = zone_named(settings.tz), not is_incidental(column, settings)
    if settings.time_format is None:
        kind = array.type if pa.types.is_timestamp(array.type) else None
        kind = kind or iso_type(_texts(array, len(array) if is_asked_for else _FIRST))
        if kind and (is_asked_for or 2 * array.null_count < len(array)):
            return replace(plan, time_style=TimeStyle(zone=zone), time_type=kind)
    try:
        style = replace(_time_style(settings.time_format, column, sample), zone=zone)
        if is_asked_for or style.reads_quickly(array):
            return replace(plan, time_style=style)
    except InputError:
        if is_asked_for:
            raise
    return replace(plan, columns=tuple(each for each in plan.columns if each != column))


def _with_decimal_mark(plan: Plan, sample: Cells, delimiter: str | None) -> Plan:
    numbers = [column for column in plan.columns if column.is_number]
    texts = (_texts(sample.of(column)) for column in numbers)
    plan = replace(plan, decimal=plan.settings.decimal or decimal_mark(texts, plan.decimal))
    if plan.decimal or delimiter is None:
        return plan
    columns = [column for column in plan.of(*NUMBER_ROLES) if column.is_number]
    roles = (each.role for each in columns if _may_be_grouped(_texts(sample.of(each)), delimiter))
    return replace(plan, point_may_group=frozenset(roles))


def _may_be_grouped(texts: pa.Array, delimiter: str) -> bool:
    """Only some would have a point, and commas between fields speak against decimal commas."""
    numbers = texts.to_pylist()
    has_points = all("." in text for text in numbers if not is_missing(text))
    may_have_commas = delimiter != "," or any("," in text for text in numbers)
    return may_have_commas and not has_points


def _is_true_or_false(array: pa.Array, settings: LogSettings) -> bool:
    """Whether both occur, and hardly anything else: a row of units, and one of totals."""
    if pa.types.is_nested(array.type):
        return False
    codes, texts = distinct(array)
    counts = np.bincount(codes, minlength=len(texts))
    seen = [
        (renamed(text, settings.rename), count)
        for text, count in zip(texts, counts, strict=True)
        if count
    ]
    truths = {class_key(text) for text, _ in seen if is_truth(text)}
    strays = [count for text, count in seen if not (is_truth(text) or is_missing(text))]
    return len(truths) > 1 and len(strays) == sum(strays) <= 2


def _texts(array: pa.Array, limit: int = _FIRST) -> pa.Array:
    """The first distinct values of a column that was written as text."""
    if is_number(array.type) or pa.types.is_temporal(array.type) or pa.types.is_nested(array.type):
        return from_values([])
    texts = to_text(array)
    if texts.null_count:
        texts = from_values(texts.to_pylist())
    return texts.unique()[:limit]


def _refuse_dates_and_hours(column: Column, sample: Cells) -> None:
    array = sample.of(column)
    if may_contain(array, b":"):  # such cells are no numbers, and slow to fail as one
        array = select(array, ~matches(array, "(?s).*:.*"))
    if len(array) and may_be_dates_and_hours(read_numbers(array, ".")):
        raise InputError(
            f"{sample.file}: column {quoted(column.name)} could hold dates and hours such as "
            f"2026031412, or epoch times; give {quoted_option('time_format', '%Y%m%d%H')}, or 's'"
        )


def _time_style(pattern: str | None, column: Column, sample: Cells) -> TimeStyle:
    array = sample.of(column)
    if pattern is not None:
        return TimeStyle(pattern)
    texts = _texts(array, len(array))
    _refuse_dates_and_hours(column, sample)
    dates = select(texts, ~matches(texts, r"(?s)\d{3}.*")).to_pylist()  # with the year last
    style = TimeStyle(day_first=day_first(dates))
    if style.day_first is None and (text := next(filter(is_ambiguous_date, dates), None)):
        # Skipping such rows would keep only the days from the 13th on.
        line = int(sample.lines[to_text(array).to_pylist().index(text)])
        fault = Rejection(
            sample.file, line, column.name, text, style.why_not(text), "", sample.unit
        )
        raise InputError(str(fault))
    return style
