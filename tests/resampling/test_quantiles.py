"""The quantile rule, against its definition in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bootcover as bc
from bootcover.resampling import quantiles as rule

DRAWS = st.lists(st.integers(-20, 20), min_size=1, max_size=200)


def by_definition(draws, p):
    return min(t for t in draws if Fraction(sum(draw <= t for draw in draws), len(draws)) >= p)


@given(DRAWS, st.integers(1, 999))
def test_a_quantile_is_the_first_draw_at_which_the_distribution_reaches_p(draws, thousandths):
    found = rule.quantiles(np.array(draws, float)[:, None], [thousandths / 1000])
    assert found.item() == by_definition(draws, Fraction(thousandths, 1000))


@pytest.mark.parametrize("count", [200, 999, 1000, 1999, 2000, 100_000])
def test_rounding_never_moves_an_endpoint(count):
    draws = np.random.default_rng(0).permutation(count)[:, None] + 1.0
    for percent in range(1, 100, 7 if count > 2000 else 1):
        expected = [-(-count * (100 + side * percent) // 200) for side in (-1, 1)]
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
