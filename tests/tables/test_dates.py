"""A date is the same whatever its unit, zone, dtype or spelling."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bootcover as bc
from bootcover import BootcoverError
from bootcover.design import build_design
from bootcover.tables.dates import parse_dates
from bootcover.tables.writing import write_table

MONTHS = pd.Series(pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01", "2020-05-01"] * 2))
ZONED = MONTHS.dt.tz_localize("Europe/Berlin")
FORMS = {
    **{unit: MONTHS.astype(f"datetime64[{unit}]") for unit in ("s", "ms", "us", "ns")},
    "zoned": ZONED,
    "zoned objects": ZONED.astype(object),
    "zoned arrow": ZONED.astype(pd.ArrowDtype(pa.timestamp("ns", "Europe/Berlin"))),
    "dates": MONTHS.dt.date,
    "NumPy objects": pd.Series(list(MONTHS.to_numpy("datetime64[ns]")), dtype=object),
    "categories": MONTHS.astype("datetime64[ns]").astype("category"),
    "text": MONTHS.dt.strftime("%Y-%m-%d"),
    "zoned text": ZONED.astype(str),
    "named months": MONTHS.dt.strftime("%d %b %y"),
}


def table(days):
    return pd.DataFrame({"day": days, "g": np.repeat([1, 2], 4), "y": np.arange(8) % 3})


def test_ids_and_steps_match_between_any_two_forms():
    for fitted, new in itertools.product(FORMS, FORMS):
        built = build_design(
            "y ~ (1 | day) + ar1(0 + factor(day) | g)", table(FORMS[fitted]), family="poisson"
        )
        ids, chain = built.new_rows(table(FORMS[new])).terms
        assert ids.cluster.tolist() == built.rows.terms[0].cluster.tolist(), (fitted, new)
        assert chain.step.tolist() == built.rows.terms[1].step.tolist() == [0, 1, 2, 4] * 2, (fitted, new)


@pytest.mark.parametrize("form", list(FORMS)[:9])
def test_a_covariate_counts_local_days(form):
    built = build_design("y ~ offset(day) + factor(day) + (1 | g)", table(FORMS[form]), family="gaussian")
    assert built.rows.offset[:4].tolist() == [18262, 18293, 18322, 18383]
    assert built.x_names[1] == "factor(day)2020-02-01"


@pytest.mark.parametrize(
    "dtype", ["timedelta64[s]", "timedelta64[ns]", object, pd.ArrowDtype(pa.duration("ns"))]
)
def test_durations_are_days_in_any_unit(dtype):
    waits = pd.Series(pd.to_timedelta([8, 9, 10, 12] * 2, "D"))
    formula = "y ~ offset(day) + factor(day) + (1 | day) + ar1(0 + factor(day) | g)"
    built = build_design(formula, table(waits.astype(dtype)), family="poisson")
    rows = built.new_rows(table(waits))
    assert built.rows.offset[:4].tolist() == [8, 9, 10, 12]
    assert rows.terms[0].cluster.tolist() == built.rows.terms[0].cluster.tolist()
    assert rows.terms[1].step[:4].tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_intervals_for_zoned_days_are_scored_from_a_file(suffix, tmp_path):
    intervals = pd.DataFrame({"day": ZONED[:4], "lower": [0, 1, 2, 3], "upper": [0.5, 1.5, 2.5, 3.5]})
    write_table(intervals, tmp_path / f"t.{suffix}")
    observed = pd.DataFrame({"day": FORMS["ns"][:4], "observed": [0, 1, 2, 9]})[::-1]
    assert bc.score(tmp_path / f"t.{suffix}", observed).table.coverage.tolist() == [0.75]


@pytest.mark.parametrize(
    "time",
    [" 00:30+01:00", "T00:30:00Z", " 00:30:00 -0800", " 12:30 AM EST", " 00:30:00.000+13", " 00:30 GMT+2"],
)
@pytest.mark.parametrize("day", ["2020-07-13", "13/07/20", "7/13/2020", "13-Jul-20", "July 13, 2020"])
def test_a_zone_moves_no_time(day, time):
    assert parse_dates("day", [day + time])[0] == pd.Timestamp("2020-07-13 00:30")


@pytest.mark.parametrize("style", ["26/03/{}", "26-Mar-{}", "26mar{}"])
def test_two_digit_years_have_one_reading_or_none(style):
    dates = parse_dates("day", [style.format(year) for year in ("69", "75", "99", "00", "29")])
    assert dates.year.tolist() == [1969, 1975, 1999, 2000, 2029]
    for year in (30, 68):
        with pytest.raises(BootcoverError, match=f"19{year} or 20{year}"):
            parse_dates("day", [style.format(year)])


def test_a_thirteenth_month_is_not_taken_for_a_day():
    assert parse_dates("day", ["2020-02-01", "2020-13-01"]) is None


def test_ambiguous_ids_are_compared_only_with_their_own_style():
    text = MONTHS.dt.strftime("%d/%m/%Y")
    later = table(text).assign(day="01/06/2020")
    built = build_design("y ~ (1 | day)", table(text), family="poisson")
    assert set(built.new_rows(later).terms[0].cluster) == {4}
    with pytest.raises(BootcoverError, match="two styles"):
        build_design("y ~ (1 | day)", table(MONTHS), family="poisson").new_rows(later)


@pytest.mark.parametrize("style", ["%b-%y", "%b %y", "%y-%b"])
def test_excels_month_labels_are_months(style, tmp_path):
    months = pd.date_range("2019-10-01", periods=6, freq="MS").delete(2)
    frame = pd.DataFrame({"month": list(months.strftime(style)) * 2, "g": np.repeat([1, 2], 5), "y": 1})
    frame[::-1].to_csv(tmp_path / "t.csv", index=False)
    built = build_design("y ~ (1 | g)", tmp_path / "t.csv", family="poisson")
    assert built.time.own.steps.tolist() == [0, 1, 3, 4, 5]
    assert built.new_rows(frame[["g"]]).table.month[0] == "2020-04-01"


@pytest.mark.parametrize("days", ["Sep-19 Sep-20 Sep-21 Sep-22", "Sep-17 Sep-24 Oct-01 Oct-08"])
def test_a_month_with_what_may_be_a_day_is_ambiguous(days):
    with pytest.raises(BootcoverError, match="could be a year or a day"):
        build_design("y ~ (1 | g)", table(days.split() * 2), family="poisson", time="day")


def test_a_word_that_starts_like_a_month_is_no_date():
    assert parse_dates("stall", ["market-45", "market-46"]) is None
