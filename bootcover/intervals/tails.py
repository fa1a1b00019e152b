"""Quantiles, tail means and tail probabilities of draws, each with its Monte Carlo error."""

import math
from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.resampling.quantiles import quantiles, require_tail, sorted_columns

# The share of a tail's variance that the variance parameters account for, if they are so poorly known that
# they make a normal into a t with three degrees of freedom. Where they are better known it is less.
_PARAMETERS_SHARE = 0.1
# A value is steady once this many draws lie beyond it, and its error is this share of its distance from the
# median, or of the interquartile range if that is more.
_STEADY_DRAWS, _STEADY_ERROR = 100, 0.05
_SLOPE_SPAN = 1.5  # standard errors of a rank, over which the slope of the quantiles is taken


@dataclass(frozen=True)
class Tails:
    """`draws` is (replicates, units). They may resample parameters, from a sample of this effective size."""

    draws: Floats
    n_parameters: float = np.inf

    @property
    def _effective_size(self) -> float:
        return 1 / (1 / len(self.draws) + _PARAMETERS_SHARE / self.n_parameters)

    def quantile(self, p: float, side: str | None) -> tuple[Floats, dict[str, Floats]]:
        count, tail = len(self.draws), min(p, 1 - p)
        require_tail(count, tail, f"The {100 * p:g}% point")
        error = math.sqrt(p * (1 - p) / self._effective_size)
        ranks = np.array([p - _SLOPE_SPAN * error, p + _SLOPE_SPAN * error]) * (count + 1)
        ends = np.clip([np.floor(ranks[0]), np.ceil(ranks[1])], 1, count) / (count + 1)
        value, (low, high) = quantiles(self.draws, [p], side)[0], quantiles(self.draws, ends.tolist())
        return value, self._precision(value, error * (high - low) / (np.ptp(ends) or 1), tail)

    def mean(self, p: float, side: str) -> tuple[Floats, dict[str, Floats]]:
        """Of the highest 1 - p of the draws, or of the lowest p. A draw on the edge counts in part."""
        count = len(self.draws)
        tail, sign = (1 - p, 1) if side == "upper" else (p, -1)
        require_tail(count, tail / 2, f"The mean beyond the {100 * p:g}% point")
        value, error = np.empty((2, self.draws.shape[1]))
        beyond = min(math.floor(tail * count), count - 1)
        for units, ordered, _ in sorted_columns(self.draws):
            extremes = sign * ordered[:, ::-sign][:, : beyond + 1]
            excess = extremes - extremes[:, -1:]
            first, second = (np.sum(excess**power, axis=1) / count for power in (1, 2))
            value[units] = sign * (extremes[:, -1] + first / tail)
            error[units] = np.sqrt(np.maximum(second - first**2, 0) / self._effective_size) / tail
        return value, self._precision(value, error, tail)

    def exceedance(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """The probability and its error, which is that of one draw where none is above, or all are."""
        chance, least = (self.draws > thresholds).mean(axis=0), 1 / (len(self.draws) + 1)
        held = np.clip(chance, least, 1 - least)
        return chance, np.sqrt(held * (1 - held) / self._effective_size)

    def _precision(self, value: Floats, error: Floats, tail: float) -> dict[str, Floats]:
        low, median, high = quantiles(self.draws, [0.25, 0.5, 0.75])
        allowed = _STEADY_ERROR * np.maximum(np.abs(value - median), high - low)
        is_count = (value % 1 == 0) & (median % 1 == 0)
        allowed = np.maximum(allowed, 0.5 * is_count)  # no number of draws settles a count's last unit
        ratio = np.divide(error, allowed, out=np.zeros_like(error), where=allowed > 0)
        needed = np.clip(len(self.draws) * ratio**2, _STEADY_DRAWS / tail * (1 - 1e-9), 1e15)
        thousands = np.ceil(needed / 1000).astype(np.int64)
        return {"mc_se": error, "n_boot_needed": 1000 * thousands - 1}
