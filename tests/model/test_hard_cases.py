"""Hard numerical cases give a sound answer, or an error that names the cause."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support.cases import make_case

import bootcover as bc

pytestmark = pytest.mark.usefixtures("dense_references")


@pytest.mark.parametrize("structure", ["intercept", "slope", "crossed"])
def test_gaussian_response_with_mean_1e9_and_sd_1(structure):
    case = make_case("reml", structure)
    model, far = case.fit(), case.fit(case.table.assign(y=case.y + 1e9))
    assert far.loglik == pytest.approx(model.loglik, abs=1e-4)
    assert far.sigma == pytest.approx(model.sigma, rel=1e-4)
    np.testing.assert_allclose(far.coef - [1e9, 0, 0], model.coef, atol=1e-4)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("outcome", ["reml", "gamma", "known_variance"])
def test_units_of_a_continuous_response(outcome, factor):
    case = make_case(outcome, "intercept")
    model = case.fit()
    other = case.fit(case.table.assign(y=case.y * factor, w=case.table["w"] * factor**2))
    dimensions = len(case.y) - model.reml * len(model.coef)
    assert other.loglik == pytest.approx(model.loglik - dimensions * np.log(factor), abs=1e-5)
    assert other.singular == model.singular


@pytest.mark.parametrize("ratio", [1e2, 1e4])
def test_clusters_far_apart_compared_with_the_noise(ratio):
    case = make_case("reml", "intercept", sd_factor=ratio)
    model = case.fit()
    within = np.column_stack([case.x[:, 1:], pd.get_dummies(case.table["g"])])
    coef, squares, *_ = np.linalg.lstsq(within, case.y)
    assert model.sigma == pytest.approx(np.sqrt(squares[0] / (len(case.y) - len(coef))), rel=1e-3)
    assert model.random[0].sd[0] == pytest.approx(coef[2:].std(ddof=1), rel=1e-3)


@pytest.mark.parametrize("outcome", ["ml", "known_variance"])
@pytest.mark.parametrize("ratio", [1e2, 1e3, 1e4, 1e5])
def test_nested_clusters_far_apart_give_the_fit_of_the_cell_means(outcome, ratio):
    case = make_case(outcome, "nested", sd_factor=ratio)
    cells = case.table.groupby(["g", "inner"], as_index=False)["y"].mean()
    expected = bc.fit("y ~ 1 + (1 | g)", cells, reml=False)
    inner, outer = case.fit(reml=False).random
    assert [inner.sd[0], outer.sd[0]] == pytest.approx([expected.sigma, expected.random[0].sd[0]], rel=0.01)


@pytest.mark.parametrize("outcome", ["poisson", "logit"])
@pytest.mark.parametrize("structure", ["intercept", "nested"])
def test_counts_of_1e9_reveal_the_effects(outcome, structure):
    case = make_case(outcome, structure)
    case = replace(case, table=case.table.assign(exposure=1e9, trials=2 * 10**9))
    table = case.table.assign(y=case.draw(np.random.default_rng(1)))
    model = case.fit(table)
    np.testing.assert_allclose(model.coef.iloc[1:], case.coef[1:], atol=1e-4)
    # With so little noise, the fit is that of a Gaussian model to the linear predictor.
    linked = np.log(table["y"] / (2e9 - table["y"] if outcome == "logit" else 1e9))
    formula = "y ~ x + f + " + case.formula[case.formula.index("(1 |") :]
    expected = bc.fit(formula, table.assign(y=linked, v=1e-9), known_variance="v", reml=False)
    np.testing.assert_allclose([b.sd for b in model.random], [b.sd for b in expected.random], rtol=5e-3)
    assert model.se.iloc[0] == pytest.approx(expected.se.iloc[0], rel=0.02)


@pytest.mark.parametrize("outcome", ["reml", "bernoulli", "poisson", "gamma"])
def test_one_huge_cluster_among_singletons(outcome):
    case = make_case(outcome, "intercept", clusters=40, rows_each=12)
    case = replace(case, table=case.table.assign(g=np.minimum(case.table["id"], 40)))
    case = replace(case, table=case.table.assign(y=case.draw(np.random.default_rng(1))))
    model = case.fit()
    assert model.loglik == pytest.approx(case.at_estimates(model).dense_loglik(), abs=1e-5)
    assert model.loglik >= case.dense_loglik()


def test_rows_with_no_trials_change_nothing():
    case = make_case("logit", "intercept")
    empty = case.table.head(5).assign(y=0, trials=0, g=[0, 1, 2, 99, 99])
    model, padded = case.fit(), case.fit(pd.concat([case.table, empty]))
    assert padded.loglik == pytest.approx(model.loglik, abs=1e-6)
    np.testing.assert_allclose(padded.coef, model.coef, atol=1e-3)


def test_negative_binomial_without_overdispersion_is_the_poisson_fit():
    case = make_case("poisson", "intercept")
    table = case.table.assign(y=np.round(np.exp(case.fixed + 0.2 * case.table["g"])))
    poisson, negative_binomial = case.fit(table), case.fit(table, family="negative_binomial")
    assert negative_binomial.loglik == pytest.approx(poisson.loglik, abs=1e-3)
    assert negative_binomial.shape > 1e4
    np.testing.assert_allclose(negative_binomial.se, poisson.se, rtol=0.01)


@pytest.mark.parametrize(
    ("outcome", "response", "cause"),
    [
        ("poisson", lambda table: 0, "no events|all zero|constant"),
        ("negative_binomial", lambda table: 0, "no events|all zero|constant"),
        ("logit", lambda table: 0, "no events|no successes|all zero|constant"),
        ("logit", lambda table: table["trials"], "no failures|every trial|constant"),
        ("bernoulli", lambda table: (table["x"] > 0).astype(int), "separat"),
        ("reml", lambda table: 3.0, "constant"),
        ("gamma", lambda table: 3 * table["exposure"], "constant|exact"),
        ("reml", lambda table: 1 + 2 * table["x"], "exact"),
    ],
)
def test_a_likelihood_with_no_maximum_is_never_reported_as_an_ordinary_fit(outcome, response, cause):
    case = make_case(outcome, "intercept")
    try:
        model = case.fit(case.table.assign(y=response))
    except bc.BootcoverError as error:
        said = str(error)
    else:
        assert np.isfinite([model.loglik, *model.coef]).all()
        said = str(model)
    assert re.search(cause, said, re.IGNORECASE), said


def test_one_cluster_is_refused():
    case = make_case("poisson", "intercept")
    with pytest.raises(bc.BootcoverError, match=r"\bg\b"):
        case.fit(case.table.assign(g=1))


def test_an_effect_per_row_cannot_be_told_from_gaussian_noise():
    with pytest.raises(bc.BootcoverError, match=r"\bid\b"):
        make_case("reml", "per_row").fit()


@pytest.mark.parametrize("structure", ["slope", "nested", "crossed", "ar1"])
def test_too_few_points_for_several_effects_are_refused_by_name(structure):
    with pytest.raises(bc.BootcoverError, match=r"(?i)quadrature"):
        make_case("poisson", structure).fit(quadrature=4)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"reml": True}, "reml"),
        ({"link": "probit"}, "probit"),
        ({"family": "poison"}, "poisson"),
        ({"dispersion": "~ f"}, "dispersion"),
        ({"known_variance": "w"}, "known_variance"),
        ({"weights": "w"}, "weights"),
        ({"quadrature": 0}, "quadrature"),
        ({"quadrature": "Auto"}, "quadrature"),
        ({"quadrature": True}, "quadrature"),
        ({"quadrature": 2.5}, "quadrature"),
        ({"quadrature": 10**6}, "quadrature"),
    ],
)
def test_unsupported_options_are_refused_by_name(options, named):
    with pytest.raises(bc.BootcoverError, match=f"(?i){named}"):
        make_case("poisson", "intercept").fit(**options)


def test_a_binary_response_that_never_varies_within_clusters_is_refused():
    table = pd.DataFrame({"g": np.repeat(range(10), 6)})
    with pytest.raises(bc.BootcoverError, match="never varies within a cluster of 'g'"):
        bc.fit("b ~ 1 + (1 | g)", table.assign(b=table["g"] % 2), family="binomial")


@pytest.mark.parametrize("seed", range(4))
def test_reml_follows_an_ar1_term_to_a_random_walk_beside_fixed_clusters(seed):
    """The limit, at an infinite sd, is the likelihood of each cluster's differences."""
    rng, (g, t) = np.random.default_rng(seed), np.divmod(np.arange(800), 8)
    y = rng.normal(rng.normal(0, 0.5, (100, 8)).cumsum(axis=1))
    model = bc.fit("y ~ factor(g) + ar1(0 + factor(t) | g)", pd.DataFrame({"g": g, "t": t, "y": y.ravel()}))
    differences, lags = np.diff(np.eye(8), axis=0), abs(np.subtract.outer(range(8), range(8)))

    def loglik(covariance, sigma):
        covariance = differences @ (covariance + sigma**2 * np.eye(8)) @ differences.T
        return stats.multivariate_normal(cov=covariance).logpdf(np.diff(y)).sum()

    walk = optimize.minimize(lambda p: -loglik(-0.5 * p[0] ** 2 * lags, p[1]), [0.5, 1])
    sd, rho, sigma = model.params.iloc[-3:]
    assert loglik(sd**2 * rho**lags, sigma) > -walk.fun - 0.01
