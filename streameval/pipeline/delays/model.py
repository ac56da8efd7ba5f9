"""What is known of the delays of labels, in the whole stream or in one segment."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.checks import NO_TIME
from streameval.errors import option
from streameval.pipeline.delays import evenness
from streameval.pipeline.delays.cohorts import COUNT, Cohorts
from streameval.pipeline.delays.curves import DelayCurves
from streameval.pipeline.delays.deliveries import delivery_period
from streameval.pipeline.delays.evenness import Axes, DelaySums
from streameval.pipeline.delays.pace import CLEAR, check_pace
from streameval.pipeline.delays.scales import longest_in
from streameval.pipeline.delays.silence import (
    BEYOND_DELAYS,
    Silence,
    come_in_batches,
    gaps_in,
    silences_in,
)
from streameval.pipeline.delays.timing import Timing

FEWEST_LABELS = 20
TINY = 1e-300

NO_DATES = "the labels have no times of their own, from which to learn their delays"
TOO_EARLY = "the delays of labels are not known until more predictions' waits are over"
CHANGED = "labels do not come at the pace that was learned, so their delays may have changed"
BATCHED = "labels come in batches that are too far apart to tell how many are due"
STOPPED = "the labels of a segment have stopped coming"

_SPANS = (2.0, 0.5)  # how many waits of cohorts are learned from; the shorter after a change
_PLENTY = 1000  # labels, short of which the longer span takes older cohorts too
_LARGE_LAG = 0.05  # of the wait
_USUAL_GAPS = 3
_FEW_UNDATED = 0.05


class Labelling(NamedTuple):
    """How a stream is labelled. `assumed` is the place in `names` of the label that may be."""

    names: Sequence[Hashable]
    wait: int | None
    assumed: int | None


class Lesson(NamedTuple):
    """Curves, the cohorts that they were learned from, and the `Findings` of their tests."""

    curves: DelayCurves
    taught: Bools
    lags: Floats
    onsets: list[int]
    may_be_early: Bools


class Delays:
    """Ages count up to the `horizon`, which stops with the labels: a stalled feed is no change.

    A segment goes by the curves of the `whole`, unless its own labels clearly differ from them.
    So do the segments that a report is narrowed to.
    """

    def __init__(
        self,
        timing: Timing,
        labelling: Labelling,
        segment: int | None = None,
        whole: Self | None = None,
    ) -> None:
        if whole is None and timing.source is not None:
            whole = type(self)(timing.source, labelling)
        self.labelling, self.whole = labelling, whole
        self.cohorts = Cohorts(timing, segment, len(labelling.names))
        self.period: int = whole.period if whole else delivery_period(self.cohorts, timing.horizon)
        self.horizon: int = whole.horizon if whole else _horizon_of(timing, self)
        self.now = max(timing.latest, timing.horizon)  # which goes on while labels stall

    @cached_property
    def wait(self) -> float:
        """The age past which no label is expected."""
        if self.labelling.wait is not None:
            return float(self.labelling.wait)
        bins = (self.whole or self).cohorts.dated.bins
        return BEYOND_DELAYS * float(longest_in(bins.max(initial=0, keepdims=True))[0])

    @cached_property
    def is_over(self) -> Bools:
        """For each cohort, whether all its waits are."""
        is_over: Bools = self.cohorts.stops <= self.horizon - self.wait
        return is_over

    @cached_property
    def awaited(self) -> Bools:
        """For each kind, whether it is known only by its labels, and is never assumed."""
        kinds = np.arange(self.cohorts.kinds)
        if self.labelling.assumed is None or self.cohorts.is_pooled:
            return np.ones(len(kinds), np.bool_)
        awaited: Bools = kinds % self.cohorts.sides != self.labelling.assumed
        return awaited

    @cached_property
    def lesson(self) -> Lesson | None:
        """None until delays can be learned."""
        if self.whole is not None and not self.differs_from_whole:
            lesson = self.whole.lesson
            if lesson is None:
                return None
            onsets = np.searchsorted(self.cohorts.starts, self.whole.cohorts.starts[lesson.onsets])
            return lesson._replace(taught=self._cohorts_within(_SPANS[0]), onsets=onsets.tolist())
        if self._lacks_dates:
            return None
        first = self._learned_from(self._long_span, CLEAR)
        if first is None or not self._has_large_lag(first):
            return first
        # Fewer labels show less, so these must fit better.
        second = self._learned_from(self._cohorts_within(_SPANS[1]), CLEAR / 1.4)
        return first if second is None or self._has_large_lag(second) else second

    @property
    def why_unlearned(self) -> str | None:
        """Why there are no curves for a wait, if there are none."""
        if self.labelling.wait is None:
            return f"the delays of labels are learned only with {option('wait').rstrip('=')}"
        if self.lesson is None:
            return NO_DATES if self._lacks_dates else TOO_EARLY
        return None

    @cached_property
    def silences(self) -> list[Silence]:
        """The kinds of label that have stopped coming in the whole stream."""
        if self.whole is not None:
            return self.whole.silences
        if self.labelling.wait is None or self._lacks_dates:
            return []
        return silences_in(self.cohorts, self.awaited, self.wait, self.now)

    @cached_property
    def own_silences(self) -> list[Silence]:
        """The kinds of label that have stopped in this segment, while those of others go on."""
        if self.whole is None or self.labelling.wait is None or self._lacks_dates:
            return []
        tested = self.awaited.copy()
        tested[[silence.kind for silence in self.silences]] = False
        return silences_in(self.cohorts, tested, self.wait, self.horizon)

    @cached_property
    def gaps(self) -> list[Silence]:
        """The silences that have ended, and left their labels out."""
        if self.labelling.wait is None or self._lacks_dates:
            return []
        return gaps_in(self.cohorts, self.awaited, self.wait, self.now)

    @cached_property
    def why_off_pace(self) -> str:
        """The reason to give where labels are too far from their curves."""
        if not self.silences and come_in_batches(self.cohorts, self.awaited, self.wait, self.now):
            return BATCHED
        return CHANGED

    @cached_property
    def lags(self) -> Floats:
        """For each kind, about how far its labels are ahead of or behind their curve."""
        lags = np.zeros(self.cohorts.kinds) if self.lesson is None else self.lesson.lags.copy()
        for kind, since, *_ in self.silences if self.lesson else ():  # which is no delay to learn
            lags[kind] = max(lags[kind], self.horizon - since)
        return lags

    @cached_property
    def lost_kinds(self) -> Bools:
        """For each kind, whether its labels are too far from their curve to go by it."""
        return self.lags > _LARGE_LAG * self.wait

    @property
    def has_changed(self) -> bool:
        return bool(self.lost_kinds.any())

    @property
    def why_unknown(self) -> str | None:
        """Why `share` is not to be gone by, if it is not."""
        return self.why_off_pace if self.has_changed else self.why_unlearned

    @cached_property
    def odd_kinds(self) -> dict[Axes, Bools]:
        """For each way to group kinds of outcome, those whose delays are not their group's."""
        stretches = [~self.is_over, ~self.is_over | self._cohorts_within(_SPANS[0])]
        odd = evenness.odd_kinds(self.cohorts, stretches)
        if odd[evenness.ALL].any() and self.lesson is None:
            # The first labels of a slow kind are too few to set it apart within a smaller group.
            sizes = self.cohorts.outcomes[COUNT].sum(0)
            rare = odd[evenness.ALL] & (sizes < FEWEST_LABELS)
            odd = {axes: own | rare for axes, own in odd.items()}
        if self._lacks_dates and self.labelling.wait is not None:
            scarce = evenness.scarce_misses(self.cohorts, self.is_over)
            odd = {axes: own | scarce for axes, own in odd.items()}
        odd = {axes: own | self._strays_from_pace for axes, own in odd.items()}
        if self.whole is None or not self.whole.are_uneven or self.differs_from_whole:
            return odd
        return {axes: own | self.whole.odd_kinds[axes] for axes, own in odd.items()}

    @property
    def are_uneven(self) -> bool:
        return any(odd.any() for odd in self.odd_kinds.values())

    def kind_of(self, decision: Hashable, label: Hashable) -> int:
        """Return the number of a kind of outcome, given as two booleans or two classes."""
        if self.cohorts.is_pooled:
            return int(decision != label)
        names = self.labelling.names
        return names.index(decision) * len(names) + names.index(label)

    def share(self, kinds: Sequence[int], times: Ints) -> Floats:
        """Return the share of some kinds' weight that has come, for predictions at these times.

        The kinds mix as they did where they were learned.
        """
        assert self.lesson is not None
        curves = self.lesson.curves.weighted
        totals = curves.totals[kinds] + TINY
        shares: Floats = curves.at(self.horizon - times)[..., kinds] @ (totals / totals.sum())
        return shares

    @cached_property
    def _strays_from_pace(self) -> Bools:
        """By decision and label, the kinds that have left their curves while others go on.

        One that has slowed down may have no recent label, whose delay could show that.
        """
        cohorts, lost = self.cohorts, self.lost_kinds
        are_recent = cohorts.starts >= self.horizon - self.lags.max()
        others = cohorts.outcomes[COUNT, are_recent].sum(0).ravel() @ ~lost
        return (lost & bool(others >= FEWEST_LABELS)).reshape(cohorts.sides, -1)

    @cached_property
    def _lacks_dates(self) -> bool:
        dated, undated = (
            rows.sums[self.awaited[rows.kinds], COUNT].sum()
            for rows in (self.cohorts.dated, self.cohorts.undated)
        )
        return bool(undated > _FEW_UNDATED * dated) and not self._pools_assumed

    @property
    def _pools_assumed(self) -> bool:
        """Whether assumed labels cannot be told from those that only lack a date."""
        is_assuming = self.labelling.assumed is not None
        return is_assuming and self.cohorts.is_pooled and len(self.cohorts.dated.kinds) > 0

    @cached_property
    def _long_span(self) -> Bools:
        counts = self.cohorts.by_kind(self.cohorts.dated)[:, self.awaited].sum(1) * self.is_over
        is_needed = counts[::-1].cumsum()[::-1] - counts < _PLENTY
        taught: Bools = self._cohorts_within(_SPANS[0]) | (self.is_over & is_needed)
        return taught

    @cached_property
    def _delay_sums(self) -> list[DelaySums]:
        return evenness.delay_sums(self.cohorts, self._usual_delays)

    @cached_property
    def _usual_delays(self) -> Floats:
        return evenness.usual_delays(self.cohorts)

    @cached_property
    def differs_from_whole(self) -> bool:
        if (whole := self.whole) is None or not len(self.cohorts.dated.kinds):
            return False
        places = np.searchsorted(whole.cohorts.stops, self.cohorts.stops)
        places = places.clip(max=len(whole.cohorts) - 1)
        stretches = [~self.is_over, self._cohorts_within(_SPANS[0])]
        own_sums = evenness.delay_sums(self.cohorts, whole._usual_delays[places])
        for own, pooled in zip(own_sums, whole._delay_sums, strict=True):
            group = DelaySums(*(each[places] for each in pooled))
            if (evenness.differs(own, group, stretches) & self.awaited).any():
                return True
        return False

    def _cohorts_within(self, waits: float) -> Bools:
        """Those whose wait ended no more than so many waits before the last one's did."""
        ended = self.cohorts.stops[self.is_over].max(initial=NO_TIME)
        within: Bools = self.is_over & (self.cohorts.stops > ended - waits * self.wait)
        return within

    def _learned_from(self, taught: Bools, clear: float) -> Lesson | None:
        curves = DelayCurves(self.cohorts, taught, self.wait)
        if curves.sizes[self.awaited].sum() < FEWEST_LABELS:
            return None
        findings = check_pace(self.cohorts, curves, taught, self.horizon, self.awaited, clear)
        return Lesson(curves, taught, *findings)

    def _has_large_lag(self, lesson: Lesson) -> bool:
        return bool(lesson.lags.max() > _LARGE_LAG * self.wait)


def _horizon_of(timing: Timing, delays: Delays) -> int:
    """Return the latest time of an event, unless labels have paused for longer than they do."""
    if not timing.has_dates:
        return timing.latest
    if delays.period:  # the learned delays include half of it on average
        return timing.horizon + delays.period // 2
    arrivals = delays.cohorts.arrivals  # oldest first
    counts = arrivals.sums[::-1, COUNT].cumsum()
    if not len(counts):
        return timing.horizon
    place = min(int(np.searchsorted(counts, FEWEST_LABELS)), len(counts) - 1)
    gap = (timing.horizon - arrivals.times[-1 - place]) / max(counts[place], 1)
    return timing.horizon + int(min(max(timing.latest - timing.horizon, 0), _USUAL_GAPS * gap))
