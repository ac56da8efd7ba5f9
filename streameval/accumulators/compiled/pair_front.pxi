# PairFront and its lane.

cdef enum:
    WITH_LOSSES = 8  # positions in PairedSums.tallies, after the eight cells
    FIRST_LOSS = 9
    PER_LOSS = 5


@cython.final
cdef class PairTarget:
    """What a PairedState has besides its two binary states."""

    cdef tuple tallies
    cdef JointCore joint

    def __cinit__(self, state):
        self.tallies = checked_tallies(state.sums.tallies)
        self.joint = <JointCore?>state.joint
        if len(self.tallies) < FIRST_LOSS + 2 * PER_LOSS:
            raise TypeError("not a paired state")

    cdef inline int add(self, Sample* first, Sample* second, const double* losses) except -1:
        cdef double weight = first.weight, change
        cdef int loss, start
        joint_add(&self.joint.joint, first.side, key_of(first.score), key_of(second.score), weight)
        (<Tally>self.tallies[2 * first.cell + second.cell % 2]).add(weight)
        if losses == NULL:
            return 0
        (<Tally>self.tallies[WITH_LOSSES]).add(weight)
        for loss in range(2):
            start, change = FIRST_LOSS + PER_LOSS * loss, losses[2 * loss + 1] - losses[2 * loss]
            (<Tally>self.tallies[start]).add(weight * losses[2 * loss])
            if change:
                start += 1 + (change < 0)
                (<Tally>self.tallies[start]).add(weight * fabs(change))
                (<Tally>self.tallies[start + 2]).add(weight * sqrt(fabs(change)))
        return 0


@cython.final
cdef class PairLane:
    cdef BinaryLane baseline, candidate
    cdef PairTarget state, pane

    def __cinit__(self, BinaryLane baseline not None, BinaryLane candidate not None, state, pane):
        self.baseline, self.candidate = baseline, candidate
        self.state = None if state is None else PairTarget(state)
        self.pane = None if pane is None else PairTarget(pane)


cdef inline int add_through(BinaryLane lane, Sample* sample) except -1:
    if lane.pane is not None:
        lane.pane.add(sample)
    if lane.state is not None:
        lane.state.add(sample)
    return 0


cdef class PairFront:
    cdef PairLane lane

    @property
    def _lane(self):
        return self.lane

    @_lane.setter
    def _lane(self, PairLane lane):
        self.lane = lane

    def update(
        self, y_true, baseline=None, candidate=None, *,
        y_pred=None, candidate_pred=None, weight=1.0, time=None,
    ):
        """Count one case, with each model's score, the decision that it made, or both."""
        cdef PairLane lane = self.lane
        cdef Sample first, second
        cdef double[4] losses
        cdef double* given = NULL
        if not (
            lane is not None
            and lane.baseline.read(&first, y_true, baseline, y_pred, weight, time)
            and lane.candidate.read(&second, y_true, candidate, candidate_pred, weight, time)
            and (lane.pane is None or lane.baseline.covers(time))
            and first.scored
            and second.scored
            and lane is self.lane
        ):
            scores, decisions = (baseline, candidate), (y_pred, candidate_pred)
            self._update_checked(y_true, scores, decisions, weight, time)
            return
        if 0.0 <= first.score <= 1.0 and 0.0 <= second.score <= 1.0:
            losses[0] = log_loss_of(first.side, first.score)
            losses[1] = log_loss_of(first.side, second.score)
            losses[2] = brier_of(first.side, first.score)
            losses[3] = brier_of(first.side, second.score)
            given = losses
        if lane.pane is not None:
            lane.pane.add(&first, &second, given)
        if lane.state is not None:
            lane.state.add(&first, &second, given)
        add_through(lane.baseline, &first)
        add_through(lane.candidate, &second)
