"""What a watch does when a source's rows have changed, are lost or cannot be read.

1. A feed whose source delivers a fault waits at it. Nothing of that delivery is committed.
2. If counted rows have changed, and the sources still hold all the rest, one commit empties the
   counts and rewinds every source. With `discard`, that is done whatever they lack.
3. Otherwise, with `allow_gaps`, the fault is listed as a gap and the feed reads on.
4. Otherwise the feed stops as an outage. Files are tried again from the last commit, in case
   someone mends them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from streameval.accumulators.checks import SECOND
from streameval.accumulators.state import Dump
from streameval.errors import InputError, listed, option
from streameval.monitor.core import Core
from streameval.monitor.sources import Delivery
from streameval.monitor.spec import DEFAULT_EVERY, WatchSpec
from streameval.monitor.store.digests import Digested
from streameval.monitor.watch.bad_rows import TooManyBadRowsError
from streameval.monitor.watch.feed import FeedReader, PlacedDelivery

_NEARLY_ALL = 0.95
_UNDATED = "undated"  # among the positions: when the first prediction without a time arrived


class Recovery:
    """Its methods are for the core's writer, between commits."""

    def __init__(
        self, core: Core, feeds: Sequence[FeedReader], warn: Callable[[str], object]
    ) -> None:
        assert isinstance(core.spec, WatchSpec)
        self._core, self._feeds, self._warn = core, feeds, warn
        self._once, self._in_order = core.spec.options.once, core.spec.reading.in_order
        self._allows_gaps = core.spec.options.allow_gaps and not self._in_order
        # A flag that is left in a service's command must not wipe it months later.
        self._may_discard = core.spec.discard
        self._is_starting = True
        counting = core.spec.counting
        has_own_periods = core.spec.prints_periods or counting.every != DEFAULT_EVERY
        self._goes_by_time = bool(counting.windows or counting.wait or has_own_periods)
        for feed in feeds:
            self._attach(feed)

    def open(self, feed: FeedReader) -> None:
        feed.open(self._core.state.positions.get(feed.name))

    def note_undated_rows(self, positions: Dump) -> None:
        """Add to the `positions` of a commit that it has predictions without a time."""
        if _UNDATED not in self._core.state.positions:
            positions.setdefault(_UNDATED, {"since": self._core.wall()})

    def recount(self, wish: str | None) -> bool:
        """Count afresh if a fault calls for it and it loses nothing. Returns whether it did.

        A `wish` is a further cause, which holds only at the start and stops no feed.
        """
        faults = [feed.fault.delivery for feed in self._feeds if feed.fault is not None]
        losses = [cause for each in faults for cause in each.losses]
        if losses and self._may_discard:
            self._start_afresh(losses[0], {})
            return True
        if not self._is_surveyed():
            return False
        causes = [each.changed for each in faults if each.changed]
        causes += filter(None, (feed.source.recount_wish for feed in self._feeds))
        if self._is_starting and wish and self._obstacle() is None and self._can_read_again():
            causes.append(wish)
        was_starting, self._is_starting, self._may_discard = self._is_starting, False, False
        if causes and self._obstacle() is None:
            self._start_afresh(causes[0], {_UNDATED: self._core.state.positions.get(_UNDATED)})
            return True
        if was_starting and (misread_by := self._core.state.misread_by):
            self._warn(
                f"the sources cannot all be read again with the new {listed(misread_by)}, so "
                "earlier rows stay as they were counted; a new state would leave them out"
            )
            if self._obstacle() is None:  # which may be gone by the next start
                misread_by.clear()
        return False

    def allowed_faults(self) -> Iterator[tuple[FeedReader, PlacedDelivery]]:
        """Yield the faulty deliveries that are to count all the same, and stop at the others."""
        is_surveyed, obstacle = self._is_surveyed(), None
        if is_surveyed and any(feed.fault for feed in self._feeds):
            obstacle = self._obstacle()
        for feed in self._feeds:
            if (fault := feed.fault) is None or (fault.delivery.changed and not is_surveyed):
                continue
            if self._allows_gaps:
                feed.fault = None
                yield feed, fault
                feed.is_behind = feed.can_read
            else:
                self._stop(feed, self._explain(fault.delivery, obstacle))

    @contextmanager
    def stopping_at_errors(self, feed: FeedReader) -> Iterator[None]:
        """Make an outage of input that may be mended. At the start, the options are at fault."""
        try:
            yield
        except TooManyBadRowsError as error:
            if feed.is_pipe:  # it cannot be tried again, and its writer would wait for ever
                raise
            self._stop(feed, str(error))
        except InputError as error:
            if self._is_starting or not feed.source.is_retried or feed.settings.on_error == "stop":
                raise
            self._stop(feed, f"{error}; the reading goes on once that is mended")

    def retry(self) -> None:
        for feed in self._feeds:
            if feed.is_due_for_retry:
                feed.renew()
                self._attach(feed)

    def _stop(self, feed: FeedReader, outage: str) -> None:
        if not self._once and feed.outage is None:  # `once` ends with it as its error
            self._warn(outage)
        feed.stop(outage)

    def _attach(self, feed: FeedReader) -> None:
        if feed.source.ledger is not None:
            feed.source.ledger.attach(self._core.database, self._core.lock, feed.name)
        if self._core.board.spec.wait is not None:
            feed.source.grace = self._core.board.spec.grace_length / SECOND
            if feed.name == "predictions":
                feed.source.holds = lambda ids: self._core.holds(Digested.of(ids))

    def _is_surveyed(self) -> bool:
        """Whether every source has had its turn to find out what it still holds."""
        return not any(
            feed.is_behind or (feed.may_block and not feed.status.is_failing)
            for feed in self._feeds
            if feed.can_read and not feed.is_pipe
        )

    def _can_read_again(self) -> bool:
        """Whether the present options read the files. Other columns must keep the labels too."""
        labels = [feed.labels_on_trial() for feed in self._feeds if feed.source.is_retried]
        if None in labels or set(self._core.state.misread_by) <= {"missing"}:
            return None not in labels
        counts = self._core.board.counts
        least = _NEARLY_ALL * (counts["labelled"] - counts["assumed"])
        return len(labels) == len(self._feeds) and sum(filter(None, labels)) >= least

    def _obstacle(self) -> str | None:
        """Why a recount would lose something."""
        if why := self._core.why_no_recount or self._only_the_state_knows():
            return why
        for feed in self._feeds:
            if feed.fault is not None and feed.fault.delivery.gaps:
                return feed.fault.delivery.gaps[0]
            if not feed.is_pipe and (why := feed.source.lacks):
                return why
            if feed.is_stopped or (feed.can_read and feed.source.status.is_failing):
                return f"{feed.source.name} cannot be read to its end"
        return None

    def _only_the_state_knows(self) -> str | None:
        """What the figures rest on that no source holds."""
        board = self._core.board
        undated, wall = self._core.state.positions.get(_UNDATED), self._core.wall()
        if undated and self._goes_by_time and wall - undated["since"] > self._core.spec.skew:
            return f"rows without {option('time')} were dated on arrival, and would pass for new"
        for era in board.eras:
            has_decided = era.threshold is not None and "prediction" not in board.spec.columns
            if era.stop and (has_decided or era.challenger_threshold is not None):
                return "an earlier threshold decided some rows"
        return None

    def _start_afresh(self, cause: str, kept: Dump) -> None:
        """The `kept` positions are stored together with the sources' origins."""
        feeds = [feed for feed in self._feeds if not feed.is_pipe]
        origins = kept | {feed.name: feed.source.origin for feed in feeds if feed.is_open}
        for feed in feeds:
            feed.renew()
            feed.outage = None
        self._core.start_afresh(cause, {name: at for name, at in origins.items() if at is not None})
        for feed in feeds:
            self._attach(feed)
        self._is_starting = self._may_discard = False
        self._warn(f"{cause}, so everything is counted afresh")

    def _explain(self, delivery: Delivery, obstacle: str | None) -> str:
        """The cause of an outage, and its remedies."""
        cause, remedies = delivery.faults[0], ["restore those rows"]
        if delivery.changed:
            cause += f", and the sources cannot be counted afresh, since {obstacle}"
        is_loss = bool(delivery.losses)
        if not is_loss:
            remedies = ["mend or remove it"]
        if self._in_order:
            cause += f"; under {option('in_order', True)} later rows would meet the wrong ones"
        else:
            remedies.append(f"start with {option('allow_gaps', True)} to carry on as it is")
        if is_loss:
            remedies.append(
                f"start once with {option('discard', True)} to drop the counts "
                "and count what is there now"
            )
        return f"{cause}; {', or '.join(remedies)}"
