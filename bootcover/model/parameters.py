"""Parameters as users read them."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.families import Family
from bootcover.model.problem import Problem
from bootcover.model.state import State
from bootcover.model.terms import RandomTerm


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """`corr` is the lower triangle by column (NaN beside a zero sd), or for AR(1) the lag-1 correlation."""

    group: str
    names: tuple[str, ...]
    sd: Floats
    corr: Floats
    covariance: Floats


def sds_and_correlations(term: RandomTerm, state: State) -> tuple[Floats, Floats]:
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


def parameter_table(design: Design, problem: Problem, state: State) -> tuple[list[str], Floats]:
    """Every parameter's name, and its value in each replicate."""
    coordinates = problem.coordinates
    names, columns = list(design.x_names), [coordinates.coef(state)]
    for term, random in zip(design.terms, problem.terms, strict=True):
        columns += sds_and_correlations(random, state)
        names += [f"sd({name} | {term.group})" for name in term.names]
        if term.ar1:
            names.append(f"rho({term.names[0]} | {term.group})")
        pairs = zip(*np.triu_indices(len(term.names), 1), strict=True)
        names += [f"corr({term.names[a]}, {term.names[b]} | {term.group})" for a, b in pairs]
    for slot, block in coordinates.blocks.items():
        if block.has_slopes:
            names += [f"{block.extra.link_name}({name})" for name in design.extra_names(slot)]
            columns.append(coordinates.extra_coef(state, slot))
        elif not design.known_variance:
            names.append(block.extra.name)
            columns.append(block.extra.value(coordinates.extra_coef(state, slot)))
    return names, np.hstack(columns)
