# The commonest binary calls. They do what the lane would, but keep their case on the stack, since
# a Sample would add a quarter to their time.

cdef inline bint parse_plain(Lane lane, Case* case, y_true, score, y_pred, double weight) except -1:
    return (
        MIN_WEIGHT <= weight <= MAX_WEIGHT
        and (<BinaryParser>lane.parser).parse_case(case, y_true, score, y_pred)
    )


cdef inline bint is_plain(Lane lane, int64_t moment) noexcept:
    """Whether a sample is only added to the whole stream, or to the newest pane and its total."""
    if lane.windowing == PANES:
        return lane.is_newest(moment) and lane.reaches(moment)
    return lane.windowing == WHOLE_STREAM


cdef inline int add_plain_case(Lane lane, Case* case, double weight) except -1:
    if lane.newest is not None:
        (<BinaryTarget>lane.newest).add_case(case, weight)
    if lane.state is not None:
        (<BinaryTarget>lane.state).add_case(case, weight)
    return 0


cdef inline bint add_plainest(Lane lane, y_true, score, weight) except -1:
    """Add a float with a label that needs no look-up to the whole stream, or say no."""
    if not (
        lane is not None and lane.windowing == WHOLE_STREAM and type(lane.state) is BinaryTarget
        and type(score) is float and fabs(PyFloat_AS_DOUBLE(score)) <= MAX_SCORE
        and type(weight) is float and PyFloat_AS_DOUBLE(weight) == 1.0
    ):
        return False
    cdef int side = y_true is (<BinaryParser>lane.parser).truths.positive
    if not side + (y_true is (<BinaryParser>lane.parser).truths.negative):
        return False
    cdef double value = PyFloat_AS_DOUBLE(score)
    cdef int cell = 2 * side + (value > (<BinaryParser>lane.parser).threshold)
    cdef SketchCore sketch = (<BinaryTarget>lane.state).sketch
    sketch.count_sample(side, value, 1.0)
    (<Tally>AT((<BinaryTarget>lane.state).tallies, cell)).add(1.0)
    tidy(&sketch.store, lane.state.backlog)
    return True


cdef inline bint add_plain(Front front, y_true, score, y_pred, weight, time) except -1:
    """Add a sample, or say no."""
    cdef Lane lane = front.lane
    cdef Case case
    cdef double amount = number_of(weight)
    if lane is None or type(lane.parser) is not BinaryParser:
        return False
    if lane.windowing == PANES:
        if not is_plain(lane, lane.moment_of(time)):
            return False
    elif lane.windowing != WHOLE_STREAM or time is not None:
        return time is None and add_recent(front, lane, y_true, score, y_pred, weight)
    if not parse_plain(lane, &case, y_true, score, y_pred, amount) or lane is not front.lane:
        return False
    add_plain_case(lane, &case, amount)
    return True


cdef bint add_recent(Front front, Lane lane, y_true, score, y_pred, weight) except -1:
    """Add a sample to a `Last`, or say no."""
    cdef Case case
    cdef double amount = number_of(weight)
    if lane.windowing != RECENT or not parse_plain(lane, &case, y_true, score, y_pred, amount):
        return False
    score = score if type(score) is float else given_score(&case)
    weight = weight if type(weight) is float else <object>amount
    fields = case.side == 1, score, given_decision(&case), weight
    if lane is not front.lane or (lane.is_turning_over() and not remove_oldest(lane)):
        return False
    lane.remember(fields)
    add_plain_case(lane, &case, amount)
    return True


cdef inline bint remove_oldest(Lane lane) except -1:
    cdef Case case
    cdef double threshold = (<BinaryParser>lane.parser).threshold
    truth, score, decision, weight = <tuple?>lane.recent[0]
    if lane.is_idle() or not number_of(weight) > 0:
        return False
    unpack_case(&case, truth, score, decision, threshold)
    (<BinaryTarget>lane.state).remove_case(&case, number_of(weight))
    lane.unasked.value += 1
    return True
