"""What a zero-inflated clique gains because its lumps depart from the normal together.

Powers do not serve, since a zero and a count depart in unlike ways. Instead every lump has a *projection*
on one grid, which keeps the part of each of its ts that the others share. With V a grid's value, this adds

    V(sum of the projections) - sum of V(projection)

The clique's value is then exact for any lumps that have the same ts.
"""

from bootcover.kernels.data.layout import Layout, Work
from bootcover.kernels.data.lumps import (
    Clique,
    Lumps,
    cross_term,
    lead_row,
    pair,
    projection_tilt,
)
from bootcover.kernels.language.compiler import inlined
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, Mask, splat, sqrt
from bootcover.kernels.language.special import exponential, logarithm
from bootcover.kernels.likelihood.propagation.cliques import Sums, set_step
from bootcover.kernels.likelihood.propagation.grid import add_grid_slopes, evaluate_grid
from bootcover.kernels.likelihood.propagation.grid_terms import laplace_tilt, make_frame, step_tilt
from bootcover.kernels.likelihood.propagation.quadratics import (
    Frame,
    Move,
    Quadratic,
    nothing,
    off_grid,
    plus,
)
from bootcover.kernels.likelihood.propagation.zero_cliques import between_predictors

_ABSORBED = 2.0  # as the 2/3 below, it was chosen against the integrals of single clusters
_SOFTNESS = 1e-4  # of the positive part of a lump's mean squared correlation, squared
_AT_ONE = 1.0 + (1.0 + _SOFTNESS) ** 0.5


@inlined
def _project(w: Work, s: Lumps, k: Clique) -> tuple[Lanes, Lanes, Lanes]:
    """Of one predictor: sets `projected_sd`. Returns the mean t's sd and move, and the mean signed r^2.

    At a correlation r with the others, a lump keeps r^(2/3) of its sd. The root of r would match their
    covariances, but the rest of its t also smooths its likelihood.
    """
    n, variance, move, likeness = k.n_lumps, splat(0.0), splat(0.0), splat(0.0)
    for i in range(n):
        squares = splat(0.0)
        for j in range(n):
            covariance = s.covariance[pair(max(i, j), min(i, j))]
            r, variance = covariance / (s.sd[i] * s.sd[j]), variance + covariance
            squares += r * abs(r) * ((i != j) / (n - 1))
        root, move = sqrt(squares * squares + _SOFTNESS), move + w.eta_step[lead_row(s, k, i)]
        s.projected_sd[i] = s.sd[i] * exponential(logarithm((squares + root) / _AT_ONE) / 3.0)
        s.projected_slope[i] = s.projected_sd[i] / (3.0 * (n - 1) * root)
        likeness += squares / n
    return sqrt(variance) / n, move / n, likeness


@inlined
def _add_sd_slopes(s: Lumps, k: Clique, slope: Lanes, curvature: Lanes, by_likeness: Lanes) -> None:
    """Of one predictor: from the slopes in the projected sds, `by_sd`, and in what `_project` returned."""
    n = k.n_lumps
    for i in range(n):
        s.by_mean[i] += slope / n
        s.curvature[pair(i, i)] += curvature / (n * n) - s.by_sd[i] * s.projected_sd[i] / (s.sd[i] * s.sd[i])
        for j in range(i):
            r = s.covariance[pair(i, j)] / (s.sd[i] * s.sd[j])
            by_square = s.by_sd[i] * s.projected_slope[i] + s.by_sd[j] * s.projected_slope[j]
            by_r = 2.0 * abs(r) * (by_square + by_likeness * (2.0 / (n * (n - 1))))
            s.curvature[pair(i, j)] += curvature / (n * n) - by_r / (s.sd[i] * s.sd[j])
            s.curvature[pair(i, i)] += by_r * r / (s.sd[i] * s.sd[i])
            s.curvature[pair(j, j)] += by_r * r / (s.sd[j] * s.sd[j])


