"""The board's table of when predictions were made, and of how much later their labels came.

It has a row for each cohort, decision, label and bin that occurs, for the whole and for each
segment. The code of a row of *volume* is its decision and its step. That of a row of labels is its
decision, its label and its bin.
"""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import asdict
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.columns import sorted_groups
from streameval.accumulators.state import Dump
from streameval.accumulators.traffic import LATER_LABEL
from streameval.evaluators.latest_times import LatestTimes
from streameval.pipeline.delays.scales import UNDATED, cohort_starts, delay_bins
from streameval.pipeline.delays.table import CODES, Sums, SumTable
from streameval.pipeline.events import ABSENT, NO_SEGMENT, ClassCodes, Events

ARRIVED = -2
"""In place of the bin of labels that are counted again, by a cohort of their own dates."""

MOST_CLASSES = 20
POOLED = 31
"""The decision of a row of labels among more classes than that. Its label says if it was wrong."""

_MANY, _SAMPLED = 1 << 14, 17
_OF_LABELS = 1 << 19  # the highest bit of a code
_STEP_BITS, _BIN_BITS, _CLASS_BITS = 2, 9, 5


class TimingRows(NamedTuple):
    """The rows of a table, with their keys taken apart. `sums` are the count, weight and squares.

    A row of volume has no label, and in place of its bin the step of a sample of traffic.
    """

    times: Ints
    are_of_labels: Bools
    decisions: Ints
    labels: Ints
    bins: Ints
    sums: Floats

    @classmethod
    def of(cls, table: Sums) -> Self:
        codes = table.keys & (_OF_LABELS - 1)
        of_labels = table.keys & _OF_LABELS > 0
        kinds, bins = np.divmod(codes, np.where(of_labels, 1 << _BIN_BITS, 1 << _STEP_BITS))
        decisions, labels = np.divmod(kinds, np.where(of_labels, 1 << _CLASS_BITS, 1))
        sums = np.broadcast_to(table.sums, (len(codes), 3))
        return cls(
            table.keys & ~CODES, of_labels, decisions, labels, bins + ARRIVED * of_labels, sums
        )


