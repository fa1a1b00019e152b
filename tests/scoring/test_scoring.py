import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

import bootcover as bc
from bootcover.tables.writing import write_table


@pytest.fixture
def intervals():
    return pd.DataFrame(
        {
            "fleet": ["007", "7", "NA", "=x"],
            "target": "existing",
            "size": [10.0, 10, 25, 35],
            "lower": [1.5, 2, 3, 4],
            "upper": [5.0, 6, 7, 8],
        }
    )


OBSERVED = [1.0, 6, 5, 9]


def test_one_data_set_gets_wilson_limits_and_says_what_they_assume(intervals):
    result = bc.score(intervals, OBSERVED)
    row = result.table.iloc[0]
    assert (row["coverage"], row["below"], row["above"], row["level"]) == (0.5, 0.25, 0.25, 0.95)
    assert row["coverage_weighted"] == 35 / 80
    assert row["interval_score"] == pytest.approx((15.5 + 40 * 1.5) / 4)
    assert (row["coverage_low"], row["coverage_high"]) == pytest.approx(
        proportion_confint(2, 4, method="wilson")
    )
    assert np.isnan(row["coverage_se"])
    assert "independent" in str(result)
    assert result.intervals["covered"].tolist() == [False, True, True, False]


def test_breakdowns_by_size_column_and_singular_fit(intervals):
    table = intervals.assign(region=["b10", "b2", None, "b2"], singular=[True, False, False, False])
    result = bc.score(table, OBSERVED, breakdown="region")
    found = {by: result.by(by)[["group", "coverage"]].values.tolist() for by in ("size", "region", "fit")}
    assert found["size"] == [["8 to <16", 0.5], ["16 to <32", 1], ["32 to <64", 0]]
    assert found["region"] == [["b2", 0.5], ["b10", 0], ["(missing)", 1]]
    assert found["fit"] == [["not singular", 2 / 3], ["singular", 0]]
    with pytest.raises(bc.BootcoverError, match="Did you mean 'region'"):
        result.by("regoin")


def test_observed_is_matched_by_id_in_every_form(intervals, tmp_path):
    expected = bc.score(intervals, OBSERVED).table
    shuffled = pd.DataFrame({"fleet": intervals["fleet"], "claims": OBSERVED})[::-1]
    halves = pd.concat([shuffled, shuffled]).assign(claims=lambda t: t["claims"] / 2, exposure=1.0)
    write_table(intervals, tmp_path / "intervals.csv")
    write_table(shuffled, tmp_path / "observed.csv")
    (tmp_path / "european.csv").write_text(
        "\ufeffForecasts\r\nfleet;Target;Size;LOWER ;Upper\r\n"
        "007;existing;10;1,5;5\r\n7;existing;10;2;6\r\n\r\n"
        "NA;existing;25;3;7\r\n=x;existing;35;4;8\r\n"
    )
    for result in (
        bc.score(intervals.assign(y=OBSERVED), "y"),
        bc.score(intervals.set_axis([9, 9, 2, 1]), pd.Series(OBSERVED)),
        bc.score(intervals, shuffled),
        bc.score(intervals, shuffled.set_index("fleet")["claims"]),
        bc.score(intervals, halves, column="claims"),
        bc.score(tmp_path / "intervals.csv", tmp_path / "observed.csv"),
        bc.score(tmp_path / "european.csv", str(tmp_path / "observed.csv")),
    ):
        pd.testing.assert_frame_equal(result.table, expected)


def test_sorted_intervals_are_not_paired_with_an_unsorted_series(intervals):
    with pytest.raises(bc.BootcoverError, match="index of observed"):
        bc.score(intervals[::-1], pd.Series(OBSERVED))


