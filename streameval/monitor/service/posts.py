"""Requests that wait for a monitor's writer. They are read together, and share a commit."""

import os
import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, islice
from threading import Event, Lock
from typing import Protocol

import numpy as np

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.state import Dump
from streameval.errors import InputError, StateError, StreamEvalError
from streameval.logs import LogBatch, Rejection
from streameval.logs.bodies import BodyFormat, BodyReader, BodyRow
from streameval.logs.fields import texts
from streameval.monitor.admission import admit_batch
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.core import Core
from streameval.monitor.service.lane import RowLane
from streameval.monitor.store.database import encoded
from streameval.monitor.store.receipts import Receipt, digest_of
from streameval.pipeline.events import Events, concatenated
from streameval.pipeline.intake import Intake
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.records import EventRecords
from streameval.pipeline.selection import Moment
from streameval.pipeline.spec import Feed
from streameval.roles import CHALLENGER_ROLES, ROLES
from streameval.sending import STAMPED

MAX_LISTED = 5_000  # rejected rows in one answer
MAX_WAITING_BYTES = 64 << 20

_OVERHEAD = 4096  # bytes that a request takes besides its body
_SMALL = 64 << 10  # a body of this size may overdraw the limit, so large ones cannot crowd it out
_COMMIT_POSTS, _COMMIT_BYTES, _SHARED_BYTES = 2000, 8 << 20, 4 << 20
_FEW_ROWS = 200  # of a commit; more are checked as columns, and counted at once
_LONGEST_LINGER = 0.2  # seconds


class BusyError(StreamEvalError):
    """Too many requests are waiting."""


class KeyReusedError(InputError):
    """An idempotency key came back with another body."""


@dataclass(eq=False)
class Post:
    """One request. Its `answer` is JSON, and comes once its events are committed."""

    feed: Feed
    body: bytes
    format: BodyFormat
    key: str | None = None
    is_from_client: bool = False  # so its fields have the client's names, whatever the options say
    answer: Future[str] = field(default_factory=Future)
    rows: list[BodyRow] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.body) + _OVERHEAD

    def __post_init__(self) -> None:
        self.receipt_key = self.key and digest_of(f"{self.feed}/{self.key}")


class Writable(Protocol):
    """A monitor, as the routes that need the write token see it."""

    def submit(self, post: Post) -> None:
        """Queue a request without waiting, or raise `BusyError` or `StateError`."""

    def lookup(self, id: str) -> Dump | None:
        """Return what is held of an id, if anything is."""

    def forget(self, id: str | None = None, *, from_: Moment = None, to: Moment = None) -> int:
        """Take out an id or a range of time, and return how many events went."""


