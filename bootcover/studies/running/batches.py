"""A batch: some cells of one scenario, for a range of data sets. A worker makes it one checkpoint."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from bootcover.studies.results.cells import Cell
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.running.records import Records


class Batch(NamedTuple):
    key: str  # the scenario's
    experiment: Experiment
    datasets: range
    cells: tuple[Cell, ...]


@dataclass(frozen=True, eq=False)
class FinishedBatch:
    key: str
    datasets: range
    cells: tuple[Cell, ...]
    table: pa.Table
    seconds: float


def run_batch(batch: Batch) -> FinishedBatch:
    started, records = time.perf_counter(), Records(batch.cells)
    for datasets in batch.experiment.groups_of(batch.datasets):
        records.add(batch.experiment.evaluate(datasets, records.questions))
    return FinishedBatch(
        batch.key, batch.datasets, batch.cells, records.table(), time.perf_counter() - started
    )
