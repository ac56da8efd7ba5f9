"""A core that starts afresh counts everything once, and tells nobody anything twice."""

from contextlib import closing

import numpy as np
import pytest

from streameval import BinaryEvaluator
from streameval.evaluators.tasks import Task
from streameval.monitor.arrivals import Arrivals
from streameval.monitor.core import Core
from streameval.monitor.spec import monitor_spec
from streameval.monitor.store.digests import digests
from streameval.monitor.store.ledger import Ledger
from streameval.pipeline.events import Events

NOW = 1_700_000_000_000_000


def send(core, scores, ledger=None):
    """All are positive."""
    size = len(scores)
    ids = digests([b"%d" % row for row in range(size)])
    times, labels = NOW - size + np.arange(size), np.ones((size, 1), np.int8)
    arrivals = Arrivals(positions={"predictions": size}, ledgers={ledger} if ledger else set())
    arrivals.events["predictions"].append(
        Events(size, ids, times, labels=labels, scores=np.array(scores)[:, None])
    )
    core.take(arrivals)
    core.settle(NOW)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("is_mended", [False, True])
def test_a_recount_counts_once_and_tells_only_what_has_changed(tmp_path, restarts, is_mended):
    task, told = Task(BinaryEvaluator()), []
    options = {"alert": "recall < 0.8", "on_alert": told.append, "every": "1h", "window": "1h"}
    spec, _ = monitor_spec(task, state=tmp_path, **options)
    core, ledger = Core(spec, task, lambda: NOW), Ledger()
    ledger.attach(core.database, core.lock, "predictions")
    ledger.add([(1, 1)], "a file")
    ledger.confirm()
    send(core, [0.1] * 500, ledger)
    core.start_afresh("log.csv was written again")
    assert (core.state.positions, list(ledger.notes())) == ({}, [])
    if restarts:
        core.close()
        core = Core(spec, task, lambda: NOW)
    with closing(core):
        send(core, [0.9 if is_mended else 0.1] * 600)
    with closing(Core(spec, task, lambda: NOW)) as core, core.view() as view:
        report = view.report().to_dict()
    assert (report["n"], report["windows"]["1h"]["n"], report["rows"]["duplicate"]) == (600, 600, 0)
    assert [(c["setting"], c["to"]) for c in report["changes"]] == [
        ("recount", "log.csv was written again")
    ]
    states = ["firing", "ok"] if is_mended else ["firing"]
    assert [change["state"] for change in told] == states
    assert [change["state"] for change in report["alert_history"]] == states
