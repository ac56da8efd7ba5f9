"""What one label, score, weight or time may be. `columns` applies the same rules to batches."""

import math
import numbers
from collections.abc import Hashable
from datetime import UTC, date, datetime, timedelta
from typing import Any, SupportsFloat, SupportsInt, cast
from uuid import UUID

import numpy as np

from streameval.accumulators.binary_values import truth_of
from streameval.accumulators.canonical import loose_text
from streameval.accumulators.given_labels import GivenLabels
from streameval.accumulators.keys import MAX_SCORE as MAX_SCORE
from streameval.accumulators.spellings import is_letter, why_alike
from streameval.accumulators.tensors import scalar_of
from streameval.errors import InputError, option, quoted

Number = SupportsFloat
Time = datetime | date | np.datetime64 | SupportsFloat
Id = str | int | UUID

DEFAULT_MAX_BINS = 16_384
MAX_SAMPLES = 1 << 62
# Weights are squared and multiplied in pairs; these limits keep the results in a float's range.
MIN_WEIGHT, MAX_WEIGHT = 1e-100, 1e100

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
SECOND = 1_000_000
NO_TIME = -(1 << 63)  # among microseconds from 1970
EARLIEST, LATEST = -62_135_596_800.0, 253_402_300_799.0  # the years 1 to 9999, in epoch seconds

_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
_FLOAT32_SLACK = 1e-6  # some eight of its steps at 1
_PLAIN_LABELS: dict[Hashable, bool] = {1: True, 0: False, -1: False}
_CACHED_ROLES = {"y_true": 0, "y_pred": 1}
_REMEMBERED_LABELS = 256


def check_number(value: Any, role: str) -> float:
    """`value` as a float that is not NaN. Text is refused, whatever it spells."""
    if type(value) is float and value == value:
        return value
    value, number = scalar_of(value), math.nan
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    if not (is_complex or isinstance(value, str | bytes | np.datetime64 | np.timedelta64)):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf if value > 0 else -math.inf
        except (TypeError, ValueError):
            pass
    if math.isnan(number):
        raise InputError(f"{role} must be a number, not {quoted(value)}")
    return number


