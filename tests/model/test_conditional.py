"""The effects' distribution given the data, and the estimates from it, where it is far from normal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from support.cases import FURTHER_PAIRS, OUTCOMES, PAIRS, make_case
from support.exact import metropolis
from support.predictive import assert_moments, membership

import bootcover as bc
from bootcover.design import build_design
from bootcover.model.effects.conditional import EffectsGivenData, draw_given_data
from bootcover.model.fitted import Fitter
from bootcover.model.points.state import State

pytestmark = pytest.mark.usefixtures("dense_references")

MULTIPLE = ("tweedie", "student_t", "inflated_poisson", "lognormal")  # tried with several terms too


def rare_case(outcome, structure):
    case = make_case(outcome, structure, clusters=4, rows_each=3, sd_factor=4)
    case = replace(case, coef=case.coef - [1.5, 0, 0], shape=case.shape and 1.0)
    return replace(case, table=case.table.assign(y=case.draw(np.random.default_rng(1))))


@pytest.mark.parametrize(
    ("outcome", "structure"), [pair for pair in PAIRS if OUTCOMES[pair[0]][1]["family"] != "gaussian"]
)
def test_draws_and_estimates_match_an_exact_sampler(outcome, structure):
    assert_matches_exact_sampler(rare_case(outcome, structure))


@pytest.mark.parametrize(
    ("outcome", "structure"),
    [
        (o, s)
        for o, s in FURTHER_PAIRS
        if s == "intercept" or (o in MULTIPLE and s in ("crossed_ar1", "per_row"))
    ],
)
def test_so_do_those_of_the_further_families(outcome, structure):
    assert_matches_exact_sampler(make_case(outcome, structure, clusters=4, rows_each=3, sd_factor=1.5))


def assert_matches_exact_sampler(case):
    model, member = case.true_model(), membership(case.table, "g")
    extras = model.extras(model.design.rows)

    def tweedie(eta):  # the part that depends on eta, since its series is slow
        first, second = 1 - extras.exponent, 2 - extras.exponent
        return (case.y * np.exp(first * eta) / first - np.exp(second * eta) / second) / extras.dispersion

    density = (
        (lambda eta: tweedie(eta).reshape(eta.shape)) if model.family.name == "tweedie" else case.density
    )
    exact = metropolis(density, case.fixed, case.loadings, chains=150, sweeps=60)
    means = model.family.mean(model.family.inverse_link(exact), case.trials, extras)
    by_chain = case.trials * means @ member.T
    totals, own_error = by_chain.reshape(-1, len(member)), by_chain.mean(axis=0).std(axis=0) / np.sqrt(150)
    prediction = bc.predict(model, by="g", quantity="mean", method="plugin", n_boot=3999, seed=1, n_jobs=1)
    error = prediction.intervals()["estimate"] - totals.mean(axis=0)
    np.testing.assert_array_less(np.abs(error), 0.1 * totals.std(axis=0) + 4 * own_error)
    for chance, slack in [(0.025, 0.02), (0.5, 0.06), (0.975, 0.02)]:
        point = np.quantile(totals, chance, axis=0)  # which draws can equal, where a chance rounds to one
        np.testing.assert_array_less((prediction.draws < point).mean(), chance + slack)
        np.testing.assert_array_less(chance - slack, (prediction.draws <= point).mean())


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_draws_balance_the_forces_among_thousands_of_linked_effects(family):
    """Integrating by parts, the rows' scores in a cluster add up to its effect over its variance, on average.

    Every draw has parameters of its own.
    """
    rng, rows = np.random.default_rng(0), np.arange(2000)
    table = pd.DataFrame({"g": rows // 20, "t": rows // 2 % 10, "id": rows})
    rate = np.exp(rng.normal(-2, 1.5, 100)[table["g"]] + rng.normal(0, 1, 2000))
    counts = rng.poisson(rate)
    table["y"] = {"poisson": counts, "binomial": 1 * (counts > 0), "gamma": rng.gamma(1, rate)}[family]
    formula = "y ~ 1 + (1 | g) + (1 | t) + ar1(0 + factor(t) | g)" + " + (1 | id)" * (family != "binomial")
    fitter = Fitter(build_design(formula, table, family=family))
    random = [([1.5], []), ([0.3], []), ([0.8], [0.7]), ([0.8], [])][: len(fitter.design.terms)]
    models = [fitter.at(table["y"], coef=[level], random=random, shape=1.0) for level in (-1.0, -2.0, -3.0)]
    state = type(models[0].state)(
        *(
            np.tile(np.vstack(part), (100, 1))
            for part in zip(*(vars(m.state).values() for m in models), strict=True)
        )
    )
    effects = draw_given_data(fitter.problem, state, models[0].y, 300, rng)
    mean = fitter.family.inverse_link(fitter.simulator.placement.predictor(state, effects))
    score = (table["y"].to_numpy() - mean) / (mean if family == "gamma" else 1)
    force = score @ membership(table, "g").T - effects[:, fitter.problem.effects.site_first[0]] / 1.5
    assert abs(force.sum(axis=1).mean()) < 0.25 * force.sum(axis=1).std()
    # Likewise, an effect's covariance with its force is minus one.
    products = 1.5 * force * effects[:, fitter.problem.effects.site_first[0]]
    assert_moments(products.mean(axis=1)[:, None], -1, products.mean(axis=1).var())


@pytest.mark.parametrize(("family", "level"), [("poisson", 1.5), ("poisson", -0.5), ("gamma", 0)])
def test_short_chains_match_numerical_integration_under_each_draw_s_own_state(family, level):
    rng, n_draws = np.random.default_rng(0), 2000
    rate = np.exp(rng.normal(level, 0.7, 200))
    y = rng.poisson(rate) if family == "poisson" else rng.gamma(1, rate)
    fitter = Fitter(build_design("y ~ 1 + (1 | g)", pd.DataFrame({"g": range(200), "y": y}), family=family))
    settings = [(level, 0.7), (level + 0.15, 0.6), (level - 0.15, 0.85)]
    states = State.joined(fitter.at(y, coef=[b], random=[([sd], [])], shape=1.0).state for b, sd in settings)
    given_data = EffectsGivenData(fitter.problem, states, y)
    assert given_data.is_nearly_normal
    each = states[np.arange(3 * n_draws) % 3]
    draws = given_data.draw(len(each), rng, replace(each, modes=each.modes[:, :0]))
    grid = np.linspace(-8, 8, 801)
    for place, (intercept, sd) in enumerate(settings):
        eta = intercept + sd * grid
        loglik = y[:, None] * eta - np.exp(eta) if family == "poisson" else -eta - y[:, None] * np.exp(-eta)
        chances = softmax(loglik - grid**2 / 2, axis=1)
        mean = chances @ grid
        spread = np.sqrt(chances @ grid**2 - mean**2)
        skewness = (chances * (grid - mean[:, None]) ** 3).sum(axis=1) / spread**3
        scores = (draws[place::3] - mean) / spread
        assert scores.mean() == pytest.approx(0, abs=0.01)
        assert scores.std() == pytest.approx(1, abs=0.01)
        # Three steps a turn leave the skewness about a tenth too small, in long chains too.
        assert np.mean(scores**3) == pytest.approx(skewness.mean(), rel=0.2)


def events(*rows):
    return np.isin(np.arange(120), rows) * 1


@pytest.mark.parametrize("formula", ["y ~ 1 + (1 | site/plot)", "y ~ 1 + (1 | plot) + (1 | visit)"])
def test_rare_events_with_two_factors(formula):
    """Events come in whole plots, so the fitted sd is huge, and most effects have only an upper bound."""
    rows = np.arange(120)
    y = events(4, 30, 31, 32, 51, 52, 53, 70, 71, 99, 100, 101)
    table = pd.DataFrame({"site": rows // 12, "plot": rows // 3, "visit": rows % 7, "y": y})
    model = bc.fit(formula, table, family="binomial")
    assert max(block.sd[0] for block in model.random) > 5
    groups = [table[block.group.split(":")].astype(str).sum(axis=1) for block in model.random]
    loadings = np.hstack(
        [b.sd[0] * pd.get_dummies(g).to_numpy(float) for b, g in zip(model.random, groups, strict=True)]
    )
    exact = metropolis(
        lambda eta: y * eta - np.logaddexp(0, eta), model.coef.iloc[0], loadings, chains=30, sweeps=200
    )
    total = model.family.inverse_link(exact).sum(axis=2)
    for method in ["plugin", "normal", "posterior"]:
        found = bc.predict(model, by=[], method=method, n_boot=199, seed=1, n_jobs=1).intervals().iloc[0]
        assert found["estimate"] == pytest.approx(total.mean(), rel=0.03)
        assert found["lower"] <= y.sum() <= found["upper"] <= 2.5 * y.sum()


def test_a_sampled_estimate_depends_on_neither_the_seed_nor_the_other_rows():
    case = rare_case("bernoulli", "crossed")
    model = case.true_model()
    whole, part = (
        bc.predict(model, rows, method="plugin", n_boot=39, seed=len(rows)).intervals()["estimate"]
        for rows in (case.table, case.table.head(3))
    )
    np.testing.assert_allclose(part, whole[:3])


def test_estimates_are_finite_when_an_sd_runs_to_thousands():
    case = make_case("bernoulli", "crossed", sd_factor=4000)
    model = case.fit()
    found = bc.predict(model, by=[], method="plugin", n_boot=39, seed=1).intervals().iloc[0]
    assert found["estimate"] == pytest.approx(case.y.sum(), abs=3)
    assert found["lower"] <= case.y.sum() <= found["upper"]
