"""Fewer rows with the same Gaussian likelihood.

Rotating rows that share their effects and their variance changes nothing. After the right rotation only as
many of them as there are slots still touch the effects. Of the rest, as many as there are fixed effects
touch beta, and all that matters of the others is their sum of squares. So a refit reads the response once.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.grouping import distinct_rows

_NEGLIGIBLE = 1e-11


@dataclass
class KernelRows:
    """Rows as the kernels take them. `example` is an observation with the same effects and variance."""

    example: Ints
    x: Floats
    z: Floats
    # For compressed rows: the entries of each row's projection, as (row, observation, value), in row order.
    projection: list[Any] = field(default_factory=lambda: [np.empty(0, np.int64)] * 3)
    n_remainders: int = 0


def compress(x: Floats, z: Floats, touched: Ints, dispersion: Floats) -> KernelRows:
    """`x` and `z` are already scaled by the root of the precision. They stay if little would be saved."""
    n, p = x.shape
    group, group_example = distinct_rows(np.zeros(n), *dispersion.T)
    cell, cell_example = distinct_rows(group, *touched)
    if np.minimum(np.bincount(cell), len(z)).sum() + len(group_example) * (p + 1) > 0.7 * n:
        return KernelRows(np.arange(n), x, z)

    rest, parts, n_rows = np.vstack([z, x.T]), [], 0
    by_cell = np.argsort(cell, kind="stable")
    for slot in range(len(z)):  # Gram-Schmidt, in every cell at once
        squares = np.bincount(cell, rest[slot] ** 2)
        used = squares > _NEGLIGIBLE**2 * np.bincount(cell, z[slot] ** 2)
        direction = rest[slot] * (used / np.sqrt(np.where(used, squares, 1)))[cell]
        along = np.array([np.bincount(cell, direction * column) for column in rest])
        rest -= along[:, cell] * direction
        members = by_cell[used[cell[by_cell]]]
        row = n_rows + np.cumsum(used)[cell[members]] - 1
        parts.append((cell_example[used], along[:, used], row, members, direction[members]))
        n_rows += used.sum()

    rest[: len(z)] = 0
    groups = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    directions = []
    for members in groups:
        vectors, lengths, _ = np.linalg.svd(rest[len(z) :, members].T, full_matrices=False)
        directions += [(members, v) for v in vectors.T[lengths > _NEGLIGIBLE * np.linalg.norm(x[members])]]
    directions += [(members, np.zeros(len(members))) for members in groups]
    for row_number, (members, direction) in enumerate(directions, n_rows):
        along = (rest[:, members] @ direction)[:, None]
        parts.append((members[:1], along, np.full(len(members), row_number), members, direction))

    example, columns, *projection = (np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True))
    return KernelRows(example, columns[len(z) :].T, columns[: len(z)], projection, len(groups))
