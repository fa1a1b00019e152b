"""One clique's terms: what they add to H, and their steps. sweeps.py has the notation."""

from bootcover.kernels.data.chunks import Chunk
from bootcover.kernels.data.layout import Layout, Work
from bootcover.kernels.data.lumps import (
    PER_LUMP,
    SLOPE,
    TILT_CURVATURE,
    TILT_SLOPE,
    Clique,
    Lumps,
    lead_row,
    pair,
)
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import Lanes, Mask, splat, sqrt, where
from bootcover.kernels.language.structs import LaneVector
from bootcover.kernels.likelihood.propagation.powers import (
    add_power_slopes,
    set_departures,
    set_powers,
)
from bootcover.kernels.likelihood.propagation.tilting import evaluate_nodes, set_row_slopes, tilt

_LEAST_VARIANCE = 1e-10  # of a t, which has none where an sd is zero

Sums = tuple[Lanes, Lanes]  # the new steps' squares, and their products with the last ones


@inlined
def _curvature(s: Lumps, k: Clique, i: int, j: int) -> Lanes:
    """T, for j <= i."""
    term = s.terms[k.first_pair + pair(i, j)]
    return term + s.mode_weight[lead_row(s, k, i)] if i == j else term


@inlined
def table_entry(s: Lumps, k: Clique, i: int, slot: int, j: int, other: int) -> int:
    return s.entry[s.entry_row[k.first_lump + i, slot] + s.entry_column[k.first_lump + j, other]]


@kernel
def add_terms(m: Layout, w: Work, s: Lumps, k: Clique) -> None:
    """H += A' T A, and each lump's slope at its mode goes to its lead row's score."""
    for i in range(k.n_lumps):
        row = lead_row(s, k, i)
        w.score[row] = s.mode_score[row] + s.terms[k.first_term + PER_LUMP * i + SLOPE]
        for j in range(i + 1):
            curvature, other_row = _curvature(s, k, i, j) * (0.5 if i == j else 1.0), lead_row(s, k, j)
            for slot in range(m.n_slots):
                left, own = curvature * w.loading[slot, row], s.entry_column[k.first_lump + i, slot]
                for other in range(m.n_slots):
                    count = 2.0 if s.entry_column[k.first_lump + j, other] == own else 1.0
                    w.factor[table_entry(s, k, i, slot, j, other)] += (
                        count * left * w.loading[other, other_row]
                    )


@inlined
def with_effect(m: Layout, w: Work, s: Lumps, k: Clique, i: int, slot: int, j: int) -> Lanes:
    """The covariance of lump i's effect in this slot with lump j's t."""
    total, row = splat(0.0), lead_row(s, k, j)
    for other in range(m.n_slots):
        total += w.inverse[table_entry(s, k, i, slot, j, other)] * w.loading[other, row]
    return total


@inlined
def set_covariances(m: Layout, w: Work, s: Lumps, k: Clique) -> Lanes:
    """Returns tr(T Cov t) / 2."""
    trace = splat(0.0)
    for i in range(k.n_lumps):
        row = lead_row(s, k, i)
        for j in range(i + 1):
            total = splat(_LEAST_VARIANCE if i == j else 0.0)
            for slot in range(m.n_slots):
                total += w.loading[slot, row] * with_effect(m, w, s, k, i, slot, j)
            s.covariance[pair(i, j)] = total
            trace += total * _curvature(s, k, i, j) * (0.5 if i == j else 1.0)
        s.sd[i] = sqrt(s.covariance[pair(i, i)])
    return trace


@inlined
def set_step(s: Lumps, term: int, step: Lanes, unit: Lanes, skipped: Mask, sums: Sums) -> Sums:
    last, weighted = s.steps[term], step * unit * unit
    s.steps[term] = where(skipped, last, step)
    if s.is_inflated:
        s.step_weights[term] = unit * unit
    return sums[0] + step * weighted, sums[1] + last * weighted


