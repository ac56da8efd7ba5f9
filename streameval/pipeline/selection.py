"""The options that choose some of the predictions, in a log or in a state."""

from collections.abc import Hashable
from datetime import date, tzinfo
from functools import cached_property

from streameval.errors import InputError, option, quoted
from streameval.evaluators.filters import Filter
from streameval.logs.fields import Converted, Texts, frozen_options, texts
from streameval.pipeline.periods import parse_time

Moment = str | date | float | None
"""A time as a log may write it, a month such as "2026-02", a datetime, or epoch seconds."""


def time_range(
    start: Hashable, stop: Hashable, zone: str | tzinfo | None
) -> tuple[int | None, int | None]:
    """In microseconds, from the values of `from` and `to`."""
    first, last = (
        None if given is None else parse_time(str(given), zone, option(name))
        for name, given in (("from_", start), ("to", stop))
    )
    if first is not None and last is not None and first >= last:
        raise InputError(
            f"{option('from_')} must be before {option('to')}, "
            f"but {quoted(str(start))} is not before {quoted(str(stop))}"
        )
    return first, last


@frozen_options
class Selection:
    """Each field is the flag of that name."""

    from_: Moment = None
    to: Moment = None
    where: Texts = Converted(texts)

    @property
    def has_range(self) -> bool:
        return self.from_ is not None or self.to is not None

    @property
    def selects(self) -> bool:
        return self.has_range or bool(self.where)

    @cached_property
    def filter(self) -> Filter:
        return Filter.parse(self.where)


@frozen_options
class ShowOptions(Selection):
    """Which part to report of saved evaluators, or of monitors' states."""

    every: str | None = None
    tz: str | None = None
    trust: Texts = Converted(texts)
