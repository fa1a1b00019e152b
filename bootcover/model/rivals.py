"""The random terms that can stand in for a family's own noise."""

from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.coordinates import Coordinates
from bootcover.model.effects import Effects

_LARGE_SHARE = 1 / 3  # of the rows
_TINY = 1e-100


def find_rivals(coordinates: Coordinates, effects: Effects) -> np.ndarray:
    """For each term: whether it is AR(1), or has an effect for every row, alone or with other large terms."""
    n_rows = effects.touched.shape[1]
    shares = np.array([len(first) for first in effects.site_first], int) * coordinates.widths / n_rows
    if shares.sum() < 1:
        return coordinates.is_serial
    return coordinates.is_serial | (shares >= (1 if shares.max() >= 1 else min(_LARGE_SHARE, shares.max())))


class NoiseRatio:
    """The variance of the noise's rivals over its own, in each of some points."""

    def __init__(self, coordinates: Coordinates, is_rival: np.ndarray, known_scale: bool) -> None:
        self._coordinates, self._noise = coordinates, coordinates.blocks.get("dispersion")
        counts = np.diff(coordinates.term_thetas)
        self.thetas = coordinates.first_theta + np.flatnonzero(np.repeat(is_rival, counts))
        self.exists = bool(len(self.thetas)) and self._noise is not None and not known_scale

    def noise(self, points: Floats) -> Floats:
        """About its sd on the scale of the thetas, as (points, 1)."""
        if self._coordinates.family.is_profiled:
            return np.ones((len(points), 1))
        assert self._noise is not None
        level = points[:, self._noise.span.start, None]
        return np.abs(level) if self._noise.has_boundary else np.exp(self._noise.extra.departure * level)

    def of(self, points: Floats) -> Floats:
        return (points[:, self.thetas] ** 2).sum(axis=1) / np.maximum(self.noise(points)[:, 0] ** 2, _TINY)

    def moved_to(self, points: Floats, ratio: Any) -> Floats:
        """The points with this ratio, and the same variance in all."""
        points, ratio, noise = points.copy(), np.reshape(ratio, (-1, 1)), self.noise(points)
        rivals = points[:, self.thetas] + _TINY
        variance = (rivals**2).sum(axis=1, keepdims=True)
        noise = np.sqrt((variance + noise**2) / (1 + ratio))
        points[:, self.thetas] = rivals * noise * np.sqrt(ratio / variance)
        assert self._noise is not None
        if self._coordinates.family.is_profiled:
            points[:, self._coordinates.thetas] /= noise
        else:
            points[:, self._noise.span.start] = self._noise.coordinate(
                np.log(noise[:, 0]) / self._noise.extra.departure
            )
        return points
