"""The pages while labels are still to come."""

import json
import re

import numpy as np
import pytest

import streameval as se
from scripts.benchmark.late_labels import STEADY, made, truth_of
from tests.browser import texts, violations

OUTAGE = "chargebacks, recall 0.8 to 0.5 at 15 days ago"


def written(folder, world, **options):
    given = {"labels_from": world.labels, **world.options, **options}
    se.replay_log(world.predictions, html=folder / "page.html", **given)
    return folder / "page.html"


def sections_in(path):
    text = re.search(r'id="page-data"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1]
    return {section["id"]: section for section in json.loads(text)["sections"]}


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    world = made(0, *STEADY[OUTAGE])
    return world, written(tmp_path_factory.mktemp("outage"), world, every="5d", by="version")


def test_measured_periods_give_way_to_a_band_that_shows_the_outage(outage):
    world, path = outage
    section = sections_in(path)["periods"]
    measured, band = next(one for one in section["panels"] if one["key"] == "recall")["series"]
    states = section["axis"]["states"]
    first = states.index("pending")
    assert set(states[:first]) == {""}
    assert set(states[first:]) == {"pending"}
    assert None not in measured["values"][:first] + band["values"][first:]
    assert {*measured["values"][first + 1 :], *band["values"][:first]} == {None}
    assert list(measured["reasons"]) == ["all are pending"]
    truth = truth_of(world, world.cases.day >= 165)["recall"]
    assert np.mean(band["values"][-3:]) == pytest.approx(truth, abs=0.1)
    assert max(band["values"][-3:]) < min(measured["values"][:first])


def test_pending_predictions_and_delays_are_shown(outage):
    world, path = outage
    shown, days = sections_in(path), world.cases.day
    pending = int((days > days[-1] - 60).sum())
    assert shown["late"]["cards"][0]["shown"][0] == f"{pending:,}"
    assert f"{pending:,} are pending" in shown["explorer"]["note"]
    counted, waiting = next(p for p in shown["periods"]["panels"] if p["key"] == "volume")["series"]
    assert (sum(counted["values"]), sum(waiting["values"])) == (len(days) - pending, pending)
    missed = shown["late"]["panels"][0]["data"][-1]
    assert missed["name"].startswith("False negatives")
    # Chargebacks come evenly from 5 to 60 days later.
    assert np.interp(0.5, missed["y"], missed["x"]) == pytest.approx(32.5, abs=3)
    assert "traffic" not in shown  # which is of a reference


def test_a_window_that_is_all_pending_opens_with_its_estimates(tmp_path):
    shown = sections_in(written(tmp_path, made(0, *STEADY["four classes"]), window="30d"))
    first, *_ = shown.values()
    assert [card["key"] for card in first["cards"]][:2] == ["pending", "estimated_accuracy"]
    assert "undefined" not in json.dumps(first["cards"])


def test_before_any_wait_is_over_the_page_says_why_there_is_no_estimate(tmp_path):
    late = sections_in(written(tmp_path, made(0, *STEADY["chargebacks"], days=20)))["late"]
    assert [card["key"] for card in late["cards"]] == ["pending"]
    assert "There is no estimate" in late["note"]


@pytest.mark.slow
def test_the_band_and_the_pending_time_are_drawn(outage, open_page):
    page = open_page(f"{outage[1].as_uri()}?metric=recall", width=390)
    chart = page.locator("#periods figure").first
    shade, band = (chart.locator(name).bounding_box() for name in ("[data-state]", ".hatched"))
    assert shade["x"] <= band["x"] < band["x"] + band["width"] <= shade["x"] + shade["width"]
    assert band["width"] > 0.85 * shade["width"]
    chart.locator("summary").click()
    chart.locator("tbody tr").first.wait_for()
    assert texts(chart, "tbody tr:last-child td")[1] == "undefined (all are pending)"
    assert not violations(page)
