"""simulate, refit and bootstrap."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cases import make_case

import bootcover as bc

SCHEMES = ["redraw", "condition", "empirical"]


def assert_refits_equal_fresh_fits(model, n):
    responses = bc.simulate(model, n, seed=1)
    warm = bc.refit(model, responses, n_jobs=1)
    fresh = [model.fitter.fit(y) for y in responses]
    assert warm.status.isin(["ok", "singular"]).all()
    np.testing.assert_allclose(warm.loglik, [fit.loglik for fit in fresh], rtol=0, atol=1e-4)
    errors = [
        (row - fit.coef) / fit.se
        for row, fit in zip(warm.params[model.coef.index].to_numpy(), fresh, strict=True)
    ]
    assert np.abs(errors).max() < 0.01
    return (warm.status == "singular").to_numpy(), np.array([fit.singular for fit in fresh])


@pytest.mark.parametrize("outcome", ["reml", "logit", "poisson", "negative_binomial", "gamma"])
def test_warm_refits_equal_fresh_fits_singular_ones_included(outcome):
    model = make_case(outcome, "intercept", clusters=8, sd_factor=0.3).true_model()
    warm, fresh = assert_refits_equal_fresh_fits(model, 1000)
    assert 50 < fresh.sum() < 950
    assert np.mean(warm != fresh) < 0.01  # an sd can be too close to zero for the likelihood to tell


@pytest.mark.parametrize("outcome", ["reml", "bernoulli", "poisson", "gamma"])
def test_refits_leave_a_parent_whose_variance_is_zero(outcome):
    case = make_case(outcome, "intercept", clusters=15, sd_factor=0)
    warm, _ = assert_refits_equal_fresh_fits(case.true_model(), 100)
    assert 10 < warm.sum() < 90


@pytest.mark.parametrize("structure", ["slope", "uncorrelated", "two_slopes", "nested", "crossed", "ar1"])
@pytest.mark.parametrize("outcome", ["reml", "probit", "poisson"])
def test_warm_refits_equal_fresh_fits_in_every_structure(outcome, structure):
    assert_refits_equal_fresh_fits(make_case(outcome, structure, clusters=15, sd_factor=0.6).fit(), 60)


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("bernoulli", {"quadrature": 9}),
        ("reml", {"dispersion": "~ f"}),
        ("weighted", {}),
        ("known_variance", {}),
    ],
)
def test_warm_refits_keep_the_options_of_the_fit(outcome, options):
    case = make_case(outcome, "intercept", clusters=20)
    model = case.fit(**options)
    responses = bc.simulate(model, 10, seed=1)
    expected = [case.fit(case.table.assign(y=y), **options).loglik for y in responses]
    np.testing.assert_allclose(bc.refit(model, responses).loglik, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("outcome", ["logit", "poisson"])
def test_refits_keep_trials_and_offsets_and_the_order_of_rows(outcome):
    case = make_case(outcome, "nested")
    responses = np.array([case.draw(np.random.default_rng(seed)) for seed in range(5)])
    expected = [case.fit(case.table.assign(y=y)).loglik for y in responses]
    np.testing.assert_allclose(bc.refit(case.fit(), responses).loglik, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("outcome", "structure"), [("reml", "slope"), ("poisson", "crossed")])
def test_one_seed_gives_identical_results_for_any_number_of_workers(outcome, structure, scheme):
    model = make_case(outcome, structure, clusters=30).fit()
    one, *others = (bc.bootstrap(model, 1200, scheme=scheme, seed=7, n_jobs=jobs) for jobs in (1, 2, 3))
    for other in others:
        pd.testing.assert_frame_equal(other.params, one.params, check_exact=True)
        np.testing.assert_array_equal(other.loglik, one.loglik)
    assert not one.params.duplicated().any()


def test_a_drawn_seed_is_recorded_and_repeats_the_run():
    model = make_case("poisson", "intercept").fit()
    first, second = bc.bootstrap(model, 20), bc.bootstrap(model, 20)
    assert not first.params.equals(second.params)
    assert bc.bootstrap(model, 20, seed=first.seed).params.equals(first.params)


def test_conditioning_holds_the_effects_at_their_modes():
    case, n = make_case("reml", "intercept"), 4000
    model = case.fit()
    draws = bc.simulate(model, n, scheme="condition", seed=1)
    fitted = case.x @ model.coef.to_numpy() + model.effects["mode"].to_numpy()[case.table["g"]]
    assert np.abs(draws.mean(axis=0) - fitted).max() < 4.5 * model.sigma / np.sqrt(n)
    np.testing.assert_allclose(draws.std(axis=0), model.sigma, rtol=0.06)


def test_resampled_effects_keep_the_fitted_variance_and_the_skew_of_the_modes():
    case = make_case("reml", "intercept", clusters=40, sd_factor=0)
    effects = stats.expon.ppf((np.arange(40) + 0.5) / 40, scale=3)
    model = case.fit(case.table.assign(y=case.y + effects[case.table["g"]]))
    draws = bc.simulate(model, 4000, scheme="empirical", seed=1) - case.x @ model.coef.to_numpy()
    assert abs(draws.mean()) < 0.05
    assert draws.var() == pytest.approx(model.random[0].sd[0] ** 2 + model.sigma**2, rel=0.04)
    assert stats.skew(draws, axis=None) > 1


def test_studentised_interval_is_the_exact_t_interval_of_a_balanced_design():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 5, (6, 1)) + rng.normal(size=(6, 4))
    model = bc.fit("y ~ 1 + (1 | g)", pd.DataFrame({"y": y.ravel(), "g": np.arange(24) // 4}))
    replicates = bc.bootstrap(model, 19_999, seed=1)
    error = stats.sem(y.mean(axis=1))
    for method, quantile in [("studentised", stats.t(5).ppf(0.975)), ("percentile", 1.96), ("basic", 1.96)]:
        interval = replicates.confint(0.95, method).loc["(Intercept)", ["lower", "upper"]].to_numpy(float)
        np.testing.assert_allclose((interval - y.mean()) / error, [-quantile, quantile], rtol=0.05)


def test_a_statistic_sees_each_refit():
    model = make_case("poisson", "intercept").fit()
    replicates = bc.bootstrap(model, 30, statistic=lambda refit: np.exp(refit.coef["x"]), seed=1)
    np.testing.assert_allclose(np.ravel(replicates.statistic), np.exp(replicates.params["x"]))


@pytest.mark.parametrize(
    ("outcome", "spoil"),
    [
        ("poisson", lambda y: y[:, :-1]),
        ("poisson", lambda y: y - 100),
        ("poisson", lambda y: y + 0.5),
        ("logit", lambda y: y + 100),
        ("gamma", lambda y: 0 * y),
        ("reml", lambda y: y * np.nan),
    ],
)
def test_invalid_responses_are_refused(outcome, spoil):
    model = make_case(outcome, "intercept").fit()
    with pytest.raises(bc.BootcoverError):
        bc.refit(model, spoil(bc.simulate(model, 3, seed=1)))


@pytest.mark.parametrize(
    "arguments", [{"n_boot": 0}, {"n_boot": 2.5}, {"n_boot": 10**13}, {"scheme": "redrew"}]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(bc.BootcoverError):
        bc.bootstrap(make_case("poisson", "intercept").fit(), **arguments)


def test_too_few_replicates_for_a_level_says_how_many_are_needed():
    replicates = bc.bootstrap(make_case("poisson", "intercept").fit(), 20, seed=1)
    with pytest.raises(bc.BootcoverError, match=r"199|200"):
        replicates.confint(0.99)
