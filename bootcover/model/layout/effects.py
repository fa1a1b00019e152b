"""The numbering of the fitted effects: by component, and then so as to keep the factor sparse."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bootcover.arrays import Ints
from bootcover.design import Design
from bootcover.grouping import distinct_rows
from bootcover.model.layout.coordinates import Coordinates
from bootcover.model.layout.ordering import sparse_order


class EffectNumbering:
    """A *site* is where a term has a vector of effects: a cluster, or for AR(1) a cluster at one time.

    Terms with more sites are eliminated first, and AR(1) terms last among equals.
    That leaves nested factors with no fill, and crossed ones with a dense block only for the smaller factors.
    Where they cross sparsely, `ordering.py` does better.
    """

    def __init__(self, design: Design, coordinates: Coordinates) -> None:
        self.site_cluster: list[Ints] = []
        self.site_step: list[Ints | None] = []
        self.row_site: list[Ints] = []
        for block, rows in zip(design.terms, design.rows.terms, strict=True):
            if rows.step is None:
                site, cluster, step = rows.cluster, np.arange(len(block.levels)), None
            else:
                site, example = distinct_rows(rows.cluster, rows.step)
                cluster, step = rows.cluster[example], rows.step[example]
            self.row_site.append(site)
            self.site_cluster.append(cluster)
            self.site_step.append(step)

        # Provisional numbers, term by term in the order of elimination.
        widths, n_sites = coordinates.widths, [len(cluster) for cluster in self.site_cluster]
        self.elimination = sorted(range(len(widths)), key=lambda k: (-n_sites[k], design.terms[k].ar1))
        firsts, self.count = [np.empty(0, np.int64)] * len(widths), 0
        for term in self.elimination:
            firsts[term] = self.count + widths[term] * np.arange(n_sites[term])
            self.count += widths[term] * n_sites[term]
        touched = np.array(
            [firsts[t][site] + k for t, site in enumerate(self.row_site) for k in range(widths[t])], np.int64
        ).reshape(-1, len(design.rows))
        previous, angle = np.full((2, self.count), -1)
        gap = np.zeros(self.count, np.int64)
        for term, step in enumerate(self.site_step):
            if step is not None:
                follows = 1 + np.flatnonzero(np.diff(self.site_cluster[term]) == 0)
                later = firsts[term][follows]
                previous[later], gap[later] = later - 1, step[follows] - step[follows - 1]
                angle[firsts[term]] = coordinates.term_angle[term]

        graph = effect_graph(touched, previous)
        component = connected_components(graph, directed=False)[1].astype(np.int64)
        order = np.arange(self.count)
        starts_cluster = np.isin(order, np.concatenate([order[:0], *firsts])) & (previous < 0)
        if firsts:
            cluster = np.cumsum(starts_cluster) - 1
            order = sparse_order(graph, cluster, len(design.terms[self.elimination[0]].levels))
        order = order[np.argsort(component[order], kind="stable")]
        final = np.empty(self.count, np.int64)
        final[order] = np.arange(self.count)
        self.component: Ints = component[order]
        self.site_first: list[Ints] = [final[first] for first in firsts]  # a site's effects are consecutive
        self.touched: Ints = final[touched]  # (slots, rows)
        self.previous: Ints = np.where(previous < 0, -1, final[previous])[order]
        self.gap, self.angle, self.starts_cluster = gap[order], angle[order], starts_cluster[order]


def effect_graph(touched: Ints, previous: Ints) -> Any:
    """Which effects share a row, or are neighbours in an AR(1) chain."""
    later, (slot, other) = np.flatnonzero(previous >= 0), np.tril_indices(len(touched), -1)
    left = np.concatenate([touched[slot].ravel(), later])
    right = np.concatenate([touched[other].ravel(), previous[later]])
    graph = csr_array((np.ones(len(left), bool), (left, right)), shape=(len(previous),) * 2)
    return graph + graph.T
