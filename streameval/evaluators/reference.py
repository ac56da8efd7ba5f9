"""What is kept of a time when the model was known to be good."""

import zlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from streameval.accumulators import sparse
from streameval.accumulators.binary import BinaryState
from streameval.accumulators.bins import Floats
from streameval.accumulators.canonical import canonical_text
from streameval.accumulators.columns import groups
from streameval.accumulators.feature_rows import FeatureRows
from streameval.accumulators.multiclass import MulticlassState
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Batch, Dump
from streameval.errors import InputError, listed, option, quoted
from streameval.evaluators import savefile
from streameval.evaluators.base import Evaluator
from streameval.evaluators.filters import Filter
from streameval.evaluators.segment_keys import OVERFLOW, Codes, Key, SegmentIndex
from streameval.evaluators.segmented import Segmented
from streameval.evaluators.segments import Segments
from streameval.evaluators.tasks import AnyEvaluator
from streameval.metrics.calibration import ENOUGH_LABELS, Calibration, has_enough_labels
from streameval.metrics.drift import Distribution
from streameval.metrics.intervals import effective_size
from streameval.reports.cautions import Cautions, keep_raised, unless_trusted

ENOUGH_SCORES = 100
"""For a segment's scores to be compared with its own in the reference."""

POSITIVE = ""
"""The name of a binary task's one class."""

USED_WHOLE = "so all of it is used, and what looks like drift may be a standing difference"
"""How a remark ends if the reference lacks the part that was asked for."""

ScoredState = BinaryState | MulticlassState
AnyTotals = AnyEvaluator | Segmented[AnyEvaluator]


def sketches_of(state: ScoredState) -> dict[str, Sketch]:
    """By the text of each class, since a log spells as text what a program gives as a number."""
    if isinstance(state, BinaryState):
        return {POSITIVE: state.sketch}
    return {str(name): state.classes[name].sketch for name in state.names()}


class ReferenceClass:
    """One class against the rest: its scores by label, and those of all predictions if more."""

    def __init__(self, labelled: Sketch, scores: Sketch | None) -> None:
        self.labelled, self.scores = labelled, scores or labelled

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.labelled)

    @cached_property
    def distribution(self) -> Distribution:
        return Distribution(self.scores)

    @classmethod
    def pooled(cls, some: Sequence[Self]) -> Self:
        if len(some) == 1:
            return some[0]
        return cls(_pooled([c.labelled for c in some]), _pooled([c.scores for c in some]))

    def dump(self) -> list[Dump]:
        sketches = [self.labelled] + [self.scores] * (self.scores is not self.labelled)
        return [sketch.dump() | {"max_bins": sketch.max_bins} for sketch in sketches]

    @classmethod
    def restored(cls, dumps: Sequence[Dump]) -> Self:
        sketches = [Sketch(dump["max_bins"]) for dump in dumps]
        for sketch, dump in zip(sketches, dumps, strict=True):
            sketch.restore(dump)
        return cls(sketches[0], sketches[1] if len(sketches) > 1 else None)


ReferenceClasses = Mapping[str, ReferenceClass]


