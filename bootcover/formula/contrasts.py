"""How a factor's levels become columns, where a formula or an R file asks for other contrasts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.tables.labels import Factor

SCHEMES = ("treatment", "SAS", "sum", "helmert", "poly")


@dataclass(frozen=True, eq=False)
class Contrasted(Factor):
    scheme: str = "treatment"
    base: int = 1  # the place, from 1, of the level that treatment contrasts leave out
    stored: tuple[Floats, list[str]] | None = None  # the scheme "stored": its matrix, and its columns' names

    def suffixes(self) -> list[str]:
        if self.stored:
            return self.stored[1]
        numbers = range(1, len(self.labels))
        if self.scheme == "poly":
            return [f".{'LQC'[degree - 1]}" if degree <= 3 else f"^{degree}" for degree in numbers]
        if self.scheme in ("sum", "helmert"):
            return list(map(str, numbers))
        return [text for place, text in enumerate(self.labels) if place != self.reference]

    def contrasts(self) -> Floats:
        """A row for each level. Not for a scheme that has a `reference`."""
        if self.stored:
            return self.stored[0]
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


def with_stored_contrasts(factor: Factor, name: str, warn: bool) -> Factor:
    """As R applies a factor's own: not where the formula gives others, nor once a level has no rows."""
    rows: list[Any] = [getattr(level, "contrasts", None) for level in factor.labels]
    if isinstance(factor, Contrasted) or rows[0] is None:
        return factor
    if None in rows or rows[0]["n_levels"] != len(rows):
        if warn:
            message = f"The contrasts stored with {name!r} are dropped, as in R: a level has no fitted rows."
            warnings.warn(message, stacklevel=2)
        return factor
    if "row" in rows[0]:
        matrix = np.array([own["row"] for own in rows])
        return Contrasted(factor.codes, factor.labels, True, "stored", stored=(matrix, rows[0]["suffixes"]))
    if (scheme := rows[0]["scheme"].removeprefix("contr.")) not in SCHEMES:
        raise BootcoverError(
            f"{name!r} is stored with the contrasts {rows[0]['scheme']!r:.40}, which are not supported. "
            f"Store them as a plain matrix, or write C({name}, treatment)."
        )
    return Contrasted(factor.codes, factor.labels, True, scheme)


def _orthogonal_polynomials(count: int) -> Floats:
    """On evenly spaced points, from degree 1: the eigenvectors of their recurrence's matrix."""
    degree = np.arange(1.0, count)
    recurrence = np.diag(degree * np.sqrt((count**2 - degree**2) / (4 * degree**2 - 1)), -1)
    vectors = np.linalg.eigh(recurrence)[1]
    return (vectors[1:] * np.sign(vectors[0])).T
