"""Times that a statistics package stores as a count of months, weeks and the like.

They are read as dates or durations. A table's `attrs` remember the unit, so that in a formula the column is
still the number that the package computes with.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootcover.arrays import Floats

ATTRIBUTE = "time_units"  # holds a name in UNITS for each such column

_DAY = 86_400


def instants(seconds: Floats, since: str = "1970-01-01") -> np.ndarray:
    """To the millisecond, which is about what a float holds. What is not finite is missing."""
    return np.datetime64(since, "ms") + spans(seconds, "ms")


def spans(seconds: Floats, unit: str = "us") -> np.ndarray:
    ticks = np.round(seconds * {"s": 1, "ms": 1e3, "us": 1e6}[unit])
    return np.where(np.abs(ticks) < 2.0**62, ticks, np.nan).astype(f"timedelta64[{unit}]")


@dataclass(frozen=True)
class Span:
    seconds: int
    kind = "m"

    def times(self, counts: Floats) -> np.ndarray:
        return spans(counts * self.seconds)

    def counts(self, days: Floats) -> Floats:
        return np.round(days * _DAY, 6) / self.seconds


@dataclass(frozen=True)
class Period:
    """Each is its first day. Stata's year has 52 weeks, from 1 January, and the last is longer."""

    in_a_year: int
    origin: int = 1960
    each: float = 1  # what one period adds to the count
    kind = "M"

    def times(self, counts: Floats) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            year, part = np.divmod(np.floor(counts / self.each + 1e-4), self.in_a_year)
        year = np.where(np.abs(year) < 1e6, year, np.nan) + self.origin - 1970
        if self.in_a_year == 52:
            return year.astype("datetime64[Y]") + spans(7 * _DAY * part, "s")
        return (12 * year + 12 // self.in_a_year * part).astype("datetime64[M]").astype("datetime64[s]")

    def counts(self, days: Floats) -> Floats:
        dates = pd.DatetimeIndex(instants(days * _DAY))
        if self.in_a_year == 52:
            part = np.minimum((dates.day_of_year - 1) // 7, 51)
        else:
            part = (dates.month - 1) // (12 // self.in_a_year)
        return np.asarray((dates.year - self.origin) * self.in_a_year + part, float) / round(1 / self.each)


UNITS: dict[str, Span | Period] = {
    "%tw": Period(52),
    "%tm": Period(12),
    "%tq": Period(4),
    "%th": Period(2),
    "yearmon": Period(12, 0, 1 / 12),
    "yearqtr": Period(4, 0, 1 / 4),
    "secs": Span(1),
    "mins": Span(60),
    "hours": Span(3600),
    "days": Span(_DAY),
    "weeks": Span(7 * _DAY),
}
# Their steps show only in their counts: as days, a week is seven steps, and Stata's last is eight or nine.
COUNTED = ("%tw", *(name for name, unit in UNITS.items() if isinstance(unit, Span)))


def file_unit(table: pd.DataFrame, name: str) -> str | None:
    """None also where the column has since been replaced by one of another kind."""
    unit = table.attrs.get(ATTRIBUTE, {}).get(name)
    return unit if unit in UNITS and table[name].dtype.kind == UNITS[unit].kind else None


def with_units(table: pd.DataFrame, units: dict[str, str]) -> pd.DataFrame:
    """In place. A table with no units has no such attribute, which pandas would copy at every step."""
    others = {key: value for key, value in table.attrs.items() if key != ATTRIBUTE}
    table.attrs = others | ({ATTRIBUTE: units} if units else {})
    return table
