"""Each flag's declaration. A command has the flags whose names are fields of its options."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, fields
from enum import StrEnum
from functools import partial
from typing import Annotated, TypeVar

import typer

from streameval.accumulators.checks import DEFAULT_MAX_BINS
from streameval.pipeline.outputs import Outputs

Command = TypeVar("Command", bound=Callable[..., None])


class Formats(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def _flag(panel: str, value: str | None, text: str, kind: object = str) -> Callable[[str], object]:
    """From a field's name to its annotation for Typer. A flag without a `value` is a switch."""

    def annotation(name: str) -> object:
        flag = f"--{name.rstrip('_').replace('_', '-')}"
        declared = typer.Option(flag, metavar=value, help=text, rich_help_panel=panel)
        return Annotated[bool if value is None else kind, declared]

    return annotation


_columns = partial(_flag, "Columns")
_metrics = partial(_flag, "Task and metrics")
_parts = partial(_flag, "Segments, periods and windows")
_comparing = partial(_flag, "Comparing two models")
_join = partial(_flag, "Labels that come later")
_reading = partial(_flag, "Reading")
_sql = partial(_flag, "SQL")
_scaling = partial(_flag, "Scaling out")
_live = partial(_flag, "Monitoring")
_output = partial(_flag, "Output")

_MANY = list[str]

FLAGS = {
    "label": _columns("COL", "The true label. Multilabel: one each, or a column of lists.", _MANY),
    "score": _columns(
        "COL",
        "The score. Repeat it for each class or label, or name a column of lists or objects.",
        _MANY,
    ),
    "prediction": _columns("COL", "The decision that was made; it replaces the threshold.", _MANY),
    "confidence": _columns("COL", "The probability of the class in --prediction.", _MANY),
    "classes_from": _columns("COL", "Lists that name the classes of each row's scores."),
    "weight": _columns("COL", "How much each row counts."),
    "time": _columns("COL", "When the prediction was made."),
    "task": _metrics("TASK", "binary, multiclass or multilabel."),
    "positive": _metrics("LABEL", "The positive class, unless labels are 1/0 or true/false."),
    "threshold": _metrics(
        "T", "Positive means score > T; 0.5 unless told. Multilabel: one, or one each.", list[float]
    ),
    "classes": _metrics("A,B,C", "The classes, in the order of the scores."),
    "rename": _metrics("OLD=NEW", "Give a class another name. Repeatable.", _MANY),
    "softmax": _metrics(None, "Turn multiclass logits into probabilities."),
    "metric": _metrics("NAME", "Report a further metric, such as 'fbeta(2)'. Repeatable.", _MANY),
    "choose": _metrics(
        "RULE",
        "Find the best threshold: f1, 'precision where recall >= 0.95' or 'cost fp=1 fn=20'.",
    ),
    "examples": _metrics("N", "List the N worst false positives and false negatives, by id.", int),
    "max_bins": _metrics(
        "N", f"Distinct scores to keep apart; {DEFAULT_MAX_BINS:,} unless told.", int
    ),
    "exact": _metrics(None, "Keep every distinct score; memory then grows."),
    "by": _parts("COL", "Report each value of a column too. Repeatable.", _MANY),
    "max_segments": _parts("N", "Further segments are pooled as one.", int),
    "every": _parts(
        "SPAN", "Report each period too: a time such as 1d, 3mo or 1y, or a number of rows."
    ),
    "tz": _parts("ZONE", "The zone of periods and of times without one; UTC unless told."),
    "from_": _parts("T", "Only predictions from this time on, such as 2026-02-01."),
    "to": _parts("T", "Only predictions before this time."),
    "where": _parts(
        "COL=VALUE", "Only rows with that value, or with != another. Repeatable.", _MANY
    ),
    "history": _parts("N", "How many periods to keep.", int),
    "window": _parts(
        "SPAN", "Count only the end of the log: a time such as 1h, or a number of rows."
    ),
    "labels_from": _join("FILE", "A log of labels. Repeatable.", _MANY),
    "id": _join("COL", "The column, in both logs, by which they meet. Repeatable.", _MANY),
    "label_id": _join("COL", "The labels' column for --id, if it has another name.", _MANY),
    "in_order": _join(None, "The logs have no id, and meet row by row."),
    "label_time": _join("COL", "When the label came, if --time does not name that too."),
    "wait": _join("SPAN", "How long a label may take, such as 30d."),
    "missing": _join("LABEL", "The label to assume when none came."),
    "reference": _join(
        "FILE", "A labelled log or saved evaluator from a good time: adds drift and estimates."
    ),
    "challenger": _comparing("COL", "A second model's score, given as --score is.", _MANY),
    "challenger_prediction": _comparing("COL", "The decision that it made."),
    "challenger_threshold": _comparing("T", "Its threshold; --threshold unless told.", float),
    "baseline": _comparing(
        "FILE|COL=VALUE", "Other cases to compare with: a saved evaluator, a log, or some rows."
    ),
    "anytime": _comparing(None, "Give verdicts that hold however often you look."),
    "state": _live("DIR", "Keep the state here, and resume from it."),
    "once": _live(None, "Catch up, print the report and exit."),
    "port": _live("PORT", "Serve the dashboard and /metrics.", int),
    "host": _live("ADDRESS", "Where to listen; 127.0.0.1 unless told."),
    "alert": _live("RULE", "A rule such as 'recall < 0.8'. Repeatable.", _MANY),
    "false_alarm_budget": _live("N", "A rule errs at most once in N outcomes, on average.", float),
    "stall_after": _live("SPAN", "Alert when a feed is silent so long: 10m, or labels=1d.", _MANY),
    "webhook": _live("URL", "Post each change of an alert here."),
    "webhook_format": _live("FORMAT", "json, slack, discord or alertmanager."),
    "public_url": _live("URL", "Where people reach the dashboard, for links in notifications."),
    "on_error": _reading("ACTION", "On a bad row: stop, or skip it."),
    "rejects": _reading("FILE", "Write the skipped rows here, as CSV."),
    "time_format": _reading("FORMAT", "A pattern such as %d/%m/%Y, or s, ms, us, ns or days."),
    "decimal": _reading("MARK", "The decimal mark: a point or a comma."),
    "kafka_config": _reading("FILE", "The Kafka client's properties, for TLS and SASL."),
    "query": _sql("SQL", "The SELECT for a log that is a URL such as postgresql://host/db."),
    "cursor": _sql("COL", "Its column that grows with each new or changed row."),
    "labels_query": _sql("SQL", "The SELECT for a database in --labels-from."),
    "labels_cursor": _sql("COL", "Its column that grows with each new or changed row."),
    "cursor_lag": _sql("SPAN", "How long a row may take to commit; 1m unless told."),
    "workers": _scaling("N", "Split the logs among N processes.", int),
    "scheduler": _scaling("ADDRESS", "Split them among the workers of a Dask cluster."),
    "partitions": _scaling("LIST", "Read only these, such as 0,2-3."),
    "require": _output(
        "RULE", "Exit with 1 unless a rule such as 'roc_auc >= 0.9' holds. Repeatable.", _MANY
    ),
    "min_n": _output("N", "Segments with fewer labelled rows pass --require, and are listed.", int),
    "format": _output("FORMAT", "text, json or csv.", Formats),
    "html": _output("FILE", "Write a page with plots, which works offline."),
    "save": _output("FILE", "Save the evaluator, for show, merge or Python."),
}