@inlined
def set_term_steps(w: Work, s: Lumps, k: Clique, skipped: Mask, sums: Sums) -> Sums:
    """Towards the slopes of the clique's value: `curvature` and `by_mean`."""
    for i in range(k.n_lumps):
        for j in range(i + 1):
            step = s.curvature[pair(i, j)] - _curvature(s, k, i, j)
            sums = set_step(s, k.first_pair + pair(i, j), step, s.sd[i] * s.sd[j], skipped, sums)
    for i in range(k.n_lumps):
        slope = s.by_mean[i]  # at the mean, and a term is at the mode
        for j in range(k.n_lumps):
            slope += s.curvature[pair(max(i, j), min(i, j))] * w.eta_step[lead_row(s, k, j)]
        step = slope - w.score[lead_row(s, k, i)]
        sums = set_step(s, k.first_term + PER_LUMP * i + SLOPE, step, s.sd[i], skipped, sums)
    return sums


@kernel
def step_clique(m: Layout, w: Work, s: Lumps, k: Clique, skipped: Mask) -> tuple[Lanes, Sums]:
    """From its lumps' values at their nodes, set its steps, but in the `skipped` lanes. Returns its value."""
    value, sums = splat(0.0), (splat(0.0), splat(0.0))
    for i in range(k.n_lumps):
        set_departures(s, i)
    set_powers(s, k)
    for i in range(k.n_lumps):
        own, slope_step, curvature_step = tilt(w, s, k, i, skipped)
        value, terms, sd = value + own, k.first_term + PER_LUMP * i, s.sd[i]
        slope_step += curvature_step * w.eta_step[lead_row(s, k, i)]
        sums = set_step(s, terms + TILT_SLOPE, slope_step, sd, skipped, sums)
        sums = set_step(s, terms + TILT_CURVATURE, curvature_step, sd * sd, skipped, sums)
    if k.n_lumps > 1:
        add_power_slopes(s, k)
    for i in range(k.n_lumps):
        set_row_slopes(m, w, s, k, i)
        s.curvature[pair(i, i)] = -s.by_sd[i] / s.sd[i]
    return value, set_term_steps(w, s, k, skipped, sums)


@inlined
def sweep_clique(m: Layout, w: Work, s: Lumps, k: Clique, skipped: Mask) -> tuple[Lanes, Sums]:
    """`step_clique` under the present q. Its value has the trace in it."""
    trace = set_covariances(m, w, s, k)
    for i in range(k.n_lumps):
        evaluate_nodes(m.family, m, w, s, k, i, s.sd[i])
    value, sums = step_clique(m, w, s, k, skipped)
    return trace + value, sums


@inlined
def lump_total(s: Lumps, k: Clique, i: int, values: LaneVector) -> Lanes:
    total = splat(0.0)
    for index in range(s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]):
        total += values[s.row[index] - k.first_row]
    return total


@inlined
def sum_lumps(w: Work, s: Lumps, k: Clique) -> None:
    for i in range(k.n_lumps):
        s.mode_score[lead_row(s, k, i)] = lump_total(s, k, i, w.score)
        s.mode_weight[lead_row(s, k, i)] = lump_total(s, k, i, w.weight)


@inlined
def set_loading_slopes(m: Layout, w: Work, s: Lumps, k: Clique) -> None:
    """C A' T, at each lump's own effects, as `add_theta_slopes` takes it."""
    for i in range(k.n_lumps):
        row = lead_row(s, k, i)
        w.weight[row] = 1.0
        for slot in range(m.n_slots):
            total = splat(0.0)
            for j in range(k.n_lumps):
                total += _curvature(s, k, max(i, j), min(i, j)) * with_effect(m, w, s, k, i, slot, j)
            w.eta_covariance[slot, row] = total


@inlined
def clear_row_terms(m: Layout, w: Work, c: Chunk) -> None:
    """The gradient's steps that follow the modes then add nothing."""
    for i in range(c.n_rows):
        w.weight[i], w.leverage[i], w.eta_adjoint[i] = 0.0, 0.0, 0.0
        for slot in range(m.n_slots):
            w.eta_covariance[slot, i] = 0.0
