"""Responses, trials, offsets and weights."""

import numpy as np
import pandas as pd
import pytest

from bootcover import BootcoverError
from bootcover.design import build_design

TABLE = pd.DataFrame({"y": [1, 0, 3, 2], "n": [3, 5, 3, 7], "g": [1, 1, 2, 2], "w": [1, 2, 4, 0.5]})


def design(left="y", family="binomial", right="", options=None, **columns):
    return build_design(f"{left} ~ (1 | g){right}", TABLE.assign(**columns), family=family, **(options or {}))


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("cbind(y, n - y)", {}),
        ("cbind(y, (-y + n))", {}),
        ("cbind(y + zero, n - zero - y)", {}),
        ("y / n", {"weights": "n"}),
        ("share", {"weights": "n"}),
    ],
)
def test_new_rows_need_trials_and_never_successes(left, options):
    built = design(left, options=options, zero=0, share=(TABLE.y / TABLE.n).round(3))
    assert built.y.tolist() == TABLE.y.tolist()
    assert built.rows.trials.tolist() == built.rows.size.tolist() == TABLE.n.tolist()
    assert built.rows.precision.tolist() == [1] * 4
    assert built.new_rows(pd.DataFrame({"n": [40]})).trials.tolist() == [40]
    with pytest.raises(BootcoverError, match=r"no column 'n'\. (Did|Choose)"):
        built.new_rows(pd.DataFrame({"g": [1]}))


def test_trials_from_successes_and_failures():
    built = design("cbind(y, alive)", alive=TABLE.n - TABLE.y)
    assert built.new_rows(pd.DataFrame({"y": [0], "alive": [9]})).trials.tolist() == [9]
    with pytest.raises(BootcoverError, match=r"no column 'y'.*sum of 'alive' and 'y'"):
        built.new_rows(pd.DataFrame({"alive": [9]}))


def test_a_proportion_of_no_trials_is_no_successes():
    assert design("y / n", options={"weights": "n"}, n=[3, 0, 3, 7]).y.tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize(
    ("left", "options", "y"),
    [
        ("cbind(y, n - y)", {}, [3, 1, 0, 7]),
        ("cbind(y, n)", {}, [4, 1, 0, 9]),
        ("share", {"weights": "n"}, [3, 1, 0, 6]),
        ("y / n", {"weights": "n"}, [3, 1, 0, 6]),
        ("said", {}, [1, 1, 0, 0]),
    ],
)
def test_a_response_written_back_is_read_again(left, options, y):
    built = design(left, options=options, share=TABLE.y / TABLE.n, said=["N", "Y"] * 2)
    again = build_design(built.formula, built.with_response(y), family="binomial", **options)
    assert (again.y.tolist(), again.rows.trials.tolist()) == (y, built.rows.trials.tolist())


def test_a_computed_response_is_not_written_back():
    with pytest.raises(BootcoverError, match="column of its own"):
        design("log(n)", "gaussian").with_response([1, 2, 3, 4])


def test_a_design_with_no_response():
    built = build_design("cbind(y, n - y) ~ (1 | g)", TABLE[["n", "g"]], family="binomial", response=False)
    assert built.y is None
    assert built.rows.trials.tolist() == TABLE.n.tolist()
    assert built.observed(TABLE).tolist() == TABLE.y.tolist()


@pytest.mark.parametrize(
    ("no", "yes", "dtype"),
    [
        ("N", "Y", None),
        ("alive", "Dead", "category"),
        (False, True, None),
        (False, True, "boolean"),
        ("no", "yes", None),
    ],
)
def test_the_coding_is_fixed_at_the_fit(no, yes, dtype):
    built = design(y=pd.Series([yes, no, no, yes], dtype=dtype))
    assert built.y.tolist() == [1, 0, 0, 1]
    assert built.coding.lower() == f"success is '{yes}'".lower()
    assert built.observed(pd.DataFrame({"y": [no]})).tolist() == [0]
    assert built.observed(pd.DataFrame({"y": [yes]})).tolist() == [1]


