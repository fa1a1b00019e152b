"""Figures of parameters' intervals, of their replicates, and of tests between models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bootcover.errors import BootcoverError
from bootcover.inference.comparison import Comparison
from bootcover.inference.replicates import Replicates
from bootcover.report import style
from bootcover.report.text import percent

_MOST_PARAMETERS = 48


def _require_few(names: Sequence[str]) -> None:
    if not 0 < len(names) <= _MOST_PARAMETERS:
        raise BootcoverError(
            f"A figure holds 1 to {_MOST_PARAMETERS} parameters. Choose them with `parameters`."
        )


def plot_limits(table: pd.DataFrame) -> style.Plot:
    """A panel for each row of a `confint` table, since their units differ. An arrow is an infinite limit."""
    if table.index.name != "parameter" or not {"estimate", "lower", "upper"} <= set(table):
        raise BootcoverError("There is no plot for a DataFrame, unless it is a table from `confint`.")
    _require_few(list(table.index))
    level = f"{percent(table.attrs['level'])} " if "level" in table.attrs else ""
    figure, axes = style.panels(list(table.index), heading=f"{level}confidence intervals", size=(2.6, 0.8))
    for ax, values in zip(axes, table[["lower", "estimate", "upper"]].to_numpy(), strict=True):
        finite = values[np.isfinite(values)]
        if len(finite):
            reach = np.ptp(finite) or 1.0
            ends = np.clip(values[::2], finite.min() - reach, finite.max() + reach)
            ax.plot(ends, [0, 0], color=style.BLUE, linewidth=2, label="interval")
            for end, limit, marker in zip(ends, values[::2], "<>", strict=True):
                ax.plot(end, 0, marker if np.isinf(limit) else "|", color=style.BLUE)
            ax.plot(values[1], 0, "o", color=style.INK, label="estimate")
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        ax.locator_params(axis="x", nbins=4)
    style.add_legend(figure)
    return figure


def plot_replicates(
    replicates: Replicates,
    level: float = 0.95,
    method: str = "auto",
    parameters: Sequence[str] | None = None,
) -> style.Plot:
    names = list(replicates.params.columns if parameters is None else parameters)
    _require_few(names)
    limits = replicates.confint(level, method, parameters=names).iloc[: len(names)]
    draws = replicates.values(names)
    figure, axes = style.panels(
        names,
        heading=f"{len(replicates.params):,} bootstrap replicates",
        columns=3 if len(names) < 10 else 4,
        size=(2.6, 2.0),
    )
    for ax, name in zip(axes, names, strict=True):
        values = draws[name]
        ax.hist(values[np.isfinite(values)], bins=40, color=style.SKY)
        ax.axvline(limits.loc[name, "estimate"], color=style.INK, label="estimate")
        for end in filter(np.isfinite, limits.loc[name, ["lower", "upper"]]):
            ax.axvline(end, color=style.RED, linestyle="--", label=f"{percent(level)} {method} limits")
        ax.locator_params(nbins=5)
        if style.is_leftmost(ax):
            ax.set_ylabel("replicates")
    style.add_legend(figure)
    return figure


def plot_comparison(comparison: Comparison) -> style.Plot:
    """Each test's p-value against its statistic, by the bootstrap and by chi-square; and the AICs."""
    table, draws = comparison.table, comparison.null_statistics
    titles = [f"model {row} against {row - 1}: p = {table['p_bootstrap'][row]:.3g}" for row in draws]
    figure, (first, *axes) = style.panels(["AIC above the lowest", *titles])
    first.plot(table["aic"] - table["aic"].min(), table.index, "o", color=style.BLUE)
    style.label_rows(first, [f"model {row}" for row in table.index])
    for ax, row in zip(axes, draws, strict=True):
        values, observed = np.sort(draws[row].dropna()), table["statistic"][row]
        shares = np.arange(len(values), 0, -1) / len(values)
        grid = np.linspace(0, max(values[-1], 1.0), 200)
        ax.step(values, shares, color=style.BLUE, label="bootstrap")
        ax.plot(grid, chdtrc(table["df"][row], grid), "--", color=style.ORANGE, label="chi-square")
        ax.axvline(observed, color=style.INK, label="observed")
        ax.set(yscale="log", ylim=(shares[-1] / 2, 1.2), xlabel="likelihood-ratio statistic")
        ax.set_ylabel("chance of as large a value")
    style.add_legend(figure)
    return figure
