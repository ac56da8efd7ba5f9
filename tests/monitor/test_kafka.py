"""`watch` on Kafka topics, against librdkafka's mock cluster."""

import csv
import json
import random
import signal
import sys
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from confluent_kafka.admin import AdminClient
from sklearn.metrics import confusion_matrix, roc_auc_score

from streameval.logs import LogSettings
from streameval.monitor.sources.base import SourceStatus
from streameval.monitor.sources.kafka import client as kafka_client
from streameval.monitor.sources.kafka import source as kafka
from streameval.monitor.sources.kafka.settings import KafkaSettings
from streameval.monitor.store.archive import read_state, stored_settings
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.broker import Broker
from tests.monitor.served import fetch
from tests.monitor.test_pooling import approximately
from tests.monitor.test_watch import committed, posix, start  # noqa: F401 - a fixture
from tests.monitor.waiting import eventually

# ruff: noqa: F811

START = 1_700_000_000
SECRET = "hunter2-Zq"


@pytest.fixture
def broker(monkeypatch):
    monkeypatch.setattr(kafka, "SURVEY_INTERVAL", 0.05)
    with closing(Broker()) as broker:
        yield broker


def outcomes(count, seed=0):
    draw = random.Random(seed)
    return [
        {
            "id": f"{seed}-{row}",
            "time": START + 30 * row,
            "shop": draw.choice("abc"),
            "label": (label := draw.randrange(2)),
            "score": round(0.3 * label + 0.7 * draw.random(), 3),
        }
        for row in range(count)
    ]


def send_apart(broker, rows, labelled):
    broker.send("scores", [{k: v for k, v in r.items() if k != "label"} for r in rows], None)
    broker.send("labels", [{"id": r["id"], "label": r["label"]} for r in labelled], None)


