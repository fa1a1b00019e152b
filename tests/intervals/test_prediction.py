"""What a `Prediction` reports, and bands."""

import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cases import make_case
from support.predictive import assert_distribution, balanced_model, condition, ends, new_rows

import bootcover as bc

CASE = make_case("poisson", "slope")
NEW = new_rows(CASE).assign(side=lambda table: np.where(table["g"] < 100, "old", "new"))


@pytest.fixture(scope="module")
def model():
    return CASE.fit()


@pytest.fixture(scope="module")
def totals(model):
    return bc.predict(model, NEW, by="g", n_boot=999, seed=1)


def test_the_table_has_a_row_per_unit(totals):
    table = totals.intervals()
    assert list(table) == ["g", "target", "size", "estimate", "lower", "upper"]
    assert list(table["g"]) == list(totals.draws) == [0, 4, 11, 100, 101]
    assert list(table["target"]) == ["existing"] * 3 + ["new"] * 2
    np.testing.assert_allclose(table["size"], NEW.groupby("g")["exposure"].sum())


def test_intervals_bounds_quantiles_and_exceedance_are_read_from_the_draws(totals):
    ordered = np.sort(totals.draws, axis=0)
    np.testing.assert_array_equal(ends(totals).T, ordered[[24, 974]])
    np.testing.assert_array_equal(totals.quantile(0.5)["quantile"], ordered[499])
    np.testing.assert_array_equal(totals.bound(0.99)["upper"], ordered[989])
    np.testing.assert_array_equal(totals.bound(0.99, "lower")["lower"], ordered[9])
    for threshold in (30, ordered[700]):
        np.testing.assert_allclose(
            totals.exceedance(threshold)["probability"], np.mean(ordered > threshold, 0)
        )


def test_thresholds_labelled_by_unit_are_not_matched_by_position(totals):
    budgets = totals.draws.median()
    in_order = totals.exceedance(budgets)["probability"]
    np.testing.assert_array_equal(totals.exceedance(budgets[::-1])["probability"], in_order)


def test_a_method_with_endpoints_gives_bounds_and_quantiles_but_no_probabilities():
    model, y = balanced_model()
    mean = bc.predict(model, pd.DataFrame({"g": [0]}), target="population", method="normal")
    distribution = stats.t(5, y.mean(), stats.sem(y.mean(axis=1)))
    found = [mean.bound(0.9)["upper"], mean.bound(0.9, "lower")["lower"], mean.quantile(0.5)["quantile"]]
    np.testing.assert_allclose(np.ravel(found), distribution.ppf([0.9, 0.1, 0.5]), rtol=1e-4)
    with pytest.raises(bc.NotApplicableError, match="endpoints only"):
        mean.exceedance(10)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.intervals(95), "between 0 and 1"),
        (lambda p: p.intervals(0.999), "1999 replicates"),
        (lambda p: p.quantile(0.9999), "9999 replicates"),
        (lambda p: p.quantile(1), "between 0 and 1"),
        (lambda p: p.bound(0.9, "above"), "side"),
        (lambda p: p.exceedance([1, 2]), "5 units"),
        (lambda p: p.exceedance("many"), "5 units"),
        (lambda p: p.aggregate("regoin"), "Did you mean 'region'"),
    ],
)
def test_bad_requests_are_refused(totals, ask, message):
    with pytest.raises(bc.BootcoverError, match=message):
        ask(totals)


@pytest.mark.parametrize("by", [None, "side", "region", ["side", "f"]])
def test_the_pivot_studentises_an_aggregate_as_a_unit_of_its_own(model, by):
    totals, direct = (
        bc.predict(model, NEW, by=units, method="pivot", n_boot=999, seed=1) for units in ("g", by or [])
    )
    summed = totals.aggregate(by)
    pd.testing.assert_frame_equal(summed.intervals(), direct.intervals())
    assert summed.intervals()["estimate"].sum() == pytest.approx(totals.intervals()["estimate"].sum())


@pytest.mark.parametrize("by", [None, "side", "region", ["side", "f"]])
def test_an_aggregate_has_the_distribution_of_a_direct_prediction(model, totals, by):
    summed, direct = totals.aggregate(by), bc.predict(model, NEW, by=by or [], n_boot=999, seed=1)
    ends = ["lower", "upper"]
    pd.testing.assert_frame_equal(*(each.intervals().drop(columns=ends) for each in (summed, direct)))
    assert stats.ks_2samp(summed.draws, direct.draws).pvalue.min() > 1e-3
    assert summed.intervals()["estimate"].sum() == pytest.approx(totals.intervals()["estimate"].sum())


def test_the_grand_total_of_a_balanced_design_has_its_exact_t_distribution():
    """Summing the default's columns would not give this."""
    model, y = balanced_model()
    means = bc.predict(model, by="g", quantity="mean", n_boot=19_999, seed=1).aggregate()
    assert_distribution(means.draws, stats.t(18, y.sum(), np.sqrt(24) * model.sigma).cdf)


@pytest.mark.parametrize("method", ["plugin", "redraw", "conditional", "posterior"])
def test_joint_draws_are_added(model, method):
    totals = bc.predict(model, NEW, by="g", method=method, n_boot=99, seed=1)
    sides = totals.aggregate("side")
    np.testing.assert_array_equal(sides.draws["new"], totals.draws[[100, 101]].sum(axis=1))
    np.testing.assert_array_equal(sides.aggregate().draws[0], totals.draws.sum(axis=1))
    assert list(sides.intervals()["target"]) == ["new", "existing"]
    assert list(sides.aggregate().intervals()["target"]) == ["mixed"]


