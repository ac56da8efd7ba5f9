"""The join on Dask. Runs stay on the workers' disks, and only ids and answers move between them.

Partitions are matched in a few groups, so the tasks grow in number as the parts do, and no faster.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from streameval.accumulators.bins import Ints
from streameval.errors import InputError
from streameval.logs import LogReader
from streameval.logs.sources.files import LogSource
from streameval.pipeline.board import Board
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.spec import Input
from streameval.replay.cluster.reading import Cluster, opening_of
from streameval.replay.cluster.tasks import Account, Assignment, Scored, reading
from streameval.replay.join.partitions import Answers, SpilledAnswers, answered
from streameval.replay.join.runs import RunKeys, SpilledRun, SpillSummary, spilled
from streameval.replay.join.shuffle import count_outcomes
from streameval.replay.join.spill import shared_spill
from streameval.replay.reading import Logs
from streameval.replay.spec import ReplaySpec

_GROUPS_PER_THREAD, _MOST_GROUPS = 2, 64


class DaskShuffle:
    """`spec` is the one for the workers."""

    def __init__(self, spec: ReplaySpec, cluster: Cluster) -> None:
        self._spec, self._cluster, self._dask = spec, cluster, cluster.dask
        self._runs: dict[Input, list[Any]] = {}  # a future for each part
        self._rows: list[Ints] = []  # for each part of the predictions, by bucket

    def read(self, role: Input, reader: LogReader, sources: Sequence[LogSource]) -> SpillSummary:
        """A part is read again if it spelled or numbered anything unlike one process."""
        cluster, intake = self._cluster, self._cluster.logs.intake
        opening, parts = opening_of(cluster.logs, reader, sources), cluster.parts(reader, sources)
        ahead = Logs(self._spec, sources, lambda rejected: None, deepcopy(intake.encoder))
        with suppress(InputError):  # the first part meets it again
            list(ahead.with_ids(opening.batches, role))

        def submit(place: int, like: LogReader, encoder: Encoder, row: int) -> tuple[Any, Any]:
            more = self._spec, role, like, encoder, row
            task = self._dask.submit_on_file(spill_part, parts[place], *more, priority=-place)
            return cluster.halves(task)

        def again(stale: Sequence[bool], encoder: Encoder) -> None:
            like = reader.continued(sources[0])
            rows = np.cumsum([0, *(account.reader.rows_read for account in accounts)]).tolist()
            redone = {
                at: submit(at, like, encoder, rows[at]) for at in np.flatnonzero(stale).tolist()
            }
            for at, (future, runs[at]) in redone.items():
                accounts[at] = self._dask.result(future)
                if fault := accounts[at].fault:
                    raise fault

        first = [submit(at, opening.reader, ahead.intake.encoder, 0) for at in range(len(parts))]
        futures, runs = map(list, zip(*first, strict=True))
        del first
        accounts: list[Account] = []
        stale = []
        for account, spelled_alike in cluster.accounts(reader, parts, futures):
            stale.append(not spelled_alike or (self._spec.reading.in_order and bool(accounts)))
            accounts.append(account)
        again(stale, ahead.intake.encoder)
        again(
            [not _absorb(intake.encoder, each.logs.intake.encoder) for each in accounts],
            intake.encoder,
        )
        self._runs[role], summary = runs, SpillSummary()
        for account in accounts:
            assert account.summary is not None
            summary.absorb(account.summary)
            if role == "predictions":
                self._rows.append(account.summary.rows)
        return summary

    def counted(self, board: Board, edges: Sequence[int], now: int | None) -> Board:
        dask, assignment = self._dask, Assignment(self._spec, board.task)
        count = min(_GROUPS_PER_THREAD * max(dask.threads(), 1), _MOST_GROUPS, len(edges) - 1)
        groups = list(pairwise(at * (len(edges) - 1) // count for at in range(count + 1)))
        answers = [self._matched(edges[first : last + 1]) for first, last in groups]
        fates = [dask.submit(getitem, each, 1) for each in answers]
        rows = np.add.reduceat([np.zeros_like(self._rows[0]), *self._rows], edges[:-1], axis=1)
        boards = []
        for runs, span in zip(self._runs["predictions"], pairwise(rows.cumsum(0)), strict=True):
            own = [
                dask.submit(partial(cut_answers, *(each[first:last] for each in span)), theirs)
                for (first, last), theirs in zip(groups, answers, strict=True)
            ]
            task = partial(count_part, assignment, board.encoder, edges, now)
            boards.append(dask.submit(task, runs, *own))
        root = self._cluster.merged(assignment, boards)
        del answers, boards, own, runs  # so that the workers drop what they have used
        self._runs.clear()
        board = self._cluster.board(root)
        for each in fates:
            board.counts.update(dask.result(each))
        return board

    def _matched(self, edges: Sequence[int]) -> Any:
        cut = partial(cut_keys, edges[0], edges[-1])
        pieces = [self._dask.submit(cut, runs) for log in self._runs.values() for runs in log]
        roles = [role for role, log in self._runs.items() for _ in log]
        return self._dask.submit(
            partial(match_group, roles, edges, self._spec.counting.wait_length), *pieces
        )


def _absorb(encoder: Encoder, later: Encoder) -> bool:
    """Number what a later part has found. False if that part gave it other numbers."""
    encoder.classes.admit(later.classes.constraints)
    encoder.given.absorb(later.given)
    segments = list(map(encoder.segments.number, later.segments.keys))
    classes = encoder.classes.numbers(later.classes)
    are_alike = encoder.features.absorb(later.features)
    return are_alike and all(each == list(range(len(each))) for each in (segments, classes))


def spill_part(
    source: LogSource,
    spec: ReplaySpec,
    role: Input,
    opening: LogReader,
    encoder: Encoder,
    rows_before: int,
) -> tuple[Account, list[SpilledRun]]:
    runs: list[SpilledRun] = []
    with reading(spec, source, opening, deepcopy(encoder)) as account:
        account.reader.rows_read = rows_before  # from which rows that meet in order are numbered
        stream = account.logs.with_ids(account.reader.batches(), role)
        runs, account.summary = spilled(
            stream, role, shared_spill(), timed=spec.counting.wait is not None
        )
        account.reader.rows_read -= rows_before
    return account, runs


def cut_keys(first: int, stop: int, runs: Sequence[SpilledRun]) -> list[RunKeys]:
    return [run.keys.cut(first, stop) for run in runs]


def match_group(
    roles: Sequence[Input], edges: Sequence[int], wait: int | None, *pieces: Sequence[RunKeys]
) -> Answers:
    logs: Mapping[Input, list[RunKeys]] = {role: [] for role in roles}
    for role, keys in zip(roles, pieces, strict=True):
        logs[role].extend(keys)
    return answered(logs, edges, wait, shared_spill(), 1)


def cut_answers(starts: Ints, stops: Ints, answers: Answers) -> list[SpilledAnswers]:
    return list(map(SpilledAnswers.cut, answers.records, starts.tolist(), stops.tolist()))


def count_part(
    assignment: Assignment,
    encoder: Encoder,
    edges: Sequence[int],
    now: int | None,
    runs: Sequence[SpilledRun],
    *answers: Sequence[SpilledAnswers],
) -> Scored:
    board = Board(assignment.spec.counting, assignment.task, deepcopy(encoder))
    try:
        count_outcomes(board, runs, edges, [each for group in answers for each in group], now)
    except InputError as fault:
        return fault
    return board
