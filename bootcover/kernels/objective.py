"""What the optimiser minimises: minus the log-likelihood, plus the boundary-avoiding penalty if any."""

import math

from bootcover.kernels.chunks import fill
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.extras import keep_extras_inside
from bootcover.kernels.gaussian import gaussian_objective
from bootcover.kernels.lanes import Lanes, any_lane, cos, sin, splat, sqrt, where
from bootcover.kernels.laplace import laplace_objective
from bootcover.kernels.layout import Layout, Penalty, Work
from bootcover.kernels.modes import set_parameters
from bootcover.kernels.special import log

# A Gaussian AR(1) term can stand in for the residual, which sends theta = sd / sigma to infinity. This
# stops it near a thousand, where the arithmetic still holds and the log-likelihood is within about 1e-5.
_SERIAL_BARRIER = 1e-12
_RHO_SHARE = 0.25  # of the floor, on log sqrt(1 - rho^2): more would drag a poorly known rho towards zero


@kernel
def _keep_off_zero(w: Work, penalty: Penalty, first: int, end: int, m: Layout) -> Lanes:
    """-floor log|Lambda| + pull |Lambda|, for the block of parameters `first` to `end`."""
    value, squares = splat(0.0), splat(0.0)
    for j in range(first, end):
        squares += w.point[j] * w.point[j]
        if m.has_boundary[j]:
            value -= penalty.floor * log(abs(w.point[j]))
            w.gradient[j] -= penalty.floor / w.point[j]
    size = sqrt(squares)
    for j in range(first, end):
        w.gradient[j] += penalty.pull * w.point[j] / size
    return value + penalty.pull * size


@inlined
def _add_penalty(m: Layout, w: Work, penalty: Penalty) -> Lanes:
    value = splat(0.0)
    for j in range(m.first_theta):
        distance = w.point[j] - w.centre[0] * m.constant[j]
        value += 0.5 * penalty.ridge * distance * distance
        w.gradient[j] += penalty.ridge * distance
    for term in range(m.n_terms):
        value += _keep_off_zero(w, penalty, m.term_thetas[term], m.term_thetas[term + 1], m)
    if m.has_extras:
        value += keep_extras_inside(m, w, penalty)
    for j in range(m.first_angle, m.first_dispersion):
        value -= _RHO_SHARE * penalty.floor * log(abs(sin(w.point[j])))
        w.gradient[j] -= _RHO_SHARE * penalty.floor * cos(w.point[j]) / sin(w.point[j])
    return value


@inlined
def _keep_sigma_off_zero(m: Layout, w: Work, penalty: Penalty) -> Lanes:
    value = splat(0.0)
    for term in range(m.n_terms):
        if m.term_is_serial[term]:
            j = m.term_thetas[term]
            ratio = 1.0 + w.point[j] * w.point[j]
            value += _SERIAL_BARRIER * ratio + penalty.floor * log(ratio)
            w.gradient[j] += 2.0 * w.point[j] * (_SERIAL_BARRIER + penalty.floor / ratio)
    return value


@kernel
def evaluate(m: Layout, w: Work, penalty: Penalty) -> Lanes:
    """The objective at `w.point`, infinite where it cannot be computed. Sets the gradient and the modes."""
    set_parameters(m, w)
    fill(w.gradient, 0, m.n_parameters, 0.0)
    if m.is_profiled:
        value = gaussian_objective(m, w)
        if not m.known_scale:
            value += _keep_sigma_off_zero(m, w, penalty)
    else:
        value = laplace_objective(m, w, penalty.floor > 0.0)
    if penalty.floor > 0.0:
        value += _add_penalty(m, w, penalty)
    magnitude = abs(value)
    for j in range(m.n_parameters):
        magnitude += abs(w.gradient[j])
    finite = magnitude < 1e300
    if any_lane(~finite):  # the next search for the modes must not start from these
        for j in range(m.n_effects):
            w.modes[j] = where(finite, w.modes[j], 0.0)
    return where(finite, value, math.inf)
