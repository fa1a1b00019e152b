"""The Gaussian likelihood from the cross-products of Z, X and y, with no pass over the rows.

With G = H^-1 Lambda' Z' [X y], beta and the sum of squares come from [X y]'[X y] - G' H G. Whiten G's columns
for X by S, and let its last column be u / sigma. The gradient in a term's block of Lambda is then

    Lambda^-T x (the sum over the term's sites of I - H^-1 - G G')

Both steps subtract, so they serve only while few digits cancel. gaussian.py has the form that always holds.
"""

import math

from bootcover.kernels.cholesky import factorise, invert_on_pattern, log_determinant
from bootcover.kernels.chunks import (
    Chunk,
    add_to_rows,
    copy,
    fill,
    get_chunk,
    pair_index,
    set_fixed_part,
    set_loadings,
)
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.fixed import factorise_information, solve_information, whiten
from bootcover.kernels.lanes import Lanes, any_lane, splat, where
from bootcover.kernels.layout import Layout, Work
from bootcover.kernels.special import LOG_2PI, logarithm
from bootcover.kernels.structs import LaneVector

_TINY = 1e-50  # stands for a zero on Lambda's diagonal, by which the gradient is divided
_MOST_CANCELLATION = 1e5  # by which a subtraction may multiply the objective's rounding error
_MOST_SIGNAL = 1e8  # the response's sum of squares over the residuals'
_LEAST_PIVOTS = 1e-7  # the product of Lambda's diagonal, but for each term's last entry


@kernel
def set_response_products(m: Layout, w: Work) -> None:
    fill(w.zy, 0, m.n_effects, 0.0)
    for slot in range(m.n_slots):
        for i in range(m.n_rows):
            w.zy[m.effect[slot, i]] += m.z[slot, i] * w.y[i]
    fill(w.xy, 0, m.n_fixed, 0.0)
    squares = splat(0.0)
    for i in range(m.n_rows):
        x, y = m.x[i], w.y[i]
        squares += y * y
        for j in range(m.n_fixed):
            w.xy[j] += x[j] * y
    w.yy[0] = squares


@inlined
def _set_thetas(m: Layout, w: Work) -> bool:
    """Lambda with no zero on its diagonal. Returns whether it is safe to divide by."""
    pivots = splat(1.0)
    copy(w.theta, w.point, 0, m.first_angle)
    for slot in range(m.n_slots):
        t = m.diagonal_theta[slot]
        w.theta[t] = where(abs(w.theta[t]) < _TINY, _TINY, w.theta[t])
        if t + 1 < m.first_angle and m.theta_column[t + 1] == slot:
            pivots *= where(abs(w.theta[t]) < 1.0, abs(w.theta[t]), 1.0)
    return not any_lane(pivots < _LEAST_PIVOTS)


@kernel
def _assemble(m: Layout, w: Work) -> None:
    """factor = H and solutions = Lambda' Z' [X y]."""
    p = m.n_fixed
    fill(w.factor, 0, m.column_start[m.n_effects], 0.0)
    for j in range(m.n_effects):
        w.factor[m.column_start[j]] = 1.0
    for a in range(m.first_angle):
        row, column, theta = m.theta_row[a], m.theta_column[a], w.theta[a]
        for b in range(m.first_angle):
            if m.theta_column[b] <= column:
                pair, product = pair_index(column, m.theta_column[b]), theta * w.theta[b]
                target, source = m.pair_entry[pair], m.pair_entry[pair_index(row, m.theta_row[b])]
                for cell in range(m.pair_cells[pair], m.pair_cells[pair + 1]):
                    w.factor[target[m.cell_row[cell]]] += product * m.zz[source[m.cell_row[cell]]]
        sites = pair_index(column, column)
        for cell in range(m.pair_cells[sites], m.pair_cells[sites + 1]):
            effect = m.effect[row, m.cell_row[cell]]
            solution, zx = w.solutions[effect - (row - column)], m.zx[effect]
            if row == column:  # which comes first in its column
                for k in range(p):
                    solution[k] = theta * zx[k]
                solution[p] = theta * w.zy[effect]
            else:
                for k in range(p):
                    solution[k] += theta * zx[k]
                solution[p] += theta * w.zy[effect]


@inlined
def _subtract(target: LaneVector, multiplier: Lanes, source: LaneVector, first: int, end: int) -> None:
    for k in range(first, end):
        target[k] -= multiplier * source[k]


