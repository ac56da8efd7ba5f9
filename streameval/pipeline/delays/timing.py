"""The board's table of when predictions were made, and of how much later their labels came.

It has a row for each cohort, decision, label and bin that occurs, for the whole and for each
segment. Rows are signed sums, so a label is taken back by adding its opposite, and tables merge by
putting their rows together.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import asdict
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.columns import sorted_groups
from streameval.accumulators.state import Dump
from streameval.evaluators.latest_times import LatestTimes
from streameval.pipeline.delays.scales import UNDATED, cohort_starts, delay_bins
from streameval.pipeline.events import ABSENT, NO_SEGMENT, ClassCodes, Events

TimingRows = NDArray[np.void]

ROW = np.dtype(
    [("time", "<i8"), ("decision", "<i2"), ("label", "<i2"), ("bin", "<i2"), ("sums", "<f8", 3)]
)
"""The sums are the count, the weight and the squared weight."""

PREDICTED, LABELLED, ARRIVED = -2, -3, -4
"""In place of a bin: rows of all predictions, of those with a label, and of labels by date."""

MOST_CLASSES = 20
POOLED = -1
"""The decision of a label's row among more classes than that. Its label says if it was wrong."""

_KEYS = ("time", "decision", "label", "bin")
_FEW_ROWS = 512


class _LooseRows:
    """Rows as they came. They are added up whenever they have doubled."""

    __slots__ = ("_loose", "parts")

    def __init__(self, parts: Sequence[TimingRows] = ()) -> None:
        self.parts, self._loose = list(parts), 0

    def add(self, rows: TimingRows, latest: int) -> None:
        self.parts.append(rows)
        self._loose += len(rows) + 16  # an array costs as much as some rows
        if self._loose > _FEW_ROWS + len(self.parts[0]):
            self.rows(latest)

    def rows(self, latest: int) -> TimingRows:
        """Return one row for each key that has a count."""
        if not self.parts:
            return np.empty(0, ROW)
        rows = np.frombuffer(b"".join(part.tobytes() for part in self.parts), ROW)
        _, times = starts = np.unique(cohort_starts(rows["time"], latest), return_inverse=True)
        keys, sums = _added_up([times, *(rows[key] for key in _KEYS[1:])], list(rows["sums"].T))
        rows = _rows_of([starts[0][keys[0]], *keys[1:]], sums)
        self.parts, self._loose = [rows[sums[:, 0] != 0]], 0
        return self.parts[0]


