"""What goes into one commit of a monitor, and how much."""

from collections import Counter
from dataclasses import dataclass, field

from streameval.accumulators.state import Dump
from streameval.monitor.store.ledger import Ledger
from streameval.monitor.store.receipts import Receipt
from streameval.pipeline.events import Events
from streameval.pipeline.spec import Feed

BATCH_SIZE = 100_000  # about the events of a feed in a full commit

_BATCH_BYTES, _EVENT_BYTES = 6 << 20, 56  # the latter without the scores of classes


@dataclass
class Arrivals:
    """Checked events that commit together, with the positions that their sources reached."""

    events: dict[Feed, list[Events]] = field(
        default_factory=lambda: {"predictions": [], "labels": []}
    )
    counts: Counter[str] = field(default_factory=Counter)  # of the events that were left out
    positions: Dump = field(default_factory=dict)
    ledgers: set[Ledger] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)
    receipts: dict[str, Receipt] = field(default_factory=dict)  # of their requests, by key
    can_be_read_again: bool = False

    @property
    def size(self) -> int:
        """That of the fuller feed."""
        return max(sum(map(len, feed)) for feed in self.events.values()) + self.counts.total()


class Batching:
    """The size of a full commit, which is smaller if events have many scores."""

    def __init__(self) -> None:
        self._scores = 0.0  # of an event, on average over about the last full batch

    def size(self, classes: int) -> int:
        """Return how many events to commit at a time, with so many declared classes."""
        return _size_at(max(round(self._scores), classes))

    def note(self, predictions: Events) -> None:
        """Learn the width of these, as they are counted."""
        if predictions.scores is not None or predictions.has_challenger:
            share = len(predictions) / _size_at(max(predictions.width, self._scores))
            self._scores += min(share, 1) * (predictions.width - self._scores)


def _size_at(scores: float) -> int:
    return min(BATCH_SIZE, 1 + int(_BATCH_BYTES // (_EVENT_BYTES + 8 * scores)))
