"""Columns that repeat earlier ones, and the new rows for which that matters."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.errors import BootcoverError
from bootcover.tables.columns import Columns

# A column is aliased when what earlier columns leave of it is this small beside its spread, or is lost in the
# rounding of its values. Neither depends on its units, and a large mean does not hide a small spread.
_OF_SPREAD = 1e-7
_OF_SIZE = 1e-12
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Aliasing:
    names: list[str]  # of all columns
    kept: Ints
    dropped: Ints
    relation: Floats  # x[:, dropped] = x[:, kept] @ relation in the fitted rows
    slack: Floats  # how far from that a row may be, for each dropped column

    def names_of(self, places: Ints) -> tuple[str, ...]:
        return tuple(self.names[place] for place in places)

    def reduce(self, x: Floats) -> Floats:
        return np.ascontiguousarray(x[:, self.kept]) if len(self.dropped) else x

    def require_estimable(self, x: Floats, columns: Columns) -> None:
        if not len(self.dropped):
            return
        kept = x[:, self.kept]
        rounding = 10 * _OF_SIZE * (np.abs(kept) @ np.abs(self.relation))
        off = np.abs(x[:, self.dropped] - kept @ self.relation) > self.slack + rounding
        if (rows := off.any(axis=1)).any():
            name = self.names[self.dropped[off[rows.argmax()].argmax()]]
            raise BootcoverError(
                f"The prediction for {columns.first_row(rows)} is not estimable: it needs the coefficient "
                f"{name!r}, which is aliased with others in the fitted data. Remove such rows, or that term."
            )


def find_aliasing(x: Floats, names: list[str]) -> Aliasing:
    """Keep each column that adds to those before it, as R does."""
    rows, width = x.shape
    triangle = _triangle(x)
    scale = np.abs(triangle).max(axis=0, initial=np.finfo(float).tiny)
    image = triangle / scale
    spread, size = np.linalg.norm(image[1:], axis=0), np.linalg.norm(image, axis=0)
    negligible = _OF_SPREAD * spread + _OF_SIZE * size
    pivots = np.abs(np.diagonal(np.linalg.qr(image, mode="r")))
    adds = np.ones(width, dtype=bool)
    if len(pivots) < width or (pivots <= negligible).any():
        adds = _independent(image, negligible)
    kept, dropped = np.flatnonzero(adds), np.flatnonzero(~adds)
    if not len(dropped):
        return Aliasing(names, kept, dropped, np.empty((width, 0)), np.empty(0))
    basis, upper = np.linalg.qr(image[:, kept])
    relation = np.linalg.solve(upper, basis.T @ image[:, dropped]) * scale[dropped] / scale[kept, None]
    fitted_misses = np.abs(x[:, dropped] - x[:, kept] @ relation).max(axis=0)
    slack = 2 * fitted_misses + 10 * (negligible * scale)[dropped] / np.sqrt(rows)
    return Aliasing(names, kept, dropped, relation, slack)


def _triangle(x: Floats) -> Floats:
    """A few rows with the inner products of x's columns; without the first row, of the centred columns."""
    width = x.shape[1] + 1
    step = max(_BLOCK_ROWS, 4 * width)
    triangle = np.empty((0, width))
    for start in range(0, len(x), step):
        block = x[start : start + step]
        stacked = np.ones((len(triangle) + len(block), width), order="F")
        stacked[: len(triangle)] = triangle
        stacked[len(triangle) :, 1:] = block
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    return triangle[:, 1:]


def _independent(image: Floats, negligible: Floats) -> np.ndarray:
    """Gram-Schmidt from the left, passing over the columns of which too little remains."""
    basis = np.empty(image.shape[::-1])
    adds = np.zeros(image.shape[1], dtype=bool)
    for place, column in enumerate(image.T):
        known = basis[: adds.sum()]
        for _ in range(2):  # a second pass restores the orthogonality that rounding took
            column = column - (known @ column) @ known
        length = np.linalg.norm(column)
        if length > negligible[place]:
            basis[len(known)] = column / length
            adds[place] = True
    return adds
