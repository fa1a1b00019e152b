"""Terms as a model matrix, with R's contrasts, column names and column order."""

import math
from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, did_you_mean
from bootcover.formula.contrasts import Contrasted
from bootcover.formula.expressions import Scope
from bootcover.formula.syntax import Node
from bootcover.formula.terms import Terms
from bootcover.formula.values import Basis
from bootcover.limits import require_memory
from bootcover.tables.labels import MISSING, TRUTH, Factor, warn_of_lookalikes

_TRUTH_SPELLINGS = TRUTH | {"1": True, "0": False, "t": True, "f": False, "y": True, "n": False}


def model_matrix(terms: Terms, scope: Scope, what: str, limit: int) -> tuple[Floats, list[str]]:
    """The matrix (rows, columns) and its column names. `what` names it if it passes `limit` columns."""
    variables = {
        place: _variable(terms.variables[place], scope) for place in sorted(set().union(*terms.terms))
    }
    firsts = _first_levels(terms, {place for place, value in variables.items() if isinstance(value, Factor)})
    parts = [
        [
            (terms.variables[place].text, variables[place], first)
            for place, first in zip(term, starts, strict=True)
        ]
        for term, starts in zip(terms.terms, firsts, strict=True)
    ]
    width = terms.intercept + sum(
        math.prod(len(_suffixes(value)) - first for _, value, first in part) for part in parts
    )
    if width > limit:
        widest = max(variables, key=lambda place: len(_suffixes(variables[place])))
        raise BootcoverError(
            f"{what} would have {min(width, 10**18):,} columns; the limit is {limit:,}. "
            f"{terms.variables[widest].text!r} alone has {len(_suffixes(variables[widest])):,}."
        )
    rows = len(scope.columns)
    require_memory(24 * rows * width, f"{what}, with {rows:,} rows and {width:,} columns,")
    matrix = np.ones((rows, width))
    names = ["(Intercept)"] * terms.intercept
    for part in parts:
        block, labels = _product(part)
        scope.columns.require_finite(block, repr(":".join(text for text, _, _ in part)))
        matrix[:, len(names) : len(names) + len(labels)] = block
        names += labels
    return matrix, _distinct(names)


def match_levels(factor: Factor, levels: list[str], scope: Scope, what: str) -> Factor:
    """New values under the fitted levels. A two-valued column may be spelled TRUE, yes or 1 in either."""
    matched = factor.ordered_as(levels)
    truths = [_TRUTH_SPELLINGS.get(level.lower()) for level in levels]
    if (matched.codes == MISSING).any() and truths in ([False, True], [True, False]):
        spelling = dict(zip(truths, levels, strict=True))
        labels = [spelling.get(_TRUTH_SPELLINGS.get(text.lower()), text) for text in factor.labels]
        matched = replace(factor, labels=labels).ordered_as(levels)
    if (unseen := matched.codes == MISSING).any():
        value = factor.labels[factor.codes[unseen.argmax()]]
        raise BootcoverError(
            f"{what} has the level {value[:60]!r} in {scope.columns.first_row(unseen)}, which the "
            f"fitted data did not have.{did_you_mean(value, levels)}"
        )
    return matched


def _variable(node: Node, scope: Scope) -> Factor | Basis:
    value = scope.value(node)
    if isinstance(value, Basis):
        return value
    if isinstance(value, str | tuple) or (not isinstance(value, Factor) and value.ndim == 0):
        raise BootcoverError(f"The term {node.text[:80]!r} is a constant. A term must use a column.")
    if isinstance(value, np.ndarray):
        if value.dtype == bool:
            return Factor(value.astype(np.int64), ["FALSE", "TRUE"])
        return Basis(value[:, None], [""])
    factor = value

    def learn() -> list[str]:
        used = factor.without_unused()
        if not used.declared:
            scope.columns.require_real_factor(used, node.text)
            warn_of_lookalikes(used.labels, node.text)
        if len(used.labels) < 2:
            raise BootcoverError(
                f"{node.text!r} has only one level ({used.labels[0][:40]!r}) in the fitted rows. "
                "Remove it from the formula."
            )
        return used.labels

    return match_levels(factor, scope.frozen(f"levels {node.text}", learn), scope, repr(node.text))


def _first_levels(terms: Terms, factors: set[int]) -> list[list[int]]:
    """For each variable of each term, 1 if it is a factor that leaves out its first level, else 0.

    A factor leaves it out when an earlier term holds the rest of this one (Chambers and Hastie 1992, 2.4.1).
    With no intercept, the first factor met keeps all its levels.
    """
    firsts, earlier = [], [0]
    needs_constant = not terms.intercept
    for term in terms.terms:
        bits = sum(1 << place for place in term)
        starts = []
        for place in term:
            rest = bits ^ (1 << place)
            spanned = place in factors and any(rest & other == rest for other in earlier)
            starts.append(int(spanned and not needs_constant))
            needs_constant &= place not in factors
        firsts.append(starts)
        earlier.append(bits)
    return firsts


def _suffixes(value: Factor | Basis) -> list[str]:
    return value.labels if isinstance(value, Factor) else value.suffixes


def _product(part: list[tuple[str, Factor | Basis, int]]) -> tuple[Floats, list[str]]:
    """Every product of one column from each variable, the first variable varying fastest."""
    block: np.ndarray | None = None
    names: list[str] = []
    for text, value, first in part:
        suffixes = _suffixes(value)[first:]
        if isinstance(value, Contrasted) and first:
            columns, suffixes = value.contrasts()[value.codes], value.suffixes()
        elif isinstance(value, Factor):
            columns = (value.codes == np.arange(first, len(value.labels))[:, None]).T.astype(float)
        else:
            columns = value.matrix
        labels = [text + suffix for suffix in suffixes]
        if block is None:
            block, names = columns, labels
        else:
            with np.errstate(all="ignore"):
                block = (columns[:, :, None] * block[:, None, :]).reshape(len(columns), -1)
            names = [f"{name}:{label}" for label in labels for name in names]
    assert block is not None
    return block, names


def _distinct(names: list[str]) -> list[str]:
    """Level 1 of `x` and a column `x1` would share a name, and results are looked up by name."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += ".1"
        taken[name] = None
    return list(taken)
