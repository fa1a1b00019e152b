"""The types of plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Matrix = Any  # a model matrix: Floats, or a SciPy csr_array if it is wide and mostly zeros


def are_equal(one: Matrix, other: Matrix) -> bool:
    return one.shape == other.shape and not (one != other).sum()


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
