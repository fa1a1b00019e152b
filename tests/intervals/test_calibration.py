"""Does the default cover? A small version of benchmarks/league.py, against totals from the true model."""

from functools import cache

import pytest

import bootcover as bc

BINOMIAL, COUNTS = "cbind(y, n - y) ~ x + (1 | g)", "y ~ x + offset(log(n)) + (1 | g)"


def scenario(family, formula, clusters, sizes, intercept, sd, rows=1, **more):
    columns = {"n": sizes, "x": {"per": "g", "distribution": "even"}}
    return {
        "design": {"clusters": {"g": clusters}, "rows": rows, "columns": columns},
        "truth": {"formula": formula, "family": family, "coef": [intercept, 0.3], "sd": sd, **more},
    }


SCENARIOS = {
    "binomial": scenario("binomial", BINOMIAL, 8, [50, 100, 200], -0.5, 0.5),
    "poisson": scenario("poisson", COUNTS, 10, [10, 20, 40], 0, 0.25),
    "gaussian": scenario("gaussian", "y ~ x + (1 | g)", 8, [1], 1, 0.7, rows=[3, 6, 12], sigma=1),
    "near zero": scenario("poisson", COUNTS, 10, [10, 20, 40], 0, 0.02),
    # About six events in a data set, so many replicates have them in one cluster or in none.
    "rare": scenario("poisson", COUNTS, 12, [1, 2, 8], -2.3, 0.8),
}
USUAL = ["binomial", "poisson", "gaussian"]


@cache
def study(name):
    methods = ["pivot", "redraw"] if name in USUAL else ["pivot"]
    settings = bc.Study(seed=1, n_datasets=400, n_boot=79, methods=methods, **SCENARIOS[name])
    return bc.run_study(settings, n_jobs=1, progress=False)


def is_calibrated(name, method, most=0.96):
    """Existing and new clusters are both covered 94-96% of the time, within three Monte Carlo errors."""
    rows = study(name).table.query("method == @method")
    assert list(rows["target"]) == ["existing", "new"]
    slack = 3 * rows["coverage_randomised_se"]
    assert (slack < 0.03).all(), "the study is too small to tell"
    return rows["coverage_randomised"].between(0.94 - slack, most + slack).all()


@pytest.mark.parametrize("name", USUAL)
def test_pivot_covers(name):
    assert is_calibrated(name, "pivot")
    assert study(name).failures.empty


@pytest.mark.parametrize("name", USUAL)
def test_the_same_check_rejects_redraw(name):
    assert not is_calibrated(name, "redraw")


def test_pivot_covers_at_most_98_percent_near_zero_variance():
    assert is_calibrated("near zero", "pivot", most=0.98)


def test_rare_events_do_not_make_pivot_fail():
    result = study("rare")
    assert is_calibrated("rare", "pivot")
    assert (result.table["n_failed_refits"] == 0).all()
    # Only `fit` may refuse, where the data set itself has no event.
    assert result.failures["cause"].str.contains("no events at all").all()
    assert (result.table["n_failed"] < 20).all()
