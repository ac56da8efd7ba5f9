import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from sklearn import metrics as sk
from starlette.applications import Starlette
from starlette.routing import Mount

import streameval as se
from streameval.server.serving import serving
from tests.browser import PATIENCE, charted, chromium, drawn, firefox, open_page, texts, violations  # noqa: F401
from tests.monitor.pieces import recorder_of
from tests.monitor.served import binary_monitor, fetch, log_all


@pytest.fixture
def filled():
    monitor, columns = binary_monitor(alerts=["recall < 0.6", "recall < 0.6 by country"])
    with monitor:
        yield monitor, columns


def sections(monitor, window="all"):
    with monitor.serve() as url:
        data = json.loads(fetch(f"{url}page.json?window={window}")[2], parse_constant=pytest.fail)
    return {section["id"]: section for section in data["sections"]}


def chart(monitor, title):
    return next(
        panel for panel in sections(monitor)["periods"]["panels"] if panel["title"] == title
    )


def test_the_routes(filled):
    monitor, (truths, scores, _, _) = filled
    with monitor.serve() as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        report = json.loads(fetch(f"{url}api/report")[2])
        assert report["metrics"]["roc_auc"] == pytest.approx(sk.roc_auc_score(truths, scores))
        assert (list(report["windows"]), len(report["alerts"])) == (["5d"], 3)
        assert fetch(f"{url}healthz")[::2] == (200, "ok\n")
        assert 'streameval_labelled{window="all"} 400.0' in fetch(f"{url}metrics")[2]
        open_metrics = fetch(f"{url}metrics", Accept="application/openmetrics-text; version=1.0.0")
        assert open_metrics[2].endswith("# EOF\n")
        status, _, text = fetch(f"{url}page.json?window=2h")
        assert (status, json.loads(text)["refusal"]) == (
            404,
            "there is no window '2h', only 'all', '5d'",
        )
        for path in ("", "metrics", "api/report", "healthz"):
            assert fetch(url + path, "POST")[0] == 405


def test_a_monitor_that_has_failed_is_unhealthy():
    with se.Monitor(se.BinaryEvaluator()) as monitor, monitor.serve() as url:
        recorder_of(monitor).core.failure = "the disk is full"
        for path in ("healthz", "metrics"):
            assert fetch(url + path)[::2] == (503, "the disk is full\n")
        recorder_of(monitor).core.failure = None


def test_a_port_in_use_is_a_clear_error_and_is_free_afterwards():
    with se.Monitor(se.BinaryEvaluator()) as monitor:
        with monitor.serve() as url:
            port = urlsplit(url).port
            with pytest.raises(se.InputError, match=f"port {port} of 127.0.0.1 is already in use"):
                ExitStack().enter_context(monitor.serve(port=port))
        with monitor.serve(port=port) as again:
            assert fetch(f"{again}healthz")[0] == 200
        with pytest.raises(se.InputError, match="at most 65535"):
            ExitStack().enter_context(monitor.serve(port=70_000))


@pytest.mark.parametrize(
    ("evaluator", "truth"),
    [(se.MulticlassEvaluator(), "a"), (se.MultilabelEvaluator(["a", "b"]), {"a"})],
)
def test_other_tasks_from_their_first_event(evaluator, truth):
    with se.Monitor(evaluator, windows="1h", every=None) as monitor:
        assert sections(monitor)["windows"]["rows"][1]["cells"][0][0] == "undefined"
        log_all(monitor, [truth], [{"a": 0.8, "b": 0.2}])
        shown = sections(monitor, "1h")
    assert list(shown) == ["windows", "overview", "explorer", "classes", "metrics"]
    assert shown["windows"]["rows"][1]["cells"][0][0] == "1.0000"


def test_the_charts_show_limits_and_coverage_and_mark_a_period_that_has_barely_begun(filled):
    monitor, _ = filled
    assert chart(monitor, "Recall")["limits"] == [0.6]
    assert chart(monitor, "Labelled")["series"][0]["values"] == [1] * 8 + [0] * 2
    monitor.log_label(499, True)
    predictions, labelled = chart(monitor, "Predictions")["series"]
    assert (predictions["values"], labelled["values"][-1]) == ([50] * 10, 1)
    (line,) = chart(monitor, "Recall")["series"]
    assert line["values"][-1] in (0, 1)
    assert (line["thin"][-1], line["open"][-1]) == (9, 9)