class Timing:
    """Decisions and labels are 0 or 1, or the encoder's numbers of classes.

    Attributes
    ----------
    first_place
        Earlier predictions are not in it, having come under another wait or an earlier release.
    horizon
        The date of the latest label.
    revision
        It changes whenever the rows do.
    """

    def __init__(self, *, follows_labels: bool) -> None:
        self.follows_labels = follows_labels  # or else it only counts them, for the whole
        self._whole, self._segments = _LooseRows(), dict[int, _LooseRows]()
        self.times, self.horizon = LatestTimes(), NO_TIME
        self.first_place = self.revision = 0
        self.is_saved = False

    @property
    def latest(self) -> int:
        """The time from which cohorts grow longer. A stray far ahead does not move it."""
        return self.times.reached or 0

    @property
    def has_dates(self) -> bool:
        """Whether any label has had one."""
        return self.horizon != NO_TIME

    def rows(self, segment: int | None = None) -> TimingRows:
        table = self._whole if segment is None else self._segments.get(segment, _LooseRows())
        return table.rows(self.latest)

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
        if is_new and not reverts:
            self.times.add(events.dates, None)
        self.revision, self.is_saved = self.revision + 1, False
        parts = self._rows_for(events, decisions, labels, is_new=is_new, classes=classes)
        rows = np.frombuffer(b"".join(rows.tobytes() for _, rows in parts), ROW).copy()
        if reverts:
            rows["sums"] *= -1
        self._whole.add(rows, self.latest)
        if self.follows_labels and events.segments is not None:
            order, spans = sorted_groups(np.concatenate([segments for segments, _ in parts]))
            rows = rows if order is None else rows[order]
            for number, span in spans:
                self._add_to_segment(number, rows[span].copy())

    def absorb(self, other: Self, numbers: Mapping[int, int], codes: Ints | None = None) -> None:
        """`numbers` and `codes` say what the other's segments and classes are numbered here."""
        self.times.absorb(other.times, None)
        self.horizon = max(self.horizon, other.horizon)
        self.revision, self.is_saved = self.revision + 1, False
        self._whole.add(_recoded(other.rows(), codes), self.latest)
        for number in other._segments:
            self._add_to_segment(numbers[number], _recoded(other.rows(number), codes))

    def only(self, numbers: Collection[int]) -> Self:
        """Return the table of just these segments, to be read."""
        part = copy(self)
        if self.follows_labels:
            part._segments = {n: table for n, table in self._segments.items() if n in numbers}
            part._whole = _LooseRows([self.rows(number) for number in part._segments])
        return part

    def regrouped(self, numbers: Mapping[int, int]) -> Self:
        """Return a table with the segments pooled under these numbers, to be read."""
        pool = copy(self)
        pool._segments = {}
        for number in self._segments:
            pool._add_to_segment(numbers[number], self.rows(number))
        return pool

    def dump(self) -> Dump:
        tables = [None, *self._segments]
        return {
            "times": asdict(self.times),
            "horizon": self.horizon,
            "tables": [[number, _packed(self.rows(number))] for number in tables],
        }

    def restore(self, dump: Dump) -> None:
        self.times, self.horizon = LatestTimes(**dump["times"]), dump["horizon"]
        self._segments = {n: _LooseRows([_unpacked(text)]) for n, text in dump["tables"][1:]}
        self._whole = _LooseRows([_unpacked(dump["tables"][0][1])])
        self.revision, self.is_saved = self.revision + 1, True

    def _add_to_segment(self, number: int, rows: TimingRows) -> None:
        if number != NO_SEGMENT:
            self._segments.setdefault(number, _LooseRows()).add(rows, self.latest)

    def _rows_for(
        self,
        events: Events,
        decisions: ClassCodes,
        labels: ClassCodes,
        *,
        is_new: bool,
        classes: int,
    ) -> list[tuple[Ints, TimingRows]]:
        """Return some rows of each sort, and the segment of each."""
        segments = events.segments if self.follows_labels else None
        weights, has_label = events.weights, labels != ABSENT
        volumes = self._tallied(events.dates, segments, [decisions, 0, has_label], weights)
        parts = [_marked(volumes, LABELLED, volumes[1]["bin"] == 1)]
        if is_new:
            parts.append(_marked(volumes, PREDICTED, slice(None)))
        if not (self.follows_labels and has_label.any()):
            return parts
        if classes > MOST_CLASSES:
            decisions, labels = np.full(len(labels), POOLED), (decisions != labels).astype(np.int64)
        dates = events.label_times
        dates = np.full(len(events), NO_TIME) if dates is None else dates
        is_dated = has_label & (dates != NO_TIME)
        self.horizon = int(dates.max(initial=self.horizon, where=is_dated))

        def tallied(rows: Ints, times: Ints, bins: Ints | int) -> tuple[Ints, TimingRows]:
            columns = [decisions[rows], labels[rows], bins]
            own = None if segments is None else segments[rows]
            return self._tallied(times, own, columns, None if weights is None else weights[rows])

        if len(rows := np.flatnonzero(has_label & ~is_dated)):
            parts.append(tallied(rows, events.dates[rows], UNDATED))
        if len(rows := np.flatnonzero(is_dated)):
            made, came = events.dates[rows], dates[rows]
            parts += [tallied(rows, made, delay_bins(came - made)), tallied(rows, came, ARRIVED)]
        return parts

    def _tallied(
        self,
        times: Ints,
        segments: NDArray[np.integer] | None,
        columns: Sequence[NDArray[np.integer] | NDArray[np.bool_] | int],
        weights: Floats | None,
    ) -> tuple[Ints, TimingRows]:
        """Add up some events by cohort and by the other keys of a row."""
        starts, cohorts = _cohorts_of(times, self.latest)
        terms = [None] if weights is None else [None, weights, weights * weights]
        keys, sums = _added_up([cohorts, *columns, 0 if segments is None else segments], terms)
        return keys[-1], _rows_of([starts[keys[0]], *keys[1:-1]], sums)


