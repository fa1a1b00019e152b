"""The nested-loop plot: every scenario along one axis, in the order of loops over the factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bootcover.report import style
from bootcover.report.facets import require_few_panels
from bootcover.report.study.curves import draw_nominal, method_look
from bootcover.report.study.grid import PAGE_HEIGHT
from bootcover.report.study.measures import Measure
from bootcover.report.study.scales import Limits, Scale, shared_scales
from bootcover.report.study.selection import Selection, value_text
from bootcover.studies.results.factors import Factor

MOST_IN_ONE_PANEL = 48  # scenarios. Beyond that, steps are too narrow for several methods to share a panel
_LOOP_INCHES = 0.36


def draw_nested_loop(
    selection: Selection,
    measures: Sequence[Measure],
    loops: Sequence[Factor],
    page_width: float,
    limits: Limits | None = None,
    title: str | None = None,
) -> style.Plot:
    """A stack of panels, for each measure and target, over a row for each of `loops`, outermost first."""
    scenarios = selection.sorted_by(loops).drop_duplicates("scenario").reset_index(drop=True)
    is_crowded = len(scenarios) > MOST_IN_ONE_PANEL
    keys = [*selection.cases, *["method"] * is_crowded]
    parts = list(selection.split(keys))
    n_panels = len(measures) * len(parts)
    require_few_panels(n_panels)

    key_height = _LOOP_INCHES * len(loops)
    panel_height = float(
        np.clip((PAGE_HEIGHT - 0.8 - key_height) / n_panels, 0.9, 1.5 if is_crowded else 2.5)
    )
    heading = selection.titled(
        title or " and ".join([measures[0].title, *(each.label for each in measures[1:])])
    )
    figure = style.blank_figure(page_width, 0.8 + key_height + n_panels * panel_height, heading)
    *axes, key = figure.subplots(n_panels + 1, height_ratios=[*[panel_height] * n_panels, key_height])
    panels = iter(axes)
    for measure in measures:
        scales = shared_scales(
            measure, [part.rows for part in parts], limits if measure is measures[0] else None
        )
        for part, scale in zip(parts, scales, strict=True):
            ax = next(panels)
            style.style_axes(ax, style.SMALL)
            _draw_steps(ax, part, scenarios["scenario"], scale, is_crowded)
            ax.set_title(style.literal(", ".join(map(part.value_of, keys[::-1]))), size=style.SMALL, pad=3)
            ax.set_ylabel(style.wrapped(scale.label, panel_height, style.SMALL))
    for ax in figure.axes:
        ax.set(xlim=(0, len(scenarios)), xticks=[])
        ax.vlines(
            _starts(loops[0].of(scenarios))[1:], 0, 1, style.GREY, lw=0.4, transform=ax.get_xaxis_transform()
        )
    _draw_loops(key, scenarios, loops, (page_width - 0.7) / len(scenarios))
    style.add_legend(figure, style.SMALL)
    return figure


def _draw_steps(ax: Axes, part: Selection, scenarios: pd.Series, scale: Scale, is_crowded: bool) -> None:
    measure, edges = scale.measure, np.arange(len(scenarios) + 1)
    draw_nominal(ax, measure, part.rows)
    lines = part.rows.groupby("method", sort=False)
    for place, (method, line) in enumerate(lines):
        rows, look = line.set_index("scenario").reindex(scenarios), method_look(part, method)
        values = rows[measure.column]
        finite = values.where(np.isfinite(values))
        middles = pd.Series(edges[:-1] + 0.2 + 0.6 * (place + 0.5) / len(lines), index=rows.index)
        if is_crowded:
            low, high = (np.where(np.isfinite(end), end, np.nan) for end in measure.limits(rows))
            band: dict[str, Any] = {"color": "#D4D4D4", "linewidth": 0, "label": "95% Monte Carlo limits"}
            ax.fill_between(edges.repeat(2)[1:-1], low.repeat(2), high.repeat(2), **band)
            ax.stairs(finite, edges, baseline=None, color=style.BLUE, linewidth=0.8, zorder=2)
        else:
            ax.stairs(finite, edges, baseline=None, color=look["color"], ls=look["linestyle"], lw=0.8)
            marks: dict[str, Any] = look | {"linestyle": "", "markersize": 3.2, "elinewidth": 0.6}
            ax.errorbar(middles, finite, measure.error_bars(rows), **marks)
        scale.mark_beyond(ax, "y", values, middles, look["color"])
    scale.apply(ax, "y")


def _starts(values: pd.Series) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(values != values.shift())


def _draw_loops(ax: Axes, scenarios: pd.DataFrame, loops: Sequence[Factor], step_inches: float) -> None:
    """A factor's values are written on its runs where they fit. Otherwise it is a staircase, with a key."""
    ax.set_ylim(len(loops), 0)
    ax.set_axis_off()
    for row, factor in enumerate(loops):
        values, order = factor.of(scenarios), factor.values_in(scenarios)
        starts = _starts(values)
        lengths = np.diff(starts, append=len(values))
        names = [value_text(value) for value in values.iloc[starts]]
        title = factor.title
        if style.text_width(names, style.SMALLEST) + 0.02 <= step_inches * lengths.min():
            shades = [("#DDDDDD", style.STRIPE)[run % 2] for run in range(len(starts))]
            ax.broken_barh(list(zip(starts, lengths, strict=True)), (row + 0.47, 0.48), facecolors=shades)
            for middle, name in zip(starts + lengths / 2, names, strict=True):
                ax.text(
                    middle, row + 0.73, style.literal(name), ha="center", va="center", size=style.SMALLEST
                )
        else:
            heights = values.map(order.index).to_numpy(float) / max(len(order) - 1, 1)
            ax.stairs(
                row + 0.95 - 0.45 * heights,
                np.arange(len(values) + 1),
                baseline=None,
                color=style.INK,
                lw=0.6,
            )
            title += f", from the lowest step: {', '.join(map(value_text, order))}"
        text = style.wrapped(title, step_inches * len(values), style.SMALLEST, limit=2000)
        backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        ax.text(0, row + 0.42, text, va="bottom", size=style.SMALLEST, bbox=backing)
