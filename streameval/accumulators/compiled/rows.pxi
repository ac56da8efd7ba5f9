# The arguments of `update_many`, read row by row as those of `update`.

from streameval.accumulators.foreign import frame_values, series_values

cdef enum Layout:
    CONSTANT, ITEMS, NUMBERS, MATRIX, DATETIMES, PAIR

cdef object NEW_ARRAY = np.empty


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Column:
    cdef Layout layout
    cdef object source
    cdef Py_ssize_t length
    cdef const char* data
    cdef Py_ssize_t stride, width, step  # the last two are within a row
    cdef int element
    cdef object row  # of a matrix: one array takes each row in turn
    cdef NumpyScalar time
    cdef Column first, second

    cdef inline object item(self, Py_ssize_t row):
        """Return a row's value. A None among items is NotImplemented, which no parser takes."""
        if self.layout == CONSTANT:
            return self.source
        if self.layout == NUMBERS:
            return boxed(self.data + row * self.stride, self.element)
        if self.layout == MATRIX:
            return self.row_at(row)
        if self.layout == PAIR:
            return self.first.item(row), self.second.item(row)
        value = self.listed(row)
        return NotImplemented if value is None else value

    cdef inline object listed(self, Py_ssize_t row):
        # A label's hash may have changed the list.
        if self.layout != ITEMS or row >= PySequence_Fast_GET_SIZE(self.source):
            return NotImplemented
        return <object>PySequence_Fast_GET_ITEM(self.source, row)

    cdef inline double number(self, Py_ssize_t row) except? -1:
        if self.layout == NUMBERS:
            return number_at(self.data + row * self.stride, self.element)
        if self.layout == CONSTANT:
            return number_of(self.source)
        return number_of(self.item(row))

    cdef inline int64_t moment(self, Lane lane, Py_ssize_t row) except? -1:
        if self.layout == NUMBERS:
            return of_seconds(self.number(row))
        if self.layout == DATETIMES:
            memcpy(&self.time.value, self.data + row * self.stride, 8)
            return of_datetime64(&self.time)
        return lane.moment_of(self.item(row))

    cdef object row_at(self, Py_ssize_t row):
        cdef double* values = <double*>(<NumpyArray*><PyObject*>self.row).data
        cdef Py_ssize_t i
        for i in range(self.width):
            values[i] = number_at(self.data + row * self.stride + i * self.step, self.element)
        return self.row


cdef Column NO_COLUMN = Column()


cdef inline object boxed(const char* data, int element):
    cdef int64_t whole
    if element == BOOLEAN:
        return data[0] != 0
    if element == INT64:
        memcpy(&whole, data, 8)
        return whole
    if element == FLOAT64 or element == FLOAT32:
        return number_at(data, element)
    return <int64_t>number_at(data, element)


cdef Column column_of(values, Py_ssize_t most):
    """Return None for a column of more rows, or of a kind that only the checks know.

    Whatever is no column stands for every row, and it is for a parser to refuse it.
    """
    if values is None:
        return NO_COLUMN
    cdef Column column = Column.__new__(Column)
    column.source = values
    if type(values) is float:
        return column
    if type(values) is list or type(values) is tuple:
        column.layout, column.length = ITEMS, PySequence_Fast_GET_SIZE(values)
        return column if column.length <= most else None
    if type(values) is ARRAY:
        return array_column(column, values, most)
    if hasattr(type(values), "__len__") and type(values) is not str:
        values = series_values(values, most)
        return None if values is None else column_of(values, most)
    return column


cdef inline object matrix_of(values, tuple names, Py_ssize_t most):
    """Convert a data frame that has just these columns, in order. Anything else stays as it is."""
    if values is None or type(values) is ARRAY or type(values) is list:
        return values
    matrix = frame_values(values, names, most)
    return values if matrix is None else matrix


cdef Column array_column(Column column, values, Py_ssize_t most):
    cdef NumpyArray* array = <NumpyArray*><PyObject*>values
    if not (1 <= array.ndim <= 2 and 0 < array.shape[0] <= most):
        return None
    column.length, column.data, column.stride = array.shape[0], array.data, array.strides[0]
    column.element = element_of(array)
    if column.element == OTHER_ELEMENT:
        kind = values.dtype.kind
        if kind == "M" and array.ndim == 1 and values.dtype.isnative:
            first = values[0]
            column.layout, column.time = DATETIMES, (<NumpyScalar*><PyObject*>first)[0]
            return column
        return column_of(values.tolist(), most) if kind in "OUfiu" else None
    if array.ndim == 1:
        column.layout = NUMBERS
    else:
        column.layout, column.width, column.step = MATRIX, array.shape[1], array.strides[1]
        column.row = NEW_ARRAY(column.width)
    return column


cdef inline Column fitting_column(values, Py_ssize_t length, bint may_be_single):
    """Return a column of just that length, or else None."""
    cdef Column column = column_of(values, length)
    if column is None or column.layout != CONSTANT:
        return None if column is None or column.length != length else column
    return column if may_be_single or values is None else None


cdef Column pair_of(tuple both, Py_ssize_t length):
    """Join the baseline's column and the candidate's."""
    cdef Column pair = Column.__new__(Column)
    if both[0] is None and both[1] is None:
        pair.source = both
        return pair
    pair.layout = PAIR
    pair.first = fitting_column(both[0], length, False)
    pair.second = fitting_column(both[1], length, False)
    return None if pair.first is None or pair.second is None else pair