def test_observed_may_be_a_column_of_the_file(tmp_path):
    (tmp_path / "both.csv").write_text("lower;upper;cost\n1,5;2,5;2,25\n1,5;2,5;2,75\n")
    assert bc.score(tmp_path / "both.csv", "cost").intervals["covered"].tolist() == [True, False]
    with pytest.raises(bc.BootcoverError, match="Did you mean 'cost'"):
        bc.score(tmp_path / "both.csv", "costs")


def test_ids_match_across_dtypes():
    intervals = pd.DataFrame({"id": [7, 8], "lower": [0, 10], "upper": [1, 11]})
    for ids in (["8", "7"], [8.0, 7.0]):
        assert bc.score(intervals, pd.DataFrame({"id": ids, "y": [10, 0]})).table["coverage"][0] == 1


def test_methods_levels_and_data_sets_are_kept_apart():
    table = pd.DataFrame({"method": ["a"] * 4 + ["b"] * 4, "run": [1, 1, 2, 2] * 2, "level": 0.8})
    result = bc.score(table.assign(lower=0, upper=1), [0, 0, 0, 5, 5, 5, 5, 5], dataset="run").table
    assert result[["method", "n_datasets", "coverage", "coverage_se"]].values.tolist() == [
        ["a", 2, 0.75, 0.25],
        ["b", 2, 0, 0],
    ]


def test_draws_of_the_truth_score_by_probability(intervals):
    assert bc.score(intervals, np.array([OBSERVED, [4, 4, 4, 4]])).table["coverage"][0] == 0.75


def test_an_unbounded_interval_covers(intervals):
    row = bc.score(intervals.assign(lower=-np.inf, upper=np.inf), OBSERVED).table.iloc[0]
    assert (row["coverage"], row["mean_width"]) == (1, np.inf)


def test_a_prediction_is_scored_with_ties_randomised():
    tanks = bc.example("tanks")
    model = bc.fit("cbind(survived, density - survived) ~ 1 + (1 | tank)", tanks, family="binomial")
    totals = bc.predict(model, by="tank", target="new", method="plugin", seed=1)
    result = bc.score(totals, tanks, column="survived", level=0.5)
    limits, seen = totals.intervals(0.5), tanks["survived"].to_numpy()
    row = result.table.iloc[0]
    assert row["coverage"] == ((limits["lower"] <= seen) & (seen <= limits["upper"])).mean()
    assert 0 < row["coverage_randomised"] < row["coverage"]
    with pytest.raises(bc.BootcoverError, match="is for a mean"):
        bc.score(bc.predict(model, by="tank", quantity="mean", method="plugin", seed=1), seen)


@pytest.mark.parametrize(
    ("change", "observed", "options", "message"),
    [
        ({"target": "population"}, OBSERVED, {}, "is for a mean .* holds a total"),
        (
            {"fleet": list("abcd")},
            pd.DataFrame({"fleet": list("dcba"), "target": "new", "y": 1}),
            {},
            "own target",
        ),
        ({}, pd.DataFrame({"fleet": ["7"], "y": 1}), {}, "Nothing is observed for 'fleet' '007'"),
        ({"fleet": "a"}, pd.DataFrame({"fleet": ["a"], "y": 1}), {}, "cannot be told apart"),
        ({}, pd.DataFrame({"fleet": ["7"], "y": 1, "z": 2}), {}, "which column"),
        ({}, pd.Series(OBSERVED, index=[3, 2, 1, 0]), {}, "index of observed"),
        ({}, OBSERVED[:3], {}, "4 intervals"),
        ({}, [1, 2, np.nan, 4], {}, "interval 3"),
        ({"lower": [1, 9, 1, 1]}, OBSERVED, {}, "Interval 2 is empty"),
        ({"upper": [9, 9, "n/a", 9]}, OBSERVED, {}, "'upper' has 'n/a' in row 3"),
        ({"level": 95}, OBSERVED, {}, "such as 0.95"),
        ({"level": 0.8}, OBSERVED, {"level": 0.9}, "have another"),
        ({}, OBSERVED, {"level": 95}, "such as 0.95"),
        ({}, OBSERVED, {"breakdown": "flet"}, "Did you mean 'fleet'"),
    ],
)
def test_mistakes_are_named(intervals, change, observed, options, message):
    with pytest.raises(bc.BootcoverError, match=message):
        bc.score(intervals.assign(**change), observed, **options)


