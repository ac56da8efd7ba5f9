"""Run jobs ahead of the thread that needs their results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread, current_thread
from typing import Generic, TypeVar
from weakref import finalize

T = TypeVar("T")


class ReadAhead(Generic[T]):
    """Threads that run jobs, whose results are taken in the order in which they were started.

    A job has its starter's context, so its messages name options in the same way. The threads are
    daemons, unlike an executor's: a job that waits on a pipe or a database cannot hold up the exit.
    """

    def __init__(self, name: str, threads: int = 1) -> None:
        self._name, self._max_threads = f"streameval-{name}", threads
        self._threads: list[Thread] = []
        self._jobs = SimpleQueue[tuple[Callable[[], T], Future[T]] | None]()
        self._results = deque[Future[T]]()

    def __len__(self) -> int:
        """The number of jobs whose results have yet to be taken."""
        return len(self._results)

    def start(self, job: Callable[[], T]) -> None:
        self._results.append(result := Future[T]())
        self._jobs.put((partial(copy_context().run, job), result))
        if len(self._threads) < self._max_threads:
            (thread := Thread(target=self._work, name=self._name, daemon=True)).start()
            self._threads.append(thread)

    def is_ready(self, patience: float = 0) -> bool:
        """Whether the next result is there, or comes within so many seconds."""
        return bool(self._results and wait([self._results[0]], patience).done)

    def take(self) -> T:
        """Wait for the next result. It raises what the job raised."""
        return self._results.popleft().result()

    def cancel(self) -> None:
        """Drop all results, and the jobs that have not begun."""
        while self._results:
            self._results.pop().cancel()

    def close(self) -> None:
        """Let the threads end once they have run the jobs that are left."""
        for _ in self._threads:
            self._jobs.put(None)

    def stop(self) -> None:
        """Cancel what has not begun, and wait for the threads to end."""
        self.cancel()
        self.close()
        for thread in self._threads:
            if thread is not current_thread():  # which may be collecting an abandoned generator
                thread.join()

    def _work(self) -> None:
        while started := self._jobs.get():
            job, result = started
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(job())
                except BaseException as error:
                    result.set_exception(error)
            del started, job, result  # which may hold much memory


def run_in_order(
    name: str, jobs: Iterable[Callable[[], T] | None], *, threads: int = 1, ahead: int = 1
) -> Generator[T]:
    """Yield each job's result, while up to `ahead` later jobs run and the next one is made.

    None among the jobs says that the next will be long in coming, so all results are given first.
    An error in making a job also waits for the results before it, and so for their errors.
    """
    pending = iter(jobs)
    fault = None
    running = ReadAhead[T](name, threads)
    stop = finalize(running, running.stop)  # at the exit too, if this generator is abandoned
    try:
        while True:
            try:
                job = next(pending)
            except StopIteration:
                break
            except Exception as error:
                fault = error
                break
            if job is not None:
                running.start(job)
            kept = 0 if job is None else ahead
            del job
            while len(running) > kept:
                yield running.take()
        while running:
            yield running.take()
    finally:
        stop()
    if fault:
        raise fault


@contextmanager
def alongside(name: str, job: Callable[[], object]) -> Iterator[None]:
    """Run a job during the block, whose end waits for it and raises its error."""
    running = ReadAhead[object](name)
    running.start(job)
    try:
        yield
        running.take()
    finally:
        running.stop()
