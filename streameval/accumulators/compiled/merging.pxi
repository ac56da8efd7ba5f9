# The twin of pure/merging.py: flat, sorted tables of bins, merged and compacted.

cdef struct Table:
    Bin* bins
    Py_ssize_t count, max_bins
    Limits limits

cdef double LEAST_SHARE = _rules.LEAST_SHARE, LEAST_FILL = _rules.LEAST_FILL
cdef double MOST_FILL = _rules.MOST_FILL, LOOSENING = _rules.LOOSENING, KEPT = _rules.KEPT
cdef double MOST_SHARE = _rules.MOST_SHARE
cdef Py_ssize_t SUMMIT = _rules.SUMMIT
cdef uint64_t WIDE_GAP = _rules.WIDE_GAP


cdef inline void replace_table(Table* table, Bin* bins, Bin* end) noexcept nogil:
    PyMem_RawFree(table.bins)
    table.bins, table.count = bins, end - bins


cdef int64_t weigh(Table* table) noexcept nogil:
    """Set the totals and the summit, and return the number of samples."""
    cdef double negatives = 0.0, positives = 0.0
    cdef int64_t samples = 0
    cdef Py_ssize_t i
    for i in range(table.count):
        negatives += table.bins[i].weight[0]
        positives += table.bins[i].weight[1]
        samples += table.bins[i].count[0] + table.bins[i].count[1]
    table.limits.total[0], table.limits.total[1] = negatives, positives
    return samples


cdef void find_summit(Table* table) noexcept nogil:
    cdef Py_ssize_t i = 0, left = table.max_bins // SUMMIT
    for i in range(table.count - 1, -1, -1):
        left -= table.bins[i].weight[0] > 0
        if left < 0:
            break
    table.limits.summit = table.bins[i].high


cdef inline void add_doubts(Bin* kept, const Bin* lowest, const Bin* highest) noexcept nogil:
    cdef int side
    for side in range(2):
        kept.doubt.below[side] += lowest.doubt.below[side]
        kept.doubt.above[side] += highest.doubt.above[side]


cdef inline bint join_whole(
    Bin* out, const Bin* host, const Bin* guests, Py_ssize_t count, const Limits* limits
) noexcept nogil:
    cdef Py_ssize_t i
    out[0] = host[0]
    out.low, out.high = min(host.low, guests[0].low), max(host.high, guests[count - 1].high)
    for i in range(count):
        add_amounts(out, &guests[i])
    add_doubts(out, guests, guests + count - 1)
    return out.low == out.high or may_spread(out, limits)


cdef Bin* overlay(Bin* out, Bin host, Bin* guest, const Bin* end) noexcept nogil:
    cdef Bin part
    cdef uint64_t last
    cdef bint is_done = False
    while guest < end and not is_done and guest.low <= host.high:
        if guest.high < host.low:
            out[0] = guest[0]
            guest += 1
        elif guest.low < host.low:
            out[0] = cut_off(guest, key_beside(host.low, -1))
        elif host.low < guest.low:
            out[0] = cut_off(&host, key_beside(guest.low, -1))
        else:
            last = min(host.high, guest.high)
            is_done = last == host.high
            out[0] = host if is_done else cut_off(&host, last)
            if last == guest.high:
                part = guest[0]
                guest += 1
            else:
                part = cut_off(guest, last)
            add_amounts(out, &part)
            add_doubts(out, &part, &part)
        out += 1
    if not is_done:
        out[0] = host
        out += 1
    memcpy(out, guest, (end - guest) * sizeof(Bin))
    return out + (end - guest)


cdef int merge_exact(Table* table, const Bin* extra, Py_ssize_t count) except -1 nogil:
    cdef Bin* merged = <Bin*>allocated((table.count + count) * sizeof(Bin))
    cdef Bin* out = merged
    cdef const Bin* own = table.bins
    cdef const Bin* own_end = own + table.count
    cdef const Bin* end = extra + count
    cdef bint is_own
    while own < own_end and extra < end:
        is_own = own.low <= extra.low
        out[0] = (own if is_own else extra)[0]
        if own.low == extra.low:
            add_amounts(out, extra)
            extra += 1
        out, own, extra = out + 1, own + is_own, extra + 1 - is_own
    if own < own_end:
        extra, end = own, own_end
    memcpy(out, extra, (end - extra) * sizeof(Bin))
    replace_table(table, merged, out + (end - extra))
    return 0


