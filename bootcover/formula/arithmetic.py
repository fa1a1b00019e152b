"""Functions that agree with R to the last digit, on which floor(), cut() or a comparison may depend."""

import numpy as np

from bootcover.arrays import Floats


def logarithm(x: Floats, base: Floats) -> Floats:
    """log(1000) / log(10) is just under 3."""
    return np.where(base == 10, np.log10(x), np.where(base == 2, np.log2(x), np.log(x) / np.log(base)))


def round_to(x: Floats, digits: int) -> Floats:
    """The nearer neighbour with that many decimals, or the even one. 0.15 is stored as less, so gives 0.1."""
    scale = 10.0**digits
    below, above = np.floor(x * scale), np.ceil(x * scale)
    down, up = x - below / scale, above / scale - x
    rounded = np.where((down < up) | ((down == up) & (below % 2 == 0)), below, above) / scale
    significant = digits + (np.frexp(x)[1] - 0.5) * np.log10(2)
    return np.where(significant > 15, x, rounded) if digits else np.rint(x)


def mean(values: Floats) -> float:
    """In extended precision, so that 0.2 is the mean of 0.1, 0.2 and 0.3."""
    first = values.mean(dtype=np.longdouble)
    return float(first + (values - first).mean())


def variance(values: Floats) -> float:
    return values.var(ddof=1) if len(values) > 1 else np.nan


def quantiles(values: Floats, shares: Floats) -> Floats:
    """Hyndman and Fan's type 7, R's default."""
    ordered, rank = np.sort(values), 1 + (len(values) - 1) * shares
    low, high = ordered[np.floor(rank).astype(int) - 1], ordered[np.ceil(rank).astype(int) - 1]
    return np.where(low == high, low, (1 - rank % 1) * low + rank % 1 * high)
