"""The label that marks a sample as padding, which is left out before anything of it is checked."""

from collections.abc import Collection, Hashable, Iterator, Set
from itertools import compress
from typing import Any

import numpy as np

from streameval.accumulators import checks, columns
from streameval.accumulators.bins import Bools
from streameval.accumulators.foreign import to_numpy
from streameval.accumulators.matrices import named_columns
from streameval.accumulators.tensors import from_tensor
from streameval.errors import InputError, quoted


def check_ignored(value: object) -> int | str | None:
    name = None if value is None else checks.check_name(value, "ignore")
    if name is None or isinstance(name, int | str):
        return name
    raise InputError(f"ignore must be one label, a whole number or text, not {quoted(value)}")


def check_not_positive(ignored: int | str | None, positive: Hashable) -> None:
    if ignored == (1 if positive is None else positive):
        raise InputError(f"ignore is {quoted(ignored)}, which is the positive label")


def without_padding(
    ignored: int | str, classes: Collection[Hashable], y_true: object, **others: object
) -> list[object]:
    """The labels and the `others`, each in a form like its own, less the rows that are padding."""
    labels = columns.as_array(y_true, "y_true")
    if labels.dtype.kind in "biuf" and isinstance(ignored, int):
        kept = labels != ignored
    else:
        codes, names = columns.coded(labels, "y_true", checks.check_name)
        kept = np.array([name != ignored for name in names], bool)[codes]
    if kept.all():
        return [labels, *others.values()]
    return [labels[kept], *(_rows(each, kept, role, classes) for role, each in others.items())]


def _rows(values: Any, kept: Bools, role: str, classes: Collection[Hashable]) -> object:
    if columns.is_single(values) or isinstance(values, Set):
        return values
    if (by_name := named_columns(values, classes)) is not None:
        return {name: _rows(column, kept, role, ()) for name, column in by_name.items()}
    values = list(values) if isinstance(values, Iterator) else values
    columns.common_length(y_true=kept, **{role: values})
    if hasattr(values, "__array__"):
        values = from_tensor(values)
        return (values if isinstance(values, np.ndarray) else to_numpy(values))[kept]
    return list(compress(values, kept))
