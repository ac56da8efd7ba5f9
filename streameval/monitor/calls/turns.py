"""Keep the monitor's long tasks from stopping the other threads of a serving process."""

from time import monotonic, sleep

_TURN, _HANDOVER = 0.004, 0.0002  # seconds


class Turns:
    """Its method is called under the lock of the monitor's core."""

    def __init__(self) -> None:
        self._ends = 0.0

    def give_way(self) -> None:
        """Sleep for a moment, if the other threads have not had a turn for a while.

        Python hands the interpreter over once a thread has waited 5 ms for it. But numpy lets go
        for an instant, too short for that thread to wake, and then its wait starts over.
        """
        if monotonic() > self._ends:
            sleep(_HANDOVER)
            self._ends = monotonic() + _TURN