def test_labels_stay_text_in_a_notebook(intervals):
    page = bc.score(intervals.assign(method="<b>&"), OBSERVED)._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page


@pytest.mark.parametrize("column", ["size", "observed"])
def test_an_ambiguous_number_is_refused_in_every_column_that_is_used(tmp_path, column):
    cells = {"lower": "1000", "upper": "2000", "size": "10", "observed": "1250", column: "1.250"}
    path = tmp_path / "intervals.csv"
    path.write_text(f"fleet;{';'.join(cells)}\na;{';'.join(cells.values())}\n")
    with pytest.raises(bc.BootcoverError, match=f"'{column}' holds '1.250', which is ambiguous"):
        bc.score(path, "observed")
    assert bc.score(path, "observed", reading={"decimal": ","}).intervals[column].tolist() == [1250]


def test_an_ambiguous_observed_total_is_refused_when_its_column_is_not_named(tmp_path, intervals):
    (path := tmp_path / "totals.csv").write_text("fleet;claims\n007;1.250\n7;3\nNA;4\n=x;5\n")
    with pytest.raises(bc.BootcoverError, match="ambiguous"):
        bc.score(intervals, path)


def test_dates_match_after_a_spreadsheet_has_respelled_them(tmp_path):
    table = pd.DataFrame({"day": pd.to_datetime(["2020-03-04", "2020-04-03"]), "lower": 0, "upper": 5})
    (path := tmp_path / "totals.csv").write_text("day,claims\n03/04/2020,1\n04/03/2020,2\n")
    with pytest.raises(bc.BootcoverError, match="ambiguous date"):
        bc.score(table, path)
    assert bc.score(table, path, reading={"dayfirst": True}).intervals["observed"].tolist() == [2, 1]


def test_tables_without_shared_ids_pair_in_order_only_if_their_indexes_allow(intervals):
    observed = pd.DataFrame({"claims": OBSERVED})
    assert "paired in order" in str(bc.score(intervals, observed))
    with pytest.raises(bc.BootcoverError, match="different orders"):
        bc.score(intervals[::-1], observed)
    with pytest.raises(bc.BootcoverError, match="Did you mean 'fleet_id'"):
        bc.score(intervals, observed.assign(fleet_id=intervals["fleet"][::-1].to_numpy()))


def test_a_population_interval_is_known_in_any_letter_case(intervals):
    with pytest.raises(bc.BootcoverError, match="is for a mean"):
        bc.score(intervals.assign(target="Population"), OBSERVED)


def test_a_predictions_table_keeps_its_level_and_quantity_and_fitted_totals_are_labelled():
    fleets = bc.example("fleets")
    model = bc.fit("claims ~ offset(log(exposure)) + (1 | fleet)", fleets, family="poisson")
    totals, means = (bc.predict(model, by="fleet", quantity=q, n_boot=39, seed=1) for q in ("total", "mean"))
    scored = bc.score(totals.intervals(0.8), fleets, column="claims")
    assert scored.table["level"].tolist() == [0.8] and "taken to be" not in str(scored)
    assert "taken to be 95%" in str(bc.score(pd.DataFrame({"lower": [0], "upper": [1]}), [1]))
    with pytest.raises(bc.BootcoverError, match="is for a mean"):
        bc.score(means.intervals(0.8), fleets, column="claims")
    assert "optimistic" in str(bc.score(totals, fleets, column="claims"))
    assert "optimistic" not in str(bc.score(totals, totals.observed + 1))
    grand = bc.score(totals.aggregate(), fleets, column="claims")
    assert grand.intervals["observed"].tolist() == [fleets["claims"].sum()]
