# Numbers, names and rows, as Python and numpy hold them. Whatever is not known here is left to the
# checks in Python, which alone refuse input.

from streameval.accumulators import checks as _checks

cdef extern from *:
    """
    /* These are part of numpy's ABI. Its buffer protocol would cost more than a whole update. */
    typedef struct {
        PyObject_HEAD
        char* data;
        int ndim;
        Py_ssize_t *shape, *strides;
        PyObject *base, *dtype;
    } NumpyArray;
    typedef struct {
        PyObject_HEAD
        int64_t value;
        int unit, multiple; /* of a datetime64 */
    } NumpyScalar;
    """
    ctypedef struct NumpyArray:
        char* data
        int ndim
        Py_ssize_t* shape
        Py_ssize_t* strides
        PyObject* dtype

    ctypedef struct NumpyScalar:
        int64_t value
        int unit, multiple

cdef enum:  # positions in ELEMENT_TYPES
    INT64, FLOAT32, FLOAT64, BOOLEAN, INT32, INT8, UINT8, INT16, OTHER_ELEMENT

cdef double MAX_SCORE = _checks.MAX_SCORE
cdef double MIN_WEIGHT = _checks.MIN_WEIGHT, MAX_WEIGHT = _checks.MAX_WEIGHT
cdef double MAX_WHOLE = 2.0 ** 53

cdef tuple ELEMENT_TYPES = (
    np.int64, np.float32, np.float64, np.bool_, np.int32, np.int8, np.uint8, np.int16
)
cdef tuple DTYPES = tuple(map(np.dtype, ELEMENT_TYPES))
cdef dict ELEMENTS = dict(zip(DTYPES, range(OTHER_ELEMENT)))
cdef object ARRAY = np.ndarray, COMPLEX = (complex, np.complexfloating)


cdef check_numpy_layout():
    array, moment = np.zeros((2, 3)), np.datetime64(5, "7s")
    cdef NumpyArray* fields = <NumpyArray*><PyObject*>array
    cdef NumpyScalar* scalar = <NumpyScalar*><PyObject*>moment
    if not (
        <size_t>fields.data == array.__array_interface__["data"][0]
        and fields.ndim == 2
        and fields.dtype == <PyObject*>DTYPES[FLOAT64]
        and (fields.shape[1], fields.strides[0], scalar.value, scalar.multiple) == (3, 24, 5, 7)
    ):
        raise ImportError(
            f"the compiled engine cannot read numpy {np.__version__}; set STREAMEVAL_PURE_PYTHON=1"
        )


check_numpy_layout()


cdef inline int place_among(tuple known, PyObject* wanted) noexcept:
    cdef int place = 0
    while place < OTHER_ELEMENT and AT(known, place) != wanted:
        place += 1
    return place


cdef inline int element_of(NumpyArray* array) noexcept:
    cdef int element = place_among(DTYPES, array.dtype)
    if element == OTHER_ELEMENT:  # an unpickled array has a dtype of its own
        return ELEMENTS.get(<object>array.dtype, element)
    return element


cdef inline double number_at(const char* data, int element) noexcept:
    cdef double double_value
    cdef float float_value
    cdef int64_t long_value
    cdef int32_t int_value
    cdef int16_t short_value
    if element == FLOAT64:  # an array need not be aligned
        return (<double*>memcpy(&double_value, data, 8))[0]
    if element == FLOAT32:
        return (<float*>memcpy(&float_value, data, 4))[0]
    if element == INT64:
        return <double>(<int64_t*>memcpy(&long_value, data, 8))[0]
    if element == INT32:
        return (<int32_t*>memcpy(&int_value, data, 4))[0]
    if element == INT16:
        return (<int16_t*>memcpy(&short_value, data, 2))[0]
    if element == INT8:
        return <signed char>data[0]
    if element == UINT8:
        return <uint8_t>data[0]
    if element == BOOLEAN:
        return data[0] != 0
    return NAN


cdef inline double numpy_number(value, int* element) noexcept:
    """Read a numpy scalar, or the only element of an array. Anything else is NaN."""
    cdef NumpyArray* array = <NumpyArray*><PyObject*>value
    cdef int axis
    if type(value) is not ARRAY:
        element[0] = place_among(ELEMENT_TYPES, <PyObject*>Py_TYPE(value))
        return number_at(<char*>array + sizeof(PyObject), element[0])
    element[0] = element_of(array)
    for axis in range(array.ndim):
        if array.shape[axis] != 1:
            element[0] = OTHER_ELEMENT
    return number_at(array.data, element[0])


cdef inline double number_of(value) noexcept:
    """Read a plain number. Anything else is NaN, which fails every range check."""
    if type(value) is float or <PyObject*>Py_TYPE(value) == AT(ELEMENT_TYPES, FLOAT64):
        return PyFloat_AS_DOUBLE(value)
    return other_number_of(value)


cdef double other_number_of(value) noexcept:
    cdef int element, overflow
    cdef long long whole
    if type(value) is int or type(value) is bool:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        return NAN if overflow else <double>whole
    return numpy_number(value, &element)


cdef inline bint is_plain_name(name) noexcept:
    return type(name) is str or type(name) is int or type(name) is bool


cdef inline object name_of(value):
    """Return a label as Python's own type, since numpy's are slow to compare with those."""
    if is_plain_name(value):
        return value
    return other_name_of(value)


cdef object other_name_of(value):
    cdef int element = FLOAT64
    cdef double number
    if type(value) is float:
        number = PyFloat_AS_DOUBLE(value)
    else:
        number = numpy_number(value, &element)
    if element == BOOLEAN:
        return number != 0
    if fabs(number) < MAX_WHOLE and number == <double><int64_t>number:
        return <int64_t>number
    if element == OTHER_ELEMENT and not isinstance(value, str) and isinstance(value, COMPLEX):
        return NotImplemented  # it may equal a label, but is none
    return value


cdef inline object looked_up(dict table, key):
    if is_plain_name(key):
        return table.get(key)
    try:
        return table.get(key)
    except TypeError:  # not hashable
        return None


cdef inline Py_ssize_t place_of(dict places, label) except -2:
    """Return a label's place, or -1 if it has none."""
    place = looked_up(places, name_of(label))
    return -1 if place is None else place


cdef bint read_row(row, Case* cases, Py_ssize_t size) noexcept:
    """Make a list, a tuple or an array of so many values the cases' scores, or say no."""
    cdef NumpyArray* array = <NumpyArray*><PyObject*>row
    cdef Py_ssize_t i, stride
    cdef int element
    if type(row) is list or type(row) is tuple:
        if PySequence_Fast_GET_SIZE(row) != size:
            return False
        for i in range(size):
            cases[i].score = number_of(<object>PySequence_Fast_GET_ITEM(row, i))
    elif type(row) is ARRAY and (array.ndim == 1 or array.ndim == 2 and array.shape[0] == 1):
        if array.shape[array.ndim - 1] != size:
            return False
        element, stride = element_of(array), array.strides[array.ndim - 1]
        for i in range(size):
            cases[i].score = number_at(array.data + i * stride, element)
    else:
        return False
    for i in range(size):
        cases[i].scored, cases[i].place = True, i
    return True
