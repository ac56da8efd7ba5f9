"""The section that leads to a cause: each segment's errors over time."""

from collections.abc import Iterable, Sequence

import numpy as np

from streameval.accumulators.binary import BinaryState, Counts
from streameval.accumulators.multiclass import MulticlassState
from streameval.metrics.names import split_key
from streameval.metrics.table import HIGHER, METRICS, CountMetric
from streameval.reports.contents import period_of, segment_of
from streameval.reports.page.cells import segment_view
from streameval.reports.page.focus import identity
from streameval.reports.report import Report
from streameval.reports.sections.places import SegmentSection
from streameval.reports.source import AnyState
from streameval.reports.tables import Data
from streameval.reports.text import printable
from streameval.reports.withholding import Figures, why_withheld_in

MAX_CELLS = 100_000  # segments of periods, in a file

SegmentCounts = Iterable[tuple[int, Counts]]
"""The confusion counts of some segments, each with its place in a list of them."""

_ERRORS = {(0, 1): "False negatives", (1, 0): "False positives", (1, 1): "Wrong decisions"}


def counts_of(state: AnyState, subject: str | None) -> Counts:
    """Those of one class or of all. A multiclass task has only right and wrong."""
    if isinstance(state, BinaryState):
        return state.counts()
    if subject is None and isinstance(state, MulticlassState):
        return state.right.total, 0, state.wrong.total, 0
    names = [name for name in state.names() if subject in (None, str(name))]
    tp, fp, fn, tn = sum((state.against_rest(name).counts() for name in names), np.zeros(4))
    return tp, fp, fn, tn


def causes_section(
    segments: Sequence[SegmentSection],
    spans: Iterable[tuple[str | None, str | None, SegmentCounts]],
    metric: str | None = None,
) -> Data:
    """The errors are those that worsen `metric`. The page compares one time with an earlier."""
    row = METRICS.get(split_key(metric or "accuracy")[0])
    if not (isinstance(row, CountMetric) and row.share and row.direction):
        return causes_section(segments, spans)
    wrong = np.sign(row.share.rest if row.direction == HIGHER else row.share.part)
    cases = np.sign(np.add(row.share.part, row.share.rest))
    return {
        "id": "causes",
        "kind": "causes",
        "title": "Extra errors",
        "errors": _ERRORS[wrong[1], wrong[2]],
        "segments": [{"name": printable(one.name), "view": segment_view(one)} for one in segments],
        "spans": [
            (start, end, [(at, float(wrong @ cell), float(cases @ cell)) for at, cell in cells])
            for start, end, cells in spans
        ],
    }


def causes_in(whole: Report) -> list[Data]:
    """The section for a file, with as many of the latest periods as it has room for."""
    if not (whole.segments and whole.periods and period_of(whole.periods[0]).end):
        return []
    if why_withheld_in(whole, Figures.COUNTS):
        return []
    places = {identity(part): place for place, part in enumerate(whole.segments)}
    periods = whole.periods[-max(MAX_CELLS // len(places), 2) :]

    def counts(period: Report) -> SegmentCounts:
        parts = (part for part in period.segments or () if identity(part) in places)
        return [(places[identity(part)], _counts_in(part.confusion)) for part in parts]

    spans = [(period_of(p).start, period_of(p).end, counts(p)) for p in periods]
    section = causes_section(list(map(segment_of, whole.segments)), spans)
    if len(periods) < len(whole.periods):
        section["cautions"] = [f"Only the latest {len(periods):,} periods are compared."]
    return [section]


def _counts_in(confusion: Data) -> Counts:
    if "matrix" not in confusion:
        return confusion["tp"], confusion["fp"], confusion["fn"], confusion["tn"]
    right = sum(row[place] for place, row in enumerate(confusion["matrix"]))
    return right, 0, sum(map(sum, confusion["matrix"])) - right, 0
