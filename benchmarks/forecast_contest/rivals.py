"""Chronos-2, AutoETS and the average of their quantiles.

They forecast each cluster's series per unit of exposure, and get no covariates. Their losses are kept in
rivals.json, so that only `compute` and `ets_seconds` need their packages.
"""

import json
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bootcover as bc
from bootcover.files import write_atomically
from forecast_contest.panel import Panel
from forecast_contest.protocol import AHEAD, PROBABILITIES, quantile_loss, splits

_STORE = Path(__file__).with_name("rivals.json")
_COMMAND = "python benchmarks/contest.py rivals"
_PACKAGES = ["chronos-forecasting", "statsforecast", "torch", "numpy", "pandas"]
_WEIGHTS = "amazon/chronos-2"
_LONGEST_ETS_SEASON = 12

# From a history (clusters, periods) with NaN in its gaps, and a season, to (clusters, AHEAD, PROBABILITIES).
Rival = Callable[[np.ndarray, int], np.ndarray]


@cache
def _chronos_pipeline() -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained(_WEIGHTS, device_map="cpu")


def _chronos(history: np.ndarray, season: int) -> np.ndarray:
    """The clusters learn from one another, a hundred at a time."""
    starts = np.isnan(history).argmin(axis=1)
    inputs = [series[start:] for series, start in zip(history.astype(np.float32), starts, strict=True)]
    quantiles, _ = _chronos_pipeline().predict_quantiles(
        inputs, prediction_length=AHEAD, quantile_levels=PROBABILITIES, cross_learning=True, batch_size=100
    )
    return np.concatenate([each.numpy() for each in quantiles])


def _ets(history: np.ndarray, season: int) -> np.ndarray:
    return np.array([_ets_of_one(series[~np.isnan(series)], season) for series in history])


def _ets_of_one(series: np.ndarray, season: int) -> np.ndarray:
    """Gaps have been closed up. A series too short for AutoETS is taken as a random walk."""
    from statsforecast.models import AutoETS, Naive

    cycle = season if season <= min(_LONGEST_ETS_SEASON, len(series) / 2) else 1
    central = {p: round(100 * abs(1 - 2 * p)) for p in PROBABILITIES if p != 0.5}
    request = {"y": series, "h": AHEAD, "level": sorted(set(central.values()))}
    try:
        answer = AutoETS(season_length=cycle).forecast(**request)
    except Exception:  # statsforecast raises that class itself
        answer = Naive().forecast(**request)
    names = {p: f"{'lo' if p < 0.5 else 'hi'}-{level}" for p, level in central.items()}
    quantiles = np.transpose([answer[names.get(p, "mean")] for p in PROBABILITIES])
    return np.where(np.isfinite(quantiles), quantiles, series[-1])


def _quantiles(
    rival: Rival, panel: Panel, origin: int, past: pd.DataFrame, wanted: pd.DataFrame
) -> np.ndarray:
    """For the cells `wanted`, from the cells `past`: on the response's scale, and within its range."""
    row, clusters = pd.factorize(wanted.index.get_level_values(panel.cluster))
    totals, sizes = (
        past[name].unstack("t").reindex(index=clusters, columns=range(1, origin + 1))
        for name in ("total", "size")
    )
    usual_size = sizes.mean(axis=1).to_numpy()[:, None]
    by_horizon = rival((totals / sizes).to_numpy() * usual_size, panel.season)
    size = wanted[["size"]].to_numpy()
    quantiles = (
        np.sort(by_horizon[row, wanted.index.get_level_values("t") - origin - 1]) * size / usual_size[row]
    )
    if panel.family != "gaussian":
        quantiles = np.clip(quantiles, 0, size if panel.family == "binomial" else np.inf)
    return np.round(quantiles) if panel.family in ("binomial", "poisson", "negative_binomial") else quantiles


def _losses(panel: Panel, table: pd.DataFrame) -> dict[str, float]:
    losses: Counter = Counter()
    for origin, history, future in splits(panel, table):
        past, wanted = panel.cells(history), panel.cells(future)
        chronos, ets = (_quantiles(rival, panel, origin, past, wanted) for rival in (_chronos, _ets))
        for name, quantiles in {"Chronos-2": chronos, "AutoETS": ets, "blend": (chronos + ets) / 2}.items():
            losses[name] += quantile_loss(quantiles, wanted["total"].to_numpy())
    return {name: float(f"{loss:.7g}") for name, loss in losses.items()}


def _checksums(panel: Panel, table: pd.DataFrame) -> list[float]:
    """Of all that the rivals are given. A hash would change with the rounding of a sum."""
    cells = panel.cells(table).reset_index("t").assign(season=panel.season).to_numpy()
    return ((2 + np.cos(np.arange(len(cells)))) @ cells).tolist()


def _is_current(entry: dict[str, Any] | None, panel: Panel, table: pd.DataFrame) -> bool:
    return entry is not None and np.allclose(entry["checksums"], _checksums(panel, table), rtol=1e-11)


def compute(panel: Panel) -> None:
    """Store the panel's losses, unless today's packages have already given them for today's data."""
    made_by = {
        "command": _COMMAND,
        "weights": _WEIGHTS,
        "versions": {name: version(name) for name in _PACKAGES},
    }
    stored = json.loads(_STORE.read_text()) if _STORE.exists() else {}
    panels = stored["panels"] if stored.get("made by") == made_by else {}
    table = panel.load()
    if not _is_current(panels.get(panel.name), panel, table):
        panels[panel.name] = {"checksums": _checksums(panel, table), "losses": _losses(panel, table)}
        write_atomically(
            _STORE, json.dumps({"made by": made_by, "panels": panels}, indent=1, sort_keys=True) + "\n"
        )


def best(panel: Panel, table: pd.DataFrame) -> tuple[str, float]:
    """The name and the stored loss of the rival that did best on this panel."""
    stored = json.loads(_STORE.read_text())["panels"].get(panel.name)
    if not _is_current(stored, panel, table):
        raise bc.BootcoverError(
            f"The rivals have not forecast these data of {panel.name!r}: run `{_COMMAND}`."
        )
    return min(stored["losses"].items(), key=lambda pair: pair[1])


def ets_seconds(panel: Panel, table: pd.DataFrame) -> float:
    """AutoETS's CPU time for all of the panel's forecasts."""
    _ets_of_one(np.arange(12.0) % 5, 1)  # its import is not timed
    seconds = 0.0

    def timed(history: np.ndarray, season: int) -> np.ndarray:
        nonlocal seconds
        started = time.process_time()
        quantiles = _ets(history, season)
        seconds += time.process_time() - started
        return quantiles

    for origin, history, future in splits(panel, table):
        _quantiles(timed, panel, origin, panel.cells(history), panel.cells(future))
    return seconds
