"""The join's temporary files, and the hash that shares ids among its partitions."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

import streameval as se
from streameval.replay.join.numbering import BUCKETS, marks_and_buckets, numbered

pytestmark = pytest.mark.usefixtures("small_batches")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc and /dev")

LOG = pd.DataFrame({"id": range(900), "score": 0.9, "label": 1})


def held_in(folder, pid="self"):
    links = (os.path.realpath(each) for each in Path(f"/proc/{pid}/fd").iterdir())
    return [link for link in links if link.startswith(f"{folder}/")]


@on_linux
@pytest.mark.parametrize("last_label", [1, "oops"])
def test_the_file_has_no_name_and_is_closed_with_the_run(tmp_path, monkeypatch, last_label):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen, labels = set(), LOG.assign(label=["1"] * 899 + [str(last_label)])

    def look(rows, share):
        seen.add((len(held_in(tmp_path)), len(list(tmp_path.iterdir()))))

    try:
        outcome = se.replay_log(LOG, labels_from=labels, id="id", progress=look)
    except se.InputError as error:
        outcome = error  # its traceback holds the run's frames
    assert isinstance(outcome, se.InputError) == (last_label == "oops")
    assert (max(seen), held_in(tmp_path)) == ((1, 0), [])


@on_linux
def test_a_killed_run_leaves_nothing(tmp_path):
    script = """
import pyarrow as pa, sys, streameval as se
from streameval.replay.join import spill
spill.IN_MEMORY = 1
def wait(rows, share):
    if rows > 2:
        print(flush=True)
        sys.stdin.read()
log = pa.table({"id": [1, 2], "score": [0.1, 0.9], "label": [0, 1]})
se.replay_log(log, labels_from=log, id="id", progress=wait)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen([sys.executable, "-c", script], env=environment, **pipes) as process:
        process.stdout.readline()
        held = held_in(tmp_path, process.pid)
        process.kill()
    assert (len(held), list(tmp_path.iterdir())) == (1, [])


@on_linux
def test_a_full_disk_is_told_with_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with pytest.raises(se.StreamEvalError, match=f"in {tmp_path} on .*No space left.*TMPDIR"):
        se.replay_log(LOG, labels_from=LOG, id="id")
    assert se.replay_log(LOG[:9], labels_from=LOG[:9], id="id").rows["used"] == 9  # needs no disk


@pytest.mark.parametrize("shape", ["{}", "{:016}", "{:x}-with-a-long-and-common-end", "é|{}000"])
def test_ids_fill_the_buckets_evenly_wherever_they_stand_in_a_column(shape):
    ids = [shape.format(number) for number in range(100 * BUCKETS)]
    buckets = marks_and_buckets(pa.array(ids))[1]
    assert np.bincount(buckets).max() < 160  # six standard deviations
    among_others = pa.array(["a", "b" * 99, *ids[:999], "c"])[1:]
    assert marks_and_buckets(among_others)[1][1:-1].tolist() == buckets[:999].tolist()


@pytest.mark.parametrize("hash_bits", [0, 3, 32])
def test_ids_get_one_number_only_if_their_texts_are_equal(hash_bits):
    rng = np.random.default_rng(0)
    pool = ["", "a", "a\0", "12345678", "123456789", *(f"id-{n}" * (n % 5 + 1) for n in range(60))]
    for ids in (pool, pool + pool[::-1], [pool[at] for at in rng.integers(len(pool), size=200)]):
        marks = marks_and_buckets(pa.array(ids))[0] & np.uint64((1 << 32 + hash_bits) - 1)
        text = np.frombuffer("".join(ids).encode(), np.uint8)
        assert numbered(text, marks).tolist() == list(map(ids.index, ids))
