"""The compiled likelihood equals a slow dense one, and fits are at its maximum."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import dense
from support.cases import FURTHER, FURTHER_PAIRS, OUTCOMES, PAIRS, make_case

pytestmark = pytest.mark.usefixtures("dense_references")

GENERALISED = [name for name, (_, options) in OUTCOMES.items() if options["family"] != "gaussian"]
seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize(("outcome", "structure"), PAIRS + FURTHER_PAIRS)
def test_every_model_at_given_parameters(outcome, structure):
    case = make_case(outcome, structure)
    assert case.true_model().loglik == pytest.approx(case.dense_loglik(), abs=1e-5)


@settings(max_examples=100)
@given(
    st.sampled_from(PAIRS),
    seeds,
    st.integers(5, 12),
    st.integers(6, 9),
    st.sampled_from([0, 1e-3, 0.3, 1, 2]),
)
def test_random_designs_at_given_parameters(pair, seed, clusters, rows_each, sd_factor):
    case = make_case(*pair, seed, clusters=clusters, rows_each=rows_each, sd_factor=sd_factor)
    assert case.true_model().loglik == pytest.approx(case.dense_loglik(), abs=1e-5)


@settings(max_examples=100)
@given(st.sampled_from(PAIRS), seeds, st.sampled_from([0, 0.3, 1, 2]))
def test_a_fit_reports_the_likelihood_of_its_estimates_and_beats_the_truth(pair, seed, sd_factor):
    case = make_case(*pair, seed, sd_factor=sd_factor)
    model = case.fit(quadrature=1)
    assert model.loglik == pytest.approx(case.at_estimates(model).dense_loglik(), abs=1e-4)
    assert model.loglik >= case.dense_loglik() - 1e-6


@pytest.mark.parametrize("structure", ["intercept", "crossed_ar1"])
@pytest.mark.parametrize("outcome", FURTHER)
def test_a_further_family_reports_the_likelihood_of_its_estimates_and_beats_the_truth(outcome, structure):
    case = make_case(outcome, structure, rows_each=12)
    model = case.fit(quadrature=1)
    assert model.loglik == pytest.approx(case.at_estimates(model).dense_loglik(), abs=1e-4)
    assert model.loglik >= case.dense_loglik() - 1e-6


@pytest.mark.parametrize(
    "outcome", ["tweedie_weighted", "student_t", "inflated_negative_binomial", "hurdle_poisson"]
)
def test_quadrature_in_the_further_families_equals_the_dense_rule(outcome):
    case = make_case(outcome, "intercept")
    expected = dense.integrated(case.density, case.fixed, case.loadings, 7)
    assert case.true_model(7).loglik == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("structure", ["intercept", "slope_alone"])
@pytest.mark.parametrize("outcome", GENERALISED)
def test_quadrature_equals_the_dense_rule_and_tends_to_the_integral(outcome, structure):
    case = make_case(outcome, structure)
    parts = case.density, case.fixed, case.loadings
    for nodes in (2, 5):
        assert case.true_model(nodes).loglik == pytest.approx(dense.integrated(*parts, nodes), abs=1e-6)
    assert case.true_model(25).loglik == pytest.approx(dense.integrated(*parts), abs=1e-6)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("structure", ["intercept", "slope", "crossed", "ar1"])
def test_residual_variance_by_group(structure, reml):
    case = make_case("reml", structure)
    model = case.fit(dispersion="~ f + z", reml=reml)
    columns = np.column_stack([case.table["one"], case.table["f"] == "q", case.table["z"]])
    loadings = case.at_estimates(model).loadings

    def loglik(log_sigma_coef):
        covariance = loadings @ loadings.T + np.diag(np.exp(2 * columns @ log_sigma_coef))
        return dense.gaussian(case.y, case.x, covariance, reml=reml, profile_scale=False)

    estimate = np.asarray(model.log_sigma_coef)
    assert model.loglik == pytest.approx(loglik(estimate), abs=1e-6)
    assert all(loglik(estimate + step) < model.loglik for step in 0.01 * np.vstack([np.eye(3), -np.eye(3)]))


@pytest.mark.parametrize("outcome", ["reml", "ml", "weighted", "known_variance"])
@pytest.mark.parametrize("structure", ["slope", "nested", "crossed_ar1"])
def test_gaussian_coefficients_are_generalised_least_squares(outcome, structure):
    case = make_case(outcome, structure)
    model = case.fit()
    coef, vcov = dense.least_squares(case.y - case.offset, case.x, case.at_estimates(model).covariance)
    np.testing.assert_allclose(model.coef, coef, atol=1e-7)
    np.testing.assert_allclose(model.vcov, vcov, atol=1e-7)


@pytest.mark.parametrize("structure", ["intercept", "crossed"])
@pytest.mark.parametrize("outcome", GENERALISED)
def test_effects_are_the_conditional_modes_and_sds(outcome, structure):
    case = make_case(outcome, structure)
    mode, _, information = dense.find_mode(case.density, case.fixed, case.loadings)
    sd = case.loadings.max(axis=0)
    effects = case.true_model().effects
    np.testing.assert_allclose(effects["mode"], sd * mode, atol=1e-5)
    np.testing.assert_allclose(effects["sd"], sd * np.sqrt(np.diag(np.linalg.inv(information))), atol=1e-5)


@pytest.mark.parametrize("outcome", ["reml", "logit", "poisson"])
@pytest.mark.parametrize("corr", [-1.0, 0.9999, 1.0])
def test_correlations_at_the_boundary(outcome, corr):
    case = make_case(outcome, "slope")
    case = replace(case, terms=[replace(case.terms[0], corr=(corr,))])
    assert case.true_model().loglik == pytest.approx(case.dense_loglik(), abs=1e-5)
