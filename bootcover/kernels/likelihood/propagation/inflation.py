"""A clique's sweep under zero inflation with random terms, where a zero's likelihood joins both predictors.

Each lump's value is taken on a grid of its own, which is exact for a lone lump.
"""

from bootcover.kernels.data.layout import DISPERSION, Layout, Work
from bootcover.kernels.data.lumps import (
    Clique,
    Lumps,
    cross_term,
    lump_tilt,
    of_zeros,
    pair,
)
from bootcover.kernels.language.compiler import inlined
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, Mask, splat
from bootcover.kernels.likelihood.propagation.cliques import Sums, set_covariances, set_step, set_term_steps
from bootcover.kernels.likelihood.propagation.grid import add_grid_slopes, evaluate_grid
from bootcover.kernels.likelihood.propagation.grid_terms import laplace_tilt, lump_move, make_frame, step_tilt
from bootcover.kernels.likelihood.propagation.projections import sweep_projections
from bootcover.kernels.likelihood.propagation.quadratics import (
    off_grid,
    plus,
)
from bootcover.kernels.likelihood.propagation.tilting import rule_error
from bootcover.kernels.likelihood.propagation.zero_cliques import between_predictors, own_cross


@inlined
def _sweep_lump(
    m: Layout, w: Work, s: Lumps, k: Clique, i: int, skipped: Mask, sums: Sums
) -> tuple[Lanes, Sums]:
    """Its value with its cross curvature's trace. Starts the clique's slopes with its own."""
    z, between = s.zeros, between_predictors(m, w, s, k, i, i)
    frame = make_frame(s.sd[i], z.sd[i], between / (s.sd[i] * z.sd[i]))
    evaluate_grid(m, w, s, k, i, frame)
    laplace, move = laplace_tilt(w, s, k, i, frame), lump_move(w, s, k, i)
    value, ahead, sums = step_tilt(s, k, i, lump_tilt(k, i), laplace, frame, move, skipped, sums)
    for index in range(s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]):
        row = s.row[index] - k.first_row
        w.eta_slope[row], w.zeros.eta_slope[row], w.by_extra[row, 3 * DISPERSION] = 0.0, 0.0, 0.0
    by_eta, by_sd, by_zeta, by_shear, by_rest = add_grid_slopes(m, w, s, k, i)
    sd, shear, rest = frame
    x, xx = sd * by_eta + shear * by_zeta, 0.5 * (sd * by_sd + shear * by_shear)
    slopes = plus((x, xx, rest * by_zeta, rest * by_shear, 0.5 * rest * by_rest), splat(1.0), ahead)
    slope, curvature, zero_slope, cross, zero_curvature = off_grid(slopes, frame)
    s.by_mean[i], z.by_mean[i] = slope + cross * move[1], zero_slope + cross * move[0]  # at the other's mode
    sums = set_step(s, cross_term(k, i), cross - own_cross(s, k, i), sd * z.sd[i], skipped, sums)
    (error, of_sd), (zero_error, of_zero_sd) = rule_error(s, i), rule_error(z, i)
    for j in range(i):
        s.curvature[pair(i, j)], z.curvature[pair(i, j)] = 0.0, 0.0
    s.curvature[pair(i, i)] = curvature + of_sd / sd
    z.curvature[pair(i, i)] = zero_curvature + of_zero_sd / z.sd[i]
    return value - error - zero_error + between * own_cross(s, k, i), sums


@deferred
def sweep_inflated_clique(m: Layout, w: Work, s: Lumps, k: Clique, skipped: Mask) -> tuple[Lanes, Sums]:
    """As `sweep_clique`."""
    z, sums = s.zeros, (splat(0.0), splat(0.0))
    value = set_covariances(m, w, s, k) + set_covariances(m, w.zeros, z, of_zeros(k))
    for i in range(k.n_lumps):
        own, sums = _sweep_lump(m, w, s, k, i, skipped, sums)
        value += own
    if k.n_lumps > 1:
        own, sums = sweep_projections(m, w, s, k, skipped, sums)
        value += own
    return value, set_term_steps(w.zeros, z, of_zeros(k), skipped, set_term_steps(w, s, k, skipped, sums))
