"""Period shocks and drift in a study's truth, against their covariances."""

import numpy as np
import pandas as pd
import pytest
from study_samples import run

import bootcover as bc
from bootcover.studies import replay

PLAIN = {"formula": "y ~ 1 + (1 | g)", "coef": 0, "sd": 1, "sigma": 1e-6}
SHOCKED = {
    "key": PLAIN | {"shocks": 2},
    "formula": PLAIN | {"formula": "y ~ 1 + (1 | period) + (1 | g)", "sd": {"g": 1, "period": 2}},
}


def ahead(**targets):
    return [{"name": name, "newdata": "next_period"} | target for name, target in targets.items()]


def study(truth, targets, clusters=6, periods=4, **settings):
    design = {"clusters": {"g": clusters}, "periods": periods}
    settings = {"fit": {"formula": PLAIN["formula"]}, "n_boot": 39, "design": design} | settings
    return bc.Study(seed=3, truth=truth, targets=targets, **settings)


def panel(data):
    return data.table.pivot(index="g", columns="period", values="y").to_numpy()


@pytest.mark.parametrize("truth", SHOCKED.values(), ids=SHOCKED)
def test_the_next_shock_is_new_and_shared_by_every_cluster(truth):
    targets = ahead(
        existing={"target": "existing"},
        means={"target": "existing", "quantity": "mean"},
        all={"target": "existing", "by": []},
        new={"target": "new"},
        all_new={"target": "new", "by": []},
        population={"target": "population"},
    )
    data = replay(study(truth, targets, n_truth=20_000), 0)
    y = panel(data)
    assert np.abs(y - y.mean(0) - y.mean(1)[:, None] + y.mean()).max() < 1e-4
    assert np.ptp(y.mean(0)) > 0.5
    for name in ("existing", "means"):
        draws = data.truth[name]
        assert np.cov(draws.T) == pytest.approx(np.full((6, 6), 4), rel=0.04)
        assert draws[0] - draws[0, 0] == pytest.approx(y[:, 0] - y[0, 0], abs=1e-4)
    assert data.truth["all"].std() == pytest.approx(6 * 2, rel=0.02)
    assert np.cov(data.truth["new"].T) == pytest.approx(4 + np.eye(6), rel=0.04)
    assert data.truth["all_new"].var() == pytest.approx(36 * 4 + 6, rel=0.04)
    assert np.cov(data.truth["population"].T) == pytest.approx(np.full((6, 6), 4), rel=0.04)


@pytest.mark.parametrize("truth", SHOCKED.values(), ids=SHOCKED)
def test_new_clusters_meet_the_shocks_of_the_fitted_periods(truth):
    data = replay(study(truth, {"name": "all", "target": "new", "by": []}, n_truth=10_000), 0)
    assert data.truth["all"].var() == pytest.approx(6 * 4**2, rel=0.05)


@pytest.mark.parametrize("target", ["existing", "new", "population"])
def test_a_common_chain_in_the_formula_carries_on_under_any_target(target):
    truth = PLAIN | {"formula": "y ~ (1 | g) + ar1(0 + factor(period) | one)", "corr": {"one": 0.8}}
    design = {"clusters": {"g": 3}, "periods": 4, "columns": {"one": 1}}
    targets = ahead(all={"target": target, "by": []})
    data = replay(study(truth | {"sd": {"g": 0, "one": 2}}, targets, design=design, n_truth=20_000), 0)
    draws = data.truth["all"] / 3
    assert (draws.mean(), draws.std()) == pytest.approx((0.8 * panel(data)[0, -1], 1.2), abs=0.03)


def test_an_effect_per_cluster_and_period_is_new_in_the_next_period():
    truth = PLAIN | {"formula": "y ~ (1 | g) + (1 | g:period)", "sd": {"g": 1, "g:period": 2}}
    design = {"clusters": {"g": 3}, "periods": 3, "rows": 2}
    targets = ahead(existing={"target": "existing"})
    for fit in ({}, {"formula": PLAIN["formula"]}):
        draws = replay(study(truth, targets, design=design, fit=fit, n_truth=20_000), 0).truth["existing"]
        assert np.cov(draws.T) == pytest.approx(16 * np.eye(3), abs=0.6)


