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
from bootcover.resampling.streams import Stream
from bootcover.studies.scenarios import Scenario
from bootcover.studies.setting import Aim, Setting, require_room


@dataclass(frozen=True, eq=False)
class DataSet:
    setting: Setting
    stream: Stream
    y: Floats
    truths: list[Floats]  # for each target, (draws, units)

    @property
    def refusal(self) -> str | None:
        """The truth may have another family, and so give a response that the fitted one cannot have."""
        family, rows = self.setting.fitter.family, self.setting.fitter.design.rows
        valid = family.supports(self.y, rows.trials)
        return (
            None
            if valid.all()
            else f"In the fitted family, {family.name}, each response must be {family.rule}."
        )

    def fit(self) -> Model:
        if refusal := self.refusal:
            raise BootcoverError(refusal)
        return self.setting.fitter.fit(self.y)


@dataclass(frozen=True, eq=False)
class Scored:
    """One method's intervals for one target, at one level."""

    aim: Aim
    forecast: Forecast
    lower: Floats
    upper: Floats
    truth: Floats
    marks: Floats


class Experiment:
    """Its data sets depend on the seed, design and truth alone, so other fits and methods pair with them."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.spec = spec = scenario.spec
        self._stream = Stream(seed).child(scenario.key_of("design", "truth"))
        self._layout_stream = Stream(seed).child("layout")
        self.cells = [
            (method, target.label, level)
            for target in spec.targets
            for level in spec.levels
            for method in spec.method_names
        ]
        try:
            for level in spec.levels:
                require_replicates(spec.n_boot, level)
            self.setting = Setting(spec, self._layout_stream)
            require_room(spec, sum(aim.fitted.n_units for aim in self.setting.aims))
        except BootcoverError as error:
            raise BootcoverError(f"Scenario {scenario.name!r}: {error}") from None

    def data_set(self, index: int) -> DataSet:
        setting, stream = self.setting, self._stream.child(index)
        if self.spec.design.redraw:
            setting = Setting(self.spec, self._layout_stream.child(index))
        effects, y = setting.truth.draw_data(stream.child("data").rng())
        truths = [
            setting.truth.draw_totals(
                stream.child("truth", aim.name).rng(), effects, aim.true, self.spec.n_truth
            )
            for aim in setting.aims
        ]
        return DataSet(setting, stream, y, truths)

    def score(self, data: DataSet, model: Model) -> Iterator[Scored | BootcoverError]:
        """What came of each of `cells`, in their order."""
        forecasts = self._forecasts(data, model)
        for place, (aim, truth) in enumerate(zip(data.setting.aims, data.truths, strict=True)):
            for level in self.spec.levels:
                for of_method in forecasts:
                    yield _score(of_method[place], aim, truth, level)

    def _forecasts(self, data: DataSet, model: Model) -> list[list[Forecast | BootcoverError]]:
        methods, setting = self.spec.methods, data.setting
        n_boot, stream = self.spec.n_boot, data.stream.child("methods")
        others = [method for method in methods if method != "oracle"]
        targets = [aim.fitted for aim in setting.aims]
        forecasts = list(run_methods(model, targets, others, n_boot=n_boot, stream=stream)) if others else []
        if setting.oracle_fitter is not None:
            # The oracle has the true formula and family, whatever is fitted.
            true = setting.truth.parameters
            known = setting.oracle_fitter.at(data.y, coef=true.coef, random=true.random, **true.extras)
            targets = [aim.true.targets for aim in setting.aims]
            (oracle,) = run_methods(known, targets, ["oracle"], n_boot=n_boot, stream=stream, truth=known)
            forecasts.insert(methods.index("oracle"), oracle)
        return forecasts


def _score(
    forecast: Forecast | BootcoverError, aim: Aim, truth: Floats, level: float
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
