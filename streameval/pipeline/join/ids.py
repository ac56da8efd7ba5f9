"""Ids as a monitor's join works on them: digests that can be stored."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.logs.values import arrays
from streameval.pipeline.join.matching import Indexes


def numbered(ids: NDArray[np.void]) -> Indexes:
    """A number from 0 for each digest."""
    column = pa.Array.from_buffers(pa.binary(16), len(ids), [None, pa.py_buffer(ids.tobytes())])
    return arrays.to_numpy(column.dictionary_encode().indices, np.int32, 0)
