"""Each family's log-density against scipy's, and its derivatives against numerical ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import densities

from bootcover.design import build_design
from bootcover.families import FAMILIES, HURDLE, INFLATED, get_family
from bootcover.kernels.data.layout import allocate_work
from bootcover.kernels.data.transfer import load
from bootcover.kernels.distributions.densities import Terms
from bootcover.kernels.distributions.extras import add_normalisers, set_extras
from bootcover.kernels.distributions.families import response_normaliser
from bootcover.kernels.distributions.rows import row_terms
from bootcover.kernels.language.compiler import Constant, entry_point
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import WIDTH, read_lanes, write_lanes
from bootcover.model.fitted import Fitter

VALUE, SCORE, WEIGHT, SKEW = range(4)
TRIALS = 12
MODELS = [
    (name, link, zeros)
    for name in FAMILIES
    for link in get_family(name).codes
    for zeros, allowed in [(None, True), (INFLATED, "can_inflate"), (HURDLE, "can_hurdle")]
    if (not zeros or getattr(get_family(name), allowed)) and not get_family(name, link, zeros).is_profiled
]
EXPONENTS = {"tweedie": [1.02, 1.2, 1.5, 1.93], "student_t": [0.7, 4, 300]}
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: "-".join(filter(None, model)))


@deferred
def _terms(family: Constant, m, w, eta) -> Terms:
    return row_terms(family, m, w, 0, eta)


@entry_point
def _tabulate(m, w, arguments, points, values):
    """Each of the layout's rows is given the same y, so each has an equal share of the normalisers."""
    for first in range(0, len(arguments), WIDTH):
        load(w.point, points, first)
        for j in range(m.n_parameters):
            w.gradient[j] = 0.0
        for row in range(m.n_rows):
            w.y[row] = read_lanes(arguments, first, 0)
            if m.is_amount:
                w.log_y[row] = read_lanes(arguments, first, 2)
        set_extras(m.family, m, w)
        value, score, weight, skew = _terms(m.family, m, w, read_lanes(arguments, first, 1))
        value += response_normaliser(m, w, first * 0) - add_normalisers(m.family, m, w) / m.n_rows
        for column, term in enumerate((value, score, weight, skew)):
            write_lanes(values, first, column, term)
        for extra in range(3):
            if m.extra_start[extra] < m.extra_start[extra + 1]:
                w.by_extra[m.chunk_capacity, 3 * extra] -= w.gradient[m.extra_start[extra]] / m.n_rows
        for column in range(9 * m.has_extras):
            write_lanes(values, first, 4 + column, w.by_extra[m.chunk_capacity, column])


class Kernel:
    """One family's compiled terms, at any y, eta and links of its extra parameters."""

    def __init__(self, name, link, zeros=None):
        response = f"cbind(y, {TRIALS} - y)" if get_family(name).has_trials else "y"
        options = {zeros: "~ 1"} if zeros else {}
        table = pd.DataFrame({"g": [1, 1, 2]})
        design = build_design(f"{response} ~ (1 | g)", table, family=name, response=False, **options)
        problem = Fitter(design, link=link).problem
        self.family, self.layout, self.blocks = problem.family, problem.layout, problem.index.extra_blocks

    def grid(self, etas=(-6, -2.5, -0.3, 0, 0.4, 1.1, 2)):
        family = self.family
        amounts = [1e-9, 0.02, 0.6, 0.999] if family.is_proportion else [1e-3, 1, 7.5, 300]
        responses = [0, 1, 7, 12] if family.is_discrete else [0] * family.has_zeros + amounts
        values = {
            "dispersion": [0.05, 1, 7.9, 250],
            "exponent": EXPONENTS.get(family.name),
            "zero": [0.02, 0.7],
        }
        links = [extra.link(np.array(values[slot])) for slot, extra in family.extras.items()]
        if family.zeros == HURDLE and family.link == "probit":  # 1 - P(0) would have few digits, in scipy too
            etas = np.maximum(etas, -2.5)
        y, eta, *links = np.array(list(itertools.product(responses, etas, *links)), float).T
        return (
            y,
            np.exp(eta) if family.link == "inverse" else eta,
            dict(zip(family.extras, links, strict=True)),
        )

    def terms(self, y, eta, links):
        """A row for each of VALUE to SKEW, and then the slopes of the first three in each extra's link."""
        points, values = np.zeros((len(y), self.layout.n_parameters)), np.zeros((len(y), 13))
        for slot, link in links.items():
            points[:, self.blocks[slot].span.start] = self.blocks[slot].coordinate(link)
        _tabulate(
            self.layout,
            allocate_work(self.layout),
            np.column_stack([y, eta, np.log(y + (y == 0))]),
            points,
            values,
        )
        values[:, VALUE] += self.family.has_trials * special.gammaln(TRIALS + 1)
        return values.T

    def expected(self, y, eta, links):
        values = {extra.name: extra.value(links[slot]) for slot, extra in self.family.extras.items()}
        family = self.family
        return densities.log_density(family.name, family.link, y, TRIALS, zeros=family.zeros, **values)(eta)


