"""The working model gains what the data have, and says so."""

import numpy as np
import pandas as pd
import pytest
from support.panels import FORMULAS, panel, split

import bootcover as bc
from bootcover.errors import FitError
from bootcover.working import choice, fitted

QUICK = {"by": "g", "n_boot": 199, "seed": 1, "n_jobs": 1}


def forecast(table, family="poisson", formula=None, **options):
    history, new = split(table)
    return bc.predict(bc.fit(formula or FORMULAS[family], history, family=family), new, **QUICK | options)


def needed(prediction):
    return next((note for note in prediction.notes if note.startswith("Beyond the formula")), "")


@pytest.mark.parametrize(
    ("family", "fault", "words"),
    [
        ("poisson", {"noise": 0.3}, "more noise than the poisson family"),
        ("binomial", {"noise": 0.5}, "more noise than the binomial family"),
        ("poisson", {"zeros": 0.1}, "extra zeros"),
        ("poisson", {"shock": 0.3}, "periods that move all clusters together"),
        ("tweedie", {"shock": 0.5}, "periods that move all clusters together"),
        ("gamma", {"drift": 0.2}, "drift within each g"),
        ("gaussian", {"drift": 0.2, "noise": 0.1}, "drift within each g"),
        ("gaussian", {"noise": 0.2, "spread": 0.8}, "more variation in some clusters of g"),
    ],
)
def test_a_fault_is_found_and_named(family, fault, words):
    assert words in needed(forecast(panel(family, **fault), family))
    clean = {"noise": 0.2} if family == "gaussian" else {}
    assert words not in needed(forecast(panel(family, **clean), family))


def test_the_added_parts_are_estimated():
    table = panel(clusters=200, periods=9, drift=0.15, noise=0.2, zeros=0.05)
    working = forecast(table).working
    sd, rho = working.random[1].sd[0], working.random[1].corr[0]
    assert sd * np.sqrt(2 * (1 - rho)) == pytest.approx(0.15, rel=0.2)
    assert working.shape**-0.5 == pytest.approx(0.2, rel=0.2)
    assert working.params["p_zero"] == pytest.approx(0.05, abs=0.015)


def test_each_cluster_gets_its_own_width():
    table = panel("gaussian", clusters=40, periods=16, noise=0.2, spread=0.7)
    intervals = forecast(table, "gaussian", n_boot=999).intervals()
    widths, scales = (
        np.log(intervals["upper"] - intervals["lower"]),
        np.log(table.groupby("g")["scale"].first()),
    )
    assert np.corrcoef(widths, scales)[0, 1] > 0.85
    assert np.polyfit(scales, widths, 1)[0] == pytest.approx(0.85, abs=0.2)


def test_heavy_tails_shorten_the_middle_and_lengthen_the_ends():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(3000) % 100})
    table["y"] = rng.normal(size=100)[table["g"]] + rng.standard_t(3, len(table))
    prediction = bc.predict(bc.fit("y ~ 1 + (1 | g)", table), table[:100], **QUICK | {"n_boot": 3999})
    assert "heavy tails" in needed(prediction)
    for level, right in ((0.5, 2 * 0.765), (0.99, 2 * 5.841)):  # a normal distribution would give 2.3 and 8.9
        lower, upper = prediction.forecast.endpoints(level)
        assert np.mean(upper - lower) == pytest.approx(right, rel=0.17)


def test_where_nothing_is_needed_it_is_the_pivot():
    model = bc.fit(FORMULAS["gaussian"], panel("gaussian", noise=0.3), time=False)
    ours, pivot = (
        bc.predict(model, method=method, quantity="mean", **QUICK) for method in ("robust", "pivot")
    )
    assert ours.working is model
    assert "needed nothing beyond the formula" in repr(ours)
    pd.testing.assert_frame_equal(ours.intervals(), pivot.intervals())


def test_the_printed_result_has_the_working_formula_and_the_widening():
    table = panel(shock=0.3, drift=0.15)
    ours, pivot = (forecast(table, method=method) for method in ("robust", "pivot"))
    formula = FORMULAS["poisson"] + " + ar1(0 + factor(year) | g) + ar1(0 + factor(year) | 1)"
    assert ours.working.design.formula == formula and f"Working model: {formula}" in repr(ours)
    widths = [np.diff(each.forecast.endpoints(0.95), axis=0) for each in (ours, pivot)]
    assert f"{np.median(widths[0] / widths[1]):.1f} times as wide" in repr(ours)
    assert "too few" not in repr(ours)


