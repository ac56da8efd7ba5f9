import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread, Timer
from urllib.request import ProxyHandler, build_opener

import pytest

import streameval as se
from streameval.monitor.alerts import notifier, webhook
from tests.cli.conftest import run  # noqa: F401 - a fixture
from tests.monitor.pieces import FedAlerts as Alerts
from tests.monitor.served import log_all
from tests.monitor.waiting import eventually
from tests.ports import free_port

FIRED = {
    "rule": "recall < 0.8",
    "segment": None,
    "state": "firing",
    "since": "1970-01-01T00:00:00Z",
    "value": 0.0,
    "n": 13,
    "onset": "1970-01-01T00:00:00Z",
    "event_time": "1970-01-01T00:00:00Z",
    "text": "Firing since 1970-01-01T00:00:00Z: recall < 0.8",
}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, self.headers, body))
        self.server.times.append(time.time())
        self.server.answering.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses, server.answering = [], [], Event()
        server.times, server.retry_after = [], "whenever"
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        server.handle_error = lambda *arguments: None  # the sender may have given up
        server.answering.set()
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture
def started(monkeypatch):
    monkeypatch.setattr(notifier, "FIRST_PAUSE", 0.001)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def started(rule="recall < 0.8", dump=None, **options):
        alerts = Alerts(rule, se.BinaryEvaluator(), **options)
        if dump:
            alerts.restore(dump)
        alerts.start()
        stack.callback(alerts.stop)
        return alerts

    with ExitStack() as stack:
        yield started


def fire(alerts, **columns):
    alerts.update_many([1] * 20, [0] * 20, time=0, **columns)


def resolve(alerts):
    alerts.update_many([1] * 100, [1] * 100, time=60)


def is_settled(alerts):
    return not any(alerts.dump()["undelivered"].values())


def test_changes_reach_the_log_the_callback_and_the_webhook(started, server, caplog):
    heard = []
    alerts = started(on_alert=heard.append, webhook=server.url.replace("//", "//me:p%40ss@"))
    fire(alerts)
    resolve(alerts)
    eventually(lambda: is_settled(alerts))
    assert heard[0] == FIRED
    assert [body for _, _, body in server.posts] == heard
    path, headers, _ = server.posts[0]
    assert (path, headers["Authorization"]) == ("/hooks/s3cret", "Basic bWU6cEBzcw==")
    assert [(line.levelname, line.message) for line in caplog.records] == [
        ("ERROR", FIRED["text"]),
        ("WARNING", "Resolved at 1970-01-01T00:01:00Z: recall < 0.8"),
    ]


def test_the_webhook_is_retried_in_order_and_its_secret_is_not_logged(started, server, caplog):
    server.statuses += [500, 302, 404]
    alerts = started(webhook=server.url)
    fire(alerts)
    resolve(alerts)
    eventually(lambda: is_settled(alerts))
    assert [body["state"] for _, _, body in server.posts] == ["firing"] * 4 + ["ok"]
    assert "answered with status 500" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (413, 1), (422, 1), (403, 10)])
def test_a_change_that_is_refused_blocks_no_later_one(started, server, caplog, status, attempts):
    server.statuses += [status] * attempts
    alerts = started(webhook=server.url)
    fire(alerts)
    resolve(alerts)
    eventually(lambda: is_settled(alerts))
    assert [body["state"] for _, _, body in server.posts] == ["firing"] * attempts + ["ok"]
    assert f"answered with status {status}" in caplog.text
    assert f"Gave up on telling the webhook: {FIRED['text']}" in caplog.text


@pytest.mark.parametrize("is_date", [False, True])
def test_retry_after_is_waited_out_even_by_a_stop(started, server, is_date):
    soonest = int(time.time()) + 2 if is_date else time.time() + 0.3
    server.statuses.append(429)
    server.retry_after = formatdate(soonest, usegmt=True) if is_date else "0.3"
    alerts = started(webhook=server.url)
    fire(alerts)
    alerts.stop(timeout=60)
    assert (len(server.times), is_settled(alerts)) == (2, True)
    assert server.times[1] >= soonest


def test_a_stop_leaves_a_change_whose_pause_is_too_long(started, server):
    server.statuses.append(503)
    server.retry_after = "9" * 400
    alerts = started(webhook=server.url)
    fire(alerts)
    eventually(lambda: server.posts)
    alerts.stop(timeout=600)
    assert (len(server.posts), alerts.dump()["undelivered"]["webhook"]) == (1, [FIRED])


def test_a_stop_goes_on_for_as_long_as_changes_are_delivered(started):
    heard, shops = [], [str(shop) for shop in range(30)]
    slow = {"on_alert": lambda change: time.sleep(0.05) or heard.append(change["segment"]["shop"])}
    alerts = started("recall < 0.8 by shop", by="shop", **slow)
    for shop in shops:
        fire(alerts, segment={"shop": shop})
    assert (alerts.stop(timeout=1), heard) == ([], shops)


