"""Withhold the metrics that the labels at hand show out of date.

Even where all outcomes are labelled at one pace, older predictions have more of their labels. So
after a change in the model, a count of the labels leans to the time before it.
"""

import math

from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.ranking import UNDEFINED
from streameval.reports.cautions import Cautions, unless_trusted
from streameval.reports.report import Report
from streameval.reports.sections.estimates import EstimatesSection
from streameval.reports.withholding import CONSEQUENCES, withhold_some

LAGGING = "lagging"

_MATERIAL = 0.01
_FEWEST = 200  # outcomes; among fewer, a few heavy ones look like a change
_BEYOND_CHANCE = 1.5  # times as far as a 95% interval reaches


def withhold_lagging(report: Report, final: EstimatesSection) -> None:
    """If the `final` estimates clearly contradict a metric, keep only those that they bear out."""

    def is_contradicted(key: str) -> bool:
        value, (low, high) = report.metrics.get(key, math.nan), final.intervals[key]
        if not abs(gap := final.metrics[key] - value) > _MATERIAL or low <= value <= high:
            return False
        reach = report.intervals.get(key, UNDEFINED)[gap > 0] - value
        return abs(gap) > _BEYOND_CHANCE * abs(reach)

    def is_borne_out(key: str) -> bool:
        low, high = report.intervals.get(key, UNDEFINED)
        return low <= final.metrics.get(key, math.nan) <= high

    if report.n >= _FEWEST and any(
        map(is_contradicted, final.intervals.keys() & {"accuracy", *final.headline_metrics})
    ):
        sound = set(filter(is_borne_out, report.metrics))
        withhold_some(report, LAGGING, lambda key: key.removesuffix(DIFF) not in sound)


def lagging_labels(report: Report) -> Cautions:
    """The caution of a report in which some metric was withheld for this."""
    if CONSEQUENCES[LAGGING].reason not in report.undefined.values():
        return {}
    words = (
        "the latest predictions fare otherwise than the earlier ones, and fewer of their labels "
        "have come, so the metrics that this biases are withheld; read the estimates"
    )
    return {LAGGING: words + unless_trusted(LAGGING)}
