"""What charts and pages are drawn from."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

from streameval.accumulators.binary import BinaryState
from streameval.metrics.averages import ManyClasses
from streameval.reports.report import Report
from streameval.reports.withholding import Figures

T = TypeVar("T")
AnyState = BinaryState | ManyClasses


class Reportable:
    """An evaluator, a view of one class, or something with an `overall` evaluator."""

    __slots__ = ()

    @abstractmethod
    def report(self) -> Report: ...

    def _ask(self, question: Callable[..., T], *arguments: object) -> T:
        raise NotImplementedError

    def _why_withheld(self, figures: Figures) -> str | None:
        raise NotImplementedError


def ask(source: Reportable, question: Callable[[AnyState], T]) -> T:
    """``question(state)`` for the state of all samples, which no writer touches meanwhile."""
    evaluator: Reportable = getattr(source, "overall", source)
    return evaluator._ask(question)


def why_scores_are_withheld(source: Reportable) -> str | None:
    """It follows an `ask`."""
    evaluator: Reportable = getattr(source, "overall", source)
    return evaluator._why_withheld(Figures.SCORES | Figures.SCORE_DIFFS)
