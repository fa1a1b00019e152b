"""Small, unbalanced designs with known parameters. `w` is constant within clusters, and `x` is not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

X_COEF = 0.3
SHAPE = 3.0


@dataclass(frozen=True)
class Cell:
    family: str
    clusters: int
    sd: float = 0.7
    slope_sd: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.family}, {self.clusters}, sd {self.sd:g}" + (", slope" if self.slope_sd else "")

    @property
    def datasets(self) -> int:
        """Most go where the methods differ most."""
        return 1200 if self in CELLS[:2] else 600

    @property
    def random(self) -> str:
        return "(1 + x | g)" if self.slope_sd else "(1 | g)"

    @property
    def truth(self) -> dict[str, float]:
        return {"w": 0.0, "x": X_COEF, "sd((Intercept) | g)": self.sd}

    def table(self, dataset: int) -> pd.DataFrame:
        """`y` is from the whole model, and `flat` from the one without the last random effect."""
        rng = np.random.default_rng([dataset, *self.name.encode()])
        sizes = np.linspace(4, 12, self.clusters).round().astype(int) * (
            2 if self.family == "binomial" else 1
        )
        g = np.repeat(np.arange(self.clusters), sizes)
        x, (level, slope) = rng.normal(size=len(g)), rng.normal(size=(2, self.clusters))[:, g]
        fixed = X_COEF * x + (0 if self.family == "binomial" else 1)
        y = self._draw(rng, fixed + self.sd * level + self.slope_sd * slope * x)
        flat = self._draw(rng, fixed + self.sd * level * bool(self.slope_sd))
        return pd.DataFrame({"g": g, "w": g % 2, "x": x, "y": y, "flat": flat})

    def _draw(self, rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
        if self.family == "gaussian":
            return rng.normal(eta)
        if self.family == "binomial":
            return rng.binomial(1, expit(eta))
        is_mixed = self.family == "negative_binomial"
        return rng.poisson(rng.gamma(SHAPE, np.exp(eta) / SHAPE) if is_mixed else np.exp(eta))


CELLS = [
    *(Cell(family, 6) for family in ("gaussian", "poisson", "binomial")),
    Cell("gaussian", 30),
    Cell("negative_binomial", 12),
    Cell("gaussian", 12, slope_sd=0.4),
    Cell("gaussian", 6, sd=0.25),
]
