"""What the dashboard says of a view is true of it, and no address or failure leaves it blank."""

import json
import time

import numpy as np
import pytest

import streameval as se
from streameval.server.dashboard import dashboard_data
from streameval.server.queries import PageQuery
from tests.browser import PATIENCE, chromium, drawn, open_page, texts  # noqa: F401
from tests.monitor.pieces import recorder_of
from tests.monitor.served import binary_monitor, fetch, log_all

HOUR = 3600


def shown(monitor, **query):
    data = dashboard_data(recorder_of(monitor), PageQuery(**query))
    return data | {section["id"]: section for section in data["sections"]}


def test_a_stop_of_all_traffic_is_charted_up_to_now():
    now = time.time() // HOUR * HOUR
    with se.Monitor(se.BinaryEvaluator(), every="1h") as monitor:
        for hours in (9, 8):
            log_all(monitor, [1, 0], [0.9, 0.1], first=10 * hours, time=now - hours * HOUR)
        monitor.log_label("none", 1)
        section = shown(monitor)["periods"]
    assert section["axis"]["states"] == ["", "", "no predictions"]
    assert np.datetime64(section["axis"]["end"][:-1], "s").astype(int) >= now
    assert section["cautions"][0].startswith("No prediction was made from")


@pytest.mark.parametrize(("size", "shift", "is_drawn"), [(12, 0, False), (300, 0.3, True)])
def test_a_period_that_has_just_begun_has_a_psi_only_if_chance_cannot_give_it(
    size, shift, is_drawn
):
    rng, reference = np.random.default_rng(0), se.BinaryEvaluator()
    scores = rng.random(2000)
    reference.update_many(rng.random(2000) < scores, scores)
    with se.Monitor(se.BinaryEvaluator(), every="1w", reference=reference) as monitor:
        for number, score in enumerate(rng.random(1000)):
            monitor.log_prediction(number, score, time=time.time() - 7 * 24 * HOUR)
        for number, score in enumerate(rng.uniform(shift, 1, size)):
            monitor.log_prediction(f"new-{number}", score)
        data = shown(monitor)
    (line,) = next(one for one in data["periods"]["panels"] if one["key"] == "psi")["series"]
    assert line["values"][0] < 0.05
    assert (line["values"][1] is not None) == is_drawn
    assert all(data["windows"]["rows"][0]["estimates"][:4])
    assert "explorer" not in data  # all of which would be undefined


def test_the_overflow_has_a_view_of_its_own():
    with se.Monitor(se.BinaryEvaluator(), by="shop", max_segments=2) as monitor:
        for shop in range(5):
            log_all(
                monitor, [1, 1], [0.9, 0.9 - 0.8 * (shop > 1)], 2 * shop, segment={"shop": shop}
            )
        views = {row["name"]: row["view"] for row in shown(monitor)["segments"]["rows"]}
        (row,) = shown(monitor, where=tuple(views["(overflow)"]["where"]))["windows"]["rows"]
    assert (row["size"][0], row["cells"][2][0]) == ("6", "0.5000")


def test_all_times_are_in_the_monitors_zone_which_is_named():
    options = {"tz": "Asia/Tokyo", "examples": 2, "alerts": ["recall < 0.9"]}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        log_all(monitor, [1] * 200, [0.1] * 200)
        data = shown(monitor)
    assert data["periods"]["zone"] == "Asia/Tokyo"
    times = [data["alerts"]["rows"][0]["since"], data["examples"]["tables"][0]["rows"][0][1]]
    assert all("JST" in text for text in [*times, data["facts"][-1]])


def test_a_link_to_a_range_that_has_left_the_history_opens_the_rest_of_its_view():
    monitor, _ = binary_monitor(history=3)
    with monitor, monitor.serve() as url:
        query = "?from=2020-01&to=2020-02&where=country%3DDE"
        status, headers, _ = fetch(url + query)
        data = json.loads(fetch(f"{url}page.json{query}")[2])
    assert (status, headers["Content-Type"].partition(";")[0]) == (400, "text/html")
    assert "none is kept before" in data["refusal"]
    assert data["facts"][0].endswith("in all time, where country=DE")


@pytest.mark.slow
def test_a_bad_range_keeps_the_page_live_and_a_proxys_page_is_not_printed(chromium):  # noqa: F811
    monitor, _ = binary_monitor()
    with monitor, monitor.serve() as url:
        page = chromium.new_page()
        page.set_default_timeout(PATIENCE)
        page.route("**/plotly-*.js", lambda route: route.abort())
        page.goto(f"{url}?from=soon")
        assert "from reads like" in page.inner_text("#refusal")
        page.fill("[name=from]", "2200-01-01")
        page.press("[name=from]", "Enter")
        page.wait_for_selector("text=No predictions were made in this range")
        assert page.locator("[name=from]").is_visible()
        assert not texts(page, "#refusal p")
        page.fill("[name=to]", "later")
        page.press("[name=to]", "Enter")
        page.wait_for_selector("#refusal >> text=to reads like")
        page.wait_for_selector("#status >> text=Live")

        proxy = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
        page.route("**/page.json*", lambda route: route.fulfill(**proxy))
        page.wait_for_selector(".stale:not(.loading)")
        assert page.inner_text("#status") == "Out of date: the monitor does not answer (status 502)"
        page.close()


@pytest.mark.slow
def test_what_is_unknown_or_out_of_sight_is_said_and_times_are_where_the_axis_has_them(open_page):  # noqa: F811
    start = time.time() // HOUR * HOUR - 6 * HOUR
    options = {"by": "shop", "every": "1h", "alerts": ["recall < 0.1 by shop"]}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor, monitor.serve() as url:
        shops = {"shop": np.arange(8)}
        for hour in range(4):
            ids = 8 * hour + np.arange(8)
            monitor.log_predictions(ids, [0.9] * 8, time=start + hour * HOUR, segment=shops)
        monitor.log_labels(range(16), [1] * 16)
        monitor.flush()
        page = open_page(f"{url}?metric=recall&from={start + HOUR:.0f}", width=390)
        assert page.inner_text("#causes .note").startswith("None in this range")
        assert page.inner_text("#alerts .more") == "Show more (5 of 8)"

        onset = np.datetime64(int(start + 4 * HOUR), "s")
        page.goto(f"{url}?metric=recall&from={start + 2 * HOUR:.0f}&onset={onset}Z")
        assert drawn(page).inner_text("#causes .note").startswith("Not known in this range")
        plot = page.locator("#periods .plot").first
        line = plot.locator("[stroke-dasharray='8 6']:not(.limit)").get_attribute("d")
        silence = float(plot.locator(".shade").last.get_attribute("x"))
        assert float(line[1:].partition(",")[0]) == pytest.approx(silence, abs=0.1)
        page.goto("about:blank")


@pytest.mark.slow
def test_a_period_whose_labels_contradict_the_estimate_has_the_promised_cross(open_page):  # noqa: F811
    truths, scores = [1] * 400 + [0] * 500 + [1] * 100, [0.8] * 500 + [0.2] * 500
    reference = se.BinaryEvaluator()
    reference.update_many(truths, scores)
    with se.Monitor(se.BinaryEvaluator(), reference=reference) as monitor, monitor.serve() as url:
        log_all(monitor, truths, scores, time=time.time() - 96 * HOUR)
        log_all(monitor, truths[::-1], scores, 1000, time=time.time() - 72 * HOUR)
        page = open_page(f"{url}?metric=recall")
        assert "in 1 of these periods, at the crosses" in page.inner_text("#periods .cautions")
        assert page.locator("#periods .plot").first.locator(".cross").count() == 1
        page.goto("about:blank")
