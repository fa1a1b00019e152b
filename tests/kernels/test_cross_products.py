"""The Gaussian likelihood from cross-products, and its fallback to the rows, against dense algebra."""

import numpy as np
import pandas as pd
import pytest

import bootcover as bc

pytestmark = pytest.mark.usefixtures("dense_references")

FORMULAS = {
    "intercept": "y ~ x + (1 | g)",
    "no fixed effects": "y ~ 0 + (1 | g)",
    "many columns": "y ~ x * factor(h) + (x | g)",
    "three effects": "y ~ x + t + (x + t | g)",
    "crossed": "y ~ x + (1 | g) + (1 | h)",
    "crossed slopes": "y ~ x + (t | g) + (1 | h)",
    "three terms": "y ~ x + (1 | g) + (1 | h) + (1 | k)",
}


def make_table(kept=1.0, signal=1.0, copies=1):
    rng = np.random.default_rng(3)
    g, h = np.divmod(np.arange(18 * 9 * copies) // copies, 9)
    table = pd.DataFrame({"g": g, "h": h, "k": h % 3 + 3 * (g % 2), "t": h / 4, "x": rng.normal(size=len(g))})
    effects = rng.normal(size=18)[g] + rng.normal(size=9)[h]
    table["y"] = signal * table["x"] + effects + rng.normal(size=len(g))
    return table[rng.random(len(g)) < kept]


def dense_loglik(model, point):
    """Less a constant of the design, under REML."""
    problem, y = model.problem, model.y
    x, z = problem.coordinates.x(problem.rows), problem.coordinates.z(problem.rows)
    layout, loadings = problem.layout, np.zeros((len(y), problem.n_effects))
    for theta, row, column in zip(point, layout.theta_row, layout.theta_column, strict=True):
        loadings[np.arange(len(y)), problem.effects.touched[column]] += theta * z[row]
    root = np.linalg.cholesky(np.eye(len(y)) + loadings @ loadings.T)
    x, y = np.linalg.solve(root, x), np.linalg.solve(root, y)
    residuals, df = y - x @ np.linalg.lstsq(x, y)[0], problem.residual_df
    determinants = 2 * np.log(np.diag(root)).sum() + model.reml * np.linalg.slogdet(x.T @ x)[1]
    loglik = -(determinants + df * (1 + np.log(2 * np.pi * (residuals @ residuals) / df))) / 2
    return loglik, loadings.T @ np.linalg.solve(root.T, residuals)


def assert_matches_dense(model, points):
    found = [model.problem.evaluate(point, model.y) for point in points]
    constant = found[0][0].loglik[0] - dense_loglik(model, points[0])[0]
    assert model.reml or abs(constant) < 1e-8
    for point, (fits, gradient) in zip(points, found, strict=True):
        loglik, modes = dense_loglik(model, point)
        assert fits.loglik[0] == pytest.approx(loglik + constant, abs=1e-7)
        np.testing.assert_allclose(fits.state.modes[0], modes, atol=1e-7)
        steps = np.diag(1e-4 * np.maximum(np.abs(point), 0.3))
        falls = [
            dense_loglik(model, point - step)[0] - dense_loglik(model, point + step)[0] for step in steps
        ]
        np.testing.assert_allclose(gradient[0], falls / (2 * np.diag(steps)), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("kept", [1.0, 0.97, 0.8, 0.4])
@pytest.mark.parametrize("name", FORMULAS)
def test_value_gradient_and_modes_inside_and_on_the_boundary(name, kept, reml):
    model = bc.fit(FORMULAS[name], make_table(kept), reml=reml)
    layout = model.problem.layout
    assert layout.has_cross_products
    points = np.tile(np.random.default_rng(1).normal(size=layout.n_parameters), (4, 1))
    points[1, -1], points[2, 0], points[3, layout.diagonal_theta] = 0, 0, 1e-5
    assert_matches_dense(model, points)


@pytest.mark.parametrize("name", ["crossed", "crossed slopes", "three terms"])
@pytest.mark.parametrize("copies", [1, 3])
def test_balanced_crossed_clusters_are_reflected(name, copies):
    model = bc.fit(FORMULAS[name], make_table(copies=copies))
    layout = model.problem.layout
    assert 2 * len(layout.reflected.entry_row) <= len(layout.entry_row)
    assert_matches_dense(model, [np.linspace(0.5, 1.5, layout.n_parameters)])


@pytest.mark.parametrize(("signal", "theta"), [(300, 1), (1e5, 1), (1, 50), (1, 1000)])
def test_no_digits_are_lost_to_a_strong_signal_or_distant_clusters(signal, theta):
    model = bc.fit(FORMULAS["intercept"], make_table(signal=signal))
    assert_matches_dense(model, np.array([[0.5], [theta]]))


@pytest.mark.parametrize("formula", ["y ~ t + (1 | g)", "y ~ 1 + (1 | g) + (1 | h)"])
def test_a_balanced_refit_ends_after_one_step(formula):
    table = make_table()
    model = bc.fit(formula, table.assign(y=table["y"] + table["g"] / 2 + table["h"]))
    evaluations = model.estimate.refit(bc.simulate(model, 80, seed=1)).evaluations
    assert np.median(evaluations) == 2


def test_nearly_full_columns_are_padded_into_bundles():
    layout = bc.fit(FORMULAS["crossed"], make_table(0.85)).problem.layout
    assert np.array_equal(np.diff(layout.column_start)[:18], np.full(18, 10))
    assert np.isin(np.arange(16), layout.bundle_column).all()
