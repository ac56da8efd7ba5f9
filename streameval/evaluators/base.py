"""What the evaluators of all tasks share: taking samples in, merging, copying and saving."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from streameval.accumulators import checks, columns
from streameval.accumulators.binary import BinaryReader
from streameval.accumulators.bins import Ints
from streameval.accumulators.checks import Time
from streameval.accumulators.classes import ClassReader
from streameval.accumulators.engine import COMPILED, Lane, Parser
from streameval.accumulators.foreign import FEW_ROWS
from streameval.accumulators.given_labels import GivenLabels, Tentative
from streameval.accumulators.labelsets import LabelSetReader
from streameval.accumulators.padding import check_ignored, without_padding
from streameval.accumulators.pure.lanes import FIRST_TICK, LAST_TICK
from streameval.accumulators.state import Batch, Dump, Sample
from streameval.errors import InputError, quoted
from streameval.evaluators.doubting import Doubting
from streameval.evaluators.keepers import Keeper, keeper_for
from streameval.evaluators.keepers.base import S
from streameval.evaluators.storable import Storable
from streameval.evaluators.strays import Counter, TimedSample, strays_for, why_time_is_open
from streameval.evaluators.windows import Window, window_from, window_settings
from streameval.metrics.widening import NO_EFFECTS, Effects, effect_on, larger_effects
from streameval.reports.building import report_of
from streameval.reports.cautions import Cautions, add_cautions, of_labels, of_state, unless_trusted
from streameval.reports.report import Report
from streameval.reports.source import Reportable
from streameval.reports.widening import widen
from streameval.reports.withholding import Trust, check_trust, withhold

if TYPE_CHECKING:
    from streameval.reports.accessor import Plots

T = TypeVar("T")

_NO_CAUTIONS: Cautions = {}  # shared, and never changed


class Plottable(Reportable):
    __slots__ = ()

    @property
    def plot(self) -> "Plots":
        """Plotly figures, as in ``ev.plot.roc()``, and the whole report as an HTML page."""
        from streameval.reports.accessor import Plots  # Plotly is slow to import

        return Plots(self)


class Evaluator(Storable, Plottable, Doubting, Generic[S]):
    """An evaluator has one writer. Other threads may query it meanwhile.

    The engine's front adds ordinary samples through `_lane` in one step that no thread can
    interrupt. Everything else holds `_lock`, and whoever reads closes the lane for the while.
    """

    task: ClassVar[str]
    _reader: BinaryReader | ClassReader | LabelSetReader
    update_many: Callable[..., None]  # of its front

    def __init__(
        self, window: Window | None, max_bins: int | None, ignore: object, trust: Trust
    ) -> None:
        self._trust, self._whole, self._imposed = check_trust(trust), None, _NO_CAUTIONS
        self._effects = NO_EFFECTS  # those that the run which filled it has measured
        self._ignore = check_ignored(ignore)
        self._window = window
        self._max_bins = checks.check_max_bins(max_bins)
        self._keeper: Keeper[S] = keeper_for(window, self._empty_state(), self._max_bins)
        self._strays = strays_for(window)
        self._given = GivenLabels()
        self._lock = RLock()
        self._lane: Lane | None = None
        self._parser: Parser | None = None
        self._vouched: Keeper[S] | None = None  # see `UnlockedReader`

    @property
    def window(self) -> Window | None:
        return self._window

    @property
    def max_bins(self) -> int | None:
        return self._max_bins

    @property
    def ignore(self) -> int | str | None:
        return self._ignore

    @property
    def n(self) -> int:
        """How many samples count now, whatever their weight."""
        with self._lock:
            return self._keeper.n

    @property
    def late(self) -> int:
        """How many samples were left out because they came too late for a `Sliding` window."""
        return self._keeper.late

    def advance(self, time: Time) -> None:
        """Age a time window to `time` without a sample. Time never goes back."""
        moment = checks.check_time(time)
        with self._lock:
            if self._strays is not None:
                self._strays.advance(moment, self)
            self._advance(moment)

    def reset(self) -> None:
        """Forget every sample, and the time of a window. The settings stay."""
        new = self.empty_copy()
        with self._lock:
            self._lane = self._parser = self._vouched = None
            self._keeper, self._reader, self._given = new._keeper, new._reader, new._given
            self._strays, self._imposed = new._strays, _NO_CAUTIONS
            self._effects = NO_EFFECTS

    def empty_copy(self) -> Self:
        """A new evaluator with these settings and no samples."""
        return type(self)(**self._settings())

    def report(self, metrics: Sequence[str] = ()) -> Report:
        """Every metric as it stands. It prints as a table, and has `to_dict()`.

        `metrics` adds further ones under those very keys, such as `fbeta(2)` or `mcc_macro`.
        """
        with self._lock:
            report, cautions = self._part_report(metrics), self._cautions()
        add_cautions(report, cautions)
        withhold(report, cautions)
        widen(report, self._effects, self.task)
        return report

    def __repr__(self) -> str:
        defaults = {"max_bins": checks.DEFAULT_MAX_BINS}
        shown = [f"{k}={quoted(v)}" for k, v in self._settings().items() if v != defaults.get(k)]
        return f"<{type(self).__name__}({', '.join(shown)}) of {self.n:,} samples>"

    def _part_report(self, metrics: Sequence[str]) -> Report:
        """Without the cautions, which only the whole gives."""
        with self._lock:
            report = self._ask(report_of, metrics, self._task_settings().get("positive"))
            report.window = self._window_facts()
            report.notes += self._notes_on_strays()
            return report

    def _notes_on_strays(self) -> list[str]:
        return [self._strays.note()] if self._strays and self._strays.put_off else []

    def _time_cautions(self) -> Cautions:
        if self._strays is None:
            return _NO_CAUTIONS
        with self._lock:
            why = why_time_is_open(self._strays, self._keeper)
        return {"times": why + unless_trusted("times")} if why else _NO_CAUTIONS

    def _cautions_of(self, state: S) -> Cautions:
        return self._label_cautions(state) | of_state(state)

    def _label_cautions(self, state: S) -> Cautions:
        return of_labels(self._given, self._task_settings().get("positive"), state)

    def _is_plainly_sound(self, state: S) -> bool:
        return False

    def _impose(self, cautions: Cautions) -> None:
        with self._lock:
            self._lane, self._imposed = None, (self._imposed | cautions) or _NO_CAUTIONS

    def _design_effect(self, key: str) -> float:
        return effect_on(self._effects, key, self.task)

    # What each task fills in.

    @abstractmethod
    def _empty_state(self) -> S: ...

    @abstractmethod
    def _task_settings(self) -> Dump: ...

    @abstractmethod
    def _new_parser(self) -> Parser | None: ...

    def _follows(self, whole: Self) -> bool:
        """Whether a segment may take, unseen, any sample that the whole's parser does."""
        return True

    def _admit(self, samples: Sample | Batch) -> None:
        """Refuse samples that are sound in themselves but cannot join those already counted."""

    # Checking comes apart from changing, so that `Segmented` checks once and changes twice.

    def _update_checked(
        self, y_true: object, score: object, y_pred: object, weight: object, time: object
    ) -> None:
        if self._is_padding(y_true):
            return
        noted = self._given.size
        try:  # `Tentative` would take a fifth of the call
            sample, moment = self._reader.sample(y_true, score, y_pred, weight), self._time(time)
            self._admit(sample)
        except InputError:
            self._given.truncate(noted)
            raise
        if self._given.size > noted:  # a new label may bring a caution
            self._close_lane()
        self._take(sample, moment)

    def _update_many_checked(
        self, y_true: object, score: object, y_pred: object, weight: object, time: object
    ) -> None:
        with Tentative(self._given):
            batch, times, _ = self._check_many(y_true, score, y_pred, weight, time)
            self._admit(batch)
        with self._lock:
            if self._strays is not None and times is not None:
                self._lane = None
                rows = self._strays.admitted(batch, times, self._keeper, self)
                batch, times = (batch, times) if rows is None else (batch[rows], times[rows])
            self._add_many(batch, times)
            if 0 < len(batch) <= FEW_ROWS:
                self._lane = self._next_lane()

    def _take(self, sample: Sample, time: int | None) -> None:
        """Count a checked sample unless it is a stray, and leave a lane open for the next."""
        with self._lock:
            strays = self._strays
            if strays is None or strays.admits(sample, time, None, self._keeper, self):
                self._add(sample, time)
            else:
                self._lane = None
            if self._lane is None:
                self._lane = self._next_lane()

    def _revert_checked(
        self, y_true: object, score: object, y_pred: object, weight: object, time: object
    ) -> None:
        self._check_order_free("revert")
        if self._is_padding(y_true):
            return
        with Tentative(self._given), self._lock:
            sample, moment = self._reader.sample(y_true, score, y_pred, weight), self._time(time)
            if self._strays is not None and self._strays.withdraw(sample, moment, None):
                return
            self._check_holds(sample, moment)
            self._remove(sample, moment)
            self._lane = self._next_lane()

    def _is_padding(self, y_true: object) -> bool:
        return self._ignore is not None and checks.check_name(y_true, "y_true") == self._ignore

    def _require_time(self, time: object) -> None:
        if time is None and self._keeper.needs_time:
            raise InputError(f"{self._window} needs time= with every sample")

    def _time(self, time: object) -> int | None:
        self._require_time(time)
        return None if time is None else checks.check_time(time)

    def _check_many(
        self,
        y_true: object,
        score: object,
        y_pred: object,
        weight: object,
        time: object,
        segment: object = None,
    ) -> tuple[Batch, Ints | None, object]:
        """The samples that are no padding, their times, and their `segment` as yet unchecked."""
        if self._ignore is not None:
            y_true, score, y_pred, weight, time, segment = self._without_padding(
                y_true, score, y_pred, weight=weight, time=time, segment=segment
            )
        try:
            batch = self._reader.batch(y_true, score, y_pred, weight)
            self._require_time(time)
            return batch, None if time is None else columns.check_times(time, len(batch)), segment
        except InputError as error:
            if self._ignore is None or not str(error).startswith("sample "):
                raise
            raise InputError(f"among those that are not ignored, {error}") from None

    def _without_padding(
        self, y_true: object, score: Any, y_pred: Any, **others: object
    ) -> list[object]:
        assert self._ignore is not None
        classes = self._task_settings().get("classes") or ()
        return without_padding(self._ignore, classes, y_true, score=score, y_pred=y_pred, **others)

    def _check_order_free(self, action: str) -> None:
        if self._keeper.depends_on_order:
            raise InputError(
                f"cannot {action} with {self._window}, which depends on the order of the samples; "
                "a window by time can"
            )

    def _check_holds(self, sample: Sample, time: int | None) -> None:
        with self._lock:
            if not self._keeper.holds(sample, time):
                raise InputError(
                    "cannot revert a sample that was not counted; "
                    "pass the same label, score, y_pred, weight and time as to update"
                )

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, Evaluator) or other.task != self.task:
            raise InputError(f"cannot merge a {type(self).__name__} with a {type(other).__name__}")
        own, theirs = self._settings(), other._settings()
        for name in own | theirs:
            if own.get(name) != theirs.get(name) and name not in ("trust", "ordered"):
                raise InputError(
                    f"cannot merge evaluators that differ in {name}: "
                    f"{quoted(own.get(name))} and {quoted(theirs.get(name))}"
                )
        self._check_order_free("merge")
        if self.n + other.n > checks.MAX_SAMPLES:
            raise InputError("cannot merge: an evaluator counts at most 2**62 samples")

    def _add(self, sample: Sample, time: int | None) -> None:
        with self._lock:
            self._vouched = None
            if self._lane is None or not self._lane.add(sample, time):
                self._lane = None
                self._keeper.add(sample, time)

    def _count(self, entry: TimedSample) -> None:
        self._add(entry.sample, entry.time)

    def _restart(self) -> None:
        with self._lock:
            self._lane = None
            self._keeper = keeper_for(self._window, self._empty_state(), self._max_bins)

    def _close_lane(self) -> None:
        with self._lock:  # or a reader might open it again
            self._lane = None

    def _next_lane(self) -> Lane | None:
        if self._strays is None:
            return self._lane_between(FIRST_TICK, LAST_TICK)
        return None if self._strays.is_watching else self._lane_between(*self._strays.plain_times)

    def _lane_between(self, earliest: int, latest: int) -> Lane | None:
        if not COMPILED or (path := self._keeper.fast_path()) is None:
            return None
        if self._parser is None:
            self._parser = self._new_parser()
        return None if self._parser is None else Lane(self._parser, path, earliest, latest)

    def _open_beside(self, whole: Self) -> None:
        """Give a segment a lane for the samples that the whole has parsed and found no strays."""
        with self._lock:
            if self._parser is not whole._parser or whole._parser is None:
                self._lane = None
                self._parser = whole._parser if self._follows(whole) else None
            if self._lane is None and self._parser is not None:
                self._lane = self._lane_between(FIRST_TICK, LAST_TICK)

    def _remove(self, sample: Sample, time: int | None) -> None:
        self._change(self._keeper.remove, sample, time)

    def _add_many(self, batch: Batch, times: Ints | None) -> None:
        if len(batch):
            self._change(self._keeper.add_many, batch, times)

    def _advance(self, time: int | None) -> None:
        if time is not None and self._keeper.needs_time:
            self._change(self._keeper.advance, time)

    def _absorb(self, other: Self, counter: Counter | None = None) -> None:
        """`counter` takes the samples that were put off and are due now, if not this one."""
        other._change(self._change, self._keeper.absorb, other._keeper)
        self._given.absorb(other._given)
        self._impose(other._imposed)
        impose_effects(self, other._effects)
        if self._strays is not None and other._strays is not None:
            self._strays.take_over(other._strays, self._keeper, counter or self)

    def _change(self, action: Callable[..., T], *arguments: object) -> T:
        """Run `action` with the keeper to itself. The next sample opens a lane again."""
        with self._lock:
            self._lane = self._vouched = None
            return action(*arguments)

    def _ask(self, question: Callable[..., T], *arguments: object) -> T:
        """``question(state, *arguments)``, for a state that no writer touches meanwhile."""
        with self._lock:
            lane, self._lane = self._lane, None
            kept, state = self._keeper.state, self._keeper.current()
            answer = question(state, *arguments)
            self._lane = lane if state is kept else self._next_lane()
            return answer

    def _window_facts(self) -> Dump | None:
        return (
            None if self._window is None else window_settings(self._window) | self._keeper.facts()
        )

    def _settings(self) -> Dump:
        settings = {**self._task_settings(), "window": self._window, "max_bins": self._max_bins}
        if self._ignore is not None:
            settings["ignore"] = self._ignore
        if self._trust:
            settings["trust"] = list(self._trust)
        return settings

    def _dump(self) -> Dump:
        window = None if self._window is None else window_settings(self._window)
        settings = checks.stored_thresholds(self._settings()) | {"window": window}
        dump = {"kind": self.task, "settings": settings, **self._change(self._keeper.dump)}
        # Sound samples give the same bytes, however their labels were spelled.
        if self._given.doubt(self._task_settings().get("positive")) and self._ask(
            self._label_cautions
        ):
            dump["given_labels"] = self._given.dump()
        if self._strays:
            dump |= self._strays.dump()
        if self._imposed:
            dump["cautions"] = self._imposed
        if self._effects:
            dump["design_effects"] = dict(sorted(self._effects.items()))
        return dump

    @classmethod
    def _restored(cls, dump: Dump) -> Self:
        settings: Dump = dict(dump["settings"])
        if settings["window"] is not None:
            settings["window"] = window_from(settings["window"])
        evaluator = cls(**settings)
        evaluator._keeper.restore(dump)
        if evaluator._strays is not None:
            evaluator._strays.restore(dump, evaluator._keeper)
        evaluator._given.restore(dump.get("given_labels", {}))
        evaluator._impose({kind: str(words) for kind, words in dump.get("cautions", {}).items()})
        effects = dump.get("design_effects", {})
        impose_effects(evaluator, {share: float(effect) for share, effect in effects.items()})
        return evaluator


def impose_effects(evaluator: Evaluator[Any], effects: Effects) -> None:
    """Make an evaluator's intervals allow for these design effects, as well as for its own."""
    evaluator._effects = larger_effects(evaluator._effects, effects) or NO_EFFECTS
