"""Leave out the columns that would only say again what is asked: the outcome, or the time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.features import BLANK, FeatureCodes, numbers_of
from streameval.pipeline.events import Events
from streameval.pipeline.features.index import FeatureIndex

_ENOUGH, _FEWEST = 4000, 50  # rows
_IN_STEP = 0.98  # a correlation of ranks


def restating(events: Events, index: FeatureIndex) -> Iterator[tuple[str, str]]:
    """Yield each column that nobody named and that repeats a label, a decision or a time."""
    some = events[:: 1 + len(events) // _ENOUGH]
    if some.features is None or some.decisions is None:
        return
    is_single = some.decisions.shape[1] == 1
    labels = some.labels[some.labelled, 0] if is_single and some.labels is not None else None
    for name, number in index.watched.items():
        codes = some.features[:, number]
        if name in index.named:
            continue
        if labels is not None and _tells(codes[some.labelled], labels):
            yield name, "the label"
        elif is_single and _tells(codes, some.decisions[:, 0]):
            yield name, "the decision"
        elif _runs_with(numbers_of(codes), some.dates):
            yield name, "the time"


def _tells(codes: FeatureCodes, outcomes: NDArray[Any]) -> bool:
    """Whether each value goes with one class, or one limit parts two classes."""
    codes, outcomes = codes[codes != BLANK], outcomes[codes != BLANK]
    counts = np.sort(np.bincount(outcomes))
    if counts[:-1].sum() < _FEWEST:
        return False
    values, classes = _count_distinct(codes), np.count_nonzero(counts)
    if values <= 2 * classes:
        return _count_distinct(codes.astype(np.int64) << 16 | outcomes) == values
    numbers, is_first = numbers_of(codes), outcomes == outcomes[0]
    one, other = numbers[is_first], numbers[~is_first]
    return classes == 2 and bool(one.max() <= other.min() or other.max() <= one.min())


def _runs_with(numbers: NDArray[np.float32], times: NDArray[np.int64]) -> bool:
    known = ~np.isnan(numbers)
    pair: list[NDArray[Any]] = [numbers[known], times[known]]
    if 2 * known.sum() < len(known) or min(_count_distinct(each) for each in pair) < 8:
        return False
    ranks = [np.sort(each).searchsorted(each) for each in pair]
    return bool(abs(np.corrcoef(np.array(ranks, float)).item(1)) > _IN_STEP)


def _count_distinct(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return len(ordered[:1]) + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
