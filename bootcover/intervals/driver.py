"""Running several methods on several targets, with each set of refits computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.intervals.methods import get_method, method_name
from bootcover.intervals.targets import Targets
from bootcover.intervals.task import Forecast, Method, Sampler, Task
from bootcover.limits import require_memory
from bootcover.model.fitted import Model
from bootcover.resampling.blocks import Block, NoRefitsError, Tally, require_count, split_replicates
from bootcover.resampling.streams import Stream
from bootcover.resampling.workers import map_threads

Outcome = Forecast | BootcoverError


@dataclass
class _Collector:
    """One sampler's rows, gathered as the blocks finish."""

    task: Task
    sampler: Sampler
    rows: Any = None
    filled: int = 0
    tally: Tally = field(default_factory=Tally)
    error: BootcoverError | None = None

    def sample(self, block: Block) -> tuple[Floats | BootcoverError | None, Tally]:
        try:
            return self.sampler.draw(block, self.task.stream.child(block.first).rng()), block.take_tally()
        except NoRefitsError:
            return None, block.take_tally()
        except BootcoverError as error:
            return error, block.take_tally()

    def add(self, rows: Floats | BootcoverError | None, tally: Tally) -> None:
        self.tally += tally
        if isinstance(rows, BootcoverError):
            self.error = rows
        elif rows is not None:
            if self.rows is None:
                self.rows = np.empty((self.task.n_boot, rows.shape[1]))
            self.rows[self.filled : self.filled + len(rows)] = rows
            self.filled += len(rows)

    def forecast(self) -> Forecast:
        if self.error:
            raise self.error
        self.tally.require_few_failures()
        rows = self.rows[: self.filled]
        if self.sampler.finish:
            answer = self.sampler.finish(rows)
            answer = answer if isinstance(answer, Forecast) else Forecast(rule=answer)
            return replace(answer, tally=self.tally + answer.tally)
        return Forecast(_checked_draws(rows, self.task), tally=self.tally, additive=self.sampler.additive)


def _as_numbers(answer: Any) -> Floats:
    try:
        return np.asarray(answer, float)
    except (TypeError, ValueError):
        return np.empty(0)


def _checked_draws(answer: Any, task: Task) -> Floats:
    draws, n_units = _as_numbers(answer), task.targets.n_units
    if isinstance(answer, tuple) or draws.ndim != 2 or draws.shape[1] != n_units or not len(draws):
        raise BootcoverError(
            f"A method must return draws of shape (replicates, {n_units}), "
            "or a function from a level to (lower, upper)."
        )
    if np.isnan(draws.min()):
        raise BootcoverError("The method's draws are not all numbers.")
    return draws


@dataclass(frozen=True)
class _CheckedRule:
    rule: Any
    n_units: int

    def __call__(self, level: float) -> tuple[Floats, Floats]:
        ends = _as_numbers(self.rule(level))
        if ends.shape != (2, self.n_units) or not np.all(ends[0] <= ends[1]):
            raise BootcoverError(
                f"A method's endpoints must be (lower, upper), each {self.n_units} numbers in order."
            )
        return ends[0], ends[1]


def _start(method: Method, task: Task) -> Outcome | _Collector:
    try:
        answer = method(task)
        if isinstance(answer, Sampler):
            return _Collector(task, answer)
        if isinstance(answer, Forecast):
            return answer
        if callable(answer):
            return Forecast(rule=_CheckedRule(answer, task.targets.n_units))
        return Forecast(_checked_draws(answer, task))
    except BootcoverError as error:
        return error


def _finish(started: Outcome | _Collector) -> Outcome:
    try:
        return started.forecast() if isinstance(started, _Collector) else started
    except BootcoverError as error:
        return error


def run_methods(
    model: Model,
    targets: Sequence[Targets],
    methods: Sequence[str | Method],
    *,
    n_boot: int,
    stream: Stream,
    n_jobs: int = 1,
    truth: Model | None = None,
) -> list[list[Outcome]]:
    """For each method and then each of the targets, a forecast or the error that it met."""
    require_count("n_boot", n_boot)
    n_units = sum(each.n_units for each in targets)
    require_memory(8 * n_boot * n_units * len(methods), f"{n_boot:,} replicates of {n_units:,} units")
    calls = [
        (get_method(method), Task(model, each, n_boot, stream.child(method_name(method), index), truth))
        for method in methods
        for index, each in enumerate(targets)
    ]
    blocks = split_replicates(n_boot, max(len(model.y), *(len(each.rows) for each in targets)))
    outcomes = iter(run_tasks(model, calls, blocks, stream, n_jobs))
    return [[next(outcomes) for _ in targets] for _ in methods]


def run_tasks(
    model: Model, calls: Sequence[tuple[Method, Task]], blocks: list[slice], stream: Stream, n_jobs: int = 1
) -> list[Outcome]:
    """Each method on its task. They share the model's replicates, which `stream` draws in these blocks."""
    started = [_start(method, task) for method, task in calls]
    collectors = [item for item in started if isinstance(item, _Collector)]

    def run(replicates: slice) -> list[Any]:
        block = Block(model, replicates, stream)
        return [collector.sample(block) for collector in collectors]

    for samples in map_threads(run, blocks if collectors else [], n_jobs=n_jobs, progress="Predicting"):
        for collector, sample in zip(collectors, samples, strict=True):
            collector.add(*sample)
    return [_finish(item) for item in started]
