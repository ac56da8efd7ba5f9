"""What a report shows, as lines and tables of text. It reads `Report.to_dict()`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from streameval.errors import quoted
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.metrics.names import report_keys, split_key

Data = dict[str, Any]

MAX_MATRIX_CLASSES = 20
HEADLINES = {
    "binary": ("prevalence", "precision", "recall", "f1", "roc_auc", "average_precision"),
    "multiclass": ("accuracy", "precision_macro", "recall_macro", "f1_macro", "roc_auc_macro"),
    "multilabel": ("accuracy", "hamming_loss", "f1_micro", "f1_macro", "roc_auc_macro"),
}
"""The metrics that stand for a class, a segment or a period."""

_VERDICTS = {None: "-", True: "yes", False: "NO"}
_MIDNIGHT = re.compile(r"T00:00:00(Z|[+-][\d:]+)$")
_AVERAGES = ("macro", "weighted", "micro", "samples", "macro_pr")


@dataclass(frozen=True)
class Table:
    """`align` has "<" or ">" for each column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str

    @classmethod
    def of_numbers(cls, header: Sequence[str], rows: Sequence[Sequence[str]]) -> "Table":
        """Each row has a name, and then numbers."""
        return cls(header, rows, "<" + ">" * (len(header) - 1))


TextBlock = Table | list[str]
"""A table, or a paragraph of lines."""


def headlines(task: str, keys: Iterable[str]) -> list[str]:
    """The task's `HEADLINES`, and those of a report's keys that it holds on request."""
    usual = report_keys(task)
    return [*HEADLINES[task], *(key for key in keys if key not in usual)]


def number(value: float | None) -> str:
    """Four decimals, or more where those would round to 0 or 1.

    >>> number(0.5), number(0.00002), number(0.999987), number(None)
    ('0.5000', '2.0e-05', '0.999987', '-')
    """
    if value is None:
        return "-"
    if 0 < abs(value) < 5e-5:
        return f"{value:.1e}"
    return f"{min(value, 0.999999):.6f}" if 0.99995 <= value < 1 else f"{value:.4f}"


def percentage(share: float) -> str:
    """One decimal, which never rounds a part to none or to all.

    >>> percentage(0.5), percentage(0.99999), percentage(1)
    ('50.0%', '99.9%', '100.0%')
    """
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def amount(weight: float) -> str:
    """A count, or a sum of weights to six digits or to a whole number, whichever has more.

    >>> amount(1234), amount(1234.56789), amount(999_999.7), amount(1_234_567.8), amount(1e30)
    ('1,234', '1,234.57', '1,000,000', '1,234,568', '1e+30')
    """
    if isinstance(weight, int):
        return f"{weight:,}"
    return f"{weight:,.0f}" if 1e5 <= weight < 1e15 else f"{weight:,.6g}"


