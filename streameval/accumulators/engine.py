"""Picks the engine: the compiled one, unless it was not built or is switched off."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

COMPILED = (
    os.environ.get("STREAMEVAL_PURE_PYTHON", "0") in ("", "0")
    and find_spec("streameval.accumulators.compiled.core") is not None
)
ENGINE = "compiled" if COMPILED else "pure Python"

if TYPE_CHECKING or not COMPILED:
    from streameval.accumulators.pure.features import feature_columns as feature_columns
    from streameval.accumulators.pure.features import feature_row as feature_row
    from streameval.accumulators.pure.fronts import BinaryFront as BinaryFront
    from streameval.accumulators.pure.fronts import Front as Front
    from streameval.accumulators.pure.fronts import PairFront as PairFront
    from streameval.accumulators.pure.fronts import SegmentFront as SegmentFront
    from streameval.accumulators.pure.fronts import WatchedLock as WatchedLock
    from streameval.accumulators.pure.fronts import plain_accuracy as plain_accuracy
    from streameval.accumulators.pure.fronts import plain_decision as plain_decision
    from streameval.accumulators.pure.joint import JointCore as JointCore
    from streameval.accumulators.pure.lanes import BinaryParser as BinaryParser
    from streameval.accumulators.pure.lanes import ClassParser as ClassParser
    from streameval.accumulators.pure.lanes import LabelSetParser as LabelSetParser
    from streameval.accumulators.pure.lanes import Lane as Lane
    from streameval.accumulators.pure.lanes import PairParser as PairParser
    from streameval.accumulators.pure.lanes import Parser as Parser
    from streameval.accumulators.pure.lanes import SharedInt as SharedInt
    from streameval.accumulators.pure.overlap import overlap as overlap
    from streameval.accumulators.pure.row_loops import read_times as read_times
    from streameval.accumulators.pure.row_loops import row_rankings as row_rankings
    from streameval.accumulators.pure.scatter import sum_pulls as sum_pulls
    from streameval.accumulators.pure.sketch import SketchCore as SketchCore
    from streameval.accumulators.pure.summary import find_ranges as find_ranges
    from streameval.accumulators.pure.summary import summarise as summarise
    from streameval.accumulators.pure.tally import Tally as Tally
    from streameval.accumulators.pure.wilson import ends as ends
    from streameval.accumulators.pure.wilson import formula_interval as formula_interval
    from streameval.accumulators.pure.wilson import share_interval as share_interval
    from streameval.accumulators.pure.wilson import wilson as wilson
else:
    from streameval.accumulators.compiled.core import *  # noqa: F403  # the same names
