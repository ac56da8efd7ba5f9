# The twin of pure/joint.py: bins in an array, found through an open-addressed index.

from streameval.accumulators.bins import JOINT_BIN

cdef enum:
    RANKS = 256  # as in bins.py

cdef struct Sieve:
    uint64_t cuts[2][RANKS - 1]
    double floor, bar

cdef struct JointBin:  # a row of JOINT_BIN
    uint64_t keys[2]
    int64_t count[2]
    double weight[2]

cdef struct Joint:
    JointBin* bins  # an emptied one stays until the next rebuild
    uint32_t* index  # a position in `bins`, from 1
    Py_ssize_t used, filled, capacity, limit
    int bits
    Sieve* sieves  # NULL, or one for each class
    int64_t count
    uint64_t offers
    bint is_sample


cdef inline size_t joint_hash(Joint* joint, uint64_t first, uint64_t second) noexcept nogil:
    cdef uint64_t mixed = (first ^ first >> 32) * 0x9E3779B97F4A7C15ULL + second
    return ((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL) >> (64 - joint.bits)


cdef inline uint32_t* joint_slot(Joint* joint, uint64_t first, uint64_t second) noexcept nogil:
    """Where the index has the bin of these keys, or would have it."""
    cdef size_t slot = joint_hash(joint, first, second)
    cdef JointBin* found
    while joint.index[slot]:
        found = &joint.bins[joint.index[slot] - 1]
        if found.keys[0] == first and found.keys[1] == second:
            break
        slot = (slot + 1) & ((<size_t>1 << joint.bits) - 1)
    return &joint.index[slot]


cdef inline JointBin* joint_bin(Joint* joint, uint64_t first, uint64_t second) noexcept nogil:
    """The bin of these keys, which is about to get a sample. There must be room for a new one."""
    cdef uint32_t* slot = joint_slot(joint, first, second)
    cdef JointBin* found
    if not slot[0]:
        found = &joint.bins[joint.used]
        memset(found, 0, sizeof(JointBin))
        found.keys[0], found.keys[1] = first, second
        joint.used += 1
        slot[0] = joint.used
    found = &joint.bins[slot[0] - 1]
    joint.filled += not (found.count[0] | found.count[1])
    return found


cdef inline void joint_pool(Joint* joint, JointBin given) noexcept nogil:
    cdef JointBin* found = joint_bin(joint, given.keys[0], given.keys[1])
    cdef int side
    for side in range(2):
        found.count[side] += given.count[side]
        found.weight[side] += given.weight[side]


cdef void joint_rebuild(Joint* joint) noexcept nogil:
    """Drop the emptied bins, and index the others."""
    cdef Py_ssize_t i, used = joint.used
    if not joint.capacity:
        return
    memset(joint.index, 0, sizeof(uint32_t) << joint.bits)
    joint.used = joint.filled = 0
    for i in range(used):
        if joint.bins[i].count[0] | joint.bins[i].count[1]:
            joint_pool(joint, joint.bins[i])


cdef int joint_make_room(Joint* joint) except -1:
    cdef Py_ssize_t capacity = joint.filled + joint.filled // 2 + 4
    cdef int bits = 3
    cdef void* bins
    cdef void* index
    capacity = min(capacity, max(joint.limit, joint.filled) + joint.limit // 8 + 2)
    if capacity > joint.capacity:
        while (<Py_ssize_t>1 << bits) < 3 * capacity:
            bits += 1
        bins = PyMem_Malloc(capacity * sizeof(JointBin)) if bits < 33 else NULL
        index = PyMem_Malloc(sizeof(uint32_t) << bits) if bins != NULL else NULL
        if index == NULL:
            PyMem_Free(bins)
            raise MemoryError
        if joint.used:
            memcpy(bins, joint.bins, joint.used * sizeof(JointBin))
        PyMem_Free(joint.bins)
        PyMem_Free(joint.index)
        joint.bins, joint.index = <JointBin*>bins, <uint32_t*>index
        joint.capacity, joint.bits = capacity, bits
    joint_rebuild(joint)
    return 0


cdef inline Py_ssize_t ranks_apart(const Sieve* sieve, uint64_t x, uint64_t y) noexcept nogil:
    cdef Py_ssize_t first = 0, second = 0, half = RANKS // 2
    while half:
        first += half * (sieve.cuts[0][first + half - 1] < x)
        second += half * (sieve.cuts[1][second + half - 1] < y)
        half //= 2
    return first - second


cdef inline int joint_offer(
    Joint* joint, int side, uint64_t x, uint64_t y, int64_t count, double weight
) except -1:
    """Its caller thins the bins if they are then too many."""
    cdef double apart, bar, need
    joint.offers += 1
    if joint.sieves != NULL:
        apart, bar = ranks_apart(&joint.sieves[side], x, y), joint.sieves[side].bar
        need = joint.sieves[side].floor + apart * apart
        if weight * need < bar:
            if weight * need <= bar * dither(joint.offers):
                return 0
            weight = bar / need
    if joint.used == joint.capacity:
        joint_make_room(joint)
    cdef JointBin* found = joint_bin(joint, x, y)
    found.count[side] += count
    found.weight[side] += weight
    return 0


cdef inline void drop_sieves(Joint* joint) noexcept:
    PyMem_Free(joint.sieves)
    joint.sieves = NULL


cdef class JointCore:
    cdef Joint joint
    cdef readonly object max_bins

    def __cinit__(self, max_bins):
        self.max_bins = max_bins
        self.joint.limit = UNLIMITED if max_bins is None else min(max(max_bins, 4), UNLIMITED)

    def __dealloc__(self):
        PyMem_Free(self.joint.bins)
        PyMem_Free(self.joint.index)
        drop_sieves(&self.joint)

    @property
    def count(self):
        return self.joint.count

    @property
    def exact(self):
        return not self.joint.is_sample

    def keep_sample(self, table, sieves):
        cdef Sieve[2] given
        cdef const uint8_t[::1] data = np.ascontiguousarray(table, JOINT_BIN).view(np.uint8)
        cdef Py_ssize_t count = data.shape[0] // sizeof(JointBin)
        cdef int side
        for side in range(2):
            given[side].cuts = sieves[side].cuts
            given[side].floor, given[side].bar = sieves[side].floor, sieves[side].bar
        if count > self.joint.capacity:
            raise ValueError("the sample is larger than the sketch")
        if self.joint.sieves == NULL:
            self.joint.sieves = <Sieve*>PyMem_Malloc(sizeof(given))
        if self.joint.sieves == NULL:
            raise MemoryError()
        memcpy(self.joint.sieves, given, sizeof(given))
        if count:
            memcpy(self.joint.bins, &data[0], count * sizeof(JointBin))
        self.joint.used, self.joint.is_sample = count, True
        joint_rebuild(&self.joint)

    def add(self, bint truth, double first, double second, double weight):
        self.joint.count += 1
        joint_offer(&self.joint, truth != 0, key_of(first), key_of(second), 1, weight)
        self.fit()

    def remove(self, bint truth, double first, double second, double weight):
        cdef Joint* joint = &self.joint
        cdef JointBin* found = self.find(first, second)
        cdef int side = truth != 0
        joint.count -= 1
        if found != NULL and found.count[side]:
            if found.count[side] > 1 and (not joint.is_sample or found.weight[side] > weight):
                found.count[side] -= not joint.is_sample
                found.weight[side] = max(found.weight[side] - weight, 0.0)
            else:
                found.count[side], found.weight[side] = 0, 0.0
            joint.filled -= not (found.count[0] | found.count[1])
        if not joint.count:
            joint.used = joint.offers = joint.is_sample = 0
            joint_rebuild(joint)
        if joint.filled < (joint.limit + 3) // 4:
            drop_sieves(joint)

    def held(self, bint truth, double first, double second):
        cdef JointBin* found = self.find(first, second)
        if found == NULL:
            return 0, 0.0
        return found.count[truth != 0], found.weight[truth != 0]

    def add_many(self, truths, first, second, weights):
        cdef const uint8_t[::1] sides = np.ascontiguousarray(truths).view(np.uint8)
        cdef const double[::1] xs = np.ascontiguousarray(first), ys = np.ascontiguousarray(second)
        cdef const double[::1] each = xs if weights is None else np.ascontiguousarray(weights)
        cdef bint weighted = weights is not None
        cdef Py_ssize_t i, count = sides.shape[0]
        if not count == xs.shape[0] == ys.shape[0] == each.shape[0]:
            raise ValueError("the columns differ in length")
        self.joint.count += count
        for i in range(count):
            joint_offer(
                &self.joint, sides[i] != 0, key_of(xs[i]), key_of(ys[i]),
                1, each[i] if weighted else 1.0,
            )
            self.fit()

    def add_table(self, table, int64_t count, bint exact):
        cdef const uint8_t[::1] data = np.ascontiguousarray(table, JOINT_BIN).view(np.uint8)
        cdef Py_ssize_t i
        cdef JointBin given
        cdef int side
        self.joint.count += count
        self.joint.is_sample |= not exact
        for i in range(data.shape[0] // <Py_ssize_t>sizeof(JointBin)):
            memcpy(&given, &data[i * sizeof(JointBin)], sizeof(JointBin))
            for side in range(2):
                if given.count[side]:
                    joint_offer(
                        &self.joint, side, given.keys[0], given.keys[1],
                        given.count[side], given.weight[side],
                    )
                    self.fit()

    def table(self):
        if self.joint.filled < self.joint.used:
            joint_rebuild(&self.joint)
        cdef Py_ssize_t size = self.joint.used * sizeof(JointBin)
        return np.frombuffer(PyByteArray_FromStringAndSize(<char*>self.joint.bins, size), JOINT_BIN)

    @cython.final
    cdef inline int fit(self) except -1:
        """This alone runs Python code, so it comes when all else is done."""
        if self.joint.filled > self.joint.limit:
            self.thin()
        return 0

    cdef JointBin* find(self, double first, double second) noexcept:
        cdef uint32_t place = 0
        if self.joint.capacity:
            place = joint_slot(&self.joint, key_of(first), key_of(second))[0]
        return &self.joint.bins[place - 1] if place else NULL
