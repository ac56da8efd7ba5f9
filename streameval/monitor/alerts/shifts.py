"""Whether one column has moved further than a limit, by the predictions since some onset.

Predictions are counted in the bins of the column's norm, and looked at a block at a time. A *run*
of blocks goes on for as long as its PSI seems past the limit, and otherwise starts again, so that a
long steady time does not water down a change. It is a breach once chance cannot account for it.
A second run, of blocks that seem within the limit, ends the breach likewise.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.state import Dump
from streameval.metrics.drift import BinShares, fair_psi
from streameval.monitor.alerts.status import Breach
from streameval.pipeline.features.norms import Norm

BLOCK = 250

_LONGEST = 100_000  # predictions of a run that is not yet a breach
_LEAST_CALM, _CALM_Z = 1000, 4.0
_SQUARES, _ROWS = -2, -1  # the places in a run's sums that follow those of the bins


class ColumnRows(NamedTuple):
    """Some predictions' values in one column, in the order of their arrival."""

    values: NDArray[Any]
    weights: Floats
    times: Ints
    places: Ints


@dataclass
class Run:
    """The sums of the predictions from a place on, and the time of the first."""

    sums: Floats
    place: int
    onset: int

    @property
    def n(self) -> int:
        return round(float(self.sums[_ROWS]))

    def then(self, later: Self) -> Self:
        return type(self)(self.sums + later.sums, self.place, self.onset)


class Shift:
    """`surprise` is how unlikely, in nats, a breach must be if the PSI is at the `limit`."""

    def __init__(self, norm: Norm, limit: float, surprise: float) -> None:
        self.norm, self._limit, self._surprise = norm, limit, surprise
        self.is_breach = False
        self._runs: dict[str, Run] = {}  # of "block", "breach" and "calm", those under way

    def breach(self, time: int | None) -> Breach:
        run = self._runs["breach"]
        return Breach(self._shares(run.sums).psi(self.norm.shares), run.n, run.onset, time)

    def add(self, rows: ColumnRows) -> list[tuple[int, bool, Breach]]:
        """Count predictions, and return each change's place, new `is_breach` and extent."""
        begun = self._runs.pop("block", None)
        held = begun.n if begun else 0
        sums = self._sums(rows, (np.arange(len(rows.places)) + held) // BLOCK)
        if begun:
            sums[0] += begun.sums
        are_past, changes = self._fair_psi(sums) > self._limit, []
        for number, is_past in enumerate(are_past.tolist()):
            start, stop = max(number * BLOCK - held, 0), (number + 1) * BLOCK - held
            is_whole = stop <= len(rows.places)
            if is_whole and not (is_past or self._runs):
                continue
            block = Run(sums[number], int(rows.places[start]), int(rows.times[start]))
            if begun and not number:
                block.place, block.onset = begun.place, begun.onset
            if not is_whole:
                self._runs["block"] = block
            elif extent := self._look(block, int(rows.times[stop - 1])):
                changes.append((int(rows.places[stop - 1]), self.is_breach, extent))
        return changes

    def remove(self, rows: ColumnRows) -> None:
        """Take out predictions that were added, and end a breach that rested on them."""
        for name, run in list(self._runs.items()):
            sums = self._sums(rows, (rows.places >= run.place).astype(np.int64))
            run.sums = (run.sums - sums[1:].sum(0)).clip(0)
            if not run.n:
                del self._runs[name]
        breach = self._runs.get("breach")
        if self.is_breach and not (breach and self._is_clear(breach)):
            self._end_breach()

    def dump(self) -> Dump:
        runs = {name: [run.sums.tolist(), run.place, run.onset] for name, run in self._runs.items()}
        return {"bins": self.norm.checksum, "is_breach": self.is_breach, "runs": runs}

    def restore(self, dump: Dump) -> None:
        """What was counted in other bins is dropped."""
        if dump["bins"] == self.norm.checksum:
            self.is_breach = dump["is_breach"]
            for name, (sums, place, onset) in dump["runs"].items():
                self._runs[name] = Run(np.array(sums), place, onset)

    def _look(self, block: Run, time: int) -> Breach | None:
        breach = self._extend("breach", block)
        if not self.is_breach:
            if self._fair_psi(breach.sums) <= self._limit or breach.n > _LONGEST:
                del self._runs["breach"]
            elif self._is_clear(breach):
                self.is_breach = True
                return self.breach(time)
            return None
        calm = self._extend("calm", block)
        psi = max(float(self._fair_psi(calm.sums)), 0)
        doubt = _CALM_Z / math.sqrt(self._shares(calm.sums).size)
        if psi > self._limit:
            del self._runs["calm"]
        elif calm.n >= _LEAST_CALM and math.sqrt(psi) + doubt <= math.sqrt(self._limit):
            if breach.n > calm.n:
                breach.sums = (breach.sums - calm.sums).clip(0)
            extent = self.breach(time)
            self._end_breach()
            return extent
        return None

    def _end_breach(self) -> None:
        self.is_breach = False
        self._runs = {name: run for name, run in self._runs.items() if name == "block"}

    def _extend(self, name: str, block: Run) -> Run:
        self._runs[name] = self._runs[name].then(block) if name in self._runs else block
        return self._runs[name]

    def _is_clear(self, run: Run) -> bool:
        return self._shares(run.sums).least_psi(self.norm.shares, self._surprise) > self._limit

    def _sums(self, rows: ColumnRows, groups: Ints) -> Floats:
        size, count = self.norm.bins.size, int(groups.max()) + 1
        cells = groups * size + self.norm.bins.place(rows.values)
        by_bin = np.bincount(cells, rows.weights, count * size).reshape(count, size)
        return np.column_stack([by_bin, np.bincount(groups, rows.weights**2), np.bincount(groups)])

    def _shares(self, sums: Floats) -> BinShares:
        return BinShares.of_sums(sums[:_SQUARES], sums[_SQUARES] * self.norm.dispersion)

    def _fair_psi(self, sums: Floats) -> Floats:
        squares = sums[..., _SQUARES] * self.norm.dispersion
        return fair_psi(sums[..., :_SQUARES], squares, self.norm.shares)