STEPS = np.arange(5)
PATHS = [
    (0.5, 0.25 * np.minimum.outer(STEPS, STEPS)),
    ({"sd": 1, "corr": 0.7}, 0.7 ** np.abs(np.subtract.outer(STEPS, STEPS))),
]


@pytest.mark.parametrize(("drift", "covariance"), PATHS)
def test_each_cluster_drifts_on_into_the_next_period(drift, covariance):
    targets = ahead(existing={"target": "existing"}, new={"target": "new"})
    data = replay(study(PLAIN | {"sd": 0, "drift": drift}, targets, 8000, n_truth=2, methods="naive"), 0)
    assert np.cov(panel(data).T, data.truth["existing"][:1]) == pytest.approx(covariance, abs=0.05)
    assert data.truth["new"].var() == pytest.approx(covariance[-1, -1], rel=0.04)
    assert abs(np.corrcoef(data.truth["new"][0], panel(data)[:, -1])[0, 1]) < 0.04


@pytest.mark.parametrize(("drift", "covariance"), PATHS)
def test_a_common_level_wanders_on_from_where_it_is(drift, covariance):
    truth = PLAIN | {"sd": 0, "common_drift": drift}
    data = replay(study(truth, ahead(new={"target": "new"}), n_truth=20_000), 0)
    y, draws, carried = panel(data), data.truth["new"], covariance[3, 4] / covariance[3, 3]
    assert max(np.ptp(y, axis=0).max(), np.ptp(draws, axis=1).max()) < 1e-4 < abs(y[0, -1])
    assert draws.mean() == pytest.approx(carried * y[0, -1], abs=0.02)
    assert draws.var() == pytest.approx(covariance[4, 4] - carried * covariance[3, 4], rel=0.04)


@pytest.mark.parametrize(("drift", "covariance"), PATHS)
def test_a_population_average_is_over_the_clusters_drift(drift, covariance):
    truth = {"formula": PLAIN["formula"], "family": "poisson", "coef": 1, "sd": 0.4, "drift": drift}
    data = replay(study(truth, ahead(average={"target": "population"})), 0)
    assert data.truth["average"] == pytest.approx(np.exp(1 + (0.16 + covariance[4, 4]) / 2))


def test_a_tables_time_is_found_and_rows_without_it_are_the_next_period():
    table = pd.DataFrame({"g": np.repeat([1, 2, 3], 3), "year": [2001, 2002, 2005] * 3})
    newdata = {"next": pd.DataFrame({"g": [1]}), "later": pd.DataFrame({"g": [1], "year": 2009})}
    targets = [{"name": name, "newdata": rows} for name, rows in newdata.items()]
    truth = PLAIN | {"drift": 1}
    data = replay(study(truth, targets, design={"table": table}, n_truth=20_000), 0)
    assert (data.truth["next"].std(), data.truth["later"].std()) == pytest.approx((1, 2), rel=0.02)


def test_a_method_finds_the_periods_and_the_description_names_what_the_fit_lacks():
    def by_periods(task):
        assert set(task.model.design.rows.table["period"]) == {1, 2, 3, 4}
        assert set(task.newdata["period"]) == {5}
        return task.rng.normal(size=(39, 6))

    truth = PLAIN | {"sigma": 1, "shocks": 0.3, "drift": 0.2}
    result = run(study(truth, ahead(existing={}), methods=[by_periods], n_datasets=2))
    assert result.table["n_failed"].tolist() == [0]
    text = result.manifest["scenarios"][0]["description"]
    assert "period shocks with sd 0.3; drift" in text and "same model" not in text


@pytest.mark.parametrize(
    ("keys", "periods", "message"),
    [
        ({"shocks": 1, "family": "poisson", "sigma": []}, None, "need periods"),
        ({"drift": {"sd": 1}}, 3, "both 'sd' and 'corr'"),
        ({"drift": {"step": 1, "per": "h"}}, 3, "truth.drift.per"),
        ({"common_drift": -1}, 3, "common_drift"),
    ],
)
def test_bad_movements_are_refused(keys, periods, message):
    with pytest.raises(bc.BootcoverError, match=message):
        replay(study(PLAIN | keys, "existing", periods=periods), 0)
