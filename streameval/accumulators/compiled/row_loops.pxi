# The twin of pure/row_loops.py: what a lane does for one sample, for each row of a large batch.

from streameval.accumulators.pure import row_loops as _row_loops

cdef enum:
    MOST_POSITIVES = 32  # in the mean row; past that, sorting is quicker than comparing


def read_times(list times not None):
    moments = np.empty(len(times), np.int64)
    cdef int64_t[::1] view = moments
    cdef Py_ssize_t row = 0
    for time in tuple(times):
        view[row] = microseconds_of(time)
        if view[row] == ODD_TIME:
            view[row] = _checks.check_time(time)
        row += 1
    return moments


def row_rankings(truths, scores):
    if np.count_nonzero(truths) > MOST_POSITIVES * len(truths):
        return _row_loops.row_rankings(truths, scores)
    cdef const uint8_t[:, :] sides = truths.view(np.uint8)
    cdef const double[:, :] values = np.asarray(scores, np.float64)
    cdef Py_ssize_t row, i, length = sides.shape[0], width = sides.shape[1]
    if values.shape[0] != length or values.shape[1] != width:
        raise ValueError("the matrices differ in shape")
    rankings = np.full((length, 2), NAN)
    cdef double[:, ::1] found = rankings
    cdef Sample sample = new_sample(width, 1.0)
    cdef bint has_positive
    for row in range(length):
        has_positive = False
        for i in range(width):
            sample.cases[i].side, sample.cases[i].score = sides[row, i] != 0, values[row, i]
            has_positive |= sample.cases[i].side
        if has_positive:
            rank_row(sample.cases, width, &found[row, 0])
    return rankings[:, 0], rankings[:, 1]
