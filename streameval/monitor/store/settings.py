"""A monitor's stored settings, which are a dump of its `CountSpec`, and how two of them differ."""

from collections.abc import Iterable
from typing import NamedTuple

from streameval.accumulators.checks import DEFAULT_THRESHOLD
from streameval.accumulators.state import Dump
from streameval.errors import quoted
from streameval.evaluators.reference import Reference
from streameval.evaluators.tasks import Task
from streameval.pipeline.board import Board
from streameval.pipeline.counting import CountSpec

FIXED = ("task", "positive", "classes", "labels")
"""The settings that a state keeps for life."""

READING = "reading"
"""The key of the options that are only the next start's defaults, and no difference."""

_USUAL_ID = {"id": "id"}  # `serve` stores this default, and a `Monitor` does not


class Difference(NamedTuple):
    setting: str
    was: object
    now: object


def empty_board(settings: Dump, reference: Reference | None = None) -> Board:
    return Board(CountSpec.restored(settings, reference), Task.restored(settings))


def differences(stored: Dump, given: Dump) -> list[Difference]:
    found = []
    for name in {**stored, **given}:
        was, now = stored.get(name), given.get(name)
        if name == "threshold" and _as_numbers(was) != _as_numbers(now):
            was, now = _as_numbers(was), _as_numbers(now)
        elif name == "threshold" and now != _as_numbers(now):
            continue  # release 0.1.0 stored the default as if it had been given
        if was == now or name in ("missing_as_given", "ordered", READING):
            continue
        if name == "columns" and stored["joined"] and given["joined"]:
            found += differences(_USUAL_ID | stored[name], _USUAL_ID | given[name])
        elif name in ("evaluator", "columns"):
            found += differences(stored[name], given[name])
        elif name == "windows" and stored[name].keys() != given[name].keys():
            found.append(Difference(name, list(stored[name]), list(given[name])))
        else:
            found.append(Difference(name, was, now))
    return found


def _as_numbers(threshold: object) -> object:
    """The default threshold is stored as None."""
    if isinstance(threshold, list):
        return list(map(_as_numbers, threshold))
    return float(DEFAULT_THRESHOLD) if threshold is None else threshold


def describe_differences(found: Iterable[Difference]) -> str:
    return "; ".join(
        f"{name} was {quoted(was)} and is now {quoted(now)}" for name, was, now in found
    )
