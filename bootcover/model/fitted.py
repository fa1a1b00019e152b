"""A design's `Fitter`, and the `Model` that it gives for each response. Each refers to the other."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.design.arrays import TermRows
from bootcover.errors import BootcoverError, FitError
from bootcover.families import get_family
from bootcover.model.covariance.marginal import MarginalModel
from bootcover.model.effects.row_means import row_means
from bootcover.model.effects.simulation import Simulator
from bootcover.model.likelihood.probing import try_probes
from bootcover.model.likelihood.problem import Problem
from bootcover.model.likelihood.quadrature import (
    SECOND_TRY,
    points_needed,
    points_to_try,
)
from bootcover.model.memo import Memo
from bootcover.model.points.state import State
from bootcover.model.points.terms import fewest_points, is_one_scalar_effect
from bootcover.model.results import FitResults
from bootcover.model.search.batch import EstimateBatch
from bootcover.model.search.cold import fit_cold, split_responses
from bootcover.model.search.degeneracy import degenerate_fits, degenerate_responses
from bootcover.model.search.warm import Estimate
from bootcover.model.storage.saving import save
from bootcover.model.summary import Summary, summarise
from bootcover.model.variances import RowVariances
from bootcover.tables.reading import Source
from bootcover.verbs import verbs

MAX_QUADRATURE = 100
Quadrature = int | Literal["auto"]


class Fitter:
    """All that is worked out once for a design, ready to fit any number of responses."""

    def __init__(
        self, design: Design, *, link: str | None = None, reml: bool | None = None, quadrature: Quadrature = 1
    ) -> None:
        self.design, self.family = design, get_family(design.family, link, design.zeros)
        if design.y is not None:
            self.family = self.family.scaled_to(
                design.y, design.rows.x, design.rows.offset, design.rows.exposure
            )
        # If so, `problem` is Laplace's, and each model comes with a fitter that has the points it needs.
        self.is_automatic = isinstance(quadrature, str) and quadrature == "auto"
        points: Any = 1 if self.is_automatic else quadrature
        self._require_estimator(reml, points)
        self.reml: bool = self.family.is_linear if reml is None else bool(reml)
        self.problem: Problem = Problem(design, self.family, self.reml, int(points))
        self.memo: Memo = Memo()

    def _require_estimator(self, reml: object, points: int) -> None:
        design, profiled = self.design, self.family.is_profiled
        if design.known_variance and not profiled:
            raise BootcoverError("known_variance is supported only with the identity link.")
        if reml not in (None, True, False):
            raise BootcoverError(f"reml must be True or False, not {reml!r}.")
        if reml and not profiled:
            own = " with this link or hurdle" if get_family(design.family).is_profiled else ""
            raise BootcoverError(
                f"REML is not supported for the {self.family.name} family{own}; leave reml out."
            )
        if isinstance(points, bool) or not isinstance(points, Integral) or not 1 <= points <= MAX_QUADRATURE:
            raise BootcoverError(
                f'quadrature must be "auto" or a whole number from 1 to {MAX_QUADRATURE}, not {points!r}.'
            )
        if points > 1 and profiled:
            raise BootcoverError("A Gaussian likelihood is exact and needs no quadrature; leave it out.")
        if 1 < points < (fewest := fewest_points(self.family, design.rows.terms)):
            raise BootcoverError(f"With these random terms, quadrature is 1, or {fewest} or more.")
        if profiled and len(design.rows) <= len(design.x_names):
            raise BootcoverError(
                f"{len(design.rows)} rows are too few for {len(design.x_names)} coefficients."
            )

    @property
    def has_one_scalar_effect(self) -> bool:
        rows = self.design.rows
        return len(rows.terms) == 1 and is_one_scalar_effect(rows.terms)

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.problem)

    def marginal(self, weighted: bool) -> MarginalModel:
        return self.memo.get(("marginal", weighted), partial(MarginalModel, self.problem, weighted))

    def estimating(self, *, reml: bool) -> "Fitter":
        """The same design and family, by REML or by maximum likelihood."""
        if reml == self.reml:
            return self
        return self.memo.get(reml, partial(Fitter, self.design, link=self.family.link, reml=reml))

    def with_quadrature(self, points: int, beside: Sequence[TermRows] = ()) -> "Fitter":
        """The same with this many points: see `Problem.with_quadrature`."""
        make = partial(self.problem.with_quadrature, points, beside)
        return self.memo.get((points, *beside), lambda: self._on(make()))

    def _on(self, problem: Problem) -> "Fitter":
        other = copy(self)
        other.problem, other.is_automatic, other.memo = problem, False, Memo()
        vars(other).pop("simulator", None)
        return other

    def fit(self, y: Floats) -> "Model":
        (outcome,) = self.fit_many(np.atleast_2d(y))
        if isinstance(outcome, BootcoverError):
            raise outcome
        return outcome

    def fit_many(self, responses: Floats) -> "list[Model | BootcoverError]":
        """For each row, the model that `fit` gives, to the last bit, or else the error that it raises.

        The models form a batch: when one needs its Hessian or its penalised fit, all get theirs.
        """
        responses = np.array(responses, float, order="C")
        outcomes: list[Any] = degenerate_responses(self.design, self.family, responses)
        places = np.flatnonzero([error is None for error in outcomes])
        for part in split_responses(self.problem, len(places)):
            for place, outcome in zip(places[part], self._fit_batch(responses[places[part]]), strict=True):
                outcomes[place] = outcome
        return outcomes

    def _fit_batch(self, y: Floats) -> "list[Model | BootcoverError]":
        if self._lacks_unit:
            return [self._scaled_to(each)._fit_batch(each[None])[0] for each in y]
        if self.is_automatic:
            return self._fit_automatically(y)
        fits = fit_cold(self.problem, y, penalised=False)
        outcomes: list[Any] = degenerate_fits(self.design, self.problem, y, fits)
        kept = np.flatnonzero([error is None for error in outcomes])
        batch = EstimateBatch(self.problem, y[kept], fits.state[kept], penalised=False)
        for place, k in enumerate(kept.tolist()):
            outcomes[k] = Model(self, Estimate(batch, place), float(fits.loglik[k]))
            if self.problem.n_probes:
                outcomes[k] = self._with_enough_probes(outcomes[k])
        if fits.failure.any() and (tempered := self.problem.tempered()):
            fitter = self._on(tempered)
            for k in np.flatnonzero(fits.failure).tolist():
                (outcomes[k],) = fitter._fit_batch(y[[k]])
        return outcomes

    def _with_enough_probes(self, model: "Model") -> "Model":
        """A few probes find the maximum. More may be needed for its height, and correct all later values."""
        trial = try_probes(model.estimate, self.problem.n_probes)
        if (count := trial.probes_to_search) > trial.n_probes:
            fitter = self._on(self.problem.with_probes(count))
            fits = fitter.problem.maximise(model.y, *model.estimate.warm_start, False, model.state.modes)
            if not fits.failure[0]:
                model = fitter.model_at(model.y, fits.state, float(fits.loglik[0]))
                trial = try_probes(model.estimate, count)
        if trial.probes_for_loglik > trial.n_probes:
            trial = try_probes(model.estimate, trial.probes_for_loglik)
        if not np.isfinite(trial.loglik):
            return model
        raised = self._on(model.problem.raised(trial.loglik - model.loglik))
        result = raised.model_at(model.y, model.state, float(trial.loglik))
        result.estimate.batch.hessians = model.estimate.hessian
        return result

    def _fit_automatically(self, y: Floats) -> "list[Model | BootcoverError]":
        """By the Laplace approximation; and again where that is rough, with as many points as are needed.

        Where a finer fit fails, the last one stands, and its summary says how rough it is.
        """
        outcomes = self.with_quadrature(1)._fit_batch(y)
        if not self.problem.takes_quadrature:
            return outcomes
        has_failed = [isinstance(each, FitError) or _is_tempered(each) for each in outcomes]
        counts = points_to_try(self.problem)
        needed = np.where(has_failed, counts[0], 1)
        fitted = {k: model for k, model in enumerate(outcomes) if isinstance(model, Model) and needed[k] == 1}
        for points in (1, *counts):
            if points > 1 and len(own := np.flatnonzero(needed == points)):
                needed[own] = SECOND_TRY if points == counts[0] else points
                finer = zip(own.tolist(), self.with_quadrature(points)._fit_batch(y[own]), strict=True)
                fitted = {k: model for k, model in finer if isinstance(model, Model)}
                outcomes = [fitted.get(k, each) for k, each in enumerate(outcomes)]
            if fitted:
                own, state = np.array(list(fitted)), State.joined(model.state for model in fitted.values())
                needed[own] = points_needed(lambda n: self.with_quadrature(n).problem, points, y[own], state)
            if needed.max() <= points:
                break
            fitted = {}
        return outcomes

    def model_at(self, y: Floats, state: State, loglik: float) -> "Model":
        """The model of a fit that has already been made."""
        return Model(self, Estimate.alone(self.problem, y, state, penalised=False), loglik)

    @property
    def _lacks_unit(self) -> bool:
        """Whether the response's scale must set the family's unit, so that each needs its own fitter."""
        return self.family.needs_unit and self.design.y is None

    def _scaled_to(self, y: Floats) -> "Fitter":
        fitter = Fitter(replace(self.design, y=y), link=self.family.link, quadrature="auto")
        return (
            fitter
            if self.is_automatic
            else fitter.with_quadrature(self.problem.quadrature, self.problem.beside)
        )

    def at(self, y: Floats, *, coef: Any, random: Any, **extras: Any) -> "Model":
        """The model at given parameters. A profiled `loglik` is at the best coefficients and sigma.

        Each of the `extras`, such as sigma or shape, is a value, or an array of its link's coefficients.
        """
        y = np.array(y, float)
        if self._lacks_unit:
            return self._scaled_to(y).at(y, coef=coef, random=random, **extras)
        point, beta, scale = self.problem.coordinates.from_user(coef, random, extras)
        fits = self.problem.evaluate(point, y)[0]
        state = State(point, beta, scale, fits.state.modes)
        if self.problem.is_profiled:
            state = State(point, beta, scale, self.problem.condition(state, y).modes)
        return self.model_at(y, state, float(fits.loglik[0]))


@verbs("Working on the model")
class Model(FitResults):
    """A mixed model at its estimates.

    Attributes:
        loglik: The log-likelihood with all its constants; under REML, the restricted one.
        family: Has `name`, `link` and `inverse_link(eta)`.
        reml: Whether it was fitted by REML.
        quadrature: The number of points used; 1 is the Laplace approximation.
        y: The response of the fitted rows; in a binomial model, the successes.
        design: Has `formula`, `aliased` (columns left out), `n_dropped`, and `kept` (a mask of input rows).
    """

    def __init__(self, fitter: Fitter, estimate: Estimate, loglik: float) -> None:
        super().__init__(fitter.design, estimate, loglik)
        self.fitter = fitter
        self.memo = Memo()  # for what interval methods work out once from a model

    @property
    def eta(self) -> Floats:
        """The fitted rows' linear predictor at the effects' modes, as (1, rows)."""
        return self.fitter.simulator.placement.predictor(self.state, self.state.modes)

    @property
    def fitted(self) -> pd.Series:
        """Each row's mean at the effects' modes, indexed as the data were. Under trials, a proportion."""
        return pd.Series(row_means(self, self.design.rows), self.design.index, name="fitted")

    def predict(
        self, newdata: Source | None = None, *, reading: Mapping[str, Any] | None = None
    ) -> pd.Series:
        """Each row's mean, on the scale of `fitted`. For a new cluster it is the population's.

        An effect with no rows, as of a later period or an unseen relative, is averaged over given the data.
        `bootcover.predict` gives intervals.
        """
        if newdata is None:
            return self.fitted.rename("mean")
        means = row_means(self, self.design.new_rows(newdata, reading=reading, are_later=False))
        is_indexed = isinstance(newdata, pd.DataFrame) and len(newdata) == len(means)
        return pd.Series(means, newdata.index if is_indexed else None, name="mean")  # type: ignore[union-attr]

    @cached_property
    def r2(self) -> pd.Series:
        """The `marginal` and `conditional` R2: what the fixed effects explain, and what all effects do.

        They are shares of the link scale's variance, in which an offset explains nothing. The source is
        Nakagawa and Schielzeth (2013), Methods in Ecology and Evolution 4, 133.
        """
        return pd.Series(RowVariances(self).explained(), ["marginal", "conditional"], name="r2")

    def summary(self) -> Summary:
        """The text that the model prints."""
        return Summary(summarise(self))

    @property
    def residuals(self) -> pd.Series:
        """The response less `fitted`, on that scale. A row with no trials has none."""
        trials = self.design.rows.trials
        return (self.y / np.where(trials > 0, trials, np.nan) - self.fitted).rename("residual")

    def save(self, path: str | PathLike[str], columns: str | Sequence[str] = ()) -> None:
        """Write one file for `load`. It holds the fitted rows, in the model's columns and in `columns`."""
        save(self, path, columns)

    def confint(self, level: float = 0.95, method: str | None = None, **options: Any) -> pd.DataFrame:
        """Confidence intervals, indexed as `params`, with `estimate`, `lower` and `upper`.

        The table's `attrs` hold the method, the level and any seed.

        Args:
            level: The confidence level.
            method: "adjusted" (the default), "profile" or "wald"; the bootstrap's "percentile", "basic",
                "bca" or "studentised"; or for coefficients alone "satterthwaite", "kenward_roger" or "cr2".

        Other Parameters:
            parameters (list[str]): Names in `params`. "icc" and "icc_link" are the share of all random terms
                together, on the response's scale and the link's. "icc(g)" and "icc_link(g)" are the
                correlation and the share due to one grouping factor.
            statistic (Callable): A function of a `Model` that returns a number, or an array, Series or dict
                of them. Each value gets a row.
            n_boot (int): As for `bootstrap`, and so are `scheme`, `seed` and `n_jobs`.
        """
        from bootcover.inference.confidence import confint

        return confint(self, level, method, **options)

    def __repr__(self) -> str:
        return summarise(self)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _is_tempered(outcome: Model | BootcoverError) -> bool:
    return isinstance(outcome, Model) and outcome.problem.is_tempered


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise BootcoverError(f"Expected a model from bootcover.fit, not {type(model).__name__}.")
