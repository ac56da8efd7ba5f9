"""A folder or a glob in `watch`."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from sklearn import metrics

import streameval as se
from streameval.monitor.sources.base import Delivery
from streameval.monitor.sources.folder.catalog import KEPT_GONE, Catalog, Found, Stamp
from streameval.monitor.sources.folder.completeness import Content
from streameval.monitor.store.archive import read_state, stored_settings
from streameval.monitor.store.ledger import Ledger
from tests.monitor.following import following
from tests.monitor.pieces import watched_once
from tests.monitor.waiting import eventually

HEADER = "label,score\n"


def aged(path, seconds=10):
    os.utime(path, (time.time() - seconds,) * 2)
    return path


def put(path, content, age=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return aged(path, age)


def rows(*scores):
    return "".join(f"1,0.{score}\n" for score in scores)


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def read(logs, tmp_path, capsys):
    """Run once more on the same state. It gives the rows so far, and what this run said."""

    def read(source=logs, **options):
        report = watched_once(source, state=tmp_path / "state", **options)
        return report["rows"]["read"], capsys.readouterr().out

    return read


def write_workbook(table, path):
    book = openpyxl.Workbook()
    for row in [table.column_names, *(list(row.values()) for row in table.to_pylist())]:
        book.active.append(row)
    book.save(path)


def as_csv(table):
    return HEADER + "".join("{label},{score}\n".format(**row) for row in table.to_pylist())


WRITERS = {
    "csv": lambda table, path: path.write_text(as_csv(table)),
    "tsv": lambda table, path: path.write_text(as_csv(table).replace(",", "\t"), "utf-16"),
    "csv.gz": lambda table, path: path.write_bytes(gzip.compress(as_csv(table).encode())),
    "json": lambda table, path: path.write_text(json.dumps(table.to_pylist())),
    "jsonl": lambda table, path: path.write_text("\n".join(map(json.dumps, table.to_pylist()))),
    "parquet": parquet.write_table,
    "feather": feather.write_feather,
    "xlsx": write_workbook,
}


def sample(seed, size=50):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=size)
    return pa.table({"label": labels, "score": (rng.random(size) * 0.7 + labels * 0.3).round(3)})


def test_every_format_counts_once_with_its_partition(logs, tmp_path):
    tables = []
    for seed, (suffix, write) in enumerate(WRITERS.items()):
        path = put(logs / f"country={'DE' if seed % 2 else 'FR'}" / f"{seed}.{suffix}", "")
        tables.append(sample(seed))
        write(tables[-1], path)
        aged(path)
        report = watched_once(logs, state=tmp_path / "state", by="country")
        assert report["rows"]["read"] == 50 * len(tables)
    assert len(report["segments"]) == 2
    for segment in report["segments"]:
        part = pa.concat_tables(tables[segment["segment"] == {"country": "DE"} :: 2])
        assert segment["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(*part.columns))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_that_is_cut_short_waits(logs, read, suffix):
    WRITERS[suffix](sample(0), path := logs / f"a.{suffix}")
    whole = path.read_bytes()
    put(path, whole[:-5])
    assert read() == (0, f"{path}: unfinished, so it is not counted yet\n")
    put(path, whole)
    assert read() == (50, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has a file open")
def test_a_file_that_is_open_for_writing_waits(logs, read):
    with put(logs / "a.csv", HEADER + rows(1)).open("a"):
        assert read()[0] == 0
    assert read() == (1, "")


def test_a_glob_leaves_out_temporary_files_and_the_rejects(logs, read):
    put(logs / "a.dat", HEADER + rows(1) + "1,oops\n")
    put(logs / "b.dat.tmp", HEADER + rows(2))
    (logs / "latest.dat").symlink_to("a.dat")
    assert read(logs / "*", rejects=logs / "rejects.csv")[0] == 2
    (logs / "b.dat.tmp").rename(logs / "b.dat")
    assert read(logs / "*", rejects=aged(logs / "rejects.csv")) == (3, "")


def test_a_file_that_is_moved_packed_or_restored_does_not_count_again(logs, read):
    first = put(logs / "a.csv", HEADER + rows(1, 2))
    assert read() == (2, "")
    moved = first.rename(logs / "a.csv.1")
    put(first, HEADER + rows(3))
    assert read() == (3, f"{moved} was {first}, so its rows do not count again\n")
    put(logs / "a.csv.1.gz", gzip.compress(moved.read_bytes()))
    moved.unlink()
    assert read()[0] == 3
    shutil.copytree(logs.rename(logs.with_name("backup")), logs)
    assert read() == (3, "")


def test_a_copy_counts_as_in_replay_and_is_pointed_out(logs, read):
    first, second = (put(logs / name, HEADER + rows(1)) for name in ("a.csv", "b.csv"))
    assert read() == (2, f"{second} is a copy of {first}, and counts too\n")


def test_only_the_new_rows_of_a_file_that_grew_count(logs, read):
    text = HEADER + rows(1) + "1,oops\n" + rows(2)
    path = put(logs / "a.csv", text)
    assert read()[0] == 3
    put(path, text + rows(3))
    assert read() == (4, "")
    put(path.rename(logs / "b.csv"), text + rows(3, 4, 5))
    assert read() == (6, "")


def test_a_last_line_without_an_end_counts_after_a_minute(logs, read):
    path = put(logs / "a.csv", HEADER + "1,0.1", age=100)
    assert read()[0] == 1
    put(path, HEADER + rows(15, 2))
    count, said = read()
    assert (count, "everything is counted afresh" in said) == (2, True)


def test_a_file_that_cannot_be_read_stops_the_folder_unless_gaps_are_allowed(logs, read):
    put(logs / "a.csv", HEADER + rows(1))
    put(logs / "b.csv", "label,prediction\n1,1\n")
    packed = put(logs / "c.csv.gz", gzip.compress((HEADER + rows(2)).encode())[:-5], age=100)
    put(logs / "d.csv", HEADER + rows(3))
    with pytest.raises(se.InputError, match=r"b\.csv: name the score.*mend or remove it"):
        read()
    count, said = read(allow_gaps=True)
    assert (count, len(said.splitlines())) == (2, 2)
    with pytest.raises(se.InputError, match=r"b\.csv: name the score column"):
        read(on_error="stop")
    put(packed, gzip.compress((HEADER + rows(2)).encode()))
    (logs / "b.csv").unlink()
    assert read()[0] == 3


def test_a_file_that_stopped_a_run_is_read_by_the_next(logs, read):
    put(logs / "a.csv", HEADER + rows(1))
    put(logs / "b.csv", HEADER + rows(2) + "1,oops\n")
    with pytest.raises(se.InputError, match="oops"):
        read(on_error="stop")
    assert read()[0] == 3


def test_bad_input_is_explained(logs):
    with pytest.raises(se.InputError, match="there are no logs"):
        watched_once(logs)
    with pytest.raises(se.InputError, match="no such folder"):
        watched_once(logs / "typo" / "*.csv")
    put(logs / "a.csv", HEADER + rows(1))
    with pytest.raises(se.InputError, match="'typo'"):
        watched_once(logs, score="typo")
    with pytest.raises(se.InputError, match=r"^s3://bucket/logs: watch follows local files only"):
        watched_once("s3://key:secret@bucket/logs")


def test_once_waits_for_a_file_that_has_just_been_written(logs):
    put(logs / "a.csv", HEADER + "1,0.5", age=1.5)
    assert watched_once(logs)["rows"]["read"] == 1


def test_a_prediction_without_its_time_is_a_bad_row(logs):
    put(logs / "a.csv", "label,score,time\n1,0.5,2024-01-01\n1,0.5,\n")
    assert watched_once(logs)["rows"]["rejected"] == 1


@pytest.mark.slow
def test_no_wait_ends_while_a_file_of_labels_is_being_written(logs, tmp_path):
    (log := tmp_path / "log.csv").write_text("id,score,time\n")
    logs.rmdir()
    with following(log, labels_from=f"{logs}/", id="id", wait="0.5s", missing="0") as watch:
        eventually(lambda: watch.report()["sources"]["labels"]["state"] == "missing")
        logs.mkdir()
        eventually(lambda: not watch.watch.is_catching_up)
        now = time.time()
        labels = put(logs / "a.csv", f"id,label,time\na,1,{now}")
        with log.open("a") as file:
            file.write(f"a,0.9,{now}\nb,0.9,{now}\n")
        time.sleep(1.5)
        assert watch.report()["rows"]["used"] == 0
        put(labels, f"id,label,time\na,1,{now}\n")
        eventually(lambda: watch.report()["rows"]["used"] == 2)
    assert watch.report()["metrics"]["precision"] == 0.5


def test_a_file_that_leaves_unread_is_a_gap(logs):
    path = put(logs / "a.csv", HEADER + "1,0.")
    with following(logs, allow_gaps=True) as watch:
        time.sleep(0.3)
        path.unlink()
        assert eventually(lambda: watch.warnings) == [f"{path} was removed before it could be read"]


@pytest.mark.slow
def test_kills_in_the_middle_of_files_lose_and_double_nothing(logs, tmp_path):
    tables, state = [sample(seed, 150_000) for seed in range(2)], tmp_path / "state"
    parquet.write_table(tables[0], logs / "a.parquet")
    aged(logs / "a.parquet")
    put(logs / "b.csv", as_csv(tables[1]))
    command = [sys.executable, "-m", "streameval", "watch", logs, "--state", state]

    def committed():
        return read_state(state).board.counts["accepted"] if stored_settings(state) else 0

    for _ in range(2):
        before = committed()
        with subprocess.Popen(command) as process:
            try:
                eventually(lambda before=before: committed() > min(before, 299_999))
            finally:
                process.kill()
    report = watched_once(logs, state=state)
    assert report["rows"]["read"] == 300_000
    expected = metrics.roc_auc_score(*pa.concat_tables(tables).columns)
    assert report["metrics"]["roc_auc"] == pytest.approx(expected, abs=1e-12)
    assert len(json.dumps(read_state(state).positions)) < 200


def test_a_forgotten_file_that_comes_back_is_a_gap():
    catalog, told = Catalog(Ledger(), 0, None), Delivery()

    def entry(number):
        content = Content(1, str(number), {}, True, False)
        file = Found(f"{number}.csv", Stamp(number, 1, number), content)
        return catalog.recognise(file, told) or catalog.new(file, told)

    for number in range(KEPT_GONE + 1):
        (new := entry(number)).is_done = True
        catalog.save(new)
    catalog.unread({})
    catalog.review(told)
    assert entry(1).is_done
    assert not told.gaps
    assert entry(0).is_done
    assert told.gaps == [
        "0.csv is so old that it may have been counted and forgotten, so it is not read"
    ]
