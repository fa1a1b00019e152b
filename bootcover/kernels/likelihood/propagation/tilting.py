"""One lump's share of the log-likelihood, given a normal distribution for its t.

With x a lump's t in sds from its mean, l its log-likelihood, and E the quadrature over a standard normal x,

    value = min over (a, b) of log E exp(power (l - a x - b (x^2 - 1))) / power

At the minimum the *tilted* distribution inside that sum has mean zero and variance one. A power of one gives
expectation propagation, which is exact for a lone lump. powers.py gives those of correlated lumps.
"""

import math

from bootcover.kernels.data.layout import N_EXTRAS, Layout, Work
from bootcover.kernels.data.lumps import PER_LUMP, TILT_CURVATURE, TILT_SLOPE, Clique, Lumps, lead_row
from bootcover.kernels.distributions.rows import row_terms
from bootcover.kernels.language.compiler import Constant, as_variable, inlined, kernel
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, Mask, any_lane, at_least, splat, where
from bootcover.kernels.language.special import exp, exponential, logarithm
from bootcover.kernels.language.structs import LaneVector

_LONGEST_STEP, _WIDEST_STEP, MAX_STEPS = 2.0, 0.5, 10  # in a and b, times the power
# The sweeps finish the search for a tilt whose moments are this near, squared; but not beyond this kurtosis.
MISMATCH, _EXACT_MISMATCH, _HEAVY_TAILS = 0.05, 1e-8, 5.0

Moments = tuple[Lanes, Lanes, Lanes, Lanes]  # of x, under the tilted distribution


@deferred
def evaluate_nodes(family: Constant, m: Layout, w: Work, s: Lumps, k: Clique, i: int, sd: Lanes) -> None:
    """Lump i's log-likelihood and score at each node."""
    values, scores, first = s.node_value[i], s.node_score[i], s.lump_rows[k.first_lump]
    for node in range(s.n_nodes):
        values[node], scores[node] = 0.0, 0.0
    for index in range(s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]):
        row, place = s.row[index], index - first
        eta, own = w.eta[row - k.first_row] + w.eta_step[row - k.first_row], s.row_score[place]
        for node in range(s.n_nodes):
            value, own[node], _, _ = row_terms(family, m, w, row, eta + sd * s.nodes[node])
            for extra in range(N_EXTRAS * m.has_extras):
                s.row_by_extra[place, extra * s.n_nodes + node] = w.by_extra[m.chunk_capacity, 3 * extra]
            values[node] += value
            scores[node] += own[node]


@inlined
def weigh_nodes(
    s: Lumps, values: LaneVector, shares: LaneVector, power: Lanes, a: Lanes, b: Lanes
) -> tuple[Lanes, Lanes, Moments]:
    """Sets the nodes' shares. Returns the value at this tilt, its divergence from the normal, and moments."""
    top = splat(-math.inf)
    for node in range(s.n_nodes):
        x = s.nodes[node]
        shares[node] = values[node] - a * x - b * (x * x - 1.0)
        top = at_least(top, shares[node])
    mass = first = second = third = fourth = remainder = splat(0.0)
    for node in range(s.n_nodes):
        x, excess = s.nodes[node], power * (shares[node] - top)
        shares[node] = share = s.node_weights[node] * exp(excess)
        mass, first, second = mass + share, first + share * x, second + share * (x * x)
        third, fourth = third + share * (x * x * x), fourth + share * (x * x * x * x)
        remainder += share * excess
    scale, log_mass = 1.0 / mass, logarithm(mass)
    for node in range(s.n_nodes):
        shares[node] *= scale
    moments = first * scale, second * scale, third * scale, fourth * scale
    return top + log_mass / power, remainder * scale - log_mass, moments


@inlined
def overreach(a_step: Lanes, b_step: Lanes) -> Lanes:
    """How many times too long these steps are, or one."""
    return at_least(at_least(abs(a_step) * (1.0 / _LONGEST_STEP), abs(b_step) * (1.0 / _WIDEST_STEP)), 1.0)


@inlined
def rule_error(s: Lumps, i: int) -> tuple[Lanes, Lanes]:
    """A bound on it, and that bound's slope in the sd.

    A search would seek out the error at a huge sd, and always gain by it. So this much is taken off a value.
    """
    reach = s.widest_sd / s.sd[i]
    error = exponential(-reach)
    return error, error * reach / s.sd[i]


@inlined
def _limited(a_step: Lanes, b_step: Lanes, power: Lanes) -> tuple[Lanes, Lanes]:
    scale = 1.0 / (power * overreach(a_step, b_step))
    return a_step * scale, b_step * scale


@inlined
def _newton_step(moments: Moments) -> tuple[Lanes, Lanes]:
    first, second, third, fourth = moments
    aa, ab, bb = second - first * first + 1e-3, third - first * second, fourth - second * second + 2e-3
    scale = 1.0 / (aa * bb - ab * ab)
    return (bb * first - ab * (second - 1.0)) * scale, (aa * (second - 1.0) - ab * first) * scale