def _cohorts_of(times: Ints, latest: int) -> tuple[Ints, Ints]:
    """Return the starts of the cohorts that these times may be in, and the place of each's."""
    if len(times) > _FEW_ROWS and (times[1:] >= times[:-1]).all():  # as most logs are
        return _cohorts_in_order(times, latest)
    starts, places = np.unique(cohort_starts(times, latest), return_inverse=True)
    return starts, places


def _cohorts_in_order(times: Ints, latest: int) -> tuple[Ints, Ints]:
    """Only the blocks of rows that end in another cohort than they start in are looked at whole."""
    block = 64
    marks = cohort_starts(times[::block], latest)
    mixed = np.append(np.flatnonzero(np.diff(marks)), len(marks) - 1)
    rows = (mixed[:, None] * block + np.arange(block)).clip(max=len(times) - 1)
    starts = np.union1d(marks, cohort_starts(times[rows.ravel()], latest))
    sizes = np.diff(np.searchsorted(times, starts), append=len(times))
    return starts, np.repeat(np.arange(len(starts)), sizes)


def _added_up(
    columns: Sequence[NDArray[np.integer] | NDArray[np.bool_] | int],
    terms: Sequence[Floats | None],
) -> tuple[list[Ints], Floats]:
    """Return each combination of the columns that occurs, and a column of sums for each term.

    The first column is an array. A term of None counts the rows.
    """
    lows = (
        [int(np.min(column)) for column in columns] if np.size(columns[0]) else [0] * len(columns)
    )
    sizes = [int(np.max(c, initial=low)) - low + 1 for c, low in zip(columns, lows, strict=True)]
    key = np.zeros(np.size(columns[0]), np.int64)
    for column, low, size in zip(columns, lows, sizes, strict=True):
        if size > 1:
            key *= size
            key += column
            key -= low
    if np.prod(sizes, dtype=float) <= 4 * len(key) + _FEW_ROWS:
        used = present = np.flatnonzero(counts := np.bincount(key))
    else:
        present, key, counts = np.unique(key, return_inverse=True, return_counts=True)
        used = np.arange(len(present))
    sums = [(counts if term is None else np.bincount(key, term))[used] for term in terms]
    digits = np.unravel_index(present, sizes)
    return [d + low for d, low in zip(digits, lows, strict=True)], np.stack(sums, 1, dtype=float)


def _rows_of(keys: Sequence[Ints], sums: Floats) -> TimingRows:
    rows = np.empty(len(sums), ROW)
    for name, column in zip(_KEYS, keys, strict=True):
        rows[name] = column
    rows["sums"] = sums  # without weights, the count is all three
    return rows


def _marked(
    part: tuple[Ints, TimingRows], mark: int, chosen: NDArray[np.bool_] | slice
) -> tuple[Ints, TimingRows]:
    rows = part[1][chosen].copy()
    rows["bin"] = mark
    return part[0][chosen], rows


def _recoded(rows: TimingRows, codes: Ints | None) -> TimingRows:
    if codes is None:
        return rows
    rows, has_class = rows.copy(), rows["decision"] != POOLED
    has_label = has_class & (rows["bin"] != PREDICTED) & (rows["bin"] != LABELLED)
    for name, chosen in (("decision", has_class), ("label", has_label)):
        rows[name][chosen] = codes[rows[name][chosen]]
    return rows


def _packed(rows: TimingRows) -> str:
    return b64encode(zlib.compress(rows.tobytes(), 1)).decode()


def _unpacked(text: str) -> TimingRows:
    try:
        return np.frombuffer(zlib.decompress(b64decode(text)), ROW)
    except zlib.error as error:
        raise ValueError(str(error)) from None
