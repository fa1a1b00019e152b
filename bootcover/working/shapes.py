"""The shape of the law of clusters' intercepts, which only new clusters feel.

A few dozen clusters cannot tell a normal law from a skewed one. So several laws are weighed and mixed.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtr, stdtrit

from bootcover.arrays import Floats
from bootcover.model.fitted import Model
from bootcover.model.placement import Placement
from bootcover.model.uncertainty import UnitErrors


class _Law(NamedTuple):
    prior: float
    skewness: float = 0  # of a gamma law
    freedom: float = 0  # of a t law


# Real clusters stand out above the rest more often than below it.
_LAWS = (_Law(0.35), _Law(0.15, 1), _Law(0.2, 2), _Law(0.07, -1), _Law(0.05, -2), _Law(0.18, freedom=4))
_SCORES = np.linspace(-4, 4, 161)  # normal ones, at which each law's quantiles are kept
_EDGES = np.linspace(-8, 8, 161)  # of cells, in sds
_NODES = np.linspace(-3.5, 3.5, 9)  # in standard errors, of the law's centre and of its log sd
_LEAST_RELIABILITY = 0.5  # of the median cluster's effect: below it, the data say little of the shape
_MOST_CLUSTERS = 2000


@cache
def _quantiles() -> Floats:
    """(laws, scores), each law with mean zero and variance one."""
    rows = []
    for _, skewness, freedom in _LAWS:
        if skewness:
            shape = 4 / skewness**2
            rows.append((gammaincinv(shape, ndtr(np.sign(skewness) * _SCORES)) - shape) * skewness / 2)
        else:
            rows.append(stdtrit(freedom, ndtr(_SCORES)) * np.sqrt(1 - 2 / freedom) if freedom else _SCORES)
    return np.array(rows)


@dataclass(frozen=True)
class Shape:
    """Each law's chance, and how its centre and log sd differ from the normal's, whose errors come apart."""

    chances: Floats
    shifts: Floats  # (laws, 2)
    roots: Floats  # (laws, 2, 2), of the added error

    @property
    def description(self) -> str | None:
        """In words, if the normal law is clearly wrong."""
        best = _LAWS[int(self.chances.argmax())]
        return None if self.chances[0] > 0.02 else "skewed" if best.skewness else "heavy-tailed"

    def reshaped(self, normal: Floats, rng: np.random.Generator) -> Floats:
        """Standard normal effects, as (replicates, clusters), under one law for each replicate."""
        law = rng.choice(len(_LAWS), len(normal), p=self.chances)
        moves = self.shifts[law] + np.einsum(
            "rjk,rk->rj", self.roots[law], rng.standard_normal((len(law), 2))
        )
        effects = np.empty_like(normal)
        for each in np.unique(law):
            effects[law == each] = np.interp(normal[law == each], _SCORES, _quantiles()[each])
        return moves[:, :1] + np.exp(moves[:, 1:]) * effects


def shape_of(typed: Model, term: int) -> Shape | None:
    """From the formula's own fit, for a term that is an intercept alone."""
    own, estimate = typed.design.rows.terms[term], typed.penalised_estimate.state
    if own.step is not None or own.z.shape[1] > 1 or np.ptp(own.z) > 0:
        return None
    others = [k != term for k in range(len(typed.design.terms))]
    placement = Placement(typed.problem, typed.design.rows, others)
    stride = -(-len(typed.design.terms[term].levels) // _MOST_CLUSTERS)
    row = np.unique(own.cluster, return_index=True)[1][::stride]
    errors = UnitErrors(placement, np.arange(len(typed.y)))(estimate, typed.y, np.ones(len(typed.y)))
    prior = placement.prior_variance(estimate, [not each for each in others])[0, 0]
    reliability = np.clip(1 - errors.fitted[0, row] / prior, 1e-6, 1 - 1e-9)
    if np.median(reliability) < _LEAST_RELIABILITY:
        return None
    modes = estimate.modes[0, typed.problem.effects.site_first[term][::stride]] / estimate.sigma[0, 0]
    return _weigh(modes / reliability, 1 / reliability - 1)


def _weigh(effects: Floats, variances: Floats) -> Shape:
    """From each cluster's own estimate of its effect and that estimate's variance, in units of their sd."""
    cells, weights = (_EDGES[1:] + _EDGES[:-1]) / 2, 1 / (1 + variances)
    distances = np.clip(effects, -7, 7)[:, None] - cells
    likelihood = np.exp(-(distances**2) / (2 * (variances[:, None] + 0.15**2)))
    errors = np.array([weights.sum() ** -0.5, np.sum(weights**2) ** -0.5])
    moves = np.stack(np.meshgrid(_NODES, _NODES), axis=-1).reshape(-1, 2) * np.clip(errors, 0.03, 0.35)
    edges = (_EDGES - moves[:, :1]) / np.exp(moves[:, 1:])
    masses = np.diff([np.interp(edges, quantiles, ndtr(_SCORES)) for quantiles in _quantiles()])
    heights = np.log(masses @ likelihood.T + 1e-12).sum(axis=2)
    chances = np.exp(heights - heights.max(axis=1, keepdims=True))
    evidence = np.log(chances.sum(axis=1) * [law.prior for law in _LAWS]) + heights.max(axis=1)
    chances /= chances.sum(axis=1, keepdims=True)
    means = chances @ moves
    covariances = np.einsum("lm,mj,mk->ljk", chances, moves, moves) - means[:, :, None] * means[:, None]
    values, vectors = np.linalg.eigh(covariances - covariances[0])
    roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.transpose(0, 2, 1)
    evidence = np.exp(evidence - evidence.max())
    return Shape(evidence / evidence.sum(), means - means[0], roots)
