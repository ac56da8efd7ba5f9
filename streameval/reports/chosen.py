"""How a report shows the thresholds that were chosen. It reads `Report.to_dict()`."""

import re
from collections.abc import Iterator, Sequence

from streameval.metrics.names import KEY
from streameval.reports.tables import (
    Data,
    Table,
    TextBlock,
    amount,
    number,
    period_names,
    segment_name,
)

_USUAL = ("precision", "recall", "fpr", "flag_rate")
_CELLS = ("tp", "fp", "fn", "tn")
_TOLD_REASONS = 5


def blocks(data: Data) -> list[TextBlock]:
    """A sentence, a table with a row for each part, and why some have no threshold."""
    if not (found := list(_found_in(data))):
        return []
    rule = found[0][2]["rule"]
    keys = _keys(found[0][2])
    rows = [
        [name, amount(size), _threshold(one), *(number(one["metrics"][key]) for key in keys)]
        for name, size, one in found
    ]
    if (own := data.get("chosen")) and own["threshold"] is not None:
        counts = ", ".join(f"{amount(own['confusion'][cell])} {cell.upper()}" for cell in _CELLS)
        answer = f"predict positive if score > {_threshold(own)}, which gives {counts}"
    else:
        answer = "there is none" if own else "each class has its own, against the rest"
    reasons = [f"For {name}, {one['undefined']}." for name, _, one in found if "undefined" in one]
    if (more := len(reasons) - _TOLD_REASONS) > 0:
        reasons[_TOLD_REASONS:] = [f"There is none for {more:,} more; JSON has each reason."]
    table = Table.of_numbers(["chosen for", "n", "score >", *keys], rows)
    return [[f"The best threshold by {rule}: {answer}."], table, reasons]


def columns(part: Data) -> Data:
    """Those that a part has in CSV."""
    named = {f"chosen.{name}": one for name, one in part.get("classes", {}).items()}
    figures: Data = {}
    for prefix, owner in ({"chosen": part} | named).items():
        if one := owner.get("chosen"):
            own = {"threshold": one["threshold"]} | {key: one["metrics"][key] for key in _keys(one)}
            own |= {cell: one["confusion"].get(cell) for cell in _CELLS}
            figures |= {f"{prefix}.{key}": value for key, value in own.items()}
    return figures


def _keys(chosen: Data) -> Sequence[str]:
    named = [word for word in re.findall(KEY, chosen["rule"]) if word in chosen["metrics"]]
    return list(dict.fromkeys([*named, *_USUAL]))


def _threshold(chosen: Data) -> str:
    """With every digit, since a rounded one would cut elsewhere."""
    return "-" if chosen["threshold"] is None else repr(chosen["threshold"])


def _found_in(data: Data) -> Iterator[tuple[str, int, Data]]:
    """(name, size, what was chosen) for each part."""
    if not any("chosen" in part for part in (data, *data.get("classes", {}).values())):
        return
    segments, periods = data.get("segments", ()), data.get("periods", ())
    parts = [
        ("all", data),
        *((f"last {name}", part) for name, part in data.get("windows", {}).items()),
        *((f"{', '.join(part['segment'])} = {segment_name(part)}", part) for part in segments),
        *zip(period_names(periods), periods, strict=True),
    ]
    for name, part in parts:
        if "chosen" in part:
            yield name, part["n"], part["chosen"]
        for label, one in part.get("classes", {}).items():
            yield label if part is data else f"{label} in {name}", part["n"], one["chosen"]
