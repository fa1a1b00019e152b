"""Adaptive Gauss-Hermite quadrature over one scalar effect, as a correction to the Laplace terms."""

from bootcover.kernels.chunks import Chunk
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.families import shape_terms
from bootcover.kernels.lanes import Lanes, splat, sqrt
from bootcover.kernels.layout import Layout, Work
from bootcover.kernels.modes import row_terms
from bootcover.kernels.special import exp, log


@inlined
def _at_node(m: Layout, w: Work, c: Chunk, j: int, away: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """At `away` from effect j's mode: the log posterior, z' score, and the slope in log shape."""
    effect = w.modes[j] + away
    height, pull, by_shape = -0.5 * effect * effect, splat(0.0), splat(0.0)
    for row in range(m.component_rows[j], m.component_rows[j + 1]):
        i = row - c.first_row
        eta = w.eta[i] + w.loading[0, i] * away
        value, w.shift[i], _, _ = row_terms(m, w, row, eta)
        height += value
        pull += m.z[0, row] * w.shift[i]
        if m.first_shape < m.n_parameters:
            by_shape += shape_terms(m.family, w.y[row], eta, w.shape[0])[0]
    return height, pull, by_shape


@kernel
def apply_quadrature(m: Layout, w: Work, c: Chunk) -> Lanes:
    """Replace the slopes at the mode by their means over the nodes. Returns the objective's change.

    The nodes' spacing depends on H, which multiplies the determinant's share, C, by 1 + E[slope x away].
    """
    change, theta = splat(0.0), w.point[m.first_theta]
    for j in range(c.first_effect, c.end_effect):
        first, end = m.component_rows[j] - c.first_row, m.component_rows[j + 1] - c.first_row
        spacing, peak, peak_by_shape = sqrt(w.inverse[j]), splat(0.0), splat(0.0)
        mass = slope = stretch = by_theta = by_shape = splat(0.0)
        for i in range(first, end):
            w.eta_slope[i] = 0.0
        for node in range(m.n_nodes):  # the first is the mode itself
            away = spacing * m.nodes[node]
            height, pull, node_by_shape = _at_node(m, w, c, j, away)
            if node == 0:
                peak, peak_by_shape = height, node_by_shape
            share = m.node_weights[node] * exp(height - peak)
            node_slope = theta * pull - w.modes[j] - away
            mass += share
            slope += share * node_slope
            stretch += share * node_slope * away
            by_theta += share * pull * away
            by_shape += share * (node_by_shape - peak_by_shape)
            for i in range(first, end):
                w.eta_slope[i] -= share * w.shift[i]
        scale = 1.0 / mass
        for i in range(first, end):
            w.eta_slope[i] *= scale
        w.adjoint[j] = -slope * scale
        w.inverse[j] *= 1.0 + stretch * scale
        w.gradient[m.first_theta] -= by_theta * scale
        if m.first_shape < m.n_parameters:
            w.gradient[m.first_shape] -= by_shape * scale
        change -= log(mass)
    return change
