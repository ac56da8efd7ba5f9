# The parser and the target of a binary task.

cdef enum:
    WEIGHTLESS = 4  # positions in BinaryState.tallies, after the four confusion cells
    DECIDED = 5

cdef object NO_LABEL = object()


@cython.final
cdef class Sides:
    """The labels that have passed the checks, and whether each is positive."""

    cdef dict known
    cdef object negative, positive  # the first of each, which need no look-up

    def __cinit__(self, dict known not None):
        self.known = known
        self.negative = self.positive = NO_LABEL

    cdef inline int of(self, label) except -3:
        cdef int side = label is self.positive
        if side + (label is self.negative):  # `or` would be a branch on the class
            return side
        return self.look_up(label)

    cdef int look_up(self, label) except -3:
        name = name_of(label)
        cdef int side = name is self.positive
        if side + (name is self.negative):
            return side
        meaning = looked_up(self.known, name)
        if meaning is None:
            return UNKNOWN
        if meaning is True and self.positive is NO_LABEL:
            self.positive = name
        elif meaning is False and self.negative is NO_LABEL:
            self.negative = name
        return meaning is True


@cython.final
cdef class BinaryParser(Parser):
    cdef double threshold
    cdef object positive
    cdef Sides truths, decisions

    def __cinit__(self, threshold, positive, truths, decisions):
        self.threshold, self.positive = threshold, True if positive is None else positive
        self.truths, self.decisions = Sides(truths), Sides(decisions)

    cdef Sample parse(self, y_true, score, y_pred, weight):
        cdef Sample sample = new_sample(1, weight)
        if sample is None or not self.parse_case(sample.cases, y_true, score, y_pred):
            return None
        return sample

    cdef inline bint parse_case(self, Case* case, y_true, score, y_pred) except -1:
        case.scored = score is not None
        case.score = number_of(score) if case.scored else 0.0
        return self.parse_labels(case, y_true, y_pred)

    cdef inline bint parse_labels(self, Case* case, y_true, y_pred) except -1:
        """Complete a case that has its score, and say whether it is ordinary."""
        if not (fabs(case.score) <= MAX_SCORE if case.scored else y_pred is not None):
            return False
        case.side = self.truths.of(y_true)
        case.decision = UNDECIDED if y_pred is None else self.decisions.of(y_pred)
        find_cell(case, self.threshold)
        return case.side != UNKNOWN and case.decision != UNKNOWN

    cdef Sample unpack(self, tuple fields):
        truth, score, decision, weight = fields
        cdef Sample sample = new_sample(1, weight)
        if sample is not None:
            unpack_case(sample.cases, truth, score, decision, self.threshold)
        return sample

    cdef tuple pack(self, Sample sample):
        cdef Case* case = sample.cases
        return case.side == 1, given_score(case), given_decision(case), given_weight(sample)

    cdef Target target_of(self, state):
        return BinaryTarget.__new__(BinaryTarget, state)


cdef inline void find_cell(Case* case, double threshold) noexcept:
    cdef int predicted = case.decision
    if predicted == UNDECIDED:
        predicted = case.score > threshold
    case.cell = 2 * case.side + predicted


cdef inline int unpack_case(Case* case, truth, score, decision, double threshold) except -1:
    case.side = truth is True
    case.scored = score is not None
    if case.scored:
        case.score = number_of(score)
    case.decision = UNDECIDED if decision is None else decision is True
    find_cell(case, threshold)
    return 0


cdef inline object given_score(Case* case):
    return <object>case.score if case.scored else None


cdef inline object given_decision(Case* case):
    return None if case.decision == UNDECIDED else case.decision == 1


@cython.final
cdef class BinaryTarget(Target):
    cdef tuple tallies
    cdef SketchCore sketch

    def __cinit__(self, state):
        self.tallies = checked_tallies(state.tallies)
        self.sketch = <SketchCore?>state.sketch
        self.backlog = 1
        if len(self.tallies) <= DECIDED:
            raise TypeError("not a binary state")

    cdef bint holds(self, Sample sample) except -1:
        return self.holds_case(sample.cases, sample.weight)

    cdef int add(self, Sample sample, double weight) except -1:
        return self.add_case(sample.cases, weight)

    cdef int remove(self, Sample sample) except -1:
        return self.remove_case(sample.cases, sample.weight)

    cdef inline int add_case(self, Case* case, double weight) except -1:
        if not case.scored:
            self.add_decision(case, weight)
            return 0
        self.sketch.count_sample(case.side, case.score, weight)
        self.add_decision(case, weight)
        return tidy(&self.sketch.store, self.backlog)

    cdef inline void add_decision(self, Case* case, double weight) noexcept:
        if case.decision != UNDECIDED:
            (<Tally>AT(self.tallies, DECIDED)).add(weight)
        (<Tally>AT(self.tallies, case.cell)).add(weight)

    cdef inline int remove_case(self, Case* case, double weight) except -1:
        if case.scored:
            self.sketch.remove_one(case.side, case.score, weight)
        if case.decision != UNDECIDED:
            (<Tally>AT(self.tallies, DECIDED)).remove(weight)
        (<Tally>AT(self.tallies, case.cell)).remove(weight)
        return 0

    cdef bint holds_case(self, Case* case, double weight) except -1:
        cdef int64_t samples = 0, decided = (<Tally>AT(self.tallies, DECIDED)).count
        cdef int i
        for i in range(WEIGHTLESS):
            samples += (<Tally>AT(self.tallies, i)).count
        if decided == (samples if case.decision == UNDECIDED else 0):
            return False
        if not tally_holds(<object>AT(self.tallies, case.cell), weight):
            return False
        if case.scored:
            return sketch_holds(self.sketch, case.side, case.score, weight)
        return not (<Tally>AT(self.sketch.weights, case.side)).count

    cdef inline bint is_imprecise(self) noexcept:
        return (
            (<Tally>AT(self.sketch.weights, 0)).is_imprecise()
            or (<Tally>AT(self.sketch.weights, 1)).is_imprecise()
        )
