"""The times of an AR(1) term as whole steps on an even grid."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design.time_labels import (
    OFF_GRID,
    TimeScale,
    choose_scale,
    grid_tolerance,
    read_times,
    values_on_scale,
)
from bootcover.errors import BootcoverError
from bootcover.formula.expressions import Scope
from bootcover.formula.syntax import Node
from bootcover.grouping import distinct_rows
from bootcover.limits import MAX_TIME_STEPS
from bootcover.tables.labels import NUMBER, Factor, factorize

# Whole numbers further apart are a fine unit, such as seconds, per step of which rho would be all but 1.
_WIDEST_COUNTED_GAP = 100


@dataclass(frozen=True, eq=False)
class TimeGrid:
    node: Node
    scale: TimeScale
    categories: list[str]  # for the category scale, in order, unused ones included
    origin: float
    step: float

    def steps(self, scope: Scope) -> Ints:
        times = _times(self.node, scope).without_unused()
        places = values_on_scale(self.node.text, times.labels, self.scale, self.categories)
        tolerance = grid_tolerance(self.step)
        with np.errstate(all="ignore"):
            exact = (places - self.origin) / self.step
            on_grid = (np.abs(exact - np.round(exact)) <= tolerance) & (np.abs(exact) <= MAX_TIME_STEPS)
        if not on_grid.all():
            rows = ~on_grid[times.codes]
            unit = "" if self.scale in ("number", "category") else f" {self.scale}(s)"
            raise BootcoverError(
                f"The time {times.labels[times.codes[rows.argmax()]][:40]!r} of {self.node.text!r}, in "
                f"{scope.columns.first_row(rows)}, is not on the fitted times' grid, whose step is "
                f"{self.step:g}{unit} (the limit is {MAX_TIME_STEPS:,} steps). "
                "ar1() needs evenly spaced times."
            )
        return np.round(exact).astype(np.int64)[times.codes]


def fit_grid(node: Node, scope: Scope) -> tuple[TimeGrid, Ints, pd.Series]:
    """The grid through the fitted times, each row's step, and the times' labels by step."""
    declared = _times(node, scope)
    times = declared.without_unused()
    scale = choose_scale(node.text, times)
    if scale is None:
        word = next(text for text in times.labels if not NUMBER.fullmatch(text))
        raise BootcoverError(
            f"The times in {node.text!r}, such as {word[:40]!r}, have no order. Use numbers or dates, or "
            "list them in order with factor(time, levels = c(...))."
        )
    distinct = np.unique(values_on_scale(node.text, times.labels, scale, declared.labels))
    if len(distinct) < 2 or not np.isfinite(np.ptp(distinct)):
        raise BootcoverError(f"ar1() needs at least two finite times in {node.text!r}.")
    step = 1.0 if scale == "category" else _natural_step(scale, distinct)
    grid = TimeGrid(node, scale, declared.labels if scale == "category" else [], distinct[0], step)
    steps = grid.steps(scope)
    step_of = np.empty(len(times.labels), dtype=np.int64)
    step_of[times.codes] = steps
    first = distinct_rows(step_of)[1]
    return grid, steps, pd.Series([times.labels[place] for place in first], index=step_of[first])


def _times(node: Node, scope: Scope) -> Factor:
    inner = node.args[0] if node.is_call("factor", "as.factor", "ordered") and len(node.args) == 1 else node
    if inner.kind == "name" and inner.value in scope.columns:
        return read_times(scope.columns, inner.value)
    value = scope.value(inner)
    return value if isinstance(value, Factor) else factorize(scope.numbers(inner, repr(inner.text)))


def _natural_step(scale: TimeScale, times: Floats) -> float:
    """A year that no cluster has is still a step, so 2000, 2002, 2004 lie on the grid of single years."""
    step = _common_step(times)
    if scale == "number" and not (times % 1).any() and step <= _WIDEST_COUNTED_GAP:
        return 1.0
    return 12.0 if scale == "month" and step % 12 == 0 else step


def _common_step(times: Floats) -> float:
    """The greatest step that divides every gap between sorted times, up to rounding."""
    gaps = np.diff(times)
    if not (gaps % 1).any():
        return float(math.gcd(*map(int, np.unique(gaps))))
    with np.errstate(over="ignore"):
        ratios = np.minimum(gaps / gaps.min(), 2 * MAX_TIME_STEPS)
    for parts in range(1, 101):  # steps in the shortest gap
        counts = np.round(ratios * parts)
        step = float(np.ptp(times) / counts.sum())
        misses = np.abs((times[1:] - times[0]) / step - counts.cumsum())
        if misses.max() <= (OFF_GRID if parts == 1 else 1e-6):
            return step
    return float(gaps.min())  # no grid fits, and the caller names the first time that is off this one
