import numpy as np
import pandas as pd
import pytest
from diagnostics.experiments import FAULTS, fit, flags, panel
from scipy import stats
from support.references import PUBLIC, fit_like, load_fits, needs_public_data

import bootcover as bc
from bootcover.diagnostics.ranks import randomised_pit, tail_probabilities

QUICK = {"n_boot": 199, "seed": 1, "n_jobs": 1}


def checks(model, **options):
    return bc.check(model, **QUICK, **options).table.set_index("check")


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_the_right_model_is_flagged_no_more_than_it_should_be(family):
    flagged = flags(150, family, n_boot=79)
    assert flagged.shape[1] == 11
    assert flagged.sum().max() <= stats.binom.ppf(1 - 0.01 / 27, 150, 0.05)
    assert 0.02 < flagged.mean().mean() <= 0.055


@pytest.mark.parametrize("name", FAULTS)
def test_the_matching_check_flags_each_fault(name):
    fault, check = FAULTS[name]
    assert flags(20, "poisson", **fault)[check].mean() >= 0.8


def test_overdispersion_is_not_taken_for_a_slope_or_for_serial_correlation():
    assert flags(40, "poisson", row_sd=0.4)[["slope of x", "serial correlation"]].mean().max() <= 0.25


def test_a_trend_common_to_all_clusters_is_not_taken_for_a_random_slope():
    assert flags(40, "poisson", trend=0.1)["slope of t"].mean() <= 0.25


def test_skewed_effects_and_uneven_noise_are_flagged():
    table = panel(0, "gaussian", clusters=80)
    effects = np.random.default_rng(0).lognormal(0, 1.2, 80)
    assert checks(fit(table.assign(y=table["y"] + effects[table["g"]]), "gaussian")).loc["totals", "flagged"]
    uneven = checks(fit(panel(0, "gamma"), "gaussian"))
    assert uneven.loc[["tails", "variance trend"], "flagged"].all()
    assert "grows with the mean" in uneven.loc["variance trend", "meaning"]


def test_mending_the_model_clears_the_flag():
    table = panel(0, "gaussian", serial_sd=1, slope_sd=0.4)
    assert checks(fit(table, "gaussian")).loc[["serial correlation", "slope of x"], "flagged"].all()
    mended = checks(bc.fit("y ~ x + (x | g) + ar1(0 + factor(t) | g)", table))
    assert "slope of x" not in mended.index
    assert not mended.loc["serial correlation", "flagged"]


def test_the_observed_statistics_are_as_documented():
    table = panel(1).sample(frac=1, random_state=0)
    model = fit(table)
    mean = np.exp(
        model.coef @ [1 + 0 * table["x"], table["x"]] + model.effects["mode"].to_numpy()[table["g"]]
    )
    rows = table.assign(r=(table["y"] - mean) / np.sqrt(mean), w=mean).sort_values(["g", "t"])
    pairs = rows.assign(following=rows.groupby("g")["r"].shift(-1)).dropna()
    within = rows["x"] - (rows["w"] * rows["x"]).groupby(rows["g"]).transform("sum") / rows.groupby("g")[
        "w"
    ].transform("sum")
    scores = (np.sqrt(rows["w"]) * rows["r"] * within).groupby(rows["g"]).sum()
    information = (rows["w"] * within**2).groupby(rows["g"]).sum()
    scores -= information * scores.sum() / information.sum()
    expected = {
        "mean": table["y"].mean(),
        "spread": table.groupby("g")["y"].mean().std(ddof=0),
        "zeros": (table["y"] == 0).sum() - stats.poisson.pmf(0, mean).sum(),
        "dispersion": (rows["r"] ** 2).mean(),
        "serial correlation": pairs["r"]
        @ pairs["following"]
        / np.prod(np.linalg.norm(pairs[["r", "following"]], axis=0)),
        "slope of x": (scores**2).sum() / information.sum() / (rows["r"] ** 2).mean(),
    }
    assert checks(model, time="t")["observed"][list(expected)].to_dict() == pytest.approx(expected)


def test_each_total_is_placed_among_the_replicates_that_simulate_gives():
    table = panel(2)
    model = fit(table)
    totals = bc.check(model, **QUICK).totals
    replicates = bc.simulate(model, 199, seed=1).reshape(199, 30, 8).sum(axis=2)
    observed = table.groupby("g")["y"].sum().to_numpy()
    assert (totals["observed"] == observed).all()
    assert (totals["upper"] == np.quantile(replicates, 0.975, axis=0, method="inverted_cdf")).all()
    assert ((replicates < observed).sum(axis=0) / 200 < totals["pit"]).all()
    assert (totals["pit"] < ((replicates <= observed).sum(axis=0) + 1) / 200).all()


