"""Small requests take a lane and are counted later, with the results of the checked route."""

import json
import random
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from threading import Event

import pytest

import streameval as se
from streameval.accumulators.checks import SECOND
from streameval.errors import StateError
from streameval.monitor.core import Core
from streameval.monitor.forgetting import forget_in
from streameval.monitor.lookup import look_up
from streameval.monitor.service.caps import CappedIntake
from streameval.monitor.service.lane import RowLane
from streameval.monitor.service.posts import Post, Posts
from streameval.monitor.spec import serve_spec
from streameval.monitor.store.archive import read_state
from streameval.monitor.store.backup import back_up
from streameval.monitor.store.folder import FILE
from streameval.monitor.store.ledger import Ledger
from tests.monitor.pieces import recorder_of

NOW = 1_800_000_000
ODD_IDS = [
    "True",
    "7.0",
    " 7",
    "a|b",
    "1e+5",
    "",
    None,
    "é",
    "123E4567-E89B-12D3-A456-426614174000",
]
ODD_SCORES = ["0,5", "50%", None, "", [0.5], 1e300, -3, 1e-9, True, "0.25"]
TIMES = [NOW - 5, NOW - 1.5, "2027-01-15T07:00:00Z", NOW + 9999, "soon", None, 12]


class Served:
    """A core with its requests, but without threads."""

    def __init__(self, core):
        intake = partial(CappedIntake, core.spec, core.board, callers=nullcontext())
        self.core, self._posts = core, Posts(core, intake, Event())

    def post(self, feed, rows, key=None):
        self._posts.submit(post := Post(feed, json.dumps(rows).encode(), "json", key))
        self._posts.commit()
        return post.answer.result()

    def report(self):
        with self.core.view() as view:
            report = view.report().to_dict()
        return {key: report[key] for key in ("rows", "confusion", "segments") if key in report}


@contextmanager
def served(state, **options):
    spec = serve_spec(state=state, **options)
    with closing(Core(spec, spec.task.make(), lambda: NOW * SECOND)) as core:
        yield Served(core)


def request(rng, dates_labels, has_classes):
    def usually(plain, odd):
        return rng.choice(odd) if rng.random() < 0.07 else plain

    feed, rows = rng.choice(["predictions", "labels"]), []
    extras = {name for name in ("label", "time", "weight") if rng.random() < 0.15}
    if feed == "labels":
        extras = {"time"} if dates_labels else set()
    for _ in range(rng.choice([1, 1, 1, 3])):
        row = {"id": usually(rng.randrange(60), ODD_IDS)}
        if feed == "predictions":
            row["score"] = usually(row["id"] and len(str(row["id"])) / 3, ODD_SCORES)
            if has_classes:
                scores = {name: usually(rng.random(), ODD_SCORES) for name in "01"}
                row["score"] = usually(scores, [{"1": 0.1, "0": 0.9}, {"0": 1}, [0.2, 0.8], {}])
            row["shop"] = usually(rng.choice("ab"), [" a", None, 1, [1]])
        if feed == "labels" or "label" in extras:
            row["label"] = usually(rng.randrange(2), [True, "?", 2, None])
        if "time" in extras:
            row["time"] = usually(NOW - rng.random(), TIMES)
        if "weight" in extras:
            row["weight"] = rng.choice([2, 2, -1])
        rows.append(row)
    return feed, rows


@pytest.mark.parametrize(
    "options", [{}, {"where": ["shop!=b"], "missing": "0", "wait": "1h"}, {"task": "multiclass"}]
)
def test_the_lane_and_deferring_change_no_answer_and_no_figure(tmp_path, monkeypatch, options):
    rng, results, taken, records = random.Random(len(options)), [], [], RowLane.records
    requests = [request(rng, "wait" in options, "task" in options) for _ in range(80)]

    def noted(*arguments):
        taken.append(records(*arguments))
        return taken[-1]

    monkeypatch.setattr(RowLane, "records", noted)
    for few in (200, 0):
        monkeypatch.setattr("streameval.monitor.service.posts._FEW_ROWS", few)
        with served(None, no_state=True, by=["shop"], **options) as server:
            answers = [server.post(*each) for each in requests]
            results.append((answers, server.report(), list(map(server.core.lookup, range(60)))))
    assert results[0] == results[1]
    assert sum(each is not None for each in taken) > 10


