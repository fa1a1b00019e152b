"""Random terms: which cluster each row is in, at the fit and in new rows."""

import re
import warnings
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design.aliasing import find_aliasing
from bootcover.design.arrays import ABSENT, RandomTerm, TermRows
from bootcover.design.time.grid import TimeGrid, fit_grid
from bootcover.errors import BootcoverError
from bootcover.formula.expressions import Scope
from bootcover.formula.matrices import model_matrix
from bootcover.formula.parsing import RandomSpec, require_few_terms
from bootcover.grouping import distinct_rows
from bootcover.limits import MAX_BLOCK_COLUMNS
from bootcover.tables.columns import Columns
from bootcover.tables.dates import is_year_first, parse_dates
from bootcover.tables.labels import MISSING, Factor, natural_order, warn_of_lookalikes

_PADDING = re.compile(r"(?<![0-9.])0+(?=[0-9])")
_DECIMAL = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]*)?(?:e[-+]?[0-9]{1,3})?")


@dataclass(frozen=True, eq=False)
class FittedTerm:
    """A random term with what is needed to place new rows in it."""

    spec: RandomSpec
    term: RandomTerm
    keys: list[Ints]  # for each grouping column, each cluster's code in that column's labels
    grid: TimeGrid | None
    column: int | None = None  # of the spec's effects, where they are diagonal

    def rows(self, scope: Scope, ids: dict[str, Ints]) -> TermRows:
        """`ids` holds the codes, from `match_ids`, of the grouping columns that the new rows have."""
        z, _ = _effects(self.spec, scope)
        z = z if self.column is None else z[:, [self.column]]
        step = self.grid.steps(scope) if self.grid else None
        if not self.keys or not all(column in ids for column in self.spec.columns):
            return TermRows(z, np.full(len(z), 0 if self.term.is_shared else ABSENT, dtype=np.int64), step)
        fitted = len(self.term.levels)
        both = [
            np.concatenate([key, ids[name]]) for key, name in zip(self.keys, self.spec.columns, strict=True)
        ]
        combination, first = distinct_rows(*both)
        cluster = np.full(len(first), MISSING, dtype=np.int64)
        cluster[combination[:fitted]] = np.arange(fitted)
        unseen = cluster == MISSING
        cluster[unseen] = fitted + np.arange(unseen.sum())
        return TermRows(z, cluster[combination[fitted:]], step)


def fit_ids(columns: Columns, name: str) -> Factor:
    ids = columns.ids(name)
    if columns.kind(name) == "text":
        warn_of_lookalikes(ids.labels, name)
    if "NA" in ids.labels and all(text.isdigit() for text in ids.labels if text != "NA"):
        warnings.warn(
            f"'NA' in column {name!r} is taken as an id. Leave the cell empty if the id is missing.",
            stacklevel=2,
        )
    return ids


def fit_terms(
    specs: tuple[RandomSpec, ...], scope: Scope, ids: dict[str, Factor]
) -> list[tuple[FittedTerm, TermRows]]:
    fitted = [block for spec in specs for block in _fit_blocks(spec, scope, ids)]
    require_few_terms(len(fitted))
    return fitted


def _fit_blocks(spec: RandomSpec, scope: Scope, ids: dict[str, Factor]) -> list[tuple[FittedTerm, TermRows]]:
    cluster, keys, levels = _clusters([ids[column] for column in spec.columns], len(scope.columns))
    if len(levels) < 2 and not spec.time:  # one chain still has an effect for each time
        raise BootcoverError(
            f"The grouping factor {spec.group!r} has only one cluster ({levels[0][:40]!r}). "
            "A variance needs at least two: add clusters, or remove the term."
        )
    z, names = _effects(spec, scope)
    if spec.time:
        grid, step, times = fit_grid(spec.time, scope)
        term = RandomTerm(spec.group, spec.columns, (spec.time.text,), levels, ar1=True, times=times)
        return [(FittedTerm(spec, term, keys, grid), TermRows(z, cluster, step))]
    if spec.effects.terms and len((aliasing := find_aliasing(z, names)).dropped):
        raise BootcoverError(
            f"The random effect {names[aliasing.dropped[0]]!r} of {spec.group!r} is zero throughout or "
            "repeats the others in its term, so its variance cannot be estimated. Remove it."
        )
    term = RandomTerm(spec.group, spec.columns, tuple(names), levels)
    if not spec.diagonal:
        return [(FittedTerm(spec, term, keys, None), TermRows(z, cluster))]
    return [
        (
            FittedTerm(spec, replace(term, names=(name,)), keys, None, column),
            TermRows(z[:, [column]], cluster),
        )
        for column, name in enumerate(names)
    ]


