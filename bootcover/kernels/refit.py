"""Entry points that fit or evaluate a table of replicates, eight at a time."""

import math

import numpy as np

from bootcover.kernels.chunks import copy
from bootcover.kernels.compiler import entry_point, inlined, kernel
from bootcover.kernels.families import response_normaliser
from bootcover.kernels.lanes import (
    WIDTH,
    Lanes,
    Mask,
    any_lane,
    at_least,
    at_most,
    no_lane,
    read_lanes,
    splat,
    sqrt,
    where,
    write_lanes,
)
from bootcover.kernels.layout import Layout, Penalty, Work
from bootcover.kernels.objective import evaluate
from bootcover.kernels.optimiser import CONVERGED, minimise
from bootcover.kernels.structs import Table
from bootcover.kernels.transfer import load, load_response, store

# The columns of a table of outcomes.
VALUE, STATUS, VARIANCE, EVALUATIONS = range(4)

_NEAR_ZERO = 0.1  # standard errors
_SNAP_LOSS = 1e-7


@kernel
def _normaliser(m: Layout, w: Work) -> Lanes:
    total = splat(0.0)
    if not m.is_profiled:
        for i in range(m.n_rows):
            total += response_normaliser(m, w, i) * (w.row_count[i] if m.n_resampled else splat(1.0))
    return total


@inlined
def _is_near_zero(m: Layout, w: Work, j: int, prior_variance: Lanes) -> Mask:
    variance = at_least(w.inverse_hessian[j - m.n_levels, j - m.n_levels], prior_variance)
    return w.best[j] * w.best[j] < _NEAR_ZERO * _NEAR_ZERO * variance


@inlined
def _step_off_boundary(m: Layout, w: Work, inverse_hessians: Table, first: int) -> Mask:
    """Zero is a stationary point whether or not it is a minimum, so restart whatever ended near it."""
    suspect = no_lane()
    copy(w.first_optimum, w.best, 0, m.n_parameters)
    for j in range(m.n_parameters):
        if m.has_boundary[j]:
            variance = read_lanes(
                inverse_hessians, first, (j - m.n_levels) * (m.n_parameters - m.n_levels + 1)
            )
            near = _is_near_zero(m, w, j, variance)
            w.best[j] = where(near, at_most(sqrt(variance), 1.0), w.best[j])
            suspect |= near
    return suspect


@inlined
def _snap_to_boundary(m: Layout, w: Work, penalty: Penalty, value: Lanes, suspect: Mask) -> Lanes:
    """Set to exactly zero what is as good there, and leave the work evaluated at the result."""
    copy(w.point, w.best, 0, m.n_parameters)
    for j in range(m.first_theta, m.n_parameters):
        tiny = suspect & (abs(w.best[j]) < 0.02)
        if (m.has_boundary[j] or j < m.first_angle) and any_lane(tiny):
            w.point[j] = where(tiny, 0.0, w.best[j])
            w.point[j] = where(evaluate(m, w, penalty) <= value + _SNAP_LOSS, w.point[j], w.best[j])
    return evaluate(m, w, penalty)


@entry_point
def fit_replicates(
    m: Layout,
    w: Work,
    penalty: Penalty,
    race: bool,
    y: Table,
    centres: Table,
    starts: Table,
    start_modes: Table,
    inverse_hessians: Table,
    points: Table,
    betas: Table,
    modes: Table,
    outcomes: Table,
) -> None:
    """Minimise the objective for each replicate, and fill the last four tables."""
    for first in range(0, len(points), WIDTH):
        load_response(m, w, y, first)
        load(w.centre, centres, first)
        load(w.best, starts, first)
        load(w.inverse_hessian[0], inverse_hessians, first)
        load(w.modes, start_modes, first)
        value, status, evaluations = minimise(m, w, penalty, race)
        suspect = no_lane()
        if penalty.barrier == 0.0:
            suspect = _step_off_boundary(m, w, inverse_hessians, first)
        if any_lane(suspect):
            load(w.inverse_hessian[0], inverse_hessians, first)
            second, second_status, more = minimise(m, w, penalty, np.False_)  # a literal would compile anew
            better = suspect & (second_status <= CONVERGED) & ((second < value) | (status > CONVERGED))
            for j in range(m.n_parameters):
                w.best[j] = where(better, w.best[j], w.first_optimum[j])
            value = _snap_to_boundary(m, w, penalty, where(better, second, value), suspect)
            status = where(better, CONVERGED, status)
            evaluations += more
        store(points, first, w.point)
        store(betas, first, w.beta)
        store(modes, first, w.modes)
        write_lanes(outcomes, first, VALUE, where(value < math.inf, value - _normaliser(m, w), value))
        write_lanes(outcomes, first, STATUS, status)
        write_lanes(outcomes, first, VARIANCE, w.variance[0])
        write_lanes(outcomes, first, EVALUATIONS, splat(evaluations))


@entry_point
def evaluate_replicates(
    m: Layout,
    w: Work,
    penalty: Penalty,
    y: Table,
    centres: Table,
    points: Table,
    start_modes: Table,
    gradients: Table,
    betas: Table,
    modes: Table,
    outcomes: Table,
) -> None:
    """The objective and its gradient at each point."""
    for first in range(0, len(gradients), WIDTH):
        load_response(m, w, y, first)
        load(w.centre, centres, first)
        load(w.point, points, first)
        load(w.modes, start_modes, first)
        value = evaluate(m, w, penalty)
        store(gradients, first, w.gradient)
        store(modes, first, w.modes)
        store(betas, first, w.beta)
        write_lanes(outcomes, first, VALUE, value - _normaliser(m, w))
        write_lanes(outcomes, first, VARIANCE, w.variance[0])
