"""`replay_log`, whose keywords are the flags of ``streameval replay``."""

import inspect
import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from streameval.errors import called_from
from streameval.logs.fields import frozen_options, given_type
from streameval.logs.settings import LogOptions
from streameval.pipeline.counting import CountOptions
from streameval.pipeline.log_spec import TaskOptions
from streameval.pipeline.outputs import Outputs
from streameval.replay.driver import replay
from streameval.replay.result import ReplayResult
from streameval.replay.spec import ReplayOptions, ReplaySpec, replay_spec

P = ParamSpec("P")
Replay = Callable[[ReplaySpec], ReplayResult]


@frozen_options
class _Keywords(Outputs, CountOptions, TaskOptions, LogOptions, ReplayOptions):
    """Only its signature is used, since a type checker cannot join those of several groups."""


def _with_arguments_of(kind: Callable[P, object]) -> Callable[[Replay], Callable[P, ReplayResult]]:
    """Type checkers, editors and `help` then see each option as a typed keyword."""

    def decorate(function: Replay) -> Callable[P, ReplayResult]:
        @wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> ReplayResult:
            given = signature.bind(*arguments, **keywords).arguments
            with called_from("replay_log"):
                return function(replay_spec(**given))

        fields = inspect.signature(kind).parameters.values()
        typed = [field.replace(annotation=given_type(field.annotation)) for field in fields]
        call.__annotations__ = {field.name: field.annotation for field in typed}
        signature = inspect.Signature(typed, return_annotation=ReplayResult)
        vars(call)["__signature__"] = signature
        return call

    return decorate


@_with_arguments_of(_Keywords)
def replay_log(spec: ReplaySpec) -> ReplayResult:
    """Evaluate logs of predictions, as ``streameval replay`` does.

    Each keyword is the flag of that name, and takes a list where the flag can be repeated.
    Bad input raises `InputError`, and what the command would warn of is a `UserWarning`.

    Parameters
    ----------
    logs, labels_from, challenger_from
        One or several of: a path, a glob, a folder, a URL, or a pandas, polars or Arrow table.
    query, labels_query, challenger_query
        The SELECT for those of them that are SQLAlchemy URLs. They need the ``sql`` extra.
    window
        A number of rows or a duration, or any of `Last`, `Sliding` and `Decay`.
    reference
        Labelled logs, an evaluator or its saved file, from when the model was known to be good.
    baseline
        The same, to compare with; or a condition such as ``"arm=control"`` on the log's own rows.
    metric
        Metrics to report besides the usual ones, such as ``"fbeta(2)"``.
    require
        Rules such as ``"roc_auc >= 0.9"``. One that fails is listed in the result's `failures`.
    workers, scheduler
        Split the logs among so many local processes, or the workers of the Dask scheduler at this
        address. Both need the ``dask`` extra.
    progress
        It is called now and then with the rows read, and the share of the bytes or None.

    Examples
    --------
    >>> import pyarrow as pa
    >>> log = pa.table({"label": [1, 0, 1, None], "score": [0.9, 0.6, 0.4, 0.7]})
    >>> result = replay_log(log, threshold=0.3)
    >>> result.evaluator.recall(), result.rows
    (1.0, {'read': 4, 'used': 3, 'unlabelled': 1, 'rejected': 0})
    """
    result = replay(spec)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=3)
    return result
