"""Each family's log-density and its derivatives. The Tweedie's and the beta's have files of their own."""

import math

from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import Lanes, at_least, at_most, erfc, where
from bootcover.kernels.language.special import (
    LOG_2PI,
    exp,
    exp_as_fraction,
    expm1,
    exponential,
    log,
    log1p,
    logarithm,
    logarithm1p,
    rising_factorial,
    stirling_remainder,
)

# The part of the log-density that depends on eta; its slope in eta (the score); minus its curvature
# (the weight); and the weight's slope in eta (the skew).
Terms = tuple[Lanes, Lanes, Lanes, Lanes]
# The slopes of the first three of those in the link of an extra parameter.
Slopes = tuple[Lanes, Lanes, Lanes]
Density = tuple[Terms, Slopes, Slopes]  # the slopes are in the dispersion, and in the exponent

# Below this, a beta-binomial's chance of any count but zero is proportional to that of one trial.
_LEAST_LOG_CHANCE = -300.0


@inlined
def composed(outer: Terms, inner: Terms) -> Terms:
    """The terms of h(value), where `outer` is h and its first three derivatives there."""
    (value, first, second, third), (_, score, weight, skew) = outer, inner
    skew = first * skew + score * (3.0 * second * weight - third * score * score)
    return value, first * score, first * weight - second * score * score, skew


@inlined
def composed_slopes(outer: Terms, inner: Terms, slopes: Slopes) -> Slopes:
    (_, first, second, third), (_, score, weight, _), (by_value, by_score, by_weight) = outer, inner, slopes
    by_weight = first * by_weight + by_value * (second * weight - third * score * score)
    by_weight -= 2.0 * second * score * by_score
    return first * by_value, first * by_score + second * by_value * score, by_weight


@inlined
def added(left: Terms, right: Terms) -> Terms:
    return left[0] + right[0], left[1] + right[1], left[2] + right[2], left[3] + right[3]


@inlined
def added_slopes(left: Slopes, right: Slopes) -> Slopes:
    return left[0] + right[0], left[1] + right[1], left[2] + right[2]


@inlined
def gaussian(y: Lanes, precision: Lanes, eta: Lanes) -> Terms:
    score = precision * (y - eta)
    return -0.5 * score * (y - eta), score, precision, 0.0 * eta


@inlined
def logit_before_log(y: Lanes, trials: float, eta: Lanes) -> tuple[Terms, Lanes]:
    """The value lacks trials x the log of the likelier outcome's chance, which is returned too."""
    above, below = exp_as_fraction(-abs(eta))  # the less likely outcome's odds, so that nothing overflows
    scale = 1.0 / (above + below)
    likely, unlikely = below * scale, above * scale
    p = where(eta > 0.0, likely, unlikely)
    weight = trials * likely * unlikely
    return (y * eta - trials * at_least(eta, 0.0), y - trials * p, weight, weight * (1.0 - 2.0 * p)), likely


@inlined
def logit(y: Lanes, trials: float, eta: Lanes) -> Terms:
    (value, score, weight, skew), likely = logit_before_log(y, trials, eta)
    return value + trials * log(likely), score, weight, skew


@inlined
def probit(y: Lanes, trials: float, eta: Lanes) -> Terms:
    t = at_most(abs(eta), 37.0)  # the tail underflows beyond this
    tail = 0.5 * erfc(t / math.sqrt(2.0))
    density = exp(-0.5 * (t * t + LOG_2PI))
    unlikely = where(eta > 0.0, trials - y, y)
    likely = trials - unlikely
    rise, fall = density / (1.0 - tail), density / tail
    weight_likely, weight_unlikely = rise * (rise + t), fall * (fall - t)
    skew = likely * (rise - weight_likely * (2.0 * rise + t))
    skew += unlikely * (weight_unlikely * (2.0 * fall - t) - fall)
    sign = where(eta > 0.0, 1.0, -1.0)
    value = likely * log1p(-tail) + unlikely * (log(tail) - fall * (abs(eta) - t))
    weight = likely * weight_likely + unlikely * weight_unlikely
    return value, sign * (likely * rise - unlikely * fall), weight, sign * skew


@inlined
def cloglog(y: Lanes, trials: float, eta: Lanes) -> Terms:
    hazard = exp(eta)
    p = -expm1(-hazard)
    ratio = at_most(hazard, 700.0) / p
    rise = ratio * exp(-hazard)
    bend = rise * (ratio - 1.0)
    failures = (trials - y) * hazard
    skew = rise * ratio * (1.0 - rise) - bend * (ratio - 1.0)
    return y * log(p) - failures, y * rise - failures, y * bend + failures, y * skew + failures


@inlined
def poisson(y: Lanes, eta: Lanes) -> Terms:
    mean = exp(eta)
    return y * eta - mean, y - mean, mean, mean


@inlined
def negative_binomial(y: Lanes, eta: Lanes, shape: Lanes, inverse: Lanes) -> tuple[Terms, Slopes]:
    mean = exp(eta)
    excess = mean * inverse
    damping, growth = 1.0 / (1.0 + excess), log1p(excess)
    share, score = excess * damping, (y - mean) * damping
    weight = (y + shape) * share * damping
    skew = weight * (2.0 * damping - 1.0)
    slopes = (y + shape) * share - shape * growth, score * share, shape * share * damping - skew
    return (y * eta - (y + shape) * growth, score, weight, skew), slopes


