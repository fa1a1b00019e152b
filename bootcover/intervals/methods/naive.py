"""The popular recipe, as a baseline: the refits' predictions, with no outcome noise and no new effect."""

import numpy as np

from bootcover.design.arrays import Floats
from bootcover.intervals.task import Sampler, Task
from bootcover.resampling.blocks import Block


def naive(task: Task) -> Sampler:
    units = task.units

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        state = block.refits("condition").state
        return units.expected_totals(units.means(state, units.placement.extend(state, state.modes)))

    return Sampler(draw, refits=("condition", False), additive=True)
