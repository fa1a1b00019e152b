"""How a factor's levels become columns, where a formula asks for other than treatment contrasts."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.tables.labels import Factor

SCHEMES = ("treatment", "SAS", "sum", "helmert", "poly")


@dataclass(frozen=True, eq=False)
class Contrasted(Factor):
    scheme: str = "treatment"
    base: int = 1  # the place, from 1, of the level that treatment contrasts leave out

    def suffixes(self) -> list[str]:
        numbers = range(1, len(self.labels))
        if self.scheme == "poly":
            return [f".{'LQC'[degree - 1]}" if degree <= 3 else f"^{degree}" for degree in numbers]
        if self.scheme in ("sum", "helmert"):
            return list(map(str, numbers))
        return [text for place, text in enumerate(self.labels) if place != self.reference]

    def contrasts(self) -> Floats:
        """A row for each level, and one column fewer. Not for a scheme that has a `reference`."""
        count = len(self.labels)
        if self.scheme == "poly":
            return _orthogonal_polynomials(count)
        if self.scheme == "sum":
            return np.vstack([np.eye(count - 1), -np.ones(count - 1)])
        return (np.diag(np.arange(count)) - np.tri(count, k=-1).T)[:, 1:]  # Helmert

    @property
    def reference(self) -> int | None:
        """The place of the level that has no column, where the other levels' columns are indicators."""
        return {"treatment": self.base - 1, "SAS": len(self.labels) - 1}.get(self.scheme)


def _orthogonal_polynomials(count: int) -> Floats:
    """On evenly spaced points, from degree 1: the eigenvectors of their recurrence's matrix."""
    degree = np.arange(1.0, count)
    recurrence = np.diag(degree * np.sqrt((count**2 - degree**2) / (4 * degree**2 - 1)), -1)
    vectors = np.linalg.eigh(recurrence)[1]
    return (vectors[1:] * np.sign(vectors[0])).T
