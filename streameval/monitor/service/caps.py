"""The caps on classes that a monitor learns from its callers.

Every segment of every scope holds a sketch for each class, so a few kilobytes of new names could
otherwise hold the writer for minutes.
"""

from contextlib import AbstractContextManager
from dataclasses import replace

from streameval.errors import option
from streameval.logs import LogBatch
from streameval.pipeline.board import Board
from streameval.pipeline.intake import Intake
from streameval.pipeline.outputs import KeepRejected
from streameval.pipeline.spec import Spec

MAX_UNDECLARED = 200
MAX_CLASS_SEGMENTS = 2_000  # classes times segments


class CappedIntake(Intake):
    """For requests. Unless the classes are declared, their number is capped, and more of them
    leave room for fewer segments. Further segments are pooled.

    `callers` is the lock of any other threads that admit classes.
    """

    def __init__(
        self, spec: Spec, board: Board, keep: KeepRejected, callers: AbstractContextManager[object]
    ) -> None:
        spec = replace(spec, reading=replace(spec.reading, on_error="skip"))
        super().__init__(spec, board.encoder, keep, is_live=True)
        self._is_open, self._callers, self._stops = not board.task.classes, callers, "never"

    def admit_classes(self, batch: LogBatch) -> LogBatch:
        classes, index = self.encoder.classes, self.encoder.segments
        with self._callers:
            if not self._is_open:
                return super().admit_classes(batch)
            before = _room_beside(len(classes.constraints.classes))
            most = max(MAX_UNDECLARED, len(classes.constraints.classes))
            batch = classes.limited(classes.with_known_types(batch), most, _why_no_room)
            batch = super().admit_classes(batch)
            # The room only shrinks, so a segment that was pooled once is never listed later.
            room = _room_beside(len(classes.constraints.classes))
            if room == before or min(len(index.keys), index.max_segments) > before:
                room = max(room, len(index.keys))  # no request took it past the cap
            index.lower_cap(room)
            return batch


def _room_beside(classes: int) -> int:
    return max(MAX_CLASS_SEGMENTS // max(classes, 1), 1)


def _why_no_room(classes: object) -> str:
    return (
        f"without {option('classes')} there may be {MAX_UNDECLARED} classes, "
        "which leaves no room for"
    )
