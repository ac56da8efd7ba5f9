"""The steps of a join, and how one process takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from streameval.logs import LogReader
from streameval.logs.sources.files import LogSource
from streameval.pipeline.board import Board
from streameval.pipeline.intake import pointing_to_labels
from streameval.pipeline.join.join import Join
from streameval.pipeline.spec import Input
from streameval.replay.counting import count, in_slices
from streameval.replay.join.partitions import SpilledAnswers, answered, outcomes, partition_edges
from streameval.replay.join.runs import SpilledRun, SpillSummary, spilled
from streameval.replay.join.spill import Spill
from streameval.replay.reading import Logs
from streameval.replay.spec import ReplaySpec

_THREADS = 2


class Shuffle(Protocol):
    def read(self, role: Input, reader: LogReader, sources: Sequence[LogSource]) -> SpillSummary:
        """Spill a log. Its reader ends as if it had read it."""

    def counted(self, board: Board, edges: Sequence[int], now: int | None) -> Board:
        """A board like this empty one, with the outcomes."""


def join_logs(
    spec: ReplaySpec, logs: Logs, inputs: Mapping[Input, Sequence[LogSource]], shuffle: Shuffle
) -> tuple[Board, int | None]:
    """The board, and the latest time of a prediction or a label."""
    label_sources = inputs.get("labels", ())
    last = first = logs.reader(inputs["predictions"], spec.reading)
    with pointing_to_labels([s for s in label_sources if s.size or s.frame is not None]):
        summary = shuffle.read("predictions", first, inputs["predictions"])
    if spec.counting.joined:
        last = logs.reader(label_sources, spec.reading.for_labels(first.classes))
        summary.absorb(shuffle.read("labels", last, label_sources))
        logs.intake.check_lengths(first.rows_read, last.rows_read)
    if spec.challenger_reading is not None:
        reading = replace(spec.challenger_reading, classes=first.classes)
        second = logs.reader(inputs["challenger"], reading)
        summary.absorb(shuffle.read("challenger", second, inputs["challenger"]))
        logs.intake.check_lengths(first.rows_read, second.rows_read, kind="the challenger")
    board = Board(spec.counting, spec.task.make(last.classes), logs.intake.encoder)
    now = summary.now(spec.counting.shortest_span)
    return shuffle.counted(board, partition_edges(summary), now), now


def count_outcomes(
    board: Board,
    runs: Sequence[SpilledRun],
    edges: Sequence[int],
    answers: Sequence[SpilledAnswers],
    now: int | None,
) -> None:
    join = Join(board)
    ended = (join.ended(events, now) for events in outcomes(runs, edges, answers))
    count(board, (part for events in ended for part in in_slices(events)))


class LocalShuffle:
    def __init__(self, spec: ReplaySpec, logs: Logs) -> None:
        self._wait, self._logs, self._spill = spec.counting.wait_length, logs, Spill()
        self._runs: dict[Input, list[SpilledRun]] = {}

    def read(self, role: Input, reader: LogReader, sources: Sequence[LogSource]) -> SpillSummary:
        stream = self._logs.with_ids(reader, role)
        self._runs[role], summary = spilled(stream, role, self._spill, timed=self._wait is not None)
        return summary

    def counted(self, board: Board, edges: Sequence[int], now: int | None) -> Board:
        keys = {role: [run.keys for run in runs] for role, runs in self._runs.items()}
        answers = answered(keys, edges, self._wait, self._spill, _THREADS)
        board.counts.update(answers.counts)
        count_outcomes(board, self._runs["predictions"], edges, answers.records, now)
        return board

    def close(self) -> None:
        self._spill.close()
