# The parser and the target of a comparison. A sample has a binary case for each model.

cdef enum:
    WITH_LOSSES = 8  # positions in PairedSums.tallies, after the eight cells
    FIRST_LOSS = 9
    PER_LOSS = 5


@cython.final
cdef class PairParser(Parser):
    cdef BinaryParser baseline, candidate

    def __cinit__(self, BinaryParser baseline not None, BinaryParser candidate not None):
        self.baseline, self.candidate = baseline, candidate

    cdef Sample parse(self, y_true, scores, decisions, weight):
        baseline, candidate = scores
        y_pred, candidate_pred = decisions
        return self.parse_pair(y_true, baseline, candidate, y_pred, candidate_pred, weight)

    cdef inline Sample parse_pair(
        self, y_true, baseline, candidate, y_pred, candidate_pred, weight
    ):
        cdef Sample sample = new_sample(2, weight)
        if (
            sample is not None
            and self.baseline.parse_case(&sample.cases[0], y_true, baseline, y_pred)
            and self.candidate.parse_case(&sample.cases[1], y_true, candidate, candidate_pred)
        ):
            return sample
        return None

    cdef Sample unpack(self, tuple fields):
        truth, (baseline, candidate), (y_pred, candidate_pred), weight = fields
        cdef Sample sample = new_sample(2, weight)
        if sample is not None:
            unpack_case(sample.cases, truth, baseline, y_pred, self.baseline.threshold)
            threshold = self.candidate.threshold
            unpack_case(sample.cases + 1, truth, candidate, candidate_pred, threshold)
        return sample

    cdef tuple pack(self, Sample sample):
        cdef Case* cases = sample.cases
        scores = given_score(&cases[0]), given_score(&cases[1])
        decisions = given_decision(&cases[0]), given_decision(&cases[1])
        return cases[0].side == 1, scores, decisions, given_weight(sample)

    cdef Target target_of(self, state):
        return PairTarget.__new__(PairTarget, state)


@cython.final
cdef class PairTarget(Target):
    cdef BinaryTarget own, theirs
    cdef tuple tallies
    cdef JointCore joint

    def __cinit__(self, state):
        self.own, self.theirs = BinaryTarget(state.baseline), BinaryTarget(state.candidate)
        self.tallies = checked_tallies(state.sums.tallies)
        self.joint = <JointCore?>state.joint
        self.backlog = 1
        if len(self.tallies) < FIRST_LOSS + 2 * PER_LOSS:
            raise TypeError("not a paired state")

    cdef bint accepts(self, Sample sample, bint is_locked) except -1:
        """Python thins a joint sketch that has grown too full."""
        return is_locked or self.joint.joint.filled < self.joint.joint.limit

    cdef int add(self, Sample sample, double weight) except -1:
        cdef Case* first = &sample.cases[0]
        cdef Case* second = &sample.cases[1]
        cdef int side = first.side
        cdef double own_loss = 0.0, their_loss = 0.0
        if first.scored:
            own_loss = self.own.sketch.count_sample(side, first.score, weight)
        if second.scored:
            their_loss = self.theirs.sketch.count_sample(side, second.score, weight)
        self.own.add_decision(first, weight)
        self.theirs.add_decision(second, weight)
        self.change_sums(first, second, own_loss, their_loss, weight, True)
        tidy(&self.own.sketch.store, self.backlog)
        tidy(&self.theirs.sketch.store, self.backlog)
        if first.scored and second.scored:
            self.joint.joint.count += 1
            joint_offer(
                &self.joint.joint, side, key_of(first.score), key_of(second.score), 1, weight
            )
            self.joint.fit()
        return 0

    cdef int remove(self, Sample sample) except -1:
        cdef Case* first = &sample.cases[0]
        cdef Case* second = &sample.cases[1]
        cdef double own_loss = log_loss_of(first.side, first.score)
        cdef double their_loss = log_loss_of(first.side, second.score)
        self.own.remove_case(first, sample.weight)
        self.theirs.remove_case(second, sample.weight)
        self.change_sums(first, second, own_loss, their_loss, sample.weight, False)
        if first.scored and second.scored:
            self.joint.remove(first.side, first.score, second.score, sample.weight)
        return 0

    cdef inline void change_sums(
        self, Case* first, Case* second, double own, double theirs, double weight, bint is_added
    ) noexcept:
        """`own` and `theirs` are the two log losses."""
        self.change(2 * first.cell + second.cell % 2, weight, is_added)
        if is_probability(first) and is_probability(second):
            self.change(WITH_LOSSES, weight, is_added)
            self.change_losses(FIRST_LOSS, own, theirs, weight, is_added)
            own, theirs = brier_of(first.side, first.score), brier_of(first.side, second.score)
            self.change_losses(FIRST_LOSS + PER_LOSS, own, theirs, weight, is_added)

    cdef inline void change_losses(
        self, int start, double own, double theirs, double weight, bint is_added
    ) noexcept:
        cdef double rise = theirs - own
        self.change(start, weight * own, is_added)
        if rise:
            start += 1 + (rise < 0)
            self.change(start, weight * fabs(rise), is_added)
            self.change(start + 2, weight * sqrt(fabs(rise)), is_added)

    cdef inline void change(self, int position, double term, bint is_added) noexcept:
        if is_added:
            (<Tally>AT(self.tallies, position)).add(term)
        elif (<Tally>AT(self.tallies, position)).count:
            (<Tally>AT(self.tallies, position)).remove(term)


cdef inline bint is_probability(Case* case) noexcept:
    return case.scored and 0.0 <= case.score <= 1.0
