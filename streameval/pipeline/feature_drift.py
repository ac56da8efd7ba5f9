"""From a board's sample to the report's `features`: how far each column has moved."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.feature_rows import FeatureRows
from streameval.accumulators.features import ALL_FEATURES, BLANK, UNKNOWN, FeatureCodes
from streameval.evaluators.filters import Filter
from streameval.metrics.drift import surprise_of
from streameval.pipeline.board import Board
from streameval.pipeline.events import Events
from streameval.pipeline.features.conditions import cuts_of
from streameval.pipeline.features.first import FIRST
from streameval.pipeline.features.index import FeatureIndex
from streameval.pipeline.features.matching import SegmentCodes, meeting
from streameval.pipeline.features.norms import ENOUGH_ROWS, Norm
from streameval.pipeline.selection import time_range
from streameval.reports.sections.features import Basis, FeatureDrift, FeaturesSection, Moved
from streameval.reports.tables import Data

_MOST_REFERENCE_ROWS = 50_000


class Earlier(NamedTuple):
    """The rows that a column is compared with. Predictions from `stop_place` on are not in them."""

    basis: Basis
    codes: FeatureCodes
    weights: Floats
    stop_place: int = 0


def reference_rows(board: Board) -> FeatureRows | None:
    """Return what a reference keeps of the features on its board. It lacks a blank column."""
    if board.sample is None or not board.encoder.features.watched:
        return None
    rows = _in_order(*board.sample.drawn(), board.encoder.features).rows
    if len(rows) > _MOST_REFERENCE_ROWS:  # at random, since a log may repeat a pattern
        chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_REFERENCE_ROWS]
        rows = rows.take(np.sort(chosen))
    filled = {name: codes for name, codes in rows.columns.items() if (codes != BLANK).any()}
    return FeatureRows(filled, rows.weights, board.encoder.features.dump()) if filled else None


class _Ordered(NamedTuple):
    rows: FeatureRows
    times: Ints
    places: Ints


def _in_order(events: Events, factors: Floats, index: FeatureIndex) -> _Ordered:
    """Sort predictions by time, and leave out those without weight."""
    if events.places is None or events.features is None:
        none = np.empty(0, np.int64)
        columns = dict.fromkeys(index.watched, np.empty(0, np.uint32))
        return _Ordered(FeatureRows(columns, np.empty(0)), none, none)
    weights = factors if events.weights is None else factors * events.weights
    order = np.lexsort([events.places, events.dates])
    order = order[weights[order] > 0]
    by_column = np.ascontiguousarray(index.completed(events.features, events.places)[order].T)
    columns = {name: by_column[number] for name, number in index.watched.items()}
    return _Ordered(FeatureRows(columns, weights[order]), events.dates[order], events.places[order])


@dataclass(frozen=True)
class Scrutiny:
    """Which predictions to compare: those from `start` and before `stop` that meet `where`.

    With `since` they are split there. `first_place` leaves out those that came before it.
    """

    since: int | None = None
    start: int | None = None
    stop: int | None = None
    where: Filter = field(default_factory=Filter)
    first_place: int = 0

    def within(self, window: Data | None, next_place: int) -> Self | None:
        """Keep to a report's `window`. One that decays has no range of predictions."""
        if window is None:
            return self
        if window["kind"] == "last":
            return replace(self, first_place=next_place - window["n"])
        if window["kind"] == "decay" or not window["start"]:
            return None
        start, stop = time_range(window["start"], window["end"], None)
        return replace(self, start=start, stop=stop)


