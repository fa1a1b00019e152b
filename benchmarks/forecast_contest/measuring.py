"""One method's forecasts of the panels."""

import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

import bootcover as bc
from bootcover.coverage import randomised_misses
from forecast_contest import rivals
from forecast_contest.panel import Panel
from forecast_contest.protocol import PROBABILITIES, quantile_loss, splits

COVERAGES = [f"{unit} at {level}" for unit in ("totals", "sums", "grand totals") for level in (95, 80)]
_FIGURES = ["clusters", "periods", "best rival", "loss", *COVERAGES, "seconds", "ETS seconds", "error"]


def compete(
    panels: Iterable[Panel], method: Any, *, n_boot: int = 399, seed: int = 1, timed: bool = False
) -> pd.DataFrame:
    """A row for each panel. `method` is anything that `predict` takes, and `timed` also runs AutoETS.

    `loss` is relative to the best rival's. A panel on which bootcover fails has an `error` and no figures.
    """
    options = {"method": method, "n_boot": n_boot, "seed": seed, "n_jobs": 1}
    _warm_up(options)
    rows = []
    for panel in panels:
        table = panel.load()
        rival, rivals_loss = rivals.best(panel, table)
        row = {"panel": panel.name, "season": panel.season, "family": panel.family, "best rival": rival}
        row |= {"clusters": table[panel.cluster].nunique(), "periods": table["t"].max()}
        with warnings.catch_warnings(action="ignore"):
            try:
                row |= _forecasts(panel, table, options)
            except bc.BootcoverError as error:
                row["error"] = str(error)
                print(f"{panel.name} failed: {error}", file=sys.stderr)
            else:
                row["loss"] /= rivals_loss
                row["ETS seconds"] = rivals.ets_seconds(panel, table) if timed else np.nan
                print(f"{panel.name}: {row['loss']:.2f} ({row['seconds']:.1f} s)", file=sys.stderr)
        rows.append(row)
    return pd.DataFrame(rows, columns=["panel", "season", "family", *_FIGURES])


def _warm_up(options: dict[str, Any]) -> None:
    """So that no panel is charged for compiling."""
    model = bc.fit("claims ~ offset(log(exposure)) + (1 | fleet)", bc.example("fleets"), family="poisson")
    if bc.predict(model, bc.example("fleets_next"), by="fleet", **options).draws is None:
        raise bc.BootcoverError("The contest scores draws, and this method gives only endpoints.")


def _forecasts(panel: Panel, table: pd.DataFrame, options: dict[str, Any]) -> dict[str, float]:
    loss, seconds, misses = 0.0, 0.0, defaultdict(list)
    for _, history, future in splits(panel, table):
        started = time.process_time()
        model = bc.fit(panel.formula, history, family=panel.family, time="t", season=panel.season)
        totals = bc.predict(model, future, by=[panel.cluster, "t"], **options)
        seconds += time.process_time() - started
        quantiles = np.quantile(totals.draws, PROBABILITIES, axis=0, method="inverted_cdf")
        loss += quantile_loss(quantiles.T, totals.observed)
        units = {
            "totals": totals,
            "sums": totals.aggregate(panel.cluster),
            "grand totals": totals.aggregate("t"),
        }
        for name in COVERAGES:
            unit, level = name.split(" at ")
            draws, observed = units[unit].draws.to_numpy(), units[unit].observed[None]
            misses[name].extend(sum(randomised_misses(draws, observed, int(level) / 100)))
    return {"loss": loss, "seconds": seconds} | {
        name: 100 * (1 - np.mean(misses[name])) for name in COVERAGES
    }
