"""One replay, from its spec to its result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from streameval.errors import InputError
from streameval.logs import LogReader
from streameval.logs.sources.files import LogSource, expand
from streameval.pipeline.board import Board
from streameval.pipeline.events import concatenated
from streameval.pipeline.intake import pointing_to_labels
from streameval.pipeline.join.join import Join
from streameval.pipeline.report import Reporter
from streameval.pipeline.times import LatestTimes
from streameval.replay.counting import count, in_slices
from streameval.replay.reading import Logs
from streameval.replay.reference import reference_of
from streameval.replay.result import ReplayResult, concluded
from streameval.replay.spec import ReplaySpec


def replay(spec: ReplaySpec) -> ReplayResult:
    label_sources = (
        expand(spec.labels_from, spec.labels_query, "labels_query") if spec.joined else []
    )
    sources = expand(spec.logs, spec.query)
    files = [each for each in sources + label_sources if each.frame is None and not each.query]
    paths = [source.path or "-" for source in files]
    if paths.count("-") > 1:
        raise InputError("standard input can be read only once")
    if is_split := spec.workers is not None or spec.scheduler is not None:
        from streameval.replay.cluster import driver as cluster

        cluster.check(spec, sources)
    spec.check_files(paths)
    if spec.reference is not None:
        spec = replace(spec, reference=reference_of(spec, spec.make_task()))
    with spec.keeping_rejects() as keep:
        logs, now = Logs(spec, sources + label_sources, keep), None
        reader = logs.reader(sources, spec.reading)
        if spec.joined:
            board, now = _joined(spec, logs, reader, label_sources)
        elif is_split:
            board = cluster.board_of(spec, logs, reader, sources)
        else:
            stream = logs.events(reader)
            first = list(islice(stream, 1))  # after which the reader knows the classes
            board = Board(spec, spec.make_task(reader.classes), logs.intake.encoder)
            count(board, chain(first, stream))
    board.counts.update(logs.counts)
    reporter = Reporter(board, now, True, spec.metrics_for(spec.task), choose=spec.threshold_rule)
    report = reporter.report()
    report.context |= logs.context()
    return concluded(board.totals(), report, spec, reporter.grouped, logs.warnings(board))


def _joined(
    spec: ReplaySpec, logs: Logs, reader: LogReader, label_sources: Sequence[LogSource]
) -> tuple[Board, int | None]:
    """The board, and if waits end, the latest time in either log. Both are held in memory."""
    with pointing_to_labels(
        [each for each in label_sources if each.size or each.frame is not None]
    ):
        encoder, predictions = logs.intake.encoder, list(logs.events(reader))
    label_reader = logs.reader(label_sources, spec.reading.for_labels(reader.classes))
    labels = list(logs.events(label_reader, "labels"))
    logs.intake.check_lengths(reader.rows_read, label_reader.rows_read)
    board = Board(spec, spec.make_task(label_reader.classes), encoder)
    ids, size = logs.ids.numbers(), sum(map(len, predictions))
    sides = replace(concatenated(predictions), ids=ids[:size]), concatenated(labels)
    sides = sides[0], replace(sides[1], ids=ids[size:])
    dates = [side.dates for side in sides] if spec.wait is not None else []
    now = LatestTimes().add(np.concatenate(dates), spec.shortest_span) if dates else None
    outcomes = Join(board).of_whole_logs(*sides, now)
    del ids, sides, dates
    count(board, in_slices(outcomes))
    return board, now
