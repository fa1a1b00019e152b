"""The zip plot: intervals centred on their truths, and ranked by how far from the middle each truth lies."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bootcover.report import style
from bootcover.report.facets import PANEL_PER_METHOD, facets
from bootcover.report.study.selection import Selection
from bootcover.studies import StudyResult

MOST_INTERVALS = 1000  # in a panel
MOST_SCENARIOS = 4  # that get panels of their own
_MOST_DATA_SETS = 50_000  # read at once, over all scenarios


def examples(result: StudyResult, n_scenarios: int) -> pd.DataFrame:
    """One interval of each of the first data sets: as many as a figure of so many scenarios can show."""
    wanted = MOST_INTERVALS if n_scenarios <= MOST_SCENARIOS else -(-MOST_INTERVALS // n_scenarios)
    first = min(wanted, max(_MOST_DATA_SETS // len(result.factors), 20))
    return result.datasets(first=first).dropna(subset=["example_lower", "example_upper", "example_truth"])


def zip_plot(selection: Selection, page_width: float) -> style.Plot:
    rows, n_scenarios = selection.rows, selection.n_scenarios
    pooled = n_scenarios > MOST_SCENARIOS
    keys = PANEL_PER_METHOD if pooled else ["scenario", *PANEL_PER_METHOD]
    position = rows.sort_values("dataset", kind="stable").groupby(keys).cumcount()
    rows = rows[position.loc[rows.index] < MOST_INTERVALS]
    scale = _typical_width(rows) if pooled else 1.0
    rows = rows.assign(
        low=(rows["example_lower"] - rows["example_truth"]) / scale,
        high=(rows["example_upper"] - rows["example_truth"]) / scale,
    )
    heading = selection.titled(f"Zip plot of {n_scenarios:,} scenarios pooled" if pooled else "Zip plot")
    figure, parts = facets(rows, keys, heading, (2.2, 2.0), page_width=page_width)
    for ax, part in parts:
        ends = rows.loc[rows["target"] == part["target"].iloc[0], ["low", "high"]].abs().to_numpy()
        finite = ends[np.isfinite(ends) & (ends > 0)]
        _draw(ax, part["low"], part["high"], 1.25 * np.quantile(finite, 0.95) if finite.size else 1.0)
        ax.axhline(part["level"].iloc[0], **style.NOMINAL)
        ax.set_xlabel("(interval − truth)\n/ median width" if pooled else "interval − truth")
    style.add_legend(figure, style.SMALL)
    return figure


def _typical_width(rows: pd.DataFrame) -> pd.Series:
    width = rows["example_upper"] - rows["example_lower"]
    cell = [rows[key] for key in ("scenario", "target", "level")]
    return width.where(np.isfinite(width) & (width > 0)).groupby(cell).transform("median").fillna(1.0)


def _draw(ax: Axes, low: pd.Series, high: pd.Series, reach: float) -> None:
    missed = (low > 0) | (high < 0)
    # In half-widths, so that it passes 1 at a miss. An unbounded interval has no middle.
    distance = ((low + high).abs() / (high - low)).fillna(2.0 * missed)
    rank = (distance.rank(method="first") - 0.5) / len(low)
    low, high = low.clip(-2 * reach, 2 * reach), high.clip(-2 * reach, 2 * reach)
    for rows, colour, label in ((~missed, style.SKY, "covers"), (missed, style.DARK_RED, "misses")):
        ax.hlines(rank[rows], low[rows], high[rows], colour, linewidth=np.clip(90 / len(low), 0.3, 2))
        ax.plot([], [], color=colour, linewidth=3, label=label)
    ax.axvline(0, color=style.INK, linewidth=0.7)
    ax.set(xlim=(-reach, reach), ylim=(0, 1))
    style.percent_axis(ax.yaxis, 5)
    ax.tick_params(labelleft=style.is_leftmost(ax))
    ax.set_ylabel("rank (%)" if style.is_leftmost(ax) else "")
