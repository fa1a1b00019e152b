"""A working model's prior on its variances, correlations and extra parameters.

Every variance is measured against a row's *own* variance: its noise on the link scale, plus one period's
drift. So the prior has no units, and suits data whose rows vary by 1% as well as by 100%.
"""

import numpy as np
from scipy.special import log_expit

from bootcover.arrays import Floats
from bootcover.model.fitted import Model
from bootcover.model.problem import Problem
from bootcover.working.design import WorkingDesign
from bootcover.working.positions import LOG_RANGE, Positions

# Beta distributions: for a variance's share of itself plus what it is measured against, and for correlations.
_EVEN_SHARE, _SHARED_SHARE = (0.5, 0.5), (0.5, 1.0)
_DRIFT_RHO, _SHARED_RHO = (1.5, 0.8), (1.5, 1.0)
# Exponential tails on sds: a period's step, a term of the formula, and one whose link has no natural size.
_STEP_PULL, _TERM_PULL, _UNBOUNDED_PULL = 1.0, 0.25, 1e-3
# Laplace's approximation flatters huge steps in sparse rows, row by row. They meet a wall at about this sd.
_WALL, _WALL_ROWS = 2.0, 50
# A log link exponentiates an sd's long tail, so one of the formula's may not go far above its plain estimate.
_SD_ROOM, _SD_WALL = 0.75, 0.3


def _share(part: Floats, rest: Floats | float, distribution: tuple[float, float]) -> Floats:
    """The log-density of log(part), when part / (part + rest) has this beta distribution."""
    return (
        distribution[0] * np.log(part)
        + distribution[1] * np.log(rest)
        - sum(distribution) * np.log(part + rest)
    )


class Prior:
    def __init__(self, problem: Problem, design: WorkingDesign, typed: Model) -> None:
        self.positions = Positions(problem, design, typed)
        self._terms, self._has_boundary = problem.terms, problem.index.has_boundary
        self._family, self._n_rows = problem.family, len(typed.y)
        self._drift_term, self._shared_term = design.drift_term, design.shared_term
        self._period_terms = design.panel.period_terms
        self._typed_sds = [np.linalg.norm(term.cholesky(typed.state)) for term in typed.problem.terms]

    def __call__(self, positions: Floats) -> tuple[Floats, Floats]:
        """The engine's points, and the log prior there, but for that of the coefficients."""
        places = self.positions
        plain, total = places.plain(positions)
        squares, own = np.exp(2 * plain.clip(*LOG_RANGE)), np.full(len(plain), places.sampling)
        for j, block in places.extra_levels.items():
            if j != places.noise:
                total += plain[:, j] - block.extra.pull * np.sqrt(squares[:, j])
                continue
            own += places.noise_per_square * squares[:, j]
            if self._family.is_discrete:  # otherwise flat in the logarithm, as for sigma
                total += _share(squares[:, j], 1.0, _EVEN_SHARE)
        if places.drift is not None:
            total += _share(squares[:, places.drift], own, _EVEN_SHARE)
            own += squares[:, places.drift]
        for term, random in enumerate(self._terms):
            if random.is_serial:
                total += self._of_rho(term, plain[:, random.angle])
            if random.is_serial or (term in self._period_terms and random.width == 1):
                total += self._of_step(term, squares[:, random.factor.start], own)
            else:
                total += self._of_term(term, plain, squares, own)
        return places.points(plain), total

    def _of_rho(self, term: int, logit: Floats) -> Floats:
        distribution = _SHARED_RHO if term == self._shared_term else _DRIFT_RHO
        return distribution[0] * log_expit(logit) + distribution[1] * log_expit(-logit)

    def _of_step(self, term: int, variance: Floats, own: Floats) -> Floats:
        """For what is new in each period."""
        total = np.zeros_like(own) if term == self._drift_term else _share(variance, own, _SHARED_SHARE)
        if self.positions.has_natural_size:
            total -= _STEP_PULL * np.sqrt(variance)
            if term != self._shared_term and term not in self._period_terms:
                total -= (variance / _WALL**2) ** 3 * self._n_rows / _WALL_ROWS
        return total

    def _of_term(self, term: int, plain: Floats, squares: Floats, own: Floats) -> Floats:
        """For one of the formula's: flat in an sd near zero, and in its logarithm far from zero."""
        block = self._terms[term].factor
        is_log = self._has_boundary[block]
        size = np.where(is_log, squares[:, block], plain[:, block] ** 2).sum(axis=1)
        total = plain[:, block] @ is_log - len(is_log) / 2 * np.log(size + own)
        if not self.positions.has_natural_size:
            return total - _UNBOUNDED_PULL * np.sqrt(size / own)
        if self._family.link == "log":
            total -= (np.maximum(np.sqrt(size) - self._typed_sds[term] - _SD_ROOM, 0) / _SD_WALL) ** 2 / 2
        return total - _TERM_PULL * np.sqrt(size)
