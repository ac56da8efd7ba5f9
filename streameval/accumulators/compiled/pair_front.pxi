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

    cdef inline int add(
        self, Target own, Target theirs, Sample* first, Sample* second, int backlog_per_bin
    ) except -1:
        cdef double weight = first.weight
        cdef int side = first.side
        cdef double own_loss = own.sketch.count_sample(side, first.score, weight)
        cdef double their_loss = theirs.sketch.count_sample(side, second.score, weight)
        own.add_decision(first)
        theirs.add_decision(second)
        (<Tally>AT(self.tallies, 2 * first.cell + second.cell % 2)).add(weight)
        if 0.0 <= first.score <= 1.0 and 0.0 <= second.score <= 1.0:
            (<Tally>AT(self.tallies, WITH_LOSSES)).add(weight)
            self.add_losses(0, own_loss, their_loss, weight)
            self.add_losses(1, brier_of(side, first.score), brier_of(side, second.score), weight)
        self.joint.joint.count += 1
        joint_offer(&self.joint.joint, side, key_of(first.score), key_of(second.score), 1, weight)
        tidy(&own.sketch.store, backlog_per_bin)
        return tidy(&theirs.sketch.store, backlog_per_bin)

    cdef inline void add_losses(self, int kind, double own, double theirs, double weight) noexcept:
        cdef int start = FIRST_LOSS + PER_LOSS * kind
        cdef double change = theirs - own
        (<Tally>AT(self.tallies, start)).add(weight * own)
        if change:
            start += 1 + (change < 0)
            (<Tally>AT(self.tallies, start)).add(weight * fabs(change))
            (<Tally>AT(self.tallies, start + 2)).add(weight * sqrt(fabs(change)))


@cython.final
cdef class PairLane:
    cdef BinaryLane baseline, candidate
    cdef PairTarget state, pane

    def __cinit__(self, BinaryLane baseline not None, BinaryLane candidate not None, state, pane):
        self.baseline, self.candidate = baseline, candidate
        self.state = None if state is None else PairTarget(state)
        self.pane = None if pane is None else PairTarget(pane)
        for side in (baseline, candidate):
            if ((<BinaryLane>side).state is None, (<BinaryLane>side).pane is None) != (
                state is None, pane is None
            ):
                raise TypeError("the lanes must have the same targets")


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
        if lane.pane is not None:
            lane.pane.add(lane.baseline.pane, lane.candidate.pane, &first, &second, 1)
        if lane.state is not None:
            lane.state.add(lane.baseline.state, lane.candidate.state, &first, &second, 3)
            lane.state.joint.fit()
        if lane.pane is not None:
            lane.pane.joint.fit()
