"""Timing, and the tables that the benchmark prints."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

Work = Callable[[], object]


def race(
    contestants: Mapping[str, Work], rounds: int = 5, clock: Callable[[], float] = time.perf_counter
) -> dict[str, float]:
    """The best seconds of each. They take turns, so that a busy spell slows them all alike."""
    best = dict.fromkeys(contestants, float("inf"))
    for _ in range(rounds):
        for name, work in contestants.items():
            gc.collect()
            start = clock()
            work()
            best[name] = min(best[name], clock() - start)
    return best


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run(*command: str | os.PathLike[str]) -> Run:
    """The wall time, peak resident memory and standard output of a whole process."""
    with tempfile.NamedTemporaryFile("r") as figures:
        measured = [sys.executable, "-S", "-c", _MEASURE, figures.name, *command]
        output = subprocess.run(measured, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds, peak = map(float, figures.read().split())
    return Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:  # or three digits would show 1e+03 of the next unit
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2f}x"


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target}: **missed**"


VERSUS = ["work", "streameval", "peer", "peer's time", "speed ratio", "target"]


def versus(work: str, ours: float, peer: str, theirs: float, target: float | None) -> list[str]:
    """A row under VERSUS, from seconds. `target` is the least speed ratio that is wanted."""
    ratio = theirs / ours
    goal = "" if target is None else verdict(f"{target:.3g}x", ratio >= target)
    return [work, duration(ours), peer, duration(theirs), times(ratio), goal]


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table in Markdown."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def peer_wins(claim: str, cases: Sequence[str]) -> None:
    """Say where a peer does better, if it does anywhere."""
    if cases:
        print(f"**A peer wins:** {claim} {', '.join(cases)}.\n", flush=True)
