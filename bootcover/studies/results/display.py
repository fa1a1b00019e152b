"""How a study's estimates and tests read as text."""

import pandas as pd

from bootcover.coverage.summary import formatted, with_error
from bootcover.studies.results.estimates import MEASURES

_ESTIMATES_LEGEND = (
    "empirical se: the sd of the errors. model se: the root mean square of the reported standard errors."
)
_TESTS_LEGEND = "rejected: the test's size where its null model is true, and otherwise its power."


def readable_estimates(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    shown = _keys(table, ["target"])
    if table["method"].nunique() > 1:
        shown["estimator"] = table["method"]
    shown["data sets"], shown["true"] = table["n_datasets"], formatted(table["true"], "{:.4g}")
    for name in MEASURES:
        error = formatted(table[f"{name}_se"], " ± {:.2g}").replace("-", "")
        shown[name.replace("_", " ")] = formatted(table[name], "{:.3g}") + error
    return shown, [_ESTIMATES_LEGEND]


def readable_tests(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    shown = _keys(table, ["test", "method"])
    shown["null"] = table["null_is_true"].astype(str).map({"True": "true", "False": "false"}).fillna("?")
    shown["alpha"] = [f"{100 * alpha:g}%" for alpha in table["alpha"]]
    shown["data sets"], shown["rejected"] = table["n_datasets"], with_error(table, "rejected")
    if table["n_failed"].any():
        shown["failed"] = table["n_failed"]
    return shown, [_TESTS_LEGEND]


def _keys(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return table[["scenario", *names] if table["scenario"].nunique() > 1 else names].copy()
