"""Running a range of data sets, and the table of sums that a checkpoint stores for them."""

import json
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bootcover.coverage.accumulator import round_widths
from bootcover.coverage.breakdown import OVERALL
from bootcover.coverage.measures import SUMS, WIDTH
from bootcover.errors import BootcoverError, NotApplicableError
from bootcover.studies.results.folder import CHECKPOINT, PER_CELL
from bootcover.studies.running.experiment import Experiment, Scored


@dataclass(frozen=True, eq=False)
class Batch:
    key: str  # the scenario's
    datasets: range
    table: pa.Table
    seconds: float


def run_batch(task: tuple[str, Experiment, range]) -> Batch:
    key, experiment, datasets = task
    started, records = time.perf_counter(), _Records()
    for index in datasets:
        singular, outcomes = run_data_set(experiment, index)
        for cell, outcome in zip(experiment.cells, outcomes, strict=True):
            records.add((index, singular, *cell), outcome)
    return Batch(key, datasets, records.table(), time.perf_counter() - started)


def run_data_set(experiment: Experiment, index: int) -> tuple[bool, list[Scored | BootcoverError]]:
    """Whether the plain fit was singular, and each cell's outcome. Without a fit, no method is scored."""
    try:
        data = experiment.data_set(index)
        model = data.fit()
        return bool(model.singular), list(experiment.score(data, model))
    except BootcoverError as error:
        return False, [error] * len(experiment.cells)


class _Records:
    def __init__(self) -> None:
        self._cells: list[tuple[Any, ...]] = []
        self._groups: list[tuple[str, str]] = []
        self._sums: list[np.ndarray] = []
        self._lengths: list[np.ndarray] = []
        self._widths: list[np.ndarray] = [np.zeros(0)]

    def add(self, cell: tuple[Any, ...], outcome: Scored | BootcoverError) -> None:
        if isinstance(outcome, BootcoverError):
            cause, not_applicable = (
                str(outcome) or type(outcome).__name__,
                isinstance(outcome, NotApplicableError),
            )
            self._cells.append((*cell, cause, 0, 0, "{}", *[np.nan] * 3, not_applicable))
            self._groups.append(OVERALL)
            self._sums.append(np.zeros((1, len(SUMS))))
            self._lengths.append(np.zeros(1, dtype=np.int64))
            return
        forecast, groups, unit = outcome.forecast, outcome.aim.groups, cell[0] % len(outcome.lower)
        troubles = json.dumps(forecast.failures + forecast.tally.unbounded, default=int)
        refits = forecast.n_refits, forecast.n_singular, troubles
        self._cells.append(
            (*cell, "", *refits, outcome.lower[unit], outcome.upper[unit], outcome.truth[0, unit], False)
        )
        self._groups += groups.keys
        self._sums.append(groups.add_up(outcome.marks))
        self._lengths.append(groups.lengths)
        self._widths.append(outcome.marks[groups.order, WIDTH])

    def table(self) -> pa.Table:
        cells = pa.table(list(map(list, zip(*self._cells, strict=True))), schema=PER_CELL)
        cells = cells.take(np.repeat(np.arange(len(cells)), list(map(len, self._sums))))
        by, group = map(list, zip(*self._groups, strict=True))
        offsets = np.cumsum(np.concatenate([[0], *self._lengths]))
        widths = pa.ListArray.from_arrays(offsets, round_widths(np.concatenate(self._widths)))
        return pa.table([*cells.columns, by, group, *np.concatenate(self._sums).T, widths], schema=CHECKPOINT)
