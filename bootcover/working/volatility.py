"""How the size of drift and noise varies: with the mean, between clusters, over time and from row to row.

    log scale = level + slope x size + period's part + cluster's part + row's part

The last three are normal. A row's own part makes the tails heavy. All are fitted to the one-step errors.
"""

import math

import numpy as np
from scipy.special import logsumexp

from bootcover.arrays import Floats, Ints
from bootcover.design.arrays import Rows
from bootcover.tables.columns import Mask
from bootcover.working.mode import PosteriorMode
from bootcover.working.one_step import OneStepErrors, one_step_errors

# Prior sds, on the log scale. The periods' parts are a trend, a random walk and noise.
_LEVEL_SD, _SLOPE_SD, _CLUSTER_SD, _ROW_SD = 0.45, 0.35, 0.5, 0.5
_TREND_SD, _WALK_SD, _PERIOD_SD = 0.04, 0.1, 0.12
_MOST_BLOCKS = 24  # of periods
_MOST_ROWS = 4000  # that the search looks at, in whole clusters
_MOST_SDS = 3.0  # sds that a part is drawn from its mean

_CLUSTER_NODES = np.linspace(-_MOST_SDS, _MOST_SDS, 17)
_CLUSTER_WEIGHTS = np.exp(-(_CLUSTER_NODES**2) / 2) / np.exp(-(_CLUSTER_NODES**2) / 2).sum()
_ROW_NODES, _ROW_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def bounded_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return np.clip(rng.standard_normal(shape), -_MOST_SDS, _MOST_SDS)


def _period_covariance(left: Floats, right: Floats) -> Floats:
    """Times count from the first one that has errors."""
    a, b = left[:, None], right[None]
    walked = np.minimum(np.abs(a), np.abs(b)) * (a * b > 0)
    return _TREND_SD**2 * a * b + _WALK_SD**2 * walked + _PERIOD_SD**2 * (a == b)


