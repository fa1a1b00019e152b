import re

import numpy as np
import pandas as pd
import pytest
from diagnostics.experiments import HOLDOUTS, coverages, fit, panel
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bootcover as bc
from bootcover.diagnostics import folds
from bootcover.diagnostics.verdicts import verdict

QUICK = {"n_boot": 39, "seed": 1, "n_jobs": 1}
ENDS = ["estimate", "lower", "upper"]


def notes(result):
    return " ".join(result.notes)


@pytest.mark.parametrize("holdout", HOLDOUTS)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_right_model_covers_at_its_level(family, holdout):
    covered = coverages(40, family, holdout)
    assert covered.sem() < 0.01
    assert abs(covered.mean() - 0.9) < 3 * covered.sem()


def test_overdispersion_makes_the_pivots_back_test_fail_and_not_the_defaults():
    model, options = fit(panel(0, row_sd=0.8)), {"holdout": "periods", "time": "t", "last": 3, "seed": 1}
    result = bc.validate(model, method="pivot", **options)
    assert result.table["coverage"].item() < 0.9
    assert "too few for 95%" in notes(result)
    assert "too few" not in notes(bc.validate(model, **options))


@pytest.mark.parametrize("method", ["pivot", "plugin", "redraw"])
def test_a_held_out_clusters_outcomes_do_not_change_its_interval(method):
    table = panel(0, clusters=12)
    changed = table.assign(y=table["y"].where(table["g"] != 4, 3 * table["y"] + 20))
    before, after = (
        bc.validate(fit(data), folds=3, method=method, **QUICK).intervals.set_index("g")
        for data in (table, changed)
    )
    same_fold = before["fold"] == before["fold"][4]
    assert after["observed"][4] == 3 * before["observed"][4] + 160
    assert before[same_fold][ENDS].equals(after[same_fold][ENDS])
    assert (before[~same_fold]["estimate"] != after[~same_fold]["estimate"]).all()


def test_the_future_does_not_change_a_back_test():
    table = panel(1, "gaussian")
    changed = table.assign(y=table["y"] + 50 * (table["t"] >= 6), x=table["x"] + 9 * (table["t"] == 7))
    formula = "y ~ scale(x) + (1 + scale(x) || g)"
    before, after = (
        bc.validate(bc.fit(formula, data), holdout="periods", time="t", last=2, **QUICK).intervals
        for data in (table, changed)
    )
    assert before.query("t == 6")[ENDS].equals(after.query("t == 6")[ENDS])
    assert not np.allclose(before.query("t == 7")["estimate"], after.query("t == 7")["estimate"])


def test_a_fold_is_a_fresh_fit_with_its_own_transforms_and_the_models_options():
    table = panel(2, "gaussian", clusters=6).assign(w=lambda d: 1 + d["t"], x=lambda d: d["x"] + d["g"])
    options = {"weights": "w", "reml": False, "dispersion": "~ t"}
    formula = "y ~ I((x - mean(x))^2) + (1 | g)"  # here the centre changes the fit
    result = bc.validate(bc.fit(formula, table, **options), folds="each", **QUICK)
    for cluster, estimate in result.intervals[["g", "estimate"]].to_numpy():
        by_hand = bc.fit(formula, table[table["g"] != cluster], **options)
        expected = bc.predict(by_hand, table[table["g"] == cluster], by="g", **QUICK).intervals()
        assert estimate == pytest.approx(expected["estimate"].item(), rel=1e-9)


