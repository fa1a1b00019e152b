"""The few kinds of column that everything else reads, and the one way from any other column to them.

| kind     | held as                                                              |
| number   | NumPy's or pandas' numbers; Python's integers where they pass 64 bits |
| truth    | bool or boolean                                                      |
| date     | datetime64, in local time                                            |
| duration | timedelta64                                                          |
| label    | text, periods and other plain labels, or a categorical               |

Anything else becomes `Unreadable`, which is refused where it is used, and not before.
"""

import datetime
import enum
import numbers
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from bootcover.errors import BootcoverError

_TRUTHS = (bool, np.bool_)
_DATES = (datetime.date, np.datetime64)
_DURATIONS = (datetime.timedelta, np.timedelta64)
_NUMBERS = (numbers.Real, Decimal)
_LABELS = (str, bytes, tuple, datetime.time, pd.Period, pd.Interval, uuid.UUID, enum.Enum)
_PLAIN_ARRAYS = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_LABEL_DTYPES = (pd.StringDtype, pd.PeriodDtype, pd.IntervalDtype)


@dataclass(frozen=True)
class Unreadable:
    """Fills a column of a type whose values we cannot be sure of."""

    what: str

    def __repr__(self) -> str:
        return f"<{self.what}>"

    def refusal(self, column: str) -> BootcoverError:
        return BootcoverError(
            f"{column} has {self.what}, which is not supported. "
            "Make it plain numbers, text, dates or categories, with one value in each cell."
        )


class Level(str):
    """A category of a statistics package's factor. Its place is declared, and it keeps what the file says."""

    code: float | None = None  # the number that it labels
    contrasts: dict[str, Any] | None = None  # `n_levels`, and a `scheme`, or the `suffixes` of its `row`

    @classmethod
    def of(cls, text: str, **about: Any) -> "Level":
        level = cls(text)
        vars(level).update(about)
        return level


def unreadable(what: str, rows: int) -> np.ndarray:
    return np.full(rows, Unreadable(what), object)


def categories(codes: np.ndarray, levels: Sequence[str], ordered: bool) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object), ordered)


def plain_table(table: pd.DataFrame) -> pd.DataFrame:
    """The user's own Python objects, zoned times and unknown types stay as they are until they are read."""
    changed = table
    for place, dtype in enumerate(table.dtypes):
        if not _is_ordinary(dtype):
            own = table.iloc[:, place]
            if not (_is_unreadable(column := _ordinary(own)) and _can_be_cut(own)):
                changed = table.copy(deep=False) if changed is table else changed
                changed.isetitem(place, column)
    return changed


def _is_unreadable(column: pd.Series) -> bool:
    return column.dtype == object and len(column) > 0 and isinstance(column.iloc[0], Unreadable)


def _can_be_cut(column: pd.Series) -> bool:
    try:
        column.take([0]).tolist()
    except (NotImplementedError, pa.ArrowException):
        return False
    return True


def plain_column(column: pd.Series) -> pd.Series:
    column = column if _is_ordinary(column.dtype) else _ordinary(column)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_localize(None)
    if column.dtype == object and infer_dtype(column, skipna=True) != "string":
        return _beside(column, _from_objects(column.to_numpy()))
    return column


def _beside(column: pd.Series, values: Any) -> pd.Series:
    dtype = object if values.dtype == object else None  # or pandas would guess another
    return pd.Series(getattr(values, "array", values), column.index, dtype, column.name, copy=False)


