"""Figures of a coverage table: one study's, or one real data set's."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bootcover.report import style
from bootcover.report.facets import Facets, facets, list_facets

_Z = 1.96


def has_many_scenarios(table: pd.DataFrame) -> bool:
    return table["scenario"].nunique() > 1


def _listed(table: pd.DataFrame, heading: str) -> Facets:
    """Methods down the side for one scenario; scenarios down the side, and a panel per method, for several."""
    if has_many_scenarios(table):
        return list_facets(table, ["level", "target", "method"], "scenario", heading, 1.7)
    return list_facets(table, ["level", "target"], "method", heading, 3.6)


def _coverage_range(part: pd.DataFrame, *lows: pd.Series) -> tuple[float, float]:
    """The same range for every method near its level, stretched for one that is far off."""
    level = part["level"].iloc[0]
    reach = max(0.1, 1.5 * (1 - level))
    low = np.nanmin([max(level - reach, 0), *(values.min() for values in lows)])
    pad = 0.04 * (1 - low)
    return low - pad, 1 + pad


def _errors(part: pd.DataFrame) -> np.ndarray:
    spans = [part["coverage"] - part["coverage_low"], part["coverage_high"] - part["coverage"]]
    return np.nan_to_num(spans).clip(0)


def coverage(table: pd.DataFrame) -> style.Plot:
    figure, parts = _listed(table, "Coverage")
    many = has_many_scenarios(table)
    discrete = ((table["coverage"] - table["coverage_randomised"]).abs() > 0.002).any()
    shift, dot = (0.19 if discrete else 0.0), {"markersize": 3 if many else 5, "elinewidth": 1}
    for ax, part in parts:
        ax.axvline(part["level"].iloc[0], **style.NOMINAL)
        ax.errorbar(
            part["coverage"], part["y"] - shift, xerr=_errors(part),
            fmt="o", color=style.BLUE, label="covered", **dot,
        )  # fmt: skip
        if discrete:
            ax.errorbar(
                part["coverage_randomised"], part["y"] + shift, xerr=_Z * part["coverage_randomised_se"].fillna(0),
                fmt="D", color=style.RED, markerfacecolor="white", label="ties randomised", **dot,
            )  # fmt: skip
        alike = part if many else table[table["level"] == part["level"].iloc[0]]
        ax.set_xlim(
            _coverage_range(part, alike["coverage"], alike["coverage_low"], alike["coverage_randomised"])
        )
        ax.set_xlabel("coverage (%)")
        style.percent_axis(ax.xaxis, 4 if many else 7)
        if not many:
            _write_beside(ax, part["coverage"], part["y"] - shift, style.BLUE)
            if discrete:
                _write_beside(ax, part["coverage_randomised"], part["y"] + shift, style.RED)
    style.add_legend(figure)
    return figure


def _write_beside(ax: Axes, values: pd.Series, rows: pd.Series, colour: str) -> None:
    for value, row in zip(values, rows, strict=True):
        if not np.isnan(value):
            ax.text(
                1.01, row, f"{100 * value:.1f}",
                transform=ax.get_yaxis_transform(), va="center", color=colour, fontsize=style.FONT_SIZE - 1,
            )  # fmt: skip


def tails(table: pd.DataFrame) -> style.Plot:
    figure, parts = _listed(table, "Misses in each tail")
    for ax, part in parts:
        tail = (1 - part["level"].iloc[0]) / 2
        for side, sign, colour in (("below", -1, style.SKY), ("above", 1, style.ORANGE)):
            ax.barh(
                part["y"], sign * part[side], 0.7, xerr=_Z * part[f"{side}_se"].fillna(0),
                color=colour, error_kw={"linewidth": 0.8}, label=f"truth {side} the interval",
            )  # fmt: skip
            ax.axvline(sign * tail, **style.NOMINAL)
        alike = part if has_many_scenarios(table) else table[table["level"] == part["level"].iloc[0]]
        ends = [(alike[side] + _Z * alike[f"{side}_se"].fillna(0)).max() for side in ("below", "above")]
        reach = 1.05 * np.nanmax([3 * tail, *ends])
        ax.set(xlim=(-reach, reach), xlabel="← below (%) above →")
        style.percent_axis(ax.xaxis, 6)
    style.add_legend(figure)
    return figure


def _log_x(ax: Axes, values: pd.Series) -> None:
    low, high = values.min(), values.max()
    ax.set_xscale("log")
    ax.set_xlim(low / 1.25, high * 1.25)
    if high / low < 3:
        ax.locator_params(axis="x", subs=(1, 1.5, 2, 3, 5, 7))
    elif high / low < 100:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _coverage_on_y(ax: Axes, part: pd.DataFrame) -> None:
    ax.axhline(part["level"].iloc[0], **style.NOMINAL)
    ax.set_ylim(_coverage_range(part, part["coverage"], part["coverage_low"]))
    style.percent_axis(ax.yaxis)
    if style.is_leftmost(ax):
        ax.set_ylabel("coverage (%)")


def by_size(sizes: pd.DataFrame) -> style.Plot:
    """`sizes` is the breakdown by size."""
    figure, parts = facets(sizes, ["level", "target", "method"], "Coverage by cluster size", (1.9, 2.1))
    many = has_many_scenarios(sizes)
    for ax, part in parts:
        for _, line in part.groupby("scenario", sort=False):
            if many:
                ax.plot(
                    line["mean_size"], line["coverage"], ".-", color=style.BLUE, alpha=0.45, linewidth=0.8
                )
            else:
                ax.errorbar(
                    line["mean_size"], line["coverage"], _errors(line), fmt="o-", color=style.BLUE, ms=4
                )
        _coverage_on_y(ax, part)
        _log_x(ax, sizes.loc[sizes["target"] == part["target"].iloc[0], "mean_size"])
        ax.set_xlabel("size")
    style.add_legend(figure)
    return figure


def width(table: pd.DataFrame) -> style.Plot:
    if has_many_scenarios(table):
        return _relative_width(table)
    figure, parts = facets(table, ["level", "target"], "Width against coverage", (3.6, 3.2))
    methods = list(table["method"].unique())
    for ax, part in parts:
        for method, row in part.groupby("method", sort=False):
            ax.errorbar(
                row["mean_width"], row["coverage"], _errors(row), _Z * row["mean_width_se"].fillna(0),
                linestyle="", elinewidth=1, label=style.literal(method), **style.series(methods.index(method)),
            )  # fmt: skip
        _coverage_on_y(ax, part)
        ax.set_xlabel("mean width")
    style.add_legend(figure, 7)
    return figure


def _relative_width(table: pd.DataFrame) -> style.Plot:
    """Scenarios differ in scale, so each width is divided by the methods' median in its scenario."""
    typical = table.groupby(["scenario", "target", "level"])["mean_width"].transform("median")
    table = table.assign(ratio=table["mean_width"] / typical)
    figure, parts = facets(table, ["level", "target", "method"], "Width against coverage", (1.9, 2.3))
    finite = table["ratio"][np.isfinite(table["ratio"])]
    for ax, part in parts:
        ax.axvline(1, color=style.GREY, linewidth=0.6)
        ax.plot(part["ratio"], part["coverage"], "o", color=style.BLUE, alpha=0.55, ms=4, label="a scenario")
        _coverage_on_y(ax, part)
        ax.set(xlim=(0, 1.08 * np.nanmax([finite.max(), 1.2])), xlabel="relative width")
    style.add_legend(figure)
    return figure