@pytest.mark.slow
def test_the_page_keeps_itself_fresh_under_a_prefix(filled, open_page):  # noqa: F811
    monitor, (truths, scores, _, days) = filled
    service = Starlette(routes=[Mount("/ops/model", monitor.asgi())])
    with serving(service) as url:
        page = open_page(f"{url}ops/model")
        page.wait_for_selector("#alerts >> text=3 ok")  # once no more labels of their date come
        assert page.locator("#alerts .pill").all_inner_texts() == ["ok"] * 3
        assert page.locator("#periods .interval").count() > 0
        page.hover("text=Last 5d")
        with page.expect_response("**/page.json*"):  # a refresh in the midst of a click
            page.mouse.down()
        page.mouse.up()
        page.wait_for_selector("text=Curves: last 5d")
        recall = sk.recall_score(truths[days < 5], scores[days < 5] > 0.5)
        assert page.inner_text("#explorer [data-metric=recall] strong") == f"{recall:.4f}"

        page.evaluate(
            "getSelection().selectAllChildren(document.querySelector('#windows td + td'))"
        )
        selected = page.evaluate("String(getSelection())")
        page.evaluate("document.querySelector('#segments td a').focus()")
        focused = page.evaluate("document.activeElement.text")

        log_all(monitor, [True] * 100, [0.1] * 100, segment={"country": "<img src=x>"})
        page.wait_for_selector("#alerts .firing >> text=<img src=x>")
        assert page.evaluate("[String(getSelection()), document.activeElement.text]") == [
            selected,
            focused,
        ]
        assert page.inner_text("#status") == "Live, except where text is selected"
        assert page.title() == "Firing: Classifier monitor"
        assert page.inner_text("#windows [aria-current]") == "Last 5d"
        assert "<img src=x>" in page.inner_text("#segments")
        assert page.locator("img").count() == 0
        assert all(asked.startswith(f"{url}ops/model") for asked in page.requested)
        page.close()


@pytest.mark.slow
def test_the_page_says_when_it_is_out_of_date(chromium):  # noqa: F811
    with se.Monitor(se.BinaryEvaluator()) as monitor, monitor.serve() as url:
        page = chromium.new_page()
        page.set_default_timeout(PATIENCE)
        page.goto(url)
        assert "No events yet" in page.inner_text("#facts")
        recorder_of(monitor).core.failure = "the disk is full"
        page.wait_for_selector("text=Out of date: the disk is full")
        recorder_of(monitor).core.failure = None
        page.wait_for_selector("#status >> text=Live")
        with recorder_of(monitor).view():  # which freezes it
            page.wait_for_selector("text=Out of date: the monitor is slow", timeout=30_000)
        page.wait_for_selector("#status >> text=Live")
        page.close()


@pytest.fixture
def breached():
    """Over 12 hours, each country has 40 positives an hour. FR misses 36 in the last 3, not 2."""
    rules, start = ["recall < 0.7 by country"], time.time() // 3600 * 3600 - 12 * 3600
    options = {"by": "country", "every": "1h", "alerts": rules, "examples": 3}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        for hour, country, row in product(range(12), ("DE", "FR"), range(50)):
            is_missed = row >= (4 if country == "FR" and hour >= 9 else 38)
            key, moment = f"{country}-{hour}-{row}", start + 3600 * hour + row
            score = 0.5 - hour / 100 - row / 1000 if is_missed else 0.9
            monitor.log_prediction(key, score, segment={"country": country}, time=moment)
            monitor.log_label(key, row < 40, time=moment)
        yield monitor


def test_an_alert_leads_to_its_cause(breached, open_page):  # noqa: F811
    service = Starlette(routes=[Mount("/ops", breached.asgi())])
    with serving(service) as url:
        page = open_page(f"{url}ops/")
        page.click("#alerts .firing a")
        drawn(page).reload()
        plot = drawn(page).locator("#periods .plot").first
        assert page.inner_text("#periods h2") == "Over time: country=FR"
        assert charted(plot) == [[0.95] * 9 + [0.1] * 3]
        assert plot.locator(".annotation").all_text_contents() == ["limit 0.7", "onset"]
        assert texts(page, "#examples table:has-text('false negatives') td")[0] == "FR-11-39"

        page.click("[aria-label='Remove country=FR']")
        drawn(page).click("text=Since the onset")
        drawn(page)
        assert texts(page, "#causes td > :first-child") == ["FR", "+102", "90.0%", "5.0%"]
        assert page.inner_text("#facts p").startswith("Binary report: 300 samples")
        assert "Rows in all: 1,200 read" in page.inner_text("#facts")
        assert texts(page, "#segments .name") == ["FR", "DE"]
        assert not violations(page)
        page.go_back()
        page.wait_for_selector("#facts >> text=1,200 samples")
        page.close()


def test_an_alerts_link_needs_no_plotly_and_a_refresh_keeps_the_scrolling(breached, chromium):  # noqa: F811
    with breached.serve() as url:
        page = chromium.new_page(viewport={"width": 1280, "height": 600})
        page.set_default_timeout(PATIENCE)
        page.route("**/plotly-*.js", lambda route: route.abort())
        page.goto(f"{url}?metric=recall&where=country%3DFR")
        assert charted(page.locator("#periods .plot").first) == [[0.95] * 9 + [0.1] * 3]

        page.click("#periods summary")
        table = page.locator("#periods details[open] .scrolling")
        table.evaluate("node => { node.scrollTop = 60; scrollBy(0, 150); }")
        places = "node => [node.scrollTop, node.getBoundingClientRect().top]"
        before = table.evaluate(places)
        assert before[0] == 60
        assert page.evaluate("scrollY") > 150
        log_all(breached, [True] * 7, [0.9] * 7, segment={"country": "FR"})
        page.wait_for_selector("#periods details td >> text=/^7 samples/", state="attached")
        # The browser scrolls by whole pixels, and lays out in fractions.
        assert table.evaluate(places) == pytest.approx(before, abs=0.99)
        page.close()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from=soon", "from reads like"),
        ("where=plan%3Dfree", "'plan'"),
        ("metric=recal", "recal"),
        ("class=cat", "the task is binary"),
    ],
)
def test_a_view_that_does_not_exist_is_refused(filled, query, cause):
    with filled[0].serve() as url:
        status, _, text = fetch(f"{url}page.json?{query}")
    assert status == 400
    assert cause in json.loads(text)["refusal"]


