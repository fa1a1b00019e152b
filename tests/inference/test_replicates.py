"""Confidence intervals for parameters and statistics, where a balanced design gives their distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cases import make_case
from support.predictive import balanced_model

import bootcover as bc

ENDS = ["lower", "upper"]


@pytest.mark.parametrize("method", ["percentile", "basic", "studentised"])
def test_intervals_for_sigma_follow_its_chi_square_distribution(method):
    model, _ = balanced_model()
    ratios = np.sqrt(stats.chi2(18).ppf([0.05, 0.95]) / 18)
    expected = {"percentile": ratios, "basic": 2 - ratios[::-1], "studentised": 1 / ratios[::-1]}[method]
    found = bc.bootstrap(model, 19_999, seed=1).confint(0.9, method).loc["sigma", ENDS]
    np.testing.assert_allclose(found.to_numpy(float), model.sigma * expected, rtol=0.015)


def test_the_studentised_interval_for_a_large_sd_is_the_chi_square_interval():
    model, y = balanced_model(clusters=10, sd=100)
    expected = y.mean(axis=1).std(ddof=1) * np.sqrt(9 / stats.chi2(9).ppf([0.95, 0.05]))
    found = bc.bootstrap(model, 19_999, seed=1).confint(0.9, "studentised").loc["sd((Intercept) | g)", ENDS]
    np.testing.assert_allclose(found.to_numpy(float), expected, rtol=0.025)


@pytest.mark.parametrize("method", ["percentile", "basic", "studentised"])
@pytest.mark.parametrize(("outcome", "structure"), [("negative_binomial", "slope"), ("ml", "ar1")])
def test_intervals_are_in_order_and_within_each_parameters_range(outcome, structure, method):
    model = make_case(outcome, structure).fit()
    table = bc.bootstrap(model, 199, seed=1).confint(0.9, method)
    assert list(table.index) == list(model.params.index)
    assert np.all(table["lower"] <= table["upper"])
    assert np.all(table.filter(regex=r"^(corr|rho)\(", axis=0)[ENDS].abs() <= 1)
    assert np.all(table.filter(regex=r"^(sd\(|sigma|shape)", axis=0)["lower"] >= 0)


def test_the_interval_for_an_intraclass_correlation_follows_the_f_distribution():
    def correlation(fit):
        variance = fit.random[0].sd[0] ** 2
        return {"icc": variance / (variance + fit.sigma**2)}

    model, y = balanced_model(sd=2)
    ratios = 4 * y.mean(axis=1).var(ddof=1) / y.var(axis=1, ddof=1).mean() * stats.f(5, 18).ppf([0.2, 0.8])
    expected = (ratios - 1) / (ratios + 3)
    replicates = bc.bootstrap(model, 2999, statistic=correlation, seed=1)
    percentile, basic = (replicates.confint(0.6, m).loc["icc", ENDS] for m in ("percentile", "basic"))
    np.testing.assert_allclose(percentile.to_numpy(float), expected, atol=0.025)
    np.testing.assert_allclose(basic, 2 * correlation(model)["icc"] - percentile[::-1].to_numpy())


@pytest.mark.parametrize("wrap", [lambda values: values, dict, list, np.array])
def test_a_statistic_sees_a_whole_model_equal_to_a_fresh_fit(wrap):
    def statistic(fit):
        return wrap(pd.Series({"mode": fit.effects["mode"][11], "se": fit.se["x"], "total": fit.y.sum()}))

    case = make_case("poisson", "intercept")
    model = case.fit()
    fresh = [statistic(case.fit(case.table.assign(y=y))) for y in bc.simulate(model, 3, seed=1)]
    found = bc.bootstrap(model, 3, statistic=statistic, seed=1).statistic
    np.testing.assert_allclose(found, pd.DataFrame(fresh), rtol=2e-3)


@pytest.mark.parametrize("method", ["basic", "studentised"])
@pytest.mark.parametrize("spread", [0, 0.52])
def test_an_sd_at_or_near_zero_has_the_upper_limit_of_the_f_distribution(method, spread):
    noise = np.random.default_rng(0).normal(size=(10, 4))
    noise -= noise.mean(axis=1, keepdims=True)
    y = noise / np.sqrt(noise.var(axis=1, ddof=1).mean()) + spread * stats.zscore(np.c_[:10], ddof=1)
    model = bc.fit("y ~ 1 + (1 | g)", pd.DataFrame({"y": y.ravel(), "g": np.arange(40) // 4}))
    assert model.singular == (spread == 0)
    replicates = bc.bootstrap(model, 1999, statistic=lambda fit: fit.random[0].sd[0], seed=1)
    table, sd = replicates.confint(0.95, method), model.random[0].sd[0]
    rng = np.random.default_rng(1)
    between = (model.sigma**2 + 4 * sd**2) * rng.chisquare(9, 10**5) / 9
    limit = np.sqrt(np.quantile(between - model.sigma**2 * rng.chisquare(30, 10**5) / 30, 0.975) / 4)
    for _, row in table.filter(regex=r"^(sd\(|statistic)", axis=0).iterrows():
        assert row["lower"] == 0 or row.name == "statistic"
        assert row["upper"] > 0.93 * limit


@pytest.mark.parametrize("method", ["basic", "studentised"])
def test_a_correlation_of_one_and_a_shape_at_its_limit_have_intervals_of_some_width(method):
    g, x = np.repeat(range(8), 6), np.tile(np.linspace(-1, 1, 6), 8)
    y = np.rint(np.exp(2 + np.linspace(-0.4, 0.4, 8)[g] * (1 + x / 2)))
    model = bc.fit("y ~ x + (x | g)", pd.DataFrame({"y": y, "x": x, "g": g}), family="negative_binomial")
    assert model.random[0].corr[0] == pytest.approx(1) and model.shape > 1e5
    table = bc.bootstrap(model, 199, seed=1).confint(0.95, method)
    assert table.loc["corr((Intercept), x | g)", "lower"] < 0.9
    assert table.loc["shape", "lower"] < 1000


def test_an_interval_does_not_depend_on_which_others_are_asked_for():
    replicates = bc.bootstrap(make_case("reml", "slope").fit(), 199, seed=1)
    assert (replicates.status == "singular").mean() > 0.05
    together = replicates.confint(0.9, "basic")
    for name in together.index:
        pd.testing.assert_frame_equal(replicates.confint(0.9, "basic", parameters=name), together.loc[[name]])


def test_bca_for_sigma_is_near_the_exact_interval_where_percentile_is_not():
    model, _ = balanced_model()
    exact = model.sigma * np.sqrt(18 / stats.chi2(18).ppf([0.95, 0.05]))
    replicates = bc.bootstrap(model, 19_999, seed=1)
    found = replicates.confint(0.9, "bca").loc["sigma", ENDS].to_numpy(float)
    np.testing.assert_allclose(found, exact, rtol=0.015)
    assert replicates.confint(0.9, "percentile").loc["sigma", "upper"] < 0.93 * exact[1]


def test_bca_for_a_gamma_mean_is_the_exact_interval():
    y = np.array([0.05, 0.3, 0.4, 0.9, 1.1, 1.6, 2.0, 3.5])
    model = bc.fit("y ~ 1", pd.DataFrame({"y": y}), family="gamma")
    # With the shape held, the mean is gamma. Not knowing the shape changes nothing to this order.
    exact = y.mean() / stats.gamma(8 * model.shape, scale=1 / (8 * model.shape)).ppf([0.9, 0.1])
    table = model.confint(0.8, "bca", n_boot=9999, seed=1)
    np.testing.assert_allclose(np.exp(table.loc["(Intercept)", ENDS].to_numpy(float)), exact, rtol=0.03)


def test_the_default_holds_the_adjusted_interval_of_whatever_has_one():
    model, _ = balanced_model()
    replicates = bc.bootstrap(model, 199, statistic=lambda fit: fit.y.max(), seed=1)
    table = replicates.confint()[ENDS]
    both = pd.concat([replicates.confint(method="studentised")[:1], model.confint()[:1]])
    np.testing.assert_allclose(table.iloc[0], [both["lower"].min(), both["upper"].max()])
    np.testing.assert_allclose(table[1:3], model.confint()[ENDS][1:])
    np.testing.assert_allclose(table[3:], replicates.confint(method="percentile")[ENDS][3:])


def test_a_statistic_and_the_icc_are_studentised_as_parameters_are():
    def statistic(fit):
        return {"twice": 2 * fit.coef.iloc[0], "share": 1 / (1 + (fit.sigma / fit.random[0].sd[0]) ** 2)}

    model, _ = balanced_model(clusters=10)
    options = {"parameters": ["(Intercept)", "icc"], "statistic": statistic, "n_boot": 39, "seed": 1}
    table = model.confint(0.8, "studentised", **options)[ENDS]
    np.testing.assert_allclose(table.loc["twice"], 2 * table.loc["(Intercept)"], rtol=1e-5)
    np.testing.assert_allclose(table.loc["share"], table.loc["icc"], rtol=1e-4)
