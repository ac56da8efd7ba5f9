"""A monitor with `psi(*) > 0.2` gets twelve weeks of payments, a day at a time, without labels.

The 300,000 payments have 20 features, one of which is a unique text, and a counter besides. After
eight weeks, the blanks of one column go from 1% to 14%, which is a PSI of 0.36. The delay is from
then to the prediction at which the alert fires. An alert before then, on another column, or in a
healthy log is false.
"""

import time
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

import streameval as se
from scripts.benchmark.cause_worlds import DAY, FIRST_BAD_DAY, START, payments
from scripts.benchmark.harness import table, verdict

SEEDS = 3
RULE = "psi(*) > 0.2"


def followed(log: pa.Table, rules: Sequence[str]) -> tuple[list[dict], float]:
    """Return the alerts that fired, and the seconds of CPU that the monitor took."""
    times, scores, ids = log["time"].to_numpy(), log["score"].to_numpy(), np.arange(len(log))
    columns = log.drop_columns(["time", "label", "score"])
    features = {name: columns[name].to_numpy() for name in columns.column_names} | {"counter": ids}
    options = {"features": "*", "alerts": rules, "wait": "1d", "clock": lambda: float(times[-1])}
    start = time.process_time()
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        for day in np.split(ids, np.flatnonzero(np.diff(times // DAY)) + 1):
            own = {name: column[day] for name, column in features.items()}
            monitor.log_predictions(day, scores[day], time=times[day], features=own)
        monitor.flush()
        seconds = time.process_time() - start
        history = monitor.report().to_dict().get("alert_history", [])
    return [change for change in history if change["state"] == "firing"], seconds


def hours_after(alert: dict, onset: float) -> float:
    return (datetime.fromisoformat(alert["event_time"]).timestamp() - onset) / 3600


def main() -> None:
    delays, false, ratios = [], 0, []
    for seed in range(SEEDS):
        fired, _ = followed(payments(seed, "blank")[0], [RULE])
        hours = [hours_after(alert, START + FIRST_BAD_DAY * DAY) for alert in fired]
        true = [
            h
            for h, a in zip(hours, fired, strict=True)
            if h > 0 and a["features"] == ["account_age"]
        ]
        delays.append(min(true, default=np.inf))
        healthy = payments(SEEDS + seed, "none")[0]
        others, seconds = followed(healthy, [RULE])
        false += len(fired) - len(true) + len(others)
        ratios.append(followed(healthy, [])[1] / seconds)
    rows = [
        ["median delay", f"{np.median(delays):.1f} h", ""],
        ["longest delay", f"{max(delays):.1f} h", verdict("24 h", max(delays) <= 24)],
        ["false alerts", str(false), verdict("0", not false)],
        ["the monitor's rate, against that without the alert", f"{np.median(ratios):.0%}", ""],
    ]
    table(
        f"A column goes blank, in {SEEDS} logs; and {SEEDS} healthy ones", ["", "", "target"], rows
    )
