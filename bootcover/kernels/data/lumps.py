"""What expectation propagation knows of a model beyond its layout, and the scratch space that it works in.

A *lump* is the rows that have the same random part, t = a' u. A *clique* is a few lumps of one cluster, whose
ts may be strongly correlated. Lumps are sorted by clique, and cliques by chunk.
"""

from typing import Any, NamedTuple

import numpy as np

from bootcover.kernels.data.layout import N_EXTRAS, Layout
from bootcover.kernels.language.compiler import as_variable, inlined
from bootcover.kernels.language.structs import (
    IntMatrix,
    IntVector,
    LaneMatrix,
    LaneVector,
    Matrix,
    SameStruct,
    Struct,
    Vector,
    lane_arrays,
)

# A clique's *terms* are these three for each lump, and then a curvature for each pair (i, j <= i) of lumps.
SLOPE, TILT_SLOPE, TILT_CURVATURE = range(3)
PER_LUMP = 3
# With random terms for zeros, the same follow for the zeros' logit. Under zero inflation there are then a
# cross curvature for each lump and for the clique, and the tilts of the lumps, their projections and the sum.
PER_TILT = 5
PAST_SWEEPS = 4  # that are mixed; no more than `PER_TILT`, since they share `equations`


class Lumps(Struct):
    row: IntVector  # the layout's rows, lump by lump
    lump_rows: IntVector  # where each lump starts among those, and likewise below
    clique_lumps: IntVector
    clique_terms: IntVector
    chunk_cliques: IntVector
    pair_weight: Vector  # per clique: how many of its cluster's pairs each of its own stands for
    # Each clique has a square table of the entries of H between its effects.
    entry: IntVector
    entry_row: IntMatrix  # (lumps, slots): where the table's row for that effect starts
    entry_column: IntMatrix

    n_nodes: int
    nodes: Vector
    node_weights: Vector
    widest_sd: float  # the rule errs by about exp(-this / a lump's sd)
    widest_zero_sd: float
    hermite: Matrix  # the weights times the orthonormal polynomials of degree three and four

    tolerance: LaneVector  # one value: on the sum of the terms' squared steps, in sds
    modes: LaneVector
    terms: LaneVector  # less their values in the Laplace approximation, so that they change slowly
    steps: LaneVector

    # Per row of the chunk in hand, kept at each lump's first.
    mode_score: LaneVector
    mode_weight: LaneVector

    # Per lump of the clique in hand.
    sd: LaneVector
    cubic: LaneVector  # the Hermite coefficients of its log-likelihood
    quartic: LaneVector
    power: LaneVector
    by_power: LaneVector  # the slopes of the clique's value
    by_cubic: LaneVector
    by_quartic: LaneVector
    by_mean: LaneVector
    by_sd: LaneVector
    # Per pair.
    covariance: LaneVector
    curvature: LaneVector
    # At each node.
    node_value: LaneMatrix  # per lump
    node_score: LaneMatrix
    node_share: LaneMatrix
    row_score: LaneMatrix  # per row of the clique
    row_by_extra: LaneMatrix

    zeros: SameStruct  # with random terms for zeros, the lumps of their logit
    # Where those are under zero inflation.
    is_inflated: int
    mode_cross: LaneVector  # as `mode_weight`
    projected_sd: LaneVector  # per lump
    projected_slope: LaneVector  # in a squared correlation
    node_odds: LaneMatrix
    grid_value: LaneMatrix  # a row for each node of x, for each lump and then for their sum
    grid_share: LaneMatrix
    given: LaneMatrix  # per node of x: the moments of y
    margin: LaneVector
    equations: LaneMatrix
    step_weights: LaneVector  # per term; zero for those that grids do not use
    past_terms: LaneMatrix  # of the chunk in hand
    past_steps: LaneMatrix


class Clique(NamedTuple):
    number: int
    first_lump: int
    n_lumps: int
    first_term: int
    first_pair: int  # among the terms
    first_row: int  # of its chunk


@inlined
def get_clique(s: Lumps, index: int, first_row: int) -> Clique:
    first, first_term = s.clique_lumps[index], s.clique_terms[index]
    count = s.clique_lumps[index + 1] - first
    return Clique(index, first, count, first_term, first_term + PER_LUMP * count, first_row)


@inlined
def of_zeros(k: Clique) -> Clique:
    """The same, for the terms of the zeros' logit."""
    count = k.first_pair + pair(k.n_lumps, as_variable(0)) - k.first_term
    return Clique(k.number, k.first_lump, k.n_lumps, k.first_term + count, k.first_pair + count, k.first_row)


@inlined
def cross_term(k: Clique, i: int) -> int:
    return of_zeros(of_zeros(k)).first_term + i


@inlined
def lump_tilt(k: Clique, i: int) -> int:
    return cross_term(k, k.n_lumps + 1) + PER_TILT * i


@inlined
def projection_tilt(k: Clique, i: int) -> int:
    """That of their sum comes last."""
    return lump_tilt(k, k.n_lumps + i)


@inlined
def lead_row(s: Lumps, k: Clique, i: int) -> int:
    """The scratch row that stands for the clique's lump i."""
    return s.row[s.lump_rows[k.first_lump + i]] - k.first_row


@inlined
def pair(i: int, j: int) -> int:
    """For j <= i."""
    return (i * (i + 1) >> 1) + j


def allocate_lumps(m: Layout, fields: dict[str, Any]) -> Lumps:
    lumps, nodes = int(np.diff(fields["clique_lumps"]).max()), fields["n_nodes"]
    rows = int(np.diff(fields["lump_rows"][fields["clique_lumps"]]).max())
    is_inflated = m.has_zero_terms * (1 - m.is_hurdle)
    starts = fields["clique_terms"][fields["chunk_cliques"]]
    shared = {
        "tolerance": 1,
        "modes": m.n_effects,
        "terms steps": int(starts[-1]),
        "row_score": (rows, nodes),
        "row_by_extra": (rows * m.has_extras, nodes * N_EXTRAS),
        "mode_cross": m.chunk_capacity * m.has_zero_terms,
        "grid_value grid_share": ((lumps + 1) * nodes * is_inflated, nodes),
        "given": (nodes, 4),
        "margin": nodes,
        "equations": (PER_TILT, PER_TILT + 1),
        "step_weights": int(starts[-1]) * is_inflated,
        "past_terms past_steps": (PAST_SWEEPS * is_inflated, int(np.diff(starts).max())),
    }
    of_each_predictor = {
        "mode_score mode_weight": m.chunk_capacity,
        "sd cubic quartic power by_power by_cubic by_quartic by_mean by_sd": lumps,
        "projected_sd projected_slope": lumps,
        "covariance curvature": lumps * (lumps + 1) // 2,
        "node_value node_score node_share node_odds": (lumps, nodes),
    }
    s = Lumps(**fields, **_arrays(shared | of_each_predictor), zeros=None, is_inflated=is_inflated)
    if not m.has_zero_terms:
        return s
    return s.replaced(zeros=s.replaced(**_arrays(of_each_predictor), widest_sd=fields["widest_zero_sd"]))


def _arrays(sizes: dict[str, Any]) -> dict[str, Any]:
    return lane_arrays(**{name: size for names, size in sizes.items() for name in names.split()})