class Timing:
    """Decisions and labels are 0 or 1, or the encoder's numbers of classes.

    Attributes
    ----------
    first_place
        Earlier predictions are not in it, having come under another wait or an earlier release.
    horizon
        The date of the latest label.
    source
        The table of all segments, if this has only some.
    revision
        It changes whenever the rows do.
    """

    def __init__(self, *, follows_labels: bool) -> None:
        self.follows_labels = follows_labels  # or else it only counts them, for the whole
        self._whole, self._segments = SumTable(), dict[int, SumTable]()
        self.times, self.horizon = LatestTimes(), NO_TIME
        self.first_place = self.revision = 0
        self.is_saved = False
        self.source: Timing | None = None

    @property
    def latest(self) -> int:
        """The time from which cohorts grow longer. A stray far ahead does not move it."""
        return self.times.reached or 0

    @property
    def has_dates(self) -> bool:
        """Whether any label has had one."""
        return self.horizon != NO_TIME

    def rows(self, segment: int | None = None) -> TimingRows:
        return TimingRows.of(self._read(segment))

    def take(
        self,
        events: Events,
        decisions: ClassCodes,
        labels: ClassCodes,
        *,
        classes: int,
        is_new: bool,
        reverts: bool,
    ) -> None:
        """Count some predictions with any labels that they have, or if not new just the labels."""
        if events.times is None:
            return
        if self.first_place and events.places is not None:
            kept = events.places >= self.first_place
            events, decisions, labels = events.where(kept), decisions[kept], labels[kept]
        if not len(events):
            return
        sign = -1 if reverts else 1
        if not self.follows_labels and len(events) > _MANY and labels.min() != ABSENT:
            # Rows that all have labels tell only how decisions mix, for which a sample will do.
            sample, sign = slice(None, None, _SAMPLED), sign * _SAMPLED
            events, decisions, labels = events[sample], decisions[sample], labels[sample]
        if is_new and not reverts:
            self.times.add(events.dates, None)
        self.revision, self.is_saved = self.revision + 1, False
        parts = self._keys_of(events, decisions, labels, classes, is_new)
        keys, weights = np.concatenate([keys for keys, _ in parts]), events.weights
        if weights is not None:
            weights = (
                None if (weights == 1).all() else np.concatenate([weights[r] for _, r in parts])
            )
        self._whole.add(Sums.of_events(keys, weights, sign), self.latest)
        if not self.follows_labels or events.segments is None:
            return
        order, spans = sorted_groups(np.concatenate([events.segments[rows] for _, rows in parts]))
        if order is not None:
            keys, weights = keys[order], None if weights is None else weights[order]
        for number, span in spans:
            own = Sums.of_events(keys[span], None if weights is None else weights[span], sign)
            self._add_to_segment(number, own)

    def absorb(self, other: Self, numbers: Mapping[int, int], codes: Ints | None = None) -> None:
        """`numbers` and `codes` say what the other's segments and classes are numbered here."""
        self.times.absorb(other.times, None)
        self.horizon = max(self.horizon, other.horizon)
        self.revision, self.is_saved = self.revision + 1, False
        self._whole.add(_recoded(other._read(None), codes), self.latest)
        for number in other._segments:
            self._add_to_segment(numbers[number], _recoded(other._read(number), codes))

    def only(self, numbers: Collection[int]) -> Self:
        """Return the table of just these segments, to be read."""
        part = copy(self)
        if self.follows_labels:
            part.source = self.source or self
            part._segments = {n: table for n, table in self._segments.items() if n in numbers}
            part._whole = SumTable([self._read(number) for number in part._segments])
        return part

    def regrouped(self, numbers: Mapping[int, int]) -> Self:
        """Return a table with the segments pooled under these numbers, to be read."""
        pool = copy(self)
        pool._segments = {}
        for number in self._segments:
            pool._add_to_segment(numbers[number], self._read(number))
        return pool

    def dump(self) -> Dump:
        tables = [None, *self._segments]
        return {
            "times": asdict(self.times),
            "horizon": self.horizon,
            "tables": [[number, self._read(number).packed()] for number in tables],
        }

    def restore(self, dump: Dump) -> None:
        self.times, self.horizon = LatestTimes(**dump["times"]), dump["horizon"]
        self._segments = {n: SumTable([Sums.unpacked(text)]) for n, text in dump["tables"][1:]}
        self._whole = SumTable([Sums.unpacked(dump["tables"][0][1])])
        self.revision, self.is_saved = self.revision + 1, True

    def _add_to_segment(self, number: int, sums: Sums) -> None:
        if number != NO_SEGMENT:
            self._segments.setdefault(number, SumTable()).add(sums, self.latest)

    def _read(self, segment: int | None) -> Sums:
        table = self._whole if segment is None else self._segments.get(segment, SumTable())
        return table.read(self.latest)

    def _keys_of(
        self, events: Events, decisions: ClassCodes, labels: ClassCodes, classes: int, is_new: bool
    ) -> list[tuple[Ints, Ints | slice]]:
        """Return the keys under which some events count, each with the rows that they are for."""
        cohorts, has_label = cohort_starts(events.dates, self.latest), labels != ABSENT
        volumes = cohorts | decisions.astype(np.int64) << _STEP_BITS
        volumes |= has_label if is_new else LATER_LABEL
        keys: list[tuple[Ints, Ints | slice]] = [(volumes, slice(None))]
        if not (self.follows_labels and has_label.any()):
            return keys
        rows = np.flatnonzero(has_label)
        codes = _label_codes(decisions[rows], labels[rows], are_pooled=classes > MOST_CLASSES)
        if events.label_times is None:
            return [*keys, (cohorts[rows] | codes + UNDATED, rows)]
        if not (is_dated := events.label_times[rows] != NO_TIME).all():
            keys.append((cohorts[rows[~is_dated]] | codes[~is_dated] + UNDATED, rows[~is_dated]))
            rows, codes = rows[is_dated], codes[is_dated]
        dates = events.label_times[rows]
        self.horizon = int(dates.max(initial=self.horizon))
        keys.append((cohorts[rows] | codes + delay_bins(dates - events.dates[rows]), rows))
        return [*keys, (cohort_starts(dates, self.latest) | codes + ARRIVED, rows)]


def _label_codes(decisions: ClassCodes, labels: ClassCodes, *, are_pooled: bool) -> Ints:
    """Return the codes of these outcomes' first bin, to which any other is added."""
    kinds = decisions.astype(np.int64) << _CLASS_BITS | labels
    if are_pooled:
        kinds = np.int64(POOLED << _CLASS_BITS) | (decisions != labels)
    codes: Ints = (_OF_LABELS | kinds << _BIN_BITS) - ARRIVED
    return codes


def _recoded(table: Sums, codes: Ints | None) -> Sums:
    """Return a table with other numbers for its classes."""
    if codes is None:
        return table
    rows, keys = TimingRows.of(table), table.keys.copy()
    chosen = ~rows.are_of_labels
    keys[chosen] = (
        rows.times[chosen] | codes[rows.decisions[chosen]] << _STEP_BITS | rows.bins[chosen]
    )
    chosen = rows.are_of_labels & (rows.decisions != POOLED)
    outcomes = codes[rows.decisions[chosen]], codes[rows.labels[chosen]]
    first = _label_codes(*outcomes, are_pooled=bool(codes.max() >= MOST_CLASSES))
    keys[chosen] = rows.times[chosen] | first + rows.bins[chosen]
    return Sums(keys, table.sums)
