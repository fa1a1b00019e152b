"""With plenty of data the pivot's intervals are those of the fitted model, which have closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bootcover as bc

AR1 = "ar1(0 + factor(t) | g)"
OPTIONS = {"method": "pivot", "n_boot": 999, "seed": 1, "n_jobs": 1}
NODES, WEIGHTS = special.roots_hermitenorm(60)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
DISTRIBUTIONS = {
    "gamma": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    "negative_binomial": lambda mean, shape: stats.nbinom(shape, shape / (shape + mean)),
    "poisson": lambda mean, shape: stats.poisson(mean),
}


def fitted(family, terms, sd, clusters=100, times=8):
    rng, row = np.random.default_rng(0), np.arange(clusters * times)
    correlation = (0.85 if terms == AR1 else 1.0) ** np.abs(np.subtract.outer(*[np.arange(times)] * 2))
    effects = rng.multivariate_normal(np.zeros(times), sd**2 * correlation, clusters).ravel()
    y = DISTRIBUTIONS[family](np.exp(4 + effects), 2.0).rvs(random_state=rng)
    return bc.fit(
        f"y ~ 1 + {terms}", pd.DataFrame({"g": row // times, "t": row % times, "y": y}), family=family
    )


@pytest.mark.parametrize("terms", ["(1 | g)", AR1])
@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_a_new_row_has_the_fitted_noise(family, terms):
    model = fitted(family, terms, sd=0.5)
    new = pd.DataFrame({"g": 1000 + np.arange(10), "t": 0})
    draws = bc.predict(model, new, **OPTIONS).draws.to_numpy()
    distribution = DISTRIBUTIONS[family](
        np.exp(model.coef.iloc[0] + model.random[0].sd[0] * NODES), model.shape
    )
    for chance in (0.025, 0.1, 0.5, 0.9, 0.975):
        found = WEIGHTS @ distribution.cdf(np.quantile(draws, chance))
        assert found == pytest.approx(chance, abs=0.008 + 0.06 * min(chance, 1 - chance))


@pytest.mark.parametrize("terms", ["(1 | g)", AR1])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_population_average_includes_the_effects_variance(family, terms):
    """It is exp(intercept + sd^2 / 2), which is twice the average with no variance."""
    model = fitted(family, terms, sd=1.2)
    draws = bc.predict(model, pd.DataFrame({"g": [0], "t": 0}), target="population", **OPTIONS).draws
    logs, variance = np.log(draws.to_numpy()), model.random[0].sd[0] ** 2
    assert np.median(logs) == pytest.approx(model.coef.iloc[0] + variance / 2, abs=0.06)
    if terms == "(1 | g)":  # the errors of a normal sample's mean, and of half its variance
        assert logs.std() == pytest.approx(np.sqrt((variance + variance**2 / 2) / 100), rel=0.15)


@pytest.mark.parametrize(
    ("family", "noise"), [("gamma", {"shape": 3}), ("tweedie", {"phi": 1.2, "power": 1.5})]
)
def test_next_period_is_not_overcovered_where_ar1_effects_are_confounded_with_the_noise(family, noise):
    truth = {
        "formula": "y ~ 1 + ar1(0 + factor(period) | g)",
        "family": family,
        "coef": 3,
        "sd": 0.5,
        "corr": 0.8,
    }
    study = bc.Study(
        design={"clusters": {"g": 11}, "rows": 1, "periods": 7},
        truth=truth | noise,
        targets=[{"target": "existing", "newdata": "next_period"}],
        methods=["pivot"],
        levels=[0.8],
        n_datasets=60,
        n_boot=39,
        seed=1,
    )
    row = bc.run_study(study, n_jobs=1, progress=False).table.iloc[0]
    assert row["coverage_randomised"] == pytest.approx(0.8, abs=3 * row["coverage_randomised_se"])
    assert row["coverage_randomised_se"] < 0.01


@pytest.mark.parametrize("family", ["gamma", "lognormal"])
def test_a_dozen_positive_values_give_no_absurd_upper_limit(family):
    """Most clusters have one or none, so some replicates are fitted exactly, with no standard error."""
    rng, cluster = np.random.default_rng(0), np.arange(120) % 12
    for _ in range(8):
        amounts = np.exp(rng.normal(0, 0.5, 12)[cluster] + rng.normal(0, 0.7, 120))
        y = amounts * (rng.permutation(120) < 12)
        table = pd.DataFrame({"g": cluster, "x": rng.normal(size=120), "y": y})
        model = bc.fit("y ~ x + (1 | g)", table, family=family, hurdle="~ 1")
        means = bc.predict(model, by="g", quantity="mean", **OPTIONS | {"n_boot": 119}).intervals()
        assert means["upper"].max() < 1000 * y.sum()


def test_nor_do_they_where_an_ar1_term_is_confounded_with_lognormal_noise():
    rng, row = np.random.default_rng(1), np.arange(120)
    for _ in range(4):
        y = rng.lognormal(0, 1, 120) * (rng.permutation(120) < 12)
        table = pd.DataFrame({"g": row % 12, "t": row // 12, "y": y})
        model = bc.fit(f"y ~ 1 + {AR1}", table, family="lognormal", hurdle="~ 1")
        means = bc.predict(model, by="g", quantity="mean", **OPTIONS | {"n_boot": 119}).intervals()
        assert means["upper"].max() < 1000 * y.sum()
