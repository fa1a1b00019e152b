"""The default's draws of coefficients that rest on few events."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.levels import dense_columns, level_table

import bootcover as bc
from bootcover.model.conditional import EffectsGivenData
from bootcover.model.placement import Placement
from bootcover.working.design import Parts
from bootcover.working.mode import PosteriorMode
from bootcover.working.panel import Panel
from bootcover.working.sampling import sample_parameters


def working_mode(model, **parts):
    return PosteriorMode(model, Panel(model.design, None), Parts(**parts))


def test_a_poisson_levels_mean_has_its_gamma_posterior():
    events = np.resize([0, 1, 2, 5, 30], 40)
    table = pd.DataFrame({"f": pd.Categorical(np.repeat(range(40), 20)), "y": 0})
    table.loc[::20, "y"] = events
    mode, rng = working_mode(bc.fit("y ~ f", table, family="poisson")), np.random.default_rng(0)
    beta = sample_parameters(mode, 100, rng).draw(4000, rng).beta
    means = 20 * np.exp(beta @ mode.problem.x[::20].T)
    for count in np.unique(events):
        drawn = means[:, events == count].ravel()
        assert stats.kstest(drawn, stats.gamma(max(count, 0.5)).cdf).statistic < 0.02


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial", "tweedie"])
@pytest.mark.parametrize(("formula", "levels"), [("x + f", 8), ("x + f", 36), ("x * f", 36), ("f + h", 36)])
def test_a_level_with_no_events_has_a_modest_upper_limit(family, formula, levels):
    table = level_table(family, rows=40 * levels, levels=levels).rename(columns={"t": "year"})
    is_empty = table.f.isin(["f0000", "f0003"])
    table.loc[is_empty, "y"] = 0
    model = bc.fit(f"y ~ {formula} + (1 | g)", table, family=family)
    prediction = bc.predict(model, table[is_empty].assign(year=5), by="f", n_boot=199, seed=1)
    assert prediction.working is not model
    assert prediction.intervals()["upper"].between(0.1, 25).all()


@pytest.mark.parametrize(("drawn", "family"), [("negative_binomial", "poisson"), ("tweedie", "gamma")])
@pytest.mark.parametrize("levels", [3, 36])
def test_under_a_hurdle_a_level_of_zeros_is_like_the_others(drawn, family, levels):
    table = level_table(drawn, rows=40 * levels, levels=levels).rename(columns={"t": "year"})
    table.loc[table.f == "f0001", "y"] = 0
    model = bc.fit("y ~ x + f + (1 | g)", table, family=family, hurdle="~ 1")
    upper = bc.predict(model, table.assign(year=5), by="f", n_boot=199, seed=1).intervals()["upper"]
    assert upper.max() < 30 * upper.median()


def test_a_level_with_no_failures_has_a_modest_lower_limit():
    table = level_table("binomial").rename(columns={"t": "year"})
    table.loc[table.f == "f0003", "y"] = 1
    new = table[table.f == "f0003"].assign(year=5)
    model = bc.fit("y ~ x + f + (1 | g)", table, family="binomial")
    lower = bc.predict(model, new, by="f", n_boot=399, seed=1).intervals()["lower"].item()
    assert len(new) - 8 <= lower < len(new)


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_levels_are_drawn_as_dense_columns_are(family):
    table, samples = level_table(family, nested=True, clusters=150), []
    with dense_columns():
        modes = [working_mode(bc.fit("y ~ x + f + (1 | g)", table, family=family))]
    modes.append(working_mode(bc.fit("y ~ x + f + (1 | g)", table, family=family)))
    for mode in modes:
        rng = np.random.default_rng(0)
        state = sample_parameters(mode, 200, rng).draw(3000, rng)
        samples.append(np.column_stack([state.beta @ mode.problem.coef_matrix.T, state.point[:, -1]]))
    dense, levels = samples
    np.testing.assert_allclose((levels.mean(axis=0) - dense.mean(axis=0)) / dense.std(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(levels.std(axis=0), dense.std(axis=0), rtol=0.08)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_a_total_over_many_small_levels_is_centred_on_its_estimate(family):
    table = level_table(
        "gamma" if family == "gamma" else "negative_binomial", rows=3000, levels=400, base=-0.2
    )
    model = bc.fit("y ~ x + f + (1 | g)", table, family=family)
    mode, rng = working_mode(model, overdispersion=family == "poisson"), np.random.default_rng(0)
    sample = sample_parameters(mode, 100, rng)
    state = sample.draw(200, rng)
    effects = EffectsGivenData(mode.problem, state, mode.y).draw(200, rng)
    totals = np.exp(Placement(mode.problem, mode.design.rows).predictor(sample.unbiased(state), effects)).sum(
        axis=1
    )
    assert abs(totals.mean() - np.exp(mode.model.eta).sum()) < 0.6 * totals.std()
