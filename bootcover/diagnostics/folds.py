"""The ways of holding data out. None of them looks at the response."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootcover.arrays import Ints
from bootcover.design import Design
from bootcover.diagnostics.grouping import first_few, id_texts, time_column
from bootcover.errors import BootcoverError
from bootcover.resampling.blocks import require_count
from bootcover.tables.columns import Mask
from bootcover.tables.labels import group_rows, label

HOLDOUTS = ("clusters", "rows", "periods", "none")
_NEVER = -1


@dataclass(frozen=True, eq=False)
class Split:
    """Fold k predicts the rows whose `fold` is k. A negative `fold` is never held out."""

    holdout: str
    fold: Ints
    names: list[str]
    by: list[str]  # the columns whose rows add up to one scored total, within a fold
    notes: list[str]

    def fitted_rows(self, fold: int) -> Mask:
        if self.holdout == "none":
            return self.fold == fold
        return self.fold < fold if self.holdout == "periods" else self.fold != fold


def _count_folds(folds: int | str, most: int) -> int:
    if folds == "each":
        return most
    if isinstance(folds, bool) or not isinstance(folds, int | np.integer) or folds < 2:
        raise BootcoverError(f'folds must be a whole number of at least 2, or "each", not {folds!r}.')
    return min(int(folds), most)


def _numbered(count: int) -> list[str]:
    return [str(fold + 1) for fold in range(count)]


def _clusters(design: Design, by: list[str]) -> tuple[Ints, pd.DataFrame, str]:
    cluster, labels = group_rows(design.rows.table, by)
    if len(labels) < 2:
        raise BootcoverError("by must give at least two clusters, unless periods are held out.")
    return cluster, labels, ":".join(by)


def split_clusters(design: Design, by: list[str], folds: int | str, rng: np.random.Generator) -> Split:
    cluster, labels, name = _clusters(design, by)
    count = _count_folds(folds, len(labels))
    singly = count == len(labels)
    fold_of = np.arange(count) if singly else rng.permutation(len(labels)) % count
    how = "one at a time" if singly else f"in {count} random folds"
    note = (
        f"The {len(labels):,} clusters of {name} were held out {how}, and each total was predicted from a "
        "fit to the rest."
    )
    return Split("clusters", fold_of[cluster], _numbered(count), by, [note])


def split_rows(design: Design, by: list[str], folds: int | str, rng: np.random.Generator) -> Split:
    """Rows are dealt to the folds cluster after cluster, so no fold takes the whole of a cluster."""
    cluster, labels, name = _clusters(design, by)
    is_single = np.bincount(cluster) == 1
    if is_single.all():
        raise BootcoverError(
            f'Every cluster of {name} has one row, so no part of one can be held out. Use holdout="clusters".'
        )
    order = np.lexsort((rng.random(len(cluster)), rng.permutation(len(labels))[cluster]))
    order = order[~is_single[cluster[order]]]
    count = _count_folds(folds, len(order))
    fold = np.full(len(cluster), _NEVER)
    fold[order] = np.arange(len(order)) % count
    notes = [
        f"The rows of each cluster of {name} were dealt at random into {count:,} folds, and the total of a "
        "cluster's rows in a fold was predicted from a fit to the other folds. This tests intervals for "
        "existing clusters, but not forecasts, since later rows help to predict earlier ones: for those use "
        'holdout="periods". A cluster gives several intervals, so the evidence is weaker than their number '
        "suggests."
    ]
    if is_single.any():
        notes.append(
            f"Not scored: {is_single.sum():,} cluster(s) with a single row, which cannot be both fitted and "
            f"held out ({first_few(id_texts(labels[is_single]))})."
        )
    return Split("rows", fold, _numbered(count), by, notes)


def split_periods(design: Design, by: list[str], time: str, last: int) -> Split:
    name, period = time_column(design, time)
    require_count("last", last)
    first = int(period.max()) + 1 - last
    if first < 1:
        raise BootcoverError(
            f"{name!r} has {period.max() + 1} period(s), so holding out the last {last} leaves none to fit."
        )
    examples = np.unique(period, return_index=True)[1][first:]
    names = [label(value) for value in design.rows.table[name].iloc[examples]]
    span = f"{name} {names[0]}" if last == 1 else f"Each period of {name} from {names[0]} to {names[-1]}"
    note = (
        f"{span} was predicted from a fit to all earlier periods. A shock to a whole period moves "
        f"its totals together, so the evidence on such shocks is {last} period(s), however many clusters "
        "there are."
    )
    return Split("periods", period - first, names, list(dict.fromkeys([*by, name])), [note])


def split_nothing(design: Design, by: list[str]) -> Split:
    note = (
        "Optimistic: nothing was held out. Each total was scored against an interval fitted to that same "
        "total, so coverage is overstated, and says nothing about new data."
    )
    return Split("none", np.zeros(len(design.rows), np.int64), ["1"], by, [note])
