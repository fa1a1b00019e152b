"""Smooths' columns: as mixed models against R's (see scripts/reference_terms.R), and on new rows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from bootcover import BootcoverError
from bootcover.formula import splines
from bootcover.formula.expressions import Scope
from bootcover.formula.smooths import smooth_bases, smooth_variables
from bootcover.formula.syntax import parse
from bootcover.tables.columns import Columns
from bootcover.tables.kinds import Level, categories

pytestmark = pytest.mark.usefixtures("dense_references")

FOLDER = Path(__file__).parents[1] / "support" / "r_terms"
DATA, NEW = pd.read_csv(FOLDER / "data.csv"), pd.read_csv(FOLDER / "new.csv")
FITS = {fit["name"]: fit for fit in json.loads((FOLDER / "fits.json").read_text()) if "mgcv" in fit}
KINDS = ["s(x)", 's(x, bs = "cr")', 's(x, bs = "cc")']


def bases(call, table=DATA, new=None):
    scope = Scope(Columns(table, indexed=False), {}, fitting=True)
    fitted = smooth_bases(parse(call), scope)
    if new is None:
        return fitted
    state = pickle.loads(pickle.dumps(scope.state))
    return smooth_bases(parse(call), Scope(Columns(new, indexed=False), state, fitting=False))


def columns(call, table=DATA, new=None):
    return np.hstack([np.hstack([each.linear, each.wiggly]) for each in bases(call, table, new)])


def at(call, x, table=DATA):
    return columns(call, table, pd.DataFrame({"x": x}))


def mixed_model(formula, new=None):
    """The columns, and for each its curve's label and the number of its sd (-1 if it is not penalised)."""
    table = DATA if new is None else new.assign(g="")
    parts, count = [(np.ones((len(table), 1)), "", -1)], 0
    for _, term in parse(formula).args[1].summands():
        if term.text == "h":
            parts.append((table["h"].to_numpy()[:, None] == np.array(["q", "r"]), "", -1))
        elif term.is_call("s"):
            for each in bases(term.text, new=new):
                parts += [(each.linear, each.label, -1), (each.wiggly, each.label, count)]
                count += 1
        else:
            parts.append((table["g"].to_numpy()[:, None] == np.unique(DATA["g"]), "", count))
    matrices, labels, numbers = zip(*parts, strict=True)
    widths = [matrix.shape[1] for matrix in matrices]
    return np.hstack(matrices), np.repeat(labels, widths), np.repeat(numbers, widths)


def maximum(loglik, size):
    found = optimize.minimize(lambda point: -loglik(point), np.full(size, 0.0), method="BFGS", jac="3-point")
    return found.x, -found.fun


@pytest.mark.parametrize("name", [name for name in FITS if name.startswith("gaussian")])
def test_gaussian_fits_are_glmmtmbs_and_mgcvs(name):
    fit, y = FITS[name], DATA[name.removesuffix("_reml")].to_numpy()
    matrix, labels, numbers = mixed_model(fit["formula"])
    is_random, cross = numbers >= 0, matrix.T @ matrix
    integrated = is_random | fit["reml"]
    n = len(y) - (integrated & ~is_random).sum()

    def solve(log_ratios):
        penalty = np.exp(-2 * log_ratios)[numbers] * is_random
        precision = cross + np.diag(penalty)
        coef = np.linalg.solve(precision, matrix.T @ y)
        variance = (np.sum((y - matrix @ coef) ** 2) + penalty @ coef**2) / n
        logdet = np.linalg.slogdet(precision[integrated][:, integrated])[1] - np.log(penalty[is_random]).sum()
        return -(n * np.log(2 * np.pi * variance) + n + logdet) / 2, coef, precision, variance

    log_ratios, loglik = maximum(lambda point: solve(point)[0], numbers.max() + 1)
    _, coef, precision, variance = solve(log_ratios)
    assert loglik == pytest.approx(fit["loglik"], abs=1e-5)
    assert loglik == pytest.approx(fit["mgcv"]["loglik"], abs=1e-5)
    sds = np.exp(log_ratios[: len(fit["smooth_sd"])]) * variance**0.5
    np.testing.assert_allclose(sds, list(fit["smooth_sd"].values()), rtol=1e-3)
    edf = np.diag(np.linalg.solve(precision, cross))
    assert {label: edf[labels == label].sum() for label in set(labels) - {""}} == pytest.approx(
        fit["mgcv"]["edf"], abs=1e-3
    )
    np.testing.assert_allclose((matrix @ coef)[::5], fit["mgcv"]["fitted"], atol=1e-4)
    new = mixed_model(fit["formula"], NEW)[0]
    np.testing.assert_allclose(new @ coef, fit["mgcv"]["predicted"], atol=1e-4)
    scale = np.sum((y - matrix @ coef) ** 2) / (len(y) - edf.sum())  # mgcv's, under ML too
    errors = np.sqrt(scale * np.diag(new @ np.linalg.solve(precision, new.T)))
    np.testing.assert_allclose(errors, fit["mgcv"]["predicted_se"], rtol=1e-3)


