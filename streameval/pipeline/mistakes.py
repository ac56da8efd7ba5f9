"""Find the false positives and false negatives among events, worst first."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.accumulators import sparse
from streameval.accumulators.bins import Bools, Floats
from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.examples import Example, ExampleBatch
from streameval.accumulators.state import Batch
from streameval.evaluators.tasks import Task
from streameval.logs.values import compute as pc
from streameval.logs.values.arrays import joined_bytes, to_numpy
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import NO_SEGMENT, Events

MAX_ID_BYTES = 128

_CUT = "…".encode()


class _Found(NamedTuple):
    """Mistakes of one kind. `classes` has a row of positions among the names of the classes."""

    rows: NDArray[np.intp]
    scores: Floats
    classes: NDArray[Any]


def clear_ids(ids: Iterable[bytes]) -> NDArray[np.bytes_]:
    """Ids as a column of `Events`. It has one width, so a long id is cut.

    >>> clear_ids([b"a", b"b" * 200]).dtype.itemsize
    128
    """
    kept = [id_ if len(id_) <= MAX_ID_BYTES else _cut(id_) for id_ in ids]
    longest = max(map(len, kept), default=0)
    return np.array(kept, f"S{-(-longest // 8) * 8 or 8}")  # few widths make few stored layouts


def clear_ids_of(ids: pa.Array) -> NDArray[np.bytes_]:
    """As `clear_ids` gives them, but a column at a time unless one has to be cut."""
    lengths = to_numpy(pc.binary_length(ids), np.int32, 0)
    if ids.null_count or (longest := int(lengths.max())) > MAX_ID_BYTES:
        return clear_ids(id_ or b"" for id_ in ids.view(pa.binary()).to_pylist())
    layout = clear_ids([bytes(longest)]).dtype
    cells = np.zeros((len(ids), layout.itemsize), np.uint8)
    are_filled = np.arange(layout.itemsize, dtype=np.uint8) < lengths.astype(np.uint8)[:, None]
    cells[are_filled] = np.frombuffer(joined_bytes(ids), np.uint8)
    return cells.view(layout)[:, 0]


def mistakes_in(events: Events, task: Task, encoder: Encoder) -> ExampleBatch:
    """The batch for an `ExampleState`, of labelled events that are `alike`."""
    batch = encoder.batch(events, task)
    finder = _of_classes if task.name == "multiclass" else _of_labels
    places, found, size = np.full((len(events), 2), -1), [], 0
    for kind, each in enumerate(finder(batch, task)):
        weighs = (
            np.ones(len(each.rows), bool) if batch.weights is None else batch.weights[each.rows] > 0
        )
        order = _worst_first(events, each, highest=kind == 0)
        order = order[weighs[order]]
        found.append(_Found(rows := each.rows[order], each.scores[order], each.classes[order]))
        places[rows, kind] = np.arange(size, size := size + len(rows))
    examples = _Examples(events, found, batch.names or task.classes, encoder)
    return ExampleBatch(places, None, examples)


class _Examples(dict[int, Example]):
    """By place. Each is made when a cell first asks for it, as most are never wanted."""

    def __init__(
        self, events: Events, found: Sequence[_Found], names: Sequence[Hashable], encoder: Encoder
    ) -> None:
        self._events, self._names, self._index = events, names, encoder.segments
        self._found = _Found(*map(np.concatenate, zip(*found, strict=True)))
        self._first_fn = len(found[0].rows)
        self._segments: dict[int, dict[str, object]] = {NO_SEGMENT: {"segment": None}}

    def __missing__(self, place: int) -> Example:
        events, row, score = self._events, self._found.rows[place], self._found.scores[place]
        time = NO_TIME if events.times is None else int(events.times[row])
        number = NO_SEGMENT if events.segments is None else int(events.segments[row])
        if number not in self._segments:
            self._segments[number] = self._index.describe(number).to_dict()
        fields = (
            ""
            if events.clear_ids is None
            else events.clear_ids[row].decode(errors="backslashreplace"),
            None if time == NO_TIME else time,
            None if math.isnan(score) else float(score),
            tuple(self._names[at] for at in self._found.classes[place]) if self._names else (),
            self._segments[number],
        )
        self[place] = Example.of("fp" if place < self._first_fn else "fn", fields)
        return self[place]


def _of_labels(batch: Batch, task: Task) -> tuple[_Found, _Found]:
    """A row with several labels stands once in each list, for the worst of them."""
    truths = batch.truths.reshape(len(batch), -1)
    scores = (
        np.full(truths.shape, np.nan) if batch.dense is None else batch.dense.reshape(truths.shape)
    )
    flagged = (
        scores > np.asarray(task.threshold)
        if batch.decisions is None
        else batch.decisions.reshape(truths.shape)
    )

    def worst(wrong: Bools, sign: int) -> _Found:
        rows = np.flatnonzero(wrong.any(1))
        labels = np.where(wrong[rows], np.nan_to_num(sign * scores[rows]), -np.inf).argmax(1)
        return _Found(rows, scores[rows, labels], labels[:, None])

    return worst(flagged & ~truths, 1), worst(truths & ~flagged, -1)


def _of_classes(batch: Batch, task: Task) -> tuple[_Found, _Found]:
    """Each mistake is a false positive of the predicted class, and a false negative of the true."""
    assert batch.decisions is not None
    rows = np.flatnonzero(batch.truths != batch.decisions)
    classes = np.column_stack([batch.truths[rows], batch.decisions[rows]])

    def scored(codes: NDArray[Any]) -> _Found:
        if batch.scores is None:
            return _Found(rows, np.full(len(rows), np.nan), classes)
        return _Found(rows, sparse.of_classes(batch.scores[rows], codes), classes)

    return scored(classes[:, 1]), scored(classes[:, 0])


def _worst_first(events: Events, found: _Found, *, highest: bool) -> NDArray[np.intp]:
    """As by an example's `order`. NaN sorts last, and so does a time that is not known."""
    keys: list[NDArray[Any]] = [] if events.clear_ids is None else [events.clear_ids[found.rows]]
    if events.times is not None:
        keys.append(~events.times[found.rows])
    return np.lexsort([*keys, -found.scores if highest else found.scores])


def _cut(id_: bytes) -> bytes:
    return id_[: MAX_ID_BYTES - len(_CUT)].decode(errors="ignore").encode() + _CUT
