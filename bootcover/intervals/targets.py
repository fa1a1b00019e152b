"""What is to be predicted: the units, their rows, and which effects are existing, new or averaged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design import Design
from bootcover.design.arrays import ABSENT, Rows
from bootcover.errors import BootcoverError, did_you_mean, require_choice
from bootcover.intervals.unnamed import unnamed_clusters
from bootcover.limits import require_memory
from bootcover.tables.columns import Columns
from bootcover.tables.labels import group_rows
from bootcover.tables.names import listed_names

TARGETS = ("auto", "existing", "new", "population")
QUANTITIES = ("total", "mean")
RESERVED_COLUMNS = (
    "target",
    "size",
    "estimate",
    "lower",
    "upper",
    "quantile",
    "threshold",
    "probability",
    "tail_mean",
    "mc_se",
    "n_boot_needed",
    "rmse",
)

By = str | Sequence[str] | None
Target = str | Mapping[str, str]
NewData: TypeAlias = pd.DataFrame | str | PathLike[str] | Rows | None


@dataclass(frozen=True, eq=False)
class Targets:
    """`rows` are sorted by unit. In them, a cluster number past a term's fitted levels is a new cluster."""

    design: Design
    labels: pd.DataFrame  # a row per unit: the `by` columns, target, size
    by: tuple[str, ...] | None
    rows: Rows
    unit: Ints
    quantity: str
    integrated: tuple[bool, ...]
    cache: dict[Any, Any] = field(
        default_factory=dict, repr=False
    )  # for what follows from these and a fitter

    @property
    def n_units(self) -> int:
        return len(self.labels)

    @property
    def is_population(self) -> bool:
        """Whether there are random effects, and all are averaged over."""
        return any(self.integrated) and all(self.integrated)

    def regrouped(self, by: By) -> "Targets":
        """The same rows and clusters in other units."""
        columns = _columns(self.rows.table, by)
        return _grouped(self.design, self.rows, columns, self.quantity, self.integrated)

    def split(self, most: float) -> "Targets":
        """The same units, with each row's frequency shared among up to `most` copies of it."""
        rows, source = _split(self.rows, most)
        return replace(self, rows=rows, unit=self.unit[source], cache={})


def _columns(table: pd.DataFrame, by: By) -> tuple[str, ...] | None:
    """`by` as the table spells it."""
    if by is None:
        return None
    columns, folded = [], {str(name).casefold(): name for name in table.columns}
    for name in listed_names(by, "by"):
        if name not in table.columns and name.casefold() not in folded:
            raise BootcoverError(
                f"There is no column {name!r} to group by.{did_you_mean(name, table.columns)}"
            )
        columns.append(name if name in table.columns else folded[name.casefold()])
    if clash := set(columns) & set(RESERVED_COLUMNS):
        raise BootcoverError(
            f"The intervals have their own column {clash.pop()!r}; rename yours to group by it."
        )
    return tuple(dict.fromkeys(columns))


def _units(table: pd.DataFrame, by: tuple[str, ...] | None) -> tuple[Ints, pd.DataFrame]:
    if by:
        return group_rows(table, list(by))
    unit = np.arange(len(table)) if by is None else np.zeros(len(table), np.int64)
    return unit, pd.DataFrame(index=pd.RangeIndex(unit[-1] + 1))


def _term_targets(design: Design, target: Target, by: tuple[str, ...] | None) -> list[str]:
    """Each random term's target. A new cluster takes what is nested in it along."""
    terms, chosen = design.terms, {}
    if isinstance(target, Mapping):
        for factor, choice in target.items():
            require_choice("target", choice, TARGETS)
            named = [i for i, term in enumerate(terms) if term.group == factor]
            named = named or [i for i, term in enumerate(terms) if term.group.split(":")[0] == factor]
            if not named:
                raise BootcoverError(
                    f"{factor!r} is not a grouping factor.{did_you_mean(factor, (t.group for t in terms))}"
                )
            chosen.update(dict.fromkeys(named, choice))
    else:
        require_choice("target", target, TARGETS)
        named = [
            i for i, term in enumerate(terms) if target == "new" and term.group.split(":")[0] in (by or ())
        ]
        chosen = dict.fromkeys(named or range(len(terms)), target)
    for outer, choice in list(chosen.items()):
        for inner in range(len(terms)):
            if choice not in ("new", "population") or not design.nested_in(inner, outer):
                continue
            if chosen.get(inner) == "existing":
                raise BootcoverError(
                    f"{terms[inner].group!r} is nested in {terms[outer].group!r}, so it cannot be existing "
                    f"while that is {choice}."
                )
            if chosen.get(inner, "auto") == "auto":
                chosen[inner] = choice
    return [chosen.get(i, "auto") for i in range(len(terms))]


def _is_overdispersion(design: Design, term: int) -> bool:
    """An effect per observation, beside other terms."""
    return len(design.terms) > 1 and len(design.terms[term].levels) == len(design.rows)


