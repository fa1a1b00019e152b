"""Comparing a study's methods with one of them, on the same data sets."""

import pandas as pd

from bootcover.report.study.measures import MEASURES
from bootcover.studies import StudyResult


def differences_from(pairs: pd.DataFrame, method: str) -> pd.DataFrame:
    """Each other method minus this one. The study keeps each pair one way round."""
    turned = pairs[pairs["method"] == method].rename(columns={"method": "other", "other": "method"})
    turned = turned.assign(**{column: -turned[column] for column in MEASURES if column in turned})
    return pd.concat([pairs[pairs["other"] == method], turned]).sort_index()


def without_oracle(result: StudyResult, rows: pd.DataFrame) -> pd.DataFrame:
    """The oracle is a benchmark, and cannot be used on real data."""
    return rows[~rows["method"].isin(result.methods.query("runs == 'oracle'")["method"])]


def best_scoring(result: StudyResult, rows: pd.DataFrame) -> str | None:
    """Of several methods at one target and level, the one with the lowest mean rank of interval score."""
    rows = without_oracle(result, rows)
    if rows["method"].nunique() < 2:
        return None
    ranks = rows.groupby("scenario")["interval_score"].rank()
    return str(ranks.groupby(rows["method"], sort=False).mean().idxmin())
