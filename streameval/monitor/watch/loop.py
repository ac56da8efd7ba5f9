"""Follow logs into a monitor."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from threading import Event

from streameval.accumulators.checks import SECOND
from streameval.errors import InputError, StateError, listed, option
from streameval.logs import Rejection
from streameval.logs.fields import texts
from streameval.monitor.admission import admit_batch
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.core import Core
from streameval.monitor.view import View
from streameval.monitor.watch.bad_rows import BadRows
from streameval.monitor.watch.feed import FeedReader, PlacedDelivery
from streameval.monitor.watch.recovery import Recovery
from streameval.pipeline.cautions import of_board
from streameval.pipeline.intake import Intake
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.spec import Spec
from streameval.reports.cautions import Cautions
from streameval.threads import alongside

POLL_INTERVAL = 0.2  # seconds

_ROWS = {"predictions": "rows_of_predictions", "labels": "rows_of_labels"}
_TOLD_REJECTIONS = 5
_REMEMBERED_WARNINGS = 1000


class Watch:
    """`run` is the one writer. Any thread may look on."""

    _has_callers = False  # who may send events at any time, besides the feeds

    def __init__(
        self,
        spec: Spec,
        core: Core,
        feeds: Sequence[FeedReader],
        *,
        warn: Callable[[str], object],
        keep_rejected: KeepRejected,
    ) -> None:
        self._core, self._feeds, self._once = core, feeds, core.state.pace == "replay"
        self._tell, self._keep_rejected = warn, keep_rejected
        self._spec = spec
        self._cautioned: set[str] = set()
        self._take_up_board()
        self._warned: set[str] = set()
        self._rejections = 0
        self._recovery = Recovery(core, feeds, self.warn)
        self.is_catching_up = True
        self.name = next((feed.source.name for feed in feeds), "")

    def run(self, is_stopping: Callable[[], bool]) -> None:
        """Until told, until every source has ended, or with `once` until they are caught up."""
        while not is_stopping():
            now = self._core.wall()
            self._take_a_batch(is_stopping)
            self._recover()
            # No wait ends while its label may be among the unread.
            self.is_catching_up = any(feed.is_behind or feed.is_delayed for feed in self._feeds)
            if any(feed.is_behind for feed in self._feeds):
                continue
            waiting = [feed for feed in self._feeds if feed.may_block]
            if self._once and not waiting and (failures := self._failures()):
                raise InputError("; ".join(failures))
            # After a restart, whatever writes to a pipe needs a moment to send its backlog.
            pipes = [feed.source for feed in waiting if feed.is_pipe]
            is_early = now < self._core.resumes_until and any(p.plan is None for p in pipes)
            if not (self.is_catching_up or is_early or (self._once and waiting)):
                staleness = max((feed.source.staleness for feed in self._feeds), default=0)
                patient = bool(pipes) or self._has_callers
                self._core.settle(now - round(staleness * SECOND), patient=patient)
                if not self._once:
                    self._warn_of_cautions()
            has_ended = all(f.source.has_ended for f in self._feeds) and not self._has_callers
            if not waiting if self._once else has_ended:
                break
            self._pause()
        self._drain_pipes()
        self._review(is_whole=self._once and not is_stopping())

    def check(self) -> None:
        self._core.check()
        if failures := self._failures():
            raise StateError("; ".join(failures))

    def told(self, cautions: Cautions) -> set[str]:
        """The warnings so far, and those of the `cautions` that were given with earlier figures."""
        return self._warned | {cautions[kind] for kind in self._cautioned & cautions.keys()}

    def warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < _REMEMBERED_WARNINGS:
            self._warned.add(message)
            self._tell(message)

    @contextmanager
    def view(self) -> Iterator[View]:
        sources = {f.name: {"name": f.source.name, **asdict(f.status)} for f in self._feeds}
        outages = [f"Outage: {failure}" for failure in self._failures()]
        logs = [(f.settings, f.source.plan.columns) for f in self._feeds if f.source.plan]
        with self._core.view() as view:
            yield replace(
                view, sources=sources, outages=outages, reading=self._intake.describe(logs)
            )

    def _take_up_board(self) -> None:
        core, is_live = self._core, not self._once
        self._intake = Intake(
            self._spec,
            core.board.encoder,
            self._judge_rejected,
            is_live=is_live,
            skips_unasked=not core.spec.reads_past_bad_rows,
        )
        self._bad_rows = BadRows(core)
        self._is_resumed, self._checked_events = bool(core.board.counts["accepted"]), 0

    def _after_recount(self) -> None:
        """Let go of all that belongs to the board that was dropped."""
        self._take_up_board()

    def _failures(self) -> list[str]:
        statuses = [feed.status for feed in self._feeds]
        return [str(status.detail) for status in statuses if status.is_failing]

    def _pause(self) -> None:
        time.sleep(POLL_INTERVAL / 10 if self._once else POLL_INTERVAL)

    @property
    def _batch_size(self) -> int:
        """A backlog in files goes in fewer commits, since a kill loses none of it.

        Each commit visits every block and pane that its labels fall in, however few they are.
        """
        has_only_files = not self._has_callers and all(f.source.reads_ahead for f in self._feeds)
        return self._core.batch_size * (2 if has_only_files else 1)

    def _take_a_batch(self, is_stopping: Callable[[], bool]) -> None:
        """Read from the feed that is furthest back, so that few ids have to wait."""
        arrivals, size = Arrivals(can_be_read_again=True), self._batch_size
        for feed in self._feeds:
            feed.is_behind = feed.can_read
        try:
            while not is_stopping() and arrivals.size < size:
                if not (behind := [feed for feed in self._feeds if feed.is_behind]):
                    break
                self._read(min(behind, key=lambda feed: feed.latest), arrivals)
        finally:  # a fault in one source must not lose what a pipe has given
            is_full = arrivals.size >= self._core.batch_size
            with self._reading_ahead() if is_full else nullcontext():
                self._core.take(arrivals, more=self._is_more_coming(arrivals), hurried=is_full)

    @contextmanager
    def _reading_ahead(self) -> Iterator[None]:
        """Parsing and committing both let go of the interpreter, so a second core can help."""
        is_over, rows = Event(), self._batch_size

        def read() -> None:
            feeds = [feed for feed in self._feeds if feed.is_behind]
            while feeds and not is_over.is_set():
                feeds = [feed for feed in feeds if feed.read_ahead(rows)]

        with alongside("files", read):
            try:
                yield
            finally:
                is_over.set()

    def _is_more_coming(self, arrivals: Arrivals) -> bool:
        """An export comes at its writer's pace, so a pause has to tell where it ends."""
        if any(feed.is_behind for feed in self._feeds):
            return True
        is_open = self._has_callers or any(
            arrivals.events[feed.name] or (feed.may_block and feed.is_pipe)
            for feed in self._feeds[-1:]  # that of the labels
        )
        return is_open and self._core.outcomes.may_grow

    def _recover(self) -> None:
        """Deal with the faults at which feeds wait, once all that came before is committed."""
        if self._recovery.recount(self._bad_rows.cause_for_recount or self._core.cause_for_recount):
            self._after_recount()
        for feed, delivered in self._recovery.allowed_faults():
            arrivals = Arrivals(can_be_read_again=True)
            with self._recovery.stopping_at_errors(feed):
                self._count(feed, delivered, arrivals)
            self._core.take(arrivals, more=True)
        if not self._once:
            self._recovery.retry()

    def _warn_of_cautions(self) -> None:
        """Each kind is told once. It looks again after a tenth more events."""
        board = self._core.board
        if (events := board.counts.total()) <= self._checked_events * 1.1:
            return
        self._checked_events = events
        with self._core.lock:
            self._core.catch_up()
            cautions = of_board(board, board.total)
        for kind, words in cautions.items():
            if kind not in self._cautioned:
                self._cautioned.add(kind)
                self.warn(words)

    def _drain_pipes(self) -> None:
        arrivals = Arrivals()
        for feed in self._feeds:
            if feed.is_pipe:
                feed.source.stop()
                feed.is_behind = True
                while feed.is_behind:
                    self._read(feed, arrivals)
        self._core.take(arrivals)

    def _read(self, feed: FeedReader, arrivals: Arrivals) -> None:
        if not feed.is_open:
            self._recovery.open(feed)
        with self._recovery.stopping_at_errors(feed):
            delivered = feed.read()
            if delivered.delivery.faults:
                feed.fault, feed.is_behind = delivered, False
            else:
                self._count(feed, delivered, arrivals)

    def _count(self, feed: FeedReader, delivered: PlacedDelivery, arrivals: Arrivals) -> None:
        """Add a delivery to the next commit. If this raises, none of it has been added."""
        delivery, position = delivered.delivery, delivered.position
        feed.is_behind = delivery.is_behind
        with self._bad_rows.judging(feed.name, delivery, arrivals.positions):
            self._admit(feed, delivered, arrivals)
        if delivered.rows or not (feed.is_behind or feed.source.is_delayed):
            feed.outage = None
        if delivered.rows and feed.is_pipe:
            arrivals.can_be_read_again = False
        arrivals.gaps += [
            *delivery.losses,
            *(f"{n} could not be read" for n in delivery.unreadable),
        ]
        positions = self._core.state.positions | arrivals.positions
        if feed.is_at_position and position != positions.get(feed.name):
            arrivals.positions[feed.name] = position
            if (ledger := feed.source.ledger) is not None:
                ledger.confirm()
                arrivals.ledgers.add(ledger)
        for gap in delivery.faults:
            self._tell(gap)
        for message in delivery.warnings:
            self.warn(message)

    def _admit(self, feed: FeedReader, delivered: PlacedDelivery, arrivals: Arrivals) -> None:
        delivery, plan, _, digested = delivered
        counts = Counter[str]()  # kept apart until the rows have passed
        if (batch := delivery.batch) is None:
            self._intake.reject(delivery.rejected, feed.name, arrivals.counts)
            self._note_rows(feed, len(delivery.rejected), arrivals)
            return
        rejected = sorted([*delivery.rejected, *batch.rejected], key=lambda row: row.line)
        batch = replace(batch, rejected=rejected)
        if feed.settings.in_order:
            key = _ROWS[feed.name]
            batch = batch.numbered(self._core.board.counts[key] + arrivals.counts[key] + 1)
        task = self._core.board.task
        has_lists = task.name == "multilabel" and plan and plan.lists
        if has_lists and batch.classes != (labels := texts(task.classes)):
            raise InputError(f"{batch.file}: the lists are no longer of {listed(labels)}")
        events = admit_batch(self._core, self._intake, batch, feed.name, counts, digested)
        if len(events):
            feed.latest = math.inf if events.latest is None else events.latest
        if len(events) and feed.name == "predictions" and batch.times is None:
            self._recovery.note_undated_rows(arrivals.positions)
        arrivals.counts.update(counts)
        self._note_rows(feed, len(batch) + len(rejected), arrivals)
        arrivals.events[feed.name].append(events)
        delivery.warnings += batch.warnings

    def _note_rows(self, feed: FeedReader, rows: int, arrivals: Arrivals) -> None:
        """Rows that meet by their order are numbered by a count that commits with them."""
        if feed.settings.in_order:
            arrivals.counts[_ROWS[feed.name]] += rows

    def _judge_rejected(self, rejected: Sequence[Rejection]) -> None:
        """The intake calls this once it knows a batch's bad rows, and before it encodes any."""
        self._bad_rows.check(rejected)
        self._note_rejected(rejected)

    def _note_rejected(self, rejected: Sequence[Rejection]) -> None:
        self._keep_rejected(rejected)
        for rejection in rejected[: max(_TOLD_REJECTIONS - self._rejections, 0)]:
            self._tell(f"skipped a bad row: {rejection}")
        self._rejections += len(rejected)
        if self._rejections > _TOLD_REJECTIONS:
            self.warn(f"further bad rows are only counted; {option('rejects')} keeps them all")

    def _review(self, *, is_whole: bool) -> None:
        """Only a run that has seen the whole log can be sure that `positive` is misspelled."""
        if is_whole and self._core.spec.state is None:
            predictions, labels = (self._core.board.counts[key] for key in _ROWS.values())
            self._intake.check_lengths(predictions, labels)
        try:
            warnings = self._intake.vocabulary.review()
        except InputError as error:
            if self._once and not self._is_resumed:
                raise
            warnings = [str(error)]
        statuses = (feed.source.status for feed in self._feeds)
        warnings += [str(status.detail) for status in statuses if status.state == "missing"]
        self._core.catch_up()
        doubts = self._intake.doubts(self._core.board)
        for message in (*warnings, *doubts):
            self.warn(message)
