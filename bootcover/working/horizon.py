"""Forecasts several periods ahead, where a short history cannot tell AR(1) from what lasts longer."""

import numpy as np

from bootcover.arrays import Floats

_HALF_LIFE_FACTOR = 2.0


def step_scales(rho: Floats, ahead: Floats, gap: Floats) -> Floats:
    """For steps of `gap` periods that end `ahead` periods past the data. One period ahead, they are one.

    With them the variance grows as it would if the effects faded more slowly than `rho` says.
    """

    def variance(square: Floats, periods: Floats) -> Floats:
        return (1 - square**periods) / (1 - square)

    own = np.minimum(rho**2, 1 - 1e-9)
    slow, ahead = own ** (1 / _HALF_LIFE_FACTOR), np.maximum(ahead, gap)
    wanted = variance(slow, ahead) - own**gap * variance(slow, ahead - gap)
    return np.sqrt(np.maximum(wanted / variance(own, gap), 1))
