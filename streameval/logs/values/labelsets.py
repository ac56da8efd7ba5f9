"""Settle the labels of a multilabel log, which has a column for each or lists in one column."""

from dataclasses import replace

import numpy as np

from streameval.accumulators.classes import MAX_CLASSES
from streameval.errors import InputError, option
from streameval.logs.values.arrays import distinct
from streameval.logs.values.cells import Cells
from streameval.logs.values.classes import (
    by_position,
    outcomes_in,
    refuse_other_order,
    with_score_vectors,
)
from streameval.logs.values.columns import Column
from streameval.logs.values.labels import class_name, is_truth, renamed
from streameval.logs.values.lists import Items, list_items
from streameval.logs.values.plan import Plan


def with_labels(plan: Plan, sample: Cells) -> Plan:
    """The plan, with its labels as `classes`, and the columns that hold lists."""
    by_column, scores = plan.settings.label, plan.of("score")
    if all(name.isdecimal() for name in by_column):
        by_column = tuple(column.name for column in plan.of("label")) or by_column
    if len(by_column) > 1:
        plan = replace(plan, classes=plan.classes or by_column)
    if len(scores) == 1:
        plan = with_score_vectors(plan, scores[0], sample, shortest=1) or plan
    lone = [plan.of(role)[0] for role in ("label", "prediction") if len(plan.of(role)) == 1]
    found = {column: list_items(sample.of(column)) for column in lone}
    found = {column: items for column, items in found.items() if items.is_list.any()}
    flags = frozenset(column for column, items in found.items() if _are_flags(items, plan))
    plan = replace(plan, flag_lists=flags, name_lists=frozenset(found) - flags)
    plan = replace(plan, classes=plan.classes or _labels_in(found, plan, sample) or by_column)
    if not 0 < len(plan.classes) <= MAX_CLASSES:
        raise InputError(
            f"{sample.file}: name the labels, at most {MAX_CLASSES:,}, with {option('classes')} "
            f"or with a {option('label')} for each"
        )
    blank = [
        each for each in lone if len(plan.classes) > 1 and not outcomes_in([each], plan, sample)
    ]
    plan = replace(plan, lists=plan.lists.union(found, blank))
    _check_counts(plan)
    check_orders(plan)
    return plan


def check_orders(plan: Plan) -> None:
    """Raise if the columns of some role are named for the labels, but in another order."""
    giver = option("label" if plan.classes == plan.settings.label else "classes")
    for role in ("label", "score", "prediction", "confidence"):
        if len(columns := plan.of(role)) > 1:
            refuse_other_order([column.name for column in columns], plan.classes, giver)


def _are_flags(items: Items, plan: Plan) -> bool:
    """Whether lists say true or false for each label, rather than name those that apply."""
    length = len(plan.classes) or int(np.bincount(items.lengths[items.is_list]).argmax())
    codes, texts = distinct(items.values)
    is_either = plan.settings.positive is not None and len(texts) <= 2
    spelled = [is_either or is_truth(renamed(text, plan.settings.rename)) for text in texts]
    fit = items.is_list & (items.lengths == length)
    fit[items.rows[~np.array(spelled, np.bool_)[codes]]] = False
    if not (length and fit.any()):
        return False
    # [0, 1] might name the labels 0 and 1, but no list of names has one twice.
    ordered = np.sort(codes[fit[items.rows]].reshape(-1, length))
    return bool((np.diff(ordered) == 0).any() or (fit == items.is_list).all())


def _labels_in(found: dict[Column, Items], plan: Plan, sample: Cells) -> tuple[str, ...]:
    """The labels, where neither the settings nor a column of scores in lists tell them."""
    for role in ("score", "prediction"):
        if len(columns := plan.of(role)) > 1:
            return tuple(column.name for column in columns)
    for column in found:
        if column in plan.flag_lists:
            lengths = found[column].lengths[found[column].is_list]
            return by_position(plan, sample, int(np.bincount(lengths).argmax()))
    texts = (text for items in found.values() for text in distinct(items.values)[1])
    return tuple(sorted({class_name(renamed(text, plan.settings.rename)) for text in texts} - {""}))


def _check_counts(plan: Plan) -> None:
    for role in ("label", "score", "prediction"):
        columns = plan.of(role)
        if columns and columns[0] not in plan.lists and len(columns) != len(plan.classes):
            raise InputError(
                f"give one {option(role)} for each label: {len(columns)} for {len(plan.classes)}; "
                "or name one column of lists"
            )
    if (given := len(plan.of("confidence"))) and given != len(plan.classes):
        raise InputError(f"give one {option('confidence')} for each label")
