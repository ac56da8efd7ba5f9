"""Replay on a real cluster of processes gives what one process gives."""

import gzip
import json
import logging
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn import metrics

import streameval as se
from streameval.replay.cluster import connection, driver
from streameval.replay.join import partitions
from tests.replay.helpers import DAY, assert_refused, assert_scores, random_log, table
from tests.shared import shared, stop
from tests.streams import assert_same_report, assert_same_within_bounds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def loopback_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@contextmanager
def connected_cluster():
    # These watchers cost more than the tests' work, and no dashboard shows what they see.
    unwatched = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.interval": "1h",
        "distributed.admin.tick.interval": "1s",
    }
    with (
        dask.config.set(unwatched),
        loopback_cluster(2) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def dask_client():
    """With two workers."""
    return shared("dask_client", connected_cluster)


@pytest.fixture
def address(dask_client, monkeypatch, tmp_path):
    """Logs come in small parts, and from a working folder that is not the workers'."""
    monkeypatch.setattr(driver, "PART_BYTES", (3000, 3000))
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 120)
    monkeypatch.chdir(tmp_path)
    return dask_client.scheduler.address


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (log := random_log(1)).to_csv("log.csv", index=False)
    return log


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def to_rounding(value):
    if isinstance(value, dict):
        return {key: to_rounding(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(to_rounding, value))
    return pytest.approx(value, rel=1e-9) if isinstance(value, float) else value


def agreed(address, logs, **flags):
    """The cluster's result, once it is known to be that of one process."""
    alone, spread = se.replay_log(logs, **flags), se.replay_log(logs, **flags, scheduler=address)
    assert spread.report().to_dict() == to_rounding(alone.report().to_dict())
    assert (spread.warnings, spread.failures) == (alone.warnings, alone.failures)
    return spread


def agreed_error(address, logs, **flags):
    messages = set()
    for scheduler in (None, address):
        with pytest.raises(se.InputError) as caught:
            se.replay_log(logs, **flags, scheduler=scheduler)
        messages.add(str(caught.value))
    assert len(messages) == 1
    return messages.pop()


def spoil(path, *lines):
    text = path.read_text().splitlines()
    for line in lines:
        text[line - 1] = f"0,north,1,oops{line},1"
    path.write_text("\n".join(text) + "\n")


def test_a_folder_of_every_format_by_url(address, tmp_path):
    log = random_log(2, 1500)
    log[:300].to_csv("1.csv", index=False)
    (tmp_path / "2.csv").touch()
    log[300:600].to_parquet("3.parquet", row_group_size=40)
    log[600:900].rename(columns={"score": "prob"}).to_json("4.jsonl", orient="records", lines=True)
    log[900:1100].to_json("5.json", orient="records", indent=1)
    log[1100:1300].to_csv("6.csv", index=False, encoding="utf-16")
    (tmp_path / "7.csv.gz").write_bytes(gzip.compress(log[1300:].to_csv().strip().encode()))
    result = agreed(address, tmp_path.as_uri(), by="shop", every="1w", weight="w", require="f1 > 1")
    report = result.report().to_dict()
    assert_scores(report, log, "w")
    assert result.rows["unlabelled"] == log.label.isna().sum()
    assert (len(result.warnings), len(result.failures), len(report["periods"])) == (3, 1, 4)
    for part in report["segments"]:
        assert_scores(part, log[log.shop == part["segment"]["shop"]], "w")


def test_shards_that_each_score_one_pool_to_three_quarters(address):
    table("label score", (0, 0.1), (1, 0.2)).to_csv("a.csv")
    table("label score", (0, 0.8), (1, 0.9)).to_csv("b.csv")
    assert se.replay_log("*.csv", scheduler=address).evaluator.roc_auc() == 0.75


def test_past_its_size_a_sketch_gives_one_number_inside_certain_bounds(address, log):
    first, second = (se.replay_log("log.csv", max_bins=16, scheduler=address) for _ in range(2))
    assert first.report().to_dict() == second.report().to_dict()
    assert_same_within_bounds(first.evaluator, se.replay_log("log.csv", max_bins=16).evaluator)
    low, high = first.evaluator.bounds("roc_auc")
    log = log.dropna()
    assert low < metrics.roc_auc_score(log.label, log.score) < high


def test_a_row_of_totals_is_refused_as_in_one_process(address, tmp_path):
    (tmp_path / "kinds.csv").write_text("label,guess\n" + "a,b\nb,b\n" * 200 + "Total,Total\n")
    assert "'Total'" in agreed_error(address, "kinds.csv", task="multiclass", prediction="guess")


def test_a_sliding_window_over_rows_in_no_order(address, log):
    window = se.Sliding("5d", step="1d")
    report = agreed(address, "log.csv", window=window, by="shop").report().to_dict()
    assert_scores(report, log[log.time // DAY > log.time.max() // DAY - 5])
    assert report["window"]["late"] == 0


def test_months_in_a_zone_filters_and_examples(address):
    times = pd.date_range("2025-02-20", "2025-04-10", periods=900).floor("s")
    columns = {"id": range(900), "time": times, "plan": ["pro", "free", "test"] * 300}
    scores = [row * 37 % 100 / 100 for row in range(900)]
    pd.DataFrame(columns | {"label": [0, 1] * 450, "score": scores}).to_csv("log.csv", index=False)
    flags = {"every": "1mo", "tz": "Europe/Berlin", "where": "plan!=test", "to": "2025-04-05"}
    flags |= {"examples": 5, "by": "plan"}
    split = se.replay_log("log.csv", scheduler=address, **flags).report().to_dict()
    assert split == to_rounding(se.replay_log("log.csv", **flags).report().to_dict())
    assert (len(split["periods"]), len(split["examples"]["fp"])) == (3, 5)


def test_decay_by_time(address, log):
    evaluator = agreed(address, "log.csv", window=se.Decay("3d")).evaluator
    log = log.dropna()
    weights = 0.5 ** ((log.time.max() - log.time) / (3 * DAY))
    expected = metrics.roc_auc_score(log.label, log.score, sample_weight=weights)
    assert evaluator.roc_auc() == pytest.approx(expected)


def test_a_class_keeps_the_spelling_that_it_first_had_in_any_part(address):
    table("label guess", ("dog", "dog")).to_csv("1.csv")
    table("label guess", ("Cat", "dog")).to_csv("2.csv")
    table("label guess", ("cat", "cat"), ("DOG", "cat")).to_csv("3.csv")
    result = agreed(address, "*.csv", task="multiclass", prediction="guess")
    confusion = result.report().to_dict()["confusion"]
    assert confusion == {"classes": ["Cat", "dog"], "matrix": [[1, 1], [1, 1]]}


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_scores_for_several_classes(address, log, task):
    log = log.dropna().assign(south=lambda log: 1 - log.score, other=lambda log: 1 - log.label)
    log = log.assign(shop=log.label.map({1: "score", 0: "south"}))
    log.to_csv("log.csv")
    label = "shop" if task == "multiclass" else ["label", "other"]
    result = agreed(address, "log.csv", task=task, label=label, score=["score", "south"])
    expected = metrics.roc_auc_score(log.label, log.score)
    assert result.evaluator.roc_auc(average="macro") == pytest.approx(expected)


def test_the_positive_class_need_be_in_one_part_only(address):
    table("label score", ("ok", 0.1), ("fine", 0.2)).to_csv("a.csv")
    table("label score", ("fraud", 0.9)).to_csv("b.csv")
    report = agreed(address, "*.csv", positive="fraud", negative="*").report().to_dict()
    assert report["negative_values"] == ["fine", "ok"]
    assert "'froud' never occurs" in agreed_error(address, "*.csv", positive="froud")


def test_the_first_bad_row_is_the_one_told(address, log, tmp_path):
    log.to_csv("first.csv")
    spoil(tmp_path / "log.csv", 444, 445, 590)
    (tmp_path / "last.csv").write_text("no,columns\n1,2\n")
    message = agreed_error(address, ["first.csv", "log.csv", "last.csv"])
    assert message.startswith("log.csv, line 444, column 'score': 'oops444'")
    assert agreed_error(address, ["first.csv", "last.csv", "log.csv"]).startswith("last.csv: ")


def test_a_bad_row_of_parquet_has_its_number_in_the_file(address, log):
    log.to_csv("first.csv")
    log.assign(score=log.score.mask(log.index == 516)).to_parquet("log.pq", row_group_size=50)
    assert agreed_error(address, ["first.csv", "log.pq"]).startswith("log.pq, row 517, ")


def test_logs_that_are_empty_or_disagree(address, log, tmp_path):
    (tmp_path / "empty.csv").touch()
    assert agreed_error(address, "empty.csv") == "empty.csv is empty"
    log.drop(columns="score").to_csv("bare.csv")
    message = agreed_error(
        address, ["empty.csv", "log.csv", "bare.csv"], prediction="label", on_error="skip"
    )
    assert message == "bare.csv: either all the logs have a score column, or none"


def test_rejects_are_kept_in_order(address, log, tmp_path):
    spoil(tmp_path / "log.csv", 200, 201, 350, 601)
    result = agreed(address, "log.csv", on_error="skip", rejects="bad.csv")
    kept = (tmp_path / "bad.csv").read_text().splitlines()[1:]
    assert [int(row.split(",")[1]) for row in kept] == [200, 201, 350, 601]
    assert "4 bad rows; the first: log.csv, line 200" in result.warnings[0]


@pytest.mark.parametrize("order", ["shop", "time"], ids=["in a merge", "in a part"])
def test_passing_the_segment_cap_is_refused(address, log, order):
    log.sort_values(order).to_csv("log.csv")
    with pytest.raises(se.InputError, match=r"more than 2 segments.*order.*max_segments="):
        se.replay_log("log.csv", by="shop", max_segments=2, scheduler=address)
    assert se.replay_log("log.csv", by="shop", max_segments=3, scheduler=address).rows["used"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ({"window": 100}, r"Last\(100\), which depends on the order"),
        ({"window": se.Decay(100)}, r"Decay\(100\), which depends on the order"),
        ({"every": 100}, "periods of rows, which depend on the order"),
        ({"labels_from": random_log(1), "id": "time"}, "a data frame, which only"),
        ({"logs": "-"}, "standard input, which can be read only once"),
        ({"logs": random_log(1)}, "a data frame, which only this process holds"),
        ({"workers": 0}, "--workers must be"),
        ({"scheduler": "tcp://127.0.0.1:1"}, "not both"),
        ({"workers": None, "scheduler": ""}, "is an address such as"),
    ],
)
def test_what_cannot_be_split_is_refused_before_anything_is_written(log, tmp_path, flags, reason):
    assert_refused(reason, **{"logs": "log.csv", "workers": 2, "rejects": "bad.csv"} | flags)
    assert not (tmp_path / "bad.csv").exists()


def test_without_dask_the_extra_is_named(log, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(se.StreamEvalError, match=r"pip install 'streameval\[dask\]'"):
        se.replay_log("log.csv", workers=2)


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_a_scheduler_that_cannot_be_reached(log, monkeypatch, listens):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(se.StreamEvalError, match=f"cannot reach a Dask scheduler at {address}"):
            se.replay_log("log.csv", scheduler=address)


def test_a_scheduler_that_is_lost_in_mid_run(log, monkeypatch):
    with loopback_cluster(0) as doomed:
        result = connection.DaskConnection.result

        def close_and_wait(dask, future):
            doomed.close()
            return result(dask, future)

        monkeypatch.setattr(connection.DaskConnection, "result", close_and_wait)
        with pytest.raises(se.StreamEvalError, match="cluster was lost"):
            se.replay_log("log.csv", scheduler=doomed.scheduler_address)


def test_a_scheduler_without_workers(log, monkeypatch):
    monkeypatch.setattr(connection, "WORKERLESS_SECONDS", 0)
    with loopback_cluster(0) as empty, pytest.raises(se.StreamEvalError, match="no workers"):
        se.replay_log("log.csv", scheduler=empty.scheduler_address)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("se.__version__ = '0.0.1'", "has streameval 0.0.1; install streameval=="),
        ("sys.modules['streameval'] = None", "cannot import streameval; install streameval=="),
    ],
)
def test_a_worker_without_this_release(dask_client, address, log, change, message):
    worker = min(dask_client.nthreads())
    dask_client.run(
        exec, f"import sys, streameval as se; sys.kept = se; {change}", workers=[worker]
    )
    try:
        with pytest.raises(se.StreamEvalError, match=f"the worker at {worker} {message}"):
            se.replay_log("log.csv", scheduler=address)
    finally:
        undo = f"sys.modules['streameval'] = sys.kept; sys.kept.__version__ = {se.__version__!r}"
        dask_client.run(exec, f"import sys; {undo}", workers=[worker])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (os.remove, "cannot read log.csv: No such file.*same path or URL"),
        (lambda path: os.truncate(path, 99), "but 99 for a worker.*another file there"),
    ],
)
def test_a_file_that_the_workers_do_not_see(address, log, monkeypatch, change, message):
    connect = connection.connect

    @contextmanager
    def connect_after_the_change(*place):
        change("log.csv")
        with connect(*place) as connected:
            yield connected

    monkeypatch.setattr(connection, "connect", connect_after_the_change)
    with pytest.raises(se.InputError, match=message):
        se.replay_log("log.csv", scheduler=address)