@pytest.mark.parametrize("name", [name for name in FITS if name.startswith("poisson")])
def test_laplace_likelihoods_are_glmmtmbs(name):
    fit, y = FITS[name], DATA[name].to_numpy()
    matrix, _, numbers = mixed_model(fit["formula"])
    sds = np.array([*fit["smooth_sd"].values(), *(block["sd"][0] for block in fit["random"])])
    x, z = matrix[:, numbers < 0], matrix[:, numbers >= 0] * sds[numbers[numbers >= 0]]
    start = np.linalg.lstsq(np.hstack([x, z]), np.log(y + 0.5))[0][: x.shape[1]]

    def loglik(step):
        fixed, eta = x @ (start + step), np.log(y + 0.5)
        for _ in range(12):
            mean = np.exp(eta)
            precision = z.T @ (mean[:, None] * z) + np.eye(z.shape[1])
            effects = np.linalg.solve(precision, z.T @ (mean * (eta - fixed) + y - mean))
            eta = fixed + z @ effects
        penalty = effects @ effects + np.linalg.slogdet(precision)[1]
        return stats.poisson.logpmf(y, np.exp(eta)).sum() - penalty / 2

    assert maximum(loglik, x.shape[1])[1] == pytest.approx(fit["loglik"], abs=1e-5)


@pytest.mark.parametrize("call", [*KINDS, "s(x, k = 50)"])
@pytest.mark.parametrize("n", [60, 700, 5_000])
def test_units_origin_and_row_order_change_nothing(call, n):
    rng = np.random.default_rng(n)
    x, order = rng.gamma(3, size=n), rng.permutation(n)
    expected = columns(call, pd.DataFrame({"x": x}))
    np.testing.assert_allclose(columns(call, pd.DataFrame({"x": x[order]})), expected[order], atol=1e-12)
    for moved in (1e-9 * x, 86_400 * x + 1.7e9):
        np.testing.assert_allclose(columns(call, pd.DataFrame({"x": moved})), expected, atol=1e-6)


@pytest.mark.parametrize("call", KINDS)
def test_evenly_spaced_values_leave_nothing_to_rounding(call):
    x = np.arange(24.0)
    expected = columns(call, pd.DataFrame({"x": np.tile(x, 2)}))
    moved = np.concatenate([0.1 * x + 0.7, (x + 7) / 10])
    assert len(set(moved)) > len(x)
    np.testing.assert_allclose(columns(call, pd.DataFrame({"x": moved})), expected, atol=1e-9)


def test_many_values_give_the_curves_that_all_of_them_would(monkeypatch):
    table = pd.DataFrame({"x": np.random.default_rng(0).uniform(size=2_400)})
    subset = bases("s(x)", table)[0].wiggly[::20]
    monkeypatch.setattr("bootcover.formula.smooths.MAX_SMOOTH_KNOTS", 2_400)
    whole = bases("s(x)", table)[0].wiggly[::20]
    assert 0 < np.abs(subset @ subset.T - whole @ whole.T).max() < 0.01


def test_iterated_eigenvectors_are_the_direct_ones(monkeypatch):
    table = pd.DataFrame({"x": np.arange(300.0)})
    iterated = columns("s(x, k = 50)", table)
    monkeypatch.setattr(splines, "_FEW_KNOTS", 300)
    np.testing.assert_allclose(iterated, columns("s(x, k = 50)", table), atol=1e-8)


@pytest.mark.parametrize("call", KINDS)
def test_the_penalty_is_the_squared_curvature(call):
    grid = np.linspace(DATA["x"].min(), DATA["x"].max(), 4_001)
    bends = np.diff(bases(call, new=pd.DataFrame({"x": grid}))[0].wiggly, 2, axis=0)
    penalty = bends.T @ bends
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(8), atol=5e-3)


@pytest.mark.parametrize("call", [*KINDS, "s(log(x + 3), by = h)", "s(scale(x), by = z)"])
def test_one_new_row_is_the_fitted_row(call):
    for row in (0, 7, 100):
        np.testing.assert_allclose(columns(call, new=DATA.iloc[[row]])[0], columns(call)[row], atol=1e-12)


@pytest.mark.parametrize("call", KINDS[:2])
def test_beyond_the_data_a_curve_follows_its_tangent(call):
    for end, out in ((DATA["x"].min(), -1), (DATA["x"].max(), 1)):
        inside, edge, far = at(call, end + out * np.array([-1e-5, 0, 50]))
        np.testing.assert_allclose((far - edge) / 50, (edge - inside) / 1e-5, atol=1e-6)


def test_a_cycle_wraps_round():
    call, hours = 's(x, bs = "cc", knots = c(0, 24))', pd.DataFrame({"x": np.arange(24.0)})
    x = np.array([0, 0.5, 13, 23.9])
    for turns in (-2, 1, 100):
        np.testing.assert_allclose(at(call, x + 24 * turns, hours), at(call, x, hours), atol=1e-10)
    before, midnight, after = at(call, [24 - 1e-5, 0, 1e-5], hours)
    np.testing.assert_allclose((midnight - before) / 1e-5, (after - midnight) / 1e-5, atol=1e-5)


