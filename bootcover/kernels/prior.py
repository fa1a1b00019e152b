"""The effects' prior: independent standard normals, except that AR(1) effects follow their predecessors.

With decay = rho^gap and precision = 1 / (1 - decay^2), u[j] ~ N(decay u[previous], 1 / precision).
"""

from bootcover.kernels.chunks import Chunk, fill
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.lanes import Lanes, cos, sin, splat
from bootcover.kernels.layout import Layout, Work
from bootcover.kernels.special import log
from bootcover.kernels.structs import LaneVector

# rho = RHO_LIMIT cos(angle), which makes rho = 1 a stationary point at zero, just as a zero sd is.
RHO_LIMIT = 1 - 1e-7


@inlined
def is_serial(m: Layout) -> bool:
    return m.first_dispersion > m.first_angle


@inlined
def power(base: Lanes, exponent: int) -> Lanes:
    result = splat(1.0)
    while exponent:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return result


@kernel
def set_decay(m: Layout, w: Work) -> None:
    for angle in range(m.first_angle, m.first_dispersion):
        rho = RHO_LIMIT * cos(w.point[angle])
        for j in range(m.n_effects):
            if m.angle[j] == angle and m.previous[j] >= 0:
                decay = power(rho, m.gap[j])
                w.decay[j], w.innovation_precision[j] = decay, 1.0 / ((1.0 - decay) * (1.0 + decay))


@kernel
def start_from_prior(m: Layout, w: Work, c: Chunk) -> None:
    """H = Q and effect_score = -Q u, for the rows to add to."""
    fill(w.factor, m.column_start[c.first_effect], m.column_start[c.end_effect], 0.0)
    for j in range(c.first_effect, c.end_effect):
        before = m.previous[j]
        if before < 0:
            w.factor[m.column_start[j]], w.effect_score[j] = 1.0, -w.modes[j]
            continue
        decay, precision = w.decay[j], w.innovation_precision[j]
        scaled_innovation = precision * (w.modes[j] - decay * w.modes[before])
        w.factor[m.column_start[j]], w.effect_score[j] = precision, -scaled_innovation
        w.factor[m.column_start[before]] += precision * decay * decay
        w.factor[m.previous_entry[j]] = -precision * decay
        w.effect_score[before] += decay * scaled_innovation


@kernel
def set_prior_slope(m: Layout, w: Work, c: Chunk, slope: LaneVector, effects: LaneVector) -> None:
    """slope = -Q effects."""
    for j in range(c.first_effect, c.end_effect):
        before = m.previous[j]
        if before < 0:
            slope[j] = -effects[j]
        else:
            slope[j] = w.innovation_precision[j] * (w.decay[j] * effects[before] - effects[j])
            slope[before] -= w.decay[j] * slope[j]


@kernel
def prior_product(m: Layout, w: Work, first: int, end: int, left: LaneVector, right: LaneVector) -> Lanes:
    """left' Q right, over effects `first` to `end`."""
    total = splat(0.0)
    for j in range(first, end):
        before = m.previous[j]
        if before < 0:
            total += left[j] * right[j]
        else:
            decay = w.decay[j]
            total += (
                w.innovation_precision[j]
                * (left[j] - decay * left[before])
                * (right[j] - decay * right[before])
            )
    return total


@kernel
def add_serial_terms(m: Layout, w: Work, c: Chunk) -> Lanes:
    """Returns -log|Q| / 2, and adds the objective's slopes in the angles.

    Through Q the objective changes by tr(M dQ) / 2, with M = u u' / sigma^2 + C - u v' - v u'.
    """
    value, u, v, scale = splat(0.0), w.modes, w.adjoint, 1.0 / w.variance[0]
    for angle in range(m.first_angle, m.first_dispersion):
        rho, slope = RHO_LIMIT * cos(w.point[angle]), splat(0.0)
        for j in range(c.first_effect, c.end_effect):
            k = m.previous[j]
            if m.angle[j] != angle or k < 0:
                continue
            decay, precision, covariance = (
                w.decay[j],
                w.innovation_precision[j],
                w.inverse[m.previous_entry[j]],
            )
            cross = scale * u[j] * u[k] + covariance - u[j] * v[k] - v[j] * u[k]
            squared_change = w.inverse[m.column_start[j]] + w.inverse[m.column_start[k]] - 2.0 * covariance
            squared_change += (u[j] - u[k]) * (scale * (u[j] - u[k]) - 2.0 * (v[j] - v[k]))
            count = w.effect_count[j] if m.n_resampled and m.is_profiled else splat(1.0)  # of log|Q|
            by_decay = precision * (
                precision * (decay * squared_change - (1.0 - decay) * (1.0 - decay) * cross) - decay * count
            )
            slope += by_decay * m.gap[j] * power(rho, m.gap[j] - 1)
            value -= 0.5 * count * log(precision)
        w.gradient[angle] -= slope * RHO_LIMIT * sin(w.point[angle])
    return value
