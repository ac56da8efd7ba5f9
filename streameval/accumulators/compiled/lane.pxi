# The twin of pure/lanes.py: one lane for every task and window.
#
# A task has a parser, which makes a Sample of ordinary arguments, and a target for each state.
# Whatever could run Python code (a label's hash, an allocation that starts the collector) comes in
# `parse` or `prepare`. If the lane is still open after those, `commit` runs none.

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject*)

cdef enum:
    UNDECIDED = -1
    UNKNOWN = -2


cdef struct Case:  # what a sample is to one model, class or label
    int side, decision, cell
    bint scored
    double score
    Py_ssize_t place  # the nth case has the place of the nth score that was given


@cython.final
@cython.no_gc
cdef class Sample:
    cdef Case* cases
    cdef bytes memory  # with `room` for so many cases
    cdef Py_ssize_t room
    cdef double weight
    cdef Py_ssize_t truth, prediction, rank, named  # among classes
    cdef double[2] rankings  # over labels
    cdef tuple outcome
    cdef tuple fields  # as Python has them, once they are needed


# Allocating a sample would cost a third of an update, so those that nobody holds are used again.
cdef tuple SPARE_SAMPLES = (Sample(), Sample())
cdef PyObject* FIRST_SPARE = AT(SPARE_SAMPLES, 0)
cdef PyObject* SECOND_SPARE = AT(SPARE_SAMPLES, 1)


cdef inline Sample new_sample(Py_ssize_t size, weight):
    """Return a sample with so many blank cases, or None if the weight is not ordinary."""
    cdef double amount = number_of(weight)
    cdef Py_ssize_t i
    if not MIN_WEIGHT <= amount <= MAX_WEIGHT:
        return None
    cdef Sample sample = unheld_sample()
    if sample.room < size:
        sample.memory = PyBytes_FromStringAndSize(NULL, size * sizeof(Case))
        sample.cases, sample.room = <Case*>PyBytes_AS_STRING(sample.memory), size
    for i in range(size):
        sample.cases[i].scored, sample.cases[i].score = False, 0.0
    sample.weight, sample.prediction, sample.named = amount, 0, 0
    sample.fields = None
    return sample


cdef inline Sample unheld_sample():
    if Py_REFCNT(FIRST_SPARE) == 1:
        return <Sample>FIRST_SPARE
    if Py_REFCNT(SECOND_SPARE) == 1:
        return <Sample>SECOND_SPARE
    return Sample.__new__(Sample)


cdef object UNIT_WEIGHT = 1.0


cdef inline object given_weight(Sample sample):
    return UNIT_WEIGHT if sample.weight == 1.0 else <object>sample.weight


cdef class Parser:
    cdef Sample parse(self, y_true, score, y_pred, weight):
        """Read the arguments of `update`, or return None if the checks must see them."""
        raise NotImplementedError

    cdef Sample unpack(self, tuple fields):
        """Read a sample that has been checked, or return None if no target could take it."""
        raise NotImplementedError

    cdef tuple pack(self, Sample sample):
        raise NotImplementedError

    cdef Target target_of(self, state):
        raise NotImplementedError

    @cython.final
    cdef inline tuple fields_of(self, Sample sample):
        if sample.fields is None:
            sample.fields = self.pack(sample)
        return sample.fields


cdef class Target:
    """The accumulators of a state."""

    cdef int backlog  # per bin, that a binary sketch may leave unsorted

    cdef bint accepts(self, Sample sample, bint is_locked) except -1:
        """Get ready to `add`. Only under the evaluator's lock may that change the state."""
        return True

    cdef bint releases(self, Sample sample) except -1:
        """Get ready to `remove` a sample, unless a part of the state would go with it."""
        return True

    cdef bint holds(self, Sample sample) except -1:
        """Whether `State.holds` is plainly true, with no allowance for rounding."""
        return False

    cdef int add(self, Sample sample, double weight) except -1:
        raise NotImplementedError

    cdef int remove(self, Sample sample) except -1:
        raise NotImplementedError


@cython.final
cdef class SharedInt:
    cdef public int64_t value

    def __init__(self, int64_t value=0):
        self.value = value


