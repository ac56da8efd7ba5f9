"""The causes of a firing alert, from its onset."""

from dataclasses import replace

from streameval.accumulators.canonical import canonical_text
from streameval.errors import InputError
from streameval.evaluators.filters import Filter
from streameval.metrics.table import HIGHER, LOWER
from streameval.pipeline.causes.explaining import Question
from streameval.pipeline.causes.targets import Target
from streameval.pipeline.periods import parse_time
from streameval.pipeline.report import Reporter
from streameval.pipeline.rules import Rule
from streameval.reports.sections.explanation import plain_causes
from streameval.reports.tables import Data

MOST_SEARCHED = 20
"""Of the alerts that fire at once. Each search takes a moment, in which nothing is counted."""


def with_causes(alerts: list[Data], reporter: Reporter) -> list[Data]:
    """Give `causes` to those that fire on a metric, if there are features to search."""
    if reporter.whole_board.sample is None:
        return alerts
    found, room = [], MOST_SEARCHED
    for alert in alerts:
        if room and (question := _question_of(alert, reporter)):
            room -= 1
            section = reporter.answer(question)
            if section.reason:  # it may have been past its limit from the start
                section = reporter.answer(replace(question, since=None, start=question.since))
            found.append(alert | {"causes": plain_causes(section.causes)})
        else:
            found.append(alert)
    return found


def has_causes(alert: Data) -> bool:
    """Whether it fires, from an onset, on rows that can be told from the others."""
    return alert["state"] == "firing" and bool(alert["onset"]) and not alert.get("overflow")


def _question_of(alert: Data, reporter: Reporter) -> Question | None:
    if not has_causes(alert):
        return None
    try:
        rule = Rule.parse(alert["rule"])
        text = rule.metric if rule.subject is None else f"{rule.metric} for {rule.subject}"
        target = Target.parse(text, reporter.board.task.name)
    except InputError:  # it is on something other than outcomes
        return None
    target = replace(target, direction=HIGHER if rule.comparison.startswith("<") else LOWER)
    values = ((name, canonical_text(value)) for name, value in (alert["segment"] or {}).items())
    return Question(target, parse_time(alert["onset"], None), where=Filter.of_values(values))
