"""Months, quarters or weeks that begin again each year, counted on through a column of years."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.design.timeline import Timeline, usual_spacing
from bootcover.tables.labels import MISSING


@dataclass(frozen=True, eq=False)
class Unwound(Timeline):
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
        years = _readings(self.years, table) if has_years else self.years.readings[-1]
        return self.counted(_readings(self.parts, table) + self.length * years)

    def next_values(self) -> dict[str, Any]:
        if len(self.years.labels) == 1:  # a formula may have a trend in them, which month 13 carries on
            return self.parts.next_values()
        year, part = divmod(int(self.readings[-1] + self.spacing) - 1, self.length)
        known = dict(zip(self.parts.readings, self.parts.labels, strict=True))
        value = part + 1 if self.kind == "number" else known.get(part + 1, str(part + 1))
        return {self.years.column: year, self.column: value}


def unwind(parts: Timeline, years: Timeline, length: int) -> Timeline:
    """`parts` as they are, unless they are numbered within a year."""
    are_numbers = parts.clock == years.clock == "number"
    if not are_numbers or parts.readings[0] < 1 or parts.readings[-1] > length + (length > 12):
        return parts
    dated = (parts.period != MISSING) & (years.period != MISSING)
    part, year = parts.period[dated], years.period[dated]
    running = parts.readings[part] + length * years.readings[year]
    readings, first, place = np.unique(running, return_index=True, return_inverse=True)
    if not len(first) or (len(years.labels) > 1 and (np.diff(part[first]) > 0).all()):
        return parts
    period = np.full(len(dated), MISSING)
    period[dated] = place
    labels = [f"{years.labels[year[row]]}:{parts.labels[part[row]]}" for row in first]
    if len(years.labels) == 1:
        labels = [parts.labels[part[row]] for row in first]
    spacing = usual_spacing(readings)
    return Unwound(
        parts.column, parts.kind, "number", [], labels, readings, spacing, period, parts, years, length
    )


def _readings(timeline: Timeline, table: pd.DataFrame) -> Floats:
    return timeline.readings[0] + timeline.spacing * timeline.positions(table)
