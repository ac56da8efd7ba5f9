"""The most confident false positives and false negatives, in bounded memory.

A list holds a reserve beyond what it shows, since a correction may take any example away. It also
knows the worst mistake that it has ever let go, so it can tell how far down it is sure to be exact.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.state import Dump, Sample, State, StateBatch

MISTAKES = ("fp", "fn")
MAX_EXAMPLES = 1000

_LEAST_RESERVE = 32
_BY_ORDER = attrgetter("order")


class Example(NamedTuple):
    """`classes` are the true and the predicted class, or the one label that was mistaken."""

    order: tuple[float, float, str]  # the worst first: by the score, the later time and the id
    id: str
    time: int | None
    score: float | None
    classes: tuple[Hashable, ...]
    segment: dict[str, object]  # the keys that tell it in a report

    @classmethod
    def of(cls, kind: str, fields: Sequence[Any]) -> Self:
        """`fields` are those after the `order`, as they are stored."""
        id_, time, score, classes, segment = fields
        by_score = math.inf if score is None else -score if kind == "fp" else score
        order = by_score, math.inf if time is None else -time, id_
        return cls(order, id_, time, score, tuple(classes), segment)


class WorstList:
    """The worst mistakes of one kind.

    Attributes
    ----------
    examples, dropped
        Those that it holds, worst first; and the worst that it has let go.
    """

    __slots__ = ("_capacity", "dropped", "examples")

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.examples: list[Example] = []
        self.dropped: Example | None = None

    def sure_of(self, size: int) -> bool:
        """Whether no mistake that was let go can belong among the first `size`."""
        if self.dropped is None:
            return True
        return len(self.examples) >= size and self.examples[size - 1].order <= self.dropped.order

    def add(self, examples: Sequence[Example], dropped: Example | None = None) -> None:
        """`dropped` is that of the list which they come from."""
        if examples or dropped:
            held = sorted([*self.examples, *examples], key=_BY_ORDER)
            self.examples, rest = held[: self._capacity], held[self._capacity :][:1]
            let_go = filter(None, (self.dropped, dropped, *rest))
            self.dropped = min(let_go, key=_BY_ORDER, default=None)

    def remove(self, example: Example) -> None:
        """Its segment may have been renamed since it was added."""
        for place in range(
            bisect_left(self.examples, example.order, key=_BY_ORDER), len(self.examples)
        ):
            if self.examples[place][:-1] == example[:-1]:
                del self.examples[place]
                return


@dataclass(frozen=True, slots=True)
class ExampleBatch(StateBatch):
    """A row of `places` has those of its false positive and false negative in `examples`, or -1.

    Among the examples of one kind, the worst has the lowest place.
    """

    places: Ints
    weights: Floats | None
    examples: Mapping[int, Example]


class ExampleState(State):
    """A sample is (its false positive or None, its false negative or None, weight)."""

    __slots__ = ("_n", "lists", "size")

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self._n = size, 0
        self.lists = [WorstList(self._capacity) for _ in MISTAKES]

    @property
    def n(self) -> int:
        """The labelled samples that it has seen, mistaken or not."""
        return self._n

    @property
    def imprecise(self) -> bool:
        return not all(each.sure_of(self.size) for each in self.lists)

    @property
    def lacks_ids(self) -> bool:
        """Whether there are examples, and none has an id."""
        ids = [example.id for worst in self.lists for example in worst.examples]
        return bool(ids) and not any(ids)

    def fresh(self, max_bins: int | None) -> Self:
        return type(self)(self.size)

    def add(self, sample: Sample) -> None:
        self._n += 1
        for worst, example in zip(self.lists, sample, strict=False):
            if example is not None:
                worst.add([example])

    def add_many(self, batch: ExampleBatch) -> None:
        self._n += len(batch)
        for worst, places in zip(self.lists, batch.places.T, strict=True):
            firsts = np.sort(places[places >= 0])[: self._capacity + 1].tolist()
            worst.add([batch.examples[place] for place in firsts])

    def remove(self, sample: Sample) -> None:
        self._n -= 1
        for worst, example in zip(self.lists, sample, strict=False):
            if example is not None:
                worst.remove(example)

    def absorb(self, other: Self, factor: float = 1.0) -> None:
        self._n += other._n
        for worst, theirs in zip(self.lists, other.lists, strict=True):
            worst.add(theirs.examples, theirs.dropped)

    def samples_of(self, batch: ExampleBatch) -> Iterable[Sample]:
        for places in batch.places.tolist():
            yield (*(None if place < 0 else batch.examples[place] for place in places), 1.0)

    def restored_sample(self, fields: Sequence[Any]) -> Sample:
        return (
            *(
                each and Example.of(kind, each[1:])
                for kind, each in zip(MISTAKES, fields, strict=False)
            ),
            fields[-1],
        )

    def dump(self) -> Dump:
        lists = [
            [[example[1:] for example in worst.examples], worst.dropped and worst.dropped[1:]]
            for worst in self.lists
        ]
        return {"n": self._n, "lists": lists}

    def restore(self, dump: Dump) -> None:
        self._n = dump["n"]
        for kind, worst, (examples, dropped) in zip(
            MISTAKES, self.lists, dump["lists"], strict=True
        ):
            worst.add(
                [Example.of(kind, each) for each in examples], dropped and Example.of(kind, dropped)
            )

    @property
    def _capacity(self) -> int:
        return self.size + max(self.size, _LEAST_RESERVE)
