# The twin of pure/sketch.py.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

from streameval.accumulators.bins import SCORED_BIN, WEIGHED_BIN, WeighedBins

include "sweeping.pxi"

cdef enum:
    LEAST_FED = 2048  # so many samples, beyond as many as there are bins, skip the backlog

cdef uint64_t SCATTER = _rules.SCATTER
cdef object EXACT = _rules.EXACT
cdef Py_ssize_t UNLIMITED = <Py_ssize_t>(<size_t>-1 >> 2)


@cython.no_gc_clear
cdef class SketchCore:
    cdef Store store
    cdef readonly tuple weights, log_losses, briers

    def __cinit__(self, max_bins):
        self.store.max_bins = UNLIMITED if max_bins is None else min(max_bins, UNLIMITED - 1)
        self.weights = (Tally.__new__(Tally), Tally.__new__(Tally))
        self.log_losses = (Tally.__new__(Tally), Tally.__new__(Tally))
        self.briers = (Tally.__new__(Tally), Tally.__new__(Tally))
        if self.store.max_bins < 2:
            raise ValueError("a sketch needs two bins")

    def __dealloc__(self):
        release(&self.store)

    @property
    def max_bins(self):
        return None if self.store.max_bins == UNLIMITED else self.store.max_bins

    @property
    def limits(self):
        if self.store.tree.bins + self.store.added > self.store.max_bins:
            sort_in(&self.store)
        if not self.store.limits.share:
            return EXACT
        sort_in(&self.store)
        cdef Limits own = self.store.limits
        return _rules.Limits(own.share, own.summit, tuple(own.recent))

    @property
    def outside(self):
        cdef int64_t count = 0
        for side in range(2):
            count += (<Tally>AT(self.weights, side)).count - (<Tally>AT(self.briers, side)).count
        return count

    def add(self, bint truth, double score, double weight):
        self.add_one(truth != 0, score, weight)

    def remove(self, bint truth, double score, double weight):
        self.remove_one(truth != 0, score, weight)

    def add_many(self, truths, scores, weights):
        cdef const uint8_t[::1] truth_view = np.ascontiguousarray(truths).view(np.uint8)
        cdef const double[::1] score_view = np.ascontiguousarray(scores)
        cdef const double[::1] weight_view
        cdef const double* each = NULL
        cdef Py_ssize_t i, count = score_view.shape[0]
        if weights is not None:
            weight_view = np.ascontiguousarray(weights)
            each = &weight_view[0]
        if truth_view.shape[0] != count or (weights is not None and weight_view.shape[0] != count):
            raise ValueError("the columns differ in length")
        if count <= 256:
            for i in range(count):
                self.add_one(truth_view[i] != 0, score_view[i], each[i] if each != NULL else 1.0)
            return
        cdef BatchSums sums
        cdef Path path
        cdef double weight
        cdef Store* store = &self.store
        cdef Samples samples
        cdef Chunk chunk
        memset(&sums, 0, sizeof(sums))
        samples = Samples(&truth_view[0], &score_view[0], each, &sums, NULL, count, each == NULL)
        if count > min(2 * (store.tree.bins + store.added), LEAST_FED + store.tree.bins):
            feed_in(store, &samples)
        else:
            expect_additions(store, count)
            while samples.left:
                read_chunk(&samples, &chunk, CHUNK)
                for i in range(chunk.size):
                    expect_key(store, chunk.keys[i], chunk.sides[i], &path)
                    weight = 1.0 if each == NULL else chunk.weights[i]
                    add_key(store, chunk.keys[i], &path, chunk.sides[i], 1, weight)
            tidy(store, 2)
        for i in range(2):
            absorb_sums(self.weights[i], &sums.weights[i])
            absorb_sums(self.log_losses[i], &sums.log_losses[i])
            absorb_sums(self.briers[i], &sums.briers[i])

    def auc(self):
        return self.running_auc()

    def average_precision(self, double least):
        return store_average_precision(&self.store, least)

    def weighed_bins(self):
        expect_question(&self.store)
        memory = PyByteArray_FromStringAndSize(NULL, self.store.tree.bins * sizeof(Weighed))
        cdef Weighed* room = <Weighed*>PyByteArray_AS_STRING(memory)
        cdef Weighing rows = weigh_bins(&self.store, room)
        cdef bint is_empty = rows.first == room + self.store.tree.bins
        return WeighedBins(
            np.frombuffer(memory, WEIGHED_BIN)[rows.first - room :],
            NAN if is_empty else score_of(rows.lowest),
            NAN if is_empty else score_of(rows.highest),
        )

    def held(self, bint truth, double score):
        cdef double weight = 0.0
        cdef int64_t count = self.find(truth != 0, score, &weight)
        return count, weight

    def table(self):
        return np.frombuffer(self.copied_bins(), BIN)

    def bins(self):
        memory = self.copied_bins()
        cdef Bin* bins = <Bin*>PyByteArray_AS_STRING(memory)
        cdef Py_ssize_t i
        for i in range(len(memory) // <Py_ssize_t>sizeof(Bin)):
            bins[i].low, bins[i].high = bits_of(score_of(bins[i].low)), bits_of(score_of(bins[i].high))
        return np.frombuffer(memory, SCORED_BIN)

    cdef bytearray copied_bins(self):
        sort_in(&self.store)
        self.store.questions = 0  # whoever reads every bin gains little from a tree
        # Unlike a numpy array, a bytearray is made without running any Python code.
        memory = PyByteArray_FromStringAndSize(NULL, self.store.tree.bins * sizeof(Bin))
        copy_sorted(&self.store, <Bin*>PyByteArray_AS_STRING(memory))
        return memory

    def add_table(self, table, limits):
        cdef Limits given
        cdef Py_buffer view
        given.share, given.summit = limits.share, limits.summit
        given.recent = limits.recent
        view_bins(np.ascontiguousarray(table), &view)
        try:
            self.add_bins(<const Bin*>view.buf, view.len // sizeof(Bin), given)
        finally:
            PyBuffer_Release(&view)

    cdef add_bins(self, const Bin* bins, Py_ssize_t count, Limits given):
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t mask = (<Py_ssize_t>1 << BIT_LENGTH(count)) - 1
        cdef Store* store = &self.store
        cdef Path path
        cdef int side
        if not count:
            return
        if store.tree.bins + store.added + count > store.max_bins and not store.limits.share:
            sort_in(store)
        if given.share or not (
            store.limits.share
            or count <= min(store.tree.bins // 4, store.max_bins - store.tree.bins - store.added)
        ):
            merge_in(store, bins, count, given)
            return
        expect_additions(store, count)
        for _ in range(mask + 1):
            i = (<uint64_t>i * SCATTER + 1) & mask
            for side in range(2 if i < count else 0):
                if bins[i].count[side]:
                    expect_key(store, bins[i].low, side, &path)
                    add_key(store, bins[i].low, &path, side, bins[i].count[side], bins[i].weight[side])
        tidy(store, 2)

    def subtract(self, SketchCore other not None):
        cdef Store* store = &self.store
        cdef Table table
        cdef const Bin* entry
        cdef Py_ssize_t i
        cdef uint64_t key
        cdef int side
        memset(&table, 0, sizeof(table))
        need_tree(store)
        store.changes += 1
        try:
            read_table(&other.store, &table)
            expect_changes(&store.tree, table.count)
            for i in range(table.count):
                entry = &table.bins[i]
                key = entry.low + (entry.high - entry.low) // 2
                for side in range(2):
                    if entry.count[side]:
                        withdraw(
                            &store.tree, &store.limits, key, side, entry.count[side], entry.weight[side]
                        )
        finally:
            PyMem_RawFree(table.bins)
        for i in range(2):
            (<Tally>self.weights[i]).subtract(other.weights[i])
            (<Tally>self.log_losses[i]).subtract(other.log_losses[i])
            (<Tally>self.briers[i]).subtract(other.briers[i])
        self.tidy_after_removal()

    @cython.final
    cdef inline int tidy_after_removal(self) except -1:
        if (<Tally>AT(self.weights, 0)).count or (<Tally>AT(self.weights, 1)).count:
            return tidy(&self.store, 1)
        return clear(&self.store)

    @cython.final
    cdef inline int add_one(self, int side, double score, double weight) except -1:
        self.count_sample(side, score, weight)
        return tidy(&self.store, 1)

    @cython.final
    cdef inline double count_sample(self, int side, double score, double weight) except -1:
        """It returns the sample's log loss. Call `tidy` afterwards."""
        cdef Path path
        cdef uint64_t key = key_of(score)
        expect_key(&self.store, key, side, &path)
        cdef double log_loss = log_loss_of(side, score)
        add_key(&self.store, key, &path, side, 1, weight)
        (<Tally>AT(self.weights, side)).add(weight)
        if 0.0 <= score <= 1.0:
            (<Tally>AT(self.briers, side)).add(weight * brier_of(side, score))
            (<Tally>AT(self.log_losses, side)).add(weight * log_loss)
        return log_loss

    @cython.final
    cdef inline int remove_one(self, int side, double score, double weight) except -1:
        need_tree(&self.store)
        self.store.changes += 1
        withdraw(&self.store.tree, &self.store.limits, key_of(score), side, 1, weight)
        (<Tally>AT(self.weights, side)).remove(weight)
        if 0.0 <= score <= 1.0:
            (<Tally>AT(self.log_losses, side)).remove(weight * log_loss_of(side, score))
            (<Tally>AT(self.briers, side)).remove(weight * brier_of(side, score))
        return self.tidy_after_removal()

    @cython.final
    cdef inline int64_t find(self, int side, double score, double* weight) except -1:
        cdef Path path
        cdef uint64_t key = key_of(score)
        need_tree(&self.store)
        if not reach_nearest(&self.store.tree, key, &path):
            return 0
        cdef Bin entry = bin_at(&self.store.tree, &path)
        if not entry.low <= key <= entry.high:
            return 0
        weight[0] = entry.weight[side] + (entry.doubt.below[side] + entry.doubt.above[side])
        if self.store.limits.share and (entry.count[side] or weight[0]):
            return max(entry.count[side], 2)
        return entry.count[side]

    @cython.final
    cdef inline double running_auc(self) except? -1:
        if self.store.tree.counting and not (is_packed(&self.store) or self.store.tree.removals):
            self.store.added = 0
            return counted_auc(&self.store.tree)
        if (<Tally>AT(self.weights, 0)).count == 0 or (<Tally>AT(self.weights, 1)).count == 0:
            return NAN
        return store_auc(&self.store)


cdef inline void absorb_sums(tally, Sums* sums) noexcept:
    (<Tally>tally).grow(sums.count, sums.total, sums.squares)


cdef int view_bins(table, Py_buffer* view) except -1:
    if table.dtype is not BIN and table.dtype != BIN:
        raise TypeError("not a table of bins")
    return PyObject_GetBuffer(table, view, PyBUF_SIMPLE)
