"""Search for the conditions that account for errors, or for a rise in them.

1. Every single condition is scored, and the best few are each extended by a second one.
2. A pair wins only if it gains more over the best single condition than the search could by chance,
   and the other rows of each of its conditions are fine.
3. The winner is a cause if it is still significant after Bonferroni's correction.
4. If its rows got worse, it gives way to any similar conditions that fit the fault better.
5. Its rows are set aside, and the search runs again. So what it accounts for is not named too.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from streameval.accumulators.bins import Bools, Floats, Ints
from streameval.pipeline.causes.refining import rivals_gain
from streameval.pipeline.causes.slices import (
    AFTER,
    PROMISING,
    Cases,
    Slices,
    rise_evidence,
    sum_over,
)
from streameval.pipeline.features.conditions import FEWEST_ROWS, Cuts

LEVEL = 0.02
"""The chance of naming a cause where there is none is below this."""

CLEAR = 6.6
"""The evidence of a single test that is clear, with a chance of 1 in 200."""

_MOST_CAUSES, _SEEDS = 5, 6
_LEAST_SHARE, _LEAST_SHARE_OF_MIX = 0.05, 0.1
_NEGLIGIBLE, _RIVALS_PART, _ROUNDING = 0.05, 1 / 3, 1e-6
_LARGEST_PART = 0.75  # of the outcomes, where they are set against the other rows


class FoundCause(NamedTuple):
    """`rows` meet its conditions, and `others` neither those nor an earlier cause's."""

    where: list[str]
    kind: Literal["worse", "more"]
    rows: Bools
    others: Bools
    share: float | None
    p_value: float


class _Candidate(NamedTuple):
    evidence: float
    conditions: tuple[int, ...]


