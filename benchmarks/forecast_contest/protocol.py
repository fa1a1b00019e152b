"""What is forecast, and how it is scored."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from forecast_contest.panel import Panel

PROBABILITIES = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]
AHEAD = 3
_ORIGINS = 6


def origins(n_periods: int) -> list[int]:
    """Spread evenly over about the last third. A short panel gives up periods ahead to fit five."""
    latest = max(n_periods - AHEAD, min(5, n_periods - 1))
    earliest = min(max(n_periods - AHEAD - (n_periods - 1) // 3, 4), latest)
    return sorted({round(origin) for origin in np.linspace(earliest, latest, _ORIGINS)})


def splits(panel: Panel, table: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame, pd.DataFrame]]:
    """Each origin, the rows up to it, and the rows to predict: those of clusters already seen twice."""
    for origin in origins(table["t"].max()):
        past = table["t"] <= origin
        periods_seen = table["t"].where(past).groupby(table[panel.cluster]).transform("nunique")
        wanted = table["t"].between(origin + 1, origin + AHEAD) & (periods_seen >= 2)
        if wanted.any():
            yield origin, table[past], table[wanted]


def quantile_loss(quantiles: np.ndarray, observed: np.ndarray) -> float:
    """Summed. `quantiles` has a row for each total, and a column for each of `PROBABILITIES`."""
    excess = quantiles - observed[:, None]
    return float((excess * ((excess > 0) - np.array(PROBABILITIES))).sum())
