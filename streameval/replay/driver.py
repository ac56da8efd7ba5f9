"""One replay, from its spec to its result."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from streameval.errors import InputError
from streameval.logs.sources.files import LogSource, expand
from streameval.pipeline.board import Board
from streameval.pipeline.dependence import widened_totals
from streameval.pipeline.report import Reporter
from streameval.pipeline.spec import Input
from streameval.replay.baseline import with_baseline
from streameval.replay.counting import count
from streameval.replay.reading import Logs
from streameval.replay.reference import reference_of
from streameval.replay.result import ReplayResult, build_result
from streameval.replay.spec import ReplaySpec
from streameval.reports.withholding import refuse_misread


def replay(spec: ReplaySpec) -> ReplayResult:
    options, outputs = spec.options, spec.outputs
    inputs: dict[Input, list[LogSource]] = {}
    if spec.counting.joined:
        inputs["labels"] = expand(options.labels_from, options.labels_query, "labels_query")
    inputs["predictions"] = expand(options.logs, options.query)
    if options.challenger_from is not None:
        inputs["challenger"] = expand(
            options.challenger_from, options.challenger_query, "challenger_query"
        )
    sources = list(chain(*inputs.values()))
    paths = [each.path or "-" for each in sources if each.frame is None and not each.query]
    if paths.count("-") > 1:
        raise InputError("standard input can be read only once")
    fill = _board_of
    if options.workers is not None or options.scheduler is not None:
        from streameval.replay.cluster import driver as cluster

        cluster.check(spec, sources)
        fill = cluster.board_of
    spec.check_files(paths)
    if spec.counting.reference is not None:
        spec = spec.with_reference(reference_of(spec, spec.task.make()))
    spec = with_baseline(spec, spec.task.make())
    with outputs.keeping_rejects() as keep:
        board, now = fill(spec, logs := Logs(spec, sources, keep), inputs)
    pa.default_memory_pool().release_unused()  # a report of many periods needs the room
    board.counts.update(logs.counts)
    reading = logs.describe()
    board.encoder.segments.order_by(reading.segment_categories)
    reporter = Reporter(
        board, now, True, outputs.metrics_for(spec.task.name), choose=outputs.threshold_rule
    )
    reporter = replace(reporter, is_frozen=True, explain=outputs.explain, since=outputs.since)
    refuse_misread(reporter.withholding.cautions)
    report = reporter.report()
    report.reading = reading
    return build_result(
        partial(widened_totals, board),
        report,
        outputs,
        reporter.grouped,
        logs.warnings(board),
        sides=reporter.sides(),
    )


def _board_of(
    spec: ReplaySpec, logs: Logs, inputs: Mapping[Input, Sequence[LogSource]]
) -> tuple[Board, int | None]:
    """The board, and if waits end, the time by which they do."""
    if spec.counting.holds_ids:
        from streameval.replay.join.shuffle import LocalShuffle, join_logs

        with closing(LocalShuffle(spec, logs)) as shuffle:
            return join_logs(spec, logs, inputs, shuffle)
    stream = logs.events(reader := logs.reader(inputs["predictions"], spec.reading))
    first = list(islice(stream, 1))  # after which the reader knows the classes
    board = Board(spec.counting, spec.task.make(reader.classes), logs.intake.encoder)
    count(board, chain(first, stream))
    return board, None
