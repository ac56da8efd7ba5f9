"""Read the names of clusters, such as users or cards, as numbers."""

import numpy as np
import pyarrow as pa

from streameval.accumulators.bins import Floats
from streameval.logs.values import arrays
from streameval.logs.values.labels import is_missing
from streameval.roles import cluster_number


def read_clusters(array: pa.Array) -> Floats:
    """Return the `cluster_number` of each cell, or NaN where it has no value."""
    codes, texts = arrays.distinct(array)
    numbers = [np.nan if is_missing(text) else cluster_number(text) for text in texts]
    return np.array(numbers, np.float64)[codes]
