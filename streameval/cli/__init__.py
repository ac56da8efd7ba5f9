"""Flags in, report out."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typer import Typer

# Their neighbours can be repeated to add values. Taking just the last would give wrong figures.
_ONE_VALUE = ("--positive", "--baseline", "--reference")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the ``streameval`` command, and return its exit status."""
    given = [each.partition("=")[0] for each in (sys.argv if arguments is None else arguments)]
    if flag := next((flag for flag in _ONE_VALUE if given.count(flag) > 1), None):
        print(f"error: {flag} takes one value, and was given more than once", file=sys.stderr)
        return 2
    try:
        (_lean_app() if arguments is None else _app())(arguments, prog_name="streameval")
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _app() -> "Typer":
    from streameval.cli.commands import app  # here, so that an early Ctrl-C is quiet too

    return app


def _lean_app() -> "Typer":
    """For a process that is ours. Collections and idle commands would slow a short run by much."""
    gc.disable()
    app = _app()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    atexit.register(gc.freeze)
    named = [
        c for c in app.registered_commands if [getattr(c.callback, "__name__", "")] == sys.argv[1:2]
    ]
    app.registered_commands = named or app.registered_commands
    return app
