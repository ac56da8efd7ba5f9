"""Redraw the pages in docs/images. It needs Playwright, and Chromium on PATH."""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page, sync_playwright

import streameval as se
from streameval.reports.page import render_page

ROOT = Path(__file__).resolve().parent.parent
WIDTH = 1200
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOURS, BROKEN, UNLABELLED = 44, 14, 5
HOURLY = 1100  # payments


def save(page: Page, name: str, first: str, last: str) -> None:
    """From the top of one element to the bottom of another."""
    page.wait_for_selector("body:not(.loading) main:not([aria-busy])")
    page.evaluate("scrollTo(0, 0)")
    top, bottom = (page.locator(selector).bounding_box() for selector in (first, last))
    y = top["y"] - 20
    clip = {"x": 0, "y": y, "width": WIDTH, "height": bottom["y"] + bottom["height"] + 20 - y}
    page.screenshot(path=ROOT / f"docs/images/{name}.png", clip=clip, full_page=True)


def report(page: Page) -> None:
    result = se.replay_log(ROOT / "scripts/sample_log.csv")
    with TemporaryDirectory() as folder:
        html = Path(folder, "report.html")
        html.write_text(render_page(result.report(), result.evaluator), encoding="utf-8")
        page.goto(html.as_uri())
        save(page, "report", "header", "#explorer")


def dashboard(page: Page) -> None:
    """A calibrated model, until the Android app stops sending the column that it relies on."""
    rng = np.random.default_rng(0)

    def payments(size: int) -> tuple[np.ndarray, np.ndarray]:
        scores = 1 / (1 + np.exp(-rng.normal(-1.2, 6, size)))
        return rng.random(size) < scores, scores

    options = {"features": "*", "every": "1h", "alerts": ["recall < 0.85", "psi(*) > 0.2"]}
    start = (time.time() // 3600 - HOURS) * 3600
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor, monitor.serve() as url:
        for hour in range(HOURS):
            (truths, scores), ids = payments(HOURLY), np.arange(HOURLY) + hour * HOURLY
            times = start + ids * 3600 / HOURLY
            device = rng.choice(["ios", "android", "web"], HOURLY, p=[0.45, 0.25, 0.3])
            is_broken = (device == "android") & (hour >= HOURS - BROKEN)
            features = {
                "device": device,
                "country": rng.choice(["BR", "DE", "FR", "US"], HOURLY),
                "amount": rng.lognormal(4, 1, HOURLY).round(2),
                "distance": np.where(is_broken, 0, rng.lognormal(3, 1, HOURLY).round(1)),
            }
            scores[is_broken] = payments(is_broken.sum())[1]
            monitor.log_predictions(ids, scores, time=times, features=features)
            if hour < HOURS - UNLABELLED:
                monitor.log_labels(ids, truths, time=times)
        page.goto(url)
        page.click("#alerts a:has-text('recall')")
        save(page, "dashboard", "#alerts", "#features")
        page.goto("about:blank")


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        report(page)
        dashboard(page)
        browser.close()


if __name__ == "__main__":
    main()
