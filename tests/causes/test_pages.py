"""The explanation and the features' drift on the page and the dashboard, in a browser."""

import pytest

import streameval as se
from tests.browser import drawn, texts, violations
from tests.causes.worlds import FEATURES, SINCE, monitor_at, orders, send

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.slow
def test_a_file_has_the_cause_and_the_drift(open_page, tmp_path):
    log = orders("blank").rename(columns={"age": "<b>age"})
    options = {"explain": "recall", "since": SINCE, "by": "os", "every": "5d"}
    report = se.replay_log(log, html=tmp_path / "page.html", **options).report().to_dict()
    page = drawn(open_page((tmp_path / "page.html").as_uri()))
    cause, drift = report["explanation"]["causes"][0], report["features"]["<b>age"]
    assert texts(page, "#explanation .name span")[0] == "<b>age is blank"
    assert texts(page, "#explanation td")[3] == f"{cause['after']:.4f}"
    assert texts(page, "#features td.number span") == [f"{drift['psi']:.4f}"]
    assert not page.locator("#causes").count()
    page.click("#features summary")
    page.wait_for_selector("#features details td")
    assert not violations(page)
    page.set_viewport_size({"width": 360, "height": 800})
    for name in ("explanation", "features"):
        panel = page.locator(f"#{name} .panel").first
        assert panel.evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.mark.slow
def test_alerts_lead_to_the_cause_and_the_drift(open_page):
    alerts = ["recall < 0.82", "psi(*) > 0.2"]
    with monitor_at(features=FEATURES, by="os", alerts=alerts) as monitor, monitor.serve() as url:
        send(monitor, orders("blank", n=20_000), by="os")
        page = drawn(open_page(url))
        assert texts(page, "#explanation h2") == ["Recall: where it is worst"]
        page.click("#alerts a:has-text('recall')")
        page.wait_for_selector("#explanation h2:has-text('what has changed')")
        assert texts(page, "#explanation .name span")[0] == "age is blank"
        assert not page.locator("#causes").count()
        page.goto(url)
        page.click("#alerts a:has-text('psi')")
        page.wait_for_selector("#features .note:has-text('since the onset')")
        assert texts(page, "#features .name span") == ["age is blank"]
        page.goto(f"{url}?where=os%3Dios&from={SINCE}")
        page.wait_for_selector("#features .note:has-text('This range')")
        assert texts(page, "#explanation .name span")[0] == "age is blank"
        page.goto("about:blank")
