"""Following a file: each row once, whatever is done to it, while running or in between."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.formats.blocks import MAX_RECORD
from streameval.monitor.sources import FileSource, PipeSource, pairing, text
from streameval.monitor.sources.base import SourceStatus
from tests.monitor.waiting import eventually

HEADER = "id,label,score\n"


class Follower:
    """One that `restarts` has only its position left at each look."""

    def __init__(self, path, restarts):
        self.path, self.restarts = path, restarts
        self.ids, self.gaps, self.rejected = [], [], []
        self.source = self.started(None)

    def started(self, position):
        source = FileSource(self.path, once=False, resumable=True)
        source.open(LogSettings(id="id", need_time="optional"), json.loads(json.dumps(position)))
        return source

    def look(self):
        while True:
            delivery = self.source.read()
            self.gaps += delivery.gaps
            self.rejected += delivery.rejected
            if delivery.batch is not None:
                self.ids += map(int, delivery.batch.ids.to_pylist())
                self.rejected += delivery.batch.rejected
            if self.restarts:
                self.source.close()
                self.source = self.started(self.source.position)
            if not delivery.is_behind:
                return self.ids


@pytest.fixture(autouse=True)
def without_waiting_for_writers(monkeypatch):
    monkeypatch.setattr(pairing, "SETTLING", 0)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


@pytest.fixture(params=[False, True], ids=["running", "restarting"])
def follower(request, log):
    follower = Follower(log, request.param)
    yield follower
    follower.source.close()


def rows(*numbers):
    return "".join(f"{number},1,0.75\n" for number in range(*numbers))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def rename(log, target):
    log.rename(target)
    log.write_text(HEADER)


def copy_and_truncate(log, target):
    shutil.copy(log, target)
    log.write_text("")


def compress(log, target):
    target.with_name(f"{target.name}.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    log.write_text(HEADER)


def test_a_line_counts_once_it_is_whole(log, follower):
    whole = "\ufeff" + HEADER + rows(3)
    for written, character in enumerate(whole, 1):
        append(log, character)
        assert follower.look() == list(range(max(whole[:written].count("\n") - 1, 0)))
    assert not follower.rejected + follower.gaps


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
@pytest.mark.parametrize("name", ["log.csv.{}", "log.csv-2026010{}", "log-2026-01-0{}.csv"])
@pytest.mark.parametrize("size", [2, 100])
def test_rotations_lose_and_repeat_nothing(log, follower, rotate, name, size):
    log.write_text(HEADER + rows(size))
    follower.look()
    for turn in range(1, 5):
        append(log, rows(turn * size, (turn + 1) * size))
        rotate(log, log.with_name(name.format(turn)))
        if turn == 3:
            follower.look()
    append(log, rows(5 * size, 6 * size))
    assert sorted(follower.look()) == list(range(6 * size))
    assert not follower.rejected + follower.gaps


def test_each_step_of_a_rotation_may_be_seen(log, follower):
    first, second, packed = (log.with_name(f"log.csv.{end}") for end in ("1", "2", "2.gz"))
    log.write_text(HEADER + rows(100))
    steps = [
        lambda: first.write_text(HEADER),
        lambda: append(first, rows(50)),
        lambda: append(first, rows(50, 100)),
        lambda: append(log, rows(100, 102)),  # after the copy, so only the follower has these
        lambda: log.write_text(rows(102, 110)),
        lambda: first.rename(second),
        lambda: packed.write_bytes(gzip.compress(second.read_bytes())[:30]),
        lambda: packed.write_bytes(gzip.compress(second.read_bytes())),
        second.unlink,
        lambda: log.rename(first),
        lambda: append(first, rows(110, 115)),  # the writer has yet to reopen its log
        lambda: log.write_text(HEADER + rows(115, 120)),
        lambda: append(first, rows(120, 125)),
        packed.unlink,
    ]
    for step in steps:
        follower.look()
        step()
    assert follower.look() == list(range(125))
    assert not follower.rejected + follower.gaps


def test_a_copy_that_is_packed_long_after_its_rotation_is_not_read_again(log, follower):
    log.write_text(HEADER + rows(3))
    follower.look()
    rename(log, first := log.with_name("log.csv.1"))
    os.utime(first, (0, 0))
    follower.look()
    log.with_name("log.csv.2.gz").write_bytes(gzip.compress(first.read_bytes()))
    first.unlink()
    follower.look()
    append(log, rows(3, 5))
    rename(log, first)
    assert (follower.look(), follower.gaps) == (list(range(5)), [])


def test_packed_copies_may_be_renumbered_while_they_are_caught_up_on(log):
    log.write_text(HEADER + rows(2))
    follower = Follower(log, restarts=False)
    follower.look()
    leave_copies(log, 3, compress)
    taken = [int(each) for each in follower.source.read().batch.ids.to_pylist()]
    for turn in (3, 2, 1):
        log.with_name(f"log.csv.{turn}.gz").rename(log.with_name(f"log.csv.{turn + 1}.gz"))
    assert (sorted(taken + follower.look()), follower.gaps) == (list(range(8)), [])
    follower.source.close()


def test_files_that_are_not_this_log_are_left_alone(log, follower):
    log.with_name("log.csv.1").write_text(HEADER + rows(900, 910))
    log.write_text(HEADER + rows(5))
    follower.look()
    for name in ("log-2.csv", "log.csv.bak", "other.csv"):
        log.with_name(name).write_text(HEADER + rows(800, 810))
    log.with_name("log.csv.1").rename(log.with_name("log.csv.2"))
    append(log, rows(5, 7))
    rename(log, log.with_name("any name at all"))
    assert follower.look() == list(range(7))
    assert not follower.gaps


def leave_copies(log, count, rotate=rename):
    """Copy n has the rows 2n and 2n + 1, after the two that the log began with."""
    for turn in range(1, count + 1):
        append(log, rows(2 * turn, 2 * turn + 2))
        rotate(log, log.with_name(f"log.csv.{turn}"))
        for copy in log.parent.glob(f"log.csv.{turn}"):
            os.utime(copy, (turn, turn))


@pytest.mark.parametrize("rotate", [rename, compress])
@pytest.mark.slow
def test_more_copies_are_read_than_can_be_open(log, rotate):
    resource = pytest.importorskip("resource")
    log.write_text(HEADER + rows(2))
    follower = Follower(log, restarts=False)
    follower.look()
    leave_copies(log, 200, rotate)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_use = len(list(Path("/dev/fd").iterdir()))
    resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + 80, usual[1]))
    try:
        assert sorted(follower.look()) == list(range(402))
        follower.restarts = True
        follower.look()
        append(log, rows(402, 404))
        assert follower.look()[402:] == [402, 403]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
        follower.source.close()
    assert not follower.rejected + follower.gaps


def test_old_copies_may_move_vanish_and_grow_while_they_are_caught_up_on(log):
    log.write_text(HEADER + rows(2))
    follower = Follower(log, restarts=False)
    follower.look()
    leave_copies(log, 30)
    assert follower.source.read().batch.ids.to_pylist() == ["2", "3"]
    log.with_name("log.csv.3").unlink()
    log.with_name("log.csv.2").rename(log.with_name("log.csv.3"))
    assert follower.look() == [0, 1, 4, 5, *range(8, 62)]
    [gap] = follower.gaps
    assert "log.csv.3 was truncated or removed" in gap
    for count in (1000, 1002):  # past the size at which a copy is first told apart
        append(log.with_name("log.csv.5"), rows(len(follower.ids) + 4, count))
        os.utime(log.with_name("log.csv.5"), (5, 5))
        assert follower.look()[-1] == count - 1
    assert len(follower.ids) == 998
    follower.source.close()


def test_the_status_tells_what_is_unread_and_whether_the_file_is_there(log):
    follower = Follower(log, restarts=False)
    assert follower.source.status.state == "waiting"
    follower.look()
    assert follower.source.status == SourceStatus(
        "missing", f"{log} does not exist yet", 0, "bytes"
    )
    log.write_text(HEADER + rows(200_000))
    taken = len(follower.source.read().batch)
    assert follower.source.status == SourceStatus("ok", None, len(rows(taken, 200_000)), "bytes")
    log.rename(log.with_name("elsewhere"))
    follower.look()
    gone = f"{log} has been moved away or removed"
    assert follower.source.status == SourceStatus("missing", gone, 0, "bytes")
    log.write_text(HEADER + rows(300_000, 300_001) + "1,1,")
    follower.look()
    assert follower.source.status == SourceStatus("ok", None, 4, "bytes")
    follower.source.close()


def test_a_pipe_waits_flows_and_ends():
    reading, writing = os.pipe()
    source = PipeSource("the pipe", reading)
    source.open(LogSettings(), None)
    assert (source.name, source.status.state) == ("the pipe", "waiting")
    os.write(writing, (HEADER + rows(2)).encode())
    eventually(lambda: source.read().batch)
    assert source.status == SourceStatus("ok")
    os.close(writing)
    eventually(lambda: source.read() and source.status == SourceStatus("ended"))
    os.close(reading)


def test_a_stranger_that_has_taken_over_an_inode_is_not_read(log):
    log.write_text(HEADER + rows(3))
    follower = Follower(log, restarts=True)
    follower.look()
    log.rename(stranger := log.with_name("other.csv"))
    stranger.write_text(HEADER + rows(800, 810))
    assert follower.look() == [0, 1, 2]
    log.write_text(HEADER + rows(3, 5))
    assert (follower.look(), len(follower.gaps)) == ([0, 1, 2, 3, 4], 1)


def test_a_new_file_that_starts_like_the_old_one_is_read(log, follower):
    log.write_text(HEADER + rows(3))
    follower.look()
    rename(log, log.with_name("log.csv.1"))
    append(log, rows(3))
    assert follower.look() == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("count", [1, 50])
def test_truncation_without_a_copy_is_a_gap(log, follower, count):
    log.write_text(HEADER + rows(10))
    follower.look()
    log.write_text(HEADER + rows(100, 100 + count))
    follower.look()
    assert follower.look() == [*range(10), *range(100, 100 + count)]
    assert len(follower.gaps) == 1
    assert "line 12 on are lost" in follower.gaps[0]


def test_a_removed_file_is_finished_if_it_is_still_open_and_else_is_a_gap(log, follower):
    log.write_text(HEADER + rows(3))
    follower.look()
    append(log, rows(3, 5))
    log.unlink()
    log.write_text(HEADER + rows(5, 6))
    assert follower.look() == ([0, 1, 2, 5] if follower.restarts else list(range(6)))
    assert len(follower.gaps) == follower.restarts


def test_a_writer_that_does_not_append_leaves_a_hole(log, follower):
    with log.open("w", buffering=1) as writer:
        writer.write(HEADER + rows(2000))
        follower.look()
        copy_and_truncate(log, log.with_name("log.csv.1"))
        writer.write(rows(2000, 2005))
    assert follower.look() == list(range(2005))
    assert not follower.rejected + follower.gaps


def test_the_last_line_of_a_rotated_file_counts_once_that_is_quiet(log, follower):
    log.write_text(HEADER + "0,1,0.5\n1,1,0.5")
    follower.look()
    rename(log, rotated := log.with_name("log.csv.1"))
    os.utime(rotated, (4e9, 4e9))
    assert follower.look() == [0]
    os.utime(rotated, (0, 0))
    assert follower.look() == [0, 1]


def test_a_stray_quote_and_an_endless_line_spoil_only_themselves(log, follower, monkeypatch):
    monkeypatch.setattr(text, "QUOTE_PATIENCE", 0)
    log.write_text(HEADER + rows(2) + '"2,1,0.5\n' + rows(3, 5))
    assert follower.look() == [0, 1, 3, 4]
    append(log, "x" * 2 * MAX_RECORD + "\n" + rows(5, 7))
    assert follower.look() == [0, 1, 3, 4, 5, 6]
    assert [rejection.line for rejection in follower.rejected] == [4, 7]


def test_a_header_with_other_columns_is_not_taken_for_a_bad_row(log, follower):
    log.write_text(HEADER + rows(2))
    follower.look()
    log.rename(log.with_name("log.csv.1"))
    log.write_text("id,clicked,weight\n2,1,0.5\n")
    with pytest.raises(InputError, match="name the label column"):
        follower.look()


@pytest.mark.parametrize(
    "odd", ["Starting", '{"message": "starting"}', '{"id": 9, "label": 1, "score": 0.5}']
)
def test_an_odd_first_line_in_rotated_json_lines_is_only_a_bad_row(log, follower, odd):
    row = '{"id": %d, "label": 1, "score": 0.5, "time": 1700000000}\n'
    log.write_text(row % 0)
    follower.look()
    log.rename(log.with_name("log.csv.1"))
    log.write_text(f"{odd}\n")
    follower.look()
    append(log, row % 1)
    assert follower.look() == [0, 1]
    assert [rejection.line for rejection in follower.rejected] == [1]


def test_json_lines_rotate_too(log, follower):
    for number in range(4):
        append(log, json.dumps({"id": 2**60 + number, "label": 1, "score": 0.5}) + "\n")
        if number % 2:
            copy_and_truncate(log, log.with_name(f"log.csv.{number}"))
        follower.look()
    assert follower.ids == [2**60 + number for number in range(4)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n", "name the label column"),
        ('[{"id": 1, "label": 1, "score": 1}]\n', "JSON Lines"),
    ],
)
def test_a_log_that_cannot_be_followed_is_an_error(log, follower, content, cause):
    log.write_text(content)
    with pytest.raises(InputError, match=cause):
        follower.look()
