"""From a monitor's new events to the changes of its board, by way of its clock and its join."""

from collections.abc import Callable
from dataclasses import replace

from streameval.monitor.state import MonitorState
from streameval.pipeline.events import Changes, Events
from streameval.pipeline.join.stream import StreamJoin
from streameval.pipeline.spec import Feed


def changes_of(
    state: MonitorState,
    join: StreamJoin,
    predictions: Events,
    labels: Events,
    wall: int,
    delivered: Callable[[Feed], None] = lambda feed: None,
) -> Changes:
    """Join events that arrived at `wall`. Each feed that has some is passed to `delivered`."""

    def note(feed: Feed, events: Events) -> None:
        if len(events):
            delivered(feed)
            _note_arrival(state, feed, events, wall)

    board, clock = state.board, state.clock
    if len(predictions):
        places = (~predictions.are_filtered).cumsum() + (board.next_place - 1)
        predictions = replace(predictions, places=places)
    note("predictions", predictions)
    index, segments = board.encoder.segments, predictions.segments
    if index.vacant and segments is not None and not index.vacant.isdisjoint(segments.tolist()):
        index.vacate(index.vacant.difference(segments.tolist()), index.freed)
    if predictions.labels is not None:
        own = predictions.dates[predictions.labelled]
        note("labels", Events(len(own), times=own))
    if len(predictions) and predictions.ids is None:  # no label can come for these later
        join.state.note_let_go(predictions)
        state.lacks_ids = True
        return Changes(predictions)
    note("labels", labels)
    now = max((time for time in (clock.now, clock.latest) if time is not None), default=wall)
    return join.take(predictions, labels, now, wall)


def _note_arrival(state: MonitorState, feed: Feed, events: Events, wall: int) -> None:
    if (latest := events.latest) is None:
        latest = wall
    elif (reached := state.times.add(events.dates, state.board.spec.shortest_span)) is not None:
        state.clock.saw(reached, wall)
        latest = min(latest, reached)
    state.latest[feed] = max(latest, state.latest.get(feed, latest))
