"""Where the optimiser starts: cold for a new response, warm for a replicate of a fitted one."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bootcover.arrays import Floats
from bootcover.kernels.lanes import WIDTH
from bootcover.model.cold import cold_starts
from bootcover.model.curvature import positive_inverse
from bootcover.model.local_optima import LocalOptimumCheck
from bootcover.model.problem import Fits, Problem
from bootcover.model.state import State
from bootcover.model.unbounded import find_causes, separated_rows

# Far beyond its starts, the search's picture of the curvature is too stale to show that it has arrived.
_FAR = 20.0
_MAX_RESTARTS = 20
_RACE_ROWS = 1500
# A warm start with almost no noise is moved to the first of these ratios that costs under `_SLIGHT_LOSS`.
_NOISE_RATIOS, _SLIGHT_LOSS = 4.0 ** np.arange(1, 9), 2.0


def _from_all_starts(problem: Problem, y: Floats, penalised: bool) -> Fits:
    """With much data one peak is the rule, so the first start to arrive will do if none stands higher."""
    starts, inverse_hessians, modes = cold_starts(problem, y)
    c = problem.coordinates
    if problem.layout.n_rows >= _RACE_ROWS and len(starts) == WIDTH and not problem.noise_ratio.exists:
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
    # Such a likelihood may rise for ever, and the caller then turns to the tempered one.
    may_have_no_peak = fit.failure[0] and not penalised and problem.tempered()
    for _ in range(1 if may_have_no_peak else _MAX_RESTARTS):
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


class Inflation(NamedTuple):
    """Raise each log sd by this many of its standard errors, but by no more than `most`.

    Likewise for the noise's, where a random term can stand in for it.
    """

    errors: float
    most: float
    noise_errors: float = 0.0
    noise_most: float = 0.0


NO_INFLATION = Inflation(0.0, 0.0)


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
    def warm_start(self) -> tuple[Floats, Floats]:
        """The estimate and its inverse Hessian, moved off any boundary, where the gradient says nothing."""
        point, inverse = self._with_some_noise(), self._covariance
        if point is not self.state.point:
            inverse = self._inverse_hessian(point)
        clearance = (
            np.minimum(0.7 * np.sqrt(np.diag(inverse[0])), 0.3) * self.problem.coordinates.has_boundary
        )
        if np.any(np.abs(point) < clearance):
            point = np.copysign(np.maximum(np.abs(point), clearance), point)
            inverse = self._inverse_hessian(point)
        return point, inverse

    def _inverse_hessian(self, point: Floats) -> Floats:
        moved = self.problem.evaluate(point, self.y, self.penalised)[0].state
        return positive_inverse(self.problem.hessians(moved, self.y, self.penalised), point, 1.0)

    def _with_some_noise(self) -> Floats:
        ratio, point = self.problem.noise_ratio, self.state.point
        if self.penalised or not self.problem.layout.noise_can_vanish:
            return point
        lower = _NOISE_RATIOS[ratio.of(point) > 4 * _NOISE_RATIOS]
        points = np.vstack([ratio.moved_to(np.repeat(point, len(lower), axis=0), lower), point])
        logliks = self.problem.evaluate(points, self.y)[0].loglik
        first = np.argmax(logliks > logliks[-1] - _SLIGHT_LOSS)
        return points[[first]] if first < len(lower) else point

    def inflated(self, inflation: Inflation) -> State:
        if inflation == NO_INFLATION:
            return self.state
        c, ratio, point = self.problem.coordinates, self.problem.noise_ratio, self.state.point.copy()
        errors = np.sqrt(self._covariance[0, c.diagonal, c.diagonal]) / np.abs(point[0, c.diagonal])
        factors = np.exp(np.minimum(inflation.errors * errors, inflation.most))
        if ratio.exists and ratio.of(point)[0] > 1:  # then it is the noise that may be too small
            factors[np.isin(c.diagonal, ratio.thetas)] = 1
        point[0, c.diagonal] *= factors
        state = replace(self.state, point=point)
        if not ratio.exists:
            return state
        error = ratio.log_noise_error(self.state.point[0], self._covariance[0])
        return ratio.louder(state, np.exp(min(inflation.noise_errors * error, inflation.noise_most)))

    def refit(self, responses: Floats) -> Fits:
        """Fit each row of `responses` from this estimate; one that is in doubt or fails, again from cold."""
        problem = self.problem
        fits = problem.maximise(responses, *self.warm_start, self.penalised)
        # The penalty leaves one peak that matters, and a finite one.
        again = fits.failure if self.penalised else self._optimum_check.doubts(fits, responses)
        if not self.penalised and problem.family.has_zeros:
            again &= responses.any(axis=1)
        for index in np.flatnonzero(again).tolist():
            cold = fit_cold(problem, responses[index], self.penalised)
            has_no_peak = cold.failure[0] and fits.failure[index] and not self.penalised
            if has_no_peak and (tempered := problem.tempered()):
                cold = fit_cold(tempered, responses[index], self.penalised)
            fits[[index]] = _best(Fits.joined([fits[[index]], cold]))
        if not self.penalised:
            fits.unbounded[:] = find_causes(problem, responses, fits, self._if_finite)
            fits.unbounded[~np.isfinite(fits.loglik)] = 0
            fits.failure[fits.unbounded > 0] = 0  # there is no maximum for it to have missed
        return fits

    @cached_property
    def _optimum_check(self) -> LocalOptimumCheck:
        return LocalOptimumCheck(self.problem, self.y, self.state)

    @cached_property
    def _if_finite(self) -> State | None:
        information = self.problem.condition(self.state, self.y, information=True).information
        return None if separated_rows(self.problem, information).any() else self.state
