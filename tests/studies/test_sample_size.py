"""The number of clusters for a power or a width, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats
from support.made_up_studies import MadeUpResult

import bootcover as bc

CLUSTERS = "design.clusters.site"


def t_test_power(n, effect):
    """Of the two-sided one-sample test at 5%, for a mean of `effect` standard deviations."""
    critical, shift = stats.t.ppf(0.975, n - 1), effect * np.sqrt(n)
    return stats.nct.sf(critical, n - 1, shift) + np.nan_to_num(stats.nct.cdf(-critical, n - 1, shift))


def needed(effect, power):
    sizes = np.arange(2, 160)
    return sizes[np.argmax(t_test_power(sizes, effect) >= power)]


def answers(sizes, effects, power=0.8, **study):
    result = MadeUpResult({CLUSTERS: sizes, "truth.coef": effects}, **study).with_tests(t=t_test_power)
    return result.sample_size(power=power)


@pytest.mark.parametrize("power", [0.5, 0.8, 0.9])
def test_without_monte_carlo_error_a_doubling_grid_gives_the_t_tests_size(power):
    table = answers([5, 10, 20, 40, 80, 160], [0.3, 0.5, 0.8], power, n_datasets=10**9)
    exact = [needed(effect, power) for effect in table["truth.coef"]]
    assert np.abs(table["clusters"] - exact).max() <= 1


def test_the_limits_hold_the_t_tests_size_about_as_often_as_they_claim():
    effects = list(np.linspace(0.3, 0.8, 300))
    table = answers([10, 20, 40, 80, 160], effects, n_datasets=300)
    exact = np.array([needed(effect, 0.8) for effect in effects])
    held = ~(table["clusters_low"] > exact) & ~(table["clusters_high"] < exact)
    assert 0.93 < held.mean() < 0.995
    assert (table["clusters_low"].fillna(0) <= table["clusters"]).all()
    assert (table["clusters"] <= table["clusters_high"]).all()


def test_a_grid_that_misses_the_goal_gives_no_number():
    table = answers([10, 20, 33], [0.1, 0.5, 2.0], n_datasets=400, seed=1).set_index("truth.coef")
    assert table.loc[0.1, "answer"] == "more than 33, the most tried"
    assert table.loc[0.1, ["clusters", "clusters_high"]].isna().all()
    assert table.loc[2.0, "answer"] == "at most 10, the fewest tried"
    assert np.isnan(table.loc[2.0, "clusters_low"])
    assert (
        "to more than 33)" in table.loc[0.5, "answer"]
    )  # 34 are needed, which this study cannot tell from 33


def test_a_power_of_one_says_little_about_where_the_goal_was_passed():
    (row,) = answers([5, 500], [0.5], n_datasets=200).itertuples()
    assert row.clusters_low <= needed(0.5, 0.8) <= row.clusters_high


def test_a_true_null_model_has_no_power():
    result = MadeUpResult({CLUSTERS: [10, 80], "truth.coef": [0, 0.5]})
    result.with_tests(t=t_test_power, null_is_true=lambda n, effect: effect == 0)
    assert list(result.sample_size(power=0.8)["truth.coef"]) == [0.5]


@pytest.mark.parametrize(
    ("grid", "goal", "message"),
    [
        ({CLUSTERS: [5, 9]}, {}, "either power or width"),
        ({CLUSTERS: [5, 9]}, {"power": 0.8, "width": 1}, "either power or width"),
        ({CLUSTERS: [5, 9]}, {"power": 80}, "between 0 and 1"),
        ({CLUSTERS: [5, 9]}, {"width": -1}, "positive"),
        ({CLUSTERS: [5, 9]}, {"width": 1}, "no intervals"),
        ({"design.rows": [5, 9]}, {"power": 0.8}, "varies no counts of clusters"),
        ({"truth.sd": [0.5, 1]}, {"power": 0.8, "over": "sd"}, "no sample size"),
        ({"design.rows": [5, 9]}, {"power": 0.8, "over": "row"}, "no factor 'row'"),
    ],
)
def test_a_wrong_question_is_named(grid, goal, message):
    with pytest.raises(bc.BootcoverError, match=message):
        MadeUpResult(grid).with_tests(t=lambda value: 0.5).sample_size(**goal)


def test_a_study_finds_the_clusters_that_a_t_test_and_its_interval_need():
    def means_of(task):
        return np.reshape(task.model.y, (-1, 2)).mean(axis=1)

    def t_test(task):
        means = means_of(task)
        return 2 * special.stdtr(len(means) - 1, -abs(means.mean()) / stats.sem(means))

    def t_interval(task):
        means = means_of(task)
        return {"estimate": means.mean(), "se": means.std(ddof=1) / np.sqrt(len(means)), "df": len(means) - 1}

    study = bc.Study(
        seed=1,
        n_datasets=300,
        targets=[{"parameter": "(Intercept)", "methods": [t_interval]}],
        tests=[{"null": "y ~ 0 + (1 | site)", "methods": [t_test]}],
        design={"rows": 2},
        truth={"formula": "y ~ 1 + (1 | site)", "coef": 0.7, "sd": 0.5**0.5, "sigma": 1},  # a mean's sd is 1
        grid={CLUSTERS: [12, 24]},
    )
    result = bc.run_study(study, n_jobs=1)
    (power,), (width,) = result.sample_size(power=0.8).itertuples(), result.sample_size(width=1).itertuples()
    assert 12 < power.clusters_low <= needed(0.7, 0.8) <= power.clusters_high < 24

    n = np.arange(2, 100)
    mean_sd = np.sqrt(2 / (n - 1)) * np.exp(special.gammaln(n / 2) - special.gammaln((n - 1) / 2))
    exact = n[np.argmax(2 * stats.t.ppf(0.975, n - 1) * mean_sd / np.sqrt(n) <= 1)]
    assert exact - 2 <= width.clusters_low <= exact <= width.clusters_high <= exact + 2
    assert width.coverage == pytest.approx(0.95, abs=0.03)
