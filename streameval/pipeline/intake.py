"""Take in the batches of logs: refuse what cannot be counted, and account for every row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import get_args

import numpy as np
import pyarrow as pa

from streameval.accumulators.checks import NO_TIME
from streameval.accumulators.multiclass import OTHER
from streameval.errors import InputError, option, quoted
from streameval.logs import Column, LogBatch, LogSettings, Rejection
from streameval.logs.reader import has_column
from streameval.logs.settings import quoted_option
from streameval.logs.values import compute as pc
from streameval.logs.values.arrays import select, to_numpy
from streameval.logs.values.columns import NoColumnError
from streameval.logs.values.labels import class_key, class_name
from streameval.logs.values.vocabulary import Stops, Vocabulary
from streameval.pipeline.board import Board
from streameval.pipeline.cautions import NONE_MET, REFUSED_CLASS
from streameval.pipeline.encoding import Encoder
from streameval.pipeline.events import Events, concatenated
from streameval.pipeline.mistakes import clear_ids_of
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.row_order import RowOrder
from streameval.pipeline.spec import Feed, Input, Spec
from streameval.pipeline.times import Horizon, why_future
from streameval.reports.report import iso_time
from streameval.reports.sections.inputs import ReadingSection, UsedColumn
from streameval.roles import CHALLENGER_ROLES, NUMBER_ROLES

REJECTED: dict[Input, str] = {
    "predictions": "rejected",
    "labels": "rejected_labels",
    "challenger": "rejected_challengers",
}
"""The count that a feed's bad rows go under."""


