"""Efron's bias-corrected and accelerated intervals.

The acceleration is a sixth of the skewness of an estimate's linear part. That part is found by regressing the
replicates on their influences, so it needs no jackknife and no slope of the statistic.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from bootcover.arrays import Floats
from bootcover.resampling.quantiles import quantiles


def bca_limits(estimates: Floats, draws: Floats, influences: Floats, level: float) -> Floats:
    """As (columns of `draws`, 2)."""
    usable = np.isfinite(influences).all(axis=1)
    limits = np.full((len(estimates), 2), np.nan)
    for k, (estimate, values) in enumerate(zip(estimates, draws.T, strict=True)):
        kept = usable & np.isfinite(values)
        if kept.sum() + 1 >= 2 / (1 - level) - 1e-6 and not np.isnan(estimate):
            limits[k] = _interval(estimate, values[kept], influences[kept], level)
    return limits


def _interval(estimate: float, values: Floats, influences: Floats, level: float) -> list[float]:
    below = np.sum(values < estimate) + np.sum(values == estimate) / 2
    bias = ndtri((below + 0.5) / (len(values) + 1))
    shifted = bias + ndtri([(1 - level) / 2, (1 + level) / 2])
    lower, upper = ndtr(bias + shifted / np.maximum(1 - _acceleration(values, influences) * shifted, 1e-9))
    return [quantiles(values[:, None], [p], side)[0, 0] for p, side in ((lower, "lower"), (upper, "upper"))]


def _acceleration(values: Floats, influences: Floats) -> float:
    centred, spread = influences - influences.mean(axis=0), influences.std(axis=0)
    centred = centred[:, spread > 0] / spread[spread > 0]
    held = np.clip(values, *np.quantile(values, [0.005, 0.995]))  # a refit with no maximum would decide it
    linear = centred @ np.linalg.lstsq(centred, held - held.mean(), rcond=1e-9)[0]
    variance = np.mean(linear**2)
    return float(np.mean(linear**3) / variance**1.5 / 6) if variance > 0 else 0.0
