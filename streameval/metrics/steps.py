"""Find the few sudden changes in a sequence of rates, such as the start and end of an outage."""

import numpy as np

from streameval.accumulators.bins import Bools, Floats

MOST_STEPS = 3


def beside_steps(hits: Floats, sizes: Floats, penalties: Floats) -> Bools:
    """Mark the columns on either side of each row's most likely steps.

    A step must add the row's penalty to twice the log likelihood.

    >>> hits = np.array([[50.0, 49, 50, 3, 1, 2, 0]])
    >>> beside_steps(hits, np.full((1, 7), 50.0), np.array([40.0])).astype(int)
    array([[0, 0, 1, 1, 0, 0, 0]])
    """
    rows, columns = hits.shape
    hit, size = _between_edges(hits), _between_edges(sizes)
    fits = 2 * (_entropy_term(hit) + _entropy_term(size - hit) - _entropy_term(size))
    fits[:, np.tri(columns + 1, dtype=np.bool_)] = -np.inf
    best, last_steps = [fits[:, 0]], []  # for each number of steps, up to each edge
    for _ in range(MOST_STEPS):
        extended = best[-1][:, :, None] + fits
        best.append(extended.max(1) - penalties[:, None])
        last_steps.append(extended.argmax(1))
    marked = np.zeros((rows, columns), np.bool_)
    for row, count in enumerate(np.array(best)[:, :, -1].argmax(0).tolist()):
        edge = columns
        for earlier in last_steps[:count][::-1]:
            edge = earlier[row, edge]
            marked[row, edge - 1 : edge + 1] = True
    return marked


def _between_edges(counts: Floats) -> Floats:
    """The sums, indexed by row, first edge and last edge."""
    totals = np.zeros((len(counts), counts.shape[1] + 1))
    counts.cumsum(1, out=totals[:, 1:])
    return totals[:, None, :] - totals[:, :, None]


def _entropy_term(counts: Floats) -> Floats:
    return counts * np.log(np.maximum(counts, 1))
