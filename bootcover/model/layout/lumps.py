"""The lumps and cliques of expectation propagation: see kernels/data/lumps.py."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.design.arrays import TermRows
from bootcover.grouping import distinct_rows, starts_of
from bootcover.kernels.data.layout import Layout
from bootcover.kernels.data.lumps import PAST_SWEEPS, PER_LUMP, PER_TILT
from bootcover.limits import require_memory
from bootcover.model.layout.effects import EffectNumbering

# A lump's cost grows with its clique, so a larger cluster is cut into pieces.
LARGEST_CLIQUE = 24


def _pieces(terms: Sequence[TermRows], lead: Ints) -> tuple[Ints, Floats]:
    """Each lump's clique and pair weight. `terms` start with the finest, and `lead` has a row of each lump.

    A term's cluster replaces those inside it if it is small, or if they are single lumps.
    """
    count = len(lead)
    cluster, step = np.arange(count), np.full(count, -1)
    for term in terms:
        outer, size = term.cluster[lead], np.bincount(cluster)[cluster]
        both, outer_size = distinct_rows(cluster, outer)[0], np.bincount(outer)[outer]
        encloses = np.bincount(outer, np.bincount(both)[both] < size)[outer] == 0
        has_only_singles = np.bincount(outer, size > 1)[outer] == 0
        joins = encloses & ((outer_size <= LARGEST_CLIQUE) | has_only_singles | (outer_size == size))
        cluster = distinct_rows(np.where(joins, count + outer, cluster))[0]
        if term.step is not None:
            step = np.where(joins, term.step[lead], step)
    order, size = np.lexsort([step, cluster]), np.bincount(cluster)[cluster]
    rank = np.empty(count, np.int64)
    rank[order] = np.arange(count) - np.searchsorted(cluster[order], cluster[order])
    # In a chain it is neighbours that are correlated. Otherwise each piece is a sample of its cluster.
    n_pieces, is_chain = -(-size // LARGEST_CLIQUE), step >= 0
    piece = distinct_rows(cluster, np.where(is_chain, rank * n_pieces // size, rank % n_pieces))[0]
    return piece, np.where(is_chain, 1.0, (size - 1) / np.maximum(np.bincount(piece)[piece] - 1, 1))


class Cliques:
    """`terms` are the model's, and those of any others whose likelihoods must err as its own does."""

    def __init__(self, terms: Sequence[TermRows], effects: EffectNumbering) -> None:
        terms = sorted(terms, key=lambda term: (-term.cluster.max(), term.step is not None))
        keys = [column for term in terms for column in term.z.T]
        keys += [key for term in terms for key in (term.cluster, term.step) if key is not None]
        lump, lead = distinct_rows(*keys)
        piece, weight = _pieces(terms, lead)
        clique, example = distinct_rows(effects.component[effects.touched[0, lead]], piece)
        order = np.argsort(clique, kind="stable")
        self._row_lump, self._lead, clique = np.argsort(order)[lump], lead[order], clique[order]
        self._clique_lumps, self._pair_weight = starts_of(clique, len(example)), weight[example]

        touched = effects.touched[:, self._lead].T
        owner = np.repeat(clique, touched.shape[1])
        member, first = distinct_rows(owner, touched.ravel())
        starts = starts_of(owner[first], len(example))
        sizes = np.diff(starts)
        require_memory(64 * int(sizes @ sizes) + 128 * (LARGEST_CLIQUE + 4) * len(lead), "This quadrature")
        table_starts = np.append(0, np.cumsum(sizes**2))
        self._entry_column = member.reshape(touched.shape) - starts[clique, None]
        self._entry_row = table_starts[clique, None] + self._entry_column * sizes[clique, None]
        table = np.repeat(np.arange(len(sizes)), sizes**2)
        places = starts[table] + np.divmod(np.arange(len(table)) - table_starts[table], sizes[table])
        self.links: Ints = np.sort(touched.ravel()[first][places], axis=0)  # each table entry's two effects

    def fields(self, m: Layout) -> dict[str, Any]:
        """Those of `Lumps` but for its rule, on a layout whose pattern has the `links`."""
        lump, sizes = self._row_lump[m.source], np.diff(self._clique_lumps)
        row = np.argsort(lump, kind="stable")
        lump_rows = starts_of(lump[row], len(self._lead))
        chunk_rows = m.component_rows[m.chunk_components]
        keys = np.repeat(np.arange(m.n_effects), np.diff(m.column_start)) * m.n_effects + m.entry_row
        n_terms = PER_LUMP * sizes + sizes * (sizes + 1) // 2
        if m.has_zero_terms:
            n_terms = 2 * n_terms + (0 if m.is_hurdle else sizes + 1 + PER_TILT * (2 * sizes + 1))
            copies = 2 if m.is_hurdle else 3 + 2 * PAST_SWEEPS * m.chunk_capacity / m.n_rows
            require_memory(int(64 * copies * n_terms.sum()), "This quadrature")
        return {
            "row": row,
            "lump_rows": lump_rows,
            "clique_lumps": self._clique_lumps,
            "clique_terms": np.append(0, np.cumsum(n_terms)),
            "chunk_cliques": np.searchsorted(lump_rows[self._clique_lumps], chunk_rows),
            "pair_weight": self._pair_weight,
            "entry": np.searchsorted(keys, self.links[0] * m.n_effects + self.links[1]),
            "entry_row": self._entry_row,
            "entry_column": self._entry_column,
        }
