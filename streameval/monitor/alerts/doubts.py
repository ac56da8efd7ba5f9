"""What the board knows that bears on an alarm: cautions, bursts, and the delays of labels.

To read it, the board must be brought up to date, which takes long beside a small commit. So alarms
go by what was last read, and have it read again before they change their state.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from streameval.accumulators.checks import Assumed
from streameval.monitor.alerts.alarms import Status
from streameval.monitor.alerts.coverage import StretchCoverage
from streameval.monitor.alerts.kinds import ExpectedShares
from streameval.monitor.alerts.lateness import Expectation
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.status import FIRING
from streameval.monitor.state import MonitorState
from streameval.pipeline.board import Board
from streameval.pipeline.board.states import OffScale
from streameval.pipeline.cautions import of_board
from streameval.pipeline.dependence import design_effect
from streameval.pipeline.rules import Rule
from streameval.pipeline.silent import SILENT, spoils_alert
from streameval.reports.withholding import figures_of, why_withheld

REST = 20
"""Times as long as a reading of the board took, before the next one that can be put off."""

# Alarms take no sample that lacks a threshold, allow for delays, start again with `missing`, and
# have their own segments.
_NOT_OF_ALL = {"threshold", "uneven", "unassumed", "segments"}
_OF_SELECTION = {"selective", "one_sided", "only_misses"}
_LONGEST_REST = 30.0  # seconds
_TELLING = 1000  # outcomes, among which bursts show clearly
_STALE, _VERY_STALE = 1 / 500, 1 / 30  # of the wait


class Doubts:
    """`catch_up` brings the board of the `state` up to date."""

    def __init__(self, state: MonitorState, catch_up: Callable[[], None]) -> None:
        self._state, self._catch_up = state, catch_up
        self._read: object = None  # the board's counts then
        self._rests_until = 0.0
        self._shares: dict[tuple[str, int | None], tuple[ExpectedShares | None, int]] = {}
        self._reached: dict[str, int] = {}  # the latest time in each feed then

    @property
    def board(self) -> Board:
        return self._state.board

    @property
    def lacks_threshold(self) -> bool:
        """Whether the default threshold decides scores outside [0, 1]."""
        task = self.board.task
        thresholds = task.threshold if isinstance(task.threshold, list) else [task.threshold]
        is_assumed = any(isinstance(each, Assumed) for each in thresholds)
        return is_assumed and OffScale.name in self.board.started and "threshold" not in task.trust

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    @property
    def is_stale(self) -> bool:
        """Whether a feed has got so far since the board was read that it is time to again."""
        steps = (date - self._reached.get(feed, 0) for feed, date in self._state.latest.items())
        passed, wait = max(steps, default=0), self.board.spec.wait_length or 0
        if self.is_resting:
            return 0 < _VERY_STALE * wait < passed
        return passed > _STALE * wait

    def rest(self, spent: float) -> None:
        """Note that readings which changed nothing have taken so many seconds."""
        now = time.monotonic()
        self._rests_until = min(max(self._rests_until, now) + REST * spent, now + _LONGEST_REST)

    def read(self) -> None:
        """Take in what the board knows now."""
        counts, now = self.board.counts, self._state.clock.now
        if self._read == (counts, now):
            return
        self._catch_up()
        self._read, self._shares = (counts.copy(), now), {}
        self._reached = self._state.latest.copy()
        self.__dict__.pop("_cautions", None)

    def expectation(
        self, rule: AlertRule, segment: int | None, *, assumes: bool
    ) -> Expectation | None:
        """Return what gives the shares of a rule's labels, or None if they are a fair sample."""
        if self._read is None:
            self.read()
        if (known := (str(rule), segment)) not in self._shares:
            start, delays = time.monotonic(), self.board.delays(segment)
            found = ExpectedShares(rule, self.board.task, delays, assumes=assumes)
            self._shares[known] = found if found.are_needed else None, self._latest_label
            self.rest(time.monotonic() - start)
        shares, learned = self._shares[known]
        if shares is None:
            return None
        now, latest = self._state.clock.now, self._reached.get("predictions", 0)
        final_before = shares.final_before(
            now, latest, knows_all=self.board.timing.first_place <= 0
        )
        return partial(shares.of, ageing=self._latest_label - learned, final_before=final_before)

    def holds_back(
        self,
        rule: AlertRule,
        segments: Sequence[int] | None,
        change: Status,
        frontier: complex,
        *,
        is_fair: bool,
    ) -> bool:
        """Whether a caution withholds the figure on which an alarm would change.

        `frontier` is the latest key with an outcome. `is_fair` says that the alarm takes the labels
        at hand for a fair sample.
        """
        kinds = self._cautions - _NOT_OF_ALL
        if rule.is_of_ranks:
            kinds |= self._cautions & {"uneven"}
        if self.lacks_threshold:
            kinds.add("threshold")
        index = self.board.encoder.segments
        if "segments" in self._cautions and any(map(index.is_misspelled, segments or ())):
            kinds.add("segments")
        # Which labels have come is judged among the predictions that the change rests on.
        own = segments[0] if segments and len(segments) == 1 else None
        cohorts = self.board.delays(own).cohorts
        end = change.end if change.state == FIRING else frontier
        if SILENT in kinds and not spoils_alert(self.board, segments, change.start.real, end.real):
            kinds.remove(SILENT)
        coverage = StretchCoverage(cohorts, change.start.real, end.real)
        if coverage.is_complete:
            kinds -= _OF_SELECTION
        elif (
            is_fair and "selective" not in {*kinds, *self.board.task.trust} and coverage.is_lopsided
        ):
            kinds |= {"selective"} if change.state == FIRING else _OF_SELECTION
        figures = figures_of(rule.test.metric, is_of_classes=rule.test.subject is not None)
        return why_withheld(kinds, figures) is not None

    def effect(self, rule: Rule, segments: Sequence[int] | None, outcomes: float) -> float:
        """Return the design effect, on the high side. Among few outcomes, a hint of it counts."""
        if outcomes >= _TELLING and design_effect(self.board, rule.metric, segments) == 1:
            return 1.0
        return design_effect(self.board, rule.metric, segments, careful=True)

    @property
    def _latest_label(self) -> int:
        return self._state.latest.get("labels", 0)

    @cached_property
    def _cautions(self) -> set[str]:
        return set(of_board(self.board, self.board.total))
