"""Likelihoods with several peaks: fits reach the highest, and refits reach what a fresh fit does."""

import contextlib

import numpy as np
import pandas as pd
import pytest

import bootcover as bc

AR1 = "ar1(0 + factor(t) | g)"


def steep_narrow_slopes(seed):
    """x's range differs a hundredfold between clusters, and only the narrow ones have a slope."""
    rng, g = np.random.default_rng(seed), np.repeat(range(12), 6)
    width, place = np.resize([1, 1, 0.3, 10, 1, 100], 12)[g], rng.uniform(size=72)
    y = rng.normal(size=12)[g] + 5 * rng.normal(size=12)[g] * place * (width <= 1) + rng.normal(size=72)
    return pd.DataFrame({"g": g, "x": width * place, "y": y})


# For each seed, logLik(lmer(y ~ x + (x | g))), from lme4 2.0.6
LMER = [
    -129.8755, -134.4409, -124.9885, -143.6842, -135.2141, -135.9148,
    -146.3028, -126.3719, -137.8828, -149.3847, -134.3146, -144.7617,
]  # fmt: skip


@pytest.mark.parametrize("seed", range(len(LMER)))
def test_slopes_whose_covariate_has_uneven_ranges(seed):
    assert bc.fit("y ~ x + (x | g)", steep_narrow_slopes(seed)).loglik > LMER[seed] - 1e-3


def panel(seed, noise, clusters=8, times=8):
    rng = np.random.default_rng(seed)
    chains = rng.normal(size=(clusters, times))
    for t in range(1, times):
        chains[:, t] = 0.4 * chains[:, t - 1] + np.sqrt(1 - 0.4**2) * chains[:, t]
    eta = (chains + 0.4 * rng.normal(size=(clusters, 1))).ravel()
    row = np.arange(len(eta))
    table = pd.DataFrame({"g": row // times, "t": row % times, "id": row, "x": rng.normal(size=len(row))})
    y = eta + noise * rng.normal(size=len(row))
    return table.assign(gaussian=y, gamma=np.exp(y / 2), negative_binomial=rng.poisson(np.exp(2 + y / 2)))


def count_short(model, n):
    responses, short = bc.simulate(model, n, seed=1), 0
    for y, loglik in zip(responses, bc.refit(model, responses, n_jobs=1).loglik, strict=True):
        with contextlib.suppress(bc.BootcoverError):  # separation
            short += not loglik > model.fitter.fit(y).loglik - 0.01
    return short


@pytest.mark.parametrize("terms", [AR1, f"{AR1} + (1 | g)"])
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_refits_from_a_parent_with_no_noise(family, terms):
    models = (bc.fit(f"{family} ~ x + {terms}", panel(seed, 0), family=family) for seed in range(20))
    parent = next(model for model in models if model.problem.noise_ratio.of(model.state.point) > 1e4)
    assert count_short(parent, 100) <= 1


@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_refits_with_an_effect_per_row(family):
    assert count_short(bc.fit(f"{family} ~ x + (1 | g) + (1 | id)", panel(0, 1), family=family), 100) <= 1


def test_refits_of_slopes_with_uneven_ranges():
    assert (
        sum(count_short(bc.fit("y ~ x + (x | g)", steep_narrow_slopes(seed)), 20) for seed in range(5)) <= 1
    )


def test_refits_of_binary_slopes_in_small_clusters():
    tables = (panel(seed, 1, clusters=20, times=4).eval("y = gaussian > 0.5") for seed in range(5))
    assert sum(count_short(bc.fit("y ~ x + (x | g)", t, family="binomial"), 40) for t in tables) <= 2


@pytest.mark.parametrize("terms", [AR1, f"{AR1} + (1 | g)", "(1 | g) + (1 | id)"])
def test_a_gamma_with_no_noise_of_its_own_is_the_lognormal_fit(terms):
    """Its shape is then infinite, which is a proper maximum, and not an exact fit."""
    shapes = []
    for seed in range(6):
        table = panel(seed, 0)
        model = bc.fit(f"gamma ~ x + {terms}", table, family="gamma")
        logged = bc.fit(f"log(gamma) ~ x + {terms.removesuffix(' + (1 | id)')}", table, reml=False)
        limit = logged.loglik - np.log(table["gamma"]).sum()
        if logged.sigma < 0.01 or "id" in terms:  # so the gamma can reach it
            assert model.loglik > limit - 1e-3
        if model.shape > 1e4:
            assert model.loglik < limit + 1e-3
        shapes.append(model.shape)
    assert max(shapes) > 1e4


@pytest.mark.parametrize(
    ("family", "terms"),
    [
        *(
            (family, AR1 + more)
            for family in ("gaussian", "gamma", "student_t")
            for more in ("", " + (1 | g) + (1 | t)")
        ),
        ("gamma", "(1 | g) + (1 | id)"),
        ("tweedie", AR1),
        ("lognormal", f"{AR1} + (1 | g)"),
        ("gaussian", "(x | pair)"),
    ],
)
def test_the_pivot_keeps_the_noise_off_zero(family, terms):
    response = "gaussian" if family in ("gaussian", "student_t") else "gamma"
    for seed in range(5):
        model = bc.fit(f"{response} ~ x + {terms}", panel(seed, 0).eval("pair = id // 2"), family=family)
        assert model.problem.noise_ratio.of(model.penalised_estimate.state.point) < 100