cdef int merge(Table* table, Table* other) except -1 nogil:
    """It spoils `other`, whose bins its caller still frees."""
    cdef int64_t own = weigh(table), theirs = weigh(other)
    if (other.limits.share > 0) > (table.limits.share > 0) or (
        (other.limits.share > 0) == (table.limits.share > 0) and theirs > own
    ):
        table[0], other[0] = other[0], table[0]
    if not other.count:
        return 0
    cdef Bin* merged = <Bin*>allocated((3 * table.count + 2 * other.count) * sizeof(Bin))
    cdef Bin* out = merged
    cdef Bin* guests = other.bins
    cdef Bin* end = guests + other.count
    cdef Bin* stop = guests
    cdef Bin* host
    cdef Bin rest
    cdef uint64_t last
    cdef Py_ssize_t i
    cdef bint is_cut
    table.limits.share = max(table.limits.share, other.limits.share)
    table.limits.total[0] += other.limits.total[0]
    table.limits.total[1] += other.limits.total[1]
    for i in range(table.count):
        host, last = &table.bins[i], UINT64_MAX
        if i + 1 < table.count:
            last = border_between(host.high, table.bins[i + 1].low) - 1
        while stop < end and stop.low <= last:
            stop += 1
        if stop == guests:
            out[0] = host[0]
            out += 1
            continue
        rest = (stop - 1)[0]
        is_cut = rest.high > last
        if is_cut:
            (stop - 1)[0] = cut_off(&rest, last)
        if join_whole(out, host, guests, stop - guests, &table.limits):
            out += 1
        else:
            out = overlay(out, host[0], guests, stop)
        if is_cut:
            stop -= 1
            stop[0] = rest
        guests = stop
    replace_table(table, merged, out)
    find_summit(table)
    return 0


cdef enum:
    SHUFFLED = 256  # levels for the cuts that have doubts

cdef struct Edge:  # where a bin starts
    double before[2]  # the weight of the bins under it
    double below[2]  # its doubt
    double above[2]  # that of the bin before
    Py_ssize_t previous, next  # the nearest edges that stay


cdef inline bint fits(
    const Edge* start, const Edge* end, const double* limits, double fill, bint heeds_doubts
) noexcept nogil:
    cdef bint fitting = True
    cdef double room
    cdef int side
    for side in range(2):
        room = room_under(limits[side], heeds_doubts * (start.below[side] + end.above[side]))
        fitting &= end.before[side] - start.before[side] <= fill * GREATER(room, ZERO)
    return fitting


cdef void list_edges(Table* table, Edge* edges, Py_ssize_t* order) noexcept nogil:
    """The inner edges go into `order`, the roundest last. It also sets the totals."""
    cdef const Bin* bins = table.bins
    cdef Py_ssize_t[SHUFFLED + 66] starts
    cdef Py_ssize_t i, level
    cdef int side
    memset(starts, 0, sizeof(starts))
    memset(edges, 0, sizeof(Edge))
    for i in range(table.count):
        for side in range(2):
            edges[i].below[side] = bins[i].doubt.below[side]
            edges[i + 1].above[side] = bins[i].doubt.above[side]
            edges[i + 1].before[side] = edges[i].before[side] + bins[i].weight[side]
        edges[i].next = i + 1
        if i:  # `previous` has its level for now
            level = SHUFFLED + BIT_LENGTH(bins[i - 1].high ^ bins[i].low)
            if (edges[i].below[0] + edges[i].below[1]) + (edges[i].above[0] + edges[i].above[1]):
                level = <Py_ssize_t>(SHUFFLED * dither(bins[i].low))
            edges[i].previous = level
            starts[level + 1] += 1
    for level in range(SHUFFLED + 64):
        starts[level + 1] += starts[level]
    for i in range(1, table.count):
        level, edges[i].previous = edges[i].previous, i - 1
        order[starts[level]] = i
        starts[level] += 1
    for side in range(2):
        table.limits.total[side] = edges[table.count].before[side]


