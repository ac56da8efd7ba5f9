"""How far each sample moves the metrics of a sketch, which is what their intervals rest on.

A sample's *pull* is how much lower a metric would be without it. A *slope* is a pull over the
sample's weight, and is the same for all samples of a class in a bin.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import BinTable, Floats

Pair = tuple[float, float]


class BinPulls(NamedTuple):
    """For the negatives and the positives, the sums of their pulls' squares and fourth powers.

    A figure needs weight in each class that its metric does.
    """

    roc_auc: tuple[Pair, Pair]
    average_precision: tuple[Pair, Pair]
    log_loss: tuple[Pair, Pair]
    brier: tuple[Pair, Pair]
    optimism: float  # the jackknife's estimate of the bias of average precision


def squared_weights(bins: BinTable, known: Sequence[float]) -> Floats:
    """Share out each class's `known` sum of squared weights among its bins.

    A bin has at least what equal weights would give it, which is exact for a bin of one sample.
    The rest goes to the other bins, by their weight.
    """
    weights = np.asfortranarray(bins["weight"])  # numpy is slow along an axis of two
    means = weights / np.maximum(np.asfortranarray(bins["count"]), 1)
    least, room = weights * means, weights - means
    lacking, rooms = np.maximum(known - least.sum(0), 0), room.sum(0)
    squares: Floats = least + room * np.divide(lacking, rooms, out=np.zeros(2), where=rooms > 0)
    return squares


def precision_slopes(weights: Floats, squares: Floats) -> Floats:
    """Return the slopes of average precision by bin and class. The bins fall in score."""
    found, own = weights[:, 1], squares[:, 1]
    hits, flagged = found.cumsum(), weights.sum(1).cumsum()
    with np.errstate(all="ignore"):
        precisions = np.where(flagged > 0, hits / flagged, 0.0)
        others = flagged - squares.sum(1).cumsum() / flagged  # with one sample left out
        shares = np.where(others > 1e-9 * flagged, 1 / others, 0.0)
        units = np.where(found > 0, own / found, 0.0)
    gains, losses = (1 - precisions) * shares, precisions * shares
    gained, lost = ((found * each)[::-1].cumsum()[::-1] for each in (gains, losses))
    total = hits[-1]
    rest = max(total - own.sum() / total, 1e-9 * total)
    of_positives = (precisions - (found * precisions).sum() / total + gained - units * gains) / rest
    return np.array([-lost / total, of_positives]).T
