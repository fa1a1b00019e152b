"""The Laplace approximation, with the observed Hessian, and its exact gradient.

-log L = -log p(y | u) + u' Q u / 2 + log|H| / 2 - log|Q| / 2,    at the modes u
"""

from bootcover.kernels.cholesky import log_determinant
from bootcover.kernels.chunks import Chunk, add_fixed_slopes, add_to_rows, fill, get_chunk
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.families import NEGATIVE_BINOMIAL, shape_normaliser, shape_terms
from bootcover.kernels.lanes import Lanes, splat
from bootcover.kernels.layout import Layout, Work
from bootcover.kernels.modes import find_modes
from bootcover.kernels.prior import add_serial_terms, is_serial, prior_product
from bootcover.kernels.quadrature import apply_quadrature
from bootcover.kernels.slopes import add_theta_slopes, finish_adjoint, start_adjoint
from bootcover.kernels.special import stirling_remainder


@kernel
def _add_shape_terms(m: Layout, w: Work, c: Chunk) -> Lanes:
    """Returns minus the shape's normaliser, and adds the slope in log shape. `shift` holds A v."""
    shape, value, slope = w.shape[0], splat(0.0), splat(0.0)
    remainder, remainder_slope = stirling_remainder(shape)
    for i in range(c.n_rows):
        by_value, by_score, by_weight = shape_terms(m.family, w.y[c.first_row + i], w.eta[i], shape)
        slope += 0.5 * w.leverage[i] * by_weight + w.shift[i] * by_score - by_value
    for row in range(c.first_row, c.first_row + c.n_rows):
        normaliser, by_shape = shape_normaliser(m.family, w.y[row], shape, remainder, remainder_slope)
        value -= normaliser
        slope -= by_shape
    w.gradient[m.first_shape] += slope
    return value


@inlined
def _chunk_objective(m: Layout, w: Work, c: Chunk) -> Lanes:
    value = -find_modes(m, w, c, splat(1.0) > 0.0)
    value += 0.5 * prior_product(m, w, c.first_effect, c.end_effect, w.modes, w.modes)
    value += 0.5 * log_determinant(m, w, c)
    start_adjoint(m, w, c)
    if m.n_nodes > 1:
        value += apply_quadrature(m, w, c)
    finish_adjoint(m, w, c)
    for j in range(c.first_effect, c.end_effect):
        value += w.adjoint[j] * w.imbalance[j]  # what the rest of the way to the modes would change
    fill(w.shift, 0, c.n_rows, 0.0)
    add_to_rows(m, w, c, w.shift, w.adjoint)
    for i in range(c.n_rows):
        w.eta_slope[i] -= w.weight[i] * w.shift[i]
    add_fixed_slopes(m, w, c)
    add_theta_slopes(m, w, c)
    if m.first_shape < m.n_parameters:
        value += _add_shape_terms(m, w, c)
    if is_serial(m):
        value += add_serial_terms(m, w, c)
    return value


@kernel
def laplace_objective(m: Layout, w: Work) -> Lanes:
    """Minus the log-likelihood, without `response_normaliser`. The gradient must start at zero."""
    value = splat(0.0)
    w.variance[0] = 1.0
    for index in range(m.n_chunks):
        value += _chunk_objective(m, w, get_chunk(m, index))
    if m.family == NEGATIVE_BINOMIAL:
        w.gradient[m.first_shape] *= -2.0 * w.point[m.first_shape] * w.shape[0]
    return value
