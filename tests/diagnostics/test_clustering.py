import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from diagnostics.experiments import fit, panel

import bootcover as bc


def check(model):
    return bc.check(model, n_boot=39, seed=1, n_jobs=1)


def textbook_table():
    """200 clusters of 5, whose mean squares give a correlation of exactly 0.30, and a naive t of 2.5."""
    rng, arm = np.random.default_rng(0), np.repeat([-1.0, 1.0], 100)
    within = rng.normal(size=(200, 5))
    within -= within.mean(axis=1, keepdims=True)
    between = sm.OLS(rng.normal(size=200), sm.add_constant(arm)).fit().resid
    noise = within * np.sqrt(0.7 * 800 / (within**2).sum())
    noise += between[:, None] * np.sqrt(2.2 * 198 / (5 * between @ between))
    effect = 2.5 * np.sqrt((noise**2).sum() / 998 / 1000)
    y = effect * arm[:, None] + noise
    return pd.DataFrame({"g": np.repeat(range(200), 5), "arm": np.repeat(arm, 5), "y": y.ravel()})


def test_clusters_of_5_with_correlation_30_percent():
    result = check(bc.fit("y ~ arm + (1 | g)", textbook_table()))
    assert result.clustering["icc"].item() == pytest.approx(0.3, abs=1e-5)
    assert result.design_effect == pytest.approx(2.2, abs=1e-4)
    assert round(result.effective_n) == 455
    arm = result.standard_errors.iloc[1]
    assert arm["t_ignoring"] == pytest.approx(2.5)
    assert arm[["t_gee", "t_mixed"]].tolist() == pytest.approx([1.69, 1.69], abs=0.01)
    text = " ".join(str(result).split())
    assert (
        "1,000 rows count as 455" in text and "a t of 2.5 that ignores clusters is really about 1.69" in text
    )


@pytest.mark.parametrize(
    ("formula", "family", "drawn"),
    [
        ("y ~ x + (1 + x | g)", "gaussian", {"slope_sd": 0.5}),
        ("y ~ (1 | g) + (1 | t)", "gaussian", {"trend": 0.2}),
        ("y ~ ar1(0 + factor(t) | g)", "gaussian", {"serial_sd": 1}),
        ("y ~ x + (1 | g/half)", "poisson", {"serial_sd": 0.4}),
        ("y ~ x + (1 | g)", "negative_binomial", {}),
        ("y ~ x + (1 | g)", "gamma", {}),
        ("cbind(y, n - y) ~ x + (1 | g)", "binomial", {}),
    ],
)
def test_the_design_effect_is_the_simulated_variance_ratio(formula, family, drawn):
    table = panel(0, family, **drawn).sample(frac=0.7, random_state=0).assign(half=lambda d: d["t"] // 4)
    model = bc.fit(formula, table, family=family)
    y = bc.simulate(model, 30_000, seed=1)
    independent = y.mean(axis=0) * (1 - y.mean(axis=0) / 12) if family == "binomial" else y.var(axis=0)
    assert check(model).design_effect == pytest.approx(y.sum(axis=1).var() / independent.sum(), rel=0.03)


def test_a_binary_outcome_has_a_correlation_on_each_scale():
    model = bc.fit("I(y > 3) ~ (1 | g)", panel(1), family="binomial")
    row, variance = check(model).clustering.iloc[0], model.random[0].sd[0] ** 2
    pairs = bc.simulate(model, 5000, seed=1).reshape(-1, 8)
    assert row["icc_link"] == pytest.approx(variance / (variance + np.pi**2 / 3))
    assert row["icc"] == pytest.approx(np.corrcoef(pairs.T)[np.triu_indices(8, 1)].mean(), abs=0.005)
    assert row["design_effect"] == pytest.approx(1 + 7 * row["icc"])


def test_credibility_is_buhlmann_straubs():
    table = panel(2, "gaussian").sample(frac=0.5, random_state=0).assign(w=lambda d: 1.0 + d["t"])
    model = bc.fit("y ~ (1 | g)", table, weights="w")
    volume = table.groupby("g")["w"].sum().to_numpy()
    expected = volume / (volume + (model.sigma / model.random[0].sd[0]) ** 2)
    np.testing.assert_allclose(check(model).credibility["credibility"], expected)


def test_a_variance_of_zero_costs_nothing_and_earns_no_credibility():
    table = panel(3, "gaussian")
    result = check(
        bc.fit("y ~ (1 | g)", table.assign(y=table["y"] - table.groupby("g")["y"].transform("mean")))
    )
    assert result.design_effect == 1 and not result.credibility["credibility"].any()
    assert "singular" in str(result)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "gamma"])
def test_the_marginal_errors_are_a_glms_and_its_cluster_sandwich(family):
    table = panel(4, family).assign(n=lambda d: 12 + d["t"], x=lambda d: 1000 + 50 * d["x"])
    x, y, options = sm.add_constant(table["x"].to_numpy()), table["y"].to_numpy(float), {}
    if family == "gaussian":
        model, options = bc.fit("y ~ x + (1 | g)", table, weights="n"), {"var_weights": table["n"]}
    elif family == "binomial":
        model, y = fit(table, family), y / table["n"].to_numpy()
        options = {"family": sm.families.Binomial(), "var_weights": table["n"]}
    else:
        model = bc.fit("y ~ x + offset(log(n)) + (1 | g)", table, family=family)
        kind = sm.families.Poisson if family == "poisson" else sm.families.Gamma
        options = {"family": kind(sm.families.links.Log()), "offset": np.log(table["n"])}
    plain = sm.GLM(y, x, **options).fit(tol=1e-12)
    scores = pd.DataFrame(plain.model.score_obs(plain.params, scale=plain.scale)).groupby(table["g"]).sum()
    sandwich = np.sqrt(((scores.to_numpy() @ plain.cov_params()) ** 2).sum(axis=0))
    errors = check(model).standard_errors
    for column, expected in (
        ("estimate_marginal", plain.params),
        ("se_ignoring", plain.bse),
        ("se_gee", sandwich),
    ):
        np.testing.assert_allclose(errors[column], expected, rtol=1e-4)
    np.testing.assert_allclose(errors["se_mixed"], model.se)


def test_separation_leaves_the_marginal_errors_blank_and_says_so():
    table = panel(5).assign(dry=lambda d: d["t"] == 0, y=lambda d: d["y"] * (d["t"] > 0))
    result = check(bc.fit("y ~ dry + (1 | g)", table, family="poisson"))
    assert result.standard_errors["se_gee"].isna().all() and "separation" in str(result)
