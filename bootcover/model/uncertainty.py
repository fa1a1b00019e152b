"""What the data leave unknown about sums of linear predictors."""

from typing import NamedTuple

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.kernels.structs import lane_arrays
from bootcover.kernels.units import UnitRows, UnitWork, unit_variances
from bootcover.model.pattern import starts_of
from bootcover.model.placement import Placement
from bootcover.model.problem import table
from bootcover.model.state import State


class Variances(NamedTuple):
    """The parts of each unit's prediction variance, as (replicates, units)."""

    fitted: Floats  # from the fitted effects, given the parameters
    fixed: Floats  # from the coefficients, with their effect on the modes
    new: Floats  # from effects that no data touch


class UnitErrors:
    """Errors of weighted sums of eta over units of consecutive rows."""

    def __init__(self, placement: Placement, unit: Ints) -> None:
        self.placement = placement
        n_units = int(unit[-1]) + 1
        effect = placement.effect
        visits = effect
        if placement.chain.is_serial:  # each slot's effects, latest first within each unit
            visits = np.array([slot[np.lexsort([-slot, unit])] for slot in effect])
        self._rows = UnitRows(
            n_units=n_units,
            n_effects=placement.n_effects,
            unit_start=starts_of(unit, n_units),
            x=placement.x,
            z=placement.z,
            effect=effect,
            visits=visits,
            before=placement.chain.before,
            after=placement.chain.after,
        )
        self._spare_scratch: list[UnitWork] = []

    def _take_scratch(self) -> UnitWork:
        """Scratch space that no other thread is using. The kernel leaves it as it found it."""
        try:
            return self._spare_scratch.pop()
        except IndexError:
            count = self.placement.n_effects
            return UnitWork(**lane_arrays(slope=count), reached=np.zeros(count), order=np.zeros(count))

    def __call__(self, state: State, y: Floats, shares: Floats, penalised: bool = False) -> Variances:
        """`state` holds the modes for `y`; `shares` weights the rows."""
        problem, chain = self.placement.problem, self.placement.chain
        y, _, removed = problem.centred(y)
        scratch = self._take_scratch()
        bridges = (
            chain.bridges(problem.coordinates, state.point) if chain.is_serial else np.empty((len(state), 0))
        )
        inputs = (y, state.point, state.beta - removed, state.modes, shares, bridges.reshape(len(state), -1))
        parts = np.empty((3, len(state), self._rows.n_units))
        ridge = problem.penalty(penalised).ridge
        problem.call(unit_variances, self._rows, scratch, ridge, *map(table, inputs), *parts)
        self._spare_scratch.append(scratch)
        return Variances(*(parts * state.sigma**2 if problem.is_profiled else parts))