@inlined
def _settle(
    s: Lumps, i: int, a: Lanes, b: Lanes, skipped: Mask
) -> tuple[Lanes, Lanes, Lanes, Lanes, Moments]:
    """Newton's method, until the tilt is near its minimum. Returns it, and what `weigh_nodes` does."""
    lowest, last_a, last_b, steps = splat(math.inf), splat(0.0), splat(0.0), 0
    while True:
        value, divergence, moments = weigh_nodes(s, s.node_value[i], s.node_share[i], s.power[i], a, b)
        mismatch = moments[0] * moments[0] + 0.5 * (moments[1] - 1.0) * (moments[1] - 1.0)
        back = value > lowest + 1e-10
        moving = ~skipped & (back | (mismatch > where(moments[3] > _HEAVY_TAILS, _EXACT_MISMATCH, MISMATCH)))
        if steps == MAX_STEPS or not any_lane(moving):
            return a, b, value, divergence, moments
        a_step, b_step = _newton_step(moments)
        a_step, b_step = _limited(a_step, b_step, s.power[i])
        a += where(moving, where(back, -0.75 * last_a, a_step), 0.0)
        b += where(moving, where(back, -0.75 * last_b, b_step), 0.0)
        last_a, last_b = where(back, 0.25 * last_a, a_step), where(back, 0.25 * last_b, b_step)
        lowest, steps = where(back, lowest, value), steps + 1


@kernel
def tilt(w: Work, s: Lumps, k: Clique, i: int, skipped: Mask) -> tuple[Lanes, Lanes, Lanes]:
    """Lump i's value, and the steps of its tilt's slope at the mean and of its curvature.

    Sets `by_mean` and `by_sd` to the value's slopes, as they will be after those steps.
    """
    row, terms = lead_row(s, k, i), k.first_term + PER_LUMP * i
    sd, per_sd, root = s.sd[i], 1.0 / s.sd[i], 1.0 / s.power[i]
    curvature = s.mode_weight[row] + s.terms[terms + TILT_CURVATURE]
    slope = s.mode_score[row] + s.terms[terms + TILT_SLOPE] - curvature * w.eta_step[row]
    first_a, first_b = slope * sd, -0.5 * curvature * sd * sd
    a, b, value, divergence, moments = _settle(s, i, first_a, first_b, skipped)
    change = where(skipped, 0.0, 2.0 * (first_b - b) * per_sd * per_sd)
    s.terms[terms + TILT_CURVATURE] += change
    s.terms[terms + TILT_SLOPE] += where(skipped, 0.0, (a - first_a) * per_sd + change * w.eta_step[row])

    first, second = moments[0], moments[1]
    variance = at_least(second - first * first, 0.1)
    divergence -= 0.5 * (second - 1.0 - logarithm(variance))  # what the rest of the way will take from it
    s.by_power[i] *= at_least(divergence, -1.0) * root * root
    # The usual step gives q the tilted moments, at once for a lone lump. Under heavy tails it overshoots.
    a_step, b_step = first / variance, 0.5 - 0.5 / variance
    if any_lane(moments[3] > _HEAVY_TAILS):
        newton = _newton_step(moments)
        a_step = where(moments[3] > _HEAVY_TAILS, newton[0], a_step)
        b_step = where(moments[3] > _HEAVY_TAILS, newton[1], b_step)
    a_step, b_step = _limited(a_step, b_step, s.power[i])
    score = spread = splat(0.0)
    for node in range(s.n_nodes):
        share = s.node_share[i, node] * s.node_score[i, node]
        score, spread = score + share, spread + share * s.nodes[node]
    # By Stein's identity these would be (a + its step) / sd and 2 (b + its step) / sd, with exact quadrature.
    s.by_mean[i] = score + (a_step - (2.0 * b + root) * first) * per_sd
    s.by_sd[i] = spread + (2.0 * b_step - a * first - (2.0 * b + root) * (second - 1.0)) * per_sd
    error, by_sd = rule_error(s, i)
    s.by_sd[i] -= by_sd
    return value - error, a_step * per_sd, -2.0 * b_step * per_sd * per_sd


@inlined
def _average(s: Lumps, i: int, values: LaneVector, first: int) -> Lanes:
    total = splat(0.0)
    for node in range(s.n_nodes):
        total += s.node_share[i, node] * values[first + node]
    return total


@kernel
def set_row_slopes(m: Layout, w: Work, s: Lumps, k: Clique, i: int) -> None:
    """Those of lump i's value, in each row's eta and in its extra parameters."""
    first = s.lump_rows[k.first_lump]
    for index in range(s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]):
        row = s.row[index] - k.first_row
        w.eta_slope[row] = -_average(s, i, s.row_score[index - first], as_variable(0))
        for extra in range(N_EXTRAS * m.has_extras):
            w.by_extra[row, 3 * extra] = _average(s, i, s.row_by_extra[index - first], extra * s.n_nodes)
