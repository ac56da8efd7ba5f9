"""A snapshot gives back every bit of its bins, in less room than a saved evaluator."""

import numpy as np
import pytest

from streameval.accumulators.sketch import Sketch
from streameval.evaluators import savefile
from streameval.monitor.store import snapshots


def dump_of(size, max_bins=None, weighted=False):
    rng, sketch = np.random.default_rng(size), Sketch(max_bins)
    weights = rng.choice([1, 1, 0.3, 1e9], size) if weighted else None
    if size:
        sketch.add_many(rng.random(size) < 0.3, rng.normal(size=size), weights)
    return sketch.dump()


@pytest.mark.parametrize("sizes", [[], [0], [1], [40_000, 0, 300_000, 7]])
@pytest.mark.parametrize("max_bins", [None, 2, 500])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_bit_comes_back(sizes, max_bins, weighted):
    dump = {"sketches": [dump_of(size, max_bins, weighted) for size in sizes]}
    restored = snapshots.decode(snapshots.encode(dump))
    assert savefile.encode(restored) == savefile.encode(dump)


def test_a_bin_of_one_sample_takes_about_ten_bytes():
    assert len(snapshots.encode(dump_of(100_000))) < 11 * 100_000


def test_one_that_is_cut_short_is_refused():
    data = snapshots.encode(dump_of(50, 10, weighted=True))
    for size in range(0, len(data), 7):
        with pytest.raises(ValueError):  # noqa: PT011
            Sketch(10).restore(snapshots.decode(data[:size]))
