"""Read a second model's scores and decisions, by the rules that hold for the first's."""

from dataclasses import replace

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.classes import softmax
from streameval.logs.values.batch import CodedText, ModelColumns
from streameval.logs.values.cells import Cells
from streameval.logs.values.classes import with_classes
from streameval.logs.values.outcomes import OutcomeReader
from streameval.logs.values.plan import Plan
from streameval.logs.values.refusals import CellReader, are_blank
from streameval.logs.values.scores import ScoreReader
from streameval.roles import CHALLENGER_ROLES


def with_challenger(plan: Plan, sample: Cells, by_name: bool | None = None) -> Plan:
    """The plan, once it knows the first model's classes, with one for the challenger's columns.

    Unless told, the sample shows whether a lone column gives the scores `by_name`.
    """
    columns = tuple(replace(column, option=column.role) for column in plan.of(*CHALLENGER_ROLES))
    if not columns:
        return plan
    classes = () if plan.open_classes else plan.classes
    settings = replace(plan.settings.for_challenger(), classes=classes)
    own = Plan(settings, columns, plan.decimal, classes=classes)
    lists = own.of("score") if settings.task == "multiclass" and len(settings.score) == 1 else []
    if by_name is None and any(are_blank(sample.of(column)).all() for column in lists):
        by_name = plan.scores_by_name or not classes
    if by_name is not None and len(settings.score) == 1:
        is_sparse = by_name and not settings.softmax
        own = replace(own, lists=frozenset(lists), scores_by_name=by_name, sparse_scores=is_sparse)
        return replace(plan, challenger=own)
    own = with_classes(own, sample, ("challenger", "challenger_prediction"))
    return replace(plan, challenger=own)


def read_challenger(first: CellReader, spellings: dict[str, CodedText]) -> ModelColumns | None:
    """A row whose challenger's cells are all blank has none.

    Faults are added to `first`, and the values of its decisions to `spellings`.
    """
    if (plan := first.plan.challenger) is None:
        return None
    reader = CellReader(first.cells, plan)
    given = ~np.all([are_blank(reader.array(column)) for column in plan.columns], axis=0)
    reader.rejected, reader.refused = [], first.refused | ~given
    scoring, outcomes = ScoreReader(reader), OutcomeReader(reader)
    scores, (decisions, _) = scoring.read(), outcomes.read("prediction")
    spellings |= outcomes.spellings
    first.rejected += reader.rejected
    first.refused |= reader.refused & given
    if not (given := ~reader.refused).any():
        return None
    if scores is not None and not given.all():
        scores = sparse.only(scores, given, 0.0)
    if isinstance(scores, np.ndarray) and plan.settings.softmax:
        scores = softmax(scores)
    return ModelColumns(scores=scores, predictions=decisions, classes=scoring.classes, given=given)
