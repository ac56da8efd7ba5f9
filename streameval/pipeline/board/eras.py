"""A monitor's settings may change between runs, while earlier predictions still wait for labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.pipeline.events import ABSENT, NO_SEGMENT, Events


@dataclass(frozen=True)
class Era:
    """The predictions up to a change of settings, and how to count them under today's.

    Attributes
    ----------
    stop
        The place of the first prediction after the change.
    threshold
        The one that decides them, if it has changed since.
    segments
        Today's number for each segment, and last for the overflow.
    periods
        The name of the periods that they are in.
    challenger_threshold
        As `threshold`, for their challenger.
    is_compared
        Whether their challenger, or the meaning of their arms, is still today's.
    has_decisions
        Whether the traffic counted them by decision, as it must then count their labels.
    """

    stop: int
    threshold: float | list[float] | None
    segments: list[int]
    periods: str | None
    challenger_threshold: float | None = None
    is_compared: bool = True
    has_decisions: bool = True

    def revised(self, events: Events) -> Events:
        *kept, overflow = self.segments
        numbers = np.array([*kept, NO_SEGMENT, overflow], np.int32)
        segments = None if events.segments is None else numbers[events.segments]
        if segments is not None and (segments == NO_SEGMENT).all():
            segments = None
        events = replace(_decided(events, self.threshold), segments=segments)
        if not self.is_compared:
            return replace(events, challenger=None, arms=None)
        if events.challenger is None:
            return events
        return replace(events, challenger=_decided(events.challenger, self.challenger_threshold))


def _decided(model: Events, threshold: float | list[float] | None) -> Events:
    """With a decision by this threshold wherever none was given."""
    if threshold is None or (scores := model.scores) is None:
        return model
    assert isinstance(scores, np.ndarray)  # a multiclass task has no threshold
    decisions = np.where(np.isnan(scores), ABSENT, scores > threshold).astype(np.int8)
    if model.decisions is not None:
        decisions = np.where(model.decisions == ABSENT, decisions, model.decisions)
    return replace(model, decisions=decisions)


def by_era(events: Events, eras: Sequence[Era]) -> Iterator[tuple[Events, Era | None]]:
    """The events in today's terms, oldest era first. None is the present one."""
    for era in eras:
        if events.places is not None and (earlier := events.places < era.stop).any():
            yield era.revised(events[earlier]), era
            events = events[~earlier]
    yield events, None
