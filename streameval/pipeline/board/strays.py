"""Predictions that are dated far ahead of the rest, which a window of time must not move to."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import asdict
from typing import Self

import numpy as np

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.state import Dump
from streameval.evaluators.latest_times import LatestTimes
from streameval.pipeline.events import Changes, Events, concatenated


class Strays:
    """Their changes are put off until time has reached them. `span` is as for `LatestTimes`."""

    def __init__(self, span: int | None) -> None:
        self.times, self._span = LatestTimes(), span
        self._put_off = Changes()

    def note(self, predicted: Events) -> None:
        self.times.add(predicted.dates, self._span)

    def due(self, changes: Changes, now: int = NO_TIME) -> Changes:
        """What a window that has got to `now` takes, of these changes and of earlier ones."""
        if (reached := self.times.reached) is None:
            return changes
        if not (self.times.strays or any(map(len, self._put_off))):
            return changes
        reached = max(reached, now)
        both = [concatenated([*pair]) for pair in zip(self._put_off, changes, strict=True)]
        self._put_off = Changes(*(events[events.dates > reached] for events in both))
        return Changes(*(events.where(events.dates <= reached) for events in both))

    def withdraw(self, events: Events) -> Events:
        """Forget what is put off of these predictions, and return those that had been due."""
        if events.places is None or (held := self._put_off.predicted.places) is None:
            return events
        self._put_off = Changes(
            *(
                part if part.places is None else part[~np.isin(part.places, events.places)]
                for part in self._put_off
            )
        )
        return events.where(~np.isin(events.places, held))

    def absorb(self, other: Self, recoded: Callable[[Events], Events]) -> Changes:
        """Returns what is due now that both are known."""
        self.times.absorb(other.times, self._span)
        return self.due(Changes(*map(recoded, other._put_off)))

    def dump(self) -> Dump:
        return {
            "times": asdict(self.times),
            "put_off": b64encode(self._put_off.to_bytes()).decode(),
        }

    def restore(self, dump: Dump) -> None:
        self.times = LatestTimes(**dump["times"])
        self._put_off = Changes.from_bytes(b64decode(dump["put_off"]))
