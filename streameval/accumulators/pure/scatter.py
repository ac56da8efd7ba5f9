"""The pulls of all samples in a sketch's bins. `accumulators/scatter.py` says what those are."""

from collections.abc import Sequence

import numpy as np

from streameval.accumulators.bins import BinTable, Floats
from streameval.accumulators.keys import scores_of
from streameval.accumulators.pure.tally import Tally
from streameval.accumulators.scatter import BinPulls, Pair, precision_slopes, squared_weights

_CLIP = float(np.finfo(float).eps)


def sum_pulls(
    table: BinTable, classes: Sequence[Tally], auc: float, log_loss: float, brier: float
) -> BinPulls:
    """For a table that has weight, given the weights of its `classes` and its metrics."""
    bins = table[::-1]
    weights, squares = bins["weight"], squared_weights(bins, [each.squares for each in classes])
    units = np.divide(squares, weights, out=np.zeros_like(squares), where=weights > 0)
    totals = weights.sum(0)

    def summed(slopes: Floats) -> tuple[Pair, Pair]:
        terms = squares * slopes * slopes
        seconds, fourths = terms.sum(0).tolist(), (terms * (units * slopes) ** 2).sum(0).tolist()
        return (seconds[0], fourths[0]), (seconds[1], fourths[1])

    # A bin of several scores has the mean of the losses at its two ends.
    ends = np.array([scores_of(bins[end]).clip(0, 1) for end in ("low", "high")])[..., None]
    log_losses = -np.log(np.abs([1, 0] - ends).clip(_CLIP, 1 - _CLIP)).mean(0)
    briers = np.square([0, 1] - ends).mean(0)
    with np.errstate(all="ignore"):
        above = (weights.cumsum(0) - weights / 2) / totals
        placements = np.column_stack([above[:, 1], 1 - above[:, 0]])
        of_precision = precision_slopes(weights, squares)
        return BinPulls(
            summed((placements - auc) / totals),
            summed(of_precision),
            summed((log_losses - log_loss) / totals.sum()),
            summed((briers - brier) / totals.sum()),
            -float((weights * of_precision).sum()),
        )