def roughly(seconds: float) -> str:
    """
    >>> roughly(0.2), roughly(119), roughly(9000), roughly(400_000)
    ('0 s', '119 s', '2 h', '4 d')
    """
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{seconds // size:,.0f} {unit}"


def segment_name(part: Data) -> str:
    if part.get("overflow"):
        return "(overflow)"
    return ", ".join("(blank)" if v is None else str(v) for v in part["segment"].values())


def gate_name(gate: Data) -> str:
    return f"{gate['rule']}: {segment_name(gate)}" if "segment" in gate else str(gate["rule"])


def period_name(part: Data) -> str:
    return part["start"] if "start" in part else f"rows {part['first_row']:,}-{part['last_row']:,}"


def layout(data: Data, further: Iterable[TextBlock] = ()) -> list[TextBlock]:
    """`further` blocks follow those of the periods."""
    cautioned = len(data.get("cautions", ()))
    cautions = [f"Caution: {note}" for note in data["notes"][:cautioned]]
    blocks: list[TextBlock] = [list(_summary(data)), cautions]
    is_measured = data["n"] or "estimated" not in data  # or else all would be dashes
    if is_measured:
        blocks += [*_metrics(data), _confusion(data)]
    blocks.append(_estimates(data))
    if classes := data.get("classes"):
        blocks += _part_tables("class", list(classes), list(classes.values()))
    if rates := data.get("traffic", {}).get("class_rates"):
        rows = [[name, "-" if rate is None else percentage(rate)] for name, rate in rates.items()]
        blocks.append(Table(["class", f"of {data['traffic']['n']:,} predictions"], rows, "<>"))
    if windows := data.get("windows"):
        blocks += _part_tables("window", list(windows), list(windows.values()))
    if segments := data.get("segments"):
        by = ", ".join(segments[0]["segment"])
        blocks += _part_tables(by, list(map(segment_name, segments)), segments)
    if periods := data.get("periods"):
        blocks += _part_tables("period", period_names(periods), periods)
    blocks += [*further, *example_tables(data)]
    if alerts := data.get("alerts"):
        blocks.append(alerts_table(alerts))
    if changes := data.get("changes"):
        rows = [[c["time"], c["setting"], quoted(c["from"]), quoted(c["to"])] for c in changes]
        blocks.append(Table(["changed", "setting", "from", "to"], rows, "<<<<"))
    if gates := data.get("gates"):
        holds = [f"exempt, n = {g['n']:,}" if "n" in g else _VERDICTS[g["passed"]] for g in gates]
        rows = [[gate_name(g), _gated(g), h] for g, h in zip(gates, holds, strict=True)]
        blocks.append(Table(["required", "value", "holds"], rows, "<><"))
    blocks.append([*_reasons(data["undefined"] if is_measured else {}), *data["notes"][cautioned:]])
    return [block for block in blocks if block]


def _gated(gate: Data) -> str:
    """A difference is judged by its interval."""
    low, high = gate.get("interval") or (None, None)
    return number(gate["value"]) + ("" if low is None else f" ({number(low)} to {number(high)})")


def alerts_table(alerts: Sequence[Data]) -> Table:
    rows = [
        [a["rule"], segment_name(a) if a["segment"] else "", a["state"], a["since"] or ""]
        for a in alerts
    ]
    header = ["alert", "segment", "state", "since"]
    if all(alert["n"] is None for alert in alerts):
        return Table(header, rows, "<<<<")
    for row, alert in zip(rows, alerts, strict=True):
        extent = ["", ""] if alert["n"] is None else [number(alert["value"]), amount(alert["n"])]
        row += [alert["onset"] or "", *extent]
    return Table([*header, "onset", "value", "n"], rows, "<<<<<>>")


def example_tables(data: Data) -> Iterator[Table]:
    for kind, title in (("fp", "worst false positives"), ("fn", "worst false negatives")):
        if not (examples := data.get("examples", {}).get(kind)):
            continue
        named = ("label", "prediction") if "label" in examples[0] else ("class",)
        keys = [
            k
            for k in ("time", "score", "segment", *named)
            if any(e.get(k) is not None for e in examples)
        ]
        rows = [[e["id"] or "-", *(_detail(e, key) for key in keys)] for e in examples]
        yield Table([title, *keys], rows, "<" + "".join("<>"[key == "score"] for key in keys))


def _detail(example: Data, key: str) -> str:
    if example[key] is None:
        return "-"
    if key == "segment":
        return segment_name(example)
    return number(example[key]) if key == "score" else str(example[key])


def backlog(source: Data) -> str:
    return "" if source["backlog"] is None else f"{source['backlog']:,} {source['unit']}"


def period_names(periods: Sequence[Data]) -> list[str]:
    """Periods of whole days go by their date."""
    names = list(map(period_name, periods))
    if all(_MIDNIGHT.search(part.get(key, "")) for part in periods for key in ("start", "end")):
        return [_MIDNIGHT.sub("", name) for name in names]
    return names


def _summary(data: Data) -> Iterator[str]:
    facts = [f"{data['n']:,} sample{'' if data['n'] == 1 else 's'}"]
    if "positive" in data:
        facts.append(f"positive class {data['positive']}")
    if "threshold" in data:
        facts.append(f"predicted positive if score > {data['threshold']}")
    yield f"{data['task'].capitalize()} report: {', '.join(facts)}"
    if window := data.get("window"):
        yield f"Window: {_window(window)}"
    if columns := data.get("columns"):
        yield "Columns: " + ", ".join(
            f"{c['role']} = {c['name']}{' (found by name)' if c['found'] else ''}" for c in columns
        )
    if negatives := data.get("negative_values"):
        yield f"Counted as negative: {', '.join(negatives)}"
    yield from tally_lines(data)
    if (traffic := data.get("traffic", {})).get("flag_rate") is not None:
        yield f"Flagged: {percentage(traffic['flag_rate'])} of {traffic['n']:,} predictions"
    if traffic.get("psi") is not None:
        psi, distance = number(traffic["psi"]), number(traffic["ks_distance"])
        yield f"Scores against the reference's: PSI {psi}, KS distance {distance}"
    if data.get("coverage") is not None:
        outlook = "final" if data["final"] else "more labels may come"
        yield f"Labelled: {percentage(data['coverage'])} of the predictions; {outlook}"


def tally_lines(data: Data) -> Iterator[str]:
    for key in ("rows", "labels", "challengers"):
        if tally := data.get(key):
            shown = (f"{n:,} {kind}" for kind, n in tally.items() if n or kind in ("read", "used"))
            yield f"{key.capitalize()}: {', '.join(shown)}"


def _window(window: Data) -> str:
    if window["kind"] == "last":
        return f"the last {window['n']:,} samples"
    if window["kind"] == "decay":
        unit = "" if isinstance(window["half_life"], str) else " samples"
        return f"weights halve every {window['half_life']}{unit}"
    dates = f", from {window['start']} to {window['end']}" if window["start"] else ""
    late = f"; {window['late']:,} came too late for it" if window.get("late") else ""
    return f"the last {window['span']}{dates}{late}"


def _metrics(data: Data) -> Iterator[Table]:
    """One table of single figures, and one with a column for each average."""
    single: list[list[str]] = []
    averaged: dict[str, dict[str, str]] = {}
    for key, value in data["metrics"].items():
        name, average = split_key(key)
        low, high = data["bounds"].get(key) or (None, None)
        doubt = f"±{max(high - value, value - low):.1e}" if low != high else ""
        if average:
            row = averaged.setdefault(name, {})
            row[average] = f"{number(value)} {doubt}".strip()
        else:
            low, high = data["intervals"].get(key) or (None, None)
            interval = "" if low is None else f"{number(low)} to {number(high)}"
            single.append([key, number(value), interval, doubt])
    header = ["metric", "value", f"{DEFAULT_LEVEL:.0%} interval", "sketch error"]
    width = 4 if any(row[3] for row in single) else 3
    yield Table(header[:width], [row[:width] for row in single], "<><<"[:width])
    if averaged:
        used = [name for name in _AVERAGES if any(name in row for row in averaged.values())]
        rows = [[name, *(row.get(a, "") for a in used)] for name, row in averaged.items()]
        yield Table(["metric", *used], rows, "<" * (1 + len(used)))


def _confusion(data: Data) -> TextBlock:
    confusion = data["confusion"]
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


def parts_table(title: str, names: Sequence[str], parts: Sequence[Data]) -> Table:
    keys = [
        key
        for key in headlines(parts[0]["task"], parts[0]["metrics"])
        if any(part["metrics"][key] is not None for part in parts)
    ]
    is_class = title == "class" and "segment" not in parts[0]
    sizes = [p["confusion"]["tp"] + p["confusion"]["fn"] if is_class else p["n"] for p in parts]
    rows = [
        [name, amount(size), *(number(part["metrics"][key]) for key in keys)]
        for name, size, part in zip(names, sizes, parts, strict=True)
    ]
    header = [title, "support" if is_class else "n", *keys]
    if any(part.get("traffic", {}).get("n", 0) > part["n"] for part in parts):  # some lack labels
        has_rates = "flag_rate" in parts[0]["traffic"]
        header += ["predictions", "flagged"][: 1 + has_rates]
        for row, traffic in zip(rows, (part["traffic"] for part in parts), strict=True):
            rate = "-" if traffic.get("flag_rate") is None else percentage(traffic["flag_rate"])
            row += [amount(traffic["n"]), rate][: 1 + has_rates]
    if all("coverage" in part for part in parts):
        header += ["labelled", "final"]
        for row, part in zip(rows, parts, strict=True):
            row += [percentage(part["coverage"] or 0), "yes" if part["final"] else "no"]
    return Table(header, rows, "<" + ">" * (len(header) - 1))


def _part_tables(title: str, names: Sequence[str], parts: Sequence[Data]) -> list[TextBlock]:
    """Estimates stand in a table of their own, so that none passes for a measurement."""
    measured = parts_table(title, names, parts)
    if not any(part.get("estimated_intervals") for part in parts):
        return [measured]
    keys = _estimated_keys(parts[0])
    columns = {f"~{key}": [number(part["estimated"][key]) for part in parts] for key in keys}
    columns["psi"] = [number(part.get("traffic", {}).get("psi")) for part in parts]
    if any(part.get("estimate_holds") is not None for part in parts):
        columns["labels agree"] = [_VERDICTS[part["estimate_holds"]] for part in parts]
    sizes = [(part.get("estimated_n", 0), part.get("traffic", {}).get("n", 0)) for part in parts]
    if any(covered < size for covered, size in sizes):
        columns["covers"] = [percentage(covered / size) if size else "-" for covered, size in sizes]
    rows = list(zip(names, *columns.values(), strict=True))
    return [measured, Table([f"{title}, estimated", *columns], rows, "<" + ">" * len(columns))]


def _estimated_keys(part: Data) -> list[str]:
    return [key for key in headlines(part["task"], part["metrics"]) if key in part["estimated"]]


def _estimates(data: Data) -> TextBlock:
    if not data.get("estimated_intervals"):
        return []
    rows = []
    for key in dict.fromkeys(["accuracy", *_estimated_keys(data)]):
        low, high = data["estimated_intervals"].get(key) or (None, None)
        interval = "" if low is None else f"{number(low)} to {number(high)}"
        rows.append([f"~{key}", number(data["estimated"][key]), interval])
    title = {None: "not measured", True: "labels agree", False: "LABELS DISAGREE"}
    header = [f"estimated; {title[data['estimate_holds']]}", "estimate"]
    return Table([*header, f"{DEFAULT_LEVEL:.0%} interval"], rows, "<><")


def _reasons(undefined: dict[str, str]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in undefined.items():
        by_reason.setdefault(reason, []).append(key)
    for reason, keys in by_reason.items():
        yield f"Undefined because {reason}: {', '.join(keys)}."
