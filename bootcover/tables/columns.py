"""A table's columns as floats or factors, with errors that name the row."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bootcover.arrays import Floats, Ints
from bootcover.errors import BootcoverError
from bootcover.tables.kinds import Level, as_float, plain_column
from bootcover.tables.labels import (
    MISSING,
    NUMBER,
    TRUTH,
    Factor,
    factorize,
    in_natural_order,
    r_order,
    rounded_ids,
)
from bootcover.tables.units import UNITS, file_unit

Mask = NDArray[np.bool_]
ColumnKind = Literal["number", "date", "truth", "text"]

_KINDS: dict[str, ColumnKind] = {
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",
    "M": "date",
    "b": "truth",
}
_LARGEST = 1e100  # squares and products of anything larger overflow

_MANY_LEVELS = 12
_DECORATED_NUMBER = re.compile(r"[^\w]{0,3}\d[\d\s.,:/'’-]*(?:[eE][-+]?\d+)?[^\d]{0,6}")
_OPEN_ENDED = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(?:\+|plus|or (?:more|less|fewer)|(?:-|–|to) ?\d+)")
_MEANS_MISSING = re.compile(r"#.*|n[./]?[ad]\.?|nan|null|missing|[-–—.?*]+", re.IGNORECASE)


class Columns:
    """The rows of one table. Each column is converted once."""

    def __init__(self, table: pd.DataFrame, *, indexed: bool, positions: Ints | None = None) -> None:
        self.table = table
        self.indexed = indexed  # the index is the user's own, so messages show it
        self.positions = positions  # of these rows in the user's table, when some were left out
        self._whole: Columns | None = None  # the table before any rows were left out
        self._series: dict[str, pd.Series] = {}
        self._factors: dict[str, Factor] = {}
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return name in self.table.columns

    def series(self, name: str) -> pd.Series:
        if name not in self._series:
            self._series[name] = plain_column(self.table[name])
        return self._series[name]

    def kind(self, name: str) -> ColumnKind:
        series = self.series(name)
        if series.dtype == object and pd.api.types.infer_dtype(series) == "integer":  # beyond 64 bits
            return "number"
        return _KINDS.get(series.dtype.kind, "text")

    def is_ordered(self, name: str) -> bool:
        return bool(getattr(self.series(name).dtype, "ordered", False))

    def declares_order(self, name: str) -> bool:
        """Whether its categories are ordered, or are a statistics package's, where the first is failure."""
        labels = self.labelled(name).labels
        return self.is_ordered(name) or (bool(labels) and isinstance(labels[0], Level))

    def is_duration(self, name: str) -> bool:
        return self.series(name).dtype.kind == "m"

    def unit(self, name: str) -> str | None:
        """The name in `UNITS` of what a file counted these times in."""
        return file_unit(self.table, name)

    def labelled(self, name: str) -> Factor:
        """The column as a factor, with its levels in no particular order."""
        if name not in self._factors:
            self._factors[name] = factorize(self.series(name))
        return self._factors[name]

    def ids(self, name: str) -> Factor:
        """The column with its levels in natural order."""
        self.require_exact_ids(name)
        return in_natural_order(self.labelled(name), self.series(name))

    def factor(self, name: str) -> Factor:
        """The column with its levels in R's order."""
        factor = self.labelled(name)
        if factor.declared or self.series(name).dtype.kind in _KINDS:
            return factor
        by_value = self.kind(name) == "number"
        return factor.ordered_as(sorted(factor.labels, key=Decimal) if by_value else r_order(factor.labels))

    def numbers(self, name: str) -> Floats:
        """The column as floats, NaN where missing. Dates and durations are in days."""
        if name not in self._numbers:
            series, kind = self.series(name), self.kind(name)
            if kind == "text":
                values = self.factor_numbers(self.labelled(name), f"Column {name!r}")
            elif kind == "date":
                values = days(pd.DatetimeIndex(series))
            elif self.is_duration(name):
                values = series.to_numpy() / np.timedelta64(1, "D")
            elif series.dtype == object:
                values = series.map(as_float, na_action="ignore").to_numpy(float)
            else:
                values = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
            self._numbers[name] = values
        return self._numbers[name]

    def counts(self, name: str) -> Floats:
        """As `numbers`, but times are in the unit of their file."""
        unit = self.unit(name)
        return UNITS[unit].counts(self.numbers(name)) if unit else self.numbers(name)

    def factor_numbers(self, factor: Factor, what: str) -> Floats:
        """The codes that a factor's levels label, or else the numbers that they spell."""
        if not factor.has_codes and all(text.lower() in TRUTH for text in factor.labels):
            values = [float(TRUTH[text.lower()]) for text in factor.labels]
        else:
            values = list(map(_number, factor.labels))
        numbers = np.array([*values, np.nan], dtype=float)[factor.codes]
        if (bad := np.isnan(numbers) & (factor.codes != MISSING)).any():
            raise BootcoverError(
                f"{what} must hold numbers, but has {factor.labels[factor.codes[bad.argmax()]][:40]!r} in "
                f"{self.first_row(bad)}. Correct it; a missing value is an empty cell or NA."
            )
        return numbers

    def missing(self, name: str) -> Mask:
        if self.kind(name) != "text":
            return np.isnan(self.numbers(name))
        return self.labelled(name).codes == MISSING

    def take(self, keep: Mask) -> "Columns":
        part = Columns(self.table[keep], indexed=self.indexed, positions=np.flatnonzero(keep))
        part._whole = self
        return part

    def first_row(self, rows: Mask) -> str:
        """Names the first of some rows, counting from 1 at the first row of data."""
        at, others = int(rows.argmax()), int(rows.sum()) - 1
        position = at if self.positions is None else self.positions[at]
        index = f" (index {self.table.index[at : at + 1].tolist()[0]!r})" if self.indexed else ""
        return f"row {position + 1}{index}" + (f" and {others:,} more" if others else "")

    def require(self, good: Mask, values: Floats, what: str, rule: str) -> None:
        if not good.all():
            raise BootcoverError(
                f"{what} is {values[good.argmin()]:.12g} in {self.first_row(~good)}, but {rule}."
            )

    def require_finite(self, values: Floats, what: str) -> None:
        """`values` has one number for each row, or several."""
        good = np.abs(values) < _LARGEST
        if values.ndim == 2 and not good.all():
            self.require_finite(values[:, good.all(axis=0).argmin()], what)
        self.require(
            good, values, what, f"it must be finite (and under {_LARGEST:g}). Correct or remove such rows"
        )

    def require_exact_ids(self, name: str) -> None:
        if (rounded := rounded_ids(self.series(name))).size:
            raise BootcoverError(
                f"Column {name!r} holds ids as {rounded.dtype}, which cannot tell {rounded[0]:.0f} from its "
                "neighbours, so some may have merged. Store them as integers or text; in pandas, read them "
                "with dtype_backend='numpy_nullable'."
            )

    def require_complete(self, names: Iterable[str]) -> None:
        for name in names:
            if (missing := self.missing(name)).any():
                raise BootcoverError(
                    f"Column {name!r} is missing in {self.first_row(missing)} of the new rows. "
                    "Fill it in, or remove such rows."
                )

    def require_real_factor(self, factor: Factor, name: str) -> None:
        """Refuse a numeric column that was read as text: many numbers, or numbers with a stray word."""
        if self._whole is not None and (column := name.strip("`")) in self:
            # The word may be in a row that is left out, such as one of units under the header.
            self._whole.require_real_factor(self._whole.labelled(column), name)
        words = [index for index, text in enumerate(factor.labels) if not NUMBER.fullmatch(text)]
        numeric = sum(bool(_DECORATED_NUMBER.fullmatch(text)) for text in factor.labels)
        many = numeric > max(_MANY_LEVELS, len(factor.labels) / 2)
        if not many and (not words or 2 * len(words) > len(factor.labels)):
            return
        share = np.bincount(factor.codes + 1, minlength=len(factor.labels) + 1)[1:] / len(self)
        strays = [
            index
            for index in words
            if many
            or _MEANS_MISSING.fullmatch(factor.labels[index])
            or (share[index] <= max(0.05, 1 / len(self)) and not _OPEN_ENDED.fullmatch(factor.labels[index]))
        ]
        remedy = f"or write factor({name}) if its {len(factor.labels):,} values are categories"
        if strays:
            raise BootcoverError(
                f"Column {name!r} looks numeric, but has {factor.labels[strays[0]][:40]!r} in "
                f"{self.first_row(factor.codes == strays[0])}. Correct it (a missing value is an empty cell "
                f"or NA), {remedy}."
            )
        if many:
            raise BootcoverError(
                f"Column {name!r} holds numbers as text. Write as.numeric({name}), {remedy}."
            )


def _number(text: str) -> float:
    code = getattr(text, "code", None)
    return code if code is not None else float(text) if NUMBER.fullmatch(text) else np.nan


def days(dates: pd.DatetimeIndex) -> Floats:
    """Days since 1970 in local time, as R counts a Date."""
    return (dates.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
