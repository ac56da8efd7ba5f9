"""Read logs to their ends, as events."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from streameval.accumulators.checks import check_time
from streameval.logs import LogBatch, LogReader, LogSettings, Rejection
from streameval.logs.sources.files import LogSource
from streameval.logs.values.ids import canonical_ids
from streameval.pipeline.board import Board
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Events
from streameval.pipeline.intake import REJECTED, Intake
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.spec import Input
from streameval.pipeline.times import Horizon
from streameval.replay.spec import ReplaySpec
from streameval.reports.sections.inputs import ReadingSection


class Logs:
    """All the logs of a run, which are at `sources`. It tells the spec's `progress`.

    Attributes
    ----------
    counts
        The fates of rows before they reach the board.
    """

    def __init__(
        self,
        spec: ReplaySpec,
        sources: Sequence[LogSource],
        keep: KeepRejected,
        encoder: Encoder | None = None,
    ) -> None:
        self.intake = Intake(spec, encoder or Encoder(spec.counting, spec.task.name), self.skip)
        self.counts: Counter[str] = Counter()
        self.horizon = Horizon(check_time(time.time()))
        self._spec, self._keep = spec, keep
        self._size = (
            0 if any(s.size is None for s in sources) else sum(s.size or 0 for s in sources)
        )
        self._readers: list[LogReader] = []
        self._first_skipped = ""

    def reader(self, sources: Sequence[LogSource], settings: LogSettings) -> LogReader:
        self._readers.append(LogReader(sources, settings, vocabulary=self.intake.vocabulary))
        return self._readers[-1]

    def events(self, batches: Iterable[LogBatch]) -> Iterator[Events]:
        return (events for events, _ in self.with_ids(batches, "predictions"))

    def with_ids(
        self, batches: Iterable[LogBatch], role: Input
    ) -> Iterator[tuple[Events, pa.Array | None]]:
        matter = (
            self._spec.counting.wait
            if role == "labels"
            else self._spec.reading.need_time == "required"
        )
        for batch in map(LogBatch.as_challenger, batches) if role == "challenger" else batches:
            events, ids = self.intake.admit(
                batch, role, self.counts, self.horizon if matter else None
            )
            self.tell_progress()
            must_meet = ids is not None and self._spec.counting.holds_ids
            yield events, canonical_ids(ids) if must_meet else ids

    def skip(self, rejected: Sequence[Rejection]) -> None:
        if rejected:
            self._first_skipped = self._first_skipped or str(rejected[0])
            self._keep(rejected)

    def absorb(self, later: "Logs") -> None:
        """Account for rows that were read elsewhere."""
        self.counts.update(later.counts)
        self.intake.absorb(later.intake)

    def tell_progress(self, done: int | None = None) -> None:
        """The bytes that are `done` are those that the readers have read, unless told."""
        if self._spec.options.progress is not None:
            if done is None:
                done = sum(each.bytes_done for each in self._readers)
            share = done / self._size if self._size else None
            self._spec.options.progress(sum(each.rows_read for each in self._readers), share)

    def describe(self) -> ReadingSection:
        return self.intake.describe((each.settings, each.columns) for each in self._readers)

    def warnings(self, board: Board) -> list[str]:
        warnings = [warning for reader in self._readers for warning in reader.warnings]
        warnings += self.skipped(board.counts)
        return list(dict.fromkeys([*warnings, *self.intake.doubts(board)]))

    def skipped(self, counts: Counter[str]) -> Iterator[str]:
        if skipped := sum(counts[fate] for fate in REJECTED.values()):
            which = "a bad row:" if skipped == 1 else f"{skipped:,} bad rows; the first:"
            yield f"skipped {which} {self._first_skipped}"
