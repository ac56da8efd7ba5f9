"""The two logarithmic scales on which labels are counted, so that memory hardly follows time.

A *cohort* is the predictions of a stretch of time, a 16th to a 32nd as long as it is old. Its ends
are multiples of a power of two, so cohorts only ever merge, and alike on every route.
A *bin* holds the delays within a ninth or so of each other.
"""

import numpy as np

from streameval.accumulators.bins import Floats, Ints

UNDATED = -1
"""In place of the bin of a label that has no date."""

SHORTEST_COHORT = 1 << 20  # microseconds

_LEVELS = np.arange(20, 59)  # a cohort is 2**level microseconds long
_COHORTS_PER_DOUBLING, _BINS_PER_DOUBLING = 16, 8
_MANY = 4096
_PROMPT = 1000  # microseconds; the first bin has all delays up to this, and labels that came early


def cohort_lengths(times: Ints, latest: int) -> Ints:
    """Return the length of each time's cohort, when the stream has reached `latest`."""
    levels = _LEVELS[:0:-1]
    since = ((latest >> levels) - _COHORTS_PER_DOUBLING) << levels  # earlier ones have that level
    lengths: Ints = 1 << _LEVELS[::-1]
    if len(times) < _MANY:
        return lengths[np.searchsorted(since, times, "right")]
    first, last = np.searchsorted(since, [times.min(), times.max()], "right")
    places = np.full(len(times), first, np.uint8)
    for time in since[first:last]:  # quicker than a search, whose branches cannot be foreseen
        places += (times >= time).view(np.uint8)
    return lengths.take(places)


def cohort_starts(times: Ints, latest: int) -> Ints:
    """Return the start of each time's cohort.

    >>> cohort_starts(np.array([2**40 - 1, 2**39 + 1, 2**38 + 2**30]), 2**40) >> 20
    array([1048575,  524288,  262144])
    """
    return times & -cohort_lengths(times, latest)


def delay_bins(delays: Ints) -> Ints:
    """Return the bin of each delay in microseconds."""
    doublings = np.log2(np.maximum(delays, _PROMPT) / _PROMPT)
    bins: Ints = np.ceil(_BINS_PER_DOUBLING * doublings).astype(np.int64)
    return bins


def longest_in(bins: Ints) -> Floats:
    """Return the longest delay in each bin. Bin -1 gives 0, at which the first one starts.

    >>> longest_in(delay_bins(np.array([0, 4000])))
    array([1000., 4000.])
    """
    return np.where(bins < 0, 0.0, _PROMPT * np.exp2(bins / _BINS_PER_DOUBLING))
