"""What a file's page says of its view is true of it."""

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.reports.page import page_data, render_page
from tests.browser import texts
from tests.reports import samples
from tests.reports.samples import binary

TASK = {"task": "multiclass", "prediction": "prediction"}
NUMBERED = [str(number) for number in range(1, 13)]


def numbered_log(hours):
    rng = np.random.default_rng(0)
    size = 12 * hours
    truths = np.tile(NUMBERED, hours)
    log = {"time": 1_767_225_600 + 300 * np.arange(size), "label": truths}
    log["prediction"] = np.where(rng.random(size) < 0.7, truths, rng.choice(NUMBERED, size))
    return pd.DataFrame(log | {"shop": rng.choice(["a", "b"], size)})


def test_numbered_classes_are_in_the_order_of_their_numbers():
    evaluator = se.MulticlassEvaluator()
    evaluator.update_many(NUMBERED, y_pred=NUMBERED)
    sections = {one["id"]: one for one in page_data(evaluator.report(), evaluator)["sections"]}
    assert sections["explorer"]["labels"] == NUMBERED
    assert sections["overview"]["panels"][-1]["table"]["header"][1:] == NUMBERED


def test_a_windows_figures_are_not_called_those_of_all_time():
    result = se.replay_log(numbered_log(48), **TASK, every="6h", window="1d")
    sections = page_data(result.report(), result.evaluator)["sections"]
    note = next(one for one in sections if one["id"] == "periods")["note"]
    assert "the value for the last 1d" in note


def test_a_long_file_has_every_period_to_zoom_in_on():
    evaluator = binary([1, 0], [0.9, 0.1])
    report = evaluator.report()
    report.periods = samples.hourly([evaluator.report()] * 1500)
    sections = {one["id"]: one for one in page_data(report, evaluator)["sections"]}
    assert len(sections["periods"]["axis"]["starts"]) == 1500


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the examples have no ids")
def test_a_file_on_a_phone_says_what_it_shows(open_page, tmp_path):
    options = {"by": "shop", "every": "1h", "examples": 40, "tz": "Europe/Berlin"}
    se.replay_log(numbered_log(72), **TASK, html=tmp_path / "page.html", **options)
    url = (tmp_path / "page.html").as_uri()
    page = open_page(f"{url}?class=3&where=shop%3Dz&from=2026-02-31", width=390)

    def visit(query):
        page.evaluate(
            "to => { history.pushState(null, '', to); dispatchEvent(new Event('popstate')); }",
            query,
        )
        return " ".join(texts(page, "#periods .cautions p"))

    cautions = " ".join(texts(page, "#periods .cautions p"))
    assert not texts(page, "#periods .chips [aria-label]")
    assert "not narrowed to shop=z, class 3" in cautions
    assert 'not "2026-02-31"' in cautions
    assert page.locator("#overview .beyond:visible").count() == 1
    assert page.inner_text("#periods .zone") == "Europe/Berlin"

    assert "No whole period lies in this range" in visit("?from=2027")
    visit("?class=3&from=2026-01-02&to=2026-01-03")
    assert texts(page, "#periods .chips [aria-label]") == ["class 3 \N{MULTIPLICATION SIGN}"]
    assert page.locator("#periods figure:last-child .bars").get_attribute("d").count("M") == 24
    assert page.inner_text("#examples h2") == "Worst cases: class 3"
    rows = [texts(row, "td") for row in page.locator("#examples tbody tr").all()]
    assert rows
    assert all("3" in row[-2:] for row in rows)

    visit("?classes.rows=5")
    page.focus("#classes .more")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.sectionRowIndex") == 5


@pytest.mark.slow
def test_goals_are_met_as_by_the_library(open_page, tmp_path):
    evaluator = binary([1] * 20 + [0] * 20, np.linspace(0.99, 0.01, 40))
    (tmp_path / "page.html").write_text(render_page(evaluator.report(), evaluator), "utf-8")
    page = open_page((tmp_path / "page.html").as_uri())
    goals = {"recall 0.5": 1, "recall < 0.5": 0.45, "recall <= 0.5": 0.5, "fpr 0.2": 1}
    for goal, recall in goals.items():
        page.fill("[name=threshold]", goal)
        page.press("[name=threshold]", "Enter")
        shown = (page.inner_text(f"[data-metric={key}] strong") for key in ("recall", "fpr"))
        assert list(map(float, shown)) == [recall, 0], goal
