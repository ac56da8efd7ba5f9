"""Some predictions' features by name, as a reference keeps them and as drift compares them."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.features import FeatureCodes
from streameval.accumulators.state import Dump


@dataclass(frozen=True)
class FeatureRows:
    """The rows are in the order of their stream.

    Attributes
    ----------
    weights
        Each row's own weight, times the number of predictions that it stands for.
    index
        The dump of the `FeatureIndex` that spells their values, unless that is the board's.
    """

    columns: Mapping[str, FeatureCodes]
    weights: Floats
    index: Dump | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Ints) -> Self:
        columns = {name: codes.take(rows) for name, codes in self.columns.items()}
        return replace(self, columns=columns, weights=self.weights.take(rows))

    def dump(self) -> Dump:
        columns = {name: _text(codes.astype("<u4").data) for name, codes in self.columns.items()}
        weights = _text(self.weights.astype("<f8").data)
        return {"columns": list(columns.items()), "weights": weights, "index": self.index}

    @classmethod
    def restored(cls, dump: Dump) -> Self:
        columns = {name: np.frombuffer(b64decode(text), "<u4") for name, text in dump["columns"]}
        return cls(columns, np.frombuffer(b64decode(dump["weights"]), "<f8"), dump["index"])


def _text(data: memoryview) -> str:
    return b64encode(data).decode()