class Reference:
    """It never changes. Making one refuses what no estimate can be built on.

    Attributes
    ----------
    source
        The file that it was read from, if any. `remarks` are cautions on how that went.
    whole, segments
        The classes of all samples, and of each segment.
    features
        Some of its rows, if it was read from a log while features were watched.
    chosen_by
        The columns by which `only` chose the segments, if it did.
    """

    chosen_by: Sequence[str] = ()

    def __init__(
        self,
        task: str,
        positive: str | None,
        whole: ReferenceClasses,
        segments: Segments[ReferenceClasses],
        source: str | None = None,
        remarks: Sequence[str] = (),
        features: FeatureRows | None = None,
    ) -> None:
        self.task, self.positive, self.source, self.remarks = task, positive, source, remarks
        self.whole, self.segments, self.features = whole, segments, features
        self.n = max((each.labelled.count for each in whole.values()), default=0)
        if not self.n:
            raise InputError("the reference has no sample with both a label and a score")
        if not any(all(t.total for t in each.labelled.weights) for each in whole.values()):
            raise InputError(
                f"all {self.n:,} labels of the reference are of one class, so it cannot show what "
                "a score means; it needs positives and negatives"
            )

    @classmethod
    def of(
        cls,
        labelled: object,
        predicted: AnyTotals | None = None,
        source: str | None = None,
        remarks: Sequence[str] = (),
    ) -> Self:
        """A copy of what an evaluator holds now. `predicted` has the unlabelled scores too."""
        whole = labelled.overall if isinstance(labelled, Segmented) else labelled
        if not isinstance(whole, Evaluator):
            raise InputError(f"a reference is an evaluator with labels, not {quoted(labelled)}")
        refuse_multilabel(whole.task)
        outcomes, scores = _parts(labelled), _parts(predicted)
        parts: dict[Key, ReferenceClasses] = {
            key: {
                name: ReferenceClass(sketch, more if more and more.count > sketch.count else None)
                for name, sketch in sketches.items()
                for more in [scores.get(key, {}).get(name)]
            }
            for key, sketches in outcomes.items()
        }
        positive = whole._task_settings().get("positive")
        by = labelled.by if isinstance(labelled, Segmented) else ()
        named = None if positive is None else str(positive)
        classes = parts.pop(())
        segments = Segments.of(by, _pool_classes, parts.items())
        return cls(whole.task, named, classes, segments, source, remarks)

    def changed(self, **fields: Any) -> Self:
        """A copy with other arguments, which shares the sketches."""
        kept = ("task", "positive", "whole", "segments", "source", "remarks", "features")
        return type(self)(**{name: getattr(self, name) for name in kept} | fields)

    @cached_property
    def fingerprint(self) -> str:
        """It tells one reference from another, wherever each was read from."""
        bare = self.changed(source=None, remarks=(), features=None)
        checksum = zlib.crc32(savefile.encode(bare.dump())[:-4])
        return f"{self.n:,} labels ({checksum:08x})"

    def check(self, task: str, positive: Hashable, classes: Sequence[Hashable]) -> None:
        """Refuse a task that this is no reference for."""
        refuse_multilabel(task)
        if task != self.task:
            raise InputError(f"the reference is of a {self.task} task, but this one is {task}")
        if None not in (positive, self.positive) and str(positive) != self.positive:
            raise InputError(
                f"the reference's positive class is {quoted(self.positive)}, not {quoted(positive)}"
            )
        if classes and not self.whole.keys() & map(str, classes):
            raise InputError(
                f"the reference's classes are {listed(self.whole)}, not {listed(classes)}"
            )

    def own(self, by: Sequence[str], key: Key | None) -> ReferenceClasses:
        """Those of one segment, or none. The overflow, whose key is None, has none."""
        if key is None or not self.segments.has_columns(by):
            return {}
        return self.segments.look_up(by, key)

    def only(self, where: Filter) -> Self:
        """Keep just the segments that meet the conditions: none, if it lacks a column of theirs."""
        part = self.changed(segments=self.segments.where(where))
        part.chosen_by = where.columns
        return part

    def calibrated_by(self, own: ReferenceClasses) -> ReferenceClasses:
        """A segment's `own` classes where they have enough labels, or else the whole's."""
        enough = {name: each for name, each in own.items() if has_enough_labels(each.labelled)}
        return {name: enough.get(name, each) for name, each in self.whole.items()}

    def chances(self, batch: Batch, segments: Codes | None, index: SegmentIndex) -> Floats | None:
        """Of each prediction being positive, or being of each of the batch's classes."""
        if batch.scores is None:
            return None
        scores = sparse.as_dense(batch.scores, len(batch.names)).reshape(len(batch), -1)
        names = [POSITIVE] if self.task == "binary" else list(map(str, batch.names))
        chances = np.zeros((len(batch), len(names)))
        for number, rows in [(OVERFLOW, slice(None))] if segments is None else groups(segments):
            classes = self.calibrated_by(self.own(index.by, index.key(max(number, OVERFLOW))))
            for place, name in enumerate(names[: scores.shape[1]]):
                if name in classes:
                    chances[rows, place] = classes[name].calibration.chances(scores[rows, place])
        if self.task == "binary":
            return chances[:, 0]
        totals = chances.sum(1, keepdims=True)  # classes are calibrated apart, but just one is true
        return chances / np.where(totals > 0, totals, 1)

    @cached_property
    def cautions(self) -> Cautions:
        """What is doubtful in the reference itself."""
        sketches = {name: each.labelled for name, each in self.whole.items()}
        few = {name: sketch for name, sketch in sketches.items() if not has_enough_labels(sketch)}
        whole = [remark for remark in self.remarks if remark.endswith(USED_WHOLE)]
        cautions = keep_raised(
            reference_rows="; ".join(remark for remark in self.remarks if remark not in whole),
            reference_part="; ".join(whole),
        )
        if few:
            least = round(min(effective_size(side) for s in few.values() for side in s.weights))
            which = "its rarer class" if self.task == "binary" else listed(few, 3)
            cautions["reference_size"] = (
                f"the reference is small, with as few as {least:,} effective labels of {which}, "
                f"so the estimates are rough; give it at least {ENOUGH_LABELS} of each class"
            )
        if any(sketch.auc() < 0.5 for name, sketch in sketches.items() if name not in few):
            cautions["reference_order"] = (
                "in the reference, higher scores are no more often positive, so the estimates "
                "mean little; check its labels and its scores"
            ) + unless_trusted("reference_order")
        if self.task == "multiclass" and any(sketch.outside for sketch in sketches.values()):
            cautions["reference_logits"] = (
                "the reference's scores are not probabilities, and one class's logit says little "
                "without the others, so the estimates may be far off; apply a softmax"
            ) + unless_trusted("reference_logits")
        return cautions

    def dump(self) -> Dump:
        def classes(part: ReferenceClasses) -> list[object]:
            return [[name, each.dump()] for name, each in part.items()]

        return {
            "task": self.task,
            "positive": self.positive,
            "whole": classes(self.whole),
            "by": self.segments.index.by,
            "segments": [[_stored_key(k), classes(part)] for k, part in self.segments.items() if k],
            "source": self.source,
            "remarks": self.remarks,
        } | ({} if self.features is None else {"features": self.features.dump()})

    @classmethod
    def restored(cls, dump: Dump) -> Self:
        def classes(saved: list[tuple[str, list[Dump]]]) -> ReferenceClasses:
            return {name: ReferenceClass.restored(each) for name, each in saved}

        parts = ((tuple(key), classes(part)) for key, part in dump["segments"])
        whole, segments = classes(dump["whole"]), Segments.of(dump["by"], _pool_classes, parts)
        features = FeatureRows.restored(dump["features"]) if "features" in dump else None
        origin = dump["source"], dump["remarks"]
        return cls(dump["task"], dump["positive"], whole, segments, *origin, features)

    def __reduce__(self) -> tuple[object, ...]:
        return self.restored, (self.dump(),)


