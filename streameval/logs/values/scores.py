"""Read scores: one a row, one for each class, or only that of the predicted class."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.bins import Floats
from streameval.accumulators.checks import MAX_SCORE
from streameval.accumulators.classes import MAX_CLASSES
from streameval.accumulators.sparse import ScoreRows
from streameval.errors import InputError, listed, option
from streameval.logs.values import arrays, lists
from streameval.logs.values.arrays import Mask
from streameval.logs.values.batch import CodedText
from streameval.logs.values.columns import Column
from streameval.logs.values.labels import class_key, class_lookup, read_truth
from streameval.logs.values.refusals import CellReader, read_each
from streameval.logs.values.vectors import Entries, list_entries, named_entries


class ScoreReader:
    """`classes` are those of the plan, and any that the scores have added."""

    def __init__(self, reader: CellReader) -> None:
        self._reader, self._plan, self._settings = reader, reader.plan, reader.plan.settings
        self.classes = reader.plan.classes

    def read(self) -> ScoreRows | None:
        """The values of the score columns."""
        columns = self._plan.of("score")
        if not columns:
            return None
        if self._settings.task == "binary":
            return (self._of_positive if self._plan.scores_by_name else self._score)(columns[0])
        if columns[0] in self._plan.lists:
            return self._vectors(columns[0])
        order = self._plan.score_order or range(len(columns))
        return np.column_stack([self._score(columns[index]) for index in order])

    def from_confidence(self, predictions: Mask | CodedText) -> ScoreRows:
        """The scores that follow from that of the predicted class."""
        columns = self._plan.of("confidence")
        confidence = np.column_stack([self._confidence(column) for column in columns])
        if isinstance(predictions, CodedText):
            named = np.array([name is not None for name in predictions.names], np.bool_)
            rows = np.flatnonzero(named[predictions.codes])
            predicted = predictions[rows]
            keys = [name or "" for name in predicted.names]
            entries = Entries(rows, predicted.codes, confidence[rows, 0], keys)
            return self._matrix(entries, self._places_of_keys(entries, columns[0]))
        confidence = confidence.reshape(predictions.shape)
        # Rounded, so that 1 - 0.7 is the 0.3 that another row may have.
        return np.where(predictions, confidence, np.round(1 - confidence, 15))

    def _confidence(self, column: Column) -> Floats:
        values = self._reader.numbers(column)
        fit = (values >= 0) & (values <= 1)
        reason = partial(self._reader.why_no, "confidence", "a probability, from 0 to 1")
        self._reader.refuse(~fit, column, reason)
        return np.where(fit, values, 0.0)

    def _score(self, column: Column) -> Floats:
        scores = self._reader.numbers(column)
        if not (len(scores) and -MAX_SCORE <= scores.min() <= scores.max() <= MAX_SCORE):
            unfit = ~(np.abs(scores) <= MAX_SCORE)
            self._reader.refuse(unfit, column, partial(self._why_no_score, column))
        return scores

    def _why_no_score(self, column: Column, text: str) -> str:
        is_list = "[" in text or "*" in text
        length = lists.number_items(arrays.from_values([text])).lengths[0] if is_list else 0
        several = f"scores for several classes need {option('task', 'multiclass')}"
        if length == 2:
            first, second = (option("score", f"{column.name}.{place}") for place in (0, 1))
            return f"is a pair; take the positive class's with {second} or {first}; {several}"
        if length > 2 or (length == 0 and text.lstrip().startswith(("[", "{"))):
            return f"is not one number; {several}"
        return self._reader.why_no("score", f"within ±{MAX_SCORE:g}", text)

    def _entries(self, column: Column) -> tuple[Entries, NDArray[np.intp]]:
        """A column's scores, and how many each row has."""
        reader, array = self._reader, self._reader.array(column)
        if not self._plan.scores_by_name:
            entries, shape = list_entries(array), "a list of scores"
        elif beside := self._plan.of("classes_from"):
            entries = named_entries(array, reader.array(beside[0]), self._settings.rename)
            shape = f"a list with a score for each name in {beside[0].name!r}"
        else:
            entries = named_entries(array, None, self._settings.rename)
            shape = "an object of scores, or a list of objects with a label and a score"
            if not self._settings.classes:
                shape += f"; a plain list needs {option('classes')}"
        given = np.bincount(entries.rows, minlength=len(array))
        reader.refuse(given == 0, column, f"is not {shape}")
        unfit = reader.rows_with(entries.rows[~(np.abs(entries.scores) <= MAX_SCORE)])
        reader.refuse(unfit, column, "has a score that is not a finite number")
        return entries, given

    def _of_positive(self, column: Column) -> Floats:
        entries, given = self._entries(column)
        read = partial(read_truth, positive=self._settings.positive)
        truths, _ = read_each(entries.keys or [], read)
        is_positive = np.array([truth is True for truth in truths], np.bool_)[entries.places]
        rows = entries.rows[is_positive]
        lacking = np.bincount(rows, minlength=len(given)) != 1
        self._reader.refuse(
            lacking & (given == 1),
            column,
            f"has no score for the positive class; that of the predicted class is read by "
            f"{option('confidence')} with {option('prediction')}, from paths such as "
            f"'{column.name}.0{'' if self._plan.of('classes_from') else '.score'}'",
        )
        reason = f"has not one score for the positive class; {option('positive')} names it"
        self._reader.refuse(lacking, column, reason)
        scores = np.zeros(len(given))
        scores[rows] = entries.scores[is_positive]
        return scores

    def _vectors(self, column: Column) -> ScoreRows:
        reader = self._reader
        entries, given = self._entries(column)
        if not self._plan.scores_by_name:
            count = len(self.classes)
            reader.refuse(
                given != count, column, f"does not have {count} scores, one for each class"
            )
            return self._matrix(entries, entries.places)
        places = self._places_of_keys(entries, column)
        count = len(self.classes)
        names = listed(self.classes, 10) or "none"
        stranger = f"names a class other than {names}; {option('classes')} names them"
        reader.refuse(reader.rows_with(entries.rows[places >= count]), column, stranger)
        cells = np.sort(entries.rows * (count + 1) + places)
        twice = reader.rows_with(cells[1:][cells[1:] == cells[:-1]] // (count + 1))
        reader.refuse(twice, column, "has two scores for one class")
        others = reader.rows_with(entries.rows[(entries.scores < 0) | (entries.scores > 1)])
        others |= not self._plan.sparse_scores
        lacking = "lacks a class, which counts as 0 only among probabilities"
        reader.refuse(others & (given < count), column, lacking)
        return self._matrix(entries, places)

    def _matrix(self, entries: Entries, places: NDArray[np.intp]) -> ScoreRows:
        refused = self._reader.refused
        kept = (places < len(self.classes)) & ~refused[entries.rows]
        rows, places, values = entries.rows[kept], places[kept], entries.scores[kept]
        may_be_sparse = self._plan.sparse_scores and self._settings.task == "multiclass"
        has_gaps = len(values) < np.count_nonzero(~refused) * len(self.classes)
        is_thin = sparse.is_wasteful(len(entries.rows), len(refused) * len(self.classes))
        if may_be_sparse and (has_gaps or is_thin):  # the latter where most cells are blank
            return sparse.of_entries(rows, places, values, len(refused))
        scores = np.zeros((len(refused), len(self.classes)))
        scores[rows, places] = values
        return scores

    def _places_of_keys(self, entries: Entries, column: Column) -> NDArray[np.intp]:
        """The column of each entry among the classes, which new keys extend if they may."""
        names = entries.keys or []
        if self._plan.open_classes:
            self.classes = tuple(sorted({*self.classes, *names}))
        else:
            lookup = class_lookup(self.classes)
            names = [lookup.get(key) or lookup.get(class_key(key), key) for key in names]
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"{self._reader.cells.file}: the objects in {column.name!r} name more than "
                f"{MAX_CLASSES:,} classes; is that the {option(column.role)} column?"
            )
        place = {name: index for index, name in enumerate(self.classes)}
        return np.array([place.get(name, len(place)) for name in names], np.intp)[entries.places]
