"""A watch that also takes requests, and several of them side by side."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from threading import Event, Thread

from streameval.accumulators.state import Dump
from streameval.errors import StateError, StreamEvalError
from streameval.monitor.core import Core
from streameval.monitor.service.caps import CappedIntake
from streameval.monitor.service.posts import Post, Posts
from streameval.monitor.spec import WatchSpec
from streameval.monitor.view import View
from streameval.monitor.watch.feed import FeedReader
from streameval.monitor.watch.loop import POLL_INTERVAL, Watch
from streameval.monitor.watch.run import watch
from streameval.pipeline.intake import Intake
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.selection import Moment
from streameval.pipeline.spec import Spec
from streameval.replay.result import ReplayResult


class Service(Watch):
    """It commits requests as they come, between the turns of its feeds."""

    _has_callers = True

    def __init__(
        self,
        spec: Spec,
        core: Core,
        feeds: Sequence[FeedReader],
        *,
        warn: Callable[[str], object],
        keep_rejected: KeepRejected,
    ) -> None:
        super().__init__(spec, core, feeds, warn=warn, keep_rejected=keep_rejected)

        def intake_with(keep: KeepRejected) -> Intake:
            intake = CappedIntake(spec, core.board, keep, nullcontext())
            intake.vocabulary = self._intake.vocabulary
            return intake

        self._woken = Event()
        self._posts = Posts(core, intake_with, self._woken, self._note_rejected)

    def submit(self, post: Post) -> None:
        self._posts.submit(post)

    def lookup(self, id: str) -> Dump | None:
        return self._core.lookup(id)

    def forget(self, id: str | None = None, *, from_: Moment = None, to: Moment = None) -> int:
        return self._core.forget(id, from_=from_, to=to)

    def run(self, is_stopping: Callable[[], bool]) -> None:
        try:
            super().run(is_stopping)
        finally:
            self._posts.stop(self._core.failure or "the monitor is stopping")

    def _take_a_batch(self, is_stopping: Callable[[], bool]) -> None:
        self._posts.linger()
        self._posts.commit()
        super()._take_a_batch(is_stopping)

    def _after_recount(self) -> None:
        super()._after_recount()
        self._posts.renew_intake()

    def _pause(self) -> None:
        end = time.monotonic() + POLL_INTERVAL
        while (left := end - time.monotonic()) > 0 and self._woken.wait(left):
            self._posts.linger()
            self._woken.clear()
            self._posts.commit()


def serve(
    spec: WatchSpec,
    *,
    warn: Callable[[str], object],
    is_stopping: Callable[[], bool],
    showing: Callable[[Service], AbstractContextManager[object]],
) -> ReplayResult:
    """`showing` is held while the service runs."""

    def shown(running: Watch) -> AbstractContextManager[object]:
        assert isinstance(running, Service)
        return showing(running)

    result = watch(spec, warn=warn, is_stopping=is_stopping, showing=shown, kind=Service)
    assert result is not None
    return result


class Model:
    """One service among several, in a thread of its own. Whatever stops it stops no other.

    Attributes
    ----------
    failure
        Why it has stopped, if it was not told to.
    has_started
        Set once it runs, or has failed.
    """

    def __init__(
        self, spec: WatchSpec, tell: Callable[[str, str], object], is_stopping: Callable[[], bool]
    ) -> None:
        self.failure: str | None = None
        self.result: ReplayResult | None = None
        self.has_started = Event()
        self._service: Service | None = None
        arguments = self._run, spec, tell, is_stopping
        self.thread = Thread(target=copy_context().run, args=arguments, daemon=True)

    def submit(self, post: Post) -> None:
        self._running().submit(post)

    def lookup(self, id: str) -> Dump | None:
        return self._running().lookup(id)

    def forget(self, id: str | None = None, *, from_: Moment = None, to: Moment = None) -> int:
        return self._running().forget(id, from_=from_, to=to)

    def view(self) -> AbstractContextManager[View]:
        return self._running().view()

    def check(self) -> None:
        self._running().check()

    def _running(self) -> Service:
        if self.failure is not None or self._service is None:
            raise StateError(self.failure or "the model is starting")
        return self._service

    def _run(
        self, spec: WatchSpec, tell: Callable[[str, str], object], is_stopping: Callable[[], bool]
    ) -> None:
        @contextmanager
        def showing(service: Service) -> Iterator[None]:
            self._service = service
            self.has_started.set()
            yield

        try:
            self.result = serve(
                spec,
                warn=lambda message: tell("warning", message),
                is_stopping=is_stopping,
                showing=showing,
            )
        except Exception as error:
            is_known = isinstance(error, StreamEvalError | OSError)
            self.failure = str(error) if is_known else f"the model stopped on {error!r}"
            tell("error", self.failure)
        finally:
            self.has_started.set()
