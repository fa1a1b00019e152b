"""Which warm refits may be on a lower peak than a fresh fit would find.

A refit is in doubt if a quite different account of its data is nearly as likely. Trying one costs a single
evaluation, where a fresh fit costs hundreds.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.problem import Fits, Problem
from bootcover.model.state import State

# In log-likelihood. The other account is not at its own best, so these are generous.
_SERIAL_MARGIN, _NOISE_MARGIN, _RUGGED_MARGIN = 8.0, 3.0, 15.0
_HOPELESS = 75.0  # an account that the parent's data put this far down is not tried on its replicates
# With successes in small clusters, the Laplace approximation has many peaks at about this sd and beyond.
_RUGGED_SD = 6.0
_FEW_CLUSTERS = 60  # among more, no few wide ones can make a peak of their own

Account = tuple[Floats, Any]  # a point for each refit, and by how much the refit must beat it


class LocalOptimumCheck:
    """Of the refits from one parent, which is the fit of `y`."""

    def __init__(self, problem: Problem, y: Floats, parent: State) -> None:
        self._problem, self._kinds = problem, [_serial_accounts, _noise_accounts]
        self._is_uneven = any(0 < len(spreads) <= _FEW_CLUSTERS for spreads in problem.spreads)
        self._can_be_rugged = problem.family.has_trials and problem.layout.n_slots > 1
        if self._can_be_rugged:
            ((points, _),) = _rugged_accounts(problem, parent.point)
            own, other = problem.evaluate(np.vstack([parent.point, points]), y)[0].loglik
            self._kinds += [_rugged_accounts] * bool(own - other < _HOPELESS)

    def doubts(self, fits: Fits, responses: Floats) -> Any:
        problem, state = self._problem, fits.state
        doubted = (fits.failure > 0) | self._is_uneven
        if self._can_be_rugged:
            doubted |= np.abs(state.point[:, problem.coordinates.thetas]).max(axis=1) > _RUGGED_SD
        for accounts in self._kinds:
            for points, margin in accounts(problem, state.point):
                if len(tried := np.flatnonzero(~doubted & (margin > -np.inf))):
                    other = problem.evaluate(points[tried], responses[tried], near=state.modes[tried])[0]
                    doubted[tried] = other.loglik > (fits.loglik - margin)[tried]
        return doubted


def _serial_accounts(problem: Problem, points: Floats) -> Iterator[Account]:
    """An AR(1) term's variance goes, or loses its correlation, or moves in part to a lasting effect."""
    c, rows = problem.coordinates, problem.rows
    for term in np.flatnonzero(c.is_serial).tolist():
        theta, without = c.term_thetas[term], points.copy()
        without[:, theta] = 0
        yield without, _SERIAL_MARGIN
        lasting = [
            c.term_thetas[other]
            for other in np.flatnonzero(~c.is_serial).tolist()
            if np.array_equal(rows.terms[other].cluster, rows.terms[term].cluster)
        ][:1]
        for share in (0, 0.4, 0.8) if lasting else (0,):
            moved = points.copy()
            moved[:, lasting] = np.hypot(points[:, lasting], np.sqrt(share) * points[:, [theta]])
            moved[:, theta], moved[:, c.term_angle[term]] = np.sqrt(1 - share) * points[:, theta], np.pi / 2
            yield moved, _SERIAL_MARGIN


def _noise_accounts(problem: Problem, points: Floats) -> Iterator[Account]:
    ratio = problem.noise_ratio
    if not ratio.exists:
        return
    if problem.is_profiled:  # one peak, but with no noise left the likelihood is too flat to lead back to it
        yield ratio.moved_to(points, 100), np.where(ratio.of(points) > 100, 0, -np.inf)
    else:  # the noise and its rival differ in shape, and often either is better than a mixture
        yield ratio.moved_to(points, np.where(ratio.of(points) > 10, 1, 100)), _NOISE_MARGIN


def _rugged_accounts(problem: Problem, points: Floats) -> Iterator[Account]:
    """Every sd is large, and the coefficients grow so as to keep the average chances."""
    c, large, logistic_variance = problem.coordinates, points.copy(), np.pi**2 / 3
    large[:, c.thetas] = 0
    large[:, c.diagonal] = _RUGGED_SD
    before, after = (logistic_variance + (each[:, c.thetas] ** 2).sum(axis=1) for each in (points, large))
    large[:, c.betas] *= np.sqrt(after / before)[:, None]
    yield large, _RUGGED_MARGIN
