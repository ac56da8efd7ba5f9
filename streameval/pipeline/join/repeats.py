"""Tell a prediction that comes again from another one that merely has its id.

A repeat with the same scores, decision and segment is the same prediction, and brings its label.
Any other is left out whole.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.sparse import ScoreRows, SparseScores
from streameval.pipeline.events import ABSENT, NO_SEGMENT, Events
from streameval.pipeline.join.matching import Indexes

Fingerprints = NDArray[np.uint32]
"""A hash of each prediction. It is odd for one that has scores."""

_MIX = np.uint64(0x9E3779B97F4A7C15)
_OF_DECISION, _OF_SEGMENT = np.uint64(0xD6E8FEB86659FD93), np.uint64(0xA0761D6478BD642F)


def fingerprints(predictions: Events) -> Fingerprints:
    """Hash what was predicted, in the same way for dense and sparse scores and absent columns."""
    if predictions.scores is None:
        words = np.zeros(len(predictions), np.uint64)
    else:
        words = _hash_scores(predictions.scores)
    are_scored = words != 0
    if predictions.decisions is not None:
        codes = (predictions.decisions - ABSENT).astype(np.uint64)
        words += codes @ np.full(codes.shape[1], _OF_DECISION).cumprod()
    if predictions.segments is not None:
        words += (predictions.segments - NO_SEGMENT).astype(np.uint64) * _OF_SEGMENT
    words >>= np.uint64(32)
    prints: Fingerprints = words.astype(np.uint32) << np.uint32(1) | are_scored
    return prints


def count_resent(prints: Fingerprints, counts: Counter[str]) -> None:
    """Count repeats that equal the first. Two cases often share a decision, but seldom a score."""
    scored = int(np.count_nonzero(prints & 1))
    counts.update(+Counter(resent=scored, alike=len(prints) - scored))


def later_rows(holders: Indexes) -> Indexes:
    """The rows of the predictions whose id an earlier one holds."""
    are_repeats: Bools = holders != np.arange(len(holders), dtype=holders.dtype)
    return np.flatnonzero(are_repeats)


def _hash_scores(scores: ScoreRows) -> NDArray[np.uint64]:
    if isinstance(scores, SparseScores):
        sums = np.zeros(len(scores.values) + 1, np.uint64)
        _hash_entries(scores.values, scores.places).cumsum(out=sums[1:])
        return np.diff(sums[scores.starts])
    words = _hash_entries(scores, np.arange(scores.shape[1]))
    words[np.isnan(scores)] = 0
    summed: NDArray[np.uint64] = words[:, 0] if scores.shape[1] == 1 else words.sum(1)
    return summed


def _hash_entries(scores: Floats, places: NDArray[np.integer]) -> NDArray[np.uint64]:
    words: NDArray[np.uint64] = np.add(scores, 0.0, dtype=np.float64).view(np.uint64)  # no -0.0
    words += (places.astype(np.uint64) + np.uint64(2)) * _OF_SEGMENT
    words ^= words >> np.uint64(32)
    words *= _MIX
    words ^= words >> np.uint64(29)
    words *= _MIX
    return words
