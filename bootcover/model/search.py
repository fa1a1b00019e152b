"""Where the optimiser starts: cold for a new response, warm for a replicate of a fitted one."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.coordinates import State
from bootcover.model.problem import Fits, Problem
from bootcover.model.starts import set_starts

# A fresh fit has eight lanes to itself, so it tries eight starts. Later terms take these in another order.
_START_SDS = np.array([0.7, 0.3, 1.5, 0.1, 1.0, 0.2, 2.0, 0.5])
# An AR(1) likelihood often has a peak at each sign of rho and another at zero sd, so it gets more.
_START_RHOS = np.array(
    [[0.5, 0.8, 0.2, 0.9, -0.4, 0.0, 0.95, 0.6], [-0.7, -0.95, -0.2, 0.995, -0.85, -0.995, 0.7, -0.5]]
).ravel()
# A warm refit whose AR(1) term adds less log-likelihood than this may be on the wrong one of those peaks.
_CLEAR_SERIAL_GAIN = 8.0
# Far beyond its starts, the search's picture of the curvature is too stale to show that it has arrived.
_FAR = 20.0
_MAX_RESTARTS = 20
_RACE_ROWS = 1500


def _cold_starts(problem: Problem, y: Floats) -> tuple[Floats, Floats, Floats | None]:
    """Several points, and for each a guess at the inverse Hessian and perhaps the modes."""
    m, c, effects = problem.layout, problem.coordinates, problem.effects
    count = len(_START_RHOS if c.is_serial.any() else _START_SDS)
    starts, variances = np.zeros((2, count, m.n_parameters))
    variances[:] = 2 / m.n_observations
    for term, width in enumerate(c.widths):
        sds = np.resize(np.concatenate([_START_SDS[:3], np.roll(_START_SDS[3:], term)]), count)
        starts[:, c.diagonal[c.first_slot[term] : c.first_slot[term] + width]] = sds[:, None]
        n_sites = len(effects.site_first[term])
        guess = sds**2 / n_sites + 1 / m.n_observations
        variances[:, c.term_thetas[term] : c.term_thetas[term + 1]] = guess[:, None]
        if c.is_serial[term]:
            angle = c.term_angle[term]
            gaps = effects.gap[(effects.angle == angle) & (effects.gap > 0)]
            gap = np.median(gaps) if len(gaps) else 1
            rhos = _START_RHOS if gap == 1 else np.maximum(np.abs(_START_RHOS), 0.05) ** (1 / gap)
            starts[:, angle], variances[:, angle] = np.arccos(rhos), 4 / n_sites / gap
    set_starts(problem, y, starts, variances)
    inverse_hessians = variances[:, :, None] * np.eye(m.n_parameters)
    if not (p := m.first_theta):
        return starts, inverse_hessians, None
    state = State(starts, starts[:, :p], np.ones((1, 1)), np.empty((1, 0)))
    found = problem.condition(state, y, information=True)
    inverse_hessians[:, :p, :p] = positive_inverse(
        found.information + 0.05 * np.eye(p), np.zeros((count, p)), 0.05
    )
    return starts, inverse_hessians, np.nan_to_num(found.modes)


def _from_all_starts(problem: Problem, y: Floats, penalised: bool) -> Fits:
    """With much data one peak is the rule, so the first start to arrive will do if none stands higher."""
    starts, inverse_hessians, modes = _cold_starts(problem, y)
    c = problem.coordinates
    if problem.layout.n_rows >= _RACE_ROWS and not c.is_serial.any():
        fits = problem.maximise(y, starts, inverse_hessians, penalised, modes, race=True)
        winner = _best(fits)
        is_clear = not winner.failure[0] and not c.is_singular(winner.state.point)[0]
        if is_clear and not np.any(fits.loglik > winner.loglik + 1e-6):
            return winner
    return _best(problem.maximise(y, starts, inverse_hessians, penalised, modes))


def _best(fits: Fits) -> Fits:
    """A converged fit if there is one; among equals, the one that was snapped to the boundary."""
    merit = np.nan_to_num(fits.loglik, nan=-np.inf) + 1e-7 * (fits.state.point == 0).sum(axis=1)
    if np.any(fits.failure == 0):
        merit[fits.failure > 0] = -np.inf
    return fits[[int(np.argmax(merit))]]


def fit_cold(problem: Problem, y: Floats, penalised: bool) -> Fits:
    """The best of several starts, for one response."""
    y, c = np.atleast_2d(y), problem.coordinates
    fit = _from_all_starts(problem, y, penalised)
    for _ in range(_MAX_RESTARTS):
        largest = np.abs(fit.state.point[:, c.thetas]).max(initial=0)
        if not np.isfinite(fit.loglik[0]) or (largest < _FAR and not fit.failure[0]):
            break
        # Also try each theta that was left behind at the scale of the largest.
        starts = np.repeat(fit.state.point, 4, axis=0)
        starts[1:, c.diagonal] = np.maximum(
            np.abs(starts[1:, c.diagonal]), largest * np.array([[1], [0.3], [0.03]])
        )
        hessians = problem.hessians(problem.evaluate(starts, y, penalised)[0].state, y, penalised)
        again = problem.maximise(y, starts, positive_inverse(hessians, starts, 0.1), penalised)
        before, fit = fit.loglik[0], _best(Fits.joined([fit, again]))
        if fit.loglik[0] < before + 1e-6:
            break
    return fit


def positive_inverse(hessians: Floats, points: Floats, floor: float) -> Floats:
    """Inverses, after turning negative curvature round and raising what is flatter than `floor`."""
    scale = 1 + np.abs(points)
    outer = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(hessians * outer))
    return (vectors / np.maximum(np.abs(values), floor)[:, None, :]) @ vectors.transpose(0, 2, 1) * outer


class Caution(NamedTuple):
    """Raise each log sd by this many of its standard errors, but by no more than `most`."""

    errors: float
    most: float


NO_CAUTION = Caution(0.0, 0.0)


class Estimate:
    """A fit of one response, which knows how to refit its replicates."""

    def __init__(self, problem: Problem, y: Floats, state: State, penalised: bool) -> None:
        self.problem, self.y, self.state, self.penalised = problem, y, state, penalised

    @cached_property
    def hessian(self) -> Floats:
        return self.problem.hessians(self.state, self.y, self.penalised)

    @cached_property
    def _covariance(self) -> Floats:
        return positive_inverse(self.hessian, self.state.point, 0.1)

    @cached_property
    def _warm_start(self) -> tuple[Floats, Floats]:
        """The estimate and its inverse Hessian, moved off any boundary, where the gradient says nothing."""
        point, inverse = self.state.point, self._covariance
        clearance = (
            np.minimum(0.7 * np.sqrt(np.diag(inverse[0])), 0.3) * self.problem.coordinates.has_boundary
        )
        if np.any(np.abs(point) < clearance):
            point = np.copysign(np.maximum(np.abs(point), clearance), point)
            moved = self.problem.evaluate(point, self.y, self.penalised)[0].state
            inverse = positive_inverse(self.problem.hessians(moved, self.y, self.penalised), point, 1.0)
        return point, inverse

    def inflated(self, caution: Caution) -> State:
        if caution == NO_CAUTION:
            return self.state
        c, point, sigma = self.problem.coordinates, self.state.point.copy(), self.state.sigma
        errors = np.sqrt(self._covariance[0, c.diagonal, c.diagonal]) / np.abs(point[0, c.diagonal])
        factors = np.exp(np.minimum(caution.errors * errors, caution.most))
        if self.problem.is_profiled and not self.problem.layout.known_scale:
            # A large AR(1) term is hard to tell from the residual; then it is sigma that may be too small.
            rivals = np.repeat(c.is_serial, c.widths) & (np.abs(point[0, c.diagonal]) > 1)
            growth = factors[rivals].max(initial=1)
            point[0, : c.first_angle] /= growth
            factors[rivals], sigma = 1, sigma * growth
        point[0, c.diagonal] *= factors
        return replace(self.state, point=point, sigma=sigma)

    def refit(self, responses: Floats) -> Fits:
        """Fit each row of `responses` from this estimate; one that fails or is in doubt, again from cold."""
        fits = self.problem.maximise(responses, *self._warm_start, self.penalised)
        for index in np.flatnonzero((fits.failure > 0) | self._in_doubt(fits, responses)).tolist():
            cold = fit_cold(self.problem, responses[index], self.penalised)
            if (
                cold.failure[0]
                and fits.failure[index]
                and not self.penalised
                and (other := self.problem.tempered())
            ):
                cold = fit_cold(other, responses[index], self.penalised)
            fits[index] = _best(Fits.joined([fits[[index]], cold]))
        return fits

    def _in_doubt(self, fits: Fits, responses: Floats) -> Any:
        c = self.problem.coordinates
        if self.penalised or not c.is_serial.any():  # the penalty leaves one peak
            return False
        without = fits.state.point.copy()
        without[:, c.term_thetas[:-1][c.is_serial]] = 0
        return fits.loglik - self.problem.evaluate(without, responses)[0].loglik < _CLEAR_SERIAL_GAIN