def test_periods_are_held_out_by_default_where_they_can_be_forecast():
    def chosen(table, formula="y ~ (1 | g)", options=(), **fitting):
        result = bc.validate(bc.fit(formula, table, **fitting), method="plugin", **dict(options), **QUICK)
        return result.intervals["fold"].unique().tolist() if result.holdout == "periods" else result.holdout

    table = panel(0, clusters=6).rename(columns={"t": "year"})
    assert chosen(table) == ["4", "5", "6", "7"]
    assert chosen(table.query("year < 4")) == ["3"]
    assert chosen(table, options={"holdout": "periods"}) == ["7"]
    assert chosen(table.assign(year=table["year"] // 3, month=1 + table["year"] % 3)) == [
        "1:2",
        "1:3",
        "2:1",
        "2:2",
    ]
    assert chosen(table.query("year < 3")) == chosen(table, time=False) == "clusters"
    assert chosen(table, "y ~ factor(year) + (1 | g)") == chosen(table, options={"folds": 2}) == "clusters"
    with pytest.raises(bc.BootcoverError, match="needs time"):
        chosen(table, options={"holdout": "periods"}, time=False)


def test_each_refit_knows_the_time_and_no_row_without_one():
    seen = []

    def spy(task):
        seen.append((task.model.design.options["time"], len(task.model.y)))
        return lambda level: (task.estimate, task.estimate)

    table = panel(0, clusters=6).assign(age=lambda d: d["t"].where(d.index != 7)).drop(columns="t")
    named = bc.validate(bc.fit("y ~ (1 | g)", table, time="age"), last=1, method=spy, **QUICK)
    bc.validate(bc.fit("y ~ (1 | g)", table), time="age", last=1, method=spy, **QUICK)
    assert set(seen) == {("age", 42)}
    assert named.table["n_intervals"].item() == 5 and "1 rows with no age" in notes(named)


def test_grand_totals_fail_under_period_shocks_until_the_formula_has_them():
    table = panel(0, times=26, shock_sd=0.5)
    models = [bc.fit(f"y ~ x + (1 | g){more}", table, family="poisson") for more in ("", " + (1 | t)")]
    result = bc.validate(*models, last=20, method="pivot", n_boot=99, seed=1, n_jobs=1)
    grand = result.grand.intervals
    assert grand["observed"].tolist() == table.groupby("t")["y"].sum()[-20:].tolist() * 2
    np.testing.assert_allclose(grand["estimate"], result.intervals.groupby(["model", "t"])["estimate"].sum())
    plain, shocks = result.grand.table["coverage"]
    assert plain <= 0.5 < 0.75 <= shocks
    assert re.search(r"model 1, pivot, grand total: [^:]* is too few", notes(result))
    assert "20 grand totals that all predicted, model 2, pivot has the lowest" in notes(result)
    assert str(result).count("grand total  pivot") == 2


def test_a_method_that_cannot_give_a_grand_total_keeps_its_other_results():
    def by_cluster(task):
        return lambda level: (0.0 * task.labels["g"], 99.0 + task.labels["g"])

    result = bc.validate(fit(panel(0)), last=2, method=["plugin", by_cluster], **QUICK)
    assert result.table["n_intervals"].tolist() == [60, 60] and result.failures.empty
    assert result.grand.table["method"].tolist() == ["plugin"]
    assert "No grand total for by_cluster in 2 fold(s): The method raised KeyError" in notes(result)


def test_models_are_compared_on_the_same_folds_and_the_totals_that_all_predict():
    table = panel(6, clusters=12).assign(
        soil=lambda d: np.where(d["g"] == 7, "peat", np.where(d["g"] % 2, "clay", "sand"))
    )
    models = {
        "plain": fit(table, "negative_binomial"),
        "soil": bc.fit("y ~ soil + (1 | g)", table, family="poisson"),
    }
    options = {"folds": 3, "method": "plugin", "level": 0.8, **QUICK}
    result = bc.validate(models, **options)
    alone = bc.validate(models["soil"], **options).intervals
    together = result.intervals.query("model == 'soil'").drop(columns="model").reset_index(drop=True)
    pd.testing.assert_frame_equal(together, alone)
    assert result.table[["model", "n_intervals"]].to_numpy().tolist() == [["plain", 12], ["soil", 11]]
    assert result.failures[["g", "model"]].to_numpy().tolist() == [[7, "soil"]]
    common = result.intervals.query("g != 7")
    scores = [
        bc.score(part, "observed").table["interval_score"].item() for _, part in common.groupby("model")
    ]
    compared = result.comparison.query("totals == 'cluster'")
    np.testing.assert_allclose(compared["interval_score"], scores)
    np.testing.assert_allclose(compared["relative_score"], np.divide(scores, min(scores)))


def test_grand_totals_of_different_clusters_are_not_compared():
    table = panel(6, clusters=12).assign(
        soil=lambda d: np.where(d["g"] == 7, "peat", np.where(d["g"] % 2, "clay", "sand"))
    )
    models = [fit(table), bc.fit("y ~ soil + (1 | g)", table, family="poisson")]
    result = bc.validate(models, folds=3, method="plugin", **QUICK)
    assert result.comparison.query("totals == 'grand'")["n_intervals"].tolist() == [2, 2]


def test_models_of_different_data_are_refused():
    table = panel(0, "gamma")
    for other, message in (
        (table[1:], "240 rows and 'model 2' to 239"),
        (table.assign(y=np.log(table["y"])), "different responses"),
    ):
        with pytest.raises(bc.BootcoverError, match=message):
            bc.validate(fit(table, "gaussian"), fit(other, "gaussian"))


def test_without_an_offset_sizes_are_estimates_and_the_largest_totals_are_judged():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(1, 61), 8)
    table = panel(0, clusters=60).assign(y=level * rng.lognormal(0, 0.2, 480))
    result = bc.validate(bc.fit("y ~ (1 | g)", table), method="plugin", n_boot=199, seed=1)
    sizes = result.by("size")
    assert sizes["n_intervals"].tolist() == [60] * 4 and sizes["group"].str.startswith("estimate").all()
    largest = result.intervals.nlargest(60, "estimate")["covered"].mean()
    assert sizes["coverage"].iloc[-1] == pytest.approx(largest) and largest < 0.85 < sizes["coverage"].iloc[0]
    assert re.search(r"largest estimates: [^:]* is too few", notes(result))


