"""From a state to its report."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import compress
from typing import TypeVar

from streameval.accumulators.binary import DECIDED, BinaryState
from streameval.accumulators.multiclass import MulticlassState
from streameval.errors import CALLER, option
from streameval.metrics.averages import Averages, ManyClasses
from streameval.metrics.binary import Reading
from streameval.metrics.intervals import DEFAULT_LEVEL, z_score
from streameval.metrics.jackknife import FEW_SAMPLES, is_few
from streameval.metrics.names import binary_metric, report_keys, split_key
from streameval.metrics.ranking import Bounds, Ranking
from streameval.metrics.score_intervals import class_sizes, lacks_briers
from streameval.metrics.table import METRICS, ClassMetric, CountMetric, ScoreMetric, TaskMetric
from streameval.reports.deferring import defer
from streameval.reports.report import Report
from streameval.reports.source import AnyState

WIDE_BOUNDS = 1e-3

_FEW_OF_A_CLASS = f"A class has fewer than {FEW_SAMPLES} effective samples"
_FEW_OF_SOME = "There are too few samples in all, or of some classes"
_EARLIER = "An earlier release counted some samples without a sum that is needed"
_MOST_NAMED = 6

T = TypeVar("T")
_Function = tuple[str, bool, Callable[..., T]]  # a metric's key, and whether it takes the counts


class _Rows:
    """The metrics of a binary report, sorted out once, since a monitor's has thousands of parts."""

    def __init__(self, metrics: dict[str, ClassMetric]) -> None:
        self.metrics = metrics
        rows = [(name, isinstance(row, CountMetric), row) for name, row in metrics.items()]
        self.values: list[_Function[float]] = [
            (n, is_count, row.function) for n, is_count, row in rows
        ]
        self.intervals: list[_Function[Bounds]] = [
            (n, is_count, row.interval) for n, is_count, row in rows if row.interval
        ]
        self.bounds = [
            (n, row.bounds) for n, _, row in rows if isinstance(row, ScoreMetric) and row.bounds
        ]


@lru_cache(1)
def _usual_rows(names: tuple[str, ...]) -> _Rows:
    return _Rows({name: row for name in names if isinstance(row := METRICS[name], ClassMetric)})


def _shown(weight: float) -> float:
    """A whole weight as an integer, which is how counts read best."""
    return int(weight) if weight.is_integer() and weight <= 2**62 else weight


def report_of(
    state: AnyState,
    further: Sequence[str] = (),
    positive: Hashable = None,
    brief: Sequence[str] = (),
    *,
    lazily: bool = False,
) -> Report:
    """`further` keys are added to the usual ones. `positive` names a binary state's class.

    With `brief` keys each class has only those and its counts, and there is no matrix. If a binary
    state will not change, its intervals can be found `lazily`, when they are read.
    """
    if not isinstance(state, BinaryState):
        return _report_of_classes(state, further, brief)
    keys = [further] if isinstance(further, str) else further
    rows = _usual_rows(tuple(METRICS))
    if keys:
        rows = _Rows(rows.metrics | {str(key): binary_metric(key) for key in keys})
    return _binary_report(state, positive, rows, lazily=lazily)


def copy_of(report: Report) -> Report:
    """Copy a binary report that has no parts or sections."""
    return Report(
        report.task,
        report.n,
        report.metrics.copy(),
        report.bounds.copy(),
        report.intervals.copy(),
        report.confusion.copy(),
        report.undefined.copy(),
        report.notes.copy(),
        report.threshold,
        report.positive,
    )


def confusion_cells(counts: Iterable[float], unit: float) -> dict[str, float]:
    tp, fp, fn, tn = counts
    return {
        "tp": _shown(tp * unit),
        "fp": _shown(fp * unit),
        "fn": _shown(fn * unit),
        "tn": _shown(tn * unit),
    }


def _binary_report(
    state: BinaryState, positive: Hashable, rows: _Rows, *, lazily: bool = False
) -> Report:
    reading, counts = Reading(state), state.counts()
    ranking, (tp, fp, fn, tn) = reading.ranking, counts
    metrics = {
        name: f(tp, fp, fn, tn) if is_count else f(ranking) for name, is_count, f in rows.values
    }
    bounds = {name: f(ranking) for name, f in rows.bounds}
    confusion = confusion_cells(counts, state.unit)
    report = Report("binary", state.n, metrics, bounds, {}, confusion, positive=positive)
    has_few = is_few(min(class_sizes(state.sketch)))
    if lazily and not has_few:
        defer(report, ["intervals"], partial(_enter_intervals, state, rows))
    else:
        _enter_intervals(state, rows, report, ranking)
    for name in compress(metrics, map(math.isnan, metrics.values())):
        report.undefined[name] = reading.why_undefined(rows.metrics[name])
    counted = state.counted
    if not math.isnan(state.threshold) and state.tallies[DECIDED].count < max(counted, 1):
        report.threshold = state.threshold
    _note_wide_bounds(report, "roc_auc")
    _note_unscored(report, state.sketch.count, counted)
    if has_few:
        _note_lacking_intervals(report, _FEW_OF_A_CLASS, report.intervals)
    return report


