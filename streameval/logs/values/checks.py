"""Turn cells into a batch: read each value, and set aside the rows that hold a bad one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import SECOND
from streameval.accumulators.classes import softmax
from streameval.errors import option, quoted
from streameval.evaluators.filters import Filter
from streameval.logs.settings import quoted_option
from streameval.logs.values import arrays
from streameval.logs.values.batch import CodedText, LogBatch
from streameval.logs.values.cells import Cells
from streameval.logs.values.challenger import read_challenger
from streameval.logs.values.clusters import read_clusters
from streameval.logs.values.columns import Column, folded, is_incidental, requested_columns
from streameval.logs.values.features import FeatureColumn, numbers_in, read_feature
from streameval.logs.values.ids import read_ids
from streameval.logs.values.labels import tidy
from streameval.logs.values.numbers import is_ambiguous
from streameval.logs.values.outcomes import OutcomeReader
from streameval.logs.values.plan import Plan
from streameval.logs.values.refusals import CellReader, are_missing, why_ambiguous
from streameval.logs.values.scores import ScoreReader
from streameval.roles import NUMBER_ROLES


def check(cells: Cells, plan: Plan) -> LogBatch:
    """The batch that these cells hold."""
    reader = CellReader(cells, plan)
    wanted, tested = _wanted(reader)
    reader.refused |= ~wanted  # so that none of them is reported
    _refuse_near_misses(reader, plan.settings.where, "where")
    _refuse_near_misses(reader, plan.settings.arm, "baseline")
    in_arm = _meeting(reader, plan.settings.arm, "baseline")[0] if plan.of("baseline") else None
    outcomes, scoring = OutcomeReader(reader), ScoreReader(reader)
    labels, labelled = outcomes.read("label")
    scores = scoring.read()
    predictions, _ = outcomes.read("prediction")
    if predictions is not None and plan.of("confidence"):
        scores = scoring.from_confidence(predictions)
    batch = LogBatch(
        file=cells.file,
        unit=cells.unit,
        lines=cells.lines,
        labelled=labelled,
        labels=labels,
        scores=scores,
        predictions=predictions,
        classes=scoring.classes,
        numbers={column.role: _numbers(reader, column) for column in plan.of(*NUMBER_ROLES)},
        times=next((_times(reader, column) for column in plan.of("time")), None),
        ids=read_ids(reader),
        segments={
            name: _segment(reader, column)
            for name, column in zip(plan.settings.by, plan.of("by"), strict=False)
        },
        features=_features(reader),
        challenger=read_challenger(reader, outcomes.spellings),
        in_arm=in_arm,
        wanted=None if wanted.all() else wanted,
        tested=tested,
        spellings=outcomes.spellings,
        warnings=cells.warnings,
    )
    if batch.wanted is not None and scores is not None:
        batch = replace(batch, scores=sparse.only(scores, wanted, 0.0))
    if (refused := reader.refused & wanted).any():
        batch = batch[~refused]
    if plan.settings.softmax and isinstance(batch.scores, np.ndarray) and len(batch):
        batch = replace(batch, scores=softmax(batch.scores))
    return replace(batch, rejected=sorted(reader.rejected, key=lambda rejection: rejection.line))


def _wanted(reader: CellReader) -> tuple[arrays.Mask, list[str]]:
    """The rows that are not known to fail a filter, and the filter's columns that have a value."""
    plan, settings = reader.plan, reader.plan.settings
    wanted, tested = _meeting(reader, settings.where, "where")
    if settings.since is not None or settings.until is not None:
        for column in plan.of("time"):
            times = np.rint(plan.time_style.read(reader.cells.of(column)) * SECOND)
            wanted &= ~(times < (-np.inf if settings.since is None else settings.since))
            wanted &= ~(times >= (np.inf if settings.until is None else settings.until))
    return wanted, tested


def _meeting(reader: CellReader, conditions: Filter, role: str) -> tuple[arrays.Mask, list[str]]:
    rows, tested = np.ones(len(reader.refused), np.bool_), []
    for name, column in zip(conditions.columns, reader.plan.of(role), strict=False):
        if name in conditions.limits:
            numbers = numbers_in(reader.cells.of(column), reader.plan.decimal)
            rows &= conditions.within(name, numbers) | _are_almost_numbers(reader, column, numbers)
            tested += [column.name] * (not np.isnan(numbers).all())
        if name in conditions.equal or name in conditions.unequal:
            codes, texts = arrays.distinct(reader.cells.of(column))
            doubtful = dict(conditions.near_misses(name, texts))
            allowed = [text in doubtful or conditions.allows_text(name, text) for text in texts]
            rows &= np.array(allowed, np.bool_)[codes]
            tested += [column.name] * any(texts)
    return rows, tested


