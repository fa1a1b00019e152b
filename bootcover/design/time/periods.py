"""The fitted rows' periods along one clock, and where the rows to be predicted fall among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design.time.clocks import Clock
from bootcover.design.time.names import CALENDAR
from bootcover.design.time.scales import read_times
from bootcover.grouping import distinct_rows
from bootcover.tables.columns import Columns, Mask
from bootcover.tables.labels import label

_JITTER = 0.3  # of a step, as between months' last working days, or in a week with a holiday
_TYPES: dict[str, Any] = {"number": pd.to_numeric, "date": pd.Timestamp, "text": str}


@dataclass(frozen=True, eq=False)
class Axis:
    """Steps count from the first fitted period in the usual spacing. On a grid they are whole numbers."""

    clock: Clock
    columns: tuple[str, ...]
    kinds: list[str]  # of the columns
    labels: list[str]  # of the fitted periods, in order
    counts: Floats  # of those periods, on the clock
    steps: Floats
    spacing: float
    season: float  # steps in a cycle, which may be fractional; 1 for none
    period: Ints  # each fitted row's place in `labels`; -1 where it has no time
    dated: Mask
    evidence: int = CALENDAR
    is_sure: bool = True  # or else it is time only where the rows to predict lie past it
    is_series: bool = False  # a cluster has one row in a period
    doubt: str = ""  # the question that using it raises

    @classmethod
    def along(cls, clock: Clock, columns: Columns) -> "Axis":
        period, counts = pd.factorize(clock.counts(columns), sort=True)
        labels = _labels(columns, clock.columns, distinct_rows(period)[1][-len(counts) :])
        steps, spacing = _even_steps(counts, 12 / clock.scale.parts if clock.scale.kind == "month" else 1)
        kinds, season = [str(columns.kind(name)) for name in clock.columns], clock.season(spacing)
        return cls(clock, clock.columns, kinds, labels, counts, steps, spacing, season, period, period >= 0)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def fitted(self) -> Floats:
        return self.filled(np.append(self.steps, np.nan)[self.period])

    def filled(self, steps: Floats) -> Floats:
        """A row with no time is in the middle period, where it has least influence."""
        return np.where(np.isnan(steps), self.steps[(len(self.steps) - 1) // 2], steps)

    def place(self, columns: Columns) -> Floats:
        """The steps of other rows; NaN where they have no time."""
        counts = self.clock.counts(columns)
        steps = _along(counts, self.counts, self.steps, 1 / self.spacing)
        is_exact = np.allclose(np.diff(self.counts), self.spacing * np.diff(self.steps), rtol=1e-9, atol=0)
        return np.where(abs(steps - steps.round()) <= (1e-6 if is_exact else _JITTER), steps.round(), steps)

    def cells(self, step: float) -> dict[str, Any]:
        """What the columns would hold at a step, as far as they can hold it."""
        count = float(_along(np.array(step), self.steps, self.counts, self.spacing))
        texts = self.clock.spell(count if (self.counts % 1).any() else round(count))
        cells = zip(self.columns, self.kinds, texts, strict=True)
        return {name: _TYPES[kind](text) for name, kind, text in cells if text and kind in _TYPES}


@dataclass(frozen=True, eq=False, kw_only=True)
class Periods(Axis):
    """What methods read: these, and the axis's `name`, `fitted`, `dated` and `season`."""

    new: Floats  # the step of each row to be predicted
    are_new: bool  # some of those are not fitted steps
    table: pd.DataFrame  # those rows' time columns

    def label(self, step: float) -> str:
        """Any step, as the data would write it."""
        if step in self.steps:
            return self.labels[np.searchsorted(self.steps, step)]
        if step in self.new and {*self.columns} <= {*self.table.columns}:
            return _labels(Columns(self.table[self.new == step], indexed=False), self.columns, [0])[0]
        cells = self.cells(step).values()
        return ":".join(map(label, cells)) or f"{self.labels[-1]} {step - self.steps[-1]:+g}"


def _labels(columns: Columns, names: tuple[str, ...], rows: Any) -> list[str]:
    factors = [read_times(columns, name) for name in names]
    return [":".join(each.labels[each.codes[row]] for each in factors) for row in rows]


def _along(values: Floats, known: Floats, images: Floats, slope: float) -> Floats:
    return np.interp(values, known, images) + slope * (values - np.clip(values, known[0], known[-1]))


def _even_steps(counts: Floats, lone_spacing: float) -> tuple[Floats, float]:
    """The spacing is the shortest gap, if that is common and the others are multiples; or else the median."""
    gaps = np.diff(counts) if len(counts) > 1 else np.array([lone_spacing])
    median = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    for gap in (gaps.min(), median) if np.mean(gaps < 1.1 * gaps.min()) >= 0.25 else (median,):
        ratios = gaps / gaps[np.rint(gaps / gap) == 1].mean()
        if ratios.min() > 0.5 and np.abs(ratios - ratios.round()).max() <= _JITTER:
            return np.append(0, ratios.round().cumsum())[: len(counts)], gaps.sum() / ratios.round().sum()
    return (counts - counts[0]) / median, median
