"""The conditions that some rows of a feature offer: its common values, and its numbers by rank."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.features import UNKNOWN, FeatureCodes, numbers_of
from streameval.evaluators.filters import Condition
from streameval.pipeline.features.index import FeatureIndex

FEWEST_ROWS = 10
"""That a condition must select, and leave."""

_MOST_VALUES = 500
_DIGIT = re.compile("[0-9]")
_TAIL = np.array([1, 2, 4, 8]) / 1000
_RANKS = np.concatenate([_TAIL, np.arange(1, 64) / 64, 1 - _TAIL[::-1]])


@dataclass(frozen=True)
class Cuts:
    """A column's rows in bins, of which each condition takes a run.

    After those come a bin of the rows that meet no condition, and one of the unknown rows.

    Attributes
    ----------
    texts
        Each condition, as `--where` takes it.
    firsts, stops
        The run of bins of each.
    """

    column: str
    is_range: bool
    bins: NDArray[np.uint16]
    texts: list[str]
    firsts: NDArray[np.intp]
    stops: NDArray[np.intp]

    @cached_property
    def size(self) -> int:
        """The number of bins."""
        return int(self.stops.max()) + 2

    @cached_property
    def known(self) -> Bools:
        """Which rows are from a time when the column was watched."""
        return self.bins < self.size - 1

    def rows(self, condition: int) -> Bools:
        first, stop = int(self.firsts[condition]), int(self.stops[condition])
        selected: Bools = (self.bins >= first) & (self.bins < stop)
        return selected

    def sums(self, by_bin: Floats) -> tuple[Floats, Floats]:
        """From sums by bin, along the last axis, to those inside and outside each condition."""
        running = np.concatenate([0 * by_bin[..., :1], by_bin[..., :-1].cumsum(-1)], -1)
        inside = running[..., self.stops] - running[..., self.firsts]
        return inside, running[..., -1:] - inside


def cuts_of(column: str, codes: FeatureCodes, index: FeatureIndex) -> Iterator[Cuts]:
    """Yield the conditions on a column's values, and then those on its numbers, if it has any."""
    for cuts in (_by_value(column, codes, index), _by_rank(column, codes, index)):
        if cuts is not None:
            cuts.bins[codes == UNKNOWN] = cuts.size - 1
            yield cuts


def _by_value(column: str, codes: FeatureCodes, index: FeatureIndex) -> Cuts | None:
    ordered = np.sort(codes)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(starts, append=len(codes))
    starts, counts = starts[counts >= FEWEST_ROWS], counts[counts >= FEWEST_ROWS]
    commonest = np.sort(ordered[starts[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]])
    named = {code: index.text_of(column, code) for code in commonest.tolist()}
    if not (texts := {code: text for code, text in named.items() if text is not None}):
        return None
    values = np.array(list(texts), np.uint32)
    places = values.searchsorted(codes)
    bins = np.where(values.take(places, mode="clip") == codes, places, len(values))
    firsts = np.arange(len(values))
    conditions = [str(Condition(column, "=", text)) for text in texts.values()]
    return Cuts(column, False, bins.astype(np.uint16), conditions, firsts, firsts + 1)


def _by_rank(column: str, codes: FeatureCodes, index: FeatureIndex) -> Cuts | None:
    numbers, text_of = numbers_of(codes), partial(index.text_of, column)
    are_numbers = ~np.isnan(numbers)
    ordered = np.sort(numbers[are_numbers])
    if len(ordered) < 2 * FEWEST_ROWS:
        return None
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    are_names = len(distinct) <= 2 or _has_almost_numbers(index.common_texts(column))
    if are_names and all(map(text_of, distinct.view(np.uint32).tolist())):
        return None
    edges = (np.convolve(np.r_[0, _RANKS, 1], [0.5, 0.5], "valid") * (len(ordered) - 1)).astype(int)
    lows = ordered[edges[:-1]]
    nexts = ordered.searchsorted(lows, "right")
    highs = ordered.take(np.maximum(edges[1:], nexts), mode="clip")
    found = {roundest(low, high) for low, high in zip(lows, highs, strict=True) if low < high}
    parting = {_parting(limit, distinct, text_of) for limit in found}
    if not (limits := sorted(filter(None, parting), key=float)):
        return None
    count = len(limits)
    places = np.array(list(map(float, limits)), np.float32).searchsorted(numbers)
    bins = np.where(are_numbers, places, count + 1).astype(np.uint16)
    texts = [str(Condition(column, sign, limit)) for sign in (">", "<=") for limit in limits]
    above = np.arange(1, count + 1)
    firsts, stops = np.append(above, 0 * above), np.append(0 * above + count + 1, above)
    return Cuts(column, True, bins, texts, firsts, stops)


def _has_almost_numbers(texts: Mapping[int, str]) -> bool:
    """Whether some values are like 2.0.1 or 10+, which a limit refuses to compare."""
    are_words = np.isnan(numbers_of(np.array(list(texts), np.uint32)))
    return any(map(_DIGIT.search, compress(texts.values(), are_words)))


def _parting(
    limit: str, numbers: NDArray[np.float32], text_of: Callable[[int], str | None]
) -> str | None:
    """Return a limit near this one that parts the values of the log just as it does their codes.

    Rows with the limit's own code may lie on either side of it, unless they are known to spell it.
    `numbers` are those of the rows' codes, distinct and in order.
    """
    tie = np.float32(limit)
    place = int(numbers.searchsorted(tie, "right"))
    if not 0 < place < len(numbers):
        return None
    if numbers[place - 1] != tie:
        return limit
    with suppress(ValueError):
        if float(text_of(int(tie.view(np.uint32))) or "") == float(limit):
            return limit
    below, above = np.nextafter(tie, np.array([-np.inf, np.inf], np.float32))
    if above < numbers[place]:
        limit = roundest(above, numbers[place])
        if np.float32(limit) < numbers[place]:
            return limit
    # No code is free, so take the last number that still rounds down.
    edge = (float(tie) + float(above)) / 2
    if np.float32(edge) != tie:
        edge = (float(below) + float(tie)) / 2
    return canonical_text(edge)


def roundest(low: np.float32, high: np.float32) -> str:
    """Spell the number with the fewest digits that is at least `low` and below `high`.

    >>> [roundest(*np.float32(pair)) for pair in [(381.7, 431.2), (-0.3, 0.2), (0.111, 0.119)]]
    ['400', '0', '0.111']
    """
    least, most = Decimal(str(low)), Decimal(str(high))
    exponent = max(least.adjusted(), most.adjusted()) + 1
    while (limit := Decimal(math.ceil(least.scaleb(-exponent))).scaleb(exponent)) >= most:
        exponent -= 1
    return f"{limit.normalize():f}"
