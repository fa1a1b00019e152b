"""Whether a design can identify its variance parameters, whatever the response.

The linear predictor's covariance has a slope in each of them: a matrix with a row and column per row of data.
They are identified if those matrices are independent once the fixed effects are projected out. Each
matrix V is reduced to R' V R for a few random columns R, which keeps the dependences and adds none.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from bootcover.arrays import Floats, dense
from bootcover.design import Design
from bootcover.errors import BootcoverError
from bootcover.model.problem import Problem
from bootcover.orthonormal import residuals
from bootcover.words import listed

_DEPENDENT = 1e-9  # a singular value: one informative pair among a million rows still gives 1e-3
_SPARE_PROBES = 6
_DECAYS = (0.45, 0.7)  # over a typical gap; two AR(1) correlations stand for a value and its slope


class _Slope(NamedTuple):
    owner: str
    sketch: Floats


def require_identified(design: Design, problem: Problem) -> None:
    if not design.terms:
        return
    n_probes = problem.layout.n_slots + _SPARE_PROBES
    probes = np.random.default_rng(0).standard_normal((len(design.rows), n_probes))
    observed = design.rows.trials > 0
    probes[~observed] = 0
    contrasts = probes.copy()
    contrasts[observed] = residuals(problem.x[observed], probes[observed], is_basis=True)

    pairs = np.triu_indices(probes.shape[1], 1)  # traces on the diagonal would hide small differences
    whole, projected = (list(_slopes(design, problem, each)) for each in (probes, contrasts))
    owners = np.array([slope.owner for slope in whole])
    whole_columns, columns = (np.array([s.sketch[pairs] for s in each]).T for each in (whole, projected))
    lengths = np.linalg.norm(whole_columns, axis=0)
    scales = np.array([max(lengths[owners == owner].max(), 1e-300) for owner in owners])
    if involved := _involved(whole_columns / scales, owners):
        raise BootcoverError(_describe_repeats(involved))
    if involved := _involved(columns / scales, owners):
        raise BootcoverError(
            f"The model is not identified: the fixed effects leave too little to estimate "
            f"{listed(involved)}. Is a grouping factor also a fixed effect, or are there as many "
            "covariates of its clusters as there are clusters? Remove the fixed effects or the random term."
        )


def model_matrices(problem: Problem) -> list[Floats]:
    """The columns of the fixed effects, of each random term and of each extra parameter, well scaled.

    A subset of the rows can estimate every coefficient only if it keeps the rank of each.
    """
    c, rows = problem.coordinates, problem.rows
    terms = np.split(c.z(rows).T, c.first_slot[1:], axis=1)[:-1]
    extras = [
        np.hstack([rows.extra_columns(slot)[:, :1], block.x(rows)])
        for slot, block in c.index.extra_blocks.items()
    ]
    return [dense(c.x(rows)), *terms, *extras]


def _involved(columns: Floats, owners: np.ndarray) -> list[str]:
    """The owners of the columns that are part of some linear dependence."""
    _, values, vectors = np.linalg.svd(columns, full_matrices=False)
    takes_part = np.linalg.norm(vectors[values < _DEPENDENT], axis=0) > 1e-5
    return list(dict.fromkeys(owners[takes_part].tolist()))


def _describe_repeats(owners: list[str]) -> str:
    if len(owners) > 1:
        return (
            f"The model is not identified: this design cannot tell apart {listed(owners)}. Look for terms "
            "that group the rows alike, or for clusters with too few rows or times, and remove a term."
        )
    return (
        f"The model is not identified: this design cannot give all the variances and correlations of "
        f"{owners[0]}. Its covariates, or times, vary too little within clusters. Simplify the term."
    )


def _slopes(design: Design, problem: Problem, probes: Floats) -> Iterator[_Slope]:
    c, effects, z = problem.coordinates, problem.effects, problem.coordinates.z(design.rows)
    for index, term in enumerate(design.terms):
        site, own = effects.row_site[index], z[c.first_slot[index] : c.first_slot[index + 1]]
        sums = np.array([[np.bincount(site, column * probe) for probe in probes.T] for column in own])
        names = " + ".join(term.names).replace("(Intercept)", "1")
        owner = f"{'ar1' if term.ar1 else ''}({names} | {term.group})"
        if term.ar1:
            low, high = (_serial_sketch(problem, index, sums[0], decay) for decay in _DECAYS)
            yield from (_Slope(owner, low), _Slope(owner, high - low))
            continue
        for a, b in zip(*np.triu_indices(len(own)), strict=True):
            product = sums[a] @ sums[b].T
            yield _Slope(owner, product + product.T)
    yield from _noise_slopes(design, problem, probes)


def _serial_sketch(problem: Problem, term: int, sums: Floats, typical_decay: float) -> Floats:
    """sums C sums', for the chain's correlations C = L^-1 D L'^-1 with bidiagonal L."""
    gap = problem.effects.gap[problem.effects.site_first[term]]
    decay = np.where(gap > 0, typical_decay ** (gap / np.median(gap[gap > 0] if gap.any() else 1)), 0)
    carried = solve_banded((0, 1), np.array([-decay, np.ones(len(gap))]), sums.T)
    return carried.T * (1 - decay**2) @ carried


def _noise_slopes(design: Design, problem: Problem, probes: Floats) -> Iterator[_Slope]:
    """Noise that has the same form as an effect per row. In other families the two differ in shape."""
    rows = design.rows
    if replace(problem.family, zeros=None).is_profiled and not design.known_variance:
        slopes = problem.index.extra_blocks["dispersion"].x(rows).T[(not problem.is_profiled) :]
        for column in [np.ones(len(rows)), *slopes]:
            yield _Slope("the residual variance", probes.T * (column / rows.precision) @ probes)
    elif problem.family.has_trials and rows.trials.max() == 1:
        yield _Slope("the noise of single 0/1 outcomes", probes.T @ probes)