@pytest.mark.parametrize(
    ("left", "family", "y", "message"),
    [
        ("y", "poisson", [1, -1, 0, 0], "'y' is -1 in row 2"),
        ("y", "negative_binomial", [1, 1, 0.5, 0], "'y' is 0.5 in row 3"),
        ("y", "gamma", [1, 1, 1, 0], "'y' is 0 in row 4"),
        ("y", "gaussian", [1, np.inf, 1, 0], "'y' is inf in row 2"),
        ("y", "gaussian", ["1", "2", "12 kg", "3"], "'y' must hold numbers, but has '12 kg' in row 3"),
        ("y", "binomial", [0, 1, 2, 1], "row 3 .*cbind"),
        ("y", "binomial", ["0", "1", "n/a", "1"], "'n/a' in row 3"),
        ("y", "binomial", ["a", "b", "c", "a"], "two levels, but has 3"),
        ("y", "binomial", ["a"] * 4, "two levels, but has 1"),
        ("cbind(y, n - y)", "binomial", [0, 6, 0, 0], "'y' is 6 in row 2 .*exceed"),
        ("cbind(y, n - y)", "binomial", [0, -1, 0, 0], "'y' is -1 in row 2"),
        ("cbind(y, w - y)", "binomial", [0, 0, 0, 0], "trials 'w' is 0.5 in row 4"),
        ("cbind(y, 0 - y)", "binomial", [0, 0, 0, 0], "zero trials"),
        ("y", "poison", [0, 0, 0, 0], "Did you mean 'poisson'"),
    ],
)
def test_invalid_responses(left, family, y, message):
    with pytest.raises(BootcoverError, match=message):
        design(left, family, y=y)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("poisson", {"weights": "w"}, "weights are not supported in the poisson"),
        ("poisson", {"dispersion": "~ n"}, "Use family='negative_binomial'"),
        ("binomial", {"weights": "n"}, "proportion from 0 to 1"),
        ("gaussian", {"weights": "y"}, "weight 'y' is 0 in row 2"),
        ("gaussian", {"weights": [1, 2, 3, 4]}, "name of a column"),
        ("gaussian", {"weights": "w", "known_variance": "w"}, "neither weights nor dispersion"),
        ("gaussian", {"dispersion": "~ (1 | g)"}, "takes fixed effects only"),
        ("gaussian", {"dispersion": "~ 0 + n"}, "needs its intercept"),
    ],
)
def test_invalid_options(family, options, message):
    with pytest.raises(BootcoverError, match=message):
        design(family=family, options=options)


def test_a_proportion_must_be_a_whole_number_of_successes():
    with pytest.raises(BootcoverError, match=r"0.5 in row 1.*whole number of successes"):
        design(options={"weights": "n"}, y=0.5)


def test_offsets_come_from_the_new_rows():
    built = design(family="poisson", right=" + offset(log(n))")
    rows = built.new_rows(pd.DataFrame({"n": [10, 20]}))
    np.testing.assert_array_equal(rows.offset, np.log([10, 20]))
    assert rows.size.tolist() == [10, 20]
    with pytest.raises(BootcoverError, match="no column 'n'"):
        built.new_rows(pd.DataFrame({"g": [1]}))
    assert built.new_rows(pd.DataFrame({"n": [1, 0]})).size.tolist() == [1, 0]
    with pytest.raises(BootcoverError, match=r"'log\(n\)' is nan in row 2"):
        built.new_rows(pd.DataFrame({"n": [1, -1]}))


def test_offsets_add_up():
    rows = design(family="poisson", right=" + offset(log(n)) + offset(w)").rows
    np.testing.assert_allclose(rows.size, TABLE.n * np.exp(TABLE.w))
    assert design(family="gaussian", right=" + offset(w)").rows.size.tolist() == [1] * 4


@pytest.mark.parametrize(("option", "power"), [("weights", 1), ("known_variance", -1)])
def test_precision_is_optional_in_new_rows(option, power):
    built = design(family="gaussian", options={option: "w"})
    np.testing.assert_allclose(built.rows.precision, TABLE.w**power)
    assert built.new_rows(pd.DataFrame({"w": [8]})).precision.tolist() == [8.0**power]
    assert np.isnan(built.new_rows(pd.DataFrame({"g": [1]})).precision).all()


def test_an_effect_per_row_is_allowed_with_known_variances():
    assert len(design(family="gaussian", options={"known_variance": "w"}, g=range(4)).terms[0].levels) == 4
