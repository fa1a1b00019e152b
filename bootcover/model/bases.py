"""Orthonormal bases for a design's columns."""

import numpy as np

from bootcover.arrays import Floats


def orthonormaliser(columns: Floats) -> Floats:
    """Upper triangular T for which `columns @ T` has orthogonal columns of mean square one."""
    if not columns.shape[1]:
        return np.empty((0, 0))
    root = np.linalg.qr(columns, mode="r") / np.sqrt(len(columns))
    lengths = np.linalg.norm(root, axis=0)
    if len(root) < columns.shape[1] or np.any(np.abs(np.diag(root)) <= 1e-13 * lengths):
        raise np.linalg.LinAlgError
    return np.linalg.inv(root * np.sign(np.diag(root))[:, None] / lengths) / lengths[:, None]
