"""Predictive draws at the estimates, as if they were the truth."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import NotApplicableError
from bootcover.intervals.task import Sampler, Task
from bootcover.intervals.units import Units
from bootcover.model.conditional import draw_given_data
from bootcover.model.state import State


def predictive_draws(units: Units, state: State, y: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Totals under `state` (one, or `count` of them), with the existing effects drawn given the data `y`."""
    if units.has_any_existing:
        effects = draw_given_data(units.problem, state, y, count, rng)
    else:
        effects = np.zeros((count, units.problem.n_effects))
    return units.draw(state, effects, rng)


def plugin(task: Task) -> Sampler:
    units, model = task.units, task.model
    if task.targets.is_population:
        raise NotApplicableError(
            'The method "plugin" takes the estimates as exact, so it has no interval for a population '
            "average. Use the default method."
        )
    return Sampler(
        lambda block, rng: predictive_draws(units, model.state, model.y, block.count, rng), additive=True
    )