def test_a_stop_outlasts_a_passing_failure_but_not_a_callback_that_hangs(started, server, caplog):
    server.answering.clear()
    server.statuses += [500, 500, 200, 503, 200]
    released = Event()
    alerts = started(webhook=server.url, on_alert=lambda change: released.wait())
    fire(alerts)
    resolve(alerts)
    Timer(0.05, server.answering.set).start()
    assert alerts.stop(timeout=1) == ["the callback did not get 2 of its notifications"]
    assert [body["state"] for _, _, body in server.posts] == ["firing"] * 3 + ["ok"] * 2
    assert "without one they are lost.\n  Firing since" in caplog.text
    released.set()


def posted(started, server, format, value, rule="recall < 0.8 by os"):
    alerts = started(rule, by="os", webhook=f"{server.url}?a=1", webhook_format=format)
    fire(alerts, segment={"os": value})
    [(path, _, body)] = eventually(lambda: server.posts)
    return path, body


def test_slack_gets_text_without_markup(started, server):
    value = "<!here> &amp; *b*"
    _, body = posted(started, server, "slack", value, f'recall < 0.8 where os="{value}"')
    assert "recall &lt; 0.8 where os=" in body["text"]
    assert "&lt;!here&gt; &amp;amp; *b*" in body["text"]
    assert not {"<", ">"} & set(body["text"])
    assert body["mrkdwn"] is False


def test_discord_gets_text_without_markup_or_mentions(started, server):
    path, body = posted(started, server, "discord", "@everyone *b* [a](http://b)")
    assert body["content"].splitlines()[0].endswith(r"(os='\@everyone \*b\* \[a\](http\://b)')")
    assert body["allowed_mentions"] == {"parse": []}
    assert path == "/hooks/s3cret?a=1&wait=true"


@pytest.mark.parametrize("character", ["*", "😀"])
def test_discord_gets_no_more_than_it_takes(started, server, character):
    value = character * 3000
    _, body = posted(started, server, "discord", value, f'recall < 0.8 where os="{value}"')
    assert 1900 < len(body["content"].encode("utf-16-le")) / 2 <= 2000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"webhook": "http://127.0.0.1/", "webhook_format": "teams"}, "one of 'json', 'slack'"),
        ({"webhook_format": "slack"}, "webhook_format= needs webhook="),
    ],
)
def test_a_bad_format_is_refused(options, cause):
    with pytest.raises(se.InputError, match=cause):
        Alerts([], se.BinaryEvaluator(), **options)


def test_the_monitor_and_the_command_take_the_format(server, run, monkeypatch):  # noqa: F811
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"alerts": "recall < 0.8", "webhook": server.url, "webhook_format": "slack"}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        log_all(monitor, [True] * 30, [0.1] * 30)
    line = f"watch bad.csv --once --alert 'recall < 0.8' --webhook {server.url} --webhook-format"
    assert run(f"{line} discord", bad="label,score\n" + "1,0.1\n" * 30).status == 0
    slack, discord = (body for _, _, body in server.posts)
    assert slack["text"].splitlines()[0].endswith("recall &lt; 0.8")
    assert slack["text"].splitlines()[1].startswith("It is 0.0000 over 13 outcomes from ")
    assert discord["content"].splitlines()[0].endswith(r"recall \< 0.8")
    assert "--webhook-format takes one of" in run(f"{line} teams").err


def test_once_fails_if_a_notification_is_unsent_and_the_next_run_sends_it(server, run, started):  # noqa: F811
    server.statuses += [500] * 1000
    line = f"watch bad.csv --once --state s --alert 'recall < 0.8' --webhook {server.url}"
    first = run(line, bad="label,score\n" + "1,0.1\n" * 30)
    assert first.status == 1
    assert "failed: the webhook did not get 1 of its notifications" in first.err
    server.statuses.clear()
    server.posts.clear()
    assert run(line).status == 0
    assert [body["state"] for _, _, body in server.posts] == ["firing"]


class Alertmanager:
    def __init__(self, address):
        self.url = f"http://{address}"

    def active(self):
        """None until it listens."""
        with (
            suppress(OSError),
            build_opener(ProxyHandler({})).open(f"{self.url}/api/v2/alerts") as answer,
        ):
            return json.load(answer)


