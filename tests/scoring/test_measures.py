import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bootcover.coverage import randomised_misses
from bootcover.coverage.measures import SUMS, mark_intervals


def marks(lower, upper, truth, level=0.8):
    values = mark_intervals(np.array([lower]), np.array([upper]), np.c_[truth], size=np.r_[3.0], level=level)
    return dict(zip(SUMS, values[0], strict=True))


def test_endpoints_are_inside_and_a_miss_costs_its_distance():
    found = marks(2.0, 5.0, [1.0, 2, 5, 8, 9])
    assert (found["below"], found["above"]) == (0.2, 0.4)
    assert found["covered"] == pytest.approx(0.4)
    assert found["covered_size"] == pytest.approx(1.2)
    assert found["score"] == pytest.approx(3 + 10 * (1 + 3 + 4) / 5)


def test_score_of_a_normal_truth_has_its_closed_form():
    truth = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    z = stats.norm.ppf(0.975)
    assert marks(-z, z, truth, 0.95)["score"] == pytest.approx(4 * stats.norm.pdf(z) / 0.05, rel=1e-4)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=45),
    st.lists(st.integers(-1, 7), min_size=1, max_size=5),
    st.sampled_from([0.5, 0.8, 0.9, 0.95, 0.99]),
)
def test_randomised_misses_follow_their_definition(draws, truth, level):
    u = (np.arange(4000) + 0.5) / 4000
    ranks = np.array([sum(d < y for d in draws) + u * (draws.count(y) + 1) for y in truth]) / (len(draws) + 1)
    below, above = randomised_misses(np.c_[draws].astype(float), np.c_[truth].astype(float), level)
    assert below[0] == pytest.approx((ranks < (1 - level) / 2).mean(), abs=2e-4)
    assert above[0] == pytest.approx((ranks > (1 + level) / 2).mean(), abs=2e-4)


@pytest.mark.parametrize("n_draws", [39, 50])
def test_exchangeable_counts_miss_at_exactly_the_nominal_rate(n_draws):
    values = np.random.default_rng(1).poisson(0.8, n_draws + 1).astype(float)
    draws = np.column_stack([np.delete(values, left_out) for left_out in range(n_draws + 1)])
    below, above = randomised_misses(draws, values[None], 0.9)
    assert (below.mean(), above.mean()) == pytest.approx((0.05, 0.05))
