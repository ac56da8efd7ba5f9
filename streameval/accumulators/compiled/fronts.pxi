# The twins of the evaluators' fronts in pure/fronts.py.

cdef class Front:
    cdef Lane lane
    cdef public Parser _parser

    @property
    def _lane(self):
        return self.lane

    @_lane.setter
    def _lane(self, Lane lane):
        self.lane = lane

    def update(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Count one sample, with its score, the decision that was made, or both. O(log bins).

        Scores of several classes are a dict or a row. Several labels are a set, dict or row.
        """
        if not (score is None and time is None and self.add_decided(y_true, y_pred, weight)):
            self.count(y_true, score, y_pred, weight, time)

    def update_many(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """`update` for columns: lists, numpy, pandas, polars or Arrow.

        `weight` and `time` may be single values. If any sample is refused, none is counted.
        """
        if not count_few(self, y_true, score, y_pred, weight, time):
            self._update_many_checked(y_true, score, y_pred, weight, time)

    def revert(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Undo an `update` that had the same arguments."""
        cdef Lane lane = self.lane
        cdef Sample sample = None
        if lane is not None and lane.moment_of(time) != ODD_TIME:
            sample = lane.parser.parse(y_true, score, y_pred, weight)
        if sample is not None and plainly_reverts(lane, sample) and lane is self.lane:
            lane.state.remove(sample)
        else:
            self._revert_checked(y_true, score, y_pred, weight, time)

    @cython.final
    cdef int count(self, y_true, score, y_pred, weight, time) except -1:
        cdef Lane lane = self.lane
        cdef Sample sample
        cdef int64_t moment = ODD_TIME if lane is None else lane.moment_of(time)
        if moment != ODD_TIME:
            sample = lane.parser.parse(y_true, score, y_pred, weight)
            if sample is not None:
                return self.deliver(lane, sample, moment)
        self._update_checked(y_true, score, y_pred, weight, time)
        return 0

    @cython.final
    cdef inline int deliver(self, Lane lane, Sample sample, int64_t moment) except -1:
        """Count a sample from the lane's parser, even if the lane has been closed since."""
        if lane.prepare(sample, moment, False) and lane is self.lane:
            return lane.commit(sample, moment)
        return self.deliver_locked(lane, sample, moment)

    @cython.final
    cdef int deliver_locked(self, Lane lane, Sample sample, int64_t moment) except -1:
        with self._lock:
            if not self.add_locked(lane, sample, moment):
                self._take(lane.parser.fields_of(sample), moment if lane.needs_time else None)
        return 0

    @cython.final
    cdef bint add_locked(self, Lane lane, Sample sample, int64_t moment) except -1:
        """Add a sample for which Python has to make room, such as a new pane, or say no."""
        if lane is not self.lane or not lane.prepare(sample, moment, True):
            return False
        self._vouched = None
        lane.commit(sample, moment)
        return True

    @cython.final
    cdef inline bint add_decided(self, y_true, y_pred, weight) except -1:
        """Add to a cell of a multiclass matrix without a window, or say no. It spares a Sample."""
        cdef Lane lane = self.lane
        cdef double amount = number_of(weight)
        if not (
            lane is not None and lane.windowing == WHOLE_STREAM and type(lane.state) is ClassTarget
            and MIN_WEIGHT <= amount <= MAX_WEIGHT
        ):
            return False
        y_true, y_pred = name_of(y_true), name_of(y_pred)
        if not (is_plain_name(y_true) and is_plain_name(y_pred)):
            return False
        cdef tuple route = (<ClassTarget>lane.state).route(y_true, y_pred)
        if route is None or lane is not self.lane:
            return False
        add_along(route, amount)
        return True


cdef inline bint plainly_reverts(Lane lane, Sample sample) except -1:
    if lane.windowing != WHOLE_STREAM or lane.state is None:
        return False
    return lane.state.releases(sample) and lane.state.holds(sample)


cdef class BinaryFront(Front):
    cdef public double _sound_auc  # see BinaryEvaluator._least_sound_auc

    def update(self, y_true, score=None, *, y_pred=None, weight=1.0, time=None):
        """Count one sample, with its score, the decision that was made, or both. O(log bins)."""
        if y_pred is None and time is None and add_plainest(self.lane, y_true, score, weight):
            return
        if not add_plain(self, y_true, score, y_pred, weight, time):
            self.count(y_true, score, y_pred, weight, time)

    @cython.binding(False)
    def roc_auc(self):
        """roc_auc($self)\n--\n
The chance that a positive outscores a negative, where a tie counts half. O(1)."""
        cdef double auc
        if self.lane is not None and type(self.lane.state) is BinaryTarget and self.is_precise():
            auc = (<BinaryTarget>self.lane.state).sketch.running_auc()
            if self._sound_auc == 0 or not (auc < self._sound_auc or self.has_decisions()):
                return auc
        return self._roc_auc_checked()

    def _counted(self, formula, threshold, figures=None):
        """As in BinaryQueries, but without the lock while no caution can withhold the counts."""
        cdef tuple tallies
        if threshold is None and self.has_sound_counts():
            tallies = (<BinaryTarget>self.lane.state).tallies
            return formula(
                (<Tally>AT(tallies, 3)).total, (<Tally>AT(tallies, 1)).total,
                (<Tally>AT(tallies, 2)).total, (<Tally>AT(tallies, 0)).total,
            )
        if figures is None:
            return self._counted_checked(formula, threshold)
        return self._counted_checked(formula, threshold, figures)

    def _mean_loss(self, name):
        """As in BinaryQueries, but without the lock while no caution can withhold the loss."""
        cdef bint is_brier = name == "brier"
        if self._sound_auc != 0 or not self.has_sound_counts():
            return self._mean_loss_checked(name)
        cdef SketchCore sketch = (<BinaryTarget>self.lane.state).sketch
        cdef tuple losses = sketch.briers if is_brier else sketch.log_losses
        cdef double loss = 0.0, weight = 0.0
        cdef int side
        for side in range(2):
            if (<Tally>AT(losses, side)).is_imprecise():
                return self._mean_loss_checked(name)
            loss += (<Tally>AT(losses, side)).total
            weight += (<Tally>AT(sketch.weights, side)).total
        return loss / weight if weight else NAN

    @cython.final
    cdef inline bint has_sound_counts(self) noexcept:
        if self.lane is None or type(self.lane.state) is not BinaryTarget or not self.is_precise():
            return False
        cdef BinaryTarget state = <BinaryTarget>self.lane.state
        cdef int64_t scored = 0, probabilities = 0
        cdef int i
        for i in range(WEIGHTLESS):
            if (<Tally>AT(state.tallies, i)).is_imprecise():
                return False
        for i in range(2):
            scored += (<Tally>AT(state.sketch.weights, i)).count
            probabilities += (<Tally>AT(state.sketch.briers, i)).count
        if not scored:
            return self._sound_auc < INFINITY
        return self._sound_auc == 0 and scored == probabilities

    @cython.final
    cdef inline bint has_decisions(self) noexcept:
        return (<Tally>AT((<BinaryTarget>self.lane.state).tallies, DECIDED)).count > 0

    @cython.final
    cdef inline bint is_precise(self) noexcept:
        """Note a query, and say whether the lane's state can answer it without being rebuilt."""
        if self.lane.windowing == RECENT:
            self.lane.unasked.value = 0
        elif self.lane.windowing != PANES:
            return True
        return not (<BinaryTarget>self.lane.state).is_imprecise()


cdef class PairFront(Front):
    def update(
        self, y_true, baseline=None, candidate=None, *,
        y_pred=None, candidate_pred=None, weight=1.0, time=None,
    ):
        """Count one case, with each model's score, the decision that it made, or both."""
        cdef Lane lane = self.lane
        cdef Sample sample = None
        cdef int64_t moment = ODD_TIME if lane is None else lane.moment_of(time)
        if moment != ODD_TIME:
            sample = (<PairParser?>lane.parser).parse_pair(
                y_true, baseline, candidate, y_pred, candidate_pred, weight
            )
        if sample is None:
            scores, decisions = (baseline, candidate), (y_pred, candidate_pred)
            self._update_checked(y_true, scores, decisions, weight, time)
        else:
            self.deliver(lane, sample, moment)

    def update_many(
        self, y_true, baseline=None, candidate=None, *,
        y_pred=None, candidate_pred=None, weight=1.0, time=None,
    ):
        """`update` for columns. If any case is refused, none is counted."""
        scores, decisions = (baseline, candidate), (y_pred, candidate_pred)
        if not count_few(self, y_true, scores, decisions, weight, time):
            self._update_many_checked(y_true, scores, decisions, weight, time)