def by_group(table: pd.DataFrame, breakdown: pd.DataFrame) -> style.Plot:
    """Coverage overall and in each group of the breakdown, with its 95% limits."""
    named = breakdown.assign(row=breakdown["by"].astype(str) + " " + breakdown["group"].astype(str))
    named = named.iloc[
        np.lexsort((named["mean_size"].where(named["by"] == "size", 0), named["by"] != "size"))
    ]
    rows = pd.concat([table.assign(row="all"), named]).dropna(subset="coverage")
    figure, parts = list_facets(rows, ["level", "target", "method"], "row", "Coverage", 3.2)
    for ax, part in parts:
        ax.axvline(part["level"].iloc[0], **style.NOMINAL)
        ax.errorbar(
            part["coverage"], part["y"], xerr=_errors(part),
            fmt="o", color=style.BLUE, label="covered, with 95% limits",
        )  # fmt: skip
        for count, row in zip(part["n_intervals"], part["y"], strict=True):
            ax.text(
                1.01, row, f"n = {count:,.0f}", transform=ax.get_yaxis_transform(), va="center", fontsize=8
            )
        ax.set(xlim=_coverage_range(part, rows["coverage_low"], rows["coverage"]), xlabel="coverage (%)")
        style.percent_axis(ax.xaxis, 6)
    style.add_legend(figure)
    return figure
