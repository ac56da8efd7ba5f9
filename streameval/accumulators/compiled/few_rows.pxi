# A small batch goes down the lane, since the checks of columns cost as much as hundreds of samples.
# Every row is parsed before any is counted, so that one odd row leaves the whole batch to those.

from streameval.accumulators.foreign import FEW_ROWS as _FEW_ROWS
from streameval.accumulators.foreign import FEW_SEGMENTED_ROWS as _FEW_SEGMENTED_ROWS

cdef Py_ssize_t FEW_ROWS = _FEW_ROWS, FEW_SEGMENTED_ROWS = _FEW_SEGMENTED_ROWS

cdef enum:
    MOST_CASES = 1 << 17  # that wait to be counted

cdef struct ParsedRow:
    Case case  # these two only in a binary task, whose rows share one Sample
    double weight
    int64_t moment
    bint is_padding


@cython.final
@cython.no_gc
@cython.freelist(1)
cdef class ParsedBatch:
    cdef Py_ssize_t length
    cdef int64_t earliest, latest
    cdef ParsedRow* rows
    cdef list samples
    cdef Sample shared

    def __dealloc__(self):
        PyMem_Free(self.rows)

    cdef inline Sample sample(self, Py_ssize_t row):
        if self.samples is not None:
            return <Sample>self.samples[row]
        if self.shared is None:
            self.shared = new_sample(1, 1.0)
        self.shared.cases[0], self.shared.weight = self.rows[row].case, self.rows[row].weight
        self.shared.fields = None
        return self.shared

    cdef inline bint add_plainly(self, Lane lane) except -1:
        """Add to the whole stream or to the newest pane, which needs no lock, or say no."""
        cdef bint is_newest = lane.is_newest(self.earliest) and lane.is_newest(self.latest)
        if self.samples is not None or not (is_newest or lane.windowing == WHOLE_STREAM):
            return False
        if is_newest:
            self.add_cases(<BinaryTarget>lane.newest)
        if lane.state is not None:
            self.add_cases(<BinaryTarget>lane.state)
        return True

    cdef inline int add_cases(self, BinaryTarget target) except -1:
        cdef Py_ssize_t row
        for row in range(self.length):
            if not self.rows[row].is_padding:
                target.add_case(&self.rows[row].case, self.rows[row].weight)
        return 0


cdef ParsedBatch parse_batch(
    Front front, Lane lane, y_true, score, y_pred, weight, time, Py_ssize_t most
):
    """Return None unless there are so few rows, and all are ordinary and within the lane's times."""
    if lane is None:
        return None
    cdef Parser parser = lane.parser
    if type(parser) is ClassParser:
        score = matrix_of(score, (<ClassParser>parser).names, most)
    elif type(parser) is LabelSetParser:
        names = (<LabelSetParser>parser).names
        y_true, score = matrix_of(y_true, names, most), matrix_of(score, names, most)
        y_pred = matrix_of(y_pred, names, most)
    cdef Column scores, decisions, truths = column_of(y_true, min(most, most_rows_of(parser)))
    if truths is None or not truths.length:
        return None
    cdef Py_ssize_t row, length = truths.length
    cdef int64_t moment = NO_TIME
    if type(parser) is PairParser:
        scores, decisions = pair_of(score, length), pair_of(y_pred, length)
    else:
        scores = fitting_column(score, length, False)
        decisions = fitting_column(y_pred, length, False)
    cdef Column weights = fitting_column(weight, length, True)
    cdef Column times = fitting_column(time, length, True)
    if scores is None or decisions is None or weights is None or times is None:
        return None

    cdef ParsedBatch batch = ParsedBatch.__new__(ParsedBatch)
    cdef ParsedRow* rows = <ParsedRow*>PyMem_Malloc(length * sizeof(ParsedRow))
    if rows == NULL:
        raise MemoryError()
    batch.length, batch.rows = length, rows
    for row in range(length):
        if row == 0 or times.layout != CONSTANT:
            moment = times.moment(lane, row)
            if moment == ODD_TIME or not lane.reaches(moment):
                return None
            batch.earliest = moment if row == 0 else min(batch.earliest, moment)
            batch.latest = moment if row == 0 else max(batch.latest, moment)
        rows[row].moment, rows[row].is_padding = moment, False
    if type(parser) is BinaryParser:
        if not parse_cases(front, <BinaryParser>parser, rows, truths, scores, decisions, weights):
            return None
    else:
        batch.samples = []
        for row in range(length):
            sample = parser.parse(
                truths.item(row), scores.item(row), decisions.item(row), weights.item(row)
            )
            if sample is None and not note_padding(front, truths, rows, row):
                return None
            batch.samples.append(sample)
    for row in range(length):
        if not rows[row].is_padding:  # only such a row shows that the single values are sound
            return batch
    return None


