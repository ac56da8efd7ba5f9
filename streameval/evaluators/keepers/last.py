"""The last n samples."""

from collections import deque
from typing import Self

from streameval.accumulators.bins import Ints
from streameval.accumulators.engine import SharedInt
from streameval.accumulators.pure.lanes import FastPath, Recent
from streameval.accumulators.state import Dump, Sample, StateBatch
from streameval.evaluators.keepers.base import Keeper, S
from streameval.evaluators.windows import Last


class LastKeeper(Keeper[S]):
    """Keeps the samples themselves, and rebuilds the state when removals leave it imprecise."""

    depends_on_order = True

    def __init__(self, empty: S, window: Last) -> None:
        super().__init__(empty, None)
        self._size = window.n
        self._recent: deque[Sample] = deque(maxlen=window.n)
        self._behind = True  # whether the state is left alone until somebody asks for it
        self._unasked = SharedInt()  # how many samples have left it since somebody did

    @property
    def n(self) -> int:
        return len(self._recent)

    def current(self) -> S:
        self._unasked.value = 0
        if self._behind or self.state.imprecise:
            state = self.state.fresh(None)
            for sample in self._recent:
                state.add(sample)
            self.state, self._behind = state, False
        return self.state

    def fast_path(self) -> FastPath:
        state = None if self._behind else self.state
        return FastPath(state, recent=Recent(self._recent, self._unasked))

    def add(self, sample: Sample, time: int | None) -> None:
        if self._unasked.value > 2 * self._size:  # the next query may be far off
            self._behind = True
        if not self._behind:
            if len(self._recent) == self._size:
                self.state.remove(self._recent[0])
                self._unasked.value += 1
            self.state.add(sample)
        self._recent.append(sample)

    def add_many(self, batch: StateBatch, times: Ints | None) -> None:
        self._behind = self._behind or len(batch) > max(len(self._recent) // 8, 1)
        samples = self.state.samples_of(batch[-self._size :])
        if self._behind:
            self._recent.extend(samples)
        else:
            for sample in samples:
                self.add(sample, None)

    def absorb(self, other: Self) -> None:
        self._recent.extend(other._recent)
        self._behind = True

    def dump(self) -> Dump:
        return {"samples": list(self._recent)}

    def restore(self, dump: Dump) -> None:
        self._recent.extend(map(self.state.restored_sample, dump["samples"]))
        self._behind = True
