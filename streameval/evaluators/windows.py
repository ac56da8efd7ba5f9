"""The windows that an evaluator can be given. These are settings; `keepers` does the work."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction

import numpy as np

from streameval.accumulators.checks import (
    EARLIEST,
    LATEST,
    MICROSECOND,
    SECOND,
    check_number,
    check_whole,
)
from streameval.accumulators.state import Dump
from streameval.errors import CALLER, InputError, option, quoted

Duration = str | timedelta | np.timedelta64 | float

DEFAULT_PANES = 60
MAX_PANES = 100_000
MAX_LAST = 1_000_000_000

_UNITS = {
    "w": 7 * 86_400 * SECOND,
    "d": 86_400 * SECOND,
    "h": 3600 * SECOND,
    "m": 60 * SECOND,
    "s": SECOND,
    "ms": 1000,
    "us": 1,
}
# The capitals are as pandas has them. Its M is a month, so that is refused.
_PART = r"(\d{1,20}(?:\.\d{1,20})?)\s*(ms|us|min|[wdhmsWD])\s*"


def microseconds(duration: object, role: str) -> int:
    """The length of a timedelta, of a number of seconds, or of text such as "90s" or "1h30m"."""
    if isinstance(duration, timedelta):
        length: float | Fraction = duration // MICROSECOND
    elif isinstance(duration, np.timedelta64) and np.can_cast(
        duration.dtype, "m8[as]", "same_kind"
    ):
        length = float(duration / np.timedelta64(1, "us"))
    elif not isinstance(duration, str):
        length = check_number(duration, role) * SECOND
    elif re.fullmatch(f"(?:{_PART})+", duration.strip()):
        parts = re.findall(_PART, duration)
        length = sum(
            Fraction(amount) * _UNITS[unit.replace("min", "m").lower()] for amount, unit in parts
        )
    else:
        raise InputError(
            f"{role} must be a duration such as 30s, 5m, 1h30m, 7d or 2w, not {quoted(duration)}"
        )
    if not 1 <= length <= (LATEST - EARLIEST) * SECOND:
        raise InputError(
            f"{role} must be from 1 microsecond to 9,999 years, not {quoted(duration)}"
        )
    return round(length)


def spelled(length: int) -> str:
    """Microseconds in the largest unit, up to days, that divides them.

    >>> spelled(microseconds("1h30m", "span"))
    '90m'
    """
    unit = next(unit for unit, size in _UNITS.items() if unit != "w" and length % size == 0)
    return f"{length // _UNITS[unit]}{unit}"


@dataclass(frozen=True)
class Last:
    """The last `n` samples, which are all kept: every metric is exact.

    It depends on order, so it can be neither merged nor reverted.
    """

    n: int

    def __post_init__(self) -> None:
        role = "the n of Last" if CALLER.get() == "library" else option("window")
        object.__setattr__(self, "n", check_whole(self.n, role, 1))
        if self.n > MAX_LAST:
            raise InputError(f"{role} must be at most {MAX_LAST:,}, not {quoted(self.n)}")

    def __repr__(self) -> str:
        return f"Last({self.n})"


@dataclass(frozen=True)
class Sliding:
    """The last `span` of event time, which moves a `step` at a time: a 60th of it unless told.

    Samples are pooled in panes one step long, so memory does not follow the event rate. The window
    holds the current pane and the whole panes before it within the span.
    """

    span: Duration = field(compare=False)
    step: Duration | None = field(default=None, compare=False)
    _span: int = field(init=False)  # in microseconds
    _step: Fraction = field(init=False)

    def __post_init__(self) -> None:
        span = microseconds(self.span, "span")
        step = (
            Fraction(span, DEFAULT_PANES) if self.step is None else microseconds(self.step, "step")
        )
        if step < 1 or not 1 <= span / step <= MAX_PANES:
            raise InputError(
                f"a span must be from 1 to {MAX_PANES:,} steps of a microsecond or more, but "
                f"{spelled(span)} is {float(span / step):g} steps of {float(step / SECOND):g} s"
            )
        object.__setattr__(self, "_span", span)
        object.__setattr__(self, "_step", Fraction(step))

    def __repr__(self) -> str:
        settings = window_settings(self)
        step = "" if settings["step"] is None else f", step={settings['step']!r}"
        return f"Sliding({settings['span']!r}{step})"


@dataclass(frozen=True)
class Decay:
    """Every sample, at a weight that halves each `half_life`: a duration, or a number of samples.

    Counted in samples it depends on order, so it can be neither merged nor reverted.
    """

    half_life: Duration = field(compare=False)
    _half_life: float = field(init=False)  # in microseconds or in samples
    _by_time: bool = field(init=False)

    def __post_init__(self) -> None:
        by_time = isinstance(self.half_life, str | timedelta | np.timedelta64)
        length = (microseconds if by_time else check_number)(self.half_life, "half_life")
        if not by_time and (isinstance(self.half_life, bool) or not 1 <= length <= 1e15):
            raise InputError(
                f"half_life must be from 1 to 1e15 samples, not {quoted(self.half_life)}"
            )
        object.__setattr__(self, "_half_life", length)
        object.__setattr__(self, "_by_time", by_time)

    def __repr__(self) -> str:
        return f"Decay({window_settings(self)['half_life']!r})"


Window = Last | Sliding | Decay


def window_settings(window: Window) -> Dump:
    """A window as plain data, the same for all that are equal."""
    if isinstance(window, Last):
        return {"kind": "last", "n": window.n}
    if isinstance(window, Sliding):
        step = None if window._step * DEFAULT_PANES == window._span else spelled(int(window._step))
        return {"kind": "sliding", "span": spelled(window._span), "step": step}
    length = int(window._half_life) if window._half_life % 1 == 0 else window._half_life
    return {"kind": "decay", "half_life": spelled(int(length)) if window._by_time else length}


def window_from(settings: Dump) -> Window:
    kinds: dict[str, type[Window]] = {"last": Last, "sliding": Sliding, "decay": Decay}
    return kinds[settings["kind"]](**{key: v for key, v in settings.items() if key != "kind"})
