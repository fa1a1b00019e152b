"""A working model's prior, on coordinates in which its posterior is nearly normal.

Every variance is measured against a row's *own* variance: its noise on the link scale, plus one period's
drift. So the prior has no units, and suits data in which rows vary by 1% as well as by 100%.
"""

from collections.abc import Hashable

import numpy as np
from scipy.special import expit, log_expit

from bootcover.arrays import Floats
from bootcover.model.coordinates import Coordinates
from bootcover.model.fitted import Model
from bootcover.model.problem import Problem
from bootcover.working.design import WorkingDesign
from bootcover.working.noise import link_noise

Named = dict[Hashable, float]

# Beta laws: for a variance's share of itself plus what it is measured against, and for correlations.
_DRIFT_SHARE, _SHARED_SHARE = (0.5, 0.5), (0.5, 1.0)
_DRIFT_RHO, _SHARED_RHO = (1.5, 0.8), (1.5, 1.0)
# Exponential tails on the sds of a link that has a natural size: a period's step, and the formula's terms.
_STEP_PULL, _TERM_PULL, _UNBOUNDED_PULL = 1.0, 0.25, 1e-3
# With little information in a row, Laplace's approximation flatters large effects that touch only that row.
# So there drift must persist, and a step's sd meets a wall at about two.
_SPARSE_RHO, _WALL, _WALL_ROWS = 0.8, 2.0, 50
# A log link exponentiates an sd's long tail, so one of the formula's may not go far above its plain estimate.
_SD_ROOM, _SD_WALL = 0.75, 0.3
_LOG_RANGE, _LOGIT_RANGE = (-20.0, 14.0), (-15.0, 12.0)


def _share(part: Floats, rest: Floats, law: tuple[float, float]) -> Floats:
    """The log-density of log(part), when part / (part + rest) has this beta law."""
    return law[0] * np.log(part) + law[1] * np.log(rest) - sum(law) * np.log(part + rest)


def _names(c: Coordinates, labels: list[Hashable]) -> list[Hashable]:
    """For each place in a point, a name that models with other terms use too."""
    names: list[Hashable] = [("beta", j) for j in range(c.first_theta)]
    for label, count in zip(labels, np.diff(c.term_thetas), strict=True):
        names += [(label, j) for j in range(count)]
    names += [(label, "rho") for label, serial in zip(labels, c.is_serial, strict=True) if serial]
    for slot, block in c.blocks.items():
        names += [(slot, j) for j in range(block.span.stop - block.span.start)]
    return names


