# The parser and the target of a multilabel task. A sample has a binary case for each label.

@cython.final
cdef class LabelSetParser(Parser):
    cdef tuple names, thresholds
    cdef dict places, given_truths, given_decisions
    cdef Py_ssize_t size
    cdef bint has_text_names

    def __cinit__(self, thresholds, given_truths, given_decisions):
        self.names = tuple(thresholds)
        self.thresholds = tuple([float(thresholds[name]) for name in self.names])
        self.size = len(self.names)
        self.has_text_names = all([isinstance(name, str) for name in self.names])
        self.places = dict(zip(self.names, range(self.size)))
        self.given_truths, self.given_decisions = <dict?>given_truths, <dict?>given_decisions

    cdef Sample parse(self, y_true, score, y_pred, weight):
        cdef Sample sample = new_sample(self.size, weight)
        cdef Py_ssize_t i
        if sample is None or (score is None and y_pred is None):
            return None
        cdef Case* cases = sample.cases
        if not self.parse_indicators(y_true, self.given_truths, cases):
            return None
        for i in range(self.size):
            cases[i].side, cases[i].decision = cases[i].score == 1, UNDECIDED
            cases[i].scored, cases[i].score = False, 0.0
        if y_pred is not None:
            if not self.parse_indicators(y_pred, self.given_decisions, cases):
                return None
            for i in range(self.size):
                cases[i].decision = cases[i].score == 1
                cases[i].scored, cases[i].score = False, 0.0
        if score is not None and not self.parse_scores(score, cases):
            return None
        for i in range(self.size):
            find_cell(&cases[i], self.threshold(i))
        self.summarise(sample)
        return sample

    cdef bint parse_indicators(self, row, dict given, Case* cases) except -1:
        """Give blank cases a score of 1 for each label that is present."""
        cdef Py_ssize_t i
        cdef bint has_zero = False, has_minus = False
        if type(row) is set or type(row) is frozenset or self.is_list_of_names(row):
            for name in row:
                i = place_of(self.places, name)
                if i < 0:
                    return False
                cases[i].score = 1.0
            return True
        if self.read_values(row, cases) < 0:
            return False
        for i in range(self.size):
            has_zero |= cases[i].scored & (cases[i].score == 0)
            has_minus |= cases[i].score == -1
            if (cases[i].score != 0) & (fabs(cases[i].score) != 1):
                return False
        return (not has_zero or 0 in given) and (not has_minus or -1 in given)

    cdef inline bint is_list_of_names(self, row) except -1:
        if not (self.has_text_names and (type(row) is list or type(row) is tuple)):
            return False
        for name in row:
            if not isinstance(name, str):
                return False
        return True

    cdef bint parse_scores(self, row, Case* cases) except -1:
        cdef Py_ssize_t i, named = self.read_values(row, cases)
        cdef double lowest = 0.0, highest = 1.0
        if named == self.size:
            lowest, highest = -MAX_SCORE, MAX_SCORE
        for i in range(self.size):
            cases[i].scored = True
            if not lowest <= cases[i].score <= highest:
                return False
        return named >= 0

    cdef inline Py_ssize_t read_values(self, row, Case* cases) except -2:
        if type(row) is dict:
            return read_named(row, self.names, self.places, cases)
        return self.size if read_row(row, cases, self.size) else -1

    cdef inline double threshold(self, Py_ssize_t place) noexcept:
        return PyFloat_AS_DOUBLE(<object>AT(self.thresholds, place))

    cdef int summarise(self, Sample sample) except -1:
        cdef Py_ssize_t i
        cdef Py_ssize_t[4] counts = [0, 0, 0, 0]  # TN, FP, FN and TP
        for i in range(self.size):
            counts[sample.cases[i].cell] += 1
        sample.outcome = (counts[3], counts[1], counts[2])
        sample.rankings[0] = sample.rankings[1] = NAN
        if sample.cases[0].scored and counts[2] + counts[3]:
            rank_row(sample.cases, self.size, sample.rankings)
        return 0

    cdef Sample unpack(self, tuple fields):
        truths, scores, decisions, weight = fields
        cdef Sample sample = new_sample(self.size, weight)
        cdef Py_ssize_t i
        if sample is None:
            return None
        for i in range(self.size):
            score = None if scores is None else PySequence_GetItem(scores, i)
            decision = None if decisions is None else PySequence_GetItem(decisions, i)
            truth = PySequence_GetItem(truths, i)
            unpack_case(&sample.cases[i], truth, score, decision, self.threshold(i))
        self.summarise(sample)
        return sample

    cdef tuple pack(self, Sample sample):
        cdef Case* cases = sample.cases
        cdef Py_ssize_t i
        scores = decisions = None
        if cases[0].scored:
            scores = [cases[i].score for i in range(self.size)]
        if cases[0].decision != UNDECIDED:
            decisions = [cases[i].decision == 1 for i in range(self.size)]
        truths = [cases[i].side == 1 for i in range(self.size)]
        return truths, scores, decisions, given_weight(sample)

    cdef Target target_of(self, state):
        return LabelSetTarget.__new__(LabelSetTarget, state, self.size)


