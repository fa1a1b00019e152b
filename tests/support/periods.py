"""Small panels, and their periods."""

import numpy as np
import pandas as pd

from bootcover.design import build_design

CLUSTERS = 6


def panel(**times):
    """Every cluster at every time."""
    table = pd.DataFrame(times)
    table = table.iloc[np.tile(np.arange(len(table)), CLUSTERS)].reset_index(drop=True)
    return table.assign(g=np.arange(len(table)) * CLUSTERS // len(table), y=np.arange(len(table)) ** 2 % 11)


def design(table, terms="(1 | g)", **options):
    return build_design(f"y ~ {terms}", table, family="poisson", **options)


def placed(built, **columns):
    return built.new_rows(pd.DataFrame({"g": 0, **columns}, index=None if columns else [0])).periods
