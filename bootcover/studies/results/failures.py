"""A scenario's failures by cause, each with the call that replays its first data set."""

import json
from collections import Counter
from collections.abc import Collection, Sequence

import pandas as pd

from bootcover.model.search.unbounded import UNBOUNDED_CAUSES
from bootcover.studies.results.cells import Cell
from bootcover.studies.results.window import Window

COLUMNS = ["method", "target", "what", "cause", "count", "not_applicable", "dataset", "replay"]


def n_failed_refits(refit_failures: pd.Series) -> pd.Series:
    """A refit with no finite estimate is kept, and so has not failed."""
    counts = {
        text: sum(count for cause, count in json.loads(text).items() if cause not in UNBOUNDED_CAUSES)
        for text in refit_failures.unique()
    }
    return refit_failures.map(counts)


class FailureTable:
    def __init__(self, cells: Sequence[Cell], scenario: str | None, imported: Collection[str]) -> None:
        """`scenario` is None where the study has only one."""
        self._cells, self._scenario, self._imported = cells, scenario, imported
        self._counts: Counter[tuple[str, str, str, str]] = Counter()
        self._not_applicable: set[str] = set()  # the causes which say so
        self._first: dict[tuple[str, str, str, str], int] = {}

    def add(self, window: Window) -> None:
        rows = window.overall
        rows = rows[(rows["failure"] != "") | (rows["refit_failures"] != "{}")]
        self._not_applicable.update(rows.loc[rows["not_applicable"], "failure"].unique())
        cells = [self._cells[place] for place in rows["cell"]]
        troubles = dict.fromkeys(  # levels share their fits and refits, which are counted once
            (row.dataset, cell.method, cell.estimand, row.failure, row.refit_failures)
            for row, cell in zip(rows.itertuples(), cells, strict=True)
            if not cell.is_estimate
        )
        for dataset, method, target, failure, refits in troubles:
            counts = {("data set", failure): 1} if failure else {}
            for cause, count in json.loads(refits).items():
                counts["kept refit" if cause in UNBOUNDED_CAUSES else "refit", cause] = count
            for (what, cause), count in counts.items():
                self._counts[method, target, what, cause] += count
                self._first.setdefault((method, target, what, cause), dataset)

    def tables(self) -> dict[str, pd.DataFrame]:
        rows = []
        for key, count in sorted(self._counts.items()):
            (method, target, _, cause), dataset = key, self._first[key]
            call = self._replay(dataset, method, target)
            rows.append((*key, count, cause in self._not_applicable, dataset, call))
        return {"failures": pd.DataFrame(rows, columns=COLUMNS).astype({"not_applicable": bool})}

    def _replay(self, dataset: int, method: str, target: str) -> str:
        scenario = "" if self._scenario is None else f", scenario={self._scenario!r}"
        call = "" if method in self._imported else f".run({method!r}, {target!r})"
        return f"replay(result, {dataset}{scenario}){call}"