cdef double starting_share(const Table* table, const Edge* edges) noexcept nogil:
    cdef double share = LEAST_SHARE / table.max_bins, doubt, most
    cdef Py_ssize_t i
    cdef int side
    for side in range(2 if table.limits.share > share else 0):
        most = 0.0
        for i in range(table.count):
            doubt = edges[i].below[side] + edges[i + 1].above[side]
            most = GREATER(most, doubt)
        if table.limits.total[side] > 0:
            share = GREATER(share, LESSER(most / table.limits.total[side], table.limits.share))
    return share


cdef void close_gaps(Table* table) noexcept nogil:
    cdef Bin* bins = table.bins
    cdef Py_ssize_t i, last = table.count - 1
    cdef uint64_t border, under, over, before = bins[0].low
    cdef bint is_narrow, lower_may, upper_may = may_spread(bins, &table.limits)
    for i in range(last):
        lower_may, upper_may = upper_may, may_spread(&bins[i + 1], &table.limits)
        under = bins[i].high - before
        over = (bins[i + 2].low if i + 1 < last else bins[last].high) - bins[i + 1].low
        is_narrow = (bins[i + 1].low - bins[i].high) // WIDE_GAP <= max(under, over)
        border, before = border_between(bins[i].high, bins[i + 1].low), bins[i].high
        if is_narrow & lower_may:
            bins[i].high = border - 1
        if is_narrow & upper_may:
            bins[i + 1].low = key_beside(border - 1, 1)


cdef int compact(Table* table) except -1 nogil:
    cdef Py_ssize_t i, at, kept, count = table.count, left = count - 1
    cdef Py_ssize_t surplus = count - max(<Py_ssize_t>(table.max_bins * KEPT), 2)
    cdef Edge* edges = <Edge*>allocated((count + 1) * (sizeof(Edge) + sizeof(Py_ssize_t)))
    cdef Py_ssize_t* order = <Py_ssize_t*>(edges + count + 1)
    cdef Edge* edge
    cdef double[4] limits  # by class, under the summit and then above it
    cdef const double* own
    list_edges(table, edges, order)
    find_summit(table)
    cdef Py_ssize_t summit = count
    while table.bins[summit - 1].high > table.limits.summit:
        summit -= 1
    cdef double share = starting_share(table, edges), fill = LEAST_FILL
    cdef bint heeds_doubts = True
    while True:
        limits[0], limits[1] = share * table.limits.total[0], share * table.limits.total[1]
        limits[2], limits[3] = 0.0, limits[1]
        kept = 0
        for i in range(left):
            edge = &edges[order[i]]
            own = limits + 2 * (edge.next > summit)
            if fits(&edges[edge.previous], &edges[edge.next], own, fill, heeds_doubts):
                edges[edge.previous].next, edges[edge.next].previous = edge.next, edge.previous
                surplus -= 1
                if not surplus:
                    break
            else:
                order[kept] = order[i]
                kept += 1
        if not surplus:
            break
        left = kept
        if fill < MOST_FILL:
            fill = LESSER(fill * LOOSENING, MOST_FILL)
        elif heeds_doubts and share * table.max_bins > MOST_SHARE:
            heeds_doubts, fill = False, LEAST_FILL / 2
        else:
            share *= LOOSENING
    cdef Bin* out = table.bins
    cdef Bin entry
    at = 0
    while at < count:
        entry = table.bins[at]
        for i in range(at + 1, edges[at].next):
            add_amounts(&entry, &table.bins[i])
        at = edges[at].next
        entry.high = table.bins[at - 1].high
        entry.doubt.above[0], entry.doubt.above[1] = edges[at].above[0], edges[at].above[1]
        out[0] = entry
        out += 1
    table.count, table.limits.share = out - table.bins, share
    table.limits.recent[0] = table.limits.recent[1] = 0
    PyMem_RawFree(edges)
    close_gaps(table)
    find_summit(table)
    return 0
