"""The state that counts every prediction, with a label or without, by what was decided."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import tallies
from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.engine import Tally, overlap
from streameval.accumulators.state import Dump, Sample, State, StateBatch

# What a sample stands for: a new prediction without or with its label, or a label that came later.
UNLABELLED, LABELLED, LATER_LABEL = range(3)
_SIDES = (0,), (0, 1), (1,)  # of a volume, that each of those counts in


class Volume(NamedTuple):
    """Some predictions, and those of them that have a label."""

    predictions: Tally
    labelled: Tally


@dataclass(frozen=True, slots=True)
class TrafficBatch(StateBatch):
    """`decisions` are positions in `names`, or a column of booleans for each name, or unknown."""

    kinds: NDArray[np.integer]  # UNLABELLED, LABELLED or LATER_LABEL
    decisions: NDArray[Any] | None = None
    weights: Floats | None = None
    names: Sequence[Hashable] = ()


class TrafficState(State):
    """A sample is (what it stands for, the classes predicted or None if unknown, weight).

    Only decay makes a weight other than 1.

    Attributes
    ----------
    whole, known, by_class
        All predictions; those whose decision is known; and those of each predicted class.
    """

    __slots__ = ("by_class", "known", "whole")

    def __init__(self) -> None:
        super().__init__()
        self.whole, self.known = Volume(Tally(), Tally()), Volume(Tally(), Tally())
        self.by_class: dict[Hashable, Volume] = {}

    @property
    def n(self) -> int:
        return self.whole.predictions.count

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)()

    def add(self, sample: Sample) -> None:
        kind, names, weight = sample
        for side in _SIDES[kind]:  # a list of the tallies would take longer than adding to them
            self.whole[side].add(weight)
            if names is not None:
                self.known[side].add(weight)
                for name in names:
                    self._class(name)[side].add(weight)

    def holds(self, sample: Sample) -> bool:
        return all(tally.count for tally in self._tallies_of(sample))

    def remove(self, sample: Sample) -> None:
        for tally in self._tallies_of(sample):
            tally.remove(sample[-1])

    def add_many(self, batch: TrafficBatch) -> None:
        for kind, part in _by_kind(batch):
            all_of_them, decided = _tallied(part)
            for side in _SIDES[kind]:
                self.whole[side].absorb(all_of_them)
                if batch.decisions is not None:
                    self.known[side].absorb(all_of_them)
                for place, tally in decided:
                    self._class(batch.names[place])[side].absorb(tally)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        own = [self.whole, self.known, *map(self._class, other.by_class)]
        theirs = [
            tally for each in (other.whole, other.known, *other.by_class.values()) for tally in each
        ]
        factors = tallies.fading(factor, [tally.total for tally in theirs])
        for target, source, scale in zip(
            (t for each in own for t in each), theirs, factors, strict=True
        ):
            target.absorb(source, scale)

    def samples_of(self, batch: TrafficBatch) -> Iterable[Sample]:
        def named(row: list[bool] | int | None) -> tuple[Hashable, ...] | None:
            if isinstance(row, list):
                return tuple(compress(batch.names, row))
            return None if row is None else (batch.names[row],)

        decided = map(named, batch.listed(batch.decisions))
        return zip(batch.kinds.tolist(), decided, batch.listed(batch.weights, 1.0), strict=True)

    def dump(self) -> Dump:
        def dumped(volume: Volume) -> list[list[float]]:
            return [tallies.dumped(tally)[:2] for tally in volume]

        classes = [[name, dumped(volume)] for name, volume in self.by_class.items()]
        return {"whole": dumped(self.whole), "known": dumped(self.known), "by_class": classes}

    def restore(self, dump: Dump) -> None:
        classes = ((self._class(name), saved) for name, saved in dump["by_class"])
        for volume, saved in ((self.whole, dump["whole"]), (self.known, dump["known"]), *classes):
            for tally, fields in zip(volume, saved, strict=True):
                tally.absorb(tallies.restored(fields))

    def _class(self, name: Hashable) -> Volume:
        if name not in self.by_class:
            self.by_class[name] = Volume(Tally(), Tally())
        return self.by_class[name]

    def _tallies_of(self, sample: Sample) -> Sequence[Tally]:
        kind, names, _ = sample
        volumes = [self.whole]
        if names is not None:
            volumes += [self.known, *map(self._class, names)]
        return [volume[side] for volume in volumes for side in _SIDES[kind]]


def _by_kind(batch: TrafficBatch) -> Iterator[tuple[int, TrafficBatch]]:
    """Most are of one kind. Bytes tell that without handing the GIL over, as numpy would."""
    kinds, size = batch.kinds.tobytes(), batch.kinds.itemsize
    if kinds and kinds.startswith(kinds[size:]):
        yield int(batch.kinds[0]), batch
        return
    for kind in range(len(_SIDES)):
        if len(rows := np.flatnonzero(batch.kinds == kind)):
            yield kind, batch[rows]


def _tallied(batch: TrafficBatch) -> tuple[Tally, list[tuple[int, Tally]]]:
    """Of all the rows, and of those with each decision."""
    decisions, weights = batch.decisions, batch.weights
    whole = Tally(len(batch), float(len(batch) if weights is None else weights.sum()))
    if decisions is None:
        return whole, []
    if decisions.ndim == 2:
        return whole, list(enumerate(_tally(column, weights) for column in decisions.T))
    return whole, list(tallies.tallied(decisions, weights))


def _tally(counted: Bools, weights: Floats | None) -> Tally:
    count = overlap(counted, counted)[0]
    return Tally(count, float(count if weights is None else weights.sum(where=counted)))
