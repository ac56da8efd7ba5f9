"""A report as one dict of numbers, for experiment trackers and scikit-learn's scorers.

MLflow keeps a key as the path of a file, so keys are short, and safe as paths on any system.
"""

import hashlib
import math
import re
from collections.abc import Hashable, Iterator

from streameval.accumulators.canonical import canonical_text
from streameval.reports.contents import Contents, figure_kind, sections_of, segment_of
from streameval.reports.picking import Picks, names_in, segment_values, segments_named
from streameval.reports.rows import measured
from streameval.reports.sections.base import with_intervals

_PLAIN = re.compile(r"(?!.*--)-?\w(?:[\w. -]{0,48}\w)?")
_LONGEST_PLACE = 120  # of the 250 characters that MLflow allows a key
_BLANK = "-"


def flat(report: Contents, classes: Picks, segments: Picks) -> dict[str, float]:
    numbers = _numbers(report)
    for name, part in _classes(report, classes):
        own = _numbers(part) if part else _absent(_numbers(_any_class(report)))
        numbers |= _under(f"class/{_step(name)}", own)
    for place, part in _segments(report, segments):
        like = part or (report.segments or [report])[0]
        own = flat(like, classes, False)
        numbers |= _under(place, own if part else _absent(own))
    for span, window in (report.windows or {}).items():
        numbers |= _under(f"window/{_step(span)}", flat(window, classes, segments))
    return numbers


def _numbers(part: Contents) -> dict[str, float]:
    """Leave out what only some data gives rise to, such as a design effect."""
    found = {"n": part.n} | measured(part)
    for section in sections_of(part):
        for key in section.figure_keys():
            value, interval, _ = part.figure(key)
            kind = figure_kind(key)
            found |= with_intervals({key: value}, {key: interval} if kind and kind.metric else {})
    for section in filter(None, (part.comparison, part.chosen)):
        found |= section.csv_columns()
    return {
        _without_brackets(key): float(value) if _is_defined(value) else math.nan
        for key, value in found.items()
        if not isinstance(value, str)
    }


def _is_defined(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _classes(report: Contents, picks: Picks) -> list[tuple[Hashable, Contents | None]]:
    parts = report.classes or {}
    if isinstance(picks, bool):
        return list(parts.items()) if picks else []
    by_text = {canonical_text(name): part for name, part in parts.items()}
    return [
        (name, parts.get(name) or by_text.get(canonical_text(name))) for name in names_in(picks)
    ]


def _any_class(report: Contents) -> Contents:
    return next(iter((report.classes or {}).values()), report)


def _segments(report: Contents, picks: Picks) -> Iterator[tuple[str, Contents | None]]:
    if picks is True:
        for part in report.segments or ():
            segment = segment_of(part)
            yield "overflow" if segment.overflow else _place(segment.values), part
    elif picks is not False:
        named = segment_values(report, picks)
        yield from zip(map(_place, named), segments_named(report, named), strict=True)


def _place(values: dict[str, Hashable]) -> str:
    steps = (f"{_step(by)}/{_BLANK if v is None else _step(v)}" for by, v in values.items())
    place = "/".join(steps)
    return f"segment/{place if len(place) <= _LONGEST_PLACE else _digested(place)}"


def _step(name: Hashable) -> str:
    """Spell a user's name as one step of a path. It depends on no other name, and equals none.

    >>> _step("São Paulo"), _step(-1), _step("a/b"), _step("a:b")
    ('São Paulo', '-1', 'a_b--c14cddc033', 'a_b--6783a31eab')
    """
    return text if _PLAIN.fullmatch(text := str(name)) else _digested(text)


def _digested(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:10]
    words = "_".join(re.findall(r"\w+", text))
    return f"{words[:36]}--{digest}"


def _without_brackets(key: str) -> str:
    """
    >>> _without_brackets("fbeta(0.5)_macro.low")
    'fbeta_0.5_macro.low'
    """
    return re.sub(r"\.?\)|\+", "", key).replace("(", "_") if "(" in key else key


def _under(place: str, numbers: dict[str, float]) -> dict[str, float]:
    return {f"{place}/{key}": value for key, value in numbers.items()}


def _absent(numbers: dict[str, float]) -> dict[str, float]:
    return dict.fromkeys(numbers, math.nan)
