"""Charts over time, as `assets/timeline.js` takes them. None hides a period or bridges a gap."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.metrics.names import ESTIMATED
from streameval.reports.contents import count_predictions, needs_labels, period_of
from streameval.reports.page.cells import count_pending, is_refuted, labelled, shown_in
from streameval.reports.plots.chart import (
    AMBER,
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
from streameval.reports.sections.base import Figure
from streameval.reports.sections.places import PeriodSection
from streameval.reports.tables import Data
from streameval.reports.text import printable

THIN = 0.25  # of the median number of samples
NO_PREDICTIONS, PENDING = "no predictions", "pending"

# How far from the reference's chance puts the scores of n predictions, once in some thousand times.
_BY_CHANCE: dict[str, Callable[[float], float]] = {
    "psi": lambda n: 32 / n,
    "ks_distance": lambda n: 2 / math.sqrt(n),
}
_FEW, _NEGLIGIBLE = 100, 0.02  # fewer predictions leave bins empty; no smaller distance misleads


class Timeline:
    """Some periods, oldest first, and an empty one for each stretch of time without any.

    The last such stretch lasts `until` a time. Of too many periods, `thin_out` chooses some.
    """

    def __init__(self, periods: Sequence[Report], until: str | None = None) -> None:
        self.periods = list(_with_gaps(periods, until))
        self._predictions = np.array(list(map(count_predictions, self.periods)), float)
        self._samples = np.array([period.n for period in self.periods], float)
        self._pending = np.array(list(map(count_pending, self.periods)), float)
        self.is_thin = _are_thin(self._samples)
        self.has_thin_traffic = _are_thin(self._predictions)
        self.is_open = np.array([_is_unfinished(period) for period in self.periods])
        self._is_small = self._predictions < _usual(self._predictions) / 2
        self._figures: dict[str, list[Figure]] = {}
        self.kept = list(range(len(self.periods)))

    def values(self, key: str) -> Floats:
        return np.array([figure.value for figure in self._figures_of(key)], float)

    def has(self, key: str) -> bool:
        return not np.isnan(self.values(key)).all()

    def thin_out(self, keys: Sequence[str], limit: int) -> None:
        """Keep the extremes of each figure, and between two of them the first gap in each."""
        if len(self.periods) <= limit:
            return
        series = [self._predictions, self._samples, *map(self.values, filter(self.has, keys))]
        kept = np.unique(np.concatenate([extremes(one, limit // len(series)) for one in series]))
        for values in series:
            gaps = np.flatnonzero(np.isnan(values))
            _, firsts = np.unique(np.searchsorted(kept, gaps), return_index=True)
            kept = np.union1d(kept, gaps[firsts])
        self.kept = list(map(int, kept))

    def axis(self) -> Data:
        """Return what all the charts share: where each period is, and what it holds."""
        places = [period_of(self.periods[place]) for place in self.kept]
        return {
            "starts": [place.start or place.first_row for place in places],
            "end": places[-1].end,
            "names": list(map(self._name, self.kept)),
            "remarks": list(map(self._remark, self.kept)),
            "states": list(map(self._state, self.kept)),
        }

    def metric_chart(self, key: str) -> Data:
        """Chart the measured line, and the estimate's band if there is one."""
        measured = self._figure_series("Measured", "measured", BLUE, key)
        if needs_labels(key):
            measured |= {"thin": self._places(self.is_thin), "open": self._places(self.is_open)}
        else:
            measured["thin"] = self._places(self.has_thin_traffic)
        chart = {"title": metric_title(key), "needs_labels": needs_labels(key)}
        if not self.has(ESTIMATED + key):
            return chart | {"series": [measured | {"heading": "Value"}]}
        band = self._figure_series("Estimated, not measured", "estimate", PURPLE, ESTIMATED + key)
        refuted = self._places(np.array(list(map(is_refuted, self.periods))))
        band |= {"heading": "Estimated", "refuted": refuted}
        return chart | {"series": [measured, band]}

    def volume_chart(self) -> Data:
        """Chart all predictions, and in front of them those that the metrics count."""
        if self._pending.any():
            behind = self._series("Pending", "bars", AMBER, self._pending) | {"is_stacked": True}
            series = [self._series("Counted", "bars", BLUE, self._samples), behind]
            if (rest := self._predictions - self._samples - self._pending).any():
                series.append(self._series("No label", "bars", GUIDE, rest) | {"is_stacked": True})
        elif (self._predictions > self._samples).any():
            series = [
                self._series("Predictions", "bars", GUIDE, self._predictions),
                self._series("With a label", "bars", BLUE, self._samples),
            ]
        else:
            series = [self._series("Samples", "bars", GUIDE, self._samples)]
        title = "Predictions" if len(series) > 1 else "Samples"
        return {"title": title, "series": series, "unit": "count"}

    def coverage_chart(self) -> Data:
        values = np.array([p.labelling.coverage if p.labelling else math.nan for p in self.periods])
        series = [self._series("Labelled", "bars", GUIDE, values)]
        chart = {"title": "Labelled", "needs_labels": True, "unit": "share", "most": 1}
        return chart | {"series": series}

    def class_rates_chart(self) -> Data:
        """Chart the share of the predictions that each class gets, for those that get most."""
        rates = [(p.traffic and p.traffic.class_rates) or {} for p in self.periods]
        shares = {
            name: np.array([each.get(name, 0) if each else math.nan for each in rates], float)
            for name in dict.fromkeys(name for each in rates for name in each)
        }
        names = sorted(shares, key=lambda name: -np.nansum(shares[name]))[: len(PALETTE)]
        series = [
            self._series(label, "line", colour, shares[name]) | {"heading": printable(name)}
            for name, label, colour in zip(names, shortened(names), PALETTE, strict=False)
        ]
        note = f"The {len(names)} most predicted of {len(shares):,}." * (len(names) < len(shares))
        return {"title": "Class rates", "series": series, "unit": "share", "note": note}

    def _figures_of(self, key: str) -> list[Figure]:
        if key not in self._figures:
            figures = self._figures[key] = [period.figure(key) for period in self.periods]
            for place, figure in enumerate(figures if key in _BY_CHANCE else ()):
                if self._is_by_chance(key, figure.value, place):
                    figures[place] = Figure(math.nan, reason="too few predictions to tell")
        return self._figures[key]

    def _is_by_chance(self, key: str, distance: float, place: int) -> bool:
        """Tell whether a distance may stand out only because its period has few predictions."""
        is_short = self._is_small[place] or period_of(self.periods[place]).is_open
        if not (is_short and distance > _NEGLIGIBLE):
            return False
        size = self._predictions[place]
        return bool(size < _FEW or distance < _BY_CHANCE[key](size))

    def _series(self, name: str, look: str, colour: str, values: Floats) -> Data:
        kept = finite(values[self.kept].tolist())
        return {"name": name, "look": look, "colour": colour, "values": kept}

    def _figure_series(self, name: str, look: str, colour: str, key: str) -> Data:
        """Its `reasons` have the places that each reason leaves without a value."""
        figures = [self._figures_of(key)[place] for place in self.kept]
        reasons: dict[str, list[int]] = {}
        for at, (place, figure) in enumerate(zip(self.kept, figures, strict=True)):
            period = self.periods[place]
            if not (math.isnan(figure.value) and self._predictions[place]):
                continue
            if look == "estimate" and key not in period.undefined:
                continue
            reason = figure.reason if key in _BY_CHANCE else shown_in(period, key)[1]
            reasons.setdefault(reason or "", []).append(at)
        lows, highs = map(finite, zip(*(figure.interval for figure in figures), strict=True))
        series = self._series(name, look, colour, self.values(key))
        return series | {"lows": lows, "highs": highs, "reasons": reasons}

    def _places(self, are_marked: Bools) -> list[int]:
        return list(map(int, np.flatnonzero(are_marked[self.kept])))

    def _name(self, place: int) -> str:
        span = period_of(self.periods[place])
        if span.end and not self._predictions[place]:
            return f"{span.start} to {span.end}"
        return span.name

    def _state(self, place: int) -> str:
        if not self._predictions[place]:
            return NO_PREDICTIONS
        return PENDING if self._pending[place] else ""

    def _remark(self, place: int) -> str:
        if not self._predictions[place]:
            return NO_PREDICTIONS
        period = self.periods[place]
        marks = ["thin" * bool(self.is_thin[place]), "unfinished" * bool(self.is_open[place])]
        return ", ".join(filter(None, [f"{period.n:,} samples", labelled(period), *marks]))


def _with_gaps(periods: Sequence[Report], until: str | None) -> Iterator[Report]:
    starts = [*(period_of(later).start for later in periods[1:]), until]
    for period, start in zip(periods, starts, strict=True):
        yield period
        end = period_of(period).end
        if end and start and datetime.fromisoformat(end) < datetime.fromisoformat(start):
            yield Report(period.task, 0, {}, period=PeriodSection(end, start))


def _are_thin(sizes: Floats) -> Bools:
    return (sizes > 0) & (sizes < THIN * _usual(sizes))


def _usual(sizes: Floats) -> float:
    return float(statistics.median(sizes[sizes > 0].tolist() or [0]))


def _is_unfinished(period: Report) -> bool:
    return bool(period_of(period).is_open or (period.labelling and not period.labelling.final))
