"""The folds' intervals as coverage tables, model by model and horizon by horizon."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from bootcover.coverage import Coverage
from bootcover.coverage.breakdown import size_ranges
from bootcover.coverage.distributions import OF_DRAWS
from bootcover.coverage.scoring import summarise, summary_keys
from bootcover.diagnostics.folds import SUM
from bootcover.diagnostics.naming import with_ids

_COLUMNS = ["fold", "method", "target", "level", "size", "estimate", "lower", "upper", "observed", "singular"]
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


def _stacked(tables: dict[Hashable, pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    if not keys:
        return pd.concat(tables.values(), ignore_index=True)
    return pd.concat(tables, names=["model", "ahead"]).reset_index(keys).reset_index(drop=True)


def tabulate(
    found: pd.DataFrame,
    data: pd.DataFrame,
    ids: list[str],
    groups: dict[str, bool],
    *,
    sized: bool,
    keys: list[str],
) -> Coverage:
    """`groups` says of each column whether it breaks the sums over several periods down too.

    `sized` says that the rows have exposures or trials. `keys` has "model" and "ahead", where shown.
    """
    parts: dict[Hashable, Coverage] = {}
    for horizon, totals in found.groupby("ahead", sort=False):
        if by_estimate := not sized or len(size_ranges(totals["size"].to_numpy())[1]) == 1:
            totals = totals.assign(**{_BY_ESTIMATE: estimate_quarters(totals)})
        extra, names = (
            [_BY_ESTIMATE] * by_estimate,
            [name for name in groups if groups[name] or horizon != SUM],
        )
        for model, part in totals.groupby("model", sort=False):
            table = with_ids(data[names].iloc[part["row"]], part[[*_COLUMNS, *extra]])
            truth, of_draws = part[["observed"]].to_numpy(float).T, part[list(OF_DRAWS)].to_numpy().T
            by = [*extra, *table.columns[: len(names)]]
            coverage = summarise(table, summary_keys(table, None, "total"), truth, of_draws, by)
            if by_estimate:
                kept = coverage.breakdown[coverage.breakdown["by"] != "size"]
                coverage = replace(coverage, breakdown=kept.replace({"by": {_BY_ESTIMATE: "size"}}))
            parts[model, horizon] = coverage
    table = _stacked({key: part.table for key, part in parts.items()}, keys)
    breakdown = _stacked({key: part.breakdown for key, part in parts.items()}, keys)
    pit = _stacked({key: part.pit for key, part in parts.items()}, keys)
    shown = [*keys, *_COLUMNS, "covered", "covered_randomised", "score", "crps", "pit"]
    named_by = data[list(dict.fromkeys([*ids, *groups]))]
    return Coverage(table, breakdown, with_ids(named_by.iloc[found["row"]], found[shown]), pit=pit)
