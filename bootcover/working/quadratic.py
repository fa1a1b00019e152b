"""A working model's log posterior to second order, for Newton's steps and for the first proposal."""

from collections.abc import Callable

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.state import State

_LEAST_CURVATURE = 1e-3
_FLATTEST = 0.15  # for the proposal: a log sd on which the data are silent has more curvature than this


class Quadratic:
    """`gradient` is of minus the log posterior. It and the curvatures are per `units` of the position.

    The coefficients come first, and `solve` divides columns by their information.
    `curvature` is the Hessian's other rows.
    """

    def __init__(
        self,
        position: Floats,
        units: Floats,
        state: State,
        log_posterior: float,
        gradient: Floats,
        solve: Callable[[Floats], Floats],
        curvature: Floats,
    ) -> None:
        self.position, self._units, self.state, self.log_posterior = position, units, state, log_posterior
        p = len(position) - len(curvature)  # the number of coefficients
        cross, own = curvature[:, :p], curvature[:, p:]
        # Eliminate the coefficients: their own step, and how they follow the other parameters.
        solved = np.column_stack([gradient[:p], cross.T])
        solved = solve(solved) if p else solved
        self._own_step, self._following = -solved[:, 0], -solved[:, 1:]
        values, self._axes = np.linalg.eigh((own + own.T) / 2 + cross @ self._following)
        self._curvatures = np.abs(values)  # which turns a saddle's steps uphill
        slopes = (gradient[p:] + cross @ self._own_step) @ self._axes
        self._lengths = -slopes / np.maximum(self._curvatures, _LEAST_CURVATURE)
        self.gain = -float(gradient[:p] @ self._own_step + slopes @ self._lengths) / 2  # of a whole step

    def step(self, radius: float) -> tuple[Floats, float]:
        """Newton's step, cut to `radius` along each axis; and its length along the longest."""
        own_length = float(np.linalg.norm(self._own_step))
        others = self._axes @ np.clip(self._lengths, -radius, radius)
        coefficients = self._own_step * radius / max(own_length, radius) + self._following @ others
        length = min(np.abs(self._lengths).max(initial=own_length), radius)
        return np.concatenate([coefficients, others]) * self._units, length

    @property
    def covariance(self) -> Floats:
        """Of the parameters other than the coefficients."""
        axes = self._units[len(self._own_step) :, None] * self._axes
        return (axes / np.maximum(self._curvatures, _FLATTEST)) @ axes.T
