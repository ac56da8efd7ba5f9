"""Run closers when a process ends in good order, including the two ways that skip `atexit`.

A child of `multiprocessing` ends with `os._exit`. And uvicorn, alone or as a worker of gunicorn,
finishes its requests, restores the signal's default action and raises the signal again. A handler
of ours could not catch that, since both servers replace whatever handlers they find. So
`signal.raise_signal` is wrapped, and runs the closers first when its signal will end the process.
"""

import atexit
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, wraps
from threading import Thread

_ENDINGS = {
    getattr(signal, name, None) for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK")
}
_LONGEST_CLOSE = 120.0  # seconds

_closers: list[Callable[[], None]] = []


def at_exit(closer: Callable[[], None]) -> Callable[[], None]:
    """Register a closer. It may be called more than once, and the last one registered is first."""
    _closers.append(closer)
    return atexit.register(closer)


def cover_all_exits() -> None:
    """Have the closers of this process run without `atexit` too, now that it holds events."""
    _cover_signals()
    _cover_multiprocessing(os.getpid())


def _run_closers() -> None:
    with ExitStack() as stack:
        for closer in _closers:
            stack.callback(closer)


@cache
def _cover_signals() -> None:
    usual = signal.raise_signal

    @wraps(usual)
    def raise_signal(number: int, /) -> None:
        try:
            if number in _ENDINGS and signal.getsignal(number) == signal.SIG_DFL:
                # The caller may be a signal handler, which has interrupted the holder of a lock.
                closing = Thread(target=_run_closers, name="streameval-exit", daemon=True)
                closing.start()
                closing.join(_LONGEST_CLOSE)
        finally:
            usual(number)

    signal.raise_signal = raise_signal


@cache
def _cover_multiprocessing(process: int) -> None:
    util = sys.modules.get("multiprocessing.util")
    if util and util.process.parent_process():
        util.Finalize(None, _run_closers, exitpriority=0)