class CauseSearch:
    """For causes of a rise from before to after, or without `has_before` of errors at all."""

    def __init__(self, cases: Cases, cuts: Sequence[Cuts], *, has_before: bool) -> None:
        self._cases, self._cuts, self._has_before = cases, cuts, has_before
        self._conditions = [(each, place) for each in cuts for place in range(len(each.texts))]
        self._owners = np.repeat(np.arange(len(cuts)), [len(each.texts) for each in cuts])
        # Where a value and a range select the same rows, rounding must not decide for the range.
        self._preference = np.array([1 - 1e-9 * each.is_range for each in cuts])[self._owners]
        # Each column's values, and its ranges, are as likely to hold the cause as any other's.
        self._costs = np.log([len(cuts) * len(each.texts) for each in cuts])[self._owners]
        self._scored: dict[int | None, Floats] = {}
        self._is_open = np.ones(len(self._conditions), np.bool_)
        self._left = np.ones(len(cases.is_after), np.bool_)
        before, after = cases.rates(self._left)
        self._whole = float((after.rate - before.rate if has_before else after.rate)[0])
        self._is_rise_clear = not has_before or rise_evidence(cases, self._left) > CLEAR
        self._is_rise_left = self._is_rise_clear

    def causes(self) -> Iterator[FoundCause]:
        """Yield them in order of their evidence."""
        for _ in range(_MOST_CAUSES if self._conditions else 0):
            best, p_value = self._best()
            if p_value >= LEVEL:
                return
            found = self._describe(best, p_value)
            if self._has_before and found.kind == "worse":
                found = self._describe(best := self._refined(best), p_value)
            yield found
            self._left &= ~found.rows
            self._scored = {}
            self._is_rise_left = self._has_before and rise_evidence(self._cases, self._left) > CLEAR
            if len(best.conditions) == 1 and self._conditions[best.conditions[0]][0].is_range:
                # A gradual effect would otherwise be named again at each lower limit.
                self._is_open &= self._owners != self._owners[best.conditions[0]]

    def _best(self) -> tuple[_Candidate, float]:
        """Return the best condition or pair, and its p-value. The two kinds share the level."""
        count, scores = len(self._conditions), self._scores()
        single = _Candidate(float(scores.max()), (int(scores.argmax()),))
        pair = max(map(self._extended, self._seeds(scores)), default=_Candidate(0, ()))
        if pair.evidence > single.evidence:  # the first condition was chosen without the second
            pair = max(pair, self._extended(pair.conditions[1]), key=lambda each: each.evidence)
        alone, paired = 2 * count * _tail(single.evidence), count**2 * _tail(pair.evidence)
        gain = pair.evidence - single.evidence
        if paired >= LEVEL or (alone < LEVEL and gain < 2 * math.log(count)):
            return single, alone
        for number in sorted(pair.conditions, key=lambda each: -scores[each]):
            if not self._is_all(pair, wider := _Candidate(float(scores[number]), (number,))):
                return wider, min(paired, 2 * count * _tail(wider.evidence))
        return pair, paired

    def _is_all(self, pair: _Candidate, single: _Candidate) -> bool:
        """Whether the other rows of one of a pair's conditions are fine, or nearly so.

        Otherwise the pair is only where the fault is easiest to see.
        """
        inner, outer = (self._rows(each) & self._left for each in (pair, single))
        others = self._cases.rates(self._left & ~inner & ~outer)
        own, rest = (Slices(*self._cases.rates(rows), *others) for rows in (inner, outer & ~inner))
        if rest.inside_after.size < _NEGLIGIBLE * own.inside_after.size and single.evidence > CLEAR:
            return False  # the other condition only tells the time, as a new version does
        if self._evidence(rest)[0] / self._cases.dispersion < CLEAR:
            return True
        return bool(
            self._part(rest) / rest.mix_after.rate < self._part(own) / own.mix_after.rate / 3
        )

    def _refined(self, best: _Candidate) -> _Candidate:
        """Return the likeliest of the conditions that differ from these in one, or are fewer.

        A rival needs a good part of their evidence. The fewer its like, the likelier it is.
        """
        own = self._rows(best) & self._left
        inside, outside = (np.stack(self._cases.rates(r), 1) for r in (own, self._left & ~own))
        firsts: list[tuple[int, ...]] = [()]
        if len(best.conditions) == 2:
            firsts += [(number,) for number in best.conditions]
        found, most = best, _ROUNDING - self._costs[list(best.conditions)].sum()
        for first in firsts:
            scores = self._scores(*first)
            if not len(rivals := np.flatnonzero(scores > _RIVALS_PART * best.evidence)):
                continue
            rows = self._left & self._rows(_Candidate(0, first))
            shared, added = (
                self._sums(np.flatnonzero(rows & side), self._cuts)[0][:-1, :, rivals]
                for side in (own, ~own)
            )
            gains = rivals_gain(shared, inside - shared, added, outside) / self._cases.dispersion
            gains -= self._costs[rivals] + self._costs[list(first)].sum()
            if gains.max() > most:
                most, rival = gains.max(), int(rivals[gains.argmax()])
                found = _Candidate(float(scores[rival]), (*first, rival))
        return found

    def _rows(self, candidate: _Candidate) -> Bools:
        conditions = (self._conditions[number] for number in candidate.conditions)
        rows: Bools = np.logical_and.reduce([cuts.rows(place) for cuts, place in conditions])
        return rows

    def _part(self, slices: Slices) -> Floats:
        return slices.rise() if self._has_before else slices.excess()

    def _seeds(self, scores: Floats) -> list[int]:
        """Return the best conditions, but only one limit of a column in each direction."""
        seeds: dict[object, int] = {}
        for number in np.argsort(-scores, kind="stable").tolist():
            if len(seeds) == _SEEDS or scores[number] <= PROMISING:
                break
            cuts, place = self._conditions[number]
            seeds.setdefault(
                (cuts.column, cuts.firsts[place] > 0) if cuts.is_range else number, number
            )
        return list(seeds.values())

    def _extended(self, first: int) -> _Candidate:
        scores = self._scores(first)
        return _Candidate(float(scores.max()), (first, int(scores.argmax())))

    def _scores(self, first: int | None = None) -> Floats:
        """Return the evidence of each condition, together with the `first` if there is one."""
        if first in self._scored:
            return self._scored[first]
        chosen, known = self._left, self._left
        if first is not None:
            cuts, place = self._conditions[first]
            chosen, known = chosen & cuts.rows(place), known & cuts.known
        inside, outside = self._sums(np.flatnonzero(chosen), self._cuts)
        rest = np.flatnonzero(known & ~chosen)
        outside += self._sums_of_rest(rest)
        is_open = self._is_open & (np.minimum(inside[-1, AFTER], outside[-1, AFTER]) >= FEWEST_ROWS)
        scores = np.zeros(len(is_open))
        scores[is_open] = self._evidence(Slices.of_sums(inside[:-1], outside[:-1]).at(is_open))
        scores *= self._preference / self._cases.dispersion
        self._scored[first] = scores
        return scores

    def _sums(self, rows: Ints, cuts: Sequence[Cuts]) -> tuple[Floats, Floats]:
        """Sum some rows inside and outside each condition. After the rates comes their number."""
        fields, is_after = [*self._cases.sums.take(rows, 1), None], self._cases.is_after[rows]
        found = []
        for each in cuts:
            bins = each.bins.take(rows) + is_after * each.size
            by_bin = np.array([np.bincount(bins, field, 2 * each.size) for field in fields], float)
            found.append(each.sums(by_bin.reshape(len(fields), 2, -1)))
        inside, outside = (np.concatenate(parts, -1) for parts in zip(*found, strict=True))
        return inside, outside

    def _sums_of_rest(self, rows: Ints) -> Floats:
        """Sum some rows for each condition, as far as its column is known in them."""
        fields = np.vstack([self._cases.sums.take(rows, 1), np.ones(len(rows))])
        is_after = self._cases.is_after[rows]

        def by_side(known: Bools | bool) -> Floats:
            return np.stack([sum_over(fields, side & known) for side in (~is_after, is_after)], 1)

        whole = by_side(True)
        sums = [whole if each.known.all() else by_side(each.known[rows]) for each in self._cuts]
        return np.stack(sums, -1)[..., self._owners]

    def _evidence(self, slices: Slices) -> Floats:
        if not self._has_before:
            is_large = slices.excess() >= _LEAST_SHARE * self._whole
            return slices.are_harder() * (is_large & (slices.mix_after.rate <= _LARGEST_PART))
        rise, whole = slices.rise(), max(self._whole, 0)
        found = np.zeros(len(rise))
        chosen = rise > _LEAST_SHARE * whole
        found[chosen] = slices.at(chosen).are_worse()
        if self._is_rise_clear and self._is_rise_left:
            part = slices.at(chosen := rise > _LEAST_SHARE_OF_MIX * whole)
            more = np.minimum(part.are_commoner(), part.are_harder())
            found[chosen] = np.maximum(found[chosen], more)
        return found

    def _describe(self, best: _Candidate, p_value: float) -> FoundCause:
        conditions = [self._conditions[number] for number in sorted(best.conditions)]
        rows = self._rows(best)
        others = np.all([self._left, ~rows, *(cuts.known for cuts, _ in conditions)], 0)
        slices = Slices(*self._cases.rates(rows & self._left), *self._cases.rates(others))
        where = [cuts.texts[place] for cuts, place in conditions]
        part = float(self._part(slices)[0])
        part *= float(slices.after.size[0] / self._cases.rates(rows | ~rows)[1].size[0])
        share = min(part / self._whole, 1.0) if self._whole > 0 else None
        worse = slices.are_worse()[0] / self._cases.dispersion if self._has_before else math.inf
        is_mix = worse < best.evidence * 0.999 and (
            worse < CLEAR or slices.rise_by_mix()[0] > slices.rise()[0] / 2
        )
        return FoundCause(where, "more" if is_mix else "worse", rows, others, share, p_value)


def _tail(evidence: float) -> float:
    """Return the chance of so much evidence in one direction. It stops short of underflow."""
    return max(math.erfc(math.sqrt(evidence / 2)) / 2, 1e-300)
