"""Where the optimiser starts: cold for a new response, warm for a replicate of a fitted one."""

from functools import cached_property

import numpy as np

from bootcover.design.arrays import Floats
from bootcover.model.coordinates import State
from bootcover.model.problem import Fits, Problem

# A fresh fit has eight lanes to itself, so it tries eight starts. Later terms take these in another order.
_START_SDS = np.array([0.7, 0.3, 1.5, 0.1, 1.0, 0.2, 2.0, 0.5])
_START_RHOS = np.array([0.5, 0.8, 0.2, 0.9, -0.4, 0.0, 0.95, 0.6])


def _cold_starts(problem: Problem, y: Floats) -> tuple[Floats, Floats]:
    """Eight points, and a guess at the inverse Hessian for each."""
    m, c, effects = problem.layout, problem.coordinates, problem.effects
    starts, variances = np.zeros((2, len(_START_SDS), m.n_parameters))
    starts[:, : m.first_theta] = (problem.centres(y) * m.constant)[:, : m.first_theta]
    variances[:] = 2 / m.n_observations
    for term, width in enumerate(c.widths):
        sds = np.concatenate([_START_SDS[:3], np.roll(_START_SDS[3:], term)])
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
    if problem.family.name == "gamma":
        starts[:, -1] = np.log(1 + 1 / np.var(np.log(y) - problem.rows.offset))
    elif problem.family.name == "negative_binomial":
        starts[:, -1] = np.sqrt(_START_SDS[::-1])
    inverse_hessians = variances[:, :, None] * np.eye(m.n_parameters)
    if p := m.first_theta:
        state = State(starts, starts[:, :p], np.ones((1, 1)), np.empty((1, 0)))
        information = problem.condition(state, y, information=True).information
        inverse_hessians[:, :p, :p] = np.linalg.inv(np.nan_to_num(information) + 0.05 * np.eye(p))
    return starts, inverse_hessians


def fit_cold(problem: Problem, y: Floats, penalised: bool) -> Fits:
    """The best of several starts, for one response."""
    y = np.atleast_2d(y)
    fits = problem.maximise(y, *_cold_starts(problem, y), penalised)
    loglik = np.where(fits.failure == 0, fits.loglik, -np.inf)
    # Among equal optima, prefer the one that was snapped to the boundary.
    return fits[[int(np.argmax(loglik + 1e-7 * (fits.state.point == 0).sum(axis=1)))]]


def positive_inverse(hessians: Floats, points: Floats, floor: float) -> Floats:
    """Inverses, after turning negative curvature round and raising what is flatter than `floor`."""
    scale = 1 + np.abs(points)
    outer = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.nan_to_num(hessians * outer))
    return (vectors / np.maximum(np.abs(values), floor)[:, None, :]) @ vectors.transpose(0, 2, 1) * outer


class Estimate:
    """A fit of one response, which knows how to refit its replicates."""

    def __init__(self, problem: Problem, y: Floats, state: State, penalised: bool) -> None:
        self.problem, self.y, self.state, self.penalised = problem, y, state, penalised

    @cached_property
    def hessian(self) -> Floats:
        return self.problem.hessians(self.state, self.y, self.penalised)

    @cached_property
    def _warm_start(self) -> tuple[Floats, Floats]:
        """The estimate and its inverse Hessian, moved off any boundary, where the gradient says nothing."""
        point = self.state.point
        inverse = positive_inverse(self.hessian, point, 0.1)
        clearance = (
            np.minimum(0.7 * np.sqrt(np.diag(inverse[0])), 0.3) * self.problem.coordinates.has_boundary
        )
        if np.any(np.abs(point) < clearance):
            point = np.copysign(np.maximum(np.abs(point), clearance), point)
            moved = self.problem.evaluate(point, self.y, self.penalised)[0].state
            inverse = positive_inverse(self.problem.hessians(moved, self.y, self.penalised), point, 1.0)
        return point, inverse

    def refit(self, responses: Floats) -> Fits:
        """Fit each row of `responses` from this estimate; one that fails is tried again from cold."""
        fits = self.problem.maximise(responses, *self._warm_start, self.penalised)
        for index in np.flatnonzero(fits.failure):
            retry = fit_cold(self.problem, responses[index], self.penalised)
            fits.loglik[index], fits.failure[index] = retry.loglik[0], retry.failure[0]
            for name, values in vars(fits.state).items():
                values[index] = getattr(retry.state, name)[0]
        return fits
