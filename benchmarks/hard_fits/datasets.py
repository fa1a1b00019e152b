"""Small, unbalanced data sets whose likelihoods are flat or have several peaks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bootcover as bc

STRUCTURES = {
    "intercept": "(1 | g)",
    "slope": "(1 + x | g)",
    "uneven slope": "(1 + x | g)",  # x's centre and range differ a hundredfold between clusters
    "independent slope": "(1 | g) + (0 + x | g)",
    "two slopes": "(1 + x + z | g)",
    "nested": "(1 | g) + (1 | plot)",
    "crossed": "(1 | g) + (1 | h)",
    "AR(1)": "ar1(0 + factor(t) | g)",
    "AR(1) and intercept": "ar1(0 + factor(t) | g) + (1 | g)",
    "effect per row": "(1 | g) + (1 | id)",
    # x's range differs a thousandfold, and its slope is near zero where it is wide.
    "steep narrow slope": "(1 + x | g)",
    "binary slope": "(1 + x | g)",
    "binary slope, small clusters": "(1 + x | g)",
}
_OUTCOMES = [
    "REML",
    "Bernoulli",
    "ML",
    "Poisson",
    "REML",
    "gamma",
    "binomial",
    "ML",
    "negative binomial",
    "REML",
]
_OWN_OUTCOMES = {
    "effect per row": ["Poisson", "gamma", "binomial", "negative binomial"],
    "binary slope": ["Bernoulli"],
    "binary slope, small clusters": ["Bernoulli"],
}
_FAMILIES = {"REML": "gaussian", "ML": "gaussian", "Bernoulli": "binomial"}


@dataclass(frozen=True)
class Dataset:
    structure: str
    seed: int
    outcome: str
    table: pd.DataFrame

    @property
    def formula(self) -> str:
        response = "cbind(y, 8 - y)" if self.outcome == "binomial" else "y"
        return f"{response} ~ x + {STRUCTURES[self.structure]}"

    @property
    def options(self) -> dict[str, Any]:
        family = _FAMILIES.get(self.outcome, self.outcome.lower().replace(" ", "_"))
        return {"family": family, "reml": self.outcome == "REML"}

    def fit(self) -> bc.Model:
        return bc.fit(self.formula, self.table, quadrature=1, **self.options)


def make_dataset(structure: str, seed: int) -> Dataset:
    rng = np.random.default_rng([list(STRUCTURES).index(structure), seed])
    outcomes = _OWN_OUTCOMES.get(structure, _OUTCOMES)
    outcome = outcomes[seed % len(outcomes)]
    table = _design(structure, rng.integers(15, 31) if outcome == "Bernoulli" else rng.integers(6, 16), rng)
    is_gaussian = outcome in ("REML", "ML")
    sds = rng.choice([0.05, 0.3, 1, 3, 10] if is_gaussian else [0.05, 0.3, 0.7, 1.2], 3)
    eta = _random_part(structure, table, sds * (2 if "binary" in structure else 1), rng)
    if not is_gaussian and "binary" not in structure:
        eta /= max(1, np.abs(eta).max() / 5)
    return Dataset(structure, seed, outcome, table.assign(y=_draw(outcome, eta, rng)))


def _design(structure: str, clusters: int, rng: np.random.Generator) -> pd.DataFrame:
    sizes = rng.integers(4 if "AR" in structure else 2, 5 if "small" in structure else 11, clusters)
    g = np.repeat(np.arange(clusters), sizes)
    t, (x, z) = np.concatenate([np.arange(size) for size in sizes]), rng.normal(size=(2, len(g)))
    if structure == "uneven slope" or (
        structure in ("independent slope", "two slopes") and rng.random() < 0.5
    ):
        x = (x + rng.choice([0, 2]) * rng.normal(size=clusters)[g]) * 10 ** rng.uniform(-1, 1, clusters)[g]
    if structure == "steep narrow slope":
        x = rng.uniform(size=len(g)) * rng.choice([0, 0.1, 1, 1, 1, 10, 100], clusters)[g]
    columns = {"g": g, "t": t, "x": x, "z": z, "plot": 10 * g + t // 3, "h": rng.integers(5, size=len(g))}
    return pd.DataFrame(columns).assign(id=np.arange(len(g)))


def _random_part(
    structure: str, table: pd.DataFrame, sds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    def effects(name: str) -> np.ndarray:
        return rng.normal(size=table[name].max() + 1)[table[name]]

    level = effects("g")
    eta = sds[0] * level * (structure != "AR(1)")
    if "slope" in structure:
        corr = 0 if structure == "independent slope" else rng.choice([-0.95, 0, 0.5, 1])
        slope = sds[1] * (corr * level + np.sqrt(1 - corr**2) * effects("g"))
        if structure == "steep narrow slope":
            slope = 3 * slope / table.groupby("g")["x"].transform("max").clip(1).to_numpy()
        eta = eta + slope * table["x"].to_numpy()
    if structure == "two slopes":
        eta = eta + sds[2] * effects("g") * table["z"].to_numpy()
    if second := {"nested": "plot", "crossed": "h", "effect per row": "id"}.get(structure):
        eta = eta + sds[1] * effects(second)
    if "AR" in structure:
        rho, chain = rng.choice([-0.5, 0.2, 0.6, 0.9]), rng.normal(size=len(table))
        for row in np.flatnonzero(table["t"]):
            chain[row] = rho * chain[row - 1] + np.sqrt(1 - rho**2) * chain[row]
        eta = eta + sds[1] * chain
    return eta


def _draw(outcome: str, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if outcome in ("REML", "ML"):
        return rng.normal(eta)
    if outcome in ("Bernoulli", "binomial"):
        return rng.binomial(8 if outcome == "binomial" else 1, 1 / (1 + np.exp(0.5 - eta)))
    mean = np.exp(1 + eta) * (1 if outcome == "Poisson" else rng.gamma(4, 1 / 4, len(eta)))
    return mean if outcome == "gamma" else rng.poisson(mean)
