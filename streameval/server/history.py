"""The periods that the dashboard charts, which a monitor may keep in pieces of several lengths."""

import math
from dataclasses import replace

from streameval.accumulators.zones import iso_in
from streameval.monitor.view import View
from streameval.pipeline.board.recent import lineage, pooled
from streameval.pipeline.periods import Period

_FINER = {1: "By the hour", 2: "By five minutes"}  # by the steps below a day


class History:
    """The periods and pieces of a `view` from `start` and before `stop`."""

    def __init__(self, view: View, start: int | None, stop: int | None) -> None:
        self._view = view
        self._start = -math.inf if start is None else start
        self._stop = math.inf if stop is None else stop
        self._periods = {p: scope for p, scope in view.board.periods.items() if self._covers(p)}
        self._depth = min(map(_depth_of, self._periods), default=0)

    def evened(self, view: View) -> View:
        """Give a view these periods, as fine as all of them can be, and without segments."""

        def may_stand(period: Period) -> bool:
            return _depth_of(period) >= self._depth and self._covers(period)

        periods = pooled(self._periods, may_stand, segments=False)
        return replace(view, board=view.board.with_periods(periods))

    def finer_ranges(self) -> list[tuple[str, str]]:
        """Return a name and a start for each latest stretch that has finer periods."""
        ranges = []
        for depth, name in _FINER.items():
            stops = [period.stop for period in self._periods if _depth_of(period) < depth]
            later = [p for p in self._periods if p.start >= max(stops, default=math.inf)]
            if min(map(_depth_of, later), default=None) == depth:
                ranges.append((name, iso_in(self._view.board.spec.zone, max(stops))))
        return ranges

    def silent_until(self) -> str | None:
        """Return the start of the period that the monitor's clock, or the range, has got to."""
        if self._view.now is None or not self._periods:
            return None
        latest = max(self._periods, key=lambda period: period.start)
        cut = lineage(latest)[self._depth].periods
        now = int(min(self._view.now, self._stop))
        return iso_in(self._view.board.spec.zone, cut.start(cut.index(now)))

    def _covers(self, period: Period) -> bool:
        return self._start <= period.start and period.stop <= self._stop


def _depth_of(period: Period) -> int:
    return len(lineage(period)) - 1
