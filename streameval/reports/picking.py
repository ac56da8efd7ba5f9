"""Find the segments of a report that a caller names."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from streameval.accumulators.canonical import segment_text
from streameval.accumulators.columns import several
from streameval.errors import InputError, listed, quoted
from streameval.reports.contents import C, Contents, segment_of

Picks = bool | str | Iterable[Hashable]
"""All, none, or some by name. A segment of several columns is a tuple of their values."""


def names_in(picks: Picks) -> tuple[Hashable, ...]:
    """One name may stand for a list of it."""
    return several(cast(Iterable[Hashable], picks))


def segment_values(report: Contents, picks: Picks) -> list[dict[str, Hashable]]:
    """Return each of the picked segments as its values by column."""
    if not report.segments:
        raise InputError("the report has no segments; they come from by=, or from a Segmented")
    columns = list(segment_of(report.segments[0]).values)
    named = []
    for pick in names_in(picks):
        values = pick if isinstance(pick, tuple | list) else (pick,)
        if len(values) != len(columns) or not all(isinstance(v, Hashable) for v in values):
            form = "a value" if len(columns) == 1 else "a tuple with a value for each"
            raise InputError(f"a segment is {form} of {listed(columns)}, not {quoted(pick)}")
        named.append(dict(zip(columns, values, strict=True)))
    return named


def segments_named(report: C, named: Sequence[dict[str, Hashable]]) -> list[C | None]:
    """Return the part for each of those segments, or None where the report has none."""
    parts = {
        _texts(segment.values): part
        for part in report.segments or ()
        if not (segment := segment_of(part)).overflow
    }
    return [parts.get(_texts(values)) for values in named]


def _texts(values: dict[str, Hashable]) -> tuple[str, ...]:
    return tuple(map(segment_text, values.values()))
