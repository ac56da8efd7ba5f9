"""The time of a Prometheus scrape, for a binary monitor with 100 segments and 3 windows.

The monitor has a rule for each segment, and 500,000 labelled predictions with distinct scores. A
third of them are spread over each window's span, so every pane is in use. A scrape is a whole HTTP
request to /metrics on loopback, with gzip. Before each of 20 scrapes another 1,000 events are
counted. The first scrape pools the windows' panes, which later ones keep up, so it is shown apart.

The report is that of a like monitor with 30 days as periods, each with all the segments, so it has
3,434 parts. A wait is the time that one `log_prediction` takes: in a thread that logs one each
millisecond while another makes ten reports, and then in one that logs 500,000 flat out.
Python's collector also stops every thread for a full pass, whenever the long-lived objects have
grown by a quarter. The pass that filling this monitor makes due is run first, and shown apart.
"""

import gc
import gzip
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

import streameval as se
from scripts.benchmark.harness import duration, table, verdict

SEGMENTS = 100
WINDOWS = {"7d": 7 * 86_400, "1d": 86_400, "1h": 3600}
PREDICTIONS, BETWEEN, SCRAPES = 500_000, 500, 20
PERIODS, REPORTS = 30, 10
TARGET, REPORT_TARGET, WAIT_TARGET = 0.165, 0.3, 0.02


def feed(
    monitor: se.Monitor, rng: np.random.Generator, ages: np.ndarray, *, challenged: bool = False
) -> None:
    truths = rng.random(len(ages)) < 0.3
    scores = 1 / (1 + np.exp(1 - 2 * truths + rng.normal(size=len(ages))))
    shops, ids = rng.integers(SEGMENTS, size=len(ages)), rng.integers(1 << 62, size=len(ages))
    rivals = scores ** rng.uniform(0.5, 2, len(ages)) if challenged else np.full(len(ages), None)
    columns = (ids, scores, rivals, truths, shops, time.time() - ages)
    for id_, score, rival, truth, shop, moment in zip(*(c.tolist() for c in columns), strict=True):
        monitor.log_prediction(id_, score, segment={"shop": shop}, time=moment, challenger=rival)
        monitor.log_label(id_, truth, time=moment)
    monitor.flush()


def scrape(url: str) -> tuple[float, int]:
    """The seconds that it takes, and the number of series."""
    opener = build_opener(ProxyHandler({}))
    start = time.perf_counter()
    with opener.open(Request(f"{url}metrics", headers={"Accept-Encoding": "gzip"})) as answer:
        lines = gzip.decompress(answer.read()).splitlines()
    return time.perf_counter() - start, sum(not line.startswith(b"#") for line in lines)


def scrapes() -> None:
    rng, rules = np.random.default_rng(0), ["recall < 0.5 by shop"]
    monitor = se.Monitor(se.BinaryEvaluator(), windows=list(WINDOWS), by="shop", alerts=rules)
    with monitor, monitor.serve() as url:
        ages = [rng.uniform(0, span, PREDICTIONS // len(WINDOWS)) for span in WINDOWS.values()]
        feed(monitor, rng, np.sort(np.concatenate(ages))[::-1])
        first, series = scrape(url)
        later = []
        for _ in range(SCRAPES):
            feed(monitor, rng, np.zeros(BETWEEN))
            later.append(scrape(url)[0])
    median = statistics.median(later)
    times = [duration(seconds) for seconds in (median, max(later), first)]
    target = verdict(f"median under {duration(TARGET)}", median < TARGET)
    table(
        "Prometheus scrape",
        ["monitor", "series", "median", "slowest", "first", "target"],
        [[f"{SEGMENTS} segments, {len(WINDOWS)} windows", f"{series:,}", *times, target]],
    )


def wait_of(monitor: se.Monitor, number: int, pause: float = 0) -> float:
    """From when the call is due, since a thread that wakes must wait for the interpreter too."""
    score, segment = number * 0.618 % 1, {"shop": number % SEGMENTS}
    due = time.perf_counter() + pause
    if pause:
        time.sleep(pause)
    monitor.log_prediction(number, score, segment=segment)
    return time.perf_counter() - due


def report_times(monitor: se.Monitor, rng: np.random.Generator) -> list[float]:
    times = []
    for _ in range(REPORTS):
        feed(monitor, rng, np.zeros(BETWEEN))
        start = time.perf_counter()
        monitor.report()
        times.append(time.perf_counter() - start)
    return times


def reports() -> None:
    rng, rules = np.random.default_rng(0), ["recall < 0.5 by shop"]
    options = {"windows": list(WINDOWS), "by": "shop", "every": "1d", "alerts": rules}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor, ThreadPoolExecutor(1) as pool:
        spans = [*WINDOWS.values(), (PERIODS - 1) * 86_400]
        ages = [rng.uniform(0, span, PREDICTIONS // len(spans)) for span in spans]
        feed(monitor, rng, np.sort(np.concatenate(ages))[::-1])
        times = report_times(monitor, rng)
        start = time.perf_counter()
        gc.collect()
        collection = time.perf_counter() - start
        reporting, beside = pool.submit(report_times, monitor, rng), []
        while not reporting.done():
            beside.append(wait_of(monitor, len(beside), 0.001))
        reporting.result()
        flat_out = [wait_of(monitor, len(beside) + number) for number in range(PREDICTIONS)]
    median = statistics.median(times)
    target = verdict(f"median under {duration(REPORT_TARGET)}", median < REPORT_TARGET)
    rows = [["a report", duration(median), duration(max(times)), target]]
    for name, waits in (("a wait, during reports", beside), ("a wait, flat out", flat_out)):
        target = verdict(f"longest under {duration(WAIT_TARGET)}", max(waits) < WAIT_TARGET)
        rows.append([name, duration(statistics.median(waits)), duration(max(waits)), target])
    rows.append(["a full pass of Python's collector", "", duration(collection), ""])
    title = f"A monitor's report: {SEGMENTS} segments, {len(WINDOWS)} windows, {PERIODS} periods"
    table(title, ["time of", "median", "longest", "target"], rows)


def main() -> None:
    scrapes()
    reports()
