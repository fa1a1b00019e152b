"""The report's opening sentences are true, given the Monte Carlo error."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.made_up_studies import MadeUpResult

from bootcover.report.study.definitions import BUILT_IN, definitions
from bootcover.report.study.findings import findings
from bootcover.studies.results.monte_carlo import rate_limits

GRID = {
    "design.clusters.site": [5, 10, 20, 40, 80],
    "truth.sd": [0.1, 0.5, 1, 2],
    "design.rows": range(1, 11),
}


def statements(result):
    return {subject: text for finding in findings(result) for subject, text in finding.statements}


def test_an_exact_method_is_seldom_accused_however_many_scenarios_there_are():
    results = [MadeUpResult(GRID, seed=seed).with_coverage(exact=lambda *point: 0.95) for seed in range(40)]
    assert all(((r.table.coverage - 0.95).abs() > 1.96 * r.table.coverage_se).any() for r in results)
    accused = sum("clearly" in statements(result)["exact"] for result in results)
    assert accused <= stats.binom.ppf(0.99, 40, 0.05)


def test_a_shortfall_is_counted_and_placed():
    result = MadeUpResult(GRID).with_coverage(wald=lambda n, sd, rows: 0.8 if sd == 2 else 0.95)
    text, lowest = statements(result)["wald"], result.table.loc[result.table.coverage.idxmin()]
    n, _, rows = result.factors.loc[lowest.scenario]
    assert "clearly below 95% in 50 of 200 scenarios (all with sd = 2)." in text
    assert f"The lowest was {lowest.coverage:.1%}" in text
    assert f"with clusters (site) = {n:g}, sd = 2, rows = {rows:g}." in text


def test_a_shortfall_that_no_one_scenario_shows_is_found_in_their_average():
    result = MadeUpResult(GRID, n_datasets=200).with_coverage(wald=lambda *point: 0.943)
    mean, error = result.table.coverage.mean(), np.sqrt((result.table.coverage_se**2).sum()) / 200
    assert f"{mean:.1%} (MCSE {100 * error:.2f}), is clearly below 95%." in statements(result)["wald"]


def test_scenarios_that_share_their_data_sets_are_not_counted_as_further_evidence():
    result = MadeUpResult({"n_boot": range(100, 300)}, n_datasets=200).with_coverage(wald=lambda n: 0.95)
    result.table = result.table.assign(coverage=0.94, coverage_se=0.0168)
    assert "clearly" not in statements(result)["wald"]


def test_a_small_study_claims_nothing_and_says_what_it_cannot_rule_out():
    result = MadeUpResult({"design.rows": [2]}, n_datasets=20).with_coverage(wide=lambda rows: 1.0)
    assert statements(result)["wide"] == (
        "Coverage was 100.0%, within Monte Carlo error of 95%. "
        f"The study cannot rule out one as low as {np.floor(1000 * 0.025 ** (1 / 20)) / 10}%."
    )


def test_size_is_told_from_power_and_a_liberal_tests_power_is_not_praised():
    result = MadeUpResult({"truth.coef.x": [0, 0.5]}, n_datasets=4000).with_tests(
        null_is_true=lambda effect: effect == 0,
        chisq=lambda effect: 0.1 + effect,
        bootstrap=lambda effect: 0.05 + effect,
    )
    found = statements(result)
    assert "clearly above 5%" in found["chisq"]
    assert "inflates" in found["chisq"]
    assert "within Monte Carlo error of 5%" in found["bootstrap"]
    assert "inflates" not in found["bootstrap"]
    assert f"Its power was {result.tests.rejected.iloc[-1]:.1%}" in found["bootstrap"]


@pytest.mark.parametrize("hits", [0, 1, 17, 49, 50])
def test_the_limits_of_a_share_of_data_sets_are_clopper_and_pearsons(hits):
    rate = hits / 50
    rows = pd.DataFrame([{"rate": rate, "rate_se": np.sqrt(rate * (1 - rate) / 49), "n_datasets": 50}])
    assert np.ravel(rate_limits(rows, "rate", 0.9)) == pytest.approx(
        stats.binomtest(hits, 50).proportion_ci(0.9)
    )


def test_the_limits_of_a_precise_rate_are_students():
    rows = pd.DataFrame([{"rate": 0.9, "rate_se": 0.001, "n_datasets": 12}])
    assert np.ravel(rate_limits(rows, "rate")) == pytest.approx(
        stats.t.interval(0.95, 11, 0.9, 0.001), abs=5e-5
    )


def test_a_users_method_is_not_defined_as_the_built_in_one_of_its_name():
    methods = pd.DataFrame(
        [
            ("wald", "function", "", "Ours"),
            ("theirs", "imported", "", "bootMer."),
            ("z", "built-in", "wald", ""),
        ],
        columns=["method", "source", "runs", "description"],
    )
    assert definitions(methods) == {
        "wald": "A function written for this study. Ours.",
        "theirs": "Computed by another program. bootMer.",
        "z": BUILT_IN["wald"],
    }
