"""Curvature that can be relied on."""

import numpy as np

from bootcover.arrays import Floats


def positive_inverse(hessians: Floats, points: Floats, floor: float) -> Floats:
    """Inverses, after turning negative curvature round and raising what is flatter than `floor`."""
    scale = 1 + np.abs(points)
    outer = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(hessians * outer))
    return (vectors / np.maximum(np.abs(values), floor)[:, None, :]) @ vectors.transpose(0, 2, 1) * outer
