"""Fits equal the textbook's closed forms, and statsmodels where it fits the same model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize
from support.cases import make_case

import bootcover as bc

GROUPS, EACH = 9, 5


def one_way(sd):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(GROUPS, EACH))
    y = 10 + sd * rng.normal(size=(GROUPS, 1)) + noise - noise.mean(axis=1, keepdims=True)
    return y, pd.DataFrame({"y": y.ravel(), "g": np.repeat(np.arange(GROUPS), EACH)})


@pytest.mark.parametrize("reml", [True, False])
def test_balanced_one_way_design(reml):
    y, table = one_way(sd=2)
    within = y.var(axis=1, ddof=1).mean()
    of_means = y.mean(axis=1).var(ddof=int(reml))
    between = of_means - within / EACH
    model = bc.fit("y ~ 1 + (1 | g)", table, reml=reml)
    assert model.coef.iloc[0] == pytest.approx(y.mean())
    assert model.se.iloc[0] == pytest.approx(np.sqrt(of_means / GROUPS), rel=1e-4)
    assert model.sigma**2 == pytest.approx(within, rel=1e-4)
    assert model.random[0].sd[0] ** 2 == pytest.approx(between, rel=1e-4)
    assert model.aic == pytest.approx(6 - 2 * model.loglik)
    shrinkage = between / of_means
    np.testing.assert_allclose(model.effects["mode"], shrinkage * (y.mean(axis=1) - y.mean()), rtol=1e-4)
    np.testing.assert_allclose(model.effects["sd"], np.sqrt(between * (1 - shrinkage)), rtol=1e-4)
    assert not model.singular


def test_clusters_more_alike_than_chance_give_exactly_zero_variance():
    y, table = one_way(sd=0.05)
    model = bc.fit("y ~ 1 + (1 | g)", table)
    assert model.singular
    assert model.random[0].sd[0] == 0
    assert model.sigma == pytest.approx(y.std(ddof=1))


def test_balanced_crossed_design():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 2, (8, 1)) + rng.normal(0, 3, (1, 6)) + rng.normal(size=(8, 6))
    a, b = np.indices(y.shape).reshape(2, -1)
    model = bc.fit("y ~ 1 + (1 | a) + (1 | b)", pd.DataFrame({"y": y.ravel(), "a": a, "b": b}))
    residual = np.sum((y - y.mean(axis=0) - y.mean(axis=1, keepdims=True) + y.mean()) ** 2) / (7 * 5)
    variances = [y.mean(axis=1).var(ddof=1) - residual / 6, y.mean(axis=0).var(ddof=1) - residual / 8]
    assert model.sigma**2 == pytest.approx(residual, rel=1e-4)
    assert [block.sd[0] ** 2 for block in model.random] == pytest.approx(variances, rel=1e-4)


def test_meta_analysis_solves_the_likelihood_equation():
    rng = np.random.default_rng(0)
    v = rng.uniform(0.1, 2, 25)
    y = rng.normal(1, np.sqrt(1 + v))

    def score(variance):
        w = 1 / (variance + v)
        return np.sum(w**2 * (y - np.average(y, weights=w)) ** 2 - w)

    table = pd.DataFrame({"y": y, "v": v, "study": range(25)})
    model = bc.fit("y ~ 1 + (1 | study)", table, known_variance="v", reml=False)
    assert model.random[0].sd[0] ** 2 == pytest.approx(optimize.brentq(score, 0, 50), rel=1e-4)


@pytest.mark.parametrize(
    ("family", "link", "glm"),
    [
        ("poisson", None, sm.families.Poisson()),
        ("binomial", "logit", sm.families.Binomial()),
        ("binomial", "probit", sm.families.Binomial(sm.families.links.Probit())),
        ("binomial", "cloglog", sm.families.Binomial(sm.families.links.CLogLog())),
    ],
)
def test_identical_clusters_give_the_glm(family, link, glm):
    table = pd.DataFrame(
        {"x": [-1.0, 0, 1, 2, 3, 4] * 8, "y": [0, 1, 0, 1, 0, 1] * 8, "g": np.arange(48) // 6}
    )
    model = bc.fit("y ~ x + (1 | g)", table, family=family, link=link)
    expected = sm.GLM(table["y"], sm.add_constant(table["x"]), glm).fit(method="newton")
    assert model.singular
    assert model.loglik == pytest.approx(expected.llf, abs=1e-6)
    np.testing.assert_allclose(model.coef, expected.params, atol=1e-4)
    np.testing.assert_allclose(model.se, expected.bse, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The MLE may be on the boundary")
@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(
    ("structure", "random"),
    [
        ("intercept", {}),
        ("slope", {"re_formula": "~ x"}),
        ("nested", {"re_formula": "~ 1", "vc_formula": {"inner": "0 + C(inner)"}}),
    ],
)
def test_mixedlm(structure, random, reml):
    case = make_case("reml", structure, clusters=20)
    model = case.fit(reml=reml)
    expected = sm.MixedLM.from_formula("y ~ x + f", case.table, groups="g", **random).fit(
        reml=reml, method="powell", ftol=1e-12
    )
    assert model.loglik == pytest.approx(expected.llf, abs=1e-5)
    assert model.sigma**2 == pytest.approx(expected.scale, rel=1e-3)
    np.testing.assert_allclose(model.coef, expected.fe_params[["Intercept", "x", "f[T.q]"]], atol=1e-4)
    np.testing.assert_allclose(model.random[-1].covariance, expected.cov_re, atol=1e-3)
