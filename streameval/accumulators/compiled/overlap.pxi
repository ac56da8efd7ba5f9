# The twin of pure/overlap.py. It keeps the GIL: numpy would hand that to a reading thread four times,
# which for the rows of one period takes longer than the counting.

def overlap(first, second):
    cdef const uint8_t[::1] one = np.ascontiguousarray(first).view(np.uint8)
    cdef const uint8_t[::1] other = np.ascontiguousarray(second).view(np.uint8)
    cdef Py_ssize_t i, start = 0, count = one.shape[0], ones = 0, others = 0, both = 0
    cdef uint8_t run_ones, run_others, run_both  # bytes, so that many are summed at once
    if other.shape[0] != count:
        raise ValueError("the columns differ in length")
    while start < count:
        run_ones = run_others = run_both = 0
        for i in range(start, min(start + 240, count)):
            run_ones += one[i] != 0
            run_others += other[i] != 0
            run_both += (one[i] != 0) & (other[i] != 0)
        ones, others, both = ones + run_ones, others + run_others, both + run_both
        start += 240
    return ones, others, both
