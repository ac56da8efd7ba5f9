"""What a replay returns."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from streameval.accumulators.binary import BinaryState
from streameval.accumulators.sketch import Sketch
from streameval.errors import option
from streameval.evaluators.comparison import Comparison
from streameval.evaluators.segmented import Segmented
from streameval.evaluators.tasks import impose
from streameval.pipeline.cautions import drop_told
from streameval.pipeline.gates import Grouping, exemptions, judge
from streameval.pipeline.outputs import Outputs, Totals
from streameval.pipeline.rules import Rule
from streameval.reports.report import Report

if TYPE_CHECKING:
    from streameval.reports.accessor import Plots


class ReplayResult:
    """The outcome of `replay_log`. It prints as its report.

    Attributes
    ----------
    rows
        How many rows were read, and the counts that add up to that: used, unlabelled, rejected,
        and in a join duplicate.
    warnings
        What may have been misread or left out.
    failures
        A sentence for each rule of `require` that does not hold.
    """

    def __init__(
        self,
        evaluator: Callable[[], Any],
        report: Report,
        rules: Iterable[Rule],
        warnings: Sequence[str] = (),
        grouped: Grouping | None = None,
        min_n: int | None = None,
        sides: Sequence[BinaryState] = (),
    ) -> None:
        self._make_evaluator = evaluator
        self.rows: dict[str, int] = dict(report.tallies.rows) if report.tallies else {}
        self.warnings = list(warnings)
        self.failures = judge(report, rules, grouped, min_n)
        self.warnings += exemptions(report)
        self._report, self._sides = report, sides

    @cached_property
    def evaluator(self) -> Any:
        """It holds the totals, or the closing window; a `Segmented` if `by` was given."""
        return self._make_evaluator()

    def report(self) -> Report:
        """The evaluator's report at the end of the log, with the periods and the row counts."""
        return self._report

    def to_pandas(self) -> Any:
        """Return the report as a data frame, with a row for the totals, each segment and period."""
        return self._report.to_pandas()

    @property
    def plot(self) -> "Plots":
        """Plotly figures, as in ``result.plot.over_time("recall")`` and ``result.plot.roc()``."""
        from streameval.reports.accessor import Plots  # Plotly is slow to import

        return Plots(self.evaluator, self._report, self._sides)

    def __getstate__(self) -> dict[str, Any]:
        sides = [(side.threshold, side.sketch.max_bins, side.dump()) for side in self._sides]
        return vars(self) | {"evaluator": self.evaluator, "_make_evaluator": None, "_sides": sides}

    def __setstate__(self, state: dict[str, Any]) -> None:
        sides = []
        for threshold, max_bins, dump in state.get("_sides", ()):
            sides.append(side := BinaryState(threshold, Sketch(max_bins)))
            side.restore(dump)
        vars(self).update(state, _sides=sides)

    def __repr__(self) -> str:
        return str(self._report)

    def _repr_html_(self) -> str:
        return self._report._repr_html_()


def build_result(
    totals: Totals | Callable[[], Totals],
    report: Report,
    outputs: Outputs,
    grouped: Grouping,
    warnings: Sequence[str] = (),
    told: Iterable[str] = (),
    sides: Sequence[BinaryState] = (),
) -> ReplayResult:
    """Hold a report to its gates, and write the files.

    Its cautions join the `warnings`, except those that the user has been `told` already.
    `sides` are the states of the two models that it compares, for the page. The `totals` may be
    a function that builds them, which is called only if they are used.
    """
    warnings = [*warnings, *drop_told(report.cautions, [*warnings, *told]).values()]
    is_paired = report.comparison and report.comparison.paired
    if outputs.save is not None and is_paired and not isinstance(totals, Comparison):
        warnings.append(f"the file of {option('save')} has the baseline only, and no comparison")

    def evaluator() -> Totals:
        built = totals() if callable(totals) else totals
        impose(built.overall if isinstance(built, Segmented) else built, report.cautions)
        return built

    result = ReplayResult(evaluator, report, outputs.rules, warnings, grouped, outputs.min_n, sides)
    if outputs.save is not None or outputs.html is not None:
        outputs.write(report, result.evaluator, sides)
    return result