cdef enum Windowing:
    WHOLE_STREAM, PANES, RECENT, FADING

cdef double LEAST_GROWN = sys.float_info.min


@cython.final
cdef class Lane:
    cdef readonly Parser parser
    cdef Target state
    cdef Windowing windowing
    cdef bint needs_time
    cdef bint is_sound  # until the state gains a part: see `vouch`
    cdef int64_t earliest, latest

    cdef dict panes, earlier_targets
    cdef Target newest
    cdef int64_t newest_start, newest_end, stride, parts
    cdef object turn_to, total, newest_pane  # the last two are the targets' states

    cdef object recent, remember
    cdef Py_ssize_t capacity
    cdef SharedInt unasked

    cdef SharedInt tick, within_horizon
    cdef int64_t era_start, horizon
    cdef double half_life

    # What `prepare` leaves for `commit`.
    cdef Target pane
    cdef Sample leaving
    cdef double growth

    def __cinit__(self, Parser parser not None, path, earliest, latest):
        state, self.needs_time, first, last, panes, recent, fading = path
        self.parser = parser
        self.earliest, self.latest = max(first, earliest), min(last, latest)
        self.aim_at(state)
        if panes is not None:
            self.windowing = PANES
            self.panes, self.stride, self.parts, stand, self.turn_to = panes
            self.stand_at(stand)
        elif recent is not None:
            self.windowing = RECENT
            self.recent, self.unasked = recent[0], <SharedInt?>recent[1]
            self.remember, self.capacity = self.recent.append, self.recent.maxlen
        elif fading is not None:
            self.windowing = FADING
            self.tick, self.within_horizon = <SharedInt?>fading[0], <SharedInt?>fading[1]
            self.era_start, self.half_life, self.horizon = fading[2:]

    cdef int aim_at(self, state) except -1:
        if state is not self.total:
            self.state = None if state is None else self.parser.target_of(state)
            self.total = state
            if state is not None:
                self.state.backlog = 3  # there is only one total, so time counts most
        return 0

    cdef int stand_at(self, tuple stand) except -1:
        total, newest, start, self.newest_start, self.newest_end = stand
        self.aim_at(total)
        self.earliest = max(self.earliest, <int64_t>start)
        if newest is not self.newest_pane:
            self.newest = None if newest is None else self.parser.target_of(newest)
            self.newest_pane, self.earlier_targets = newest, None
        return 0

    def vouch(self):
        self.is_sound = self.windowing == WHOLE_STREAM

    def add(self, fields, time):
        cdef Sample sample = self.parser.unpack(tuple(fields))
        cdef int64_t moment = NO_TIME if time is None else time
        if sample is None:
            return False
        sample.fields = tuple(fields)
        if not self.prepare(sample, moment, True):
            return False
        self.commit(sample, moment)
        return True

    cdef inline int64_t moment_of(self, time) except? -1:
        if time is None:
            return ODD_TIME if self.needs_time else NO_TIME
        return microseconds_of(time)

    cdef inline bint reaches(self, int64_t moment) noexcept:
        return not self.needs_time or self.earliest <= moment <= self.latest

    cdef inline bint is_newest(self, int64_t moment) noexcept:
        """Whether a time is in the newest pane of a sliding window."""
        return self.newest is not None and self.newest_start <= moment < self.newest_end

    cdef inline bint prepare(self, Sample sample, int64_t moment, bint is_locked) except -1:
        """Get ready to `commit`, or say that the lane cannot take the sample."""
        if is_locked:
            self.is_sound = False
        if self.windowing != WHOLE_STREAM and not self.prepare_window(sample, moment, is_locked):
            return False
        return self.state is None or self.state.accepts(sample, is_locked)

    cdef inline int commit(self, Sample sample, int64_t moment) except -1:
        cdef double weight = sample.weight
        if self.windowing == PANES:
            self.pane.add(sample, weight)
        elif self.windowing == RECENT:
            if self.leaving is not None:
                self.state.remove(self.leaving)
                self.unasked.value += 1
                self.leaving = None
            self.remember(sample.fields)
        elif self.windowing == FADING:
            self.tick.value = max(self.tick.value, self.tick_of(moment))
            self.within_horizon.value += 1
            weight = GREATER(weight * self.growth, LEAST_GROWN)
        if self.state is not None:
            self.state.add(sample, weight)
        return 0

    cdef bint prepare_window(self, Sample sample, int64_t moment, bint is_locked) except -1:
        cdef Target pane
        if not self.reaches(moment):
            return False
        if self.windowing == RECENT:
            return self.prepare_turnover(sample)
        if self.windowing == FADING:
            return self.prepare_growth(moment)
        pane = self.pane_at(moment)
        if pane is None and is_locked:
            self.stand_at(self.turn_to(moment))
            pane = self.pane_at(moment)
        if pane is None or not pane.accepts(sample, is_locked):
            return False
        self.pane = pane
        return True

    cdef inline Target pane_at(self, int64_t moment):
        if moment < self.newest_start:
            return self.earlier_pane(moment)
        return self.newest if self.is_newest(moment) else None

    cdef Target earlier_pane(self, int64_t moment):
        cdef int64_t strides = floor_quotient(moment, self.stride)
        cdef int64_t rest = moment - strides * self.stride
        if self.parts > 1 and rest > INT64_MAX // self.parts:
            return None
        index = strides * self.parts + rest * self.parts // self.stride
        if self.earlier_targets is None:
            self.earlier_targets = {}
        target = self.earlier_targets.get(index)
        if target is None and index in self.panes:
            target = self.earlier_targets[index] = self.parser.target_of(self.panes[index])
        return <Target>target

    cdef inline bint prepare_turnover(self, Sample sample) except -1:
        cdef Sample leaving = None
        self.parser.fields_of(sample)
        if self.is_turning_over():
            if self.is_idle():
                return False
            leaving = self.parser.unpack(self.recent[0])
            if leaving is None or not self.state.releases(leaving):
                return False
        self.leaving = leaving
        return True

    cdef inline bint is_turning_over(self) except -1:
        return self.state is not None and len(self.recent) == self.capacity

    cdef inline bint is_idle(self) noexcept:
        """Whether the keeper would rather let its state fall behind, as nobody asks for it."""
        return self.unasked.value > 2 * self.capacity

    cdef inline bint prepare_growth(self, int64_t moment) noexcept:
        if self.needs_time:
            if not moment - self.horizon <= self.tick.value <= moment + self.horizon:
                return False
        elif not self.earliest <= self.tick.value < self.latest:
            return False
        self.growth = pow(2.0, <double>(self.tick_of(moment) - self.era_start) / self.half_life)
        return True

    cdef inline int64_t tick_of(self, int64_t moment) noexcept:
        return moment if self.needs_time else self.tick.value + 1


