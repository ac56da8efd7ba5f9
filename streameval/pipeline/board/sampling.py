"""How changes reach a board's sample, which is of the whole stream and has no cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.evaluators.tasks import Task
from streameval.pipeline.board.eras import Era, by_era
from streameval.pipeline.board.waiting import outcome_codes
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Changes, Events
from streameval.pipeline.features.sample import FeatureSample


@dataclass(frozen=True)
class Sampler:
    sample: FeatureSample
    task: Task
    encoder: Encoder
    eras: Sequence[Era]

    def count(self, changes: Changes, next_place: int) -> None:
        """Predictions that have no places take those from `next_place` on."""
        predicted = changes.predicted
        if predicted.places is None:
            predicted = replace(predicted, places=np.arange(len(predicted)) + next_place)
        self.count_part(predicted, is_new=True, reverts=False)
        self.count_part(changes.added, is_new=False, reverts=False)
        self.count_part(changes.reverted, is_new=False, reverts=True)
        self.sample.trim()

    def count_part(self, events: Events, *, is_new: bool, reverts: bool) -> None:
        for part, _ in by_era(events, self.eras):
            for alike in part.alike():
                decisions, _ = outcome_codes(self.encoder.decided(alike, self.task), self.task)
                self.sample.take(alike, decisions, is_new=is_new, reverts=reverts)
