"""A public table, as clusters by numbered periods."""

import re
from dataclasses import KW_ONLY, dataclass
from importlib.metadata import distribution

import pandas as pd
from field_trial.cases import Case


@dataclass(frozen=True)
class Panel(Case):
    """`source` is an R package and its table, or the path of a file that a Python package installs."""

    time: str = "period"  # a column of whole numbers or of pandas periods
    _: KW_ONLY
    credit: str
    season: int = 1
    size: str | None = None  # the column of exposures or trials

    def read(self) -> pd.DataFrame:
        """With the columns' names in lower case, and joined by underscores."""
        if self.source.endswith((".csv", ".json")):
            path = distribution(self.source.split("/")[0]).locate_file(self.source)
            if self.source.endswith(".csv"):
                table = pd.read_csv(path, encoding_errors="replace", low_memory=False)
            else:
                table = pd.read_json(path, orient="index")
        else:
            table = super().read()
        return table.rename(columns=lambda name: re.sub(r"\W+", "_", name).lower())

    def load(self) -> pd.DataFrame:
        """The complete rows of the formula's columns, with the periods numbered from 1 in `t`."""
        table = super().load()
        periods = table[self.time]
        if isinstance(periods.dtype, pd.PeriodDtype):
            table = table.assign(
                quarter=periods.dt.quarter, month=periods.dt.month, weekday=periods.dt.dayofweek
            )
        columns = [self.cluster, "t", *re.findall(r"\w+", self.formula)]
        table = table.assign(t=periods.astype("int64"))
        table = table[[name for name in dict.fromkeys(columns) if name in table]].dropna()
        table = table.assign(t=table["t"] - table["t"].min() + 1)
        return table.sort_values([self.cluster, "t"], ignore_index=True)

    def cells(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The response's `total`, and its `size` in exposure, trials or rows, for each cluster and period."""
        response = self.formula.split("~")[0].removeprefix("cbind(").split(",")[0]
        values = pd.DataFrame({"total": rows.eval(response), "size": rows[self.size] if self.size else 1})
        return values.astype(float).groupby([rows[self.cluster], rows["t"]]).sum()
