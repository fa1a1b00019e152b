"""cliques.py where the zeros' logit has random terms, so that each lump has a t in both predictors.

`s.zeros` has the logit's ts, as `w.zeros` has its rows, and cliques.py serves both. Under a hurdle the
likelihood is a sum of the two. Under zero inflation (inflation.py) there is a *cross* curvature between each
lump's two ts, and another between their means over the clique.
"""

from bootcover.kernels.data.chunks import Chunk, add_to_effects, fill
from bootcover.kernels.data.layout import ZERO, Layout, Work
from bootcover.kernels.data.lumps import Clique, Lumps, cross_term, get_clique, lead_row, of_zeros
from bootcover.kernels.distributions.densities import logit
from bootcover.kernels.language.compiler import inlined
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, Mask, splat, where
from bootcover.kernels.likelihood.propagation.cliques import (
    Sums,
    add_terms,
    clear_row_terms,
    lump_total,
    set_covariances,
    set_loading_slopes,
    step_clique,
    sum_lumps,
    table_entry,
    with_effect,
)
from bootcover.kernels.likelihood.slopes import add_theta_slopes


@inlined
def own_cross(s: Lumps, k: Clique, i: int) -> Lanes:
    return s.mode_cross[lead_row(s, k, i)] + s.terms[cross_term(k, i)]


@inlined
def _cross(s: Lumps, k: Clique, i: int, j: int) -> Lanes:
    """T, between lump i's eta and lump j's zeta."""
    shared = s.terms[cross_term(k, k.n_lumps)] / (k.n_lumps * k.n_lumps)
    return shared + own_cross(s, k, i) if i == j else shared


@inlined
def between_predictors(m: Layout, w: Work, s: Lumps, k: Clique, i: int, j: int) -> Lanes:
    """The covariance of lump i's eta and lump j's zeta."""
    total = splat(0.0)
    for slot in range(m.n_slots):
        if not m.is_zero_slot[slot]:
            total += w.loading[slot, lead_row(s, k, i)] * with_effect(m, w.zeros, s, k, i, slot, j)
    return total


@deferred
def sum_zero_lumps(w: Work, s: Lumps, c: Chunk, first: int, end: int) -> None:
    for index in range(first, end):
        k = get_clique(s, index, c.first_row)
        sum_lumps(w.zeros, s.zeros, k)
        for i in range(k.n_lumps):
            s.mode_cross[lead_row(s, k, i)] = lump_total(s, k, i, w.cross_weight)


@inlined
def _add_cross_terms(m: Layout, w: Work, s: Lumps, k: Clique, slot: int, other: int) -> None:
    for i in range(k.n_lumps):
        for j in range(k.n_lumps):
            loadings = w.loading[slot, lead_row(s, k, i)] * w.zeros.loading[other, lead_row(s, k, j)]
            w.factor[table_entry(s, k, i, slot, j, other)] += _cross(s, k, i, j) * loadings


@deferred
def add_zero_terms(m: Layout, w: Work, s: Lumps, c: Chunk, first: int, end: int) -> None:
    """To H and to the effects' score."""
    fill(w.zeros.score, 0, c.n_rows, 0.0)
    for index in range(first, end):
        k = get_clique(s, index, c.first_row)
        add_terms(m, w.zeros, s.zeros, of_zeros(k))
        for slot in range(m.n_slots * s.is_inflated):
            for other in range(m.n_slots):
                if m.is_zero_slot[other] > m.is_zero_slot[slot]:
                    _add_cross_terms(m, w, s, k, slot, other)
    add_to_effects(m.zeros, w.zeros, c, w.effect_score, w.zeros.score)


@inlined
def _evaluate_hurdle_nodes(m: Layout, w: Work, s: Lumps, k: Clique, i: int) -> None:
    """`evaluate_nodes` for the logit. Eta's nodes have counted its share at the mode."""
    values, scores, first = s.node_value[i], s.node_score[i], s.lump_rows[k.first_lump]
    for node in range(s.n_nodes):
        values[node], scores[node] = 0.0, 0.0
    for index in range(s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]):
        row, own = s.row[index], s.row_score[index - first]
        trials, zeta = min(m.trials[row], 1.0), w.eta[row - k.first_row]
        is_zero = where(w.y[row] <= 0.0, trials, 0.0)
        counted, zeta = logit(is_zero, trials, zeta)[0], zeta + w.eta_step[row - k.first_row]
        for node in range(s.n_nodes):
            value, own[node], _, _ = logit(is_zero, trials, zeta + s.sd[i] * s.nodes[node])
            values[node] += value - counted
            scores[node] += own[node]


@deferred
def sweep_hurdle(m: Layout, w: Work, s: Lumps, k: Clique, skipped: Mask) -> tuple[Lanes, Sums]:
    """`sweep_clique` for the logit, after eta's."""
    w, s, k = w.zeros, s.zeros, of_zeros(k)
    trace = set_covariances(m, w, s, k)
    for i in range(k.n_lumps):
        _evaluate_hurdle_nodes(m, w, s, k, i)
    value, sums = step_clique(m, w, s, k, skipped)
    return trace + value, sums


@inlined
def _add_cross_slopes(m: Layout, w: Work, s: Lumps, k: Clique, i: int) -> None:
    row = lead_row(s, k, i)
    for slot in range(m.n_slots):
        for j in range(k.n_lumps):
            w.eta_covariance[slot, row] += _cross(s, k, i, j) * with_effect(m, w.zeros, s, k, i, slot, j)
            w.zeros.eta_covariance[slot, row] += _cross(s, k, j, i) * with_effect(m, w, s, k, i, slot, j)


@deferred
def add_zero_theta_slopes(m: Layout, w: Work, s: Lumps, c: Chunk, first: int, end: int) -> None:
    """Add zeta's to the gradient, and leave eta's work as `add_theta_slopes` and the extras read it."""
    clear_row_terms(m, w.zeros, c)
    for index in range(first, end):
        k = get_clique(s, index, c.first_row)
        set_loading_slopes(m, w.zeros, s.zeros, of_zeros(k))
        for i in range(k.n_lumps * s.is_inflated):
            _add_cross_slopes(m, w, s, k, i)
    for i in range(c.n_rows):
        w.by_extra[i, 3 * ZERO] = -w.zeros.eta_slope[i]
    add_theta_slopes(m.zeros, w.zeros, c)
