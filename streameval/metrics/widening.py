"""Which design effect bears on a figure, and the wider interval that follows from it."""

from collections.abc import Mapping
from functools import lru_cache

from streameval.metrics.intervals import DEFAULT_LEVEL, widened, widened_share
from streameval.metrics.names import limits_of, parse_key
from streameval.metrics.ranking import Bounds
from streameval.metrics.table import CountMetric

Effects = Mapping[str, float]
"""For each of the shares whose design effect is above 1."""

NO_EFFECTS: Effects = {}  # shared, and never changed

# Which of TN, FP, FN and TP are a share's hits, and which its misses.
SHARES = {
    "accuracy": ((1, 0, 0, 1), (0, 1, 1, 0)),
    "precision": ((0, 0, 0, 1), (0, 1, 0, 0)),
    "recall": ((0, 0, 0, 1), (0, 0, 1, 0)),
    "specificity": ((1, 0, 0, 0), (0, 1, 0, 0)),
    "npv": ((1, 0, 0, 0), (0, 0, 1, 0)),
    "jaccard": ((0, 0, 0, 1), (0, 1, 1, 0)),
    "prevalence": ((0, 0, 1, 1), (1, 1, 0, 0)),
}
BOTH_CLASSES = ("recall", "specificity")
_GO_BY = {
    "fnr": ("recall",),
    "fpr": ("specificity",),
    **dict.fromkeys(("f1", "fbeta"), ("jaccard",)),
    **dict.fromkeys(("roc_auc", "gini", "balanced_accuracy", "geometric_mean"), BOTH_CLASSES),
    **{name: (name,) for name in SHARES},
}


def effect_on(effects: Effects, key: str, task: str) -> float:
    """Return a figure's effect. One that is no share takes the largest that may bear on it."""
    if not effects:
        return 1.0
    name = key.removeprefix("estimated_").partition("(")[0]
    shares = _GO_BY.get(name, SHARES) if task == "binary" else ("accuracy",)
    return max(effects.get(share, 1.0) for share in shares)


def larger_effects(first: Effects, second: Effects) -> Effects:
    """Return the larger effect for each share."""
    if not (first and second):
        return first or second
    return {share: max(first.get(share, 1), second.get(share, 1)) for share in {*first, *second}}


def wider_interval(
    key: str, task: str, value: float, interval: Bounds, effect: float, level: float = DEFAULT_LEVEL
) -> Bounds:
    """Return a metric's interval under a design effect. An undefined one stays so."""
    if effect <= 1 or not interval[0] <= value <= interval[1]:
        return interval
    boost, limits = _scale_of(key, task)
    if boost is None:
        return widened(value, interval, effect, limits)
    return widened_share(value, interval, effect, boost, level)


@lru_cache(256)
def _scale_of(name: str, task: str) -> tuple[float | None, Bounds]:
    """The boost of a metric whose interval is Wilson's, and the limits of any."""
    metric, average = key = parse_key(name, task)
    boost = 1.0 if metric.name == "top_k_accuracy" else None
    if isinstance(metric, CountMetric) and metric.share and average is None:
        boost = metric.share.boost
    return boost, limits_of(key, task)
