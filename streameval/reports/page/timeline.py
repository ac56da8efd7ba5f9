"""Charts over time, as `assets/timeline.js` takes them. None hides a period or bridges a gap."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.metrics.names import ESTIMATED
from streameval.reports.contents import count_predictions, needs_labels, period_of
from streameval.reports.page.cells import (
    is_refuted,
    labelled,
    shown_in,
)
from streameval.reports.plots.chart import (
    BLUE,
    GUIDE,
    PALETTE,
    PURPLE,
    finite,
    metric_title,
    shortened,
)
from streameval.reports.plots.thinning import extremes
from streameval.reports.report import Report
from streameval.reports.sections.places import PeriodSection
from streameval.reports.tables import Data, Table, percentage
from streameval.reports.text import printable

MAX_POINTS = 500
THIN = 0.25  # of the median number of samples


class Timeline:
    """Some periods, oldest first, and an empty one for each stretch of time between two."""

    def __init__(self, periods: Sequence[Report]) -> None:
        self.periods, self._names = [periods[0]], [period_of(periods[0]).name]
        for earlier, later in pairwise(periods):
            end, start = period_of(earlier).end, period_of(later).start
            if end and start and end != start:
                self.periods.append(Report(later.task, 0, {}, period=PeriodSection(end, start)))
                self._names.append(f"{end} to {start}")
            self.periods.append(later)
            self._names.append(period_of(later).name)
        usual = statistics.median([period.n for period in periods if period.n] or [0])
        self.is_thin = np.array([0 < period.n < THIN * usual for period in self.periods])
        self.is_open = np.array([_is_unfinished(period) for period in self.periods])
        self._starts = [place.start or place.first_row for place in map(period_of, self.periods)]
        self._remarks = list(map(self._remark, range(len(self.periods))))
        self._values: dict[str, Floats] = {}

    def values(self, key: str) -> Floats:
        if key not in self._values:
            self._values[key] = np.array([p.figure(key).value for p in self.periods], float)
        return self._values[key]

    def has(self, key: str) -> bool:
        return not np.isnan(self.values(key)).all()

    def metric_chart(self, key: str) -> Data:
        """The measured line, and the estimate's band if there is one."""
        estimate = ESTIMATED + key
        keys = [key, estimate] if self.has(estimate) else [key]
        kept = _kept(*map(self.values, keys))
        series = [self._with_intervals("Measured", "measured", BLUE, key, kept)]
        if needs_labels(key):
            series[0] |= {"thin": _places(self.is_thin[kept]), "open": _places(self.is_open[kept])}
        if estimate in keys:
            band = self._with_intervals(
                "Estimated, not measured", "estimate", PURPLE, estimate, kept
            )
            refuted = np.array([is_refuted(self.periods[place]) for place in kept])
            series.insert(0, band | {"refuted": _places(refuted)})
        header = ["Measured", "Estimated"] if estimate in keys else ["Value"]
        columns = [[_text(self.periods[place], each) for place in kept] for each in keys]
        return self._chart(metric_title(key), series, kept, header, columns)

    def volume_chart(self) -> Data:
        """All predictions, and in front of them those with a label."""
        sizes = {"Samples": np.array([period.n for period in self.periods], float)}
        if any(count_predictions(period) > period.n for period in self.periods):
            made = np.array(list(map(count_predictions, self.periods)), float)
            sizes = {"Predictions": made, "With a label": sizes["Samples"]}
        kept = _kept(*sizes.values())
        series = [
            _series(name, "bars", colour, values[kept])
            for (name, values), colour in zip(sizes.items(), (GUIDE, BLUE), strict=False)
        ]
        columns = [[f"{value:,.0f}" for value in values[kept]] for values in sizes.values()]
        return self._chart(next(iter(sizes)), series, kept, list(sizes), columns)

    def coverage_chart(self) -> Data:
        values = np.array([p.labelling.coverage if p.labelling else math.nan for p in self.periods])
        kept = _kept(values)
        series = [_series("Labelled", "bars", GUIDE, values[kept])]
        chart = self._chart("Labelled", series, kept, ["Labelled"], [_shares(values[kept])])
        return chart | {"is_share": True, "most": 1}

    def class_rates_chart(self) -> Data:
        """The share of the predictions that each class gets, for those that get most."""
        rates = [(p.traffic and p.traffic.class_rates) or {} for p in self.periods]
        shares = {
            name: np.array([each.get(name, 0) if each else math.nan for each in rates], float)
            for name in dict.fromkeys(name for each in rates for name in each)
        }
        names = sorted(shares, key=lambda name: -np.nansum(shares[name]))[: len(PALETTE)]
        kept = _kept(*(shares[name] for name in names))
        series = [
            _series(label, "line", colour, shares[name][kept])
            for name, label, colour in zip(names, shortened(names), PALETTE, strict=False)
        ]
        columns = [_shares(shares[name][kept]) for name in names]
        chart = self._chart("Class rates", series, kept, list(map(printable, names)), columns)
        note = f"The {len(names)} most predicted of {len(shares):,}." * (len(names) < len(shares))
        return chart | {"is_share": True, "note": note}

    def _with_intervals(self, name: str, look: str, colour: str, key: str, kept: list[int]) -> Data:
        found = [self.periods[place].figure(key) for place in kept]
        lows, highs = map(finite, zip(*(one.interval for one in found), strict=True))
        return _series(name, look, colour, self.values(key)[kept]) | {"lows": lows, "highs": highs}

    def _chart(
        self,
        title: str,
        series: list[Data],
        kept: list[int],
        header: list[str],
        columns: list[list[str]],
    ) -> Data:
        """A period's row of the table is also its hover."""
        rows = [
            [self._names[place], *cells, self._remarks[place]]
            for place, *cells in zip(kept, *columns, strict=True)
        ]
        table = Table(["Period", *header, "Of"], rows, f"<{'>' * len(header)}<")
        starts = [self._starts[place] for place in kept]
        return {"title": title, "starts": starts, "series": series, "table": vars(table)}

    def _remark(self, place: int) -> str:
        if not count_predictions(period := self.periods[place]):
            return "no predictions"
        marks = ["thin" * bool(self.is_thin[place]), "unfinished" * bool(self.is_open[place])]
        return ", ".join(filter(None, [f"{period.n:,} samples", labelled(period), *marks]))


def _kept(*series: Floats) -> list[int]:
    """The extremes of each series, and between two of them the first gap in each."""
    kept = np.unique(np.concatenate([extremes(one, MAX_POINTS // len(series)) for one in series]))
    for values in series:
        gaps = np.flatnonzero(np.isnan(values))
        _, firsts = np.unique(np.searchsorted(kept, gaps), return_index=True)
        kept = np.union1d(kept, gaps[firsts])
    return list(map(int, kept))


def _series(name: str, look: str, colour: str, values: Floats) -> Data:
    return {"name": name, "look": look, "colour": colour, "values": finite(values.tolist())}


def _places(are_marked: Bools) -> list[int]:
    return list(map(int, np.flatnonzero(are_marked)))


def _is_unfinished(period: Report) -> bool:
    return bool(period_of(period).is_open or (period.labelling and not period.labelling.final))


def _text(period: Report, key: str) -> str:
    if not count_predictions(period):
        return "undefined"
    text, note = shown_in(period, key)
    return f"{text} ({note})" if note else text


def _shares(values: Floats) -> list[str]:
    return ["undefined" if math.isnan(value) else percentage(value) for value in values.tolist()]