class Volatility:
    """`gain` is the log-likelihood that all this adds to a scale that is the same everywhere."""

    def __init__(self, mode: PosteriorMode) -> None:
        self._family, self._panel, self._y = mode.problem.family, mode.panel, mode.y
        errors = one_step_errors(mode)
        self.typical_sd, self.n_errors = errors.typical_sd, len(errors.row)
        rows, grouping = mode.typed.design.rows, mode.panel.clusters
        self._n_clusters = 0 if grouping is None else len(mode.typed.design.terms[grouping].levels)
        size = self._size(errors.predicted, rows.trials[errors.row]) if self.n_errors else np.zeros(1)
        self._size_range, self._size_mean = (size.min(), size.max()), size.mean()
        self._size_sd = size.std() if size.std() > 1e-6 * np.abs(size).max() else np.inf

        steps = mode.panel.steps[errors.row] if self.n_errors else mode.panel.steps
        self._last, self._first = mode.panel.steps.max(), steps.min()
        self._block = max(
            mode.panel.steps_per_period, math.ceil((self._last - self._first + 1) / _MOST_BLOCKS)
        )
        self._times, period = np.unique(self._time(steps), return_inverse=True)
        self._root = np.linalg.cholesky(_period_covariance(self._times, self._times))
        self._period_mean = self._root[period].mean(axis=0)
        period_columns = (self._root[period] - self._period_mean)[: len(size)]
        x = np.column_stack([np.ones(len(size)), self._standardised(size), period_columns])
        self._fit(errors, x[: self.n_errors], mode.design.fitted_scales[errors.row])

        eta = mode.model.eta[0]
        self._fitted_size = self._standardised(self._size(eta, rows.trials))

    def _size(self, eta: Floats, trials: Floats) -> Floats:
        """The logarithm of a row's mean, or of a binomial variance. For a signed response, the mean."""
        family = self._family
        if family.has_trials:
            chance = family.inverse_link(eta)
            return np.log(trials * chance * (1 - chance) + 0.1)
        if family.link == "log" or self._y.min() <= 0:
            return eta
        return np.log(np.maximum(family.inverse_link(eta), np.quantile(self._y, 0.02)))

    def _standardised(self, size: Floats) -> Floats:
        return (np.clip(size, *self._size_range) - self._size_mean) / self._size_sd

    def _time(self, steps: Ints) -> Floats:
        """In blocks of periods, the last of which is whole."""
        return ((self._last - self._first) // self._block - (self._last - steps) // self._block).astype(float)

    def _fit(self, errors: OneStepErrors, x: Floats, scales: Floats) -> None:
        from scipy.optimize import minimize

        sds = np.array([_LEVEL_SD, _SLOPE_SD, *np.ones(x.shape[1] - 2), _CLUSTER_SD, _ROW_SD])
        stride = max(math.ceil(self.n_errors / _MOST_ROWS), 1)
        some = errors.cluster % stride == 0
        likelihood = _Likelihood(errors, x, scales, some)
        unit = 1 / np.sqrt(
            1 / sds**2 + 2 * np.append(likelihood.information, [likelihood.information[0] / 4] * 2)
        )

        def objective(scaled: Floats) -> tuple[float, Floats]:
            values = scaled * unit
            loglik, slope, _ = likelihood(values)
            return ((values / sds) ** 2).sum() / 2 - loglik, (values / sds**2 - slope) * unit

        start = np.append(np.zeros(x.shape[1]), [0.2 * bool(self._n_clusters), 0.2])
        found = minimize(
            objective, start / unit, jac=True, method="L-BFGS-B", options={"gtol": 0.02, "ftol": 0}
        )
        values = found.x * unit
        self._coef, self.cluster_sd, self.row_sd = values[:-2], abs(values[-2]), abs(values[-1])
        values[-2:] = self.cluster_sd, self.row_sd
        self.gain = likelihood(values)[0] - likelihood.at_one_scale()
        # Heavy tails and unknown clusters' parts leave a row less than a normal one's information.
        weights = 2 * likelihood.share**2 / (1 + 4 * self.row_sd**2 + 4 * self.cluster_sd**2)
        information = (likelihood.x.T * weights) @ likelihood.x + np.diag(sds[:-2] ** -2)
        self._coef_root = np.linalg.cholesky(np.linalg.inv(information))
        self._coef_root[0] = 0  # the level's error is in the working model's own variances

        self._chances = np.tile(_CLUSTER_WEIGHTS, (self._n_clusters + 1, 1))  # the last is a new cluster
        for part in range(stride if self._n_clusters else 0):
            some = errors.cluster % stride == part
            self._chances[np.unique(errors.cluster[some])] = _Likelihood(errors, x, scales, some)(values)[2]

    @property
    def slope(self) -> float:
        """Of the log scale, per sd of size."""
        return float(self._coef[1])

    @property
    def period_sd(self) -> float:
        return float(np.std(self._root @ self._coef[2:]))

    def cluster_scales(self) -> Floats | None:
        """Each fitted cluster's typical scale."""
        if self._panel.clusters is None:
            return None
        cluster = self._panel.design.rows.terms[self._panel.clusters].cluster
        sizes = np.bincount(cluster, self._fitted_size) / np.bincount(cluster)
        logs = self.slope * sizes + self.cluster_sd * self._chances[:-1] @ _CLUSTER_NODES
        return np.exp(logs - logs[cluster].mean())

    def draw_scales(self, rows: Rows, steps: Ints, eta: Floats, rng: np.random.Generator) -> Floats:
        """As (replicates, rows), where `eta` is what is expected of them; without each row's own part."""
        count = len(eta)
        coef = self._coef + bounded_normal(rng, (count, len(self._coef))) @ self._coef_root.T
        logs = coef[:, :1] + coef[:, 1:2] * self._standardised(self._size(eta, rows.trials))
        if self._panel.periods is not None:
            # The trend is not followed far beyond the data.
            times, period = np.unique(
                np.clip(self._time(steps), -3, self._times[-1] + 3), return_inverse=True
            )
            known = np.linalg.solve(self._root, _period_covariance(self._times, times)).T
            unknown = np.sqrt(
                np.maximum(np.diag(_period_covariance(times, times)) - (known**2).sum(axis=1), 0)
            )
            parts = coef[:, 2:] @ (known - self._period_mean).T + unknown * bounded_normal(rng, (count, 1))
            logs += parts[:, period]
        if self._panel.clusters is not None:
            clusters, cluster = np.unique(rows.terms[self._panel.clusters].cluster, return_inverse=True)
            limits = self._chances[np.minimum(clusters, self._n_clusters)].cumsum(axis=1)[:, :-1]
            uniform = rng.random((count, len(clusters)))
            logs += self.cluster_sd * _CLUSTER_NODES[sum(uniform > limit for limit in limits.T)][:, cluster]
        return np.exp(logs)


class _Likelihood:
    """Of some clusters' errors, with the clusters' and the rows' parts integrated out."""

    def __init__(self, errors: OneStepErrors, x: Floats, scales: Floats, some: Mask) -> None:
        self.x, self.share, self._square = x[some], errors.share[some], errors.square[some]
        self._log_scales = np.log(scales[some])
        _, self._starts, self._cluster = np.unique(
            errors.cluster[some], return_index=True, return_inverse=True
        )
        self.information = self.share**2 @ self.x**2

    def __call__(self, values: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, its gradient, and each cluster's chances of its nodes."""
        if not len(self.x):
            return 0.0, np.zeros(len(values)), np.empty((0, len(_CLUSTER_NODES)))
        nodes = np.exp(2 * (values[-2] * _CLUSTER_NODES + values[-1] * _ROW_NODES[:, None]))
        growing = nodes[:, :, None] * (self.share * np.exp(2 * (self.x @ values[:-2] - self._log_scales)))
        precision = 1 / (growing + (1 - self.share))
        standardised = self._square * precision
        density = np.exp(-0.5 * np.minimum(standardised, 600)) * np.sqrt(precision)
        slope = density * (standardised - 1) * growing * precision  # of the density, in the log scale
        mixed = np.tensordot(_ROW_WEIGHTS, density, 1)
        log_posteriors = np.add.reduceat(np.log(mixed), self._starts, axis=1).T + np.log(_CLUSTER_WEIGHTS)
        totals = logsumexp(log_posteriors, axis=1, keepdims=True)
        chances = np.exp(log_posteriors - totals)
        weights = chances[self._cluster].T / mixed
        by_scale = weights * np.tensordot(_ROW_WEIGHTS, slope, 1)
        by_row = (weights * np.tensordot(_ROW_WEIGHTS * _ROW_NODES, slope, 1)).sum()
        gradient = np.append(by_scale.sum(axis=0) @ self.x, [by_scale.sum(axis=1) @ _CLUSTER_NODES, by_row])
        return float(totals.sum()), gradient, chances

    def at_one_scale(self) -> float:
        """The highest log-likelihood with a level alone."""
        from scipy.optimize import minimize_scalar

        def objective(level: float) -> float:
            variance = 1 - self.share + self.share * np.exp(2 * (level - self._log_scales))
            return float((self._square / variance + np.log(variance)).sum() / 2)

        return len(self.x) * np.log(_ROW_WEIGHTS.sum()) - minimize_scalar(objective, bounds=(-3, 3)).fun
