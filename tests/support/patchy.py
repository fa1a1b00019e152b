"""Counts whose zeros vary by unit, in small units of one design, and their likelihood by brute force."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import bootcover as bc
from support import densities
from support.rare import X, gradient, normal_grid

# The mean's terms, the zeros', and which of those has an effect beside its intercept.
STRUCTURES = {
    "intercepts": ("(1 | g)", "(1 | g)", None),
    "nested means": ("(1 | g) + (1 | pair)", "(1 | g)", 0),
    "slope in the mean": ("(1 + x || g)", "(1 | g)", 0),
    "nested zeros": ("(1 | g)", "(1 | g) + (1 | pair)", 1),
    "slope in the zeros": ("(1 | g)", "(1 + x || g)", 1),
}
_SDS, _THIRD_SDS = (0.6, 1.5), (0.4, 1.0)


@dataclass(frozen=True)
class Patchy:
    zeros: str
    structure: str
    units: int = 400
    seed: int = 0

    def _predictors(self, values, u, v, third):
        """Of the four rows, along the last axis. `values` are the coefficients, and then the three sds."""
        predictors = [values[0] + values[1] * X + values[3] * u, values[2] + values[4] * v + 0 * X]
        if (which := STRUCTURES[self.structure][2]) is not None:
            predictors[which] = predictors[which] + values[5] * third * (
                X if "slope" in self.structure else 1
            )
        return predictors

    @property
    def table(self):
        rng, (g, t) = np.random.default_rng(self.seed), np.divmod(np.arange(4 * self.units), 4)
        own, which = rng.normal(size=(self.units, 4)), STRUCTURES[self.structure][2]
        third = own[:, [2, 2, 3, 3] if "nested" in self.structure else [2]]
        eta, zeta = self._predictors(
            [0.6, 0.3, -0.5, *_SDS, _THIRD_SDS[which or 0]], own[:, :1], own[:, 1:2], third
        )
        y = densities.draw(rng, "poisson", None, eta.ravel(), 1, self.zeros, expit(zeta.ravel()))
        return pd.DataFrame({"y": y, "x": X[t], "g": g, "pair": 2 * g + t // 2})

    def fit(self, **options):
        mean, zeros, _ = STRUCTURES[self.structure]
        return bc.fit(
            f"y ~ x + {mean}", self.table, family="poisson", **{self.zeros: f"~ {zeros}"}, **options
        )

    def values(self, model):
        sds = [term.sd[0] for term in model.random]
        order = {None: [0, 1], 0: [0, 2, 1], 1: [0, 1, 2]}[STRUCTURES[self.structure][2]]
        return np.array([*model.coef, *model.zero_coef, *np.take(sds, order)])

    def exact_logliks(self, y, values, points=41):
        """Of each unit."""
        grids, weights = zip(normal_grid(points), normal_grid(21), normal_grid(21), strict=True)
        eta, zeta = self._predictors(values, *(each[..., None] for each in np.ix_(*grids)))
        y, outcomes, pairs, places = y.reshape(-1, 4).astype(int), np.arange(y.max() + 1), [], []
        for rows in ([0, 1], [2, 3]):
            patterns, place = np.unique(y[:, rows], axis=0, return_inverse=True)
            chances = np.ones(len(weights[2]))
            for row, own in zip(rows, patterns.T, strict=True):
                density = densities.log_density(
                    "poisson", None, outcomes[:, None, None, None], 1, self.zeros, expit(zeta[..., row])
                )
                chances = chances * np.exp(density(eta[..., row]))[own]
            pairs.append((chances @ weights[2])[..., None] if "slope" not in self.structure else chances)
            places.append(place.ravel())
        joint = np.outer(*weights[:2])[..., None] * (weights[2] if "slope" in self.structure else 1)
        first, second = (each.reshape(len(each), -1) for each in (pairs[0] * joint, pairs[1]))
        return np.log((first @ second.T)[tuple(places)])

    def distances(self, *models, points=41):
        """Of each from the exact maximum, in standard errors: by one step of scoring from the first."""
        at = self.values(models[0])
        scores = gradient(lambda values: self.exact_logliks(models[0].y, values, points), at)
        information = scores @ scores.T
        misses = [
            self.values(each) - at - np.linalg.solve(information, scores.sum(axis=1)) for each in models
        ]
        return [float(np.sqrt(miss @ information @ miss)) for miss in misses]
