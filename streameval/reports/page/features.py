"""The sections on features: the causes that were found in them, and how far each has moved."""

import math
import re
from datetime import tzinfo

from streameval.reports.page.cells import clock_text
from streameval.reports.plots.chart import metric_title
from streameval.reports.sections.explanation import Cause, ExplanationSection
from streameval.reports.sections.features import FeatureDrift, FeaturesSection
from streameval.reports.tables import Data, number, percentage
from streameval.reports.text import printable

_BLANK = re.compile(r"\A([^=]+|'(?:[^']|'')+')=\Z")
_MOST_NAMED = 8  # of the features that have no PSI for one reason


def explanation_section(explanation: ExplanationSection, zone: tzinfo) -> Data:
    metric, _, subject = explanation.metric.partition(" for ")
    name, note = f"{metric_title(metric)}{subject and ' of '}{subject}", explanation.verdict
    has_before = explanation.since is not None
    if explanation.since is not None:
        note = note.replace(explanation.since, clock_text(explanation.since, zone))
    note = " ".join([name + note.removeprefix(explanation.metric), *explanation.remarks()])
    sides = ["Before", "After"] if has_before else ["Other rows", "These rows"]
    return {
        "id": "explanation",
        "kind": "explanation",
        "title": printable(f"{name}: {'what has changed' if has_before else 'where it is worst'}"),
        "note": printable(note),
        "header": ["Rows", "Outcomes", *sides, "Share of the change" if has_before else "Share"],
        "rows": [_cause_row(cause, has_before=has_before) for cause in explanation.causes],
    }


def features_section(features: FeaturesSection, scope: str = "") -> Data:
    """`scope` says which predictions are compared, unless they are the report's own."""
    ranked = features.ranked
    moved = sum(each.psi_at_least > 0 for _, each in ranked)
    sentences = list(features.remarks(len(ranked), _MOST_NAMED))
    if ranked:
        count = f"{moved:,} of {len(ranked):,}" if moved else "None"
        verb = "have" if moved > 1 else "has"
        compared = f"{scope or 'Compared'} with {features.basis}"
        sentences.insert(0, f"{compared}. {count} {verb} moved beyond chance.")
    return {
        "id": "features",
        "kind": "features",
        "title": "Drift of features",
        "note": printable(" ".join(sentences)),
        "moved": moved,
        "rows": [_feature_row(name, drift) for name, drift in ranked],
    }


def _spelled(where: list[str]) -> str:
    """Say a blank in words, since a bare "=" looks like a fault of the page."""
    words = (_BLANK.sub(r"\1 is blank", text) for text in where)
    return printable(" and ".join(words))


def _cause_row(cause: Cause, *, has_before: bool) -> Data:
    kind = "got worse" if has_before else "worse than the rest"
    if cause["kind"] == "more":
        kind = "hard, and more common now"
    values = (cause["before"], cause["after"])
    return {
        "where": (_spelled(cause["where"]), f"{kind}; p = {cause['p_value']:.1g}"),
        "cells": [
            f"{cause['n']:,}",
            *(number(math.nan if value is None else value) for value in values),
            "" if cause["share"] is None else percentage(cause["share"]),
        ],
    }


def _feature_row(name: str, drift: FeatureDrift) -> Data:
    psi, moved = [f"{drift.psi:.4f}", "within chance"], ["", ""]
    if drift.psi_at_least > 0:
        psi[1] = f"at least {drift.psi_at_least:.4f}"
    if most := drift.moved:
        shares = f"from {percentage(most['before'])} to {percentage(most['after'])} of the rows"
        moved = [_spelled(most["where"]), shares]
    marks = drift.psi, drift.psi_at_least, drift.psi
    return {"name": printable(name), "psi": psi, "marks": marks, "moved": moved}
