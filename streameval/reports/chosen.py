"""How a report shows the thresholds that were chosen."""

from collections.abc import Iterator

from streameval.reports.contents import Contents, part_groups
from streameval.reports.sections.chosen import ChosenSection
from streameval.reports.tables import CELLS, Table, amount, number

_TOLD_REASONS = 5


def blocks(report: Contents) -> tuple[list[str], Table, list[str]] | tuple[()]:
    """Return a sentence, a table with a row for each part, and why some have no threshold."""
    if not (found := list(_all_chosen(report))):
        return ()
    first = found[0][2]
    keys = first.shown_metrics
    rows = [
        [name, amount(size), one.threshold_text, *(number(one.metrics[key]) for key in keys)]
        for name, size, one in found
    ]
    if (own := report.chosen) is None:
        answer = "each class has its own, against the rest"
    elif own.undefined:
        answer = "there is none"
    else:
        counts = ", ".join(f"{amount(own.confusion[cell])} {cell.upper()}" for cell in CELLS)
        answer = f"predict positive if score > {own.threshold_text}, which gives {counts}"
    reasons = [f"For {name}, {one.undefined}." for name, _, one in found if one.undefined]
    if (more := len(reasons) - _TOLD_REASONS) > 0:
        reasons[_TOLD_REASONS:] = [f"There is none for {more:,} more; JSON has each reason."]
    table = Table.of_numbers(["chosen for", "n", "score >", *keys], rows)
    return [f"The best threshold by {first.rule}: {answer}."], table, reasons


def _all_chosen(report: Contents) -> Iterator[tuple[str, int, ChosenSection]]:
    """Yield (name, size, what was chosen) for each part."""
    if not any(part.chosen for part in (report, *(report.classes or {}).values())):
        return
    named = [("all", report)]
    for kind, title, names, parts in part_groups(report):
        prefix = {"window": "last ", "segment": f"{title} = ", "period": ""}[kind]
        named += [(prefix + name, part) for name, part in zip(names, parts, strict=True)]
    for name, part in named:
        if part.chosen:
            yield name, part.n, part.chosen
        for label, one in (part.classes or {}).items():
            if one.chosen:
                yield str(label) if part is report else f"{label} in {name}", part.n, one.chosen