class Intake:
    """One for all the logs of a run. `keep` gets every row that is skipped.

    A run stops at the limit of classes, whatever it does with bad rows, unless it `is_live`.
    If it is, or if it `skips_unasked`, it counts the rows that were skipped for their class.
    """

    def __init__(
        self,
        spec: Spec,
        encoder: Encoder,
        keep: KeepRejected,
        *,
        is_live: bool = False,
        skips_unasked: bool = False,
    ) -> None:
        self._is_live, self._counts_refusals = is_live, is_live or skips_unasked
        self._stops: Stops = "in doubt" if is_live else "always"
        self._reading, self._counting = spec.reading, spec.counting
        self.encoder, self._keep = encoder, keep
        self.vocabulary = Vocabulary(spec.reading)
        for name in encoder.classes:
            self.vocabulary.respell(str(name))
        self.vocabulary.resume(encoder.given.columns())
        self._first_ids: dict[Input, str] = {}
        self._orders: defaultdict[Input, RowOrder] = defaultdict(RowOrder)
        self._labels_have_times = False

    def screen(self, batch: LogBatch) -> LogBatch:
        """Learn a monitor's batch, whose values cannot wait for a review of the whole log."""
        return self.vocabulary.learn(self.vocabulary.screen(batch, self._stops))

    def admit(
        self, batch: LogBatch, feed: Input, counts: Counter[str], horizon: Horizon | None
    ) -> tuple[Events, pa.Array | None]:
        """The events of a batch, and their ids. A row beyond the `horizon` is a bad one.

        Where labels may come for rows that are filtered out, those follow the others, so marked.
        """
        if batch.own_ids is not None:
            self._orders[feed] = self._orders[feed].then(RowOrder.of(batch.own_ids))
        if batch.wanted is None:
            return self._admit(batch, feed, counts, horizon)
        counts["filtered"] += int(np.count_nonzero(~batch.wanted))
        events, ids = self._admit(batch[batch.wanted], feed, counts, horizon)
        if batch.ids is None or not self._counting.has_several_logs:
            return events, ids
        rows = ~batch.wanted & (to_numpy(pc.binary_length(batch.ids), np.int32, 0) > 0)
        times = batch.microseconds
        if times is not None and horizon is not None:
            rows &= times != NO_TIME
            rows[rows] = ~horizon.refused(times[rows])
        filtered, theirs = Events(len(batch), times=times, filtered=rows), select(batch.ids, rows)
        both = theirs if ids is None else pa.concat_arrays([ids, theirs])
        return concatenated([events, filtered[rows]]), both

    def _admit(
        self, batch: LogBatch, feed: Input, counts: Counter[str], horizon: Horizon | None
    ) -> tuple[Events, pa.Array | None]:
        batch = batch.without(dict(_after(batch, horizon)))
        if self._reading.task == "multiclass" and len(batch):
            batch = self.admit_classes(batch)
        self.reject(batch.rejected, feed, counts)
        if not len(batch):
            return Events(), None
        self._note_labels(batch)
        events, ids = self.encoder.of_log(batch, labels_only=feed == "labels"), batch.ids
        self._labels_have_times |= events.label_times is not None
        if ids is not None:
            self._first_ids.setdefault(feed, ids[0].as_py())
        if ids is not None and self._counting.examples and feed == "predictions":
            events = replace(events, clear_ids=clear_ids_of(ids))
        return events, ids

    def absorb(self, later: "Intake") -> None:
        """Note what another has seen of the rows that follow, for the `doubts`."""
        self._first_ids = later._first_ids | self._first_ids
        self._labels_have_times |= later._labels_have_times
        for feed, order in later._orders.items():
            self._orders[feed] = self._orders[feed].then(order)

    def admit_classes(self, batch: LogBatch) -> LogBatch:
        """Refuse the multiclass rows whose classes cannot join."""
        classes = self.encoder.classes
        if declared := self._reading.classes:  # a model's free text must not use up the classes
            known = {*declared, None}
            batch = batch.with_class_names(lambda n: n if n in known else OTHER, scored=False)
        return classes.admit_rows(classes.with_known_types(batch), stops_at_limit=not self._is_live)

    def reject(self, rejected: Sequence[Rejection], feed: Input, counts: Counter[str]) -> None:
        if rejected:
            if self._reading.on_error == "stop":
                raise rejected[0].as_error()
            self._keep(rejected)
            counts[REJECTED[feed]] += len(rejected)
            if self._counts_refusals:
                counts.update(REFUSED_CLASS[row.biases] for row in rejected if row.biases)

    def check_lengths(self, predictions: int, others: int, *, kind: str = "labels") -> None:
        """Of two whole logs. If they meet by row, one row too few would shift all that follow."""
        if self._reading.in_order and predictions != others:
            raise InputError(
                f"{option('in_order', True)} needs logs of one length, but there are "
                f"{predictions:,} rows of predictions and {others:,} of {kind}"
            )
        if any(map(self._orders["predictions"].is_shuffle_of, self._orders.values())):
            raise InputError(
                f"the predictions and the {kind.removeprefix('the ')} have the same ids in "
                f"different orders; give {option('id')} in place of {option('in_order', True)}"
            )

    def describe(self, logs: Iterable[tuple[LogSettings, Sequence[Column]]]) -> ReadingSection:
        """Say how the logs were read."""
        described: list[UsedColumn] = []
        segments: dict[str, Column] = {}
        for settings, columns in logs:
            roles = {"time": "label-time", "id": None} if settings.holds == "labels" else {}
            if settings.is_challengers:
                roles = {own: name for name, own in CHALLENGER_ROLES.items()}
                roles |= {"id": None, "label": None}
            segments |= zip(settings.by, (c for c in columns if c.role == "by"), strict=False)
            for column in columns:
                if role := roles.get(column.role, column.option):
                    role = role.replace("_", "-")
                    described.append({"role": role, "name": column.name, "found": column.found})
        return ReadingSection(
            described,
            self.vocabulary.negatives() or None,
            {by: column.stored_type for by, column in segments.items() if column.stored_type},
            {by: column.categories for by, column in segments.items() if column.categories},
        )

    def doubts(self, board: Board) -> Iterator[str]:
        """Warnings that take the logs or the options. A board has its `cautions` besides."""
        reading, counting, counts = self._reading, self._counting, board.counts
        ids = map(self._first_ids.get, get_args(Feed))
        firsts = [quoted(first) for first in ids if first is not None]
        is_apart = counts["accepted"] and counts["unmatched"] and not counts["matched"]
        if is_apart and len(set(firsts)) == len(firsts):
            starts = f", and the logs start with {' and '.join(firsts)}" if len(firsts) > 1 else ""
            yield NONE_MET + starts
        if (
            counting.wait is not None
            and "labels" in self._first_ids
            and not self._labels_have_times
        ):
            yield (
                "the labels have no times, so all are on time; "
                f"{option('label_time')} names their column"
            )
        if counts["filtered"] and not counts["accepted"]:
            yield f"all {counts['filtered']:,} rows were filtered out; values are compared as text"
        examples = board.total.whole.examples
        if not (reading.id or self._first_ids) and examples and examples.current().lacks_ids:
            yield f"the examples have no ids; {option('id')} names their column"
        if reading.prediction and counting.has_threshold:
            yield (
                f"{option('threshold')} has no effect, "
                f"because {option('prediction')} gives the decisions"
            )

    def _note_labels(self, batch: LogBatch) -> None:
        given, positive = self.encoder.given, self._reading.positive
        wanted = None if positive is None else class_key(positive)
        for column, coded in batch.spellings.items():
            for text in filter(None, coded.names):
                key = class_key(text)
                if wanted is not None:
                    given.note(column, class_name(text), key == wanted)
                elif key in ("0", "-1"):
                    given.note(column, int(key), False)


@contextmanager
def pointing_to_labels(label_logs: Sequence[object]) -> Iterator[None]:
    """Say so if a column that the predictions lack is in these logs, which can be read again."""
    try:
        yield
    except NoColumnError as error:
        is_sought = error.role in ("by", "where", "feature", *NUMBER_ROLES)
        is_sought = is_sought and not error.name.isdecimal()
        if not (is_sought and has_column(label_logs, error.name)):
            raise
        raise InputError(
            f"{quoted_option(error.role, error.name)} names a column of the labels' log, but it "
            "must be in the log of predictions, so that a row without a label has a value too"
        ) from None


def _after(batch: LogBatch, horizon: Horizon | None) -> Iterator[tuple[int, tuple[str, str]]]:
    if horizon is not None and (times := batch.microseconds) is not None:
        for row in np.flatnonzero(horizon.refused(times)).tolist():
            reason = why_future(time := int(times[row]), horizon.wall, horizon.skew)
            yield row, (f"dated {reason}", f"{iso_time(time)}")
