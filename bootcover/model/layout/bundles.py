"""Bundles: four columns of the factor that end in the same unbroken run of rows, and are worked together."""

from typing import NamedTuple

import numpy as np

from bootcover.arrays import Ints

_SHORTEST_RUN = 3
_NEARLY_FULL = 0.6  # from about here a column is quicker with zeros in its gaps


class Bundles(NamedTuple):
    """In the order of their runs' first rows."""

    first_row: Ints
    columns: Ints  # (bundles, 4)
    entries: Ints  # (bundles, 4): where the run starts in each column


def padding_links(column_start: Ints, entry_row: Ints) -> Ints:
    """Entries, as row * n + column, that complete the nearly full columns beside the last dense block."""
    counts, n = np.diff(column_start), len(column_start) - 1
    first = 1 + np.flatnonzero(counts != n - np.arange(n)).max(initial=-1)
    if n - first <= _SHORTEST_RUN or first == 0:
        return np.empty(0, np.int64)
    in_block = np.add.reduceat(entry_row >= first, column_start[:-1])[:first]
    columns = np.flatnonzero((in_block >= _NEARLY_FULL * (n - first)) & (in_block < n - first))
    return (np.arange(first, n)[:, None] * n + columns).ravel()


def find_bundles(column_start: Ints, entry_row: Ints, is_eligible: np.ndarray) -> Bundles:
    columns = np.flatnonzero(is_eligible & (np.diff(column_start) > _SHORTEST_RUN))
    if len(columns) < 4:
        return Bundles(columns[:0], *np.empty((2, 0, 4), np.int64))
    ends = column_start[columns + 1]
    breaks = np.append(0, 1 + np.flatnonzero(np.diff(entry_row) != 1))
    run_starts = np.maximum(breaks[np.searchsorted(breaks, ends) - 1], column_start[columns] + 1)
    lengths, last_rows = ends - run_starts, entry_row[ends - 1]
    # Columns with the same last row make fours, the longest runs first.
    order = np.lexsort([-lengths, last_rows])
    order = order[lengths[order] >= _SHORTEST_RUN]
    rank = np.arange(len(order)) - np.searchsorted(last_rows[order], last_rows[order])
    fours = order[np.flatnonzero(rank % 4 == 3)[:, None] + np.arange(-3, 1)]
    shared = lengths[fours[:, -1]]
    first_rows = last_rows[fours[:, -1]] + 1 - shared
    by_row = np.argsort(first_rows, kind="stable")
    return Bundles(first_rows[by_row], columns[fours][by_row], (ends[fours] - shared[:, None])[by_row])
