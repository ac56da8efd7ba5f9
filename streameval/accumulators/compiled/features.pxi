# The twin of pure/features.py.

cdef extern from "Python.h":
    bint PyDict_Next(object, Py_ssize_t*, PyObject**, PyObject**)
    bint PyUnicode_IS_COMPACT_ASCII(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)
    void* PyUnicode_DATA(object)

cdef double WHOLE_FLOATS = 2.0 ** 53  # from here on a float loses an integer's last digits


def feature_row(features, tuple names not None):
    cdef Py_ssize_t position = 0, place = 0
    cdef PyObject* key
    cdef PyObject* entry
    if type(features) is not dict or len(<dict>features) != len(names):
        return None
    cdef tuple row = PyTuple_New(len(names) + 1)
    Py_INCREF(names)
    PyTuple_SET_ITEM(row, 0, names)
    while place < len(names) and PyDict_Next(features, &position, &key, &entry):
        name, known, value = <object>key, names[place], <object>entry
        if name is not known and not (type(name) is str and type(known) is str and name == known):
            return None
        kind = type(value)
        if not (kind is float or kind is str or kind is int or kind is bool or value is None):
            return None
        place += 1
        Py_INCREF(value)
        PyTuple_SET_ITEM(row, place, value)
    if place < len(names):
        return None
    PyObject_GC_UnTrack(<PyObject*>row)  # it is in no cycle, and the collector would visit it all
    return row


def feature_columns(list rows not None):
    cdef Py_ssize_t i, place, width, size = len(rows)
    if not size or type(rows[0]) is not tuple or not rows[0]:
        return None
    names, width = (<tuple>rows[0])[0], len(<tuple>rows[0]) - 1
    for row in rows:
        if type(row) is not tuple or len(<tuple>row) != width + 1 or (<tuple>row)[0] is not names:
            return None
    # One pass over the rows, whose values lie all over memory, serves every column.
    matrix, ends = np.empty((width, size)), np.zeros((width, size + 1), np.int64)
    cdef double[:, ::1] numbers = matrix
    cdef int64_t[:, ::1] offsets = ends
    cdef uint8_t[::1] are_numbers = np.ones(width, np.uint8)
    cdef uint8_t[::1] are_texts = np.ones(width, np.uint8)
    for i in range(size):
        for place in range(width):
            value = (<tuple>rows[i])[place + 1]
            if are_numbers[place]:
                are_numbers[place] = read_feature_number(value, &numbers[place, i])
            if not are_texts[place]:
                continue
            offsets[place, i + 1] = offsets[place, i]
            if type(value) is str and PyUnicode_IS_COMPACT_ASCII(value):
                offsets[place, i + 1] += PyUnicode_GET_LENGTH(value)
            elif value is not None:
                are_texts[place] = False
    columns = []
    for place in range(width):
        if are_numbers[place]:
            columns.append(matrix[place])
        elif are_texts[place]:
            columns.append((joined_texts(rows, place + 1, offsets[place]), ends[place]))
        else:
            columns.append([(<tuple>row)[place + 1] for row in rows])
    return columns


cdef inline bint read_feature_number(value, double* number) noexcept:
    """Whether it is None, or a number of which a float keeps every digit."""
    cdef int overflow = 0
    if type(value) is float:
        number[0] = PyFloat_AS_DOUBLE(value)
    elif type(value) is int:
        number[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    elif value is None:
        number[0] = NAN
    else:
        return False
    return not (overflow or fabs(number[0]) >= WHOLE_FLOATS)


cdef bytes joined_texts(list rows, Py_ssize_t place, const int64_t[::1] offsets):
    cdef Py_ssize_t i, size = offsets.shape[0] - 1
    data = PyByteArray_FromStringAndSize(NULL, offsets[size])
    for i in range(size):
        if offsets[i + 1] > offsets[i]:
            text = (<tuple>rows[i])[place]
            memcpy(
                PyByteArray_AS_STRING(data) + offsets[i],
                PyUnicode_DATA(text),
                offsets[i + 1] - offsets[i],
            )
    return bytes(data)
