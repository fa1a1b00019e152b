"""`Coverage`: the tables of a coverage summary, and how they read as text and in a notebook."""

import html
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from bootcover.errors import require_choice

CELL_KEYS = ("method", "target", "quantity", "level", "by", "group")
Block: TypeAlias = pd.DataFrame | list[str]  # of what is printed: a table, or some sentences


@dataclass(frozen=True, eq=False, repr=False)
class Coverage:
    """How often intervals held. Every rate is a fraction.

    `table` has a row per method, target and level, and `breakdown` the same by size range and by column.
    `intervals` holds the scored rows themselves, except in a study.
    """

    table: pd.DataFrame
    breakdown: pd.DataFrame
    intervals: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    def by(self, name: str) -> pd.DataFrame:
        """The breakdown by "size", by "fit" (singular or not), or by a column that was asked for."""
        require_choice("breakdown", name, self.breakdown["by"].unique())
        return self.breakdown[self.breakdown["by"] == name].reset_index(drop=True)

    def readable(self) -> tuple[pd.DataFrame, list[str]]:
        """The main columns as text, and the sentences that explain them."""
        shown = _readable(self.table)
        return shown, [text for column, text in _LEGEND.items() if column in shown]

    def _blocks(self) -> list[Block]:
        shown, legend = self.readable()
        return [shown, legend + self.notes]

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


def as_text(blocks: Iterable[Block]) -> str:
    texts = [
        "\n".join(map(_wrapped, block)) if isinstance(block, list) else block.to_string(index=False)
        for block in blocks
    ]
    return "\n\n".join(filter(None, texts))


def _wrapped(sentence: str) -> str:
    """What follows a line break is code, which is left whole so that it can be pasted."""
    text, line_break, code = sentence.partition("\n")
    return textwrap.fill(text, 110) + line_break + code


def as_html(blocks: Iterable[Block]) -> str:
    return "".join(
        "".join(f"<p>{html.escape(line)}</p>" for line in block)
        if isinstance(block, list)
        else block.to_html(index=False, border=0)
        for block in blocks
    )


def split_cells(cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An accumulator's table, keyed by CELL_KEYS, as a Coverage's `table` and `breakdown`."""
    summary = cells.groupby(["method", "target", "quantity", "level"], sort=False).ngroup()
    within = np.where(cells["by"] == "size", cells["mean_size"], 0)
    cells = cells.iloc[np.lexsort((within, pd.factorize(cells["by"])[0], summary))]
    overall = cells["by"] == ""
    table = cells[overall].drop(columns=["by", "group"])
    return table.reset_index(drop=True), cells[~overall].reset_index(drop=True)


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """The main columns as text, leaving out those that would say nothing."""
    simulated = (table["n_datasets"] != 1).any()
    shown = pd.DataFrame(index=table.index)
    if "scenario" in table and table["scenario"].nunique() > 1:
        shown["scenario"] = table["scenario"]
    for key in ("model", "ahead", "target", "method"):
        if key in table and (table[key] != "").any():
            shown[key] = table[key]
    if (table["quantity"] == "mean").any():
        shown["quantity"] = table["quantity"]
    shown["level"] = [f"{100 * level:g}%" for level in table["level"]]
    if simulated:
        shown["data sets"] = table["n_datasets"]
    if (table["quantity"] != "parameter").any():
        shown["clusters" if simulated else "intervals"] = formatted(table["n_clusters"], "{:.7g}")
    shown["covered"] = with_error(table, "coverage")
    if not simulated:
        shown["95% limits"] = with_error(table, "coverage_low") + " to " + with_error(table, "coverage_high")
    if table["coverage_randomised"].notna().any():
        shown["ties randomised"] = with_error(table, "coverage_randomised")
    if ((table["coverage_weighted"] - table["coverage"]).abs() > 1e-9).any():
        shown["weighted"] = formatted(table["coverage_weighted"], "{:.1%}")
    shown["below"], shown["above"] = formatted(table["below"], "{:.1%}"), formatted(table["above"], "{:.1%}")
    for name, column in (("width", "mean_width"), ("median", "median_width"), ("score", "interval_score")):
        shown[name] = formatted(table[column], "{:,.0f}" if table[column].min() >= 1000 else "{:.4g}")
    if "excludes_zero" in table:
        shown["excludes 0"] = formatted(table["excludes_zero"], "{:.1%}")
    if "n_failed" in table and table["n_failed"].any():
        shown["failed"] = table["n_failed"]
    return shown


def formatted(values: pd.Series, form: str) -> pd.Series:
    return values.map(lambda value: "-" if np.isnan(value) else form.format(value)).astype(str)


def with_error(table: pd.DataFrame, name: str) -> pd.Series:
    """A rate as a percentage, with its Monte Carlo error."""
    text = formatted(table[name], "{:.1%}")
    if f"{name}_se" not in table:
        return text
    error = 100 * table[f"{name}_se"]
    return text.where(error.isna(), text + formatted(error, " ± {:.2f}"))


_LEGEND = {
    "covered": "covered: how often the truth lay in the interval, with all intervals weighted equally.",
    "data sets": "±: the Monte Carlo standard error, from the spread between data sets.",
    "95% limits": "95% limits: Wilson's for the coverage. They assume that clusters are independent.",
    "ties randomised": "ties randomised: without the excess that counts give. Compare it with the level.",
    "weighted": "weighted: covered, with intervals weighted by size.",
    "below": "below, above: how often the truth fell on that side of the interval.",
    "width": "width, median: mean and median width. score: width plus a penalty for misses; lower is better.",
    "excludes 0": "excludes 0: how often a parameter's interval did, which is the power of its test.",
    "failed": "failed: data sets that gave no interval. They are left out of the other columns.",
}
