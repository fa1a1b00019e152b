"""The posterior predictive distribution, against numerical integration under the documented priors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, special, stats
from support import dense
from support.cases import make_case
from support.predictive import assert_distribution, condition, new_rows

import bootcover as bc
from bootcover.intervals.methods.hamiltonian import sample

pytestmark = pytest.mark.usefixtures("dense_references")

EFFECTIVE = 0.4  # successive draws of a chain are correlated, the more so in its tails
PRIOR = stats.t(3, scale=2.5)


def gaussian_mixture(case, new, grid):
    """The total's distribution function. `grid` holds (terms at a residual sd of one, prior mass)."""
    heights, distributions = [], []
    for terms, mass in grid:
        at = replace(case, terms=terms, sigma=1.0)
        at = replace(at, coef=dense.least_squares(at.y - at.offset, at.x, at.covariance)[0])
        free, residual, freedom = "known_variance" not in case.options, at.y - at.fixed, len(at.y) - 3
        heights.append(
            dense.gaussian(at.y - at.offset, at.x, at.covariance, reml=True, profile_scale=free)
            + np.log(mass)
        )
        scale = residual @ np.linalg.solve(at.covariance, residual) / freedom if free else 1
        distribution = condition(at, new)
        variance = (distribution.given_parameters + distribution.from_coefficients).sum()
        variance += replace(at, table=new).noise_variance.sum()
        distributions.append(
            (freedom if free else np.inf, distribution.mean.sum(), np.sqrt(scale * variance))
        )
    return lambda total: special.softmax(heights) @ stats.t(*np.transpose(distributions)).cdf(total)


def posterior_draws(model, new, **options):
    return bc.predict(model, new, by=[], method="posterior", n_boot=8000, seed=1, **options).draws


@pytest.mark.parametrize("cluster", [1, 100], ids=["existing", "new"])
@pytest.mark.parametrize(
    ("outcome", "sd_factor"), [("reml", 1), ("reml", 0), ("ml", 20), ("known_variance", 2)]
)
def test_gaussian_intercepts_with_five_clusters(outcome, sd_factor, cluster):
    case = make_case(outcome, "intercept", clusters=5, rows_each=4, sd_factor=sd_factor)
    new = new_rows(case, count=6).assign(g=cluster)
    unit = stats.gmean(case.table["w"]) ** 0.5 if outcome == "known_variance" else 1
    grid = [([replace(case.terms[0], sd=(unit * np.sinh(v),))], 1) for v in np.arange(0.1, 7, 0.2)]
    assert_distribution(posterior_draws(case.fit(), new), gaussian_mixture(case, new, grid), EFFECTIVE)


def test_gaussian_ar1_forecast():
    case = make_case("reml", "ar1", clusters=6, rows_each=5)
    new = new_rows(case, times=(6, 7), count=4).assign(g=5)
    grid = [
        ([replace(case.terms[0], sd=(np.sinh(v),), corr=(np.cos(angle),))], 1 / np.cosh(v))
        for v in np.arange(0.15, 2.6, 0.3)
        for angle in np.pi * np.arange(0.5, 9) / 9
    ]
    assert_distribution(posterior_draws(case.fit(), new), gaussian_mixture(case, new, grid), EFFECTIVE)


@pytest.mark.parametrize("counts", [[3, 9, 0, 22, 7, 14], [0, 0, 1, 0, 3, 0]], ids=["common", "rare"])
def test_poisson_intercepts_with_six_clusters(counts):
    table = pd.DataFrame({"g": range(6), "y": counts, "exposure": [2.0, 5, 1, 8, 4, 3]})
    model = bc.fit("y ~ offset(log(exposure)) + (1 | g)", table, family="poisson", quadrature=25)
    centre = np.log((table["y"].sum() + 0.5) / table["exposure"].sum())
    step = 0.05
    eta, sds = np.arange(-35, 15, step), np.arange(0.05, 12, 0.1)  # the intercept is on eta's grid too
    chances = stats.poisson.pmf(counts, np.exp(eta)[:, None] * table["exposure"].to_numpy()).T
    prior, mass, third = PRIOR.pdf(eta - centre), [], 0
    for sd in sds:
        marginal = ndimage.gaussian_filter1d(chances, sd / step, mode="nearest")
        others = np.delete(marginal, 2, axis=0).prod(axis=0) * prior * PRIOR.pdf(sd)
        mass.append(others * marginal[2])
        third = third + chances[2] * ndimage.gaussian_filter1d(others, sd / step, mode="nearest")
    mass = np.array(mass) / np.sum(mass)

    def new_cdf(mean):
        return np.sum(mass * stats.norm.cdf(np.log(mean), eta, sds[:, None]))

    def existing_cdf(total):
        return third @ stats.poisson.cdf(total, 30 * np.exp(eta)) / third.sum()

    new, existing = pd.DataFrame({"g": [9], "exposure": 1.0}), pd.DataFrame({"g": [2], "exposure": 30.0})
    assert_distribution(posterior_draws(model, new, quantity="mean"), new_cdf, EFFECTIVE)
    assert_distribution(posterior_draws(model, existing), existing_cdf, EFFECTIVE)


def test_the_sampler_finds_a_skewed_density_in_thirty_dimensions_from_a_poor_guess():
    def log_gamma(positions):
        return (2 * positions - np.exp(positions)).sum(axis=1), 2 - np.exp(positions)

    draws = sample(log_gamma, np.zeros(30), 2 * np.eye(30), 3000, np.random.default_rng(1))
    assert draws.shape == (3000, 30)
    assert_distribution(draws, stats.loggamma(2).cdf, EFFECTIVE)


def test_a_sampler_that_cannot_move_says_so():
    def spike(positions):
        return -1e12 * (positions**2).sum(axis=1), -2e12 * positions

    with pytest.raises(bc.FitError, match="too irregular"):
        sample(spike, np.zeros(2), np.eye(2), 100, np.random.default_rng(1))
