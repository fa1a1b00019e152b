"""The fixed effects' columns as the kernels take them: the dense ones, and the levels in slots."""

from typing import NamedTuple

import numpy as np

from bootcover.arrays import Floats, Ints, Matrix, dense

NO_LEVEL = -1


class SplitColumns(NamedTuple):
    dense: Floats  # (rows, dense columns)
    level: Ints  # (slots, rows): each row's levels, and then NO_LEVEL
    level_x: Floats  # their values, and then zeros


def split_columns(x: Matrix, n_levels: int) -> SplitColumns:
    n = x.shape[0]
    if not n_levels:
        return SplitColumns(dense(x), np.empty((0, n), np.int64), np.empty((0, n)))
    levels = x[:, :n_levels].sorted_indices()
    counts = np.diff(levels.indptr)
    row = np.repeat(np.arange(n), counts)
    slot = np.arange(len(row)) - levels.indptr[row]
    level, level_x = np.full((counts.max(), n), NO_LEVEL), np.zeros((counts.max(), n))
    level[slot, row], level_x[slot, row] = levels.indices, levels.data
    return SplitColumns(x[:, n_levels:].toarray(), level, level_x)
