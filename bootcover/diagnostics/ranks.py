"""The rank of the data among their replicates. In every array here, row 0 is the data."""

import numpy as np
from scipy.special import ndtri

from bootcover.arrays import Floats

_RANKED_AT_ONCE = 2**20


def tail_probabilities(values: Floats, two_sided: bool | np.ndarray = True) -> Floats:
    """For each column, the share of rows at least as extreme as the data, which count as one of them."""
    slack = 1e-10 * np.abs(values[0])  # a tie must not be broken by rounding
    above, below = (values >= values[0] - slack).mean(axis=0), (values <= values[0] + slack).mean(axis=0)
    return np.where(two_sided, np.minimum(2 * np.minimum(above, below), 1), above)


def randomised_pit(totals: Floats, rng: np.random.Generator) -> Floats:
    """Each total's rank in its column, scaled to (0, 1), with random tie-breaks: uniform even for counts."""
    count = len(totals)
    pit, width = np.empty_like(totals), max(1, _RANKED_AT_ONCE // count)
    for first in range(0, totals.shape[1], width):
        part = totals[:, first : first + width].T
        order = np.lexsort((rng.random(part.shape), part))
        places = (np.arange(count) + rng.uniform(1e-9, 1 - 1e-9, part.shape)) / count
        np.put_along_axis(pit[:, first : first + width].T, order, places, axis=1)
    return pit


def shape_misfit(ordered_pit: Floats) -> Floats:
    """For each row of sorted PITs, one less the squared correlation of its normal quantile plot.

    It ignores the location and scale of the normal scores, which the fit has already matched to the data.
    """
    count = ordered_pit.shape[1]
    expected = ndtri((np.arange(count) + 0.625) / (count + 0.25))
    parts = np.array_split(ordered_pit, 1 + ordered_pit.size // _RANKED_AT_ONCE)
    squares = [(scores @ expected) ** 2 / scores.var(axis=1) for scores in map(ndtri, parts)]
    return 1 - np.concatenate(squares) / (count * expected @ expected)
