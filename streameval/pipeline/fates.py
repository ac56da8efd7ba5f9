"""What became of the rows and labels that were read, as a report tells it."""

from collections.abc import Iterator

from streameval.errors import option, quoted
from streameval.pipeline.board import Board
from streameval.pipeline.join.matching import LABEL_FATES
from streameval.reports.report import Report, iso_time


def fates_of_rows(board: Board, *, is_narrowed: bool) -> dict[str, int]:
    counts = board.counts
    rows = {
        "used": (used := counts["labelled"] - counts["pending_labelled"]),
        "unlabelled": counts["accepted"] - counts["pending"] - used,
        "rejected": counts["rejected"],
    }
    if counts["pending"]:
        rows["pending"] = counts["pending"]
    if board.spec.has_several_logs or counts["duplicate"]:
        rows["duplicate"] = counts["duplicate"]
    if counts["filtered"] or is_narrowed or board.spec.selects:
        rows["filtered"] = counts["filtered"]
    return {"read": sum(rows.values())} | rows


def fates_of_labels(board: Board) -> dict[str, int] | None:
    """None where labels come with their predictions. `unmatched` falls when one is met."""
    if not board.spec.joined:
        return None
    counts = board.counts
    labels = {fate: counts[fate] for fate in LABEL_FATES}
    if counts["blank"]:
        labels["blank"] = counts["blank"]
    if counts["filtered_labels"]:
        labels["filtered"] = counts["filtered_labels"]
    labels["rejected"] = counts["rejected_labels"]
    return {"read": sum(labels.values())} | labels


def notes_on_fates(
    board: Board, report: Report, clock: int | None, *, is_narrowed: bool
) -> Iterator[str]:
    """Tell of unmatched labels, stray times and assumed labels.

    A running `clock` gets to the first events after a real gap, which then are no strays.
    """
    spec, counts = board.spec, board.counts
    if spec.wait is not None and counts["unmatched"] and "unmatched" not in report.cautions:
        yield (
            f"{counts['unmatched']:,} of the labels are unmatched: no prediction has their id, "
            f"or they came further than {option('wait')} from its time."
        )
    strays = [time for time in board.strays.times.strays if clock is None or time > clock]
    if strays and (spec.shortest_span or spec.total_window):
        yield (
            f"{len(strays):,} of the predictions are dated far ahead of the rest, up to "
            f"{iso_time(strays[-1])}. They move no window and end no wait; check their times."
        )
    if counts["assumed"]:
        label = "a label" if spec.missing is None else quoted(str(spec.missing))
        which = "all the predictions, here or left out" if is_narrowed else "the predictions"
        yield f"No label came for {counts['assumed']:,} of {which}; {label} was assumed."
