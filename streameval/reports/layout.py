"""What a report shows, as lines and tables of text."""

import math
from collections.abc import Iterable, Iterator, Sequence

from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import ESTIMATED, split_key
from streameval.metrics.ranking import UNDEFINED
from streameval.reports.contents import (
    Contents,
    count_positives,
    count_predictions,
    part_groups,
    sections_of,
)
from streameval.reports.tables import (
    ANSWERS,
    Data,
    Table,
    TextBlock,
    amount,
    headlines,
    number,
    percentage,
    span,
)

MAX_MATRIX_CLASSES = 20

_AVERAGES = ("macro", "weighted", "micro", "samples", "macro_pr")


def lay_out(report: Contents, further: Iterable[TextBlock] = ()) -> list[TextBlock]:
    """`further` blocks follow those of the periods."""
    cautioned = len(report.cautions)
    cautions = [f"Caution: {note}" for note in report.notes[:cautioned]]
    blocks: list[TextBlock] = [list(_summary(report)), cautions]
    is_measured = report.n or not report.estimates  # or else all would be dashes
    if is_measured:
        blocks += [*_metrics(report), _confusion(report.confusion)]
    if report.estimates:
        blocks.append(report.estimates.table())
    if classes := report.classes:
        blocks += _part_tables("class", list(map(str, classes)), list(classes.values()))
    if report.traffic:
        blocks.append(report.traffic.rates_table())
    for _, title, names, parts in part_groups(report):
        blocks += _part_tables(title, names, parts)
    blocks += further
    for section in sections_of(report):
        blocks += section.blocks()
    blocks.append([*_reasons(report.undefined if is_measured else {}), *report.notes[cautioned:]])
    return [block for block in blocks if block]


def parts_table(title: str, names: Sequence[str], parts: Sequence[Contents]) -> Table:
    first = parts[0]
    if title == "class" and not first.segment:
        columns = {"support": [amount(count_positives(part)) for part in parts]}
    else:
        columns = {"n": [amount(part.n) for part in parts]}
    for key in headlines(first.task, first.metrics):
        if any(map(math.isfinite, values := _values(parts, key))):
            columns[key] = list(map(number, values))
    if any(count_predictions(part) > part.n for part in parts):
        columns["predictions"] = [amount(count_predictions(part)) for part in parts]
        if first.traffic and first.traffic.flag_rate is not None:
            columns["flagged"] = list(map(percentage, _values(parts, "flag_rate")))
    if len(joined := [part.labelling for part in parts if part.labelling]) == len(parts):
        shares = (0 if math.isnan(each.coverage) else each.coverage for each in joined)
        columns["labelled"] = list(map(percentage, shares))
        columns["final"] = ["yes" if each.final else "no" for each in joined]
    return _table(title, names, columns)


def _part_tables(title: str, names: Sequence[str], parts: Sequence[Contents]) -> Iterator[Table]:
    """Estimates stand in a table of their own, so that none passes for a measurement."""
    yield parts_table(title, names, parts)
    estimated = [(name, p) for name, p in zip(names, parts, strict=True) if p.estimates]
    names, parts = [name for name, _ in estimated], [part for _, part in estimated]
    estimates = [part.estimates for part in parts if part.estimates]
    if not any(each.intervals for each in estimates):
        return
    keys = {f"~{name}": ESTIMATED + name for name in estimates[0].headline_metrics}
    if any(part.drift for part in parts):
        keys["psi"] = "psi"
    columns = {name: list(map(number, _values(parts, key))) for name, key in keys.items()}
    if any(each.holds is not None for each in estimates):
        columns["labels agree"] = [ANSWERS[each.holds] for each in estimates]
    sizes = [(e.n, count_predictions(p)) for e, p in zip(estimates, parts, strict=True)]
    if any(covered is not None and covered < size for covered, size in sizes):
        columns["covers"] = [percentage((n or 0) / size) if size else "-" for n, size in sizes]
    yield _table(f"{title}, estimated", names, columns)


def _values(parts: Sequence[Contents], key: str) -> list[float]:
    return [part.figure(key).value for part in parts]


def _table(title: str, names: Sequence[str], columns: dict[str, list[str]]) -> Table:
    return Table.of_numbers([title, *columns], list(zip(names, *columns.values(), strict=True)))


def _summary(report: Contents) -> Iterator[str]:
    facts = [f"{report.n:,} sample{'s' * (report.n != 1)}"]
    if report.positive is not None:
        facts.append(f"positive class {report.positive}")
    if report.threshold is not None:
        facts.append(f"predicted positive if score > {report.threshold}")
    yield f"{report.task.capitalize()} report: {', '.join(facts)}"
    if report.window:
        yield f"Window: {_window(report.window)}"
    for section in sections_of(report):
        yield from section.summary_lines()


def _window(window: Data) -> str:
    if window["kind"] == "last":
        return f"the last {window['n']:,} samples"
    if window["kind"] == "decay":
        unit = "" if isinstance(window["half_life"], str) else " samples"
        return f"weights halve every {window['half_life']}{unit}"
    dates = f", from {window['start']} to {window['end']}" if window["start"] else ""
    late = f"; {window['late']:,} came too late for it" if window.get("late") else ""
    return f"the last {window['span']}{dates}{late}"


def _metrics(report: Contents) -> Iterator[Table]:
    """One table of single figures, and one with a column for each average."""
    single: list[list[str]] = []
    averaged: dict[str, dict[str, str]] = {}
    for key in report.metrics:
        name, average = split_key(key)
        value, interval, _ = report.figure(key)
        low, high = report.bounds.get(key, UNDEFINED)
        doubt = f"±{max(high - value, value - low):.1e}" if low < high else ""
        if average:
            averaged.setdefault(name, {})[average] = f"{number(value)} {doubt}".strip()
        else:
            single.append([key, number(value), span(interval), doubt])
    header = ["metric", "value", f"{DEFAULT_LEVEL:.0%} interval", "sketch error"]
    width = 4 if any(row[3] for row in single) else 3
    yield Table(header[:width], [row[:width] for row in single], "<><<"[:width])
    if averaged:
        used = [name for name in _AVERAGES if any(name in row for row in averaged.values())]
        rows = [[name, *(row.get(a, "") for a in used)] for name, row in averaged.items()]
        yield Table(["metric", *used], rows, "<" * (1 + len(used)))


def _confusion(confusion: Data) -> TextBlock:
    if "matrix" in confusion:
        names, matrix = list(map(str, confusion["classes"])), confusion["matrix"]
    else:
        names = ["positive", "negative"]
        matrix = [[confusion["tp"], confusion["fn"]], [confusion["fp"], confusion["tn"]]]
    if len(names) > MAX_MATRIX_CLASSES:
        return [
            f"The confusion matrix of {len(names):,} classes is too wide to show; it is in JSON."
        ]
    rows = [[name, *map(amount, row)] for name, row in zip(names, matrix, strict=True)]
    return Table(["true \\ predicted", *names], rows, "<" + ">" * len(names)) if rows else []


def _reasons(undefined: dict[str, str]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in undefined.items():
        by_reason.setdefault(reason, []).append(key)
    for reason, keys in by_reason.items():
        yield f"Undefined because {reason}: {', '.join(keys)}."