def test_a_users_method_stands_beside_ours_and_cannot_see_the_outcomes():
    seen = set()

    def everything(task):
        seen.update(task.newdata.columns)
        return lambda level: (0 * task.estimate, 1e6 + 0 * task.estimate)

    model = fit(panel(3))
    result = bc.validate(model, folds=2, method=["plugin", everything], level=[0.8, 0.9], **QUICK)
    assert result.table[["method", "level"]].to_numpy().tolist() == [
        ["plugin", 0.8],
        ["everything", 0.8],
        ["plugin", 0.9],
        ["everything", 0.9],
    ]
    assert result.table["coverage"][[1, 3]].tolist() == [1, 1]
    assert "x" in seen and "y" not in seen
    alone = bc.validate(model, folds=2, method="plugin", level=0.8, **QUICK)
    assert alone.table.iloc[0].equals(result.table.iloc[0])


def test_a_back_test_reports_existing_and_new_clusters_apart():
    fleets = bc.example("fleets")
    model = bc.fit("claims ~ offset(log(exposure)) + (1 | fleet)", fleets, family="poisson")
    options = {"holdout": "periods", "time": "YEAR", "last": 2, **QUICK}
    result = bc.validate(model, method=["pivot", "fixed"], breakdown="region", **options)
    rows = result.intervals.query("method == 'pivot'").merge(fleets, on=["fleet", "year", "region"])
    assert len(rows) == (fleets["year"] >= 2024).sum()
    assert (rows["observed"] == rows["claims"]).all()
    assert (
        (rows["target"] == "new")
        == (rows["year"] == rows["fleet"].map(fleets.groupby("fleet")["year"].min()))
    ).all()
    assert result.table[["target", "method", "n_intervals"]].to_numpy().tolist() == [
        ["existing", "pivot", 105],
        ["existing", "fixed", 105],
        ["new", "pivot", 10],
    ]
    assert len(result.failures) == 10 and "Not scored for fixed: 10 total(s)" in notes(result)
    assert set(result.by("region")["group"]) == set(fleets["region"])
    portfolio = bc.validate(model, by=[], **options).intervals
    assert portfolio["observed"].tolist() == fleets.groupby("year")["claims"].sum()[-2:].tolist()


