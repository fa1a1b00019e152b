"""Coordinates in which a working model's posterior is nearly normal, and where its search starts.

*Plain* coordinates follow a point's order. They hold the logarithm of each sd (for AR(1), of one step),
the logit of each rho, and the logarithm of each extra parameter's distance from its boundary. A *position*
is the same but for drift and noise, which trade off against each other: it has their ratio and their sum.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from bootcover.arrays import Floats
from bootcover.model.extras import ExtraBlock
from bootcover.model.fitted import Model
from bootcover.model.problem import Problem
from bootcover.working.design import WorkingDesign
from bootcover.working.noise import link_noise

NamedValues = dict[Hashable, float]

LOG_RANGE, _LOGIT_RANGE = (-20.0, 14.0), (-15.0, 12.0)
# With little information in a row, Laplace's approximation flatters effects that touch only that row.
# So there drift must persist: its rho is at least this.
_SPARSE_RHO = 0.8


def _names(problem: Problem, labels: Sequence[Hashable]) -> list[Hashable]:
    """For each place in a point, a name that models with other terms use too."""
    names: list[Hashable] = [("beta", j) for j in range(problem.index.n_coefficients)]
    for label, term in zip(labels, problem.terms, strict=True):
        names += [(label, j) for j in range(term.factor.stop - term.factor.start)]
    names += [(label, "rho") for label, term in zip(labels, problem.terms, strict=True) if term.is_serial]
    for slot, block in problem.index.extra_blocks.items():
        names += [(slot, j) for j in range(block.span.stop - block.span.start)]
    return names


def _extra_levels(problem: Problem) -> dict[int, ExtraBlock]:
    """Each extra parameter, by the place of its level in a point. A profiled model's level has no place."""
    if problem.is_profiled:
        return {}
    return {block.span.start: block for block in problem.index.extra_blocks.values()}


def _residual_sd(typed: Model) -> float:
    """A robust one on the link scale, in the search's units, and at most one."""
    if typed.problem.is_profiled:
        return 1.0
    rows, family = typed.design.rows, replace(typed.family, zeros=None)
    y = np.where(typed.y == 0, np.nan, typed.y) if typed.family.zeros else typed.y
    mean, slope, _ = family.working_moments(typed.eta, rows.trials, typed.extras(rows))
    residuals = (family.working(y) - mean) / np.where(slope == 0, np.nan, slope) / family.eta_unit
    return float(np.clip(1.5 * np.nanmedian(np.abs(residuals)), 1e-6, 1))


def _first_guess(typed: Model, names: list[Hashable]) -> Floats:
    """Plain coordinates: the formula's fit, and each added part at a share of its residuals."""
    index, point, residual = typed.problem.index, typed.state.point[0].copy(), _residual_sd(typed)
    point[index.diagonal] = np.log(np.maximum(np.abs(point[index.diagonal]), 0.1 * residual))
    for place, block in _extra_levels(typed.problem).items():
        distance = np.log(max(abs(point[place]), 0.1 * residual))
        point[place] = distance if block.has_boundary else block.extra.departure * point[place]
    known = {("zero", 0): -1.5} | dict(
        zip(_names(typed.problem, range(len(typed.design.terms))), point, strict=True)
    )
    return np.array([known.get(name, np.log(0.4 * residual)) for name in names])


