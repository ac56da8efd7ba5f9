# The twin of pure/summary.py, which explains each bound.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport log1p

from streameval.accumulators.summary import BinSummary


cdef inline double chance_of(uint64_t key) noexcept nogil:
    """The score of a key, clipped to [0, 1]."""
    cdef uint64_t bits = key - ZERO_KEY
    cdef double value
    if key <= ZERO_KEY:
        return 0.0
    if bits >= 2 * HALF_BITS - bits_of(NO_GAP):
        return 1.0
    cdef bint is_folded = bits > HALF_BITS
    bits = 2 * HALF_BITS - bits if is_folded else bits
    memcpy(&value, &bits, sizeof(value))
    return 1.0 - value if is_folded else value


def summarise(table, double auc, Py_ssize_t bands):
    if table.dtype is not BIN and table.dtype != BIN:
        raise TypeError("not a table of bins")
    cdef Py_buffer view
    PyObject_GetBuffer(table, &view, PyBUF_SIMPLE)
    try:
        figures = figures_of(<const Bin*>view.buf, view.len // sizeof(Bin), auc, bands)
    finally:
        PyBuffer_Release(&view)
    return tuple.__new__(BinSummary, figures)


cdef tuple figures_of(const Bin* bins, Py_ssize_t count, double auc, Py_ssize_t bands):
    cdef Py_ssize_t i, band = bands - 1, edge = bands - 1
    cdef double negatives = 0, positives = 0, width = 1.0 / bands
    for i in range(count - 1, -1, -1):
        negatives += bins[i].weight[0]
        positives += bins[i].weight[1]
    if not negatives + positives > 0:
        return (0.0,) * 15

    cdef double tp = 0, fp = 0, tpr = 0, fpr = 0, tp_before, fp_before, tpr_before, fpr_before
    cdef double doubt = 0, of_negatives = 0, of_positives = 0, precisions = 0, below = 0, above = 0
    cdef double ks = 0, corner = 0, eer = 0, least = NAN, most = NAN
    cdef double errors = 0, gap = 0, blur = 0, moved = 0
    cdef double wrong, found, tied, worst, low, high, score, off, reach, reach_before
    cdef bint is_spread
    for i in range(count - 1, -1, -1):
        wrong, found = bins[i].weight[0], bins[i].weight[1]
        if not wrong + found > 0:
            continue
        is_spread = bins[i].low != bins[i].high
        tp_before, fp_before, tpr_before, fpr_before = tp, fp, tpr, fpr
        tp, fp = tp + found, fp + wrong
        tpr, fpr, tied = tp / positives, fp / negatives, tp / (tp + fp)
        precisions += found * tied
        ks = GREATER(fabs(tpr - fpr), ks)
        off = (tpr_before + tpr) / 2 - auc
        of_negatives += off * off * wrong
        off = 1 - (fpr_before + fpr) / 2 - auc
        of_positives += off * off * found

        reach_before, reach = fpr_before + tpr_before, fpr + tpr
        if reach_before <= 1 < reach:
            eer = (fpr - fpr_before) / (reach - reach_before) * (1 - reach_before) + fpr_before
        low = high = chance_of(bins[i].low)
        if is_spread:
            doubt += found / positives * (wrong / negatives)
            corner = max(corner, tpr - fpr_before, fpr - tpr_before)
            if reach_before < 1 <= reach:
                least, most = max(fpr_before, 1 - tpr), min(fpr, 1 - tpr_before)
            if found > 0:
                above += found / positives * (tp / (tp + fp_before) - tied)
                if bins[i].count[1] != 1:
                    off = fp / found * log1p(found / (tp_before + fp))
                    worst = 1 - off if off > 0 else 1.0
                    below += found / positives * (tied - clamped(worst, 0, tied))
            high = chance_of(bins[i].high)
            blur += (wrong + found) * (high - low)
            while edge and edge * width >= low:
                if edge * width < high:
                    moved += found * (1 - low) + wrong * high
                edge -= 1

        score = (low + high) / 2
        while band and band * width >= score:
            errors, gap, band = errors + fabs(gap), 0, band - 1
        gap += found - (wrong + found) * score

    return (
        negatives,
        positives,
        doubt / 2,
        of_negatives / negatives,
        of_positives / positives,
        precisions / positives,
        below,
        above,
        ks,
        max(corner - ks, 0.0),
        eer,
        eer - least if least < eer else 0.0,
        most - eer if most > eer else 0.0,
        (errors + fabs(gap)) / (positives + negatives),
        (blur + 2 * moved) / (positives + negatives),
    )
