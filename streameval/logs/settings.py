"""What to read from a log."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from datetime import tzinfo
from typing import Any, Literal, Self
from urllib.parse import unquote

from streameval.accumulators.columns import several
from streameval.errors import InputError, option, quoted
from streameval.evaluators.filters import Filter
from streameval.logs.fields import (
    Converted,
    Names,
    Text,
    Texts,
    frozen_options,
    text,
    texts,
)
from streameval.roles import CHALLENGER_ROLES, MODEL_ROLES, ROLES

ALL_OTHERS = "*"
"""As `negative`, it sets one class against the rest."""

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_CHOICES = {
    "task": ("binary", "multiclass", "multilabel"),
    "holds": ("outcomes", "predictions", "labels"),
    "need_time": ("no", "incidental", "optional", "required"),
    "decimal": (None, ".", ","),
    "on_error": ("stop", "skip"),
}


Renames = tuple[tuple[str, str], ...]
IdColumns = str | tuple[str, ...] | None


def _id_columns(columns: Names) -> IdColumns:
    names = texts(columns)
    return names if len(names) > 1 else next(iter(names), None)


def _renames(given: Names | Mapping[object, object] | Renames) -> Renames:
    """From a mapping, from pairs, or from texts ``OLD=NEW``.

    >>> _renames(["a=b", "<=50K.=<=50K", r"x\\=1=y"])
    (('a', 'b'), ('<=50K.', '<=50K'), ('x=1', 'y'))
    """
    pairs: dict[str, str] = {}
    items: Iterable[object] = several(given.items() if isinstance(given, Mapping) else given)
    for each in items:
        if isinstance(each, str):
            parts = re.split(r"(?<![\\<>])=" if each.count("=") > 1 else "=", each)
            parts = [part.replace("\\=", "=") for part in parts]
        else:
            parts = list(texts(each))
        if len(parts) != 2:
            raise InputError(
                f"{option('rename')} takes OLD=NEW, with \\= for a = in a name; not {quoted(each)}"
            )
        if pairs.setdefault(parts[0], parts[1]) != parts[1]:
            raise InputError(f"{option('rename')} gives {quoted(parts[0])} two new names")
    return tuple(pairs.items())


@frozen_options
class LogOptions:
    """The user's options on which columns to read, and what their values mean.

    A column is given by name, by a path such as ``out.p`` or ``probability.1``, or by its
    number from 1.

    Attributes
    ----------
    label, score, prediction
        One column each for a binary task. A multiclass task may have a score column per class,
        and a multilabel task has one of each per label; either may have one column of lists. A
        label or a score that is not named is found by its well-known name.
    confidence
        In place of `score`: the probability of the class in `prediction`.
    challenger, challenger_prediction
        As `score` and `prediction`, for a second model. A row may leave them all blank.
    classes_from
        A column of lists that name, row by row, the classes of the scores.
    cluster
        The user or card, whose rows may be right or wrong together.
    feature
        Columns that are watched without being segments; ``*`` is all that have no other role.
    id, label_id, in_order
        What a prediction and its label meet by: a column, or the several of a compound key; their
        names in the log of labels, if those differ; or else the order of the rows.
    rename
        New names for classes, as ``OLD=NEW`` or a mapping. The other options use the new names.
    negative
        The values of the negative class, where there are several; or ``*`` for all but `positive`.
    label_time
        The time column of a log of labels, if `time` does not name that too.
    time_format
        A ``strptime`` pattern, or the unit of an epoch time: ``s``, ``ms``, ``us`` or ``ns``;
        or ``days`` for a spreadsheet's day numbers.
    tz
        The zone of times that name none, such as ``Europe/Berlin``.
    decimal
        The decimal mark, for a log that leaves open what ``1,234`` means.
    encoding
        The encoding of text that has no byte order mark, such as ``gbk``; UTF-8 unless told.
    sheet
        The only sheets of a workbook that may be read.
    """

    task: Literal["binary", "multiclass", "multilabel"] = "binary"
    label: Texts = Converted(texts)
    score: Texts = Converted(texts)
    prediction: Texts = Converted(texts)
    confidence: Texts = Converted(texts)
    challenger: Texts = Converted(texts)
    challenger_prediction: Text = Converted(text)
    classes_from: Text = Converted(text)
    weight: Text = Converted(text)
    cluster: Text = Converted(text)
    time: Text = Converted(text)
    by: Texts = Converted(texts)
    feature: Texts = Converted(texts)
    id: Converted[Names, IdColumns] = Converted(_id_columns)
    label_id: Converted[Names, IdColumns] = Converted(_id_columns)
    in_order: bool = False
    rename: Converted[Names | Mapping[object, object] | Renames, Renames] = Converted(_renames)
    negative: Texts = Converted(texts)
    label_time: Text = Converted(text)
    softmax: bool = False
    on_error: Literal["stop", "skip"] = "stop"
    time_format: str | None = None
    tz: Converted[str | tzinfo | None, str | None] = Converted(text)
    decimal: str | None = None
    encoding: str | None = None
    sheet: Texts = Converted(texts)


@frozen_options
class LogSettings(LogOptions):
    """How to read one log.

    Attributes
    ----------
    holds
        ``"outcomes"``: a label beside a score or a prediction. ``"predictions"``: an id and a
        score or a prediction; no label is read. ``"labels"``: an id, a label and perhaps a time.
        Columns that such a log does not hold are ignored.
    need_time
        ``"no"``: times are read only if `time` is named. ``"required"``: the column is otherwise
        found by its well-known name. ``"optional"``: the same, but the log may lack the column,
        and a blank time is NaN. ``"incidental"``: as ``"no"``, but a column with a well-known name
        is read where that is quick and certain, and nothing is refused for it.
    positive
        The label of the positive class. Without it, labels must spell true or false.
    classes
        The classes, or the labels of a multilabel task, in the order of the scores.
    partition
        The keys and values of the folders that the log is in, which serve as further columns.
    where, since, until
        Which rows are wanted, by their values and by their times in microseconds.
    arm
        Which rows are the baseline's, where the others are compared with them.
    trusts_classes
        Whether labels and outputs are known to mean the same classes, however they look.
    seeks_id
        Whether a column named "id" is read, if there is one and `id` names none.
    optional
        The roles whose columns the log may lack, even where they are named.
    is_challengers
        Whether the log is a second model's, whose columns the challenger's options name.
    """

    holds: Literal["outcomes", "predictions", "labels"] = "outcomes"
    need_time: Literal["no", "incidental", "optional", "required"] = "no"
    positive: str | None = None
    classes: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    partition: tuple[tuple[str, str], ...] = ()
    where: Filter = field(default_factory=Filter)
    since: int | None = None
    until: int | None = None
    arm: Filter = field(default_factory=Filter)
    trusts_classes: bool = False
    seeks_id: bool = False
    is_challengers: bool = False

    def for_file(self, name: str) -> Self:
        """The settings for the file at a path or URL, which may be in a folder ``country=DE``."""
        folders = name.replace(os.sep, "/").split("/")[:-1]
        pairs = [map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:]]
        partition = tuple((key, "" if value == _HIVE_NULL else value) for key, value in pairs)
        return self if partition == self.partition else replace(self, partition=partition)

    def for_labels(self, classes: Sequence[str]) -> Self:
        """The settings for the labels of these predictions, with the only classes there can be."""
        # A column's name may serve both logs, but its number would mean another column here.
        shared_time = None if (self.time or "").isdecimal() else self.time
        if self.task == "multilabel" and tuple(classes) == self.label:
            classes = self.classes  # the columns name the labels, perhaps in their header
        return replace(
            self,
            holds="labels",
            where=Filter(),
            since=None,
            until=None,
            seeks_id=False,
            time=self.label_time or shared_time,
            need_time="optional",
            classes=tuple(classes),
            optional=(),
        )

    def with_roles(self, *kept: str, **columns: object) -> Self:
        """With no columns but those in the `kept` roles, and the `columns` that are given."""
        named: dict[str, Any] = {role: None for role in ROLES if role not in kept} | columns
        return replace(self, **named)

    def for_challenger(self) -> Self:
        """With the challenger's columns in place of the first model's, and no others but the id."""
        theirs = {like: getattr(self, role) for role, like in CHALLENGER_ROLES.items()}
        return self.with_roles("id", **theirs)

    def for_challengers_log(self, classes: Sequence[str]) -> Self:
        """For a second model's own log, of which only ids, outputs and any labels are read.

        Its columns are named as the first model's, unless the challenger's options name others.
        """
        is_alike = not (self.challenger or self.challenger_prediction)
        return replace(
            self.with_roles("id", *MODEL_ROLES) if is_alike else self.for_challenger(),
            # Among other columns, a label's number would mean another one.
            label=tuple(name for name in self.label if is_alike or not name.isdecimal()),
            need_time="no",
            classes=tuple(classes),
            optional=("label",),
            where=Filter(),
            since=None,
            until=None,
            is_challengers=True,
        )

    def option_for(self, role: str) -> str:
        """The option that names this log's column in a role, for a message."""
        is_own = role == "time" or (role == "id" and self.label_id is not None)
        if self.is_challengers:
            role = next((name for name, own in CHALLENGER_ROLES.items() if own == role), role)
        return option(f"label_{role}" if self.holds == "labels" and is_own else role)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                offered = " or ".join(repr(choice) for choice in choices if choice)
                raise InputError(f"{option(name)} is {offered}, not {quoted(value)}")
        self._check_encoding()
        if self.positive in self.negative:
            raise InputError(f"{quoted(self.positive)} cannot be both positive and negative")
        self._check_ids()
        self._check_scores()
        multiclass, multilabel = option("task", "multiclass"), option("task", "multilabel")
        if self.task == "multilabel":
            self._check_multilabel()
        elif len(self.label) > 1 or len(self.prediction) > 1:
            raise InputError(
                f"several {option('label')} or {option('prediction')} columns need {multilabel}"
            )
        if self.task == "multiclass":
            self._check_multiclass()
        elif self.softmax or (self.classes and self.task == "binary"):
            raise InputError(f"{option('classes')} and {option('softmax')} need {multiclass}")
        if self.task == "binary" and len(self.score) > 1:
            raise InputError(f"several {option('score')} columns need {multiclass} or {multilabel}")
        self._check_challenger()

    def _check_encoding(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{option('encoding')} takes the name of an encoding, such as cp1252 or gbk; "
                f"not {quoted(self.encoding)}"
            ) from None

    def _check_challenger(self) -> None:
        challenger, count = option("challenger"), len(self.challenger)
        if self.task == "multilabel" and (count or self.challenger_prediction):
            raise InputError(f"a {challenger} needs a binary or multiclass task")
        if count > 1 and self.task == "binary":
            raise InputError(f"several {challenger} columns need {option('task', 'multiclass')}")
        if count > 1 and (classes := max(len(self.classes), len(self.score))) not in (0, 1, count):
            raise InputError(f"give one {challenger} for each class: {count} for {classes}")

    def _check_ids(self) -> None:
        if self.in_order and (self.id or self.label_id):
            raise InputError(f"give {option('id')} or {option('in_order', True)}, not both")
        if self.holds != "outcomes" and self.id is None and not self.in_order:
            raise InputError(
                f"labels meet their predictions by id: name that column with {option('id')}, "
                f"or give {option('in_order', True)} if both logs have the same rows"
            )
        ours, theirs = len(texts(self.id)), len(texts(self.label_id))
        if theirs and ours != theirs:
            raise InputError(
                f"give one {option('label_id')} for each {option('id')}: {theirs} for {ours}"
            )

    def _check_scores(self) -> None:
        confidence = option("confidence")
        if self.confidence and len(self.confidence) != len(self.prediction):
            raise InputError(f"each {confidence} needs the {option('prediction')} that it is for")
        if self.confidence and (self.score or self.classes_from or self.softmax):
            other = "score" if self.score else "softmax" if self.softmax else "classes_from"
            raise InputError(f"give {confidence} or {option(other)}, not both")
        if self.classes_from and (len(self.score) > 1 or (self.prediction and not self.score)):
            raise InputError(
                f"{option('classes_from')} needs one {option('score')} column of lists"
            )

    def _check_multilabel(self) -> None:
        label = option("label")
        if len(self.label) > 1 and not (self.score or self.prediction):
            raise InputError(
                f"{option('task', 'multilabel')} needs a {label}, and a {option('score')} or "
                f"{option('prediction')}, for each label"
            )
        if len(set(self.classes)) < len(self.classes):
            raise InputError(f"{option('classes')} has the same name twice")
        if len(set(self.label)) < len(self.label):
            raise InputError(f"a {label} column is given twice")
        for role, columns in (("score", self.score), ("prediction", self.prediction)):
            if 1 < len(columns) != len(self.label) > 1:
                counts = f"{len(columns)} for {len(self.label)}"
                raise InputError(f"give one {option(role)} for each {label}: {counts}")

    def _check_multiclass(self) -> None:
        if self.positive is not None or self.negative:
            given = option("negative" if self.negative else "positive")
            raise InputError(f"{given} has no meaning with {option('task', 'multiclass')}")
        for name, names in (("classes", self.classes), ("score", self.score)):
            if len(set(names)) < len(names):
                raise InputError(f"{option(name)} has the same name twice")
        if self.classes and len(self.score) > 1 and len(self.score) != len(self.classes):
            raise InputError(
                f"{option('classes')} names {len(self.classes)} classes for {len(self.score)} "
                f"{option('score')} columns"
            )


def quoted_option(name: str, value: object) -> str:
    """An option with a value that stands in quotes for every caller, as a user's text does."""
    flag = option(name)
    return f"{flag}{'' if flag.endswith('=') else ' '}{quoted(value)}"
