# The twin of pure/summary.py, which explains each range.

from libc.math cimport log1p

from streameval.accumulators.summary import BinRanges, BinSummary


cdef inline double chance_of(uint64_t key) noexcept nogil:
    return clamped(score_of(key), ZERO, ONE)


def summarise(table, Py_ssize_t bands):
    cdef Py_buffer view
    view_bins(table, &view)
    try:
        figures = figures_of(<const Bin*>view.buf, view.len // sizeof(Bin), bands)
    finally:
        PyBuffer_Release(&view)
    return tuple.__new__(BinSummary, figures)


def find_ranges(table, Py_ssize_t bands):
    cdef Py_buffer view
    view_bins(table, &view)
    try:
        ranges = ranges_of(<const Bin*>view.buf, view.len // sizeof(Bin), bands)
    finally:
        PyBuffer_Release(&view)
    return tuple.__new__(BinRanges, ranges)


cdef (double, double) totals_of(const Bin* bins, Py_ssize_t count) noexcept:
    cdef double negatives = 0, positives = 0
    cdef Py_ssize_t i
    for i in range(count - 1, -1, -1):
        negatives += bins[i].weight[0]
        positives += bins[i].weight[1]
    return negatives, positives


cdef inline double equal_error(double fpr0, double tpr0, double fpr1, double tpr1) noexcept:
    return (fpr1 - fpr0) / ((fpr1 + tpr1) - (fpr0 + tpr0)) * (1 - (fpr0 + tpr0)) + fpr0


cdef tuple figures_of(const Bin* bins, Py_ssize_t count, Py_ssize_t bands):
    cdef Py_ssize_t i, band = bands - 1
    cdef double negatives, positives, width = 1.0 / bands
    negatives, positives = totals_of(bins, count)
    if not negatives + positives > 0:
        return (0.0,) * 5

    cdef double tp = 0, fp = 0, tpr = 0, fpr = 0, tpr_before, fpr_before
    cdef double ks = 0, eer = 0
    cdef double errors = 0, gap = 0, wrong, found, score
    for i in range(count - 1, -1, -1):
        wrong, found = bins[i].weight[0], bins[i].weight[1]
        if not wrong + found > 0:
            continue
        tpr_before, fpr_before = tpr, fpr
        tp, fp = tp + found, fp + wrong
        tpr, fpr = tp / positives, fp / negatives
        ks = GREATER(fabs(tpr - fpr), ks)
        if fpr_before + tpr_before <= 1 < fpr + tpr:
            eer = equal_error(fpr_before, tpr_before, fpr, tpr)
        score = (chance_of(bins[i].low) + chance_of(bins[i].high)) / 2
        while band and band * width >= score:
            errors, gap, band = errors + fabs(gap), 0, band - 1
        gap += found - (wrong + found) * score

    return negatives, positives, ks, eer, (errors + fabs(gap)) / (positives + negatives)


cdef struct Flagged:  # one class at one cut
    double counted, least, most
    double least_rate, most_rate

cdef struct MeanRange:
    double lowest, highest
    double least, most  # in the bin before


cdef inline Flagged flagged_under(
    const Bin* bins, Py_ssize_t i, int side, double before, double total
) noexcept:
    cdef Flagged cut
    cut.counted = before + bins[i].weight[side]
    cut.least = GREATER(cut.counted - (bins[i - 1].doubt.above[side] if i else 0.0), ZERO)
    cut.most = LESSER(cut.counted + bins[i].doubt.below[side], total)
    cut.least_rate, cut.most_rate = cut.least / total, cut.most / total
    return cut


cdef inline void widen(
    MeanRange* mean, const Flagged* over, double weight, double least, double most
) noexcept:
    cdef double fewer = over.least - over.counted, more = over.most - over.counted
    mean.lowest += weight * least + LESSER(fewer * (mean.least - least), more * (mean.least - least))
    mean.highest += weight * most + GREATER(fewer * (mean.most - most), more * (mean.most - most))
    mean.least, mean.most = least, most


cdef inline double precision_of(double tp, double fp) noexcept:
    return tp / (tp + fp) if fp > 0 else 1.0


cdef tuple ranges_of(const Bin* bins, Py_ssize_t count, Py_ssize_t bands):
    cdef Py_ssize_t i, edge = bands - 1
    cdef Flagged fp0, tp0, fp, tp  # over a bin, and under it
    cdef MeanRange auc, precision
    cdef double negatives, positives, width = 1.0 / bands
    cdef double least_ks = 0, most_ks = 0, least_eer = 0, most_eer = 1, blur = 0, moved = 0
    cdef double wrong, found, worst, gained, low, high = 0, high_before, crossing = 0, crossing_before
    cdef bint is_spread
    negatives, positives = totals_of(bins, count)
    memset(&fp, 0, sizeof(fp))
    memset(&auc, 0, sizeof(auc))
    tp, precision = fp, auc
    for i in range(count - 1, -1, -1):
        wrong, found, is_spread = bins[i].weight[0], bins[i].weight[1], bins[i].low != bins[i].high
        fp0, fp = fp, flagged_under(bins, i, 0, fp.counted, negatives)
        tp0, tp = tp, flagged_under(bins, i, 1, tp.counted, positives)
        worst, gained = precision_of(tp.least, fp.most), tp.least - tp0.least
        least_ks = max(least_ks, tp.least_rate - fp.most_rate, fp.least_rate - tp.most_rate)
        most_ks = max(most_ks, tp.most_rate - fp.least_rate, fp.most_rate - tp.least_rate)
        least_eer = max(least_eer, min(fp.least_rate, 1 - tp.most_rate))
        most_eer = min(most_eer, max(fp.most_rate, 1 - tp.least_rate))
        if is_spread:
            widen(&auc, &tp0, found, 1 - fp.most_rate, 1 - fp0.least_rate)
            if gained > 0 and not (
                bins[i].count[1] == 1 and tp0.least == tp0.most and tp.least == tp.most
            ):
                gained = fp.most / gained * log1p(gained / (tp0.least + fp.most))
                worst = clamped(1 - gained if gained > 0 else 1.0, 0, worst)
            widen(&precision, &tp0, found, worst, precision_of(tp.most, fp0.least))
            most_ks = max(most_ks, tp.most_rate - fp0.least_rate, fp.most_rate - tp0.least_rate)
        else:
            widen(
                &auc, &tp0, found,
                1 - (fp0.most_rate + fp.most_rate) / 2, 1 - (fp0.least_rate + fp.least_rate) / 2,
            )
            widen(&precision, &tp0, found, worst, precision_of(tp.most, fp.least))
            if fp0.least_rate + tp0.most_rate < 1 < fp.least_rate + tp.most_rate:
                worst = equal_error(fp0.least_rate, tp0.most_rate, fp.least_rate, tp.most_rate)
                least_eer = max(least_eer, worst)
            if fp0.most_rate + tp0.least_rate < 1 < fp.most_rate + tp.least_rate:
                worst = equal_error(fp0.most_rate, tp0.least_rate, fp.most_rate, tp.least_rate)
                most_eer = min(most_eer, worst)

        high_before, low, high = high, chance_of(bins[i].low), chance_of(bins[i].high)
        crossing_before, crossing = crossing, (fp.most - fp.least) + (tp.most - tp.least)
        blur += (wrong + found) * (high - low) + crossing_before * (high_before - low)
        while edge and edge * width >= low:
            if edge * width < high:
                moved += found * (1 - low) + wrong * high
            moved += crossing_before + crossing
            edge -= 1

    return (
        (auc.lowest / positives, auc.highest / positives),
        (precision.lowest / positives, precision.highest / positives),
        (least_ks, most_ks),
        (least_eer, most_eer),
        (blur + 2 * moved) / (positives + negatives),
    )
