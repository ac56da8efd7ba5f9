"""The commands. Each hands its flags to one function, and prints the result."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import streameval
from streameval.cli.flags import (
    MONITOR_FLAGS,
    REPLAY_FLAGS,
    SAVED_FLAGS,
    SERVE_FLAGS,
    Formats,
    with_flags,
)
from streameval.cli.signals import stopping_on_signals
from streameval.cli.terminal import INTERRUPTED, finish, plain_errors, progress_bar, tell
from streameval.errors import InputError, listed
from streameval.logs.fields import defaults_of, take
from streameval.monitor.spec import SERVE_DEFAULTS, WATCH_DEFAULTS, serve_spec, watch_spec
from streameval.pipeline.log_spec import LOG_GROUPS
from streameval.pipeline.outputs import Outputs
from streameval.pipeline.selection import ShowOptions
from streameval.replay import driver
from streameval.replay.saved import pool_saved
from streameval.replay.spec import ReplayOptions, replay_spec

_REPLAY_DEFAULTS = defaults_of(*LOG_GROUPS, ReplayOptions)
_SHOW_DEFAULTS = defaults_of(ShowOptions, Outputs)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"streameval {streameval.__version__} ({streameval.ENGINE} engine)")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            metavar="",
            callback=_print_version,
            is_eager=True,
            help="Show the version and engine.",
        ),
    ] = False,
) -> None:
    """Evaluate a classifier, from its logs or while it runs.

    The exit status is 0, 1 for a failed --require, or 2 for bad input.

    \b
    Examples:
      streameval replay log.csv --label outcome --score p
      streameval serve --wait 30d --alert 'recall < 0.8' --state state/
    """


@app.command()
@with_flags(
    _REPLAY_DEFAULTS, REPLAY_FLAGS, "label score positive threshold by every require format html"
)
def replay(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Files, globs, folders or URLs; - is standard input."),
    ],
    *,
    format: Formats,
    **flags: Any,
) -> None:
    """Evaluate logs of predictions: CSV, JSON Lines, Parquet and more.

    Columns with well-known names, such as label and score, need no flag.

    \b
    Examples:
      streameval replay log.csv --label outcome --positive fraud --score p
      streameval replay 'logs/*.parquet' --by country --every 1d --html a.html
      streameval replay scores.jsonl --labels-from labels.csv --id id --wait 30d
      streameval replay log.csv --require 'roc_auc >= 0.9' --format json
    """
    with plain_errors():
        with progress_bar() as progress:
            result = driver.replay(replay_spec(logs, **flags, progress=progress))
        finish(result, format)


@app.command()
@with_flags(
    WATCH_DEFAULTS, MONITOR_FLAGS, "label score labels_from id wait by window alert state port"
)
def watch(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A growing file, a folder, a glob, the URL of a database, kafka://BROKER/TOPIC, "
            "or - for standard input.",
        ),
    ],
    *,
    format: Formats,
    **flags: Any,
) -> None:
    """Follow a growing log, with live metrics, alerts and a dashboard.

    Ctrl-C or SIGTERM stops it, and prints the report.

    \b
    Examples:
      streameval watch log.csv --window 1h --alert 'recall < 0.8' --port 9100
      streameval watch scores.jsonl --labels-from labels.csv --id id --wait 30d
      streameval watch kafka://broker:9092/outcomes --state state/
    """
    with plain_errors(), stopping_on_signals() as is_stopping:
        from streameval.cli.live import showing  # the other commands start faster without these
        from streameval.monitor.watch.run import watch as run_watch

        spec = watch_spec(source=source, **flags)
        shown = partial(showing, spec=spec)
        warn = partial(tell, "warning")
        result = run_watch(spec, warn=warn, is_stopping=is_stopping, showing=shown)
        if result is None:
            raise typer.Exit(INTERRUPTED)
        finish(result, format)


@app.command()
@with_flags(SERVE_DEFAULTS, SERVE_FLAGS, "state wait by window alert positive threshold port")
def serve(
    config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Serve several models: a TOML table of flags for each.",
            rich_help_panel=SERVE_FLAGS["host"].panel,
        ),
    ] = None,
    *,
    format: Formats,
    **flags: Any,
) -> None:
    """Take predictions and labels over HTTP, with live metrics, alerts and a dashboard.

    Post them to /api/predictions and /api/labels. Ctrl-C or SIGTERM stops it.

    \b
    Examples:
      streameval serve --by country --wait 30d --window 7d --state state/
      streameval serve --config monitors.toml --port 8000
    """
    with plain_errors(), stopping_on_signals() as is_stopping:
        from streameval.cli import service  # the other commands start faster without it

        if config is None:
            finish(service.serve_one(serve_spec(**flags), is_stopping), format)
        else:
            service.serve_many(config, flags, format, is_stopping)


@app.command()
@with_flags(_SHOW_DEFAULTS, SAVED_FLAGS, "save require format html")
def merge(
    files: Annotated[
        list[str], typer.Argument(metavar="PATH", help="Saved evaluators, or monitors' states.")
    ],
    *,
    format: Formats,
    **flags: Any,
) -> None:
    """Pool saved evaluators or monitors, as if one had seen all their samples.

    \b
    Examples:
      streameval merge monday.seval tuesday.seval --save week.seval
      streameval merge state-a/ state-b/ --html report.html
    """
    with plain_errors():
        part, outputs = take(ShowOptions, flags), take(Outputs, flags)
        if any(Path(path).is_dir() for path in files):
            from streameval.monitor.pooling import pool_states  # the monitor is slow to import

            finish(pool_states(files, part, outputs), format)
        else:
            finish(pool_saved(files, part, outputs), format)


@app.command()
@with_flags(_SHOW_DEFAULTS, SAVED_FLAGS, "from_ to where require format html")
def show(
    file: Annotated[
        str, typer.Argument(metavar="PATH", help="A saved evaluator, or a monitor's state.")
    ],
    *,
    format: Formats,
    **flags: Any,
) -> None:
    """Report on a saved evaluator, or on a monitor, even while it runs.

    \b
    Examples:
      streameval show week.seval --require 'recall >= 0.8'
      streameval show state/ --from 2026-02 --to 2026-03 --where country=DE
    """
    merge([file], format=format, **flags)


@app.command()
def backup(
    state: Annotated[str, typer.Argument(metavar="STATE", help="A monitor's state.")],
    target: Annotated[str, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
) -> None:
    """Copy a monitor's state, even while it runs, and check the copy.

    \b
    Example:
      streameval backup state/ backups/monday/
    """
    with plain_errors():
        from streameval.monitor.store.backup import back_up  # the monitor is slow to import

        back_up(state, target)


@app.command()
def lookup(
    state: Annotated[str, typer.Argument(metavar="STATE", help="A monitor's state.")],
    id: Annotated[str, typer.Argument(metavar="ID", help="The parts of one are joined by |.")],
) -> None:
    """Print what a monitor holds of an id, as JSON, even while it runs.

    \b
    Example:
      streameval lookup state/ order-1234
    """
    with plain_errors():
        from streameval.monitor.lookup import look_up  # the monitor is slow to import

        if (found := look_up(state, id)) is None:
            raise InputError(f"the state in {state} does not hold that id")
        typer.echo(json.dumps(found, indent=2))


@app.command()
def forget(
    state: Annotated[str, typer.Argument(metavar="STATE", help="A stopped monitor's state.")],
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="An id. Repeat it for several.")
    ] = None,
    from_: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="The predictions from this time,")
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="TIME", help="and before this one.")] = None,
) -> None:
    """Take an id, or a range of predictions, out of every figure and file of a state.

    Their labels go with them. It works on ids that are still held.

    \b
    Examples:
      streameval forget state/ --id order-1234
      streameval forget state/ --from 2026-02-14 --to 2026-02-15
    """
    with plain_errors():
        from streameval.monitor.forgetting import forget_in  # the monitor is slow to import
        from streameval.monitor.lookup import keys_for

        asked: list[str | None] = [*dict.fromkeys(ids or ())] or [None]
        for id_ in ids or ():  # so that a bad one is refused before any is forgotten
            keys_for(id_)
        counts = {id_: forget_in(state, id_, from_, to) for id_ in asked}
        absent = [id_ for id_, count in counts.items() if id_ is not None and not count]
        if len(absent) < len(counts):
            typer.echo(f"forgotten: {sum(counts.values()):,}")
        if absent:
            which = "that id" if len(counts) == 1 else listed(absent)
            raise InputError(f"the state in {state} does not hold {which}")
