"""The report, with the ways to show it."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from streameval.accumulators.checks import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND
from streameval.reports import chosen, comparison, notebook, text
from streameval.reports.contents import Contents
from streameval.reports.layout import lay_out
from streameval.reports.legacy import upgrade_pickle
from streameval.reports.picking import Picks
from streameval.reports.tables import Data, TextBlock

if TYPE_CHECKING:
    import pyarrow as pa


@lru_cache(2)  # one period ends where the next starts
def iso_time(microseconds: int | None) -> str | None:
    """ISO 8601 in UTC, kept within the years 1 to 9999."""
    if microseconds is None:
        return None
    kept = min(max(microseconds, int(EARLIEST) * SECOND), int(LATEST) * SECOND)
    return (EPOCH + kept * MICROSECOND).isoformat().replace("+00:00", "Z")


class Report(Contents):
    """Every metric at one moment. It prints as a table and renders in a notebook.

    The attributes hold what `to_dict` does, with NaN where that has None. `cautions` has, by kind,
    the first of the `notes`: those which say that the numbers may mislead.
    """

    def to_arrow(self) -> "pa.Table":
        """Return the table of `to_pandas` as Arrow's, with null where a value is undefined."""
        from streameval.reports.frames import arrow_table  # Arrow is slow to import

        return arrow_table(self)

    def to_pandas(self) -> Any:
        """Return a data frame with a row for the totals, and for each segment and period.

        The columns are those of the CSV output. A metric's interval is in ``NAME.low`` and
        ``NAME.high``. It needs pandas, which streameval does not install.
        """
        from streameval.reports.frames import data_frame

        return data_frame(self)

    def flat(self, *, classes: Picks = False, segments: Picks = False) -> dict[str, float]:
        """Return the numbers by name, for ``mlflow.log_metrics`` or a scorer of scikit-learn.

        An undefined one is NaN, so the keys do not depend on the data.

        Parameters
        ----------
        classes, segments
            True adds all that occur, as in ``class/cat/recall`` and ``segment/country/DE/recall``.
            A list adds just those, whether they occur or not, so every fold has the same keys.

        Examples
        --------
        >>> from streameval import BinaryEvaluator
        >>> ev = BinaryEvaluator()
        >>> ev.update_many([1, 1], [0.8, 0.3])
        >>> numbers = ev.report(metrics=["fbeta(2)"]).flat()
        >>> numbers["recall"], numbers["roc_auc"], round(numbers["fbeta_2"], 2)
        (0.5, nan, 0.56)
        """
        from streameval.reports.flat import flat  # and with it hashlib, which few callers need

        return flat(self, classes, segments)

    def _layout(self) -> list[TextBlock]:
        further = [*comparison.part_tables(self), *chosen.blocks(self)]
        return [*filter(None, comparison.opening(self)), *lay_out(self, further)]

    def __str__(self) -> str:
        return text.render(self._layout(), text.terminal_width())

    __repr__ = __str__

    def __setstate__(self, state: Data) -> None:
        vars(self).update(upgrade_pickle(state))

    def __del__(self) -> None:
        """Other threads can run at any call, so freeing thousands of parts does not stop them."""

    def _repr_html_(self) -> str:
        return notebook.render(self._layout())
