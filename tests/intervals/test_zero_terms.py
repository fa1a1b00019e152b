"""Everything that uses a fit allows for the random terms and the offset of its formula for zeros."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.zero_terms import make_table

import bootcover as bc
from bootcover.cli import run
from bootcover.grouping import Groups
from bootcover.inference.nesting import why_not_nested
from bootcover.intervals.methods import METHOD_NAMES
from bootcover.model.statistics import Sample, zero_spread

FORMULA, ZEROS = "y ~ x + (1 | g)", "~ z + offset(log(t)) + (1 | g)"
SD = "sd(logit_p_zero((Intercept)) | g)"
KINDS = {"zero_inflation": ("poisson", {}), "hurdle": ("gamma", {"shape": 20.0})}
REFUSING = ("double", "normal", "fixed")


@cache
def fitted(option, zeros=ZEROS, formula=FORMULA, quadrature=1, clusters=24):
    """By Laplace unless it says otherwise, which is quick."""
    family, extras = KINDS[option]
    table = make_table(family, option, clusters=clusters, rows_each=30, zero_sd=2.0, **extras)
    table = table.assign(period=table.index % 5)
    return bc.fit(formula, table, family=family, time="period", quadrature=quadrature, **{option: zeros})


def rows_of(clusters, **columns):
    return pd.DataFrame({"g": np.repeat(clusters, 200), "x": 0.0, "z": 0.0, "t": 1.0, "period": 2} | columns)


def draws(model, rows, method, **options):
    options = {"by": "g", "n_boot": 799, "seed": 1} | options
    return np.asarray(bc.predict(model, rows, method=method, **options).draws)


def modes(model, term):
    return model.effects.query("term == @term")["mode"].to_numpy()


# In a new period `robust` is all its own model, and none of it the pivot.
PREDICTING = [("pivot", 2), ("robust", 5), ("posterior", 2), ("plugin", 2), ("redraw", 2), ("conditional", 2)]


@pytest.mark.parametrize("option", KINDS)
@pytest.mark.parametrize(("method", "period"), [*PREDICTING, ("naive", 2)])
def test_a_fitted_cluster_keeps_its_own_chance_of_a_zero(option, method, period):
    model = fitted(option)
    logits = model.zero_coef.iloc[0] + modes(model, "logit_p_zero((Intercept))")
    expected = 200 * np.exp(model.coef.iloc[0] + modes(model, "(Intercept)")) * expit(-logits)
    found = np.median(draws(model, rows_of(range(24), period=period), method), axis=0)
    assert np.median(np.abs(np.log(found / expected))) < 0.08


@pytest.mark.parametrize("option", KINDS)
@pytest.mark.parametrize(("method", "period"), PREDICTING[:5])
def test_a_new_cluster_draws_its_chance_of_a_zero(option, method, period):
    """With no effect on the mean, a row's mean varies only by that chance."""
    model = fitted(option, formula="y ~ x")
    means = draws(model, rows_of([99], period=period)[:1], method, quantity="mean")[:, 0]
    logits = model.zero_coef.iloc[0] + model.params[SD] * np.array([0.674, -0.674])
    np.testing.assert_allclose(
        np.quantile(means, [0.25, 0.75]) / np.exp(model.coef.iloc[0]), expit(-logits), atol=0.1
    )


@pytest.mark.parametrize("option", KINDS)
@pytest.mark.parametrize(("method", "period"), [*PREDICTING[:3], ("redraw", 2)])
def test_a_population_is_averaged_over_the_chances(option, method, period):
    model = fitted(option, formula="y ~ x")
    row = rows_of([0], t=20.0, period=period)[:1]  # where the average is far from the typical chance
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    logits = model.zero_coef.iloc[0] + np.log(20) + model.params[SD] * nodes
    expected = np.exp(model.coef.iloc[0]) * weights @ expit(-logits) / weights.sum()
    found = bc.predict(model, row, target="population", method=method, n_boot=799, seed=1)
    assert np.median(found.draws) == pytest.approx(expected, rel=0.2)
    assert found.intervals()["estimate"][0] == pytest.approx(
        expected, rel=0.2 if method == "robust" else 1e-4
    )


