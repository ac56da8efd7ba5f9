"""Sort a rule's outcomes into the groups whose labels may take different times."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.accumulators.state import Batch
from streameval.evaluators.tasks import Task
from streameval.metrics.outcomes import EXACT_MATCH, Samples
from streameval.monitor.alerts.deliveries import Pauses, pauses_in
from streameval.monitor.alerts.lateness import KINDS, TWIN, Expected
from streameval.monitor.alerts.rules import AlertRule
from streameval.monitor.alerts.spans import SpanSums
from streameval.pipeline.delays import evenness
from streameval.pipeline.delays.cohorts import COUNT
from streameval.pipeline.delays.model import Delays
from streameval.pipeline.delays.scales import longest_in
from streameval.pipeline.events import ABSENT

# In standard errors: what the usual budget asks of outcomes alone, and what is asked of them and
# of the shares together.
_Z_ALONE, _Z_TOGETHER = 5.5, 4.5
# Delays are learned to about this part of their length, and shares to this part of themselves.
_BLUR, _OFF = 0.09, 0.03
_SHARP = 5000  # labels that would show such errors; among fewer, chance hides them
_BEYOND_DELAYS, _NEARLY_ALL = 1.5, 0.999

Sides = NDArray[Any]
"""For each sample a decision or a label: a truth value, or the number of a class."""


def groups_of(decisions: Sides, labels: Sides, *, assumes: bool) -> Ints:
    """Return the group of each outcome. Where a label is assumed, the sides are "not that one"."""
    groups: Ints = KINDS[0] + (decisions != labels)
    if decisions.dtype == np.bool_ and not assumes:
        groups += TWIN * ~decisions
    return groups


class ExpectedShares:
    """Gives the `Expected` shares of a rule's groups, by what was learned of the delays.

    Where those are not known, no span counts while it expects more labels.
    """

    def __init__(self, rule: AlertRule, task: Task, delays: Delays, *, assumes: bool) -> None:
        self._delays, self._assumes = delays, assumes
        self._kinds = _kinds_by_group(rule, task, delays, assumes=assumes)

    def final_before(self, now: int | None, latest: int, *, knows_all: bool) -> float:
        """Return the time before which predictions expect no more labels.

        `latest` is that of the last prediction that the delays know of. `knows_all` says that
        they know of the first too, which they do not after a change of the wait.
        """
        over = -math.inf if now is None else now - self._patience
        cohorts = self._delays.cohorts
        if not (knows_all or (cohorts.starts <= over).any()):
            return over
        is_open = self._lacks_labels & (cohorts.stops > over)
        return max(over, cohorts.starts[is_open].min(initial=latest + 1))

    @cached_property
    def are_needed(self) -> bool:
        """Whether the labels at hand are no fair sample of the rule's outcomes."""
        if self._assumes:
            return True
        kinds = np.array([kind for kinds in self._kinds.values() for kind in kinds], np.int64)
        decisions, labels = divmod(kinds, self._delays.cohorts.sides)
        axes: evenness.Axes = evenness.ALL
        if len(set(decisions)) == 1:
            axes = evenness.SAME_DECISION
        elif len(set(labels)) == 1:
            axes = evenness.SAME_LABEL
        return bool(len(kinds) and self._delays.odd_kinds[axes][decisions, labels].any())

    def of(self, spans: SpanSums, ageing: int, final_before: float) -> Expected:
        """`ageing` is how far the labels have got since the delays were learned."""
        shares = np.ones((3, len(spans.by_group), spans.size))
        young = slice(int(spans.lasts.real.searchsorted(final_before)), None)
        # Among many classes, delays do not tell a label that is assumed from another.
        if self._delays.why_unknown or (self._assumes and self._delays.cohorts.is_pooled):
            shares[:, KINDS[0] :, young] = 0
            return Expected(*shares)
        firsts, lasts = (keys.real[young] - ageing for keys in (spans.firsts, spans.lasts))
        for group, kinds in self._kinds.items():
            shares[:, group, young] = self._range(kinds, firsts, lasts)
        if self._assumes:
            shares[:, KINDS[0] + TWIN :] = shares[:, KINDS[0] : KINDS[0] + TWIN]
        return Expected(*shares)

    @cached_property
    def _patience(self) -> float:
        """The age past which no label is expected. A wait may be far longer than any delay."""
        delays = self._delays
        if self._assumes or not delays.why_unknown:
            return delays.wait
        longest = longest_in(delays.cohorts.dated.bins.max(initial=0, keepdims=True))[0]
        return min(delays.wait, _BEYOND_DELAYS * float(longest) + delays.lags.max())

    @cached_property
    def _lacks_labels(self) -> Bools:
        """For each cohort, whether more than a few of its predictions have no label."""
        cohorts = self._delays.cohorts
        lacks: Bools = cohorts.labelled[COUNT].sum(1) < _NEARLY_ALL * cohorts.predicted[COUNT].sum(
            1
        )
        return lacks

    @cached_property
    def _pauses(self) -> Pauses:
        return pauses_in(self._delays)

    @cached_property
    def _margin(self) -> float:
        """By how many standard errors a share may be off.

        Its error counts for little while it rests on more predictions than it is applied to.
        """
        delays = self._delays
        assert delays.lesson is not None
        volumes = delays.cohorts.predicted[COUNT].sum(1)
        applied, taught = volumes[~delays.is_over].sum(), volumes[delays.lesson.taught].sum()
        # On average over all ages, a curve varies at most half as much as a count of its labels.
        ratio = (applied + 1) / (taught + 1) * delays.lesson.curves.dispersion.max() / 2
        return max((_Z_TOGETHER * math.sqrt(1 + ratio) - _Z_ALONE) / math.sqrt(ratio), 0)

    def _range(self, kinds: list[int], firsts: Floats, lasts: Floats) -> Floats:
        lesson = self._delays.lesson
        assert lesson is not None
        curves, horizon = lesson.curves.weighted, self._delays.horizon
        size = (curves.sizes[kinds].sum() + 1) / curves.dispersion[kinds].max()
        sharpness = min(curves.sizes[kinds].sum() / _SHARP, 1) ** 2
        lag, (current, longest) = lesson.lags[kinds].max(), self._pauses  # a pause shows as a lag
        early = max(lag, longest - current) + sharpness * _BLUR * np.abs(horizon - firsts)
        late = max(lag, current) + sharpness * _BLUR * np.abs(horizon - lasts)
        times = np.array([lasts + late, (firsts + lasts) / 2, firsts - early]).astype(np.int64)
        shares = self._delays.share(kinds, times)
        spread = shares * (1 - shares)
        doubt = self._margin * np.sqrt(np.abs(spread) / size) + sharpness * _OFF * spread
        ranges: Floats = (shares + np.array([[-1], [0], [1]]) * doubt).clip(0, 1)
        if lesson.may_be_early[kinds].any():
            ranges[-1] = 1
        return ranges


