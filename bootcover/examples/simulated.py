"""The simulated examples, each beside the model that it is drawn from.

They use RandomState, whose streams numpy has frozen, so that the tables never change.
"""

import numpy as np
import pandas as pd
from numpy.random import RandomState

_NEXT_YEAR = 2026


def _ids(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{number:02d}" for number in range(1, count + 1)])


def tanks() -> pd.DataFrame:
    """cbind(survived, density - survived) ~ predators + (1 | tank), binomial."""
    rng = RandomState(1)
    density = np.repeat([10, 25, 35], 16)
    predators = np.tile([False, True], 24)
    log_odds = 1.5 - 1.5 * predators + rng.normal(0, 1.0, 48)
    return pd.DataFrame(
        {
            "tank": _ids("T", 48),
            "predators": np.where(predators, "yes", "no"),
            "density": density,
            "survived": rng.binomial(density, 1 / (1 + np.exp(-log_odds))),
        }
    )


def _fleet_years() -> pd.DataFrame:
    """claims ~ telematics + offset(log(exposure)) + (1 | fleet), Poisson."""
    rng = RandomState(2)
    first_year = np.repeat([2020, 2022, 2024, 2025, _NEXT_YEAR], [44, 6, 5, 5, 6])
    count = len(first_year)
    years = np.arange(2020, _NEXT_YEAR + 1)
    fleet, year = np.repeat(np.arange(count), len(years)), np.tile(years, count)
    vehicles = rng.lognormal(np.log(60), 0.8, count)
    exposure = np.round(vehicles[fleet] * rng.lognormal(0, 0.1, len(fleet)), 1)
    telematics = (year >= rng.randint(2019, 2031, count)[fleet]).astype("int64")
    log_rate = -2.0 - 0.25 * telematics + rng.normal(0, 0.4, count)[fleet]
    table = pd.DataFrame(
        {
            "fleet": _ids("F", count)[fleet],
            "region": rng.choice(["east", "north", "south", "west"], count)[fleet],
            "year": year,
            "telematics": telematics,
            "exposure": exposure,
            "claims": rng.poisson(exposure * np.exp(log_rate)),
        }
    )
    return table[year >= first_year[fleet]]


def fleets() -> pd.DataFrame:
    table = _fleet_years()
    return table[table["year"] < _NEXT_YEAR].reset_index(drop=True)


def fleets_next() -> pd.DataFrame:
    table = _fleet_years()
    return table[table["year"] == _NEXT_YEAR].drop(columns="claims").reset_index(drop=True)


def salamanders() -> pd.DataFrame:
    """mass ~ I(length - 45) + (1 + I(length - 45) | site), Gaussian."""
    rng = RandomState(3)
    site = np.repeat(np.arange(12), rng.randint(8, 30, 12))
    length = np.round(rng.uniform(35, 55, len(site)), 1)
    intercept, slope = rng.normal(2.4, 0.25, 12), rng.normal(0.1, 0.02, 12)
    mass = rng.normal(intercept[site] + slope[site] * (length - 45), 0.18)
    return pd.DataFrame({"site": _ids("S", 12)[site], "length": length, "mass": np.round(mass, 2)})


def claims() -> pd.DataFrame:
    """cost ~ injury + age + (1 | employer) + (1 | adjuster), gamma with a log link."""
    rng = RandomState(4)
    count, shape = 1200, 2.0
    employer = np.sort(rng.choice(40, count, p=rng.dirichlet(np.full(40, 4.0))))
    adjuster = rng.randint(15, size=count)
    injury = rng.choice(3, count, p=[0.3, 0.15, 0.55])
    age = rng.randint(20, 65, count)
    log_mean = 7.0 + np.array([0.0, 1.1, 0.4])[injury] + 0.01 * age
    log_mean += rng.normal(0, 0.35, 40)[employer] + rng.normal(0, 0.2, 15)[adjuster]
    return pd.DataFrame(
        {
            "employer": _ids("E", 40)[employer],
            "adjuster": _ids("A", 15)[adjuster],
            "injury": np.array(["cut", "fracture", "strain"])[injury],
            "age": age,
            "cost": np.round(rng.gamma(shape, np.exp(log_mean) / shape), 2),
        }
    )


def losses() -> pd.DataFrame:
    """loss ~ (1 | employer), with exposure payroll: a Poisson number of gamma claims, which is Tweedie."""
    rng = RandomState(5)
    employer, year = np.repeat(np.arange(50), 7), np.tile(np.arange(2019, _NEXT_YEAR), 50)
    payroll = np.round(rng.lognormal(np.log(3e6), 1.0, 50)[employer] * rng.lognormal(0, 0.1, 350), -3)
    mean = payroll * np.exp(-4.5 + rng.normal(0, 0.5, 50)[employer])
    rate = np.sqrt(mean * payroll) / 200_000  # a power of 1.5, at which each claim is exponential
    claims = rng.poisson(rate)
    loss = np.round(rng.gamma(claims, mean / rate))
    return pd.DataFrame(
        {
            "employer": _ids("E", 50)[employer],
            "year": year,
            "payroll": payroll,
            "claims": claims,
            "loss": loss,
        }
    )


def newts() -> pd.DataFrame:
    """count ~ weed + (1 | pond), Poisson, with zero_inflation ~ cold."""
    rng = RandomState(6)
    pond, weed, cold = np.repeat(np.arange(20), 10), np.round(rng.uniform(0, 1, 200), 2), rng.rand(200) < 0.4
    count = rng.poisson(np.exp(1.0 + 0.8 * weed + rng.normal(0, 0.5, 20)[pond]))
    active = rng.rand(200) > np.where(cold, 0.6, 0.1)
    return pd.DataFrame(
        {
            "pond": _ids("P", 20)[pond],
            "weed": weed,
            "cold": np.where(cold, "yes", "no"),
            "count": count * active,
        }
    )