@pytest.mark.parametrize("method", [name for name in METHOD_NAMES if name not in ("oracle", "conformal")])
def test_every_method_takes_the_offset_from_the_new_rows(method):
    model = fitted("hurdle", "~ offset(log(t))")
    usual, raised = (
        bc.predict(model, rows_of([3], t=t, period=5), by="g", method=method, n_boot=199, seed=1).intervals(
            0.5
        )
        for t in (1.0, 10.0)
    )
    logit = model.params["logit_p_zero((Intercept))"]
    ratio = raised[["lower", "upper"]].sum(axis=1) / usual[["lower", "upper"]].sum(axis=1)
    assert ratio[0] == pytest.approx(expit(-logit - np.log(10)) / expit(-logit), rel=0.3)


@pytest.mark.parametrize("method", ["pivot", "robust", "posterior"])
@pytest.mark.parametrize("zeros", ["~ ar1(0 + factor(period) | g)", "~ cs(1 + z | g)", "~ (1 | g)"])
def test_structured_terms_carry_a_clusters_zeros_into_a_new_period(zeros, method):
    table, ring = (
        fitted("hurdle").design.rows.table,
        pd.DataFrame({"a": range(24), "b": np.roll(range(24), 1)}),
    )
    options = {"neighbours": {"g": ring}} if zeros == "~ (1 | g)" else {}
    model = bc.fit("y ~ s(x, k=5)", table, family="gamma", hurdle=zeros, time="period", **options)
    found = draws(model, rows_of(range(24), period=5)[::200], method, quantity="mean", n_boot=199)
    shares = (table["y"] > 0).groupby(table["g"]).mean()
    assert np.abs(np.median(found, axis=0) / table.query("y > 0")["y"].mean() - shares).mean() < 0.1


def test_new_rows_need_the_offset():
    with pytest.raises(bc.BootcoverError, match="no column 't'"):
        bc.predict(fitted("hurdle"), rows_of([0]).drop(columns="t"))


@pytest.mark.parametrize("method", REFUSING)
def test_methods_with_one_error_for_a_unit_refuse(method):
    with pytest.raises(bc.NotApplicableError, match="random terms in hurdle"):
        bc.predict(fitted("hurdle"), rows_of([0]), by="g", method=method)


@pytest.mark.parametrize("target", ["existing", "new", "population"])
def test_where_every_amount_is_about_one_the_pivot_is_that_of_a_binary_model(target):
    table = make_table("gamma", "hurdle", clusters=15, shape=2.0)
    table["y"] = (table["y"] > 0) * np.random.default_rng(0).normal(1, 0.01, len(table))
    hurdle = bc.fit("y ~ 1", table, family="gamma", hurdle="~ z + (1 | g)")
    binary = bc.fit("I(y > 0) ~ z + (1 | g)", table, family="binomial", quadrature=1)
    options = {"target": target, "quantity": "mean", "n_boot": 3999, "by": None}
    found, expected = (
        np.quantile(draws(model, table[::12], "pivot", **options), [0.05, 0.5, 0.95], axis=0)
        for model in (hurdle, binary)
    )
    assert np.abs(found - expected).mean() < 0.01


@pytest.mark.parametrize("option", KINDS)
@pytest.mark.parametrize("scheme", ["redraw", "empirical", "condition", "cluster"])
def test_replicates_have_the_effects(option, scheme):
    model = fitted(option)
    refitted = bc.bootstrap(model, 60, scheme=scheme, seed=1).params[SD]
    assert refitted.median() == pytest.approx(model.params[SD], rel=0.15)


@pytest.mark.parametrize("option", KINDS)
def test_refits_by_quadrature_are_fresh_fits(option):
    model = fitted(option, quadrature=15)
    responses = bc.simulate(model, 2, seed=1)
    fresh = [model.fitter.with_quadrature(31).fit(np.asarray(y, float)).params for y in responses]
    np.testing.assert_allclose(bc.refit(model, responses).params, fresh, rtol=0.01)


@pytest.mark.parametrize("option", KINDS)
@pytest.mark.parametrize("method", ["pivot", "posterior"])
def test_in_large_clusters_quadrature_hardly_moves_a_clusters_limits(option, method):
    finer, laplace = (
        np.quantile(
            draws(model, rows_of(range(10))[::200], method, quantity="mean", n_boot=127), [0.25, 0.75], axis=0
        )
        for model in (fitted(option, quadrature=points, clusters=10) for points in (15, 1))
    )
    assert np.abs(finer - laplace).mean() < 0.25 * np.diff(laplace, axis=0).mean()