def test_observed_totals_are_in_the_order_of_the_units(model, totals):
    assert totals.observed is None
    observed = bc.predict(model, CASE.table, by="h", n_boot=1).observed
    np.testing.assert_array_equal(observed, CASE.table.groupby("h")["y"].sum())


def test_a_label_stays_text_in_a_notebook(model):
    page = bc.predict(model, NEW.assign(side="<b>"), by="side", n_boot=39)._repr_html_()
    assert "<b>" not in page
    assert "&lt;b&gt;" in page


@pytest.mark.parametrize("at", [{"f": "q"}, {"f": "q", "g": 11}], ids=["new", "existing"])
def test_bands_equal_dense_conditioning(at):
    case, grid = make_case("reml", "slope"), np.array([-2.0, 0, 3])
    options = {"grid": grid, "at": at, "method": "plugin", "n_boot": 39_999, "seed": 1}
    table = bc.bands(case.true_model(), "x", **options).table(0.9)
    distribution = condition(case, case.table.head(3).assign(x=grid, **{"g": 100} | at))
    np.testing.assert_allclose(table["estimate"], distribution.mean, atol=1e-6)
    for prefix, noise in [("mean_", 0), ("", case.sigma**2)]:
        sd = np.sqrt(np.diag(distribution.given_parameters) + noise)
        scores = (table[[f"{prefix}lower", f"{prefix}upper"]].to_numpy().T - distribution.mean) / sd
        np.testing.assert_allclose(scores.T, [stats.norm.interval(0.9)] * 3, atol=0.05)


@pytest.mark.parametrize("outcome", ["reml", "bernoulli", "logit", "poisson", "gamma"])
def test_the_confidence_band_lies_inside_the_prediction_band(outcome):
    case = make_case(outcome, "slope")
    table = bc.bands(case.fit(), "x", n_boot=199, seed=1).table()
    assert (table["x"].min(), table["x"].max()) == (case.table["x"].min(), case.table["x"].max())
    assert np.all(np.diff(table[["lower", "mean_lower", "estimate", "mean_upper", "upper"]]) >= 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "xx"}, "no column"),
        ({"over": "f"}, "need a grid"),
        ({"over": "x", "at": {"f": ["p", "q"]}}, "'f'"),
        ({"over": "x", "at": {"ff": 1}}, "no column"),
    ],
)
def test_bad_bands_are_refused(model, options, message):
    with pytest.raises(bc.BootcoverError, match=message):
        bc.bands(model, **options)


@pytest.mark.parametrize("name", ["quantile", "threshold", "probability"])
def test_a_label_is_never_overwritten_by_a_result(model, name):
    with suppress(bc.BootcoverError):
        prediction = bc.predict(model, NEW.assign(**{name: NEW["side"]}), by=name, n_boot=39)
        assert "old" in prediction.quantile(0.5).to_numpy()
        assert "old" in prediction.exceedance(3).to_numpy()


def test_an_estimate_far_outside_its_interval_is_not_passed_over_in_silence():
    """One event sends the sd to about 7, and a new cluster's expected total to millions."""
    model = make_case("poisson", "intercept").fit(CASE.table.assign(y=(CASE.table.index == 0).astype(int)))
    prediction = bc.predict(model, NEW.assign(g=100), by="g", n_boot=199, seed=1)
    row = prediction.intervals().iloc[0]
    assert row["estimate"] < 10 * row["upper"] or any("estimate" in note for note in prediction.notes)


@pytest.mark.parametrize("method", ["pivot", "double", "posterior", "normal", "conformal", "independent"])
def test_a_prediction_can_be_saved(model, method):
    prediction = bc.predict(model, by="g", target="new", method=method, n_boot=9, seed=1)
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(prediction)).intervals(0.8), prediction.intervals(0.8)
    )


@pytest.mark.parametrize(("level", "rank"), [(0.9, 46), (0.5, 26), (0.3, 16)])
def test_a_bound_is_rounded_outwards_at_any_level(model, level, rank):
    ranks = bc.predict(model, by=[], method=lambda task: np.arange(1.0, 51)[:, None])
    assert ranks.bound(level, "upper")["upper"].item() == rank
    assert ranks.bound(level, "lower")["lower"].item() == 51 - rank


def test_no_mean_gets_an_interval_of_no_width(model):
    with pytest.raises(bc.BootcoverError, match="no interval for a population average"):
        bc.predict(model, by=[], target="population", method="plugin")
    singular = bc.fit("y ~ 1 + (1 | g)", pd.DataFrame({"y": [1, 2, 4] * 5, "g": np.arange(15) // 3}))
    for target in ("existing", "new"):
        options = {"by": "g", "target": target, "quantity": "mean", "n_boot": 99, "seed": 1}
        with pytest.raises(bc.BootcoverError, match="no width"):
            bc.predict(singular, method="plugin", **options)
        for method in ("pivot", "naive", "conditional", "redraw", "posterior", "normal", "independent"):
            table = bc.predict(singular, method=method, **options).intervals()
            assert (table["upper"] - table["lower"]).min() > 1
