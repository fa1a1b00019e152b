"""Columns that repeat earlier ones, and the new rows for which that matters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bootcover.arrays import Floats, Ints, Matrix, dense
from bootcover.errors import BootcoverError
from bootcover.tables.columns import Columns, Mask

# A column is aliased when what earlier columns leave of it is this small beside its spread, or is lost in the
# rounding of its values. Neither depends on its units, and a large mean does not hide a small spread.
_OF_SPREAD = 1e-7
_OF_SIZE = 1e-12
_BLOCK_ROWS = 4096
_SKETCH_ENTRIES = 8


@dataclass(frozen=True, eq=False)
class Aliasing:
    names: list[str]  # of all columns
    kept: Ints
    dropped: Ints
    relation: Floats  # x[:, dropped] = x[:, kept] @ relation in the fitted rows
    slack: Floats  # how far from that a row may be, for each dropped column

    def names_of(self, places: Ints) -> tuple[str, ...]:
        return tuple(self.names[place] for place in places)

    def reduce(self, x: Matrix) -> Matrix:
        if not len(self.dropped):
            return x
        return x[:, self.kept] if sparse.issparse(x) else np.ascontiguousarray(x[:, self.kept])

    def require_estimable(self, x: Matrix, columns: Columns, among: Mask | bool = True) -> None:
        if not len(self.dropped):
            return

        def is_off(block: Matrix) -> Mask:
            rounding = 10 * _OF_SIZE * (abs(block[:, self.kept]) @ np.abs(self.relation))
            return _misses(block, self.kept, self.dropped, self.relation) > self.slack + rounding

        rows = np.concatenate([is_off(block).any(axis=1) for block in _blocks(x, _BLOCK_ROWS)]) & among
        if rows.any():
            name = self.names[self.dropped[is_off(x[[rows.argmax()]]).argmax()]]
            raise BootcoverError(
                f"The prediction for {columns.first_row(rows)} is not estimable: it needs the coefficient "
                f"{name!r}, which is aliased with others in the fitted data. Remove such rows, or that term."
            )


def find_aliasing(x: Matrix, names: list[str]) -> Aliasing:
    """Keep each column that adds to those before it, as R does."""
    rows, width = x.shape
    triangle = _triangle(x)
    scale = np.abs(triangle).max(axis=0, initial=np.finfo(float).tiny)
    image = triangle / scale
    spread, size = np.linalg.norm(image[1:], axis=0), np.linalg.norm(image, axis=0)
    negligible = _OF_SPREAD * spread + _OF_SIZE * size
    upper = np.asarray(np.linalg.qr(image, mode="r"))
    adds = np.zeros(width, dtype=bool)
    adds[: len(upper)] = np.abs(np.diagonal(upper)) > negligible[: len(upper)]
    if not adds.all():  # the pivots mean nothing after the first that fails
        first = adds.argmin()
        adds[first:] = _independent(upper[first:, first:], negligible[first:])
    kept, dropped = np.flatnonzero(adds), np.flatnonzero(~adds)
    if not len(dropped):
        return Aliasing(names, kept, dropped, np.empty((width, 0)), np.empty(0))
    basis, upper = np.linalg.qr(image[:, kept])
    relation = np.linalg.solve(upper, basis.T @ image[:, dropped]) * scale[dropped] / scale[kept, None]
    fitted_misses = np.max(
        [_misses(block, kept, dropped, relation).max(axis=0) for block in _blocks(x, _BLOCK_ROWS)], axis=0
    )
    slack = 2 * fitted_misses + 10 * (negligible * scale)[dropped] / np.sqrt(rows)
    return Aliasing(names, kept, dropped, relation, slack)


def _blocks(x: Matrix, size: int) -> Iterator[Matrix]:
    return (x[start : start + size] for start in range(0, max(x.shape[0], 1), size))


def _misses(x: Matrix, kept: Ints, dropped: Ints, relation: Floats) -> Floats:
    return np.abs(dense(x[:, dropped]) - x[:, kept] @ relation)


def _sketch(x: Matrix, size: int) -> Floats:
    """Random sums of a sparse matrix's rows, with a column of ones put first.

    Dependent columns stay so. With twice as many sums as columns, any combination of columns keeps its
    length within a factor of a few, which is nothing beside the tolerances.
    """
    rng, rows, band = np.random.default_rng(0), x.shape[0], size // _SKETCH_ENTRIES
    x, sums = sparse.hstack([np.ones((rows, 1)), x], format="csr"), []
    for _ in range(_SKETCH_ENTRIES):
        weights = rng.standard_normal(rows) / np.sqrt(_SKETCH_ENTRIES)
        sums.append(
            (
                sparse.csr_array((weights, (rng.integers(band, size=rows), np.arange(rows))), (band, rows))
                @ x
            ).toarray()
        )
    return np.vstack(sums)


def _triangle(x: Matrix) -> Floats:
    """A few rows with the inner products of x's columns; without the first row, of the centred columns."""
    width = x.shape[1] + 1
    step = max(_BLOCK_ROWS, 4 * width)
    triangle = np.empty((0, width))
    if sparse.issparse(x) and x.shape[0] > 2 * width:
        return np.asarray(np.linalg.qr(_sketch(x, 2 * width), mode="r"))[:, 1:]
    for block in map(dense, _blocks(x, step)):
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
