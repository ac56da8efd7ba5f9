"""Gauges and counters as the text of a scrape.

The text is that of `prometheus_client`, whose check of every name in every series would take
longer than working out the metrics. The names here are valid already.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.utils import floatToGoString

_OPENMETRICS = "application/openmetrics-text"
_IN_HELP = str.maketrans({"\\": r"\\", "\n": r"\n"})
_IN_QUOTES = _IN_HELP | str.maketrans({'"': r"\""})


def exposition(families: Iterable[Metric], accept: str) -> tuple[str, str]:
    """The text and its media type, for a request with this Accept header."""
    if choose_encoder(accept)[1].startswith(_OPENMETRICS):
        text = "".join(_lines(families, is_openmetrics=True))
        return f"{text}# EOF\n", f"{_OPENMETRICS}; version=1.0.0; charset=utf-8"
    text = "".join(_lines(families, is_openmetrics=False))
    return text, "text/plain; version=0.0.4; charset=utf-8"


def _lines(families: Iterable[Metric], *, is_openmetrics: bool) -> Iterator[str]:
    @cache
    def pair(label: tuple[str, str]) -> str:
        return f'{label[0]}="{label[1].translate(_IN_QUOTES)}"'

    for family in families:
        name = family.name + ("_total" if family.type == "counter" and not is_openmetrics else "")
        text = family.documentation.translate(_IN_QUOTES if is_openmetrics else _IN_HELP)
        yield f"# HELP {name} {text}\n# TYPE {name} {family.type}\n"
        for sample in family.samples:
            labels = ",".join(map(pair, sorted(sample.labels.items())))
            value = floatToGoString(sample.value)  # type: ignore[no-untyped-call]
            yield f"{sample.name}{{{labels}}} {value}\n" if labels else f"{sample.name} {value}\n"
