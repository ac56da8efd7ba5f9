# The parser and the target of a multiclass task. A sample with scores has a case for each class.

cdef enum:
    UNRANKED = 0

cdef double MOST_BRIER = 1e4
cdef object EXP = np.exp, SUM = np.add.reduce, EMPTY = np.empty


@cython.final
cdef class ClassParser(Parser):
    cdef tuple names
    cdef dict places, labels
    cdef Py_ssize_t size
    cdef double fewest_named, lowest, highest
    cdef bint is_declared, softmax

    def __cinit__(self, names, labels, is_declared, softmax, fewest_named, outside):
        self.names = tuple(names)
        self.size = len(self.names)
        self.places = dict(zip(self.names, range(self.size)))
        self.labels = {name: self.places[name] for name in labels}
        self.is_declared, self.softmax, self.fewest_named = is_declared, softmax, fewest_named
        self.lowest, self.highest = 0.0, 1.0
        if outside or softmax:
            self.lowest, self.highest = -MAX_SCORE, MAX_SCORE

    cdef Sample parse(self, y_true, score, y_pred, weight):
        cdef Sample sample = new_sample(0 if score is None else self.size, weight)
        if sample is None or (score is None and y_pred is None):
            return None
        sample.truth = place_of(self.labels, y_true)
        if y_pred is not None:
            sample.prediction = place_of(self.labels, y_pred)
        if sample.truth < 0 or sample.prediction < 0:
            return None
        if score is not None:
            if not self.parse_scores(sample, score):
                return None
            if y_pred is None:
                sample.prediction = self.highest_of(sample.cases)
            self.find_rank(sample)
        return sample

    cdef bint parse_scores(self, Sample sample, score) except -1:
        cdef Py_ssize_t i
        if type(score) is dict:
            sample.named = read_named(score, self.names, self.places, sample.cases)
        elif self.is_declared and read_row(score, sample.cases, self.size):
            sample.named = self.size
        if sample.named < 1 or sample.named < self.fewest_named:
            return False
        for i in range(self.size):
            if not self.lowest <= sample.cases[i].score <= self.highest:
                return False
        if self.softmax:
            if sample.named < self.size:
                return False
            self.apply_softmax(sample.cases)
        return True

    cdef int apply_softmax(self, Case* cases) except -1:
        """numpy takes the powers and their sum, so that they round as they do in a batch."""
        row = EMPTY(self.size)
        cdef double* powers = <double*>(<NumpyArray*><PyObject*>row).data
        cdef double total, top = cases[self.highest_of(cases)].score
        cdef Py_ssize_t i
        for i in range(self.size):
            powers[i] = cases[i].score - top
        total = SUM(EXP(row, row))
        for i in range(self.size):
            cases[i].score, cases[i].place = powers[i] / total, i
        return 0

    cdef inline Py_ssize_t highest_of(self, Case* cases) noexcept:
        cdef Py_ssize_t i, best = 0
        cdef double top = -INFINITY
        for i in range(self.size):
            if cases[i].scored & (cases[i].score > top):
                best, top = i, cases[i].score
        return best

    cdef inline void find_rank(self, Sample sample) noexcept:
        cdef Case* cases = sample.cases
        cdef double own = cases[sample.truth].score
        cdef Py_ssize_t i, rank = 1
        for i in range(sample.truth):
            rank += cases[i].scored & (cases[i].score >= own)
        for i in range(sample.truth + 1, self.size):
            rank += cases[i].scored & (cases[i].score > own)
        sample.rank = rank if cases[sample.truth].scored else UNRANKED

    cdef Sample unpack(self, tuple fields):
        truth, names, scores, prediction, weight = fields
        cdef Sample sample = new_sample(self.size if names else 0, weight)
        if sample is None:
            return None
        sample.truth = place_of(self.places, truth)
        sample.prediction = place_of(self.places, prediction)
        if sample.truth < 0 or sample.prediction < 0:
            return None
        if names is self.names and read_row(scores, sample.cases, self.size):
            sample.named = self.size
        elif names:
            sample.named = read_pairs(names, scores, self.places, sample.cases)
        if sample.named > 0:
            self.find_rank(sample)
        return None if sample.named < 0 else sample

    cdef tuple pack(self, Sample sample):
        cdef Case* cases = sample.cases
        cdef Py_ssize_t i
        cdef bint is_in_order = sample.named == self.size
        names, scores = self.names, PyTuple_New(sample.named)
        for i in range(sample.named):
            is_in_order &= cases[i].place == i
            set_item(scores, i, cases[cases[i].place].score)
        if not is_in_order:
            names = PyTuple_New(sample.named)
            for i in range(sample.named):
                set_item(names, i, self.names[cases[i].place])
        truth, prediction = self.names[sample.truth], self.names[sample.prediction]
        return truth, names, scores, prediction, given_weight(sample)

    cdef Target target_of(self, state):
        return ClassTarget.__new__(ClassTarget, self, state)


