"""The likelihood by expectation propagation, with quadrature in each lump: see tilting.py.

    log L = max over normal distributions q of the effects:  the lumps' values - KL(q, prior)

At the maximum, q is the prior times a quadratic in each clique's ts, whose *terms* are the slopes of its
value in their means and covariances. So H = Q + A' T A, and sweeps find T by iteration, from the Laplace
approximation's. The likelihood is stationary in q, so the gradient needs no adjoint.
"""

import math

from bootcover.kernels.algebra.prior import prior_product, start_from_prior
from bootcover.kernels.algebra.solver import factorise, invert_on_pattern, log_determinant, solve
from bootcover.kernels.data.chunks import (
    Chunk,
    add_to_effects,
    copy,
    fill,
    get_chunk,
    set_rows,
)
from bootcover.kernels.data.layout import Layout, Work
from bootcover.kernels.data.levels import add_level_slopes
from bootcover.kernels.data.lumps import (
    Clique,
    Lumps,
    get_clique,
)
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import (
    Lanes,
    Mask,
    any_lane,
    at_least,
    at_most,
    every_lane,
    no_lane,
    splat,
    where,
)
from bootcover.kernels.likelihood.modes import find_modes
from bootcover.kernels.likelihood.propagation.cliques import (
    Sums,
    add_terms,
    clear_row_terms,
    set_loading_slopes,
    sum_lumps,
    sweep_clique,
)
from bootcover.kernels.likelihood.propagation.inflation import sweep_inflated_clique
from bootcover.kernels.likelihood.propagation.mixing import mix_sweeps
from bootcover.kernels.likelihood.propagation.zero_cliques import (
    add_zero_terms,
    add_zero_theta_slopes,
    sum_zero_lumps,
    sweep_hurdle,
)
from bootcover.kernels.likelihood.slopes import set_leverages

EXACT, ROUGH = 1e-12, 1e-6  # tolerances; at the first, the gradient can be differenced
_MAX_SWEEPS = 60
_UNSETTLED = 1e-2  # a chunk that still takes larger squared steps after those has failed
_GROWTH, _LEAST_RATE, _HOPELESS_RATE = 1.5, 0.02, 1e-3


@kernel
def forget_terms(m: Layout, w: Work, s: Lumps) -> None:
    """For new responses, with a guess at their modes in the work."""
    copy(s.modes, w.modes, 0, m.n_effects)
    fill(s.terms, 0, s.clique_terms[s.chunk_cliques[m.n_chunks]], 0.0)


@inlined
def _set_distribution(m: Layout, w: Work, s: Lumps, c: Chunk, first: int, end: int) -> Mask:
    """The mean in `modes`, its distance from the mode in `eta_step`, and C. Returns where there is none."""
    copy(w.modes, s.modes, c.first_effect, c.end_effect)
    start_from_prior(m, w, c)
    fill(w.score, 0, c.n_rows, 0.0)
    for index in range(first, end):
        add_terms(m, w, s, get_clique(s, index, c.first_row))
    add_to_effects(m, w, c, w.effect_score, w.score)
    if m.has_zero_terms:
        add_zero_terms(m, w, s, c, first, end)
    factorise(m, w, c)
    solve(m, w, c, w.effect_score)
    invert_on_pattern(m, w, c)
    set_rows(m, w, c, w.eta_step, w.effect_score)
    if m.has_zero_terms:
        set_rows(m.zeros, w.zeros, c, w.zeros.eta_step, w.effect_score)
    is_indefinite = no_lane()
    for j in range(c.first_effect, c.end_effect):
        w.modes[j] += w.effect_score[j]
        is_indefinite |= ~(w.factor[m.column_start[j]] > 0.0)
    return is_indefinite


@inlined
def _sweep(m: Layout, w: Work, s: Lumps, k: Clique, skipped: Mask) -> tuple[Lanes, Sums]:
    if s.is_inflated:
        return sweep_inflated_clique(m, w, s, k, skipped)
    value, sums = sweep_clique(m, w, s, k, skipped)
    if not m.has_zero_terms:
        return value, sums
    more, more_sums = sweep_hurdle(m, w, s, k, skipped)
    return value + more, (sums[0] + more_sums[0], sums[1] + more_sums[1])


