"""`validate(ahead=)`: each horizon, and the sum over them."""

import shlex

import numpy as np
import pandas as pd
import pytest

import bootcover as bc
from bootcover.cli import run

QUICK = {"n_boot": 39, "seed": 1, "n_jobs": 1}
SERIAL = "y ~ ar1(0 + factor(year) | g)"


def walks(clusters=8, years=9, seed=0):
    """AR(1) effects with a correlation of 0.9, and a little noise."""
    rng, steps = np.random.default_rng(seed), np.arange(years)
    effects = rng.multivariate_normal(np.zeros(years), 0.9 ** abs(np.subtract.outer(steps, steps)), clusters)
    table = pd.DataFrame({"g": np.arange(clusters).repeat(years), "year": 2011 + np.tile(steps, clusters)})
    return table.assign(y=effects.ravel() + rng.normal(0, 0.1, len(table)))


def test_each_total_is_that_of_a_fit_to_the_periods_before_its_fold():
    table = walks().sample(frac=1, random_state=0)
    found = bc.validate(bc.fit(SERIAL, table), ahead=3, last=2, method="normal", **QUICK)
    assert found.table["ahead"].tolist() == found.grand.table["ahead"].tolist() == ["1", "2", "3", "sum"]
    assert sorted(set(found.intervals["fold"])) == ["2016", "2017"]
    for (fold, ahead), part in found.intervals.groupby(["fold", "ahead"]):
        years = int(fold) + (np.arange(3) if ahead == "sum" else np.array([int(ahead) - 1]))
        model = bc.fit(SERIAL, table[table.year < int(fold)])
        own = bc.predict(model, table[table.year.isin(years)], by="g", method="normal")
        expected = own.intervals().assign(observed=own.observed)
        columns = ["g", "size", "estimate", "lower", "upper", "observed"]
        assert part.sort_values("g")[columns].to_numpy() == pytest.approx(expected[columns].to_numpy())
        assert set(part["year"]) == {years[0]}
        grand = found.grand.intervals.query("fold == @fold and ahead == @ahead")
        assert grand["upper"].item() == pytest.approx(own.aggregate().intervals()["upper"].item())


def test_the_right_model_covers_at_every_horizon_and_one_without_drift_falls_short():
    table = walks(clusters=600)
    models = {"serial": bc.fit(SERIAL, table), "steady": bc.fit("y ~ (1 | g)", table)}
    found = bc.validate(models, ahead=3, last=1, method="plugin", level=0.8, n_boot=399, seed=1, n_jobs=1)
    serial, steady = (found.table.query(f"model == {name!r}").set_index("ahead") for name in models)
    assert serial["coverage"].tolist() == pytest.approx([0.8] * 4, abs=0.05)
    growth = np.sqrt((1 - 0.81 ** np.arange(1, 4) + 0.02) / (1 - 0.81 + 0.02))
    assert (serial["mean_width"][:3] / serial["mean_width"]["1"]).tolist() == pytest.approx(growth, rel=0.05)
    assert steady["coverage"]["sum"] < steady["coverage"]["3"] < steady["coverage"]["1"] < 0.75
    best = found.comparison.query("totals == 'cluster' and relative_score == 1")
    assert best["ahead"].tolist() == ["1", "2", "3", "sum"] and set(best["model"]) == {"serial"}
    printed = " ".join(repr(found).split())
    assert "steady, plugin (3 ahead), existing:" in printed and "cluster totals (the sum) that all" in printed


def test_one_period_ahead_is_the_plain_back_test():
    model = bc.fit("y ~ (1 | g)", walks())
    assert repr(bc.validate(model, ahead=1, **QUICK)) == repr(bc.validate(model, **QUICK))
    plain = bc.validate(bc.fit("y ~ (1 | g)", walks().query("year < 2018")), last=2, **QUICK).intervals
    first = bc.validate(model, ahead=3, last=2, **QUICK).intervals.query("ahead == '1'")
    assert first["upper"].tolist() == plain["upper"].tolist()


@pytest.mark.parametrize(("years", "folds"), [(12, 4), (7, 2), (5, 1)])
def test_by_default_the_first_fit_has_three_periods_if_it_can(years, folds):
    found = bc.validate(bc.fit("y ~ (1 | g)", walks(years=years)), ahead=3, method="plugin", **QUICK)
    assert found.intervals["fold"].nunique() == folds and found.intervals["year"].max() == 2010 + years


def test_a_sum_needs_every_period_and_failures_name_their_horizon():
    table = walks().query("not (g == 0 and year == 2018) and not (g == 1 and year < 2018)")
    table = table.assign(
        kind=np.where((table.g == 2) & (table.year == 2019), "c", np.where(table.g < 4, "a", "b"))
    )
    model = bc.fit("y ~ kind + (1 | g)", table)
    found = bc.validate(model, ahead=3, last=1, method="plugin", breakdown=["year", "g"], **QUICK)
    assert found.intervals.query("ahead == 'sum'")["g"].tolist() == [3, 4, 5, 6, 7]
    assert found.intervals.query("g == 1")[["ahead", "target"]].values.tolist() == [
        ["2", "new"],
        ["3", "new"],
    ]
    assert found.failures[["g", "ahead", "stage"]].values.tolist() == [
        [2, "3", "predict"],
        [2, "sum", "predict"],
    ]
    assert set(found.by("year")["ahead"]) == {"1", "2", "3"} and "sum" in set(found.by("g")["ahead"])


def test_all_rows_together_have_one_sum():
    found = bc.validate(bc.fit("y ~ (1 | g)", walks()), by=[], ahead=2, last=1, method="plugin", **QUICK)
    assert found.intervals["size"].tolist() == [8, 8, 16] and found.grand is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ahead": 0}, "ahead"),
        ({"ahead": 1.5}, "ahead"),
        ({"ahead": 9}, "last 9 leaves none"),
        ({"ahead": 2, "holdout": "rows"}, 'ahead belongs to holdout="periods"'),
        ({"ahead": 2, "folds": 3}, "folds belongs"),
        ({"ahead": 2, "time": False}, "needs time"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(bc.BootcoverError, match=message):
        bc.validate(bc.fit("y ~ (1 | g)", walks()), **options)


def test_the_command_line_prints_writes_and_draws_the_horizons(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    walks().to_csv("walks.csv", index=False)
    line = (
        "validate walks.csv --formula 'y ~ (1 | g)' --ahead 2 --last 2 --method plugin --n-boot 39 --seed 1"
    )
    assert run(shlex.split(f"{line} --out table.csv")) == 0
    found = bc.validate(bc.fit("y ~ (1 | g)", "walks.csv"), ahead=2, last=2, method="plugin", **QUICK)
    assert capsys.readouterr().out.strip() == repr(found)
    assert pd.read_csv("table.csv")["ahead"].tolist() == ["1", "2", "sum"]
    titles = [ax.get_title().partition(":")[0] for ax in bc.plot(found).axes]
    assert titles == ["plugin (1 ahead)", "plugin (2 ahead)", "plugin (the sum)"]
    for kind in ("coverage", "grand", "scores"):
        assert bc.plot(found, kind).axes