class Prior:
    """*Plain* coordinates follow a point's order. They hold the logarithm of each sd (for AR(1), that of a
    period's step), the logit of each rho, and the logarithm of each extra parameter's distance from its
    boundary. A *position* is the same, but for drift and noise, which trade off: it has their ratio and sum.
    """

    def __init__(self, problem: Problem, design: WorkingDesign, typed: Model) -> None:
        self._problem, self._design, self._typed = problem, design, typed
        self._c = c = problem.coordinates
        self._n_typed = len(typed.design.terms)
        labels = [*range(self._n_typed), *(("drift", k) for k in design.parts.drifts), "shared"]
        self._names = _names(
            c, labels[: len(design.terms) - design.parts.shared] + labels[-1:] * design.parts.shared
        )
        self._serial = np.flatnonzero(c.is_serial)
        self._steps, self._angles = c.term_thetas[self._serial], c.term_angle[self._serial]
        self._levels = {} if problem.is_profiled else {b.span.start: b for b in c.blocks.values()}
        self._noise = None if problem.is_profiled or "dispersion" not in c.blocks else c.first_dispersion
        self._drift = None if design.drift_term is None else c.term_thetas[design.drift_term]
        # The search's columns have a mean square of one, and the prior is for a cluster whose scale is one.
        self._loading = np.sqrt(np.mean(design.fitted_scales**2))
        self._is_bounded = not problem.is_profiled and problem.family.link != "identity"
        self._least_rho, self._sampling, self._noise_per_square = np.zeros(len(self._serial)), 0.0, 1.0
        own = typed.problem.coordinates
        self._typed_sds = [np.linalg.norm(own.root(typed.state.point, k)) for k in range(self._n_typed)]
        self._per_period = np.where(self._serial < self._n_typed, 1, design.panel.steps_per_period)
        self._eta = typed.fitter.simulator.placement.predictor(typed.state, typed.state.modes)
        if not problem.is_profiled:
            self._measure_noise()
        whole = self._sampling + (0 if self._noise is None else self._first_noise) * self._is_bounded
        sparseness = whole / (whole + self._rows_per_cell())
        self._least_rho[self._serial != design.shared_term] = _SPARSE_RHO * sparseness
        self._least_rho[self._serial < self._n_typed] = -1

    def _rows_per_cell(self) -> float:
        if self._design.drift_term is None:
            return 1.0
        return len(self._design.rows) / len(self._problem.effects.site_first[self._design.drift_term])

    def _measure_noise(self) -> None:
        """A typical row's noise on the link scale is sampling + noise_per_square x distance^2."""
        plain, problem = self._first_guess()[None], self._problem
        fixed, scalable = link_noise(problem, self._points(plain), np.ones((1, 1)), self._eta)
        unit = problem.family.eta_unit**2
        self._sampling = float(np.median(fixed[np.isfinite(fixed)])) / unit
        if self._noise is not None:
            typical = float(np.median(scalable[np.isfinite(scalable)])) / unit
            self._first_noise = max(typical, 1e-3 * self._sampling)
            self._noise_per_square = self._first_noise / np.exp(2 * plain[0, self._noise])

    def _first_guess(self) -> Floats:
        """Plain coordinates: the formula's fit, with the added parts at a share of its residuals."""
        typed, c, spread = self._typed, self._typed.problem.coordinates, 1.0
        if not self._problem.is_profiled:
            extras = typed.extras(typed.design.rows)
            mean, slope, _ = typed.family.working_moments(self._eta, typed.design.rows.trials, extras)
            residuals = ((typed.y - mean) / np.where(slope == 0, np.nan, slope))[0] / typed.family.eta_unit
            spread = float(np.clip(1.5 * np.nanmedian(np.abs(residuals)), 1e-6, 1))
        point = typed.state.point[0].copy()
        least = 0.1 * spread
        point[c.diagonal] = np.log(np.maximum(np.abs(point[c.diagonal]), least))
        point[c.term_thetas[:-1][c.is_serial]] -= 0.3
        point[c.angles] = 1.0
        for block in () if typed.problem.is_profiled else c.blocks.values():
            level = point[block.span.start]
            point[block.span.start] = (
                np.log(max(abs(level), least)) if block.has_boundary else block.extra.departure * level
            )
        known = dict(zip(_names(c, list(range(self._n_typed))), point, strict=True))
        known.setdefault(("zero", 0), -1.5)
        guess = np.array([known.get(name, np.log(0.4 * spread)) for name in self._names])
        guess[self._angles] = 1.0
        return guess

    def start(self, near: Named) -> Floats:
        """A position, from the plain coordinates of a related model where there are any."""
        plain = np.array([near.get(*pair) for pair in zip(self._names, self._first_guess(), strict=True)])
        if self._drift is None:
            return plain
        if self._problem.is_profiled:
            shift = np.logaddexp(0, 2 * plain[self._drift]) / 2
            plain[self._other_logs] -= shift
            plain[self._off_diagonal] /= np.exp(shift)
        elif self._noise is not None:
            plain[self._drift] -= plain[self._noise] + np.log(self._noise_per_square) / 2
            plain[self._noise] += np.logaddexp(0, 2 * plain[self._drift]) / 2
        return plain

    def named(self, position: Floats) -> Named:
        return dict(zip(self._names, self._plain(position[None])[0][0], strict=True))

    @property
    def _other_logs(self) -> Floats:
        return self._c.diagonal[self._c.diagonal != self._drift]

    @property
    def _off_diagonal(self) -> Floats:
        return self._c.first_theta + np.flatnonzero(self._c.theta_row != self._c.theta_column)

    def _plain(self, positions: Floats) -> tuple[Floats, Floats | float]:
        """Also the logarithm of the Jacobian."""
        plain, jacobian = positions.copy(), 0.0
        if self._drift is not None:
            shift = np.logaddexp(0, 2 * np.minimum(positions[:, self._drift], _LOG_RANGE[1])) / 2
            if self._problem.is_profiled:  # whose sds are relative to the noise
                plain[:, self._other_logs] += shift[:, None]
                plain[:, self._off_diagonal] *= np.exp(shift)[:, None]
                jacobian = len(self._off_diagonal) * shift
            elif self._noise is not None:
                plain[:, self._noise] -= shift
                plain[:, self._drift] += plain[:, self._noise] + np.log(self._noise_per_square) / 2
        return plain, jacobian

    def _points(self, plain: Floats) -> Floats:
        c, points = self._c, plain.copy()
        points[:, c.diagonal] = np.exp(np.clip(plain[:, c.diagonal], *_LOG_RANGE))
        rho = self._least_rho + (1 - self._least_rho) * expit(np.clip(plain[:, self._angles], *_LOGIT_RANGE))
        points[:, self._steps] /= np.sqrt(1 - rho**2)
        points[:, self._angles] = np.arccos(np.sign(rho) * np.abs(rho) ** (1 / self._per_period))
        if self._drift is not None:
            points[:, self._drift] *= self._loading
        for j, block in self._levels.items():
            points[:, j] = block.coordinate(np.clip(plain[:, j], *_LOG_RANGE) / block.extra.departure)
        return points

    def __call__(self, positions: Floats) -> tuple[Floats, Floats]:
        """The engine's points, and the log prior there, but for that of the coefficients."""
        plain, total = self._plain(positions)
        c, squares = self._c, np.exp(2 * np.clip(plain, *_LOG_RANGE))
        own = np.full(len(plain), 1.0 if self._problem.is_profiled else self._sampling)
        for j, block in self._levels.items():
            if j != self._noise:
                total = total + plain[:, j] - block.extra.pull * np.sqrt(squares[:, j])
                continue
            own = own + self._noise_per_square * squares[:, j]
            if self._problem.family.is_discrete:  # otherwise flat in the logarithm, as for sigma
                total = total + _share(squares[:, j], np.ones(1), (0.5, 0.5))
        if self._drift is not None:
            total = total + _share(squares[:, self._drift], own, _DRIFT_SHARE)
            own = own + squares[:, self._drift]
        for term, j in enumerate(c.term_thetas[:-1]):
            if c.is_serial[term]:
                total = total + self._serial_prior(term, squares[:, j], plain[:, c.term_angle[term]], own)
                continue
            block = np.arange(j, c.term_thetas[term + 1])
            is_log = c.has_boundary[block]
            size = np.where(is_log, squares[:, block], plain[:, block] ** 2).sum(axis=1)
            # Flat in an sd near zero, and in its logarithm far from zero.
            total = total + plain[:, block[is_log]].sum(axis=1) - len(block) / 2 * np.log(size + own)
            total = total - (_TERM_PULL if self._is_bounded else _UNBOUNDED_PULL) * np.sqrt(
                size / (1 if self._is_bounded else own)
            )
            if self._is_bounded and self._problem.family.link == "log" and term < self._n_typed:
                total = (
                    total
                    - (np.maximum(np.sqrt(size) - self._typed_sds[term] - _SD_ROOM, 0) / _SD_WALL) ** 2 / 2
                )
        return self._points(plain), total + np.zeros(len(plain))

    def _serial_prior(self, term: int, step: Floats, logit: Floats, own: Floats) -> Floats:
        is_shared = term == self._design.shared_term
        rho = _SHARED_RHO if is_shared else _DRIFT_RHO
        total = rho[0] * log_expit(logit) + rho[1] * log_expit(-logit)
        if term != self._design.drift_term:
            total += _share(step, own, _SHARED_SHARE)
        if self._is_bounded:
            total -= _STEP_PULL * np.sqrt(step) + (step / _WALL**2) ** 3 * len(self._design.rows) / _WALL_ROWS
        return total
