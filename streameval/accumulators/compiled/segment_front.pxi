# The twin of SegmentFront. A sample is parsed once, for its segment's lane and the whole's.

from threading import RLock


@cython.final
cdef class WatchedLock:
    cdef object lock
    cdef Py_ssize_t depth

    def __cinit__(self):
        self.lock = RLock()

    def __enter__(self):
        self.lock.acquire()
        self.depth += 1

    def __exit__(self, kind, error, traceback):
        self.depth -= 1
        self.lock.release()


cdef class SegmentFront:
    cdef public WatchedLock _lock
    cdef public Front _overall
    cdef public tuple _columns
    cdef public dict _homes

    def update(self, y_true, score=None, *, segment, y_pred=None, weight=1.0, time=None):
        """Count one sample. `segment` has a value for each `by` column; None and NaN are blank."""
        cdef Front home = self.home_of(segment)
        cdef Lane lane = None if home is None else self._overall.lane
        cdef Sample sample
        cdef int64_t moment = ODD_TIME if lane is None else lane.moment_of(time)
        if moment != ODD_TIME and home._parser is lane.parser and lane.reaches(moment):
            if self.add_plain(home, lane, y_true, score, y_pred, number_of(weight), moment):
                return
            sample = lane.parser.parse(y_true, score, y_pred, weight)
            if sample is not None:
                self.deliver(home, lane, sample, moment)
                return
        self._update_checked(y_true, score, segment, y_pred, weight, time)

    def update_many(self, y_true, score=None, *, segment, y_pred=None, weight=1.0, time=None):
        """`update` for columns. `segment` is a data frame, or a dict of columns or values."""
        if not count_few_by_segment(self, y_true, score, segment, y_pred, weight, time):
            self._update_many_checked(y_true, score, segment, y_pred, weight, time)

    def revert(self, y_true, score=None, *, segment, y_pred=None, weight=1.0, time=None):
        """Undo an `update` that had the same arguments."""
        cdef Front home = self.home_of(segment)
        cdef Lane own = None if home is None else home.lane
        cdef Lane lane = None if own is None else self._overall.lane
        cdef Sample sample = None
        if lane is not None and own.parser is lane.parser and lane.moment_of(time) != ODD_TIME:
            sample = lane.parser.parse(y_true, score, y_pred, weight)
        if (
            sample is not None
            and plainly_reverts(own, sample)
            and plainly_reverts(lane, sample)
            and self.is_open(home, own, lane)
        ):
            own.state.remove(sample)
            lane.state.remove(sample)
        else:
            self._revert_checked(y_true, score, segment, y_pred, weight, time)

    @cython.final
    cdef inline bint add_plain(
        self, Front home, Lane lane, y_true, score, y_pred, double weight, int64_t moment
    ) except -1:
        cdef Lane own = home.lane
        cdef Case case
        if not (
            own is not None and own.parser is lane.parser and type(lane.parser) is BinaryParser
            and is_plain(own, moment) and is_plain(lane, moment)
            and parse_plain(lane, &case, y_true, score, y_pred, weight)
            and self.is_open(home, own, lane)
        ):
            return False
        add_plain_case(own, &case, weight)
        add_plain_case(lane, &case, weight)
        return True

    @cython.final
    cdef inline int deliver(self, Front home, Lane lane, Sample sample, int64_t moment) except -1:
        """Count a sample from the lane's parser, which is the home's too. It is no stray."""
        cdef Lane own = home.lane
        if (
            own is not None
            and own.parser is lane.parser
            and own.prepare(sample, moment, False)
            and lane.prepare(sample, moment, False)
            and self.is_open(home, own, lane)
        ):
            own.commit(sample, moment)
            return lane.commit(sample, moment)
        return self.deliver_locked(home, lane, sample, moment)

    @cython.final
    cdef int deliver_locked(self, Front home, Lane lane, Sample sample, int64_t moment) except -1:
        cdef Lane own = home.lane
        cdef bint is_added = False
        with self._lock:
            if own is not None and own.parser is lane.parser and lane is self._overall.lane:
                with home._lock:
                    is_added = lane.reaches(moment) and home.add_locked(own, sample, moment)
            if is_added:
                return self._overall.deliver(lane, sample, moment)
            self._take(home, lane.parser.fields_of(sample), moment if lane.needs_time else None)
        return 0

    @cython.final
    cdef inline bint is_open(self, Front home, Lane own, Lane lane) noexcept:
        return own is home.lane and lane is self._overall.lane and not self._lock.depth

    @cython.final
    cdef inline Front home_of(self, segment):
        """Return the evaluator of a segment that has passed the checks before, or None."""
        found = self._homes
        if found is None or self._overall is None or self._lock is None or self._columns is None:
            return None
        for column in self._columns:
            value = value_in(segment, column)
            if type(value) is not str or not len(<str>value):
                value = segment_value_of(value)
            found = (<dict?>found).get(value)
            if found is None:
                return None
        return <Front>found if type(found) is type(self._overall) else None


cdef inline object value_in(segment, column):
    if type(segment) is dict:
        return (<dict>segment).get(column, NotImplemented)
    try:
        return segment[column]
    except (LookupError, TypeError):
        return NotImplemented


cdef object segment_value_of(value):
    """Return a value as a key has it, or else one that no key has."""
    value = name_of(value)
    if isinstance(value, str):
        return value if len(value) else None
    if isinstance(value, float):
        return None if isnan(PyFloat_AS_DOUBLE(value)) else value
    return value if value is None or isinstance(value, int) else NotImplemented
