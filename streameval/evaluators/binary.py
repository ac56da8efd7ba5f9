"""The evaluator of a task with two classes."""

import math
from collections.abc import Hashable

from streameval.accumulators.binary import BinaryReader, BinaryState
from streameval.accumulators.checks import (
    DEFAULT_MAX_BINS,
    DEFAULT_THRESHOLD,
    check_threshold,
)
from streameval.accumulators.engine import BinaryFront, BinaryParser, Lane
from streameval.accumulators.padding import check_not_positive
from streameval.accumulators.sketch import Sketch
from streameval.accumulators.state import Dump
from streameval.evaluators.base import Evaluator
from streameval.evaluators.binary_queries import BinaryQueries
from streameval.evaluators.windows import Window
from streameval.reports.cautions import POOR_AUC, has_low_score, may_be_confidence
from streameval.reports.withholding import Trust, check_trust, keeps_spellings


class BinaryEvaluator(BinaryFront, Evaluator[BinaryState], BinaryQueries):
    """Metrics of a binary classifier, one sample at a time and at any moment.

    Parameters
    ----------
    positive
        The positive label; any other is then negative. Without it, labels are True/False, 1/0 or
        1/-1.
    threshold
        A sample is predicted positive if ``score > threshold``, unless it comes with `y_pred`.
        It is 0.5 unless told, which serves only scores from 0 to 1.
    window
        A `Last`, `Sliding` or `Decay`. Without one, every sample counts.
    max_bins
        The most distinct scores that are kept apart; past it see `bounds`. None keeps them all.
    ignore
        A label that marks padding, such as -100. Such a sample is left out whole, even from `n`.
    trust
        The kinds of caution, such as "confidence", that this stream is known not to deserve.

    Examples
    --------
    >>> ev = BinaryEvaluator()
    >>> ev.update(True, 0.93)
    >>> ev.update_many([0, 0, 1], [0.1, 0.4, 0.35])
    >>> ev.recall(), ev.recall(threshold=0.3), ev.roc_auc()
    (0.5, 1.0, 0.75)
    """

    task = "binary"
    # Thousands are kept at once, and a dict would be a quarter of each.
    __slots__ = (
        "_effects",
        "_given",
        "_has_low_score",
        "_ignore",
        "_imposed",
        "_keeper",
        "_lock",
        "_max_bins",
        "_next_look",
        "_reader",
        "_strays",
        "_threshold",
        "_trust",
        "_vouched",
        "_whole",
        "_window",
    )

    def __init__(
        self,
        *,
        positive: Hashable = None,
        threshold: float | None = DEFAULT_THRESHOLD,
        window: Window | None = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        ignore: int | str | None = None,
        trust: Trust = None,
    ) -> None:
        trust = check_trust(trust)
        self._reader: BinaryReader = BinaryReader(positive, apart=keeps_spellings(trust))
        self._threshold = check_threshold(threshold)
        self._has_low_score = "confidence" in trust  # once one is seen, no score is a confidence
        self._next_look = 0
        Evaluator.__init__(self, window, max_bins, ignore, trust)
        check_not_positive(self._ignore, self.positive)
        self._given = self._reader.given

    @property
    def positive(self) -> Hashable:
        return self._reader.positive

    @property
    def threshold(self) -> float:
        return self._threshold

    # For the compiled front.
    _counted_checked, _mean_loss_checked = BinaryQueries._counted, BinaryQueries._mean_loss

    def _roc_auc_checked(self) -> float:
        """For the compiled front, which answers by itself once the scores are known to be sound."""
        with self._lock:
            value = BinaryQueries.roc_auc(self)
            self._sound_auc = self._least_sound_auc()
            return value

    def _is_plainly_sound(self, state: BinaryState) -> bool:
        if not self._has_low_score and (count := state.sketch.count):
            # Finding the lowest score reads every bin, so it waits until the samples have doubled.
            is_open = self._ask(may_be_confidence)
            if is_open or count >= self._next_look:
                self._has_low_score, self._next_look = self._ask(has_low_score), 2 * count
                with self._lock:
                    self._sound_auc = self._least_sound_auc()
            if is_open and not self._has_low_score:
                return False
        return not (state.lacks_threshold or self._given.doubt(self._reader.positive))

    def _lane_between(self, earliest: int, latest: int) -> Lane | None:
        self._sound_auc = self._least_sound_auc()
        return super()._lane_between(earliest, latest)

    def _least_sound_auc(self) -> float:
        """From this up, no caution can withhold the AUC while the lane stays open.

        Unless it is 0, that holds only while no sample has come with its decision.
        """
        is_doubted = self._imposed or self._whole or self._keeper.is_outnumbered
        if is_doubted or self._given.doubt(self._reader.positive):
            return math.inf
        return 0.0 if self._has_low_score else POOR_AUC

    def _new_parser(self) -> BinaryParser:
        return BinaryParser(self._threshold, self.positive, *self._reader.known)

    def _empty_state(self) -> BinaryState:
        return BinaryState(self._threshold, Sketch(self._max_bins))

    def _task_settings(self) -> Dump:
        return {"positive": self.positive, "threshold": self._threshold}

    def _names(self) -> list[Hashable]:
        return [self.positive]