def _enter_intervals(
    state: BinaryState, rows: _Rows, report: Report, ranking: Ranking | None = None
) -> None:
    counts, squares, z = state.counts(), state.squares(), z_score(DEFAULT_LEVEL)
    ranking = ranking or Ranking(state.sketch)
    report.intervals = {
        name: f(counts, squares, z) if is_count else f(ranking, z)
        for name, is_count, f in rows.intervals
    }


def brief_report(state: AnyState, keys: Sequence[str]) -> Report:
    """Report just these metrics and the counts, with no intervals, classes or notes."""
    if isinstance(state, BinaryState):
        reading = Reading(state)
        task, metrics = "binary", {key: reading.value(METRICS[key]) for key in keys}
    else:
        task, metrics = state.task, dict(zip(keys, map(Averages(state).value, keys), strict=True))
    return Report(task, state.n, metrics, confusion=_pooled_counts(state))


def _pooled_counts(state: AnyState) -> dict[str, float]:
    if isinstance(state, MulticlassState):
        return {"right": state.right.total * state.unit, "wrong": state.wrong.total * state.unit}
    if isinstance(state, BinaryState):
        return confusion_cells(state.counts(), state.unit)
    counts = (label.counts() for label in state.labels.values())
    return confusion_cells(map(sum, zip(*counts, strict=True)), state.unit)


def _report_of_classes(state: ManyClasses, further: Sequence[str], brief: Sequence[str]) -> Report:
    averages, keys = Averages(state), report_keys(state.task, further)
    report = Report(state.task, state.n, {name: averages.value(key) for name, key in keys.items()})
    report.intervals = averages.intervals(keys, report.metrics, DEFAULT_LEVEL)
    for name, key in keys.items():
        if bounds := averages.bounds(key):
            report.bounds[name] = bounds
        if math.isnan(report.metrics[name]):
            report.undefined[name] = averages.why_undefined(key.metric)
    if brief:
        report.classes = {n: brief_report(state.against_rest(n), brief) for n in state.names()}
        report.confusion = _pooled_counts(state)
        return report
    asked = {
        split_key(name)[0]: metric
        for name, (metric, _) in keys.items()
        if not isinstance(metric, TaskMetric)
    }
    rows = _Rows(_usual_rows(tuple(METRICS)).metrics | asked)
    report.classes = dict(_class_reports(state, rows))
    _note_wide_bounds(report, "roc_auc_macro")
    if isinstance(state, MulticlassState) and lacks_briers(state):
        _note_lacking_intervals(report, _EARLIER, ["brier"])
        keys = {name: key for name, key in keys.items() if name != "brier"}
    _note_lacking_intervals(report, _FEW_OF_SOME, [key for key in keys if key in report.intervals])
    if isinstance(state, MulticlassState):
        report.confusion = {"classes": list(state.matrix_names()), "matrix": _matrix(state)}
        _note_unscored(report, state.scored.count, state.right.count + state.wrong.count)
    else:
        first = next(iter(state.labels.values()))
        report.confusion = _pooled_counts(state)
        _note_unscored(report, first.sketch.count, first.counted)
    return report


def _class_reports(state: ManyClasses, rows: _Rows) -> Iterator[tuple[Hashable, Report]]:
    """Without scores, the counts tell all, and many rare classes have the same ones."""
    by_counts: dict[tuple[float, ...], Report] = {}
    for name in state.names():
        own = state.against_rest(name)
        if not isinstance(state, MulticlassState) or own.sketch.count:
            yield name, _binary_report(own, name, rows)
            continue
        if (counts := (*own.counts(), *own.squares())) not in by_counts:
            by_counts[counts] = _binary_report(own, None, rows)
        report = copy_of(by_counts[counts])
        report.positive = name
        yield name, report


def _matrix(state: MulticlassState) -> list[list[float]]:
    """With many classes nearly every cell is empty, so only the others are visited."""
    places = {name: place for place, name in enumerate(state.matrix_names())}
    matrix: list[list[float]] = [[0] * len(places) for _ in places]
    for truth, prediction, cell in state.cells():
        matrix[places[truth]][places[prediction]] = _shown(cell.total * state.unit)
    return matrix


def _note_wide_bounds(report: Report, key: str) -> None:
    parts = [report.bounds[key]]
    if report.classes:
        parts += [part.bounds["roc_auc"] for part in report.classes.values()]
    doubt = max([0.0] + [high - low for low, high in parts if high > low]) / 2
    if doubt > WIDE_BOUNDS:
        subject = "A class's AUC" if report.classes else "AUC"
        exact = "set it to None" if CALLER.get() == "library" else f"give {option('exact', True)}"
        report.notes.append(
            f"{subject} is only known to ±{doubt:.2g}, because many scores share a bin; "
            f"raise {option('max_bins').rstrip('=')}, or {exact}, to narrow that."
        )


def _note_lacking_intervals(report: Report, reason: str, keys: Iterable[str]) -> None:
    values, intervals = report.metrics, report.intervals
    names = [key for key in keys if math.isnan(intervals[key][0]) and not math.isnan(values[key])]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"and {len(names) - _MOST_NAMED + 1} more"]
    if names:
        report.notes.append(f"{reason}, so these have no interval: {', '.join(names)}.")


def _note_unscored(report: Report, scored: int, counted: int) -> None:
    if 0 < scored < counted:
        report.notes.append(
            f"Only {scored:,} of {counted:,} samples have a score, "
            "and the metrics that need scores cover just those."
        )