@inlined
def _propagate(m: Layout, w: Work, s: Lumps, c: Chunk, first: int, end: int, failed: Mask) -> Lanes:
    """Sweep until the terms settle. Returns the cliques' total value, or NaN.

    The `rate` is the share of a step that is taken. It falls where a step opposes the last, as by the secant
    rule. Where H is indefinite, half the last step is undone. Under zero inflation, see mixing.py.
    """
    first_term, end_term = s.clique_terms[first], s.clique_terms[end]
    copy(s.steps, s.terms, first_term, end_term)  # as if the last step had been from zero
    rate, last_size, value, size = splat(1.0), splat(math.nan), splat(0.0), splat(0.0)
    tolerance = s.tolerance[0] * (c.n_rows / m.n_rows)
    for sweep in range(_MAX_SWEEPS):
        back, value, size, product = (
            _set_distribution(m, w, s, c, first, end),
            splat(0.0),
            splat(0.0),
            splat(0.0),
        )
        for index in range(first, end):
            own, (own_size, own_product) = _sweep(m, w, s, get_clique(s, index, c.first_row), back)
            value, size, product = value + own, size + own_size, product + own_product
        size = where(back, math.inf, size)
        failed |= ~(back | (size < math.inf)) | (rate < _HOPELESS_RATE)
        secant = last_size / (last_size - product)
        growth = where((secant > 0.0) & (secant < _GROWTH), secant, _GROWTH)
        rate = where(back, 0.5 * rate, at_most(at_least(rate * growth, _LEAST_RATE), 1.0))
        last_size, move = where(back, last_size, size), where(back, -rate, rate)
        if s.is_inflated:
            mix_sweeps(s, first_term, end_term, sweep, size, rate, back)
        else:
            for term in range(first_term, end_term):
                s.terms[term] += move * s.steps[term]
        if not any_lane(~failed & (size > tolerance)):
            break
    return where(~failed & (size < at_least(tolerance, _UNSETTLED)), value, math.nan)


@kernel
def propagated_objective(m: Layout, w: Work, s: Lumps, index: int) -> Lanes:
    """As `laplace_objective`, but it leaves the effects' means in `modes`."""
    c, first, end = get_chunk(m, index), s.chunk_cliques[index], s.chunk_cliques[index + 1]
    copy(w.modes, s.modes, c.first_effect, c.end_effect)
    failed = ~(abs(find_modes(m, w, c, every_lane())) < math.inf)
    copy(s.modes, w.modes, c.first_effect, c.end_effect)
    for clique in range(first, end):
        sum_lumps(w, s, get_clique(s, clique, c.first_row))
    if m.has_zero_terms:
        sum_zero_lumps(w, s, c, first, end)
    value = -_propagate(m, w, s, c, first, end, failed)
    value += 0.5 * prior_product(m, w, c.first_effect, c.end_effect, w.modes, w.modes)
    value += 0.5 * log_determinant(m, w, c)
    is_finite = abs(value) < math.inf
    if any_lane(~is_finite):  # the next evaluation must not start from these
        for term in range(s.clique_terms[first], s.clique_terms[end]):
            s.terms[term] = where(is_finite, s.terms[term], 0.0)
        for j in range(c.first_effect, c.end_effect):
            s.modes[j] = where(is_finite, s.modes[j], 0.0)

    if m.n_levels:
        set_leverages(m, w, c)
        add_level_slopes(m, w, c)
    fill(w.adjoint, c.first_effect, c.end_effect, 0.0)
    clear_row_terms(m, w, c)
    for clique in range(first, end):
        set_loading_slopes(m, w, s, get_clique(s, clique, c.first_row))
    if m.has_zero_terms:
        add_zero_theta_slopes(m, w, s, c, first, end)
    return value
