"""The GLM baselines, against statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from support.cases import make_case
from support.predictive import assert_distribution, assert_moments, ends

import bootcover as bc
from bootcover.intervals.methods import fixed
from bootcover.model.glm import fit_glm

LINKS = {
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
}
OUTCOMES = ["ml", "weighted", "known_variance", *LINKS, "poisson", "negative_binomial", "gamma"]


def columns(case, method):
    if method == "independent":
        return case.x
    dummies = [pd.get_dummies(t.cluster(case.table), drop_first=True) for t in case.terms]
    return np.hstack([case.x, *dummies]).astype(float)


def reference(case, x):
    name, w = case.options["family"], case.table["w"].to_numpy()

    def fit(family, y=case.y, scale=None, **options):
        glm = sm.GLM(y, x, family, offset=case.offset, **options)
        return glm.fit(scale=scale, tol=1e-12, tol_criterion="params", maxiter=500)

    def negative_binomial(alpha):
        return fit(sm.families.NegativeBinomial(alpha=alpha))

    if name == "binomial":
        return fit(sm.families.Binomial(LINKS[case.options["link"]]()), np.c_[case.y, case.trials - case.y])
    if name == "negative_binomial":
        freedom = len(x) - x.shape[1]
        return negative_binomial(
            optimize.brentq(lambda a: negative_binomial(a).pearson_chi2 - freedom, 0.01, 9)
        )
    if "known_variance" in case.options:
        return fit(sm.families.Gaussian(), scale=1.0, var_weights=1 / w)
    if name == "gaussian":
        return fit(sm.families.Gaussian(), var_weights=w if "weights" in case.options else None)
    return fit(sm.families.Poisson() if name == "poisson" else sm.families.Gamma(sm.families.links.Log()))


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_the_fit_equals_statsmodels(outcome):
    case = make_case(outcome, "intercept")
    model, expected = case.fit(), reference(case, case.x)
    glm = fit_glm(model, case.x, case.y, model.design.rows.trials)
    scale = glm.pearson / glm.freedom if outcome in ("ml", "weighted", "gamma") else 1
    np.testing.assert_allclose(glm.coef, expected.params, atol=1e-6)
    np.testing.assert_allclose(scale * np.linalg.inv(glm.root @ glm.root.T), expected.cov_params(), rtol=1e-4)


@pytest.mark.parametrize(("method", "structure"), [("independent", "slope"), ("fixed", "crossed")])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_rows_mean_has_statsmodels_wald_distribution(outcome, method, structure):
    case = make_case(outcome, structure, clusters=6, rows_each=12, sd_factor=0.5)
    case = replace(case, table=case.table[case.table["g"] > 0])
    x = columns(case, method)
    glm = reference(case, x)
    freedom = glm.df_resid if outcome in ("ml", "weighted", "gamma") else np.inf
    distribution = stats.t(
        freedom, x[0] @ glm.params + case.offset[0], np.sqrt(x[0] @ glm.cov_params() @ x[0])
    )
    row = case.table.head(1)
    draws = bc.predict(case.fit(), row, quantity="mean", method=method, n_boot=19_999, seed=1).draws
    assert_distribution(glm.family.link(draws.to_numpy() / np.ravel(case.trials)[0]), distribution.cdf)


@pytest.mark.parametrize("method", ["independent", "fixed"])
def test_a_gaussian_total_has_the_exact_t_distribution_of_least_squares(method):
    case = make_case("weighted", "intercept", clusters=3, rows_each=4)
    x, own = columns(case, method), (case.table["g"] == 1).to_numpy()
    glm, summed = reference(case, x), x[own].sum(axis=0)
    variance = summed @ glm.cov_params() @ summed + glm.scale * np.sum(1 / case.table["w"][own])
    draws = bc.predict(case.fit(), by="g", method=method, n_boot=19_999, seed=1).draws[1]
    assert_distribution(draws, stats.t(glm.df_resid, summed @ glm.params, np.sqrt(variance)).cdf)


@pytest.mark.parametrize("outcome", ["poisson", "logit", "negative_binomial", "gamma"])
def test_a_total_has_the_glms_outcome_noise_and_parameter_error(outcome):
    case = make_case(outcome, "intercept", clusters=60, rows_each=15, sd_factor=0.5)
    glm, own = reference(case, case.x), (case.table["g"] == 30).to_numpy()
    mean, trials = glm.mu[own], np.broadcast_to(case.trials, len(own))[own]
    slopes = (trials / glm.family.link.deriv(mean)) @ case.x[own]
    noise = mean * (1 - mean) * trials if outcome == "logit" else glm.scale * glm.family.variance(mean)
    draws = bc.predict(case.fit(), case.table[own], by="g", method="independent", n_boot=9999, seed=1).draws
    assert_moments(draws, trials @ mean, noise.sum() + slopes @ glm.cov_params() @ slopes)


def test_sparse_and_dense_columns_give_the_same_intervals(monkeypatch):
    model, tables = make_case("gamma", "nested").fit(), []
    for limit in (0, np.inf):
        monkeypatch.setattr(fixed, "_DENSE_VALUES", limit)
        tables.append(ends(bc.predict(model, by="g", method="fixed", n_boot=7999, seed=1), 0.5))
    np.testing.assert_allclose(*tables, rtol=0.05)


def test_clusters_with_no_events_or_no_failures_get_half_of_each():
    table = pd.DataFrame({"g": range(4), "y": [0, 7, 12, 20], "n": 20})
    model = bc.fit("cbind(y, n - y) ~ 1 + (1 | g)", table, family="binomial")
    logits = bc.predict(model, quantity="mean", method="fixed", n_boot=9999, seed=1).draws / 20
    events, failures = np.array([0.5, 7, 12, 20.5]), np.array([20.5, 13, 8, 0.5])
    assert_moments(np.log(logits / (1 - logits)), np.log(events / failures), 1 / events + 1 / failures)
    lower, upper = ends(bc.predict(model, method="fixed", seed=1)).T
    assert (lower[0], upper[3]) == (0, 20)
    assert 2 <= upper[0] <= 8
    assert 12 <= lower[3] <= 18


@pytest.mark.parametrize("target", ["new", "population"])
def test_fixed_is_for_existing_clusters(target):
    with pytest.raises(bc.NotApplicableError, match="existing clusters only"):
        bc.predict(make_case("poisson", "intercept").fit(), by="g", target=target, method="fixed")


def test_fixed_cannot_change_a_covariate_of_the_cluster():
    tanks = bc.example("tanks")
    model = bc.fit("cbind(survived, density - survived) ~ predators + (1 | tank)", tanks, family="binomial")
    assert len(bc.predict(model, tanks, method="fixed", n_boot=39).intervals()) == len(tanks)
    with pytest.raises(bc.NotApplicableError, match="constant within"):
        bc.predict(model, tanks.assign(predators="yes"), method="fixed")


@pytest.mark.parametrize("method", ["independent", "fixed"])
def test_a_level_with_no_events_is_an_error(method):
    case = make_case("poisson", "intercept")
    table = case.table[case.table["g"] > 2]
    model = case.fit(table.assign(y=(1 + table["y"]) * (table["f"] == "p")))
    with pytest.raises(bc.FitError, match="no finite estimate"):
        bc.predict(model, method=method)
