"""The times of an AR(1) term as whole steps. It takes the finest grid, so that any time on it can be new."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design.time.clocks import Clock, read_clock
from bootcover.design.time.scales import read_times
from bootcover.errors import BootcoverError
from bootcover.formula.expressions import Scope
from bootcover.formula.syntax import Node
from bootcover.grouping import distinct_rows
from bootcover.limits import MAX_TIME_STEPS
from bootcover.tables.labels import Factor, factorize
from bootcover.tables.units import COUNTED

READER = "ar1 clock"  # in a scope's state: what stands for `read_clock`, in saved models of format 1

_FACTORS = ("factor", "as.factor", "ordered")
_OFF_GRID = 0.02  # of a step: lets months be written 2020.083, 2020.167
# Whole numbers further apart are a fine unit, such as seconds, per step of which rho would be all but 1.
_WIDEST_COUNTED_GAP = 100


@dataclass(frozen=True, eq=False)
class TimeGrid:
    node: Node
    clock: Clock
    origin: float
    step: float

    def steps(self, scope: Scope) -> Ints:
        times, scale = _times(self.node, scope), self.clock.scale
        counts = self.clock.counts(scope.columns, times)
        exact = (counts - self.origin) / self.step
        on_grid = np.abs(exact - np.round(exact)) <= (_OFF_GRID if self.step % 1 else 1e-9)
        is_known = scale.kind != "category" or counts <= len(scale.labels)
        on_grid &= is_known & (np.abs(exact) <= MAX_TIME_STEPS)
        if not on_grid.all():
            unit = f" {scale.kind}(s)" if scale.kind in ("day", "month") else ""
            raise BootcoverError(
                f"The time {times.labels[times.codes[on_grid.argmin()]][:40]!r} of {self.node.text!r}, in "
                f"{scope.columns.first_row(~on_grid)}, is not on the fitted times' grid, whose step is "
                f"{self.step:g}{unit} (the limit is {MAX_TIME_STEPS:,} steps). Use evenly spaced times."
            )
        return np.round(exact).astype(np.int64)


def fit_grid(node: Node, scope: Scope) -> tuple[TimeGrid, Ints, pd.Series]:
    """The grid through the fitted times, each row's step, and the times' labels by step."""
    times, inner = _times(node, scope), node.args[0] if node.is_call(*_FACTORS) and node.args else node
    clock = scope.state.get(READER, read_clock)(inner.value if inner.kind == "name" else node.text, times)
    if len(distinct := np.unique(clock.counts(scope.columns, times))) < 2:
        raise BootcoverError(f"ar1() needs at least two finite times in {node.text!r}.")
    step = _common_step(distinct)
    # A year that no cluster has is still a step, so 2000, 2002, 2004 lie on the grid of single years.
    if clock.scale.kind not in ("day", "month") and not (distinct % 1).any() and step <= _WIDEST_COUNTED_GAP:
        step = 1.0
    grid = TimeGrid(node, clock, distinct[0], 12.0 if clock.scale.kind == "month" and not step % 12 else step)
    first = distinct_rows(steps := grid.steps(scope))[1]
    return grid, steps, pd.Series([times.labels[code] for code in times.codes[first]], index=steps[first])


def _times(node: Node, scope: Scope) -> Factor:
    inner = node.args[0] if node.is_call(*_FACTORS) and len(node.args) == 1 else node
    is_column = inner.kind == "name" and inner.value in scope.columns
    if is_column and scope.unit(inner.value) not in COUNTED:
        return read_times(scope.columns, inner.value)
    value = scope.value(inner)
    return value if isinstance(value, Factor) else factorize(scope.numbers(inner, repr(inner.text)))


def _common_step(times: Floats) -> float:
    """The greatest step that divides every gap between sorted times, up to rounding."""
    if not ((gaps := np.diff(times)) % 1).any():
        return float(math.gcd(*map(int, np.unique(gaps))))
    ratios = np.minimum(gaps, 2 * MAX_TIME_STEPS * gaps.min()) / gaps.min()
    for parts in range(1, 101):  # steps in the shortest gap
        counts = np.round(ratios * parts).cumsum()
        step = float(np.ptp(times) / counts[-1])
        if np.abs((times[1:] - times[0]) / step - counts).max() <= (_OFF_GRID if parts == 1 else 1e-6):
            return step
    return float(gaps.min())  # no grid fits, and the caller names the first time that is off this one
