"""What can be said of labels and predictions only across whole logs."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Literal

import numpy as np

from streameval.accumulators.binary_values import (
    truth_of,
    why_meaning_is_open,
    why_positive_is_absent,
)
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.numbering import number_of
from streameval.errors import InputError, listed, option, quoted
from streameval.logs.settings import LogSettings, quoted_option
from streameval.logs.values.batch import CodedText, LogBatch
from streameval.logs.values.ends import EndRows, odd_ends, why_odd
from streameval.logs.values.labels import class_key, class_name
from streameval.reports.cautions import why_classes_differ

Values = dict[str, dict[str, str]]
"""For each column, its distinct values, each with its `class_key`."""
Stops = Literal["always", "in doubt", "never"]

_LABELS, _PREDICTIONS, _THEIRS = "labels", "predictions", "challenger's predictions"
_MAX_VALUES = 100
_MAX_SPELLINGS = 100_000


class Vocabulary:
    """Sees batches in order. It keeps each column's values, and one spelling for each class."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings, self._is_multiclass = settings, settings.task == "multiclass"
        self._positive = None if settings.positive is None else class_key(settings.positive)
        self._values: Values = {}
        self._spelling: dict[str | None, str | None] = {None: None}
        self._first: dict[str, str] = {}
        self._scored: set[str] = set()
        self._ends = EndRows()

    def resume(self, columns: Mapping[str, Iterable[object]]) -> None:
        """Note the binary values of an earlier run, unless they went by other settings."""
        values = {column: _keyed(map(str, seen)) for column, seen in columns.items()}
        if not self._is_multiclass and self._why_open(values) is None:
            self._values = values

    def screen(self, batch: LogBatch, stops: Stops) -> LogBatch:
        """Refuse the rows whose values would leave a meaning open, for a run that has no end.

        It raises instead if it `stops`. It is in doubt if new values clash only with each other.
        """
        if stops != "always":
            batch = batch.without(self._totals(batch))
        if stops == "in doubt" and not self._first:
            batch = batch.without(self._odd_ends(batch))
        columns = self._columns(batch)
        new = [
            (column, name)
            for column, coded in columns.items()
            for name in _wanted_names(coded, batch)
            if name not in self._values.get(column, ())
        ]
        if not new or (why := self._why_open(values := self._with(new))) is None:
            return batch
        if self._is_multiclass:
            twins = {key.rstrip(".") for key in (*_twins(values), *_pointed(values))}
            new = [each for each in new if class_key(each[1]).rstrip(".") in twins]
        culprits = {each for each in new if self._why_open(self._with([each]))}
        others = [each for each in new if each not in culprits]
        if is_in_doubt := self._why_open(self._with(others)) is not None:
            culprits.update(each for each in others if class_key(each[1]) != self._positive)
        if stops == "always" or (stops == "in doubt" and is_in_doubt):
            raise InputError(f"{batch.file}: {why}")
        faults: dict[int, tuple[str, str]] = {}
        for column, name in culprits:
            rows = columns[column].codes == columns[column].names.index(name)
            rows = rows if batch.wanted is None else rows & batch.wanted
            faults |= dict.fromkeys(np.flatnonzero(rows).tolist(), (why, name))
        return batch.without(faults, for_class=True)

    def learn(self, batch: LogBatch) -> LogBatch:
        """Note the batch's values, and return it with each class spelled as it first was."""
        for column, coded in self._columns(batch).items():
            self._note_values(column, _wanted_names(coded, batch))
        if not self._is_multiclass:
            return batch
        self._note_scored(batch.classes)
        batch = batch.with_class_names(self.respell, scored=False)
        if isinstance(batch.labels, CodedText) and isinstance(batch.predictions, CodedText):
            self._ends.note(batch.labels, batch.predictions)
        return batch

    def respell(self, name: str | None) -> str | None:
        """A class as it was first spelled. A new one is noted."""
        if name is not None and name not in self._spelling:
            if len(self._spelling) > _MAX_SPELLINGS:
                return name
            self._spelling[name] = self._first.setdefault(class_key(name), name)
        return self._spelling[name]

    def continued(self) -> "Vocabulary":
        """A copy for later rows, which `absorb` can take back without counting any twice."""
        later = deepcopy(self)
        later._ends = EndRows()
        return later

    def absorb(self, later: "Vocabulary") -> bool:
        """Learn from the rows that follow. False if they went by another spelling of a class."""
        for column, seen in later._values.items():
            self._note_values(column, seen)
        self._ends.absorb(later._ends)
        self._note_scored(name for name in later._spelling if name and name in later._scored)
        return {name: self.respell(name) for name in later._spelling} == later._spelling

    def negatives(self) -> list[str]:
        """The values other than the positive class, if one was named."""
        if self._positive is None:
            return []
        values = _one_of_each(self._values.values())
        return sorted(name for name in values if class_key(name) != self._positive)[:_MAX_VALUES]

    def review(self) -> list[str]:
        """Raise if all that was seen leaves a meaning open. Returns any warnings."""
        if why := self._why_misread() or self._why_open(self._values):
            raise InputError(why)
        if merged := [name for name, first in self._spelling.items() if name != first]:
            return [
                f"{listed(merged, 5)}: read as another spelling of a class seen before; "
                f"{option('classes')} keeps classes apart that differ only in letter case"
            ]
        keys = {key for seen in self._values.values() for key in seen.values()}
        if self._positive is not None and keys and self._positive not in keys:
            positive = quoted_option("positive", self._settings.positive)
            return [f"{positive} never occurs; every label is {listed(self.negatives())}"]
        return []

    def _totals(self, batch: LogBatch) -> dict[int, tuple[str, str]]:
        """The rows with a new word for a label, and for a prediction a number that is no class."""
        labels, predictions = batch.labels, batch.predictions
        if not (isinstance(labels, CodedText) and isinstance(predictions, CodedText)):
            return {}
        known = self._values.get(_LABELS, {})
        has_new = any(name and name not in known for name in labels.names)
        if not has_new or self._settings.classes or self._settings.trusts_classes:
            return {}
        truths = {*known.values(), *(class_key(name) for name in labels.names if name)}
        keys = [class_key(name or "") for name in predictions.names]
        if truths.isdisjoint([*keys, *self._values.get(_PREDICTIONS, {}).values()]):
            return {}  # then every row is at fault, and a caution says so
        is_sum = np.array([key not in truths and number_of(key) is not None for key in keys])
        sums = is_sum[predictions.codes]
        classes = set(np.unique(labels.codes[~sums]).tolist())
        reason = f"may be a row of totals; remove it, or name the classes with {option('classes')}"
        faults = {}
        for row in np.flatnonzero(sums).tolist():
            name = labels.names[code := labels.codes[row]]
            if name and name not in known and code not in classes and number_of(name) is None:
                faults[row] = reason, name
        return faults

    def _odd_ends(self, batch: LogBatch) -> dict[int, tuple[str, str]]:
        """Those rows of a followed log's first batch for which a whole log would be refused."""
        labels, predictions, settings = batch.labels, batch.predictions, self._settings
        if not (isinstance(labels, CodedText) and isinstance(predictions, CodedText)):
            return {}
        if settings.classes or settings.trusts_classes or batch.classes:
            return {}
        return {row: (why_odd(), name) for row, name in odd_ends(labels, predictions).items()}

    def _why_misread(self) -> str | None:
        if self._is_multiclass:
            return None if self._settings.trusts_classes else next(self._mismatches(), None)
        if self._settings.positive is None:
            return None
        columns = {column: _one_of_each([seen]) for column, seen in self._values.items()}
        why = why_positive_is_absent(columns, class_name(self._settings.positive))
        return why and (
            f"{why}; give {option('positive')} as the log spells it, and {option('rename')} "
            "where labels and predictions differ"
        )

    def _why_open(self, values: Values) -> str | None:
        """A fault that no further row can mend."""
        if self._is_multiclass:
            return self._why_twins(values)
        if self._settings.negative:
            return None
        if self._positive is None:
            why = why_meaning_is_open({column: list(seen) for column, seen in values.items()})
            return why and (
                f"{why}; say what they mean with {option('positive')} and {option('negative')}, "
                f"or with {option('rename')}"
            )
        others = [n for n in _one_of_each(values.values()) if class_key(n) != self._positive]
        most = max(
            (len({*seen.values()} - {self._positive}) for seen in values.values()), default=0
        )
        if len(others) < 2 or (most < 2 and all(truth_of(name) is False for name in others)):
            return None
        return (
            f"a binary log has one value beside {quoted(self._settings.positive)}, but this has "
            f"{listed(sorted(others))}; give {option('negative')} for each negative one or "
            f"{quoted_option('negative', '*')} for all, or {option('rename')} for one that is "
            "another's spelling or no label"
        )

    def _why_twins(self, values: Values) -> str | None:
        """Two spellings may be two classes if they are short codes, or if every column has both."""
        if self._settings.classes:
            return None
        for key, by_column in _twins(values).items():
            names = sorted({name for names in by_column for name in names})
            doubles = sum(len(set(map(canonical_text, names))) > 1 for names in by_column)
            is_code = len(key) <= 2 or key.isdecimal()
            if doubles >= (1 if is_code else 2) and not self._scored.issuperset(names):
                return (
                    f"{listed(names)} could be one class or several; "
                    f"name the classes with {option('classes')}"
                )
        for key in _pointed(values):
            if not {key, f"{key}."} <= set(map(class_key, self._scored)):
                return (
                    f"{quoted(key)} and {quoted(f'{key}.')} could be one class or two; merge them "
                    f"with {option('rename')}, or name the classes with {option('classes')}"
                )
        return None

    def _mismatches(self) -> Iterator[str]:
        """Why the labels and a model's outputs cannot mean the same classes."""
        labels, declared = self._values.get(_LABELS, {}), self._settings.classes
        truths, are_all = set(labels.values()), not (declared or self._settings.where)
        outputs = {name: self._values.get(name, {}) for name in (_PREDICTIONS, _THEIRS)}
        for role, seen in (outputs | {"scores": _keyed(self._scored)}).items():
            keys, known = set(seen.values()), truths.union(map(class_key, declared))
            true, given = ([self._first.get(key, key) for key in each] for each in (known, keys))
            why = why_classes_differ(true, given, sys.maxsize, role, are_all=are_all)
            if truths and why:
                yield why
            if declared or not (keys and truths):
                continue
            strays = _strays(labels, seen) if role != "scores" else []
            if strays and not self._scored:
                yield (
                    f"the labels and the {role} mix numbers and words, such as {listed(strays)}; "
                    f"remove any row of totals, or name the classes with {option('classes')}"
                )
        if not (declared or self._scored) and (why := self._ends.why_no_samples()):
            yield (
                f"{why}; remove any second header or row of totals, "
                f"or name the classes with {option('classes')}"
            )

    def _columns(self, batch: LogBatch) -> dict[str, CodedText]:
        if not self._is_multiclass:
            return batch.spellings
        theirs = batch.challenger and batch.challenger.predictions
        columns = {_LABELS: batch.labels, _PREDICTIONS: batch.predictions, _THEIRS: theirs}
        return {name: each for name, each in columns.items() if isinstance(each, CodedText)}

    def _with(self, new: Iterable[tuple[str, str]]) -> Values:
        values = {column: dict(seen) for column, seen in self._values.items()}
        for column, name in new:
            values.setdefault(column, {})[name] = class_key(name)
        return values

    def _note_values(self, column: str, names: Iterable[str]) -> None:
        seen = self._values.setdefault(column, {})
        most = _MAX_SPELLINGS if self._is_multiclass else _MAX_VALUES
        for name in names:
            if name not in seen and (len(seen) < most or class_key(name) == self._positive):
                seen[name] = class_key(name)

    def _note_scored(self, classes: Iterable[str]) -> None:
        """Classes with scores of their own are distinct."""
        for name in classes:
            if name not in self._scored and len(self._scored) < _MAX_SPELLINGS:
                self._scored.add(name)
                self._spelling[name] = name
                self._first.setdefault(class_key(name), name)


