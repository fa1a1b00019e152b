"""The cross-products of a Gaussian design, from which a refit's likelihood is evaluated."""

from typing import Any

import numpy as np

from bootcover.arrays import Floats, Ints

NO_CROSS_PRODUCTS = {
    "has_cross_products": False,
    "zz": [],
    "zx": [[]],
    "xx": [[]],
    "pair_cells": [],
    "cell_row": [],
}


def cross_products(x: Floats, z: Floats, touched: Ints, pair_entry: Ints) -> dict[str, Any]:
    """The layout's fields, from its rows. A *cell* is an entry of H that some row adds to."""
    n_rows, (slot, other) = len(x), np.tril_indices(len(z))
    zz = np.bincount(pair_entry.ravel(), (z[slot] * z[other]).ravel())
    zx = np.empty((touched.max() + 1, x.shape[1]))
    for j, column in enumerate(x.T):
        zx[:, j] = np.bincount(touched.ravel(), (z * column).ravel())
    example = np.full(len(zz), -1)
    example[pair_entry.ravel()] = np.arange(pair_entry.size)
    pair, row = np.divmod(np.sort(example[example >= 0]), n_rows)
    return {
        "has_cross_products": True,
        "zz": zz,
        "zx": zx,
        "xx": x.T @ x,
        "pair_cells": np.searchsorted(pair, np.arange(len(pair_entry) + 1)),
        "cell_row": row,
    }
