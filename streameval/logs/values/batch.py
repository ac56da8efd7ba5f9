"""What a reader yields: checked rows as arrays, and the rows that it refused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators.checks import NO_TIME, SECOND
from streameval.accumulators.sparse import ScoreRows, SparseScores
from streameval.errors import InputError, option, quoted
from streameval.logs.values.arrays import from_integers, select
from streameval.logs.values.features import FeatureColumn


@dataclass(frozen=True)
class CodedText:
    """A column of repeated texts: row ``i`` holds ``names[codes[i]]``.

    Names are distinct and each occurs in the batch, so the codes of two batches do not agree.
    A blank segment value, or the class of an unlabelled row, has the name None.
    """

    codes: NDArray[np.intp]
    names: list[str | None]

    def renamed(self, names: Sequence[str | None]) -> Self:
        """Give each name a new spelling, and merge those that become the same."""
        distinct = {name: code for code, name in enumerate(dict.fromkeys(names))}
        if len(distinct) == len(names):
            return type(self)(self.codes, list(names))
        recode = np.array([distinct[name] for name in names], np.intp)
        return type(self)(recode[self.codes], list(distinct))

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """Select rows, and drop the names that none of them holds."""
        codes = self.codes[rows]
        used = np.zeros(len(self.names), np.bool_)
        used[codes] = True
        if used.all():
            return type(self)(codes, self.names)
        names = [name for name, kept in zip(self.names, used, strict=True) if kept]
        return type(self)((np.cumsum(used) - 1)[codes], names)


@dataclass(frozen=True)
class Rejection:
    """A row that was refused. As a string, it is the whole message for the user.

    `column` and `value` are None when the fault is in the row's structure. `unit` says what
    `line` counts: physical lines of text, or the rows of Parquet, a sheet or a data frame.
    `biases` is "label" or "prediction" if the row was refused for its class, so that those which
    are left are no fair sample of them.
    """

    file: str
    line: int
    column: str | None
    value: str | None
    reason: str
    raw: str
    unit: str = "line"
    biases: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        place = f"{self.file}, {self.unit} {self.line}"
        return f"{place}{':' if self.column is None else ','} {self.problem}"

    @property
    def problem(self) -> str:
        """The message without the row's place."""
        if self.column is None:
            return f"{self.reason}: {quoted(self.raw)}"
        value = quoted(self.value) if self.value else "a blank"
        return f"column {quoted(self.column)}: {value} {self.reason}"

    def as_error(self) -> InputError:
        return InputError(f"{self} ({option('on_error', 'skip')} leaves such rows out)")


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelColumns:
    """What one model said of some rows.

    Attributes
    ----------
    scores
        Binary: one float a row. Otherwise a column for each of `classes`, unless multiclass
        rows leave some out: then they are sparse.
    predictions
        Binary: booleans, true for the positive class. Multiclass: `CodedText`.
        Multilabel: booleans, a column for each of `classes`.
    classes
        The multilabel label names, or the classes of the multiclass scores. Only with score
        objects that hold probabilities can they differ from batch to batch.
    given
        The rows of which it said anything, unless it had to for all. The others hold fillers.
    """

    scores: ScoreRows | None = None
    predictions: NDArray[np.bool_] | CodedText | None = None
    classes: tuple[str, ...] = ()
    given: NDArray[np.bool_] | None = None

    def __getitem__(self, kept: NDArray[np.bool_]) -> Self:
        """Select rows."""
        cut = {each.name: _selected(getattr(self, each.name), kept) for each in fields(self)}
        return type(self)(**cut)


