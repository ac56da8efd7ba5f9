"""A service that runs for a simulated year, in which its memory and disk must level off.

It has the settings of the service's section and the default history of 100 days. Its wall clock is
simulated. Every six hours it gets 1,000 predictions over HTTP, and the labels for nine in ten
of those of five days before, each request with an idempotency key. Every week it is scraped and
asked for its report. Memory is the peak resident size so far, of a process that also sends the
requests. Disk is the most that the state's folder held in that quarter, with SQLite's log.
"""

import json
import resource
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit
from uuid import uuid4

from scripts.benchmark.harness import run, table, verdict
from scripts.benchmark.monitor import ALERT, START, predictions
from streameval.monitor.service.models import Service
from streameval.monitor.spec import serve_spec
from streameval.monitor.watch.run import watch
from streameval.server.app import app_of
from streameval.server.serving import serving

STEP, STEPS_A_DAY, BATCH, LABEL_DELAY = 6 * 3600, 4, 1000, 5  # seconds, steps, events and days
QUARTER = 91  # days
GROWTH = 1.05  # the most that the last quarter may have, over the one before


class Simulation:
    def __init__(self, state: Path) -> None:
        self.state, self.steps = state, 0
        self._unlabelled = deque[list[dict[str, object]]]()

    @contextmanager
    def running(self) -> Iterator[None]:
        started, stop = Future[str](), Event()
        options = {"by": "shop", "window": ["1h", "7d"], "wait": "30d", "alert": ALERT}

        @contextmanager
        def showing(service: Service) -> Iterator[None]:
            with serving(app_of(service, service)) as url:
                started.set_result(url)
                yield

        with ThreadPoolExecutor(1) as pool:
            service = pool.submit(
                watch,
                serve_spec(state=str(self.state), **options),
                warn=lambda message: print(message, file=sys.stderr),
                is_stopping=stop.is_set,
                showing=showing,
                wall=lambda: (START + STEP * self.steps) * 10**6,
                kind=Service,
            )
            try:
                port = urlsplit(started.result(60)).port
                with closing(HTTPConnection("127.0.0.1", port)) as self._connection:
                    yield
            finally:
                stop.set()
                service.result()

    def pass_a_week(self) -> int:
        """The bytes on disk at its end."""
        for _ in range(7 * STEPS_A_DAY):
            self.steps += 1
            rows = predictions(BATCH, self.steps).drop_columns("time").to_pylist()
            self._request("api/predictions", rows)
            self._unlabelled.append(rows[: BATCH * 9 // 10])
            if len(self._unlabelled) > LABEL_DELAY * STEPS_A_DAY:
                due = self._unlabelled.popleft()
                self._request(
                    "api/labels", [{"id": r["id"], "label": r["score"] > 0.3} for r in due]
                )
        self._request("metrics")
        report = json.loads(self._request("api/report"))
        assert report["rows"]["read"] == BATCH * self.steps
        assert report["labels"]["matched"] == report["labels"]["read"]
        return sum(path.stat().st_size for path in self.state.iterdir())

    def _request(self, path: str, rows: object = None) -> bytes:
        headers = {"Content-Type": "application/json", "Idempotency-Key": uuid4().hex}
        method, body = ("GET", None) if rows is None else ("POST", json.dumps(rows).encode())
        self._connection.request(method, f"/{path}", body, headers)
        answer = self._connection.getresponse()
        assert answer.status == 200
        return answer.read()


def quarters() -> Iterator[tuple[int, float, float]]:
    """The predictions so far, and the megabytes of memory and of disk."""
    with tempfile.TemporaryDirectory() as state, (year := Simulation(Path(state))).running():
        for _ in range(4):
            disk = max(year.pass_a_week() for _ in range(QUARTER // 7))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            memory = peak * (1 if sys.platform == "darwin" else 1024)
            yield BATCH * year.steps, memory / 1e6, disk / 1e6


def main() -> None:
    figures = json.loads(run(sys.executable, "-m", __name__).output)
    rows = [
        [f"day {QUARTER * quarter}", f"{count:,}", f"{memory:.0f} MB", f"{disk:.0f} MB"]
        for quarter, (count, memory, disk) in enumerate(figures, 1)
    ]
    growths = [last / before for before, last in zip(figures[-2][1:], figures[-1][1:], strict=True)]
    goals = [verdict(f"{g - 1:+.1%}; at most {GROWTH - 1:+.0%}", g <= GROWTH) for g in growths]
    rows.append(["growth in the last quarter", "", *goals])
    table("A simulated year", ["until", "predictions", "memory", "disk"], rows)


if __name__ == "__main__":
    print(json.dumps(list(quarters())))
