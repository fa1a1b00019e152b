"""Fitting a model."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.blas import one_blas_thread
from bootcover.design import Design, build_design
from bootcover.errors import BootcoverError, FitError
from bootcover.families import get_family
from bootcover.model.fitted import Model
from bootcover.model.identification import require_identified
from bootcover.model.problem import FAILURE_CAUSES, Problem
from bootcover.model.search import fit_cold
from bootcover.model.simulation import Simulator
from bootcover.model.state import State
from bootcover.model.unbounded import is_exact, runaway_term

MAX_QUADRATURE = 100


class Fitter:
    """All that is worked out once for a design, ready to fit any number of responses."""

    def __init__(
        self, design: Design, *, link: str | None = None, reml: bool | None = None, quadrature: int = 1
    ) -> None:
        self.design, self.family = design, get_family(design.family, link, design.zeros)
        if design.y is not None:
            self.family = self.family.scaled_to(design.y, design.rows.x, design.rows.offset)
        profiled = self.family.is_profiled
        if design.known_variance and not profiled:
            raise BootcoverError("known_variance is supported only with the identity link.")
        if reml not in (None, True, False):
            raise BootcoverError(f"reml must be True or False, not {reml!r}.")
        if reml and not profiled:
            own = " with this link or hurdle" * get_family(design.family).is_profiled
            raise BootcoverError(
                f"REML is not supported for the {self.family.name} family{own}; leave reml out."
            )
        if not isinstance(quadrature, Integral) or not 1 <= quadrature <= MAX_QUADRATURE:
            raise BootcoverError(
                f"quadrature must be a whole number from 1 to {MAX_QUADRATURE}, not {quadrature!r}."
            )
        if quadrature > 1 and profiled:
            raise BootcoverError("A Gaussian likelihood is exact and needs no quadrature; leave it out.")
        if quadrature > 1 and not self.has_one_scalar_effect:
            raise BootcoverError(
                "Quadrature is supported only for one scalar random effect, such as (1 | g)."
            )
        if profiled and len(design.rows) <= len(design.x_names):
            raise BootcoverError(
                f"{len(design.rows)} rows are too few for {len(design.x_names)} coefficients."
            )
        self.reml: bool = self.family.is_linear if reml is None else bool(reml)
        self.quadrature: int = int(quadrature)
        self.problem: Problem = Problem(design, self.family, self.reml, self.quadrature)

    @property
    def has_one_scalar_effect(self) -> bool:
        return [(len(term.names), term.ar1) for term in self.design.terms] == [(1, False)]

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.problem)

    def estimating(self, *, reml: bool, quadrature: int = 1) -> "Fitter":
        """The same design and family, under another criterion."""
        return Fitter(self.design, link=self.family.link, reml=reml, quadrature=quadrature)

    def fit(self, y: Floats) -> Model:
        y = np.array(y, float)
        self._require_variation(y)
        if self._lacks_unit:
            return self._scaled_to(y).fit(y)
        fits = fit_cold(self.problem, y, penalised=False)
        if fits.failure[0] and (tempered := self.problem.tempered()):
            fitter = copy(self)
            fitter.problem = tempered
            return fitter.fit(y)
        if is_exact(self.problem, y[None], fits.state)[0]:
            raise BootcoverError(
                f"The model fits {self.design.response!r} exactly, so there is no residual variance. "
                "Is it constant within clusters, or computed from the covariates?"
            )
        if fits.failure[0]:
            raise FitError(
                f"The fit did not converge ({FAILURE_CAUSES[fits.failure[0]]}). "
                "Look for separation, a group with no residual variation, or more random effects than the "
                "data can support."
            )
        model = Model(self, y, fits.state, float(fits.loglik[0]))
        if self.family.has_trials:
            self._require_overlap(model)
        return model

    @property
    def _lacks_unit(self) -> bool:
        return self.family.needs_unit and self.design.y is None

    def _scaled_to(self, y: Floats) -> "Fitter":
        return Fitter(replace(self.design, y=y), link=self.family.link, quadrature=self.quadrature)

    def at(self, y: Floats, *, coef: Any, random: Any, **extras: Any) -> Model:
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
        return Model(self, y, state, float(fits.loglik[0]))

    def _require_variation(self, y: Floats) -> None:
        name, rows = self.design.response, self.design.rows
        if self.family.has_zeros and not y.any():
            raise BootcoverError(f"There are no events at all in {name!r}, so its rate cannot be estimated.")
        if self.family.has_trials and np.all(y == rows.trials):
            raise BootcoverError(f"Every trial in {name!r} is a success, so its rate cannot be estimated.")
        if self.family.link == "log" and y.max() <= 0:
            raise BootcoverError(f"The log link needs means above zero, and no value of {name!r} is.")
        constant = np.ptp(y) == 0 and np.ptp(rows.offset) == 0
        if constant and not self.family.is_discrete and not self.design.known_variance:
            raise BootcoverError(f"The response {name!r} is constant, so there is no variance to estimate.")

    def _require_overlap(self, model: Model) -> None:
        name = self.design.response
        if model.loglik > -1e-4:
            raise BootcoverError(
                f"Complete separation: the covariates predict {name!r} exactly, so the coefficients are "
                "infinite. Drop or coarsen the covariate that does it."
            )
        if (term := runaway_term(self.problem, model.y[None], model.state)[0]) >= 0:
            raise BootcoverError(
                f"Complete separation: {name!r} never varies within a cluster of "
                f"{self.design.terms[term].group!r}, so their sd is infinite. Model it with one row per "
                "cluster and no such random effect."
            )


def fit(
    formula: str,
    data: pd.DataFrame | str | PathLike[str],
    *,
    family: str = "gaussian",
    link: str | None = None,
    reml: bool | None = None,
    quadrature: int = 1,
    weights: str | None = None,
    dispersion: str | None = None,
    known_variance: str | None = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    time: str | Literal[False] | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Model:
    """Fit a mixed model, written as for lme4, by maximum likelihood or (Gaussian, by default) REML.

    `weights` and `known_variance` name columns, and `dispersion` is a formula for the log of the family's
    sigma, shape or phi. `zero_inflation` and `hurdle` are formulas for the logit of the chance of a zero.
    `quadrature` is the number of adaptive Gauss-Hermite points; 1 is the Laplace approximation.
    `time` is the column of periods: by default an ar1() term's, or the one evident column. False is none.
    `reading` holds options of `read_table`, for a file that is ambiguous without them.
    """
    get_family(family, link)
    with one_blas_thread():
        design = build_design(
            formula,
            data,
            family=family,
            weights=weights,
            dispersion=dispersion,
            known_variance=known_variance,
            zero_inflation=zero_inflation,
            hurdle=hurdle,
            time=time,
            reading=reading,
        )
        assert design.y is not None
        fitter = Fitter(design, link=link, reml=reml, quadrature=quadrature)
        require_identified(design, fitter.problem)
        return fitter.fit(design.y)
