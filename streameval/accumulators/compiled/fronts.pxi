# What the twins of pure/fronts.py share. Anything that could run Python code (a label's hash, a
# conversion) comes before the first change, and anything unusual takes the checked route.

from streameval.accumulators import checks as _checks

cdef double MAX_SCORE = _checks.MAX_SCORE
cdef double MIN_WEIGHT = _checks.MIN_WEIGHT, MAX_WEIGHT = _checks.MAX_WEIGHT
cdef double EARLIEST = _checks.EARLIEST, LATEST = _checks.LATEST
cdef object FLOAT32 = np.float32, INT64 = np.int64


cdef inline double number_of(value) noexcept:
    """A plain number as a double. Anything else is NaN, which fails every range check."""
    if PyFloat_Check(value):
        return PyFloat_AS_DOUBLE(value)
    return other_number_of(value)


cdef double other_number_of(value) noexcept:
    if PyLong_CheckExact(value) or type(value) is FLOAT32 or type(value) is INT64:
        try:
            return <double>value
        except OverflowError:
            pass
    return NAN


cdef inline bint is_plain_name(name) noexcept:
    return type(name) is str or type(name) is int or type(name) is bool


cdef inline object looked_up(dict table, key):
    try:
        return table.get(key)
    except TypeError:  # not hashable
        return None
