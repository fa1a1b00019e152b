"""Designs and true data, against closed forms and numerical integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bootcover as bc
from bootcover.studies import replay
from bootcover.studies.spec.models import EffectDistribution
from bootcover.studies.truth.effects import draw_standard, quadrature


def data_set(design, truth, targets="existing", index=0, **settings):
    return replay(bc.Study(seed=3, design=design, truth=truth, targets=targets, **settings), index)


def gaussian(formula, **truth):
    return {"formula": formula, "coef": 0, "sigma": 1e-6} | truth


def test_nested_layout_with_columns_at_each_level():
    columns = {
        "x": {"per": "site", "distribution": "even", "low": 0, "high": 1},
        "day": {"per": "position", "values": [0, 7, 14]},
    }
    design = {"clusters": {"site": 3, "plot": [1, 2]}, "rows": [2, 3], "columns": columns}
    table = data_set(design, gaussian("y ~ 1 + (1 | site/plot)", sd=[1, 1])).table
    assert table["plot"].tolist() == [1, 1, 2, 2, 2, 3, 3, 4, 4, 4]
    assert table["x"].tolist() == [0, 0, 0.5, 0.5, 0.5, 0.5, 0.5, 1, 1, 1]
    assert table["day"].tolist() == [0, 7, 0, 7, 14] * 2


def test_crossed_effects_add_up_and_each_has_its_own_sd():
    design = {"clusters": {"a": 150, "b": 150}, "layout": "crossed"}
    table = data_set(design, gaussian("y ~ 1 + (1 | a) + (1 | b)", sd={"b": 5, "a": 1}), n_truth=1).table
    y = table.pivot(index="a", columns="b", values="y").to_numpy()
    assert np.abs(y - y.mean(0) - y.mean(1)[:, None] + y.mean()).max() < 1e-4
    assert (y.mean(1).std(), y.mean(0).std()) == pytest.approx((1, 5), rel=0.2)


def test_a_design_is_drawn_once_unless_it_is_to_be_redrawn():
    design = {"clusters": {"g": 20}, "rows": {"distribution": "lognormal", "mean": 1.5}}
    for redraw in (False, True):
        tables = [
            data_set(design | {"redraw": redraw}, gaussian("y ~ (1 | g)", sd=1), index=i).table
            for i in (0, 1)
        ]
        assert tables[0]["g"].equals(tables[1]["g"]) != redraw


def test_slopes_have_the_stated_covariance():
    design = {"clusters": {"g": 20_000}, "rows": 3, "columns": {"x": [0, 1, 2]}}
    truth = gaussian("y ~ x + (1 + x | g)", coef={"intercept": 5, "x": -1}, sd=[2, 0.5], corr=-0.6)
    y = data_set(design, truth, n_truth=1).table["y"].to_numpy().reshape(-1, 3)
    effects = np.array([y[:, 0], y[:, 1] - y[:, 0]])
    assert effects.mean(axis=1) == pytest.approx([5, -1], abs=0.05)
    assert np.cov(effects) == pytest.approx(np.array([[4, -0.6], [-0.6, 0.25]]), rel=0.06)


def test_serial_effects_decay_and_carry_into_the_next_period():
    targets = [{"name": kind, "target": kind, "newdata": "next_period"} for kind in ("existing", "new")]
    truth = gaussian("y ~ 1 + ar1(0 + factor(period) | g)", sd=2, corr=0.7)
    data = data_set({"clusters": {"g": 8000}, "periods": 3}, truth, targets, n_truth=20)
    y = data.table.pivot(index="g", columns="period", values="y").to_numpy()
    assert np.cov(y.T) == pytest.approx(4 * 0.7 ** np.abs(np.subtract.outer(range(3), range(3))), abs=0.2)
    assert (data.truth["existing"] - 0.7 * y[:, -1]).std() == pytest.approx(2 * np.sqrt(1 - 0.49), rel=0.01)
    assert data.truth["new"].std() == pytest.approx(2, rel=0.01)
    assert abs(np.corrcoef(data.truth["new"][0], y[:, -1])[0, 1]) < 0.05
    assert set(data.newdata["existing"]["period"]) == {4}


def test_existing_clusters_keep_their_effect_and_new_ones_share_a_fresh_one():
    targets = ["existing", "new", {"name": "all", "target": "new", "by": []}, "population"]
    data = data_set(
        {"clusters": {"g": 9}, "rows": 4}, gaussian("y ~ (1 | g)", coef=3, sd=1), targets, n_truth=5000
    )
    assert data.truth["existing"][0] == pytest.approx(data.table.groupby("g")["y"].sum(), abs=1e-4)
    assert data.truth["new"].std() == pytest.approx(4, rel=0.02)
    assert data.truth["all"].std() == pytest.approx(4 * 3, rel=0.04)
    assert data.truth["population"].tolist() == [[12] * 9]
    assert not set(data.newdata["new"]["g"]) & set(data.table["g"].astype(str))


def test_residual_sd_follows_weights_groups_and_known_variances():
    design = {"clusters": {"g": 4}, "rows": 2, "columns": {"v": [4.0, 0.25], "sex": ["f", "m"]}}
    for noise, sds in [
        ({"known_variance": "v"}, [2, 0.5]),
        ({"weights": "v", "sigma": 3}, [1.5, 6]),
        ({"dispersion": "~ sex", "sigma": [3, 2]}, [3, 6]),
    ]:
        truth = {"formula": "y ~ (1 | g)", "coef": 0, "sd": 1} | noise
        draws = data_set(design, truth, {"name": "rows", "by": "row"}, n_truth=10_000).truth["rows"]
        assert draws.std(axis=0) == pytest.approx(sds * 4, rel=0.04)


@pytest.mark.parametrize(
    ("extra", "mean", "variance"),
    [
        ({"family": "poisson"}, 5, 5),
        ({"family": "negative_binomial", "shape": 2}, 5, 5 + 25 / 2),
        ({"family": "gamma", "shape": 2}, 5, 25 / 2),
        ({"family": "poisson", "zero_inflation": 0.2}, 4, 0.8 * 30 - 16),
        (
            {"family": "poisson", "overdispersion": 0.5},
            5 * np.exp(0.125),
            5 * np.exp(0.125) + 25 * (np.exp(0.5) - np.exp(0.25)),
        ),
    ],
)
def test_outcomes_have_their_moments(extra, mean, variance):
    truth = {"formula": "y ~ offset(log(e)) + (1 | g)", "coef": 0, "sd": 0} | extra
    targets = ["existing", {"name": "mean", "quantity": "mean"}]
    data = data_set({"clusters": {"g": 10}, "columns": {"e": 5}}, truth, targets, n_truth=20_000)
    assert (data.truth["existing"].mean(), data.truth["existing"].var()) == pytest.approx(
        (mean, variance), rel=0.03
    )
    assert data.truth["mean"] == pytest.approx(mean)


def mixture_density(u):
    sd = np.sqrt(1 + 0.1 * 0.9 * 16)
    return sd * (0.9 * stats.norm.pdf(u * sd, -0.4) + 0.1 * stats.norm.pdf(u * sd, 3.6))


DISTRIBUTIONS = [
    ({"distribution": "t", "df": 9}, stats.t(9, scale=np.sqrt(7 / 9)).pdf),
    ({"distribution": "skewed"}, stats.expon(-1).pdf),
    ({"distribution": "skewed", "skewness": -1}, stats.pearson3(-1).pdf),
    ({"distribution": "mixture", "share": 0.1}, mixture_density),
]


def expectation(function, density):
    return integrate.quad(lambda u: function(u) * density(u), -60, 60, points=[-5, -1, 2, 5])[0]


@pytest.mark.parametrize(("distribution", "density"), DISTRIBUTIONS)
def test_effects_are_standardised_and_follow_their_distribution(distribution, density):
    draws = draw_standard(EffectDistribution(**distribution), np.random.default_rng(0), (200_000,))
    nodes, weights = quadrature(EffectDistribution(**distribution))
    assert (weights @ nodes, weights @ nodes**2) == pytest.approx((0, 1), abs=1e-6)
    for cut in (-1.5, -0.5, 0.5, 1.5):
        assert (draws < cut).mean() == pytest.approx(
            integrate.quad(density, -30, cut, points=[-2])[0], abs=0.004
        )


@pytest.mark.parametrize(("distribution", "density"), [("normal", stats.norm.pdf), *DISTRIBUTIONS])
def test_population_average_integrates_over_the_true_distribution(distribution, density):
    truth = {"formula": "y ~ (1 | g)", "family": "binomial", "coef": 0.5, "sd": 1.5, "effects": distribution}
    data = data_set({"clusters": {"g": 3}, "rows": 10}, truth, "population")
    expected = 10 * expectation(lambda u: special.expit(0.5 + 1.5 * u), density)
    assert data.truth["population"] == pytest.approx(expected, rel=1e-5)


def test_an_infinite_population_average_is_refused():
    truth = {"formula": "y ~ (1 | g)", "family": "poisson", "coef": 0, "sd": 0.5, "effects": "t"}
    with pytest.raises(bc.BootcoverError, match="infinite"):
        data_set({"clusters": {"g": 3}}, truth, "population")


def test_the_truth_may_be_fitted_to_data_and_partly_overridden(tmp_path):
    tanks, formula = bc.example("tanks"), "cbind(survived, density - survived) ~ predators + (1 | tank)"
    model = bc.fit(formula, tanks, family="binomial")
    expected = bc.predict(model, by="tank", target="population", method="normal", seed=1).intervals()[
        "estimate"
    ]
    assert data_set(None, model, "population").truth["population"][0] == pytest.approx(expected, rel=1e-5)

    tanks.to_csv(tmp_path / "tanks.csv", sep=";", index=False)
    truth = {"formula": formula, "family": "binomial", "data": "tanks.csv", "sd": 0}
    data = replay(bc.Study(tmp_path, seed=1, truth=truth, targets="population"), 0)
    rates = special.expit(model.design.rows.x @ model.coef.to_numpy())
    assert data.truth["population"][0] == pytest.approx(pd.Series(rates * tanks["density"]), rel=1e-5)


@pytest.mark.parametrize(
    ("residuals", "reference"),
    [
        ({"distribution": "t", "df": 4}, stats.t(4, scale=0.5**0.5)),
        ("skewed", stats.expon(loc=-1)),
        ({"distribution": "skewed", "skewness": 1}, stats.gamma(4, loc=-2, scale=0.5)),
    ],
)
@pytest.mark.parametrize(("link", "mean"), [("identity", 1), ("log", np.e)])
def test_residuals_have_their_distribution_in_the_data_and_in_the_true_totals(
    residuals, reference, link, mean
):
    design = {"clusters": {"g": 2}, "rows": 5000, "columns": {"w": [1, 4]}}
    truth = gaussian("y ~ (1 | g)", coef=1, sd=0, sigma=3, weights="w", link=link, residuals=residuals)
    drawn = data_set(design, truth, {"name": "rows", "by": "row"}, n_truth=1)
    for outcomes in (drawn.table["y"], drawn.truth["rows"][0]):
        standard = (outcomes - mean) * np.sqrt(drawn.table["w"]) / 3
        assert stats.kstest(standard, reference.cdf).pvalue > 0.001
        assert stats.kstest(standard, "norm").pvalue < 1e-6


def test_only_a_gaussian_truth_has_residuals():
    truth = {"formula": "y ~ (1 | g)", "family": "poisson", "coef": 1, "sd": 1, "residuals": "t"}
    with pytest.raises(bc.BootcoverError, match=r"truth\.residuals is for the gaussian family"):
        data_set({"clusters": {"g": 5}, "rows": 3}, truth)


def test_a_design_may_be_rows_alone():
    assert len(data_set({"rows": 9}, gaussian("y ~ 1"), {"parameter": "sigma"}).table) == 9
