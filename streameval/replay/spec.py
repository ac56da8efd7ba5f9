"""The options that only a replay has."""

from collections.abc import Callable
from dataclasses import field
from functools import cached_property
from typing import Literal

from streameval.accumulators.checks import check_whole
from streameval.accumulators.traffic import TrafficState
from streameval.errors import InputError, option, quoted
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.windows import Last, Sliding, Window
from streameval.logs.fields import frozen_options
from streameval.pipeline.periods import DatedPeriods, Extent, row_count
from streameval.pipeline.spec import LogSpec, local_path

Progress = Callable[[int, float | None], object]
"""Is told how many rows have been read, and what share of the bytes, if their size is known."""


@frozen_options
class ReplaySpec(LogSpec):
    logs: object = field(kw_only=False)
    window: Extent | Window | None = None
    challenger_query: str | None = None
    anytime: bool = False
    workers: int | None = None
    scheduler: str | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self._check_challengers_log()
        super().__post_init__()
        self.check_rules(self.rules, self.task)
        if self.anytime and self.baseline is None and not self.has_challenger:
            anytime, challenger = option("anytime", True), option("challenger")
            raise InputError(f"{anytime} needs {challenger} or {option('baseline')}")
        if self.scheduler is None:
            if self.workers is not None:
                check_whole(self.workers, option("workers"), 1)
        elif self.workers is not None:
            raise InputError(
                f"give {option('workers')} for local processes or {option('scheduler')}, not both"
            )
        elif not isinstance(self.scheduler, str) or not self.scheduler.strip():
            raise InputError(
                f"{option('scheduler')} is an address such as tcp://host:8786, "
                f"not {quoted(self.scheduler)}"
            )

    def _check_challengers_log(self) -> None:
        flag = option("challenger_from")
        if not self.has_challengers_log:
            if self.challenger_query is not None:
                raise InputError(f"{option('challenger_query')} needs {flag}")
        elif self.task == "multilabel":
            raise InputError(f"{flag} needs a binary or multiclass task")
        elif self.baseline is not None:
            raise InputError(f"give {flag} or {option('baseline')}, not both")
        elif self.id is None and not self.in_order:
            raise InputError(
                f"{flag} pairs the rows of two logs by id: name that column with {option('id')}, "
                f"or give {option('in_order', True)} if both have the same rows"
            )

    @property
    def compared_names(self) -> dict[str, object]:
        """Two logs go by their paths."""
        own, theirs = (
            local_path(given[0] if isinstance(given, list | tuple) and len(given) == 1 else given)
            for given in (self.logs, self.challenger_from)
        )
        if own and theirs and own != theirs:
            return {"baseline_name": own, "candidate_name": theirs}
        return super().compared_names

    @property
    def is_anytime(self) -> bool:
        return self.anytime

    @cached_property
    def total_window(self) -> Window | None:
        if self.window is None or isinstance(self.window, Window):
            return self.window
        rows = row_count(self.window, "window")
        return Sliding(self.window) if rows is None else Last(rows)

    @property
    def need_time(self) -> Literal["no", "optional", "required"]:
        is_timed = isinstance(self.periods, DatedPeriods) or self.keeper.needs_time
        if is_timed or self.wait is not None or self.has_range:
            return "required"
        return "optional" if self.examples and not self.time else "no"

    @property
    def keeper(self) -> Keeper[TrafficState]:
        return keeper_for(self.total_window, TrafficState(), None)
