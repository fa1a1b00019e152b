"""The rows under a nested-loop plot, which give each scenario's value of each factor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bootcover.report import style
from bootcover.report.study.selection import value_text
from bootcover.studies.results.factors import StudyFactor

_LINE, _GAP, _STAIRCASE = 0.12, 0.05, 0.18  # inches
_MOST_STEPS = 8  # of a staircase that can be read
_SHADES = ("#DDDDDD", style.STRIPE)


class LoopKey:
    """A factor's values are written on its runs where they fit. Otherwise it is a staircase."""

    def __init__(self, factor: StudyFactor, scenarios: pd.DataFrame, inches: float) -> None:
        values, order = factor.of(scenarios), factor.values_in(scenarios)
        self.n_scenarios = len(values)
        self.starts = np.flatnonzero(values != values.shift())
        self._lengths = np.diff(self.starts, append=len(values))
        self._steps = values.map(order.index).to_numpy(float) / max(len(order) - 1, 1)
        names = [value_text(value) for value in values.iloc[self.starts]]
        shortest_run = inches * self._lengths.min() / len(values)

        title, self._rotation = factor.title, 0
        self._names = style.wrapped_to_fit(names, shortest_run - 0.02, most_lines=5)
        if self._names:
            self._body = _GAP + _LINE * max(len(name.splitlines()) for name in self._names)
        elif len(order) > _MOST_STEPS and shortest_run >= 0.09:
            self._names, self._rotation = [style.literal(name, 40) for name in names], 90
            self._body = _GAP + style.text_width(self._names, style.SMALLEST)
        else:
            title += f", from the lowest step: {'; '.join(map(value_text, order))}"
            self._body = _STAIRCASE
        self._title = style.wrapped(title, inches, style.SMALLEST, limit=2000)
        self.height = _LINE * len(self._title.splitlines()) + self._body + 1.5 * _GAP

    def draw(self, ax: Axes, top: float) -> None:
        """The y axis is in inches, downwards."""
        ax.text(0, top, self._title, va="top", size=style.SMALLEST)
        bottom = top + self.height - _GAP
        if not self._names:
            heights, edges = bottom - self._body * self._steps, np.arange(self.n_scenarios + 1)
            ax.stairs(heights, edges, baseline=None, color=style.INK, lw=0.6)
            return
        runs = list(zip(self.starts.tolist(), self._lengths.tolist(), strict=True))
        ax.broken_barh(runs, (bottom - self._body, self._body), facecolors=_SHADES)
        for (start, length), name in zip(runs, self._names, strict=True):
            middle = start + length / 2, bottom - self._body / 2
            ax.text(*middle, name, ha="center", va="center", rotation=self._rotation, size=style.SMALLEST)


def draw_keys(ax: Axes, keys: Sequence[LoopKey]) -> None:
    top = 0.0
    for key in keys:
        key.draw(ax, top)
        top += key.height
    ax.set(xlim=(0, keys[0].n_scenarios), ylim=(top, 0))
    ax.set_axis_off()
