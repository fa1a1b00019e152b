"""A working model at its posterior mode."""

from functools import cached_property

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import FitError
from bootcover.model.fitted import Fitter, Model
from bootcover.model.problem import Fits
from bootcover.model.state import State
from bootcover.working.design import Parts, enlarge
from bootcover.working.panel import Panel
from bootcover.working.positions import Named
from bootcover.working.prior import Prior

_DIFFERENCE = 1e-6
_FIRST_STEP = 0.3  # in the variances' coordinates
_MAX_EVALUATIONS, _ATTEMPTS = 150, 2
_SETTLED, _NEAR_ENOUGH = 2e-3, 0.3  # gradients, in the search's scaled coordinates


class Mode:
    """Fits the formula with these parts added, starting `near` another fit."""

    def __init__(self, typed: Model, panel: Panel, parts: Parts, near: "Mode | None" = None) -> None:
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
        self._modes = np.zeros((1, problem.n_effects))
        self.position = self._search(self.prior.positions.start(near.named if near else {}))
        fits = self.evaluate(self.position[None])[0]
        self.state, self.loglik = fits.state, float(fits.loglik[0])

    @cached_property
    def named(self) -> Named:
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

    def evaluate(self, positions: Floats) -> tuple[Fits, Floats, Floats]:
        """The likelihood, the log posterior, and the gradient of minus that in the engine's coordinates.

        The gradient has the coefficients' prior, and not the rest.
        """
        points, log_prior = self.prior(positions)
        fits, gradient = self.problem.evaluate(points, self.y, near=self._modes)
        distance = positions[:, : self.n_betas] - self._centre
        gradient[:, : self.n_betas] += self.ridge * distance
        log_posterior = fits.loglik + log_prior - self.ridge / 2 * (distance**2).sum(axis=1)
        return fits, np.where(np.isfinite(log_posterior), log_posterior, -np.inf), np.nan_to_num(gradient)

    def slopes(self, positions: Floats) -> tuple[Fits, Floats, Floats]:
        """Likewise, with the whole gradient in the positions."""
        fits, log_posterior, gradient = self.evaluate(positions)
        count, size = positions.shape
        moves = _DIFFERENCE * np.eye(size)[self.n_betas :]
        moved = positions[:, None] + np.vstack([moves, -moves])
        points, log_prior = self.prior(moved.reshape(-1, size))
        own = slice(self.n_betas, None)
        change = np.einsum("rmj,rj->rm", points.reshape(moved.shape)[:, :, own], gradient[:, own])
        above, below = np.split(change - log_prior.reshape(count, -1), 2, axis=1)
        gradient[:, own] = (above - below) / (2 * _DIFFERENCE)
        return fits, log_posterior, gradient

    def information(self, state: State) -> Floats:
        """Of the coefficients given the other parameters, before a profiled model's sigma^2."""
        found = self.problem.condition(state, self.y, information=True).information
        return np.nan_to_num(found) + self.ridge * np.eye(found.shape[1])

    def _search(self, start: Floats) -> Floats:
        from scipy.optimize import minimize

        if not len(start):
            return start
        root, p = _FIRST_STEP * np.eye(len(start)), self.n_betas
        if p:
            state = self.evaluate(start[None])[0].state
            values, vectors = np.linalg.eigh(self.information(state)[0])
            root[:p, :p], self._modes = vectors / np.sqrt(np.maximum(values, 1e-2)), state.modes
        origin = self.evaluate(start[None])[1][0]
        if not np.isfinite(origin):
            raise FitError("Its likelihood is not finite.")

        def objective(move: Floats) -> tuple[float, Floats]:
            fits, log_posterior, gradient = self.slopes((start + root @ move)[None])
            if not np.isfinite(log_posterior[0]):
                return 1e6, np.zeros(len(move))
            self._modes = fits.state.modes
            return origin - log_posterior[0], root.T @ gradient[0]

        options = {"ftol": 1e-12, "gtol": _SETTLED, "maxcor": 30, "maxfun": _MAX_EVALUATIONS}
        move = np.zeros(len(start))
        # A rough likelihood can stall the search. It need not be exact: the sampler adapts to what it finds.
        for _ in range(_ATTEMPTS):
            found = minimize(objective, move, jac=True, method="L-BFGS-B", options=options)
            move = found.x
            if np.abs(found.jac).max() < _NEAR_ENOUGH:
                break
        return start + root @ move
