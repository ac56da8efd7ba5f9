"""Which sampled rows meet a condition on the segments' columns, as far as their codes tell."""

from collections.abc import Hashable, Mapping

import numpy as np

from streameval.accumulators.bins import Bools
from streameval.accumulators.features import FeatureCodes, numbers_of
from streameval.errors import InputError, listed, quoted
from streameval.evaluators.filters import Filter
from streameval.evaluators.segment_keys import SegmentIndex
from streameval.logs.values.features import feature_of


def meeting(where: Filter, columns: Mapping[str, FeatureCodes], size: int) -> Bools:
    """Say which of some rows meet the conditions, which must be on their columns."""
    chosen = np.ones(size, np.bool_)
    for name in where.columns:
        if name not in columns:
            raise InputError(f"{listed([name])} is no feature")
        chosen &= _meeting_in(where, name, columns[name])
    return chosen


class SegmentCodes:
    """The segments' values with their codes, which numbers that are nearly equal share."""

    def __init__(self, segments: SegmentIndex) -> None:
        self._columns: dict[str, tuple[list[Hashable], FeatureCodes]] = {}
        keys = [key for number, key in enumerate(segments.keys) if number not in segments.vacant]
        for name, column in zip(segments.by, zip(*keys, strict=True), strict=False):
            values = list(dict.fromkeys(column))
            self._columns[name] = values, feature_of(values).codes

    def why_blurred(self, where: Filter) -> str | None:
        """Say why the codes would select other rows than the conditions do, if they would."""
        for name in self._columns.keys() & where.columns:
            values, codes = self._columns[name]
            met = _meeting_in(where, name, codes)
            may_miss = name in where.limits or name in where.unequal
            for place in np.flatnonzero(met | may_miss).tolist():
                if where.allows(name, values[place]) != met[place]:
                    return (
                        f"features keep about seven digits of a number, too few to tell whether "
                        f"rows with {name} {quoted(values[place])} are among these"
                    )
        return None


def _meeting_in(where: Filter, name: str, codes: FeatureCodes) -> Bools:
    with np.errstate(over="ignore"):  # a limit is rounded as the numbers were
        chosen = where.within(name, numbers_of(codes))
    for texts, invert in ((where.equal, False), (where.unequal, True)):
        if name in texts:
            chosen &= np.isin(codes, feature_of(list(texts[name])).codes, invert=invert)
    return chosen
