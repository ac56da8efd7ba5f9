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


cdef inline bint add_plain(Front front, y_true, score, y_pred, weight, time) except -1:
    """Add a sample, or say no."""
    cdef Lane lane = front.lane
    cdef Case case
    cdef double amount = number_of(weight)
    if lane is None or type(lane.parser) is not BinaryParser:
        return False
    cdef int64_t moment = lane.moment_of(time)
    if moment == ODD_TIME or not (is_plain(lane, moment) or lane.windowing == RECENT):
        return False
    if not parse_plain(lane, &case, y_true, score, y_pred, amount):
        return False
    if lane.windowing == RECENT:
        score = score if type(score) is float else given_score(&case)
        weight = weight if type(weight) is float else <object>amount
        if not keep_recent(front, lane, (case.side == 1, score, given_decision(&case), weight)):
            return False
    elif lane is not front.lane:
        return False
    add_plain_case(lane, &case, amount)
    return True


cdef bint keep_recent(Front front, Lane lane, tuple fields) except -1:
    """Put a sample among the recent ones, and remove the one that it pushes away. Or say no."""
    cdef Case case
    cdef tuple oldest
    cdef double weight
    if lane is not front.lane:
        return False
    if lane.is_turning_over():
        oldest = lane.recent[0]
        if lane.is_idle() or len(oldest) != 4:
            return False
        weight = number_of(<object>AT(oldest, 3))
        if not weight > 0:
            return False
        unpack_case(
            &case, <object>AT(oldest, 0), <object>AT(oldest, 1), <object>AT(oldest, 2),
            (<BinaryParser>lane.parser).threshold,
        )
        (<BinaryTarget>lane.state).remove_case(&case, weight)
        lane.unasked.value += 1
    lane.remember(fields)
    return True
