"""Predictions at known parameters, against dense Gaussian conditioning and numerical integration."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import dense, densities
from support.cases import STRUCTURES, make_case
from support.predictive import assert_distribution, assert_moments, condition, membership, new_rows

import bootcover as bc
from bootcover.intervals.driver import run_methods
from bootcover.intervals.totals.targets import build_targets
from bootcover.intervals.totals.units import Units
from bootcover.resampling.streams import Stream

pytestmark = pytest.mark.usefixtures("dense_references")

SHARED_EFFECTS = [name for name in STRUCTURES if name != "per_row"]


@pytest.mark.parametrize("by", [None, "g", "region"])
@pytest.mark.parametrize("structure", SHARED_EFFECTS)
@pytest.mark.parametrize("outcome", ["weighted", "poisson", "probit", "negative_binomial"])
def test_unit_errors_equal_the_dense_inverse(outcome, structure, by):
    case = make_case(outcome, structure)
    model, new = case.true_model(), new_rows(case)
    units = Units(model.problem, build_targets(model.design, new, by=by))
    parts = units.errors(model.state, model.y, units.rows.table["w"].to_numpy())
    distribution, shares = condition(case, new), membership(new, by) * new["w"].to_numpy()
    for found, covariance in [
        (parts.fitted + parts.new, distribution.given_parameters),
        (parts.fixed, distribution.from_coefficients),
    ]:
        np.testing.assert_allclose(found[0], np.diag(shares @ covariance @ shares.T), rtol=2e-3)


@pytest.mark.parametrize("structure", SHARED_EFFECTS)
@pytest.mark.parametrize("outcome", ["ml", "weighted", "known_variance"])
def test_gaussian_plugin_and_estimate(outcome, structure):
    case = make_case(outcome, structure)
    model, new = case.true_model(), new_rows(case)
    distribution, member = condition(case, new), membership(new, "region")
    noise = np.diag(replace(case, table=new).noise_variance)
    for quantity, covariance in [
        ("mean", distribution.given_parameters),
        ("total", distribution.given_parameters + noise),
    ]:
        prediction = bc.predict(model, new, by="region", quantity=quantity, method="plugin", seed=1)
        np.testing.assert_allclose(prediction.intervals()["estimate"], member @ distribution.mean, atol=1e-6)
        assert_moments(prediction.draws, member @ distribution.mean, np.diag(member @ covariance @ member.T))
        assert_moments(prediction.aggregate().draws, distribution.mean.sum(), covariance.sum())


@pytest.mark.parametrize(
    "times", [(6, 7, 12), (3,), (-4, -1), (0, 2, 5)], ids=["future", "gap", "past", "fitted"]
)
@pytest.mark.parametrize("structure", ["ar1", "crossed_ar1"])
def test_ar1_forecasts_row_by_row(structure, times):
    case = make_case("reml", structure)
    new = new_rows(case, times)
    distribution = condition(case, new)
    prediction = bc.predict(case.true_model(), new, quantity="mean", method="plugin", n_boot=7999, seed=1)
    np.testing.assert_allclose(prediction.intervals()["estimate"], distribution.mean, atol=1e-6)
    assert_moments(prediction.draws, distribution.mean, np.diag(distribution.given_parameters))


def test_outcome_noise_follows_the_dispersion_formula():
    case = make_case("reml", "intercept", clusters=20)
    noise = np.random.default_rng(1).normal(0, 3, len(case.y)) * (case.table["f"] == "q")
    model = case.fit(case.table.assign(y=case.y + noise), dispersion="~ f")
    variances = np.exp(2 * np.cumsum(model.log_sigma_coef.to_numpy()))
    assert variances[1] > 9 * variances[0]
    new = pd.DataFrame({"x": 0.0, "f": ["p", "q"], "g": [100, 101]})
    mean, variance = np.cumsum(model.coef.to_numpy()[[0, 2]]), model.random[0].sd ** 2 + variances
    assert_moments(bc.predict(model, new, method="plugin", seed=1).draws, mean, variance)
    for method in ["pivot", "double", "posterior", "independent"]:
        draws = bc.predict(model, new, method=method, n_boot=399, seed=1).draws
        np.testing.assert_allclose(draws.std(), np.sqrt(variance), rtol=0.2)


@pytest.mark.parametrize("outcome", ["weighted", "known_variance"])
def test_totals_need_the_new_rows_noise_and_means_do_not(outcome):
    case = make_case(outcome, "intercept")
    model, new = case.fit(), new_rows(case).query("g < 100")
    for method in ["pivot", "normal", "posterior", "independent", "fixed"]:
        options = {"method": method, "n_boot": 99, "seed": 1}
        with pytest.raises(bc.BootcoverError, match="weights or known variances"):
            bc.predict(model, new.drop(columns="w"), **options)
        without, given = (
            bc.predict(model, t, quantity="mean", **options) for t in (new.drop(columns="w"), new)
        )
        pd.testing.assert_frame_equal(without.intervals(), given.intervals())


GRID = np.linspace(-8, 8, 801)


def row_means(case, rows, effects):
    """(effects, rows)."""
    wanted = replace(case, table=rows)
    eta = wanted.fixed + case.terms[0].sd[0] * effects[:, None]
    link = case.options.get("link")
    return wanted.trials * np.exp(densities.LOG_CHANCES[link](eta)[0] if link else eta)


def effect_chances(case, cluster):
    own = replace(case, table=case.table[case.table["g"] == cluster])
    with np.errstate(divide="ignore"):
        heights = own.density(own.fixed + case.terms[0].sd[0] * GRID[:, None]).sum(axis=1)
    return special.softmax(heights - GRID**2 / 2)


@pytest.mark.parametrize("outcome", ["bernoulli", "logit", "probit", "poisson", "negative_binomial", "gamma"])
def test_estimates_integrate_over_the_effect(outcome):
    case = make_case(outcome, "intercept", sd_factor=2)
    model, new = case.true_model(), new_rows(case)
    totals = [row_means(case, rows, GRID).sum(axis=1) for _, rows in new.groupby("g")]
    given_data = [effect_chances(case, g) @ t for g, t in zip(np.unique(new["g"]), totals, strict=True)]
    averaged = np.array(totals) @ special.softmax(-(GRID**2) / 2)
    for target, expected in [("auto", given_data), ("new", averaged), ("population", averaged)]:
        table = bc.predict(model, new, by="g", target=target, method="normal").intervals()
        np.testing.assert_allclose(table["estimate"], expected, rtol=1e-4)


@pytest.mark.parametrize("structure", ["slope", "nested", "crossed", "ar1"])
def test_estimates_and_plugin_means_match_importance_sampling(structure):
    case = make_case("poisson", structure, clusters=5, rows_each=3)
    mode, _, information = dense.find_mode(case.density, case.fixed, case.loadings)
    proposal = stats.multivariate_t(mode, np.linalg.inv(information), df=15, seed=1)
    effects = proposal.rvs(60_000)
    eta = case.fixed + effects @ case.loadings.T
    chances = special.softmax(
        (case.y * eta - np.exp(eta)).sum(axis=1) - (effects**2).sum(axis=1) / 2 - proposal.logpdf(effects)
    )
    totals = np.exp(eta) @ membership(case.table, "g").T
    mean = chances @ totals
    sd = np.sqrt(chances @ (totals - mean) ** 2)
    prediction = bc.predict(case.true_model(), by="g", quantity="mean", method="plugin", n_boot=9999, seed=1)
    np.testing.assert_array_less(np.abs(prediction.intervals()["estimate"] - mean), 0.05 * sd)
    np.testing.assert_array_less(np.abs(prediction.draws.mean() - mean), 0.05 * sd)
    np.testing.assert_allclose(prediction.draws.std(), sd, rtol=0.05)


@pytest.mark.parametrize("cluster", [0, 11, 100], ids=["one row", "many rows", "new"])
@pytest.mark.parametrize(
    ("outcome", "distribution"),
    [
        ("poisson", lambda mean, row: stats.poisson(mean)),
        ("logit", lambda mean, row: stats.binom(row["trials"].item(), mean / row["trials"].item())),
        ("negative_binomial", lambda mean, row: stats.nbinom(3, 3 / (3 + mean))),
        ("gamma", lambda mean, row: stats.gamma(3, scale=mean / 3)),
    ],
)
def test_oracle_draws_from_the_true_predictive_distribution(outcome, distribution, cluster):
    case = make_case(outcome, "intercept", sd_factor=2)
    model, row = case.fit(), new_rows(case).head(1).assign(g=cluster)
    targets = [build_targets(model.design, row)]
    forecast = run_methods(
        model, targets, ["oracle"], n_boot=19_999, stream=Stream(1), truth=case.true_model()
    )
    chances, given_effect = effect_chances(case, cluster), distribution(row_means(case, row, GRID)[:, 0], row)
    assert_distribution(forecast[0][0].draws, lambda total: chances @ given_effect.cdf(total))


def test_oracle_is_for_studies_only():
    with pytest.raises(bc.NotApplicableError, match="true parameters"):
        bc.predict(make_case("poisson", "intercept").fit(), method="oracle")
