"""Pool the states of monitors that each saw a share of the events into one report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

from streameval.accumulators.state import Dump
from streameval.errors import InputError, listed, option
from streameval.evaluators.segment_keys import OVERFLOW
from streameval.monitor.alerts.manager import KEPT_CHANGES
from streameval.monitor.clock import wall_time
from streameval.monitor.state import MonitorState
from streameval.monitor.store.archive import read_state
from streameval.monitor.store.folder import FILE
from streameval.monitor.store.settings import describe_differences, differences
from streameval.monitor.view import View
from streameval.pipeline.dependence import widened_totals
from streameval.pipeline.narrowing import regroup
from streameval.pipeline.outputs import Outputs
from streameval.pipeline.periods import parse_time, periods_of
from streameval.pipeline.rules import named_segments
from streameval.pipeline.selection import ShowOptions, time_range
from streameval.replay.result import ReplayResult, build_result
from streameval.reports.report import iso_time

_TELLING_SAMPLES = 100  # fewer may be alike by chance


def pool_states(folders: Sequence[str], part: ShowOptions, outputs: Outputs) -> ReplayResult:
    """The report of one monitor that had seen what each has committed. They may be running."""
    _check_folders(folders)
    outputs.check_files(Path(folder, FILE) for folder in folders)
    states = {folder: read_state(folder) for folder in folders}
    for (first, one), (second, other) in combinations(states.items(), 2):
        if reason := next(_conflicts(one, other), None):
            raise InputError(f"cannot merge {first} and {second}: {reason}")
    board = states[folders[0]].board
    board.task = board.task.trusting(part.trust)
    pool = MonitorState(board.blank())
    pool.board.encoder.segments.named = named_segments(outputs.require)
    for folder, state in states.items():
        try:
            _absorb(pool, state)
        except InputError as error:
            raise InputError(f"cannot merge {folder} with those before it: {error}") from None
    outputs.check_gates(board.task, board.spec.by, None)
    view = _view_of(pool, list(states.values()), outputs.metrics_for(board.task.name))
    view = replace(view, choose=outputs.threshold_rule, explain=outputs.explain)
    warnings = list(_omissions(pool, states)) if len(states) > 1 else []
    zone = part.tz or board.spec.zone
    if outputs.since is not None:
        since = parse_time(str(outputs.since), zone, option("since"))
        view = replace(view, since=iso_time(since))
    view = view.narrowed(*time_range(part.from_, part.to, zone), part.where)
    if part.every is not None:
        regroup(view.board, periods_of(part.every, zone))
    return build_result(
        partial(widened_totals, view.board),
        view.report(),
        outputs,
        view.grouped,
        warnings,
        sides=view.sides(),
    )


def _check_folders(folders: Sequence[str]) -> None:
    for folder in folders:
        if Path(folder).is_file():
            raise InputError(f"{folder} is a file; monitors' states merge only with each other")
        if not Path(folder, FILE).is_file():
            raise InputError(f"{folder} is not a monitor's state, a directory with {FILE} in it")
    for first, second in combinations(folders, 2):
        if Path(first).samefile(second):
            raise InputError(f"{first} and {second} are one state, which would count twice")


def _conflicts(one: MonitorState, other: MonitorState) -> Iterator[str]:
    if found := differences(one.settings, other.settings):
        yield f"their settings differ; from the first to the second, {describe_differences(found)}"
    if _is_copy(one, other):
        yield "one is a backup or a copy of the other, so the same events would count twice"
    ours, theirs = _partitions_read(one), _partitions_read(other)
    for topic in (topic for topic in ours if topic in theirs):
        if shared := sorted(ours[topic] & theirs[topic]):
            yield (
                f"both read the topic {topic[0]} in partitions {listed(shared)}, which would "
                f"count twice; give each monitor {option('partitions')} of its own"
            )


def _is_copy(one: MonitorState, other: MonitorState) -> bool:
    """A state of an earlier release has no origin, and is known by a part that the two share."""
    ours, theirs = one.board, other.board
    if one.origin and other.origin:
        return one.origin == other.origin and bool(ours.next_place and theirs.next_place)
    if one.clock == other.clock and one.times == other.times and ours.counts == theirs.counts:
        return bool(ours.next_place)
    shared = sorted(ours.periods.keys() & theirs.periods.keys(), key=lambda period: period.start)
    for period in shared[:1]:
        first, second = (
            b.evaluator(b.periods[period], b.periods[period].whole) for b in (ours, theirs)
        )
        return first.n >= _TELLING_SAMPLES and first == second
    return False


def _topics(state: MonitorState) -> Iterator[tuple[tuple[str, str | None], Dump]]:
    """The positions in Kafka topics, each under the topic's name and cluster."""
    for position in state.positions.values():
        if isinstance(position, dict) and position.get("offsets") and "topic" in position:
            yield (position["topic"], position["cluster"]), position


def _partitions_read(state: MonitorState) -> dict[tuple[str, str | None], set[int]]:
    return {topic: set(map(int, position["offsets"])) for topic, position in _topics(state)}


def _omissions(pool: MonitorState, states: Mapping[str, MonitorState]) -> Iterator[str]:
    """The ways in which the pool falls short of one monitor."""
    every: dict[tuple[str, str | None], set[int]] = {}
    for state in states.values():
        for topic, position in _topics(state):
            every.setdefault(topic, set()).update(range(position["partitions"]))
    for topic, partitions in every.items():
        read = (_partitions_read(state).get(topic, ()) for state in states.values())
        if unread := sorted(partitions.difference(*read)):
            yield f"no state has read partitions {listed(unread)} of the topic {topic[0]}"
    if OVERFLOW in pool.board.total.numbers:
        cap = option("max_segments")
        yield f"past {cap}, some of a listed segment's rows may be in the overflow"


def _absorb(pool: MonitorState, state: MonitorState) -> None:
    pool.board.absorb(state.board)
    pool.gaps += state.gaps
    pool.changes = sorted(pool.changes + state.changes, key=lambda change: change["time"])
    history = sorted(pool.alert_history + state.alert_history, key=lambda alert: alert["since"])
    pool.alert_history = history[-KEPT_CHANGES:]
    for feed, time in state.latest.items():
        pool.latest[feed] = max(time, pool.latest.get(feed, time))


def _view_of(pool: MonitorState, states: Sequence[MonitorState], metrics: Sequence[str]) -> View:
    """Windows end where the foremost monitor's do, but nothing is final before the last's is."""
    wall, is_complete = wall_time(), all(state.pace == "replay" for state in states)
    times = [state.clock.now for state in states if state.clock.now is not None]
    now = (max if is_complete else min)(times, default=None)
    ends = [pool.latest.get("predictions"), *(state.window_end(wall) for state in states)]
    if (end := max((end for end in ends if end is not None), default=None)) is not None:
        pool.board.advance(end)
    moment = pool.board, now, is_complete, metrics
    return View(*moment, is_frozen=True, state=pool, wall=wall, alert_history=pool.alert_history)
