"""Prediction by dense Gaussian conditioning, and checks of draws against a known distribution."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import bootcover as bc
from support import dense


def effect_covariance(terms, table):
    """Of the random part of each row's linear predictor."""
    total = 0
    for term in terms:
        if term.columns == ("time",):
            time = table["time"].to_numpy()
            within = term.sd[0] ** 2 * term.corr[0] ** np.abs(time[:, None] - time)
        else:
            within = term.scaled_design(table) @ term.scaled_design(table).T
        total = total + within * (term.cluster(table)[:, None] == term.cluster(table))
    return total


class Conditioned(NamedTuple):
    """The new rows' linear predictors given the data."""

    mean: np.ndarray  # right for a Gaussian model only
    given_parameters: np.ndarray
    from_coefficients: np.ndarray


def condition(case, new):
    """In a GLMM, each row's noise variance is one over its observed information at the modes."""
    if case.options["family"] == "gaussian":
        noise = case.noise_variance
    else:
        mode = dense.find_mode(case.density, case.fixed, case.loadings)[0]
        noise = -1 / dense.differentiate(case.density, case.fixed + case.loadings @ mode)[1]
    n, wanted = len(case.table), replace(case, table=new)
    joint = effect_covariance(case.terms, pd.concat([case.table, new]))
    observed = joint[:n, :n] + np.diag(noise)
    gain = np.linalg.solve(observed, joint[:n, n:]).T
    unabsorbed = wanted.x - gain @ case.x
    return Conditioned(
        wanted.fixed + gain @ (case.y - case.fixed),
        joint[n:, n:] - gain @ joint[:n, n:],
        unabsorbed @ dense.least_squares(case.y, case.x, observed)[1] @ unabsorbed.T,
    )


def new_rows(case, times=(-3, -1, 0, 3, 5, 6, 9), count=40):
    """Rows of fitted and unseen clusters of every factor, in five regions that cut across the clusters."""
    rng = np.random.default_rng(5)
    new = case.table.drop(columns="y").sample(count, replace=True, random_state=5).reset_index(drop=True)
    return new.assign(
        g=rng.choice([0, 4, 11, 100, 101], count),
        h=rng.choice([0, 1, 2, 100], count),
        inner=rng.choice(["a", "b", "z"], count),
        time=rng.choice(times, count),
        region=rng.permutation(np.arange(count) % 5),
    )


def membership(table, by):
    """(units, rows), with the units in sorted order."""
    return np.eye(len(table)) if by is None else pd.get_dummies(table[by]).to_numpy(float).T


def assert_moments(draws, mean, variance):
    """To 4.5 Monte Carlo errors."""
    draws = np.asarray(draws)
    squares = (draws - mean) ** 2
    for values, expected in [(draws, mean), (squares, variance)]:
        error = values.std(axis=0) / np.sqrt(len(values))
        np.testing.assert_array_less(np.abs(values.mean(axis=0) - expected), 4.5 * error + 1e-12)


def assert_distribution(draws, cdf, effective=1.0):
    """The true distribution function agrees with the draws' at five of their quantiles, tails included."""
    draws = np.ravel(draws)
    points = np.quantile(draws, [0.025, 0.1, 0.5, 0.9, 0.975], method="inverted_cdf")
    found, p = np.mean(draws[:, None] <= points, axis=0), np.array([cdf(point) for point in points])
    errors = np.sqrt(np.abs(p * (1 - p)) / (effective * len(draws)))
    np.testing.assert_array_less(np.abs(found - p), 4 * errors + 1e-9)


def ends(prediction, level=0.95):
    return prediction.intervals(level)[["lower", "upper"]].to_numpy()


def balanced_model(clusters=6, rows=4, sd=5.0):
    """A one-way Gaussian design, and its response as (clusters, rows)."""
    rng = np.random.default_rng(0)
    y = 10 + rng.normal(0, sd, (clusters, 1)) + rng.normal(size=(clusters, rows))
    return bc.fit("y ~ 1 + (1 | g)", pd.DataFrame({"y": y.ravel(), "g": np.arange(y.size) // rows})), y
