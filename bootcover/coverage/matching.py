"""Finding the observed total that belongs to each interval."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bootcover.design import read_table
from bootcover.design.arrays import Floats
from bootcover.design.columns import Columns
from bootcover.design.labels import label
from bootcover.errors import BootcoverError, did_you_mean
from bootcover.files import restore_label

# The columns of a table of intervals that mean something. Any other may be an id.
KNOWN = ("lower", "upper", "estimate", "size", "method", "target", "quantity", "level", "singular")
RANDOMISED = ("below_randomised", "above_randomised")


def id_columns(intervals: pd.DataFrame, value_column: str | None) -> list[str]:
    others = (*KNOWN, *RANDOMISED, "observed", value_column)
    return [name for name in intervals if isinstance(name, str) and name not in others]


def numbers(table: pd.DataFrame, name: str, *, infinite: bool = False) -> Floats:
    values = pd.to_numeric(table[name], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (bad := np.isnan(values) if infinite else ~np.isfinite(values)).any():
        row = int(bad.argmax())
        found = "no value" if pd.isna(table[name].iloc[row]) else f"'{table[name].iloc[row]!s:.40}'"
        raise BootcoverError(
            f"Column {name!r} has {found} in row {row + 1}. Give a number, or remove the row."
        )
    return values


def match_observed(
    intervals: pd.DataFrame, observed: Any, column: str | None, reading: Mapping[str, Any]
) -> tuple[Floats, list[str]]:
    """(draws of the truth, intervals), and notes on how they were matched."""
    ids = id_columns(intervals, column)
    if isinstance(observed, str) and observed in intervals:
        return numbers(intervals, observed)[None], []
    if isinstance(observed, str) and not os.path.exists(os.path.expanduser(observed)):
        hint = did_you_mean(observed, intervals.columns)
        raise BootcoverError(f"{observed!r} is neither a file nor a column of the intervals.{hint}")
    if isinstance(observed, pd.Series):
        observed, column = _series_as_table(observed, intervals, ids), "observed"
    if isinstance(observed, pd.DataFrame | str | os.PathLike):
        needed = [column] if column else []
        optional = ["observed", "target"]
        table = read_table(observed, columns=needed, text=ids, optional=optional, **reading)
        shared = [name for name in ids if name in table]
        return _from_table(intervals, table, shared, column or _value_column(table, shared))
    try:
        values = np.atleast_2d(np.asarray(observed, dtype=float))
    except (TypeError, ValueError):
        raise BootcoverError("observed must be numbers, a table, or a column of the intervals.") from None
    if values.ndim > 2 or values.shape[1] != len(intervals) or not len(values):
        raise BootcoverError(
            f"There are {len(intervals):,} intervals, but observed has shape {np.shape(observed)}."
        )
    if not (finite := np.isfinite(values).all(axis=0)).all():
        raise BootcoverError(f"observed is not a finite number for interval {finite.argmin() + 1}.")
    return values, []


def _series_as_table(series: pd.Series, intervals: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    table = series.to_frame("observed")
    if set(series.index.names) <= set(ids):
        return table.reset_index()
    # Once either has been sorted, pairing by position and pairing by label disagree.
    shuffled = set(series.index) == set(intervals.index)
    if series.index.equals(intervals.index) or (
        series.index.equals(pd.RangeIndex(len(series))) and not shuffled
    ):
        return table
    raise BootcoverError(
        f"The index of observed does not say whose each total is. Name it after an id column "
        f"({', '.join(ids) or 'there is none'}), or pass observed.to_numpy() in the order of the intervals."
    )


def _value_column(table: pd.DataFrame, shared: list[str]) -> str:
    others = [name for name in table if name not in (*shared, "target")]
    numeric = [name for name in others if table[name].dtype.kind in "biuf"]
    for candidates in ([name for name in others if name == "observed"], others, numeric):
        if len(candidates) == 1:
            return candidates[0]
    raise BootcoverError(
        f"Say with `column` which column holds the observed values.{did_you_mean('', others)}"
    )


def _from_table(
    intervals: pd.DataFrame, table: pd.DataFrame, shared: list[str], column: str
) -> tuple[Floats, list[str]]:
    values = numbers(table, column)
    wanted, given = _keys(intervals, shared), _keys(table, shared)
    if wanted == given:
        _require_same_target(intervals, table, np.arange(len(table)))
        return values[None], []
    if not shared:
        raise BootcoverError(
            f"There are {len(intervals):,} intervals, {len(table):,} observed values, and no shared ids."
        )
    named = " and ".join(map(repr, shared))
    if intervals.filter(["method", "target", "level"]).assign(key=wanted).duplicated().any():
        raise BootcoverError(
            f"Several intervals have the same {named}, so their totals cannot be told apart. "
            "Give both tables the columns that identify an interval."
        )
    place = {key: number for number, key in enumerate(dict.fromkeys(given))}
    if missing := [key for key in wanted if key not in place]:
        raise BootcoverError(
            f"Nothing is observed for {named} {', '.join(missing[0])!r} ({len(missing):,} such intervals). "
            "Add it, or remove the interval."
        )
    of_row, of_interval = np.array([place[key] for key in given]), np.array([place[key] for key in wanted])
    _require_same_target(intervals, table, np.unique(of_row, return_index=True)[1][of_interval])
    notes = [f"The rows of {column!r} were added up by {named}."] * (len(place) < len(given))
    if unused := len(place) - len(set(wanted)):
        notes.append(f"{unused:,} observed total(s) had no interval, and were left out.")
    return np.bincount(of_row, values)[of_interval][None], notes


def _keys(table: pd.DataFrame, names: Sequence[str]) -> list[tuple[str, ...]]:
    Columns(table, indexed=False).require_complete(names)
    columns = [[label(restore_label(value)) for value in table[name].tolist()] for name in names]
    return list(zip(*columns, strict=True)) if names else [()] * len(table)


def _require_same_target(intervals: pd.DataFrame, table: pd.DataFrame, rows: np.ndarray) -> None:
    if "target" not in intervals or "target" not in table:
        return
    pairs = zip(intervals["target"].tolist(), table["target"].iloc[rows].tolist(), strict=True)
    for row, (ours, theirs) in enumerate(pairs, 1):
        if theirs in ("existing", "new", "population", "mixed") and ours != theirs:
            raise BootcoverError(
                f"Interval {row} is for the target {ours!r}, but its observed total is for {theirs!r}. "
                "Score each interval against a total of its own target."
            )