@pytest.fixture
def killed(tmp_path):
    """The files of a monitor that has acknowledged four predictions and three labels."""
    with served(tmp_path / "state", by=["shop"], alert=["recall < 0.3"]) as server:
        for id_ in range(4):
            server.post("predictions", {"id": id_, "score": 0.9, "shop": "a"}, f"p{id_}")
            if id_ < 3:
                server.post("labels", {"id": id_ and id_ + 1, "label": 1}, f"l{id_}")
        server.post("predictions", {"id": 3, "score": 0.9, "shop": "a"}, "p3")  # a repeat
        back_up(tmp_path / "state", tmp_path / "copy")
    with closing(sqlite3.connect(tmp_path / "copy" / FILE)) as database:
        assert database.execute("SELECT count(*) FROM deferred").fetchone()[0] >= 3
    return tmp_path / "copy"


def test_a_reader_counts_deferred_events(killed):
    counts = read_state(killed).board.counts
    assert (counts["accepted"], counts["labelled"], counts["duplicate"]) == (4, 3, 0)
    assert [look_up(killed, id_)["label"] for id_ in range(4)] == [1, None, 1, 1]


@pytest.mark.parametrize("options", [{}, {"by": ["os"], "discard": True}])
def test_a_start_counts_deferred_events_once_and_knows_their_keys(killed, options):
    for _ in range(2):
        with served(killed, **options) as server:
            server.post("labels", {"id": 3, "label": 1}, "l2")
            report = server.report()
        assert (report["confusion"]["tp"], report["rows"]["unlabelled"]) == (3, 1)
        assert not read_state(killed).board.counts["repeated"]


def test_a_deferred_event_can_be_forgotten_in_a_stopped_state(killed):
    assert forget_in(killed, 3, None, None) == 1
    with served(killed) as server:
        assert server.report()["confusion"]["tp"] == 2
        assert server.core.lookup(3) is None


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE deferred SET checksum = checksum + 1",
        "DELETE FROM deferred WHERE number = (SELECT min(number) FROM deferred)",
    ],
)
def test_damage_to_deferred_events_is_found(killed, damage):
    with closing(sqlite3.connect(killed / FILE)) as database, database:
        database.execute(damage)
    with pytest.raises(StateError, match="deferred events is missing or fails"):
        read_state(killed)


def test_a_forgotten_id_leaves_the_files_though_it_was_deferred(tmp_path):
    with served(tmp_path / "state", examples=2, alert=["recall < 0.3"]) as server:
        for id_ in ("first", "private"):
            server.post("predictions", {"id": id_, "score": 0.9})
        back_up(tmp_path / "state", copy := tmp_path / "copy")
    assert forget_in(copy, "private", None, None) == 1
    held = b"".join(file.read_bytes() for file in copy.iterdir())
    assert b"private" not in held
    assert b"private".hex().encode() not in held


def test_a_source_may_be_tried_again_between_deferred_events(tmp_path):
    with served(tmp_path) as server:
        for id_ in range(3):
            server.post("predictions", {"id": id_, "score": 0.9})
            Ledger().attach(server.core.database, server.core.lock, "labels")
        assert read_state(tmp_path).board.counts["accepted"] == 3


@pytest.mark.parametrize("options", [{}, {"tz": "Asia/Tokyo"}])
def test_a_prediction_whose_time_is_missing_is_dated_on_arrival(options):
    with served(None, no_state=True, **options) as server:
        times = ["NA", NOW, "nan", " "]
        server.post("predictions", [{"id": n, "score": 1, "time": t} for n, t in enumerate(times)])
        assert {server.core.lookup(id_)["time"] for id_ in range(4)} == {"2027-01-15T08:00:00Z"}


@pytest.mark.parametrize("dates", [(None, 5), (5, None), (None, 500), (5, None, 50)])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("together", [False, True])
def test_an_undated_label_goes_by_its_arrival_in_any_batch(dates, place, together):
    """The last label wins, wherever its prediction comes, and beside an id with a later one."""
    labels = [
        {"id": "a", "label": int(number == len(dates)), "time": ago and NOW - ago}
        for number, ago in enumerate(dates, 1)
    ]
    other = {"id": "b", "score": 0.5, "time": NOW - 100}
    with served(None, no_state=True) as server:

        def post(rows):
            for body in filter(None, [rows] if together else rows):
                server.post("labels", body)
                server.core.lookup("a")

        server.post("predictions", other)
        server.post("labels", {"id": "b", "label": 1, "time": NOW})
        post(labels[:place])
        server.post("predictions", [other, other | {"id": "a"}])
        post(labels[place:])
        assert server.core.lookup("a")["label"] == 1


def test_a_flush_counts_deferred_events():
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        recorder = recorder_of(monitor).open_to_posts()
        for id_ in range(3):
            recorder.submit(post := Post("predictions", b'{"id":%d,"score":0.5}' % id_, "json"))
            post.answer.result()
        monitor.flush()
        assert recorder.core.board.counts["accepted"] == 3