@pytest.mark.parametrize(
    "times",
    [
        ["week 8", "week 9", "week 10", "week 11"],
        ["Q3 2019", "Q4 2019", "Q1 2020", "Q2 2020"],
        ["2019Q3", "2019Q4", "2020Q1", "2020Q2"],
        ["30/11/2019", "31/12/2019", "15/01/2020", "02/02/2020"],
        pd.to_datetime(["2019-11-30", "2019-12-31", "2020-01-15", "2020-02-02"]),
        pd.Categorical(["May", "Jun", "Jul", "Aug"], ["May", "Jun", "Jul", "Aug"], ordered=True),
    ],
)
def test_the_last_period_is_the_latest(times):
    table = panel(4, times=4).assign(when=lambda d: pd.Series(times).take(d["t"]).array)
    result = bc.validate(fit(table.sample(frac=1, random_state=0)), holdout="periods", time="when", **QUICK)
    assert result.intervals.sort_values("g")["observed"].tolist() == table.query("t == 3")["y"].tolist()


@pytest.mark.parametrize("times", [["wet", "dry", "cold"], ["fall 2019", "spring 2020", "fall 2020"]])
def test_times_without_an_order_are_refused(times):
    table = panel(4, times=3).assign(when=lambda d: np.take(times, d["t"]))
    with pytest.raises(bc.BootcoverError, match="have no order"):
        bc.validate(fit(table), holdout="periods", time="when")


def test_totals_keep_their_ids_however_those_sort():
    ids = np.array(["-1", "-2", "1.10", "1.5", "1e3", "20", "a", "=b"])
    table = panel(5, clusters=8).assign(method=lambda d: ids[d["g"]])
    table.loc[3, "x"] = np.nan
    result = bc.validate(bc.fit("y ~ x + (1 | method)", table, family="poisson"), folds=2, **QUICK)
    observed = result.intervals.set_index("data.method")["observed"]
    assert observed.to_dict() == table.dropna().groupby("method")["y"].sum().to_dict()
    assert "1 rows with missing values" in notes(result)


def test_only_the_cluster_with_an_unseen_level_is_lost_and_it_is_named():
    table = panel(6, clusters=12).assign(
        soil=lambda d: np.where(d["g"] == 7, "peat", np.where(d["g"] % 2, "clay", "sand"))
    )
    result = bc.validate(bc.fit("y ~ soil + (1 | g)", table, family="poisson"), folds=3, **QUICK)
    assert result.failures[["g", "stage"]].to_numpy().tolist() == [[7, "predict"]]
    assert "'peat'" in notes(result) and "row 57" in notes(result) and "1 total(s) (7)" in notes(result)
    assert result.table["n_intervals"].item() == 11


def test_a_fold_that_cannot_be_fitted_is_counted_and_named():
    table = panel(7, clusters=6).assign(y=lambda d: d["y"] * (d["g"] == 2))
    result = bc.validate(fit(table), folds="each", method="plugin", **QUICK)
    assert result.failures[["g", "fold", "stage"]].to_numpy().tolist() == [[2, "3", "fit"]]
    assert "1 of 6 fold(s) (3)" in notes(result) and "no events" in notes(result)


def test_nothing_scored_is_an_error_with_the_cause():
    model = bc.fit("y ~ factor(t) + (1 | g)", panel(8, clusters=5), family="poisson")
    with pytest.raises(bc.BootcoverError, match=r"No total could be scored.*'7'"):
        bc.validate(model, holdout="periods", time="t", **QUICK)


def test_scoring_the_fitted_clusters_is_labelled_optimistic():
    result = bc.validate(fit(panel(9)), holdout="none", **QUICK)
    assert "optimistic" in result.table["holdout"].item()
    assert "optimistic" in str(result).splitlines()[0] and "optimistic" in result._repr_html_()
    assert "evidence" not in notes(result)


