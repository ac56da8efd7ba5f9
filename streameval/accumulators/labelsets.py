"""How multilabel samples are checked."""

from collections.abc import Hashable, Iterable, Set
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streameval.accumulators import checks, columns
from streameval.accumulators.binary import require_output
from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.given_labels import GivenLabels
from streameval.accumulators.matrices import (
    columns_of_dicts,
    named_columns,
    named_values,
    rows_of,
    score_matrix,
)
from streameval.accumulators.state import Batch, Sample
from streameval.accumulators.tensors import row_of
from streameval.errors import InputError, listed, quoted


class LabelSetReader:
    """Turns sets, dicts and indicator rows into multilabel samples and batches."""

    def __init__(self, labels: tuple[Hashable, ...]) -> None:
        self.labels = labels
        self.given = GivenLabels()
        self._known = frozenset(labels)
        self._has_text_names = all(isinstance(name, str) for name in labels)

    def thresholds(self, given: object) -> dict[Hashable, float]:
        if columns.is_single(given):
            return dict.fromkeys(self.labels, checks.check_threshold(given))
        by_name = self._as_dict(given, "threshold")
        return {name: checks.check_threshold(by_name.get(name)) for name in self.labels}

    def sample(self, y_true: object, score: object, y_pred: object, weight: object) -> Sample:
        require_output(score, y_pred)
        return (
            self.indicators(y_true, "y_true"),
            None if score is None else self.scores(score),
            None if y_pred is None else self.indicators(y_pred, "y_pred"),
            checks.check_weight(weight),
        )

    def batch(self, y_true: object, score: object, y_pred: object, weight: object) -> Batch:
        require_output(score, y_pred)
        truths = self._indicator_matrix(y_true, "y_true")
        scores = None if score is None else self._score_matrix(score)
        decisions = None if y_pred is None else self._indicator_matrix(y_pred, "y_pred")
        length = columns.common_length(y_true=truths, score=scores, y_pred=decisions)
        return Batch(truths, scores, decisions, columns.check_weights(weight, length))

    def _check_known(self, names: Iterable[object], role: str) -> list[Hashable]:
        checked = [checks.check_name(name, role) for name in names]
        for name in checked:
            if name not in self._known:
                raise InputError(
                    f"{role} has {quoted(name)}, which is not in labels= ({listed(self.labels)})"
                )
        return checked

    def _check_width(self, width: int, role: str) -> None:
        if width != len(self.labels):
            raise InputError(
                f"a row of {role} has {width} values, but labels= has {len(self.labels)}; "
                "to name labels, pass a set or a dict"
            )

    def _as_dict(self, row: Any, role: str) -> dict[Hashable, object]:
        if (by_name := named_values(row, self._known)) is not None:
            return dict(zip(self._check_known(by_name, role), by_name.values(), strict=True))
        if columns.is_single(row) or isinstance(row, Set):
            raise InputError(f"{role} must have a value for each label, not be {quoted(row)}")
        values = list(row_of(row))
        self._check_width(len(values), role)
        return dict(zip(self.labels, values, strict=True))

    def indicators(self, row: Any, role: str) -> list[bool]:
        row = row_of(row)
        # A list of text cannot be an indicator row, so it can only be naming labels.
        is_list = self._has_text_names and isinstance(row, list | tuple | np.ndarray)
        is_list = is_list and getattr(row, "ndim", 1) == 1
        if isinstance(row, Set) or (is_list and all(isinstance(name, str | bytes) for name in row)):
            present = set(self._check_known(row, role))
            return [name in present for name in self.labels]
        by_name = self._as_dict(row, role)
        truths = [_check_indicator(by_name.get(name, False), role) for name in self.labels]
        for negative in (0, -1):
            if negative in by_name.values() and role != "missing":
                self.given.note_negative(role, negative)
        return truths

    def scores(self, row: object) -> list[float]:
        by_name = self._as_dict(row, "score")
        scores = [checks.check_score(by_name.get(name, 0.0)) for name in self.labels]
        if len(by_name) < len(scores) and (min(scores) < 0 or max(scores) > 1):
            raise InputError(
                f"scores outside [0, 1] must name every label ({listed(self.labels)}): "
                "only among probabilities does a missing label score 0"
            )
        return scores

    def _columns(self, table: object, role: str) -> dict[Hashable, object] | None:
        if (by_name := named_columns(table, self._known)) is None:
            return None
        by_name = self._as_dict(by_name, role)
        if missing := [name for name in self.labels if name not in by_name]:
            raise InputError(f"{role} has no column for {listed(missing)}")
        return {name: by_name[name] for name in self.labels}

    def _indicator_matrix(self, values: object, role: str) -> Bools:
        if (by_name := self._columns(values, role)) is not None:
            arrays = {quoted(n): columns.as_array(column, role) for n, column in by_name.items()}
            columns.common_length(**arrays)
            values = np.array(list(arrays.values())).T
        rows = rows_of(values, role)
        if isinstance(rows, np.ndarray) and rows.size:
            truths = columns.plain_truths(rows, self.given, role)
            if truths is not None:
                self._check_width(rows.shape[1], role)
                return truths
        with suppress(InputError):  # the rows then say which one is at fault
            if (by_name := columns_of_dicts(rows)) is not None:
                return self._indicator_matrix(by_name, role)
            if (truths := self._of_names(rows, role)) is not None:
                return truths
        checked = [columns.checked_at(i, self.indicators, row, role) for i, row in enumerate(rows)]
        return np.array(checked, bool).reshape(-1, len(self.labels))

    def _of_names(self, rows: Any, role: str) -> Bools | None:
        """Read rows that all name their labels, checking each name once."""
        kinds = set(map(type, rows))
        are_lists = self._has_text_names and kinds <= {list, tuple}
        if not (are_lists or kinds <= {set, frozenset}):
            return None
        names = list(chain.from_iterable(rows))
        if are_lists and set(map(type, names)) != {str}:
            return None
        codes, found = columns.coded(np.fromiter(names, object), role, checks.check_name)
        places = {name: place for place, name in enumerate(self.labels)}
        chosen = np.array([places[name] for name in self._check_known(found, role)], np.intp)
        truths = np.zeros((len(rows), len(self.labels)), np.bool_)
        truths[np.arange(len(rows)).repeat(list(map(len, rows))), chosen[codes]] = True
        return truths

    def _score_matrix(self, values: object) -> Floats:
        if (by_name := self._columns(values, "score")) is not None:
            return score_matrix(by_name)
        rows = rows_of(values, "score")
        if isinstance(rows, np.ndarray):
            self._check_width(rows.shape[1], "score")
            return columns.check_scores(rows, 2)
        if (by_name := columns_of_dicts(rows)) is not None:
            with suppress(InputError):
                return self._score_matrix(by_name)
        checked = [columns.checked_at(i, self.scores, row) for i, row in enumerate(rows)]
        return np.array(checked, float).reshape(-1, len(self.labels))


def _check_indicator(value: object, role: str) -> bool:
    name = checks.check_name(value, role)
    if name not in (-1, 0, 1):
        raise InputError(
            f"{role} has {quoted(value)} where True/False, 1/0 or 1/-1 belongs; "
            "to name labels, pass a set"
        )
    return name == 1
