"""Forecasts several periods ahead, where a short history cannot tell AR(1) from what lasts longer."""

import numpy as np

from bootcover.arrays import Floats

_HALF_LIFE_FACTOR = 2.0
# Where levels have momentum their trends bend too, and the fitted trends hide part of that. So the variance
# is also multiplied by the periods ahead to this power, as far ahead as real panels have shown it.
_BENDING_POWER, _LONGEST_BENDING = 0.5, 5


def step_scales(rho: Floats, ahead: Floats, gap: Floats, has_momentum: bool) -> Floats:
    """For steps of `gap` periods that end `ahead` periods past the data. One period ahead, they are one.

    With them the variance grows as it would if the effects faded more slowly than `rho` says.
    """

    def variance(square: Floats, periods: Floats) -> Floats:
        return (1 - square**periods) / (1 - square)

    def wanted(periods: Floats) -> Floats:
        bending = np.clip(periods, 1, _LONGEST_BENDING) ** _BENDING_POWER if has_momentum else 1.0
        return variance(own ** (1 / _HALF_LIFE_FACTOR), periods) * bending

    own, ahead = np.minimum(rho**2, 1 - 1e-9), np.maximum(ahead, gap)
    return np.sqrt(np.maximum((wanted(ahead) - own**gap * wanted(ahead - gap)) / variance(own, gap), 1))
