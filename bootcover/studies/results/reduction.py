"""From a scenario's checkpoints to its tables, in the data sets' order so that rounding never varies."""

import json
from collections import Counter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bootcover.arrays import Floats, Ints
from bootcover.coverage.accumulator import Accumulator
from bootcover.coverage.breakdown import FIT_GROUPS, OVERALL
from bootcover.coverage.measures import MEASURES, SUMS
from bootcover.coverage.summary import CELL_KEYS, split_cells
from bootcover.model.unbounded import UNBOUNDED_CAUSES
from bootcover.studies.results.folder import Manifest

COUNTS = ("n_failed", "n_singular", "n_refits", "n_singular_refits", "n_failed_refits", "n_not_applicable")
PAIRED = ("coverage", "coverage_randomised", "mean_width", "interval_score")
PER_DATA_SET = ("coverage", "below", "above", "coverage_randomised", "mean_width", "interval_score")


class Reduction:
    def __init__(self, scenario: Manifest) -> None:
        self._methods, self._quantities = scenario["methods"], scenario["targets"]
        self._contests = list(product(scenario["targets"], scenario["levels"]))
        keys = [
            (method, target, self._quantities[target], level)
            for target, level in self._contests
            for method in self._methods
        ]
        self._coverage = Accumulator()
        self._coverage.cells((*key, *OVERALL) for key in keys)
        self._by_fit = self._coverage.cells((*key, "fit", group) for key in keys for group in FIT_GROUPS)
        self._counts = np.zeros((len(keys), len(COUNTS)), dtype=np.int64)
        self._failures: Counter[tuple[str, str, str, str]] = Counter()

        self._pairs = np.array(list(combinations(range(len(self._methods)), 2)), dtype=np.int64).reshape(
            -1, 2
        )
        self._paired = Accumulator()
        self._pair_cells = self._paired.cells(
            (*contest, self._methods[one], self._methods[other])
            for contest in self._contests
            for one, other in self._pairs
        )

    def add(self, table: pa.Table) -> None:
        rows = table.drop_columns("widths").to_pandas()
        sums = rows[list(SUMS)].to_numpy()
        names = ["method", "target", "level", "by", "group"]
        opened = rows[names].drop_duplicates().itertuples(index=False)
        cells = self._coverage.cells(
            (m, target, self._quantities[target], *rest) for m, target, *rest in opened
        )
        self._add_cells(cells[rows.groupby(names, sort=False).ngroup()], sums, table["widths"])

        overall = (rows["by"] == "").to_numpy()
        rows, sums = rows[overall], sums[overall]
        summary = np.arange(len(rows)) % len(self._counts)
        self._add_cells(
            self._by_fit[2 * summary + rows["singular"].to_numpy()], sums, table["widths"].filter(overall)
        )
        self._add_counts(rows)
        self._add_differences(sums.reshape(-1, len(self._contests), len(self._methods), len(SUMS)))

    def _add_cells(self, cells: Ints, sums: Floats, widths: pa.ChunkedArray) -> None:
        self._coverage.add(cells, sums)
        lengths = pc.list_value_length(widths).to_numpy()
        self._coverage.add_widths(np.repeat(cells, lengths), pc.list_flatten(widths).to_numpy())

    def _add_counts(self, rows: pd.DataFrame) -> None:
        causes = {text: json.loads(text) for text in rows["refit_failures"].unique()}
        n_lost = {
            text: sum(n for cause, n in own.items() if cause not in UNBOUNDED_CAUSES)
            for text, own in causes.items()
        }
        failed, lost = rows["failure"] != "", rows["refit_failures"].map(n_lost)
        counts = np.column_stack(
            [
                failed,
                rows["singular"],
                rows["n_refits"],
                rows["n_singular_refits"],
                lost,
                rows["not_applicable"],
            ]
        )
        self._counts += counts.astype(np.int64).reshape(-1, *self._counts.shape).sum(axis=0)
        # Levels share their fits and refits, which are counted once.
        troubled = rows.loc[
            failed | (rows["refit_failures"] != "{}"),
            ["dataset", "method", "target", "failure", "refit_failures"],
        ]
        for _, method, target, failure, text in troubled.drop_duplicates().itertuples(index=False):
            for cause, count in causes[text].items():
                self._failures[
                    method, target, "kept refit" if cause in UNBOUNDED_CAUSES else "refit", cause
                ] += count
            self._failures.update([(method, target, "data set", failure)] if failure else [])

    def _add_differences(self, sums: Floats) -> None:
        """`sums` is (data sets, targets x levels, methods, SUMS). A pair counts where both gave intervals."""
        for number, (one, other) in enumerate(self._pairs):
            first, second = sums[:, :, one], sums[:, :, other]
            both = (first[..., 0] > 0) & (second[..., 0] > 0)
            with np.errstate(invalid="ignore"):
                difference = (first - second)[both]
            difference[:, :2] = first[both][:, :2]  # the denominators: intervals and size
            self._paired.add(self._pair_cells[both.nonzero()[1] * len(self._pairs) + number], difference)

    def tables(self) -> dict[str, pd.DataFrame]:
        table, breakdown = split_cells(self._coverage.table(CELL_KEYS))
        paired = self._paired.table(["target", "level", "method", "other"])
        measures = [name for measure in PAIRED for name in (measure, f"{measure}_se")]
        failures = [(*key, count) for key, count in sorted(self._failures.items())]
        return {
            "coverage": table.assign(**dict(zip(COUNTS, self._counts.T, strict=True))),
            "breakdown": breakdown[breakdown["n_datasets"] > 0],
            "differences": paired[["target", "level", "method", "other", "n_datasets", *measures]],
            "failures": pd.DataFrame(failures, columns=["method", "target", "what", "cause", "count"]),
        }


def per_data_set(scenario: str, table: pa.Table) -> pa.Table:
    """The tidy form: a row per data set, method, target and level."""
    rows = table.drop_columns("widths").filter(pc.field("by") == "")
    columns = {"scenario": pa.repeat(scenario, len(rows))}
    columns |= {name: rows[name] for name in ("dataset", "method", "target", "level", "singular", "failure")}
    columns["n_intervals"] = rows["intervals"].cast(pa.int64())
    columns |= {name: pc.divide(rows[MEASURES[name][0]], rows["intervals"]) for name in PER_DATA_SET}
    return pa.table(
        columns | {name: rows[name] for name in ("example_lower", "example_upper", "example_truth")}
    )
