"""What a report shows, as lines and tables of text."""

import math
from collections.abc import Iterable, Iterator, Sequence

from streameval.accumulators.name_order import in_reading_order
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import split_key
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
_INTERVAL = f"{DEFAULT_LEVEL:.0%} interval"


def lay_out(report: Contents, further: Iterable[TextBlock] = ()) -> list[TextBlock]:
    """Open with the main metrics and the parts. `further` blocks follow those of the parts."""
    cautioned = len(report.cautions)
    cautions = [f"Caution: {note}" for note in report.notes[:cautioned]]
    blocks: list[TextBlock] = [list(_summary(report)), cautions]
    is_measured = report.n or not report.estimates  # or else all would be dashes
    main, rest = _measured(report) if is_measured else ([], [])
    blocks += main
    if report.estimates:
        blocks.append(report.estimates.table())
    groups = list(part_groups(report))
    if classes := report.classes:
        order = in_reading_order(list(classes))
        groups.append(("class", "class", list(map(str, order)), [classes[name] for name in order]))
    for _, title, names, parts in sorted(groups, key=lambda group: group[0] == "period"):
        blocks += _part_tables(title, names, parts)
    blocks += further
    for section in sections_of(report):
        blocks += section.blocks()
    if report.traffic:
        blocks.append(report.traffic.rates_table())
    blocks += [*rest, report.notes[cautioned:]]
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
    columns = {
        f"~{name}": [number(each.metrics.get(name, math.nan)) for each in estimates]
        for name in estimates[0].headline_metrics
    }
    if any(part.drift for part in parts):
        columns["psi"] = list(map(number, _values(parts, "psi")))
    if any(each.holds is not None for each in estimates):
        columns["labels agree"] = [ANSWERS[each.holds] for each in estimates]
    sizes = [(e.n, count_predictions(p)) for e, p in zip(estimates, parts, strict=True)]
    if any(covered is not None and covered < size for covered, size in sizes):
        columns["covers"] = [percentage((n or 0) / size) if size else "-" for n, size in sizes]
    yield _table(f"{title}, estimated", names, columns)


def _values(parts: Sequence[Contents], key: str) -> list[float]:
    """A metric's figure would have its interval worked out, which no table of parts shows."""
    return [part.metrics[key] if key in part.metrics else part.figure(key).value for part in parts]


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


def _measured(report: Contents) -> tuple[list[TextBlock], list[TextBlock]]:
    """Return the blocks of the main metrics, and of all the others. Each says what is undefined."""
    wanted = dict.fromkeys(["accuracy", *headlines(report.task, report.metrics)])
    main = [key for key in wanted if key in report.metrics]
    single = [key for key in report.metrics if key not in wanted and not split_key(key)[1]]
    why_main = {key: why for key, why in report.undefined.items() if key in main}
    why_others = {key: why for key, why in report.undefined.items() if key not in main}
    return [_metrics("metric", main, report), list(_reasons(why_main))], [
        _confusion(report.confusion),
        _metrics("other metrics", single, report),
        _averages(report),
        list(_reasons(why_others)),
    ]


def _metrics(title: str, keys: Sequence[str], report: Contents) -> TextBlock:
    rows = []
    for key in keys:
        value, interval, _ = report.figure(key)
        rows.append([key, number(value), span(interval), _sketch_error(report, key)])
    header = [title, "value", _INTERVAL, "sketch error"]
    width = 4 if any(row[3] for row in rows) else 3
    return Table(header[:width], [row[:width] for row in rows], "<><<"[:width]) if rows else []


def _averages(report: Contents) -> TextBlock:
    """A row for each metric, with a column for each average and the macro average's interval."""
    cells: dict[str, dict[str, str]] = {}
    macro_interval = f"{_INTERVAL} of macro"
    for key, value in report.metrics.items():
        name, average = split_key(key)
        if average:
            row = cells.setdefault(name, {})
            row[average] = f"{number(value)} {_sketch_error(report, key)}".strip()
            if average == "macro":
                row[macro_interval] = span(report.figure(key).interval)
    used = [c for c in (*_AVERAGES, macro_interval) if any(row.get(c) for row in cells.values())]
    rows = [[name, *(row.get(column, "") for column in used)] for name, row in cells.items()]
    return Table(["averages", *used], rows, "<" * (1 + len(used))) if rows else []


def _sketch_error(report: Contents, key: str) -> str:
    value, (low, high) = report.metrics[key], report.bounds.get(key, UNDEFINED)
    return f"±{max(high - value, value - low):.1e}" if low < high else ""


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
    classes = confusion.get("classes", names)
    order = list(map(classes.index, in_reading_order(classes)))
    rows = [[names[row], *(amount(matrix[row][column]) for column in order)] for row in order]
    header = ["true \\ predicted", *(names[column] for column in order)]
    return Table(header, rows, "<" + ">" * len(names)) if rows else []


def _reasons(undefined: dict[str, str]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in undefined.items():
        by_reason.setdefault(reason, []).append(key)
    for reason, keys in by_reason.items():
        yield f"Undefined because {reason}: {', '.join(keys)}."
