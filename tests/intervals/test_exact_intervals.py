"""A balanced one-way design, where the cluster means are a normal sample and t intervals are exact."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cases import make_case
from support.predictive import assert_distribution, balanced_model, condition, ends, membership, new_rows

import bootcover as bc
from bootcover.intervals.methods import double

ONE_ROW, NEW_CLUSTER = pd.DataFrame({"g": [99]}), pd.DataFrame({"g": [99] * 4})


def population_distribution(y):
    return stats.t(len(y) - 1, y.mean(), stats.sem(y.mean(axis=1)))


def new_total_distribution(y):
    totals = y.sum(axis=1)
    return stats.t(len(y) - 1, totals.mean(), totals.std(ddof=1) * np.sqrt(1 + 1 / len(y)))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("sd", [1, 5])
def test_normal_is_the_exact_t_interval(sd, level):
    model, y = balanced_model(sd=sd)
    population = bc.predict(model, ONE_ROW, target="population", method="normal")
    np.testing.assert_allclose(
        ends(population, level)[0], population_distribution(y).interval(level), rtol=1e-3
    )
    total = bc.predict(model, NEW_CLUSTER, by="g", method="normal")
    np.testing.assert_allclose(ends(total, level)[0], new_total_distribution(y).interval(level), rtol=1e-3)


def test_normal_has_satterthwaites_degrees_of_freedom_for_one_new_row():
    model, y = balanced_model(sd=1)
    (m, n), between, within = y.shape, 4 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    parts = np.array([between * (1 + 1 / m) / n, within * (1 - 1 / n)])
    freedom = parts.sum() ** 2 / np.sum(parts**2 / [m - 1, m * (n - 1)])
    expected = stats.t(freedom, y.mean(), np.sqrt(parts.sum())).interval(0.95)
    np.testing.assert_allclose(ends(bc.predict(model, ONE_ROW, method="normal"))[0], expected, rtol=1e-4)


@pytest.mark.parametrize("structure", ["slope", "crossed", "ar1"])
def test_normal_uses_the_dense_prediction_error(structure):
    case = make_case("weighted", structure)
    model, new = case.fit(), new_rows(case)
    distribution, member = condition(case.at_estimates(model), new), membership(new, "region")
    covariance = (
        distribution.given_parameters + distribution.from_coefficients + np.diag(model.sigma**2 / new["w"])
    )
    lower, upper = ends(bc.predict(model, new, by="region", method="normal"), 0.5).T
    np.testing.assert_allclose((lower + upper) / 2, member @ distribution.mean, atol=1e-5)
    in_errors = (upper - lower) / 2 / np.sqrt(np.diag(member @ covariance @ member.T))
    assert np.all((in_errors > stats.norm.ppf(0.75)) & (in_errors < stats.t(5).ppf(0.75)))


def test_normal_keeps_counts_whole_and_possible():
    table = bc.predict(make_case("logit", "intercept", sd_factor=4).fit(), method="normal").intervals(0.99)
    assert (table["lower"].min(), (table["upper"] - table["size"]).max()) == (0, 0)
    assert not np.any(table[["lower", "upper"]] % 1)


@pytest.mark.parametrize(("method", "n_boot"), [("pivot", 39_999), ("double", 3999)])
def test_the_bootstrap_has_the_exact_t_distribution(method, n_boot):
    model, y = balanced_model()
    options = {"method": method, "n_boot": n_boot, "seed": 1}
    effective = 0.5 if method == "double" else 1  # its ranks and its pivots each have Monte Carlo error
    population = bc.predict(model, ONE_ROW, target="population", **options)
    assert_distribution(population.draws, population_distribution(y).cdf, effective)
    total = bc.predict(model, NEW_CLUSTER, by="g", **options)
    assert_distribution(total.draws, new_total_distribution(y).cdf, effective)


def test_double_extrapolates_a_drift_of_the_pivot(monkeypatch):
    """Inner pivots that sit 0.3 above the outer ones put the real one 0.3 below them."""
    model, _ = balanced_model()
    draws = []
    for drift in (0, 0.3):

        def pivots(units, parent, refits, rng, drift=drift):
            return rng.normal(drift * (len(parent) > 1), 1, (len(refits.y), 1))

        monkeypatch.setattr(double, "_pivots", pivots)
        prediction = bc.predict(model, ONE_ROW, target="population", method="double", n_boot=999, seed=1)
        draws.append(prediction.draws[0])
    assert (draws[1] - draws[0]).median() / draws[0].std() == pytest.approx(-0.3, abs=0.05)


def test_redraw_adds_the_sampling_variance_of_the_estimates():
    model, y = balanced_model()
    options = {"method": "redraw", "n_boot": 19_999, "seed": 1}
    mean = bc.predict(model, ONE_ROW, target="population", **options)
    assert_distribution(mean.draws, stats.norm(y.mean(), stats.sem(y.mean(axis=1))).cdf)
    total = bc.predict(model, NEW_CLUSTER, by="g", **options).draws
    assert total.var().item() == pytest.approx(y.sum(axis=1).var(ddof=1) * (1 + 1 / 6), rel=0.05)


def test_naive_leaves_out_the_noise_that_conditional_adds():
    """With almost no shrinkage, a refit predicts a cluster by its own mean, of variance sigma^2 / 4."""
    model, _ = balanced_model(sd=50)
    for method, variance in [("naive", 4), ("conditional", 4 + 4)]:
        draws = bc.predict(model, by="g", method=method, n_boot=9999, seed=1).draws
        np.testing.assert_allclose(draws.var(), variance * model.sigma**2, rtol=0.06)


def test_naive_leaves_out_a_new_clusters_effect():
    model, y = balanced_model()
    draws = bc.predict(model, NEW_CLUSTER, by="g", method="naive", n_boot=9999, seed=1).draws
    assert_distribution(draws, stats.norm(4 * y.mean(), stats.sem(y.sum(axis=1))).cdf)
