"""`quadrature="auto"`: how far a finer likelihood would move a fit, in standard errors.

That is the length of Newton's step on the difference of the two likelihoods, so no parameter moves further.
The step is taken in a few directions, which hold nearly all of it: see `_directions`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.model.likelihood.curvature import positive_inverse
from bootcover.model.likelihood.hessians import call_apart
from bootcover.model.likelihood.problem import Problem
from bootcover.model.points.state import State
from bootcover.model.points.terms import fewest_points

_POINTS = (7, 11, 15, 21, 31, 45, 67, 99)
SECOND_TRY = 31  # points, for a fit that fails with the fewest
# A bias of this many standard errors takes half a point from a 95% interval's coverage.
LARGEST_SHIFT = 0.2
_POINTS_SHIFT, _REACH = 0.05, 2.0
# The Laplace approximation is exact at an sd of zero, but an interval reaches beyond its estimate.
_LEAST_SD = 0.3
_STEP = 0.01


def points_to_try(problem: Problem) -> tuple[int, ...]:
    fewest = fewest_points(problem.family, (*problem.rows.terms, *problem.beside))
    return tuple(count for count in _POINTS if count >= fewest)


def _laplace_shifts(problem: Problem, y: Floats, state: State) -> Floats:
    """For each row of `y` and its fit by the Laplace approximation, from the leading term of its error."""
    directions, points = _probes(problem, state)
    found = call_apart(problem.laplace_errors, points, y, problem.modes_near(state, points[:, 0]))
    errors, gradients = found[0].reshape(len(y), -1), found[1].reshape(points.shape)
    slopes = (errors[:, 1:] - errors[:, :1]) / _STEP
    return _lengths(slopes, _covariances(directions, points, gradients))


def _shifts(problem_with: Callable[[int], Problem], problem: Problem, y: Floats, state: State) -> Floats:
    """For each fit, to a finer rule's. The leading term of Laplace's error is cheaper, but knows only eta."""
    if problem.quadrature == 1 and not problem.rows.has_zero_terms:
        return _laplace_shifts(problem, y, state)
    directions, points = _probes(problem, state)
    finer = problem_with(max(2 * problem.quadrature + 1, points_to_try(problem)[0]))
    own = call_apart(problem.sketch, points, y, state.modes)[1].reshape(points.shape)
    covariances, at, own = _covariances(directions, points, own), points[:, :1], own[:, :1]
    if problem.quadrature == 1:  # which can pull the zeros' sd so far down that it has no error there
        at = np.hstack([at, _with_larger_sds(problem, at[:, 0], directions, covariances)[:, None]])
        own = call_apart(problem.sketch, at, y, state.modes)[1].reshape(at.shape)
    changes = call_apart(finer.sketch, at, y, state.modes)[1].reshape(at.shape) - own
    slopes = np.einsum("rdp,rkp->krd", directions, changes)
    return np.max([_lengths(each, covariances) for each in slopes], axis=0)


def remaining_shift(problem: Problem, y: Floats, state: State) -> float:
    """For one fit, however it was made. It is NaN where the finer rule has no value."""
    if not problem.takes_quadrature:
        return 0.0
    return float(_shifts(partial(problem.with_quadrature, beside=problem.beside), problem, y[None], state)[0])


def points_needed(problem_with: Callable[[int], Problem], fitted: int, y: Floats, state: State) -> Ints:
    """For each fit with this many points: the fewest, from there on, that agree with the next two rules.

    They must agree at the larger sds that intervals and replicates will reach. Laplace's has a cheaper test.
    """
    problem = problem_with(fitted)
    if fitted == 1:
        return np.where(
            _shifts(problem_with, problem, y, state) < LARGEST_SHIFT, 1, points_to_try(problem)[0]
        )
    directions, points = _probes(problem, state)
    gradients = call_apart(problem.sketch, points, y, state.modes)[1].reshape(points.shape)
    covariances = _covariances(directions, points, gradients)
    far = _with_larger_sds(problem, points[:, 0], directions, covariances)[:, None]
    counts, undecided = _POINTS[_POINTS.index(fitted) :], np.arange(len(y))
    slopes, needed = np.zeros((len(counts), *directions.shape[:2])), np.full(len(y), _POINTS[-1])
    for k, count in enumerate(counts):
        own = call_apart(problem_with(count).sketch, far[undecided], y[undecided], state.modes[undecided])[1]
        slopes[k, undecided] = np.einsum("rdp,rp->rd", directions[undecided], own)
        if k >= 2:
            shifts = np.max([_lengths(slopes[j] - slopes[k - 2], covariances) for j in (k - 1, k)], axis=0)
            is_enough = shifts[undecided] < _POINTS_SHIFT
            needed[undecided[is_enough]] = counts[k - 2]
            if not len(undecided := undecided[~is_enough]):
                break
    return needed


def _with_larger_sds(problem: Problem, points: Floats, directions: Floats, covariances: Floats) -> Floats:
    """The likeliest points at which the random terms' total variance is `_REACH` standard errors larger."""
    factors = problem.index.factors
    growth = np.einsum("rdp,rp->rd", directions[:, :, factors], points[:, factors])
    steps = np.einsum("rde,re,rdp->rp", covariances, growth, directions)
    return points + _REACH * np.nan_to_num(steps / _lengths(growth, covariances)[:, None])


def _probes(problem: Problem, state: State) -> tuple[Floats, Floats]:
    """The directions, and for each fit its point and then a short step along each."""
    point, diagonal = state.point.copy(), problem.index.diagonal
    point[:, diagonal] = np.copysign(np.maximum(np.abs(point[:, diagonal]), _LEAST_SD), point[:, diagonal])
    directions = _directions(problem, point)
    return directions, np.concatenate([point[:, None], point[:, None] + _STEP * directions], axis=1)


def _directions(problem: Problem, points: Floats) -> Floats:
    """The intercept, the scale of the other coefficients, and each other parameter: (fits, these, size)."""
    size, own = problem.index.size, problem.index.coefficients
    directions = np.tile(np.eye(2 + size - own.stop, size, own.stop - 2), (len(points), 1, 1))
    constant, beta = problem.layout.constant, points[:, own]
    length = (constant**2).sum()
    rest = beta - (beta * constant).sum(axis=1, keepdims=True) / max(length, 1e-12) * constant
    directions[:, :2] = 0
    directions[:, 0, own] = constant
    directions[:, 1, own] = rest / np.sqrt((rest**2).sum(axis=1, keepdims=True) + 1e-12)
    return directions


def _covariances(directions: Floats, points: Floats, gradients: Floats) -> Floats:
    hessians = directions @ (gradients[:, 1:] - gradients[:, :1]).mT / _STEP
    places = np.einsum("rdp,rp->rd", directions, points[:, 0])
    return positive_inverse((hessians + hessians.mT) / 2, places, 1.0)


def _lengths(slopes: Floats, covariances: Floats) -> Floats:
    return np.sqrt(np.einsum("rd,rde,re->r", slopes, covariances, slopes))
