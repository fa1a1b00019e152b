"""A zero-inflated lump's log-likelihood on a grid of both predictors.

With x and y standard normal, a *frame* moves eta from its mean by sd x, and zeta by shear x + rest y. A row's
likelihood is linear in its chance of a zero. So with p and e that chance before and after its response is
seen, at zeta's mode, multiplying the odds by G multiplies the likelihood by

    (1 - e + e G) / (1 - p + p G)

The family's density is therefore needed only at the nodes of x.
"""

from bootcover.kernels.data.layout import DISPERSION, ZERO, Layout, Work
from bootcover.kernels.data.lumps import Clique, Lumps, lead_row
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import Lanes, at_least, splat
from bootcover.kernels.language.special import exponential, log
from bootcover.kernels.likelihood.propagation.quadratics import Frame, Quadratic
from bootcover.kernels.likelihood.propagation.tilting import evaluate_nodes

_ROWS_A_PRODUCT = 4  # which share a logarithm, and do not overflow until zeta has moved by 175


@inlined
def _chances(m: Layout, w: Work, s: Lumps, row: int, place: int, node: int) -> tuple[Lanes, Lanes, Lanes]:
    """p, e and 1 - e, from what `evaluate_nodes` left."""
    before = w.zero_chance[row] if m.trials[row] else splat(0.0)
    after = before + s.row_by_extra[place, ZERO * s.n_nodes + node]
    return before, after, at_least(1.0 - after, 0.0)


@kernel
def evaluate_grid(m: Layout, w: Work, s: Lumps, k: Clique, i: int, frame: Frame) -> None:
    """Fill grid i with lump i's log-likelihood."""
    (sd, shear, rest), odds = frame, s.zeros.node_odds[i]
    first, end = s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]
    evaluate_nodes(m.family, m, w, s, k, i, sd)
    for node in range(s.n_nodes):
        s.node_odds[i, node] = exponential(w.zeros.eta_step[lead_row(s, k, i)] + shear * s.nodes[node])
        odds[node] = exponential(rest * s.nodes[node])
    for node in range(s.n_nodes):
        values, products = s.grid_value[i * s.n_nodes + node], s.margin
        for other in range(s.n_nodes):
            values[other], products[other] = s.node_value[i, node], 1.0
        for index in range(first, end):
            before, after, own = _chances(m, w, s, s.row[index], index - s.lump_rows[k.first_lump], node)
            above, below = after * s.node_odds[i, node], before * s.node_odds[i, node]
            for other in range(s.n_nodes):
                products[other] *= (own + above * odds[other]) / (1.0 - before + below * odds[other])
            if (end - 1 - index) % _ROWS_A_PRODUCT == 0:
                for other in range(s.n_nodes):
                    values[other], products[other] = values[other] + log(products[other]), 1.0


@kernel
def add_grid_slopes(m: Layout, w: Work, s: Lumps, k: Clique, i: int) -> Quadratic:
    """To lump i's rows, by its grid's shares. Returns the slopes in eta, sd, zeta, shear and rest."""
    odds = s.zeros.node_odds[i]
    by_eta = by_sd = by_zeta = by_shear = by_rest = splat(0.0)
    for index in range(s.lump_rows[k.first_lump + i], s.lump_rows[k.first_lump + i + 1]):
        row, place = s.row[index], index - s.lump_rows[k.first_lump]
        score = zero_score = by_dispersion = splat(0.0)
        for node in range(s.n_nodes):
            before, after, own = _chances(m, w, s, row, place, node)
            shares = s.grid_share[i * s.n_nodes + node]
            kept = moved = spread = splat(0.0)
            for other in range(s.n_nodes):
                factor = s.node_odds[i, node] * odds[other]
                below = 1.0 - before + before * factor
                share = shares[other] / ((own + after * factor) * below)
                kept, moved = kept + share * below, moved + share * factor
                spread += share * factor * s.nodes[other]
            by_dispersion += kept * s.row_by_extra[place, DISPERSION * s.n_nodes + node]
            kept, moved = kept * s.row_score[place, node], moved * (after - before)
            score, zero_score = score + kept, zero_score + moved
            by_sd, by_shear = by_sd + kept * s.nodes[node], by_shear + moved * s.nodes[node]
            by_rest += spread * (after - before)
        w.eta_slope[row - k.first_row] -= score
        w.zeros.eta_slope[row - k.first_row] -= zero_score
        w.by_extra[row - k.first_row, 3 * DISPERSION] += by_dispersion
        by_eta, by_zeta = by_eta + score, by_zeta + zero_score
    return by_eta, by_sd, by_zeta, by_shear, by_rest