def test_local_workers_from_a_script_without_a_main_guard(log, tmp_path):
    script = """
import json, psutil, streameval as se
hosts = set()
def note_listeners(rows, share):
    for process in [psutil.Process(), *psutil.Process().children()]:
        hosts.update(each.laddr.ip for each in process.net_connections() if each.status == "LISTEN")
report = se.replay_log("log.csv", workers=2, progress=note_listeners).report().to_dict()
print(json.dumps([report, sorted(hosts), len(psutil.Process().children())]))
"""
    (tmp_path / "script.py").write_text(script)
    (scratch := tmp_path / "scratch").mkdir()
    command, environment = [sys.executable, "script.py"], os.environ | {"TMPDIR": str(scratch)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (done.stderr, list(scratch.iterdir())) == ("", [])
    report, hosts, children = json.loads(done.stdout)
    assert_scores(report, log)
    assert (hosts, children) == (["127.0.0.1"], 0)


def test_local_workers_that_all_die(log, monkeypatch):
    started, popen = [], subprocess.Popen

    def start_and_kill(*arguments, **keywords):
        started.append(popen(*arguments, **keywords))
        started[-1].kill()
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", start_and_kill)
    with pytest.raises(se.StreamEvalError, match="every worker has stopped"):
        se.replay_log("log.csv", workers=2)


def test_the_command_line(address, log):
    command = [sys.executable, "-m", "streameval", "replay", "log.csv", "--scheduler", address]
    done = subprocess.run([*command, "--format", "json"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert_scores(json.loads(done.stdout), log)
    done = subprocess.run([*command, "--workers", "2"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@contextmanager
def losing_a_worker(dask_client, step, mark):
    class DieOnce(WorkerPlugin):
        """The first worker to take the step dies, with all that only it holds."""

        def transition(self, key, start, finish, **_):
            if key.startswith(step) and finish == "executing":
                try:
                    mark.touch(exist_ok=False)
                except FileExistsError:
                    return
                psutil.Process().kill()

    before = set(dask_client.nthreads())
    dask_client.register_plugin(DieOnce(), name="die-once")
    try:
        yield
        assert mark.exists()
        wait_until(lambda: len(set(dask_client.nthreads()) - before) == 1)  # its successor
    finally:
        stop("dask_client")  # a message to a worker that is still starting can end it


def test_a_worker_killed_in_mid_run_loses_and_repeats_nothing(dask_client, address, log, tmp_path):
    spoil(tmp_path / "log.csv", 10, 300, 590)
    with losing_a_worker(dask_client, "merge", tmp_path / "killed"):
        result = agreed(address, "log.csv", by="shop", on_error="skip", rejects="bad.csv")
    assert_scores(result.report().to_dict(), log.drop([8, 298, 588]))
    assert len((tmp_path / "bad.csv").read_text().splitlines()) == 1 + 3


def test_a_folders_name_is_a_column_on_every_worker(address, log):
    for city, rows in (("New%20York", log[::2]), ("Zürich", log[1::2])):
        (folder := Path("logs", f"city={city}")).mkdir(parents=True)
        rows.to_csv(folder / "a.csv", index=False)
        rows.to_parquet(folder / "b.parquet", row_group_size=50)
    for logs in ("logs", Path("logs").absolute().as_uri()):
        segments = agreed(address, logs, by="city").report().to_dict()["segments"]
        assert {each["segment"]["city"] for each in segments} == {"New York", "Zürich"}


def test_workers_keep_the_scores_for_a_reference_that_they_never_see(address, log):
    options = {"reference": random_log(2, 2000), "by": "shop", "every": "7d"}
    split = se.replay_log("log.csv", scheduler=address, **options)
    assert split.report().estimates.n == len(log)
    assert_same_report(split, se.replay_log("log.csv", **options))


@pytest.fixture
def apart(log, monkeypatch):
    """The log as predictions and shuffled labels. It has a rare shop, far from its start."""
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 3000)
    monkeypatch.setattr(driver, "PART_BYTES", (6000, 6000))
    log = log.assign(id=[f"tx{row}" for row in log.index])
    log.loc[[350, 590], "shop"] = "east", "west"
    for name, rows in (("1.csv", log[:200]), ("2.csv", log[200:])):
        rows.drop(columns="label").to_csv(name, index=False)
    log[["id", "time", "label"]].sample(frac=1, random_state=0).to_csv("labels.csv", index=False)
    return log


JOIN = {"logs": ["1.csv", "2.csv"], "labels_from": "labels.csv", "id": "id"}


def test_a_join_with_a_filter_examples_and_an_overflow(address, apart):
    flags = {"by": "shop", "max_segments": 3, "where": "shop!=NA", "every": "1w", "examples": 3}
    report = agreed(address, **JOIN, **flags, weight="w", wait="1d").report().to_dict()
    assert_scores(report, apart[apart.shop != "NA"], "w")
    shops = [each["segment"]["shop"] for each in report["segments"]]
    assert shops == ["east", "north", "south", None]


def test_a_challengers_own_log_beside_that_of_the_labels(address, apart):
    new = apart[["id"]].assign(score=apart.score.round(1))[:49:-1]
    new.iloc[[*range(550), 0]].to_csv("new.csv", index=False)
    report = agreed(address, **JOIN, challenger_from="new.csv", by="shop").report().to_dict()
    assert report["comparison"]["n"] == apart.label[50:].count()
    assert (report["challengers"]["matched"], report["challengers"]["duplicate"]) == (550, 1)


def test_a_join_of_rows_in_order(address, apart):
    apart[["label"]].to_csv("labels.csv", na_rep="NA")
    flags = JOIN | {"id": None, "in_order": True}
    assert_scores(agreed(address, **flags).report().to_dict(), apart)
    apart[["label"]][1:].to_csv("labels.csv")
    assert "600 rows of predictions and 599" in agreed_error(address, **flags)


def test_a_join_of_classes_that_each_part_finds_in_its_own_order_and_spelling(address):
    table("id guess", (1, "dog")).to_csv("p1.csv")
    table("id guess", (2, "Cat"), (3, "emu")).to_csv("p2.csv")
    table("id guess", (4, "emu"), (5, "cat")).to_csv("p3.csv")
    table("id label", (5, "yak")).to_csv("l1.csv")
    table("id label", (4, "ant"), (2, "CAT")).to_csv("l2.csv")
    table("id label", (3, "bee"), (5, "Ant")).to_csv("l3.csv")
    flags = {"labels_from": "l?.csv", "id": "id", "prediction": "guess", "missing": "DOG"}
    result = agreed(address, "p?.csv", task="multiclass", **flags)
    assert (result.evaluator.accuracy(), result.report().tallies.labels["corrected"]) == (0.4, 1)


def test_a_joins_bad_rows_and_doubts_are_those_of_one_process(address, apart):
    with Path("labels.csv").open("a") as file:
        file.write("tx1,0,oops\n")
    assert agreed_error(address, **JOIN).startswith("labels.csv, line 602")
    assert agreed(address, **JOIN, on_error="skip").report().tallies.labels["rejected"] == 1
    table("id label", (7, 1)).to_csv("labels.csv")
    assert "start with 'tx0' and '7'" in agreed(address, **JOIN, wait="1d").warnings[0]
    Path("labels.csv").write_text("id,label\n")
    assert agreed(address, **JOIN).rows["unlabelled"] == 600


@pytest.mark.parametrize("step", ["match_group", "count_part"])
@pytest.mark.slow
def test_a_join_survives_a_lost_worker(dask_client, address, apart, tmp_path, step):
    with losing_a_worker(dask_client, step, tmp_path / "killed"):
        result = agreed(address, **JOIN, by="shop")
    assert_scores(result.report().to_dict(), apart)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("step", ["_run", "_received"])
def test_a_worker_whose_disk_is_full(dask_client, address, apart, step):
    fill = f"""
import inspect, sys
from streameval.replay.join.spill import Spill, _plain_failures
def put(spill, array, put=Spill.put):
    if inspect.stack(0)[1].function == {step!r}:
        with _plain_failures(), open("/dev/full", "wb") as file:
            file.write(b"x")
    return put(spill, array)
sys.kept, Spill.put = Spill.put, put
"""
    dask_client.run(exec, fill, {})
    try:
        with pytest.raises(se.StreamEvalError, match=r"temporary file.*No space left.*TMPDIR"):
            se.replay_log(**JOIN, scheduler=address)
    finally:
        dask_client.run(
            exec, "import sys, streameval.replay.join.spill as s; s.Spill.put = sys.kept"
        )
