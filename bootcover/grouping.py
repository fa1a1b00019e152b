"""Rows in groups: numbering the groups, and adding up within them."""

import numpy as np

from bootcover.arrays import Floats, Ints


def distinct_rows(*columns: np.ndarray) -> tuple[Ints, Ints]:
    """Number the distinct rows in sorted order. Returns each row's number, and each number's first row."""
    number = _ranks(columns[0])
    for ranks in map(_ranks, columns[1:]):
        number = _ranks(number * (ranks.max(initial=0) + 1) + ranks)
    first = np.empty(number.max(initial=-1) + 1, np.int64)
    first[number[::-1]] = np.arange(len(number))[::-1]
    return number, first


def _ranks(values: np.ndarray) -> Ints:
    """Each value's place among the distinct ones. Codes are counted, which needs no sort."""
    if values.dtype.kind == "i" and len(values) and int(values.max()) - int(values.min()) < 4 * len(values):
        codes = values.astype(np.int64) - values.min()
        return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    return np.unique(values, return_inverse=True)[1]


def starts_of(sorted_groups: Ints, n_groups: int) -> Ints:
    """Where each group starts among sorted rows, and then where the last one ends."""
    return np.searchsorted(sorted_groups, np.arange(n_groups + 1))


class Groups:
    """Sums over groups of rows, for arrays that are (rows,) or (replicates, rows)."""

    def __init__(self, group: Ints) -> None:
        from scipy.sparse import csr_array

        self.group, self.counts = group, np.bincount(group)
        self._members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))))

    def sum(self, values: Floats) -> Floats:
        return (self._members @ values.T).T

    def centred(self, column: Floats) -> Floats:
        return column - (self.sum(column) / self.counts)[self.group]
