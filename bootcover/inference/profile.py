"""Profile-likelihood intervals.

A limit is the most extreme value that a quantity takes where the log-likelihood is within a cut-off of its
peak. Put so, it needs no coordinates in which the quantity is a parameter.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bootcover.arrays import Floats, dense
from bootcover.grouping import Groups
from bootcover.inference.extremes import LimitSearch
from bootcover.inference.quantities import Quantity
from bootcover.inference.surface import Surface
from bootcover.model.fitted import Model


def profile_limits(model: Model, quantities: Sequence[Quantity], level: float, adjusted: bool) -> Floats:
    """As (quantities, 2), with NaN for a limit that is not found.

    `adjusted` restricts the likelihood, and widens the cut-off for few clusters.
    """
    profiler = _Profiler(Surface(model, restricted=adjusted), level, adjusted)
    return np.array([profiler.limits(quantity) for quantity in quantities]).reshape(-1, 2)


class _Profiler:
    def __init__(self, surface: Surface, level: float, adjusted: bool) -> None:
        self._surface, self._adjusted = surface, adjusted
        self._cut = ndtri((1 + level) / 2) ** 2 / 2
        self._found: dict[Quantity, list[float]] = {}

    def limits(self, quantity: Quantity) -> list[float]:
        if any(self.limits(sd)[0] == 0 for sd in quantity.beside):
            return list(quantity.limits)
        if quantity not in self._found:
            cut = self._cut * (
                self._bartlett_factor([*quantity.beside, quantity][0]) if self._adjusted else 1
            )
            with np.errstate(all="ignore"):
                self._found[quantity] = [
                    LimitSearch(self._surface, quantity, cut, side).run() for side in (-1, 1)
                ]
        return self._found[quantity]

    @cached_property
    def _degrees_of_freedom(self) -> list[int]:
        """For each term: its clusters, less the fixed effects that vary only between them."""
        problem = self._surface.model.problem
        x, counts = problem.fixed_columns(problem.rows) / problem.family.eta_unit, []
        for site in (term.row_site for term in problem.terms):
            sums = dense(Groups(site).sum(x.T)).T
            between = np.linalg.svdvals(sums / np.sqrt(np.bincount(site) * len(site))[:, None]) ** 2
            counts.append(max(len(sums) - int(np.sum(between > 1 - 1e-8)), 1))
        return counts

    def _bartlett_factor(self, quantity: Quantity) -> float:
        """The likelihood ratio's mean, as it is in a balanced Gaussian design.

        A variance on v degrees of freedom adds 1 / 3v to its own. It adds 1 / 2v to that of a coefficient,
        times the square of its share in that coefficient's variance, as in Satterthwaite's rule.
        """
        model = self._surface.model
        index, terms = model.problem.index, model.problem.terms
        # At the peak, unless the origin, which is off every boundary, has larger variances.
        both = self._surface.states(np.array([np.zeros(self._surface.size), self._surface.peak]))
        state = both[[0]]
        thetas = both.point[:, index.factors]
        state.point[0, index.factors] = np.where(np.abs(thetas[1]) > np.abs(thetas[0]), thetas[1], thetas[0])
        p, n_terms = state.beta.shape[1], len(terms)
        moved = state[np.zeros(1 + n_terms + p, int)]
        for term in range(n_terms):
            moved.point[1 + term, terms[term].factor] *= 1.01
        moved.beta[1 + n_terms :] += 1e-4 * state.sigma * np.eye(p)
        values = quantity.values(moved)
        own, slope = np.split(np.nan_to_num(values[1:] - values[0]), [n_terms])
        weights = (np.abs(own) > 1e-10 * np.abs(values[0])) / 3
        if slope.any():
            variances = np.linalg.pinv(self._surface.information(moved.point[: 1 + n_terms])) @ slope @ slope
            shares = np.clip(np.log(variances[1:] / variances[0]) / (2 * np.log(1.01)), 0, 1)
            weights = np.fmax(weights, shares**2 / 2)
        residual = bool(index.extra_blocks) / (2 * max(len(model.y) - p, 1))
        return 1 + residual + float(np.sum(weights / self._degrees_of_freedom))
