# The twin of pure/scatter.py.

from streameval.accumulators.scatter import BinPulls

cdef struct PullSums:
    double squares, fourths

cdef struct Flagging:  # the bins down to a cut
    double hits, weight, squares
    double precision, gain, loss  # what a positive at the cut has, and its slopes from one above


def sum_pulls(table, classes, double auc, double log_loss, double brier):
    cdef Py_buffer view
    cdef double[2] squares = [classes[0].squares, classes[1].squares]
    view_bins(table, &view)
    try:
        pulls = pulls_of(
            <const Bin*>view.buf, view.len // sizeof(Bin), squares, auc, log_loss, brier
        )
    finally:
        PyBuffer_Release(&view)
    return tuple.__new__(BinPulls, pulls)


cdef inline double mean_weight(const Bin* entry, int side) noexcept:
    return entry.weight[side] / GREATER(<double>entry.count[side], ONE)


cdef inline double squares_in(const Bin* entry, int side, const double* spare) noexcept:
    cdef double mean = mean_weight(entry, side)
    return entry.weight[side] * mean + (entry.weight[side] - mean) * spare[side]


cdef inline double truths_chance(int side, double score) noexcept:
    return clamped(fabs((1 - side) - score), LEAST_CHANCE, MOST_CHANCE)


cdef inline void flag(Flagging* cut, const Bin* entry, double squares) noexcept:
    cdef double others, share
    cut.hits += entry.weight[1]
    cut.weight += entry.weight[0] + entry.weight[1]
    cut.squares += squares
    if entry.weight[1] > 0:
        cut.precision = cut.hits / cut.weight
        others = cut.weight - cut.squares / cut.weight
        share = 1 / others if others > 1e-9 * cut.weight else 0.0
        cut.gain, cut.loss = (1 - cut.precision) * share, cut.precision * share


cdef inline void add_pulls(PullSums* sums, double slope, double squares, double unit) noexcept:
    cdef double term = squares * slope * slope, pull = unit * slope
    sums.squares += term
    sums.fourths += term * (pull * pull)


cdef inline tuple both_sides(const PullSums* sums):
    return (sums[0].squares, sums[0].fourths), (sums[1].squares, sums[1].fourths)


cdef tuple pulls_of(
    const Bin* bins, Py_ssize_t count, const double* known, double auc, double log_loss, double brier
):
    cdef Py_ssize_t i
    cdef int side
    cdef const Bin* entry
    cdef double mean
    cdef double[2] totals = [0, 0], least = [0, 0], spare = [0, 0], above = [0, 0], squares, slopes
    for i in range(count - 1, -1, -1):
        for side in range(2):
            mean = mean_weight(&bins[i], side)
            totals[side] += bins[i].weight[side]
            least[side] += bins[i].weight[side] * mean
            spare[side] += bins[i].weight[side] - mean
    for side in range(2):
        if spare[side] > 0:
            spare[side] = GREATER(known[side] - least[side], ZERO) / spare[side]

    cdef Flagging cut
    cdef double gained = 0, lost = 0, precisions = 0, optimism = 0, own = 0
    memset(&cut, 0, sizeof(cut))
    for i in range(count - 1, -1, -1):
        entry = &bins[i]
        squares[1] = squares_in(entry, 1, spare)
        flag(&cut, entry, squares_in(entry, 0, spare) + squares[1])
        precisions += entry.weight[1] * cut.precision
        gained += entry.weight[1] * cut.gain
        lost += entry.weight[1] * cut.loss
        own += squares[1]

    cdef PullSums[4][2] sums
    cdef double[2] per_class = [1 / totals[0], 1 / totals[1]]
    cdef double per_weight = 1 / (totals[0] + totals[1]), average = precisions / totals[1]
    cdef double per_rest = 1 / GREATER(totals[1] - own / totals[1], 1e-9 * totals[1])
    cdef double unit, low, high, place, surprise, error
    memset(&cut, 0, sizeof(cut))
    memset(sums, 0, sizeof(sums))
    for i in range(count - 1, -1, -1):
        entry = &bins[i]
        squares[0], squares[1] = squares_in(entry, 0, spare), squares_in(entry, 1, spare)
        flag(&cut, entry, squares[0] + squares[1])
        low, high = chance_of(entry.low), chance_of(entry.high)
        for side in range(2):
            if not entry.weight[side] > 0:
                continue
            unit = squares[side] / entry.weight[side]
            place = (above[1 - side] + entry.weight[1 - side] / 2) * per_class[1 - side]
            if side:
                slopes[0] = (1 - place - auc) * per_class[1]
                slopes[1] = (cut.precision - average + gained - unit * cut.gain) * per_rest
            else:
                slopes[0], slopes[1] = (place - auc) * per_class[0], -lost * per_class[1]
            optimism -= entry.weight[side] * slopes[1]
            # Each is the mean of the losses at the bin's two ends.
            surprise = -log(truths_chance(side, low) * truths_chance(side, high)) / 2
            error = (brier_of(side, low) + brier_of(side, high)) / 2
            add_pulls(&sums[0][side], slopes[0], squares[side], unit)
            add_pulls(&sums[1][side], slopes[1], squares[side], unit)
            add_pulls(&sums[2][side], (surprise - log_loss) * per_weight, squares[side], unit)
            add_pulls(&sums[3][side], (error - brier) * per_weight, squares[side], unit)
        above[0] += entry.weight[0]
        above[1] += entry.weight[1]
        gained -= entry.weight[1] * cut.gain
        lost -= entry.weight[1] * cut.loss

    return (
        both_sides(sums[0]),
        both_sides(sums[1]),
        both_sides(sums[2]),
        both_sides(sums[3]),
        optimism,
    )