def _are_almost_numbers(reader: CellReader, column: Column, numbers: Floats) -> arrays.Mask:
    """Mark text with digits, such as $400, of which a limit can say neither yes nor no."""
    rows = np.isnan(numbers)
    if rows.any():
        rows[rows] = arrays.matches(arrays.select(reader.cells.of(column), rows), r"(?s).*\d.*")
    return rows


def _refuse_near_misses(reader: CellReader, conditions: Filter, role: str) -> None:
    """A value that is spelled almost as one in a condition may or may not be meant by it."""
    for name, column in zip(conditions.columns, reader.plan.of(role), strict=False):
        if name in conditions.limits:
            numbers = numbers_in(reader.cells.of(column), reader.plan.decimal)
            why = partial(_why_not_compared, role)
            reader.refuse(_are_almost_numbers(reader, column, numbers), column, why)
        if name not in conditions.equal and name not in conditions.unequal:
            continue
        codes, texts = arrays.distinct(reader.cells.of(column))
        for value, meant in conditions.near_misses(name, texts):
            kept, dropped = (quoted_option("where", f"{name}{sign}{value}") for sign in ("=", "!="))
            reason = (
                f"is almost the {quoted(meant)} of {option(role)}; "
                f"{kept + ' takes' if role == 'where' else 'spell them alike to take'} such rows, "
                f"and {dropped} leaves them out"
            )
            reader.refuse(codes == texts.index(value), column, reason)


def _why_not_compared(role: str, text: str) -> str:
    if is_ambiguous(text):
        return why_ambiguous()
    return f"is no number, so {option(role)} cannot compare it"


def _features(reader: CellReader) -> dict[str, FeatureColumn]:
    """Those that are named go by the names that they were given, as segments do."""
    plan, settings = reader.plan, reader.plan.settings
    if not settings.feature or settings.holds == "labels":
        return {}
    named = [column for column in plan.of("feature") if not column.found]
    columns = _as_named(settings.by, plan.of("by"))
    columns |= _as_named(requested_columns(settings)["feature"], named)
    columns |= {column.name: column for column in plan.of("feature") if column.found}
    return {name: read_feature(reader.cells.of(c), plan.decimal) for name, c in columns.items()}


def _as_named(names: Sequence[str], columns: Sequence[Column]) -> dict[str, Column]:
    """Pair each name with its column. A reference may lack some."""
    if len(names) == len(columns):
        return dict(zip(names, columns, strict=True))
    known = {folded(column.name): column for column in columns}
    return {name: known[folded(name)] for name in names if folded(name) in known}


def _segment(reader: CellReader, column: Column) -> CodedText:
    texts, names = reader.categories(column, lambda text: tidy(text) or None)
    return reader.in_use(column, texts.renamed(names))


def _numbers(reader: CellReader, column: Column) -> Floats:
    if column.role == "cluster":
        return read_clusters(reader.array(column))
    numbers, array, rules = reader.numbers(column), reader.array(column), NUMBER_ROLES[column.role]
    reader.refuse(~rules.allows(numbers), column, partial(reader.why_no, column.role, rules.limits))
    if column.role in reader.plan.point_may_group and arrays.may_contain(array, b"."):
        reader.refuse(
            arrays.matches(array, r"\s*\+?[1-9]\d{0,2}\.\d{3}\s*"), column, why_ambiguous()
        )
    return numbers


def _times(reader: CellReader, column: Column) -> Floats:
    if is_incidental(column, reader.plan.settings):
        return reader.plan.time_style.read(reader.cells.of(column))
    array, style = reader.array(column), reader.plan.time_style
    times = style.read(array)
    unread = np.isnan(times)
    if unread.any():
        blank = np.zeros_like(unread)
        blank[unread] = are_missing(arrays.select(array, unread))
        if reader.plan.settings.need_time != "optional":
            reader.refuse(blank, column, "is no time")
        reader.refuse(unread & ~blank, column, style.why_not)
    return times
