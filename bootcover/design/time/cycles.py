"""Counting the periods that occur, where the calendar would invent holes: weekends, and week 53."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.design.time.names import IN_A_YEAR

STRIDE = 400  # more than any year has parts
_WEEKEND = [2, 3]  # day 0 was a Thursday


@dataclass(frozen=True, eq=False)
class Cycle:
    """The `regular` places of each turn are periods. Any other is one only in the turns where it occurs."""

    length: int
    regular: Floats
    fitted: Floats  # the sorted values

    def count(self, values: Floats) -> Floats:
        values = np.floor(values)
        others = np.union1d(self.fitted, values[values > self.fitted[-1]])
        others = others[~np.isin(others % self.length, self.regular)]
        turn, place = np.divmod(values, self.length)
        before = (
            turn * len(self.regular) + np.searchsorted(self.regular, place) + np.searchsorted(others, values)
        )
        return before - 0.5 * ~(np.isin(place, self.regular) | np.isin(values, others))

    def value(self, count: float) -> float:
        """Of a regular place."""
        others = self.count(self.fitted[~np.isin(self.fitted % self.length, self.regular)])
        turn, place = divmod(round(count) - int(np.searchsorted(others, count)), len(self.regular))
        return float(turn * self.length) + float(self.regular[place])


def working_week(days: Floats) -> Cycle | None:
    """The days of the week that sorted dates keep to, if they skip the others week after week."""
    seen = np.bincount((days % 7).astype(np.int64), minlength=7)
    closed = np.flatnonzero(4 * seen < seen.max()).tolist()
    cycle = Cycle(7, np.setdiff1d(np.arange(7.0), closed), np.floor(days))
    recurs = seen.max() >= (2 if closed == _WEEKEND else 3) and 0 < len(closed) < 6
    return (
        cycle
        if recurs and np.diff(cycle.fitted).all() and np.median(np.diff(cycle.count(days))) == 1
        else None
    )


def parts_in_year(year: Floats, part: Floats, unit: str) -> int:
    """By their unit, or else by where they restart; 0 if they run on. Week 53 comes in some years only."""
    top = int(part.max() + (part.min() == 0 and part.max() < 52))
    if top <= IN_A_YEAR.get(unit, 0) + (unit == "week"):
        return IN_A_YEAR[unit]
    if top > 366 or not restarts(year, part):
        return 0
    is_whole = np.ptp(year) and part.min() <= 1 < top and top not in (53, 366)
    return top if is_whole else next(parts for parts in (4, 12, 52, 365) if top <= parts + (parts > 12))


def restarts(turn: Floats, part: Floats) -> bool:
    """Whether the parts are counted within each turn. In one turn alone they may be."""
    return not np.ptp(turn) or bool((np.diff(part[np.lexsort((part, turn))]) <= 0).any())
