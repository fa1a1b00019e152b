"""The ways of holding data out. None of them looks at the response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bootcover.arrays import Ints
from bootcover.design import Design
from bootcover.design.time.choice import Time
from bootcover.design.time.periods import Axis
from bootcover.design.timing import TimeOption
from bootcover.diagnostics.naming import first_few, id_texts
from bootcover.errors import BootcoverError, require_choice
from bootcover.resampling.blocks import require_count
from bootcover.tables.columns import Mask
from bootcover.tables.labels import group_rows

HOLDOUTS = ("clusters", "rows", "periods", "none")
_NEVER = -1
_FEWEST_FITTED, _MOST_HELD = 3, 4  # periods, when the user gives no holdout


@dataclass(frozen=True, eq=False)
class Split:
    """Fold k predicts the rows whose `fold` is k. A negative `fold` is never held out."""

    holdout: str
    fold: Ints
    names: list[str]
    by: list[str]  # the columns whose rows add up to one scored total, within a fold
    notes: list[str]
    time: Axis | None = None
    is_timeless: bool = False  # the folds are fitted with time=False

    def fitted_rows(self, fold: int) -> Mask:
        if self.holdout == "none":
            return self.fold == fold
        if self.holdout == "periods" and self.time:
            return (self.fold < fold) & self.time.dated
        return self.fold != fold


def choose_split(
    designs: Sequence[Design],
    holdout: str | None,
    by: list[str],
    folds: int | str | None,
    time: TimeOption,
    last: int | None,
    rng: np.random.Generator,
) -> Split:
    """The folds that `validate`'s options ask for."""
    design = designs[0]
    axis = _axis(designs, time, is_forecast=holdout == "periods" or last is not None)
    if holdout is None:
        holdout, last = _default_holdout(designs, axis, folds, time, last)
    require_choice("holdout", holdout, HOLDOUTS)
    if holdout != "periods" and last is not None:
        raise BootcoverError(f'last belongs to holdout="periods", not "{holdout}".')
    if holdout in ("periods", "none") and folds is not None:
        raise BootcoverError(f'folds belongs to holdout="clusters" or "rows", not "{holdout}".')
    if holdout == "periods":
        if axis is None:
            raise BootcoverError(
                'holdout="periods" needs time, the name of the column that holds the periods.'
            )
        return split_periods(by, axis, 1 if last is None else last)
    if holdout == "none":
        split = split_nothing(design, by)
    else:
        splitter = split_clusters if holdout == "clusters" else split_rows
        split = splitter(design, by, 10 if folds is None else folds, rng)
    return replace(split, time=axis if time else None, is_timeless=time is False)


def _default_holdout(
    designs: Sequence[Design], axis: Axis | None, folds: object, time: TimeOption, last: int | None
) -> tuple[str, int | None]:
    """The holdout that the other options imply; or else periods, if they can be forecast. Also `last`."""
    if last is not None:
        return "periods", last
    if folds is not None:
        return "clusters", None
    if time is None and (doubt := designs[0].time.doubt):
        raise BootcoverError(doubt)
    spare = len(axis.labels) - _FEWEST_FITTED if axis else 0
    if time or (spare > 0 and all(map(_can_forecast, designs))):
        return "periods", max(1, min(spare, _MOST_HELD))
    return "clusters", None


def _axis(designs: Sequence[Design], time: TimeOption, is_forecast: bool) -> Axis | None:
    """That of `time`, or of the first model that has one. For a forecast, a possible one will do."""
    for design in designs:
        found = design.time if time is None else design.along(time).time
        if is_forecast and not (found.own or found.doubt):
            found = Time.among([replace(axis, is_sure=True) for axis in found.axes])
        if is_forecast and found.doubt:
            raise BootcoverError(found.doubt)
        if found.own:
            return found.own
    return None


def _can_forecast(design: Design) -> bool:
    """False where each period has a coefficient of its own."""
    if (axis := design.time.own) is None:
        return True
    try:
        design.new_rows(
            design.rows.table.iloc[[axis.period.argmax()]].assign(**axis.cells(axis.steps[-1] + 1))
        )
    except BootcoverError:
        return False
    return True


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
    """The folds are stratified by cluster, so none takes the whole of a cluster."""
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
        f"The rows of each cluster of {name} were split at random into {count:,} folds, and the total of a "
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


def split_periods(by: list[str], time: Axis, last: int) -> Split:
    require_count("last", last)
    name, first = time.name, len(time.labels) - last
    if first < 1:
        raise BootcoverError(
            f"{name!r} has {len(time.labels)} period(s), so holding out the last {last} leaves none to fit."
        )
    names = time.labels[first:]
    span = f"{name} {names[0]}" if last == 1 else f"Each {name} from {names[0]} to {names[-1]}"
    note = (
        f"{span} was predicted from a fit to all earlier periods. A shock to a period moves all "
        f"its totals together, so for such shocks the sample size is {last} period(s), however many clusters "
        "there are."
    )
    if undated := np.sum(~time.dated):
        note += f" {undated:,} rows with no {name} are left out."
    return Split(
        "periods", time.period - first, names, list(dict.fromkeys([*by, *time.columns])), [note], time
    )


def split_nothing(design: Design, by: list[str]) -> Split:
    note = (
        "Optimistic: nothing was held out. Each total was scored against an interval fitted to that same "
        "total, so coverage is overstated, and says nothing about new data."
    )
    return Split("none", np.zeros(len(design.rows), np.int64), ["1"], by, [note])
