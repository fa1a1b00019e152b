"""Hamiltonian Monte Carlo on many chains at once, for densities that are cheap to evaluate in batches."""

import math
from collections.abc import Callable

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import FitError

Density = Callable[[Floats], tuple[Floats, Floats]]  # (chains, k) -> the log-density and its gradient

_CHAINS = 64
_WARM_UP = 16
_THINNING = 2
_LEAPS = 4
_LONGEST_STEP = 0.6  # longer trajectories only double back
_TARGET_ACCEPTANCE = 0.8
_SHORTEST_STEP = 0.02  # below it the chains would not have left their start


def sample(density: Density, start: Floats, root: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` positions. `root @ root.T` is a guess at their covariance; the step is tuned in the warm-up."""
    position = np.tile(start, (_CHAINS, 1))
    log_density, slope = density(position)
    step, kept = _LONGEST_STEP, []
    for iteration in range(_WARM_UP + _THINNING * math.ceil(count / _CHAINS)):
        # Varied steps suit both ends of a funnel, and avoid trajectories that return to their start.
        steps = step * rng.uniform(0.2, 1.4, (_CHAINS, 1))
        momentum = rng.standard_normal(position.shape)
        moved, moved_log_density, moved_slope, last = _leapfrog(
            density, position, slope, momentum, steps, root
        )
        gain = moved_log_density - log_density - ((last**2).sum(axis=1) - (momentum**2).sum(axis=1)) / 2
        accepted = gain > -rng.standard_exponential(_CHAINS)
        position = np.where(accepted[:, None], moved, position)
        log_density = np.where(accepted, moved_log_density, log_density)
        slope = np.where(accepted[:, None], moved_slope, slope)
        if iteration < _WARM_UP:
            step = min(step * np.exp(accepted.mean() - _TARGET_ACCEPTANCE), _LONGEST_STEP)
        else:
            kept.append(position)
    if step < _SHORTEST_STEP:
        raise FitError("The posterior is too irregular to sample. Simplify the model, or use another method.")
    return np.vstack(kept[_THINNING - 1 :: _THINNING])[:count]


def _leapfrog(
    density: Density, position: Floats, slope: Floats, momentum: Floats, steps: Floats, root: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    for _ in range(_LEAPS):
        momentum = momentum + steps / 2 * (slope @ root)
        position = position + steps * (momentum @ root.T)
        log_density, slope = density(position)
        # Any force that depends on the position alone is valid; a bounded one cannot overflow.
        slope = np.where(np.abs(slope) < 1e30, slope, 0.0)
        momentum = momentum + steps / 2 * (slope @ root)
    return position, log_density, slope, momentum
