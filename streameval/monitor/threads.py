"""Work for a second core, beside work that lets go of the interpreter."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context


@contextmanager
def alongside(work: Callable[[], object]) -> Iterator[None]:
    """The end of the block waits for the work, and raises its error."""
    with ThreadPoolExecutor(1, "streameval") as pool:
        running = pool.submit(copy_context().run, work)
        yield
    running.result()
