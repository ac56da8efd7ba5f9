"""Check the arguments of a call that logs one event."""

from collections.abc import Callable
from functools import partial
from typing import Any

from streameval.accumulators.binary import require_output
from streameval.accumulators.checks import Id, Time
from streameval.accumulators.classes import ClassConstraints
from streameval.accumulators.engine import feature_row
from streameval.accumulators.features import check_features
from streameval.accumulators.spellings import Spellings
from streameval.accumulators.zones import in_zone
from streameval.errors import InputError
from streameval.evaluators.segment_keys import Key, SegmentKeys
from streameval.event_logger import Further
from streameval.monitor.core import Core
from streameval.monitor.store.digests import id_bytes
from streameval.pipeline.times import why_future
from streameval.reports.report import iso_time
from streameval.reports.withholding import keeps_spellings
from streameval.roles import CHALLENGER_ROLES, NUMBER_ROLES, ROLES


class CallChecker:
    """Bad input raises `InputError`. `note_refused` gets the role and value of each refused class.

    Attributes
    ----------
    keys
        The segments of the queued events, each once, or their number would set off the collector.
    """

    def __init__(self, core: Core, note_refused: Callable[[str, object], None]) -> None:
        spec, task = core.board.spec, core.board.task
        self._wall, self._skew, self._note_refused = core.wall, core.spec.skew, note_refused
        self._zone = None if spec.tz is None else spec.zone
        self._check_label, self._check_score = task.check_label, task.check_score
        self._spellings = None if task.classes or keeps_spellings(task.trust) else Spellings()
        self._takes_challenger = spec.takes_challenger and task.name != "multilabel"
        self._checks: dict[str, Callable[[object], object]] = {
            **{role: numbers.check for role, numbers in NUMBER_ROLES.items()},
            **{role: partial(self._checked_challenger, role) for role in CHALLENGER_ROLES},
        }
        self._feature_names: tuple[object, ...] = ()
        self._key_of = SegmentKeys(spec.by).of_sample if spec.by else _no_segment
        self.keys: dict[Key, Key] = {}
        self._declared, self._classes = task.classes, core.board.encoder.classes
        if task.name == "multiclass":
            self._classes.admit(self._demands(None, spec.missing_label(task)))
        if self._spellings is not None:
            self._spellings.note(self._classes.constraints.classes)

    def prediction(
        self, id: Id, score: object, y_pred: object, segment: Any, time: Any, further: Further
    ) -> tuple[object, ...]:
        """Return the fields of a prediction, as an `Inbox` holds them."""
        features = None
        if further:
            if "feature" in further:
                given = further.pop("feature")
                features = feature_row(given, self._feature_names) or self._feature_row(given)
            for role in further:
                further[role] = self._checks[role](further[role])
        if score is None:
            require_output(score, y_pred)
        else:
            score = self._check_score(score)
        try:
            y_pred = None if y_pred is None else self._check_label(y_pred, "y_pred")
        except InputError:
            self._note_refused("prediction", y_pred)
            raise
        moment = self._wall() if time is None else self.time(time)
        key = self._key_of(segment)
        key = self.keys.setdefault(key, key)
        return id_bytes(id), moment, key, score, y_pred, further or None, features

    def label(self, id: object, y_true: object, time: Time | None) -> tuple[object, ...]:
        """Return the fields of a label, as an `Inbox` holds them."""
        try:
            label = self._check_label(y_true, "y_true")
        except InputError:
            self._note_refused("label", y_true)
            raise
        moment = self.time(time)
        return id_bytes(id), moment, label, time is None

    def time(self, time: Time | None) -> int:
        """Return a time in microseconds. None is the present."""
        if time is None:
            return self._wall()
        moment = in_zone(self._zone, time, wall := self._wall())
        if moment > wall + self._skew:
            raise InputError(f"time {iso_time(moment)} is {why_future(moment, wall, self._skew)}")
        return moment

    def admit_classes(self, score: Any, label: object, further: Any) -> None:
        """Add those of a checked multiclass event to the known ones, under the callers' lock."""
        theirs = further or {}
        scored, _ = theirs.get("challenger", ((), ()))
        demands = self._demands(score, label, theirs.get("challenger_prediction"), *scored)
        known = self._classes.constraints
        if self._spellings is not None and (new := demands.classes - known.classes):
            known.joined(demands)  # whose reasons are the more telling
            self._spellings.admit(new, known.classes, score[0] if score else ())
        self._classes.admit(demands)

    def _demands(self, score: Any, *classes: object) -> ClassConstraints:
        names, scores = score or ((), ())
        named = {*self._declared, *names, *classes} - {None}
        return ClassConstraints.of_event(scores, named)

    def _feature_row(self, features: object) -> tuple[object, ...]:
        """Check features that are unlike the last call's, or are not all plain."""
        checked, known = check_features(features), self._feature_names
        if (names := tuple(checked)) != known:
            self._feature_names = known = names
        return known, *checked.values()

    def _checked_challenger(self, role: str, value: object) -> object:
        if not self._takes_challenger:
            raise InputError("challenger= needs a binary or multiclass task, and no baseline=")
        try:
            if ROLES[role].holds == "score":
                return self._check_score(value)
            return self._check_label(value, "y_pred")
        except InputError as error:
            raise InputError(f"for the challenger, {error}") from None


def _no_segment(segment: object) -> Key:
    if segment is not None and segment != {}:
        raise InputError("segment= needs a monitor with by=, which names its columns")
    return ()
