"""The optimiser's coordinates, and the way back to the user's.

The columns of X, and of each term's Z, are made orthonormal. So the search, its tolerances and the penalty
do not depend on the units or the origin of any covariate.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.design.arrays import Rows
from bootcover.errors import BootcoverError
from bootcover.kernels.modes import MAX_SHAPE
from bootcover.kernels.prior import RHO_LIMIT
from bootcover.model.families import Family


@dataclass(frozen=True)
class State:
    """Parameters and effects in the optimiser's coordinates, a row per replicate.

    The effects on the link scale are Lambda times `modes`. A Gaussian model's Lambda is relative to sigma,
    so its modes have prior sd `sigma`; elsewhere `sigma` is one.
    """

    point: Floats
    beta: Floats
    sigma: Floats  # (replicates, 1)
    modes: Floats

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, replicates: Any) -> "State":
        return State(*(values[replicates] for values in vars(self).values()))


def _orthonormaliser(columns: Floats) -> Floats:
    """Upper triangular T for which `columns @ T` has orthogonal columns of mean square one."""
    if not columns.shape[1]:
        return np.empty((0, 0))
    root = np.linalg.qr(columns, mode="r") / np.sqrt(len(columns))
    lengths = np.linalg.norm(root, axis=0)
    if len(root) < columns.shape[1] or np.any(np.abs(np.diag(root)) <= 1e-13 * lengths):
        raise np.linalg.LinAlgError
    return np.linalg.inv(root * np.sign(np.diag(root))[:, None] / lengths) / lengths[:, None]


class Coordinates:
    def __init__(self, design: Design, family: Family) -> None:
        rows, self.family = design.rows, family
        self.fixed_basis = _orthonormaliser(rows.x)
        # With known variances or weights, theta is measured against a typical row's residual sd.
        typical_sd = np.exp(-0.5 * np.log(rows.precision).mean())
        self.term_bases = []
        for term, term_rows in zip(design.terms, rows.terms, strict=True):
            try:
                self.term_bases.append(_orthonormaliser(term_rows.z) * typical_sd)
            except np.linalg.LinAlgError:
                raise BootcoverError(
                    f"The random effects {', '.join(term.names)} of {term.group!r} "
                    "are collinear or zero; drop one."
                ) from None
        slopes = rows.dispersion[:, 1:]
        self._dispersion_centre = slopes.mean(axis=0)
        self._dispersion_basis = _orthonormaliser(slopes - self._dispersion_centre)

        self.widths = [len(basis) for basis in self.term_bases]
        self.first_slot = np.cumsum([0, *self.widths])
        self.is_serial = np.array([term.ar1 for term in design.terms])
        entries = [
            (first + row, first + column)
            for first, width in zip(self.first_slot, self.widths, strict=False)
            for column in range(width)
            for row in range(column, width)
        ]
        self.theta_row, self.theta_column = np.array(entries).T
        self.first_theta = 0 if family.name == "gaussian" else rows.x.shape[1]
        self.term_thetas = self.first_theta + np.cumsum([0] + [k * (k + 1) // 2 for k in self.widths])
        self.first_angle = int(self.term_thetas[-1])
        self.term_angle = np.where(self.is_serial, self.first_angle + np.cumsum(self.is_serial) - 1, -1)
        # Where no cluster has an odd gap, the data show only rho squared, so rho is taken as positive.
        self._unsigned_angles = [
            angle
            for angle, term, own in zip(self.term_angle, design.terms, rows.terms, strict=True)
            if own.step is not None and len(np.unique(2 * own.cluster + own.step % 2)) == len(term.levels)
        ]
        self.first_dispersion = self.first_angle + int(self.is_serial.sum())
        self.first_shape = self.first_dispersion + slopes.shape[1]
        self.n_parameters = self.first_shape + family.has_shape
        self.diagonal = self.first_theta + np.flatnonzero(self.theta_row == self.theta_column)
        self.has_boundary = np.zeros(self.n_parameters, bool)
        self.has_boundary[self.diagonal] = True
        self.has_boundary[self.first_angle : self.first_dispersion] = True
        self.has_boundary[self.first_shape :] = family.name == "negative_binomial"

    def x(self, rows: Rows) -> Floats:
        return rows.x @ self.fixed_basis

    def z(self, rows: Rows) -> Floats:
        """(slots, rows)."""
        return np.vstack(
            [basis.T @ term.z.T for basis, term in zip(self.term_bases, rows.terms, strict=True)]
        )

    def dispersion(self, rows: Rows) -> Floats:
        return (rows.dispersion[:, 1:] - self._dispersion_centre) @ self._dispersion_basis

    def coef(self, state: State) -> Floats:
        return state.beta @ self.fixed_basis.T

    def root(self, point: Floats, term: int) -> Floats:
        """A term's block of Lambda, as (replicates, k, k)."""
        width = self.widths[term]
        column, row = np.triu_indices(width)
        root = np.zeros((len(point), width, width))
        root[:, row, column] = point[:, self.term_thetas[term] : self.term_thetas[term + 1]]
        return root

    def covariance(self, state: State, term: int) -> Floats:
        root = self.term_bases[term] @ self.root(state.point, term) * state.sigma[:, :, None]
        return root @ root.transpose(0, 2, 1)

    def rho(self, point: Floats, angle: Any) -> Floats:
        rho = RHO_LIMIT * np.cos(point[:, angle])
        return np.where(np.isin(angle, self._unsigned_angles), np.abs(rho), rho)

    def shape(self, point: Floats) -> Floats:
        """(replicates, 1)."""
        value = point[:, self.first_shape :]
        return np.exp(value) if self.family.name == "gamma" else 1 / (value**2 + 1 / MAX_SHAPE)

    def log_sigma_coef(self, state: State) -> Floats:
        slopes = state.point[:, self.first_dispersion : self.first_shape] @ self._dispersion_basis.T
        return np.column_stack([np.log(state.sigma[:, 0]) - slopes @ self._dispersion_centre, slopes])

    def row_scale(self, state: State, rows: Rows) -> Floats | None:
        """What `Family.draw` takes as `scale`, as (replicates, rows or 1)."""
        if self.family.name != "gaussian":
            return self.shape(state.point) if self.family.has_shape else None
        if np.isnan(rows.precision).any():
            raise BootcoverError(
                "Outcome noise needs the weights or known variances of the new rows: "
                "add that column to newdata, "
                'or ask for quantity="mean".'
            )
        scale = state.sigma if np.all(rows.precision == 1) else state.sigma / np.sqrt(rows.precision)
        if self.first_shape > self.first_dispersion:
            scale = scale * np.exp(
                state.point[:, self.first_dispersion : self.first_shape] @ self.dispersion(rows).T
            )
        return scale

    def is_singular(self, point: Floats) -> Any:
        """A variance is zero, or a correlation is one. lme4's threshold, on orthonormal columns."""
        serial = np.abs(np.sin(point[:, self.first_angle : self.first_dispersion])) < 1e-3
        return (np.abs(point[:, self.diagonal]) < 1e-4).any(axis=1) | serial.any(axis=1)

    def from_user(
        self, coef: Any, random: Any, sigma: Any, shape: float | None
    ) -> tuple[Floats, Floats, Floats]:
        """The point, beta and sigma. Under a dispersion formula, `sigma` is its logarithm's coefficients."""
        point, beta = np.zeros(self.n_parameters), np.linalg.solve(self.fixed_basis, np.asarray(coef, float))
        point[: self.first_theta] = beta[: self.first_theta]
        if np.ndim(sigma):
            slopes = np.asarray(sigma, float)[1:]
            point[self.first_dispersion : self.first_shape] = np.linalg.solve(self._dispersion_basis, slopes)
            sigma = np.exp(np.asarray(sigma)[0] + slopes @ self._dispersion_centre)
        sigma = 1.0 if sigma is None else float(sigma)
        for term, (sd, corr) in enumerate(random):
            width, correlation = self.widths[term], np.eye(self.widths[term])
            upper = np.triu_indices(width, 1)
            if self.is_serial[term]:
                point[self.term_angle[term]] = np.arccos(np.clip(corr[0] / RHO_LIMIT, -1, 1))
            else:
                correlation[upper] = correlation[upper[::-1]] = corr
            # QR gives a triangular root even where Cholesky would refuse a singular covariance.
            values, vectors = np.linalg.eigh(correlation)
            root = np.reshape(sd, (-1, 1)) / sigma * vectors * np.sqrt(np.maximum(values, 0))
            triangle = np.linalg.qr(np.linalg.solve(self.term_bases[term], root).T).R
            point[self.term_thetas[term] : self.term_thetas[term + 1]] = triangle[np.triu_indices(width)]
        if shape is not None and self.family.has_shape:
            point[-1] = np.log(shape) if self.family.name == "gamma" else shape**-0.5
        return point[None], beta[None], np.array([[sigma]])
