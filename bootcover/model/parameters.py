"""Parameters as users read them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.families import Family
from bootcover.model.problem import Problem
from bootcover.model.state import State
from bootcover.model.terms import ModelTerm


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """`corr` is the lower triangle by column (NaN beside a zero sd), or for AR(1) the lag-1 correlation."""

    group: str
    names: tuple[str, ...]
    sd: Floats
    corr: Floats
    covariance: Floats


def sds_and_correlations(term: ModelTerm, state: State) -> tuple[Floats, Floats]:
    covariance = term.covariance(state)
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    if term.is_serial:
        return sd, np.where(sd > 0, term.autocorrelation(state), np.nan)
    column, row = np.triu_indices(sd.shape[1], 1)
    with np.errstate(invalid="ignore"):
        return sd, np.clip(covariance[:, row, column] / (sd[:, row] * sd[:, column]), -1, 1)


def limits_of(name: str, family: Family) -> tuple[float, float]:
    """The range of a parameter that is not a coefficient of the mean."""
    for extra in family.extras.values():
        if name == extra.name and extra.limits:
            return extra.limits
        if name.startswith(f"{extra.link_name}("):
            return -np.inf, np.inf
    return (-1, 1) if name.startswith(("corr(", "rho(")) else (0, np.inf)


def parameter_names(design: Design, problem: Problem) -> list[str]:
    """The coefficients; each term's sds and then its correlations; and the family's extra parameters."""
    names = list(design.x_names)
    for term in design.terms:
        names += [f"sd({name} | {term.group})" for name in term.names]
        if term.ar1:
            names.append(f"rho({term.names[0]} | {term.group})")
        names += [f"corr({one}, {other} | {term.group})" for one, other in combinations(term.names, 2)]
    for slot, block in problem.index.extra_blocks.items():
        if block.has_slopes:
            names += [f"{block.extra.link_name}({name})" for name in design.extra_names(slot)]
        elif not design.known_variance:
            names.append(block.extra.name)
    return names


def parameter_table(design: Design, problem: Problem, state: State) -> tuple[list[str], Floats]:
    """Every parameter's name, and its value in each replicate."""
    coordinates = problem.coordinates
    columns = [coordinates.coef(state)]
    for term in problem.terms:
        columns += sds_and_correlations(term, state)
    for slot, block in coordinates.index.extra_blocks.items():
        if block.has_slopes:
            columns.append(coordinates.extra_coef(state, slot))
        elif not design.known_variance:
            columns.append(block.extra.value(coordinates.extra_coef(state, slot)))
    return parameter_names(design, problem), np.hstack(columns)