def test_the_outermost_factor_is_held_out_by_default():
    table = panel(10).assign(plot=lambda d: d["t"] // 4)
    model = bc.fit("y ~ (1 | g/plot)", table, family="poisson")
    assert bc.validate(model, folds=2, **QUICK).table[["target", "n_intervals"]].to_numpy().tolist() == [
        ["new", 30]
    ]
    assert bc.validate(model, by=["g", "plot"], folds=2, **QUICK).table["n_intervals"].sum() == 60


def test_the_seed_fixes_the_result_for_any_number_of_jobs():
    model = fit(panel(11))
    first = bc.validate(model, folds=2, n_jobs=1)
    assert first.intervals.equals(bc.validate(model, folds=2, seed=first.seed, n_jobs=2).intervals)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 7), min_size=2, max_size=9), st.integers(2, 12), st.integers(0, 99))
def test_every_row_is_held_out_once_and_its_cluster_stays_in_the_fit(sizes, count, seed):
    cluster = np.repeat(np.arange(len(sizes) + 1), [*sizes, 2])
    design = bc.fit(
        "y ~ (1 | g)", pd.DataFrame({"g": cluster, "y": 1 + cluster % 3}), family="poisson"
    ).design
    split = folds.split_rows(design, ["g"], count, np.random.default_rng(seed))
    assert ((split.fold >= 0) == (np.bincount(cluster)[cluster] > 1)).all()
    assert np.ptp(np.bincount(split.fold[split.fold >= 0], minlength=len(split.names))) <= 1
    for fold in range(len(split.names)):
        assert set(cluster[split.fitted_rows(fold)]) == set(cluster)
    assert ("single row" in " ".join(split.notes)) == (1 in sizes)


def test_17_of_20_is_no_evidence_against_95_percent():
    assert verdict(17, 20, 0.95, 17).startswith(
        "17 of 20 covered is no evidence against 95% (so few happen 7.5%"
    )
    assert "too few" in verdict(16, 20, 0.95, 16)
    assert "wider" in verdict(200, 200, 0.95, 200)
    assert "no evidence" in verdict(200, 200, 0.95, 190)
    assert "no evidence" in verdict(200, 200, 0.95, None) and "too few" in verdict(180, 200, 0.95, None)
    assert "998.8 of 1,094 covered with ties randomised (1,040 without) is too few" in verdict(
        1040, 1094, 0.95, 998.8
    )
    # Sixteen or fewer is what the test rejects, and that has an 80% chance at the coverage it names.
    assert "below 74%" in verdict(20, 20, 0.95, 20)
    assert stats.binom.cdf(16, 20, 0.735) > 0.8 > stats.binom.cdf(16, 20, 0.745)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "cluster"}, "Did you mean 'clusters'"),
        ({"holdout": "rows", "last": 2}, 'belongs to holdout="periods"'),
        ({"holdout": "periods", "time": "t", "last": 8}, "leaves none to fit"),
        ({"holdout": "periods", "time": "t", "last": 0}, "last must be"),
        ({"holdout": "periods", "time": "t", "folds": 3}, "folds belongs"),
        ({"holdout": "rows", "by": ["g", "t"]}, "has one row"),
        ({"folds": 1}, "at least 2"),
        ({"by": "gg"}, "Did you mean 'g'"),
        ({"by": 3}, "by must be"),
        ({"by": [], "folds": 2}, "two clusters"),
        ({"breakdown": "t", "folds": 2}, "varies within"),
        ({"method": "pivto"}, "Did you mean 'pivot'"),
        ({"method": ["pivot", "pivot"]}, "Two methods"),
        ({"method": []}, "at least one method"),
        ({"level": 95}, "between 0 and 1"),
        ({"level": 0.99, "n_boot": 99}, "199 replicates"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(bc.BootcoverError, match=message):
        bc.validate(fit(panel(0, clusters=5)), **options)
