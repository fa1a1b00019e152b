"""Figures of what comes from one fitted model: its predictions, bands and replicates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bootcover.errors import BootcoverError, require_choice
from bootcover.report import style

if TYPE_CHECKING:
    from bootcover.intervals.bands import Bands
    from bootcover.intervals.prediction import Prediction
    from bootcover.resampling.replicates import Replicates

_NAMED_UNITS = 80
_MOST_PARAMETERS = 48
_TARGETS = ("existing", "new", "population", "mixed")


def plot_prediction(prediction: "Prediction", level: float = 0.95) -> style.Plot:
    table = prediction.intervals(level)
    ids = table.iloc[:, : table.columns.get_loc("target")]
    order = np.argsort(-table["estimate"].to_numpy(), kind="stable")
    table, named = table.iloc[order].reset_index(drop=True), len(table) <= _NAMED_UNITS
    labels = [", ".join(map(str, row)) or "all" for row in ids.iloc[order[:_NAMED_UNITS]].to_numpy(object)]
    quantity = prediction.targets.quantity
    figure, (ax,) = style.panels(
        [""],
        heading=f"{style.percent(level)} {'prediction' if quantity == 'total' else 'confidence'} intervals",
        size=(6.0, 0.8 + 0.15 * len(table) if named else 5.5),
        margin=0.4 + style.text_width(labels),
    )
    large = len(table) > 2000  # a PDF of so many lines is slow to open
    for target, part in table.groupby("target", sort=False):
        look = style.series(_TARGETS.index(str(target)))
        ax.hlines(
            part.index,
            part["lower"],
            part["upper"],
            look["color"],
            lw=1.5 if named else 0.6,
            rasterized=large,
        )
        ax.plot(
            part["estimate"],
            part.index,
            ls="",
            ms=4 if named else 1.5,
            label=target,
            rasterized=large,
            **look,
        )
    if prediction.observed is not None and quantity == "total":
        _mark_observed(ax, table, np.asarray(prediction.observed)[order], rasterized=large)
    if named:
        style.label_rows(ax, labels)
    else:
        ax.invert_yaxis()
    ax.set_ylabel(style.literal(", ".join(map(str, ids.columns))) + ("" if named else ", ranked by estimate"))
    ax.set_xlabel(
        style.literal(f"{'' if quantity == 'total' else 'expected '}total {prediction.model.design.response}")
    )
    ax.grid(axis="x", color=style.FAINT)
    style.add_legend(figure)
    return figure


def _mark_observed(ax: Axes, table: pd.DataFrame, observed: np.ndarray, rasterized: bool) -> None:
    inside = (table["lower"] <= observed) & (observed <= table["upper"])
    outside = ~inside & ~np.isnan(observed)
    for rows, marker, colour, label in (
        (inside, "|", style.INK, "observed"),
        (outside, "x", style.RED, "observed outside"),
    ):
        if rows.any():
            ax.plot(
                observed[rows],
                table.index[rows],
                marker,
                color=colour,
                mew=1.4,
                label=label,
                rasterized=rasterized,
            )


def plot_bands(bands: "Bands", level: float = 0.95) -> style.Plot:
    table = bands.table(level)
    figure, (ax,) = style.panels([""], size=(5.5, 3.6))
    x, share = table[bands.over], style.percent(level)
    ax.fill_between(
        x, table["lower"], table["upper"], color=style.SKY, alpha=0.3, lw=0, label=f"{share} prediction band"
    )
    ax.fill_between(
        x,
        table["mean_lower"],
        table["mean_upper"],
        color=style.BLUE,
        alpha=0.45,
        lw=0,
        label=f"{share} confidence band",
    )
    ax.plot(x, table["estimate"], color=style.INK, label="estimate")
    ax.set(xlabel=style.literal(bands.over), ylabel=style.literal(bands.model.design.response))
    ax.grid(color=style.FAINT)
    style.add_legend(figure)
    return figure


def plot_replicates(
    replicates: "Replicates",
    level: float = 0.95,
    method: str = "percentile",
    parameters: Sequence[str] | None = None,
) -> style.Plot:
    names = list(replicates.params.columns if parameters is None else parameters)
    for name in names:
        require_choice("parameter", name, replicates.params.columns)
    if not 0 < len(names) <= _MOST_PARAMETERS:
        raise BootcoverError(
            f"A figure holds 1 to {_MOST_PARAMETERS} parameters. Choose them with `parameters`."
        )
    limits = replicates.confint(level, method)
    figure, axes = style.panels(
        names,
        heading=f"{len(replicates.params):,} bootstrap replicates",
        columns=3 if len(names) < 10 else 4,
        size=(2.6, 2.0),
    )
    for ax, name in zip(axes, names, strict=True):
        values = replicates.params[name]
        ax.hist(values[np.isfinite(values)], bins=40, color=style.SKY)
        ax.axvline(replicates.model.params[name], color=style.INK, label="estimate")
        for end in limits.loc[name, ["lower", "upper"]].dropna():
            ax.axvline(end, color=style.RED, linestyle="--", label=f"{style.percent(level)} {method} limits")
        ax.locator_params(nbins=5)
        if style.is_leftmost(ax):
            ax.set_ylabel("replicates")
    style.add_legend(figure)
    return figure
