"""The skewness of coefficients that rest on few events.

Normal draws would add half an event to the mean of every level of a factor, which a total over a thousand
levels cannot ignore, and would give a level with no events an absurd upper limit. So each such error is
mapped to the logarithm of a gamma variable, with the same curvature, that leaves the level's mean unbiased.
For a Poisson level that is its exact posterior. One with no events gets half of one, as by Jeffreys' prior.

With overdispersion the posterior itself has too high a mean. The effects are drawn given the posterior, or
they would make up the difference, and only then is that excess taken out.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.special import gammaincinv, ndtr

from bootcover.arrays import Floats, Matrix
from bootcover.errors import FitError
from bootcover.families import HURDLE
from bootcover.model.state import State
from bootcover.working.mode import PosteriorMode

_ETA_STEP = 0.01
_HALF_EVENT = 0.5
_LEAST_EMPTY_SD = 2.0  # in eta
_LEAST_SEPARATED_VARIANCE = 0.25  # along orthonormal columns: the data have hardly added to the ridge
_LARGEST_SCALE = 1e3  # of a log-gamma variable, which is then as good as normal
_ONE_SIDED = 0.9  # the share of a column's cubes that its sum keeps
_NO_CURVATURE = 1e-8  # far less than the ridge leaves a level with no events
_TINY = 1e-300
_KNOTS = np.linspace(-5, 5, 41)


@dataclass(frozen=True)
class Skewness:
    """Along each of the unit vectors in `directions`, the change to an error of so many `sds`."""

    directions: Matrix  # (coefficients, directions)
    sds: Floats
    normal_parts: Floats  # the sd that is taken out; the rest is what the effects make up for
    quantiles: Floats  # (knots, directions): what is put in its place
    excess: Floats  # of each coefficient's posterior mean, over the one that leaves the rows' means unbiased

    def __call__(self, errors: Floats) -> Floats:
        """From normal errors, as (draws, coefficients). The result has the `excess` in it."""
        scores = errors @ self.directions / self.sds
        place = np.interp(scores, _KNOTS, np.arange(len(_KNOTS)))
        knot = np.minimum(np.nan_to_num(place).astype(np.int64), len(_KNOTS) - 2)
        low, high = (np.take_along_axis(self.quantiles, knot + k, axis=0) for k in (0, 1))
        skewed = low + (place - knot) * (high - low)
        return errors + self.excess + (skewed - self.normal_parts * scores) @ self.directions.T


def find_skewness(mode: PosteriorMode, states: State, weights: Floats) -> Skewness | None:
    """For the levels of a large factor, and for any other direction in which the data are separated.

    It is found at the posterior's mean. With many levels the mode's variances are well below that.
    """
    problem = mode.problem
    if not mode.n_betas or problem.family.link == "identity":
        return None
    is_separated = mode.typed.separated_rows.any()
    if not problem.n_levels and not is_separated:
        return None
    used = weights > 0
    point, beta = (weights[None, used] @ each[used] for each in (states.point, states.beta))
    state = State(point, beta, mode.state.sigma, mode.state.modes)
    state = replace(state, modes=problem.condition(state, mode.y).modes)
    if problem.n_levels:
        covariance = mode.sparse_information(state).inverse()[0]
    else:
        covariance = np.linalg.inv(mode.information(state)[0])
    if not np.isfinite(covariance).all():
        raise FitError("Its likelihood is not finite.")
    identity = sparse.eye_array(len(covariance), format="csc")
    directions, variances = identity[:, : problem.n_levels], covariance.diagonal()[: problem.n_levels]
    if is_separated:
        is_empty = _Directions(mode, state, directions, variances).is_empty
        rest = np.setdiff1d(np.arange(len(covariance)), np.flatnonzero(is_empty))
        values, vectors = eigh(
            covariance[np.ix_(rest, rest)], subset_by_value=(_LEAST_SEPARATED_VARIANCE, np.inf)
        )
        others = identity[:, rest] @ sparse.csc_array(vectors)
        kept = _Directions(mode, state, others, values).is_empty
        directions = sparse.hstack([directions, others[:, kept]])
        variances = np.append(variances, values[kept])
    return _Directions(mode, state, directions, variances).skewness()


class _Directions:
    """The likelihood along some directions, with the effects held, per unit of the furthest row's eta."""

    def __init__(self, mode: PosteriorMode, state: State, directions: Matrix, variances: Floats) -> None:
        family, rows = mode.problem.family, mode.design.rows
        x = sparse.csc_array(mode.problem.fixed_columns(rows) @ directions) / family.eta_unit
        self._directions, self._sizes = directions, abs(x).max(axis=0).toarray().ravel()
        self._sds = np.sqrt(variances) * self._sizes
        x = x @ sparse.diags_array(1 / self._sizes)
        cubes = x.power(3)
        self._is_one_sided = np.abs(cubes.sum(axis=0)) > _ONE_SIDED * abs(cubes).sum(axis=0)

        eta = mode.fitter.simulator.placement.predictor(state, state.modes)
        eta = eta + _ETA_STEP * family.eta_unit * np.array([[-1], [1]])
        _, slopes, noise = family.working_moments(eta, rows.trials, mode.problem.extras(state, rows))
        weights = (slopes * family.eta_unit) ** 2 / np.maximum(noise, _TINY)
        weight = weights.mean(axis=0)
        if family.zeros == HURDLE:  # whose zeros say nothing about eta
            weight *= (mode.y > 0) / np.mean(mode.y > 0)
        self._curvature = weight @ x.power(2) + _TINY
        self.is_empty = family.has_zeros & (self._curvature < _HALF_EVENT) & (self._sds > _LEAST_EMPTY_SD)
        # The scale is the move in eta that multiplies the mean's slope by e; with no events, the weight.
        of_slope, of_weight = (
            weight * np.diff(np.log(np.abs(each) + _TINY), axis=0)[0] / (2 * _ETA_STEP) @ cubes
            for each in (slopes, weights)
        )
        self._imbalance = np.where(self.is_empty, 0, of_slope - of_weight)  # zero under a canonical link
        rate = np.where(self.is_empty, of_weight, of_slope) / self._curvature
        self._scale = np.copysign(1 / np.maximum(np.abs(rate), 1 / _LARGEST_SCALE), rate)

    def skewness(self) -> Skewness:
        is_empty, scale = self.is_empty, self._scale
        curvature = np.where(is_empty, self._curvature, np.maximum(self._curvature, self._sds**-2))
        shape = curvature * scale**2
        drawn_shape = np.maximum(shape, _HALF_EVENT)
        gammas = gammaincinv(drawn_shape, ndtr(_KNOTS[:, None] * np.sign(scale)))
        quantiles = scale * np.log(gammas / np.where(is_empty, shape, drawn_shape))
        # Nothing bounds a slope within a level that has no events, or such a level under a hurdle.
        is_free = is_empty & (~self._is_one_sided | (curvature < _NO_CURVATURE))
        quantiles[:, is_free] = _KNOTS[:, None] / np.sqrt(_HALF_EVENT)
        normal_parts = np.where(is_empty, self._sds, curvature**-0.5)
        excess = self._directions @ (self._imbalance / np.maximum(curvature, 1) ** 2 / self._sizes)
        sds, normal_parts, quantiles = (each / self._sizes for each in (self._sds, normal_parts, quantiles))
        return Skewness(self._directions, sds, normal_parts, quantiles, excess)