class Posts:
    """Any thread may `submit`, which sets `woken`. Only the core's writer may `commit`.

    `intake_with` makes the intake, from the function that gets its bad rows.
    """

    def __init__(
        self,
        core: Core,
        intake_with: Callable[[KeepRejected], Intake],
        woken: Event,
        keep_rejected: KeepRejected = lambda rejected: None,
    ) -> None:
        self._core, self._woken, self._keep = core, woken, keep_rejected
        self._rejected: list[Rejection] = []
        self._intake_with = intake_with
        self._intake = intake_with(self._rejected.extend)
        self._reader = cache(self._new_reader)
        self._lanes: dict[BodyReader, RowLane] = {}
        self._numbering: object = None  # of segments and classes, when the lanes were started
        self._queue, self._bytes, self._lock = deque[Post](), 0, Lock()
        self._expected, self._expected_by = 0, 0.0  # requests for the next commit
        self._gathered = Event()
        self._process = os.getpid()
        self._refusal: str | None = None

    def submit(self, post: Post) -> None:
        if os.getpid() != self._process:
            raise StateError("the monitor belongs to the parent process; create one after the fork")
        with self._lock:
            if self._refusal is not None:
                raise StateError(self._refusal)
            if self._bytes + post.size > MAX_WAITING_BYTES * (1.5 if post.size < _SMALL else 1):
                raise BusyError("the monitor cannot keep up; try again")
            self._queue.append(post)
            self._bytes += post.size
        if self._has_enough() and not self._gathered.is_set():
            self._gathered.set()
        if not self._woken.is_set():
            self._woken.set()

    def renew_intake(self) -> None:
        """Take up the core's new board, after a recount. Only for the writer."""
        self._intake, self._numbering = self._intake_with(self._rejected.extend), None

    def linger(self) -> None:
        """Give the callers that the last commit answered a moment to join the next one.

        Most of a small commit's cost is fixed, and they would otherwise take turns in two halves.
        """
        self._gathered.clear()
        if self._queue and not self._has_enough():
            self._gathered.wait(max(self._expected_by - time.monotonic(), 0))

    def commit(self) -> None:
        """Count a batch of the waiting requests, and answer them."""
        if not self._queue:
            return
        posts: list[Post] = []
        start = time.monotonic()
        try:
            with self._core.lock:
                self._core.check()
                self._gather(posts)
                answers = self._count(posts)
        except BaseException as error:
            failure = StateError(self._core.failure or f"the monitor stopped on {error!r}")
            for post in posts:
                if not post.answer.done():
                    post.answer.set_exception(failure)
            raise
        self._expected, now = len(answers) + len(self._queue), time.monotonic()
        self._expected_by = now + min(2 * (now - start), _LONGEST_LINGER)
        for post, answer in answers.items():
            post.answer.set_result(answer)
        if self._queue:
            self._woken.set()

    def stop(self, reason: str) -> None:
        """Refuse the requests that still wait, and all further ones."""
        with self._lock:
            self._refusal = self._refusal or reason
            refused, self._queue = self._queue, deque()
        for post in refused:
            post.answer.set_exception(StateError(self._refusal))

    def _has_enough(self) -> bool:
        return len(self._queue) >= self._expected or self._bytes >= _SHARED_BYTES

    def _gather(self, posts: list[Post]) -> None:
        """Parse requests, and answer at once those that have nothing to count."""
        with self._lock:
            waiting = list(islice(self._queue, _COMMIT_POSTS))
        keys = [key for post in waiting if (key := post.receipt_key)]
        receipts = self._core.receipts.find(keys, self._core.wall())
        rows, size, room, new_keys = 0, 0, self._core.batch_size, set[str | None]()
        for post in waiting:
            # A repeat of a request in this commit waits for that one's receipt.
            key = post.receipt_key
            if rows >= room or size >= _COMMIT_BYTES or (key and key in new_keys):
                return
            with self._lock:
                if not self._queue:  # it has been stopped
                    return
                self._bytes -= self._queue.popleft().size
            posts.append(post)
            try:
                if key in receipts:
                    if (answer := receipts[key].answer_to(post.body)) is None:
                        raise KeyReusedError("this Idempotency-Key was used for another body")
                    post.answer.set_result(answer)
                else:
                    classes = self._core.board.encoder.classes
                    post.rows = self._reader_of(post).rows(post.body, post.format, classes)
                    new_keys.add(key)
            except Exception as error:  # nothing has changed, so only this request fails
                post.answer.set_exception(error)
            rows, size = rows + len(post.rows), size + post.size

    def _count(self, posts: list[Post]) -> dict[Post, str]:
        groups: dict[object, list[Post]] = defaultdict(list)
        for post in posts:
            if not post.answer.done():
                reader = self._reader_of(post)
                groups[post if reader.may_add_classes else reader].append(post)
        posts = [post for alike in groups.values() for post in alike]
        are_few = 0 < sum(len(post.rows) for post in posts) <= _FEW_ROWS
        if are_few and (parts := self._by_lane(groups.values())) is not None:
            answers = {post: _answer(len(post.rows), ()) for post in posts}
            if self._core.defer(parts, _receipts(answers), is_known=True):
                return answers
        arrivals, answers = Arrivals(), {}
        for alike in groups.values():
            for group, batches, broken in self._checked(alike):
                answers |= self._admit(group, batches, broken, arrivals, teaches=are_few)
        arrivals.receipts = _receipts(answers)
        if are_few and not arrivals.counts:
            parts = [(f, each.records()) for f, own in arrivals.events.items() for each in own]
            if parts and self._core.defer(parts, arrivals.receipts, is_known=False):
                return answers
        self._core.take(arrivals, more=self._core.outcomes.may_grow)
        return answers

    def _by_lane(self, groups: Iterable[list[Post]]) -> list[tuple[Feed, EventRecords]] | None:
        """Return the records of each group of requests, if all their rows are like known ones."""
        parts, wall = [], self._core.wall()
        for posts in groups:
            rows = [row for post in posts for row in post.rows]
            lane = self._lane_of(posts[0])
            if not rows or (records := lane.records(rows, wall, self._core.spec.skew)) is None:
                return None
            parts.append((posts[0].feed, records))
        return parts

    def _lane_of(self, post: Post) -> RowLane:
        board, reader = self._core.board, self._reader_of(post)
        numbering = len(board.eras), board.counts["forgotten"], len(board.encoder.classes)
        if numbering != self._numbering:
            self._lanes, self._numbering = {}, numbering
        if reader not in self._lanes:
            self._lanes[reader] = RowLane(reader, is_binary=board.task.name == "binary")
        return self._lanes[reader]

    def _checked(
        self, posts: list[Post]
    ) -> Iterator[tuple[list[Post], list[LogBatch], list[Rejection]]]:
        """This changes nothing, so any fault is laid on the one request that caused it."""
        rows = [row for post in posts for row in post.rows]
        try:
            read = self._reader_of(posts[0]).batches(rows, len(self._core.board.encoder.classes))
        except Exception as error:
            if len(posts) == 1:
                posts[0].answer.set_exception(error)
            else:
                for post in posts:
                    yield from self._checked([post])
        else:
            yield posts, *read

    def _admit(
        self,
        posts: list[Post],
        batches: list[LogBatch],
        broken: list[Rejection],
        arrivals: Arrivals,
        *,
        teaches: bool,
    ) -> dict[Post, str]:
        feed = posts[0].feed
        self._intake.reject(broken, feed, arrivals.counts)
        stamps = _stamps(posts) if feed == "labels" and posts[0].is_from_client else []
        objects = [row for post in posts for row in post.rows] if teaches else []
        for events in self._events(feed, batches, arrivals.counts):
            is_whole = len(batches) == 1 and batches[0].wanted is None and events.clear_ids is None
            if is_whole and len(events) == len(objects) and not posts[0].is_from_client:
                self._lane_of(posts[0]).learn(objects, events)
            if stamps and (dates := events.label_times) is not None:
                events = replace(events, arrived=np.where(np.isin(dates, stamps), dates, NO_TIME))
            arrivals.events[feed].append(events)
        starts = [0, *accumulate(len(post.rows) for post in posts)]
        rejected: list[list[Rejection]] = [[] for _ in posts]
        for row in sorted(self._rejected, key=lambda row: row.line):
            place = bisect_left(starts, row.line) - 1
            line = row.line - starts[place]
            rejected[place].append(replace(row, file=f"/api/{feed}", line=line))
        self._rejected.clear()
        for rows in filter(None, rejected):
            self._keep(rows)
        return {
            post: _answer(len(post.rows), rows) for post, rows in zip(posts, rejected, strict=True)
        }

    def _events(
        self, feed: Feed, batches: list[LogBatch], counts: Counter[str]
    ) -> Iterator[Events]:
        """Those with ids are put back in the order of their rows, which decides among repeats."""
        parts, lines = [], []
        for batch in batches:
            events = admit_batch(self._core, self._intake, batch, feed, counts)
            if events.ids is None or len(batches) == 1:
                yield events
            else:
                parts.append(events)
                wanted = batch.lines if batch.wanted is None else batch.lines[batch.wanted]
                own = np.setdiff1d(wanted, [row.line for row in self._rejected])
                lines.append(
                    np.pad(own, (0, len(events) - len(own)))
                )  # filtered ones have no order
        if parts:
            yield concatenated(parts)[np.argsort(np.concatenate(lines))]

    def _reader_of(self, post: Post) -> BodyReader:
        return self._reader(post.feed, post.is_from_client, post.format == "csv")

    def _new_reader(self, feed: Feed, is_from_client: bool, is_csv: bool) -> BodyReader:
        spec, task = self._core.spec, self._core.board.task
        settings = replace(spec.reading, classes=texts(task.classes), need_time="optional")
        if is_from_client:
            unnamed = replace(settings, holds="outcomes", label_id=None, label_time=None)
            settings = replace(unnamed.with_roles("by", "feature"), time_format="us")
        if is_from_client and task.name == "multilabel":  # whose labels come as true or false
            settings = replace(settings, positive=None, negative=())
        if not is_csv:  # the numbers of JSON have a point
            settings = replace(settings, decimal=None)
        takes_challenger = spec.counting.takes_challenger and task.name != "multilabel"
        roles = [
            name
            for name, role in ROLES.items()
            if role.keyword and name != "feature"
            if takes_challenger or name not in CHALLENGER_ROLES
        ]
        return BodyReader(settings, feed == "labels", roles, "$" if is_from_client else "")


def _receipts(answers: dict[Post, str]) -> dict[str, Receipt]:
    return {
        key: Receipt.of(post.body, answer)
        for post, answer in answers.items()
        if (key := post.receipt_key)
    }


def _stamps(posts: list[Post]) -> list[int]:
    """Return the times that a `Client` gave to labels whose caller gave none."""
    rows = (row for post in posts for row in post.rows if type(row) is dict and STAMPED in row)
    times = (str(row.get("$time")) for row in rows)
    return [int(text) for text in times if text.isdecimal() and len(text) < 19]


def _answer(rows: int, rejected: Sequence[Rejection]) -> str:
    if not rejected:
        return f'{{"accepted":{rows},"rejected":[]}}'
    listed = [{"row": row.line, "error": row.problem} for row in rejected[:MAX_LISTED]]
    unlisted = {"unlisted": len(rejected) - len(listed)} if len(rejected) > MAX_LISTED else {}
    return encoded({"accepted": rows - len(rejected), "rejected": listed} | unlisted)
