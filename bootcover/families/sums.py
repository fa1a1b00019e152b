"""The sum of several independent outcomes of one row."""

from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.families.extras import Extras
from bootcover.families.family import HURDLE, Family, Rng

_AT_ONCE = 2**18


def draw_sums(
    family: Family, rng: Rng, location: Floats, trials: Any, extras: Extras, counts: Floats
) -> Floats:
    """Sums of `counts` outcomes for each row, as (replicates, rows); in one draw where the family allows."""
    shape = np.broadcast_shapes(*(np.shape(each) for each in (location, *extras) if each is not None))
    if (family.zeros == HURDLE and family.is_discrete) or not family.summed(location, trials, extras, 1):
        return _one_by_one(family, rng, (location, trials, *extras), counts, shape)
    kept: Any = rng.binomial(counts.astype(np.int64), 1 - extras.zero, shape) if family.zeros else counts
    summed = family.summed(location, trials, extras, np.maximum(kept, 1))
    assert summed
    location, trials, extras = summed
    without_zeros = type(family)(family.link)
    return without_zeros.draw(rng, np.broadcast_to(location, shape), trials, extras) * (kept > 0)


def _one_by_one(
    family: Family, rng: Rng, arguments: tuple[Any, ...], counts: Floats, shape: tuple[int, ...]
) -> Floats:
    sums, ends, size = np.zeros(shape), np.cumsum(counts), max(_AT_ONCE // shape[0], 1)
    for first in range(0, int(ends[-1]), size):
        row = np.searchsorted(ends, np.arange(first, min(first + size, ends[-1])), side="right")
        location, trials, *extras = (
            each[..., row] if np.shape(each)[-1:] == shape[-1:] else each for each in arguments
        )
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        outcomes = family.draw(rng, location, trials, Extras(*extras))
        sums[:, row[starts]] += np.add.reduceat(outcomes, starts, axis=1)
    return sums
