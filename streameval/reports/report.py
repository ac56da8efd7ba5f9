"""The report, with the ways to show it."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from streameval.accumulators.checks import EARLIEST, EPOCH, LATEST, MICROSECOND, SECOND
from streameval.reports import chosen, comparison, notebook, text
from streameval.reports.contents import Contents
from streameval.reports.layout import lay_out
from streameval.reports.legacy import upgrade_pickle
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
        """The rows of the CSV output: the totals, and each segment and period."""
        from streameval.reports.frames import arrow_table  # Arrow is slow to import

        return arrow_table(self)

    def to_pandas(self) -> Any:
        """The same as a data frame. It needs pandas, which streameval does not install."""
        return self.to_arrow().to_pandas()

    def _layout(self) -> list[TextBlock]:
        further = [*comparison.part_tables(self), *chosen.blocks(self)]
        return [*filter(None, comparison.opening(self)), *lay_out(self, further)]

    def __str__(self) -> str:
        return text.render(self._layout())

    __repr__ = __str__

    def __setstate__(self, state: Data) -> None:
        vars(self).update(upgrade_pickle(state))

    def __del__(self) -> None:
        """Other threads can run at any call, so freeing thousands of parts does not stop them."""

    def _repr_html_(self) -> str:
        return notebook.render(self._layout())
