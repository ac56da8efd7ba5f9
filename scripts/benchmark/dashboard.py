"""The time until a view of the dashboard is drawn, with 100 segments and 100 periods.

The monitor is binary, and has 200,000 labelled predictions with distinct scores and a rule for each
segment. Headless Chromium, 1280 by 900 pixels, opens each view on loopback five times; the
medians are shown. "Loaded" runs from the request until every table and each chart in sight is
painted, and "server" until the first byte. The other charts follow, while the page already answers.
A fresh browser is started anew for each load, so it has nothing in its cache. A second monitor has
a challenger's score for every prediction too.
"""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import numpy as np
from playwright.sync_api import Browser, Page

import streameval as se
from scripts.benchmark.harness import duration, table, verdict
from scripts.benchmark.scrape import SEGMENTS, feed
from tests.browser import launched

PERIODS, PREDICTIONS, LOADS = 100, 200_000, 5
HOUR, TARGET = 3600, 1.0

Visits = Callable[[str, str], Iterator[list[float]]]

# Runs before the page's own scripts, and notes when each stage is first reached.
STOPWATCH = """
window.stages = {};
new MutationObserver(() => {
  const plots = [...document.querySelectorAll(".plot")];
  if (!plots.length) return;
  const inSight = (plot, box = plot.getBoundingClientRect()) =>
    box.bottom > 0 && box.top < innerHeight;
  const isReady = (plot) => plot.querySelector("svg") || !inSight(plot);
  const afterPaint = (note) => requestAnimationFrame(() => setTimeout(note));
  if (!stages.loaded && plots.every(isReady)) afterPaint(() => stages.loaded ??= performance.now());
  if (!document.querySelector("[aria-busy]")) stages.all ??= performance.now();
}).observe(document, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
"""
STAGES = "[performance.getEntriesByType('navigation')[0].responseStart, stages.loaded, stages.all]"


def load(browser: Browser, url: str) -> list[float]:
    """The seconds until each stage."""
    page = browser.contexts[0].pages[0] if browser.contexts else new_page(browser)
    page.goto(url)
    page.wait_for_function("() => stages.loaded && stages.all")
    stages = [milliseconds / 1000 for milliseconds in page.evaluate(STAGES)]
    page.goto("about:blank")
    time.sleep(10 * stages[0])  # until the server no longer keeps this view
    return stages


def new_page(browser: Browser) -> Page:
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.add_init_script(STOPWATCH)
    return page


def first_visits(chromium: str, url: str) -> Iterator[list[float]]:
    for _ in range(LOADS):
        with launched(chromium) as browser:
            yield load(browser, url)


def later_visits(chromium: str, url: str) -> Iterator[list[float]]:
    with launched(chromium) as browser:
        load(browser, url)
        yield from (load(browser, url) for _ in range(LOADS))


def measured(
    chromium: str, views: dict[str, tuple[Visits, str]], *, challenged: bool
) -> list[list[str]]:
    rng, rules, rows = np.random.default_rng(0), ["recall < 0.5 by shop"], []
    monitor = se.Monitor(se.BinaryEvaluator(), windows="1d", by="shop", every="1h", alerts=rules)
    ages = np.sort(rng.uniform(0, (PERIODS - 1) * HOUR, PREDICTIONS))[::-1]
    with monitor, monitor.serve() as url:
        feed(monitor, rng, ages, challenged=challenged)
        for name, (visits, query) in views.items():
            medians = list(map(statistics.median, zip(*visits(chromium, url + query), strict=True)))
            target = verdict(f"loaded in {duration(TARGET)}", medians[1] < TARGET)
            rows.append([name, *map(duration, medians), target])
    return rows


def main() -> None:
    if (chromium := shutil.which("chromium")) is None:
        print("Skipped, as chromium is not on PATH.\n")
        return
    onset = f"{datetime.fromtimestamp(time.time() - 10 * HOUR, UTC):%Y-%m-%dT%H:00Z}"
    alert = f"?metric=recall&limit=0.5&onset={onset}&where=shop%3D7"
    of_one: dict[str, tuple[Visits, str]] = {
        "all time, in a fresh browser": (first_visits, ""),
        "an alert's, in a fresh browser": (first_visits, alert),
        "all time": (later_visits, ""),
        "an alert's": (later_visits, alert),
        "since its onset, all segments": (later_visits, f"?metric=recall&from={onset}"),
    }
    of_two: dict[str, tuple[Visits, str]] = {
        "with a challenger: all time": (later_visits, ""),
        "with a challenger: an alert's on a difference, in a fresh browser": (
            first_visits,
            "?metric=roc_auc_diff&limit=0&where=shop%3D7",
        ),
    }
    rows = measured(chromium, of_one, challenged=False)
    rows += measured(chromium, of_two, challenged=True)
    header = ["view", "server", "loaded", "every chart", "target"]
    table(f"A view of {SEGMENTS} segments and {PERIODS} periods", header, rows)
