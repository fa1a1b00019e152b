"""Each family's log-density and its derivatives: the only place that knows them."""

import math

from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.lanes import Lanes, at_least, at_most, erfc, where
from bootcover.kernels.special import LOG_2PI, exp, expm1, log, log1p, stirling_remainder

GAUSSIAN, LOGIT, PROBIT, CLOGLOG, POISSON, NEGATIVE_BINOMIAL, GAMMA = range(7)

# The part of the log-density that depends on eta; its slope in eta (the score); minus its curvature
# (the weight, positive in every family); and the weight's slope in eta.
Terms = tuple[Lanes, Lanes, Lanes, Lanes]


@inlined
def gaussian(y: Lanes, precision: Lanes, eta: Lanes) -> Terms:
    score = precision * (y - eta)
    return -0.5 * score * (y - eta), score, precision, 0.0 * eta


@inlined
def _logit(y: Lanes, trials: float, eta: Lanes) -> Terms:
    odds = exp(-abs(eta))  # of the less likely outcome, so that nothing overflows
    likely = 1.0 / (1.0 + odds)
    unlikely = odds * likely
    p = where(eta > 0.0, likely, unlikely)
    weight = trials * likely * unlikely
    value = y * eta - trials * (at_least(eta, 0.0) + log(1.0 + odds))
    return value, y - trials * p, weight, weight * (1.0 - 2.0 * p)


@kernel
def _probit(y: Lanes, trials: float, eta: Lanes) -> Terms:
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


@kernel
def _cloglog(y: Lanes, trials: float, eta: Lanes) -> Terms:
    hazard = exp(eta)
    p = -expm1(-hazard)
    ratio = at_most(hazard, 700.0) / p
    rise = ratio * exp(-hazard)
    bend = rise * (ratio - 1.0)
    failures = (trials - y) * hazard
    skew = rise * ratio * (1.0 - rise) - bend * (ratio - 1.0)
    return y * log(p) - failures, y * rise - failures, y * bend + failures, y * skew + failures


@inlined
def _poisson(y: Lanes, eta: Lanes) -> Terms:
    mean = exp(eta)
    return y * eta - mean, y - mean, mean, mean


@inlined
def _negative_binomial(y: Lanes, eta: Lanes, shape: Lanes) -> Terms:
    mean = exp(eta)
    excess = mean * (1.0 / shape)
    damping = 1.0 / (1.0 + excess)
    weight = (y + shape) * (excess * damping) * damping
    return y * eta - (y + shape) * log1p(excess), (y - mean) * damping, weight, weight * (2.0 * damping - 1.0)


@inlined
def _gamma(y: Lanes, eta: Lanes, shape: Lanes) -> Terms:
    weight = shape * y * exp(-eta)
    return -shape * eta - weight, weight - shape, weight, -weight


@inlined
def density_terms(family: int, y: Lanes, trials: Lanes, eta: Lanes, shape: Lanes) -> Terms:
    """`trials` is a Gaussian row's precision."""
    if family == LOGIT:
        return _logit(y, trials, eta)
    if family == POISSON:
        return _poisson(y, eta)
    if family == NEGATIVE_BINOMIAL:
        return _negative_binomial(y, eta, shape)
    if family == GAUSSIAN:
        return gaussian(y, trials, eta)
    if family == GAMMA:
        return _gamma(y, eta, shape)
    return _probit(y, trials, eta) if family == PROBIT else _cloglog(y, trials, eta)


@inlined
def shape_terms(family: int, y: Lanes, eta: Lanes, shape: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The slopes, in log shape, of the first three of `density_terms`."""
    if family == GAMMA:
        value, score, weight, _ = _gamma(y, eta, shape)
        return value, score, weight
    value, score, _, skew = _negative_binomial(y, eta, shape)
    mean = exp(eta)
    share = mean / (mean + shape)
    log_term = (value - y * eta) / (y + shape)
    return shape * log_term + (y + shape) * share, score * share, shape * share * (1.0 - share) - skew


@inlined
def shape_normaliser(
    family: int, y: Lanes, shape: Lanes, remainder: Lanes, slope: Lanes
) -> tuple[Lanes, Lanes]:
    """The part of the log-density that has the shape but not eta, and its slope in log shape.

    `remainder` and `slope` are `stirling_remainder(shape)`, which all rows share.
    """
    if family == GAMMA:
        tilt = shape * (1.0 + log(y))
        return tilt + 0.5 * (log(shape) - LOG_2PI) - remainder, tilt + 0.5 - shape * slope
    growth = log1p(y / shape)
    upper, upper_slope = stirling_remainder(y + shape)
    value = (y + shape - 0.5) * growth - y + upper - remainder
    return value, shape * (growth + upper_slope - slope) - y + 0.5 * y / (y + shape)


@kernel
def log_factorial(count: Lanes) -> Lanes:
    return (count + 0.5) * log(count + 1.0) - count - 1.0 + 0.5 * LOG_2PI + stirling_remainder(count + 1.0)[0]


@inlined
def response_normaliser(family: int, y: Lanes, trials: Lanes) -> Lanes:
    """The part of the log-density that has no parameter, but for the binomial's log(trials!)."""
    if family == GAMMA:
        return -log(y)
    if family >= POISSON:
        return -log_factorial(y)
    return -log_factorial(y) - log_factorial(trials - y)
