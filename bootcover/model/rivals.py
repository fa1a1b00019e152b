"""The random terms that can stand in for a family's own noise."""

import numpy as np

from bootcover.model.coordinates import Coordinates
from bootcover.model.effects import Effects

_LARGE_SHARE = 1 / 3  # of the rows


def find_rivals(coordinates: Coordinates, effects: Effects) -> np.ndarray:
    """For each term: whether it is AR(1), or has an effect for every row, alone or with other large terms."""
    n_rows = effects.touched.shape[1]
    shares = np.array([len(first) for first in effects.site_first], int) * coordinates.widths / n_rows
    if shares.sum() < 1:
        return coordinates.is_serial
    return coordinates.is_serial | (shares >= (1 if shares.max() >= 1 else min(_LARGE_SHARE, shares.max())))
