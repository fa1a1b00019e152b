"""Simulate with the effects held at their modes, refit, and draw each total at the refit's modes."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.task import Sampler, Task
from bootcover.resampling.blocks import Block


def conditional(task: Task) -> Sampler:
    units = task.units

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        state = block.refits("condition").state
        return units.draw(state, state.modes, rng)

    return Sampler(draw, additive=True)
