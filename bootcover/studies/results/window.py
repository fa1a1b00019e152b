"""Some whole data sets' results, as the tables take them in."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa


class Window:
    def __init__(self, table: pa.Table) -> None:
        self.widths = table["widths"]
        self.rows: pd.DataFrame = table.drop_columns("widths").to_pandas(use_threads=False)
        # An imported method's rows were made without our fit.
        dataset = self.rows["dataset"].to_numpy()
        self.rows["singular"] = np.isin(dataset, dataset[self.rows["singular"]])

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row per data set and cell."""
        return self.rows[self.rows["by"] == ""].reset_index(drop=True)
