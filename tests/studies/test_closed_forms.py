"""Studies whose answers are known exactly."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from study_samples import run

import bootcover as bc

K, N = 5, 4  # clusters, and rows in each
DF_BETWEEN, DF_WITHIN = K - 1, K * (N - 1)


def one_way(sd, **settings):
    truth = {"formula": "y ~ 1 + (1 | g)", "coef": 2, "sd": sd, "sigma": 1}
    return bc.Study(seed=1, design={"clusters": {"g": K}, "rows": N}, truth=truth, **settings)


def is_near(row, name, exact):
    return abs(row[name] - exact) < 3.3 * row[f"{name}_se"]


@pytest.fixture(scope="module")
def intercept():
    """The clusters differ so much that no fit is singular, and the estimate over its se is Student's t."""
    return run(
        one_way(20, n_datasets=2000, methods="wald", targets={"parameter": "(Intercept)"}, levels=[0.8, 0.95])
    )


def test_a_z_interval_covers_as_students_t_says(intercept):
    for _, row in intercept.table.iterrows():
        exact = 2 * stats.t.cdf(stats.norm.ppf((1 + row["level"]) / 2), DF_BETWEEN) - 1
        assert is_near(row, "coverage", exact) and not is_near(row, "coverage", row["level"])
        wilson = stats.binomtest(round(2000 * row["coverage"]), 2000).proportion_ci(method="wilson")
        assert row[["coverage_low", "coverage_high"]].tolist() == pytest.approx(list(wilson))
        assert row["coverage_se"] == pytest.approx(np.sqrt(exact * (1 - exact) / 2000), rel=0.1)


def test_bias_and_errors_of_the_mean_with_the_monte_carlo_errors_of_normal_theory(intercept):
    row, sd = intercept.estimates.iloc[0], np.sqrt((20**2 + 1 / N) / K)
    assert (row["true"], row["n_datasets"]) == (2, 2000)
    exact = {
        "bias": (0, sd / np.sqrt(2000)),
        "empirical_se": (sd, sd / np.sqrt(2 * 2000)),
        "rmse": (sd, sd / np.sqrt(2 * 2000)),
        "model_se": (sd, sd / np.sqrt(2 * 2000 * DF_BETWEEN)),
    }
    for name, (value, error) in exact.items():
        assert is_near(row, name, value)
        assert row[f"{name}_se"] == pytest.approx(error, rel=0.12)
    kept = intercept.datasets().query("level == 0.8")
    assert row[["mean", "empirical_se"]].tolist() == pytest.approx(
        [kept["estimate"].mean(), kept["estimate"].std()]
    )
    assert row["model_se"] == pytest.approx(np.sqrt((kept["se"] ** 2).mean()))


def test_bias_and_rmse_of_a_new_clusters_total():
    row = run(
        one_way(1, n_datasets=400, n_boot=39, n_truth=10, methods="plugin", targets="new")
    ).estimates.iloc[0]
    of_a_total = N**2 + N
    assert is_near(row, "bias", 0) and is_near(row, "rmse", np.sqrt(of_a_total * (1 + 1 / K)))
    assert not is_near(row, "rmse", np.sqrt(of_a_total))


def test_size_and_power_of_the_chi_square_test_of_a_variance():
    def statistic(f):  # twice the gain in the restricted likelihood, from the ratio of the mean squares
        df = DF_BETWEEN + DF_WITHIN
        return df * np.log((DF_BETWEEN * f + DF_WITHIN) / df) - DF_BETWEEN * np.log(f)

    settings = {"tests": {"null": "y ~ 1"}, "methods": "chisq", "alpha": [0.05, 0.3], "n_datasets": 2000}
    result = run(one_way(None, grid={"truth.sd": [0, 0.7]}, **settings))
    assert result.table.empty and result.tests["null_is_true"].tolist() == [True, True, False, False]
    for _, row in result.tests.iterrows():
        critical = optimize.brentq(
            lambda f, alpha=row["alpha"]: statistic(f) - stats.chi2.isf(alpha, 1), 1, 100
        )
        exact = stats.f.sf(critical / (1 + N * row["truth.sd"] ** 2), DF_BETWEEN, DF_WITHIN)
        assert is_near(row, "rejected", exact)


def test_size_of_the_chi_square_test_of_equal_means():
    design = {"rows": K * N, "columns": {"g": list("abcde")}}
    truth = {"formula": "y ~ g", "coef": [1, 0, 0, 0, 0], "sigma": 1}
    study = bc.Study(seed=1, n_datasets=2000, design=design, truth=truth, tests="y ~ 1", methods="chisq")
    row = run(study).tests.iloc[0]
    critical = np.expm1(stats.chi2.isf(0.05, DF_BETWEEN) / (K * N)) * DF_WITHIN / DF_BETWEEN
    assert is_near(row, "rejected", stats.f.sf(critical, DF_BETWEEN, DF_WITHIN)) and row["null_is_true"]
    assert not is_near(row, "rejected", 0.05)


def test_a_t_tests_power():
    def t_test(task):
        y, arm = task.model.y, np.arange(10) % 2
        return stats.ttest_ind(y[arm == 0], y[arm == 1])

    def t_interval(task):
        return {"se": task.se, "df": 8}

    def power(alpha):
        critical, shift = stats.t.isf(alpha / 2, 8), 1.5 / np.sqrt(2 / 5)
        return stats.ncf.sf(critical**2, 1, 8, shift**2)

    study = bc.Study(
        seed=1,
        n_datasets=500,
        n_boot=39,
        design={"rows": 10, "columns": {"arm": [0, 1]}},
        truth={"formula": "y ~ arm", "coef": [0, 1.5], "sigma": 1},
        targets={"parameter": "arm", "methods": t_interval},
        tests={"null": "y ~ 1", "methods": [t_test, "bootstrap"]},
    )
    result = run(study)
    own, bootstrap = result.tests.iloc[0], result.tests.iloc[1]
    assert is_near(own, "rejected", power(0.05))
    assert result.table["excludes_zero"][0] == own["rejected"]
    # The bootstrap rejects beyond the second largest of 39 replicates, whose tail area is Beta(2, 38).
    assert is_near(
        bootstrap, "rejected", integrate.quad(lambda a: power(a) * stats.beta.pdf(a, 2, 38), 0, 1)[0]
    )
    wide = result.p_values().pivot(index="dataset", columns="method", values="p_value") <= 0.05
    difference = wide["t_test"].astype(int) - wide["bootstrap"]
    paired = result.test_differences.loc[0, ["rejected", "rejected_se"]].tolist()
    assert paired == pytest.approx([difference.mean(), difference.sem()], rel=0.01)
