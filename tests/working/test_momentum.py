"""Forecasts of clusters whose rises and falls go on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.panels import FORMULAS, panel, split

import bootcover as bc
from bootcover.working.momentum import Momentum

SMOOTH = {"clusters": 150, "periods": 13, "drift": 0.1, "momentum": 0.8}


def forecast(history, new, family="gaussian", **options):
    model = bc.fit(FORMULAS[family], history, family=family)
    return bc.predict(model, new, **{"by": "g", "n_boot": 399, "seed": 1, "n_jobs": 1} | options)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0.05, 0.95), st.floats(0.3, 0.95), st.lists(st.floats(-3, 3), min_size=0, max_size=12))
def test_the_filter_is_kalman_s(share, persistence, innovations):
    slope, variance = 0.0, share
    for innovation in innovations:
        gain = variance / (variance + 1 - share)
        slope = persistence * (slope + gain * (innovation - slope))
        variance = persistence**2 * variance * (1 - gain) + share * (1 - persistence**2)
    weights, sds = Momentum(share, persistence).filter(np.array([len(innovations)]))
    padded = np.append(innovations[::-1], np.full(12 - len(innovations), 99.0))
    assert (weights[0] @ padded, sds[0] ** 2) == pytest.approx((slope, variance), abs=1e-9)


def test_the_next_period_has_the_true_process_s_mean_and_width():
    history, new = split(panel("gaussian", **SMOOTH))
    prediction = forecast(history, new)
    levels = (history["y"] - 0.2 * history["x"]).to_numpy().reshape(150, -1)
    best = levels[:, -1] + 0.8 * (levels[:, -1] - levels[:, -2]) + 0.2 * new["x"].to_numpy()
    table, sd = prediction.intervals(), 0.1 * np.sqrt(1 - 0.8**2)
    assert np.std(table["estimate"] - best) < 0.3 * sd  # a random walk's would be 1.3
    assert np.std(prediction.draws.mean().to_numpy() - best) < 0.3 * sd
    assert np.median(table["upper"] - table["lower"]) == pytest.approx(2 * 1.96 * sd, rel=0.15)
    assert "momentum" in str(prediction)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson"])
def test_four_periods_ahead_are_covered(family):
    table = panel(family, **SMOOTH | {"drift": 0.3})
    history, new = split(table, ahead=4)
    prediction = forecast(history, new[new["year"] == 2013], family)
    lower, upper = prediction.forecast.endpoints(0.95)
    assert prediction.forecast.working.momentum
    assert np.mean((lower <= prediction.observed) & (prediction.observed <= upper)) > 0.9


def test_a_far_period_is_the_same_with_or_without_those_between():
    history, new = split(panel("gaussian", **SMOOTH), ahead=3)
    alone = forecast(history, new[new["year"] == 2013], n_boot=999).intervals()
    among = forecast(history, new, by=["year", "g"], n_boot=999).intervals().tail(150)
    np.testing.assert_allclose(alone["estimate"], among["estimate"], rtol=1e-9)
    widths = [np.mean(table["upper"] - table["lower"]) for table in (alone, among)]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_random_walk_has_none(family):
    for seed in range(5):
        history, new = split(panel(family, drift=0.15, noise=0.05, seed=seed))
        assert forecast(history, new, family, n_boot=39).forecast.working.momentum is None


@pytest.mark.parametrize("options", [{"target": "population"}, {"target": "new"}, {"quantity": "mean"}])
def test_other_targets_and_ragged_histories(options):
    table = panel("gaussian", **SMOOTH | {"clusters": 40, "shock": 0.05})
    history, new = split(table, ahead=2)
    seen = (history["year"] >= 2001 + history["g"] % 11) & (history["year"] <= 2011 - (history["g"] == 0) * 4)
    prediction = forecast(history[seen & (history["g"] != 5)], new, **options)
    intervals = prediction.intervals()
    assert prediction.forecast.working.momentum
    assert ((intervals["lower"] < intervals["estimate"]) & (intervals["estimate"] < intervals["upper"])).all()


def test_a_cluster_that_left_a_long_history_early_leaves_the_others_their_own_momentum():
    history, new = split(panel("gaussian", **SMOOTH | {"clusters": 20, "periods": 50}))
    whole = forecast(history, new, n_boot=99).intervals()
    ragged = forecast(history[(history["g"] > 2) | (history["year"] < 2020)], new, n_boot=99).intervals()
    assert np.isfinite(ragged[["estimate", "lower", "upper"]]).all(axis=None)
    assert np.abs(ragged["estimate"] - whole["estimate"])[3:].max() < 0.03
