"""The part of a monitor that a request asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from streameval.errors import InputError, option
from streameval.monitor.view import ALL_TIME, View
from streameval.pipeline.selection import time_range
from streameval.reports.report import Report
from streameval.reports.tables import Data
from streameval.reports.text import printable


def report_for(query: QueryParams, view: View) -> Report:
    """By `from`, `to`, each `where`, `explain` and `since`.

    A blank one is as none. What has no answer is a 400.
    """
    try:
        times = time_range(query.get("from") or None, query.get("to") or None, view.board.spec.zone)
        view = view.narrowed(*times, list(filter(None, query.getlist("where"))))
        explain, since = query.get("explain") or None, query.get("since") or None
        return replace(view, explain=explain, since=since).report()
    except InputError as error:
        raise bad_request(error) from None


def bad_request(error: Exception) -> HTTPException:
    return HTTPException(400, printable(str(error).replace(option("from_"), "from=")))


@dataclass(frozen=True)
class PageQuery:
    """The part of the dashboard's address that decides its data. The page itself reads the rest.

    A range of time, from `start` and before `stop`, takes the place of the `window`.
    """

    window: str = ALL_TIME
    start: str | None = None
    stop: str | None = None
    where: tuple[str, ...] = ()
    subject: str | None = None
    metric: str | None = None
    onset: str | None = None

    @property
    def narrowing(self) -> Data:
        """The segments and the class, as the address has them."""
        return {"where": self.where, "class": self.subject}

    def wider(self) -> Iterator[Self]:
        """Yield those to show in its place if it has no answer, the nearest first."""
        timeless = replace(self, start=None, stop=None)
        yield from dict.fromkeys([timeless, replace(timeless, onset=None), type(self)()])

    @classmethod
    def of(cls, given: QueryParams) -> Self:
        start, stop = given.get("from") or None, given.get("to") or None
        return cls(
            ALL_TIME if start or stop else given.get("window", ALL_TIME),
            start,
            stop,
            tuple(filter(None, given.getlist("where"))),
            given.get("class"),
            given.get("metric") or None,
            given.get("onset") or None,
        )
