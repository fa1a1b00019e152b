"""Tail means, and the Monte Carlo errors of what is read from draws."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.predictive import balanced_model

import bootcover as bc
from bootcover.intervals.summaries.tails import Tails


@cache
def balanced():
    return balanced_model()[0]


def drawn(values):
    return bc.predict(balanced(), by=[], method=lambda task: np.reshape(values, (-1, 1)))


@pytest.mark.parametrize("distribution", [stats.norm(), stats.gamma(2)], ids=["normal", "gamma"])
def test_values_are_the_distributions_and_errors_are_their_spread_over_seeds(distribution):
    """Each column is another seed's run."""
    tails, edge = Tails(distribution.rvs((3999, 500), random_state=0)), distribution.ppf(0.95)
    chance, error = tails.exceedance(edge)
    for (value, precision), truth in [
        (tails.quantile(0.95, None), edge),
        (tails.mean(0.95, "upper"), distribution.expect(lb=edge, conditional=True)),
        (tails.mean(0.1, "lower"), distribution.expect(ub=distribution.ppf(0.1), conditional=True)),
        ((chance, {"mc_se": error}), 0.05),
    ]:
        assert abs(value.mean() - truth) < 0.2 * value.std()
        assert precision["mc_se"].mean() == pytest.approx(value.std(), rel=0.1)


def test_the_error_allows_for_chains_that_differ():
    rng = np.random.default_rng(0)
    draws = np.tile(rng.normal(0, 0.2, (8, 1000)), (250, 1)) + rng.normal(size=(2000, 1000))
    value, precision = Tails(draws, n_chains=8).quantile(0.9, None)
    assert precision["mc_se"].mean() == pytest.approx(value.std(), rel=0.15)
    assert Tails(draws).quantile(0.95, None)[1]["mc_se"].mean() < 0.7 * value.std()


def test_the_error_of_posterior_draws_is_that_between_seeds():
    model = bc.fit("claims ~ offset(log(exposure)) + (1 | fleet)", bc.example("fleets"), family="poisson")
    totals = [
        bc.predict(model, bc.example("fleets_next"), by=[], seed=seed, n_boot=999) for seed in range(16)
    ]
    found = pd.concat([each.quantile(0.9) for each in totals])
    assert 0.6 < found["mc_se"].mean() / found["quantile"].std() < 1.8


def test_a_count_on_the_edge_of_the_tail_counts_in_part():
    counts = drawn([0.0] * 90 + [1.0] * 8 + [11.0] * 2)
    found = [counts.tail_mean(p)["tail_mean"].item() for p in (0.8, 0.95, 0.975)]
    assert found == pytest.approx([30 / 20, 25 / 5, 22.5 / 2.5])


def test_a_far_tail_says_how_many_draws_it_needs():
    rng = np.random.default_rng(0)
    light, heavy = drawn(rng.normal(size=1999)), drawn(rng.lognormal(0, 2, 1999))
    assert light.bound(0.95)["n_boot_needed"].item() == 1999
    assert light.tail_mean(0.995)["n_boot_needed"].item() == 19_999
    assert heavy.tail_mean(0.995)["n_boot_needed"].item() > 30_000
    assert drawn(np.zeros(1999)).quantile(0.95)[["mc_se", "n_boot_needed"]].values.tolist() == [[0, 1999]]
    assert light.exceedance(50)["mc_se"].item() == pytest.approx(1 / 2000, rel=0.01)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.tail_mean(99.5), "between 0 and 1"),
        (lambda p: p.tail_mean(0.995), "399 replicates"),
        (lambda p: p.tail_mean(0.9, "above"), "side"),
        (lambda p: bc.predict(balanced(), method="normal").tail_mean(0.9), "endpoints only"),
    ],
)
def test_bad_requests_are_refused(ask, message):
    with pytest.raises(bc.BootcoverError, match=message):
        ask(drawn(np.arange(199.0)))
