# BinaryFront and its lane.

cdef enum:
    WEIGHTLESS = 4  # positions in BinaryState.tallies, after the four confusion cells
    DECIDED = 5
    UNDECIDED = -1
    UNKNOWN = -2

cdef object NO_LABEL = object()


@cython.final
cdef class Target:
    """The accumulators of a BinaryState."""

    cdef tuple tallies
    cdef SketchCore sketch

    def __cinit__(self, state):
        self.tallies = checked_tallies(state.tallies)
        self.sketch = <SketchCore?>state.sketch
        if len(self.tallies) <= DECIDED:
            raise TypeError("not a binary state")

    cdef inline int add(self, Sample* sample) except -1:
        if sample.scored:
            self.sketch.add_one(sample.side, sample.score, sample.weight)
        self.add_decision(sample)
        return 0

    cdef inline void add_decision(self, Sample* sample) noexcept:
        if sample.decision != UNDECIDED:
            (<Tally>AT(self.tallies, DECIDED)).add(sample.weight)
        (<Tally>AT(self.tallies, sample.cell)).add(sample.weight)

    cdef inline int remove(self, Sample* sample) except -1:
        if sample.cell != WEIGHTLESS:
            if sample.scored:
                self.sketch.remove_one(sample.side, sample.score, sample.weight)
            if sample.decision != UNDECIDED:
                (<Tally>self.tallies[DECIDED]).remove(sample.weight)
        (<Tally>self.tallies[sample.cell]).remove(sample.weight)
        return 0


cdef struct Sample:
    int side, decision, cell
    bint scored
    double score, weight


cdef inline tuple as_tuple(Sample* sample):
    return (
        sample.side == 1,
        <object>sample.score if sample.scored else None,
        None if sample.decision == UNDECIDED else sample.decision == 1,
        sample.weight,
    )


@cython.final
cdef class BinaryLane:
    cdef double threshold, earliest, latest
    cdef dict truths, decisions
    cdef Target state, pane
    cdef object negative, positive  # the latest plain labels, which need no look-up
    cdef object recent, append_recent
    cdef Py_ssize_t capacity, unasked  # samples that left `state` since the last query

    def __cinit__(
        self, threshold, dict truths not None, dict decisions not None,
        state, pane, earliest, latest, recent,
    ):
        self.threshold = threshold
        self.earliest, self.latest = GREATER(earliest, EARLIEST), LESSER(latest, LATEST)
        self.truths, self.decisions = truths, decisions
        self.negative = self.positive = NO_LABEL
        self.state = None if state is None else Target(state)
        self.pane = None if pane is None else Target(pane)
        self.recent = recent
        if recent is not None:
            self.append_recent, self.capacity = recent.append, recent.maxlen

    cdef inline int side_of(self, dict known, label) except -3:
        side = looked_up(known, label)
        return UNKNOWN if side is None else side is True

    cdef inline int truth_of(self, label) except -3:
        cdef int side = label is self.positive
        if side + (label is self.negative):  # `or` would be a branch on the class
            return side
        side = self.side_of(self.truths, label)
        if side == 1 and is_plain_name(label):
            self.positive = label
        elif side == 0 and is_plain_name(label):
            self.negative = label
        return side

    cdef inline bint add_plain(self, y_true, score, weight, time) except -1:
        """The commonest call, which runs no Python code and so needs no precautions. Or say no."""
        cdef int side = y_true is self.positive
        if not (
            side + (y_true is self.negative)
            and self.recent is None and self.state is not None
            and (self.pane is None if time is None else type(time) is float and self.covers(time))
            and type(score) is float and fabs(PyFloat_AS_DOUBLE(score)) <= MAX_SCORE
            and type(weight) is float and PyFloat_AS_DOUBLE(weight) == 1.0
        ):
            return False
        cdef double value = PyFloat_AS_DOUBLE(score)
        cdef int cell = 2 * side + (value > self.threshold)
        if self.pane is not None:
            self.pane.sketch.add_one(side, value, 1.0)
            (<Tally>AT(self.pane.tallies, cell)).add(1.0)
        self.state.sketch.count_sample(side, value, 1.0)
        (<Tally>AT(self.state.tallies, cell)).add(1.0)
        tidy(&self.state.sketch.store, 3)  # there is only one total, so time counts most
        return True

    cdef inline bint read(self, Sample* sample, y_true, score, y_pred, weight, time) except -1:
        """Fill in `sample`, and say whether it is an ordinary one."""
        sample.weight = number_of(weight)
        if not MIN_WEIGHT <= sample.weight <= MAX_WEIGHT:
            return False
        if time is not None or self.pane is not None:
            if not EARLIEST <= number_of(time) <= LATEST:
                return False
        sample.scored = score is not None
        sample.score = number_of(score)
        if not (fabs(sample.score) <= MAX_SCORE if sample.scored else y_pred is not None):
            return False
        sample.side = self.truth_of(y_true)
        sample.decision = UNDECIDED if y_pred is None else self.side_of(self.decisions, y_pred)
        self.find_cell(sample)
        return sample.side != UNKNOWN and sample.decision != UNKNOWN

    cdef inline bint covers(self, time) noexcept:
        """Whether a time is in range, and in the pane if there is one."""
        return self.earliest <= number_of(time) <= self.latest

    cdef inline void find_cell(self, Sample* sample) noexcept:
        cdef int predicted = sample.decision
        if predicted == UNDECIDED:
            predicted = sample.scored & (sample.score > self.threshold)
        sample.cell = 2 * sample.side + predicted if sample.weight else WEIGHTLESS

    cdef inline bint is_precise(self) noexcept:
        """Note a query, and say whether the state can answer it without being rebuilt."""
        self.unasked = 0
        return (self.pane is None and self.recent is None) or not (
            (<Tally>AT(self.state.sketch.weights, 0)).is_imprecise()
            or (<Tally>AT(self.state.sketch.weights, 1)).is_imprecise()
        )

    cdef int remember(self, tuple entry) except -1:
        """Put a sample among the recent ones, and take out the one that it pushes away."""
        cdef Sample oldest
        if self.state is not None and len(self.recent) == self.capacity:
            truth, score, decision, weight = <tuple?>self.recent[0]
            oldest.side = truth is True
            oldest.scored = score is not None
            oldest.score = number_of(score)
            oldest.decision = UNDECIDED if decision is None else decision is True
            oldest.weight = number_of(weight)
            self.find_cell(&oldest)
            self.state.remove(&oldest)
            self.unasked += 1
        self.append_recent(entry)
        return 0


