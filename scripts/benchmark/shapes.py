"""Seeded streams of labels and scores, in the shapes that real models give.

Behind each is a standard normal signal that is `gap` higher for positives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Shape(NamedTuple):
    prevalence: float
    gap: float
    scores: Callable[[np.ndarray], np.ndarray]
    strays: Callable[[np.ndarray], np.ndarray] | None = None  # a twentieth, from uniform noise


def _noise(like: np.ndarray) -> np.ndarray:
    return np.random.default_rng(len(like)).random(len(like))


def _of_scaled_amounts(z: np.ndarray) -> np.ndarray:
    """A few huge amounts set the scale, and leave all the others at one score or nearly."""
    amounts = np.exp(np.where(_noise(z) < 0.1, 2 * z + 10, z))
    return expit((amounts - amounts.mean()) / amounts.std() - 2.2)


def _stuck_halfway(z: np.ndarray) -> np.ndarray:
    half = len(z) // 2
    return np.append(expit(z[:half] - 1), 0.3 + z[half:] / 1e7)


ORDINARY = {
    "balanced": Shape(0.5, 1.2, lambda z: expit(1.2 * z - 0.72)),
    "fraud at 1:1000": Shape(0.001, 2.0, lambda z: expit(2 * z - 8.9)),
    "clicks": Shape(0.03, 0.8, lambda z: expit(0.8 * z - 3.8)),
    "overconfident": Shape(0.5, 1.5, lambda z: expit(12 * z - 9)),
    "all near one": Shape(0.9, 1.0, lambda z: expit(z + 11)),
    "naive Bayes": Shape(0.3, 1.5, lambda z: expit(150 * z - 375)),
    "logits": Shape(0.3, 1.5, lambda z: 3 * z - 2),
    "barely trained": Shape(0.3, 1.0, lambda z: 0.5 + z / 1e5),
    "large offset": Shape(0.3, 1.0, lambda z: z + 1000),
    "anomaly scores": Shape(0.05, 1.5, lambda z: np.exp(3 * z)),
    "forest votes": Shape(0.3, 1.0, lambda z: expit(z - 1).round(2)),
}
# A few scattered scores would claim most bins of one width.
HARD = {
    "deep tail": Shape(0.3, 1.0, lambda z: expit(z - 1), lambda u: 1e-300**u),
    "spike": Shape(0.3, 1.0, lambda z: 0.7 + z / 1e5, lambda u: u),
}
# The scores crowd somewhere other than 0, 0.5 or 1.
CROWDED = {
    "scaled amount": Shape(0.1, 1.5, _of_scaled_amounts),
    "percent": Shape(0.1, 1.5, lambda z: 100 * expit(5 * z + 15)),
    "label smoothing": Shape(0.1, 1.5, lambda z: 0.05 + 0.9 * expit(9 * z - 13.5)),
    "tanh": Shape(0.1, 1.5, lambda z: np.tanh(4 * z - 4)),
    "late spike": Shape(0.1, 1.5, _stuck_halfway),
    "forty clusters": Shape(
        0.1, 1.5, lambda z: np.ceil(40 * _noise(z)) / 41 + z / 1e8, lambda u: u
    ),
}
ALL = ORDINARY | HARD | CROWDED


def draw(name: str, n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    shape, rng = ALL[name], np.random.default_rng(seed)
    labels = rng.random(n) < shape.prevalence
    scores = shape.scores(rng.normal(shape.gap * labels))
    if shape.strays:
        strays = rng.random(n) < 0.05
        scores[strays] = shape.strays(rng.random(strays.sum()))
    return labels, scores
