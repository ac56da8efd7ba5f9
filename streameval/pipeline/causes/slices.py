"""The rates of errors inside and outside some rows, and the evidence that those stand out.

Rows are *worse* if their errors rose, and by more than those of the other rows. That must hold
both for the share of right outcomes that was lost and for the odds of an error, since an even
change may be even on either scale. There are *more* of them if they are harder than the rest,
and their share of the outcomes has grown.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streameval.accumulators.bins import Bools, Floats
from streameval.metrics.rate_tests import Rates, evidence, log_odds, log_rights

PROMISING = 2.0  # evidence, short of which a condition gets no further tests
_LEEWAY = 2  # the test on the odds is noisy where errors are few, so it needs half the evidence
BEFORE, AFTER = range(2)


class Cases(NamedTuple):
    """The rows to search. `sums` has the four fields of `Rates` for each."""

    sums: Floats
    is_after: Bools
    dispersion: float = 1.0  # by which outcomes vary more than independent rights and wrongs

    def rates(self, rows: Bools) -> tuple[Rates, Rates]:
        """Return those of some rows before, and after."""
        before, after = (
            sum_over(self.sums, rows & side) for side in (~self.is_after, self.is_after)
        )
        return Rates(*before.clip(0)[:, None]), Rates(*after.clip(0)[:, None])


@dataclass(frozen=True)
class Slices:
    """The rates inside and outside of some conditions."""

    inside_before: Rates
    inside_after: Rates
    outside_before: Rates
    outside_after: Rates

    @classmethod
    def of_sums(cls, inside: Floats, outside: Floats) -> Self:
        """The axes are the fields of `Rates`, before and after, and the conditions."""
        parts = (each[:, side].clip(0) for each in (inside, outside) for side in (BEFORE, AFTER))
        return cls(*(Rates(*part) for part in parts))

    def at(self, chosen: Bools) -> Self:
        return type(self)(*(each.at(chosen) for each in vars(self).values()))

    @property
    def before(self) -> Rates:
        return Rates(*np.add(self.inside_before, self.outside_before))

    @property
    def after(self) -> Rates:
        return Rates(*np.add(self.inside_after, self.outside_after))

    @property
    def mix_before(self) -> Rates:
        return self.inside_before.against(self.outside_before)

    @property
    def mix_after(self) -> Rates:
        return self.inside_after.against(self.outside_after)

    def excess(self) -> Floats:
        """Return by how much the rate after would be lower without the rows inside."""
        return self.after.rate - self.outside_after.rate

    def rise(self) -> Floats:
        """Return by how much less the rate would have risen without them."""
        return self.excess() - (self.before.rate - self.outside_before.rate)

    def rise_by_mix(self) -> Floats:
        """Return the part of that which is due to their share."""
        gap = self.inside_before.rate - self.outside_before.rate
        return gap * (self.mix_after.rate - self.mix_before.rate)

    def are_harder(self) -> Floats:
        return evidence([self.inside_after, self.outside_after], [self.after] * 2, [1, -1])

    def are_commoner(self) -> Floats:
        mixes = self.mix_after, self.mix_before
        wholes = [self.after.against(self.after), self.before.against(self.before)]
        return evidence(mixes, wholes, [1, -1])

    def are_worse(self) -> Floats:
        found = evidence(
            [self.inside_after, self.inside_before], [self.after, self.before], [1, -1]
        )
        for scale, leeway in ((log_rights, 1), (log_odds, _LEEWAY)):
            part = self.at(promising := found > PROMISING)
            groups = part.inside_after, part.inside_before, part.outside_after, part.outside_before
            beyond = evidence(groups, [part.after, part.before] * 2, [1, -1, -1, 1], scale)
            found[promising] = np.minimum(found[promising], leeway * beyond)
        return found


def sum_over(values: Floats, rows: Bools) -> Floats:
    """Sum the last axis over some rows. A product of matrices would wake BLAS's threads to spin."""
    sums: Floats = np.einsum("...i,i", values, rows.astype(np.float64))
    return sums


def rise_evidence(cases: Cases, rows: Bools, sign: int = 1) -> float:
    """Return the evidence that some rows' errors rose, or with a `sign` of -1 that they fell."""
    sides = cases.rates(rows)
    return float(evidence(sides, sides, [-sign, sign])[0]) / cases.dispersion