def test_the_working_model_is_a_model_like_any_other():
    table = panel(shock=0.3, drift=0.15, noise=0.2, spread=0.6)
    history, new = split(table)
    new = new.assign(g=new["g"] + 3)  # three clusters join
    ours = bc.predict(bc.fit(FORMULAS["poisson"], history, family="poisson"), new, **QUICK)
    again = bc.predict(ours.working, new, method="plugin", **QUICK)
    np.testing.assert_allclose(ours.intervals()["estimate"], again.intervals()["estimate"])
    np.testing.assert_allclose(ours.intervals()["estimate"].sum(), ours.aggregate().intervals()["estimate"])
    retyped = bc.fit(ours.working.design.formula, history, family=ours.working.family.name)
    assert list(retyped.params.index) == list(ours.working.params.index)
    assert np.isfinite(bc.predict(ours.working, new, **QUICK).draws).all(axis=None)


@pytest.mark.parametrize("periods", [1, 2, 3])
def test_with_few_periods_it_is_cautious_and_says_so(periods):
    history, new = split(panel(periods=periods + 1, rows=3))
    model = bc.fit(FORMULAS["poisson"], history, family="poisson")
    ours, pivot = (
        bc.predict(model, new, **QUICK | {"by": [], "method": each}) for each in ("robust", "pivot")
    )
    assert f"With {periods} period(s) there are too few" in repr(ours)
    assert np.diff(ours.forecast.endpoints(0.95), axis=0) > 1.3 * np.diff(
        pivot.forecast.endpoints(0.95), axis=0
    )


@pytest.mark.parametrize(
    "typed",
    [
        "ar1(0 + factor(year) | g)",
        "(1 | year)",
        "ar1(0 + factor(year) | 1)",
        "(1 | g:year)",
        "(0 + I(year - 2000) | g)",
    ],
)
def test_terms_that_the_formula_has_are_not_added_twice(typed):
    prediction = forecast(panel(shock=0.2, drift=0.2), formula=f"{FORMULAS['poisson']} + {typed}")
    formula = prediction.working.design.formula
    assert formula.count("ar1(0 + factor(year) | g)") == formula.count("ar1(0 + factor(year) | 1)") == 1
    assert not prediction.forecast.working.failures


def test_a_part_that_cannot_be_fitted_is_left_out_and_named(monkeypatch):
    def without_drift(typed, panel, parts, near):
        if parts.drifts:
            raise FitError("It is too large.")
        return real(typed, panel, parts, near)

    real = choice.PosteriorMode
    monkeypatch.setattr(choice, "PosteriorMode", without_drift)
    prediction = forecast(panel(shock=0.3, drift=0.2))
    assert prediction.working.design.formula == FORMULAS["poisson"] + " + ar1(0 + factor(year) | 1)"
    assert "A model with clusters that drift could not be fitted" in repr(prediction)


def test_if_no_model_can_be_sampled_the_pivot_answers(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(fitted, "sample_parameters", fail)
    ours, pivot = (
        forecast(panel(shock=0.3), method=method, quantity="mean") for method in ("robust", "pivot")
    )
    assert ours.working is ours.model and "the formula alone is used" in repr(ours)
    pd.testing.assert_frame_equal(ours.intervals(), pivot.intervals())


def test_a_cross_section_has_no_periods_until_new_rows_leave_its_year(tmp_path):
    history, new = split(panel(periods=2, rows=3))
    model = bc.fit(FORMULAS["poisson"], history, family="poisson")
    for rows in (None, history, new.drop(columns="year")):
        assert "has no periods" in repr(bc.predict(model, rows, **QUICK))
    model.save(tmp_path / "model.bootcover")
    ours, loaded = (bc.predict(each, new, **QUICK) for each in (model, bc.load(tmp_path / "model.bootcover")))
    assert ours.working.design.terms[-1].is_shared
    pd.testing.assert_frame_equal(ours.draws, loaded.draws, check_exact=True)