def test_the_pit_of_small_counts_is_uniform():
    rng = np.random.default_rng(0)
    assert (
        stats.kstest(randomised_pit(rng.poisson(0.3, (40, 30_000)).astype(float), rng)[0], "uniform").pvalue
        > 0.01
    )


def test_tail_probabilities_count_the_data_and_their_ties():
    values = np.array([[9, 9, 0, 5], *[[row, row, row, 5] for row in range(1, 10)]], float)
    assert tail_probabilities(values, np.array([False, True, True, True])).tolist() == [0.2, 0.4, 0.2, 1]


def test_a_covariate_that_the_formula_omits_is_found_in_any_units():
    table = panel(3).assign(far=lambda d: 1e9 + 1e3 * d["x"])
    result = checks(bc.fit("y ~ (1 | g)", table, family="poisson"), covariates=["x", "far"])
    assert result.loc["trend in x", "flagged"] and "rise with x" in result.loc["trend in x", "meaning"]
    assert result.loc["trend in far", "observed"] == pytest.approx(result.loc["trend in x", "observed"])


def test_checks_that_cannot_work_are_left_out_with_a_reason():
    tanks = bc.fit("cbind(survived, density - survived) ~ (1 | tank)", bc.example("tanks"), family="binomial")
    assert "no cluster has three times" in str(bc.check(tanks, **QUICK))
    binary = bc.check(bc.fit("I(y > 2) ~ x + (1 | g)", panel(4), family="binomial"), **QUICK)
    assert not {"zeros", "dispersion"} & set(binary.table["check"])
    assert "0/1 outcome" in str(binary)


def test_the_seed_fixes_the_result_for_any_number_of_jobs():
    model = fit(panel(5, clusters=200))
    first = bc.check(model, n_jobs=1)
    again = bc.check(model, seed=first.seed, n_jobs=2)
    assert first.table.equals(again.table) and first.totals.equals(again.totals)


def test_a_notebook_gets_tables_in_which_names_stay_text():
    table = panel(6).rename(columns={"g": "<b>g", "x": "<i>x"})
    model = bc.fit("y ~ `<i>x` + (1 | `<b>g`)", table, family="poisson")
    for page in (bc.check(model, **QUICK)._repr_html_(), bc.validate(model, folds=2, **QUICK)._repr_html_()):
        assert "<table" in page and "&lt;b&gt;g" in page and "<b>" not in page and "<i>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_boot": 20}, "at least 39"),
        ({"n_boot": 10**12}, "memory"),
        ({"by": []}, "two clusters"),
        ({"time": "when"}, "no column 'when'"),
        ({"time": 3}, "column's name"),
        ({"covariates": "word"}, "must hold numbers"),
        ({"covariates": "gap"}, "missing"),
    ],
)
def test_mistakes_are_named(options, message):
    model = fit(panel(0).assign(word="a", gap=lambda d: d["x"].where(d["t"] > 0)))
    with pytest.raises(bc.BootcoverError, match=message):
        bc.check(model, **options)


def test_a_table_is_not_a_model():
    for verb in (bc.check, bc.validate):
        with pytest.raises(bc.BootcoverError, match="Expected a model"):
            verb(pd.DataFrame())


@needs_public_data
@pytest.mark.parametrize(("name", "slope"), [("sleepstudy gamma", "Days"), ("contraception", "urbanY")])
def test_the_known_random_slopes_of_public_data_are_found(name, slope):
    reference = load_fits(PUBLIC)[name]
    assert checks(fit_like(reference, PUBLIC / "data" / reference["data"])).loc[
        f"slope of {slope}", "flagged"
    ]


def test_the_models_own_periods_are_checked_and_a_remedy_clears_the_flag():
    table = panel(0, shock_sd=0.4).rename(columns={"t": "year"})

    def checked(more):
        model = bc.fit(f"y ~ x + (1 | g){more}", table, family="poisson")
        return bc.check(model, n_boot=99, seed=1, n_jobs=1).table.set_index("check")

    assert "add (1 | year)" in checked("").loc["period shocks", "meaning"]
    assert not checked(" + (1 | year)").loc["period shocks", "flagged"]
    assert "period shocks" not in checked(" + factor(year)").index
