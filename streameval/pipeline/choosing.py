"""The best threshold of each part of a report, by a rule such as ``recall where fpr <= 0.1``."""

import math
import re
from dataclasses import dataclass
from typing import Self

from streameval.accumulators.binary import BinaryState
from streameval.errors import InputError, option, quoted
from streameval.evaluators.segmented import Segmented
from streameval.evaluators.tasks import AnyEvaluator
from streameval.metrics.names import KEY, NUMBER, binary_metric
from streameval.metrics.table import METRICS, CountMetric
from streameval.metrics.thresholds import FLAG_RATE, Constraint, best_threshold, objective
from streameval.reports.building import confusion_cells
from streameval.reports.report import Report
from streameval.reports.sections.chosen import ChosenSection
from streameval.reports.source import AnyState, ask
from streameval.reports.withholding import withhold

_COST = re.compile(rf"(fp|fn)\s*=\s*({NUMBER})")
_LIMIT = re.compile(rf"({KEY})\s*([<>]=?)\s*({NUMBER})")
_RULE = re.compile(
    rf"\s*(?P<goal>{KEY})(?P<costs>(?:[\s,]+{_COST.pattern})*)"
    rf"(?:\s+where\s+(?P<limits>{_LIMIT.pattern}(?:(?:\s*,\s*|\s+and\s+){_LIMIT.pattern})*))?\s*"
)


@dataclass(frozen=True)
class ThresholdRule:
    """`shown` has, by key, the metrics to report at a threshold; the first is the goal.

    >>> ThresholdRule.parse("cost fn=20,fp=1 where recall>=.9").text
    'cost fp=1 fn=20 where recall >= 0.9'
    """

    text: str
    goal: CountMetric
    limits: list[Constraint]
    shown: dict[str, CountMetric]

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = isinstance(text, str) and _RULE.fullmatch(text)
        costs = sorted(_COST.findall(parts["costs"]), reverse=True) if parts else []
        if not parts or [cell for cell, _ in costs] != ["fp", "fn"] * (parts["goal"] == "cost"):
            raise InputError(
                f"{option('choose')} reads like f1, 'precision where recall >= 0.95' or "
                f"'cost fp=1 fn=20', and is quoted in a shell; {quoted(text)} is none"
            )
        if (name := parts["goal"]) == FLAG_RATE.name:
            raise InputError("flag_rate can only be a limit, as in 'recall where flag_rate <= 0.1'")
        fp_cost, fn_cost = [float(cost) for _, cost in costs] or (None, None)
        shown, limits = {name: objective(name, None, fp_cost, fn_cost)}, []
        for key, comparison, limit in _LIMIT.findall(parts["limits"] or ""):
            metric = FLAG_RATE if key == FLAG_RATE.name else binary_metric(key)
            if not isinstance(metric, CountMetric):
                raise InputError(f"{key} is the same at every threshold, so it cannot limit one")
            words = f"{key} {comparison} {_spelled(limit)}"
            limits.append(Constraint(metric, comparison, float(limit), words))
            shown[key] = metric
        shown |= {key: row for key, row in METRICS.items() if isinstance(row, CountMetric)}
        goal = " ".join([name, *(f"{cell}={_spelled(cost)}" for cell, cost in costs)])
        where = " where " * bool(limits) + " and ".join(limit.text for limit in limits)
        return cls(goal + where, shown[name], limits, shown | {FLAG_RATE.name: FLAG_RATE})

    def enter(self, report: Report, evaluator: AnyEvaluator) -> None:
        """Give an evaluator's report its `chosen`, or else each of the report's classes."""

        def read(state: AnyState) -> None:
            if isinstance(state, BinaryState):
                report.chosen = self._chosen(state)
                return
            for name, part in (report.classes or {}).items():
                part.chosen = self._chosen(state.against_rest(name))

        ask(evaluator, read)

    def enter_with_segments(
        self, report: Report, totals: AnyEvaluator | Segmented[AnyEvaluator]
    ) -> None:
        evaluators: list[AnyEvaluator | None]
        if isinstance(totals, Segmented):
            evaluators = [totals.overall, *(part for _, part in totals.items()), totals.overflow]
        else:
            evaluators = [totals]
        for part, evaluator in zip([report, *(report.segments or ())], evaluators, strict=False):
            assert evaluator is not None
            self.enter(part, evaluator)
        withhold(report, report.cautions)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).parse, (self.text,)  # formulas do not pickle

    def _chosen(self, state: BinaryState) -> ChosenSection:
        try:
            point = best_threshold(state, self.goal, self.limits)
        except InputError as error:
            nothing = dict.fromkeys(self.shown, math.nan)
            return ChosenSection(self.text, math.nan, nothing, {}, str(error))
        counts = point.tp, point.fp, point.fn, point.tn
        metrics = {key: metric.function(*counts) for key, metric in self.shown.items()}
        return ChosenSection(self.text, point.threshold, metrics, confusion_cells(counts, 1.0))


def _spelled(number: str) -> str:
    return repr(float(number)).removesuffix(".0").replace("inf", "1e999")