@dataclass(frozen=True, kw_only=True, eq=False)
class LogBatch(ModelColumns):
    """Consecutive accepted rows of one log, which an evaluator will not refuse.

    A role that the log does not have is None. Arrays may be read-only. A batch may have no
    accepted rows at all.

    Attributes
    ----------
    lines
        The physical line, or the row, of each accepted row, from 1.
    labelled
        Whether the row has a label. Where it has none, `labels` holds a filler.
    labels
        In the same form as `predictions`.
    challenger
        A second model's columns.
    numbers
        The columns of plain numbers, such as weights, by their roles.
    times
        Seconds since the epoch, UTC.
    ids
        An Arrow string array without nulls.
    own_ids
        Those that the log has itself, where its rows meet by their order and are numbered.
    segments
        The `by` columns, under the names that the settings gave.
    features
        The watched columns, with those of `by` if there are any.
    in_arm
        Which rows meet the settings' `arm`.
    wanted
        Which rows meet the settings' filter and range, unless all do. The values of the others are
        not checked, and mean nothing but for an id and a time that can be read.
    tested
        The filter's columns in which some row has a value.
    spellings
        For each binary label or prediction column, its values as they were spelled.
    """

    file: str
    unit: str
    lines: NDArray[np.int64]
    labelled: NDArray[np.bool_]
    labels: NDArray[np.bool_] | CodedText | None = None
    numbers: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    times: NDArray[np.float64] | None = None
    ids: pa.Array | None = None
    own_ids: pa.Array | None = None
    segments: dict[str, CodedText] = field(default_factory=dict)
    features: dict[str, FeatureColumn] = field(default_factory=dict)
    challenger: ModelColumns | None = None
    in_arm: NDArray[np.bool_] | None = None
    wanted: NDArray[np.bool_] | None = None
    tested: Sequence[str] = ()
    rejected: Sequence[Rejection] = ()
    spellings: dict[str, CodedText] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def microseconds(self) -> NDArray[np.int64] | None:
        """The `times`, with NO_TIME for none."""
        if self.times is None:
            return None
        times = self.times * SECOND
        times[np.isnan(times)] = NO_TIME
        return np.rint(times, out=times).astype(np.int64)

    @property
    def models(self) -> list[ModelColumns]:
        """The first model, which is the batch itself, and any challenger."""
        return [self] if self.challenger is None else [self, self.challenger]

    @property
    def class_columns(self) -> list[CodedText]:
        """The labels and the predictions of a multiclass task."""
        columns = [self.labels, *(model.predictions for model in self.models)]
        return [column for column in columns if isinstance(column, CodedText)]

    def with_class_names(self, rename: Callable[[Any], Any], *, scored: bool) -> Self:
        """Rename the classes of labels and predictions, and if told those that are `scored`."""

        def renamed(column: Any) -> Any:
            if not isinstance(column, CodedText):
                return column
            return column.renamed(list(map(rename, column.names)))

        def renamed_model(model: Any) -> Any:
            classes = tuple(map(rename, model.classes)) if scored else model.classes
            return replace(model, predictions=renamed(model.predictions), classes=classes)

        batch: Self = renamed_model(replace(self, labels=renamed(self.labels)))
        return replace(batch, challenger=self.challenger and renamed_model(self.challenger))

    def as_challenger(self) -> Self:
        """With its scores and decisions as those of a second model."""
        model = ModelColumns(scores=self.scores, predictions=self.predictions, classes=self.classes)
        return replace(self, scores=None, predictions=None, classes=(), challenger=model)

    def without(self, faults: Mapping[int, tuple[str, str]], *, for_class: bool = False) -> Self:
        """Refuse accepted rows as a whole. `faults` has the reason and the value for each."""
        rejections = {
            row: Rejection(self.file, int(self.lines[row]), None, None, reason, value, self.unit)
            for row, (reason, value) in faults.items()
        }
        for row in faults if for_class else ():
            biases = "label" if self.labelled[row] else "prediction"
            rejections[row] = replace(rejections[row], biases=biases)
        return self.refusing(rejections) if rejections else self

    def refusing(self, rejections: Mapping[int, Rejection]) -> Self:
        """The batch without the accepted rows at these positions, which join `rejected`."""
        kept = np.ones(len(self), np.bool_)
        kept[list(rejections)] = False
        rejected = sorted([*self.rejected, *rejections.values()], key=lambda row: row.line)
        return replace(self[kept], rejected=rejected)

    def numbered(self, first: int) -> Self:
        """With the rows' numbers, from `first`, as ids. A rejected row keeps its number too."""
        skipped = np.searchsorted([row.line for row in self.rejected], self.lines)
        numbers = from_integers(first + np.arange(len(self)) + skipped)
        return replace(self, ids=numbers, own_ids=self.ids)

    def where(self, row: int) -> str:
        """Name the place of an accepted row, such as ``a.csv, line 7``."""
        return f"{self.file}, {self.unit} {self.lines[row]}"


def _selected(value: Any, kept: NDArray[np.bool_]) -> Any:
    """Some rows of a batch's field, if that is a column or holds columns."""
    if isinstance(value, np.ndarray | SparseScores | CodedText | ModelColumns | FeatureColumn):
        return value[kept]
    if isinstance(value, dict):
        return {name: _selected(each, kept) for name, each in value.items()}
    return select(value, kept) if isinstance(value, pa.Array) else value
