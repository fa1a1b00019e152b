"""Parameters and tests: their true values, and their agreement with `confint` and `compare`."""

import numpy as np
import pytest
from study_samples import run

import bootcover as bc
from bootcover.studies import replay

COLUMNS = {"x": {"distribution": "normal"}, "z": {"distribution": "normal"}, "f": ["a", "b"], "n": 6}
DESIGN = {"clusters": {"g": 12}, "rows": 6, "columns": COLUMNS}
TRUTH = {"formula": "y ~ x + f + (1 | g)", "coef": [1, 0.3, 0.5], "sd": 0.5, "sigma": 1}
SLOPES = {"formula": "y ~ x + f + (1 + x | g)", "sd": [0.5, 0.2], "corr": 0.4}
POISSON = {"family": "poisson", "sigma": None}
SD, SLOPE_SD, CORR = "sd((Intercept) | g)", "sd(x | g)", "corr((Intercept), x | g)"


def study(truth=None, **settings):
    return bc.Study(
        **({"seed": 1, "n_datasets": 2, "n_boot": 39, "design": DESIGN} | settings),
        truth=TRUTH | (truth or {}),
    )


@pytest.mark.parametrize(
    ("truth", "fit", "expected"),
    [
        ({}, {}, {"x": 0.3, "fb": 0.5, SD: 0.5, "sigma": 1, "icc": 0.2, "icc_link(g)": 0.2}),
        (SLOPES, {}, {SLOPE_SD: 0.2, CORR: 0.4}),
        ({}, {"formula": "y ~ x * z + f + (1 + x | g)"}, {"z": 0, "x:z": 0, "x": 0.3, SLOPE_SD: 0}),
        ({}, {"formula": "y ~ 0 + f + I(2 * x) + (1 | g)"}, {"fa": 1, "fb": 1.5, "I(2 * x)": 0.15}),
        ({}, {"formula": "y ~ x + (1 | g)"}, {"x": 0.3, "intercept": 1}),
        ({}, {"dispersion": "~ z"}, {"log_sigma((Intercept))": 0, "log_sigma(z)": 0}),
        ({"dispersion": "~ z", "sigma": [2, 3]}, {}, {"log_sigma(z)": np.log(3)}),
        ({"formula": "y ~ x + f", "sd": None}, {"formula": TRUTH["formula"]}, {SD: 0, "icc": 0}),
        (
            SLOPES | {"formula": "y ~ x + f + (1 + x || g)", "corr": None},
            {"formula": SLOPES["formula"]},
            {CORR: 0},
        ),
        (POISSON, {"family": "negative_binomial"}, {"x": 0.3, SD: 0.5}),
        # A name that the truth also has may mean something else in the fit.
        ({}, {"formula": "y ~ 0 + f + (1 | g)"}, {"fa": 1, "fb": 1.5}),
        ({}, {"formula": "y ~ I(x - 10) + (1 | g)"}, {"intercept": 4, "I(x - 10)": 0.3}),
        (
            SLOPES,
            {"formula": "y ~ x + f + (1 + I(x - 5) | g)"},
            {
                SD: 1.65**0.5,
                "sd(I(x - 5) | g)": 0.2,
                "corr((Intercept), I(x - 5) | g)": 0.24 / (0.2 * 1.65**0.5),
            },
        ),
        (
            SLOPES | {"formula": "y ~ x + f + (1 + f | g)"},
            {"formula": "y ~ x + f + (0 + f | g)"},
            {"sd(fa | g)": 0.5, "sd(fb | g)": 0.37**0.5},
        ),
        (SLOPES, {"formula": TRUTH["formula"]}, {SD: 0.5}),
    ],
)
def test_true_values(truth, fit, expected):
    found = replay(study(truth, fit=fit, targets=[{"parameter": name} for name in expected]), 0).truth
    assert {name: value.item() for name, value in found.items()} == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("truth", "fit", "parameter", "reason"),
    [
        ({}, {"formula": "y ~ z + (1 | g)"}, "z", "not a special case"),
        ({}, {"formula": SLOPES["formula"]}, CORR, "true sd is zero"),
        ({}, {"formula": "y ~ x + (1 | g:f)"}, "sd((Intercept) | g:f)", "variation that the fit lacks"),
        (POISSON, {"family": "gaussian"}, "x", "another link"),
        (POISSON, {"family": "negative_binomial"}, "shape", "another family"),
        (POISSON | {"overdispersion": 0.3}, {}, "icc", "departs from its formula"),
    ],
)
def test_a_parameter_with_no_true_value_is_refused_until_it_is_given_one(
    truth, fit, parameter, reason, tmp_path
):
    with pytest.raises(bc.BootcoverError, match=f"has no true value: .*{reason}.* Give the target a 'value'"):
        run(study(truth, fit=fit, targets={"parameter": parameter}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    given = study(truth, fit=fit, targets={"parameter": parameter, "value": 0.25})
    assert replay(given, 0).truth[parameter] == 0.25


def test_what_only_some_scenarios_have_is_not_applicable_in_the_others():
    grid = {"fit.formula": ["y ~ x + f + (1 | g)", "y ~ f + (1 | g)"]}
    result = run(
        study(grid=grid, targets={"parameter": "x"}, tests="y ~ f + (1 | g)", methods=["wald", "chisq"])
    )
    assert result.table[["n_datasets", "n_not_applicable"]].values.tolist() == [[2, 0], [0, 2]]
    assert result.tests["n_datasets"].tolist() == [2, 0]
    assert "has no parameter 'x'" in str(result)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": {"parameter": "sd(Intercept | g)"}}, r"Did you mean 'sd\(\(Intercept\) \| g\)'"),
        ({"targets": "icc"}, "give a parameter as"),
        ({"targets": {"parameter": "x", "by": "g"}}, "'by' does not go with 'parameter'"),
        ({"targets": {"parameter": "x", "methods": "pivot"}}, "'pivot' is not for 'x'"),
        ({"targets": {"parameter": "x"}, "methods": "pivot"}, "no target or test uses these methods"),
        ({"methods": "wald"}, "'wald' is for targets such as { parameter"),
        ({"targets": {"parameter": "x"}, "methods": "bca", "n_boot": 9}, "at least 39 replicates"),
        ({"methods": {"fit": "pivot"}}, "Rename the method"),
        ({"methods": {"a": "pivot", "b": "pivot"}}, "'pivot' twice"),
        ({"targets": []}, "give some 'targets' or 'tests'"),
        ({"tests": "y ~ z + (1 | g)"}, r"not nested in the fitted one \(its fixed effects\)"),
        ({"tests": TRUTH["formula"]}, "as many parameters"),
        ({"tests": "z ~ 1"}, "must have the fitted response"),
        ({"tests": "y ~ w"}, "null: .*no column 'w'"),
        ({"tests": "y ~ 1", "alpha": 5}, "such as 0.05"),
        ({"tests": "y ~ 1", "alpha": 0.01}, "at least 99 replicates"),
    ],
)
def test_mistakes_are_refused_before_any_work(settings, message):
    with pytest.raises(bc.BootcoverError, match=message):
        run(study(**settings))


