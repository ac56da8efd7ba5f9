"""Servers that are slow to start. Consecutive tests share one, and it stops after the last."""

from contextlib import ExitStack

_running = {}


def shared(fixture, start):
    """The value of the context manager `start()`, for the fixture of that name."""
    if fixture not in _running:
        stack = ExitStack()
        _running[fixture] = stack.enter_context(start()), stack
    return _running[fixture][0]


def stop(fixture):
    _running.pop(fixture)[1].close()


def stop_all_but(fixtures):
    for fixture in _running.keys() - set(fixtures):
        stop(fixture)
