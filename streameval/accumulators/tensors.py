"""Tensors as numpy arrays, and arrays of one element as that element. torch is not imported."""

from typing import Any

import numpy as np

from streameval.errors import InputError


def from_tensor(value: Any) -> Any:
    """A torch tensor or a SciPy sparse matrix as a numpy array; anything else as it is."""
    if hasattr(kind := type(value), "toarray"):
        return value.toarray()
    if not (hasattr(kind, "is_floating_point") and hasattr(value, "requires_grad")):
        return value
    try:
        tensor = value.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()  # no bfloat16
    except (RuntimeError, TypeError) as error:  # it is sparse, or has no data
        raise InputError(f"cannot read a tensor: {error}") from None


def scalar_of(value: Any) -> Any:
    """The only element of an array or a tensor.

    A larger one comes back as an array, which no check takes for a number or a name. A tensor
    would pass for a name, and each for a different one, since it is hashed by its identity.
    """
    if not hasattr(value, "__array__") or isinstance(value, np.generic):
        return value
    array = np.asanyarray(from_tensor(value))
    if array.size != 1:
        return array
    return scalar_of(array.flat[0]) if array.dtype == object else array.flat[0]


def row_of(value: Any) -> Any:
    """One sample's value for each class, which a model gives as a batch of one row."""
    if not hasattr(value, "ndim"):
        return value
    row = from_tensor(value)
    return row[0] if isinstance(row, np.ndarray) and row.ndim == 2 and len(row) == 1 else row
