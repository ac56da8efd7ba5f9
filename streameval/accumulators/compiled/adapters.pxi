# For methods in Python, where a few more lines would cost as much as a whole update.

def update_by_key(self, y_true, y_pred, w=1.0, *, time=None):
    """Count one sample. A window by time needs `time`."""
    cdef Front front = <Front?>self.evaluator
    score = None
    if type(front._parser) is BinaryParser:
        score = y_pred
        if type(y_pred) is dict:
            score = looked_up(<dict>y_pred, (<BinaryParser>front._parser).positive)
    if not is_float(score) or not 0 <= number_of(score) <= 1 and self._is_loss:
        self._update_any(y_true, y_pred, w, time)
    elif not add_plain(front, y_true, score, None, w, time):
        front.count(y_true, score, None, w, time)


cdef inline bint is_float(value) noexcept:
    return PyFloat_Check(value) or <PyObject*>Py_TYPE(value) == AT(ELEMENT_TYPES, FLOAT32)


def plain_accuracy(Front front not None):
    cdef Lane lane = front.lane
    if lane is None or not lane.is_sound or type(lane.state) is not ClassTarget:
        return None
    cdef double right = (<ClassTarget>lane.state).right.total
    cdef double total = right + (<ClassTarget>lane.state).wrong.total
    return right / total if total else NAN


def plain_decision(Front front not None, score):
    cdef double number
    if type(front._parser) is BinaryParser:
        number = number_of(score)
        return number > (<BinaryParser>front._parser).threshold if 0 <= number <= 1 else None
    return plain_class(front._parser, score) if type(front._parser) is ClassParser else None


cdef object plain_class(ClassParser parser, score):
    cdef Sample sample = new_sample(parser.size, 1.0)
    cdef Py_ssize_t i, named = 0
    if type(score) is dict:
        named = read_named(score, parser.names, parser.places, sample.cases)
    elif parser.is_declared and read_row(score, sample.cases, parser.size):
        named = parser.size
    if named < 1 or len(parser.labels) < parser.size:
        return None
    for i in range(parser.size):
        if not fabs(sample.cases[i].score) <= MAX_SCORE:
            return None
    return parser.names[parser.highest_of(sample.cases)]
