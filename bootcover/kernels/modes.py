"""The effects' conditional modes, by Newton's method."""

import math

from bootcover.kernels.cholesky import factorise, solve
from bootcover.kernels.chunks import (
    Chunk,
    add_curvature,
    add_to_effects,
    add_to_rows,
    copy,
    fill,
    set_fixed_part,
    set_loadings,
)
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.families import GAMMA, GAUSSIAN, NEGATIVE_BINOMIAL, density_terms
from bootcover.kernels.lanes import Lanes, Mask, any_lane, at_least, at_most, splat, where
from bootcover.kernels.layout import Layout, Work
from bootcover.kernels.prior import set_decay, start_from_prior
from bootcover.kernels.special import exp, log

_MAX_STEPS = 200
# Newton's error is the square of its last step, and the objective corrects for what remains.
_SETTLED_SHIFT = 0.02
_SETTLED_GAIN = 1e-6
# The negative binomial's parameter is shape^-1/2, so that the Poisson limit is a boundary at zero.
MAX_SHAPE = 1e12


@kernel
def set_parameters(m: Layout, w: Work) -> None:
    """Derive from the point what every chunk needs."""
    copy(w.beta, w.point, 0, m.first_theta)
    set_decay(m, w)
    if m.family == GAMMA:
        w.shape[0] = exp(w.point[m.first_shape])
    elif m.family == NEGATIVE_BINOMIAL:
        w.shape[0] = 1.0 / (w.point[m.first_shape] * w.point[m.first_shape] + 1.0 / MAX_SHAPE)
    elif m.family == GAUSSIAN:  # always one chunk
        for i in range(m.n_rows):
            w.precision[i] = 1.0  # the known precisions are folded into the rows
            for j in range(m.first_shape - m.first_dispersion):
                w.precision[i] *= exp(-2.0 * m.dispersion[i, j] * w.point[m.first_dispersion + j])


@inlined
def row_terms(m: Layout, w: Work, row: int, eta: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    trials = w.precision[row] if m.family == GAUSSIAN else splat(m.trials[row])
    return density_terms(m.family, w.y[row], trials, eta, w.shape[0])


@kernel
def set_derivatives(m: Layout, w: Work, c: Chunk, complete: bool) -> Lanes:
    """Each row's score and weight at eta; if `complete`, also its skew, and their log-likelihood."""
    total = splat(0.0)
    if complete:
        for i in range(c.n_rows):
            value, w.score[i], w.weight[i], w.skew[i] = row_terms(m, w, c.first_row + i, w.eta[i])
            total += value
    else:
        for i in range(c.n_rows):
            _, w.score[i], w.weight[i], _ = row_terms(m, w, c.first_row + i, w.eta[i])
    return total


@inlined
def linearise(m: Layout, w: Work, c: Chunk, complete: bool) -> Lanes:
    """Factor H and find the imbalance A' score - Q u at the current effects."""
    total = set_derivatives(m, w, c, complete)
    start_from_prior(m, w, c)
    add_to_effects(m, w, c, w.imbalance, w.score)
    add_curvature(m, w, c)
    factorise(m, w, c)
    return total


@inlined
def _newton_step(m: Layout, w: Work, c: Chunk) -> Mask:
    """Move towards the mode, and say which lanes are still on their way."""
    copy(w.step, w.imbalance, c.first_effect, c.end_effect)
    solve(m, w, c, w.step)
    fill(w.shift, 0, c.n_rows, 0.0)
    add_to_rows(m, w, c, w.shift, w.step)
    largest = splat(0.0)
    if m.family != GAUSSIAN:  # whose first step is exact
        for i in range(c.n_rows):
            largest = at_least(largest, abs(w.shift[i]))
    # A weight grows by at most exp(shift), so a step cut to about log(1 + shift) is sure to go uphill.
    fraction = splat(1.0)
    if any_lane(largest > 1.0):
        fraction = at_most((log(1.0 + largest) + 0.31) / largest, 1.0)
    gain = splat(0.0)
    for j in range(c.first_effect, c.end_effect):
        gain += w.step[j] * w.imbalance[j]
        w.modes[j] += fraction * w.step[j]
    for i in range(c.n_rows):
        w.eta[i] += fraction * w.shift[i]
    return (largest > _SETTLED_SHIFT) | (gain * largest * largest > _SETTLED_GAIN)


@kernel
def find_modes(m: Layout, w: Work, c: Chunk, moving: Mask) -> Lanes:
    """Leave the chunk linearised at its modes, and return its rows' log-likelihood (NaN on failure).

    With no lane `moving`, the work's modes are taken as found.
    """
    set_loadings(m, w, c)
    set_fixed_part(m, w, c)
    add_to_rows(m, w, c, w.eta, w.modes)
    steps = 0
    while True:
        finished = steps == _MAX_STEPS or not any_lane(moving)
        total = linearise(m, w, c, finished)
        if finished:
            return where(moving, math.nan, total)
        moving = _newton_step(m, w, c)
        steps += 1
