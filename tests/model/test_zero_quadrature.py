"""Quadrature with random terms for zeros: against brute force, and under changes that must not matter."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model.test_gradients import assert_gradients_match
from model.test_zero_terms import AMOUNTS, COUNTS, KINDS, make_case
from scipy.special import expit, logsumexp
from support import densities
from support.patchy import STRUCTURES, Patchy
from support.rare import normal_grid
from support.zero_terms import make_table

import bootcover as bc
from bootcover import orthonormal
from bootcover.design import build_design
from bootcover.design.arrays import TermRows
from bootcover.model.fitted import Fitter
from bootcover.model.layout import lumps

pytestmark = pytest.mark.usefixtures("dense_references")


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("zeros", ["zero_inflation", "hurdle"])
def test_the_default_fit_is_at_the_exact_maximum(zeros, structure):
    patchy = Patchy(zeros, structure)
    model = patchy.fit()
    default, laplace = patchy.distances(model, patchy.fit(quadrature=1))
    assert default < 0.15 and laplace > 0.5
    assert model.loglik == pytest.approx(patchy.exact_logliks(model.y, patchy.values(model)).sum(), abs=1)


def two_intercepts(name, zeros, table, points, sds=(0.6, 1.5), mean="(1 | g)", slopes=()):
    (family, link), extras = [*name.split(), None][:2], (COUNTS | AMOUNTS)[name]
    response = "cbind(y, n - y)" if name.startswith(("binomial", "beta_binomial")) else "y"
    design = build_design(f"{response} ~ 1 + {mean}", table, family=family, link=link, **{zeros: "~ (1 | g)"})
    random = [([sds[0], *slopes], [0.3] * len(slopes)), ([sds[1]], [])]
    return Fitter(design, link=link, quadrature=points).at(
        design.y, coef=[6.0 if link == "inverse" else 0.3], random=random, p_zero=0.4, **extras
    )


@pytest.mark.parametrize(("name", "zeros"), KINDS)
def test_in_every_family_it_is_the_integral_over_two_intercepts(name, zeros):
    (family, link), extras = [*name.split(), None][:2], (COUNTS | AMOUNTS)[name]
    table = make_table(family, zeros, link, clusters=6, rows_each=5, **extras)
    model, (grid, weights) = two_intercepts(name, zeros, table, 31), normal_grid(81)
    p = expit(np.log(0.4 / 0.6) + 1.5 * grid)[:, None]
    density = densities.log_density(family, link, model.y, table["n"].to_numpy(), zeros, p, **extras)
    rows = density(model.coef.iloc[0] + 0.6 * grid[:, None, None]).reshape(-1, 6, 5).sum(axis=2)
    expected = logsumexp(rows, axis=0, b=np.outer(weights, weights).reshape(-1, 1)).sum()
    assert model.loglik == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("zeros", ["zero_inflation", "hurdle"])
def test_rows_propagated_one_by_one_lose_nothing_of_what_they_share(zeros):
    name = "poisson" if zeros == "zero_inflation" else "gamma"  # whose rows all depart from the normal alike
    table = make_table(name, zeros, rows_each=20, **(COUNTS | AMOUNTS)[name])
    model = two_intercepts(name, zeros, table, 21)
    apart = model.problem.with_quadrature(21, [TermRows(np.ones((len(table), 1)), np.arange(len(table)))])
    found, laplace = (
        each.evaluate(model.state.point, model.y)[0].loglik[0] - model.loglik
        for each in (apart, model.problem.with_quadrature(1))
    )
    assert abs(found) < 0.01 * abs(laplace)


def test_a_hurdle_is_a_model_of_the_zeros_and_one_of_the_rest():
    table = make_table("gamma", "hurdle", clusters=30, rows_each=5, shape=3.0)
    both = bc.fit("y ~ x + (1 | g)", table, family="gamma", hurdle="~ z + (1 | g)", quadrature=21)
    zeros = bc.fit("none ~ z + (1 | g)", table.assign(none=table["y"] == 0), family="binomial", quadrature=21)
    rest = bc.fit("y ~ x + (1 | g)", table.query("y > 0"), family="gamma", quadrature=21)
    assert both.loglik == pytest.approx(zeros.loglik + rest.loglik, abs=1e-4)
    np.testing.assert_allclose(
        [each.sd for each in both.random], [rest.random[0].sd, zeros.random[0].sd], 1e-3
    )


@pytest.mark.parametrize(("name", "zeros"), KINDS)
def test_gradients(name, zeros):
    model = make_case(name, zeros).model
    assert_gradients_match(model.fitter.with_quadrature(15).model_at(model.y, model.state, np.nan))


@pytest.mark.parametrize("zeros", ["zero_inflation", "hurdle"])
@pytest.mark.parametrize(
    ("mean", "of_zeros", "rows_each"),
    [
        ("x", "(1 | g)", 8),
        ("x + (x | g)", "z + (1 | g)", 30),  # too many for one clique
        ("ar1(0 + factor(h) | g)", "ar1(0 + factor(h) | g)", 8),
        ("s(x, k=4, by=factor(h > 2)) + (1 | g)", "(1 + z | g)", 8),
        ("factor(h) + (1 | g)", "z + (1 | g)", 8),
    ],
)
def test_gradients_under_other_structures_and_a_dispersion_formula(mean, of_zeros, rows_each, zeros):
    table = make_table("negative_binomial", zeros, clusters=96 // rows_each, rows_each=rows_each, shape=3.0)
    options = {"family": "negative_binomial", zeros: f"~ {of_zeros}", "dispersion": "~ z", "quadrature": 1}
    with mock.patch.multiple(orthonormal, FEWEST_LEVELS=2, LEAST_WORK=0, DENSEST_LEVEL=0.4):
        model = bc.fit(f"y ~ {mean}", table, **options)
        state = model.penalised_estimate.state
        assert_gradients_match(model.fitter.with_quadrature(15).model_at(model.y, state, np.nan))


@settings(max_examples=20)
@given(
    st.sampled_from(["zero_inflation", "hurdle"]),
    st.integers(0, 2**32 - 1),
    *[st.sampled_from([0, 1e-3, 1, 2])] * 2,
)
def test_labels_and_the_order_of_rows_do_not_matter(zeros, seed, sd, zero_sd):
    table, rng = make_table("poisson", zeros, rows_each=4, seed=seed), np.random.default_rng(seed)
    other = table.sample(frac=1, random_state=rng)
    other["g"] = rng.permutation(12)[other["g"]]
    own, shuffled, laplace = (
        two_intercepts("poisson", zeros, each, points, (0.5 * sd, zero_sd), "(1 + x | g)", [0.2 * sd]).loglik
        for each, points in ((table, 15), (other, 15), (table, 1))
    )
    assert shuffled == pytest.approx(own, abs=1e-6)
    if not sd and not zero_sd:
        assert own == pytest.approx(laplace, abs=1e-6)


@pytest.mark.parametrize("zeros", ["zero_inflation", "hurdle"])
def test_with_an_sd_of_zero_for_the_zeros_it_is_the_model_without_their_term(zeros):
    model = two_intercepts("poisson", zeros, table := make_table("poisson", zeros), 15, (0.6, 0))
    design = build_design("y ~ 1 + (1 | g)", table, family="poisson", **{zeros: "~ 1"})
    fitter = Fitter(design).with_quadrature(15, model.design.rows.terms[1:])
    smaller = fitter.at(design.y, coef=[0.3], random=[([0.6], [])], p_zero=0.4)
    assert model.loglik == pytest.approx(smaller.loglik, abs=1e-6)


def test_refits_converge_where_large_clusters_could_have_no_extra_zeros():
    table = make_table("poisson", "zero_inflation", clusters=20, rows_each=40, zero_sd=2.3)
    table["y"] = np.random.default_rng(0).binomial(table["y"], 0.35)
    model = bc.fit("y ~ x + (1 | g)", table, family="poisson", zero_inflation="~ (1 | g)", quadrature=15)
    refits = model.penalised_estimate.refit(bc.simulate(model, 24, seed=1))
    assert not refits.failure.any() and not refits.fell_back.any()


def test_far_nodes_have_a_density_where_a_trial_is_all_but_certain():
    table = make_table("beta_binomial", "zero_inflation", "cloglog", 80, 4, zero_sd=1.5, phi=8.0)
    options = {"family": "beta_binomial", "link": "cloglog", "zero_inflation": "~ z + (1 | g)"}
    model = bc.fit("cbind(y, n - y) ~ x + (1 | g)", table, **options)
    assert model.quadrature > 1 and "Approximate" not in repr(model)


def test_a_cluster_cut_into_pieces_is_near_the_whole_one():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(30), 40)
    x, effects = rng.normal(size=len(g)), rng.normal(size=(3, 30))[:, g]
    y = rng.poisson(np.exp(0.3 + 0.7 * effects[0] + 0.2 * effects[1] * x))
    table = pd.DataFrame({"g": g, "x": x, "y": y * (rng.random(len(g)) > expit(-0.4 + 2.5 * effects[2]))})
    arguments = (0.7, 2.5), "(1 + x | g)", [0.2]
    cut, laplace = (two_intercepts("poisson", "zero_inflation", table, each, *arguments) for each in (15, 1))
    with mock.patch.object(lumps, "LARGEST_CLIQUE", 40):
        whole = two_intercepts("poisson", "zero_inflation", table, 15, *arguments)
    assert abs(cut.loglik - whole.loglik) < 0.15 * abs(laplace.loglik - whole.loglik)


def test_the_default_finds_an_sd_that_laplace_loses():
    lost = 0
    for seed in range(12):
        patchy = Patchy("zero_inflation", "intercepts", 30, seed)
        default, exact, laplace = (patchy.fit(quadrature=each).random[1].sd[0] for each in ("auto", 15, 1))
        assert default == pytest.approx(exact, abs=0.05)
        lost += laplace < exact - 0.5
    assert lost


def test_too_few_points_are_refused():
    with pytest.raises(bc.BootcoverError, match="quadrature is 1, or 15 or more"):
        Patchy("zero_inflation", "intercepts", 20).fit(quadrature=7)
