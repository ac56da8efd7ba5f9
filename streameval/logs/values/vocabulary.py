"""What can be said of labels only across a whole log."""

from collections.abc import Iterable

from streameval.errors import InputError, listed, option
from streameval.logs.settings import LogSettings
from streameval.logs.values.batch import LogBatch
from streameval.logs.values.labels import class_key, class_name
from streameval.reports.cautions import both_negatives, never_occurs

_MAX_VALUES = 100
_MAX_SPELLINGS = 100_000


class Vocabulary:
    """Sees batches in order. It keeps binary labels' values, and one spelling for each class."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        self._positive = None if settings.positive is None else class_key(settings.positive)
        self._values: dict[str, dict[str, str]] = {}
        self._spelling: dict[str | None, str | None] = {None: None}
        self._first: dict[str, str] = {}
        self._scored: set[str] = set()

    def learn(self, batch: LogBatch) -> LogBatch:
        """Note the batch's labels, and return it with each class spelled as it first was."""
        for column, texts in batch.spellings.items():
            self._note_values(column, texts)
        if self._settings.task != "multiclass":
            return batch
        self._note_scored(batch.classes)
        return batch.with_class_names(self.respell, scored=False)

    def respell(self, name: str | None) -> str | None:
        """A class as it was first spelled. A new one is noted."""
        if name is not None and name not in self._spelling:
            if len(self._spelling) > _MAX_SPELLINGS:
                return name
            self._spelling[name] = self._first.setdefault(class_key(name), name)
        return self._spelling[name]

    def absorb(self, later: "Vocabulary") -> bool:
        """Learn from the rows that follow. False if they went by another spelling of a class."""
        for column, seen in later._values.items():
            self._note_values(column, seen.values())
        self._note_scored(name for name in later._spelling if name and name in later._scored)
        return {name: self.respell(name) for name in later._spelling} == later._spelling

    def negatives(self) -> list[str]:
        """The values other than the positive class, if one was named."""
        if self._positive is None:
            return []
        values = {key: text for seen in self._values.values() for key, text in seen.items()}
        return sorted(text for key, text in values.items() if key != self._positive)[:_MAX_VALUES]

    def review(self) -> list[str]:
        """Warnings about all that was seen. Raises if the positive class must be misspelled."""
        warnings = []
        if merged := [name for name, first in self._spelling.items() if name != first]:
            warnings.append(
                f"{listed(merged, 5)}: read as another spelling of a class seen before; "
                f"{option('classes')} keeps classes apart that differ only in letter case"
            )
        vouched = {key for seen in self._values.values() if self._positive in seen for key in seen}
        for column, seen in self._values.items():
            if self._positive is None:
                if "0" in seen and "-1" in seen:
                    warnings.append(both_negatives(column))
            elif seen and not vouched.issuperset(seen):
                message = never_occurs(self._settings.positive, column, seen.values())
                if len(seen) > 1:
                    raise InputError(message)
                warnings.append(message)
        return warnings

    def _note_values(self, column: str, texts: Iterable[str]) -> None:
        seen = self._values.setdefault(column, {})
        for text in texts:
            if (key := class_key(text)) == self._positive or len(seen) < _MAX_VALUES:
                seen.setdefault(key, class_name(text))

    def _note_scored(self, classes: Iterable[str]) -> None:
        """Classes with scores of their own are distinct."""
        for name in classes:
            if name not in self._scored and len(self._scored) < _MAX_SPELLINGS:
                self._scored.add(name)
                self._spelling[name] = name
                self._first.setdefault(class_key(name), name)