@inlined
def negative_binomial_normaliser(
    y: Lanes, shape: Lanes, remainder: Lanes, slope: Lanes
) -> tuple[Lanes, Lanes]:
    """`remainder` and `slope` are `stirling_remainder(shape)`."""
    growth = log1p(y / shape)
    upper, upper_slope = stirling_remainder(y + shape)
    value = (y + shape - 0.5) * growth - y + upper - remainder
    return value, shape * (growth + upper_slope - slope) - y + 0.5 * y / (y + shape)


@inlined
def negative_binomial_1(y: Lanes, eta: Lanes, phi: Lanes, inverse: Lanes) -> tuple[Terms, Slopes]:
    mean, growth = exponential(eta), logarithm1p(phi)
    value, first, second, third = rising_factorial(mean * inverse, y)
    rate, damping = mean * growth * inverse, 1.0 / (1.0 + phi)
    by_rate = mean * damping - rate
    terms = value + y * (eta - growth) - rate, first - rate, rate - second, rate - third
    return terms, (y * damping - first - by_rate, -second - by_rate, by_rate + third)


@kernel
def _beta_side(count: Lanes, chance: Terms, phi: Lanes) -> tuple[Terms, Slopes]:
    """The successes' part of a beta-binomial, or the failures'. `chance` has the terms of one of them."""
    floored = at_least(chance[0], _LEAST_LOG_CHANCE)
    value, first, second, third = rising_factorial(phi * exponential(floored), count)
    value += count * floored + at_most(count, 1.0) * (chance[0] - floored)
    _, score, weight, _ = chance
    slopes = first - count, second * score, second * weight - third * score * score
    return composed((value, first, second, third), chance), slopes


@inlined
def beta_binomial(
    y: Lanes, failures: Lanes, success: Terms, failure: Terms, phi: Lanes
) -> tuple[Terms, Slopes]:
    """`success` and `failure` are the link's terms for one trial with that outcome."""
    (left, by_left), (right, by_right) = _beta_side(y, success, phi), _beta_side(failures, failure, phi)
    whole, by_whole, _, _ = rising_factorial(phi, y + failures)
    (value, score, weight, skew), slopes = added(left, right), added_slopes(by_left, by_right)
    return (value - whole, score, weight, skew), (slopes[0] - by_whole + y + failures, slopes[1], slopes[2])


@inlined
def gamma(y: Lanes, eta: Lanes, shape: Lanes) -> tuple[Terms, Slopes]:
    weight = shape * y * exp(-eta)
    value, score = -shape * eta - weight, weight - shape
    return (value, score, weight, -weight), (value, score, weight)


@inlined
def gamma_inverse(y: Lanes, eta: Lanes, shape: Lanes) -> tuple[Terms, Slopes]:
    mean = 1.0 / eta
    value, score, weight = shape * (logarithm(eta) - y * eta), shape * (mean - y), shape * mean * mean
    return (value, score, weight, -2.0 * weight * mean), (value, score, weight)


@inlined
def gamma_normaliser(
    log_y: Lanes, shape: Lanes, log_shape: Lanes, remainder: Lanes, slope: Lanes
) -> tuple[Lanes, Lanes]:
    tilt = shape * (1.0 + log_y)
    return tilt + 0.5 * (log_shape - LOG_2PI) - remainder, tilt + 0.5 - shape * slope


@inlined
def gaussian_log(y: Lanes, eta: Lanes, inverse_sd: Lanes) -> tuple[Terms, Slopes]:
    mean, y = exponential(eta) * inverse_sd, y * inverse_sd
    value, score, weight = -0.5 * (y - mean) * (y - mean), (y - mean) * mean, mean * (2.0 * mean - y)
    return (value, score, weight, mean * (4.0 * mean - y)), (-2.0 * value, -2.0 * score, -2.0 * weight)


@inlined
def lognormal(log_y: Lanes, eta: Lanes, inverse_sd: Lanes) -> tuple[Terms, Slopes]:
    terms = gaussian(log_y, inverse_sd * inverse_sd, eta)
    return terms, (-2.0 * terms[0], -2.0 * terms[1], -2.0 * terms[2])


@inlined
def student_t_freedom(link: Lanes) -> tuple[Lanes, Lanes]:
    freedom = exponential(link)
    return freedom, 1.0 / freedom


@inlined
def student_t(y: Lanes, eta: Lanes, inverse_sd: Lanes, freedom: Lanes, tail: Lanes) -> Density:
    """`tail` is 1 / freedom."""
    z = (y - eta) * inverse_sd
    spread = tail * z * z
    damping, growth = 1.0 / (1.0 + spread), log1p(spread)
    share, pull, precision = spread * damping, (1.0 + tail) * damping, inverse_sd * inverse_sd
    score, weight = pull * z * inverse_sd, pull * (2.0 * damping - 1.0) * precision
    bend = pull * (4.0 * damping - 1.0) * precision
    skew = 2.0 * bend * tail * z * damping * inverse_sd
    by_sd = pull * z * z, -score - (y - eta) * weight, 2.0 * (bend * share - weight)
    thinning = tail / (1.0 + tail)
    by_freedom = (
        0.5 * (pull * z * z - freedom * growth),
        score * (share - thinning),
        bend * share - weight * thinning,
    )
    return (-0.5 * (freedom + 1.0) * growth, score, weight, skew), by_sd, by_freedom
