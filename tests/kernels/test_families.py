"""Each family's log-density against scipy's, and its derivatives against numerical ones."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bootcover.kernels import families
from bootcover.kernels.compiler import entry_point
from bootcover.kernels.families import density_terms, response_normaliser, shape_normaliser, shape_terms
from bootcover.kernels.lanes import WIDTH, read_lanes, write_lanes
from bootcover.kernels.special import stirling_remainder

VALUE, SCORE, WEIGHT, SKEW, VALUE_BY_SHAPE, SCORE_BY_SHAPE, WEIGHT_BY_SHAPE = range(7)
TRIALS = 12.0
WITH_SHAPE = ["NEGATIVE_BINOMIAL", "GAMMA"]
LOG_DENSITIES = {
    "GAUSSIAN": lambda y, eta, shape: stats.norm.logpdf(y, eta, TRIALS**-0.5),
    "LOGIT": lambda y, eta, shape: stats.binom.logpmf(y, TRIALS, special.expit(eta)),
    "PROBIT": lambda y, eta, shape: stats.binom.logpmf(y, TRIALS, special.ndtr(eta)),
    "CLOGLOG": lambda y, eta, shape: stats.binom.logpmf(y, TRIALS, -np.expm1(-np.exp(eta))),
    "POISSON": lambda y, eta, shape: stats.poisson.logpmf(y, np.exp(eta)),
    "NEGATIVE_BINOMIAL": lambda y, eta, shape: stats.nbinom.logpmf(y, shape, shape / (shape + np.exp(eta))),
    "GAMMA": lambda y, eta, shape: stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape),
}


@entry_point
def _tabulate(family, has_shape, arguments, values):
    for first in range(0, len(arguments), WIDTH):
        y, trials = read_lanes(arguments, first, 0), read_lanes(arguments, first, 1)
        eta, shape = read_lanes(arguments, first, 2), read_lanes(arguments, first, 3)
        value, score, weight, skew = density_terms(family, y, trials, eta, shape)
        if family != families.GAUSSIAN:
            value += response_normaliser(family, y, trials)
        if has_shape:
            remainder, slope = stirling_remainder(shape)
            normaliser, by_shape = shape_normaliser(family, y, shape, remainder, slope)
            by_value, by_score, by_weight = shape_terms(family, y, eta, shape)
            value += normaliser
            write_lanes(values, first, VALUE_BY_SHAPE, by_value + by_shape)
            write_lanes(values, first, SCORE_BY_SHAPE, by_score)
            write_lanes(values, first, WEIGHT_BY_SHAPE, by_weight)
        write_lanes(values, first, VALUE, value)
        write_lanes(values, first, SCORE, score)
        write_lanes(values, first, WEIGHT, weight)
        write_lanes(values, first, SKEW, skew)


def terms(name, y, eta, shape=1.0):
    """A row for each of VALUE, SCORE and so on, with the constants that the kernels leave to their caller."""
    arguments = np.column_stack(np.broadcast_arrays(y, TRIALS, eta, shape))
    values = np.zeros((len(arguments), 7))
    _tabulate(getattr(families, name), name in WITH_SHAPE, arguments, values)
    if name == "GAUSSIAN":
        values[:, VALUE] += np.log(TRIALS / (2 * np.pi)) / 2
    elif name in ("LOGIT", "PROBIT", "CLOGLOG"):
        values[:, VALUE] += special.gammaln(TRIALS + 1)
    return values.T


def grid(name, etas=(-6, -2.5, -0.3, 0, 0.4, 1.1, 2)):
    responses = [1e-3, 1, 7.5, 300] if name == "GAMMA" else [0, 1, 7, 12]
    return np.array(list(itertools.product(responses, etas, [0.05, 1, 7.9, 250]))).T


def slope_of(function, step=1e-3):
    return (8 * (function(step) - function(-step)) - function(2 * step) + function(-2 * step)) / (12 * step)


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_log_density(name):
    y, eta, shape = grid(name)
    assert_allclose(terms(name, y, eta, shape)[VALUE], LOG_DENSITIES[name](y, eta, shape), 1e-11, 1e-11)


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_slopes_in_eta(name):
    y, eta, shape = grid(name)
    exact, slopes = terms(name, y, eta, shape), slope_of(lambda step: terms(name, y, eta + step, shape))
    assert_allclose(exact[SCORE : SKEW + 1], slopes[:SKEW] * [[1], [-1], [1]], 1e-8, 1e-8)
    assert (exact[WEIGHT] > 0).all()


@pytest.mark.parametrize("name", WITH_SHAPE)
def test_slopes_in_log_shape(name):
    y, eta, shape = grid(name)
    slopes = slope_of(lambda step: terms(name, y, eta, shape * np.exp(step)))
    assert_allclose(terms(name, y, eta, shape)[VALUE_BY_SHAPE:], slopes[:SKEW], 1e-8, 1e-8)


@pytest.mark.parametrize(
    ("name", "log_cdf", "reach"), [("LOGIT", special.log_expit, 690), ("PROBIT", special.log_ndtr, 37)]
)
def test_binomial_tails_where_a_probability_rounds_to_one(name, log_cdf, reach):
    y, eta, _ = grid(name, np.linspace(-reach, reach, 41))
    expected = np.log(special.comb(TRIALS, y)) + y * log_cdf(eta) + (TRIALS - y) * log_cdf(-eta)
    assert_allclose(terms(name, y, eta)[VALUE], expected, 1e-11, 1e-11)


def test_a_negative_binomial_of_huge_shape_is_poisson():
    y, eta, _ = grid("POISSON")
    limit = terms("NEGATIVE_BINOMIAL", y, eta, 1e12)
    assert_allclose(limit[: SKEW + 1], terms("POISSON", y, eta)[: SKEW + 1], 1e-9, 1e-9)


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_far_from_the_data_the_terms_are_finite_and_the_weight_is_not_negative(name):
    found = terms(name, *grid(name, [-600, -100, -38, 38, 100, 600]))
    assert np.isfinite(found[: SKEW + 1]).all()
    assert (found[WEIGHT] >= 0).all()


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_nan_reaches_the_value_and_the_score(name):
    assert np.isnan(terms(name, [np.nan, 1], [0, np.nan])[[VALUE, SCORE]]).all()
