"""The options of a watch that are about its queries."""

from dataclasses import dataclass

from streameval.accumulators.checks import SECOND
from streameval.errors import InputError, option
from streameval.evaluators.windows import microseconds
from streameval.monitor.spec import WatchOptions
from streameval.pipeline.spec import Feed


@dataclass(frozen=True)
class SqlSettings:
    """The options of one feed. `poll` is in seconds, and `prefix` comes before their names."""

    query: str | None = None
    cursor: str | None = None
    lag: str | None = None
    poll: float = 1.0
    prefix: str = ""


def sql_settings(options: WatchOptions) -> dict[Feed, SqlSettings]:
    if options.labels_cursor is not None and options.labels_from is None:
        raise InputError(f"{option('labels_cursor')} needs {option('labels_from')}")
    for name, value in (("cursor_lag", options.cursor_lag), ("poll", options.poll)):
        if value is not None and options.cursor is options.labels_cursor is None:
            raise InputError(
                f"{option(name)} needs {option('cursor')} or {option('labels_cursor')}"
            )
    poll = SqlSettings.poll
    if options.poll is not None:
        poll = microseconds(options.poll, option("poll")) / SECOND
    lag = options.cursor_lag
    return {
        "predictions": SqlSettings(options.query, options.cursor, lag, poll),
        "labels": SqlSettings(options.labels_query, options.labels_cursor, lag, poll, "labels_"),
    }
