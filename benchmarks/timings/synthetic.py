"""Simulated tables of any size."""

import numpy as np
import pandas as pd
from scipy.special import expit

FLEETS = "y ~ x1 + x2 + x3 + offset(log(exposure)) + (1 | fleet)"
NESTED = "y ~ x1 + x2 + x3 + offset(log(exposure)) + (1 | region/fleet)"
CROSSED = FLEETS + " + (1 | agent)"


def tanks() -> pd.DataFrame:
    rng, size = np.random.default_rng(1), np.resize([10, 25, 35], 20)
    return pd.DataFrame(
        {"tank": range(20), "n": size, "y": rng.binomial(size, expit(rng.normal(0.5, 1.5, 20)))}
    )


def fleets(clusters: int = 2000, rows_each: int = 10, formula: str = FLEETS) -> pd.DataFrame:
    """Poisson counts. NESTED has 30 fleets to a region, and CROSSED one agent for every 20 fleets."""
    rng, n = np.random.default_rng(1), clusters * rows_each
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x1", "x2", "x3"])
    eta = -0.5 + table.to_numpy() @ [0.3, -0.2, 0.1]
    table = table.assign(fleet=np.arange(n) // rows_each, exposure=rng.uniform(0.5, 2, n))
    if formula == NESTED:
        table["region"] = table["fleet"] // 30
    if formula == CROSSED:
        table["agent"] = rng.integers(clusters // 20, size=n)
    for name, sd in {"fleet": 0.6, "region": 0.4, "agent": 0.4}.items():
        if name in table:
            eta += rng.normal(0, sd, table[name].max() + 1)[table[name]]
    return table.assign(y=rng.poisson(table["exposure"] * np.exp(eta)))


def losses(clusters: int = 120, rows_each: int = 7) -> pd.DataFrame:
    """Sums of gamma claims in raw currency, some zero; a lognormal amount; and a beta-binomial count."""
    rng, n = np.random.default_rng(1), clusters * rows_each
    employer = np.arange(n) // rows_each
    payroll = np.rint(rng.lognormal(14, 1, clusters))[employer]
    x = rng.normal(size=n)
    mean = payroll * np.exp(-4 + 0.3 * x + rng.normal(0, 0.6, clusters)[employer])
    rate = np.sqrt(mean) / 100
    loss, severity = rng.gamma(rng.poisson(rate), mean / rate), rng.lognormal(np.log(mean), 0.8)
    chance = expit(np.log(mean / payroll) + 3)
    injured = rng.binomial(30, rng.beta(8 * chance, 8 * (1 - chance)))
    table = pd.DataFrame({"employer": employer, "payroll": payroll, "staff": 30, "x": x})
    return table.assign(loss=loss, severity=severity, injured=injured)


def drifting_panel(clusters: int, periods: int) -> pd.DataFrame:
    """Poisson counts with an effect for each cluster, year and row, and a random walk in each cluster."""
    rng = np.random.default_rng(1)
    g, year = np.indices((clusters, periods)).reshape(2, -1)
    x, walks = rng.normal(size=len(g)), rng.normal(0, 0.15, (clusters, periods)).cumsum(axis=1)
    eta = 1.5 + 0.2 * x + rng.normal(0, 0.5, clusters)[g] + rng.normal(0, 0.1, periods)[year] + walks[g, year]
    return pd.DataFrame({"g": g, "year": year, "x": x, "y": rng.poisson(np.exp(rng.normal(eta, 0.2)))})


def long_counts(rows: int, clusters: int, periods: int) -> pd.DataFrame:
    """Poisson counts that follow `y ~ x + (1 | g)`, with a year if there are periods."""
    rng, g = np.random.default_rng(1), np.arange(rows) % clusters
    x = rng.normal(size=rows)
    table = pd.DataFrame(
        {"g": g, "x": x, "y": rng.poisson(np.exp(0.3 * x + rng.normal(0, 0.5, clusters)[g]))}
    )
    return table.assign(year=2000 + np.arange(rows) // clusters % periods) if periods else table


def rare_events(clusters: int = 5000) -> pd.DataFrame:
    """One to five rows a cluster. Each response has the random terms that its name says."""
    rng, size = np.random.default_rng(1), np.resize([1, 2, 3, 4, 5], clusters)
    g, time = np.repeat(np.arange(clusters), size), np.concatenate([np.arange(each) for each in size])
    x, h, own = rng.normal(size=len(g)), rng.integers(30, size=len(g)), rng.normal(0, 1.5, (clusters, 5))
    for step in range(1, 5):
        own[:, step] = 0.7 * own[:, step - 1] + np.sqrt(1 - 0.7**2) * own[:, step]
    fixed = -3.5 + 0.3 * x
    eta = fixed + own[g, 0]
    etas = {
        "single": eta,
        "nested": eta + rng.normal(0, 0.5, clusters)[g // 25],
        "crossed": eta + rng.normal(0, 0.4, 30)[h],
        "slopes": eta + rng.normal(0, 0.6, clusters)[g] * x,
        "serial": fixed + own[g, time],
    }
    table = pd.DataFrame(
        {"g": g, "top": g // 25, "h": h, "time": time, "x": x, "count": rng.poisson(np.exp(eta))}
    )
    table = table.assign(**{name: rng.binomial(1, expit(each)) for name, each in etas.items()})
    is_zero = rng.random(len(g)) < expit(rng.normal(-0.5, 1.5, clusters))[g]
    return table.assign(patchy=~is_zero * rng.poisson(np.exp(0.5 + 0.3 * x + 0.4 * own[g, 0])))