def check_whole(value: object, role: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{role} must be a whole number of {least} or more, not {quoted(value)}")
    return int(value)


def check_max_bins(value: object) -> int | None:
    if value is None or (type(value) is int and value >= 2):
        return value
    return check_whole(value, option("max_bins").rstrip("="), 2)


def is_off_scale(scores: Any) -> Any:
    """Whether a score, or each of an array, is outside [0, 1] by more than float32 rounds."""
    return (scores < -_FLOAT32_SLACK) | (scores > 1 + _FLOAT32_SLACK)


class Assumed(float):
    """A threshold that nobody gave for the scores that it decides."""

    __slots__ = ()


DEFAULT_THRESHOLD = Assumed(0.5)


def stored_thresholds(settings: dict[str, Any]) -> dict[str, Any]:
    """An evaluator's settings in JSON's types, with None for each threshold that is assumed."""

    def stored(value: object) -> object:
        if isinstance(value, list):
            return list(map(stored, value))
        return None if isinstance(value, Assumed) else value

    return {name: stored(value) for name, value in settings.items()}


def check_threshold(value: object) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    if value is None or isinstance(value, Assumed):
        return DEFAULT_THRESHOLD if value is None else value
    role = option("threshold").rstrip("=")
    threshold = check_number(value, role)
    if math.isinf(threshold):
        raise InputError(f"{role} must be finite, not {quoted(value)}")
    return threshold


def check_score(value: object) -> float:
    score = check_number(value, "score")
    if abs(score) > MAX_SCORE:
        raise InputError(f"score must be within ±{MAX_SCORE:g}, not {quoted(value)}")
    return score


def check_weight(value: object) -> float:
    weight = check_number(value, "weight")
    if weight and not MIN_WEIGHT <= weight <= MAX_WEIGHT:
        raise InputError(
            f"weight must be 0, or from {MIN_WEIGHT:g} to {MAX_WEIGHT:g}, not {quoted(value)}"
        )
    return weight


def check_time(value: object) -> int:
    """A time as whole microseconds since the epoch."""
    if type(value) is float and EARLIEST <= value <= LATEST:
        return round(value * SECOND)
    if type(value) is datetime:
        return _microseconds(value)
    if isinstance(value := scalar_of(value), np.datetime64):
        if np.isnat(value):
            raise InputError("time must be a datetime or epoch seconds, not NaT")
        value = value.astype("datetime64[us]").item()
        value = value / SECOND if isinstance(value, int) else value  # beyond datetime's years
    if isinstance(value, date) and value == value:  # pandas' NaT is a date too
        moment = value if isinstance(value, datetime) else datetime.fromordinal(value.toordinal())
        return _microseconds(moment)
    try:
        seconds = check_number(value, "time")
    except InputError:
        raise InputError(f"time must be a datetime or epoch seconds, not {quoted(value)}") from None
    if not EARLIEST <= seconds <= LATEST:
        raise InputError(
            f"time {quoted(value)} is outside the years 1 to 9999; a number counts epoch seconds"
        )
    return round(seconds * SECOND)


def _microseconds(moment: datetime) -> int:
    """Count from the epoch. A time without a zone is in UTC."""
    return (moment - (_NAIVE_EPOCH if moment.utcoffset() is None else EPOCH)) // MICROSECOND


def is_missing(value: object) -> bool:
    """Whether `value` is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True


def check_printable(number: int, role: str) -> int:
    """Names end up in text, and Python refuses to print an integer of thousands of digits."""
    if number.bit_length() > 1024:
        raise InputError(f"{role} is an integer of more than 1,024 bits; pass it as text")
    return number


def check_id(value: object) -> str:
    """Ids are compared as text, so 7 and "7" are one id."""
    if isinstance(value, str) and value:
        return value
    if type(value) is int:
        return str(check_printable(value, "an id"))
    if isinstance(value, numbers.Integral | UUID) and not isinstance(value, bool):
        return str(value)
    hint = ", since a float may have been rounded" if isinstance(value, float) else ""
    raise InputError(f"an id must be text, an integer or a UUID, not {quoted(value)}{hint}")


def check_name(value: object, role: str) -> Hashable:
    """A class or label as a plain Python value, with 1.0 as 1 and bytes as text."""
    if type(value) is str or type(value) is bool:
        return value
    if type(value) is int:
        return check_printable(value, role)
    value = cast(object, scalar_of(value))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise InputError(f"{role} is {quoted(value)}, which is not UTF-8; decode it") from None
    try:
        hash(value)
    except TypeError:
        raise InputError(f"{role} must be a single label, not {quoted(value)}") from None
    if is_missing(value):
        raise InputError(f"{role} is {quoted(value)}, which is no label; leave such samples out")
    if isinstance(value, numbers.Number) and not isinstance(value, int):
        if isinstance(value, complex) or not float(cast(SupportsFloat, value)).is_integer():
            raise InputError(
                f"{role} is {quoted(value)}, which is no label; "
                "a probability goes in score=, after the true label"
            )
        return int(cast(SupportsInt, value))
    return value


def refuse_blank_mark(name: Hashable, role: str) -> None:
    """`?` and `.` are how data sets say "no value", unless they are named as classes."""
    if isinstance(name, str) and name.strip() in ("?", "."):
        raise InputError(
            f"{role} is {quoted(name)}, which is no label; leave such samples out, "
            f"or if it is a class, name it in a multiclass task's {option('classes')}"
        )


class BinaryLabels:
    """Tells the positive label from the others. `known` has a cache for each of _CACHED_ROLES.

    Any spelling of `positive` is positive, unless spellings are kept `apart`.
    """

    __slots__ = ("_apart", "given", "known", "positive")

    def __init__(self, positive: object = None, *, apart: bool = False) -> None:
        self.positive = None if positive is None else check_name(positive, "positive")
        self.given, self._apart = GivenLabels(), apart
        self.known = self.given.cached

    def check(self, label: object, role: str) -> bool:
        try:
            return self.known[_CACHED_ROLES[role]][label]
        except (KeyError, TypeError):
            name = check_name(label, role)
        meaning = _PLAIN_LABELS.get(name) if self.positive is None else self._is_positive(name)
        if not meaning and self.positive not in ("?", "."):
            refuse_blank_mark(name, role)
        if meaning is None:
            raise InputError(
                f"{role} is {quoted(label)}, but labels are True/False, 1/0 or 1/-1 "
                "unless positive= names the positive class"
            )
        if role in _CACHED_ROLES:
            if name in (0, -1) and (self.positive is None or self.positive is True):
                self.given.note_negative(role, -1 if name else 0)
            self.given.note(role, name, meaning)
            if len(known := self.known[_CACHED_ROLES[role]]) < _REMEMBERED_LABELS:
                known[name] = meaning
        return meaning

    def knows_both(self, role: str) -> bool:
        """Whether `check` has nothing to learn from a column of plain labels."""
        return role not in _CACHED_ROLES or len(self.known[_CACHED_ROLES[role]]) > 1

    def _is_positive(self, name: Hashable) -> bool:
        if name == self.positive or self._apart:
            return bool(name == self.positive)
        is_alike = loose_text(name) == loose_text(self.positive)
        if is_alike and is_letter(name) and truth_of(name) is None:
            raise InputError(why_alike(self.positive, name))
        return is_alike
