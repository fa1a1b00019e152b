"""Variances and contrasts as targets: their true values, and their agreement with `confint` and `means`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtr
from study_samples import run, tables

import bootcover as bc
from bootcover.cli import run as command
from bootcover.studies import replay

COLUMNS = {"x": [1, 2, 3, 6], "f": ["a", "b", "c"], "n": 6}
DESIGN = {"clusters": {"g": 10}, "rows": 6, "columns": COLUMNS}
TRUTH = {"formula": "y ~ x + f + (1 | g)", "coef": [0.2, 0.1, 0.5, -0.3], "sd": 0.8, "sigma": 1.5}
ETA_A, ETA_B = 0.5, 1.0  # at the mean of x, 3
POISSON = {"family": "poisson", "sigma": None}
BINOMIAL = {"formula": "cbind(y, n - y) ~ x + f + (1 | g)", "family": "binomial", "sigma": None}
B_LESS_A = {"contrast": {"b": 1, "a": -1}, "by": "f"}
VARIANCE = "var((Intercept) | g)"
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def population(mean, eta):
    return WEIGHTS @ mean(eta + 0.8 * NODES) / WEIGHTS.sum()


def study(truth=None, **settings):
    base = {"seed": 1, "n_datasets": 1, "n_boot": 39, "design": DESIGN}
    return bc.Study(**(base | settings), truth=TRUTH | (truth or {}))


def true_value(target, truth=None, **settings):
    (value,) = replay(study(truth, targets=[target], **settings), 0).truth.values()
    return value.item()


CHANCE_A, CHANCE_B = (population(expit, eta) for eta in (ETA_A, ETA_B))
GAP = np.exp(ETA_B) - np.exp(ETA_A)


@pytest.mark.parametrize(
    ("truth", "fit", "target", "expected"),
    [
        ({}, {}, {"parameter": VARIANCE}, 0.64),
        ({}, {}, {"parameter": "sigma^2"}, 2.25),
        ({}, {"formula": "y ~ x + f + (x | g)"}, {"parameter": "var(x | g)"}, 0),
        ({}, {}, {"contrast": {"fb": 1, "fc": -1, "intercept": 2}}, 1.2),
        ({}, {}, {"contrast": {"x": 3, "fc": 1}}, 0),
        ({}, {}, {"contrast": [1, 0, 0], "by": "f", "at": {"x": [0, 2]}}, 0.3),
        ({}, {}, {"contrast": [1], "by": []}, ETA_A + 0.2 / 3),
        ({}, {}, {"contrast": {"6": 1, "1": -1}, "by": "x", "at": {"x": [1, 6]}}, 0.5),
        ({}, {"formula": "y ~ factor(x) + (1 | g)"}, {"contrast": [-1, 0, 0, 1], "by": "x"}, 0.5),
        ({}, {"formula": "y ~ 0 + f + poly(x, 2)"}, B_LESS_A, 0.5),
        ({"formula": "y ~ x + (1 | g)", "coef": [1, 2]}, {"formula": TRUTH["formula"]}, B_LESS_A, 0),
        ({"effects": "skewed", "overdispersion": 1}, {}, B_LESS_A | {"log_ratio": True}, np.log(2)),
        ({"formula": "y ~ x + f + (1 | g / f)", "sd": [0.5, 0.8]}, {}, B_LESS_A, 0.5),
        (POISSON, {}, B_LESS_A, GAP * np.exp(0.32)),
        (POISSON, {}, B_LESS_A | {"average": "typical"}, GAP),
        (POISSON | {"effects": "t"}, {}, B_LESS_A | {"average": "typical"}, GAP),
        (POISSON, {"family": "gaussian"}, B_LESS_A, GAP * np.exp(0.32)),
        (POISSON, {"formula": "y ~ f"}, B_LESS_A, GAP * np.exp(0.32)),
        (POISSON | {"overdispersion": 1, "zero_inflation": 0.2}, {}, B_LESS_A | {"log_ratio": True}, 0.5),
        (POISSON | {"zero_inflation": "~ 1", "p_zero": 0.25}, {}, B_LESS_A, 0.75 * GAP * np.exp(0.32)),
        ({"family": "lognormal"}, {}, B_LESS_A, GAP * np.exp(0.32 + 1.125)),
        (BINOMIAL, {}, B_LESS_A, CHANCE_B - CHANCE_A),
        (BINOMIAL, {}, B_LESS_A | {"log_ratio": True}, np.log(CHANCE_B / CHANCE_A)),
        (BINOMIAL, {}, B_LESS_A | {"scale": "link"}, logit(CHANCE_B) - logit(CHANCE_A)),
        (BINOMIAL | {"effects": "t"}, {}, B_LESS_A | {"scale": "link", "average": "typical"}, 0.5),
        (
            BINOMIAL | {"link": "probit"},
            {"link": "logit"},
            B_LESS_A,
            ndtr(ETA_B / 1.64**0.5) - ndtr(ETA_A / 1.64**0.5),
        ),
    ],
)
def test_true_values(truth, fit, target, expected):
    assert true_value(target, truth, fit=fit) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("truth", "fit", "target", "reason"),
    [
        (BINOMIAL | {"effects": "skewed"}, {}, B_LESS_A, "departs from its formula"),
        (POISSON | {"overdispersion": 1}, {}, B_LESS_A, "departs from its formula"),
        (
            POISSON | {"overdispersion": 1},
            {},
            B_LESS_A | {"contrast": [1, 0, 0], "log_ratio": True},
            "departs",
        ),
        (POISSON, {"family": "gaussian"}, B_LESS_A | {"scale": "link"}, "another link"),
        (POISSON, {"family": "gaussian"}, {"parameter": VARIANCE}, "another link"),
        ({}, {"formula": "y ~ factor(g)"}, {"contrast": {"1": 1, "2": -1}, "by": "g"}, "are clusters"),
        ({"coef": [-2, 0, 0, 0]}, {}, B_LESS_A | {"log_ratio": True}, "above zero"),
    ],
)
def test_one_with_no_true_value_is_refused_until_it_is_given_one(truth, fit, target, reason):
    with pytest.raises(bc.BootcoverError, match=f"has no true value: .*{reason}.* Give the target a 'value'"):
        run(study(truth, fit=fit, targets=[target]))
    assert true_value(target | {"value": 0.25}, truth, fit=fit) == 0.25


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"parameter": "var(x | g)"}, "no parameter"),
        ({"contrast": {"b": 1, "a": -1}}, "no coefficient 'b'.*name it in 'by'"),
        ({"contrast": [1, -1, 0]}, "needs 'by'"),
        ({"contrast": {"x": 1}, "scale": "link"}, "needs 'by'"),
        ({"contrast": {"x": 0}}, "not all zero"),
        ({"contrast": {"x": np.nan}}, "not all zero"),
        ({"contrast": "pairwise", "by": "f"}, "give weights"),
        ({"contrast": [1, -1], "by": "f"}, "list of 3"),
        ({"contrast": {"z": 1}, "by": "f"}, "no mean for 'z'"),
        (B_LESS_A | {"by": "h"}, "no predictor 'h'"),
        (B_LESS_A | {"quantity": "mean"}, "'quantity' does not go with 'contrast'"),
        (B_LESS_A | {"parameter": "x"}, "does not go with 'parameter'"),
        (B_LESS_A | {"ratio": True}, "log_ratio"),
        ({"by": "g", "average": "typical"}, "is for a 'contrast'"),
    ],
)
def test_mistakes_are_refused_before_any_work(target, message):
    with pytest.raises(bc.BootcoverError, match=message):
        run(study(targets=[target]))


def found_by(result):
    return result.datasets().set_index("method")[["estimate", "example_lower", "example_upper"]]


@pytest.mark.parametrize("truth", [{"coef": [3, 0.1, 0.5, -0.3]}, BINOMIAL], ids=["gaussian", "binomial"])
@pytest.mark.parametrize("options", [{}, {"average": "typical", "scale": "link"}, {"log_ratio": True}])
def test_a_study_gives_what_means_gives_on_its_data_set(truth, options):
    own = study(truth, targets=[B_LESS_A | options], methods=["adjusted", "profile", "wald"])
    model, options = replay(own, 0).model, dict(options)
    ratio = options.pop("log_ratio", False)
    for method, found in found_by(run(own)).iterrows():
        means = bc.means(model, "f", method=method, **options)
        expected = means.contrasts({"own": [-1, 1, 0]}, ratio=ratio).table[["estimate", "lower", "upper"]]
        np.testing.assert_allclose(np.exp(found) if ratio else found, expected.iloc[0], rtol=1e-5)


@pytest.mark.parametrize("method", ["satterthwaite", "kenward_roger", "cr2"])
def test_a_small_sample_method_keeps_a_means_offset_and_its_own_criterion(method):
    truth = {"formula": "y ~ x + f + offset(n) + (1 | g)", "reml": False}
    targets = [{"contrast": [1, 0, 0], "by": "f"}]
    own = study(truth, design=DESIGN | {"missing": 0.2}, targets=targets, methods=method)
    expected = bc.means(replay(own, 0).model, "f", method=method).table[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(found_by(run(own)), expected[:1], rtol=1e-5)


def test_a_contrast_that_is_a_coefficient_and_a_variance_follow_their_parameters():
    targets = {
        "fb": {"parameter": "fb"},
        "of means": B_LESS_A,
        "of coefficients": {"contrast": {"fb": 2}},
        "sd": {"parameter": "sd((Intercept) | g)"},
        "variance": {"parameter": VARIANCE},
    }
    methods = ["adjusted", "wald", "percentile", "basic", "bca", "studentised", "auto"]
    result = run(study(targets=[own | {"name": name} for name, own in targets.items()], methods=methods))
    rows = result.datasets().set_index(["target", "method"]).sort_index()
    values = rows[["true", "estimate", "example_lower", "example_upper"]]
    np.testing.assert_allclose(values.loc["of means"], values.loc["fb"], rtol=1e-5)
    np.testing.assert_allclose(values.loc["of coefficients"], 2 * values.loc["fb"], rtol=1e-5)
    np.testing.assert_allclose(values.loc["variance"], values.loc["sd"] ** 2, rtol=1e-5)
    se = rows["se"].unstack("target")
    np.testing.assert_allclose(se[["of means", "of coefficients"]], np.outer(se["fb"], [1, 2]), rtol=1e-5)
    np.testing.assert_allclose(se["variance"], 2 * se["sd"] * values["estimate"]["sd"], rtol=1e-5)


def test_the_bias_of_a_variance_is_that_of_theory():
    """With 5 balanced clusters of 4, ML's is -(variance + sigma^2 / 4) / 5, and REML has none."""
    truth = {"formula": "y ~ 1 + (1 | g)", "coef": 0, "sd": 2, "sigma": 0.5}
    settings = {"design": {"clusters": {"g": 5}, "rows": 4}, "grid": {"fit.reml": [True, False]}}
    own = study(truth, targets=[{"parameter": VARIANCE}], methods="wald", n_datasets=600, **settings)
    found = run(own).estimates
    assert (np.abs(found["bias"] - [0, -4.0625 / 5]) < 3 * found["bias_se"]).all()
    assert (found["bias_se"] < 0.13).all()