def _clusters(
    design: Design, index: int, rows: Rows, target: str, by: tuple[str, ...] | None, unit: Ints
) -> Ints:
    term, own, table = design.terms[index], rows.terms[index], rows.table
    n_fitted, absent = len(term.levels), own.cluster[0] == ABSENT
    if target == "existing" and absent:
        raise BootcoverError(
            f'target="existing" needs the column {" and ".join(map(repr, term.columns))} in newdata.'
        )
    if target == "existing" and own.cluster.max() >= n_fitted:
        label = ":".join(map(str, table[list(term.columns)].iloc[int(np.argmax(own.cluster >= n_fitted))]))
        raise BootcoverError(
            f'{term.group} {label!r} is not in the fitted data; use target="auto" to predict it as new.'
        )
    if not absent:
        return own.cluster + n_fitted * (target == "new")
    if _is_overdispersion(design, index):
        return n_fitted + np.arange(len(unit))
    return n_fitted + unnamed_clusters(design, index, rows, by, unit)


def _split(rows: Rows, most: float) -> tuple[Rows, Ints]:
    """Copies of the rows that share their frequencies, and the row that each one copies."""
    assert rows.frequency is not None
    copies = np.clip(rows.frequency, 1, most).astype(np.int64)
    require_memory(
        copies.sum() * (200 + 12 * rows.x.size / len(rows)), f"A row for each of {copies.sum():,} outcomes"
    )
    source = np.repeat(np.arange(len(rows)), copies)
    share, left = np.divmod(rows.frequency[source], copies[source])
    place = np.arange(len(source)) - (np.cumsum(copies) - copies)[source]
    return replace(rows.take(source), frequency=share + np.clip(left - place, 0, 1)), source


def _frequencies(rows: Rows, name: str, whole: bool) -> Floats:
    columns = Columns(rows.table, indexed=False)
    values = columns.numbers(name)
    good = (values >= 0) & (values < 2**53) & ((np.abs(values - np.rint(values)) < 1e-8) | (not whole))
    rule = f"it must be a {'whole ' * whole}number, zero or more"
    columns.require(good, values, f"The frequency {name!r}", rule)
    return np.rint(values) if whole else values


def _grouped(
    design: Design,
    rows: Rows,
    by: tuple[str, ...] | None,
    quantity: str,
    integrated: tuple[bool, ...],
    units: tuple[Ints, pd.DataFrame] | None = None,
) -> Targets:
    unit, labels = units or _units(rows.table, by)
    if np.any(np.diff(unit) < 0):
        order = np.argsort(unit, kind="stable")
        rows, unit = rows.take(order), unit[order]
    kinds = np.zeros((3, len(labels)), bool)  # does the unit have existing, new and integrated effects?
    for term, own, is_integrated in zip(design.terms, rows.terms, integrated, strict=True):
        kinds[2 if is_integrated else (own.cluster >= len(term.levels)).astype(int), unit] = True
    target = np.where(kinds.sum(axis=0) > 1, "mixed", np.take(TARGETS[1:], kinds.argmax(axis=0)))
    size = np.bincount(unit, rows.size if rows.frequency is None else rows.size * rows.frequency)
    whole = np.rint(size)  # exp(log(exposure)) is a hair off
    labels = labels.assign(target=target, size=np.where(np.abs(size - whole) < 1e-12 * size, whole, size))
    return Targets(design, labels, by, rows.using(by or ()), unit, quantity, integrated)


def build_targets(
    design: Design,
    newdata: NewData,
    *,
    by: By = None,
    target: Target = "auto",
    quantity: str = "total",
    frequency: str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Targets:
    """`by=None` makes each row a unit, and `by=[]` makes one unit of them all."""
    require_choice("quantity", quantity, QUANTITIES)
    if frequency is not None and not isinstance(frequency, str):
        raise BootcoverError(f"frequency must be the name of a column, not {type(frequency).__name__}.")
    if newdata is None or isinstance(newdata, Rows):
        rows = design.rows if newdata is None else newdata
    else:
        rows = design.new_rows(
            newdata, by=listed_names(by, "by"), numbers=[frequency] if frequency else [], reading=reading
        )
    columns = _columns(rows.table, by)
    unit, labels = _units(rows.table, columns)
    if by is None and isinstance(newdata, pd.DataFrame) and len(newdata) == len(labels):
        labels.index = newdata.index
    elif by is None and newdata is None and design.n_dropped:
        labels.index = np.flatnonzero(design.kept)
    choices = _term_targets(design, target, columns)
    integrated = tuple(choice == "population" for choice in choices)
    quantity = "mean" if any(integrated) or target == "population" else quantity
    if frequency is not None:
        name = frequency if frequency in rows.table else design.column(frequency)
        rows = replace(rows, frequency=_frequencies(rows, name, whole=quantity == "total"))
        unnamed = [k for k, own in enumerate(rows.terms) if own.cluster[0] == ABSENT and not integrated[k]]
        if any(_is_overdispersion(design, k) for k in unnamed):  # each outcome has an effect of its own
            rows, source = _split(rows, np.inf)
            unit = unit[source]
    terms = tuple(
        replace(own, cluster=_clusters(design, index, rows, choices[index], columns, unit))
        for index, own in enumerate(rows.terms)
    )
    return _grouped(design, replace(rows, terms=terms), columns, quantity, integrated, (unit, labels))