@pytest.mark.parametrize(
    ("truth", "fit", "nulls"),
    [
        ({"coef": [1, 0, 0.5]}, {}, {"y ~ f + (1 | g)": True, "y ~ 1 + (1 | g)": False, "y ~ x + f": False}),
        (
            {},
            {},
            {
                "y ~ offset(0.3 * x) + f + (1 | g)": True,
                "y ~ offset(0.4 * x) + f + (1 | g)": False,
                "y ~ offset(0.3 * (x - 2)) + f + (1 | g)": True,
                "y ~ offset(0.3 * x) + f": False,
            },
        ),
        ({"coef": [1, 0, 0.5]}, {}, {"y ~ offset(x) + f + (1 | g)": False, "y ~ 0 + f + (1 | g)": True}),
        (
            {"formula": "y ~ x + z + (1 | g)", "coef": [1, 0.3, 0.3]},
            {},
            {"y ~ I(x + z) + (1 | g)": True, "y ~ I(x - z) + (1 | g)": False},
        ),
        ({"effects": "skewed"}, {"formula": SLOPES["formula"]}, {TRUTH["formula"]: True}),
        (POISSON | {"overdispersion": 1}, {"formula": SLOPES["formula"]}, {TRUTH["formula"]: None}),
    ],
)
def test_whether_the_null_model_is_true(truth, fit, nulls):
    result = run(study(truth, fit=fit, tests=list(nulls), methods="chisq", n_datasets=1))
    assert result.tests["null_is_true"].to_numpy(object, na_value=None).tolist() == list(nulls.values())


