"""The figures of a study: what each is called, what it says, and which rows it draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bootcover.errors import BootcoverError, require_choice
from bootcover.report import coverage_plots, style
from bootcover.report.facets import PANEL_PER_METHOD, facets, list_facets

if TYPE_CHECKING:
    from bootcover.studies import StudyResult

_ZIP_INTERVALS = 1000  # in a panel
_ZIP_DATA_SETS = 50_000  # read at once, over all scenarios


def zipper(examples: pd.DataFrame) -> style.Plot:
    """A zip plot: intervals centred on their truths, ranked by how far from the middle each truth lies."""
    pooled = coverage_plots.has_many_scenarios(examples)
    position = examples.sort_values("dataset", kind="stable").groupby(PANEL_PER_METHOD).cumcount()
    examples = examples[position.sort_index() < _ZIP_INTERVALS]
    scale = _typical_width(examples) if pooled else 1.0
    examples = examples.assign(
        low=(examples["example_lower"] - examples["example_truth"]) / scale,
        high=(examples["example_upper"] - examples["example_truth"]) / scale,
    )
    figure, parts = facets(examples, PANEL_PER_METHOD, "Zip plot", (1.9, 2.8))
    for ax, part in parts:
        ends = examples.loc[examples["target"] == part["target"].iloc[0], ["low", "high"]].abs().to_numpy()
        finite = ends[np.isfinite(ends) & (ends > 0)]
        _draw_zip(ax, part["low"], part["high"], 1.1 * np.quantile(finite, 0.99) if finite.size else 1.0)
        ax.axhline(part["level"].iloc[0], **style.NOMINAL)
        ax.set_xlabel("(interval − truth) / width" if pooled else "interval − truth")
    style.add_legend(figure)
    return figure


def _typical_width(examples: pd.DataFrame) -> pd.Series:
    width = examples["example_upper"] - examples["example_lower"]
    cell = [examples[key] for key in ("scenario", "target", "level")]
    return width.where(np.isfinite(width) & (width > 0)).groupby(cell).transform("median").fillna(1.0)


def _draw_zip(ax: Axes, low: pd.Series, high: pd.Series, reach: float) -> None:
    missed = (low > 0) | (high < 0)
    # In half-widths, so that it passes 1 at a miss. An unbounded interval has no middle.
    distance = ((low + high).abs() / (high - low)).fillna(2.0 * missed)
    rank = (distance.rank(method="first") - 0.5) / len(low)
    low, high = low.clip(-2 * reach, 2 * reach), high.clip(-2 * reach, 2 * reach)
    for rows, colour, label in ((~missed, style.SKY, "covers"), (missed, style.RED, "misses")):
        ax.hlines(rank[rows], low[rows], high[rows], colour, linewidth=np.clip(130 / len(low), 0.35, 2))
        ax.plot([], [], color=colour, linewidth=3, label=label)
    ax.axvline(0, color=style.INK, linewidth=0.7)
    ax.set(xlim=(-reach, reach), ylim=(0, 1))
    style.percent_axis(ax.yaxis, 5)
    if style.is_leftmost(ax):
        ax.set_ylabel("rank (%)")


def fits(table: pd.DataFrame) -> style.Plot:
    """Each bar is a share, with its count beside it."""
    asked = table["n_datasets"] + table["n_failed"]
    counts = {
        "singular fits": (table["n_singular"], asked),
        "failed data sets": (table["n_failed"] - table["n_not_applicable"], asked),
        "singular refits": (table["n_singular_refits"], table["n_refits"]),
        "failed refits": (table["n_failed_refits"], table["n_refits"]),
    }
    rows = "scenario" if coverage_plots.has_many_scenarios(table) else "method"
    long = pd.concat(
        [
            table.assign(what=what, count=count, share=(count / total).fillna(0))
            for what, (count, total) in counts.items()
        ],
        ignore_index=True,
    )
    worst = long.loc[long.groupby(["what", rows], sort=False)["share"].idxmax()].drop(
        columns=["target", "level"]
    )
    figure, parts = list_facets(worst, ["what"], rows, "Singular and failed fits", 2.0)
    for ax, part in parts:
        bars = ax.barh(part["y"], part["share"], 0.7, color=style.SKY)
        ax.bar_label(
            bars, [f"{count:,.0f}" for count in part["count"]], padding=3, fontsize=style.FONT_SIZE - 1
        )
        ax.set(xlim=(0, 1.45 * max(part["share"].max(), 0.02)), xlabel="share (%)")
        style.percent_axis(ax.xaxis)
    return figure


def _measured(result: "StudyResult") -> pd.DataFrame:
    return result.table.dropna(subset="coverage")


def _sizes(result: "StudyResult") -> pd.DataFrame:
    breakdown = result.breakdown
    return breakdown[(breakdown["by"] == "size") & (breakdown["mean_size"] > 0)].dropna(subset="coverage")


def _examples(result: "StudyResult") -> pd.DataFrame:
    first = np.clip(_ZIP_DATA_SETS // len(result.scenarios), 20, _ZIP_INTERVALS)
    return result.datasets(first=first).dropna(subset=["example_lower", "example_upper", "example_truth"])


@dataclass(frozen=True)
class Kind:
    title: str
    caption: str
    rows: Callable[["StudyResult"], pd.DataFrame]
    draw: Callable[[pd.DataFrame], style.Plot]
    split: bool = True  # whether it differs by target and level


KINDS = {
    "coverage": Kind(
        "Coverage",
        "How often the truth lay in the interval, with 95% Monte Carlo limits. Whole numbers make any method "
        "cover more often; with ties randomised, an exact method lies on the dashed line. Panels may differ "
        "in scale.",
        _measured,
        coverage_plots.coverage,
    ),
    "size": Kind(
        "Coverage by cluster size",
        "Coverage in ranges of size that double, at each range's mean size, with a line per scenario. Size "
        "is trials, exposure or rows. Panels may differ in scale.",
        _sizes,
        coverage_plots.by_size,
    ),
    "tails": Kind(
        "Both tails",
        "How often the truth fell below the interval (left) and above it (right), with 95% Monte Carlo "
        "limits. An exact equal-tailed interval reaches both dashed lines; for whole numbers it stops short.",
        _measured,
        coverage_plots.tails,
    ),
    "width": Kind(
        "Width against coverage",
        "The best method is the narrowest that reaches the dashed line. With several scenarios, a width is "
        "relative to the median of the methods in its scenario. Infinite widths are not drawn.",
        _measured,
        coverage_plots.width,
    ),
    "zip": Kind(
        "Zip plot",
        f"One interval per data set, up to {_ZIP_INTERVALS:,} in a panel, less its truth and ranked by how "
        "far the truth is from the interval's middle. The zip should open at the dashed line, or above it "
        "for whole numbers. Several scenarios are pooled, each in units of its median width.",
        _examples,
        zipper,
    ),
    "fits": Kind(
        "Singular and failed fits",
        "Bars are shares and numbers are counts. A singular fit has a variance at zero, and is used like any "
        "other. A failed data set gave no interval, and is left out of that method's coverage. A method "
        "that does not apply has not failed. Each bar is "
        "for the target, and with several scenarios the method, that has the largest share.",
        lambda result: result.table,
        fits,
        split=False,
    ),
}


def plot_study(result: "StudyResult", kind: str = "coverage", **chosen: object) -> style.Plot:
    require_choice("kind of figure", kind, KINDS)
    rows = KINDS[kind].rows(result)
    for key, wanted in chosen.items():
        require_choice("option", key, ["scenario", "method", "target", "level"])
        values = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
        for value in values:
            require_choice(key, str(value), map(str, result.table[key].unique()))
        rows = rows[rows[key].isin(values)]
    if rows.empty:
        raise BootcoverError("The study has no results to draw for this choice.")
    return KINDS[kind].draw(rows)
