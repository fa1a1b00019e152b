"""Model matrices, at the fit and on new rows, against R's (see r_reference.R)."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootcover import BootcoverError
from bootcover.design import build_design
from bootcover.tables.labels import r_order

R = json.loads(Path(__file__).with_name("r_reference.json").read_text(encoding="utf-8"))
FITTED, NEW = pd.DataFrame(R["fitted"]), pd.DataFrame(R["new"])
SHARED = Path(__file__).parents[3] / "shared" / "reference"


def design(terms, table=FITTED, **options):
    return build_design(f"y ~ {terms} + (1 | g)", table, family="gaussian", **options)


def digest(matrix):
    return np.sqrt(np.arange(1, len(matrix) + 1)) @ matrix


@pytest.mark.parametrize("terms", R["fixed"])
def test_fixed_effects_are_rs(terms):
    expected, built = R["fixed"][terms], pickle.loads(pickle.dumps(design(terms)))
    assert list(built.x_names) == expected["names"]
    assert list(built.aliased) == expected["aliased"]
    np.testing.assert_allclose(digest(built.rows.x), expected["fitted"], rtol=1e-8, atol=1e-9)
    new, wanted = (FITTED, expected["fitted"]) if expected["new"] is None else (NEW, expected["new"])
    one_by_one = np.vstack([built.new_rows(new.iloc[[row]]).x for row in range(len(new))])
    np.testing.assert_allclose(digest(one_by_one), wanted, rtol=1e-8, atol=1e-9)


def values(expression, **columns):
    table = pd.DataFrame(columns).assign(y=1, g=lambda table: table.index % 2)
    return build_design(f"y ~ offset({expression}) + (1 | g)", table, family="gaussian").rows.offset


@pytest.mark.parametrize("expression", R["at_edges"])
def test_values_on_an_edge_fall_as_in_r(expression):
    np.testing.assert_allclose(values(expression, x=R["edges"]), R["at_edges"][expression], rtol=1e-9)


def test_a_value_that_is_the_mean_is_not_beside_it():
    assert values("sign(x - mean(x))", x=[0.1, 0.2, 0.3]).tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("day == '2020-01-02'", [0, 1, 0]),
        ("'2020-01-02' <= day", [0, 1, 1]),
        ("day %in% c('2020-01-01', '2020-01-03')", [1, 0, 1]),
        ("day - as.Date('2020-01-02')", [-1, 0, 1]),
        ("as.Date(text) < day", [0, 0, 1]),
    ],
)
def test_dates_compare_with_dates_in_quotes(test, expected):
    assert values(test, day=pd.date_range("2020-01-01", periods=3), text="2020-01-02").tolist() == expected


def test_polynomial_contrasts_of_many_levels_are_orthonormal_and_rise_at_the_end():
    table = pd.DataFrame({"k": np.tile(range(40), 2), "g": np.repeat([1, 2], 40), "y": 1.0})
    x = design("ordered(k)", table).rows.x[:40, 1:]
    np.testing.assert_allclose(x.T @ x, np.eye(39), atol=1e-12)
    assert (x[-1] > 0).all()
    assert (np.diff(np.sign(x[:, ::2]), axis=0) != 0).sum(axis=0).tolist() == list(range(1, 40, 2))


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("diag(x | g)", "(1 | g) + (0 + x | g)"),
        ("diag(f | g)", "(1 | g) + (0 + dummy(f, 'b') | g) + (0 + dummy(f, 'C') | g)"),
        ("us(x | g)", "(x | g)"),
        ("(x + ((1 | g) + offset(z)))", "x + offset(z) + (1 | g)"),
    ],
)
def test_other_spellings_of_random_terms(short, long):
    one, other = (build_design(f"y ~ {terms}", FITTED, family="gaussian") for terms in (short, long))
    for rows, expected in ((one.rows, other.rows), (one.new_rows(NEW), other.new_rows(NEW))):
        assert [term.z.tolist() for term in rows.terms] == [term.z.tolist() for term in expected.terms]
        assert (rows.x.tolist(), rows.offset.tolist()) == (expected.x.tolist(), expected.offset.tolist())


@pytest.mark.parametrize("terms", R["random"])
def test_random_terms_are_lme4s(terms):
    built = build_design(f"y ~ {terms}", FITTED, family="gaussian")
    ours = [[term.group, list(term.names), len(term.levels)] for term in built.terms]
    theirs = [[group.replace("(", "").replace(")", ""), *rest] for group, *rest in R["random"][terms]]
    assert sorted(ours) == sorted(theirs)


def test_levels_sort_as_in_r():
    assert r_order(R["sorted"][::-1]) == R["sorted"]


@pytest.mark.skipif(not SHARED.exists(), reason="the reference data are not beside this checkout")
def test_names_on_public_data():
    fits = json.loads((SHARED / "fits.json").read_text())
    for fit in fits:
        path = SHARED / "data" / fit["data"]
        built = build_design(fit["formula"], path, family=fit["family"], dispersion=fit.get("dispersion"))
        assert list(built.x_names) == list(fit["coef"])
        assert [term.group for term in built.terms] == [block["group"] for block in fit["random"]]
        assert list(built.dispersion_names) == list(fit.get("log_sigma_coef", ["(Intercept)"]))


def test_summaries_are_frozen_in_fixed_and_random_terms():
    built = build_design("y ~ I(x - mean(x)) + (scale(x) | g)", FITTED, family="gaussian")
    rows = built.new_rows(NEW)
    np.testing.assert_allclose(rows.x[:, 1], NEW.x - FITTED.x.mean())
    np.testing.assert_allclose(rows.terms[0].z[:, 1], (NEW.x - FITTED.x.mean()) / FITTED.x.std())


def test_an_unseen_level_is_named():
    with pytest.raises(BootcoverError, match=r"level 'c' in row 2 .*Did you mean 'C'"):
        design("f").new_rows(NEW.assign(f=["a", "c", "a", "a", "a", "a"]))


def test_categories_set_the_reference_and_unused_ones_go():
    table = FITTED.assign(f=pd.Categorical(FITTED.f, ["unused", "C", "b", "a"]))
    assert design("f", table).x_names == ("(Intercept)", "fb", "fa")


@pytest.mark.parametrize("spelling", [[True, False], ["Yes", "NO"], [1, 0]])
@pytest.mark.parametrize("column", ["h", "t"])
def test_two_valued_columns_match_across_spellings(column, spelling):
    rows = design(column).new_rows(pd.DataFrame({column: spelling}))
    assert rows.x[:, 1].tolist() == [1, 0]


def test_names_that_would_clash_are_kept_apart():
    assert len(set(design("f + fb", FITTED.assign(fb=FITTED.x)).x_names)) == 4


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(-9, 9), st.integers(-9, 9), st.sampled_from([0, 1e3, 1e9]))
def test_aliasing_ignores_units_and_origin(x_power, z_power, origin):
    table = FITTED.assign(x=(FITTED.x + origin) * 10.0**x_power, z=FITTED.z * 10.0**z_power)
    table["both"] = table.x / 10.0**x_power - 3 * FITTED.z
    built = design("x + z + both + h", table)
    assert built.aliased == ("both",)
    np.testing.assert_array_equal(built.new_rows(table).x, built.rows.x)
    with pytest.raises(BootcoverError, match=r"row 3 .* not estimable.*'both'"):
        built.new_rows(table.assign(both=table.both + 0.5 * (table.index == 2)))


def test_an_empty_cell_is_not_estimable():
    table = FITTED[(FITTED.f != "b") | (FITTED.h != "yes")]
    built = design("f * h", table)
    assert built.aliased == ("fb:hyes",)
    assert built.new_rows(pd.DataFrame({"f": ["b"], "h": ["no"]})).x.shape == (1, 5)
    with pytest.raises(BootcoverError, match="not estimable"):
        built.new_rows(pd.DataFrame({"f": ["b"], "h": ["yes"]}))


def test_a_constant_column_is_aliased():
    built = design("x", FITTED.assign(x=0.1))
    assert built.aliased == ("x",)
    with pytest.raises(BootcoverError, match="not estimable"):
        built.new_rows(NEW.assign(x=0.11))


def test_rows_without_trials_identify_nothing():
    table = FITTED.assign(y=0, n=np.where(FITTED.f == "b", 0, 5))
    built = build_design("cbind(y, n - y) ~ f + (1 | g)", table, family="binomial")
    assert built.aliased == ("fb",)
    np.testing.assert_array_equal(built.new_rows(table).x, built.rows.x)
    with pytest.raises(BootcoverError, match="not estimable"):
        built.new_rows(table.assign(n=5))
