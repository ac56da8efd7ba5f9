"""Which design effect bears on a figure, and the wider interval that follows from it."""

from collections.abc import Mapping
from functools import lru_cache

from streameval.metrics.intervals import DEFAULT_LEVEL, widened, widened_share
from streameval.metrics.ranking import Bounds
from streameval.metrics.table import METRICS, CountMetric, with_parameter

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
    key: str, value: float, interval: Bounds, effect: float, level: float = DEFAULT_LEVEL
) -> Bounds:
    """Return a metric's interval under a design effect. An undefined one stays so."""
    if effect <= 1 or not interval[0] <= value <= interval[1]:
        return interval
    if key in ("roc_auc", "gini"):
        return widened(value, interval, effect, -(key == "gini"))
    return widened_share(value, interval, effect, _boost(key), level)


@lru_cache(256)
def _boost(key: str) -> float:
    name, _, parameter = key.removesuffix(")").partition("(")
    metric = with_parameter(name, float(parameter)) if name == "fbeta" else METRICS.get(name)
    return metric.share.boost if isinstance(metric, CountMetric) and metric.share else 1.0
