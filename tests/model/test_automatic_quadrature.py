"""`quadrature="auto"` keeps Laplace where it is good enough, and everything else follows its choice."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.cases import make_case
from support.rare import Rare
from support.zero_terms import make_table

import bootcover as bc
from bootcover.model.likelihood.quadrature import LARGEST_SHIFT, remaining_shift

# How many of 2,000 clusters of three 0/1 rows have 0, 1, 2 and 3 events, and lme4 2.0.6's fit with nAGQ = 25:
# glmer(cbind(y, 3 - y) ~ 1 + (1 | g), family = binomial), and then the same with nAGQ = 1.
EVENTS = [1640, 270, 70, 20]
LME4, LME4_LAPLACE = [-3.509992, 1.735477], [-6.032159, 4.487143]


def shift(model, finer):
    """In standard errors."""
    move = (np.copysign(finer.state.point, model.state.point) - model.state.point)[0]
    return np.sqrt(move @ finer.estimate.hessian[0] @ move)


def test_the_default_is_lme4s_quadrature_and_one_point_is_its_laplace():
    table = pd.DataFrame({"y": np.repeat(range(4), EVENTS), "g": range(2000)})
    model, laplace = (
        bc.fit("cbind(y, 3 - y) ~ 1 + (1 | g)", table, family="binomial", **options)
        for options in ({}, {"quadrature": 1})
    )
    np.testing.assert_allclose(model.params, LME4, atol=0.003)
    np.testing.assert_allclose(laplace.params, LME4_LAPLACE, rtol=0.01)
    assert f"(adaptive quadrature, {model.quadrature} points)" in repr(model)
    assert "Approximate" not in repr(model)
    assert "(Laplace)" in repr(laplace) and "Approximate" in repr(laplace)


@pytest.mark.parametrize("structure", ["intercept", "slope", "nested", "crossed", "ar1"])
@pytest.mark.parametrize("outcome", ["bernoulli", "logit", "poisson", "gamma", "inflated_poisson"])
def test_whatever_it_chooses_is_near_the_finest_fit(outcome, structure):
    case = make_case(outcome, structure, clusters=60, rows_each=5, sd_factor=1.5)
    model, finest = case.fit(), case.fit(quadrature=31)
    assert shift(model, finest) < (1.25 * LARGEST_SHIFT if model.quadrature == 1 else 0.05)
    if model.quadrature > 1:
        assert shift(case.fit(quadrature=1), finest) > LARGEST_SHIFT / 2
    assert model.params.equals(case.fit(quadrature=model.quadrature).params)


def test_it_keeps_laplace_for_ordinary_counts_and_needs_none_without_an_integral():
    fleets = bc.fit("claims ~ offset(log(exposure)) + (1 | fleet)", bc.example("fleets"), family="poisson")
    assert fleets.quadrature == 1 and "Approximate" not in repr(fleets)
    case = make_case("poisson", "intercept")
    assert bc.fit("y ~ x + (1 | g)", case.table).quadrature == 1
    assert bc.fit("y ~ x", case.table, family="poisson", quadrature=9).quadrature == 1


def test_an_sd_of_zero_does_not_hide_the_error_in_its_upper_limit():
    table = pd.DataFrame({"y": np.repeat([0, 1, 2], [5700, 294, 6]), "g": range(6000)})
    model, exact = (bc.fit("y ~ 1 + (1 | g)", table, family="poisson", quadrature=q) for q in ("auto", 41))
    assert model.singular
    np.testing.assert_allclose(model.confint(), exact.confint(), atol=0.01)


def test_the_summary_measures_what_too_few_points_cost():
    few, many = (Rare("poisson", "single").fit(quadrature=points) for points in (3, 41))
    assert remaining_shift(few.problem, few.y, few.state) == pytest.approx(shift(few, many), rel=0.3)
    assert "Approximate" in repr(few)
    assert "with expectation propagation" in repr(Rare("poisson", "nested", 300).fit(quadrature=7))


def test_where_propagation_is_irregular_it_keeps_laplace_and_says_so():
    """An outlier may be the t's or the effect's. The few starts that converge end far below, at sd zero."""
    rng, (g, t) = np.random.default_rng(1), np.divmod(np.arange(77), 7)
    chains = rng.normal(size=(11, 7))
    for step in range(1, 7):
        chains[:, step] = 0.8 * chains[:, step - 1] + 0.6 * chains[:, step]
    x = rng.normal(size=77)
    table = pd.DataFrame(
        {"g": g, "t": t, "x": x, "y": 1 + 0.3 * x + 0.7 * chains.ravel() + rng.standard_t(4, 77)}
    )
    model = bc.fit("y ~ x + ar1(0 + factor(t) | g)", table, family="student_t")
    assert model.quadrature == 1 and not model.singular and "Approximate" in repr(model)


def test_under_the_inverse_link_a_node_may_have_no_density():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(3000), 2)
    table = pd.DataFrame({"g": g, "y": rng.gamma(2, 0.5 / rng.normal(3, 0.6, 3000)[g])})
    assert bc.fit("y ~ 1 + (1 | g)", table, family="gamma", link="inverse").quadrature > 1


def test_units_and_origins_do_not_change_the_choice():
    rare = Rare("binomial", "crossed", 500)
    model = rare.fit()
    other = bc.fit(rare.formula, rare.table.eval("x = 1e4 * x + 7e5").iloc[::-1], family="binomial")
    assert other.quadrature == model.quadrature > 1
    assert other.loglik == pytest.approx(model.loglik, abs=1e-5)


def test_each_response_of_a_batch_has_its_own_choice_to_the_last_bit():
    models = [make_case("bernoulli", "crossed", sd_factor=each, clusters=30).fit() for each in (0.5, 4, 1, 6)]
    design = models[0].design
    fitter = type(models[0].fitter)(design, quadrature="auto")
    together = fitter.fit_many([model.y for model in models])
    assert len({model.quadrature for model in models}) > 2
    assert [(each.quadrature, each.loglik) for each in together] == [(m.quadrature, m.loglik) for m in models]


@pytest.mark.parametrize("quadrature", ["auto", 1])
def test_a_saved_model_keeps_its_likelihood(quadrature, tmp_path):
    model = Rare("binomial", "nested", 500).fit(quadrature=quadrature)
    model.save(tmp_path / "model")
    assert repr(bc.load(tmp_path / "model")) == repr(model)
    assert (model.quadrature > 1) == (quadrature == "auto")


def test_a_model_of_format_1_stays_with_laplace():
    model = bc.load(Path(__file__).with_name("format-1") / "rare-events.bootcover")
    assert model.quadrature == 1
    np.testing.assert_allclose(model.params, LME4_LAPLACE, rtol=0.01)


@pytest.mark.parametrize("larger", ["(1 | g) + (1 | t)", "(1 | g/half)", "(1 + x || g)"])
def test_compare_gives_a_needless_term_no_credit_for_the_approximations_error(larger):
    table = Rare("binomial", "single", 1000).table
    null = bc.fit("y ~ x + (1 | g)", table, family="binomial", quadrature=1)
    comparison = bc.compare(null, bc.fit(f"y ~ x + {larger}", table, family="binomial"), n_boot=1, seed=1)
    small, large = comparison.models
    assert small.quadrature == large.quadrature > 1 and "same quadrature" in comparison.notes[0]
    random = [
        ([small.params.iloc[2] * (name == "sd((Intercept) | g)")], []) for name in large.params.index[2:]
    ]
    assert large.fitter.at(large.y, coef=small.coef, random=random).loglik == pytest.approx(
        small.loglik, abs=1e-5
    )


def test_a_compared_model_pickles_without_the_others_columns():
    table = Rare("poisson", "single", 100).table.assign(z=np.random.default_rng(0).normal(size=400))
    small, large = (bc.fit(f"y ~ x + ({z} | g)", table, family="poisson", quadrature=7) for z in "1z")
    bc.compare(small, large, n_boot=1, seed=1)
    assert table["z"].to_numpy()[:1].tobytes() not in pickle.dumps(small)


def test_compare_leaves_models_that_already_share_a_likelihood():
    table = Rare("poisson", "single", 300).table
    models = [bc.fit(f"y ~ {fixed} + (1 | g)", table, family="poisson", quadrature=9) for fixed in "1x"]
    assert bc.compare(*models, n_boot=1, seed=1).models == tuple(models)


def test_a_study_chooses_for_each_data_set_unless_told():
    result = bc.run_study(
        bc.Study(
            seed=1,
            n_datasets=8,
            methods=["wald", "chisq"],
            targets=[{"parameter": "sd((Intercept) | g)"}],
            tests=[{"null": "y ~ 1"}],
            design={"clusters": {"g": 2000}, "rows": 2},
            truth={"formula": "y ~ 1 + (1 | g)", "family": "binomial", "coef": -0.5, "sd": 2},
            scenarios=[{"name": "default"}, {"name": "Laplace", "fit": {"quadrature": 1}}],
        ),
        n_jobs=1,
    )
    default, laplace = result.estimates.query("method == 'fit'")["mean"]
    assert default == pytest.approx(2, abs=0.12) and laplace < 1.7


def test_where_no_finer_rule_has_a_value_the_summary_says_that_the_error_is_unknown():
    table = make_table("gamma", "hurdle", "inverse", clusters=80, rows_each=4, zero_sd=1.5, shape=3.0)
    model = bc.fit("y ~ x + (1 | g)", table, family="gamma", link="inverse", hurdle="~ (1 | g)", quadrature=1)
    assert np.isnan(remaining_shift(model.problem, model.y, model.state))
    assert "Approximate: quadrature with more points fails" in repr(model)
