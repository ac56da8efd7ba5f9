"""Segments as the labels of Prometheus and Alertmanager."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

# A segment column must not take a label of the monitor's series, or one that Prometheus sets.
_RESERVED = ("cell", "metric", "overflow", "rule", "state", "window")
_RESERVED_BY_PROMETHEUS = ("alertname", "alertstate", "instance", "job", "le", "quantile")

Labels = dict[str, str]


def label_names(columns: Iterable[str]) -> dict[str, str]:
    """A different, valid and unreserved label name for each segment column.

    >>> list(label_names(["user.os", "user_os", "job", "2fa"]).values())
    ['user_os', 'segment_user_os', 'segment_job', 'segment_2fa']
    """
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"\W", "_", column, flags=re.ASCII)
        taken = (*_RESERVED, *_RESERVED_BY_PROMETHEUS, *names.values())
        while not name[:1].isalpha() or name in taken:
            name = f"segment_{name}"
        names[column] = name
    return names


def segment_labels(place: Mapping[str, Any], names: Mapping[str, str]) -> Labels:
    """To Prometheus, a blank value is the same as no label."""
    values = (place["segment"] or {}).items()
    labels = {names[column]: label_value(value) for column, value in values if value is not None}
    return labels | {"overflow": "true"} if place.get("overflow") else labels


def of_model(labels: Mapping[str, str], name: str) -> Labels:
    """A segment column called `model` gives way, as one with any other reserved name does."""
    spare = "segment_model"
    while spare in labels:
        spare = f"segment_{spare}"
    return {spare if k == "model" else k: value for k, value in labels.items()} | {"model": name}


def label_value(value: object) -> str:
    """Half a surrogate pair has no UTF-8, and would fail the whole scrape."""
    return str(value).encode(errors="backslashreplace").decode()