@kernel
def _eliminate_effects(m: Layout, w: Work) -> Lanes:
    """solutions = L^-1 solutions. Sets S and beta's score, and returns the sum of squares at beta = 0."""
    p, squares = m.n_fixed, w.yy[0]
    copy(w.fixed_score, w.xy, 0, p)
    for k in range(p):
        for other in range(k + 1):
            w.information[k, other] = m.xx[k, other]
    for j in range(m.n_effects):
        solution, first = w.solutions[j], m.column_start[j]
        for entry in range(first + 1, m.column_start[j + 1]):
            _subtract(w.solutions[m.entry_row[entry]], w.factor[entry], solution, 0, p + 1)
        reciprocal, response = w.factor[first], solution[p]
        squares -= reciprocal * response * response
        for k in range(p):
            scaled = reciprocal * solution[k]
            w.fixed_score[k] -= scaled * response
            _subtract(w.information[k], scaled, solution, 0, k + 1)
    return squares


@kernel
def _substitute_back(m: Layout, w: Work) -> None:
    """Finish the solve, for the modes and, under REML, for X's whitened columns."""
    p = m.n_fixed
    first_column = 0 if m.restricted else p
    for j in range(m.n_effects):
        solution = w.solutions[j]
        response = solution[p]
        for k in range(p):
            response -= solution[k] * w.beta[k]
        solution[p] = response
        if m.restricted:
            whiten(m, w, solution)
    for j in range(m.n_effects - 1, -1, -1):
        solution, first = w.solutions[j], m.column_start[j]
        for k in range(first_column, p + 1):
            value = solution[k] * w.factor[first]
            for entry in range(first + 1, m.column_start[j + 1]):
                value -= w.factor[entry] * w.solutions[m.entry_row[entry], k]
            solution[k] = value
        w.modes[j] = solution[p]


@inlined
def _recount_squares(m: Layout, w: Work, c: Chunk) -> Lanes:
    """The penalised sum of squares, from the residuals themselves."""
    set_loadings(m, w, c)
    set_fixed_part(m, w, c)
    add_to_rows(m, w, c, w.eta, w.modes)
    squares = splat(0.0)
    for i in range(m.n_rows):
        squares += (w.y[i] - w.eta[i]) * (w.y[i] - w.eta[i])
    for j in range(m.n_effects):
        squares += w.modes[j] * w.modes[j]
    return squares


@kernel
def _set_gradient(m: Layout, w: Work) -> None:
    """And the share of it that comes from the determinants, in which the response has no part."""
    n_whitened, scale = m.n_fixed if m.restricted else 0, 1.0 / w.variance[0]
    for t in range(m.first_angle - 1, -1, -1):
        row, column = m.theta_row[t], m.theta_column[t]
        pair, identity = pair_index(row, column), 1.0 if row == column else 0.0
        by_determinants = by_squares = splat(0.0)
        for cell in range(m.pair_cells[pair], m.pair_cells[pair + 1]):
            i = m.cell_row[cell]
            left, right = w.solutions[m.effect[row, i]], w.solutions[m.effect[column, i]]
            share = identity - w.inverse[m.pair_entry[pair, i]]
            for k in range(n_whitened):
                share -= left[k] * right[k]
            by_determinants += share
            by_squares -= left[m.n_fixed] * right[m.n_fixed]
        total, diagonal, below = by_determinants + scale * by_squares, m.diagonal_theta[row], 1
        while t + below < m.first_angle and m.theta_column[t + below] == column:
            total -= w.theta[diagonal + below] * w.gradient[t + below]
            by_determinants -= w.theta[diagonal + below] * w.determinant_gradient[t + below]
            below += 1
        w.gradient[t] = total / w.theta[diagonal]
        w.determinant_gradient[t] = by_determinants / w.theta[diagonal]


@kernel
def cross_product_objective(m: Layout, w: Work) -> tuple[Lanes, bool]:
    """What `gaussian_objective` gives, and true; or false, with no gradient, if it would lose digits."""
    c, df = get_chunk(m, 0), m.residual_df
    fill(w.determinant_gradient, 0, m.n_parameters, math.nan)
    if not _set_thetas(m, w):
        return splat(0.0), False
    _assemble(m, w)
    factorise(m, w, c)
    squares = _eliminate_effects(m, w)
    log_information = factorise_information(m, w)
    copy(w.beta, w.fixed_score, 0, m.n_fixed)
    squares -= solve_information(m, w, w.beta)
    is_accurate = w.yy[0] < _MOST_SIGNAL * squares
    for j in range(m.n_fixed):
        is_accurate &= m.xx[j, j] * w.information[j, j] * w.information[j, j] < _MOST_CANCELLATION
    if any_lane(~is_accurate):
        return splat(0.0), False
    _substitute_back(m, w)
    if any_lane(w.yy[0] > _MOST_CANCELLATION * (splat(1.0) if m.known_scale else squares / df)):
        squares = _recount_squares(m, w, c)
    w.variance[0] = splat(1.0) if m.known_scale else squares / df
    value = squares / w.variance[0] + df * (LOG_2PI + logarithm(w.variance[0])) + log_determinant(m, w, c)
    if m.restricted:
        value += log_information
    invert_on_pattern(m, w, c)
    _set_gradient(m, w)
    return 0.5 * value, True
