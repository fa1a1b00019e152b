"""The axis of a measure: one range for every method and scenario that can be compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.markers import CARETDOWN, CARETLEFT, CARETRIGHT, CARETUP

from bootcover.report import style
from bootcover.report.study.measures import Measure

Limits = tuple[float, float]
_LOGARITHMIC_RATIO = 8  # of the largest value to the smallest
_SIGNED_RATIO = 30  # of the largest value to the median, for a measure that may be negative
_LEAST_REACH = 0.02  # of a rate's axis, on each side of the nominal rate


@dataclass(frozen=True)
class Scale:
    measure: Measure
    low: float
    high: float
    linear_within: float = math.inf  # of zero. Beyond that it is logarithmic

    @property
    def is_linear(self) -> bool:
        return self.linear_within == math.inf

    @property
    def label(self) -> str:
        if self.is_linear:
            return self.measure.axis_label
        beyond = f" beyond ±{self.linear_within:g}" if self.linear_within else ""
        return f"{self.measure.axis_label}, log scale{beyond}"

    def apply(self, ax: Axes, along: Literal["x", "y"], ticks: int = 6) -> None:
        """Make this the panel's axis "x" or "y", with at most about so many ticks."""
        axis, set_scale = (ax.xaxis, ax.set_xscale) if along == "x" else (ax.yaxis, ax.set_yscale)
        if self.measure.is_rate:
            style.percent_axis(axis, ticks)
        elif self.is_linear:
            ax.locator_params(axis=along, nbins=ticks, steps=[1, 2, 5, 10])
        elif self.linear_within:
            set_scale("symlog", linthresh=self.linear_within)
            self._tick_powers_of_ten(axis, ticks)
        else:
            set_scale("log")
            style.log_ticks(axis, self.low, self.high, ticks)
        ax.set(**{f"{along}lim": (self.low, self.high)})
        axis.grid(color=style.FAINT)

    def _tick_powers_of_ten(self, axis: Axis, ticks: int) -> None:
        decades = np.log10(np.maximum(np.abs([self.low, self.high]) / self.linear_within, 1))
        step = math.ceil(decades.sum() / max(ticks - 2, 1))
        powers = self.linear_within * 10.0 ** np.arange(step - 1, decades.max(), step)
        values = [value for value in (*-powers[::-1], 0, *powers) if self.low <= value <= self.high]
        axis.set_ticks(values, [f"{value:,g}".replace("-", "−") for value in values])
        axis.set_ticks([], minor=True)

    def mark_beyond(
        self, ax: Axes, along: Literal["x", "y"], values: pd.Series, across: pd.Series, colour: str
    ) -> None:
        """An arrowhead at the edge for each value that is off the scale, as an infinite width is."""
        heads = (CARETLEFT, CARETRIGHT) if along == "x" else (CARETDOWN, CARETUP)
        for beyond, edge, head in zip(
            (values < self.low, values > self.high), (self.low, self.high), heads, strict=True
        ):
            if beyond.any():
                ends = np.full(beyond.sum(), edge)
                points = (ends, across[beyond]) if along == "x" else (across[beyond], ends)
                ax.plot(*points, ls="", marker=head, ms=5, color=colour, label="off the scale")


def common_label(scales: Sequence[Scale]) -> str:
    labels = {scale.label for scale in scales}
    return labels.pop() if len(labels) == 1 else f"{scales[0].measure.axis_label} (some on a log scale)"


def ticks_in(inches: float) -> int:
    """The numbers that a horizontal axis of this length has room for."""
    return int(np.clip(3 * inches, 3, 7))


def _scale_key(measure: Measure, rows: pd.DataFrame) -> object:
    """Panels with the same key share their scale. Amounts of different targets have different units."""
    if measure.is_rate:
        return rows["level"].iloc[0] if "level" in rows else None
    return rows["target"].iloc[0]


def shared_scales(
    measure: Measure,
    parts: Sequence[pd.DataFrame],
    limits: Limits | None = None,
    also: Sequence[Measure] = (),
) -> list[Scale]:
    """A scale for each panel's rows, with room for the measures in `also` too."""
    keys = [_scale_key(measure, part) for part in parts]
    scales = {
        key: _scale([measure, *also], [part for part, own in zip(parts, keys, strict=True) if own == key])
        if limits is None
        else Scale(measure, *limits)
        for key in set(keys)
    }
    return [scales[key] for key in keys]


def _scale(measures: Sequence[Measure], parts: Sequence[pd.DataFrame]) -> Scale:
    measure, rows = measures[0], pd.concat(parts)
    values = np.concatenate([rows[each.column] for each in measures])
    ends = np.concatenate([values, *(end for each in measures for end in each.limits(rows))])
    values, ends = values[np.isfinite(values)], ends[np.isfinite(ends)]
    if measure.nominal:
        nominal = np.array([measure.nominal(part) for part in parts])
        reach = _LEAST_REACH if measure.is_rate and not measure.is_signed else 0.0
        ends = np.concatenate([ends, nominal - reach, nominal + reach])
    if not ends.size:
        return Scale(measure, 0, 1)
    low, high = ends.min(), ends.max()
    if not measure.is_signed and not measure.is_rate:
        if values.min() > 0 and values.max() > _LOGARITHMIC_RATIO * values.min():
            return Scale(measure, max(low, values.min() / 2) / 1.15, high * 1.15, linear_within=0)
        low = max(low, 0)
    elif not measure.is_rate and 0 < _SIGNED_RATIO * (typical := np.median(np.abs(ends))) < max(-low, high):
        linear = 10.0 ** math.floor(math.log10(typical))
        return Scale(measure, min(1.5 * low, -linear), max(1.5 * high, linear), linear)
    if measure.column == "rejected" and not measure.is_signed:
        low, high = 0, (1 if high > 0.6 else high)
    padding = 0.05 * (high - low or abs(high) or 1)
    return Scale(measure, low - padding, high + padding)
