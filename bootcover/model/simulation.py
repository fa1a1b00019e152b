"""Replicate data sets from an estimate."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import NotApplicableError, require_choice
from bootcover.model.coordinates import State
from bootcover.model.placement import Placement, prior_chain
from bootcover.model.problem import Problem

SCHEMES = ("redraw", "condition", "empirical")


class Simulator:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.placement = Placement(problem, problem.rows)
        self._chain = prior_chain(problem)

    def effects(self, state: State, scheme: str, count: int, rng: np.random.Generator) -> Floats:
        """The fitted clusters' effects in `count` replicates of one state."""
        require_choice("scheme", scheme, SCHEMES)
        if scheme == "condition":
            return np.repeat(state.modes, count, axis=0)
        if scheme == "redraw":
            noise = rng.standard_normal((count, self.problem.effects.count))
        else:
            noise = self._resampled_noise(state, count, rng)
        return self._chain.extend(
            self.problem.coordinates, state.point, np.empty((count, 0)), state.sigma * noise
        )

    def responses(self, state: State, effects: Floats, rng: np.random.Generator) -> Floats:
        family, rows = self.problem.family, self.problem.rows
        location = family.inverse_link(self.placement.predictor(state, effects))
        return family.draw(rng, location, rows.trials, self.problem.coordinates.extras(state, rows))

    def _resampled_noise(self, state: State, count: int, rng: np.random.Generator) -> Floats:
        """Whole clusters' modes, centred and rescaled to the fitted covariance, drawn with replacement."""
        c = self.problem.coordinates
        if c.is_serial.any():
            raise NotApplicableError('The scheme "empirical" does not apply to AR(1) effects; use "redraw".')
        noise = np.empty((count, self.problem.effects.count))
        for first, width in zip(self.problem.effects.site_first, c.widths, strict=True):
            columns = first[:, None] + np.arange(width)
            modes = state.modes[0, columns]
            left, lengths, right = np.linalg.svd(modes - modes.mean(axis=0), full_matrices=False)
            white = np.sqrt(len(first)) * (left * (lengths > 1e-8 * lengths[0])) @ right
            noise[:, columns] = white[rng.integers(len(first), size=(count, len(first)))]
        return noise
