"""A streaming evaluator for classifiers.

>>> import streameval as se
>>> ev = se.BinaryEvaluator()
>>> ev.update(True, 0.93)
>>> ev.update(False, 0.61)
>>> ev.precision(), ev.roc_auc()
(0.5, 1.0)
"""

import typing as _typing
from importlib import import_module as _import_module

from streameval.accumulators.engine import ENGINE
from streameval.errors import InputError, NotFoundError, SavedFileError, StateError, StreamEvalError
from streameval.evaluators.binary import BinaryEvaluator
from streameval.evaluators.comparison import Comparison, UnpairedComparison, compare
from streameval.evaluators.labelfree import LabelFreeEvaluator
from streameval.evaluators.loading import load
from streameval.evaluators.multiclass import MulticlassEvaluator
from streameval.evaluators.multilabel import MultilabelEvaluator
from streameval.evaluators.segmented import Segmented
from streameval.evaluators.standalone import ConfusionCounts, ScoreSketch
from streameval.evaluators.windows import Decay, Last, Sliding
from streameval.metrics.differences.inference import MetricDiff
from streameval.metrics.thresholds import OperatingPoint
from streameval.reports.report import Report

__version__ = "0.1.0"

__all__ = [
    "ENGINE",
    "BinaryEvaluator",
    "Client",
    "Comparison",
    "ConfusionCounts",
    "Decay",
    "InputError",
    "LabelFreeEvaluator",
    "Last",
    "MetricDiff",
    "Monitor",
    "MulticlassEvaluator",
    "MultilabelEvaluator",
    "NotFoundError",
    "OperatingPoint",
    "ReplayResult",
    "Report",
    "SavedFileError",
    "ScoreSketch",
    "Segmented",
    "Sliding",
    "StateError",
    "StreamEvalError",
    "UnpairedComparison",
    "compare",
    "load",
    "replay_log",
]

if _typing.TYPE_CHECKING:
    from streameval import river as river
    from streameval.client import Client
    from streameval.monitoring import Monitor
    from streameval.replay.result import ReplayResult
    from streameval.replay.run import replay_log
else:
    # river and pyarrow are slow to import, so only those who use them wait.
    _LAZY = {
        "Client": "streameval.client",
        "Monitor": "streameval.monitoring",
        "ReplayResult": "streameval.replay.result",
        "replay_log": "streameval.replay.run",
    }

    def __getattr__(name):
        if name == "river":
            return _import_module("streameval.river")
        if name in _LAZY:
            return getattr(_import_module(_LAZY[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*globals(), *_LAZY]
