"""What a report says of a cell's worst mistakes."""

from streameval.accumulators.examples import MISTAKES, Example, ExampleState
from streameval.errors import option
from streameval.reports.report import Report, iso_time
from streameval.reports.sections.examples import ExamplesSection

_NOUNS = {"fp": "false positives", "fn": "false negatives"}


def describe_examples(report: Report, state: ExampleState) -> None:
    unseen = report.n - state.n
    shown, exact = {}, {}
    for kind, worst in zip(MISTAKES, state.lists, strict=True):
        shown[kind] = [_example_row(example, kind) for example in worst.examples[: state.size]]
        exact[kind] = not unseen and worst.sure_of(state.size)
        if not worst.sure_of(state.size):
            report.notes.append(
                f"The examples of {_NOUNS[kind]} may lack some of the worst: corrections, or a "
                f"larger {option('examples')}, have used up the reserve."
            )
    if unseen:
        report.notes.append(
            f"The examples leave out {unseen:,} of the samples, labelled before they were kept."
        )
    report.examples = ExamplesSection(shown, exact)


def _example_row(example: Example, kind: str) -> dict[str, object]:
    fields = {"id": example.id or None, "time": iso_time(example.time), "score": example.score}
    classes: dict[str, object] = {}
    if example.classes:
        classes["class"] = example.classes[-1 if kind == "fp" else 0]
    if len(example.classes) == 2:
        classes["label"], classes["prediction"] = example.classes
    return fields | example.segment | classes
