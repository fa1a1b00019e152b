"""One scenario made ready to run: any of its data sets, and each method's answers on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from bootcover.errors import BootcoverError
from bootcover.model.fitted import Model
from bootcover.resampling.quantiles import require_replicates, require_tail
from bootcover.studies.estimands.estimand import Estimand, Outcome, Trial, TrueValue
from bootcover.studies.estimands.failures import attempt
from bootcover.studies.estimands.parameters import ParameterEstimand
from bootcover.studies.estimands.tests import TestEstimand
from bootcover.studies.estimands.units import UnitEstimand, predict_units
from bootcover.studies.spec.methods import BOOTSTRAP_INTERVALS, FIT, UNITS
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.truth.datasets import DataSet, DataSets
from bootcover.studies.truth.setting import require_room

Question = tuple[str, str]  # the names of an estimand and of a method, or FIT

_MOST_TOGETHER = 128  # data sets that are fitted and scored together
_VALUES_TOGETHER = 2**20


@dataclass(eq=False)
class Evaluation:
    """What came of one data set."""

    index: int
    checksum: float = np.nan
    singular: bool = False
    true_values: dict[str, TrueValue | None] = field(default_factory=dict)
    outcomes: dict[Question, Outcome] = field(default_factory=dict)


class Experiment:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.spec = spec = scenario.spec
        try:
            self._require_replicates()
            self._datasets = DataSets(scenario, seed)
            self.setting = self._datasets.setting
            self._n_units = sum(target.fitted.n_units for target in self.setting.targets)
            require_room(spec, self._n_units)
        except BootcoverError as error:
            raise BootcoverError(f"Scenario {scenario.name!r}: {error}") from None
        estimands: list[Estimand[Any]] = [
            UnitEstimand(target, spec, self.setting)
            if target.kind == UNITS
            else ParameterEstimand(target, spec)
            for target in spec.all_targets
        ]
        estimands += [TestEstimand(test, spec) for test in spec.tests]
        self.estimands = {estimand.name: estimand for estimand in estimands}

    def _require_replicates(self) -> None:
        spec = self.spec
        if spec.unit_targets or any(map(spec.uses, BOOTSTRAP_INTERVALS)):
            for level in spec.levels:
                require_replicates(spec.n_boot, level)
        for test in spec.tests:
            if any(method.built_in == "bootstrap" for method in spec.methods_of(test)):
                alpha = min(test.alpha or spec.alpha)
                require_tail(spec.n_boot, alpha, f"A bootstrap test at {100 * alpha:g}%")

    def data_set(self, index: int) -> DataSet:
        return self._datasets.draw(index)

    def any_data_set(self) -> DataSet | None:
        """The first that can be drawn, of the first few."""
        drawn = (attempt(self.data_set, index) for index in range(10))
        return next((data for data in drawn if isinstance(data, DataSet)), None)

    def groups_of(self, datasets: range) -> Iterator[range]:
        """As many at a time as can be held together. No result depends on the others of its group."""
        spec, n_rows = self.spec, len(self.setting.fitter.design.rows)
        n_values = self._n_units * (spec.n_boot * spec.n_methods + spec.n_truth) + 32 * n_rows
        size = int(np.clip(_VALUES_TOGETHER // n_values, 1, _MOST_TOGETHER))
        return (datasets[start : start + size] for start in range(0, len(datasets), size))

    def evaluate(self, datasets: Sequence[int], questions: Sequence[Question]) -> list[Evaluation]:
        """Without a fit, no method is tried."""
        drawn = [self.draw(index, questions) for index in datasets]
        usable = [(evaluation, data) for evaluation, data in drawn if data is not None]
        for (evaluation, data), model in zip(usable, _fit_all([data for _, data in usable]), strict=True):
            left = [question for question in questions if question not in evaluation.outcomes]
            if isinstance(model, BootcoverError):
                evaluation.outcomes |= dict.fromkeys(left, model)
            else:
                evaluation.singular = bool(model.singular)
                evaluation.outcomes |= self._outcomes(Trial(data, model), left)
        return [evaluation for evaluation, _ in drawn]

    def draw(self, index: int, questions: Sequence[Question]) -> tuple[Evaluation, DataSet | None]:
        """The data set and its true values. A question that has none has already failed."""
        data = attempt(self.data_set, index)
        if isinstance(data, BootcoverError):
            return Evaluation(index, outcomes=dict.fromkeys(questions, data)), None
        evaluation = Evaluation(index, data.checksum)
        for name in dict.fromkeys(name for name, _ in questions):
            value = attempt(self.estimands[name].true_value, data)
            if isinstance(value, BootcoverError):
                evaluation.outcomes |= {question: value for question in questions if question[0] == name}
            else:
                evaluation.true_values[name] = value
        return evaluation, data

    def _outcomes(self, trial: Trial, questions: Sequence[Question]) -> dict[Question, Outcome]:
        outcomes, predictions = {}, {}
        for name, method in questions:
            estimand = self.estimands[name]
            if method == FIT:
                outcomes[name, method] = attempt(estimand.estimate, trial)
            elif isinstance(estimand, UnitEstimand):
                predictions[name, method] = estimand, estimand.methods[method]
            else:
                outcomes[name, method] = attempt(estimand.answer, trial, estimand.methods[method])
        return outcomes | dict(
            zip(predictions, predict_units(trial, list(predictions.values())), strict=True)
        )


def _fit_all(datasets: list[DataSet]) -> Iterator[Model | BootcoverError]:
    """Those that share their rows are fitted together."""
    for setting, members in groupby(datasets, lambda data: data.setting):
        refusals = [(data.y, data.refusal) for data in members]
        responses = [y for y, refusal in refusals if refusal is None]
        models = iter(setting.fitter.fit_many(np.array(responses)) if responses else [])
        yield from (next(models) if refusal is None else BootcoverError(refusal) for _, refusal in refusals)
