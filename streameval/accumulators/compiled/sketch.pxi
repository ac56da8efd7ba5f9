# The twin of pure/sketch.py.

cdef Py_ssize_t UNLIMITED = <Py_ssize_t>(<size_t>-1 >> 2)


@cython.no_gc_clear
cdef class SketchCore:
    cdef Store store
    cdef readonly tuple weights, log_losses, briers

    def __cinit__(self, max_bins, int shift=0):
        self.store.max_bins = UNLIMITED if max_bins is None else min(max_bins, UNLIMITED - 1)
        self.store.tree.shift = checked_shift(shift)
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
    def shift(self):
        if self.store.tree.bins + self.store.added > self.store.max_bins:
            sort_in(&self.store)
        return self.store.tree.shift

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
        cdef uint64_t key
        cdef Store* store = &self.store
        memset(&sums, 0, sizeof(sums))
        if each == NULL and 2 * (store.tree.bins + store.added) < count <= LEAST_HASHED:
            add_sorted(store, &sums, &truth_view[0], &score_view[0], count)
            store, count = NULL, 0
        elif count <= LEAST_HASHED + store.tree.bins:
            expect_additions(store, count)
            for i in range(count):
                key = key_of(score_view[i])
                expect_key(store, key, truth_view[i] != 0, &path)
                add_key(store, key, &path, truth_view[i] != 0, each[i] if each != NULL else 1.0)
            tidy(store, 2)
            store = NULL
        elif store.max_bins > MAX_HASHED_BINS:
            self.add_table(table_of(truths, scores, weights), 0)
            store = NULL
        add_batch(store, &sums, &truth_view[0], &score_view[0], each, count)
        for i in range(2):
            absorb_sums(self.weights[i], &sums.weights[i])
            absorb_sums(self.log_losses[i], &sums.log_losses[i])
            absorb_sums(self.briers[i], &sums.briers[i])

    def auc(self):
        return self.running_auc()

    def held(self, bint truth, double score):
        cdef double weight = 0.0
        cdef int64_t count = self.find(truth != 0, score, &weight)
        return count, weight

    def table(self):
        sort_in(&self.store)
        self.store.questions = 0  # whoever reads every bin gains little from a tree
        # Unlike a numpy array, a bytearray is made without running any Python code.
        memory = PyByteArray_FromStringAndSize(NULL, self.store.tree.bins * sizeof(Bin))
        copy_sorted(&self.store, <Bin*>PyByteArray_AS_STRING(memory))
        return np.frombuffer(memory, BIN)

    def add_table(self, table, int shift):
        cdef bytes memory = bytes_of(table)
        cdef const Bin* bins = <const Bin*><const char*>memory
        cdef Py_ssize_t i, count = len(memory) // sizeof(Bin)
        cdef Store* store = &self.store
        if checked_shift(shift) > store.tree.shift or count > store.tree.bins // 4:
            sort_in(store)
            rebuild(store, bins, count, shift, False)
            return
        expect_additions(store, count)
        for i in range(count):
            add_bin(store, &bins[i])
        tidy(store, 1)

    def subtract(self, SketchCore other not None):
        need_tree(&self.store)
        cdef Py_ssize_t i, count = other.store.tree.bins + backlog_of(&other.store)
        cdef Bin* bins = <Bin*>allocated(count * sizeof(Bin))
        cdef const uint8_t* unsorted = copy_sorted(&other.store, bins)
        for i in range(other.store.tree.bins, count):
            unsorted = read_unsorted(unsorted, &bins[i])
        expect_changes(&self.store.tree, count)
        try:
            for i in range(count):
                withdraw_bin(&self.store.tree, &bins[i])
        finally:
            PyMem_Free(bins)
        for i in range(2):
            (<Tally>self.weights[i]).subtract(other.weights[i])
            (<Tally>self.log_losses[i]).subtract(other.log_losses[i])
            (<Tally>self.briers[i]).subtract(other.briers[i])
        tidy(&self.store, 1)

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
        add_key(&self.store, key, &path, side, weight)
        (<Tally>AT(self.weights, side)).add(weight)
        if 0.0 <= score <= 1.0:
            (<Tally>AT(self.briers, side)).add(weight * brier_of(side, score))
            (<Tally>AT(self.log_losses, side)).add(weight * log_loss)
        return log_loss

    @cython.final
    cdef inline int remove_one(self, int side, double score, double weight) except -1:
        cdef Path path
        need_tree(&self.store)
        reach_held_bin(&self.store.tree, key_of(score), &path)
        withdraw(&self.store.tree, &path, side, 1, weight)
        close_if_empty(&self.store.tree, &path)
        (<Tally>AT(self.weights, side)).remove(weight)
        if 0.0 <= score <= 1.0:
            (<Tally>AT(self.log_losses, side)).remove(weight * log_loss_of(side, score))
            (<Tally>AT(self.briers, side)).remove(weight * brier_of(side, score))
        return tidy(&self.store, 1)

    @cython.final
    cdef inline int64_t find(self, int side, double score, double* weight) except -1:
        cdef Path path
        cdef uint64_t key = key_of(score)
        need_tree(&self.store)
        if is_packed(&self.store) or not descend(&self.store.tree, key, &path):
            return 0
        if not path.node[0].low[path.slot[0]] <= key <= path.node[0].links.bin[path.slot[0]].high:
            return 0
        weight[0] = path.node[0].weight[side][path.slot[0]]
        return path.node[0].links.bin[path.slot[0]].count[side]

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


cdef int checked_shift(int shift) except -1:
    if not 0 <= shift < 64:
        raise ValueError(f"no such shift: {shift}")
    return shift


cdef bytes bytes_of(table):
    if table.dtype is not BIN and table.dtype != BIN:
        raise TypeError("not a table of bins")
    return table.tobytes()
