"""How often a scenario's tests rejected, and the paired differences between their methods."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bootcover.coverage.accumulator import wilson_limits
from bootcover.studies.results.cells import Cell, Manifest
from bootcover.studies.results.window import Window

_RATE = ["n_datasets", "rejected", "rejected_se"]
COLUMNS = ["test", "method", "alpha", "null_is_true", *_RATE, "rejected_low", "rejected_high", "n_failed"]
PAIRED_COLUMNS = ["test", "alpha", "method", "other", *_RATE]
_ROUNDING = 1e-12  # a bootstrap's p-value may be alpha itself


class RejectionTables:
    def __init__(self, cells: Sequence[Cell], entry: Manifest) -> None:
        self._cells, self._estimands = cells, entry["estimands"]
        self._is_test = np.array([cell.is_test for cell in cells])
        self._parts: list[pd.DataFrame] = []

    def add(self, window: Window) -> None:
        if (is_test := self._is_test[window.overall["cell"]]).any():
            self._parts.append(window.overall.loc[is_test, ["dataset", "cell", "p_value"]])

    def tables(self) -> dict[str, pd.DataFrame]:
        stored = (
            dict(list(pd.concat(self._parts).set_index("dataset").groupby("cell")["p_value"]))
            if self._parts
            else {}
        )
        rows, pairs = [], []
        for test in (estimand for estimand in self._estimands if "alpha" in estimand):
            p_values = {
                cell.method: stored.get(place, pd.Series(dtype=float))
                for place, cell in enumerate(self._cells)
                if cell.estimand == test["name"]
            }
            for alpha in test["alpha"]:
                rejected = {
                    name: (p.dropna() <= alpha + _ROUNDING).astype(float) for name, p in p_values.items()
                }
                for name, own in rejected.items():
                    n, rate, se = _rate(own)
                    limits = wilson_limits(np.array(rate), np.array(n))
                    rows.append(
                        (
                            test["name"],
                            name,
                            alpha,
                            test["null_is_true"],
                            n,
                            rate,
                            se,
                            *limits,
                            len(p_values[name]) - n,
                        )
                    )
                for one, other in combinations(rejected, 2):
                    pairs.append(
                        (test["name"], alpha, one, other, *_rate((rejected[one] - rejected[other]).dropna()))
                    )
        return {
            "tests": pd.DataFrame(rows, columns=COLUMNS).astype({"null_is_true": "boolean"}),
            "test_differences": pd.DataFrame(pairs, columns=PAIRED_COLUMNS),
        }


def _rate(values: pd.Series) -> tuple[int, float, float]:
    """Their count, their mean and its standard error."""
    return len(values), values.mean(), values.std(ddof=0) / np.sqrt(max(len(values), 1))
