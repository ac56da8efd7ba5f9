"""Reading one value from an evaluator that a single thread uses, as river's metrics do."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.keepers import Keeper
from streameval.evaluators.multiclass import MulticlassEvaluator

E = TypeVar("E", bound=BinaryEvaluator | MulticlassEvaluator)

_OF_CLASSES = {"classes", "positive", "negatives"}
_SETTLED = 1000  # samples, after which a misreading that has not shown never will


class UnlockedReader(Generic[E]):
    """A base class and not a function, since one more call would slow every answer.

    The evaluator is looked at only while it is not `_vouched` for. That ends with any sample that
    its lane cannot take, such as one that brings a new value.
    """

    evaluator: E
    _value: Callable[..., float]  # of the evaluator's state, unless a class has its own `get`

    def get(self) -> float:
        """The value now. It is 0.0 where undefined, as NaN would freeze river's model selection.

        It is NaN if the input seems misread; `evaluator.report().cautions` then says why.
        """
        keeper = self.evaluator._vouched
        # The evaluator's lock costs more than most answers. Only a window has to be asked, as it
        # may first bring its state up to date.
        if type(keeper) is Keeper:
            value = self._value(keeper.state)
        elif keeper is None and self._is_misread():
            return math.nan
        else:
            value = self.evaluator._ask(self._value)
        return value if value == value else 0.0

    def stand_in_for_undefined(self) -> float:
        return math.nan if self.evaluator._vouched is None and self._is_misread() else 0.0

    def _is_misread(self) -> bool:
        evaluator: Any = self.evaluator
        keeper = evaluator._keeper
        if keeper.needs_time and "times" not in evaluator.trust and evaluator._time_cautions():
            return True
        if isinstance(evaluator, BinaryEvaluator):
            is_open = bool(evaluator._given.doubt(evaluator.positive))
        else:
            is_open = evaluator._ask(lambda state: state.has_foreign_class)
        if is_open:
            is_sound = evaluator._ask(evaluator._is_plainly_sound)
            if not (is_sound or _OF_CLASSES.isdisjoint(evaluator._cautions())):
                return True
        if not keeper.needs_time and (not is_open or keeper.n >= _SETTLED):
            evaluator._vouched = keeper
        return False
