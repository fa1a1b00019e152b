"""How far the covariates of a random term vary within each of its clusters."""

import numpy as np

from bootcover.arrays import Floats, Ints

_NARROW = 1 / 5**2  # of a mean square, against that of all the rows
_FLAT = 1e-12


def uneven_spreads(z: Floats, cluster: Ints) -> Floats:
    """Each cluster's mean of z z', from the narrowest; or none, unless a quarter of the clusters are narrow.

    `z` is (effects, rows), with orthogonal rows. A cluster with no information on some effect is left out.
    """
    if np.all(z == z[:, :1]):
        return np.empty((0, len(z), len(z)))
    sums = np.array([[np.bincount(cluster, one * other) for one in z] for other in z]).T
    spreads = sums / np.bincount(cluster)[:, None, None] / np.mean(z**2)
    least = np.linalg.eigvalsh(spreads)[:, 0]
    order = np.argsort(least)[np.count_nonzero(least < _FLAT) :]
    return spreads[order if len(order) and least[order[len(order) // 4]] < _NARROW else order[:0]]
