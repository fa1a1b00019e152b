"""The log-likelihood as a function of all the parameters, in coordinates where it is nearly round.

A profiled model's kernel solves for beta and sigma. So its coordinates are the kernel's point, beta's
distance from that solution in standard errors, and the log of sigma over its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from bootcover.arrays import Floats
from bootcover.model.fitted import Model
from bootcover.model.state import State

_STEP = 1e-3  # the information has only as many digits as the modes
_RIDGE = 0.01  # on the information, which separation makes singular
_IMPOSSIBLE = 1e10


def _by_criterion(model: Model, reml: bool) -> Model:
    """The same model, fitted by REML or by maximum likelihood if it has the choice."""
    if model.reml == reml or not model.problem.is_profiled:
        return model
    return model.memo.get("other criterion", lambda: model.fitter.estimating(reml=reml).fit(model.y))


def restricted_state(model: Model) -> State:
    """The REML estimate, or its like in any other family."""
    if model.problem.is_profiled:
        return _by_criterion(model, reml=True).state
    surface = Surface(model, restricted=True)
    return surface.states(surface.peak[None])


class Surface:
    """With `restricted`, a model that is not profiled loses half the log determinant of beta's information.

    That is what REML takes from a Gaussian likelihood. Only the variances move in that information, or else
    it would reward the other parameters for running off to where the data say nothing.
    """

    def __init__(self, model: Model, restricted: bool = False) -> None:
        model = _by_criterion(model, reml=restricted)
        self.model, self._problem = model, model.problem
        self._n_point = model.state.point.shape[1]
        self._is_restricted = restricted and not self._problem.is_profiled
        self._has_sigma = self._problem.profiles_sigma
        point, covariance = model.estimate.warm_start
        variances = [1.0] * (model.state.beta.size * self._problem.is_profiled)
        variances += [0.5 / self._problem.residual_df] * self._has_sigma
        self._root = np.diag(np.sqrt([*np.zeros(self._n_point), *variances]))
        self._root[: self._n_point, : self._n_point] = np.linalg.cholesky(covariance[0])
        # The origin is the estimate, moved off any boundary: there, every slope is zero.
        self._origin = np.concatenate([point[0], np.zeros(len(variances))])
        self.size = len(self._origin)
        self.peak, self.height = np.zeros(self.size), model.loglik
        index = self._problem.index
        self._variances = np.zeros(self._n_point, bool)
        self._variances[index.factors.start : index.angles.stop] = True
        if (
            "dispersion" in index.extra_blocks and not model.family.zeros
        ):  # beside a model of zeros it moves the mean
            self._variances[index.extra_blocks["dispersion"].span] = True
        if self._is_restricted:
            self._climb()

    def _climb(self) -> None:
        self.height -= self._restriction(self.model.state.point[0])[0]
        found = minimize(self.drop, self.peak, jac=True, method="SLSQP", options={"ftol": 1e-8})
        if found.fun < self.drop(self.peak)[0]:
            self.peak, self.height = found.x, self.height - min(found.fun, 0)

    def drop(self, place: Floats) -> tuple[float, Floats]:
        """How far the log-likelihood is below its peak, and the gradient of that."""
        x = self._origin + self._root @ place
        point, rest = x[: self._n_point], x[self._n_point :]
        fits, slope = self._problem.evaluate(point, self.model.y, near=self.model.state.modes)
        drop, gradient = self.height - fits.loglik[0], np.concatenate([slope[0], rest])
        drop += (rest[: len(rest) - self._has_sigma] ** 2).sum() / 2
        if self._has_sigma:
            df, excess = self._problem.residual_df, np.expm1(min(-2 * rest[-1], 100))
            drop += df * (excess / 2 + rest[-1])
            gradient[-1] = -df * excess
        if self._is_restricted:
            value, slope = self._restriction(point)
            drop, gradient = drop + value, gradient + slope
        if not np.isfinite(drop + gradient.sum()):
            return _IMPOSSIBLE, place
        return drop, gradient @ self._root

    def _restriction(self, point: Floats) -> tuple[float, Floats]:
        fitted, p = self.model.state, self._problem.index.n_coefficients
        moves = _STEP * np.eye(self._n_point)[self._variances]
        point = np.where(self._variances, point, fitted.point[0])
        points = np.vstack([point, point + moves, point - moves])
        information = self.information(points)
        with np.errstate(invalid="ignore"):
            halves = np.linalg.slogdet(information + _RIDGE * np.eye(p))[1] / 2
        above, below = np.split(halves[1:], 2)
        return halves[0], (above - below) @ moves / (2 * _STEP**2)

    def information(self, points: Floats) -> Floats:
        """Of the fitted beta at each point, before a profiled model's sigma^2."""
        fitted = self.model.state
        state = State(points, fitted.beta, fitted.sigma, fitted.modes)
        if not self._problem.is_profiled:  # one search leaves the modes too rough to take differences
            state = State(
                points, fitted.beta, fitted.sigma, self._problem.condition(state, self.model.y).modes
            )
        return self._problem.condition(state, self.model.y, information=True).information

    def states(self, places: Floats) -> State:
        """The parameters at each place, with the fitted modes. Rows near the first one's point are cheap."""
        x = self._origin + places @ self._root.T
        points, rest = x[:, : self._n_point], x[:, self._n_point :]
        modes = np.broadcast_to(self.model.state.modes, (len(x), self.model.state.modes.size))
        if not self._problem.is_profiled:
            return replace(self._problem.state_at(points), modes=modes)
        is_new = np.any(points != points[0], axis=1)
        source, is_new[0] = np.cumsum(is_new) * is_new, True
        solved = self._problem.evaluate(points[is_new], self.model.y)[0].state
        sigma = solved.sigma[source] * (np.exp(np.minimum(rest[:, -1:], 100)) if self._has_sigma else 1)
        roots = _inverse_roots(self.information(points[is_new]))
        distances = rest[:, : solved.beta.shape[1]]
        shifts = distances @ roots[0]
        shifts[is_new] = np.einsum("rj,rjk->rk", distances[is_new], roots)
        return State(points, solved.beta[source] + sigma * shifts, sigma, modes)


def _inverse_roots(information: Floats) -> Any:
    """R with R' R the inverse of each. Far out, rounding can leave the information singular."""
    try:
        return np.linalg.inv(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:
        return np.full_like(information, np.nan)
