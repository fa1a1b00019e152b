"""Periods given by two columns: the year, and the month, quarter or week within it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.design.timeline import Timeline, usual_spacing
from bootcover.tables.labels import MISSING


@dataclass(frozen=True, eq=False)
class YearAndPart(Timeline):
    parts: Timeline
    years: Timeline
    length: int  # parts in a year

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, self.years.column

    def positions(self, table: pd.DataFrame) -> Floats:
        """Rows without a year are in the last one."""
        if self.column not in table.columns:
            return super().positions(table)
        has_years = self.years.column in table.columns
        years = _values(self.years, table) if has_years else self.years.values[-1]
        return self.to_positions(_values(self.parts, table) + self.length * years)

    def next_values(self) -> dict[str, Any]:
        if len(self.years.labels) == 1:  # a formula may have a trend in them, which month 13 continues
            return self.parts.next_values()
        year, part = divmod(int(self.values[-1] + self.spacing) - 1, self.length)
        known = dict(zip(self.parts.values, self.parts.labels, strict=True))
        value = part + 1 if self.kind == "number" else known.get(part + 1, str(part + 1))
        return {self.years.column: year, self.column: value}


def with_years(parts: Timeline, years: Timeline, length: int) -> Timeline:
    """The combined timeline; or `parts` unchanged, if its numbers do not restart each year."""
    are_numbers = parts.scale == years.scale == "number"
    highest = 53 if length == 52 else length
    if not are_numbers or parts.values[0] < 1 or parts.values[-1] > highest:
        return parts
    dated = (parts.period != MISSING) & (years.period != MISSING)
    part, year = parts.period[dated], years.period[dated]
    running = parts.values[part] + length * years.values[year]
    values, first, place = np.unique(running, return_index=True, return_inverse=True)
    if not len(first) or (len(years.labels) > 1 and (np.diff(part[first]) > 0).all()):
        return parts
    period = np.full(len(dated), MISSING)
    period[dated] = place
    labels = [parts.labels[part[row]] for row in first]
    if len(years.labels) > 1:
        labels = [f"{years.labels[year[row]]}:{text}" for row, text in zip(first, labels, strict=True)]
    spacing = usual_spacing(values)
    return YearAndPart(
        parts.column, parts.kind, "number", [], labels, values, spacing, period, parts, years, length
    )


def _values(timeline: Timeline, table: pd.DataFrame) -> Floats:
    return timeline.values[0] + timeline.spacing * timeline.positions(table)
