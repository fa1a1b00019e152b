"""The size of a new period's shared shock, as a multiple of the sd that the working model gives it."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.state import State
from bootcover.working.mode import PosteriorMode
from bootcover.working.volatility import bounded_normal

# The mean and sd of its logarithm. A few periods cannot show the shocks' tails, and in real panels the
# next shock is a little larger than the fitted ones suggest.
_SHOCK_MEAN, _SHOCK_SD = 0.1, 0.4
# Calm and turbulent times last. Each fitted shock counts this much of the next, and their mean counts as one.
_MEMORY = 0.6


def draw_shock_scales(
    mode: PosteriorMode, state: State, effects: Floats, term: int, count: int, rng: np.random.Generator
) -> Floats:
    """For `count` new periods, given each replicate's fitted `effects`."""
    scales = np.exp(_SHOCK_MEAN + _SHOCK_SD * bounded_normal(rng, (len(state), count)))
    squares = mode.problem.terms[term].innovations(state, effects) ** 2
    if not squares.shape[1]:
        return scales
    weights = _MEMORY ** np.arange(squares.shape[1])[::-1]
    recent = (1 + squares @ weights / squares.mean(axis=1)) / (1 + weights.sum())
    return scales * np.sqrt(recent)[:, None]
