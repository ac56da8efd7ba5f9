"""Settle from the start of a log what its classes are, and how its columns hold them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streameval.accumulators.classes import MAX_CLASSES
from streameval.errors import InputError, listed, option, quoted
from streameval.logs.settings import quoted_option
from streameval.logs.values import lists
from streameval.logs.values.arrays import distinct
from streameval.logs.values.cells import Cells
from streameval.logs.values.columns import Column, folded
from streameval.logs.values.labels import class_key, class_name, is_missing, renamed
from streameval.logs.values.plan import Plan
from streameval.logs.values.vectors import holds_pairs, named_entries, scored_class

_NO_CLASS = re.compile(r"-?\d*\.\d|[\[{]")


def with_classes(
    plan: Plan, sample: Cells, options: tuple[str, str] = ("score", "prediction")
) -> Plan:
    """The plan of a binary or multiclass task, with all that it says of classes.

    `options` are those that name the model's columns.
    """
    task, scores = plan.settings.task, plan.of("score")
    if task == "binary":
        by_name = any(plan.of("classes_from") or holds_pairs(sample.of(each)) for each in scores)
        return replace(plan, scores_by_name=by_name)
    if plan.of("confidence"):
        return replace(plan, scores_by_name=True, sparse_scores=True)
    if len(scores) > 1:
        names = [scored_class(column.name, plan.settings.rename) for column in scores]
        return _with_score_columns(plan, names)
    if not scores:
        return plan
    if (found := with_score_vectors(plan, scores[0], sample, shortest=2)) is not None:
        return found
    if len(sample.lines):
        raise InputError(
            f"{sample.file}: column {quoted(scores[0].name)} holds no lists or objects of scores; "
            f"repeat {option(options[0])} for each class, or name the predicted class with "
            f"{option(options[1])}"
        )
    return replace(plan, lists=frozenset(scores))


def unnamed_length(plan: Plan, sample: Cells) -> int:
    """The usual length of the lists that scores are taken from by position; 0 without such."""
    scores = plan.of("score")
    if len(scores) != 1 or plan.scores_by_name or not (scores[0].inside or scores[0] in plan.lists):
        return 0
    return _usual_length(sample.of(replace(scores[0], inside=())), shortest=2)


def with_names_noticed(plan: Plan, sample: Cells, others: Mapping[str, pa.Array]) -> Plan:
    """Notice among the `others` a column that names the scores, which are read by position.

    Raises if it names them in another order.
    """
    length, given = unnamed_length(plan, sample), tuple(map(class_key, plan.settings.classes))
    known = {*given, *map(class_key, outcomes_in(plan.of("label", "prediction"), plan, sample))}
    for name, array in others.items():
        orders = _orders(lists.list_items(array), length)
        if not any(known.intersection(order) for order in orders):
            continue
        if len(orders) > 1 or any(order != given and {*order} == {*given} for order in orders):
            raise InputError(
                f"{sample.file}: column {quoted(name)} seems to name the scores, in another order "
                f"than their places; give {quoted_option('classes_from', name)}, or if it does "
                f"not, leave it out of the log or give a {option('score')} for each class"
            )
        return replace(plan, names_column=name)
    return plan


def _orders(items: lists.Items, length: int) -> set[tuple[str, ...]]:
    """The distinct lists, if each could name the classes of so many scores."""
    codes, texts = distinct(items.values)
    if (items.lengths[items.is_list] != length).any() or any(map(_NO_CLASS.match, texts)):
        return set()
    keys = [class_key(text) for text in texts]
    orders = {tuple(keys[code] for code in row) for row in codes.reshape(-1, length).tolist()}
    return orders if all(len(set(order)) == length for order in orders) else set()


def outcomes_in(columns: Sequence[Column], plan: Plan, sample: Cells) -> set[str]:
    """The classes that these columns of the sample name."""
    texts = (text for column in columns for text in distinct(sample.of(column))[1])
    names = (class_name(renamed(text, plan.settings.rename)) for text in texts)
    return {name for name in names if not is_missing(name)}


def _with_score_columns(plan: Plan, names: list[str]) -> Plan:
    classes = plan.classes or tuple(names)
    if len(set(classes)) < len(classes):
        raise InputError(f"two {option('score')} columns are for one class: {listed(classes)}")
    keys, wanted = ([folded(name) for name in each] for each in (names, classes))
    if sorted(keys) == sorted(wanted) and len(set(keys)) == len(keys):
        return replace(plan, classes=classes, score_order=tuple(map(keys.index, wanted)))
    refuse_other_order(names, classes, option("classes"))
    return replace(plan, classes=classes, score_order=tuple(range(len(names))))


def refuse_other_order(columns: Sequence[str], classes: Sequence[str], giver: str) -> None:
    """Raise if the names of columns, one for each class, have the classes in another order."""
    words = [*map(_words, classes)]
    shared = set.intersection(*words)
    telling = [each - shared for each in words]
    users: dict[str, list[int]] = {}
    for place, each in enumerate(telling):
        users.setdefault(min(each, default=""), []).append(place)
    named = []
    for own in map(_words, columns):
        fitting = [at for word in {*own, ""} for at in users.get(word, ()) if telling[at] <= own]
        named.append(max(fitting, key=lambda at: (len(telling[at]), at), default=-1))
    moved = {place: meant for place, meant in enumerate(named) if meant not in (-1, place)}
    if moved and sorted(moved.values()) == sorted(moved):
        raise InputError(
            f"{giver} gives {listed(classes, 5)} to the columns {listed(columns, 5)}, "
            "but their names say otherwise; give both in the same order"
        )


def _words(name: str) -> set[str]:
    """
    >>> sorted(_words("probAsh_2b"))
    ['2', 'ash', 'b', 'prob']
    """
    return set(re.findall(r"[^\W\d_]+|\d+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def with_score_vectors(plan: Plan, column: Column, sample: Cells, shortest: int) -> Plan | None:
    """None if the column holds neither objects nor lists."""
    array, renames = sample.of(column), plan.settings.rename
    plan = replace(plan, lists=plan.lists | {column})
    names = next(map(sample.of, plan.of("classes_from")), None)
    if names is not None or lists.holds_objects(array) or holds_pairs(array):
        entries = named_entries(array, names, renames)
        if names is None and not len(entries.rows) and holds_pairs(array):
            return None
        probabilities = not ((entries.scores < 0) | (entries.scores > 1)).any()
        return replace(
            plan,
            classes=plan.classes or tuple(sorted(set(entries.keys or ()))),
            scores_by_name=True,
            sparse_scores=probabilities and not plan.settings.softmax,
        )
    if not (length := _usual_length(array, shortest)):
        return None
    return replace(plan, classes=plan.classes or by_position(plan, sample, length))


def _usual_length(array: pa.Array, shortest: int) -> int:
    lengths = lists.number_items(array).lengths
    return int(np.bincount(lengths[lengths >= shortest], minlength=1).argmax())


def by_position(plan: Plan, sample: Cells, length: int) -> tuple[str, ...]:
    """0, 1, ..., unless each class is written with its place, from 1, as Weka does: 2:keep."""
    if length > MAX_CLASSES:
        raise InputError(f"{sample.file}: its lists are for more than {MAX_CLASSES:,} classes")
    outcomes = outcomes_in(plan.of("label", "prediction"), plan, sample)
    placed = {place: name for name in outcomes for place in re.findall(r"^(\d+):", name)}
    if len(placed) == len(outcomes) == length:
        with suppress(KeyError):
            return tuple(placed[str(place)] for place in range(1, length + 1))
    classes = tuple(scored_class(str(place), plan.settings.rename) for place in range(length))
    if len(set(classes)) < length:
        raise InputError(f"{option('rename')} gives two scores to one class: {listed(classes)}")
    return classes
