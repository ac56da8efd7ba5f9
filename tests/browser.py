"""Headless browsers for tests. A `conftest.py` imports the fixtures `chromium` and `open_page`."""

import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from tests.ports import free_port
from tests.shared import shared

PATIENCE = 120_000  # milliseconds
NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Each window would otherwise start further renderers, for its toolbar and as spares.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,"
    # This flag replaces Playwright's, whose features these are.
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,PaintHolding,OptimizationHints,"
    "NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch",
]


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def launched(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def chromium():
    """Not for the session, because Playwright's event loop would get in the way of asyncio's."""
    return shared("chromium", lambda: launched(needed("chromium", find_chromium())))


def needed(name, path):
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


@contextmanager
def firefox(folder):
    """Marionette drives the system's Firefox, which Playwright cannot."""
    path = needed("firefox", shutil.which("firefox-esr") or shutil.which("firefox"))
    from marionette_driver.marionette import Marionette

    files = {"workspace": str(folder), "gecko_log": str(folder / "gecko.log")}
    driver = Marionette(bin=path, port=free_port(), headless=True, **files)
    with ExitStack() as stack:
        stack.callback(driver.instance.profile.cleanup)
        stack.callback(driver.cleanup)
        driver.start_session()
        yield driver


def drawn(page):
    """Wait until the page has the view that it is asked for, with every chart."""
    page.wait_for_selector("body:not(.loading) main:not([aria-busy])", state="attached")
    return page


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def charted(plot):
    """The values of each stretch of a chart's line over time, read off its picture and its axis."""
    labels = plot.locator("text[text-anchor=end]:not(.annotation)").all()
    (low, at_low), *_, (high, at_high) = (
        (float(label.text_content()), float(label.get_attribute("y")) - 4) for label in labels
    )
    scale = (high - low) / (at_high - at_low)
    return [
        [round(low + (float(y) - at_low) * scale, 2) for y in stretch.split(",")[1::2]]
        for stretch in plot.locator(".line.measured").get_attribute("d").split("M")[1:]
    ]


def violations(page):
    """What axe-core finds against WCAG 2.1 AA, with the nodes."""
    from axe_playwright_python.sync_playwright import Axe

    options = {"runOnly": ["wcag2a", "wcag2aa", "wcag21aa"], "resultTypes": ["violations"]}
    found = Axe().run(drawn(page), options=options).response["violations"]
    return {one["id"]: [node["html"][:150] for node in one["nodes"][:3]] for one in found}


@pytest.fixture
def open_page(chromium):
    """Opens a URL and returns Playwright's page, with what it asked for in `page.requested`.

    An error in a script or on the console fails the test.
    """
    pages, errors = [], []

    def open_page(url, width=1280):
        page = chromium.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.set_default_timeout(PATIENCE)
        page.goto(url)
        return drawn(page)

    yield open_page
    for page in pages:
        page.close()
    assert not errors
