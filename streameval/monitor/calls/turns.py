"""Keep the monitor's long tasks from stopping the other threads of a serving process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, sleep

_TURN, _HANDOVER = 0.004, 0.0002  # seconds
_SCANNED_AT_ONCE = 8000  # objects, which take the collector a few milliseconds


class Turns:
    """Its methods are called under the lock of the monitor's core."""

    def __init__(self) -> None:
        self._ends = 0.0
        self._holds_collector = False

    def give_way(self) -> None:
        """Python hands the interpreter over once a thread has waited 5 ms for it.

        But numpy lets go for an instant, too short for it to wake, and then the wait starts over.
        """
        if self._holds_collector and gc.get_count()[0] > _SCANNED_AT_ONCE:
            gc.collect(0)
        if monotonic() > self._ends:
            sleep(_HANDOVER)
            self._ends = monotonic() + _TURN

    @contextmanager
    def holding_collector(self) -> Iterator[None]:
        """A report's many objects would set off a full collection, which stops every thread."""
        if not gc.isenabled():
            yield
            return
        try:
            self._holds_collector = True
            gc.disable()
            gc.collect(1)  # so the next is far off, and a report that is soon dropped dies young
            yield
        finally:
            self.release_collector()

    def release_collector(self) -> None:
        if self._holds_collector:
            gc.enable()
            self._holds_collector = False