cdef inline bint parse_cases(
    Front front, BinaryParser parser, ParsedRow* rows,
    Column truths, Column scores, Column decisions, Column weights,
) except -1:
    cdef Py_ssize_t row
    cdef Case* case
    for row in range(truths.length):
        case, rows[row].weight = &rows[row].case, weights.number(row)
        case.scored = scores is not NO_COLUMN
        case.score = scores.number(row) if case.scored else 0.0
        if not (
            MIN_WEIGHT <= rows[row].weight <= MAX_WEIGHT
            and parser.parse_labels(case, truths.item(row), decisions.item(row))
        ) and not note_padding(front, truths, rows, row):
            return False
    return True


cdef bint note_padding(Front front, Column truths, ParsedRow* rows, Py_ssize_t row) except -1:
    """Mark a row that no parser took, if its label is the one to ignore, and say whether it is."""
    label = name_of(truths.item(row))
    rows[row].is_padding = is_plain_name(label) and label == front._ignore
    return rows[row].is_padding


cdef inline Py_ssize_t most_rows_of(Parser parser) noexcept:
    if type(parser) is ClassParser:
        return MOST_CASES // max((<ClassParser>parser).size, 1)
    if type(parser) is LabelSetParser:
        return MOST_CASES // max((<LabelSetParser>parser).size, 1)
    return MOST_CASES


cdef inline Lane lane_after(Front front, Lane lane):
    """Follow the front to a lane that it has opened since, if that takes the same samples."""
    if front.lane is not lane and front.lane is not None and front.lane.parser is lane.parser:
        return front.lane
    return lane


cdef bint count_few(Front front, y_true, score, y_pred, weight, time) except -1:
    """Count a small batch of ordinary rows, or say no."""
    cdef Lane lane = front.lane
    cdef ParsedBatch batch = parse_batch(front, lane, y_true, score, y_pred, weight, time, FEW_ROWS)
    cdef Py_ssize_t row
    if batch is None:
        return False
    if lane is front.lane and batch.add_plainly(lane):
        return True
    with front._lock:  # so that no reader sees a part of the batch
        for row in range(batch.length):
            if front.lane is not lane:
                lane = lane_after(front, lane)
            if not batch.rows[row].is_padding:
                front.deliver(lane, batch.sample(row), batch.rows[row].moment)
    return True


cdef bint count_few_by_segment(
    SegmentFront front, y_true, score, segment, y_pred, weight, time
) except -1:
    """The same, if every row's segment has passed the checks before."""
    cdef Lane lane = None if front._overall is None else front._overall.lane
    cdef ParsedBatch batch = parse_batch(
        front._overall, lane, y_true, score, y_pred, weight, time, FEW_SEGMENTED_ROWS
    )
    cdef list homes = None if batch is None else homes_of(front, segment, batch.length)
    cdef Py_ssize_t row
    if homes is None:
        return False
    for home in homes:
        if home is None or (<Front>home)._parser is not lane.parser:
            return False
    with front._lock.lock:  # unwatched, or the lanes would count as closed
        for row in range(batch.length):
            if front._overall.lane is not lane:
                lane = lane_after(front._overall, lane)
            if not batch.rows[row].is_padding:
                front.deliver(<Front>homes[row], lane, batch.sample(row), batch.rows[row].moment)
    return True


cdef list homes_of(SegmentFront front, segment, Py_ssize_t length):
    """Look up each row's evaluator, which is None for a new segment."""
    cdef Column column
    cdef Py_ssize_t row
    if front._lock is None or front._columns is None:
        return None
    if type(segment) is list:  # a dict for each sample
        if len(<list>segment) != length:
            return None
        homes = [front.home_of(record) for record in segment]
        return homes if len(homes) == length else None
    if type(segment) is not dict and not hasattr(type(segment), "columns"):
        return None
    cdef list found = [front._homes] * length
    for name in front._columns:
        try:
            column = fitting_column(segment[name], length, True)
        except Exception:  # each library has its own for a missing column
            return None
        if column is None or column.layout == MATRIX:
            return None
        for row in range(length):
            value = column.listed(row) if column.layout == ITEMS else column.item(row)
            if type(value) is not str or not len(<str>value):
                value = segment_value_of(value)
            found[row] = (<dict?>found[row]).get(value)
            if found[row] is None:
                return None
    return [<Front?>home for home in found]
