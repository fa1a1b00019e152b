"""The default: a studentised bootstrap of each unit's link, with a boundary-avoiding estimator."""

import numpy as np

from bootcover.design.arrays import Floats
from bootcover.intervals.shifting import outcomes_at
from bootcover.intervals.studentising import predict_links, true_links
from bootcover.intervals.task import Sampler, Task
from bootcover.intervals.units import Units
from bootcover.model.coordinates import State
from bootcover.resampling.blocks import Block, Refits


def pivots(units: Units, parent: State, refits: Refits, rng: np.random.Generator) -> Floats:
    """t* = (psi* - psi_hat*) / s*, for replicates simulated from `parent`."""
    truth = true_links(units, parent, units.placement.extend(parent, refits.effects, rng))
    predicted = predict_links(units, refits.state, refits.y, penalised=True)
    return (truth - predicted.psi) / np.maximum(predicted.error, 1e-300)


def pivot(task: Task) -> Sampler:
    units, parent = task.units, task.model.penalised_estimate.state
    own, scale = predict_links(units, parent, task.model.y, penalised=True), units.scale(parent)

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        refits = block.refits("redraw", penalised=True)
        psi = own.psi + own.error * pivots(units, parent, refits, rng)
        reflected = None if scale is None else scale**2 / units.scale(refits.state)
        return outcomes_at(units, own.eta, psi, reflected, rng)

    return Sampler(draw)
