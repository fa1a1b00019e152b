"""The chains against numerical integration, on models small enough for that."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import robust_model

import bootcover as bc
from bootcover.kernels.chain.state import FIRST_STATIC, NOISE, PHI, RHO, SEASON, SHOCK, SLOPE, STEP
from bootcover.robust import constants
from bootcover.robust.blueprint import Blueprint
from bootcover.robust.chain import Chain
from bootcover.robust.parts import PART_NAMES, Parts

pytestmark = pytest.mark.usefixtures("dense_references")

BATCHES = 4  # of each of the eight chains
MOST_ERRORS = 4.0


def chain_means(blueprint, summarise, sweeps):
    """The mean of each summary, and its Monte Carlo error."""
    chain = Chain(blueprint, 4000, np.random.default_rng(1))
    chain.effort = 1
    found = [
        {name: values.copy() for name, values in summarise(state, chain.observations).items()}
        for state in chain.sweeps(sweeps)
        if state
    ]
    batches = pd.DataFrame(
        {
            name: np.reshape([each[name] for each in found], (BATCHES, -1, 8)).mean(axis=1).ravel()
            for name in found[0]
        }
    )
    return batches.mean(), batches.sem()


@pytest.mark.parametrize(
    ("family", "y"), [("poisson", [[0, 0], [1, 0], [4, 7]]), ("binomial", [[0, 0], [1, 0], [4, 2]])]
)
def test_a_one_way_posterior_agrees_with_quadrature(family, y):
    """Such counts have skewed likelihoods, which the normal proposals do not fit."""
    y = np.array(y)
    table = pd.DataFrame({"g": np.repeat(range(3), 2), "y": y.ravel()})
    model = bc.fit(f"{'y' if family == 'poisson' else 'cbind(y, 4 - y)'} ~ 1 + (1 | g)", table, family=family)
    blueprint = Blueprint(model, None, Parts(**dict.fromkeys(PART_NAMES, False)))
    response = blueprint.response

    beta, log_sd = np.linspace(-9, 9, 91)[:, None, None], np.linspace(-4, 4.5, 86)[:, None]
    variance = np.exp(2 * log_sd)
    mean = response.centre + beta - response.tilt * variance**2 / (2 * (variance + constants.TILT_ONSET))
    nodes = np.linspace(-7, 7, 701)
    eta = (mean + np.exp(log_sd) * nodes).clip(-200, 200)
    logs = {
        "poisson": lambda counts: counts.sum() * eta - len(counts) * np.exp(eta),
        "binomial": lambda counts: counts.sum() * eta - 4 * len(counts) * np.logaddexp(0, eta),
    }
    parts = [np.exp(logs[family](counts)) * stats.norm.pdf(nodes) for counts in y]
    error = response.scatter / np.sqrt(2)
    prior = variance / (variance + error**2) * np.exp(-np.exp(log_sd) / constants.COEFFICIENT_SD)
    prior = prior * np.exp(-0.5 * beta**2 * (constants.MEAN_SD**-2 + constants.COEFFICIENT_SD**-2))
    weight = prior * np.prod([part.sum(axis=2, keepdims=True) for part in parts], axis=0)
    exact = {"beta": beta, "log sd": log_sd} | {
        k: (part * expit(eta)).sum(axis=2, keepdims=True) / (part.sum(axis=2, keepdims=True) + 1e-300)
        for k, part in enumerate(parts)
    }
    exact = pd.Series({name: (weight * values).sum() / weight.sum() for name, values in exact.items()})

    def summarise(state, rows):
        parameters = {"beta": state["beta"][0], "log sd": state[0, "theta"][FIRST_STATIC]}
        return parameters | {k: expit(rows.eta[2 * k]) for k in range(3)}

    means, errors = chain_means(blueprint, summarise, 6000)
    assert (errors < 0.03).all() and ((means - exact).abs() < MOST_ERRORS * errors).all(), (means, exact)


def summaries(found):
    """Each has light tails, so that its Monte Carlo error can be trusted."""
    eta, noise = np.tanh(found["eta"] / 4), np.log(found["noise"])
    values = {name: np.tanh(each) for name, each in found.items() if each.ndim == 1}
    values |= {"first": eta[0, 0], "last": eta[0, -1], "other": eta[1, -1], "square": eta[0, -1] ** 2}
    values |= {"last noise": noise[0, -1], "other noise": noise[1, 0]}
    return values | ({"zero": expit(found["zero"][0, 0])} if "zero" in found else {})


@pytest.mark.parametrize(
    ("response", "options", "y"),
    [
        ("y", {"family": "poisson"}, [[1, 0, 9], [3, 2, 2]]),
        ("cbind(y, 6 - y)", {"family": "binomial"}, [[1, 0, 5], [3, 2, 2]]),
        ("y", {"family": "poisson", "zero_inflation": "~ 1"}, [[4, 0, 5], [0, 0, 2]]),
    ],
)
def test_the_whole_model_agrees_with_weighted_draws_from_its_prior(response, options, y):
    y = np.array(y, float)
    table = pd.DataFrame({"g": np.repeat([0, 1], 3), "t": np.tile(range(3), 2), "y": y.ravel()})
    model = bc.fit(f"{response} ~ 1 + (1 | g)", table, time="t", season=2, **options)
    blueprint = Blueprint(model, model.design.rows.periods, Parts())

    columns = blueprint.zero_columns(blueprint.rows)
    drawn = robust_model.prior_draws(np.random.default_rng(0), blueprint.response, columns, 2, 3, 600_000)
    weight = np.exp(robust_model.log_likelihood(blueprint.response, y, drawn))
    values, weight = pd.DataFrame(summaries(drawn)), weight / weight.sum()
    exact = weight @ values

    def summarise(state, rows):
        own, shared = state[0, "theta"], state[1, "theta"]
        sds = {"step": STEP, "slope": SLOPE, "season": SEASON, "noise": NOISE}
        found = {f"sd of {name}": np.exp(own[k]) for name, k in sds.items()} | {
            "rho": expit(own[RHO]),
            "phi": expit(own[PHI]),
            "intercept": np.exp(own[FIRST_STATIC]),
            "tail": state[0, "tail_chance"][0],
            "volatility": state[0, "volatility_sd"][0],
            "shared step": np.exp(shared[STEP]),
            "shock": np.exp(shared[SHOCK]),
            "shared rho": expit(shared[RHO]),
            "shared tail": state[1, "tail_chance"][0],
            "shared volatility": state[1, "volatility_sd"][0],
            "beta": state["beta"][0],
        }
        names = ["eta", "noise", *["zero"] * ("zero_inflation" in options)]
        return summaries(found | {name: getattr(rows, name).reshape(2, 3, 8) for name in names})

    means, errors = chain_means(blueprint, summarise, 4000)
    scores = (means - exact) / np.hypot(errors, np.sqrt(weight**2 @ (values - exact) ** 2))
    assert scores.notna().all() and scores.abs().max() < MOST_ERRORS, scores
