"""The folds' intervals as coverage tables, model by model."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from bootcover.coverage import Coverage, score
from bootcover.coverage.breakdown import size_ranges
from bootcover.diagnostics.naming import with_ids

_COLUMNS = ["fold", "method", "target", "level", "size", "estimate", "lower", "upper", "observed", "singular"]
_RANDOMISED = ["below_randomised", "above_randomised"]
_BY_ESTIMATE = "quarter of estimates"


def with_scores(found: pd.DataFrame) -> pd.DataFrame:
    """Each interval with whether it covered, and its interval score."""
    lower, upper, observed = found["lower"], found["upper"], found["observed"]
    distance = (observed - observed.clip(lower, upper)).abs()
    return found.assign(
        covered=distance == 0,
        covered_randomised=1 - found["below_randomised"] - found["above_randomised"],
        width=upper - lower,
        score=upper - lower + 2 / (1 - found["level"]) * distance,
    )


def estimate_quarters(found: pd.DataFrame) -> pd.Series:
    """Quartile groups of each total's mean estimate, which are the same for every model and method."""
    estimate = found.groupby("row")["estimate"].mean()
    quarter = np.searchsorted(estimate.quantile([0.25, 0.5, 0.75]), estimate)
    ends = estimate.groupby(quarter).agg(["min", "max"])
    for digits in range(3, 18):
        names = [f"estimate {_short(low, digits)} to {_short(high, digits)}" for low, high in ends.to_numpy()]
        if len(set(names)) == len(names):
            break
    labels = pd.Categorical.from_codes(np.searchsorted(ends.index, quarter), pd.Index(names), ordered=True)
    return pd.Series(labels, estimate.index).loc[found["row"]].set_axis(found.index)


def _short(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _stacked(tables: dict[Hashable, pd.DataFrame], named: bool) -> pd.DataFrame:
    return pd.concat(tables, names=["model"]).reset_index("model", drop=not named).reset_index(drop=True)


def tabulate(
    found: pd.DataFrame, data: pd.DataFrame, ids: list[str], groups: list[str], *, sized: bool, named: bool
) -> Coverage:
    """`sized` says that the rows have exposures or trials; `named`, that the tables name each row's model."""
    if by_estimate := not sized or len(size_ranges(found["size"].to_numpy())[1]) == 1:
        found = found.assign(**{_BY_ESTIMATE: estimate_quarters(found)})
    extra = [_BY_ESTIMATE] * by_estimate
    parts = {}
    for model, part in found.groupby("model", sort=False):
        table = with_ids(data[groups].iloc[part["row"]], part[[*_COLUMNS, *_RANDOMISED, *extra]])
        coverage = score(table, "observed", breakdown=[*extra, *table.columns[: len(groups)]])
        if by_estimate:
            kept = coverage.breakdown.query("by != 'size'")
            coverage = replace(coverage, breakdown=kept.replace({"by": {_BY_ESTIMATE: "size"}}))
        parts[model] = coverage
    table = _stacked({model: part.table for model, part in parts.items()}, named)
    breakdown = _stacked({model: part.breakdown for model, part in parts.items()}, named)
    shown = [*["model"] * named, *_COLUMNS, "covered", "covered_randomised", "score"]
    named_by = data[list(dict.fromkeys([*ids, *groups]))]
    return Coverage(table, breakdown, with_ids(named_by.iloc[found["row"]], found[shown]))