cdef class BinaryFront:
    cdef BinaryLane lane
    cdef public double _sound_auc  # from this up, no caution can withhold the lane's AUC

    @property
    def _lane(self):
        return self.lane

    @_lane.setter
    def _lane(self, BinaryLane lane):
        self.lane = lane
        if lane is not None:
            lane.unasked = 0

    def update(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Count one sample, with its score, the decision that was made, or both. O(log bins)."""
        if not (
            y_pred is None and self.lane is not None
            and self.lane.add_plain(y_true, score, weight, time)
        ):
            self.count(y_true, score, y_pred, weight, time)

    @cython.final
    cdef inline int count(self, y_true, score, y_pred, weight, time) except -1:
        if self.lane is not None and self.lane.unasked > 2 * self.lane.capacity:
            self._fall_behind()
        cdef BinaryLane lane = self.lane
        cdef Sample sample
        cdef tuple entry = None
        cdef bint ordinary = lane is not None and lane.read(
            &sample, y_true, score, y_pred, weight, time
        )
        if ordinary and lane.pane is not None and number_of(time) > lane.latest:
            self._turn_to(time)
            lane = self.lane
        ordinary = ordinary and lane is not None and (lane.pane is None or lane.covers(time))
        if ordinary and lane.recent is not None:
            entry = as_tuple(&sample)
        if not ordinary or lane is not self.lane:
            self._update_checked(y_true, score, y_pred, weight, time)
            return 0
        if lane.pane is not None:
            lane.pane.add(&sample)
        if lane.recent is not None:
            lane.remember(entry)
        if lane.state is not None:
            lane.state.add(&sample)
        return 0

    def revert(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Undo an `update` that had the same arguments."""
        cdef BinaryLane lane = self.lane
        cdef Sample sample
        if (
            lane is not None
            and lane.state is not None
            and lane.pane is None
            and lane.recent is None
            and lane.read(&sample, y_true, score, y_pred, weight, time)
            and lane is self.lane
            and plainly_held(lane.state, &sample)
        ):
            lane.state.remove(&sample)
        else:
            self._revert_checked(y_true, score, y_pred, weight, time)

    @cython.binding(False)
    def roc_auc(self):
        """roc_auc($self)\n--\n
The chance that a positive outscores a negative, where a tie counts half. O(1)."""
        cdef double auc
        if self.lane is not None and self.lane.state is not None and self.lane.is_precise():
            auc = self.lane.state.sketch.running_auc()
            if not auc < self._sound_auc:
                return auc
        return self._roc_auc_checked()


def update_by_key(self, y_true, y_pred, w=1.0, *, time=None):
    """Count one sample. A window by time needs `time`."""
    score = looked_up(<dict>y_pred, self.pos_val) if type(y_pred) is dict else y_pred
    if PyFloat_Check(score) and (0.0 <= PyFloat_AS_DOUBLE(score) <= 1.0 or not self._is_loss):
        (<BinaryFront?>self.evaluator).count(y_true, score, None, w, time)
    else:
        self._update_any(y_true, y_pred, w, time=time)


cdef inline bint has_room_for(int64_t count, double total, double weight) noexcept:
    return total > weight if count > 1 else count == 1 and total == weight


cdef bint plainly_held(Target state, Sample* sample) except -1:
    """Whether BinaryState.holds is true with no allowance for rounding."""
    cdef Tally cell = <Tally>state.tallies[sample.cell], decided = <Tally>state.tallies[DECIDED]
    cdef int64_t count, samples = 0, scored
    cdef double weight = 0.0
    cdef int i
    for i in range(WEIGHTLESS):
        samples += (<Tally>state.tallies[i]).count
    scored = (<Tally>state.sketch.weights[0]).count + (<Tally>state.sketch.weights[1]).count
    if decided.count != (0 if sample.decision == UNDECIDED else samples):
        return False
    if scored != (samples if sample.scored else 0):
        return False
    if sample.scored:
        count = state.sketch.find(sample.side, sample.score, &weight)
        if not has_room_for(count, weight, sample.weight):
            return False
        if not 0.0 <= sample.score <= 1.0 or (<Tally>state.sketch.briers[sample.side]).count != (
            <Tally>state.sketch.weights[sample.side]
        ).count:
            return False
    return has_room_for(cell.count, cell.total, sample.weight)
