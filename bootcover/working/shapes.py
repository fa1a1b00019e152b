"""The shape of the distribution of clusters' intercepts, which matters only for new clusters.

A few dozen clusters cannot tell a normal distribution from a skewed one. So several are weighed and mixed.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtr, stdtrit

from bootcover.arrays import Floats
from bootcover.model.fitted import Model
from bootcover.model.placement import Placement
from bootcover.model.uncertainty import UnitErrors


class _Distribution(NamedTuple):
    prior: float
    skewness: float = 0  # of a gamma distribution
    freedom: float = 0  # of a t distribution


# Real clusters stand out above the rest more often than below it.
_DISTRIBUTIONS = (
    _Distribution(0.35),
    _Distribution(0.15, 1),
    _Distribution(0.2, 2),
    _Distribution(0.07, -1),
    _Distribution(0.05, -2),
    _Distribution(0.18, freedom=4),
)
_SCORES = np.linspace(-4, 4, 161)  # normal ones, at which each distribution's quantiles are kept
_EDGES = np.linspace(-8, 8, 161)  # of cells, in sds
_NODES = np.linspace(-3.5, 3.5, 9)  # in standard errors, of the distribution's centre and of its log sd
_LEAST_RELIABILITY = 0.5  # of the median cluster's effect: below it, the data say little of the shape
_MOST_CLUSTERS = 2000
_ENOUGH_CLUSTERS = 30  # with fewer, all but the normal's priors fade: they would only widen every interval
# Under a log link a long tail with a large sd has no mean. So such tails fade from this sd, and are capped.
_LONG_TAIL_SD, _MOST_EXCESS = 1.0, 1.5
# A sample from a long tail that shows no large effect also understates the sd, so the added error is raised.
_ERROR_INFLATION = 1.5


@cache
def _quantiles() -> Floats:
    """(distributions, scores), each distribution with mean zero and variance one."""
    rows = []
    for _, skewness, freedom in _DISTRIBUTIONS:
        if skewness:
            shape = 4 / skewness**2
            rows.append((gammaincinv(shape, ndtr(np.sign(skewness) * _SCORES)) - shape) * skewness / 2)
        else:
            rows.append(stdtrit(freedom, ndtr(_SCORES)) * np.sqrt(1 - 2 / freedom) if freedom else _SCORES)
    return np.array(rows)


@dataclass(frozen=True)
class InterceptShape:
    """Each distribution's chance, and how its centre and log sd differ from the normal's."""

    chances: Floats
    shifts: Floats  # (distributions, 2)
    roots: Floats  # (distributions, 2, 2), of the added error
    most: float  # that an effect may exceed the normal one which it replaces

    @property
    def description(self) -> str | None:
        """In words, if the normal distribution is clearly wrong."""
        if self.chances[0] > 0.02:
            return None
        return "skewed" if _DISTRIBUTIONS[int(self.chances.argmax())].skewness else "heavy-tailed"

    def reshaped(self, normal: Floats, rng: np.random.Generator) -> Floats:
        """Standard normal effects, as (replicates, clusters), under one distribution for each replicate."""
        chosen = rng.choice(len(_DISTRIBUTIONS), len(normal), p=self.chances)
        errors = rng.standard_normal((len(chosen), 2))
        moves = self.shifts[chosen] + np.einsum("rjk,rk->rj", self.roots[chosen], errors)
        effects = np.empty_like(normal)
        for each in np.unique(chosen):
            effects[chosen == each] = np.interp(normal[chosen == each], _SCORES, _quantiles()[each])
        return np.minimum(moves[:, :1] + np.exp(moves[:, 1:]) * effects, normal + self.most)


def shape_of(typed: Model, term: int) -> InterceptShape | None:
    """From the formula's own fit, for a term that is an intercept alone."""
    own, estimate = typed.design.rows.terms[term], typed.penalised_estimate.state
    if own.step is not None or own.z.shape[1] > 1 or np.ptp(own.z) > 0:
        return None
    others = [k != term for k in range(len(typed.design.terms))]
    placement = Placement(typed.problem, typed.design.rows, others)
    stride = math.ceil(len(typed.design.terms[term].levels) / _MOST_CLUSTERS)
    row = np.unique(own.cluster, return_index=True)[1][::stride]
    errors = UnitErrors(placement, np.arange(len(typed.y)))
    variances, _ = errors.of_effects(estimate, typed.y, np.ones(len(typed.y)))
    prior = placement.prior_variance(estimate, [not each for each in others])[0, 0]
    reliability = np.clip(1 - variances[0, row] / prior, 1e-6, 1 - 1e-9)
    if np.median(reliability) < _LEAST_RELIABILITY:
        return None
    modes = typed.problem.terms[term].first_effects(estimate.modes)[0, ::stride] / estimate.sigma[0, 0]
    # A high guess at the sd, where a log link would exponentiate a long tail.
    sd = np.sqrt(prior) * (1 + 2 / np.sqrt(len(modes))) if typed.family.link == "log" else 0.0
    priors = np.array([distribution.prior for distribution in _DISTRIBUTIONS])
    priors[1:] *= min(len(modes) / _ENOUGH_CLUSTERS, 1) ** 1.5
    is_long = np.array([each.skewness > 0 or each.freedom > 0 for each in _DISTRIBUTIONS])
    priors[is_long] *= np.exp(-((sd / _LONG_TAIL_SD) ** 4))
    return _weigh(modes / reliability, 1 / reliability - 1, priors, _MOST_EXCESS / (sd + 1e-9))


def _weigh(effects: Floats, variances: Floats, priors: Floats, most: float) -> InterceptShape:
    """From each cluster's own estimate of its effect and that estimate's variance, in units of their sd."""
    cells, weights = (_EDGES[1:] + _EDGES[:-1]) / 2, 1 / (1 + variances)
    distances = np.clip(effects, -7, 7)[:, None] - cells
    likelihood = np.exp(-(distances**2) / (2 * (variances[:, None] + 0.15**2)))
    errors = np.array([weights.sum() ** -0.5, np.sum(weights**2) ** -0.5])
    moves = np.stack(np.meshgrid(_NODES, _NODES), axis=-1).reshape(-1, 2) * np.clip(errors, 0.03, 0.35)
    edges = (_EDGES - moves[:, :1]) / np.exp(moves[:, 1:])
    masses = np.diff([np.interp(edges, quantiles, ndtr(_SCORES)) for quantiles in _quantiles()])
    logliks = np.log(masses @ likelihood.T + 1e-12).sum(axis=2)
    chances = np.exp(logliks - logliks.max(axis=1, keepdims=True))
    evidence = np.log(chances.sum(axis=1) * priors + 1e-300) + logliks.max(axis=1)
    chances /= chances.sum(axis=1, keepdims=True)
    means = chances @ moves
    covariances = np.einsum("lm,mj,mk->ljk", chances, moves, moves) - means[:, :, None] * means[:, None]
    values, vectors = np.linalg.eigh(covariances - covariances[0])
    roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.transpose(0, 2, 1)
    evidence = np.exp(evidence - evidence.max())
    return InterceptShape(evidence / evidence.sum(), means - means[0], roots * _ERROR_INFLATION, most)
