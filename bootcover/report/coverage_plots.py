"""Figures of a coverage table: one study's, or one real data set's."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from bootcover.report import style
from bootcover.report.facets import PANEL_PER_METHOD, Facets, facets, list_facets

_FAR = 0.15
_SMALL_TEXT: dict[str, Any] = {"va": "center", "fontsize": style.FONT_SIZE - 1}


def has_many_scenarios(table: pd.DataFrame) -> bool:
    return table["scenario"].nunique() > 1


def _listed(table: pd.DataFrame, heading: str) -> Facets:
    """For one scenario, methods down the side. For several, scenarios there, and a panel per method."""
    if has_many_scenarios(table):
        return list_facets(table, PANEL_PER_METHOD, "scenario", heading, 1.7)
    return list_facets(table, ["level", "target"], "method", heading, 3.6)


def _near_level(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out a method that is so far off that room for it would squeeze the others together."""
    near = rows["coverage"] >= rows["level"] - _FAR
    return rows[near] if near.any() else rows


def _on_one_scale(table: pd.DataFrame, part: pd.DataFrame) -> pd.DataFrame:
    """The rows that the axis of `part`'s panel must have room for."""
    return part if has_many_scenarios(table) else _near_level(table[table["level"] == part["level"].iloc[0]])


def _measures(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """How to draw coverage, and coverage with ties randomised where that differs."""
    looks = {"coverage": {"marker": "o", "color": style.BLUE, "label": "covered"}}
    if ((table["coverage"] - table["coverage_randomised"]).abs() > 0.002).any():
        looks["coverage_randomised"] = {
            "marker": "D",
            "color": style.RED,
            "mfc": "w",
            "label": "ties randomised",
        }
    return looks


def _coverage_range(rows: pd.DataFrame) -> tuple[float, float]:
    """The same range for every method near its level, stretched for one that is far off."""
    level = rows["level"].min()
    usual = max(level - max(0.1, 1.5 * (1 - level)), 0)
    low = np.nanmin([usual, *rows[["coverage", "coverage_low", "coverage_randomised"]].min()])
    pad = 0.04 * (1 - low)
    return low - pad, 1 + pad


def _error(rows: pd.DataFrame, measure: str) -> np.ndarray:
    """The distances to a measure's 95% limits."""
    if measure != "coverage":
        return 1.96 * rows[f"{measure}_se"].fillna(0).to_numpy()
    spans = [rows["coverage"] - rows["coverage_low"], rows["coverage_high"] - rows["coverage"]]
    return np.nan_to_num(spans).clip(0)


def _write_beside(ax: Axes, texts: pd.Series, rows: pd.Series, colour: str) -> None:
    for index, text in texts.items():
        ax.text(1.01, rows[index], text, transform=ax.get_yaxis_transform(), color=colour, **_SMALL_TEXT)


def coverage(table: pd.DataFrame) -> style.Plot:
    figure, parts = _listed(table, "Coverage")
    many, looks = has_many_scenarios(table), _measures(table)
    for ax, part in parts:
        ax.axvline(part["level"].iloc[0], **style.NOMINAL)
        low, high = _coverage_range(_on_one_scale(table, part))
        for position, (measure, look) in enumerate(looks.items()):
            y = part["y"] + 0.42 * (position - (len(looks) - 1) / 2)
            ax.errorbar(
                part[measure], y, xerr=_error(part, measure), ms=3 if many else 4.5, ls="", lw=1, **look
            )
            for row in y[part[measure] < low]:
                ax.text(low, row, " ← off the scale", color=look["color"], **_SMALL_TEXT)
            if not many:
                _write_beside(ax, (100 * part[measure].dropna()).map("{:.1f}".format), y, look["color"])
        ax.set(xlim=(low, high), xlabel="coverage (%)")
        style.percent_axis(ax.xaxis, 4 if many else 7)
    style.add_legend(figure)
    return figure


def tails(table: pd.DataFrame) -> style.Plot:
    figure, parts = _listed(table, "Misses in each tail")
    for ax, part in parts:
        tail, alike = (1 - part["level"].iloc[0]) / 2, _on_one_scale(table, part)
        reach = 1.05 * max(
            2 * tail, *((alike[side] + _error(alike, side)).max() for side in ("below", "above"))
        )
        for side, sign, colour in (("below", -1, style.SKY), ("above", 1, style.ORANGE)):
            look: dict[str, Any] = {"color": colour, "label": f"truth {side} the interval"}
            ax.barh(part["y"], sign * part[side], 0.7, xerr=_error(part, side), error_kw={"lw": 0.8}, **look)
            ax.axvline(sign * tail, **style.NOMINAL)
            form, edge = ("{:.1f} → ", "right") if sign > 0 else (" ← {:.1f}", "left")
            for share, row in part.loc[part[side] > reach, [side, "y"]].to_numpy():
                ax.text(sign * reach, row, form.format(100 * share), ha=edge, **_SMALL_TEXT)
        ax.set(xlim=(-reach, reach), xlabel="← below (%) above →")
        style.percent_axis(ax.xaxis, 6)
    style.add_legend(figure)
    return figure


def _size_on_x(ax: Axes, sizes: pd.Series) -> None:
    low, high = sizes.min() / 1.3, sizes.max() * 1.3
    ax.set(xscale="log", xlim=(low, high), xlabel="size")
    steps = (1, 2, 3, 5) if high / low < 10 else (1, 3) if high / low < 300 else (1,)
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _coverage_on_y(ax: Axes, part: pd.DataFrame) -> None:
    ax.axhline(part["level"].iloc[0], **style.NOMINAL)
    ax.set_ylim(_coverage_range(part))
    style.percent_axis(ax.yaxis, 6)
    if style.is_leftmost(ax):
        ax.set_ylabel("coverage (%)")


def by_size(sizes: pd.DataFrame) -> style.Plot:
    """`sizes` is the breakdown by size."""
    figure, parts = facets(sizes, PANEL_PER_METHOD, "Coverage by cluster size", (1.9, 2.1))
    many, looks = has_many_scenarios(sizes), _measures(sizes)
    weight: dict[str, Any] = {"alpha": 0.5, "lw": 0.7, "ms": 2} if many else {"ms": 4}
    for ax, part in parts:
        for _, line in part.groupby("scenario", sort=False):
            for measure, look in looks.items():
                error = None if many else _error(line, measure)
                ax.errorbar(line["mean_size"], line[measure], error, **look, **weight)
        _coverage_on_y(ax, part)
        _size_on_x(ax, sizes.loc[sizes["target"] == part["target"].iloc[0], "mean_size"])
    style.add_legend(figure)
    return figure


def width(table: pd.DataFrame) -> style.Plot:
    if has_many_scenarios(table):
        return _relative_width(table)
    figure, parts = facets(table, ["level", "target"], "Width against coverage", (3.6, 3.2))
    methods = list(table["method"].unique())
    for ax, part in parts:
        near = _near_level(part)
        for method, row in near.groupby("method", sort=False):
            errors = _error(row, "coverage"), _error(row, "mean_width")
            look = {"label": style.literal(method), **style.series(methods.index(method))}
            ax.errorbar(row["mean_width"], row["coverage"], *errors, ls="", lw=1, **look)
        far = [
            f"↓ {style.literal(row.method)}: {row.coverage:.1%} at width {row.mean_width:.3g}"
            for row in part.drop(near.index).itertuples()
        ]
        ax.text(0.02, 0.02, "\n".join(far), transform=ax.transAxes, va="bottom", fontsize=style.FONT_SIZE - 1)
        _coverage_on_y(ax, near)
        ax.set_xlabel("mean width")
    style.add_legend(figure)
    return figure


def _relative_width(table: pd.DataFrame) -> style.Plot:
    """Scenarios differ in scale, so each width is divided by the methods' median in its scenario."""
    typical = table.groupby(["scenario", "target", "level"])["mean_width"].transform("median")
    table = table.assign(ratio=(table["mean_width"] / typical).replace(np.inf, np.nan))
    figure, parts = facets(table, PANEL_PER_METHOD, "Width against coverage", (1.9, 2.3))
    for ax, part in parts:
        ax.axvline(1, color=style.GREY, linewidth=0.6)
        ax.plot(part["ratio"], part["coverage"], "o", color=style.BLUE, alpha=0.55, ms=4, label="a scenario")
        _coverage_on_y(ax, part)
        ax.set(xlim=(0, 1.08 * np.nanmax([part["ratio"].max(), 1.8])), xlabel="relative width")
    style.add_legend(figure)
    return figure


def by_group(table: pd.DataFrame, breakdown: pd.DataFrame) -> style.Plot:
    """Coverage overall and in each group of the breakdown, with its 95% limits."""
    named = breakdown.assign(row=breakdown["by"].astype(str) + " " + breakdown["group"].astype(str))
    is_range = (named["by"] == "size") & ~named["group"].astype(str).str.startswith("estimate")
    named = named.iloc[np.argsort(named["mean_size"].where(is_range, np.inf), kind="stable")]
    rows = pd.concat([table.assign(row="all"), named], ignore_index=True).dropna(subset="coverage")
    figure, parts = list_facets(rows, PANEL_PER_METHOD, "row", "Coverage", 3.2)
    for ax, part in parts:
        ax.axvline(part["level"].iloc[0], **style.NOMINAL)
        look: dict[str, Any] = {"fmt": "o", "color": style.BLUE, "label": "covered, with 95% limits"}
        ax.errorbar(part["coverage"], part["y"], xerr=_error(part, "coverage"), **look)
        _write_beside(ax, part["n_intervals"].map("n = {:,.0f}".format), part["y"], style.INK)
        ax.set(xlim=_coverage_range(rows), xlabel="coverage (%)")
        style.percent_axis(ax.xaxis, 6)
    style.add_legend(figure)
    return figure
