"""The starts of a search that knows nothing of the answer. Between them they must reach the highest peak."""

from typing import NamedTuple

import numpy as np

from bootcover.arrays import Floats
from bootcover.kernels.lanes import WIDTH
from bootcover.model.curvature import positive_inverse
from bootcover.model.problem import Problem
from bootcover.model.starts import set_starts
from bootcover.model.state import State

# A fresh fit has eight lanes to itself, so it tries eight starts. Later terms take these in another order.
_SDS = np.array([0.7, 0.3, 1.5, 0.1, 1.0, 0.2, 2.0, 0.5])
_CORRELATIONS = np.array([0, 0, 0, 0, 0.9, -0.9, -0.6, 0.9])
# An AR(1) likelihood often has a peak at each sign of rho and another at zero sd, so it gets more.
_RHOS = np.array(
    [[0.5, 0.8, 0.2, 0.9, -0.4, 0.0, 0.95, 0.6], [-0.7, -0.95, -0.2, 0.995, -0.85, -0.995, 0.7, -0.5]]
).ravel()
# Where the noise has a rival, there may be a peak with no noise. These starts are near it.
_QUIET_STARTS, _QUIET_RATIO = np.array([2, 7, 10]), 50.0


class Starts(NamedTuple):
    points: Floats
    inverse_hessians: Floats  # guesses
    modes: Floats | None


def cold_starts(problem: Problem, y: Floats) -> Starts:
    """For one response."""
    m, c, effects = problem.layout, problem.coordinates, problem.effects
    steep = [_steep_roots(problem, term) for term in range(len(c.widths))]
    n_usual = len(_RHOS if c.is_serial.any() else _SDS)
    count = n_usual + WIDTH * any(map(len, steep))
    points, variances = np.zeros((2, count, m.n_parameters))
    variances[:] = 2 / m.n_observations
    for term, width in enumerate(c.widths):
        roots = _usual_roots(term, width, count)
        roots[n_usual : n_usual + len(steep[term])] = steep[term]
        points[:, c.term_thetas[term] : c.term_thetas[term + 1]] = roots.mT[:, *np.triu_indices(width)]
        if c.is_serial[term]:
            angle = c.term_angle[term]
            gaps = effects.gap[(effects.angle == angle) & (effects.gap > 0)]
            gap = np.median(gaps) if len(gaps) else 1
            rhos = _RHOS if gap == 1 else np.maximum(np.abs(_RHOS), 0.05) ** (1 / gap)
            points[:, angle] = np.resize(np.arccos(rhos), count)
            variances[:, angle] = 4 / len(effects.site_first[term]) / gap
    set_starts(problem, y, points, variances)
    if problem.noise_ratio.exists:
        quiet = _QUIET_STARTS[n_usual > _QUIET_STARTS]
        points[quiet[:, None], problem.noise_ratio.thetas] *= 0.1  # the noise has all their variance already
        points[quiet] = problem.noise_ratio.moved_to(points[quiet], _QUIET_RATIO)
    for term, width in enumerate(c.widths):
        own = slice(c.term_thetas[term], c.term_thetas[term + 1])
        squares = (points[:, own] ** 2).sum(axis=1, keepdims=True) / width
        variances[:, own] = squares / len(effects.site_first[term]) + 1 / m.n_observations
    inverse_hessians = variances[:, :, None] * np.eye(m.n_parameters)
    if not (p := m.first_theta):
        return Starts(points, inverse_hessians, None)
    found = problem.condition(
        State(points, points[:, :p], np.ones((1, 1)), np.empty((1, 0))), y, information=True
    )
    inverse_hessians[:, :p, :p] = positive_inverse(
        found.information + 0.05 * np.eye(p), np.zeros((count, p)), 0.05
    )
    return Starts(points, inverse_hessians, np.nan_to_num(found.modes))


def _usual_roots(term: int, width: int, count: int) -> Floats:
    """Blocks of Lambda, as (count, width, width)."""
    sds = np.resize(np.concatenate([_SDS[:3], np.roll(_SDS[3:], term)]), count)
    correlations = np.resize(_CORRELATIONS, (count, 1))
    roots = np.sqrt(1 - correlations**2)[:, :, None] * np.eye(width)
    roots[:, :, 0] = correlations
    roots[:, 0, 0] = 1
    return sds[:, None, None] * roots


def _steep_roots(problem: Problem, term: int) -> Floats:
    """Blocks of Lambda that suit the clusters in which a covariate varies least, if they are uneven.

    The orthonormal columns take their scale from the widest clusters, but the others can make a peak too.
    """
    width = problem.coordinates.widths[term]
    spreads = problem.spreads[term]
    if not len(spreads):
        return spreads
    reach, identity = np.linalg.eigvalsh(spreads[len(spreads) // 4])[0] ** -0.5, np.eye(width)
    quarter, half = (
        np.linalg.cholesky(np.linalg.inv(spreads[: 1 + len(spreads) // part].mean(axis=0))) for part in (4, 2)
    )
    roots = [0.3 * quarter, quarter, 3 * quarter, 0.3 * half, half, 3 * half]
    # In a binary model, huge sds in every direction make a peak of the Laplace approximation's own error.
    sizes = (0.03, 0.01) if problem.family.has_trials else (reach**0.5, reach)
    return np.array([*roots, *(size * identity for size in sizes)])
