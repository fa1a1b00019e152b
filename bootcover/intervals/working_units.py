"""The units to be predicted, placed in a working model."""

from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.targets import Targets
from bootcover.intervals.units import Units
from bootcover.model.placement import Placement
from bootcover.model.state import State
from bootcover.working.fitted import WorkingModel
from bootcover.working.momentum import onward_steps


def new_terms(targets: Targets) -> list[int]:
    """The terms for which some row draws a new cluster."""
    terms = zip(targets.design.terms, targets.rows.terms, targets.integrated, strict=True)
    return [
        k
        for k, (term, own, averaged) in enumerate(terms)
        if not averaged and own.cluster.max() >= len(term.levels)
    ]


class WorkingPlacement(Placement):
    """New clusters' intercepts need not be normal, and fitted clusters may keep their momentum."""

    def __init__(self, targets: Targets, working: WorkingModel, terms: list[int]) -> None:
        super().__init__(working.model.problem, targets.rows, targets.integrated)
        shapes = {term: working.shape(term) for term in terms}
        self._shapes = [(self.new_effects(term)[0], shape) for term, shape in shapes.items() if shape]
        self.onward = onward_steps(working.momentum, self) if working.momentum else []

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        noise = super().noise(count, rng)
        for effects, shape in self._shapes:
            noise[:, effects] = shape.reshaped(noise[:, effects], rng)
        return noise

    def extend_with(self, state: State, fitted: Floats, noise: Floats) -> Floats:
        expected = np.zeros_like(noise)
        for steps in self.onward:
            expected[:, steps.columns] = steps.expected(state, fitted)
        return super().extend_with(state, fitted, expected + noise)


def working_units(working: WorkingModel, targets: Targets) -> Units:
    problem, terms = working.model.problem, new_terms(targets)
    if working.choice:
        design = working.choice.mode.design
        grouping, integrated = working.panel.clusters, design.integrated(targets.integrated)
        rows = design.enlarged(targets.rows, averaged=grouping is not None and integrated[grouping])
        targets = replace(targets, design=design, rows=rows, integrated=integrated, cache={})
    elif not terms:
        return Units.of(problem, targets)
    return Units(problem, targets, WorkingPlacement(targets, working, terms))
