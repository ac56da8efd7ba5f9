"""A report as JSON, a part at a time, since all of it may take hundreds of megabytes."""

from collections.abc import Iterator
from json import JSONEncoder

from streameval.reports.contents import LISTS_OF_PARTS, Contents, own_keys
from streameval.reports.deferring import in_passing


def json_pieces(report: Contents, encoder: JSONEncoder) -> Iterator[str]:
    """Yield the text that `encoder`, which must not indent, makes of the report's `to_dict`."""
    text = encoder.encode(own_keys(report))
    if all(getattr(report, key) is None for key in LISTS_OF_PARTS):
        yield text
        return
    yield text.removesuffix("}")
    for key in LISTS_OF_PARTS:
        if (parts := getattr(report, key)) is not None:
            yield f'{encoder.item_separator}"{key}"{encoder.key_separator}['
            for place, part in enumerate(in_passing(parts)):
                if place:
                    yield encoder.item_separator
                yield from json_pieces(part, encoder)
            yield "]"
    yield "}"