def test_each_level_has_its_own_rows_and_scale():
    made = bases("s(x, by = h)")
    assert [(each.label, each.level) for each in made] == [(f"s(x):h{level}", level) for level in "pqr"]
    for each in made:
        own = (DATA["h"] == each.level).to_numpy()
        assert np.sum(each.wiggly[own] ** 2) == pytest.approx(own.sum())
        assert not each.wiggly[~own].any() and not each.linear[~own].any()
    with pytest.raises(BootcoverError, match="'h' has the level 'west' in row 1"):
        bases("s(x, by = h)", new=pd.DataFrame({"x": [0.0], "h": ["west"]}))


def test_only_a_factor_known_to_be_ordered_loses_its_first_curve():
    def levels(column, by="h"):
        table = DATA.assign(h=column)
        return [each.level for each in bases(f"s(x, by = {by})", table, table.astype({"h": str}))]

    assert levels(pd.Categorical(DATA["h"], list("rqpz"), ordered=True)) == ["q", "p"]
    assert levels(pd.Categorical(DATA["h"], list("rqpz"))) == ["r", "q", "p"]
    assert levels(DATA["h"], "z > 0") == ["FALSE", "TRUE"]
    codes = np.arange(len(DATA))
    assert levels(categories(codes % 2, [Level("a"), Level("b")], True)) == ["a", "b"]
    labelled = [Level.of(text, code=code) for code, text in enumerate("abc")]
    assert levels(categories(codes % 3, labelled, True)) == ["a", "b", "c"]


@pytest.mark.parametrize(("call", "width"), list(zip(KINDS, (4, 4, 3), strict=True)))
def test_few_values_lower_the_default_k(call, width):
    table = pd.DataFrame({"x": [1, 2, 4, 8, 9] * 3})
    assert np.linalg.matrix_rank(columns(call, table)) == columns(call, table).shape[1] == width


@pytest.mark.parametrize("kind", ["tp", "cr", "cc"])
def test_an_outlier_leaves_the_columns_finite(kind):
    table = pd.DataFrame({"x": np.append(np.linspace(0, 1, 400), 1e6)})
    (made,) = bases(f's(x, k = 40, bs = "{kind}")', table)
    assert np.sum(made.wiggly**2) == pytest.approx(len(table))


def test_variables():
    assert [node.text for node in smooth_variables(parse("s(log(x), k = 5, by = f)"))] == ["log(x)", "f"]
    assert [node.text for node in smooth_variables(parse('s(x, bs = "cc", knots = c(0, 2 * pi))'))] == ["x"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("s()", "a column is needed"),
        ("s(3)", "a column is needed"),
        ("s(x, z)", r"only one covariate.*s\(x\) \+ s\(z\)"),
        ("s(x, 5)", "k = 5"),
        ("s(x, fx = TRUE)", "'fx' is not supported"),
        ("s(x, k = 5, k = 6)", "given twice"),
        ('s(x, bs = "ps")', "'ps' is not supported"),
        ("s(x, bs = cr)", "in quotes"),
        ('s(g, x, bs = "re")', r"\(1 \| g\)"),
        *[(f"s(x, k = {k})", "from 3 to 50") for k in ("2", "51", "4.5", "-1", "z", "'5'", "Inf", "TRUE")],
        ('s(x, k = 3, bs = "cc")', "from 4 to 50"),
        ('s(x, by = "h")', "without quotes"),
        ('s(x, bs = "cc", knots = c(0, period))', "knots must be numbers"),
        ("s(s(x))", "not supported|term of its own"),
    ],
)
def test_bad_calls_are_refused_without_data(call, message):
    with pytest.raises(BootcoverError, match=message):
        smooth_variables(parse(call))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("s(t, k = 7)", "more than the 6 distinct values"),
        ("s(0 * x)", "1 distinct value,"),
        ("s(z > 0)", "2 distinct values"),
        ('s(pmin(t, 1), bs = "cc")', "too few distinct values for a cycle"),
        ("s(h)", "must hold numbers"),
        ("s(log(t))", "must be finite"),
        ("s(x, by = 0 * z)", "does not vary"),
        ("s(x, by = z > 9)", "has 1 level"),
        ("s(x, by = factor(z))", "by takes 2 to 50"),
        ("s(x, knots = c(0, 1))", "two knots"),
        ('s(x, bs = "cc", knots = 12)', "the two ends"),
        ('s(x, bs = "cr", knots = c(0, 1, 1, 2))', "distinct"),
        ('s(x, bs = "cc", knots = c(0, Inf))', "finite"),
        ('s(x, bs = "cc", knots = 1:3)', "takes 4 to 50"),
        ('s(x, bs = "cr", k = 4, knots = 1:5)', "there are 5 knots"),
    ],
)
def test_what_the_data_cannot_support_is_refused(call, message):
    with pytest.raises(BootcoverError, match=message):
        bases(call)
