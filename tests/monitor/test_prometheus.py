import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import choose_encoder
from sklearn import metrics as sk

import streameval as se
from streameval.server import prometheus
from tests.monitor.served import binary_monitor, fetch, log_all
from tests.monitor.waiting import eventually

DOCS = Path(__file__).parents[2] / "docs"
RULES = DOCS / "prometheus-rules.yml"
ODD_TEXT = 'a "b"\\\n{c}=é'


def program(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


def promtool(*arguments, text=b""):
    done = subprocess.run([program("promtool"), *arguments], input=text, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


class Scrape:
    def __init__(self, monitor):
        registry = CollectorRegistry()
        registry.register(monitor.collector())
        self.text = generate_latest(registry)
        self.samples = [sample for family in registry.collect() for sample in family.samples]

    def __call__(self, name, **labels):
        found = (s.value for s in self.samples if s[:2] == (f"streameval_{name}", labels))
        return next(found, None)


@pytest.fixture
def filled():
    monitor, columns = binary_monitor(alerts=["recall < 0.999", "fpr > 0.001 by country"])
    with monitor:
        yield monitor, columns


def test_the_series_agree_with_scikit_learn(filled):
    monitor, (truths, scores, countries, days) = filled
    value = Scrape(monitor)
    for prefix, labels, rows in [
        ("", {"window": "all"}, days > 0),
        ("", {"window": "5d"}, days < 5),
        ("segment_", {"window": "5d", "country": "FR"}, (days < 5) & (countries == "FR")),
    ]:
        y, score = truths[rows], scores[rows]
        found = [value(f"{prefix}metric", metric=key, **labels) for key in ("f1", "roc_auc")]
        assert found == pytest.approx([sk.f1_score(y, score > 0.5), sk.roc_auc_score(y, score)])
        cells = [value(f"{prefix}confusion", cell=c, **labels) for c in ("tn", "fp", "fn", "tp")]
        assert cells == sk.confusion_matrix(y, score > 0.5).ravel().tolist()
        assert value(f"{prefix}labelled", **labels) == len(y)
    auc = {"window": "all", "metric": "roc_auc"}
    exact = sk.roc_auc_score(truths, scores)
    assert value("metric_bound", side="high", **auc) == pytest.approx(exact)
    assert value("metric_interval", side="low", **auc) < exact - 0.01
    assert (value("coverage_ratio", window="5d"), value("predictions", window="5d")) == (0.6, 250)


def test_feeds_and_alerts(filled):
    monitor, _ = filled
    with pytest.raises(se.InputError):
        monitor.log_label("x", "maybe")
    monitor.report()  # the last labels share a date, so the alerts would wait a moment for more
    value = Scrape(monitor)
    assert [value("rejected_total", feed=feed) for feed in ("predictions", "labels")] == [0, 1]
    assert value("read_total", feed="labels") == 401
    assert value("events", feed="predictions", fate="unlabelled") == 100
    assert value("lag_seconds", feed="labels") == pytest.approx(2.5 * 86_400, rel=0.01)
    states = [value("alert", rule="recall < 0.999", state=s) for s in ("ok", "firing", "waiting")]
    assert states == [0, 1, 0]
    assert value("alert", rule="fpr > 0.001 by country", country="DE", state="firing") == 1
    promtool("check", "metrics", text=value.text)


@pytest.mark.parametrize("accept", ["", "*/*", "application/openmetrics-text;version=1.0.0"])
def test_the_text_is_that_of_the_client_library(accept):
    with se.Monitor(se.BinaryEvaluator(), by=["shop", "user.os"], windows="1h") as monitor:
        for id_, shop in enumerate([ODD_TEXT, "", 7]):
            segment = {"shop": shop, "user.os": "a\r\\n"}
            monitor.log_prediction(id_, id_ / 2, weight=10.0 ** (9 * id_ - 9), segment=segment)
            monitor.log_label(id_, id_ > 0)
        families = monitor.collector().collect()
        with monitor.serve() as url:
            _, headers, text = fetch(f"{url}metrics", Accept=accept)
    encode, media_type = choose_encoder(accept)
    expected = encode(SimpleNamespace(collect=lambda: families)).decode()
    lag = re.compile(r"(?m)^(streameval_lag_seconds\S+) .*")  # which grows meanwhile
    assert lag.sub(r"\1", text) == lag.sub(r"\1", expected)
    assert headers["Content-Type"] == media_type


def test_a_scraper_that_takes_either_format_gets_plain_text():
    accept = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.2"
    with se.Monitor(se.BinaryEvaluator()) as monitor, monitor.serve() as url:
        headers = fetch(f"{url}metrics", Accept=accept)[1]
    assert headers["Content-Type"].startswith("text/plain")


def test_a_correction_lowers_a_gauge_and_an_undefined_metric_has_no_series():
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        log_all(monitor, [True], [0.9])
        before = Scrape(monitor)
        monitor.log_label("more-0", False)
        after = Scrape(monitor)
    assert [value("confusion", window="all", cell="tp") for value in (before, after)] == [1, 0]
    assert [value("metric", window="all", metric="recall") for value in (before, after)] == [
        1,
        None,
    ]
    assert b"# TYPE streameval_confusion gauge" in after.text


@pytest.mark.parametrize(
    ("evaluator", "truths", "cells"),
    [
        (se.MulticlassEvaluator(), ["a", "b", "b"], {"right": 2, "wrong": 1}),
        (
            se.MultilabelEvaluator(["a", "b"]),
            [{"a"}, {"b"}, {"b"}],
            {"tp": 2, "fp": 1, "fn": 1, "tn": 2},
        ),
    ],
)
def test_tasks_with_classes(evaluator, truths, cells):
    scores = [{"a": a, "b": 1 - a} for a in (0.9, 0.6, 0.2)]
    with se.Monitor(evaluator, by="os") as monitor:
        log_all(monitor, truths, scores, segment={"os": "iOS"})
        value = Scrape(monitor)
    assert {cell: value("confusion", window="all", cell=cell) for cell in cells} == cells
    assert value("segment_metric", window="all", os="iOS", metric="accuracy") == 2 / 3
    assert value("class_metric", window="all", metric="recall", **{"class": "b"}) == 0.5
    assert value("class_confusion", window="all", cell="fp", **{"class": "a"}) == 1
    promtool("check", "metrics", text=value.text)


def test_odd_columns_and_values_make_sound_series():
    with se.Monitor(se.BinaryEvaluator(), by=["job", "user.os"], max_segments=4) as monitor:
        for number, job in enumerate([ODD_TEXT, "\ud800", None, 1, "1", "one too many"]):
            log_all(monitor, [True], [0.9], number, segment={"job": job, "user.os": None})
        value = Scrape(monitor)
    for labels in ({"segment_job": ODD_TEXT}, {}, {"overflow": "true"}):
        assert value("segment_predictions", window="all", **labels) == 1
    assert value("segment_predictions", window="all", segment_job="1") == 2
    assert value("omitted", kind="segments") == 0
    promtool("check", "metrics", text=value.text)


def test_two_stored_segments_with_one_text_are_one_series(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/twin-segments/monitor.sqlite", tmp_path)
    with se.Monitor(se.BinaryEvaluator(), by="x", state=tmp_path) as monitor:
        value = Scrape(monitor)
    assert value("omitted", kind="segments") == 1  # of 7 and "7"
    promtool("check", "metrics", text=value.text)


def test_the_cap_keeps_firing_alerts_and_the_largest_segments(monkeypatch):
    with se.Monitor(se.BinaryEvaluator(), by="shop", alerts="recall < 0.8 by shop") as monitor:
        for shop in range(100):
            log_all(monitor, [True], [0.9], shop, segment={"shop": shop})
        log_all(monitor, [True] * 30, [0.1] * 30, 100, segment={"shop": 77})
        for cap in (100, 500):
            monkeypatch.setattr(prometheus, "MAX_SERIES", cap)
            value = Scrape(monitor)
            assert cap - 15 < len(value.samples) <= cap
            assert value("alert", rule="recall < 0.8 by shop", shop="77", state="firing") == 1
    kept = [s for s in value.samples if s.name == "streameval_segment_predictions"]
    assert (kept[0].labels["shop"], len(kept)) == ("77", 100 - value("omitted", kind="segments"))


def test_the_docs_and_the_example_rules_name_the_real_series():
    real, of_models = {f"streameval_{name}" for name in prometheus.HELP}, {"streameval_model_up"}
    assert set(re.findall(r"\bstreameval_\w+", (DOCS / "dashboard.md").read_text())) == real
    assert set(re.findall(r"(?<!:)streameval_\w+", RULES.read_text())) < real | of_models


def test_the_example_rules():
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("prometheus-rules-test.yml"))


@contextmanager
def running_prometheus(folder, urls):
    """Yields a function from a query to its results."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [
            {
                "job_name": "streameval",
                "static_configs": [{"targets": [urlsplit(url).netloc for url in urls]}],
            }
        ],
    }
    (folder / "config.yml").write_text(json.dumps(config))
    command = [program("prometheus"), "--config.file=config.yml", "--storage.tsdb.path=data"]
    command.append("--web.listen-address=127.0.0.1:0")
    log = folder / "log.txt"
    with log.open("w") as errors, subprocess.Popen(command, cwd=folder, stderr=errors) as process:
        try:
            eventually(lambda: "ready to receive" in log.read_text() or process.poll() is not None)
            address = re.search(r"Listening on.*(127\.0\.0\.1:[1-9]\d*)", log.read_text())
            assert address, log.read_text()

            def query(text):
                answer = fetch(f"http://{address[1]}/api/v1/query?{urlencode({'query': text})}")
                return json.loads(answer[2])["data"]["result"]

            yield query
        finally:
            process.kill()


def test_a_real_prometheus_sums_two_replicas_and_hears_of_an_alert(filled, tmp_path):
    first, (truths, scores, _, _) = filled
    with se.Monitor(se.BinaryEvaluator(), by="country") as second:
        log_all(second, [True] * 50, [0.1] * 50, segment={"country": ODD_TEXT})
        with (
            first.serve() as one,
            second.serve() as other,
            running_prometheus(tmp_path, [one, other]) as query,
        ):
            pooled = sk.recall_score([*truths, *[True] * 50], [*(scores > 0.5), *[False] * 50])
            near = f'abs(job:streameval_recall:ratio{{window="all"}} - {pooled}) < 1e-12'
            eventually(lambda: query(near))
            firing = 'ALERTS{alertname="ClassifierAlertFiring", rule="recall < 0.999"}'
            assert eventually(lambda: query(firing))[0]["metric"]["alertstate"] == "firing"
            segments = query("streameval_segment_labelled")
    assert {found["metric"]["country"] for found in segments} == {"DE", "FR", ODD_TEXT}
