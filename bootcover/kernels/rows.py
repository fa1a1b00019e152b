"""Each row's terms at its eta, in loops that are compiled apart for the commonest families."""

import numpy as np

from bootcover.kernels.chunks import Chunk
from bootcover.kernels.compiler import inlined, kernel
from bootcover.kernels.densities import Slopes, Terms, logit_before_log
from bootcover.kernels.families import (
    CLOGLOG,
    GAMMA,
    GAUSSIAN,
    LOGIT,
    LOGNORMAL,
    NEGATIVE_BINOMIAL,
    POISSON,
    PROBIT,
    TWEEDIE,
    density,
    density_of,
    plain_terms,
)
from bootcover.kernels.lanes import Lanes, splat
from bootcover.kernels.layout import DISPERSION, FORM, ZERO, Layout, Work
from bootcover.kernels.special import logarithm
from bootcover.kernels.zeros import density_with_zeros, with_hurdle

_CHANCES_A_PRODUCT = 512  # each is at least a half, so their product cannot underflow


@inlined
def _has_zero_block(m: Layout) -> bool:
    return m.extra_start[ZERO] < m.n_parameters


@inlined
def _store_slopes(w: Work, place: int, extra: int, slopes: Slopes) -> None:
    stored = w.by_extra[place]
    stored[3 * extra], stored[3 * extra + 1], stored[3 * extra + 2] = slopes


@inlined
def any_terms(m: Layout, w: Work, row: int, eta: Lanes, place: int) -> Terms:
    """A row's terms. Their slopes in the extras' links go to row `place` of the work's `by_extra`."""
    if _has_zero_block(m):
        terms, by_dispersion, by_zero = density_with_zeros(m, w, row, eta)
        _store_slopes(w, place, ZERO, by_zero)
    else:
        terms, by_dispersion, by_form = density(m, w, row, w.y[row], eta)
        if m.extra_start[FORM] < m.n_parameters:
            _store_slopes(w, place, FORM, by_form)
    if m.has_extras:
        _store_slopes(w, place, DISPERSION, by_dispersion)
    return terms


@inlined
def row_terms(m: Layout, w: Work, row: int, eta: Lanes) -> Terms:
    """Away from the modes, so the slopes in the extra parameters go to the spare row of `by_extra`."""
    if m.has_extras or m.is_profiled:
        return any_terms(m, w, row, eta, m.chunk_capacity)
    return plain_terms(m.family, w.y[row], splat(m.trials[row]), eta)


@inlined
def _set_rows(m: Layout, w: Work, c: Chunk, family: np.int64, complete: bool) -> Lanes:
    """`family` is a constant, so only its own density is left in these loops."""
    total = splat(0.0)
    if not complete:
        for i in range(c.n_rows):
            row = c.first_row + i
            _, w.score[i], w.weight[i], _ = density_of(m, w, family, row, w.y[row], w.eta[i])[0]
        return total
    for i in range(c.n_rows):
        row = c.first_row + i
        terms, by_dispersion, by_form = density_of(m, w, family, row, w.y[row], w.eta[i])
        value, w.score[i], w.weight[i], w.skew[i] = terms
        total += value
        if family > POISSON:
            _store_slopes(w, i, DISPERSION, by_dispersion)
        if family == TWEEDIE:
            _store_slopes(w, i, FORM, by_form)
    return total


@inlined
def _set_binary_rows(w: Work, c: Chunk) -> Lanes:
    """For one trial a row, under the logit. Many rows' chances then share one logarithm."""
    total = splat(0.0)
    for first in range(0, c.n_rows, _CHANCES_A_PRODUCT):
        product = splat(1.0)
        for i in range(first, min(first + _CHANCES_A_PRODUCT, c.n_rows)):
            terms, chance = logit_before_log(w.y[c.first_row + i], 1.0, w.eta[i])
            value, w.score[i], w.weight[i], w.skew[i] = terms
            total += value
            product *= chance
        total += logarithm(product)
    return total


@inlined
def _set_amounts(m: Layout, w: Work, c: Chunk, family: np.int64) -> Lanes:
    """`_set_rows` for a continuous family under a hurdle."""
    total = splat(0.0)
    for i in range(c.n_rows):
        terms, slopes, _ = density_of(m, w, family, c.first_row + i, w.y[c.first_row + i], w.eta[i])
        terms, slopes, by_zero = with_hurdle(m, w, c.first_row + i, terms, slopes)
        value, w.score[i], w.weight[i], w.skew[i] = terms
        total += value
        _store_slopes(w, i, DISPERSION, slopes)
        _store_slopes(w, i, ZERO, by_zero)
    return total


@kernel
def set_derivatives(m: Layout, w: Work, c: Chunk, complete: bool) -> Lanes:
    """Each row's score and weight at eta; if `complete`, also its other terms, and their log-likelihood."""
    if m.is_hurdle and m.family == GAMMA:
        return _set_amounts(m, w, c, np.int64(GAMMA))
    if m.is_hurdle and m.family == LOGNORMAL:
        return _set_amounts(m, w, c, np.int64(LOGNORMAL))
    family = -1 if _has_zero_block(m) else m.family
    if family == LOGIT and m.is_binary and complete:
        return _set_binary_rows(w, c)
    if family == LOGIT:
        return _set_rows(m, w, c, np.int64(LOGIT), complete)
    if family == PROBIT:
        return _set_rows(m, w, c, np.int64(PROBIT), complete)
    if family == CLOGLOG:
        return _set_rows(m, w, c, np.int64(CLOGLOG), complete)
    if family == POISSON:
        return _set_rows(m, w, c, np.int64(POISSON), complete)
    if family == GAUSSIAN:
        return _set_rows(m, w, c, np.int64(GAUSSIAN), complete)
    if family == NEGATIVE_BINOMIAL:
        return _set_rows(m, w, c, np.int64(NEGATIVE_BINOMIAL), complete)
    if family == GAMMA:
        return _set_rows(m, w, c, np.int64(GAMMA), complete)
    if family == TWEEDIE:
        return _set_rows(m, w, c, np.int64(TWEEDIE), complete)
    total = splat(0.0)
    for i in range(c.n_rows):
        value, w.score[i], w.weight[i], w.skew[i] = any_terms(m, w, c.first_row + i, w.eta[i], i)
        total += value
    return total
