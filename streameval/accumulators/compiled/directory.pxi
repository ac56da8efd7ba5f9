# From a key to the bin that covers it in a flat table, in a few look-ups and without a branch.
#
# A level cuts a range of keys into equal cells. Each cell names a bin or, if a border between bins
# runs through it, a finer level. Most borders are round keys, and so fall between cells. The first
# two levels cover all that they can be asked, which makes them the quickest.

cdef enum:
    TOP_BITS = 12
    CELLS_PER_BORDER = 4

cdef struct Top:
    uint32_t offset  # from the key, shifted, to its cell; the sum may wrap
    uint32_t shift

cdef struct Level:
    uint64_t base
    uint32_t offset  # of its cells
    uint32_t last  # cell, which also takes any key past the range
    uint64_t shift

cdef struct Directory:
    uint64_t base, span, shift  # of the tops; a key outside them gets some bin
    Top* tops
    Level* levels
    int32_t* cells  # a bin, or the complement of a level
    Py_ssize_t level_count, level_capacity, cell_count, cell_capacity


cdef inline int32_t first_entry(const Directory* directory, uint64_t key) noexcept nogil:
    key = min(key - directory.base, directory.span)
    cdef Top top = directory.tops[key >> directory.shift]
    return directory.cells[<uint32_t>(<uint32_t>(key >> top.shift) + top.offset)]


cdef inline int32_t next_entry(const Directory* directory, int32_t entry, uint64_t key) noexcept nogil:
    cdef const Level* level = &directory.levels[~entry]
    key = (max(key, level.base) - level.base) >> level.shift
    return directory.cells[level.offset + min(key, <uint64_t>level.last)]


cdef inline int shift_for(const uint64_t* borders, Py_ssize_t count, int width) noexcept nogil:
    """The greatest that has each of some borders between cells, unless that takes too many."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    for i in range(count):
        bits |= borders[i]
    return max(width - BIT_LENGTH(CELLS_PER_BORDER * count - 1), LOWEST_BIT(bits))


cdef inline Py_ssize_t end_of_cell(
    const uint64_t* borders, Py_ssize_t start, Py_ssize_t end, uint64_t last_key
) noexcept nogil:
    while start < end and borders[start] <= last_key:
        start += 1
    return start


cdef inline int take_cells(Directory* directory, Level* level) except -1 nogil:
    level.offset = directory.cell_count
    directory.cell_count += level.last + 1
    if directory.cell_count + 8 > directory.cell_capacity:
        directory.cell_capacity = 2 * directory.cell_count + 8
        directory.cells = <int32_t*>resized(directory.cells, directory.cell_capacity * sizeof(int32_t))
    return 0


cdef int fill_cells(
    Directory* directory, Level level, const uint64_t* borders, Py_ssize_t start, Py_ssize_t end
) except -1 nogil:
    """Border `i` is the least key that is nearest to bin `i + 1`. These cells must be the last."""
    cdef Py_ssize_t i, stop, cell, filled = 0
    cdef uint64_t inside = (<uint64_t>1 << level.shift) - 1
    cdef int32_t* cells = directory.cells + level.offset
    cdef int32_t entry
    for i in range(start, end):
        cell = (borders[i] - level.base) >> level.shift
        fill_run(cells, filled, cell, i)
        filled = cell
    fill_run(cells, filled, level.last + 1, end)
    while start < end:
        stop = start + 1
        if borders[start] & inside:
            stop = end_of_cell(borders, stop, end, borders[start] | inside)
            entry = ~new_level(directory, borders, start, stop)
            directory.cells[level.offset + ((borders[start] - level.base) >> level.shift)] = entry
        start = stop
    return 0


cdef inline void fill_run(
    int32_t* cells, Py_ssize_t start, Py_ssize_t end, int32_t entry
) noexcept nogil:
    """Runs are short and uneven, so it writes eight at a time, and later runs mend the excess."""
    cdef int cell
    while True:
        for cell in range(8):
            cells[start + cell] = entry
        start += 8
        if start >= end:
            return


cdef Py_ssize_t new_level(
    Directory* directory, const uint64_t* borders, Py_ssize_t start, Py_ssize_t end
) except -1 nogil:
    cdef Py_ssize_t at = directory.level_count
    cdef Level level
    if at == directory.level_capacity:
        directory.level_capacity = 2 * at + 64
        directory.levels = <Level*>resized(directory.levels, directory.level_capacity * sizeof(Level))
    directory.level_count += 1
    level.shift = shift_for(borders + start, end - start, BIT_LENGTH(borders[end - 1] - borders[start]))
    level.base = (borders[start] - 1) >> level.shift << level.shift
    level.last = (borders[end - 1] - level.base) >> level.shift
    take_cells(directory, &level)
    directory.levels[at] = level
    fill_cells(directory, level, borders, start, end)
    return at


cdef int fill_tops(Directory* directory, const uint64_t* borders, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t top, stop, start = 0
    cdef uint64_t inside = (<uint64_t>1 << directory.shift) - 1
    cdef Level level
    for top in range(<Py_ssize_t>(directory.span >> directory.shift) + 1):
        level.base, level.shift = directory.base + (<uint64_t>top << directory.shift), directory.shift
        start = end_of_cell(borders, start, count, level.base)
        stop = end_of_cell(borders, start, count, level.base | inside)
        if start < stop:
            level.shift = shift_for(borders + start, stop - start, directory.shift)
        level.last = inside >> level.shift
        take_cells(directory, &level)
        directory.tops[top].shift = level.shift
        directory.tops[top].offset = level.offset - ((level.base - directory.base) >> level.shift)
        fill_cells(directory, level, borders, start, stop)
        start = stop
    return 0


cdef int fill_directory(Directory* directory, const Bin* bins, Py_ssize_t count) except -1 nogil:
    cdef int width = BIT_LENGTH(bins[count - 1].high - bins[0].low)
    cdef Py_ssize_t i
    directory.shift = max(width - min(<int>TOP_BITS, BIT_LENGTH(count)), 0)
    directory.base = bins[0].low >> directory.shift << directory.shift
    directory.span = bins[count - 1].high - directory.base
    directory.level_count = directory.cell_count = 0
    directory.tops = <Top*>resized(directory.tops, ((1 << TOP_BITS) + 1) * sizeof(Top))
    cdef uint64_t* borders = <uint64_t*>allocated(count * sizeof(uint64_t))
    for i in range(count - 1):
        borders[i] = border_between(bins[i].high, bins[i + 1].low)
    try:
        return fill_tops(directory, borders, count - 1)
    finally:
        PyMem_RawFree(borders)


cdef void free_directory(Directory* directory) noexcept nogil:
    PyMem_RawFree(directory.tops)
    PyMem_RawFree(directory.levels)
    PyMem_RawFree(directory.cells)


cdef inline Py_ssize_t bisected(const Bin* bins, Py_ssize_t count, uint64_t key) noexcept nogil:
    """The nearest bin, without a directory."""
    cdef Py_ssize_t start = 0, half
    while count > 1:
        half = count // 2
        if border_between(bins[start + half - 1].high, bins[start + half].low) <= key:
            start += half
        count -= half
    return start
