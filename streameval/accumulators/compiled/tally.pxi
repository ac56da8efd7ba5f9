# The twin of pure/tally.py.

cdef enum:
    MAX_FALL = 4096
    MAX_REMOVALS = 1 << 22


@cython.final
@cython.freelist(32)  # a window drops a pane for each that it makes
cdef class Tally:
    cdef readonly int64_t count
    cdef readonly double total, squares, peak
    cdef int64_t removals

    def __init__(self, int64_t count=0, double total=0.0, double squares=0.0):
        self.grow(count, total, squares)

    @property
    def imprecise(self):
        return self.is_imprecise()

    cpdef inline void add(self, double term) noexcept:
        self.grow(1, term, term * term)

    cpdef inline void remove(self, double term) noexcept:
        self.shrink(1, term, term * term)

    def absorb(self, Tally other not None, double factor=1.0):
        self.grow(other.count, other.total * factor, other.squares * factor * factor)

    cpdef subtract(self, Tally other):
        if other is None:
            raise TypeError("not a tally")
        self.shrink(other.count, other.total, other.squares)

    cdef inline bint is_imprecise(self) noexcept:
        return self.total * <double>MAX_FALL < self.peak or self.removals > MAX_REMOVALS

    cdef inline void grow(self, int64_t count, double total, double squares) noexcept:
        self.count += count
        self.total += total
        self.squares += squares

    cdef inline void shrink(self, int64_t count, double total, double squares) noexcept:
        self.count -= count
        if self.count:
            self.peak = max(self.peak, self.total)
            self.removals += 1
            self.total = max(self.total - total, 0.0)
            self.squares = max(self.squares - squares, 0.0)
        else:
            self.total = self.squares = self.peak = 0.0
            self.removals = 0


cdef tuple checked_tallies(tallies):
    """`tallies` as a tuple whose items can be cast unchecked."""
    cdef tuple checked = tuple(tallies)
    for tally in checked:
        if type(tally) is not Tally:
            raise TypeError("not a tally")
    return checked
