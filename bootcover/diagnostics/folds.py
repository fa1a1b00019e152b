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
from bootcover.grouping import distinct_rows
from bootcover.resampling.blocks import require_count
from bootcover.tables.columns import Mask
from bootcover.tables.labels import group_rows

HOLDOUTS = ("clusters", "rows", "periods", "none")
SUM = "sum"  # the horizon that adds up the others
_NEVER = -1
_FEWEST_FITTED, _MOST_HELD = 3, 4  # periods, when the user gives no holdout


@dataclass(frozen=True, eq=False)
class Split:
    """Fold k predicts the rows whose `fold` is from k to k + `ahead` - 1. A negative one is in none."""

    holdout: str
    fold: Ints
    names: list[str]
    by: list[str]  # the columns whose rows add up to one scored total, within a fold
    notes: list[str]
    time: Axis | None = None
    is_timeless: bool = False  # the folds are fitted with time=False
    ahead: int = 1

    @property
    def horizons(self) -> list[str]:
        return [*map(str, range(1, self.ahead + 1)), *[SUM] * (self.ahead > 1)]

    def by_at(self, horizon: str) -> list[str]:
        times = self.time.columns if horizon == SUM and self.time else ()
        return [name for name in self.by if name not in times]

    def held_rows(self, fold: int, horizon: str, table: pd.DataFrame) -> Ints:
        """For the sum, in order of time, those of the clusters that have rows in every one of its periods."""
        if horizon != SUM:
            return np.flatnonzero(self.fold == fold + int(horizon) - 1)
        held = np.concatenate([self.held_rows(fold, each, table) for each in self.horizons[:-1]])
        unit = group_rows(table.iloc[held], self.by_at(SUM))[0]
        n_periods = np.bincount(unit[distinct_rows(unit, self.fold[held])[1]])
        return held[n_periods[unit] == self.ahead]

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
    ahead: int | None,
    rng: np.random.Generator,
) -> Split:
    """The folds that `validate`'s options ask for."""
    design = designs[0]
    axis = _axis(designs, time, is_forecast=holdout == "periods" or last is not None or ahead is not None)
    if ahead is not None:
        require_count("ahead", ahead)
    if holdout is None:
        holdout, last = _default_holdout(designs, axis, folds, time, last, ahead)
    require_choice("holdout", holdout, HOLDOUTS)
    if holdout != "periods" and (last is not None or ahead is not None):
        raise BootcoverError(
            f'{"ahead" if last is None else "last"} belongs to holdout="periods", not "{holdout}".'
        )
    if holdout in ("periods", "none") and folds is not None:
        raise BootcoverError(f'folds belongs to holdout="clusters" or "rows", not "{holdout}".')
    if holdout == "periods":
        if axis is None:
            raise BootcoverError(
                'holdout="periods" needs time, the name of the column that holds the periods.'
            )
        return split_periods(by, axis, 1 if last is None else last, ahead or 1)
    if holdout == "none":
        split = split_nothing(design, by)
    else:
        splitter = split_clusters if holdout == "clusters" else split_rows
        split = splitter(design, by, 10 if folds is None else folds, rng)
    return replace(split, time=axis if time else None, is_timeless=time is False)


def _default_holdout(
    designs: Sequence[Design],
    axis: Axis | None,
    folds: object,
    time: TimeOption,
    last: int | None,
    ahead: int | None,
) -> tuple[str, int | None]:
    """The holdout that the other options imply; or else periods, if they can be forecast. Also `last`."""
    if last is not None:
        return "periods", last
    if folds is not None and ahead is None:
        return "clusters", None
    if time is None and (doubt := designs[0].time.doubt):
        raise BootcoverError(doubt)
    spare = len(axis.labels) - _FEWEST_FITTED - (ahead or 1) + 1 if axis else 0
    if time or ahead or (spare > 0 and all(map(_can_forecast, designs))):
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


def split_periods(by: list[str], time: Axis, last: int, ahead: int) -> Split:
    """Every horizon has the same `last` origins, so the latest is `ahead` periods before the end."""
    require_count("last", last)
    name, n_held = time.name, last + ahead - 1
    if (first := len(time.labels) - n_held) < 1:
        raise BootcoverError(
            f"{name!r} has {len(time.labels)} period(s), so holding out the last {n_held} leaves none to fit."
        )
    names = time.labels[first : first + last]
    span = f"{name} {names[0]}" if last == 1 else f"Each {name} from {names[0]} to {names[-1]}"
    further = f", as were the {ahead - 1} period(s) after it" * (ahead > 1)
    note = (
        f"{span} was predicted from a fit to all earlier periods{further}. A shock to a period moves all "
        f"its totals together, so for such shocks the sample size is {n_held} period(s), however many "
        "clusters there are."
    )
    if ahead > 1:
        note += (
            f" ahead: how many periods after the fit; {SUM} is a cluster's total over all {ahead}, if it has "
            "rows in each."
        )
        note += " The folds overlap, so the evidence is weaker than their number suggests." * (last > 1)
    if undated := np.sum(~time.dated):
        note += f" {undated:,} rows with no {name} are left out."
    by = list(dict.fromkeys([*by, *time.columns]))
    return Split("periods", time.period - first, names, by, [note], time, ahead=ahead)


def split_nothing(design: Design, by: list[str]) -> Split:
    note = (
        "Optimistic: nothing was held out. Each total was scored against an interval fitted to that same "
        "total, so coverage is overstated, and says nothing about new data."
    )
    return Split("none", np.zeros(len(design.rows), np.int64), ["1"], by, [note])
