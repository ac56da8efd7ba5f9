"""From a key such as `recall`, `f1_macro` or `fbeta(2)_macro` to its row of the table."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from streameval.accumulators.multilabel import ROW_RANKINGS
from streameval.errors import InputError, quoted
from streameval.metrics import outcomes
from streameval.metrics.outcomes import Measure
from streameval.metrics.ranking import Bounds
from streameval.metrics.table import (
    METRICS,
    Average,
    ClassMetric,
    CountMetric,
    Metric,
    Overall,
    Parametrised,
    ScoreMetric,
    TaskMetric,
)

ESTIMATED = "estimated_"  # before a key, for its estimate from a reference
KEY = r"\w+(?:\([^()\s]*\)\w*)?"
NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_AVERAGES: dict[str | None, Average] = {name: name for name in get_args(Average)}
_AVERAGE = f"(?:_({'|'.join(get_args(Average))}))?"
_KEY = re.compile(rf"(\w+?){_AVERAGE}(\([^()\s]*\))?(?(2)|{_AVERAGE})")


class MetricKey(NamedTuple):
    """A key, understood. Without an average it is binary, or overall in a task of classes."""

    metric: Metric
    average: Average | None


def split_key(key: str) -> tuple[str, Average | None]:
    """The key for one class, and the average.

    >>> split_key("f1_macro_pr"), split_key("fbeta_micro(2)"), split_key("fbeta(2)")
    (('f1', 'macro_pr'), ('fbeta(2)', 'micro'), ('fbeta(2)', None))
    """
    if not (parts := _KEY.fullmatch(key)):
        return key, None
    name, before, argument, after = parts.groups()
    return name + (argument or ""), _AVERAGES.get(before or after)


def metric_named(name: object, task: str, beta: object = None) -> Metric:
    """The row that a name with no average stands for. `fbeta` may have its `beta` apart."""
    if type(name) is str and beta is None and isinstance(plain := METRICS.get(name), ClassMetric):
        return plain
    stem, bracket, argument = name.partition("(") if isinstance(name, str) else ("", "", "")
    row = METRICS.get(stem)
    if row is None or (bracket and not argument.endswith(")")):
        raise _unknown(name, task)
    takes = row.parameter if isinstance(row, Parametrised) else None
    if beta is not None and (takes != "beta" or bracket):
        raise InputError(f"{quoted(name)} takes no beta=")
    if not isinstance(row, Parametrised):
        if bracket:
            raise InputError(f"{stem} takes no parameter, so {quoted(name)} is no metric")
    elif bracket or beta is not None:
        row = row.row(_number(argument[:-1]) if bracket else beta)
    else:
        raise InputError(f"{stem} needs {takes}, as in {stem}({row.example})")
    if isinstance(row, TaskMetric) and not overall_form(row, task):
        own = "multiclass" if row.multiclass else "multilabel"
        raise InputError(f"there is no metric {quoted(name)} for a {task} task; it is {own} only")
    return row


def binary_metric(name: object, beta: object = None) -> ClassMetric:
    metric = metric_named(name, "binary", beta)
    assert not isinstance(metric, TaskMetric)
    return metric


def overall_form(metric: Metric, task: str) -> Overall[Any] | None:
    return getattr(metric, task, None)


def limits_of(key: MetricKey, task: str) -> Bounds:
    """The least and the most that a metric can be."""
    form = None if key.average else overall_form(key.metric, task)
    return (form and form.limits) or key.metric.limits


def has_average(metric: Metric, average: object, task: str) -> bool:
    if task == "binary" or isinstance(metric, TaskMetric):
        return False
    if average == "samples":
        by_row = isinstance(metric, CountMetric) or metric.name in ROW_RANKINGS
        return by_row and task == "multilabel"
    return average in ("micro", "macro", "weighted") or average in metric.averages


def refused_average(metric: Metric, average: object, task: str) -> InputError:
    if isinstance(metric, TaskMetric):
        return InputError(f"{metric.name} judges the task as a whole, so it takes no average")
    if average == "macro_pr":
        return InputError(f"macro_pr is an average of f1 and fbeta only, not of {metric.name}")
    if average == "samples" and task == "multiclass":
        return InputError("samples is an average for multilabel tasks only")
    if average == "samples":
        return InputError(f"{metric.name} has no average over samples")
    return InputError(
        f"average must be one of {', '.join(get_args(Average))}, not {quoted(average)}; "
        "for one class, index the evaluator by its name"
    )


def parse_key(key: object, task: str) -> MetricKey:
    """A key that a report of this task can hold. Over classes, it must spell out its average."""
    if task == "binary" or not isinstance(key, str):
        return MetricKey(metric_named(key, task), None)
    name, average = split_key(key)
    if name.partition("(")[0] not in METRICS:
        raise _unknown(key, task)
    metric = metric_named(name, task)
    if average is None and not overall_form(metric, task):
        raise InputError(
            f"there is no metric {quoted(key)} for a {task} task; "
            f"name its average, as in {key}_macro or {key}_micro"
        )
    if average is not None and not has_average(metric, average, task):
        raise refused_average(metric, average, task)
    return MetricKey(metric, average)


def requested_key(
    key: object, task: str, average: Average | None = None, beta: object = None
) -> MetricKey:
    """A key such as f1_macro, or a name. With no average: the overall metric, or else macro."""
    if average is None:
        key, average = split_key(str(key))
    metric = metric_named(key, task, beta)
    is_macro = average is None and not overall_form(metric, task)
    return MetricKey(metric, "macro" if is_macro else average)


def report_keys(task: str, further: Iterable[str] = ()) -> dict[str, MetricKey]:
    """What every report of a task lists, and then the `further` keys."""
    further = [further] if isinstance(further, str) else further
    return _usual_keys(task, tuple(METRICS)) | {str(key): parse_key(key, task) for key in further}


@lru_cache(8)
def _usual_keys(task: str, names: tuple[str, ...]) -> dict[str, MetricKey]:
    """Sorted out once for a table, since a report may have thousands of parts."""
    rows = (METRICS[name] for name in names)
    return _listed([row for row in rows if not isinstance(row, Parametrised)], task)


def known_keys(task: str) -> dict[str, MetricKey]:
    """The keys to suggest: those of a report, and an example of each metric with a parameter."""
    keys = report_keys(task)
    for row in METRICS.values():
        if isinstance(row, Parametrised):
            for key, meaning in _listed([row.row(row.example)], task).items():
                keys[key.replace(row.name, f"{row.name}({row.example})", 1)] = meaning
    return keys


def measure_of(key: MetricKey, task: str) -> Measure | None:
    """The outcomes by which an alert follows a metric, if it is a mean of bounded ones."""
    metric, average = key
    if task != "binary" and average is None:
        overall = overall_form(metric, task)
        return overall.measure if overall else None
    if isinstance(metric, ScoreMetric):
        if average is None:
            return metric.measure
        return metric.label_measures.get(average) if task == "multilabel" else None
    if not isinstance(metric, CountMetric) or metric.share is None:
        return None
    if task == "multiclass":
        is_accuracy = average == "micro" and metric.share.pools_to_accuracy
        return outcomes.EXACT_MATCH if is_accuracy else None
    if average == "samples":
        return outcomes.by_sample(metric.share)
    return outcomes.pooled(metric.share) if average in (None, "micro") else None


def estimated_measure_of(key: MetricKey, task: str) -> Measure | None:
    """The same for a metric's estimate, which follows each prediction by its chances."""
    if task == "multiclass":
        return outcomes.EXPECTED_MATCH if measure_of(key, task) is outcomes.EXACT_MATCH else None
    cells = key.metric.share if task == "binary" and isinstance(key.metric, CountMetric) else None
    return cells and outcomes.expected(cells)


def _listed(rows: list[Metric], task: str) -> dict[str, MetricKey]:
    """Overall metrics come first, and those with a single average last."""
    if task == "binary":
        return {row.name: MetricKey(row, None) for row in rows if not isinstance(row, TaskMetric)}
    keys = {row.name: MetricKey(row, None) for row in rows if overall_form(row, task)}
    return keys | {
        f"{row.name}_{average}": MetricKey(row, average)
        for row in sorted(rows, key=lambda row: len(row.averages) == 1)
        for average in row.averages
        if row.name not in keys and has_average(row, average, task)
    }


def _number(text: str) -> float | str:
    """Text that is no number stays text, for the metric to refuse in its own words."""
    if not re.fullmatch(NUMBER, text):
        return text
    return int(text) if text.isdigit() and len(text) < 16 else float(text)


def _unknown(name: object, task: str) -> InputError:
    known = known_keys(task)
    close = get_close_matches(str(name)[:100], known, n=3)
    hint = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(known)}"
    return InputError(f"there is no metric {quoted(name)}; {hint}")
