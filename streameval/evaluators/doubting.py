"""An evaluator's cautions, and how its queries withhold the figures that those spoil."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

from streameval.errors import InputError
from streameval.metrics.ranking import UNDEFINED
from streameval.reports.cautions import Cautions, without_trusted
from streameval.reports.source import Reportable
from streameval.reports.withholding import Figures, why_withheld

T = TypeVar("T")


class Queries(Reportable):
    """Whatever answers with metrics: an evaluator, or a view of one of its classes."""

    __slots__ = ()

    def _figure(self, figures: Figures, question: Callable[..., T], *arguments: object) -> T:
        """`_ask` for a number or a pair of bounds, which are NaN where they are withheld."""
        answer = self._ask(question, *arguments)
        if self._why_withheld(figures) is None:
            return answer
        return cast(T, UNDEFINED if isinstance(answer, tuple) else math.nan)

    @abstractmethod
    def _design_effect(self, key: str) -> float: ...

    def _of_scores(self, question: Callable[..., T], *arguments: object) -> T:
        """`_ask` for a curve or a threshold, which has no way to be undefined."""
        answer = self._ask(question, *arguments)
        if reason := self._why_withheld(Figures.SCORES):
            raise InputError(f"this is withheld because {reason}; see report().cautions")
        return answer


class Doubting(Queries):
    """
    Attributes
    ----------
    _whole
        For a segment, the evaluator of all samples, which alone can show a misreading.
    _imposed
        Cautions that its own samples cannot show, such as those of the join that filled it.
    """

    __slots__ = ()

    _trust: tuple[str, ...]
    _whole: "Doubting | None"
    _imposed: Cautions
    _keeper: Any

    @property
    def trust(self) -> tuple[str, ...]:
        return self._trust

    def _cautions(self) -> Cautions:
        if self._whole is not None:
            return self._whole._cautions()
        own = self._ask(self._cautions_of) | self._time_cautions()
        return without_trusted(own | self._imposed, self._trust)

    def _why_withheld(self, figures: Figures) -> str | None:
        """It follows an `_ask`, which has brought the state up to date."""
        if (whole := self._whole) is None:
            is_sound = not self._imposed and self._is_plainly_sound(self._keeper.state)
        else:
            is_sound = not whole._imposed and whole._ask(whole._is_plainly_sound)
        is_sound = is_sound and not (self if whole is None else whole)._time_cautions()
        return None if is_sound else why_withheld(self._cautions(), figures)

    @abstractmethod
    def _time_cautions(self) -> Cautions: ...

    @abstractmethod
    def _cautions_of(self, state: Any) -> Cautions: ...

    @abstractmethod
    def _is_plainly_sound(self, state: Any) -> bool:
        """A quick test that spares most queries the cautions. False leaves it to those."""
