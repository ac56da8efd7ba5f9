"""Opening a saved file of any kind."""

import os
from typing import Any

from streameval.errors import SavedFileError
from streameval.evaluators import savefile
from streameval.evaluators.comparison import Comparison
from streameval.evaluators.labelfree import LabelFreeEvaluator
from streameval.evaluators.segmented import TASKS, Segmented
from streameval.evaluators.storable import Storable

_KINDS: dict[str, type[Storable]] = {
    **TASKS,
    "segmented": Segmented,
    Comparison.task: Comparison,
    "label_free": LabelFreeEvaluator,
}
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def load(path: str | os.PathLike[str]) -> Any:
    """The evaluator, or the `Segmented`, that `save` wrote to `path`. No code in it is run."""
    return from_bytes(savefile.read(path), os.fspath(path))


def from_bytes(data: bytes, source: str) -> Any:
    try:
        dump = savefile.decode(data, source)
        return _KINDS[dump["kind"]]._restored(dump)
    except SavedFileError:
        raise
    except _MALFORMED as error:
        raise SavedFileError(
            f"{source} is damaged: its contents make no sense ({error})"
        ) from error
