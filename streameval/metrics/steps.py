"""Find the few sudden changes in a sequence of rates, such as the start and end of an outage."""

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints

MOST_STEPS = 3


class StepFinder:
    """The likelihood of one rate between any two columns, in each row.

    >>> steps = StepFinder(np.array([[50.0, 49, 50, 3, 1, 2, 0]]), np.full((1, 7), 50.0))
    >>> steps.beside(np.array([40.0])).astype(int)
    array([[0, 0, 1, 1, 0, 0, 0]])
    """

    def __init__(self, hits: Floats, sizes: Floats) -> None:
        edges = hits.shape[1] + 1
        firsts, lasts = np.triu_indices(edges, 1)
        hit, size = (_sums_between(each, firsts, lasts) for each in (hits, sizes))
        self._fits = np.full((len(hits), edges, edges), -np.inf)  # by row, last edge and first
        fits = _entropy_term(hit) + _entropy_term(size - hit) - _entropy_term(size)
        self._fits[:, lasts, firsts] = 2 * fits

    def beside(self, penalties: Floats) -> Bools:
        """Mark the columns on either side of each row's most likely steps.

        A step must add the row's penalty to twice the log likelihood.
        """
        rows, edges, _ = (fits := self._fits).shape
        best = [fits[:, :, 0]]  # for each number of steps, up to each edge
        for _ in range(MOST_STEPS):
            best.append((best[-1][:, None, :] + fits).max(2) - penalties[:, None])
        marked = np.zeros((rows, edges - 1), np.bool_)
        for row, count in enumerate(np.array(best)[:, :, -1].argmax(0).tolist()):
            edge = edges - 1
            for earlier in best[:count][::-1]:
                edge = int((earlier[row] + fits[row, edge]).argmax())
                marked[row, edge - 1 : edge + 1] = True
        return marked


def _sums_between(counts: Floats, firsts: Ints, lasts: Ints) -> Floats:
    totals = np.zeros((len(counts), counts.shape[1] + 1))
    counts.cumsum(1, out=totals[:, 1:])
    return totals.take(lasts, 1) - totals.take(firsts, 1)


def _entropy_term(counts: Floats) -> Floats:
    return counts * np.log(np.maximum(counts, 1))
