"""`evaluator.plot` and `result.plot`."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from plotly.graph_objects import Figure

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.checks import check_whole
from streameval.accumulators.paired import PairedState
from streameval.errors import InputError
from streameval.metrics.probabilities import DEFAULT_BINS
from streameval.reports.over_time import over_time_chart
from streameval.reports.page import render_page
from streameval.reports.picking import Picks
from streameval.reports.plots.chart import Chart
from streameval.reports.plots.classes import ByModel, by_model
from streameval.reports.plots.confusion import confusion_chart
from streameval.reports.plots.curves import DET, PR, ROC, calibration_chart, curve_chart
from streameval.reports.plots.scores import scores_chart
from streameval.reports.report import Report
from streameval.reports.source import AnyState, Reportable, ask, why_scores_are_withheld
from streameval.reports.withholding import Figures, why_withheld_in


class Plots:
    """Plotly figures of an evaluator as it stands, or of a replay. One that is undefined says why.

    With several classes or labels, a curve has a line for each; index the evaluator to see one.
    The curves of a `Comparison` have a line for each model.

    Examples
    --------
    >>> from streameval import BinaryEvaluator
    >>> ev = BinaryEvaluator()
    >>> ev.update_many([0, 1, 0, 1], [0.1, 0.35, 0.4, 0.8])
    >>> ev.plot.roc().data[0].y
    (0.0, 0.5, 0.5, 1.0, 1.0)
    """

    def __init__(
        self, source: Reportable, report: Report | None = None, sides: Sequence[BinaryState] = ()
    ) -> None:
        """A replay has a `report` of its own, and the states of the two `sides` it compares."""
        self._source, self._report, self._sides = source, report, sides

    def over_time(
        self, metric: str, *, segments: Picks = True, for_class: Hashable = None
    ) -> Figure:
        """Draw a metric in each period of a replay, with a line for the whole and each segment.

        Parameters
        ----------
        metric
            Any key of the report, such as "recall", "f1_macro", "flag_rate" or "roc_auc_diff".
        segments
            A list of the segments to draw, or False for none. Of more than six, the default is
            those that are most clearly worse than the whole.
        for_class
            The class or label to judge against the rest.
        """
        report = self._report or self._source.report()
        return Figure(over_time_chart(report, metric, segments, for_class).figure())

    def roc(self) -> Figure:
        """TPR against FPR, with the threshold on hover and a ring at the operating point."""
        return self._figure(partial(curve_chart, ROC))

    def pr(self) -> Figure:
        """Precision against recall, in the steps that average precision sums."""
        return self._figure(partial(curve_chart, PR))

    def det(self) -> Figure:
        """FNR against FPR, both on the normal scale, which spreads out small error rates."""
        return self._figure(partial(curve_chart, DET))

    def scores(self) -> Figure:
        """The scores of positives and of negatives, each as shares of its own class."""
        return self._of_one_model(scores_chart, "scores")

    def calibration(self, bins: int = DEFAULT_BINS) -> Figure:
        """The share of positives against the mean score, in so many bins of equal width."""
        return self._figure(partial(calibration_chart, bins=check_whole(bins, "bins", 1)))

    def confusion(self) -> Figure:
        """The confusion matrix at the operating point; for a multilabel task, a row a label."""
        return self._of_one_model(confusion_chart, "confusion")

    def write_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write the whole report as one interactive page that works offline."""
        report = self._report or self._source.report()
        page = render_page(report, self._source, title=title, sides=self._sides)
        Path(path).write_text(page, encoding="utf-8")

    def _figure(self, chart_of: Callable[[AnyState | ByModel], Chart]) -> Figure:
        def draw(state: AnyState | PairedState) -> Chart:
            if isinstance(state, PairedState):
                return chart_of(by_model(state.sides))
            return chart_of(by_model(self._sides) if self._sides else state)

        return self._drawn(draw)

    def _of_one_model(self, chart_of: Callable[[AnyState], Chart], name: str) -> Figure:
        """Of a replay that compares, it is the model that the report's own metrics are of."""

        def draw(state: AnyState | PairedState) -> Chart:
            if not isinstance(state, PairedState):
                return chart_of(state)
            if self._report is None:
                raise InputError(
                    f"this chart is of one model; call baseline.plot.{name}() "
                    f"or candidate.plot.{name}()"
                )
            return chart_of(state.sides[0])

        return self._drawn(draw)

    def _drawn(self, draw: Callable[[AnyState | PairedState], Chart]) -> Figure:
        chart = ask(self._source, draw)
        reason = why_scores_are_withheld(self._source)
        if self._report and not reason:
            reason = why_withheld_in(self._report, Figures.SCORES | Figures.SCORE_DIFFS)
        if reason:
            chart = Chart.undefined(chart.title, reason)
        return Figure(chart.figure())
