import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bootcover as bc
from bootcover.design import build_design
from bootcover.design.time.periods import periods_of
from bootcover.errors import BootcoverError

CLUSTERS = 6


def panel(**times):
    """Every cluster at every time."""
    table = pd.DataFrame(times)
    table = table.iloc[np.tile(np.arange(len(table)), CLUSTERS)].reset_index(drop=True)
    return table.assign(g=np.arange(len(table)) * CLUSTERS // len(table), y=np.arange(len(table)) % 7)


def design(table, terms="(1 | g)", **options):
    return build_design(f"y ~ {terms}", table, family="poisson", **options)


def found(table, terms="(1 | g)"):
    return [timeline.column for timeline in design(table, terms).timelines]


def placed(built, **columns):
    return periods_of(
        built, built.new_rows(pd.DataFrame({"g": 0, **columns}, index=None if columns else [0]))
    )


NAMES = "year YEAR Yr fiscal_year FiscalYear accidentyear policy.year Quarter month week wave period Time"


@pytest.mark.parametrize("name", [*NAMES.split(), "Quarter_Num", "Days", "visit", "t", "election_year"])
def test_a_name_for_periods_is_found(name):
    built = design(panel(**{name: [1, 2, 3, 4], "dose": [1, 2, 4, 8]}))
    assert built.options["time"] == name


@pytest.mark.parametrize(
    "name", ["birth_year", "YearBuilt", "model_year", "dose", "age", "yearly", "holiday"]
)
def test_other_names_are_not(name):
    built = design(panel(**{name: [2001, 2002, 2003]}))
    assert built.options["time"] is None
    assert placed(built) is None


def test_a_weak_name_gives_way_to_a_plain_one_and_needs_a_row_per_period():
    assert found(panel(year=[2001, 2002, 2003], years_insured=[1, 2, 3], weeks=[50, 51, 52])) == ["year"]
    assert found(panel(weeks=[50, 52, 52, 50])) == []


def test_a_year_that_belongs_to_the_cluster_is_not_periods():
    table = panel(x=[1, 2, 3]).assign(year=lambda d: 2000 + d.g % 2)
    assert found(table) == []
    assert found(table.assign(school=table.g // 2), "(1 | school/g)") == ["year"]


def test_a_year_that_is_the_only_cluster_or_an_exposure_is_not_periods():
    assert found(panel(year=[2001, 2002, 2003]), "(1 | year)") == []
    assert found(panel(time=[1, 2, 3]), "offset(log(time)) + (1 | g)") == []


def test_dates_are_periods_under_any_name_if_the_clusters_share_them():
    months = pd.date_range("2020-01-01", periods=5, freq="MS")
    for values in (months, months.strftime("%Y-%m-%d"), months.to_period("M"), months.date):
        assert found(panel(when=values)) == ["when"]
    rng = np.random.default_rng(1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=1200), "D")
    claims = pd.DataFrame({"date": days, "g": rng.integers(40, size=1200), "y": 1})
    assert found(claims) == []
    assert found(claims.assign(quarter=days.quarter)) == ["quarter"]


def test_clusters_may_join_and_leave_and_have_several_rows_in_a_period():
    g, age = np.divmod(np.arange(240) // 2, 3)
    table = pd.DataFrame({"g": g, "date": pd.to_datetime((2000 + g // 2 + age).astype(str)), "y": g % 5})
    assert found(table) == ["date"]


def test_an_ar1_term_names_the_time_unless_the_user_does():
    table, terms = panel(year=[2001, 2002, 2003], step=[1, 2, 3]), "ar1(0 + factor(step) | g)"
    assert found(table, terms) == ["step"]
    assert design(table, terms, time="year").options["time"] == "year"
    assert design(table, terms, time=False).timelines == ()


@pytest.mark.parametrize(
    ("times", "following", "later"),
    [
        ([2000, 2001, 2003], 2004, 2006),
        ([1992, 1996, 2004], 2008, 2016),
        ([-2.5, -1.5, 0.5], 1.5, 3.5),
        ([2020.0, 2020.083, 2020.25], pytest.approx(2020.333, abs=1e-3), 2020.5),
        ([202009, 202010, 202012], 202101, 202103),
        (["2020Q1", "2020Q2", "2020Q4"], "2021Q1", "2021Q3"),
        (["Q1 2020", "Q2 2020", "Q4 2020"], "2021Q1", "Q3 2021"),
        (["2020-09", "2020-10", "2020-12"], "2021-01", "2021-03"),
        (["9/2020", "10/2020", "12/2020"], "01/2021", "3/2021"),
        (["2020-W50", "2020-W51", "2020-W53"], "2021-W01", "2021-W03"),
        (["2016/17", "2017/18", "2019/20"], "2020/21", "2022/23"),
        (["FY07", "FY08", "FY10"], "FY11", "FY13"),
        (["Jan", "Feb", "Apr"], "May", "July"),
        (
            pd.to_datetime(["2020-01-31", "2020-02-29", "2020-04-30"]),
            pd.Timestamp("2020-05-31"),
            "2020-07-31",
        ),
        (
            pd.to_datetime(["2020-01-06", "2020-01-13", "2020-01-27"]),
            pd.Timestamp("2020-02-03"),
            "2020-02-17",
        ),
        (pd.Categorical(list("abd"), list("abcdefg"), ordered=True), "e", "g"),
    ],
)
@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | period) + ar1(0 + factor(period) | g)"])
def test_times_count_in_the_usual_spacing_and_rows_without_one_are_next(times, following, later, terms):
    built = design(panel(period=times), terms)
    rows = built.new_rows(pd.DataFrame({"g": [0, 1]}))
    periods = periods_of(built, rows)
    assert periods.name == "period"
    assert periods.fitted.tolist() == [0, 1, 3] * CLUSTERS
    assert periods.new.tolist() == [4, 4]
    assert rows.table["period"].tolist() == [following] * 2
    assert placed(built, period=[later]).new.tolist() == [6]
    assert periods.of(built.rows).tolist() == periods.fitted.tolist()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sets(st.integers(2, 6), max_size=3), st.integers(-50, 3000), st.sampled_from([1, 4, 0.25, 0.1, 365])
)
def test_positions_do_not_depend_on_the_origin_or_the_unit(others, origin, unit):
    steps = np.array([0, 1, *sorted(others)])
    periods = placed(design(panel(when=origin + unit * steps), time="when"))
    assert periods.fitted[: len(steps)].tolist() == steps.tolist()
    assert periods.new.tolist() == [steps[-1] + 1]


def test_uneven_missing_and_unknown_times_are_placed_and_not_refused():
    table = panel(week=[0, 2, 4, 6, 11]).astype({"week": float})
    table.loc[0, "week"] = np.nan
    built = design(table)
    periods = placed(built, week=[12, np.nan, -2])
    assert built.n_dropped == 0
    assert periods.fitted[:5].tolist() == [2, 1, 2, 3, 5.5]
    assert periods.dated.tolist() == [False] + [True] * 29
    assert periods.new.tolist() == [6, 6.5, -1]
    assert placed(built, week=["plan B", "plan A"]).new.tolist() == [7.5, 6.5]


@pytest.mark.parametrize(
    "times", [pd.Categorical(["low", "high"], ["low", "high"], ordered=True), ["2020-12-31", "9999-12-31"]]
)
def test_after_the_last_label_there_is_still_a_next_period(times):
    built = design(panel(period=times))
    assert placed(built).new.tolist() == [2]


MONTHLY = {"year": np.repeat([2019, 2020, 2021], 12)[:30], "month": np.tile(np.arange(1, 13), 3)[:30]}


def test_of_year_and_month_a_prediction_takes_the_one_moved_beyond_or_asks():
    built = design(panel(**MONTHLY))
    assert built.options["time"] is None
    for rows, right in (
        ({"year": [2022]}, ("year", [3])),
        ({"year": [2021], "month": [7]}, ("month", [30])),
        ({"year": [2022], "month": [1]}, ("month", [36])),
    ):
        periods = placed(built, **rows)
        assert (periods.name, periods.new.tolist()) == right
    assert periods_of(built, built.rows).name == "month"
    with pytest.raises(BootcoverError, match="could be 'year' or 'month'"):
        placed(built)


def test_named_months_run_on_through_the_years():
    built = design(panel(**MONTHLY), "factor(month) + year + (1 | g)", time="month")
    assert placed(built).fitted[:30].tolist() == list(range(30))
    assert placed(built, year=[2021, 2022], month=[7, 1]).new.tolist() == [30, 36]
    assert built.new_rows(pd.DataFrame({"g": [0]})).table[["year", "month"]].values.tolist() == [[2021, 7]]


def test_next_january_follows_a_single_year_of_months():
    built = design(panel(year=2020, month=np.arange(1, 13)))
    assert placed(built, year=[2021, 2020], month=[1, 1]).new.tolist() == [12, 0]
    assert placed(built).new.tolist() == placed(built, month=[13]).new.tolist() == [12]


def test_of_dates_and_their_years_the_dates_are_taken_where_both_move():
    dates = pd.date_range("2019-01-01", periods=8, freq="QS")
    built = design(panel(year=dates.year, date=dates))
    assert placed(built, year=[2021], date=["2021-04-01"]).new.tolist() == [9]
    assert placed(built, year=[2021]).name == "year"


def test_two_labels_for_the_same_periods_are_no_ambiguity():
    built = design(panel(year=[2019, 2020, 2021], period=[1, 2, 3]), "period + (1 | g)")
    assert placed(built).new.tolist() == [3]
    assert placed(built, period=[5]).new.tolist() == [4]


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("yeer", "no column 'yeer'"),
        (True, "one column"),
        (["year"], "one column"),
        ("y", "the response"),
        ("word", "no order"),
    ],
)
def test_a_bad_time_is_refused(time, message):
    with pytest.raises(BootcoverError, match=message):
        design(panel(year=[1, 2, 3], word=["up", "down", "out"]), time=time)


def test_a_period_with_its_own_coefficient_cannot_be_the_next():
    built = design(panel(year=[2019, 2020, 2021]), "factor(year) + (1 | g)")
    with pytest.raises(BootcoverError, match="no column 'year', so they are in the next period, 2022"):
        placed(built)


def test_the_summary_names_the_time(tmp_path):
    path = tmp_path / "panel.csv"
    panel(Year=[2019, 2020, 2021]).to_csv(path, index=False)
    assert "Time: Year, 3 periods from 2019 to 2021" in repr(bc.fit("y ~ (1 | g)", path))
    assert "Time: year, 3 periods" in repr(bc.fit("y ~ year + (1 | g)", path, time="YEAR"))
    assert "Time" not in repr(bc.fit("y ~ (1 | g)", path, time=False))
    assert "Time: year or month" in repr(bc.fit("y ~ (1 | g)", panel(**MONTHLY)))
