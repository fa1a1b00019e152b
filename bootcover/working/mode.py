"""A working model at its posterior mode."""

from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bootcover.arrays import Floats
from bootcover.errors import FitError
from bootcover.model.fits import Fits
from bootcover.model.fitted import Fitter, Model
from bootcover.model.information import Information
from bootcover.model.state import State
from bootcover.working.design import Parts, enlarge
from bootcover.working.panel import Panel
from bootcover.working.positions import NamedValues
from bootcover.working.prior import Prior
from bootcover.working.quadratic import Quadratic

_DIFFERENCE, _CURVATURE_STEP = 1e-6, 1e-3
_FIRST_RADIUS, _LAST_RADIUS, _LEAST_RADIUS, _MOST_STEPS = 1.0, 0.2, 1e-3, 50
_SETTLED_GAIN = 1e-3  # in log posterior; one more step is then taken


class PosteriorMode:
    """Fits the formula with these parts added, starting `near` another fit."""

    def __init__(self, typed: Model, panel: Panel, parts: Parts, near: "PosteriorMode | None" = None) -> None:
        self.typed, self.panel, self.parts, self.y = typed, panel, parts, typed.y
        self.design = enlarge(panel, parts, typed.y)
        quadrature = typed.quadrature if len(self.design.terms) == len(typed.design.terms) else 1
        # The restricted likelihood is what is left once beta and sigma are integrated out.
        reml = typed.problem.is_profiled or None
        self.fitter = Fitter(self.design, link=typed.family.link, reml=reml, quadrature=quadrature)
        self.problem = problem = self.fitter.problem
        self.prior = Prior(problem, self.design, typed)
        self.n_betas = problem.index.n_coefficients
        self.ridge = problem.penalty(penalised=True).ridge
        self._centre = problem.null_coefficients(self.y)
        self._near: State | None = None
        self.quadratic = last = self._search(self.prior.positions.start(near.named if near else {}))
        self.position = last.position
        if last.gain < _SETTLED_GAIN:
            self.position = last.position + last.step(_LAST_RADIUS)[0]
        fits = self.evaluate(self.position[None])[0]
        self.state, self.loglik = fits.state, float(fits.loglik[0])
        self._near = self.state

    @cached_property
    def named(self) -> NamedValues:
        return self.prior.positions.named(self.position)

    @cached_property
    def model(self) -> Model:
        model = self.fitter.model_at(self.y, self.state, self.loglik)
        model.is_posterior_mode = True
        return model

    def rho(self, state: State, term: int) -> Floats:
        """An AR(1) term's correlation over one period, as (replicates, 1)."""
        steps = self.panel.steps_per_period if term >= len(self.typed.design.terms) else 1
        return self.problem.terms[term].autocorrelation(state) ** steps

    def step_variance(self, state: State, term: int) -> Floats:
        """Of what is new in one period of an AR(1) term, on the link scale, as (replicates, 1)."""
        return self.problem.terms[term].covariance(state)[:, 0] * (1 - self.rho(state, term) ** 2)

    def evaluate(self, positions: Floats) -> tuple[Fits, Floats, Floats]:
        """The likelihood, the log posterior, and the gradient of minus that in the engine's coordinates.

        The gradient has the coefficients' prior, and not the rest.
        """
        points, log_prior = self.prior(positions)
        near = np.zeros(self.problem.n_effects)
        if self._near is not None and not self.problem.is_profiled:
            near = self.problem.modes_near(self._near, points)
        fits, gradient = self.problem.evaluate(points, self.y, near=near)
        distance = positions[:, : self.n_betas] - self._centre
        gradient[:, : self.n_betas] += self.ridge * distance
        log_posterior = fits.loglik + log_prior - self.ridge / 2 * (distance**2).sum(axis=1)
        return fits, np.where(np.isfinite(log_posterior), log_posterior, -np.inf), np.nan_to_num(gradient)

    def _slopes(self, positions: Floats) -> tuple[Fits, Floats, Floats]:
        """Likewise, with the whole gradient in the positions."""
        fits, log_posterior, gradient = self.evaluate(positions)
        count, size = positions.shape
        moves = _DIFFERENCE * np.eye(size)[self.n_betas :]
        moved = positions[:, None] + np.vstack([moves, -moves])
        points, log_prior = self.prior(moved.reshape(count * 2 * len(moves), size))
        own = slice(self.n_betas, None)
        change = np.einsum("rmj,rj->rm", points.reshape(moved.shape)[:, :, own], gradient[:, own])
        above, below = np.split(change - log_prior.reshape(moved.shape[:2]), 2, axis=1)
        gradient[:, own] = (above - below) / (2 * _DIFFERENCE)
        return fits, log_posterior, gradient

    def information(self, state: State) -> Floats:
        """Of the coefficients given the other parameters, before a profiled model's sigma^2."""
        found = self.problem.condition(state, self.y, information=True).information
        return np.nan_to_num(found) + self.ridge * np.eye(found.shape[1])

    def sparse_information(self, state: State) -> Information:
        """The same, for a model with too many coefficients to form it."""
        return self.problem.information(state, self.y, self.ridge)

    def _solve(self, state: State, columns: Floats) -> Floats:
        if self.problem.n_levels:
            return self.sparse_information(state).solve(columns.T[None])[0][0].T
        return cho_solve(cho_factor(self.information(state)[0]), columns)

    def _search(self, position: Floats) -> Quadratic:
        """Newton's method. It need not be exact, since the sampler adapts to what it finds."""
        here, radius = self._expand(position), _FIRST_RADIUS
        if here is None:
            raise FitError("Its likelihood is not finite.")
        for _ in range(_MOST_STEPS):
            self._near = here.state
            if here.gain < _SETTLED_GAIN or radius < _LEAST_RADIUS:
                break
            step, length = here.step(radius)
            there = self._expand(here.position + step)
            if there is not None and there.log_posterior > here.log_posterior:
                here, radius = there, max(radius, 1.5 * length)
            else:
                radius = length / 4
        return here

    def _expand(self, position: Floats) -> Quadratic | None:
        """The curvature is from differences of the gradient, in each parameter but the coefficients."""
        p, units = self.n_betas, self.prior.positions.units
        moves = np.vstack([np.zeros(len(position)), _CURVATURE_STEP * np.diag(units)[p:]])
        fits, log_posteriors, gradients = self._slopes(position + moves)
        if not np.isfinite(log_posteriors).all():
            return None
        state, gradients = fits.state[:1], gradients * units
        curvature = (gradients[1:] - gradients[0]) / _CURVATURE_STEP
        solve = partial(self._solve, state)
        return Quadratic(position, units, state, log_posteriors[0], gradients[0], solve, curvature)