@inlined
def _tilt_projections(
    m: Layout,
    w: Work,
    s: Lumps,
    k: Clique,
    frame: Frame,
    move: Move,
    correlation: Lanes,
    skipped: Mask,
    sums: Sums,
) -> tuple[Lanes, Quadratic, Sums]:
    """As `step_tilt`, for their sum, on the grid after theirs, less each of them."""
    n, value, ahead, total = k.n_lumps, splat(0.0), nothing(), nothing()
    for i in range(n):
        own = make_frame(s.projected_sd[i], s.zeros.projected_sd[i], correlation)
        evaluate_grid(m, w, s, k, i, own)
        laplace = laplace_tilt(w, s, k, i, own)
        part, its_ahead, sums = step_tilt(s, k, i, projection_tilt(k, i), laplace, frame, move, skipped, sums)
        value, ahead = value - part, plus(ahead, splat(-1.0), its_ahead)
        total = plus(total, splat(1.0), laplace)
        for node in range(s.n_nodes):
            together, values = s.grid_value[n * s.n_nodes + node], s.grid_value[i * s.n_nodes + node]
            for other in range(s.n_nodes):
                together[other] = together[other] + values[other] if i else values[other]
    part, its_ahead, sums = step_tilt(s, k, n, projection_tilt(k, n), total, frame, move, skipped, sums)
    return value + part, plus(ahead, splat(1.0), its_ahead), sums


@inlined
def _add_projection_slopes(
    m: Layout, w: Work, s: Lumps, k: Clique, correlation: Lanes, weight: Lanes
) -> Lanes:
    """To the rows and to `by_mean`, and set `by_sd`. Returns the slope in the means' correlation."""
    z, n, total, root = s.zeros, k.n_lumps, splat(0.0), sqrt(1.0 - correlation * correlation)
    for i in range(n):
        for node in range(s.n_nodes):
            together, shares = s.grid_share[n * s.n_nodes + node], s.grid_share[i * s.n_nodes + node]
            for other in range(s.n_nodes):
                shares[other] = weight * (together[other] - shares[other])
        by_eta, s.by_sd[i], by_zeta, by_shear, by_rest = add_grid_slopes(m, w, s, k, i)
        s.by_mean[i] += by_eta
        z.by_mean[i] += by_zeta
        z.by_sd[i] = correlation * by_shear + root * by_rest
        total += z.projected_sd[i] * (by_shear - correlation / root * by_rest)
    return total


@deferred
def sweep_projections(
    m: Layout, w: Work, s: Lumps, k: Clique, skipped: Mask, sums: Sums
) -> tuple[Lanes, Sums]:
    """What they add to the value with the trace. Adds their slopes to the clique's."""
    z, n, between = s.zeros, k.n_lumps, splat(0.0)
    for i in range(n):
        for j in range(n):
            between += between_predictors(m, w, s, k, i, j)
    (sd, move, likeness), (zero_sd, zero_move, _) = _project(w, s, k), _project(w.zeros, z, k)
    correlation = between / (n * n * sd * zero_sd)
    frame = make_frame(sd, zero_sd, correlation)
    value, ahead, sums = _tilt_projections(m, w, s, k, frame, (move, zero_move), correlation, skipped, sums)
    # Where the etas differ, their own parts would absorb some of a large value, and q would widen to gain it.
    # A piece of a cluster overstates it likewise.
    value *= s.pair_weight[k.number]
    kept = 1.0 / (1.0 + _ABSORBED * (s.pair_weight[k.number] - likeness) * abs(value))
    value, weight = kept * value, kept * kept * s.pair_weight[k.number]
    by_correlation = _add_projection_slopes(m, w, s, k, correlation, weight)
    slope, curvature, zero_slope, cross, zero_curvature = off_grid(plus(nothing(), weight, ahead), frame)
    by_log = by_correlation * correlation
    _add_sd_slopes(s, k, slope, curvature + by_log / (sd * sd), _ABSORBED * value * abs(value))
    _add_sd_slopes(z, k, zero_slope, zero_curvature + by_log / (zero_sd * zero_sd), splat(0.0))
    cross -= by_correlation / (sd * zero_sd)
    sums = set_step(s, cross_term(k, n), cross - s.terms[cross_term(k, n)], sd * zero_sd, skipped, sums)
    for i in range(n):
        s.by_mean[i] += cross * zero_move / n
        z.by_mean[i] += cross * move / n
    return value + between * s.terms[cross_term(k, n)] / (n * n), sums
