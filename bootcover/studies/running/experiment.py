"""One scenario made ready to run: any of its data sets, and each method's intervals on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.coverage.measures import mark_intervals, randomised_misses
from bootcover.errors import BootcoverError, FitError
from bootcover.intervals.driver import run_methods
from bootcover.intervals.task import Forecast
from bootcover.model.fitted import Model
from bootcover.resampling.quantiles import require_replicates
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.truth.datasets import DataSet, DataSets
from bootcover.studies.truth.setting import UnitTarget, require_room


@dataclass(frozen=True, eq=False)
class Scored:
    """One method's intervals for one target, at one level."""

    aim: UnitTarget
    forecast: Forecast
    lower: Floats
    upper: Floats
    truth: Floats
    marks: Floats


class Experiment:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.spec = spec = scenario.spec
        self.cells = [
            (method, target.label, level)
            for target in spec.targets
            for level in spec.levels
            for method in spec.method_names
        ]
        try:
            for level in spec.levels:
                require_replicates(spec.n_boot, level)
            self._datasets = DataSets(scenario, seed)
            self.setting = self._datasets.setting
            require_room(spec, sum(aim.fitted.n_units for aim in self.setting.targets))
        except BootcoverError as error:
            raise BootcoverError(f"Scenario {scenario.name!r}: {error}") from None

    def data_set(self, index: int) -> DataSet:
        return self._datasets.draw(index)

    def score(self, data: DataSet, model: Model) -> Iterator[Scored | BootcoverError]:
        """What came of each of `cells`, in their order."""
        forecasts = self._forecasts(data, model)
        for place, (aim, truth) in enumerate(zip(data.setting.targets, data.truths, strict=True)):
            for level in self.spec.levels:
                for of_method in forecasts:
                    yield _score(of_method[place], aim, truth, level)

    def _forecasts(self, data: DataSet, model: Model) -> list[list[Forecast | BootcoverError]]:
        methods, setting = self.spec.methods, data.setting
        n_boot, stream = self.spec.n_boot, data.stream.child("methods")
        others = [method for method in methods if method != "oracle"]
        targets = [aim.fitted for aim in setting.targets]
        forecasts = list(run_methods(model, targets, others, n_boot=n_boot, stream=stream)) if others else []
        if setting.oracle_fitter is not None:
            # The oracle has the true formula and family, whatever is fitted.
            true = setting.truth.parameters
            known = setting.oracle_fitter.at(data.y, coef=true.coef, random=true.random, **true.extras)
            targets = [aim.true.targets for aim in setting.targets]
            (oracle,) = run_methods(known, targets, ["oracle"], n_boot=n_boot, stream=stream, truth=known)
            forecasts.insert(methods.index("oracle"), oracle)
        return forecasts


def _score(
    forecast: Forecast | BootcoverError, aim: UnitTarget, truth: Floats, level: float
) -> Scored | BootcoverError:
    if isinstance(forecast, BootcoverError):
        return forecast
    try:
        lower, upper = forecast.endpoints(level)
    except BootcoverError as error:
        return error
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        return FitError("An interval was empty, or not a number.")
    randomised = None if forecast.draws is None else randomised_misses(forecast.draws, truth, level)
    marks = mark_intervals(lower, upper, truth, size=aim.size, level=level, randomised=randomised)
    return Scored(aim, forecast, lower, upper, truth, marks)