def test_tests_and_limits_of_the_sd():
    model = fitted("zero_inflation", quadrature="auto")
    without = fitted("zero_inflation", "~ z + offset(log(t))")
    table = bc.compare(without, model, n_boot=39, seed=1).table
    finer = without.fitter.with_quadrature(31).fit(without.y)
    assert model.quadrature > without.quadrature
    assert table["statistic"].iloc[1] == pytest.approx(2 * (model.loglik - finer.loglik), abs=0.01)
    assert abs(finer.loglik - without.loglik) > 0.02
    assert table["p_bootstrap"].iloc[1] == 1 / 40
    lower, upper = model.confint(parameters=[SD]).loc[SD, ["lower", "upper"]]
    assert 1 < lower < 2 < upper < 4


@pytest.mark.parametrize("term", ["(1 | g)", "(x | g)"])
@pytest.mark.parametrize("hold", [{}, {"w": 0.5}, {"(Intercept)": 0.0, "w": 0.5, "x": 0.0}])
def test_a_hurdles_limits_allow_for_few_clusters_as_a_binary_models_do(term, hold):
    """Its zeros are such a model. The gamma's shape is held, since estimating it widens every cut-off."""
    rng, g = np.random.default_rng(0), np.repeat(range(8), 30)
    x, effects = rng.normal(size=240), rng.normal(size=(3, 8))[:, g]
    is_zero = rng.random(240) < expit(0.5 * (g % 2) + effects[0] + effects[1] * x)
    table = pd.DataFrame({"g": g, "w": g % 2, "x": x, "y": ~is_zero * rng.gamma(2, np.exp(effects[2]))})
    held = {f"logit_p_zero({name})": value for name, value in hold.items()} | {"shape": 2}
    hurdle = bc.fit("y ~ 1 + (1 | g)", table, family="gamma", hurdle=f"~ w + x + {term}", hold=held)
    binary = bc.fit(f"I(y == 0) ~ w + x + {term}", table, family="binomial", quadrature=1, hold=hold)
    limits = hurdle.confint().filter(like="logit_p_zero", axis=0)
    np.testing.assert_allclose(np.roll(limits, 3, axis=0), binary.confint(), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        (("~ z", FORMULA), ("~ z + x + (1 | g)", "y ~ x")),
        (("~ offset(log(t))", FORMULA), ("~ z + (1 | g)", FORMULA)),
    ],
)
def test_a_term_or_an_offset_of_one_formula_does_not_stand_for_another(inner, outer):
    assert why_not_nested(fitted("hurdle", *inner), fitted("hurdle", *outer))
    assert not why_not_nested(fitted("hurdle", *inner), fitted("hurdle", "~ z + log(t) + (1 | g)"))


def test_the_icc_is_the_correlation_of_simulated_rows():
    table = make_table("poisson", "zero_inflation", clusters=60, zero_sd=2.0)
    model = bc.fit("y ~ 1 + (1 | g)", table, family="poisson", zero_inflation="~ (1 | g)")
    y = np.asarray(bc.simulate(model, 2000, seed=1), float).reshape(-1, 12)
    between = (y.mean(axis=1).var() - y.var() / 12) * 12 / 11
    icc = model.confint(method="wald", parameters="icc")["estimate"].iloc[0]
    assert icc == pytest.approx(between / y.var(), abs=0.01)


def test_residuals_are_at_the_zeros_effects():
    model = fitted("hurdle")
    sample = Sample(model, Groups(model.design.rows.terms[0].cluster), model.y[None], model.state)
    assert zero_spread(sample)[0] < 1  # which it would be on average at the true effects


def test_the_pivot_widens_a_population_by_the_error_of_the_sd():
    """Where zeros are all but certain, the chance of anything else grows as exp(sd^2 / 2)."""
    model, row = fitted("hurdle", formula="y ~ x"), rows_of([0], t=1e8)[:1]
    pivot, posterior = (
        np.ptp(np.log(np.quantile(draws(model, row, method, target="population"), [0.1, 0.9])))
        for method in ("pivot", "posterior")
    )
    assert pivot == pytest.approx(posterior, rel=0.25)


def test_the_checks_pass_a_true_model_and_validation_runs():
    model = fitted("zero_inflation")
    assert "Nothing is flagged" in str(bc.check(model, n_boot=199, seed=1))
    assert "new" in str(bc.validate(model, method="pivot", folds=3, n_boot=99, seed=1))