def test_the_true_value_follows_drawn_parameters_and_the_rows_that_remain():
    truth = POISSON | {"sd": {"distribution": "uniform", "low": 0.2, "high": 1}}
    targets = [B_LESS_A | {"name": "gap"}, {"parameter": VARIANCE}]
    own = study(truth, design=DESIGN | {"missing": 0.3}, targets=targets)
    first, second = (replay(own, k) for k in range(2))
    assert first.truth[VARIANCE] != second.truth[VARIANCE]
    for each in (first, second):
        shift = 0.1 * (each.table["x"].mean() - 3) + each.truth[VARIANCE].item() / 2
        assert each.truth["gap"].item() == pytest.approx(GAP * np.exp(shift))


def test_a_truth_function_gives_the_parts_or_the_whole_and_a_method_sees_the_targets_scale():
    def truth(rng, rows):
        y = rng.normal(size=len(rows)) + 2 * rng.normal(size=10)[rows["g"] - 1]
        return rows.assign(y=y), {"sd((Intercept) | g)": 2, "fb": 1, "fc": 4, "gap": np.array([0.25])}

    def around(task):
        return lambda _: (task.estimate - task.se, task.estimate + task.se)

    targets = [{"parameter": VARIANCE}, {"contrast": {"fc": 1, "fb": -1}}, B_LESS_A | {"name": "gap"}]
    settings = {"seed": 1, "n_datasets": 1, "design": DESIGN, "fit": {"formula": TRUTH["formula"]}}
    rows = run(bc.Study(truth=truth, targets=targets, methods=around, **settings)).datasets()
    assert dict(zip(rows["target"], rows["true"], strict=True)) == {VARIANCE: 4, "fc - fb": 3, "gap": 0.25}
    np.testing.assert_allclose(rows["example_upper"], rows["fit_estimate"] + rows["fit_se"], rtol=1e-6)


