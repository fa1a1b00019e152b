"""Confidence limits from replicates. `draws` is (replicates, quantities), and limits are (quantities, 2)."""

import numpy as np
from scipy.special import ndtr, ndtri

from bootcover.arrays import Floats
from bootcover.resampling.quantiles import central_interval, least_replicates, quantiles

_TIED = 1e-9


def hull(one: Floats, other: Floats) -> Floats:
    """The intervals that hold both. A NaN limit is ignored."""
    return np.stack([np.fmin(one, other)[..., 0], np.fmax(one, other)[..., 1]], axis=-1)


def percentile_limits(draws: Floats, level: float) -> Floats:
    """NaN for a quantity that exists in too few replicates."""
    limits = np.full((draws.shape[1], 2), np.nan)
    for k, column in enumerate(draws.T):
        if len(values := column[~np.isnan(column)]) >= least_replicates((1 - level) / 2):
            limits[k] = np.ravel(central_interval(values[:, None], level))
    return limits


def piles_up(estimates: Floats, draws: Floats, level: float) -> bool:
    """Whether any quantity's values tie at an extreme that is also its estimate or a percentile limit."""
    values = np.vstack([estimates, draws])
    extremes = np.fmin.reduce(values), np.fmax.reduce(values)
    for extreme, limit in zip(extremes, percentile_limits(draws, level).T, strict=True):
        is_tied = np.isclose(values, extreme, rtol=_TIED, atol=0)
        is_reached = is_tied[0] | np.isclose(limit, extreme, rtol=_TIED, atol=0)
        if np.any(is_reached & (is_tied.sum(axis=0) > 1)):
            return True
    return False


def bca_limits(estimates: Floats, draws: Floats, scores: Floats, level: float) -> Floats:
    """Efron's bias-corrected and accelerated limits. `scores` has a row for each replicate."""
    has_score = np.isfinite(scores).all(axis=1)
    limits = np.full((len(estimates), 2), np.nan)
    for k, (estimate, values) in enumerate(zip(estimates, draws.T, strict=True)):
        kept = has_score & np.isfinite(values)
        if kept.sum() >= least_replicates((1 - level) / 2) and not np.isnan(estimate):
            limits[k] = _bca_interval(estimate, values[kept], scores[kept], level)
    return limits


def _bca_interval(estimate: float, values: Floats, scores: Floats, level: float) -> list[float]:
    below = np.sum(values < estimate) + np.sum(values == estimate) / 2
    bias = ndtri((below + 0.5) / (len(values) + 1))
    shifted = bias + ndtri([(1 - level) / 2, (1 + level) / 2])
    lower, upper = ndtr(bias + shifted / np.maximum(1 - _acceleration(values, scores) * shifted, 1e-9))
    return [quantiles(values[:, None], [p], side)[0, 0] for p, side in ((lower, "lower"), (upper, "upper"))]


def _acceleration(values: Floats, scores: Floats) -> float:
    """A sixth of the skewness of the estimate's linear part.

    That part is found by regression on the scores, so it needs no jackknife and no derivative.
    """
    centred, sds = scores - scores.mean(axis=0), scores.std(axis=0)
    standardised = centred[:, sds > 0] / sds[sds > 0]
    winsorised = np.clip(values, *np.quantile(values, [0.005, 0.995]))  # or an infinite estimate decides it
    slopes = np.linalg.lstsq(standardised, winsorised - winsorised.mean(), rcond=1e-9)[0]
    linear = standardised @ slopes
    variance = np.mean(linear**2)
    return float(np.mean(linear**3) / variance**1.5 / 6) if variance > 0 else 0.0
