"""How many sketches it takes to fill one."""

from collections.abc import Sequence

import numpy as np

from streameval.accumulators.pure.sketch import SketchCore


def fewest_overfilling(sketches: Sequence[SketchCore], shift: int, max_bins: int) -> int | None:
    """How many of the first `sketches` have more than `max_bins` bins at `shift`, if all do."""
    seen: set[int] = set()
    for count, sketch in enumerate(sketches, 1):
        seen.update((sketch.table()["low"] >> np.uint64(shift)).tolist())
        if len(seen) > max_bins:
            return count
    return None