def test_a_class_and_an_unusual_metric_over_time():
    with se.Monitor(se.MulticlassEvaluator(), by="os") as monitor:
        scores = [{"a": 0.8, "b": 0.2}] * 3 + [{"a": 0.1, "b": 0.9}]
        log_all(monitor, ["a", "a", "b", "b"], scores, segment={"os": "x"})
        shown = sections(monitor, "all&class=a&metric=fbeta(0.5)&onset=2020")
        rates = [line["values"] for line in chart(monitor, "Class rates")["series"]]
    values = {panel["key"]: panel["series"][0]["values"] for panel in shown["periods"]["panels"]}
    assert values["fbeta(0.5)"] == [
        pytest.approx(sk.fbeta_score([1, 1, 0, 0], [1, 1, 1, 0], beta=0.5))
    ]
    assert (values["flag_rate"], rates) == ([0.75], [[0.75], [0.25]])
    assert shown["segments"]["title"] == "Segments: class a"


def test_an_estimate_fills_unlabelled_periods_and_is_never_a_measurement():
    """A score of 0.8 is right 8 times in 10, and so is one of 0.2. Later the first is not."""
    truths, scores = [1] * 800 + [0] * 1000 + [1] * 200, [0.8] * 1000 + [0.2] * 1000
    reference, now = se.BinaryEvaluator(), time.time()
    reference.update_many(truths, scores)
    with se.Monitor(se.BinaryEvaluator(), by="shop", reference=reference) as monitor:
        log_all(monitor, truths, scores, segment={"shop": "old"}, time=now - 2 * 86_400)
        for number, score in enumerate(scores[500:]):
            monitor.log_prediction(number, score, segment={"shop": "new"}, time=now - 86_400)
        shown, recall = sections(monitor), chart(monitor, "Recall")
        for number in range(500):
            monitor.log_label(number, False)
        refuted = sections(monitor)
    measured, estimate = recall["series"]
    assert measured["values"] == [0.8, None]
    assert estimate["values"] == pytest.approx([0.8, 400 / 600], abs=0.005)
    assert (estimate["name"], estimate["look"]) == ("Estimated, not measured", "estimate")
    assert measured["reasons"] == {"no labels yet": [1]}
    rates = next(panel for panel in shown["periods"]["panels"] if panel["key"] == "flag_rate")
    assert rates["series"][0]["values"] == pytest.approx([1 / 2, 1 / 3])
    assert "No labels yet: 'new'" in shown["segments"]["note"]
    then, current = shown["traffic"]["panels"][0]["data"]
    assert (then["y"][0], current["y"][0]) == pytest.approx((1 / 2, 2000 / 3500))
    for name in ("periods", "traffic"):
        assert not shown[name]["cautions"]
        assert "contradict the estimate" in refuted[name]["cautions"][0]


@pytest.mark.slow
def test_firefox_follows_an_alert_and_meets_a_goal(breached, tmp_path):
    with breached.serve() as url, firefox(tmp_path) as driver:
        driver.timeout.implicit = PATIENCE / 1000
        find = partial(driver.find_element, "css selector")
        driver.navigate(url)
        find("#alerts .firing a").click()
        find("body:not(.loading) main:not([aria-busy]) #causes td")
        assert find("#periods h2").text == "Over time: country=FR"
        assert (
            len(driver.find_elements("css selector", "#periods figure:first-child .interval")) == 12
        )
        find("[name=threshold]").send_keys("recall 1\ue007")  # WebDriver's Enter
        assert find("#explorer [data-metric=recall] strong").text == "1.0000"


@pytest.mark.slow
def test_the_demo_shows_a_drop_and_a_recovery(tmp_path):
    demo = Path(__file__).parents[2] / "scripts" / "monitor_demo.py"
    command = [sys.executable, demo, "--rate", "1e9", "--payments", "40000"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "The dashboard is at http://127.0.0.1:" in done.stdout
    changes = re.findall(r"^(\w+) .*Z: recall < 0.8$", done.stderr, re.MULTILINE)
    assert changes == ["Firing", "Resolved"]
    assert (
        re.search(r"^Firing .*Z: (.*)", done.stderr, re.MULTILINE)[1]
        == "psi(*) > 0.2 (in 'distance')"
    )
