"""Every structure against its covariance written out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from support import structured
from support.structured import TERMS, data, model, new_rows, row_covariance

import bootcover as bc
from bootcover.intervals.totals.targets import build_targets
from bootcover.intervals.totals.units import Units

pytestmark = pytest.mark.usefixtures("dense_references")

NAMES = [name for name in TERMS if not name.startswith("smooth")]


def fitted_covariance(name, fit, table):
    return row_covariance(name, table, fit.random[0].sd, fit.random[0].corr)


@pytest.mark.parametrize("name", NAMES)
def test_the_likelihood_is_the_multivariate_normals(name):
    fit = model(name, reml=False)
    covariance = fitted_covariance(name, fit, data(name)) + fit.sigma**2 * np.eye(len(fit.y))
    exact = multivariate_normal(fit.design.rows.x @ fit.coef, covariance).logpdf(fit.y)
    assert fit.loglik == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_totals_and_their_errors_are_those_of_kriging(name):
    fit, new, n = model(name), new_rows(), len(data(name))
    whole = fitted_covariance(name, fit, pd.concat([data(name), new]))
    inverse = np.linalg.inv(whole[:n, :n] + fit.sigma**2 * np.eye(n))
    sums = pd.get_dummies(new["g"]).to_numpy(float).T
    x, new_x, across = (
        fit.design.rows.x,
        sums @ np.column_stack([np.ones(16), new["x"]]),
        sums @ whole[n:, :n],
    )
    expected = new_x @ fit.coef + across @ inverse @ (fit.y - x @ fit.coef)
    left = new_x - across @ inverse @ x
    variance = sums @ whole[n:, n:] @ sums.T - across @ inverse @ across.T
    variance += left @ np.linalg.inv(x.T @ inverse @ x) @ left.T

    found = bc.predict(fit, new, by="g", method="plugin", n_boot=39, seed=1).intervals()
    assert found["estimate"].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert found["target"].tolist() == ["existing", "existing", "new", "new"]
    units = Units(fit.problem, build_targets(fit.design, new, by="g"))
    assert sum(units.errors(fit.state, fit.y, np.ones(16)))[0] == pytest.approx(np.diag(variance), rel=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_simulated_rows_and_new_ones_have_that_covariance(name):
    fit, rng, count = model(name), np.random.default_rng(1), 20_000
    table = pd.concat([data(name)[:30], new_rows()], ignore_index=True)
    placement = Units(fit.problem, build_targets(fit.design, table)).placement
    effects = placement.extend(fit.state, fit.fitter.simulator.effects(fit.state, "redraw", count, rng), rng)
    expected = fitted_covariance(name, fit, table)
    error = np.cov(placement.predictor(fit.state, effects).T) - expected
    assert np.abs(error).max() < 5 * np.sqrt(2 / count) * expected.max()


@pytest.mark.parametrize("penalised", [False, True])
@pytest.mark.parametrize(
    ("family", "points"), [("gaussian", 1), ("poisson", 1), ("binomial", 9), ("gamma", 1)]
)
@pytest.mark.parametrize("name", TERMS)
def test_the_gradient_is_the_objectives_slope(name, family, points, penalised):
    fit = model(name, family, quadrature=1)
    problem, size = fit.problem.with_quadrature(points), fit.problem.index.size
    point = fit.penalised_estimate.state.point[0] + np.random.default_rng(2).normal(0, 0.1, size)
    point[problem.index.diagonal[0]] *= -1
    points = np.vstack([point, point + 1e-4 * np.eye(size), point - 1e-4 * np.eye(size)])
    near = problem.evaluate(points, fit.y, penalised)[0].state.modes
    fits, gradients = problem.evaluate(points, fit.y, penalised, near)
    slopes = (fits.loglik[1 + size :] - fits.loglik[1 : 1 + size]) / 2e-4
    assert gradients[0] == pytest.approx(slopes, rel=1e-3, abs=2e-3)


@pytest.mark.parametrize("name", TERMS)
def test_the_parameters_give_the_same_likelihood_back(name):
    fit = model(name, "poisson")
    again = fit.fitter.at(fit.y, coef=fit.coef, random=[(block.sd, block.corr) for block in fit.random])
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-5)


def test_twins_make_a_singular_matrix_which_fits_as_if_they_were_one():
    table, twin = data("covariance"), {"g01": "g00"}
    twins = structured.KINSHIP.loc[(same := [twin.get(g, g) for g in structured.LABELS]), same]
    twins.index = twins.columns = structured.LABELS
    singular = bc.fit("count ~ x + (1 | g)", table, family="poisson", covariance={"g": twins})
    merged = bc.fit(data=table.replace({"g": twin}), **structured.arguments("covariance", "poisson"))
    assert singular.loglik == pytest.approx(merged.loglik, abs=1e-4)


def test_a_pedigree_is_as_sparse_as_its_inverse_and_fits_with_one_row_an_animal():
    rng, n = np.random.default_rng(0), 300
    paths = np.eye(n)
    for child in range(30, n):
        paths[child] = paths[rng.choice(child, 2, replace=False)].mean(axis=0)
        paths[child, child] = np.sqrt(0.5)
    labels = [f"a{k}" for k in range(n)]
    table = pd.DataFrame({"animal": labels, "y": paths @ rng.normal(size=n) + rng.normal(size=n)})
    kinship = pd.DataFrame(paths @ paths.T, labels, labels)
    fit = bc.fit("y ~ 1 + (1 | animal)", table, covariance={"animal": kinship}, reml=False)
    covariance = fit.random[0].sd ** 2 * kinship.to_numpy() + fit.sigma**2 * np.eye(n)
    assert fit.loglik == pytest.approx(
        multivariate_normal(np.full(n, fit.coef.iloc[0]), covariance).logpdf(fit.y)
    )
    assert fit.problem.layout.link_start[-1] <= 3 * n