@pytest.fixture
def alertmanager(tmp_path):
    """The real one, which resolves an alert that it has not heard of for 2 s."""
    if not (path := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Alertmanager is not on PATH")
    config = "{global: {resolve_timeout: 2s}, route: {receiver: none}, receivers: [{name: none}]}"
    (tmp_path / "config.yml").write_text(config)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=config.yml", "--storage.path=.", "--cluster.listen-address="]
    with subprocess.Popen(
        [path, *flags, f"--web.listen-address={address}"], cwd=tmp_path
    ) as process:
        try:
            alertmanager = Alertmanager(address)
            eventually(lambda: alertmanager.active() == [])
            yield alertmanager
        finally:
            process.kill()


def test_alertmanager_has_an_alert_for_as_long_as_it_fires(
    started, alertmanager, monkeypatch, caplog
):
    monkeypatch.setattr(notifier, "REMINDER_INTERVAL", 0.2)
    options = {"by": "user.os", "webhook": alertmanager.url, "webhook_format": "alertmanager"}
    rule, segment = "recall < 0.8 by user.os", {"user.os": 'é\n"<b>'}
    first = started(rule, **options)
    fire(first, segment=segment)
    [alert] = eventually(alertmanager.active)
    assert alert["labels"] == {"alertname": rule, "user_os": segment["user.os"]}
    assert alert["annotations"]["summary"].startswith("Firing since 1970")
    assert alert["startsAt"] == "1970-01-01T00:00:00.000Z"
    eventually(lambda: alertmanager.active()[0]["updatedAt"] > alert["endsAt"])
    first.stop()
    eventually(lambda: alertmanager.active() == [])

    monkeypatch.setattr(notifier, "REMINDER_INTERVAL", 600)
    second = started(rule, first.dump(), **options)
    eventually(alertmanager.active)
    second.update_many([1] * 100, [1] * 100, time=60, segment=segment)
    eventually(lambda: is_settled(second))
    assert alertmanager.active() == []
    second.update_many([1] * 100, [0] * 100, time=60, segment=segment)
    eventually(alertmanager.active)
    assert "webhook failed" not in caplog.text


def test_a_hanging_webhook_times_out_and_holds_up_nothing(started, server, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.2)
    server.answering.clear()
    heard = []
    alerts = started(on_alert=heard.append, webhook=server.url)
    fire(alerts)
    resolve(alerts)
    eventually(lambda: len(heard) == 2 and len(server.posts) >= 2)
    assert "did not answer: TimeoutError" in caplog.text
    server.answering.set()
    eventually(lambda: is_settled(alerts))


def test_an_undelivered_change_outlives_the_process(started, server, caplog):
    heard = []
    with socket.socket() as deaf:  # holds a port on which nothing listens
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/s3cret"
        first = started(on_alert=heard.append, webhook=url)
        fire(first)
        first.stop(timeout=60)
    assert "not yet delivered to the webhook: 1" in caplog.text
    assert "s3cret" not in caplog.text
    second = started(dump=first.dump(), on_alert=heard.append, webhook=server.url)
    eventually(lambda: is_settled(second))
    assert [body for _, _, body in server.posts] == heard == [FIRED]
    assert second.revision > 0


def test_a_callback_that_raises_is_retried_and_then_passed_over(started, caplog):
    heard = []

    def on_alert(change):
        heard.append(change.pop("state"))
        if heard[-1] == "firing":
            raise RuntimeError("no pager")

    alerts = started(on_alert=on_alert)
    fire(alerts)
    resolve(alerts)
    eventually(lambda: is_settled(alerts))
    assert heard == ["firing"] * 5 + ["ok"]
    assert "no pager" in caplog.text


def test_a_full_queue_drops_its_oldest_changes_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(notifier, "MAX_UNDELIVERED", 1)
    alerts = Alerts("recall < 0.8", se.BinaryEvaluator())
    fire(alerts)
    resolve(alerts)
    assert [change["state"] for change in alerts.dump()["undelivered"]["log"]] == ["ok"]
    assert "too far behind" in caplog.text


def test_a_stall_is_delivered_though_nobody_asks(started):
    heard = []
    started([], stall_after={"labels": "1ms"}, on_alert=heard.append)
    assert eventually(lambda: heard)[0]["rule"] == "no labels for 1ms"


def test_a_segment_stays_text_in_a_message(started):
    heard = []
    alerts = started("recall < 0.8 by os", by="os", on_alert=heard.append)
    fire(alerts, segment={"os": "a\n<b>%s"})
    [change] = eventually(lambda: heard)
    assert change["segment"] == {"os": "a\n<b>%s"}
    assert change["text"].endswith(r"(os='a\n\x3cb>%s')")


@pytest.mark.parametrize("form", ["json", "slack", "discord"])
def test_a_named_model_says_which_it_is(started, server, caplog, form):
    fire(started(model="fraud", webhook=server.url, webhook_format=form))
    [(_, _, body)] = eventually(lambda: server.posts)
    assert (body.get("text") or body["content"]).replace("\\", "").startswith("fraud: Firing")
    assert form != "json" or body["model"] == "fraud"
    eventually(lambda: "fraud: Firing" in caplog.text)


def test_models_with_one_rule_are_apart_in_alertmanager(started, alertmanager, monkeypatch):
    monkeypatch.setattr(notifier, "REMINDER_INTERVAL", 0.2)
    options = {"by": "model", "webhook": alertmanager.url, "webhook_format": "alertmanager"}
    rule, segment = "recall < 0.8 by model", {"model": "v2"}
    fraud, spam = (started(rule, model=name, **options) for name in ("fraud", "spam"))
    fire(fraud, segment=segment)
    fire(spam, segment=segment)
    eventually(lambda: len(alertmanager.active()) == 2)
    spam.update_many([1] * 100, [1] * 100, time=60, segment=segment)
    eventually(lambda: len(alertmanager.active()) == 1)
    [alert] = alertmanager.active()
    assert alert["labels"] == {"alertname": rule, "model": "fraud", "segment_model": "v2"}
