"""Each lump's power, which allows for correlated lumps departing from the normal together.

It is n for n copies of one lump, which is exact. In general it is the regression of all the clique's
departures on the lump's own, by their cubic and quartic parts.
"""

from bootcover.kernels.data.lumps import Clique, Lumps, pair
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import Lanes, splat, where

# A pair's departure is shared equally, until one lump's is this much of the other's, squared. Then the larger
# takes it over, so that no lump adds more than 3.5 to another's power.
_UNEQUAL = 0.02
_LEAST_DEPARTURE = 1e-12


@inlined
def set_departures(s: Lumps, i: int) -> None:
    values = s.node_value[i]
    cubic, quartic, middle = splat(0.0), splat(0.0), values[s.n_nodes >> 1]
    for node in range(s.n_nodes):
        cubic += s.hermite[0, node] * (values[node] - middle)
        quartic += s.hermite[1, node] * (values[node] - middle)
    s.cubic[i], s.quartic[i] = cubic, quartic


@inlined
def _pair_parts(s: Lumps, i: int, j: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Their correlation, their departures' products, and about one over each one's squared departure."""
    own = s.cubic[i] * s.cubic[i] + s.quartic[i] * s.quartic[i] + _LEAST_DEPARTURE
    other = s.cubic[j] * s.cubic[j] + s.quartic[j] * s.quartic[j] + _LEAST_DEPARTURE
    own, other, sds = own + _UNEQUAL * other, other + _UNEQUAL * own, s.sd[i] * s.sd[j]
    scale = 1.0 / (own * other * sds)
    correlation = s.covariance[pair(i, j)] * own * other * scale
    cubics, quartics = s.cubic[i] * s.cubic[j], s.quartic[i] * s.quartic[j]
    return correlation, cubics, quartics, other * sds * scale, own * sds * scale


@kernel
def set_powers(s: Lumps, k: Clique) -> None:
    """Leaves in `by_power` the slope of each power in the sum that it comes from."""
    for i in range(k.n_lumps):
        s.power[i] = 1.0
        for j in range(i):
            r, cubics, quartics, own, other = _pair_parts(s, i, j)
            shared = s.pair_weight[k.number] * r * r * r * (cubics + r * quartics)
            s.power[i] += shared * (own + _UNEQUAL * other)
            s.power[j] += shared * (other + _UNEQUAL * own)
    for i in range(k.n_lumps):  # negative correlations lower it, and it must stay above zero
        is_plain = s.power[i] > 0.5
        s.power[i] = where(is_plain, s.power[i], 0.25 / (1.0 - s.power[i]))
        s.by_power[i] = where(is_plain, 1.0, 4.0 * s.power[i] * s.power[i])


@kernel
def add_power_slopes(s: Lumps, k: Clique) -> None:
    """Through the powers, to the pairs' curvatures and to each lump's shares, `by_mean` and `by_sd`."""
    for i in range(k.n_lumps):
        s.by_cubic[i], s.by_quartic[i] = 0.0, 0.0
        for j in range(i):
            r, cubics, quartics, own, other = _pair_parts(s, i, j)
            by_own = s.pair_weight[k.number] * (s.by_power[i] + _UNEQUAL * s.by_power[j]) * own
            by_other = s.pair_weight[k.number] * (s.by_power[j] + _UNEQUAL * s.by_power[i]) * other
            by_cubics, shared = (by_own + by_other) * r * r * r, 2.0 * r * r * r * (cubics + r * quartics)
            by_r = (by_own + by_other) * r * r * (3.0 * cubics + 4.0 * r * quartics)
            by_own, by_other = shared * by_own * own, shared * by_other * other
            by_own, by_other = by_own + _UNEQUAL * by_other, by_other + _UNEQUAL * by_own
            s.by_cubic[i] += by_cubics * s.cubic[j] - by_own * s.cubic[i]
            s.by_cubic[j] += by_cubics * s.cubic[i] - by_other * s.cubic[j]
            s.by_quartic[i] += by_cubics * r * s.quartic[j] - by_own * s.quartic[i]
            s.by_quartic[j] += by_cubics * r * s.quartic[i] - by_other * s.quartic[j]
            s.curvature[pair(i, j)] = curvature = -by_r / (s.sd[i] * s.sd[j])
            s.by_sd[i] += curvature * r * s.sd[j]
            s.by_sd[j] += curvature * r * s.sd[i]
    for i in range(k.n_lumps):
        by_mean, by_sd = s.by_mean[i], s.by_sd[i]
        for node in range(s.n_nodes):
            share = s.by_cubic[i] * s.hermite[0, node] + s.by_quartic[i] * s.hermite[1, node]
            s.node_share[i, node] += share
            share *= s.node_score[i, node]
            by_mean, by_sd = by_mean + share, by_sd + share * s.nodes[node]
        s.by_mean[i], s.by_sd[i] = by_mean, by_sd
