"""What a replay returns."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from streameval.accumulators.binary import BinaryState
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
    evaluator
        It holds the totals, or the closing window; a `Segmented` if `by` was given.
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
        evaluator: Any,
        report: Report,
        rules: Iterable[Rule],
        warnings: Sequence[str] = (),
        grouped: Grouping | None = None,
        min_n: int | None = None,
        sides: Sequence[BinaryState] = (),
    ) -> None:
        self.evaluator = evaluator
        self.rows: dict[str, int] = dict(report.tallies.rows) if report.tallies else {}
        self.warnings = list(warnings)
        self.failures = judge(report, rules, grouped, min_n)
        self.warnings += exemptions(report)
        self._report, self._sides = report, sides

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

    def __repr__(self) -> str:
        return str(self._report)

    def _repr_html_(self) -> str:
        return self._report._repr_html_()


def build_result(
    totals: Totals,
    report: Report,
    outputs: Outputs,
    grouped: Grouping,
    warnings: Sequence[str] = (),
    told: Iterable[str] = (),
    sides: Sequence[BinaryState] = (),
) -> ReplayResult:
    """Hold a report to its gates, and write the files.

    Its cautions join the `warnings`, except those that the user has been `told` already.
    `sides` are the states of the two models that it compares, for the page.
    """
    warnings = [*warnings, *drop_told(report.cautions, [*warnings, *told]).values()]
    is_paired = report.comparison and report.comparison.paired
    if outputs.save is not None and is_paired and not isinstance(totals, Comparison):
        warnings.append(f"the file of {option('save')} has the baseline only, and no comparison")
    impose(totals.overall if isinstance(totals, Segmented) else totals, report.cautions)
    result = ReplayResult(totals, report, outputs.rules, warnings, grouped, outputs.min_n, sides)
    outputs.write(report, totals, sides)
    return result
