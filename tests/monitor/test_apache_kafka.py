"""`watch` against a real Apache Kafka broker."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from streameval.errors import StateError
from streameval.monitor.sources.base import SourceStatus
from streameval.monitor.sources.kafka import client as kafka_client
from streameval.monitor.sources.kafka import source as kafka
from streameval.monitor.store.archive import read_state
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.apache_kafka import PASSWORD, USER, ApacheKafka, why_absent
from tests.monitor.test_kafka import START, Reading, assert_is_of, outcomes, send_apart
from tests.monitor.waiting import eventually

# ruff: noqa: F811


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    if reason := why_absent():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    broker = ApacheKafka(tmp_path_factory.mktemp("kafka"))
    try:
        broker.come_up()
        yield broker
    finally:
        broker.go_down()


@pytest.fixture(autouse=True)
def _frequent_surveys(monkeypatch):
    monkeypatch.setattr(kafka, "SURVEY_INTERVAL", 0.1)


def login(folder, password=PASSWORD):
    file = Path(folder, "client.properties")
    file.write_text(
        "security.protocol=sasl_plaintext\nsasl.mechanism=PLAIN\n"
        f"sasl.username={USER}\nsasl.password={password}\n"
    )
    return str(file)


def test_two_topics_are_joined_across_runs(broker, run):
    urls, rows = (broker.create("scores", 3), broker.create("labels", 2)), outcomes(6000)
    line = f"watch {urls[0]} --labels-from {urls[1]} --id id --once --state state --format json"
    send_apart(broker, rows[:3000], rows[1500:4500])
    assert_is_of(run(line).report, rows[1500:3000])
    send_apart(broker, rows[3000:], rows[:1500] + rows[4500:])
    ending = run(line)
    assert_is_of(ending.report, rows)
    [warning] = ending.err.splitlines()
    assert (ending.report["rows"]["read"], "without --wait" in warning) == (6000, True)


def test_read_on_the_topic_is_the_one_acl_that_it_needs(broker, run):
    broker.create("guarded")
    url = f"kafka://{broker.login_address}/guarded"
    line = f"watch {url} --kafka-config {login('.')} --format json"
    assert "not authorized to read" in run(line).err
    broker.allow("guarded", "DESCRIBE")
    for flag in ("--once", ""):  # even while there is nothing to read
        ending = run(f"{line} {flag}")
        assert (ending.status, "an ACL that allows READ" in ending.err) == (2, True)
    broker.forbid("guarded", "DESCRIBE")
    broker.allow("guarded", "READ")
    broker.send("guarded", outcomes(5))
    ending = run(f"{line} --once")
    assert (ending.report["n"], ending.err) == (5, "")


def test_a_permission_that_is_withdrawn_is_an_outage_until_it_is_back(broker, tmp_path):
    broker.create("revoked")
    for operation in ("DESCRIBE", "READ"):
        broker.allow("revoked", operation)
    url = f"kafka://{broker.login_address}/revoked"
    with closing(Reading(url, settings=login(tmp_path))) as reading:
        for _ in range(2):
            reading.catch_up()
            broker.forbid("revoked", "READ")
            assert "not authorized" in reading.until_it_is("outage").detail
            assert reading.source.is_delayed
            broker.allow("revoked", "READ")
            reading.until_it_is("ok")
        broker.send("revoked", outcomes(2))
        reading.until(lambda: reading.offsets == [0, 1])


def test_a_wrong_password_is_an_outage_that_does_not_show_it(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(kafka_client, "TIMEOUT", 0.5)
    url = f"kafka://{broker.login_address}/any"
    with closing(Reading(url, settings=login(tmp_path, "wrong-Zq"))) as reading:
        reading.until(lambda: "Invalid username or password" in reading.source.status.detail)
        assert reading.source.status.state == "outage"
        assert "wrong-Zq" not in f"{reading.source.status} {reading.warnings}"


def test_an_open_transaction_is_not_being_caught_up(broker):
    with closing(Reading(broker.create("open"))) as reading:
        reading.catch_up()
        producer = broker.begin("open", outcomes(2))
        broker.send("open", outcomes(3))
        reading.until(lambda: reading.source.status.backlog == 5)
        assert "open transaction" in reading.until_it_is("waiting").detail
        assert (reading.source.is_delayed, reading.offsets) == (True, [])
        producer.abort_transaction(60)
        reading.until(lambda: reading.source.status == SourceStatus("ok", None, 0, "messages"))
        assert (reading.offsets, reading.gaps) == ([2, 3, 4], [])


def test_a_producer_that_always_has_a_transaction_open_lets_waits_end(broker):
    with closing(Reading(broker.create("busy"))) as reading:
        producer = broker.begin("busy", outcomes(2))
        reading.until(lambda: reading.source.status.backlog == 2 and reading.source.is_delayed)
        producer.commit_transaction(60)
        producer.begin_transaction()
        producer.produce("busy", b"{}")
        producer.flush(60)
        reading.catch_up()
        assert reading.offsets == [0, 1]
        reading.until_it_is("waiting")
        producer.abort_transaction(60)


def test_once_assumes_no_label_that_is_in_an_open_transaction(broker, run, monkeypatch):
    url = broker.create("late")
    Path("p.csv").write_text(f"id,time,score\na,{START},0.9\nb,{START + 60},0.1\n")
    line = f"watch p.csv --labels-from {url} --id id --wait 1s --missing 0 --once --state state"
    producer = broker.begin("late", [{"id": "a", "label": 1, "time": START}])
    with monkeypatch.context() as patch:
        patch.setattr(kafka, "PATIENCE", 2)
        ending = run(line)
    assert (ending.status, "a transaction is still open" in ending.err) == (0, True)
    assert read_state("state").board.counts["assumed"] == 0
    producer.commit_transaction(60)
    report = run(f"{line} --format json").report
    assert (report["confusion"]["tp"], report["confusion"]["fp"]) == (1, 0)


def test_the_backlog_is_what_has_not_been_delivered(broker):
    url = broker.create("lag", 2)
    broker.send("lag", outcomes(20_000), None)
    with closing(Reading(url)) as reading:
        assert reading.source.status == SourceStatus("waiting", f"connecting to {url}")
        read, backlogs = 0, []
        while read < 20_000:
            read += len(reading.source.read().batch or ())
            if (backlog := reading.source.status.backlog) is not None:
                backlogs.append((read, backlog))
        assert backlogs == [(read, 20_000 - read) for read, _ in backlogs]
        assert backlogs[0][1] > 0
        assert reading.source.status == SourceStatus("ok", None, 0, "messages")


def test_deleted_records_are_a_gap(broker, run):
    rows, line = outcomes(60), f"watch {broker.create('kept')} --once --state state --format json"
    broker.send("kept", rows[:20])
    run(line)
    broker.send("kept", rows[20:])
    broker.expire("kept", 0, before=45)
    stopped, ending = run(line), run(f"{line} --allow-gaps")
    assert (stopped.status, "--allow-gaps" in stopped.err) == (2, True)
    assert "partition 0: offsets 20 to 44 were deleted" in ending.err
    assert ending.report["gaps"]["count"] == 1
    assert_is_of(ending.report, rows[:20] + rows[45:])


def test_a_topic_may_grow_but_not_be_replaced(broker):
    with closing(Reading(broker.create("grown"))) as reading:
        reading.catch_up()
        broker.grow("grown", 2)
        broker.send("grown", outcomes(3), 1)
        reading.until(lambda: reading.offsets == [0, 1, 2])
        broker.delete("grown")
        assert "does not exist" in reading.until_it_is("missing").detail
        broker.create("grown", 2)
        with pytest.raises(StateError, match="created again"):
            reading.until(lambda: False)


@pytest.mark.slow
def test_messages_that_a_crash_took_are_a_gap_and_their_successors_are_read(broker):
    url = broker.create("cut")
    broker.send("cut", outcomes(2))
    [segment] = (broker.logs / "cut-0").glob("*.log")
    size = segment.stat().st_size
    broker.send("cut", outcomes(3))
    with closing(Reading(url)) as running:
        running.until(lambda: len(running.offsets) == 5)
        position = running.source.position
        broker.go_down()
        os.truncate(segment, size)  # as if they had never reached the disk
        broker.come_up()
        eventually(lambda: broker.has_leaders("cut", 1))
        broker.send("cut", outcomes(6))
        with closing(Reading(url, position)) as resumed:
            for reading in (running, resumed):
                reading.until(lambda reading=reading: 7 in reading.offsets)
                assert reading.offsets[-6:] == [2, 3, 4, 5, 6, 7]
                [gap] = reading.gaps
                assert "partition 0: the brokers have lost messages from offset 2 on" in gap
            assert (len(running.offsets), len(resumed.offsets)) == (11, 6)
