# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled engine. `streameval.accumulators.pure` documents its interface.

No Python code runs, and the GIL is held, while a sketch is being read or changed; a large batch
works on a copy. That is what makes a second thread or a re-entrant call safe. One module lets the
C compiler inline from the front down to the tree.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.datetime cimport (
    date, date_day, date_month, date_year, datetime, datetime_hour, datetime_microsecond,
    datetime_minute, datetime_second, datetime_tzinfo, import_datetime, timedelta,
    timedelta_days, timedelta_microseconds, timedelta_seconds,
)
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.object cimport Py_TYPE, PyObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE, PySequence_GetItem
from cpython.tuple cimport PyTuple_GET_ITEM as AT, PyTuple_New, PyTuple_SET_ITEM
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isnan, log, pow, rint, sqrt
from libc.stdint cimport (
    INT64_MAX, UINT64_MAX, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy, memset

import numpy as np

from streameval.accumulators.bins import BIN

include "compiler.pxi"
include "tally.pxi"
include "keys.pxi"
include "bins.pxi"
include "tree.pxi"
include "building.pxi"
include "shortcuts.pxi"
include "placing.pxi"
include "merging.pxi"
include "packing.pxi"
include "sorting.pxi"
include "losses.pxi"
include "directory.pxi"
include "feeding.pxi"
include "store.pxi"
include "sketch.pxi"
include "summary.pxi"
include "scatter.pxi"
include "wilson.pxi"
include "overlap.pxi"
include "joint.pxi"
include "values.pxi"
include "times.pxi"
include "lane.pxi"
include "binary_lane.pxi"
include "class_lane.pxi"
include "label_lane.pxi"
include "pair_lane.pxi"
include "fronts.pxi"
include "plain.pxi"
include "segment_front.pxi"
include "adapters.pxi"
include "rows.pxi"
include "few_rows.pxi"
include "row_loops.pxi"
include "features.pxi"
