"""tilting.py on a grid, with a power of one: value = min over quadratics of log E exp(l - quadratic)."""

import math

from bootcover.kernels.data.lumps import PER_TILT, Lumps
from bootcover.kernels.language.compiler import as_variable, inlined, kernel
from bootcover.kernels.language.lanes import Lanes, Mask, any_lane, at_least, splat, where
from bootcover.kernels.likelihood.propagation.mixing import solve_equations
from bootcover.kernels.likelihood.propagation.quadratics import Quadratic, either, nothing, plus
from bootcover.kernels.likelihood.propagation.tilting import MAX_STEPS, MISMATCH, overreach, weigh_nodes


@inlined
def _misses_given(s: Lumps, node: int) -> Quadratic:
    """The means of x, x^2, y, x y and y^2 at a node of x, less their means under q."""
    x, y = splat(s.nodes[node]), s.given[node, 0]
    return x, x * x - 1.0, y, x * y, s.given[node, 1] - 1.0


@kernel
def _weigh_grid(s: Lumps, grid: int, tilt: Quadratic) -> tuple[Lanes, Quadratic]:
    """Sets its shares. Returns the value at this tilt, and the tilted moments' misses."""
    one, first, misses = splat(1.0), grid * s.n_nodes, nothing()
    for node in range(s.n_nodes):
        values, shares, given = s.grid_value[first + node], s.grid_share[first + node], s.given[node]
        slope = tilt[2] + tilt[3] * s.nodes[node]
        s.margin[node], _, moments = weigh_nodes(s, values, shares, one, slope, tilt[4])
        given[0], given[1], given[2], given[3] = moments
    value = weigh_nodes(s, s.margin, s.margin, one, tilt[0], tilt[1])[0]
    for node in range(s.n_nodes):
        misses = plus(misses, s.margin[node], _misses_given(s, node))
        for other in range(s.n_nodes):
            s.grid_share[first + node, other] *= s.margin[node]
    return value, misses


@inlined
def _limited(step: Quadratic) -> Quadratic:
    widest = at_least(abs(step[4]), 0.5 * abs(step[3]))
    return plus(nothing(), 1.0 / at_least(overreach(step[0], step[1]), overreach(step[2], widest)), step)


@inlined
def _set_hessian(s: Lumps, misses: Quadratic) -> None:
    """The five's covariances between the nodes of x and within them: the upper triangle of `equations`."""
    h = s.equations
    for j in range(PER_TILT):
        for other in range(j, PER_TILT):
            h[j, other] = 1e-3 * (j == other)
    for node in range(s.n_nodes):
        apart, share = plus(_misses_given(s, node), splat(-1.0), misses), s.margin[node]
        for j in range(PER_TILT):
            for other in range(j, PER_TILT):
                h[j, other] += share * apart[j] * apart[other]
        x, given = s.nodes[node], s.given[node]
        variance, skew = share * (given[1] - given[0] * given[0]), share * (given[2] - given[0] * given[1])
        h[2, 2] += variance
        h[2, 3] += x * variance
        h[3, 3] += x * x * variance
        h[2, 4] += skew
        h[3, 4] += x * skew
        h[4, 4] += share * (given[3] - given[1] * given[1])


@kernel
def _newton_step(s: Lumps, misses: Quadratic) -> Quadratic:
    _set_hessian(s, misses)
    h, last = s.equations, PER_TILT
    for j in range(last):
        h[j, last] = misses[j]
    solve_equations(h, as_variable(last))
    return _limited((h[0, last], h[1, last], h[2, last], h[3, last], h[4, last]))


@inlined
def _normal_step(misses: Quadratic) -> Quadratic:
    """The quadratic that would give a normal x and y these moments."""
    x, xx, y, xy, yy = misses
    variance = at_least(1.0 + xx - x * x, 0.1)
    slope = (xy - x * y) / variance
    level, rest = y - slope * x, at_least(1.0 + yy - y * y - slope * slope * variance, 0.1)
    in_y, in_both = level / rest, slope / rest
    in_x, in_square = x / variance - slope * in_y, 0.5 * (1.0 - 1.0 / variance - slope * in_both)
    return _limited((in_x, in_square, in_y, in_both, 0.5 - 0.5 / rest))


@inlined
def _settle(s: Lumps, grid: int, tilt: Quadratic, skipped: Mask) -> tuple[Quadratic, Lanes, Quadratic]:
    """Newton's method, until the tilt is near its minimum. Returns it, and what `_weigh_grid` does."""
    lowest, last, steps = splat(math.inf), nothing(), 0
    while True:
        value, misses = _weigh_grid(s, grid, tilt)
        (x, xx, y, xy, yy), back = misses, value > lowest + 1e-10
        moving = ~skipped & (back | (x * x + y * y + xy * xy + 0.5 * (xx * xx + yy * yy) > MISMATCH))
        if steps == MAX_STEPS or not any_lane(moving):
            return tilt, value, misses
        step = either(back, last, _newton_step(s, misses))
        tilt = either(moving, plus(tilt, where(back, -0.75, 1.0), step), tilt)
        last = plus(nothing(), where(back, 0.25, 1.0), step)
        lowest, steps = where(back, lowest, value), steps + 1


@kernel
def tilt_grid(
    s: Lumps, grid: int, start: Quadratic, moves_q: bool, skipped: Mask
) -> tuple[Lanes, Quadratic, Quadratic, Quadratic]:
    """Its value; how far its tilt settled from `start`; its next step; and what that will add to its slopes.

    A step that `moves_q` takes it to the tilted moments. Any other takes those to q's, as Newton's does.
    """
    tilt, value, misses = _settle(s, grid, start, skipped)
    step = _normal_step(misses) if moves_q else _newton_step(s, misses)
    # By Stein's identity, the misses put this much in the slopes, beside the tilt itself.
    (x, xx, y, xy, yy), of_x, of_y = misses, 2.0 * tilt[1] + 1.0, 2.0 * tilt[4] + 1.0
    spurious = (
        of_x * x + tilt[3] * y,
        0.5 * (tilt[0] * x + of_x * xx + tilt[3] * xy),
        of_y * y + tilt[3] * x,
        tilt[2] * x + of_y * xy + tilt[3] * xx,
        0.5 * (tilt[2] * y + of_y * yy + tilt[3] * xy),
    )
    return value, plus(tilt, splat(-1.0), start), step, plus(step, splat(-1.0), spurious)
