"""Read labels and predictions: true or false, a class, or a set of labels."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from streameval.errors import listed, option
from streameval.logs.settings import quoted_option
from streameval.logs.values import arrays, lists
from streameval.logs.values.arrays import Mask
from streameval.logs.values.batch import CodedText
from streameval.logs.values.columns import Column
from streameval.logs.values.labels import (
    UnknownClassError,
    class_key,
    class_lookup,
    class_name,
    read_class,
    read_truth,
    renamed,
)
from streameval.logs.values.refusals import CellReader, are_missing, read_each

_LIST_OF_ONE = re.compile(r'\s*\[ *"?(-?\d+(?:\.\d*)?)"? *\]\s*')
_ZEROS_AND_ONES = re.compile(r'\s*\[\s*(?:"?[01](?:\.0*)?"?(?:[\s,]++|(?=\]))){2,}+\]\s*')


class OutcomeReader:
    """`spellings` gains the values of each column that is read as true or false."""

    def __init__(self, reader: CellReader) -> None:
        self._reader, self._plan, self._settings = reader, reader.plan, reader.plan.settings
        self.spellings: dict[str, CodedText] = {}

    def read(self, role: str) -> tuple[Mask | CodedText | None, Mask]:
        """The labels or the predictions, and which rows have them."""
        columns = self._plan.of(role)
        if not columns:
            return None, np.zeros_like(self._reader.refused)
        outcomes: Mask | CodedText
        if self._settings.task == "multilabel":
            read = self._label_set if columns[0] in self._plan.lists else self._truths
            values, present = zip(*map(read, columns), strict=True)
            outcomes = np.column_stack(values)
        else:
            is_binary = self._settings.task == "binary"
            outcomes, has = (self._truths if is_binary else self._class_names)(columns[0])
            present = (has,)
        given: Mask = present[0] if len(present) == 1 else np.any(present, axis=0)
        for column, has in zip(columns, present, strict=True):
            if role == "prediction":
                self._reader.refuse(~has, column, self._why_no_prediction)
            elif len(columns) > 1:
                self._reader.refuse(given & ~has, column, "is no label, though the row has others")
        return outcomes, given

    def _why_no_prediction(self, text: str) -> str:
        if text.strip() and self._settings.task == "multiclass":
            return f"is no prediction; if it is a class, name it in {option('classes')}"
        return "is no prediction"

    def _meant(self, text: str) -> str:
        single = _LIST_OF_ONE.fullmatch(text)
        return renamed(single[1] if single else text, self._settings.rename)

    def _truth(self, column: Column, text: str) -> bool | None:
        try:
            return read_truth(self._meant(text), self._settings.positive, self._settings.negative)
        except UnknownClassError:
            if column not in self._plan.true_or_false:
                raise
            raise ValueError(
                "is not true/false, yes/no or 1/0 like the rest; is it a row of totals or units?"
            ) from None

    def _truths(self, column: Column) -> tuple[Mask, Mask]:
        texts, truths = self._reader.categories(column, partial(self._truth, column))
        names = [
            None if truth is None else self._meant(text or "")
            for text, truth in zip(texts.names, truths, strict=True)
        ]
        self.spellings[column.name] = self._reader.in_use(column, texts.renamed(names))
        positive = np.array([truth is True for truth in truths], np.bool_)
        return positive.take(texts.codes), _present(truths, texts)

    def _class_names(self, column: Column) -> tuple[CodedText, Mask]:
        plan = self._plan
        lookup, closed = class_lookup(plan.classes), bool(plan.classes) and not plan.open_classes

        may_miss = column.role == "prediction" and bool(self._settings.classes)
        has_order = bool(self._settings.classes) or not plan.scores_by_name

        def read(text: str) -> str | None:
            meant = self._meant(text)
            if meant not in lookup and (hot := _one_hot(meant, plan.classes)):
                if not has_order:
                    raise ValueError(f"is one-hot, so {option('classes')} must give the order")
                meant = hot
            try:
                return read_class(meant, lookup, closed)
            except UnknownClassError as error:
                is_place = meant.strip().isdecimal() and float(meant) < len(plan.classes)
                if may_miss and not is_place:
                    return class_name(meant)
                if plan.names_column is None:
                    raise
                remedy = quoted_option("classes_from", plan.names_column)
                raise ValueError(f"{error}, or better {remedy}") from None

        texts, names = self._reader.categories(column, read)
        return self._reader.in_use(column, texts.renamed(names)), _present(names, texts)

    def _label_set(self, column: Column) -> tuple[Mask, Mask]:
        """From a list of the labels that apply, or one with true or false for each label."""
        reader, classes = self._reader, self._plan.classes
        array = reader.array(column)
        items = lists.list_items(array)
        reader.refuse(~items.is_list & ~are_missing(array), column, "is not a list")
        rows, (codes, texts) = items.rows, arrays.distinct(items.values)
        texts = [renamed(text, self._settings.rename) for text in texts]
        positive, negative = self._settings.positive, self._settings.negative
        truths, _ = read_each(texts, partial(read_truth, positive=positive, negative=negative))
        unread = np.array([truth is None for truth in truths], np.bool_)[codes]
        are_flags = (items.lengths == len(classes)) & ~reader.rows_with(rows[unread])
        if column in self._plan.flag_lists:
            reason = f"is not 1 or 0 for each of {len(classes)} labels"
            reader.refuse(items.is_list & ~are_flags, column, reason)
        is_flag = are_flags[rows] & (column not in self._plan.name_lists)
        if positive is None and not negative:
            keys = np.array([class_key(text) for text in texts], object)
            zero, minus = (
                reader.rows_with(rows[is_flag & (keys == k)[codes]]) for k in ("0", "-1")
            )
            reason = f"has both 0 and -1; if both are negative, give each as {option('negative')}"
            reader.refuse(zero & minus, column, reason)
        names, _ = read_each(texts, partial(read_class, lookup=class_lookup(classes), closed=True))
        place = {name: index for index, name in enumerate(classes)}
        named = np.array([place.get(name or "", -1) for name in names], np.intp)[codes]
        places = np.where(is_flag, items.places, named)
        stranger = f"has a label other than {listed(classes, 10)}; {option('classes')} names them"
        reader.refuse(reader.rows_with(rows[places < 0]), column, stranger)
        is_true = np.array([truth is True for truth in truths], np.bool_)[codes]
        applies = np.where(is_flag, is_true, places >= 0)
        outcomes = np.zeros((len(array), len(classes)), np.bool_)
        outcomes[rows[applies], places[applies]] = True
        return outcomes, items.is_list


def _one_hot(text: str, classes: Sequence[str]) -> str | None:
    """The class that a list such as [0, 1, 0] marks. Without `classes` it is its place, from 0."""
    text = text.lower().replace("true", "1").replace("false", "0")
    if not _ZEROS_AND_ONES.fullmatch(text):
        return None
    marks = [digit == "1" for digit in re.findall(r"([01])(?:\.0*)?", text)]
    if sum(marks) != 1 or len(classes) not in (0, len(marks)):
        return None
    return classes[marks.index(True)] if classes else str(marks.index(True))


def _present(meanings: Sequence[object], texts: CodedText) -> Mask:
    has = np.array([meaning is not None for meaning in meanings], np.bool_)
    return np.ones(len(texts.codes), np.bool_) if has.all() else has.take(texts.codes)
