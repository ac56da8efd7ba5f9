"""What is normal for a column: its bins, and the share of the earlier rows in each."""

import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.features import BLANK, FeatureCodes, numbers_of
from streameval.logs.values.features import feature_of
from streameval.logs.values.labels import MISSING
from streameval.metrics.drift import BinShares, Distribution

ENOUGH_ROWS = 100
"""On each side of a comparison."""

_MOST_TEXTS, _COMMON = 30, 0.005  # texts with a bin of their own, and the least share of one
_POOLS = 8  # for the other texts, by hash, so that one which takes over shows
_STRETCH, _MOST_STRETCHES = 200, 50
_APART = 0.1  # the most that the start and the end of a counter have in common


@dataclass(frozen=True)
class FeatureBins:
    """Numbers are cut at `edges`. Then come the `texts`, the pools of other texts, and blanks."""

    edges: NDArray[np.float32]
    texts: FeatureCodes

    @classmethod
    def of(cls, codes: FeatureCodes, weights: Floats) -> Self:
        if not np.isnan(numbers_of(codes)).all():
            codes = _with_blanks(codes)
        values, places = np.unique(codes, return_inverse=True)
        sums, numbers = np.bincount(places, weights).astype(np.float64), numbers_of(values)
        is_text = np.isnan(numbers) & (values != BLANK)
        common = np.flatnonzero(is_text & (sums >= _COMMON * sums.sum()))
        commonest = common[np.argsort(-sums[common], kind="stable")[:_MOST_TEXTS]]
        order = numbers.argsort()[: np.count_nonzero(~np.isnan(numbers))]
        return cls(_deciles(numbers[order], sums[order]), np.sort(values[commonest]))

    @property
    def size(self) -> int:
        return len(self.edges) + len(self.texts) + _POOLS + 2

    def place(self, codes: FeatureCodes) -> Ints:
        """Return the bin of each code."""
        numbers = numbers_of(codes)
        bins = np.zeros(len(codes), np.uint8)
        for edge in self.edges:  # which is quicker than a search among so few
            bins += numbers > edge
        if len(rows := np.flatnonzero(np.isnan(numbers))):
            others, texts = codes[rows], np.append(self.texts, BLANK)
            others = _with_blanks(others) if len(self.edges) else others
            places = texts.searchsorted(others)
            pools = len(texts) + others % _POOLS
            bins[rows] = len(self.edges) + 1 + np.where(texts[places] == others, places, pools)
        return bins.astype(np.int64)


def _with_blanks(codes: FeatureCodes) -> FeatureCodes:
    """Among numbers, NA and NULL are blanks, which the other log may spell in another way."""
    return np.where(np.isin(codes, _spelled_blanks()), BLANK, codes)


@cache
def _spelled_blanks() -> FeatureCodes:
    return feature_of([*MISSING, *map(str.upper, MISSING), "NaN"]).codes


@dataclass(frozen=True)
class ScoreEdges:
    edges: Floats

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def place(self, scores: Floats) -> Ints:
        return self.edges.searchsorted(scores)


@dataclass(frozen=True)
class Norm:
    """`dispersion` is how many times more neighbouring rows differ than independent ones would."""

    bins: FeatureBins | ScoreEdges
    shares: BinShares
    dispersion: float = 1.0

    @classmethod
    def of_feature(cls, codes: FeatureCodes, weights: Floats) -> Self | str:
        """Return the norm of some rows in order, or why they make none."""
        if len(codes) < ENOUGH_ROWS:
            return f"there are fewer than {ENOUGH_ROWS} earlier predictions to compare with"
        bins = FeatureBins.of(codes, weights)
        places = bins.place(codes)
        if _is_counter(places, bins.size):
            return "the earlier rows are in its order, as they are for a counter or a date"
        dispersion = _dispersion(places, bins.size)
        return cls(bins, _shares(places, weights, bins.size, dispersion), dispersion)

    @classmethod
    def of_scores(cls, scores: Distribution) -> Self:
        deciles, ties = scores.deciles
        edges = np.union1d(deciles, np.nextafter(ties, -np.inf))
        return cls(ScoreEdges(edges), BinShares(scores.shares(edges), scores.size))

    @cached_property
    def checksum(self) -> int:
        """It tells whether counts in one norm's bins fit another."""
        return zlib.crc32(b"".join(array.tobytes() for array in vars(self.bins).values()))

    def shares_of(self, values: NDArray[Any], weights: Floats) -> BinShares:
        return _shares(self.bins.place(values), weights, self.bins.size, self.dispersion)


def _shares(places: Ints, weights: Floats, size: int, dispersion: float) -> BinShares:
    sums = np.bincount(places, weights, size).astype(np.float64)
    return BinShares.of_sums(sums, float(np.square(weights).sum()) * dispersion)


def _deciles(numbers: NDArray[np.float32], weights: Floats) -> NDArray[np.float32]:
    """Of distinct numbers in order. A heavy tie is also parted from the numbers under it."""
    if not len(numbers):
        return numbers
    shares = weights / weights.sum()
    places = shares.cumsum().searchsorted(np.arange(1, 10) / 10 - 1e-12)
    ties = numbers[places[shares[places] > 0.1]]
    return np.union1d(numbers[places], np.nextafter(ties, np.float32(-np.inf)))


def _is_counter(places: Ints, size: int) -> bool:
    """Whether the first rows and the last have next to no bins in common."""
    third = len(places) // 3
    start, end = (np.bincount(part, minlength=size) for part in (places[:third], places[-third:]))
    return bool(np.minimum(start, end).sum() < _APART * third)


def _dispersion(places: Ints, size: int) -> float:
    """Compare each stretch with the next. The median passes over a real change among them."""
    count = min(len(places) // _STRETCH, _MOST_STRETCHES)
    if count < 5:
        return 1.0
    cells = places[-count * _STRETCH :].reshape(count, -1) + size * np.arange(count)[:, None]
    counts = np.bincount(cells.ravel(), minlength=count * size).reshape(count, size)
    pooled, gaps = counts[1:] + counts[:-1], np.diff(counts, axis=0)
    freedom = np.maximum(np.count_nonzero(pooled, axis=1) - 1, 1)
    return max(float(np.median((gaps**2 / pooled.clip(1)).sum(1) / freedom)), 1.0)