def _is_ordinary(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.isnative and (dtype.kind in "biumMO" or dtype in (np.float32, np.float64))
    if isinstance(dtype, pd.CategoricalDtype):
        return _is_ordinary(dtype.categories.dtype)
    is_nullable = issubclass(dtype.construct_array_type(), _PLAIN_ARRAYS)
    return is_nullable or isinstance(dtype, (pd.DatetimeTZDtype, *_LABEL_DTYPES))


def _ordinary(column: pd.Series) -> pd.Series:
    """The same values in a dtype that all of pandas can handle."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        values = from_arrow(column.array.__arrow_array__())
    elif isinstance(dtype, pd.CategoricalDtype):
        values = _categorical(column.array.codes, _ordinary(pd.Series(dtype.categories)), dtype.ordered)
    elif isinstance(dtype, pd.SparseDtype):
        values = np.asarray(column.array)
    elif isinstance(dtype, np.dtype) and dtype.kind == "f":
        values = column.to_numpy().astype(np.float32 if dtype.itemsize <= 4 else float)
    elif isinstance(dtype, np.dtype) and dtype.kind in "iumMSU":  # FITS and NetCDF are big-endian
        values = column.to_numpy().astype(object if dtype.kind in "SU" else dtype.newbyteorder("="))
    else:
        values = unreadable(f"the dtype {dtype}", len(column))
    column = _beside(column, values)
    return column if _is_ordinary(column.dtype) else _ordinary(column)


def _categorical(codes: np.ndarray, levels: pd.Series, ordered: bool) -> pd.Categorical:
    """The levels may repeat, or be missing."""
    places, distinct = pd.factorize(levels)
    return pd.Categorical.from_codes(np.append(places, -1)[codes], distinct, ordered)


def from_arrow(cells: pa.Array | pa.ChunkedArray) -> Any:
    """An array or a Series. Integers keep every digit beside a null."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        return _from_dictionary(cells)
    if types.is_run_end_encoded(kind):
        return from_arrow(pc.run_end_decode(cells))
    if types.is_integer(kind) and cells.null_count:
        return pd.arrays.IntegerArray(np.array(cells.fill_null(0)), np.array(cells.is_null()))
    if types.is_boolean(kind) and cells.null_count:
        return pd.BooleanDtype().__from_arrow__(cells)
    if types.is_null(kind):
        return np.full(len(cells), np.nan)
    if types.is_decimal(kind):
        return _from_objects(np.array(cells.to_pylist(), object))
    name = getattr(kind, "extension_name", None)
    if name in ("pandas.period", "pandas.interval"):
        return kind.to_pandas_dtype().__from_arrow__(cells)
    is_fixed = types.is_fixed_size_binary(kind) and kind.byte_width != 8  # 8 is a polars Object's address
    if name == "arrow.uuid" or is_fixed or str(kind) in ("binary", "large_binary", "binary_view"):
        return np.array(cells.to_pylist(), object)
    if (types.is_primitive(kind) and not types.is_interval(kind)) or str(kind) in ("string", "large_string"):
        return cells.to_pandas(date_as_object=False)
    if types.is_string_view(kind):
        return pd.Series(cells.to_numpy(zero_copy_only=False))
    return unreadable(f"the Arrow type {name or kind!s:.60}", len(cells))


def _from_dictionary(cells: pa.Array | pa.ChunkedArray) -> pd.Categorical:
    """Each chunk may have a dictionary of its own."""
    chunks = getattr(cells, "chunks", [cells]) or [pa.array([], cells.type)]
    dictionaries: list[pa.Array] = []
    codes, start = [], 0
    for chunk in chunks:
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        codes.append(np.asarray(pc.add(chunk.indices.cast(pa.int64()), start).fill_null(-1)))
    levels = pd.Series(from_arrow(pa.chunked_array(dictionaries)))
    return _categorical(np.concatenate(codes), levels, cells.type.ordered)


def _from_objects(values: np.ndarray) -> Any:
    """Values of several kinds, such as the ids 7 and "7b", are labels."""
    with np.errstate(all="ignore"):
        present = ~pd.isna(values)
    found = set(map(type, values[present]))
    known = (_TRUTHS, _DURATIONS, _DATES, _NUMBERS, _LABELS)  # truths and durations also pass for numbers
    kinds = {kind: next((group for group in known if issubclass(kind, group)), None) for kind in found}
    if unknown := sorted(kind.__name__ for kind in found if kinds[kind] is None):
        return values if Unreadable in found else unreadable(f"the type {unknown[0]}", len(values))
    if len(groups := set(kinds.values())) != 1 or groups == {_LABELS}:
        return values
    given = values[present]
    if groups == {_TRUTHS}:
        typed = pd.array(given.astype(bool), "boolean")
    elif groups == {_DURATIONS}:
        typed = pd.to_timedelta(given).array
    elif groups == {_DATES}:
        typed = _local_times(given)
    else:
        typed = _numbers(given, found)
    places = np.where(present, present.cumsum() - 1, -1)
    return typed if present.all() else pd.api.extensions.take(typed, places, allow_fill=True)


def _local_times(dates: np.ndarray) -> np.ndarray:
    """Each may have a zone of its own, and lie beyond the years that nanoseconds can count."""
    codes, distinct = pd.factorize(dates)
    local = [date.replace(tzinfo=None) if getattr(date, "tzinfo", None) else date for date in distinct]
    return np.array(local, "datetime64[us]")[codes]


def _numbers(values: np.ndarray, found: set[type]) -> Any:
    """Whole numbers keep every digit, since they may be ids."""
    if all(issubclass(kind, float | np.floating) for kind in found):
        return values.astype(np.float32 if found == {np.float32} else float)
    if any(abs(value) == np.inf or value != int(value) for value in values):
        return np.array(list(map(as_float, values)))
    whole = list(map(int, values))
    return pd.array(whole, "Int64") if max(map(abs, whole)) < 2**63 else np.array(whole, object)


def as_float(number: Any) -> float:
    """Infinite where `float` would raise an error."""
    return float(Decimal(number) if isinstance(number, int) else number)
