"""Simulate with new effects, refit, and draw each total under the refit's parameters.

A replicate's clusters have nothing to do with the real ones, so existing effects are drawn given the
observed data.
"""

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.methods.plugin import predictive_draws
from bootcover.intervals.task import Sampler, Task
from bootcover.resampling.blocks import Block


def redraw(task: Task) -> Sampler:
    units = task.units

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        state = block.refits("redraw").state
        return predictive_draws(units, state, task.model.y, len(state), rng)

    return Sampler(draw, additive=True)
