"""Exact ranking figures from one sort, for streams too long to ask scikit-learn about often."""

import numpy as np


class Exact:
    """`tp` and `fp` are the weights above each cut, from the highest distinct score down."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None):
        self.order = scores.argsort()
        falling = self.order[::-1]
        labels, scores = labels[falling], scores[falling]
        weights = np.ones(len(labels)) if weights is None else weights[falling]
        ends = np.append(scores[1:] != scores[:-1], True)
        self.scores = scores[ends]
        self.fp, self.tp = (
            np.append(0, (weights * side).cumsum()[ends]) for side in (~labels, labels)
        )
        self.auc = float(np.trapezoid(self.tp, self.fp) / self.tp[-1] / self.fp[-1])
        precisions = self.tp[1:] / (self.tp[1:] + self.fp[1:])
        self.average_precision = float(np.diff(self.tp) @ precisions / self.tp[-1])

    def rates_at(self, thresholds: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """FPR and TPR under ``score > threshold``."""
        cuts = len(self.scores) - self.scores[::-1].searchsorted(thresholds, "right")
        return self.fp[cuts] / self.fp[-1], self.tp[cuts] / self.tp[-1]
