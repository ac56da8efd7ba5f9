"""How far each feature has moved, which needs no labels."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from streameval.accumulators.features import ALL_FEATURES
from streameval.errors import quoted
from streameval.metrics.table import LOWER
from streameval.reports.sections.base import Figure, FigureKind, Section
from streameval.reports.tables import Data, Table, TextBlock, number, percentage

Basis = Literal["reference", "before", "first"]

_BASES = {
    "reference": "the reference",
    "before": "the time before",
    "first": "the first predictions",
}
_KEY = re.compile(r"""psi\((?P<quote>["']?)(?P<column>.+)(?P=quote)\)""")
_KIND = FigureKind("no feature has a PSI", LOWER, needs_labels=False)
_MOST_SHOWN = 20


def column_of(key: str) -> str | None:
    """Return the column that a figure is the PSI of, if it is one.

    >>> column_of("psi(amount)"), column_of("psi('zip code')"), column_of("psi")
    ('amount', 'zip code', None)
    """
    parts = _KEY.fullmatch(key)
    return parts["column"] if parts else None


class Moved(TypedDict):
    """The rows whose share has changed most, and that share."""

    where: list[str]
    before: float
    after: float


def moved_sentence(moved: Moved) -> str:
    """Say what has moved.

    >>> moved_sentence({"where": ["tenure="], "before": 0.01, "after": 0.15})
    'tenure= went from 1.0% to 15.0%'
    """
    shares = f"from {percentage(moved['before'])} to {percentage(moved['after'])}"
    return f"{' and '.join(moved['where'])} went {shares}"


@dataclass
class FeatureDrift:
    """`psi_at_least` is the part of the PSI that chance cannot account for."""

    against: Basis | None
    psi: float = math.nan
    psi_at_least: float = math.nan
    moved: Moved | None = None
    reason: str | None = None  # why there is no PSI


@dataclass
class FeaturesSection(Section):
    """`named` are those that were asked for by name, all of which psi(*) needs."""

    features: dict[str, FeatureDrift]
    named: Sequence[str] = ()

    @classmethod
    def kind_of(cls, key: str) -> FigureKind | None:
        return None if column_of(key) is None else _KIND

    @property
    def ranked(self) -> list[tuple[str, FeatureDrift]]:
        """Those that have a PSI, with the clearest move first."""
        known = (each for each in self.features.items() if not each[1].reason)
        return sorted(known, key=lambda each: (-each[1].psi_at_least, -each[1].psi))

    @property
    def basis(self) -> str:
        """What they are compared with, in words."""
        used = {each.against for each in self.features.values()}
        return " or else ".join(words for basis, words in _BASES.items() if basis in used)

    def named_by(self, key: str) -> FeatureDrift:
        """Look up a key such as psi(amount). That of psi(*) has the greatest of each figure."""
        if (column := str(column_of(key))) != ALL_FEATURES:
            unknown = FeatureDrift(None, reason=f"there is no feature {quoted(column)}")
            return self.features.get(column, unknown)
        for name in self.named:
            if reason := self.features[name].reason:
                return FeatureDrift(None, reason=f"for {quoted(name)}, {reason}")
        if not (ranked := self.ranked):
            return next(iter(self.features.values()))
        most = max(each.psi for _, each in ranked)
        return FeatureDrift(None, most, ranked[0][1].psi_at_least, ranked[0][1].moved)

    def figure(self, key: str) -> Figure:
        drift = self.named_by(key)
        return Figure(drift.psi, reason=drift.reason)

    def to_dict(self) -> Data:
        def plain(drift: FeatureDrift) -> Data:
            fields = {"psi": drift.psi} | vars(drift)
            return {key: value for key, value in fields.items() if value or key != "reason"}

        return {"features": {name: plain(drift) for name, drift in self.features.items()}}

    def csv_columns(self) -> Data:
        return {f"features.{name}.psi": drift.psi for name, drift in self.features.items()}

    def summary_lines(self) -> Iterator[str]:
        return iter(())

    def blocks(self) -> Iterator[TextBlock]:
        ranked = self.ranked
        if ranked:
            yield [f"Features, against {self.basis}:"]
            rows = [
                [name, number(each.psi), number(each.psi_at_least), _moved_cell(each)]
                for name, each in ranked[:_MOST_SHOWN]
            ]
            yield Table(["feature", "psi", "at least", "moved most"], rows, "<>><")
        if notes := list(self.remarks(_MOST_SHOWN, _MOST_SHOWN)):
            yield notes

    def remarks(self, shown: int, named: int) -> Iterator[str]:
        """Yield a sentence on those that a table leaves out, with so many `named` at most."""
        if (rest := len(self.ranked) - shown) > 0:
            yield f"Another {rest:,} have moved less."
        by_reason: dict[str, list[str]] = {}
        for name, each in self.features.items():
            if each.reason:
                by_reason.setdefault(each.reason, []).append(name)
        for reason, names in by_reason.items():
            more = f" and {len(names) - named:,} more" if len(names) > named else ""
            yield f"No PSI for {', '.join(names[:named])}{more}: {reason}."


def _moved_cell(drift: FeatureDrift) -> str:
    return moved_sentence(drift.moved) if drift.moved else ""
