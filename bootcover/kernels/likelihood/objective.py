"""What the optimiser minimises: minus the log-likelihood, plus the boundary-avoiding penalty if any."""

import math

from bootcover.kernels.algebra.prior import add_prior_terms
from bootcover.kernels.data.chunks import add_fixed_slopes, fill, get_chunk
from bootcover.kernels.data.counts import count_chunk
from bootcover.kernels.data.layout import DISPERSION, Layout, Penalty, Work
from bootcover.kernels.data.lumps import Lumps
from bootcover.kernels.distributions.extras import (
    add_extra_slopes,
    add_normalisers,
    chain_extra_slopes,
    keep_extras_inside,
)
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, any_lane, cos, sin, splat, sqrt, where
from bootcover.kernels.language.special import exponential, log
from bootcover.kernels.likelihood.cross_products import cross_product_objective
from bootcover.kernels.likelihood.gaussian import gaussian_objective
from bootcover.kernels.likelihood.laplace import laplace_objective
from bootcover.kernels.likelihood.laplace_error import laplace_error
from bootcover.kernels.likelihood.modes import set_parameters
from bootcover.kernels.likelihood.propagation.sweeps import propagated_objective
from bootcover.kernels.likelihood.slopes import add_theta_slopes

# A term that replaces the noise sends its sd over the noise's to infinity. This stops that ratio near a
# thousand, where the arithmetic still holds and the log-likelihood is within about 1e-5.
_RATIO_WALL = 1e-12


@kernel
def _keep_off_zero(m: Layout, w: Work, penalty: Penalty, first: int, end: int) -> Lanes:
    """-barrier log|Lambda| + pull |Lambda|, for the block of parameters `first` to `end`."""
    value, squares = splat(0.0), splat(0.0)
    for j in range(first, end):
        squares += w.point[j] * w.point[j]
        if m.has_boundary[j]:
            value -= penalty.barrier * log(abs(w.point[j]))
            w.gradient[j] -= penalty.barrier / w.point[j]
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
        value += _keep_off_zero(m, w, penalty, m.term_thetas[term], m.term_thetas[term + 1])
    if m.has_extras:
        value += keep_extras_inside(m, w, penalty)
    for j in range(m.first_angle, m.first_dispersion):
        of_sine, of_cosine = m.angle_barriers[j - m.first_angle, 0], m.angle_barriers[j - m.first_angle, 1]
        sine, half_cosine = sin(w.point[j]), cos(0.5 * w.point[j])
        value -= penalty.barrier * (
            of_sine * log(abs(sine)) + of_cosine * log(2.0 * half_cosine * half_cosine)
        )
        slope = of_sine * cos(w.point[j]) / sine - of_cosine * sin(0.5 * w.point[j]) / half_cosine
        w.gradient[j] -= penalty.barrier * slope
    return value


@deferred
def _keep_noise_off_zero(m: Layout, w: Work, penalty: Penalty) -> Lanes:
    """A function of r, the variance of the terms that are confounded with the noise, over its own.

    A profiled model's Lambdas are relative to sigma, so the penalty on each would reward a sigma of zero.
    Here they become relative to the sd of the noise and those terms together, and sigma joins them.
    So too for a 0/1 outcome, whose Lambdas are relative to its latent noise.
    """
    level, scale, ratio = m.extra_start[DISPERSION], splat(1.0), splat(0.0)
    is_relative = m.is_profiled != 0 or m.latent_variance > 0.0
    if m.latent_variance > 0.0:
        scale = splat(1.0 / m.latent_variance)
    elif not is_relative:
        scale = exponential(-2.0 * m.distance_power[DISPERSION] * w.point[level])
    for term in range(m.n_terms):
        if m.term_is_confounded[term]:
            for j in range(m.term_thetas[term], m.term_thetas[term + 1]):
                ratio += scale * w.point[j] * w.point[j]
    weight = 0.5 * (m.n_sds + 1) * penalty.barrier if is_relative else 0.0
    slope = _RATIO_WALL + weight / (1.0 + ratio)
    for term in range(m.n_terms):
        if m.term_is_confounded[term]:
            for j in range(m.term_thetas[term], m.term_thetas[term + 1]):
                w.gradient[j] += 2.0 * slope * scale * w.point[j]
    if not is_relative:
        w.gradient[level] -= 2.0 * m.distance_power[DISPERSION] * slope * ratio
    return _RATIO_WALL * ratio + weight * log(1.0 + ratio)


@deferred
def _integrated_objective(m: Layout, w: Work, s: Lumps | None, penalty: Penalty) -> Lanes:
    """Of a model that is not profiled, without `response_normaliser`. The gradient must start at zero."""
    value = splat(0.0)
    w.variance[0], w.laplace_error[0] = 1.0, 0.0
    fill(w.level_information, 0, m.n_levels, 0.0)
    for index in range(m.n_chunks):
        c = get_chunk(m, index)
        if s is None:  # settled by its type, so a model that needs no propagation never compiles it
            own = laplace_objective(m, w, c, penalty.tempered > 0 and not m.is_concave)
        else:
            own = propagated_objective(m, w, s, index)
        add_fixed_slopes(m, w, c)
        add_theta_slopes(m, w, c)
        if m.has_extras:
            add_extra_slopes(m, w, c)
        if m.n_priors:
            own += add_prior_terms(m, w, c)
        if penalty.finds_error:
            w.laplace_error[0] += laplace_error(m, w, c)
        value += count_chunk(m, w, c, own) if m.n_resampled else own
    if m.has_extras:
        value += add_normalisers(m.family, m, w)
        chain_extra_slopes(m, w)
    return value


@inlined
def _minus_log_likelihood(m: Layout, w: Work, s: Lumps | None, penalty: Penalty) -> Lanes:
    if m.has_cross_products:
        value, is_accurate = cross_product_objective(m.reflected, w)
        if is_accurate:
            return value
    set_parameters(m, w)
    fill(w.gradient, 0, m.n_parameters, 0.0)
    return gaussian_objective(m, w) if m.is_profiled else _integrated_objective(m, w, s, penalty)


@kernel
def evaluate(m: Layout, w: Work, s: Lumps | None, penalty: Penalty) -> Lanes:
    """The objective at `w.point`, infinite where it cannot be computed. Sets the gradient and the modes."""
    value = _minus_log_likelihood(m, w, s, penalty)
    if m.noise_can_vanish or m.latent_variance * penalty.barrier > 0.0:
        value += _keep_noise_off_zero(m, w, penalty)
    if penalty.barrier > 0.0:
        value += _add_penalty(m, w, penalty)
    magnitude = abs(value)
    for j in range(m.n_parameters):
        magnitude += abs(w.gradient[j])
    finite = magnitude < 1e300
    if any_lane(~finite):  # the next search for the modes must not start from these
        for j in range(m.n_effects):
            w.modes[j] = where(finite, w.modes[j], 0.0)
    return where(finite, value, math.inf)
