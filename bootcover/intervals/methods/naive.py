"""The popular recipe, as a baseline: the refits' predictions, with no outcome noise and no new effect.

As is usual, it holds the effects fixed to predict existing clusters, and redraws them for the rest.
"""

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.task import Sampler, Task
from bootcover.resampling.blocks import Block


def naive(task: Task) -> Sampler:
    units, existing = task.units, task.units.has_existing

    def predictions(block: Block, scheme: str) -> Floats:
        state = block.refits(scheme).state
        return units.expected_totals(units.means(state, units.placement.extend(state, state.modes)))

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        if existing.all() or not existing.any():
            return predictions(block, "condition" if existing[0] else "redraw")
        held, redrawn = predictions(block, "condition"), predictions(block, "redraw")
        return np.where(existing, held[: len(redrawn)], redrawn[: len(held)])

    return Sampler(draw)