def test_a_study_file_with_contrasts_runs_grows_and_opens(tmp_path):
    (tmp_path / "study.toml").write_text(
        """
        seed = 2
        n_boot = 39
        methods = ["wald", "plugin"]
        targets = [
            "new",
            { contrast = { b = 1, a = -1 }, by = "f", log_ratio = true, at = { x = 2 } },
            { contrast = { x = 2, fb = -1 } },
            { parameter = "var((Intercept) | g)" },
        ]
        design = { clusters = { g = 8 }, rows = 4, columns = { f = ["a", "b"], x = [1, 2, 3] } }
        truth = { formula = "y ~ x + f + (1 | g)", family = "poisson", coef = [1, 0.1, 0], sd = 0.5 }
        """
    )
    run(tmp_path / "study.toml", tmp_path / "whole", n_datasets=6)
    for size in ("2", "6"):
        options = ["--out", str(tmp_path / "grown"), "--n-datasets", size, "--n-jobs", "1"]
        assert command(["study", str(tmp_path / "study.toml"), *options]) == 0
    assert tables(tmp_path / "whole") == tables(tmp_path / "grown")
    true = pd.read_csv(tmp_path / "whole" / "estimates.csv").set_index("target")["true"]
    assert true[["b - a by f, population, log ratio, x = 2", "2 * x - fb", VARIANCE]].tolist() == [
        0,
        0.2,
        0.25,
    ]