def assert_is_of(report, rows):
    labels, scores = ([row[name] for row in rows] for name in ("label", "score"))
    counts = confusion_matrix(labels, [int(score > 0.5) for score in scores]).ravel()
    assert report["confusion"] == dict(zip(("tn", "fp", "fn", "tp"), counts, strict=True))
    assert report["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(labels, scores))


class Reading:
    """A source that is followed in this process."""

    def __init__(self, url, position=None, *, once=False, settings=None):
        self.source = kafka.KafkaSource(url, KafkaSettings(file=settings), once=once)
        self.source.open(LogSettings(on_error="skip"), position)
        self.offsets, self.gaps, self.warnings = [], [], []

    def until(self, condition):
        def step():
            delivery = self.source.read()
            self.offsets += [] if delivery.batch is None else delivery.batch.lines.tolist()
            self.gaps += delivery.gaps
            self.warnings += delivery.warnings
            return not delivery.is_behind and condition()

        eventually(step)

    def catch_up(self):
        self.until(lambda: not self.source.is_delayed)

    def until_it_is(self, state):
        self.until(lambda: self.source.status.state == state)
        return self.source.status

    def close(self):
        self.source.close()


def test_messages_are_read_as_lines_of_a_file_are(broker, run):
    url = broker.create("t", 2)
    good = {"truth": "fraud", "model": {"p": 0.9}, "time": START}
    values = [
        b"\x00\x01avro",
        json.dumps(good, indent=2),
        None,
        good | {"model": {"p": "oops"}},
        good | {"time": 4_000_000_000},
        b'{"truth": ',
        b"# no comment",
        good | {"truth": "fine"},
    ]
    broker.send("t", values, 1)
    line = f"watch {url} --once --score model.p --positive fraud --format json"
    ending = run(f"{line} --on-error skip --rejects rejects.csv")
    assert ending.report["rows"] == {"read": 7, "used": 2, "unlabelled": 0, "rejected": 5}
    assert ending.report["confusion"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 0}
    assert f"{url}, partition 1, offset 3, column 'model.p': 'oops'" in ending.err
    assert f"{url}, partition 1, offset 4: dated more than 300 s in the future" in ending.err
    rejects = csv.DictReader(Path("rejects.csv").read_text().splitlines())
    assert sorted(row["line"] for row in rejects) == ["0", "3", "4", "5", "6"]
    ending = run(f"{line} --on-error stop")
    assert (ending.status, f"{url}, partition 1, offset 0" in ending.err) == (2, True)


def test_a_restart_knows_the_fields_from_the_messages_before_it(broker, run):
    line = f"watch {broker.create('t')} --once --state state --format json"
    assert run(line).report["n"] == 0
    broker.send("t", outcomes(5))
    assert run(line).report["n"] == 5
    broker.send("t", [{"stray": 1}])
    assert run(line).report["rows"] == {"read": 6, "used": 5, "unlabelled": 0, "rejected": 1}


def test_classes_are_learned_from_the_first_messages(broker, run):
    url = broker.create("t")
    broker.send("t", [{"label": name, "score": {"cat": 2, "dog": -1}} for name in ("cat", "dog")])
    report = run(f"watch {url} --once --task multiclass --state state --format json").report
    assert report["confusion"] == {"classes": ["cat", "dog"], "matrix": [[1, 0], [1, 0]]}
    assert read_state("state").positions["predictions"]["offsets"] == {"0": 2}


@posix
def test_a_kill_counts_nothing_twice_and_loses_nothing(broker, run, start):
    urls = broker.create("scores", 3), broker.create("labels", 2)
    flags = [urls[0], "--labels-from", urls[1], "--id", "id", "--state", "state"]
    rows = []
    for seed in range(2):
        process = start(*flags)
        fresh, before = outcomes(10_000, seed), committed("state")
        send_apart(broker, fresh[:5000], fresh[2500:7500])
        eventually(lambda before=before: committed("state") > before)
        send_apart(broker, fresh[5000:], fresh[:2500] + fresh[7500:])
        process.kill()
        process.wait()
        rows += fresh
    report = run(f"watch {' '.join(flags)} --once --format json").report
    assert report["rows"]["read"] == report["rows"]["used"] == len(rows)
    assert report["labels"]["read"] == report["labels"]["matched"] == len(rows)
    assert_is_of(report, rows)


@posix
def test_an_outage_is_shown_and_outlasted_and_ends_no_wait(broker, run, start):
    url, log = broker.create("labels"), Path("p.csv")
    log.write_text(f"id,time,score\na,{START},0.9\nb,{START},0.9\n")
    broker.send("labels", [{"id": "a", "label": 1}])
    flags = "--id id --wait 1d --missing 0 --state state --port 0"
    process = start("p.csv", "--labels-from", url, *flags.split())
    page = process.stderr.readline().split()[-1].rstrip("/")

    def served():
        with build_opener(ProxyHandler({})).open(f"{page}/api/report") as response:
            return response.read().decode()

    def labels():
        counts = read_state("state").board.counts
        return counts["matched"], counts["assumed"]

    eventually(lambda: labels() == (1, 0))
    broker.go_down()
    eventually(lambda: f"Outage: cannot reach {url} since" in served())
    assert json.loads(served())["sources"]["labels"]["state"] == "outage"
    assert fetch(f"{page}/healthz")[0] == 503
    for count in (3, 4):  # the second shows that the first has had its chance to end b's wait
        with log.open("a") as file:
            file.write(f"{count},{START + 200_000},0.1\n")
        eventually(lambda count=count: committed("state") == count)
    assert labels() == (1, 0)
    broker.come_up()
    broker.send("labels", [{"id": "3", "label": 1}])
    eventually(lambda: labels() == (2, 1) and "Outage" not in served())
    process.send_signal(signal.SIGTERM)
    out, err = process.communicate()
    assert (process.returncode, "cannot reach" in err, "is back" in err) == (0, True, True)
    assert json.loads(out)["confusion"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 0}
    assert json.loads(out)["pending"]["confusion"]["fn"] == 1


def test_once_gives_up_on_a_dead_broker(broker, run, monkeypatch):
    monkeypatch.setattr(kafka, "PATIENCE", 0.5)
    monkeypatch.setattr(kafka_client, "TIMEOUT", 0.1)
    url = broker.create("labels")
    broker.go_down()
    ending = run(
        f"watch p.csv --labels-from {url} --id id --wait 1s --missing 0 --once --state state",
        p=f"id,time,score\na,{START},0.9\nb,{START + 60},0.9\n",
    )
    assert (ending.status, ending.out) == (2, "")
    assert f"gave up on {url}" in ending.err
    assert (committed("state"), read_state("state").board.counts["assumed"]) == (2, 0)


def test_once_stops_at_the_end_offsets_that_it_first_saw(broker):
    url = broker.create("t")
    broker.send("t", outcomes(5))
    with closing(Reading(url, once=True)) as reading:
        reading.source._survey.result()
        broker.send("t", outcomes(5))
        reading.catch_up()
        assert reading.offsets == [0, 1, 2, 3, 4]
        assert reading.source.position["offsets"] == {"0": 5}


def test_offsets_lost_to_retention_are_a_gap(broker, run):
    rows, line = outcomes(60), f"watch {broker.create('t')} --once --state state --format json"
    broker.send("t", rows[:10])
    broker.send("t", rows[10:20])
    broker.expire("t", 0, before=10)
    assert "gaps" not in run(line).report  # what went before the first run was never owed
    broker.send("t", rows[20:40])
    broker.send("t", rows[40:])
    broker.expire("t", 0, before=40)
    stopped, ending = run(line), run(f"{line} --allow-gaps")
    assert (stopped.status, "--allow-gaps" in stopped.err) == (2, True)
    assert "partition 0: offsets 20 to 39 were deleted" in ending.err
    assert ending.report["gaps"]["count"] == run(line).report["gaps"]["count"] == 1
    assert_is_of(ending.report, rows[10:20] + rows[40:])


def test_a_topic_of_bad_rows_is_read_whole_once_the_flag_is_given(broker, run):
    line = f"watch {broker.create('t')} --once --state state --format json"
    broker.send("t", [{"label": 1, "score": 0.9, "time": "20~01~2024"}] * 10)
    assert "10 of 10 rows are bad" in run(line).err
    assert run(f"{line} --time-format %d~%m~%Y").report["n"] == 10


def test_retention_that_overtakes_a_running_reader_is_a_gap(broker):
    url = broker.create("t")
    broker.send("t", outcomes(5))
    with closing(Reading(url)) as reading:
        reading.source._survey.result()
        broker.send("t", outcomes(2))
        broker.expire("t", 0, before=5)
        reading.until(lambda: reading.offsets)
    assert reading.offsets == [5, 6]
    assert reading.gaps == [
        f"{url}, partition 0: offsets 0 to 4 were deleted before they were read"
    ]


def test_the_markers_of_transactions_are_no_gaps(broker, run):
    line = f"watch {broker.create('t')} --once --state state --format json"
    for sent in (3, 6):
        broker.send("t", outcomes(3), transaction=True)
        report = run(line).report
        assert (report["rows"]["read"], "gaps" in report) == (sent, False)
    assert read_state("state").positions["predictions"]["offsets"] == {"0": 8}


def test_a_partition_that_is_added_is_read(broker):
    with closing(Reading(broker.create("t"))) as reading:
        reading.catch_up()
        broker.recreate("t", 2)  # the mock's only way to grow, and unnoticed without topic ids
        broker.send("t", outcomes(3), 1)
        reading.until(lambda: len(reading.offsets) == 3)
        assert reading.source.position["offsets"] == {"0": 0, "1": 3}
    assert any("has grown from 1 to 2 partitions" in each for each in reading.warnings)


@pytest.mark.parametrize("leader", [-1, 2], ids=["none", "down"])
def test_a_partition_without_a_leader_holds_up_no_other(monkeypatch, leader):
    monkeypatch.setattr(kafka, "SURVEY_INTERVAL", 0.05)
    monkeypatch.setattr(kafka_client, "TIMEOUT", 0.5)
    with closing(Broker(2)) as broker:
        url = broker.create("t", 2)
        for partition in (0, 1):
            broker.lead("t", partition, 1)
            broker.send("t", outcomes(3 + partition), partition)
        broker.lead("t", 1, leader)
        broker.go_down(2)
        with closing(Reading(url)) as reading:
            reading.until(lambda: reading.offsets == [0, 1, 2])
            assert "partition 1: " in reading.until_it_is("outage").detail
            assert reading.source.is_delayed
            broker.lead("t", 1, 1)
            reading.catch_up()
            assert reading.offsets == [0, 1, 2, 0, 1, 2, 3]
            assert reading.source.status == SourceStatus("ok", None, 0, "messages")


def test_a_broker_that_lists_too_few_partitions_is_outlasted(broker):
    url = broker.create("t", 1)
    position = {"topic": "t", "partitions": 2, "offsets": {"0": 0, "1": 0}}
    with closing(Reading(url, position)) as reading:
        assert "lists 1 of its 2 partitions" in reading.until_it_is("outage").detail
        broker.recreate("t", 2)
        broker.send("t", outcomes(3), 1)
        reading.until(lambda: reading.offsets == [0, 1, 2])
        assert (reading.until_it_is("ok").backlog, reading.gaps) == (0, [])


def test_the_id_of_a_steady_topic_is_asked_for_once(broker, monkeypatch):
    """confluent-kafka leaks memory at each answer."""
    asked, describe = [], AdminClient.describe_topics
    monkeypatch.setattr(
        AdminClient, "describe_topics", lambda *a, **k: asked.append(a) or describe(*a, **k)
    )
    broker.tell_topic_ids()
    with closing(
        kafka_client.TopicClient(kafka.Address.parse(broker.create("t")), KafkaSettings())
    ) as client:
        ids = {client.survey().result().id for _ in range(5)}
        broker.send("t", outcomes(3))
        ids.add(client.survey().result().id)
        assert (len(asked), len(ids)) == (1, 1)
        broker.recreate("t")
        assert client.survey().result().id not in ids


@pytest.mark.parametrize(("has_ids", "refill"), [(True, 9), (False, 2)])
def test_a_topic_that_was_created_again_is_refused(broker, run, has_ids, refill):
    if has_ids:
        broker.tell_topic_ids()
    line = f"watch {broker.create('t')} --once --state state"
    broker.send("t", outcomes(5))
    assert run(line).status == 0
    broker.recreate("t")
    broker.send("t", outcomes(refill))
    ending = run(line)
    assert (ending.status, "created again" in ending.err, committed("state")) == (2, True, 5)


def test_a_state_keeps_to_its_topic(broker, run):
    url = broker.create("t")
    assert run(f"watch {url} --once --state state").status == 0
    assert run("watch log.csv --once --state other").status == 0
    assert "reading the topic t" in run(f"watch {broker.create('u')} --once --state state").err
    assert "reading the topic t" in run("watch log.csv --once --state state").err
    assert "reading a file" in run(f"watch {url} --once --state other").err
    with closing(Broker()) as elsewhere:
        assert "another cluster" in run(f"watch {elsewhere.create('t')} --once --state state").err


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("{root}/absent", "the topic does not exist"),
        ("{root}", "reads kafka://HOST:PORT/TOPIC"),
        ("kafka://me:{secret}@{address}/t", "go in --kafka-config"),
        ("{root}/t --partitions 3-1", "--partitions reads like"),
        ("{root}/t --partitions 0,2", "--partitions names 2, but t has only 0 to 1"),
        ("{root}/t --partitions 0 --labels-from {root}/u --id id", "same number of partitions"),
        ("{root}/t --partitions 0 --labels-from log.csv --id id", "every source"),
        ("{root}/t --kafka-config absent", "cannot read --kafka-config absent"),
        ("log.csv --kafka-config absent", "needs a kafka:// source"),
    ],
)
def test_bad_flags_are_refused(broker, run, flags, reason):
    broker.create("t", 2)
    broker.create("u", 3)
    given = flags.format(root=f"kafka://{broker.address}", address=broker.address, secret=SECRET)
    ending = run(f"watch {given} --once")
    assert (ending.status, reason in ending.err, SECRET in ending.err) == (2, True, False)


