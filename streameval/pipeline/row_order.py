"""Tell whether two logs that are to meet row by row hold the same ids in different orders."""

from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import pyarrow as pa

from streameval.logs.values.ids import canonical_ids

_WORD = 1 << 64


@dataclass(frozen=True)
class RowOrder:
    """Checksums of a log's ids: `content` is the same in any order, and `sequence` is not."""

    rows: int = 0
    content: int = 0
    sequence: int = 0

    @classmethod
    def of(cls, ids: pa.Array) -> Self:
        texts = canonical_ids(ids.drop_null()).view(pa.binary()).to_pylist()
        # Squared, since a CRC is linear, and those of similar ids could cancel out.
        sums = np.fromiter(map(crc32, texts), np.uint64, len(texts)) ** np.uint64(2)
        return cls(len(sums), int(sums.sum()), int(sums @ np.arange(len(sums), dtype=np.uint64)))

    def then(self, later: Self) -> Self:
        """Return the checksums of these rows followed by `later` ones."""
        sequence = self.sequence + later.sequence + self.rows * later.content
        content = self.content + later.content
        return type(self)(self.rows + later.rows, content % _WORD, sequence % _WORD)

    def is_shuffle_of(self, other: Self) -> bool:
        is_alike = (self.rows, self.content) == (other.rows, other.content)
        return is_alike and self.sequence != other.sequence
