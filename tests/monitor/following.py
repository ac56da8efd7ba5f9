"""A watch on a thread of the test."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from threading import Event

from streameval.monitor.spec import watch_spec
from streameval.monitor.watch import run as watching
from tests.monitor.waiting import eventually


class Following:
    def __init__(self):
        self.warnings, self.watch, self.ending = [], None, None

    def show(self, watch):
        self.watch = watch
        return nullcontext()

    def report(self):
        if self.ending.done():
            return self.ending.result().report().to_dict()
        with self.watch.view() as view:
            return view.report().to_dict()

    def outages(self):
        with self.watch.view() as view:
            return view.outages

    def has_read(self, rows):
        eventually(lambda: self.report()["rows"]["read"] >= rows, 20)
        return self.report()["rows"]["read"] == rows


@contextmanager
def following(source, **options):
    spec, stop, run = watch_spec(source=str(source), **options), Event(), Following()
    with ThreadPoolExecutor(1) as pool:
        hooks = {"warn": run.warnings.append, "is_stopping": stop.is_set, "showing": run.show}
        run.ending = pool.submit(watching.watch, spec, **hooks)
        try:
            eventually(lambda: run.watch or run.ending.done())
            yield run
        finally:
            stop.set()
    run.ending.result()
