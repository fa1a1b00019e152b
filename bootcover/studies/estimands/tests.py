"""A test as an estimand: the fitted model against a null model, by their likelihood ratio."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from bootcover.errors import BootcoverError, NotApplicableError
from bootcover.inference.comparison import can_compare_by_reml
from bootcover.inference.likelihood_ratio import LikelihoodRatioTest
from bootcover.inference.nesting import why_not_nested
from bootcover.model.fitted import Fitter, Model
from bootcover.model.parameters import parameter_names
from bootcover.studies.estimands.estimand import Answer, Estimand, Trial
from bootcover.studies.estimands.own import TestTask, p_value_answer
from bootcover.studies.spec.estimands import TestSpec
from bootcover.studies.spec.methods import TEST, MethodSpec
from bootcover.studies.spec.schema import ScenarioSpec
from bootcover.studies.truth.datasets import DataSet
from bootcover.studies.truth.setting import Setting, inheriting, model_design, require_same_data
from bootcover.studies.truth.values import true_values


class Fitters(NamedTuple):
    """Under one criterion, so that their likelihoods can be compared."""

    null: Fitter
    larger: Fitter


class TestEstimand(Estimand[Fitters]):
    quantity = TEST

    def __init__(self, spec: TestSpec, scenario: ScenarioSpec) -> None:
        super().__init__(spec, scenario)
        self.null, self.alphas = spec.null, spec.alpha or scenario.alpha

    def _prepare(self, setting: Setting) -> Fitters:
        larger, model = setting.fitter, inheriting(self.null, setting.fit)
        design = model_design(model, larger.design.rows.table, "null", self._scenario.time, response=False)
        if design.response != larger.design.response:
            raise BootcoverError(f"null must have the fitted response, {larger.design.response!r}.")
        require_same_data(design, larger.design, "null")
        null = Fitter(design, link=model.link or larger.family.link, reml=None if larger.reml else False)
        if part := why_not_nested(null, larger):
            raise NotApplicableError(f"The null model is not nested in the fitted one (its {part}).")
        if len(_names(null)) >= len(_names(larger)):
            raise NotApplicableError("The null model has as many parameters as the fitted one.")
        if larger.quadrature > 1 and null.has_one_scalar_effect:
            null = null.estimating(reml=False, quadrature=larger.quadrature)
        reml = can_compare_by_reml([null, larger])
        return Fitters(
            *(each if each.reml == reml else each.estimating(reml=reml) for each in (null, larger))
        )

    def true_value(self, data: DataSet) -> None:
        self.prepared(data.setting)

    def null_is_true(self, data: DataSet) -> bool | None:
        """Whether all the parameters that the null model drops are truly zero. None if that is not known."""
        null, larger = map(_names, self.prepared(data.setting))
        if not set(null) <= set(larger):
            return None
        values = true_values(data.setting, data.parameters)
        verdicts = {values.is_absent(name) for name in larger if name not in null}
        return False if False in verdicts else None if None in verdicts else True

    def answer(self, trial: Trial, method: MethodSpec, levels: Sequence[float]) -> Answer:
        null, larger = trial.once(("models", self.name), partial(self._fit_both, trial))
        n_boot, stream = self._scenario.n_boot, trial.data.stream.child("tests", self.name)
        if method.function is not None:
            return p_value_answer(method.function(TestTask(larger, n_boot, stream.child(method.name), null)))
        test = LikelihoodRatioTest(null, larger)
        if method.built_in == "chisq":
            return Answer(statistic=test.statistic, p_value=test.p_chisq)
        result = test.bootstrap(n_boot, stream)
        return Answer(statistic=test.statistic, p_value=result.p_value, tally=result.tally)

    def _fit_both(self, trial: Trial) -> tuple[Model, Model]:
        fitters, data = self.prepared(trial.data.setting), trial.data
        larger = trial.model if fitters.larger is data.setting.fitter else fitters.larger.fit(data.y)
        return fitters.null.fit(data.y), larger


def _names(fitter: Fitter) -> list[str]:
    return parameter_names(fitter.design, fitter.problem)
