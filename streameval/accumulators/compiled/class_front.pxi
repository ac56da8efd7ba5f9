# ClassFront and its lane.

@cython.final
cdef class ClassLane:
    cdef dict routes, ranks
    cdef tuple names, by_precedence, sketches, named
    cdef Tally scored
    cdef SketchCore confidence
    cdef object recent
    cdef Py_ssize_t capacity

    def __cinit__(
        self, dict routes not None, names, by_precedence, sketches, Tally scored not None, named,
        dict ranks not None, SketchCore confidence not None, recent,
    ):
        self.routes = routes
        self.names = tuple(names)
        self.by_precedence = tuple([range(len(self.names))[i] for i in by_precedence])
        self.sketches = tuple([<SketchCore?>sketch for sketch in sketches])
        self.scored, self.named = scored, checked_tallies(named)
        self.ranks, self.confidence = ranks, confidence
        self.recent, self.capacity = recent, 0 if recent is None else recent.maxlen
        if not len(self.names) == len(self.by_precedence) == len(self.sketches):
            raise ValueError("the lane's parts differ in length")

    cdef inline tuple route(self, y_true, y_pred):
        row = looked_up(self.routes, y_true)
        return None if row is None else looked_up(<dict?>row, y_pred)

    cdef bint add_decided(self, y_true, y_pred, double weight) except -1:
        """Add a sample without scores to a cell that exists, or say no."""
        cdef tuple oldest, entry, route = self.route(y_true, y_pred)
        if route is None:
            return False
        if self.recent is not None:
            if not (is_plain_name(y_true) and is_plain_name(y_pred)):
                return False
            entry = (y_true, (), (), y_pred, weight)
            if len(self.recent) == self.capacity:
                oldest = self.recent[0]
                if len(oldest) != len(entry):
                    return False
                if not self.remove_decided(oldest[0], oldest[3], number_of(oldest[4])):
                    return False
            self.recent.append(entry)
        for tally in route:
            (<Tally?>tally).add(weight)
        return True

    cdef bint remove_decided(self, y_true, y_pred, double weight) except -1:
        """A cell's last sample may take a class with it, which the checked route sees to."""
        cdef tuple route = self.route(y_true, y_pred)
        if not route or self.scored.count:
            return False
        cdef Tally cell = <Tally?>route[0]
        if cell.count < 2 or not 0 < weight < cell.total:
            return False
        for tally in route:
            (<Tally?>tally).remove(weight)
        return True

    cdef bint add_scored(self, y_true, scores, y_pred, double weight) except -1:
        """Add a dict of probabilities that names every class in the lane's order, or say no."""
        if type(scores) is not dict or not self.names or tuple(scores) != self.names:
            return False
        cdef list values = list((<dict>scores).values())
        cdef Py_ssize_t i, best = 0, truth, rank = 1
        cdef bint wins_ties = True
        cdef double score, own, highest = -1.0
        if len(values) != len(self.names):
            return False
        for i in self.by_precedence:
            score = number_of(values[i])
            if not 0.0 <= score <= 1.0:
                return False
            if score > highest:
                best, highest = i, score
        cdef tuple route = self.route(y_true, self.names[best] if y_pred is None else y_pred)
        if route is None:
            return False
        truth = self.names.index(y_true)
        if y_pred is not None:
            best = self.names.index(y_pred)
        own = number_of(values[truth])
        for i in self.by_precedence:
            wins_ties &= i != truth
            score = number_of(values[i])
            rank += score > own or (wins_ties and score == own)
        cdef Tally ranked = self.ranks.get(rank)
        if ranked is None:
            return False
        self.confidence.add_one(best == truth, number_of(values[best]), weight)
        ranked.add(weight)
        for i in range(len(values)):
            (<SketchCore>self.sketches[i]).add_one(i == truth, number_of(values[i]), weight)
        for tally in route:
            (<Tally?>tally).add(weight)
        for tally in self.named:
            (<Tally>tally).add(0.0)
        self.scored.add(weight)
        return True


cdef class ClassFront:
    cdef public ClassLane _lane

    def update(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Count one sample, with a dict or row of scores, the predicted class, or both."""
        cdef ClassLane lane = self._lane
        cdef double amount = number_of(weight)
        if lane is not None and is_ordinary(amount, time):
            if score is None:
                if lane.add_decided(y_true, y_pred, amount):
                    return
            elif lane.add_scored(y_true, score, y_pred, amount):
                return
        self._update_checked(y_true, score, y_pred, weight, time)

    def revert(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Undo an `update` that had the same arguments."""
        cdef ClassLane lane = self._lane
        cdef double amount = number_of(weight)
        if not (
            lane is not None
            and lane.recent is None
            and score is None
            and is_ordinary(amount, time)
            and lane.remove_decided(y_true, y_pred, amount)
        ):
            self._revert_checked(y_true, score, y_pred, weight, time)


cdef inline bint is_ordinary(double weight, time) noexcept:
    return MIN_WEIGHT <= weight <= MAX_WEIGHT and (
        time is None or EARLIEST <= number_of(time) <= LATEST
    )