cdef void rank_row(Case* cases, Py_ssize_t size, double* rankings) noexcept:
    """Find a row's AUC and average precision, as `row_rankings` does and in its order."""
    cdef Py_ssize_t i, turn, found, flagged, above, positives = 0
    cdef double own, wins = 0.0, precisions = 0.0
    for i in range(size):  # the places of the positives, by falling score
        if cases[i].side:
            turn, positives = positives, positives + 1
            while turn and cases[cases[turn - 1].place].score < cases[i].score:
                cases[turn].place = cases[turn - 1].place
                turn -= 1
            cases[turn].place = i
    for turn in range(positives):
        own, found, flagged, above = cases[cases[turn].place].score, 0, 0, 0
        for i in range(size):
            above += cases[i].score > own
            flagged += cases[i].score >= own
            found += cases[i].side & (cases[i].score >= own)
        wins += size - (above + flagged - 1) / 2.0
        precisions += <double>found / flagged
    wins -= positives * (positives + 1) / 2.0
    rankings[0] = wins / (positives * (size - positives)) if positives < size else NAN
    rankings[1] = precisions / positives


@cython.final
cdef class LabelSetTarget(Target):
    cdef tuple labels
    cdef dict outcomes
    cdef tuple rankings  # for each, the tally of weights and then that of values

    def __cinit__(self, state, size):
        self.labels = tuple([BinaryTarget.__new__(BinaryTarget, s) for s in state.labels.values()])
        self.outcomes = <dict?>state.outcomes
        self.rankings = checked_tallies([t for pair in state.rankings.values() for t in pair])
        if len(self.labels) != size or len(self.rankings) != 4:
            raise TypeError("not a state of these labels")

    cdef bint holds(self, Sample sample) except -1:
        cdef Py_ssize_t i
        for i in range(len(self.labels)):
            if not (<BinaryTarget>AT(self.labels, i)).holds_case(&sample.cases[i], sample.weight):
                return False
        for i in range(2):
            if not isnan(sample.rankings[i]) and not (<Tally>AT(self.rankings, 2 * i)).count:
                return False
        return sample.outcome in self.outcomes

    cdef int add(self, Sample sample, double weight) except -1:
        cdef Py_ssize_t i
        for i in range(len(self.labels)):
            (<BinaryTarget>AT(self.labels, i)).add_case(&sample.cases[i], weight)
        for i in range(2):
            if not isnan(sample.rankings[i]):
                (<Tally>AT(self.rankings, 2 * i)).add(weight)
                (<Tally>AT(self.rankings, 2 * i + 1)).add(weight * sample.rankings[i])
        return add_under(self.outcomes, sample.outcome, weight)

    cdef int remove(self, Sample sample) except -1:
        cdef double weight = sample.weight
        cdef Py_ssize_t i
        for i in range(len(self.labels)):
            (<BinaryTarget>AT(self.labels, i)).remove_case(&sample.cases[i], weight)
        for i in range(2):
            if not isnan(sample.rankings[i]):
                (<Tally>AT(self.rankings, 2 * i)).remove(weight)
                (<Tally>AT(self.rankings, 2 * i + 1)).remove(weight * sample.rankings[i])
        return remove_under(self.outcomes, sample.outcome, weight)
