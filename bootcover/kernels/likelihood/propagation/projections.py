"""What a zero-inflated clique's lumps depart from the normal together.

Powers do not serve, since a zero and a count depart in unlike ways. Instead each predictor is regressed on
its mean over the clique, so that every lump has a *projection* on one grid. With V a grid's value, this adds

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
)
from bootcover.kernels.language.compiler import inlined
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, Mask, splat, sqrt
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


@inlined
def _regress_on_mean(w: Work, s: Lumps, k: Clique) -> tuple[Lanes, Lanes]:
    """Of one predictor: sets each lump's `projected_sd`, and returns the mean's sd and move."""
    variance = move = splat(0.0)
    for i in range(k.n_lumps):
        total = splat(0.0)
        for j in range(k.n_lumps):
            total += s.covariance[pair(max(i, j), min(i, j))]
        s.projected_sd[i], variance, move = total, variance + total, move + w.eta_step[lead_row(s, k, i)]
    sd = sqrt(variance)
    for i in range(k.n_lumps):
        # The rest of a lump's t smooths its likelihood, so the regression is shrunk by its correlation.
        s.projected_sd[i] *= abs(s.projected_sd[i]) / (variance * s.sd[i])
    return sd / k.n_lumps, move / k.n_lumps


@inlined
def _add_regression_slopes(s: Lumps, k: Clique, sd: Lanes, slope: Lanes, curvature: Lanes) -> None:
    """Of one predictor: from `by_sd`, the slopes in the projected sds, and from those of the mean's own."""
    n = k.n_lumps
    for i in range(n):
        by_log = s.by_sd[i] * s.projected_sd[i]
        s.curvature[pair(i, i)] += by_log / (s.sd[i] * s.sd[i])
        s.by_sd[i] *= 2.0 * sqrt(abs(s.projected_sd[i]) / s.sd[i])
        curvature += 2.0 * by_log / (sd * sd)
    per_sd, curvature = 1.0 / (n * sd), curvature / (n * n)
    for i in range(n):
        s.by_mean[i] += slope / n
        for j in range(i + 1):
            s.curvature[pair(i, j)] += curvature - (s.by_sd[i] + s.by_sd[j]) * per_sd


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
        part, its_ahead, sums = step_tilt(s, k, i, n + i, laplace, frame, move, skipped, sums)
        value, ahead = value - part, plus(ahead, splat(-1.0), its_ahead)
        total = plus(total, splat(1.0), laplace)
        for node in range(s.n_nodes):
            together, values = s.grid_value[n * s.n_nodes + node], s.grid_value[i * s.n_nodes + node]
            for other in range(s.n_nodes):
                together[other] = together[other] + values[other] if i else values[other]
    part, its_ahead, sums = step_tilt(s, k, n, 2 * n, total, frame, move, skipped, sums)
    return value + part, plus(ahead, splat(1.0), its_ahead), sums


@inlined
def _add_projection_slopes(m: Layout, w: Work, s: Lumps, k: Clique, correlation: Lanes) -> Lanes:
    """To the rows and to `by_mean`, and set `by_sd`. Returns the slope in the means' correlation."""
    z, n, total, root = s.zeros, k.n_lumps, splat(0.0), sqrt(1.0 - correlation * correlation)
    for i in range(n):
        for node in range(s.n_nodes):
            together, shares = s.grid_share[n * s.n_nodes + node], s.grid_share[i * s.n_nodes + node]
            for other in range(s.n_nodes):
                shares[other] = s.pair_weight[k.number] * (together[other] - shares[other])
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
    (sd, move), (zero_sd, zero_move) = _regress_on_mean(w, s, k), _regress_on_mean(w.zeros, z, k)
    correlation, weight = between / (n * n * sd * zero_sd), splat(s.pair_weight[k.number])
    frame = make_frame(sd, zero_sd, correlation)
    value, ahead, sums = _tilt_projections(m, w, s, k, frame, (move, zero_move), correlation, skipped, sums)
    by_correlation = _add_projection_slopes(m, w, s, k, correlation)
    slope, curvature, zero_slope, cross, zero_curvature = off_grid(plus(nothing(), weight, ahead), frame)
    by_log = by_correlation * correlation
    _add_regression_slopes(s, k, sd, slope, curvature + by_log / (sd * sd))
    _add_regression_slopes(z, k, zero_sd, zero_slope, zero_curvature + by_log / (zero_sd * zero_sd))
    cross -= by_correlation / (sd * zero_sd)
    sums = set_step(s, cross_term(k, n), cross - s.terms[cross_term(k, n)], sd * zero_sd, skipped, sums)
    for i in range(n):
        s.by_mean[i] += cross * zero_move / n
        z.by_mean[i] += cross * move / n
    return weight * value + between * s.terms[cross_term(k, n)] / (n * n), sums
