"""The law of the fitted effects given the data, at given parameters."""

from collections.abc import Iterator

import numpy as np

from bootcover.arrays import Floats
from bootcover.kernels.lanes import WIDTH
from bootcover.kernels.trajectories import allocate_motion, run_chains
from bootcover.model.problem import Problem, table
from bootcover.model.state import State

# Two turns give the skewness to first order; by the fourth, a chain has forgotten its start.
_TURNS = 4
_KEPT_TURNS = 16
_NOISE_VALUES = 2**21  # at a time


class EffectsGivenData:
    """Finds the modes once, for one state or for one per draw, and then draws at will.

    Exact for Gaussian models. Otherwise each draw ends a short chain: see `kernels/trajectories.py`.
    """

    def __init__(self, problem: Problem, state: State, y: Floats) -> None:
        self._problem, self._state, self._y = problem, state, y
        if not problem.is_profiled:
            self._state = State(state.point, state.beta, state.sigma, problem.condition(state, y).modes)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent draws, as (count, effects): one under each of `count` states, or all under one."""
        problem, state, n_effects = self._problem, self._state, self._problem.effects.count
        if not n_effects:
            return np.empty((count, 0))
        if problem.is_profiled:
            noise = state.sigma[:, None] * rng.standard_normal((count, 1, n_effects))
            return problem.condition(state, self._y, noise).effects[:, 0]
        effects, size = (
            np.empty((count, n_effects)),
            WIDTH * (1 + _NOISE_VALUES // (WIDTH * _TURNS * n_effects)),
        )
        for first in range(0, count, size):
            own = slice(first, first + size)
            momenta = rng.standard_normal((len(effects[own]), _TURNS * n_effects))
            self._run(state[own] if len(state) > 1 else state, momenta, effects[own])
        return effects

    def sample(self, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        """At least `count` draws under one state, in equal batches. Only for averages: they are dependent.

        Each chain has a twin with opposite momenta, which cancels most of an average's error.
        """
        n_effects = self._problem.effects.count
        for _ in range(0, count, WIDTH * _KEPT_TURNS):
            momenta = rng.standard_normal((WIDTH // 2, (_TURNS - 1 + _KEPT_TURNS) * n_effects))
            effects = np.empty((WIDTH, _KEPT_TURNS * n_effects))
            self._run(self._state, np.vstack([momenta, -momenta]), effects)
            yield effects.reshape(-1, n_effects)

    def _run(self, state: State, momenta: Floats, effects: Floats) -> None:
        y, _, removed = self._problem.centred(self._y)
        inputs = map(table, (y, state.point, state.beta - removed, state.modes, momenta))
        self._problem.call(run_chains, allocate_motion(self._problem.layout), *inputs, effects)


def draw_given_data(
    problem: Problem, state: State, y: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """The fitted effects given `y`, once under each of `count` states (or `count` times under one)."""
    return EffectsGivenData(problem, state, y).draw(count, rng)
