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
from bootcover.report.study.loop_key import LoopKey, draw_keys
from bootcover.report.study.measures import Measure
from bootcover.report.study.scales import Limits, Scale, shared_scales
from bootcover.report.study.selection import Selection
from bootcover.studies.results.factors import StudyFactor

MOST_IN_ONE_PANEL = 48  # scenarios. Beyond that, steps are too narrow for several methods to share a panel
_MARGIN = 0.7  # inches for the y axis


def draw_nested_loop(
    selection: Selection,
    measures: Sequence[Measure],
    loops: Sequence[StudyFactor],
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

    key_rows = [LoopKey(factor, scenarios, page_width - _MARGIN) for factor in loops]
    key_height = sum(row.height for row in key_rows)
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
            if len(loops) > 1:
                ax.vlines(
                    key_rows[0].starts[1:], 0, 1, style.GREY, lw=0.4, transform=ax.get_xaxis_transform()
                )
            ax.set(xlim=(0, len(scenarios)), xticks=[])
    draw_keys(key, key_rows)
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
