"""From records of events to clusters by periods."""

from typing import Any

import pandas as pd


def periods(dates: pd.Series | pd.DataFrame, frequency: str, **reading: Any) -> pd.Series:
    return pd.to_datetime(dates, **reading).dt.to_period(frequency).rename("period")


def commonest(table: pd.DataFrame, column: str, count: int) -> pd.DataFrame:
    """The rows with one of the `count` commonest values."""
    return table[table[column].isin(table.groupby(column).size().nlargest(count).index)]


def events(clusters: pd.Series, when: pd.Series, **values: pd.Series | int) -> pd.DataFrame:
    """The sums of `values` in every cluster and period from the first to the last, zero where none fell."""
    sums = pd.DataFrame(values, index=clusters.index).groupby([clusters, when]).sum()
    span = [when.min() + step for step in range(when.astype("int64").max() - when.astype("int64").min() + 1)]
    grid = pd.MultiIndex.from_product([sums.index.levels[0], span], names=sums.index.names)
    return sums.reindex(grid, fill_value=0).reset_index()