def test_a_missing_extra_is_named(broker, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert "pip install 'streameval[kafka]'" in run(f"watch {broker.create('t')} --once").err


def test_settings_are_java_properties(tmp_path):
    text = "# note\n! note\na.b = x=y\nc: one \\\n   two\n\nd \\u00e9\\n\\\\\ne=\n"
    (tmp_path / "client").write_text(text)
    settings = KafkaSettings(file=str(tmp_path / "client"))
    assert settings.client == {"a.b": "x=y", "c": "one two", "d": "é\n\\", "e": ""}
    assert settings.censored("it said one two.") == "it said ***."


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"\nsecurity.protocol={SECRET}", "client, line 2: Invalid value"),
        (f"{SECRET}==", "client, line 1: No such configuration property"),
        (SECRET, "client, line 1: expected name=value"),
        (f"sasl.jaas.config={SECRET}", "JAAS configuration is not supported"),
        (f"security.protocol=ssl\nssl.ca.location={SECRET}", "ssl.ca.location failed"),
        (f"security.protocol=sasl_plaintext\nsasl.mechanism={SECRET}", "SASL mechanism"),
    ],
)
def test_a_refused_setting_is_not_shown(broker, run, text, reason):
    Path("client").write_text(text)
    ending = run(f"watch {broker.create('t')} --once --kafka-config client")
    assert (ending.status, reason in ending.err, SECRET in ending.err) == (2, True, False)