def slope_of(function, step=1e-3):
    return (8 * (function(step) - function(-step)) - function(2 * step) + function(-2 * step)) / (12 * step)


def assert_slopes(exact, numerical, terms):
    """Differences lose the digits of the terms themselves."""
    assert (np.abs(exact - numerical) <= 1e-7 * (1 + np.abs(exact)) + 1e-8 * np.abs(terms)).all()


@each_model
def test_log_density(model):
    kernel = Kernel(*model)
    at = kernel.grid()
    tolerance = 1e-7 if model[0] == "tweedie" else 1e-9
    assert_allclose(kernel.terms(*at)[VALUE], kernel.expected(*at), tolerance, tolerance)


@each_model
def test_slopes_in_eta(model):
    kernel = Kernel(*model)
    y, eta, links = kernel.grid()
    scale = eta if model[1] == "inverse" else 0.05
    exact = kernel.terms(y, eta, links)
    slopes = slope_of(lambda step: kernel.terms(y, eta + scale * step, links))[:SKEW] * [[1], [-1], [1]]
    assert_slopes(scale * exact[SCORE : SKEW + 1], slopes, exact[:SKEW])
    if kernel.family.is_concave:
        assert (exact[WEIGHT] > 0)[(y > 0) | (model[2] is None)].all()


@each_model
def test_slopes_in_the_extra_parameters(model):
    kernel = Kernel(*model)
    y, eta, links = kernel.grid()
    exact = kernel.terms(y, eta, links)
    for first, slot in zip((4, 7, 10), ("dispersion", "exponent", "zero"), strict=True):
        if slot in links:
            slopes = slope_of(
                lambda step, slot=slot: kernel.terms(y, eta, links | {slot: links[slot] + step}), 3e-4
            )
            assert_slopes(exact[first : first + 3], slopes[:SKEW], exact[:SKEW])


@pytest.mark.parametrize(
    ("link", "log_cdf", "reach"), [("logit", special.log_expit, 690), ("probit", special.log_ndtr, 37)]
)
def test_binomial_tails_where_a_probability_rounds_to_one(link, log_cdf, reach):
    kernel = Kernel("binomial", link)
    y, eta, links = kernel.grid(np.linspace(-reach, reach, 41))
    expected = np.log(special.comb(TRIALS, y)) + y * log_cdf(eta) + (TRIALS - y) * log_cdf(-eta)
    assert_allclose(kernel.terms(y, eta, links)[VALUE], expected, 1e-11, 1e-11)


@pytest.mark.parametrize(
    ("model", "link", "limit"),
    [
        (("negative_binomial", "log"), {"dispersion": 60}, ("poisson", "log")),
        (("negative_binomial_1", "log"), {"dispersion": -60}, ("poisson", "log")),
        (("beta_binomial", "logit"), {"dispersion": 60}, ("binomial", "logit")),
        (("poisson", "log", INFLATED), {"zero": -60}, ("poisson", "log")),
    ],
)
def test_on_its_boundary_a_family_is_the_plainer_one(model, link, limit):
    y, eta, _ = Kernel(*limit).grid([-6, -0.3, 1.1])
    found = Kernel(*model).terms(y, eta, link)
    assert_allclose(found[: SKEW + 1], Kernel(*limit).terms(y, eta, {})[: SKEW + 1], 1e-7, 1e-7)


def test_a_tweedie_of_power_two_is_gamma():
    y, eta, links = Kernel("gamma", "log").grid()
    found = Kernel("tweedie", "log").terms(y, eta, {"dispersion": -links["dispersion"], "exponent": 26})
    assert_allclose(found[: SKEW + 1], Kernel("gamma", "log").terms(y, eta, links)[: SKEW + 1], 1e-7, 1e-7)


@pytest.mark.parametrize("model", [model for model in MODELS if get_family(*model).is_concave], ids=str)
def test_far_from_the_data_the_terms_are_finite_and_the_weight_is_not_negative(model):
    kernel = Kernel(*model)
    found = kernel.terms(*kernel.grid([-600, -100, -38, 38, 100, 600]))
    assert np.isfinite(found[: SKEW + 1]).all()
    assert (found[WEIGHT] >= 0).all()


@each_model
def test_nan_reaches_the_value_and_the_score(model):
    kernel = Kernel(*model)
    found = kernel.terms(kernel.grid()[0][-1:], np.array([np.nan]), dict.fromkeys(kernel.blocks, 0.1))
    assert np.isnan(found[[VALUE, SCORE]]).all()


def test_a_beta_binomial_keeps_its_density_where_a_failure_is_all_but_impossible():
    """The chance of any failures is then proportional to that of one trial's, which is exp(-exp(eta))."""
    y, eta = np.meshgrid([0.0, TRIALS - 1], [4.0, 6.0, 7.0, 9.0])
    found = Kernel("beta_binomial", "cloglog").terms(y.ravel(), eta.ravel(), {"dispersion": 2.0})
    values = found[VALUE].reshape(y.shape) + np.exp(eta)
    assert_allclose(values, values[[0] * 4], atol=1e-8)
    assert_allclose(found[SCORE], -np.exp(eta.ravel()))
