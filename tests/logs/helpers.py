from dataclasses import dataclass

import pytest

from streameval.accumulators.sparse import as_dense
from streameval.errors import InputError
from streameval.logs import CodedText, LogReader, LogSettings
from streameval.logs.values.vocabulary import Vocabulary

ROLES = ("lines", "labelled", "labels", "scores", "predictions", "weights", "times", "ids")


def as_list(column):
    if isinstance(column, CodedText):
        return [column.names[code] for code in column.codes]
    return column.tolist()


@dataclass
class Log:
    """All that a reader gave, as plain lists. An unlabelled row has the label None."""

    reader: LogReader
    batches: list
    negatives: list

    def __getattr__(self, role):
        if role not in ROLES:
            return getattr(self.reader, role)
        arrays = [getattr(batch, role, None) for batch in self.batches]
        if role == "weights":
            arrays = [batch.numbers.get("weight") for batch in self.batches]
        if role == "scores":
            arrays = [
                as_dense(b.scores, len(b.classes)) for b in self.batches if b.scores is not None
            ]
        values = [value for array in arrays if array is not None for value in as_list(array)]
        if role == "labels" and values:
            return [
                label if has else None for label, has in zip(values, self.labelled, strict=True)
            ]
        return values

    @property
    def rejected(self):
        return [row for batch in self.batches for row in batch.rejected]

    def segment(self, name):
        return [value for batch in self.batches for value in as_list(batch.segments[name])]


def read(source, block_size=1 << 20, **settings):
    for role in ("label", "score", "prediction", "by", "classes"):
        if isinstance(settings.get(role), str):
            settings[role] = tuple(settings[role].split(","))
    settings = LogSettings(**settings)
    vocabulary = Vocabulary(settings)
    reader = LogReader(source, settings, block_size=block_size, vocabulary=vocabulary)
    log = Log(reader, list(reader), vocabulary.negatives())
    assert reader.rows_read == len(log.lines) + len(log.rejected)
    assert reader.rows_rejected == len(log.rejected)
    return log


def refusal(source, **settings):
    with pytest.raises(InputError) as caught:
        read(source, **settings)
    return str(caught.value)
