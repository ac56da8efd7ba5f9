"""A cell of the matrix: what some work costs, beside what a sibling or a peer costs."""

import time
from collections.abc import Callable
from typing import NamedTuple

from scripts.benchmark.harness import Work, duration, race, times, verdict

HEADER = ["work", "cost", "beside", "its cost", "ratio", "target"]
SIBLING_LIMIT = 3.0


class Rival(NamedTuple):
    name: str
    work: Work
    is_peer: bool = False


class Cell(NamedTuple):
    work: str
    cost: float
    beside: str
    rival_cost: float
    target: float | None = None
    is_peer: bool = False
    spell: Callable[[float], str] = duration

    @property
    def ratio(self) -> float:
        return self.cost / self.rival_cost

    @property
    def limit(self) -> float:
        return self.target or (1.0 if self.is_peer else SIBLING_LIMIT)

    @property
    def is_met(self) -> bool:
        return self.ratio <= self.limit

    def row(self) -> list[str]:
        goal = verdict(f"{self.limit:g}x", self.is_met)
        costs = self.spell(self.cost), self.beside, self.spell(self.rival_cost)
        return [self.work, *costs, times(self.ratio), goal]


def timed(
    name: str, work: Work, rival: Rival, target: float | None = None, per: int = 1, rounds: int = 5
) -> Cell:
    """Time both in this process. Each does `per` calls or samples, and the costs are for one."""
    best = race({"ours": work, "rival": rival.work}, rounds, clock=time.process_time)
    return Cell(name, best["ours"] / per, rival.name, best["rival"] / per, target, rival.is_peer)
