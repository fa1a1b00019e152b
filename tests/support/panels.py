"""Seeded panels with the faults of real ones. Nothing here uses the package."""

import numpy as np
import pandas as pd


def panel(
    family="poisson",
    clusters=30,
    periods=8,
    *,
    shock=0.0,
    drift=0.0,
    noise=0.0,
    zeros=0.0,
    spread=0.0,
    momentum=0.0,
    rows=1,
    seed=0,
):
    """Years from 2001. `drift` is the sd of a walk's steps, and `momentum` their autocorrelation.

    `spread` is the sd of the clusters' log scales.
    """
    rng = np.random.default_rng(seed)
    g, t, _ = np.indices((clusters, periods, rows)).reshape(3, -1)
    table = pd.DataFrame({"g": g, "year": 2001 + t, "x": rng.normal(size=len(g)), "n": 20 + g % 3 * 20})
    scale = np.exp(spread * rng.normal(size=clusters))[g]
    steps = rng.normal(0, drift, (clusters, periods))
    for k in range(1, periods):
        steps[:, k] = momentum * steps[:, k - 1] + np.sqrt(1 - momentum**2) * steps[:, k]
    walk = steps.cumsum(axis=1)[g, t]
    eta = 0.2 * table["x"] + rng.normal(0, 0.5, clusters)[g] + rng.normal(0, shock, periods)[t]
    eta += scale * (walk + rng.normal(0, noise, len(g)))
    draw = {
        "gaussian": lambda: 10 + eta,
        "poisson": lambda: rng.poisson(table["n"] * np.exp(eta)),
        "binomial": lambda: rng.binomial(table["n"], 1 / (1 + np.exp(-eta))),
        "gamma": lambda: rng.gamma(50, np.exp(eta) * table["n"] / 50),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(table["n"] * np.exp(eta) / 8), 4),
    }
    return table.assign(y=draw[family]() * (rng.random(len(g)) >= zeros), scale=scale)


FORMULAS = {
    "gaussian": "y ~ x + (1 | g)",
    "binomial": "cbind(y, n - y) ~ x + (1 | g)",
} | dict.fromkeys(("poisson", "gamma", "tweedie"), "y ~ x + offset(log(n)) + (1 | g)")


def split(table, ahead=1):
    """The history, and the last years."""
    is_new = table["year"] > table["year"].max() - ahead
    return table[~is_new], table[is_new]