class Positions:
    """`drift` and `noise` are places in a point, where the model has them.

    A typical row's variance on the link scale is `sampling` + `noise_per_square` x the noise's distance^2.
    """

    def __init__(self, problem: Problem, design: WorkingDesign, typed: Model) -> None:
        index, n_typed = problem.index, len(typed.design.terms)
        self._index, self._is_profiled = index, problem.is_profiled
        labels = [*range(n_typed), *(("drift", k) for k in design.parts.drifts), "shared"]
        self._names = _names(problem, labels[: len(design.terms)])
        self.extra_levels = _extra_levels(problem)
        self.noise = index.extras.start if self.extra_levels and "dispersion" in index.extra_blocks else None
        self.drift = None if design.drift_term is None else problem.terms[design.drift_term].factor.start
        self.has_natural_size = not problem.is_profiled and problem.family.link != "identity"
        self._other_logs = index.diagonal[index.diagonal != self.drift]
        self._off_diagonal = index.off_diagonal
        # The search's columns have a mean square of one, and plain coordinates are for a scale of one.
        self._loading = np.sqrt(np.mean(design.fitted_scales**2))

        serial = np.flatnonzero([term.is_serial for term in problem.terms])
        self._steps = [term.factor.start for term in problem.terms if term.is_serial]
        self._steps_per_period = np.where(serial < n_typed, 1, design.panel.steps_per_period)
        self._least_rho = np.where(serial < n_typed, -1.0, 0.0)
        self._guess = _first_guess(typed, self._names)
        self._guess[index.angles] = 1.0
        self.units = np.ones(index.size)  # a large change in each coordinate
        sds = np.abs(typed.state.point[0, typed.problem.index.factors])
        self.units[index.off_diagonal] = np.max(sds, initial=1)
        self.sampling, self.noise_per_square = 1.0, 1.0
        if not problem.is_profiled:
            measured = self._measure_noise(problem, typed)
            variance = measured if self.has_natural_size else 0.0
            for place in np.flatnonzero((serial >= n_typed) & (serial != design.shared_term)):
                rows_per_cell = len(typed.y) / problem.terms[serial[place]].n_sites
                self._least_rho[place] = _SPARSE_RHO * variance / (variance + rows_per_cell)

    def _measure_noise(self, problem: Problem, typed: Model) -> float:
        """Returns a typical row's variance at the first guess."""
        parts = link_noise(problem, self.points(self._guess[None]), np.ones((1, 1)), typed.eta)
        is_seen = np.isfinite(parts[0])
        self.sampling, noise = (
            float(np.median(each[is_seen])) / problem.family.eta_unit**2 for each in parts
        )
        if self.noise is not None:
            self.noise_per_square = max(noise, 1e-3 * self.sampling) / np.exp(2 * self._guess[self.noise])
        return self.sampling + noise

    def start(self, near: NamedValues) -> Floats:
        """A position, from the plain coordinates of a related model where there are any."""
        position = np.array([near.get(*pair) for pair in zip(self._names, self._guess, strict=True)])
        if self.drift is not None and self._is_profiled:
            shift = np.logaddexp(0, 2 * position[self.drift]) / 2
            position[self._other_logs] -= shift
            position[self._off_diagonal] /= np.exp(shift)
        elif self.drift is not None and self.noise is not None:
            position[self.drift] -= position[self.noise] + np.log(self.noise_per_square) / 2
            position[self.noise] += np.logaddexp(0, 2 * position[self.drift]) / 2
        return position

    def named(self, position: Floats) -> NamedValues:
        return dict(zip(self._names, self.plain(position[None])[0][0], strict=True))

    def plain(self, positions: Floats) -> tuple[Floats, Floats]:
        """Also the logarithm of the Jacobian."""
        plain, jacobian = positions.copy(), np.zeros(len(positions))
        if self.drift is None:
            return plain, jacobian
        shift = np.logaddexp(0, 2 * np.minimum(positions[:, self.drift], LOG_RANGE[1])) / 2
        if self._is_profiled:  # whose sds are relative to the noise
            plain[:, self._other_logs] += shift[:, None]
            plain[:, self._off_diagonal] *= np.exp(shift)[:, None]
            jacobian += len(self._off_diagonal) * shift
        elif self.noise is not None:
            plain[:, self.noise] -= shift
            plain[:, self.drift] += plain[:, self.noise] + np.log(self.noise_per_square) / 2
        return plain, jacobian

    def points(self, plain: Floats) -> Floats:
        """In the engine's coordinates."""
        index, points = self._index, plain.copy()
        points[:, index.diagonal] = np.exp(plain[:, index.diagonal].clip(*LOG_RANGE))
        rho = self._least_rho + (1 - self._least_rho) * expit(plain[:, index.angles].clip(*_LOGIT_RANGE))
        points[:, self._steps] /= np.sqrt(1 - rho**2)
        points[:, index.angles] = np.arccos(np.sign(rho) * np.abs(rho) ** (1 / self._steps_per_period))
        if self.drift is not None:
            points[:, self.drift] *= self._loading
        for j, block in self.extra_levels.items():
            points[:, j] = block.coordinate(plain[:, j].clip(*LOG_RANGE) / block.extra.departure)
        return points