def _clusters(factors: list[Factor], n_rows: int) -> tuple[Ints, list[Ints], pd.Index]:
    """Each row's cluster, each cluster's code in every factor, and the clusters' labels."""
    if not factors:
        return np.zeros(n_rows, dtype=np.int64), [], pd.Index(["1"])
    cluster, first = distinct_rows(*[factor.codes for factor in factors])
    keys = [factor.codes[first] for factor in factors]
    if len(factors) == 1:  # its labels are all in use, and in order
        return cluster, keys, pd.Index(factors[0].labels)
    parts = [np.array(factor.labels, object)[key] for factor, key in zip(factors, keys, strict=True)]
    return cluster, keys, pd.Index(list(map(":".join, zip(*parts, strict=True))))


def require_distinct_effects(terms: tuple[RandomTerm, ...]) -> None:
    seen = set()
    for term in terms:
        for name in term.names:
            if (effect := (frozenset(term.columns), term.ar1, name)) in seen:
                raise BootcoverError(
                    f"The random effect {name!r} of {term.group!r} is in the formula twice. Remove one; "
                    "a slope with no intercept is (0 + x | group)."
                )
            seen.add(effect)


def match_ids(columns: Columns, name: str, fitted: list[str]) -> Ints:
    """Each new row's place among the fitted ids of one column. Unseen ids are numbered after the last."""
    columns.require_exact_ids(name)
    ids = columns.labelled(name).without_unused()
    matched = ids.ordered_as(fitted).codes
    if (matched != MISSING).all():
        return matched
    ids = _dates_respelled(ids, name, fitted)
    unseen = natural_order(list(set(ids.labels).difference(fitted)))
    if unseen:
        lookalikes = {_lookalike_key(text): text for text in fitted}
        for text in unseen:
            if twin := lookalikes.get(_lookalike_key(text)):
                row = columns.first_row(ids.codes == ids.labels.index(text))
                raise BootcoverError(
                    f"The id {text!r} in column {name!r}, {row}, differs from the fitted id {twin!r} "
                    "only in case, zeros or spacing. Spell it the same, or give a new cluster a distinct id."
                )
    return ids.ordered_as([*fitted, *unseen]).codes


def _dates_respelled(ids: Factor, name: str, fitted: list[str]) -> Factor:
    """Ids that are dates, spelled as the fitted ones are. A file's ids are text, in any style."""
    texts = [*fitted, *ids.labels]
    try:
        dates = parse_dates(name, texts)
    except BootcoverError:
        if any(map(is_year_first, texts)):
            raise BootcoverError(
                f"The ids in column {name!r} are dates in two styles, such as {fitted[0]!r} and "
                f"{ids.labels[0]!r}, and one is ambiguous. Write them all as 2020-04-03."
            ) from None
        return ids
    if dates is None or dates[: len(fitted)].has_duplicates:
        return ids
    spelling = dict(zip(dates[::-1], texts[::-1], strict=True))
    labels = [spelling[date] for date in dates[len(fitted) :]]
    return replace(ids, labels=labels).ordered_as(list(dict.fromkeys(labels)))


def _lookalike_key(text: str) -> str | Decimal:
    """An id without what other programs may change: letter case, spacing and padding zeros."""
    text = " ".join(text.casefold().split())
    return Decimal(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else _PADDING.sub("", text)


def _effects(spec: RandomSpec, scope: Scope) -> tuple[Floats, list[str]]:
    return model_matrix(spec.effects, scope, f"The random term of {spec.group!r}", MAX_BLOCK_COLUMNS)