class Drift:
    """A board that watches features, at one moment."""

    def __init__(self, board: Board) -> None:
        assert board.sample is not None
        self._board, self._sample, self._index = board, board.sample, board.encoder.features
        reference = board.spec.loaded_reference
        is_alike = reference is not None and "reference_part" not in reference.cautions
        self._reference = reference.features if reference and is_alike else None
        self._norms: dict[tuple[str, Scrutiny], tuple[Earlier, Norm | str] | None] = {}

    def section(self, asked: Scrutiny, *, details: bool = True) -> FeaturesSection | None:
        """It is None if there is nothing to compare with. Without `details`, nothing is `moved`."""
        if not (self._reference or self._sample.is_live or asked.since is not None):
            return None
        chosen = self._chosen(asked)
        found = {name: self._of(name, asked, chosen, details) for name in self._index.watched}
        named = [name for name in self._board.spec.features if name in found]
        return FeaturesSection(found, named) if found else None

    def moved(self, name: str, asked: Scrutiny) -> Moved | None:
        return self._of(name, asked, self._chosen(asked), details=True).moved

    def norm(self, name: str, asked: Scrutiny) -> tuple[Earlier, Norm | str] | None:
        """Return the earlier rows, and their norm or why they make none."""
        if asked.since is None:  # then every range and window has the same
            asked = Scrutiny(where=asked.where)
        if (name, asked) not in self._norms:
            earlier = self._earlier(name, asked)
            if earlier is None:
                return None
            norm: Norm | str = (
                f"it is compared with the first {FIRST:,} predictions, once they are in"
            )
            if asked.where and (blurred := self._segments.why_blurred(asked.where)):
                norm = blurred
            elif earlier.stop_place <= self._board.next_place:
                norm = Norm.of_feature(earlier.codes, earlier.weights)
            self._norms[name, asked] = earlier, norm
        return self._norms[name, asked]

    @cached_property
    def _all(self) -> _Ordered:
        return _in_order(*self._sample.drawn(), self._index)

    @cached_property
    def _segments(self) -> SegmentCodes:
        return SegmentCodes(self._board.encoder.segments)

    @cached_property
    def _first(self) -> _Ordered:
        events = self._sample.first.events()
        return _in_order(events, np.ones(len(events)), self._index)

    @cached_property
    def _spelling(self) -> FeatureIndex:
        """It also knows the values that only the reference has."""
        if self._reference is None or self._reference.index is None:
            return self._index
        both = FeatureIndex([ALL_FEATURES], ())
        both.restore(self._reference.index)
        both.absorb(self._index)
        return both

    def _chosen(self, asked: Scrutiny) -> Bools:
        rows, times, places = self._all
        start = max(NO_TIME if time is None else time for time in (asked.start, asked.since))
        chosen = meeting(asked.where, rows.columns, len(rows)) & (places >= asked.first_place)
        if asked.stop is not None:
            chosen &= times < asked.stop
        return chosen & (times >= start)

    def _earlier(self, name: str, asked: Scrutiny) -> Earlier | None:
        basis: Basis
        stop_place, reference = 0, self._reference
        if reference and {name, *asked.where.columns} <= reference.columns.keys():
            basis, rows, chosen = "reference", reference, np.ones(len(reference), np.bool_)
        elif asked.since is not None:
            basis, (rows, times, _) = "before", self._all
            chosen = (times < asked.since) & (times >= (asked.start or NO_TIME))
        elif self._sample.is_live:
            basis, (rows, _, places) = "first", self._first
            starts = (
                self._index.first_places.get(each, 0) for each in (name, *asked.where.columns)
            )
            stop_place = max(self._sample.first_place, *starts) + FIRST
            chosen = (places >= stop_place - FIRST) & (places < stop_place)
        else:
            return None
        chosen &= meeting(asked.where, rows.columns, len(rows)) & (rows.columns[name] != UNKNOWN)
        return Earlier(basis, rows.columns[name][chosen], rows.weights[chosen], stop_place)

    def _of(self, name: str, asked: Scrutiny, chosen: Bools, details: bool) -> FeatureDrift:
        if (found := self.norm(name, asked)) is None:
            return FeatureDrift(None, reason="the reference lacks it")
        (earlier, norm), (rows, _, places) = found, self._all
        if isinstance(norm, str):
            return FeatureDrift(earlier.basis, reason=norm)
        chosen = chosen & (places >= earlier.stop_place) & (rows.columns[name] != UNKNOWN)
        codes, weights = rows.columns[name][chosen], rows.weights[chosen]
        if len(codes) < ENOUGH_ROWS:
            reason = f"there are fewer than {ENOUGH_ROWS} predictions to compare"
            return FeatureDrift(earlier.basis, reason=reason)
        shares, surprise = norm.shares_of(codes, weights), surprise_of(len(self._index.watched))
        least = shares.least_psi(norm.shares, surprise)
        drift = FeatureDrift(earlier.basis, shares.psi(norm.shares), least)
        if details and least > 0:
            drift.moved = _most_moved(name, earlier, codes, weights, self._spelling)
        return drift


def _most_moved(
    name: str, earlier: Earlier, codes: FeatureCodes, weights: Floats, index: FeatureIndex
) -> Moved | None:
    """Find the condition whose share has changed most, on a scale where chance is even."""
    best, found, size = 0.0, None, len(earlier.codes)
    for cuts in cuts_of(name, np.append(earlier.codes, codes), index):
        sides = (cuts.bins[:size], earlier.weights), (cuts.bins[size:], weights)
        sums = np.array([np.bincount(bins, own, cuts.size) / own.sum() for bins, own in sides])
        before, after = cuts.sums(sums)[0].clip(0, 1)
        gaps = np.abs(np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
        # What has grown says more than its opposite, and a value more than a range.
        gaps *= np.where(after > before, 1, 0.9) * (0.8 if cuts.is_range else 1)
        if gaps[at := int(gaps.argmax())] > best:
            best = gaps[at]
            found = Moved(where=[cuts.texts[at]], before=float(before[at]), after=float(after[at]))
    return found