def test_settings_reach_neither_the_log_nor_the_state(broker, run, start):
    url = broker.create("t")
    broker.send("t", outcomes(5))
    Path("client").write_text(f"sasl.password={SECRET}\nclient.id={SECRET}\ndebug=all\n")
    out, err = start(url, "--once", "--state", "state", "--kafka-config", "client").communicate()
    assert (json.loads(out)["n"], err, SECRET in out) == (5, "", False)
    assert not any(SECRET.encode() in file.read_bytes() for file in Path("state").iterdir())


def test_a_failed_login_is_an_outage_with_its_reason(broker, monkeypatch, tmp_path):
    monkeypatch.setattr(kafka_client, "TIMEOUT", 0.1)
    file = tmp_path / "client"
    file.write_text(
        "security.protocol=sasl_plaintext\nsasl.mechanism=PLAIN\n"
        f"sasl.username={SECRET}\nsasl.password={SECRET}\n"
    )
    address = kafka.Address.parse(broker.create("t"))
    with closing(kafka_client.TopicClient(address, KafkaSettings(file=str(file)))) as client:
        reason = eventually(lambda: "SASL" in (text := client.survey().result().reason) and text)
    assert SECRET not in reason


@posix
def test_monitors_that_share_out_the_partitions_pool_into_one(broker, run, start):
    rows, urls = outcomes(900), (broker.create("scores", 3), broker.create("labels", 3))
    send_apart(broker, rows + rows[:7], rows[:800] + outcomes(4, seed=1))
    flags = f"{urls[0]} --labels-from {urls[1]} --id id --by shop --every 1h --window 2h"
    whole = run(f"watch {flags} --once --format json").report
    del whole["columns"], whole["sources"]
    assert_is_of(whole, rows[:800])

    start(*flags.split(), "--partitions", "1", "--state", "b")
    run(f"watch {flags} --once --partitions 0,2 --state a")
    eventually(lambda: stored_settings("b"))
    counts = ("rows", "labels")

    def pooled():
        report = run("merge a b --format json").report
        return all(report[name] == whole[name] for name in counts) and report

    assert_is_of(eventually(pooled), rows[:800])

    run(f"watch {flags} --once --partitions 1 --state c")
    ending = run("merge a c --format json")
    assert ending.report == approximately(whole)
    assert not ending.err
    assert "both read the topic scores in partitions 1" in run("merge a b c").err
    run(f"watch {flags} --once --partitions 0 --state d")
    assert "no state has read partitions 2 of the topic scores" in run("merge c d").err
