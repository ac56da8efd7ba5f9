"""The state that weighs outcomes by cluster. Clusters are hashed into groups, so it is small."""

from array import array
from dataclasses import dataclass
from typing import Self

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.packed import pack, unpack
from streameval.accumulators.runs import CELLS
from streameval.accumulators.state import Dump, Sample, State, StateBatch

GROUPS = 128
"""One more, the last, has the outcomes without a cluster."""

_PLACES = (GROUPS + 1) * CELLS
_MOST_LOOSE = 1024  # samples, which take about as much room as the table
_GOLDEN = 0x9E3779B1


@dataclass(frozen=True, slots=True)
class ClusterBatch(StateBatch):
    """A place has an outcome's group and cell in one number, or is negative."""

    places: Ints
    weights: Floats | None = None

    @classmethod
    def of(cls, clusters: Floats, cells: Ints, weights: Floats | None) -> Self:
        """`clusters` are checksums of 32 bits, or NaN."""
        is_blank = np.isnan(clusters)
        mixed = np.where(is_blank, 0, clusters).astype(np.uint32) * np.uint32(_GOLDEN)
        groups = np.where(is_blank, GROUPS, mixed // ((1 << 32) // GROUPS)).astype(np.int64)
        return cls(groups * CELLS | cells, weights)


class ClusterState(State):
    """A sample is (place, weight).

    Attributes
    ----------
    memo
        A reader's, until the state next changes.
    """

    __slots__ = ("_n", "_places", "_table", "_weights", "memo")

    def __init__(self) -> None:
        super().__init__()
        self._places, self._weights = array("h"), array("d")
        self._table: Floats | None = None
        self._n = 0
        self.memo: object = None

    @property
    def n(self) -> int:
        return self._n

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)()

    def add(self, sample: Sample) -> None:
        place, weight = sample
        if place >= 0:
            self._places.append(place)
            self._weights.append(weight)
            self._grow(1)

    def add_many(self, batch: ClusterBatch) -> None:
        batch = batch[batch.places >= 0]
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        self._places.frombytes(batch.places.astype(np.int16).tobytes())
        self._weights.frombytes(weights.tobytes())
        self._grow(len(batch))

    def holds(self, sample: Sample) -> bool:
        return sample[0] < 0 or bool(self.table().reshape(3, -1)[0, sample[0]])

    def remove(self, sample: Sample) -> None:
        place, weight = sample
        if place < 0 or not self.holds(sample):
            return
        sums = self._fold()[:, place]
        sums -= 1, weight, weight * weight
        sums[:] = sums.clip(0) * (sums[0] > 0)  # rounding must leave nothing behind
        self._grow(-1)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        self._places.extend(other._places)
        self._weights.frombytes((np.array(other._weights) * factor).tobytes())
        if other._table is not None:
            self._fold()[:] += other._table * [[1], [factor], [factor * factor]]
        self._grow(other._n)

    def table(self) -> Floats:
        """The counts, the weights and their squares, each by group and cell. It may be no copy."""
        table = self._sum_loose() if self._table is None else self._fold()
        return table.reshape(3, GROUPS + 1, CELLS)

    def dump(self) -> Dump:
        if self._table is not None:
            return {"table": pack(self._fold())}
        places = np.array(self._places, np.int64)
        return {"places": pack(places), "weights": pack(np.array(self._weights))}

    def restore(self, dump: Dump) -> None:
        if "table" in dump:
            self._table = unpack(dump["table"], np.float64).reshape(3, _PLACES)
            self._grow(int(self._table[0].sum()))
        else:
            places, weights = unpack(dump["places"], np.int64), unpack(dump["weights"], np.float64)
            self.add_many(ClusterBatch(places, weights))

    def _grow(self, count: int) -> None:
        self._n += count
        self.memo = None
        if len(self._places) > _MOST_LOOSE:
            self._fold()

    def _sum_loose(self) -> Floats:
        places, weights = np.array(self._places, np.intp), np.array(self._weights)
        sums = [np.bincount(places, each, _PLACES) for each in (None, weights, weights * weights)]
        return np.array(sums, np.float64)

    def _fold(self) -> Floats:
        """Add the loose samples to the table, and return that."""
        if self._table is None:
            self._table = self._sum_loose()
        elif self._places:
            self._table += self._sum_loose()
        self._places, self._weights = array("h"), array("d")
        return self._table
