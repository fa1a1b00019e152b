"""The quantile rule, against its definition in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bootcover as bc
from bootcover.resampling import quantiles as rule

DRAWS = st.lists(st.integers(-20, 20), min_size=1, max_size=200)


@given(DRAWS, st.integers(1, 999))
def test_a_limit_is_the_nearest_draw_that_one_more_would_pass_seldom_enough(draws, thousandths):
    p, places = Fraction(thousandths, 1000), list(enumerate(sorted(draws), 1))
    lower = max((t for k, t in places if Fraction(k, len(draws) + 1) <= p), default=min(draws))
    upper = min((t for k, t in places if Fraction(k, len(draws) + 1) >= p), default=max(draws))
    for side, expected in {"lower": lower, "upper": upper, None: upper if p > 0.5 else lower}.items():
        assert rule.quantiles(np.array(draws, float)[:, None], [float(p)], side).item() == expected


@given(st.integers(39, 300), st.integers(1, 95))
def test_exchangeable_values_are_covered_at_least_at_the_level(count, percent):
    values = np.arange(count + 1.0)
    others = np.column_stack([np.delete(values, left_out) for left_out in range(count + 1)])
    lower, upper = rule.central_interval(others, percent / 100)
    for missed in (values < lower, values > upper):
        assert 0 <= Fraction(100 - percent, 200) * (count + 1) - int(missed.sum()) < 1


@pytest.mark.parametrize(("count", "ranks"), [(39, [1, 39]), (199, [5, 195]), (1999, [50, 1950])])
def test_whole_ranks_are_not_rounded(count, ranks):
    assert np.ravel(rule.central_interval(np.arange(1.0, count + 1)[:, None], 0.95)).tolist() == ranks


@pytest.mark.parametrize("count", [200, 999, 1000, 1999, 2000, 100_000])
def test_rounding_never_moves_an_endpoint(count):
    draws = np.random.default_rng(0).permutation(count)[:, None] + 1.0
    for percent in range(1, 100, 7 if count > 2000 else 1):
        tail = (count + 1) * (100 - percent) // 200
        expected = [tail, count + 1 - tail]
        assert np.ravel(rule.central_interval(draws, percent / 100)).tolist() == expected


def test_many_units_are_sorted_in_parts(monkeypatch):
    monkeypatch.setattr(rule, "_SORTED_AT_ONCE", 300)
    draws = np.random.default_rng(0).normal(size=(99, 10))
    before = draws.copy()
    expected = np.quantile(draws, [0.1, 0.77], axis=0, method="inverted_cdf")
    np.testing.assert_array_equal(rule.quantiles(draws, [0.1, 0.77]), expected)
    np.testing.assert_array_equal(draws, before)


@pytest.mark.parametrize(("level", "needed"), [(0.8, 9), (0.9, 19), (0.95, 39), (0.99, 199), (0.999, 1999)])
def test_the_fewest_replicates_put_one_rank_in_each_tail(level, needed):
    rule.require_replicates(needed, level)
    with pytest.raises(bc.BootcoverError, match=f"at least {needed} replicates"):
        rule.require_replicates(needed - 1, level)


@pytest.mark.parametrize("level", [0, 1, 95, -0.5, np.nan, "0.95", None])
def test_a_level_must_be_a_probability(level):
    with pytest.raises(bc.BootcoverError, match="between 0 and 1"):
        rule.require_replicates(1999, level)
