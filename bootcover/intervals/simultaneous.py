"""Limits that hold for all units at once, from joint draws.

A draw's *depth* in a unit is its place among the other draws, counted from the nearer end. The limits lie at
the depth that all of a replicate's units reach with the stated chance, so every unit has the same tail. With
many units that depth is beyond the last draw, and the tails are continued in steps of their mean excess.
"""

import math

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.resampling.quantiles import central_interval, sorted_columns

_EXCESSES = 20  # the draws that set the step beyond the last


def simultaneous_interval(draws: Floats, level: float, whole: bool) -> tuple[Floats, Floats]:
    """`draws` is (replicates, units), and `whole` says that they are counts. It holds the pointwise one."""
    lower, upper = central_interval(draws, level)
    count, n_units = draws.shape
    if n_units == 1 or count < 4:
        return lower, upper
    misses = max(math.floor((1 - level) * (count + 1) + 1e-9), 1)
    size = min(max(misses, _EXCESSES) + 2, count)
    tails, depth = np.empty((2, n_units, size)), np.full(count, size - 1.0)
    for units, ordered, order in sorted_columns(draws):
        for side, (values, replicates) in enumerate([(-ordered, order), (ordered[:, ::-1], order[:, ::-1])]):
            tails[side, units] = values[:, :size]
            np.minimum.at(depth, replicates[:, : size - 1], _depths(values[:, :size], whole))
    reach = min(np.sort(depth)[min(misses, count) - 1], size - 1.0)
    if reach == -np.inf:
        raise BootcoverError(
            f"Too many units have an amount in only one of the {count} replicates, which leaves their "
            "simultaneous limits unknown. Raise n_boot, or use larger units."
        )
    below, above = (_limits(tail, reach, whole) for tail in tails)
    return np.minimum(-below, lower), np.maximum(above, upper)


def _step(tail: Floats, whole: bool) -> Floats:
    """`tail` is (units, draws), from the most extreme inwards."""
    last = min(_EXCESSES, tail.shape[1] - 2)
    return np.maximum((tail[:, :last] - tail[:, last, None]).mean(axis=1), float(whole))


def _depths(tail: Floats, whole: bool) -> Floats:
    """Of all but the last, each among the others. Tied draws share the deepest of their places."""
    gaps, places = -np.diff(tail), np.arange(tail.shape[1] - 1.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        first = 1 - gaps[:, 0] / _step(tail[:, 1:], whole)
        depths = np.column_stack([first, places[1:] + gaps[:, :-1] / (gaps[:, :-1] + gaps[:, 1:])])
    is_last_of_ties = gaps > 0
    return np.minimum.accumulate(np.where(is_last_of_ties, depths, np.inf)[:, ::-1], axis=1)[:, ::-1]


def _limits(tail: Floats, depth: float, whole: bool) -> Floats:
    if depth < 1:
        limits = tail[:, 0] + (1 - depth) * _step(tail, whole)
    else:
        outer, inner = tail[:, int(depth) - 1], tail[:, int(depth)]
        limits = outer + depth % 1 * (inner - outer)
    return np.floor(limits + 1e-9) if whole else limits