cdef inline bint has_room_for(int64_t count, double total, double weight) noexcept:
    return total > weight if count > 1 else count == 1 and total == weight


cdef inline bint tally_holds(tally, double weight) except -1:
    return tally is not None and has_room_for((<Tally?>tally).count, (<Tally>tally).total, weight)


cdef bint sketch_holds(SketchCore sketch, int side, double score, double weight) except -1:
    cdef double total = 0.0
    cdef int64_t count = sketch.find(side, score, &total)
    cdef int64_t of_its_kind = (<Tally>AT(sketch.briers, side)).count
    if not 0.0 <= score <= 1.0:
        of_its_kind = (<Tally>AT(sketch.weights, side)).count - of_its_kind
    return of_its_kind > 0 and has_room_for(count, total, weight)


cdef inline int add_under(dict tallies, key, double weight) except -1:
    """Add to a dict's tally, which starts with its first sample. The key is of whole numbers."""
    tally = tallies.get(key)
    if tally is None:
        tally = tallies[key] = Tally.__new__(Tally)
    (<Tally?>tally).add(weight)
    return 0


cdef inline int remove_under(dict tallies, key, double weight) except -1:
    cdef Tally tally = <Tally?>tallies[key]
    tally.remove(weight)
    if not tally.count:
        del tallies[key]
    return 0
