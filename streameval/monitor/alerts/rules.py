"""Which rules can be alerts, and the outcomes by which each is followed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from streameval.accumulators.bins import Floats
from streameval.errors import InputError, quoted
from streameval.metrics.names import (
    ESTIMATED,
    estimated_measure_of,
    known_keys,
    measure_of,
    parse_key,
)
from streameval.metrics.outcomes import FLAG_RATE, Measure
from streameval.metrics.table import HIGHER, LOWER, NEITHER
from streameval.pipeline.gates import is_on_difference, is_on_psi, metric_needed
from streameval.pipeline.rules import Rule

_FORMS = (
    "an alert reads like 'recall < 0.8', 'fpr > 0.01 where country=DE' or 'recall < 0.8 by country'"
)


def alert_keys(task: str) -> list[str]:
    """The metrics to suggest for an alert."""
    return [name for name, key in known_keys(task).items() if measure_of(key, task)]


def _estimated_measure(name: str, task: str) -> tuple[Measure, int]:
    key = parse_key(name, task)
    if measure := estimated_measure_of(key, task):
        return measure, key.metric.direction
    offered = (
        ESTIMATED + n for n, key in known_keys(task).items() if estimated_measure_of(key, task)
    )
    raise InputError(
        f"there is no alert on the estimate of {name}, as an alert needs a ratio of bounded sums; "
        f"choose from {', '.join(offered)}"
    )


def _measure(name: str, task: str) -> tuple[Measure, int]:
    """How an alert follows a metric, and which direction is better."""
    if (name, task) == ("flag_rate", "binary"):
        return FLAG_RATE, NEITHER
    if name.startswith(ESTIMATED):
        return _estimated_measure(name.removeprefix(ESTIMATED), task)
    try:
        key = parse_key(name, task)
    except InputError:
        if "(" in name:  # the fault may be the parameter's, which that message explains
            raise
    else:
        if measure := measure_of(key, task):
            return measure, key.metric.direction
    more = (
        " and flag_rate" if task == "binary" else ", or name a class, as in 'recall < 0.8 for cat'"
    )
    raise InputError(
        f"there is no alert on {quoted(name)} for a {task} task, as an alert needs a mean of "
        f"bounded outcomes; choose from {', '.join(alert_keys(task))}{more}"
    )


def parse_alert(
    text: str, task: str, columns: Sequence[str], classes: Sequence[Hashable] = ()
) -> "AlertRule | Rule":
    """A rule on drift, or on a difference between two models, has no outcomes to follow."""
    rule = Rule.parse(text, _FORMS)
    if not (is_on_difference(rule) or is_on_psi(rule)):
        return AlertRule.parse(text, task, columns, classes)
    if is_on_psi(rule) and not (rule.comparison.startswith(">") and rule.limit > 0):
        raise InputError(
            f"an alert names the bad case, as in '{rule.metric} > 0.2', with a limit above 0; "
            f"'{rule}' does not"
        )
    rule.check(task, columns, classes)
    metric_needed(rule, task)
    return rule


@dataclass(frozen=True)
class AlertRule:
    """`test` is the condition that fires the alert."""

    test: Rule
    measure: Measure

    @classmethod
    def parse(
        cls, text: str, task: str, columns: Sequence[str], classes: Sequence[Hashable] = ()
    ) -> Self:
        """`classes` are the task's classes or labels, if they are declared."""
        if (test := Rule.parse(text, _FORMS)).comparison == "==":
            raise InputError(f"{_FORMS}, with < or >; {quoted(text)} is none")
        test.check(task, columns, classes)
        measure, direction = _measure(test.metric, task if test.subject is None else "binary")
        rule, (least, most) = cls(test, measure), measure.span
        if not least < test.limit < most:
            raise InputError(f"in '{test}', the limit must lie between {least} and {most}")
        if direction == (LOWER if rule.is_floor else HIGHER):
            meant = replace(test, comparison=">" if rule.is_floor else "<")
            raise InputError(
                f"an alert names the bad case, but '{test}' is the good one; "
                f"did you mean '{meant}'?"
            )
        return rule

    @property
    def is_floor(self) -> bool:
        return self.test.comparison.startswith("<")

    @property
    def is_of_ranks(self) -> bool:
        """Whether it is on AUC, which is no sum over single samples."""
        return self.measure.shares is None

    @property
    def is_estimate(self) -> bool:
        return self.test.metric.startswith(ESTIMATED)

    @cached_property
    def limit(self) -> float:
        """The mean of the outcomes at which the metric is at the rule's limit."""
        return self.measure.mean_at(self.test.limit)

    @cached_property
    def room(self) -> float:
        """How far an outcome can lie on the good side of the limit."""
        return 1 - self.limit if self.is_floor else self.limit

    def excesses(self, parts: Floats, wholes: Floats) -> Floats:
        """Return how far outcomes lie on the bad side of the limit."""
        return self.limit * wholes - parts if self.is_floor else parts - self.limit * wholes

    def value_at(self, excess: float) -> float:
        """Return the metric at a mean excess, without the error of rounding."""
        mean = self.limit - excess if self.is_floor else self.limit + excess
        return round(self.measure.value_at(min(max(mean, 0), 1)), 12) + 0.0

    def __str__(self) -> str:
        return str(self.test)
