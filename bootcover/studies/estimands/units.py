"""Units as an estimand: the totals or means that `predict` gives intervals for."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from bootcover.errors import BootcoverError
from bootcover.intervals.driver import run_tasks
from bootcover.intervals.expectation import expected_totals
from bootcover.intervals.methods import get_method
from bootcover.intervals.task import Forecast, Sampler, Task
from bootcover.intervals.units import Units
from bootcover.model.fitted import Model
from bootcover.resampling.blocks import split_replicates
from bootcover.studies.estimands.estimand import (
    Answer,
    Estimand,
    Limits,
    Outcome,
    Trial,
    TrueValue,
    limits_at,
)
from bootcover.studies.estimands.failures import attempt, guarded
from bootcover.studies.estimands.own import own_copy, repeatable
from bootcover.studies.spec.estimands import TargetSpec
from bootcover.studies.spec.methods import MethodSpec
from bootcover.studies.spec.schema import ScenarioSpec
from bootcover.studies.truth.datasets import DataSet
from bootcover.studies.truth.setting import Setting, UnitTarget


class UnitEstimand(Estimand[None]):
    def __init__(self, spec: TargetSpec, scenario: ScenarioSpec, setting: Setting) -> None:
        super().__init__(spec, scenario)
        self._place = [target.name for target in setting.targets].index(self.name)
        self.quantity = self.target(setting).fitted.quantity

    def target(self, setting: Setting) -> UnitTarget:
        return setting.targets[self._place]

    def true_value(self, data: DataSet) -> TrueValue:
        target = self.target(data.setting)
        return TrueValue(data.truths[self._place], target.size, target.groups)

    def estimate(self, trial: Trial) -> Answer:
        units = Units.of(trial.model.problem, self.target(trial.data.setting).fitted)
        return Answer(estimate=expected_totals(trial.model, units))

    def task(self, trial: Trial, method: MethodSpec) -> Task:
        """Its stream is named for the method and the target, so that it depends on no others."""
        target, n_boot = self.target(trial.data.setting), self._scenario.n_boot
        stream = trial.data.stream.child("methods", method.built_in or method.name, self.name)
        if method.built_in != "oracle":
            return Task(trial.model, target.fitted, n_boot, stream)
        true_model = trial.once("true model", partial(_true_model, trial.data))
        assert target.true is not None
        return Task(true_model, target.true.targets, n_boot, stream, true_model)


class Request(NamedTuple):
    estimand: UnitEstimand
    method: MethodSpec
    levels: Sequence[float]


def predict_units(trial: Trial, requests: Sequence[Request]) -> list[Outcome]:
    """Methods share their refits. A target's blocks depend on its own rows, and on no other target's."""
    tasks = [request.estimand.task(trial, request.method) for request in requests]
    blocks = [split_replicates(task.n_boot, max(len(task.model.y), len(task.targets.rows))) for task in tasks]
    sharing: dict[tuple[Model, int], list[int]] = {}
    for place, task in enumerate(tasks):
        sharing.setdefault((task.model, blocks[place][0].stop), []).append(place)

    outcomes: dict[int, Outcome] = {}
    for (model, _), places in sharing.items():
        calls = [(partial(_call_guarded, requests[place]), tasks[place]) for place in places]
        forecasts = run_tasks(model, calls, blocks[places[0]], trial.data.stream.child("methods"))
        for place, forecast in zip(places, forecasts, strict=True):
            outcomes[place] = attempt(_answer, forecast, tasks[place], requests[place].levels)
    return [outcomes[place] for place in range(len(requests))]


def _true_model(data: DataSet) -> Model:
    """The oracle has the true formula and family, whatever is fitted."""
    fitter, truth = data.setting.oracle_fitter, data.setting.truth
    assert fitter is not None and truth is not None
    true = truth.parameters
    return fitter.at(data.y, coef=true.coef, random=true.random, **true.extras)


def _call_guarded(request: Request, task: Task) -> Any:
    method = request.method
    if method.function is not None:
        task = replace(task, model=own_copy(task.model))
    answer = guarded(get_method(str(method.built_in)) if method.function is None else method.function)(task)
    if isinstance(answer, Sampler):
        return replace(answer, draw=guarded(answer.draw), finish=answer.finish and guarded(answer.finish))
    if callable(answer):
        return partial(_look_up, limits_at(repeatable(answer, task.rng), request.levels))
    return answer if isinstance(answer, Forecast) else guarded(copy)(answer)


def _look_up(limits: Limits, level: float) -> Any:
    if isinstance(limits[level], BootcoverError):
        raise limits[level]
    return limits[level]


def _answer(forecast: Forecast | BootcoverError, task: Task, levels: Sequence[float]) -> Outcome:
    if isinstance(forecast, BootcoverError):
        return forecast
    limits = limits_at(forecast.endpoints, levels) if forecast.draws is None else {}
    estimate = None if forecast.working is None else forecast.estimate(task.model, task.targets)
    return Answer(forecast.draws, limits, estimate, tally=forecast.tally)
