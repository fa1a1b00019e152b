"""Limits for the zeros' sd and intercept in small clusters, by default and by the Laplace approximation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

import bootcover as bc
from league_inference.cells import Cell
from league_inference.measuring import Outcome

TRUTH = {"sd(logit_p_zero((Intercept)) | g)": 1.5, "logit_p_zero((Intercept))": -0.5}


@dataclass(frozen=True)
class ZeroCell(Cell):
    """Its `departure` is the option that gives the zeros, and is fitted."""

    def table(self, dataset: int) -> pd.DataFrame:
        rng, table = self._rng(dataset, "zeros"), replace(self, departure="").design
        sd, intercept = TRUTH.values()
        is_zero = rng.random(len(table)) < expit(rng.normal(intercept, sd, self.clusters))[table["g"]]
        return table.assign(y=np.where(is_zero, 0, replace(self, departure="").response(dataset)))


CELLS = [
    ZeroCell("poisson", 20, departure="zero_inflation"),
    ZeroCell("poisson", 60, departure="zero_inflation"),
    ZeroCell("gamma", 100, departure="hurdle"),
]


def limits(cell: Cell, count: int) -> Iterator[Outcome]:
    for k in range(count):
        for name, points in (("default", "auto"), ("Laplace", 1)):
            options = {"family": cell.family, "quadrature": points, cell.departure: "~ (1 | g)"}
            try:
                found = bc.fit(cell.formula, cell.table(k), **options).confint(parameters=list(TRUTH))
            except bc.BootcoverError:
                yield k, "refused", name, True
                continue
            for subject, (parameter, truth) in zip(("sd", "intercept"), TRUTH.items(), strict=True):
                yield (
                    k,
                    subject,
                    name,
                    found.loc[parameter, "lower"] <= truth <= found.loc[parameter, "upper"],
                )
