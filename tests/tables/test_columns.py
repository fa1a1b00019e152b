"""DataFrames as they come: dtypes, indexes and missing values."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bootcover import BootcoverError
from bootcover.design import build_design

N = 40
RNG = np.random.default_rng(3)
TABLE = pd.DataFrame(
    {
        "y": RNG.poisson(3, N),
        "x": RNG.normal(size=N).round(2),
        "f": RNG.choice(["lo", "hi", "mid"], N),
        "b": RNG.random(N) < 0.5,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, N), "D"),
        "g": np.arange(N) % 5,
    }
)


def design(table, terms="scale(x) + f + b + day"):
    return build_design(f"y ~ {terms} + (1 | g)", table, family="poisson")


def arrow(table):
    return pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)


FORMS = {
    "plain": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "arrow": arrow,
    "arrow dictionary": lambda table: arrow(table.astype({"f": "category", "g": "category"})),
    "objects": lambda table: table.astype(object),
    "categories": lambda table: table.astype({"f": "category", "g": "category", "y": "category"}),
    "decimals": lambda table: table.assign(x=[Decimal(str(value)) for value in table.x]),
    "dates": lambda table: table.assign(day=table.day.dt.date),
    "zoned": lambda table: table.assign(day=table.day.dt.tz_localize("Asia/Tokyo")),
    "sparse": lambda table: table.astype({"x": pd.SparseDtype(float)}),
    "repeated index": lambda table: table.set_axis(["same"] * len(table)),
    "id in the index": lambda table: table.set_index(["g", "f"]),
    "other case": lambda table: table.rename(columns=lambda name: f" {name.upper()}"),
    "unused oddities": lambda table: table.assign(lists=[[1]] * len(table)).rename(columns={"lists": 0}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("holes", [False, True])
def test_every_form_of_a_frame_gives_the_same_design(form, holes):
    whole = np.arange(N) >= 6 * holes
    table = TABLE.mask(np.eye(N, 6, dtype=bool)) if holes else TABLE
    expected, given = design(TABLE[whole]), FORMS[form](table)
    before = given.copy()
    built = design(given)
    pd.testing.assert_frame_equal(given, before)
    assert (built.x_names, built.n_dropped, built.kept.tolist()) == (
        expected.x_names,
        6 * holes,
        whole.tolist(),
    )
    np.testing.assert_array_equal(built.y, expected.y)
    for rows in (built.rows, built.new_rows(TABLE[whole]), expected.new_rows(given[whole])):
        np.testing.assert_array_equal(rows.x, expected.rows.x)
        np.testing.assert_array_equal(rows.terms[0].cluster, expected.rows.terms[0].cluster)
        assert rows.table.index.equals(pd.RangeIndex(whole.sum()))


def test_later_edits_to_the_frame_do_not_reach_the_design():
    table = TABLE.astype({"y": float})
    built = design(table)
    table.loc[0, ["y", "g"]] = 99
    assert (built.y[0], built.rows.table.g[0]) == (TABLE.y[0], 0)


def test_dates_count_days_as_in_r():
    built = design(TABLE, "day")
    for day in ("1970-01-11", datetime.date(1970, 1, 11)):
        assert built.new_rows(pd.DataFrame({"day": [day]})).x.tolist() == [[1, 10]]
    with pytest.raises(BootcoverError, match="held dates"):
        built.new_rows(pd.DataFrame({"day": [2020]}))


def test_rows_are_named_as_the_user_has_them():
    table = TABLE.assign(x=TABLE.x.mask(TABLE.index < 2), y=TABLE.y.mask(TABLE.index == 5, -1))
    with pytest.raises(BootcoverError, match=r"row 6 \(index 105\)"):
        design(table.set_axis(range(100, 100 + N)))
    with pytest.raises(BootcoverError, match=r"'x' is missing in row 1 \(index 0\) and 1 more"):
        design(TABLE).new_rows(table)


def test_nothing_left_to_fit():
    with pytest.raises(BootcoverError, match="'x' is missing in 40 of 40"):
        design(TABLE.assign(x=None))
    with pytest.raises(BootcoverError, match="no rows"):
        design(TABLE[:0])


@pytest.mark.parametrize("stray", ["n/a", "12 kg", "?", "1O"])
@pytest.mark.parametrize("column", ["x", "g"])
def test_numbers_with_a_stray_word_are_no_factor(column, stray):
    table = TABLE.assign(v=TABLE[column].astype(str).mask(TABLE.index == 3, stray))
    with pytest.raises(BootcoverError, match=r"'v' looks numeric, but has .* in row 4 .*factor\(v\)"):
        design(table, "v")
    assert design(table, "factor(v)").rows.x.shape[1] == table.v.nunique()


def test_numbers_held_as_text_are_no_factor():
    table = TABLE.assign(v=TABLE.x.astype(str))
    with pytest.raises(BootcoverError, match=r"as.numeric\(v\)"):
        design(table, "v")
    np.testing.assert_array_equal(design(table, "as.numeric(v)").rows.x[:, 1], TABLE.x)


def test_counts_with_an_open_last_class_are_a_factor():
    table = TABLE.assign(v=["3+"] + ["0", "1", "2"] * 13)
    assert design(table, "v").x_names == ("(Intercept)", "v1", "v2", "v3+")


@pytest.mark.parametrize("slip", ["Lo", "lo.", "ｌｏ"])
def test_levels_that_look_alike_bring_a_warning(slip):
    with pytest.warns(UserWarning, match="spell them alike"):
        design(TABLE.assign(f=TABLE.f.mask(TABLE.index == 0, slip)))


def test_by_columns_and_their_spelling():
    built = design(TABLE, "x")
    assert built.column("F") == "f"
    rows = built.new_rows(TABLE.assign(Region=1), by=["G", "region"])
    assert rows.table.G.tolist() == rows.table.g.tolist() == TABLE.g.tolist()
    assert "region" in rows.table
    with pytest.raises(BootcoverError, match="Did you mean 'day'"):
        built.column("days")
    with pytest.raises(BootcoverError, match="no column 'region'"):
        built.new_rows(TABLE, by=["region"])


def test_columns_that_differ_only_in_case_are_not_confused():
    built = design(TABLE.assign(X=1.0), "x")
    with pytest.raises(BootcoverError, match="no column 'x'"):
        built.new_rows(pd.DataFrame({"X": [1.0]}))
    with pytest.raises(BootcoverError, match="More than one column could be 'x'"):
        design(pd.concat([TABLE, TABLE.x], axis=1))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", 10**400, "'y' is inf in row 3"),
        ("x", -(10**5000), "is -inf in row 3"),
        ("f", "a\udc80", "'f' holds .* no character"),
        ("g", "a\udc80", "'g' holds .* no character"),
    ],
    ids=["response", "covariate", "factor", "id"],
)
def test_values_that_no_float_or_file_can_hold_are_named(column, value, message):
    table = TABLE.astype({column: object})
    table.loc[2, column] = value
    with pytest.raises(BootcoverError, match=message):
        design(table)


def test_an_index_level_that_the_formula_does_not_use_is_still_a_column():
    built = design(TABLE.set_index(["day", "b"]), "x")
    assert built.rows.table[built.column("day")].tolist() == TABLE["day"].tolist()


def test_big_endian_columns_give_the_same_design():
    table = TABLE.assign(x=TABLE["x"].mask(TABLE.index == 3))
    built, expected = design(table.astype({"y": ">i4", "x": ">f8", "g": ">i2"})), design(table)
    np.testing.assert_array_equal(built.y, expected.y)
    np.testing.assert_array_equal(built.rows.x, expected.rows.x)
    np.testing.assert_array_equal(built.rows.terms[0].cluster, expected.rows.terms[0].cluster)


def test_an_unknown_reading_option_is_named():
    with pytest.raises(BootcoverError, match="Did you mean 'decimal'"):
        build_design("y ~ (1 | g)", TABLE, family="poisson", reading={"decimals": ","})
