"""Parameters as users read them."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.design.arrays import RandomTerm
from bootcover.families import Family
from bootcover.model.layout.coordinates import Coordinates
from bootcover.model.points.index import ParameterIndex
from bootcover.model.points.state import State
from bootcover.model.points.terms import ModelTerm


class Parametrised(Protocol):
    """What a `Problem` knows before it is laid out."""

    coordinates: Coordinates
    index: ParameterIndex
    terms: list[ModelTerm]


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """`corr` is the lower triangle by column (NaN beside a zero sd), and then the structure's own values.

    Those are an autocorrelation, one or more correlations of a pattern, a rate, or a spatial share.
    """

    group: str
    names: tuple[str, ...]
    sd: Floats
    corr: Floats
    covariance: Floats


_upper_pairs = cache(np.triu_indices)


def sds_and_correlations(term: ModelTerm, state: State) -> tuple[Floats, Floats]:
    covariance = term.covariance(state)
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    column, row = _upper_pairs(term.width if term.structure.factor == "full" else 0, 1)
    with np.errstate(invalid="ignore"):
        pairs = np.clip(covariance[:, row, column] / (sd[:, row] * sd[:, column]), -1, 1)
    own = np.where(sd.any(axis=1, keepdims=True), term.structure.values(state.point[:, term.angles]), np.nan)
    return sd[:, : len(term.structure.sd_names)], np.hstack([pairs, own])


def limits_of(name: str, design: Design, family: Family) -> tuple[float, float]:
    """The range of a parameter that is not a coefficient of the mean."""
    for term in design.terms:
        for own, association in zip(
            term.parameter_names()[::-1], term.structure.associations[::-1], strict=False
        ):
            if name == own:
                return association.limits
    for extra in family.extras.values():
        if name == extra.name and extra.limits:
            return extra.limits
        if name.startswith(f"{extra.link_name}("):
            return -np.inf, np.inf
    return 0, np.inf


def parameter_names(design: Design, problem: Parametrised) -> list[str]:
    """The coefficients; each term's sds and then its correlations; and the family's extra parameters."""
    names = list(design.coef_names)
    for term in design.terms:
        names += term.parameter_names()
    for slot, block in problem.index.extra_blocks.items():
        if block.has_slopes:
            names += [f"{block.extra.link_name}({name})" for name in design.extra_names(slot)]
        elif not design.known_variance:
            names.append(block.extra.name)
    return names


def holds_term(design: Design, term: RandomTerm) -> bool:
    """Whether all its sds are held."""
    return design.hold.keys() >= {*term.parameter_names()[: len(term.structure.sd_names)]}


def estimated_names(design: Design, problem: Parametrised) -> list[str]:
    return [name for name in parameter_names(design, problem) if name not in design.hold]


def parameter_table(design: Design, problem: Parametrised, state: State) -> tuple[list[str], Floats]:
    """Every parameter's name, and its value in each replicate. A held one's is exact."""
    names, values = unheld_table(design, problem, state)
    for name in design.hold.keys() & names:
        values[:, names.index(name)] = design.hold[name]
    return names, values


def unheld_table(design: Design, problem: Parametrised, state: State) -> tuple[list[str], Floats]:
    """The same as the state has them, with zero for a held coefficient."""
    coordinates = problem.coordinates
    columns = [np.zeros((len(state), len(design.coef_names)))]
    columns[0][:, [name not in design.hold for name in design.coef_names]] = coordinates.coef(state)
    for term in problem.terms:
        columns += sds_and_correlations(term, state)
    for slot, block in coordinates.index.extra_blocks.items():
        if block.has_slopes:
            columns.append(coordinates.extra_coef(state, slot))
        elif not design.known_variance:
            columns.append(block.extra.value(coordinates.extra_coef(state, slot)))
    return parameter_names(design, problem), np.hstack(columns)
