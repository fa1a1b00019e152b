"""Cutting the missing data sets into batches of a few seconds, and seeing them through to checkpoints."""

import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing

from bootcover.errors import BootcoverError
from bootcover.resampling.workers import map_processes
from bootcover.studies.results.folder import Folder, gaps, shard_range
from bootcover.studies.running.batches import Batch, run_batch
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.scenarios import Scenario

# A batch takes a fiftieth of the time that the run has taken so far, within these limits.
BATCH_SECONDS = (1.0, 8.0)
WORTH_PROCESSES_SECONDS = 4.0  # starting a worker takes about two
MAX_RESTARTS = 3


class Schedule:
    """One shard's work. How it is cut up depends on the clock; the results do not."""

    def __init__(self, folder: Folder, scenarios: list[Scenario], seed: int, shard: tuple[int, int]) -> None:
        self._folder, self._scenarios, self._seed = folder, scenarios, seed
        self._wanted = {s.key: shard_range(s.spec.n_datasets, *shard) for s in scenarios}
        self._seconds: dict[str, float] = {}  # per data set, in each scenario's latest batch
        self._started = time.perf_counter()
        self.n_wanted = sum(map(len, self._wanted.values()))
        self._find_missing()

    def _find_missing(self) -> None:
        self._missing = {
            key: gaps(self._folder.stored(key, part), part) for key, part in self._wanted.items()
        }
        self.n_left = sum(len(gap) for missing in self._missing.values() for gap in missing)

    def run(self, n_jobs: int, scheduler: str | None, advance: Callable[[int], object]) -> None:
        """Compute and store all that is missing. When a worker dies, its batches go to new workers."""
        for _ in range(1 + MAX_RESTARTS):
            try:
                with closing(self._batches(n_jobs, scheduler)) as batches:  # closing stops the workers
                    for batch in batches:
                        self._folder.write_checkpoint(batch.key, batch.datasets, batch.table)
                        self._seconds[batch.key] = batch.seconds / len(batch.datasets)
                        advance(len(batch.datasets))
                return
            except BrokenExecutor:
                self._find_missing()
        raise BootcoverError(
            "Workers were killed again and again, perhaps for lack of memory. "
            "Finished work is kept: run the study again with fewer jobs."
        )

    def _batches(self, n_jobs: int, scheduler: str | None) -> Generator[Batch, None, None]:
        tasks = self._tasks(n_jobs)
        if scheduler is None:
            # Start in this process: that compiles the kernels once, and a short study needs no workers.
            for number, batch in enumerate(map_processes(run_batch, tasks, n_jobs=1)):
                yield batch
                timed = (
                    number > 0 or batch.seconds > WORTH_PROCESSES_SECONDS
                )  # the first also loads the kernels
                if n_jobs > 1 and timed and self.n_left * self._seconds[batch.key] > WORTH_PROCESSES_SECONDS:
                    break
        if self.n_left:
            yield from map_processes(run_batch, tasks, n_jobs=n_jobs, scheduler=scheduler)

    def _tasks(self, n_jobs: int) -> Iterator[tuple[str, Experiment, range]]:
        for scenario in self._scenarios:
            key = scenario.key
            if not self._missing[key]:
                continue
            experiment = Experiment(scenario, self._seed)
            for gap in self._missing[key]:
                while gap:
                    part = gap[: self._batch_size(key, n_jobs)]
                    gap = gap[len(part) :]
                    self.n_left -= len(part)
                    yield key, experiment, part

    def _batch_size(self, key: str, n_jobs: int) -> int:
        if key not in self._seconds:
            return 1
        shortest, longest = BATCH_SECONDS
        seconds = min(max((time.perf_counter() - self._started) / 50, shortest), longest)
        # Towards the end batches shrink, so that the workers finish together.
        share = self.n_left // (2 * n_jobs) if n_jobs > 1 else self.n_left
        size = min(seconds / self._seconds[key], max(share, shortest / 4 / self._seconds[key]))
        return max(1, int(size))