MONITOR_FLAGS = FLAGS | {
    "every": _parts("SPAN", "Report each period too, such as 1h or 1mo."),
    "window": _parts("SPAN", "Report the recent past too, such as 1h. Repeatable.", _MANY),
    "labels_from": _join("SOURCE", "A log of labels, followed too."),
}

SERVE_FLAGS = {
    name: flag
    for name, flag in MONITOR_FLAGS.items()
    if name not in ("once", "in_order", "from_", "to")
} | {
    "id": _join(
        "COL",
        "The field by which labels meet their predictions; id unless told. Repeatable.",
        _MANY,
    ),
    "port": _live("PORT", "Where to take events, and serve the dashboard and /metrics.", int),
}

SAVED_FLAGS = {name: flag for name, flag in FLAGS.items() if name != "rejects"} | {
    "every": _parts("SPAN", "Pool a monitor's periods into longer ones, such as 1mo."),
    "tz": _parts("ZONE", "The zone of these times and periods; the monitor's unless told."),
    "from_": _parts("T", "Only a monitor's whole periods from this time on."),
    "to": _parts("T", "Only a monitor's whole periods before this time."),
    "where": _parts(
        "COL=VALUE", "Only segments with that value, or != another. Repeatable.", _MANY
    ),
}


def with_flags(
    options: type[Outputs], declared: dict[str, Callable[[str], object]]
) -> Callable[[Command], Command]:
    """Show Typer a command's ``**flags`` as the declared fields of `options`, and its `format`."""
    defaults = {field.name: field.default for field in fields(options)} | {"format": Formats.TEXT}

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        flags = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=flag(name)
            )
            for name, flag in declared.items()
            if defaults.get(name, MISSING) is not MISSING
        ]
        vars(command)["__signature__"] = signature.replace(parameters=own + flags)
        command.__annotations__ = {each.name: each.annotation for each in own + flags}
        return command

    return decorate