def test_the_summary_says_how_the_likelihood_was_taken():
    model = fitted("hurdle", quadrature="auto")
    assert model.quadrature == 1 and "(Laplace)" in repr(model) and "Approximate" not in repr(model)
    assert "logit_p_zero((Intercept))" in repr(model).split("Logit chance of a zero")[0]
    model = fitted("zero_inflation", quadrature="auto")
    assert "expectation propagation" in repr(model) and "Approximate" not in repr(model)
    assert "Approximate" in repr(fitted("zero_inflation"))


@pytest.mark.parametrize(
    ("zeros", "message"),
    [
        ("~ (1 | row)", r"\(1 \| row\) in hurdle and the noise"),
        ("~ factor(g) + (1 | g)", r"fixed effects leave too little to estimate \(1 \| g\) in hurdle"),
        ("~ (1 | g) + (z | g)", "twice"),
        ("~ 1 | g", "brackets"),
        ("~ s(z)", "no penalised smooth"),
        ("~ 0 + (1 | g)", "intercept"),
        ("~ offset(log(t - t))", "finite"),
    ],
)
def test_formulas_that_are_refused(zeros, message):
    table = make_table("gamma", "hurdle", shape=2.0).reset_index(names="row")
    with pytest.raises(bc.BootcoverError, match=message):
        bc.fit(FORMULA, table, family="gamma", hurdle=zeros)


def test_clusters_that_are_all_zeros_or_none_are_separated():
    table = make_table("gamma", None, shape=2.0)
    table["y"] *= table["g"] % 3 > 0
    with pytest.raises(bc.BootcoverError, match="always zero or never"):
        bc.fit(FORMULA, table, family="gamma", hurdle="~ (1 | g)")


def test_a_saved_model_and_the_command_line(tmp_path, capsys):
    model, rows = fitted("zero_inflation", "~ offset(log(t)) + (1 | h)"), rows_of([0, 99], h=1)
    model.save(tmp_path / "saved.bootcover")
    pd.testing.assert_series_equal(bc.load(tmp_path / "saved.bootcover").params, model.params)
    model.design.rows.table.to_csv(tmp_path / "old.csv", index=False)
    rows.to_csv(tmp_path / "new.csv", index=False)
    options = [
        "--formula",
        FORMULA,
        "--family",
        "poisson",
        "--zero-inflation",
        model.design.options["zero_inflation"],
    ]
    options += [
        "--newdata",
        str(tmp_path / "new.csv"),
        *["--time", "period", "--by", "g", "--method", "pivot", "--seed", "1"],
    ]
    assert run(["predict", str(tmp_path / "old.csv"), *options]) == 0
    expected = bc.predict(model, rows, by="g", method="pivot", seed=1).intervals()
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(printed[["estimate", "upper"]], expected[["estimate", "upper"]], rtol=1e-4)


def _study(**settings):
    truth = {"formula": FORMULA, "family": "gamma", "shape": 4, "coef": [1, 0.3], "p_zero": 0.4}
    truth |= {"hurdle": "~ offset(log(t)) + (1 | g)", "sd": {"g": [0.2, 1.5]}}
    columns = {"x": {"distribution": "normal"}, "t": [0.5, 4]}
    design = {"clusters": {"g": 20}, "rows": 12, "columns": columns}
    return bc.run_study(bc.Study(seed=1, n_boot=99, design=design, truth=truth, **settings), n_jobs=1)


def test_a_study_draws_the_effects_and_the_pivot_covers():
    table = _study(n_datasets=60, methods=["pivot", "oracle"], targets=["existing", "new"]).table
    assert np.all(np.abs(table["coverage_randomised"] - 0.95) < 0.025)
    ignoring = _study(n_datasets=20, methods=["pivot"], targets=["existing"], fit={"hurdle": "~ log(t)"})
    assert ignoring.table["coverage_randomised"].iloc[0] < 0.85


def test_a_study_knows_the_true_parameters_and_the_population():
    names = {SD: 1.5, "sd((Intercept) | g)": 0.2, "logit_p_zero((Intercept))": np.log(0.4 / 0.6)}
    targets = ["population", *({"parameter": name} for name in names)]
    result = _study(n_datasets=40, methods=["pivot", "wald"], targets=targets)
    assert result.estimates.set_index("target")["true"].dropna()[list(names)].to_dict() == pytest.approx(
        names
    )
    assert result.table.query("target == 'population'")["coverage"].iloc[0] > 0.85