def _kinds_by_group(
    rule: AlertRule, task: Task, delays: Delays, *, assumes: bool
) -> dict[int, list[int]]:
    """Return the kinds that delays are learned for, in each group that bears on the rule."""
    names, assumed = delays.labelling.names, delays.labelling.assumed
    subject = rule.test.subject if task.name == "multiclass" else None
    places = _telling_places(names, subject, assumed) if delays.cohorts.is_pooled else None
    if not (pairs := list(product(places or range(len(names)), repeat=2))):
        return {}
    sides: Sides = np.arange(len(names)) if task.name == "multiclass" else np.array(names)
    if subject is not None:
        sides = np.array([str(name) == subject for name in names])
    decisions, labels = sides[np.array(pairs).T]
    bears = np.ones(len(pairs), np.bool_)
    if task.name == "binary" or subject is not None:
        bears = _bear_on(rule, decisions, labels, is_assuming=assumes)
    if assumes:
        # The class that is assumed may have yet to occur.
        usual = (
            np.array(ABSENT if subject is None else False) if assumed is None else sides[assumed]
        )
        if rule.measure is EXACT_MATCH and task.name == "multiclass":
            bears = (decisions == labels) | (decisions == usual)
        decisions, labels = decisions != usual, labels != usual
        bears &= labels
    groups = groups_of(decisions, labels, assumes=assumes)
    found: dict[int, set[int]] = {}
    for (decision, label), group in zip(np.array(pairs)[bears], groups[bears], strict=True):
        found.setdefault(int(group), set()).add(delays.kind_of(names[decision], names[label]))
    return {group: sorted(kinds) for group, kinds in found.items()}


def _telling_places(
    names: Sequence[Hashable], subject: str | None, assumed: int | None
) -> list[int]:
    """Return a few classes that stand for many, whose delays go only by right and wrong."""
    own = [place for place, name in enumerate(names) if str(name) == subject or place == assumed]
    return sorted({0, 1, 2, *own})


def _bear_on(rule: AlertRule, decisions: Bools, labels: Bools, *, is_assuming: bool) -> Bools:
    """Say which binary outcomes count for a rule, or would with the label that is assumed."""
    assert rule.measure.shares is not None
    scores, bears = 0.25 + decisions / 2, np.zeros(len(labels), np.bool_)
    for truths in (labels, ~labels)[: 1 + is_assuming]:
        bears |= rule.measure.shares(Samples(Batch(truths, scores, decisions, None), None))[1] > 0
    return bears
