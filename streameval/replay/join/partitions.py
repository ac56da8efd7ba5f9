"""Match the ids of each partition, and give the predictions their answers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import NO_TIME
from streameval.pipeline.events import Events
from streameval.pipeline.join.join import Matcher
from streameval.pipeline.records import event_starts
from streameval.pipeline.spec import Input
from streameval.replay.join.challengers import with_challengers
from streameval.replay.join.numbering import BUCKETS
from streameval.replay.join.runs import (
    RunKeys,
    SpilledRun,
    SpillSummary,
    events_in,
    numbered_keys,
)
from streameval.replay.join.spill import Spill, Spilled, gathered
from streameval.threads import run_in_order

PARTITION_BYTES = 12 << 20


class SpilledAnswers(NamedTuple):
    """If a challenger's scores take some answers several records, it has their `event_starts`."""

    records: Spilled
    starts: Spilled | None

    def cut(self, first: int, stop: int) -> "SpilledAnswers":
        if (starts := self.starts) is None:
            return SpilledAnswers(self.records.cut(first, stop), None)
        base, start, end = gathered([starts.cut(at, at + 1) for at in (0, first, stop)]).tolist()
        records = self.records.cut(start - base, end - base)
        return SpilledAnswers(records, starts.cut(first, stop + 1))


class Answers(NamedTuple):
    """For each of some partitions, records for its predictions; and the fates of their events."""

    records: list[SpilledAnswers]
    counts: Counter[str]


def partition_edges(summary: SpillSummary) -> list[int]:
    """The bucket with which each partition starts, and the end of the last."""
    shares = (np.cumsum(summary.sizes) - summary.sizes) // PARTITION_BYTES
    return [*np.unique(shares, return_index=True)[1].tolist(), BUCKETS]


def answered(
    logs: Mapping[Input, Sequence[RunKeys]],
    edges: Sequence[int],
    wait: int | None,
    spill: Spill,
    threads: int,
) -> Answers:
    """Match the partitions between these edges. The keys start with the first of them."""

    def match(buckets: tuple[int, int]) -> tuple[SpilledAnswers, Counter[str]]:
        first, stop = (bucket - edges[0] for bucket in buckets)
        pieces = {role: [keys.cut(first, stop) for keys in log] for role, log in logs.items()}
        sides = dict(zip(pieces, numbered_keys(list(pieces.values())), strict=True))
        labels = _with_dates_shown(sides.get("labels", Events()), pieces.get("labels", ()))
        matcher = Matcher(wait, counts := Counter[str]())
        answers = matcher.of_whole_logs(sides["predictions"], labels)
        challengers = sides.get("challenger", Events())
        answers = with_challengers(answers, sides["predictions"], challengers, counts)
        starts = event_starts(records := answers.records())
        kept = SpilledAnswers(spill.put(records), None if starts is None else spill.put(starts))
        return kept, counts

    answers = Answers([], Counter())
    jobs = (partial(match, buckets) for buckets in pairwise(edges))
    for records, counts in run_in_order("join", jobs, threads=threads, ahead=len(edges)):
        answers.records.append(records)
        answers.counts.update(counts)
    return answers


def rows_by_partition(keys: RunKeys, edges: Sequence[int]) -> Ints:
    return np.diff(keys.starts[edges, 0]).astype(np.int64)


def outcomes(
    runs: Sequence[SpilledRun], edges: Sequence[int], answers: Sequence[SpilledAnswers]
) -> Iterator[Events]:
    """The predictions that stand, in their own order. The answers start with the first run's."""
    starts = np.zeros(len(answers), np.int64)
    for keys, records in runs:
        assert records is not None
        stops = starts + rows_by_partition(keys, edges)
        pieces = map(SpilledAnswers.cut, answers, starts.tolist(), stops.tolist())
        theirs = events_in(piece.records for piece in pieces)
        events, starts = events_in([records]), stops
        assert events.ids is not None
        theirs = theirs[events.ids.astype(np.intp)]
        both = Events.of_columns(events.columns() | theirs.columns(), len(events))
        yield replace(both, ids=None, filtered=None).where(~theirs.are_filtered)


def _with_dates_shown(labels: Events, pieces: Sequence[RunKeys]) -> Events:
    """A run has only noted what it had itself shown by each undated label."""
    if labels.label_times is None:
        return labels
    earlier = np.maximum.accumulate([NO_TIME, *(keys.latest for keys in pieces[:-1])])
    shown = np.repeat(earlier, [keys.records.size for keys in pieces])
    return replace(labels, places=shown if labels.places is None else shown.clip(labels.places))
