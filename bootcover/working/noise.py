"""Each fitted row's noise, as a variance on the link scale."""

from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.problem import Problem
from bootcover.model.state import State

_NUDGE = 1e-3


def link_noise(problem: Problem, point: Floats, sigma: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """The part that sampling fixes, and the part that grows with the dispersion. Infinite with no trials.

    Zero inflation and hurdles are left out: this is the noise of a row that they leave alone.
    """
    state, rows = State(point, point[:, :0], sigma, point[:, :0]), problem.rows
    family = replace(problem.family, zeros=None)

    def variance(precision: float) -> Floats:
        extras = problem.extras(state, replace(rows, precision=rows.precision * precision))
        _, slope, variance = family.working_moments(eta, rows.trials, extras)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.nan_to_num((variance / slope**2)[0], nan=np.inf, posinf=np.inf)

    whole = variance(1.0)
    with np.errstate(invalid="ignore"):
        scalable = np.where(np.isfinite(whole), (variance(1 / (1 + _NUDGE)) - whole) / _NUDGE, 0.0)
    scalable = np.clip(scalable, 0, whole) if problem.family.is_discrete else whole
    return np.where(np.isfinite(whole), whole - np.where(np.isfinite(whole), scalable, 0), np.inf), scalable
