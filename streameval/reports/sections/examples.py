"""The worst mistakes."""

from collections.abc import Iterator
from dataclasses import dataclass

from streameval.reports.sections.base import Section
from streameval.reports.sections.places import SegmentSection
from streameval.reports.tables import Data, Table, number

_TITLES = {"fp": "worst false positives", "fn": "worst false negatives"}


@dataclass
class ExamplesSection(Section):
    """Under "fp" and "fn": the examples as JSON has them, and whether each list is surely exact."""

    examples: dict[str, list[Data]]
    examples_exact: dict[str, bool]

    def blocks(self) -> Iterator[Table]:
        for kind, title in _TITLES.items():
            if not (examples := self.examples[kind]):
                continue
            named = ("label", "prediction") if "label" in examples[0] else ("class",)
            keys = [
                key
                for key in ("time", "score", "segment", *named)
                if any(example.get(key) is not None for example in examples)
            ]
            rows = [[e["id"] or "-", *(_detail(e, key) for key in keys)] for e in examples]
            yield Table([title, *keys], rows, "<" + "".join("<>"[key == "score"] for key in keys))


def _detail(example: Data, key: str) -> str:
    if example[key] is None:
        return "-"
    if key == "segment":
        return SegmentSection.of(example).name
    return number(example[key]) if key == "score" else str(example[key])
