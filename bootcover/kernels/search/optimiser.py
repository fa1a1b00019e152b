"""BFGS with backtracking. Each lane takes its own steps; one that has finished waits for the rest."""

import math

from bootcover.kernels.data.chunks import copy, fill
from bootcover.kernels.data.layout import Layout, Penalty, Work
from bootcover.kernels.data.lumps import Lumps
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import (
    Lanes,
    Mask,
    any_lane,
    at_least,
    at_most,
    every_lane,
    splat,
    where,
)
from bootcover.kernels.likelihood.objective import evaluate
from bootcover.kernels.likelihood.propagation.sweeps import EXACT
from bootcover.kernels.search.limited_memory import recall_direction, remember_step

# On g' H^-1 g: twice the log-likelihood still to gain, and the squared distance to go in standard errors.
TOLERANCE = 1e-8
# Rounding can hide the last of the descent, with huge counts or a correlation at its limit.
STALLED_TOLERANCE = 1e-5
# So can sweeps that never quite settle. A twentieth of a standard error is as near as the points are chosen.
_STALLED_IN_SWEEPS = 0.05**2
MAX_EVALUATIONS = 500
# Propagation's tolerance is this much of the squared distance to go, and it bounds the value's error too.
_ROUGHNESS, _ROUGHEST = 1e-4, 1e-2

CONVERGED, NOT_FINITE, STALLED, OUT_OF_STEPS = 0.0, 1.0, 2.0, 3.0


@inlined
def _set_gradient_change(m: Layout, w: Work, accepted: Mask, length: Lanes, slope: Lanes) -> Lanes:
    """With Powell's damping where the curvature along the step, which is returned, is small or negative."""
    n, curvature, expected = m.n_parameters, splat(0.0), -length * slope
    for j in range(n):
        curvature += w.direction[j] * (w.gradient[j] - w.best_gradient[j])
    trust = where(curvature < 0.2 * expected, 0.8 * expected / (expected - curvature), 1.0)
    curvature = at_least(curvature, 0.2 * expected)
    accepted &= curvature > 0.0
    for j in range(n):
        observed = w.gradient[j] - w.best_gradient[j]
        w.gradient_change[j] = where(
            accepted, trust * observed - (1.0 - trust) * length * w.best_gradient[j], 0.0
        )
    return curvature


@inlined
def _update_inverse_hessian(m: Layout, w: Work, accepted: Mask, length: Lanes, curvature: Lanes) -> None:
    n = m.n_parameters
    scale, quadratic_form = where(accepted & (curvature > 0.0), 1.0 / curvature, 0.0), splat(0.0)
    for j in range(n):
        total = splat(0.0)
        for k in range(n):
            total += w.inverse_hessian[j, k] * w.gradient_change[k]
        w.correction[j] = total
        quadratic_form += total * w.gradient_change[j]
    for j in range(n):
        w.correction[j] = scale * (0.5 * (length + quadratic_form * scale) * w.direction[j] - w.correction[j])
    for j in range(n):
        for k in range(n):
            w.inverse_hessian[j, k] += w.direction[j] * w.correction[k] + w.correction[j] * w.direction[k]


@inlined
def _set_direction(m: Layout, w: Work, evaluations: int) -> tuple[Lanes, Lanes]:
    """The quasi-Newton direction. Returns the slope along it, and the longest step to try."""
    slope, relative_step = splat(0.0), splat(1.0)
    if m.n_levels:
        recall_direction(m, w, evaluations)
    else:
        for j in range(m.n_parameters):
            total = splat(0.0)
            for k in range(m.n_parameters):
                total -= w.inverse_hessian[j, k] * w.best_gradient[k]
            w.direction[j] = total
    for j in range(m.n_parameters):
        slope += w.direction[j] * w.best_gradient[j]
        relative_step = at_least(relative_step, abs(w.direction[j]) / (1.0 + abs(w.best[j])))
    return slope, 1.0 / relative_step


@kernel
def minimise(m: Layout, w: Work, s: Lumps | None, penalty: Penalty, race: bool) -> tuple[Lanes, Lanes, int]:
    """Descend from `w.best` with `w.inverse_hessian`. Returns the value, the status and the evaluations.

    A `race` ends as soon as one lane has converged.
    """
    n = m.n_parameters
    value, slope, length = splat(math.inf), splat(0.0), splat(0.0)
    status, active, roughness = splat(OUT_OF_STEPS), every_lane(), splat(0.0)
    fill(w.direction, 0, n, 0.0)
    fill(w.best_gradient, 0, n, 0.0)
    copy(w.point, w.best, 0, n)
    evaluations = 0
    while any_lane(active) and evaluations < MAX_EVALUATIONS + 5 * (n - m.n_levels) + m.n_levels // 2:
        rounding = 1e-11 + 4e-15 * abs(value)
        if s is not None:
            needed = at_least(at_most(_ROUGHNESS * abs(slope), _ROUGHEST), EXACT)
            s.tolerance[0] = needed if evaluations else splat(_ROUGHEST)
            rounding += roughness + s.tolerance[0]
        trial = evaluate(m, w, s, penalty)
        evaluations += 1
        accepted = active & (trial < math.inf) & (trial <= value + 1e-4 * length * slope + rounding)
        curvature = _set_gradient_change(m, w, accepted, length, slope)
        if m.n_levels:
            remember_step(m, w, penalty.ridge, accepted, length, evaluations - 1)
        else:
            _update_inverse_hessian(m, w, accepted, length, curvature)
        parabola = -0.5 * slope * length / (trial - value - slope * length)
        shorter = length * at_most(at_least(parabola, 0.1), 0.5)
        value = where(accepted, trial, value)
        if s is not None:
            roughness = where(accepted, s.tolerance[0], roughness)
        for j in range(n):
            w.best[j] = where(accepted, w.point[j], w.best[j])
            w.best_gradient[j] = where(accepted, w.gradient[j], w.best_gradient[j])
        slope, longest = _set_direction(m, w, evaluations)
        length = where(accepted, longest, shorter)

        stalled = ~(length > 1e-10 * longest)
        allowed = STALLED_TOLERANCE if s is None else _STALLED_IN_SWEEPS
        close = abs(slope) < where(length < 1e-3 * longest, allowed, TOLERANCE)
        outcome = where(value < math.inf, where(close, CONVERGED, STALLED), NOT_FINITE)
        status = where(active & (close | stalled), outcome, status)
        active &= ~(close | stalled)
        for j in range(n):
            w.point[j] = where(active, w.best[j] + length * w.direction[j], w.best[j])
        if race and any_lane(status <= CONVERGED):
            break
    if s is not None:
        s.tolerance[0] = EXACT
    return value, status, evaluations