def _wanted_names(coded: CodedText, batch: LogBatch) -> Iterator[str]:
    return filter(None, (coded if batch.wanted is None else coded[batch.wanted]).names)


def _keyed(names: Iterable[str]) -> dict[str, str]:
    return {name: class_key(name) for name in names}


def _one_of_each(columns: Iterable[Mapping[str, str]]) -> list[str]:
    """The first spelling of each value."""
    first: dict[str, str] = {}
    for seen in columns:
        for name, key in seen.items():
            first.setdefault(key, class_name(name))
    return list(first.values())


def _twins(values: Values) -> dict[str, list[list[str]]]:
    """For each key that some column spells in two ways, each column's spellings."""
    counts = (Counter(seen.values()) for seen in values.values())
    shared = sorted({key for each in counts for key, count in each.items() if count > 1})
    twins: dict[str, list[list[str]]] = {key: [[] for _ in values] for key in shared}
    for place, seen in enumerate(values.values() if twins else ()):
        for name, key in seen.items():
            if key in twins:
                twins[key][place].append(name)
    return twins


def _pointed(values: Values) -> list[str]:
    """The keys that also occur with a final point."""
    keys = {key for seen in values.values() for key in seen.values()}
    return sorted(key for key in keys if f"{key}." in keys)


def _strays(labels: Mapping[str, str], predictions: Mapping[str, str]) -> list[str]:
    """Numbers predicted where all labels are words, or words labelled where only numbers are."""
    words = sorted(name for name, key in labels.items() if number_of(key) is None)
    numbers = sorted(name for name, key in predictions.items() if number_of(key) is not None)
    if len(words) == len(labels):
        return numbers
    return words if len(numbers) == len(predictions) else []