def refuse_multilabel(task: str) -> None:
    if task == "multilabel":
        raise InputError(
            f"{option('reference')} serves binary and multiclass tasks, not multilabel"
        )


def _pooled(sketches: Sequence[Sketch], factor: float = 1.0) -> Sketch:
    pool = Sketch(sketches[0].max_bins)
    for sketch in sketches:
        pool.absorb(sketch, factor)
    return pool


def _pool_classes(parts: Sequence[ReferenceClasses]) -> ReferenceClasses:
    alike: dict[str, list[ReferenceClass]] = {}
    for part in parts:
        for name, each in part.items():
            alike.setdefault(name, []).append(each)
    return {name: ReferenceClass.pooled(some) for name, some in alike.items()}


def _stored_key(key: Key) -> list[str]:
    return [value if isinstance(value, str) else canonical_text(value) for value in key]


def _parts(totals: object) -> dict[Key, dict[str, Sketch]]:
    """Copy the sketches of the whole, under an empty key, and of each listed segment."""

    def copies(state: ScoredState) -> dict[str, Sketch]:
        return {name: _pooled([each], state.unit) for name, each in sketches_of(state).items()}

    if isinstance(totals, Segmented):
        with totals._lock:
            parts = {key: one._ask(copies) for key, one in totals._parts() if key}
            return parts | _parts(totals.overall)
    return {(): totals._ask(copies)} if isinstance(totals, Evaluator) else {}