COUNTS = {"sigma": None, "coef": [1, 0.3, 0.5]}
TRIALS = COUNTS | {"formula": "cbind(y, n - y) ~ x + f + (1 | g)", "coef": [0, 0.3, 0.5]}
PANEL = {"clusters": {"g": 12}, "periods": 6, "columns": COLUMNS}
NESTED = {"clusters": {"g": 6, "h": 3}, "rows": 4, "columns": COLUMNS}
TWO_TERMS = {"formula": "y ~ x + f + (1 | g) + (1 | h)", "sd": [1, 3]}
MODELS = {
    "gaussian": ({}, DESIGN, "sigma"),
    "student_t": ({"family": "student_t", "df": 4}, DESIGN, "df"),
    "lognormal": ({"family": "lognormal"}, DESIGN, "sigma"),
    "gamma": (COUNTS | {"family": "gamma", "shape": 3}, DESIGN, "shape"),
    "tweedie": (COUNTS | {"family": "tweedie", "phi": 1, "power": 1.5}, DESIGN, "power"),
    "poisson": (COUNTS | {"family": "poisson", "quadrature": 5}, DESIGN, "icc"),
    "negative_binomial": (COUNTS | {"family": "negative_binomial", "shape": 2}, DESIGN, "shape"),
    "negative_binomial_1": (COUNTS | {"family": "negative_binomial_1", "phi": 2}, DESIGN, "phi"),
    "binomial": (TRIALS | {"family": "binomial"}, DESIGN, "icc_link"),
    "beta_binomial": (TRIALS | {"family": "beta_binomial", "phi": 3}, DESIGN, "phi"),
    "zero_inflation": (
        COUNTS | {"family": "poisson", "zero_inflation": "~ 1", "p_zero": 0.3},
        DESIGN,
        "p_zero",
    ),
    "hurdle": (
        COUNTS | {"family": "poisson", "hurdle": "~ z", "p_zero": [0.3, 2]},
        DESIGN,
        "logit_p_zero(z)",
    ),
    "slopes": (SLOPES | {"sd": [1, 1]}, DESIGN, CORR),
    "nested": (TWO_TERMS | {"formula": "y ~ x + f + (1 | g/h)"}, NESTED, "icc(g)"),
    "crossed": (TWO_TERMS, NESTED | {"layout": "crossed"}, SD),
    "ar1": (
        {"formula": "y ~ x + f + ar1(0 + factor(period) | g)", "sd": 2, "corr": 0.7},
        PANEL,
        "rho(factor(period) | g)",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_study_gives_what_fit_confint_and_compare_give_on_its_data_set(name):
    truth, design, parameter = MODELS[name]
    truth = TRUTH | truth
    null, targets = truth["formula"].replace("x + f", "f"), [{"parameter": "x"}, {"parameter": parameter}]
    methods = ["wald", "percentile", "chisq"]
    result = run(study(truth, design=design, targets=targets, tests=null, methods=methods, n_datasets=1))
    assert (result.failures["what"] != "data set").all()

    options = {
        key: truth[key] for key in ("family", "quadrature", "zero_inflation", "hurdle") if key in truth
    }
    small, model = (
        bc.fit(formula, replay(result, 0).table, **options) for formula in (null, truth["formula"])
    )
    ours = result.datasets().query("method == 'wald'")[["estimate", "example_lower", "example_upper"]]
    assert ours.to_numpy() == pytest.approx(
        model.confint(0.95, "wald", parameters=["x", parameter]).to_numpy(), rel=1e-4
    )
    p_chisq = bc.compare(small, model, n_boot=1, seed=1, n_jobs=1).table["p_chisq"][1]
    assert result.p_values()["p_value"].item() == pytest.approx(p_chisq, rel=1e-4)


def test_two_targets_of_one_parameter_each_have_their_own_true_value():
    def truth(rng, rows):
        return rows.assign(y=rng.normal(size=len(rows))), {"per row": 1, "per cluster": 2, "x": 3}

    targets = [{"parameter": "x", "name": name} for name in ("per row", "per cluster", "other")]
    own = bc.Study(seed=1, design=DESIGN, truth=truth, fit={"formula": "y ~ x + (1 | g)"}, targets=targets)
    assert [value.item() for value in replay(own, 0).truth.values()] == [1, 2, 3]


def test_a_failed_method_is_not_given_the_estimate_of_the_fit():
    def sometimes(task):
        if task.rng.random() < 0.5:
            raise ValueError
        return {"estimate": 7, "se": 1}

    result = run(study(targets={"parameter": "x"}, methods=["wald", sometimes], n_datasets=8))
    (_, wald), (_, own) = result.datasets().groupby("method", sort=False)
    assert 0 < own["estimate"].count() == (own["failure"] == "").sum() < 8
    assert own["estimate"].mean() == result.estimates["mean"].iloc[1] == 7
    assert own["fit_estimate"].tolist() == wald["estimate"].tolist()
    assert own["true"].tolist() == [0.3] * 8


def test_a_method_that_shuffles_its_models_response_harms_no_other():
    def permuting(task):
        task.rng.shuffle(task.model.y)
        task.model.coef[:] = 0
        raise bc.NotApplicableError

    def results(*first):
        tests = {"null": "y ~ f + (1 | g)", "methods": [*first, "bootstrap"]}
        methods = [*first, "normal", "profile"]
        result = run(study(targets=["existing", {"parameter": "x"}], methods=methods, tests=tests))
        return result.table["mean_width"].dropna().tolist(), result.p_values()["p_value"].dropna().tolist()

    assert results(permuting) == results()


def test_a_dry_run_counts_both_levels_of_a_bootstrap_test():
    plan = run(study(tests=["y ~ f + (1 | g)", "y ~ x + f"], methods="bootstrap"), dry_run=True)
    assert plan.table["n_refits"].item() == 2 * 39 * (4 + 2)


def test_whether_a_constant_dispersion_is_true():
    truth, grid = {"dispersion": "~ z"}, {"truth.sigma": [[2, 1], [2, 3]]}
    result = run(study(truth, grid=grid, tests={"null": {"dispersion": ""}}, methods="chisq", n_datasets=1))
    assert result.tests["null_is_true"].tolist() == [True, False]
