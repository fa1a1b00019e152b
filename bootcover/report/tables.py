"""A study's tables, as they would stand in a paper."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bootcover.report.facets import titled
from bootcover.report.style import percent

if TYPE_CHECKING:
    from bootcover.studies import StudyResult


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    caption: str
    numbers: pd.DataFrame  # at full precision, rates as fractions
    text: pd.DataFrame  # rounded, under readable headings
    n_labels: int  # the first columns of `text` are labels; the rest are figures


def significant(value: float, digits: int) -> str:
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else digits
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}" if magnitude > -6 else f"{value:.{digits - 1}e}"


def _points(value: float, error: float) -> str:
    return f"{100 * value:z.1f}" + (f" ({100 * error:.2f})" if math.isfinite(error) else "")


def _amount(value: float, error: float) -> str:
    return significant(value, 3) + (f" ({significant(error, 1)})" if math.isfinite(error) else "")


def _count(value: float, error: float) -> str:
    return f"{value:,.0f}"


_MEASURES: dict[str, tuple[str, Callable[[float, float], str]]] = {
    "n_datasets": ("Data sets", _count),
    "coverage": ("Covered", _points),
    "coverage_randomised": ("Ties randomised", _points),
    "coverage_weighted": ("By size", _points),
    "below": ("Below", _points),
    "above": ("Above", _points),
    "mean_width": ("Mean width", _amount),
    "median_width": ("Median width", _amount),
    "interval_score": ("Interval score", _amount),
    "n_failed": ("Failed", _count),
    "n_not_applicable": ("Not applicable", _count),
    "n_singular": ("Singular", _count),
    "n_refits": ("Refits", _count),
    "n_singular_refits": ("Singular refits", _count),
    "n_failed_refits": ("Failed refits", _count),
    "count": ("Count", _count),
}
_KEYS = ["scenario", "target", "level"]


def _cells(rows: pd.DataFrame, measure: str) -> list[str]:
    """Each value, with its standard error where it has one."""
    form = _MEASURES[measure][1]
    errors = rows.get(f"{measure}_se", np.full(len(rows), np.nan))
    return [
        "–" if np.isnan(value) else form(value, error)
        for value, error in zip(rows[measure], errors, strict=True)
    ]


def _labels(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The label columns, less a target or a level that all rows share: the caption names those."""
    shown = [key for key in keys if key not in ("target", "level") or rows[key].nunique() > 1]
    return pd.DataFrame(
        {key.capitalize(): rows[key].map(percent if key == "level" else str) for key in shown}
    )


def _caption(title: str, rows: pd.DataFrame, measures: Sequence[str]) -> str:
    sentences = [titled(title, rows)]
    if "coverage" in measures or "coverage_randomised" in measures:
        sentences.append("Rates are percentages")
    if f"{measures[0]}_se" in rows:
        sentences.append("Monte Carlo standard errors are in parentheses")
    return ". ".join(sentences) + "."


def _grouped(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Sorted by `keys`, with each key's values in the order of the study."""
    order = np.lexsort([pd.factorize(rows[key])[0] for key in reversed(keys)])
    return rows.iloc[order].reset_index(drop=True)


def _table(name: str, title: str, rows: pd.DataFrame, keys: Sequence[str], measures: Sequence[str]) -> Table:
    rows = _grouped(rows, [key for key in keys if key in _KEYS])
    labels = _labels(rows, keys)
    text = labels.assign(**{_MEASURES[measure][0]: _cells(rows, measure) for measure in measures})
    columns = [column for measure in measures for column in (measure, f"{measure}_se") if column in rows]
    return Table(name, _caption(title, rows, measures), rows[[*keys, *columns]], text, labels.shape[1])


def _overview(rows: pd.DataFrame, measure: str, title: str) -> Table:
    """A row per scenario and a column per method."""
    keys = ["target", "level", "scenario"]
    rows = _grouped(rows, keys)
    cells = rows.assign(cell=_cells(rows, measure)).set_index([*keys, "method"])["cell"]
    order = pd.MultiIndex.from_frame(rows[keys].drop_duplicates())
    wide = cells.unstack("method").reindex(index=order, columns=rows["method"].unique()).fillna("–")
    labels = _labels(order.to_frame(index=False), keys)
    text = pd.concat([labels, wide.reset_index(drop=True)], axis=1)
    numbers = rows[[*keys, "method", measure, f"{measure}_se"]]
    return Table(f"{measure}_by_method", _caption(title, rows, [measure]), numbers, text, labels.shape[1])


def study_tables(result: "StudyResult") -> list[Table]:
    """Every table that has rows."""
    table, keys = result.table, [*_KEYS, "method"]
    fit_keys = ["scenario", "target", "method"]
    fits = table.drop(columns="level").drop_duplicates(fit_keys)
    fits = fits.assign(n_failed=fits["n_failed"] - fits["n_not_applicable"])
    counts = [
        "n_datasets",
        "n_failed",
        "n_not_applicable",
        "n_singular",
        "n_refits",
        "n_singular_refits",
        "n_failed_refits",
    ]
    rates = ["coverage", "coverage_randomised"]
    layouts = {
        "coverage": ("Coverage", table, keys, [*rates, "coverage_weighted", "below", "above"]),
        "width": ("Width and interval score", table, keys, ["mean_width", "median_width", "interval_score"]),
        "breakdown": (
            "Coverage by size and by group",
            result.breakdown,
            [*keys, "by", "group"],
            [*rates, "below", "above", "mean_width"],
        ),
        "differences": (
            "Paired differences, method minus other",
            result.differences,
            [*keys, "other"],
            [*rates, "mean_width", "interval_score"],
        ),
        "fits": ("Counts of data sets and refits", fits, fit_keys, counts),
        "failures": ("Causes of failure", result.failures, [*fit_keys, "what", "cause"], ["count"]),
    }
    tables = [_table(name, *layout) for name, layout in layouts.items() if len(layout[1])]
    if table["scenario"].nunique() <= 1:
        return tables
    return [
        _overview(table, "coverage", "Coverage by method"),
        _overview(table, "coverage_randomised", "Coverage by method, ties randomised"),
        *tables,
    ]
