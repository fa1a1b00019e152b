"""The figure of intervals that were scored on one data set."""

from typing import Any

import numpy as np
import pandas as pd

from bootcover.report import style
from bootcover.report.facets import PANEL_PER_METHOD, list_facets, titled


def by_group(table: pd.DataFrame, breakdown: pd.DataFrame, heading: str = "Coverage") -> style.Plot:
    """Coverage overall and in each group of the breakdown, with its 95% limits."""
    groups = breakdown.assign(row=breakdown["by"].astype(str) + " " + breakdown["group"].astype(str))
    is_size_range = (groups["by"] == "size") & ~groups["group"].astype(str).str.startswith("estimate")
    groups = groups.iloc[np.argsort(groups["mean_size"].where(is_size_range, np.inf), kind="stable")]
    rows = pd.concat([table.assign(row="all"), groups], ignore_index=True).dropna(subset="coverage")
    figure, parts = list_facets(rows, PANEL_PER_METHOD, "row", titled(heading, rows), 3.2)
    lowest = min(rows["coverage_low"].min(), max(rows["level"].min() - 0.1, 0))
    padding = 0.04 * (1 - lowest)
    for ax, part in parts:
        ax.axvline(part["level"].iloc[0], **style.NOMINAL)
        errors = [part["coverage"] - part["coverage_low"], part["coverage_high"] - part["coverage"]]
        look: dict[str, Any] = {"fmt": "o", "color": style.BLUE, "label": "covered, with 95% limits"}
        ax.errorbar(part["coverage"], part["y"], xerr=np.nan_to_num(errors).clip(0), **look)
        style.write_beside(ax, part["n_intervals"].map("n = {:,.0f}".format), part["y"], style.INK)
        ax.set(xlim=(lowest - padding, 1 + padding), xlabel="coverage (%)")
        style.percent_axis(ax.xaxis, 6)
    style.add_legend(figure)
    return figure
