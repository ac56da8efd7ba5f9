# The twin of pure/wilson.py.

from cpython.object cimport PyObject
from libc.math cimport INFINITY, sqrt

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(PyObject* container)


cpdef tuple ends(double low, double high):
    pair = low, high
    PyObject_GC_UnTrack(<PyObject*>pair)
    return pair


cpdef (double, double) wilson(
    double hits, double misses, double hit_squares, double miss_squares, double z
) noexcept:
    cdef double size, total = hits + misses
    if not total:
        return NAN, NAN
    cdef double rate = hits / total, rest = misses / total
    cdef double spread = rest * rest * hit_squares + rate * rate * miss_squares
    if hits and misses and spread:
        size = hits * misses / spread
    else:
        size = total * total / (hit_squares + miss_squares or INFINITY)
    if not size:
        return 0.0, 1.0
    cdef double centre = (size * rate + z * z / 2) / (size + z * z)
    cdef double reach = z * sqrt(size * rate * rest + z * z / 4) / (size + z * z)
    return max(centre - reach, 0.0) if hits else 0.0, min(centre + reach, 1.0) if misses else 1.0


def share_interval(part, rest, double boost, counts, squares, double z):
    cdef double low, high, hits = 0, misses = 0, hit_squares = 0, miss_squares = 0
    cdef double hit, miss, count, square
    cdef Py_ssize_t i
    for i in range(4):
        hit, miss, count, square = part[i], rest[i], counts[i], squares[i]
        hits, hit_squares = hits + hit * count, hit_squares + hit * hit * square
        misses, miss_squares = misses + miss * count, miss_squares + miss * miss * square
    low, high = wilson(hits, misses, hit_squares, miss_squares, z)
    return ends(boost * low / (1 + (boost - 1) * low), boost * high / (1 + (boost - 1) * high))


def formula_interval(formula, double least, counts, squares, double z):
    cdef double tp, fp, fn, tn, unit, shift, reach, step, down = 0, up = 0
    cdef int i, sign
    tp, fp, fn, tn = counts
    cdef double value = formula(*counts)
    if value != value or not (tp + fn and fp + tn):
        return ends(NAN, NAN)
    cdef double[4] given = [tp, fp, fn, tn], own = [squares[0], squares[1], squares[2], squares[3]]
    cdef double[4] filled
    cdef list moved = list(counts)
    for i in range(4):
        if given[i]:
            unit = own[i] / given[i]
        else:
            unit = own[i ^ 2] / given[i ^ 2]
        shift = z * z * unit / 2
        reach = sqrt(z * z * own[i] + shift * shift)
        filled[i] = given[i] or shift + reach
        for sign in range(-1 if given[i] else 1, 2, 2):
            moved[i] = max(given[i] + shift + sign * reach, 0.0)
            step = <double>formula(moved[0], moved[1], moved[2], moved[3]) - value
            if step < 0:
                down += step * step
            elif step > 0:
                up += step * step
        moved[i] = counts[i]
    if not down + up:
        step = <double>formula(filled[0], filled[1], filled[2], filled[3]) - value
        if not step > 0:
            return ends(NAN, NAN)
        up = step * step
    return ends(max(value - sqrt(down), min(least, value)), min(value + sqrt(up), max(1.0, value)))
