import gc
import os
import sys

import pytest

import streameval as se
from tests.shared import stop_all_but

# Tests with one of these fixtures run together, and first, so that none is left for the end.
SERVERS = ["dask_client", "chromium", "postgres"]
# Then come the folders whose tests wait for clocks and processes.
SLOW_FOLDERS = ["monitor", "service"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="add the longest tests on real servers")


def pytest_report_header():
    return f"streameval engine: {se.ENGINE}"


def pytest_sessionstart():
    wants_compiled = os.environ.get("CI") and not os.environ.get("STREAMEVAL_PURE_PYTHON")
    if wants_compiled and se.ENGINE != "compiled":
        raise pytest.UsageError("the compiled engine was not built")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays, and the collector would otherwise walk it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes all the tests of one server, or else of one file."""
    order, ranks = SERVERS + SLOW_FOLDERS, {}
    for item in items:
        server = next((name for name in SERVERS if name in item.fixturenames), None)
        kind = server or item.path.parent.name
        ranks[item] = order.index(kind) if kind in order else len(order)
        item.add_marker(pytest.mark.xdist_group(server or f"{kind}.{item.path.stem}"))
    items.sort(key=ranks.get)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("it is slow; --slow and .ci/run run it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    try:
        return (yield)
    finally:
        stop_all_but(nextitem.fixturenames if nextitem else ())


@pytest.fixture
def frequent_thread_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)
