"""Running several methods on several targets, with each set of refits computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.blas import one_blas_thread
from bootcover.errors import BootcoverError, OutOfMemoryError
from bootcover.intervals.methods import get_method, method_name
from bootcover.intervals.task import Forecast, Method, Sampler, Task
from bootcover.intervals.totals.targets import Targets
from bootcover.limits import require_memory
from bootcover.model.fitted import Model
from bootcover.resampling.blocks import Block, require_count, split_replicates
from bootcover.resampling.collecting import Collector, collect
from bootcover.resampling.streams import Stream

Outcome = Forecast | BootcoverError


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


def _start(method: Method, task: Task) -> Outcome | Sampler:
    try:
        answer = method(task)
        if isinstance(answer, Sampler | Forecast):
            return answer
        if callable(answer):
            return Forecast(rule=_CheckedRule(answer, task.targets.n_units))
        return Forecast(_checked_draws(answer, task))
    except OutOfMemoryError:
        raise
    except BootcoverError as error:
        return error


def _draw(sampler: Sampler, task: Task, block: Block) -> Floats:
    return sampler.draw(block, task.stream.child(block.first).rng())


def _finish(sampler: Sampler, task: Task, collector: Collector) -> Outcome:
    try:
        rows, tally = collector.result()
        if sampler.finish is None:
            return Forecast(_checked_draws(rows, task), tally=tally, additive=sampler.additive)
        answer = sampler.finish(rows)
        forecast = answer if isinstance(answer, Forecast) else Forecast(rule=answer)
        draws = None if forecast.draws is None else _checked_draws(forecast.draws, task)
        return replace(forecast, draws=draws, tally=tally + forecast.tally)
    except OutOfMemoryError:
        raise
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
    with one_blas_thread():
        started = [(_start(method, task), task) for method, task in calls]
        draws = [partial(_draw, each, task) for each, task in started if isinstance(each, Sampler)]
        n_rows = max((len(task.targets.rows) for _, task in calls), default=0)
        collectors = iter(collect(model, draws, blocks, stream, n_jobs=n_jobs, n_rows=n_rows))
        return [
            _finish(each, task, next(collectors)) if isinstance(each, Sampler) else each
            for each, task in started
        ]
