"""Each flag's declaration. A command has the flags whose names are fields of its options."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Annotated, TypeVar

import typer

from streameval.accumulators.checks import DEFAULT_MAX_BINS

Command = TypeVar("Command", bound=Callable[..., None])


class Formats(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


@dataclass(frozen=True)
class Flag:
    """`value` names it in the help, and a flag without one is a switch."""

    panel: str
    value: str | None
    text: str
    kind: object = str
    is_hidden: bool = False

    @property
    def value_type(self) -> object:
        return bool if self.value is None else self.kind

    def annotation(self, name: str, is_common: bool) -> object:
        declared = typer.Option(
            f"--{name.rstrip('_').replace('_', '-')}",
            metavar=self.value or "",
            help=self.text,
            hidden=self.is_hidden,
            rich_help_panel=None if is_common else self.panel,
        )
        return Annotated[self.value_type, declared]


_columns = partial(Flag, "Columns and classes")
_live = partial(Flag, "Running a monitor")
_alerts = partial(Flag, "Alerts")
_parts = partial(Flag, "Segments, periods and filters")
_join = partial(Flag, "Labels that come later")
_metrics = partial(Flag, "Metrics and errors")
_causes = partial(Flag, "Finding the cause")
_comparing = partial(Flag, "Comparing two models")
_output = partial(Flag, "Gates and output")
_reading = partial(Flag, "Bad rows and unusual logs")
_sources = partial(Flag, "Databases and Kafka")
_scaling = partial(Flag, "Speed and memory")

_MANY = list[str]

FLAGS = {
    "task": _columns("TASK", "binary, multiclass or multilabel."),
    "label": _columns("COL", "The true label. Multilabel: one each, or a column of lists.", _MANY),
    "score": _columns(
        "COL",
        "The score. Repeat it for each class or label, or name a column of lists or objects.",
        _MANY,
    ),
    "positive": _columns("LABEL", "The positive class, unless labels are 1/0 or true/false."),
    "negative": _columns(
        "LABEL", "A negative value, if there are several. Repeatable; '*' is all others.", _MANY
    ),
    "threshold": _columns(
        "T",
        "Positive means score > T; 0.5 for scores in [0, 1]. Multilabel: one, or one each.",
        list[float],
    ),
    "prediction": _columns("COL", "The decision that was made; it replaces the threshold.", _MANY),
    "time": _columns("COL", "When the prediction was made."),
    "weight": _columns("COL", "How much each row counts."),
    "cluster": _columns("COL", "The user or card, if its rows are not independent."),
    "classes": _columns("A,B,C", "The classes, in the order of the scores."),
    "softmax": _columns(None, "Turn multiclass logits into probabilities."),
    "confidence": _columns("COL", "The probability of the class in --prediction.", _MANY),
    "classes_from": _columns("COL", "Lists that name the classes of each row's scores."),
    "rename": _columns("OLD=NEW", "Give a class another name. Repeatable.", _MANY),
    "trust": _columns("KIND", "A kind of caution that is a false alarm here. Repeatable.", _MANY),
    "state": _live("DIR", "Keep the state here, and resume from it."),
    "no_state": _live(None, "Keep nothing on disk, and so lose all that was posted at exit."),
    "allow_gaps": _live(None, "Carry on where rows were lost or have changed, and list the gap."),
    "discard": _live(None, "Allow a change that drops some of what the state holds."),
    "port": _live("PORT", "Serve the dashboard and /metrics.", int),
    "host": _live("ADDRESS", "Where to listen; 127.0.0.1 unless told."),
    "once": _live(None, "Catch up, print the report and exit."),
    "alert": _alerts("RULE", "Alert on a bad case, such as 'recall < 0.8'. Repeatable.", _MANY),
    "webhook": _alerts("URL", "Post each change of an alert here."),
    "webhook_format": _alerts("FORMAT", "json, slack, discord or alertmanager."),
    "public_url": _alerts("URL", "Where people reach the dashboard, for links in notifications."),
    "stall_after": _alerts(
        "SPAN", "Alert when a feed is silent so long: 10m, or labels=1d. Repeatable.", _MANY
    ),
    "false_alarm_budget": _alerts(
        "N", "A rule errs at most once in N outcomes, on average.", float
    ),
    "by": _parts("COL", "Report each value of a column too. Repeatable.", _MANY),
    "every": _parts(
        "SPAN", "Report each period too: a time such as 1d, 3mo or 1y, or a number of rows."
    ),
    "window": _parts(
        "SPAN", "Count only the end of the log: a time such as 1h, or a number of rows."
    ),
    "history": _parts("N", "How many periods to keep; 100 past the wait unless told.", int),
    "tz": _parts("ZONE", "The zone of periods and of times without one; UTC unless told."),
    "from_": _parts("TIME", "Only predictions from this time on, such as 2026-02-01."),
    "to": _parts("TIME", "Only predictions before this time."),
    "where": _parts(
        "COL=VALUE", "Only rows with that value; or with !=, <, <=, > or >=. Repeatable.", _MANY
    ),
    "max_segments": _parts("N", "Keep N segments apart, and pool any further ones.", int),
    "labels_from": _join("FILE", "A log of the labels, if they are apart. Repeatable.", _MANY),
    "id": _join("COL", "The column by which labels meet their predictions. Repeatable.", _MANY),
    "wait": _join("SPAN", "How long a label may take, such as 30d; for ever unless told."),
    "missing": _join("LABEL", "The label to assume when none came."),
    "label_id": _join("COL", "The labels' column for --id, if it has another name.", _MANY),
    "label_time": _join("COL", "When the label came, if --time does not name that too."),
    "in_order": _join(None, "The logs have no id, and meet row by row."),
    "reference": _metrics(
        "FILE", "A labelled log or saved evaluator from a good time: adds drift and estimates."
    ),
    "metric": _metrics("NAME", "Report a further metric, such as 'fbeta(2)'. Repeatable.", _MANY),
    "choose": _metrics(
        "RULE",
        "Find the best threshold: f1, 'precision where recall >= 0.95' or 'cost fp=1 fn=20'.",
    ),
    "examples": _metrics("N", "List the N worst false positives and false negatives, by id.", int),
    "explain": _causes("METRIC", "Find the rows where a metric is worst, or has got worse."),
    "since": _causes("TIME", "Compare the predictions from this time on with those before."),
    "feature": _causes("COL", "A column to search, or '*' for all others. Repeatable.", _MANY),
    "challenger": _comparing("COL", "A second model's score, given as --score is.", _MANY),
    "challenger_from": _comparing(
        "FILE", "Its own log of the same cases, which meet by --id. Repeatable.", _MANY
    ),
    "challenger_prediction": _comparing("COL", "The decision that it made."),
    "challenger_threshold": _comparing("T", "Its threshold; --threshold unless told.", float),
    "baseline": _comparing(
        "FILE|COL=VALUE", "Other cases to compare with: a saved evaluator, a log, or some rows."
    ),
    "anytime": _comparing(None, "Give verdicts that hold however often you look."),
    "require": _output(
        "RULE", "Exit with 1 unless a rule such as 'roc_auc >= 0.9' holds. Repeatable.", _MANY
    ),
    "min_n": _output("N", "Segments with fewer labelled rows pass --require, and are listed.", int),
    "format": _output("FORMAT", "Print the report as text, json or csv.", Formats),
    "html": _output("FILE", "Write a page with plots, which works offline."),
    "save": _output("FILE", "Save the evaluator, for show, merge or Python."),
    "on_error": _reading("ACTION", "On a bad row: stop, or skip it."),
    "rejects": _reading("FILE", "Write the skipped rows here, as CSV."),
    "time_format": _reading("FORMAT", "A pattern such as %d/%m/%Y, or s, ms, us, ns or days."),
    "decimal": _reading("MARK", "The decimal mark: a point or a comma."),
    "encoding": _reading("NAME", "The encoding of text, such as cp1252; UTF-8 unless told."),
    "sheet": _reading(
        "NAME", "The sheet to read, if several of a workbook fit. Repeatable.", _MANY
    ),
    "query": _sources("SQL", "The SELECT for a log that is a URL such as postgresql://host/db."),
    "cursor": _sources("COL", "Its column that grows with each new or changed row."),
    "labels_query": _sources("SQL", "The SELECT for a database in --labels-from."),
    "labels_cursor": _sources("COL", "Its column that grows with each new or changed row."),
    "challenger_query": _sources("SQL", "The SELECT for a database in --challenger-from."),
    "cursor_lag": _sources("SPAN", "How long a row may take to commit; 1m unless told."),
    "poll": _sources("SPAN", "How often to run the query; about once a second unless told."),
    "kafka_config": _sources("FILE", "The Kafka client's properties, for TLS and SASL."),
    "partitions": _sources("LIST", "Read only these Kafka partitions, such as 0,2-3."),
    "workers": _scaling("N", "Split the logs among N processes.", int),
    "scheduler": _scaling("ADDRESS", "Split them among the workers of a Dask cluster."),
    "max_bins": _scaling(
        "N", f"Distinct scores to keep apart; {DEFAULT_MAX_BINS:,} unless told.", int
    ),
    "exact": _scaling(None, "Keep every distinct score; memory then grows."),
}

REPLAY_FLAGS = FLAGS | {
    name: replace(flag, panel="Databases") for name, flag in FLAGS.items() if name.endswith("query")
}

MONITOR_FLAGS = FLAGS | {
    "challenger_from": replace(FLAGS["challenger_from"], is_hidden=True),  # to say what to do
    "every": _parts("SPAN", "The length of a period, such as 1h or 1mo; 1d unless told."),
    "window": _parts("SPAN", "Report the recent past too, such as 1h. Repeatable.", _MANY),
    "task": _columns("TASK", "binary unless told, multiclass or multilabel."),
    "no_softmax": _columns(None, "Unset the --softmax that a state has stored."),
    "max_segments": _parts("N", "Keep N segments apart, 1,000 unless told; pool the rest.", int),
    "labels_from": _join("SOURCE", "A source of the labels, if they are apart."),
    "missing": _join("LABEL", "The label to assume when --wait is over."),
    "grace": _join("SPAN", "How long an id is kept after its wait; a quarter of it unless told."),
}

SERVE_FLAGS = {
    name: flag
    for name, flag in MONITOR_FLAGS.items()
    if name not in ("once", "in_order", "from_", "to")
} | {
    "labels_from": _join("SOURCE", "A source of labels to follow, beside those that are posted."),
    "id": _join(
        "COL",
        "The field by which labels meet their predictions; id unless told. Repeatable.",
        _MANY,
    ),
    "query": _sources("SQL", "In --config, the SELECT for a source that is a database."),
    "state": _live("DIR", "Where to keep the state; streameval-state/ unless told."),
    "port": _live("PORT", "Where to take events, and serve the dashboard and /metrics.", int),
}

SAVED_FLAGS = {name: flag for name, flag in FLAGS.items() if name != "rejects"} | {
    "every": _parts("SPAN", "Pool a monitor's periods into longer ones, such as 1mo."),
    "tz": _parts("ZONE", "The zone of these times and periods; the monitor's unless told."),
    "from_": _parts("TIME", "Only a monitor's whole periods from this time on."),
    "to": _parts("TIME", "Only a monitor's whole periods before this time."),
    "where": _parts(
        "COL=VALUE", "Only segments with that value; or with !=, <, <=, > or >=. Repeatable.", _MANY
    ),
}


def with_flags(
    defaults: Mapping[str, object], declared: dict[str, Flag], common: str
) -> Callable[[Command], Command]:
    """Show Typer a command's ``**flags`` as those declared that have `defaults`, and its `format`.

    The help starts with the names in `common`, and has the others by task.
    """
    first = common.split()
    defaults = {**defaults, "format": Formats.TEXT}

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        flags = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=defaults[name],
                annotation=declared[name].annotation(name, name in first),
            )
            for name in dict.fromkeys([*first, *declared])
            if name in defaults
        ]
        vars(command)["__signature__"] = signature.replace(parameters=own + flags)
        command.__annotations__ = {each.name: each.annotation for each in own + flags}
        return command

    return decorate
