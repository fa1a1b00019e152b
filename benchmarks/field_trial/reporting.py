"""The field trial's figures as Markdown tables."""

import numpy as np
import pandas as pd
from league_table.page import titled

from field_trial.cases import CASES, SETS
from field_trial.measuring import AHEAD, CONFORMAL

_FIGURES = [
    "totals",
    "at 95",
    "at 80",
    "largest",
    "score",
    "ahead at 95",
    "ahead at 80",
    "new",
    "unscored",
    "seconds",
]
_GRAND = ["grand totals", "grand at 95", "grand at 80"]


def _number(value: float, digits: int = 1) -> str:
    return "-" if pd.isna(value) else f"{value:,.{digits}f}"


def _summary(rows: pd.DataFrame) -> dict[str, str]:
    """Of one method. Every data set counts the same, except that grand totals are pooled."""
    panels, others = rows[rows["is panel"]], rows[~rows["is panel"]]
    count = panels["grand totals"].sum() or np.nan
    grand = {
        level: (panels[f"grand at {level}"] * panels["grand totals"]).sum() / count for level in (95, 80)
    }
    return {
        "panels": str(panels["at 95"].count()),
        "forecasts: mean distance from 95": _number((panels["at 95"] - 95).abs().mean()),
        "forecasts: mean distance from 80, at 80%": _number((panels["at 80"] - 80).abs().mean()),
        "forecasts: the worst panel": _number(panels["at 95"].min()),
        "forecasts: the largest quarter": _number(panels["largest"].mean()),
        "forecasts: grand totals": _number(grand[95]),
        "forecasts: grand totals, at 80%": _number(grand[80]),
        "forecasts: score / conformal's": _number(np.exp(np.log(panels["score"]).mean()), 2),
        f"{AHEAD} periods ahead: panels": str(panels["ahead at 95"].count()),
        f"{AHEAD} periods ahead: mean coverage": _number(panels["ahead at 95"].mean()),
        f"{AHEAD} periods ahead: the same at 80%": _number(panels["ahead at 80"].mean()),
        f"{AHEAD} periods ahead: the worst panel": _number(panels["ahead at 95"].min()),
        "data sets without periods": str(others["at 95"].count()),
        "rows: mean distance from 95": _number((others["at 95"] - 95).abs().mean()),
        "new clusters: mean coverage": _number(rows["new"].mean()),
        "data sets that failed": str(rows["error"].count()),
        "totals not scored": _number(rows["unscored"].sum(), 0),
        "CPU seconds": _number(rows["seconds"].sum(), 0),
    }


def _summaries(results: pd.DataFrame) -> pd.DataFrame:
    columns = {method: _summary(rows) for method, rows in results.groupby("method", sort=False)}
    return pd.DataFrame(columns).reset_index(names="at 95%")


def _each_data_set(results: pd.DataFrame, figures: dict[str, str]) -> pd.DataFrame:
    """Each cell has the methods' figures side by side."""
    lines = []
    for name, rows in results.groupby("case", sort=False):
        line = {"data set": name, "family": CASES[name].family, "totals": _number(rows["totals"].max(), 0)}
        for figure, heading in figures.items():
            shown = rows if figure in ("at 95", "at 80", "largest") else rows[rows["method"] != CONFORMAL]
            line[heading] = " / ".join(
                _number(value, 2 if figure == "score" else 0) for value in shown[figure]
            )
        lines.append(line)
    return pd.DataFrame(lines)


def field_tables(results: pd.DataFrame) -> tuple[str, str]:
    """The summaries alone, and the whole page. `results` has a row for each data set and method."""
    results = results.reindex(columns=["case", "method", "error", *_FIGURES, *_GRAND])
    results["is panel"] = [CASES[name].time is not None for name in results["case"]]
    results = results[results["is panel"] | (results["method"] != CONFORMAL)]
    both = {"at 95": "at 95%", "at 80": "at 80%"}
    forecasts = both | {"largest": "largest", "grand at 95": "grand totals", "score": "score"}
    forecasts["ahead at 95"] = f"{AHEAD} ahead"
    summaries, details = {"All data sets": _summaries(results)}, {}
    for name, cases in SETS.items():
        rows = results[results["case"].isin([case.name for case in cases])]
        if 0 < len(rows) < len(results):
            summaries[f"The {name} set"] = _summaries(rows)
        for kind, part, figures in (
            ("Forecasts", rows[rows["is panel"]], forecasts),
            ("Held-out rows", rows[~rows["is panel"]], both),
        ):
            if len(part):
                title = f"{kind}, {name} set: {' / '.join(part['method'].unique())}"
                details[title] = _each_data_set(part, figures | {"new": "new clusters"})
    if len(failed := results[results["error"].notna()]):
        details["Failures"] = failed[["case", "method", "error"]]
    cases = [CASES[name] for name in results["case"].unique()]
    details["Sources and models"] = pd.DataFrame(
        {
            "data set": case.name,
            "source": case.source,
            "formula": f"`{case.formula}`",
            "time": case.time or "-",
        }
        for case in cases
    )
    return titled(summaries), titled(summaries | details)