cdef inline void set_item(tuple items, Py_ssize_t place, item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(items, place, item)


cdef Py_ssize_t read_named(dict values, tuple names, dict places, Case* cases) except -2:
    """Make a dict's values the scores of blank cases. Return how many, or -1 for an odd name."""
    cdef Py_ssize_t place, count = 0
    for name, value in values.items():
        if count < len(names) and <PyObject*>name == AT(names, count):
            place = count
        else:
            place = place_of(places, name)
        if not note_score(cases, count, place, value):
            return -1
        count += 1
    return count


cdef Py_ssize_t read_pairs(names, values, dict places, Case* cases) except -2:
    cdef Py_ssize_t count = 0
    for name in names:
        if not note_score(cases, count, place_of(places, name), PySequence_GetItem(values, count)):
            return -1
        count += 1
    return count


cdef inline bint note_score(Case* cases, Py_ssize_t turn, Py_ssize_t place, value) noexcept:
    if place < 0 or cases[place].scored:
        return False
    cases[place].scored, cases[place].score, cases[turn].place = True, number_of(value), place
    return True


@cython.final
cdef class ClassTarget(Target):
    cdef ClassParser parser
    cdef object state
    cdef dict routes, classes, ranks
    cdef Tally right, wrong, scored, briers, roots
    cdef SketchCore confidence
    cdef tuple sketches, named  # by place, with None for a class that the state lacks
    cdef Py_ssize_t found  # how many are not None
    cdef tuple coming, leaving  # routes

    def __cinit__(self, ClassParser parser not None, state):
        self.parser, self.state = parser, state
        self.routes, self.classes = <dict?>state.routes, <dict?>state.classes
        self.right, self.wrong = <Tally?>state.right, <Tally?>state.wrong
        self.scored = <Tally?>state.scored
        self.ranks, self.confidence = <dict?>state.top.ranks, <SketchCore?>state.top.confidence
        self.briers, self.roots = <Tally?>state.top.briers[0], <Tally?>state.top.briers[1]

    cdef bint accepts(self, Sample sample, bint is_locked) except -1:
        if sample.named and not self.finds_classes():
            return False
        cdef tuple route = self.route_of(sample)
        if route is None or not self.has_classes_of(sample):
            if not is_locked:
                return False
            route = self.state.make_room(self.parser.fields_of(sample))
            if sample.named and not self.finds_classes():
                return False
        self.coming = route
        return True

    cdef bint releases(self, Sample sample) except -1:
        cdef tuple route = self.route_of(sample)
        cdef Py_ssize_t i
        if not route or (<Tally?>route[0]).count < 2:
            return False
        if sample.named:
            if not (self.finds_classes() and self.has_classes_of(sample)):
                return False
            for i in range(len(self.named)):
                if sample.cases[i].scored and (<Tally>AT(self.named, i)).count < 2:
                    return False
        self.leaving = route
        return True

    cdef bint holds(self, Sample sample) except -1:
        cdef double weight = sample.weight
        cdef Py_ssize_t i
        if not tally_holds(self.leaving[0], weight):
            return False
        if not sample.named:
            return not self.scored.count
        for i in range(len(self.sketches)):
            sketch = self.sketches[i]
            if sketch is not None and not sketch_holds(
                <SketchCore>sketch, i == sample.truth, sample.cases[i].score, weight
            ):
                return False
        return (
            self.scored.count == self.briers.count
            and tally_holds(self.ranks.get(sample.rank), weight)
            and sketch_holds(self.confidence, is_right(sample), confidence_of(sample), weight)
        )

    cdef int add(self, Sample sample, double weight) except -1:
        cdef Py_ssize_t i
        add_along(self.coming, weight)
        if not sample.named:
            return 0
        for i in range(len(self.sketches)):
            if AT(self.sketches, i) != <PyObject*>None:
                (<SketchCore>AT(self.sketches, i)).add_one(
                    i == sample.truth, sample.cases[i].score, weight
                )
                if sample.cases[i].scored:
                    (<Tally>AT(self.named, i)).add(0.0)
        self.scored.add(weight)
        cdef double brier = brier_across(sample, self.parser.size)
        self.briers.add(weight * brier)
        self.roots.add(weight * sqrt(brier))
        add_under(self.ranks, sample.rank, weight)
        return self.confidence.add_one(is_right(sample), confidence_of(sample), weight)

    cdef int remove(self, Sample sample) except -1:
        cdef double weight = sample.weight
        cdef Py_ssize_t i
        for tally in self.leaving:
            (<Tally?>tally).remove(weight)
        if not sample.named:
            return 0
        for i in range(len(self.sketches)):
            if AT(self.sketches, i) != <PyObject*>None:
                (<SketchCore>AT(self.sketches, i)).remove_one(
                    i == sample.truth, sample.cases[i].score, weight
                )
                if sample.cases[i].scored:
                    (<Tally>AT(self.named, i)).remove(0.0)
        self.scored.remove(weight)
        cdef double brier = brier_across(sample, self.parser.size)
        self.briers.remove(weight * brier)
        self.roots.remove(weight * sqrt(brier))
        remove_under(self.ranks, sample.rank, weight)
        return self.confidence.remove_one(is_right(sample), confidence_of(sample), weight)

    cdef inline tuple route_of(self, Sample sample):
        return self.route(self.parser.names[sample.truth], self.parser.names[sample.prediction])

    cdef inline tuple route(self, truth, prediction):
        row = self.routes.get(truth)
        return None if row is None else (<dict?>row).get(prediction)

    cdef inline bint finds_classes(self) except -1:
        """Whether the parser knows each of the state's classes. Those grow only in number."""
        if self.sketches is None or self.found != len(self.classes):
            self.find_classes()
        return self.found == len(self.classes)

    cdef int find_classes(self) except -1:
        classes = [self.classes.get(name) for name in self.parser.names]
        named = tuple([None if one is None else <Tally?>one.named for one in classes])
        sketches = tuple([None if one is None else <SketchCore?>one.sketch for one in classes])
        self.named, self.sketches, self.found = named, sketches, len(named) - named.count(None)
        return 0

    cdef inline bint has_classes_of(self, Sample sample) noexcept:
        cdef Py_ssize_t i
        if sample.named and self.found < self.parser.size:
            for i in range(self.parser.size):
                if sample.cases[i].scored and AT(self.named, i) == <PyObject*>None:
                    return False
        return True


cdef inline int add_along(tuple route, double weight) except -1:
    for tally in route:
        (<Tally?>tally).add(weight)
    return 0


cdef inline double brier_across(Sample sample, Py_ssize_t size) noexcept:
    cdef double others = 0, shortfall = 1 - sample.cases[sample.truth].score
    cdef Py_ssize_t i
    for i in range(size):
        if i != sample.truth:
            others += sample.cases[i].score * sample.cases[i].score
    return min(others + shortfall * shortfall, MOST_BRIER)


cdef inline bint is_right(Sample sample) noexcept:
    return sample.truth == sample.prediction


cdef inline double confidence_of(Sample sample) noexcept:
    return sample.cases[sample.prediction].score
