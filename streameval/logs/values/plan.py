"""What the start of a log has settled.

A cell's meaning depends on nothing but the plan, so blocks can be checked in any order and size.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from streameval.logs.settings import LogSettings
from streameval.logs.values.columns import Column
from streameval.logs.values.times import TimeStyle


@dataclass(frozen=True)
class Plan:
    """How to read the values of one log.

    Attributes
    ----------
    point_may_group
        The roles in which ``1.234`` might mean more than a thousand.
    time_type
        What a parser may convert the times to, if they are in ISO 8601.
    score_order
        For each of `classes`, which of the score columns holds it.
    sparse_scores
        Whether the scores are probabilities by name, of which a row may leave some out.
    lists
        The columns that hold the values of all classes in each cell.
    flag_lists, name_lists
        Those of them that say true or false for each label, and those that name the labels which
        apply. In one that is blank at the start of the log, each row speaks for itself.
    names_column
        A column that was not chosen, though it seems to name the classes of the scores.
    true_or_false
        The columns in which any other value is a stray, and no class.
    challenger
        The plan of a second model's columns, as if they were the only ones.
    """

    settings: LogSettings
    columns: tuple[Column, ...]
    decimal: str | None = None
    point_may_group: frozenset[str] = frozenset()
    time_style: TimeStyle = field(default_factory=TimeStyle)
    time_type: pa.DataType | None = None
    classes: tuple[str, ...] = ()
    score_order: tuple[int, ...] = ()
    scores_by_name: bool = False
    sparse_scores: bool = False
    lists: frozenset[Column] = frozenset()
    flag_lists: frozenset[Column] = frozenset()
    name_lists: frozenset[Column] = frozenset()
    names_column: str | None = None
    true_or_false: frozenset[Column] = frozenset()
    challenger: Self | None = None

    @property
    def open_classes(self) -> bool:
        """Whether the scores may name further classes."""
        settings = self.settings
        return self.sparse_scores and settings.task == "multiclass" and not settings.classes

    def of(self, *roles: str) -> list[Column]:
        """The columns in these roles."""
        return [each for each in self.columns if each.option in roles]

    def holds_vectors(self, column: Column) -> bool:
        """Whether a score column has more than one number in a cell."""
        if column.option != column.role and self.challenger is not None:
            return self.challenger.holds_vectors(replace(column, option=column.role))
        return column in self.lists or self.scores_by_name
