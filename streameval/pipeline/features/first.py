"""A monitor's first predictions, which later ones are compared with for lack of a reference."""

import io
from base64 import b64decode, b64encode
from dataclasses import replace

import numpy as np

from streameval.pipeline.events import Events, concatenated
from streameval.pipeline.features.index import FeatureIndex

FIRST = 10_000


class FirstPredictions:
    """A column that a change of settings adds has its own, from the place of that change."""

    def __init__(self, index: FeatureIndex) -> None:
        self._index = index
        self._parts: list[Events] = []

    def add(self, events: Events, first_place: int) -> None:
        """Keep those that are among the first. `first_place` is where the watching began."""
        if (places := events.places) is None:
            return
        kept = np.zeros(len(events), np.bool_)
        for start in {first_place, self._index.all_from, *self._index.first_places.values()}:
            kept |= (places >= start) & (places < start + FIRST)
        if kept.any():
            self._parts.append(replace(events, labels=None, decisions=None, scores=None)[kept])

    def remove(self, events: Events) -> None:
        held = self.events()
        if held.places is not None and events.places is not None:
            self._parts = [held.where(~np.isin(held.places, events.places))]

    def events(self) -> Events:
        self._parts = [concatenated(self._parts)]
        return self._parts[0]

    def dump(self) -> str:
        return b64encode(self.events().to_npy()).decode()

    def restore(self, dump: str) -> None:
        self._parts = [Events.of_records(np.load(io.BytesIO(b64decode(dump))))]
