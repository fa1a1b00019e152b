"""The groups of intervals that a summary is broken down into."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.tables.labels import group_rows

OVERALL = ("", "")  # the (by, group) of all intervals together
FIT_GROUPS = ("not singular", "singular")


class Breakdown:
    """Each interval belongs to the overall group, to a size range, and to one group of each column.

    A run is one data set's intervals in one group. `order` lists the intervals run after run.
    """

    def __init__(
        self, n: int, size: Floats | None, columns: Mapping[str, pd.Series], dataset: Ints | int = 0
    ) -> None:
        splits = {} if size is None else {"size": size_ranges(size)}
        splits |= {name: _values(column) for name, column in columns.items()}
        self.keys = [OVERALL]
        members = [np.zeros(n, dtype=np.int64)]
        for by, (codes, labels) in splits.items():
            members.append(codes + len(self.keys))
            self.keys += [(by, label) for label in labels]

        n_datasets = np.max(dataset) + 1
        run = (np.array(members) * n_datasets + dataset).ravel()
        self.order = np.argsort(run, kind="stable") % n
        runs, self.lengths = np.unique(run, return_counts=True)
        self.key_of_run = runs // n_datasets
        self._starts = np.cumsum(self.lengths) - self.lengths

    def add_up(self, marks: Floats) -> Floats:
        """(..., runs, SUMS) from (..., intervals, SUMS)."""
        return np.add.reduceat(marks[..., self.order, :], self._starts, axis=-2)


def size_ranges(size: Floats) -> tuple[Ints, list[str]]:
    """Ranges that double. Their edges do not depend on the data, so that summaries merge."""
    # A size of 8 may arrive as exp(log(8)), a hair under the edge.
    _, exponent = np.frexp(size * (1 + 1e-12))
    ends, codes = np.unique(np.where(size > 0, np.ldexp(1.0, exponent), 0), return_inverse=True)
    return codes, [f"{end / 2:.10g} to <{end:.10g}" if end else "0" for end in ends]


def _values(column: pd.Series) -> tuple[Ints, list[str]]:
    present = column.notna().to_numpy()
    codes, names = np.zeros(len(column), dtype=np.int64), []
    if present.any():
        codes[present], labels = group_rows(column[present].to_frame("group"), ["group"])
        names = [str(label) for label in labels["group"]]
    codes[~present] = len(names)
    return codes, names if present.all() else [*names, "(missing)"]
