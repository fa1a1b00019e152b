"""Limits from draws, as order statistics that never cover less than they claim.

One more draw falls below the k-th smallest of B with probability k / (B + 1). So a limit at probability p is
the order statistic p (B + 1), rounded outwards.
"""

import math
from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.errors import BootcoverError

_ROUNDING = 1e-9  # (1 - 0.95) / 2 * 1000 is a little over 25 in floating point
_SORTED_AT_ONCE = 2**21


def require_probability(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 < value < 1:
        raise BootcoverError(f"The {name} must lie between 0 and 1, such as 0.95, not {value!r}.")


def least_replicates(tail: float) -> int:
    """With fewer, even the most extreme draw has more than this probability beyond it."""
    return math.ceil(1 / tail * (1 - _ROUNDING)) - 1


def require_tail(n_boot: int, tail: float, purpose: str) -> None:
    if n_boot < (needed := least_replicates(tail)):
        raise BootcoverError(
            f"{purpose} needs at least {needed} replicates, and there are {n_boot}. Raise n_boot."
        )


def require_replicates(n_boot: int, level: float) -> None:
    require_probability("level", level)
    require_tail(n_boot, (1 - level) / 2, f"A {100 * level:g}% interval")


def _rank(p: float, count: int, side: str | None) -> int:
    place, slack = p * (count + 1), _ROUNDING * max(1, count / 1e5)
    is_upper = p > 0.5 if side is None else side == "upper"
    return min(max(math.ceil(place - slack) if is_upper else math.floor(place + slack), 1), count)


def quantiles(draws: Floats, probabilities: Sequence[float], side: str | None = None) -> Floats:
    """A row for each probability, from `draws` with a row per replicate.

    `side` says whether they are "lower" or "upper" limits. By default those above the median are upper.
    """
    count = len(draws)
    ranks = [_rank(p, count, side) - 1 for p in probabilities]
    width = max(1, _SORTED_AT_ONCE // count)
    result = np.empty((len(ranks), draws.shape[1]))
    for first in range(0, draws.shape[1], width):
        columns = draws[:, first : first + width].T.copy()
        columns.sort()
        result[:, first : first + width] = columns[:, ranks].T
    return result


def sorted_columns(draws: Floats) -> Iterator[tuple[slice, Floats, Ints]]:
    """Some units at a time: which they are, a row of sorted draws for each, and those draws' replicates."""
    width = max(1, _SORTED_AT_ONCE // len(draws))
    for first in range(0, draws.shape[1], width):
        columns = draws[:, first : first + width].T.copy()
        order = columns.argsort()
        yield slice(first, first + width), np.take_along_axis(columns, order, axis=1), order


def central_interval(draws: Floats, level: float) -> tuple[Floats, Floats]:
    require_replicates(len(draws), level)
    lower, upper = quantiles(draws, [(1 - level) / 2, (1 + level) / 2])
    return lower, upper
