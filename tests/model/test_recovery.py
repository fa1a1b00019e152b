"""The simulator and the fitter mean the same model: fits of simulated data centre on the truth."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from support.cases import FURTHER, OUTCOMES, PAIRS, make_case

import bootcover as bc

pytestmark = pytest.mark.usefixtures("dense_references")

REPLICATES = 30
FAMILIES = {"reml", "logit", "poisson", "negative_binomial", "gamma"}
RECOVERED = [pair for pair in PAIRS if pair[0] in FAMILIES or pair[1] == "intercept"]
RECOVERED += [(outcome, "intercept") for outcome in FURTHER]


def assert_centred(model, responses):
    """Within Monte Carlo error, beyond a bias of half an estimate's sd that likelihood fits may have."""
    estimates = bc.refit(model, responses, n_jobs=1).params
    assert not estimates.isna().any(axis=None)
    distance = (estimates.mean() - model.params) / estimates.std()
    assert distance.abs().max() < 0.5 + 4 / np.sqrt(len(estimates)), distance


@pytest.mark.parametrize(("outcome", "structure"), RECOVERED)
def test_simulate_then_recover(outcome, structure):
    truth = make_case(outcome, structure, clusters=80, rows_each=12).true_model()
    assert_centred(truth, bc.simulate(truth, REPLICATES, seed=1))


def test_residual_variance_by_group_is_simulated_and_recovered():
    case = make_case("reml", "intercept", clusters=80, rows_each=12)
    extra = np.random.default_rng(1).normal(0, 2, len(case.y)) * (case.table["f"] == "q")
    model = case.fit(case.table.assign(y=case.y + extra), dispersion="~ f")
    assert list(model.log_sigma_coef) == pytest.approx(
        [np.log(0.7), np.log(np.hypot(0.7, 2) / 0.7)], abs=0.15
    )
    assert_centred(model, bc.simulate(model, REPLICATES, seed=1))


@pytest.mark.parametrize("structure", ["intercept", "two_slopes", "nested", "crossed_slope", "crossed_ar1"])
@pytest.mark.parametrize("outcome", ["ml", "weighted", "known_variance"])
def test_gaussian_draws_have_the_dense_mean_and_covariance(outcome, structure):
    case, n = make_case(outcome, structure), 20_000
    draws = bc.simulate(case.true_model(), n, seed=1)
    white = np.linalg.solve(np.linalg.cholesky(case.covariance), (draws - case.fixed).T)
    assert np.abs(white.mean(axis=1)).max() < 5 / np.sqrt(n)
    assert np.abs(np.cov(white) - np.eye(len(white))).max() < 5 * np.sqrt(2 / n)


@pytest.mark.parametrize("outcome", [name for name in OUTCOMES if OUTCOMES[name][1]["family"] != "gaussian"])
def test_draws_have_the_distribution_of_an_independent_simulator(outcome):
    case, rng = make_case(outcome, "intercept"), np.random.default_rng(1)
    ours = bc.simulate(case.true_model(), 500, seed=1)
    theirs = np.array([case.draw(rng) for _ in range(500)])
    for summary in (np.mean, np.std, np.max):
        assert ks_2samp(summary(ours, axis=1), summary(theirs, axis=1), method="asymp").pvalue > 1e-4
