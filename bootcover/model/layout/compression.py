"""Fewer rows with the same Gaussian likelihood.

Rotating rows that share their effects and their variance changes nothing. After the right rotation only as
many of them as there are slots still touch the effects. Of the rest, as many as there are fixed effects
touch beta, and all that matters of the others is their sum of squares. So a refit reads the response once.
"""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.grouping import distinct_rows

_NEGLIGIBLE = 1e-11


@dataclass
class Projections:
    """Each compressed row's direction, over a run of the observations once they are sorted by `source`.

    The cells' directions come first. Then each group of one variance has X's, and last a direction of zeros,
    whose row takes the length of whatever is left.
    """

    source: Ints
    first: Ints
    lengths: Ints
    values: Floats
    group_starts: Ints


@dataclass
class KernelRows:
    """Rows as the kernels take them. `example` is an observation with the same effects and variance."""

    example: Ints
    x: Floats
    z: Floats
    projections: Projections | None = None


def compress(x: Floats, z: Floats, touched: Ints, dispersion: Floats) -> KernelRows:
    """`x` and `z` are already scaled by the root of the precision. They stay if little would be saved."""
    (n, p), n_slots = x.shape, len(z)
    group, _ = distinct_rows(np.zeros(n), *dispersion.T)
    cell, _ = distinct_rows(group, *touched)
    cell_sizes, group_sizes = np.bincount(cell), np.bincount(group)
    if np.minimum(cell_sizes, n_slots).sum() + len(group_sizes) * (p + 1) > 0.7 * n:
        return KernelRows(np.arange(n), x, z)

    source = np.argsort(cell, kind="stable")
    x, z, cell, cell_firsts = x[source], z[:, source], cell[source], np.cumsum(cell_sizes) - cell_sizes
    rest, parts = np.vstack([z, x.T]), []
    for slot in range(n_slots):  # Gram-Schmidt, in every cell at once
        squares = np.add.reduceat(rest[slot] ** 2, cell_firsts)
        used = squares > _NEGLIGIBLE**2 * np.add.reduceat(z[slot] ** 2, cell_firsts)
        direction = rest[slot] * (used / np.sqrt(np.where(used, squares, 1)))[cell]
        along = np.add.reduceat(direction * rest, cell_firsts, axis=1)
        rest -= along[:, cell] * direction
        parts.append((cell_firsts[used], cell_sizes[used], direction[used[cell]], along[:, used]))

    rest[:n_slots] = 0
    counts = [sum(len(part[0]) for part in parts)]
    for first, size in zip(np.cumsum(group_sizes) - group_sizes, group_sizes, strict=True):
        own = slice(first, first + size)
        vectors, singular_values, _ = np.linalg.svd(rest[n_slots:, own].T, full_matrices=False)
        is_used = singular_values > _NEGLIGIBLE * np.linalg.norm(x[own])
        directions = np.vstack([vectors.T[is_used], np.zeros(size)])
        counts.append(count := len(directions))
        parts.append(
            (np.full(count, first), np.full(count, size), directions.ravel(), rest[:, own] @ directions.T)
        )

    firsts, lengths, values, columns = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    projections = Projections(source, firsts, lengths, values, np.cumsum(counts))
    return KernelRows(source[firsts], columns[n_slots:].T, columns[:n_slots], projections)
