"""Where a metric is worst, or what accounts for its change."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, cast

from streameval.reports.sections.base import Section
from streameval.reports.tables import Data, Table, TextBlock, number, percentage


class Cause(TypedDict):
    """Some rows, and the metric among them. Without a time, `before` is that of the other rows.

    `n` counts their outcomes after. `share` is None unless the whole has got worse.
    """

    where: list[str]
    kind: Literal["worse", "more"]
    n: int
    before: float | None
    after: float | None
    share: float | None
    p_value: float


@dataclass
class ExplanationSection(Section):
    """The causes, most certain first.

    Attributes
    ----------
    change
        Whether the whole clearly got worse or better at `since`.
    sampled, estimated_from
        Whether the figures are from a sample of the rows, and "labels" if some are still to come.
    reason
        Why nothing can be said, if so.
    """

    metric: str
    since: str | None
    before: float = math.nan
    after: float = math.nan
    causes: list[Cause] = field(default_factory=list)
    change: Literal["worse", "better", "none"] | None = None
    sampled: bool = False
    estimated_from: str | None = None
    reason: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        """What was found, in a sentence or two."""
        if self.reason:
            return f"{self.metric} cannot be explained: {self.reason}."
        if self.since is None:
            found = "It is worst in these rows." if self.causes else "No rows stand out."
            return f"{self.metric} is {number(self.after)}. {found}"
        if self.causes:
            found = "These rows stand out."
        elif self.change == "none":
            found = "There is no clear change, overall or in any rows."
        elif self.change == "better":
            found = "No rows got clearly worse."
        else:
            found = "The change is spread evenly: no rows stand out."
        values = f"{number(self.before)} before {self.since}, and {number(self.after)} since"
        return f"{self.metric} was {values}. {found}"

    def to_dict(self) -> Data:
        fields = {name: value for name, value in vars(self).items() if value or name in _ALWAYS}
        return {"explanation": fields | {"causes": plain_causes(self.causes), "text": self.verdict}}

    def blocks(self) -> Iterator[TextBlock]:
        yield [f"Explanation: {self.verdict}"]
        if self.causes:
            yield causes_table(self.causes, has_before=self.since is not None)
        if remarks := self.remarks():
            yield remarks

    def remarks(self) -> list[str]:
        """Return the notes, and what the figures rest on."""
        notes = list(self.notes)
        if self.estimated_from:
            notes.append("These figures are estimates of what they will be once all labels are in.")
        if self.sampled:
            notes.append("These figures are estimated from a sample of the rows.")
        return notes


_ALWAYS = ("since", "before", "after", "causes")


def plain_causes(causes: Sequence[Cause]) -> list[Data]:
    """Return them in JSON's types, with None for NaN."""
    return [
        {key: None if value != value else value for key, value in cause.items()} for cause in causes
    ]


def cause_sentence(cause: Data) -> str:
    """Say what a cause in JSON's types is.

    >>> cause_sentence({"where": ["os=ios", "age>3"], "kind": "worse", "before": 0.9, "after": 0.4})
    'os=ios and age>3 is at 0.4000 against 0.9000'
    """
    where = " and ".join(cause["where"])
    if cause["kind"] == "more":
        return f"{where} has become more common, at {number(cause['after'])}"
    return f"{where} is at {number(cause['after'])} against {number(cause['before'])}"


def causes_table(causes: Sequence[Cause], *, has_before: bool) -> Table:
    rows = [
        [
            " and ".join(cause["where"]),
            cause["kind"],
            f"{cause['n']:,}",
            *(number(cast(Any, cause[side])) for side in ("before", "after")),
            "" if cause["share"] is None else percentage(cause["share"]),
            f"{cause['p_value']:.1g}",
        ]
        for cause in causes
    ]
    sides = ["before", "after"] if has_before else ["others", "these"]
    return Table(["where", "kind", "n", *sides, "share", "p-value"], rows, "<<>>>>>")
