"""Conformal intervals keep their guarantees on data that the model does not describe."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cases import make_case
from support.predictive import ends

import bootcover as bc

FORMULAS = {"gaussian": "y", "poisson": "y", "binomial": "cbind(y, 30 - y)"}


def skewed_clusters(rng, count, family):
    """Exchangeable clusters of random size, with lognormal effects and a curve that the formula lacks."""
    g = np.repeat(np.arange(count), rng.integers(2, 6, count))
    x = rng.normal(size=len(g))
    eta = 0.5 * rng.lognormal(0, 0.8, count)[g] - 0.3 * x**2
    y = {
        "gaussian": lambda: eta + 0.3 * rng.standard_t(2, len(g)),
        "poisson": lambda: rng.poisson(np.exp(np.minimum(eta, 8))),
        "binomial": lambda: rng.binomial(30, stats.norm.cdf(eta - 1)),
    }[family]()
    return pd.DataFrame({"g": g, "x": x, "y": y})


def coverage(fitted, new, family, level):
    model = bc.fit(f"{FORMULAS[family]} ~ x + (1 | g)", fitted, family=family)
    lower, upper = ends(bc.predict(model, new, by="g", target="new", method="conformal", seed=1), level).T
    totals = new.groupby("g")["y"].sum()
    return np.mean((lower <= totals) & (totals <= upper))


@pytest.mark.parametrize("family", FORMULAS)
def test_the_jackknife_misses_at_most_twice_alpha_of_any_set_of_clusters(family):
    """The guarantee comes from this count, which holds for every data set and not just on average."""
    table = skewed_clusters(np.random.default_rng(1), 10, family)
    covered = [coverage(table[table["g"] != g], table[table["g"] == g], family, 0.8) for g in range(10)]
    assert 6 <= sum(covered) < 10


@pytest.mark.parametrize(
    ("family", "clusters", "n_sets", "expected"),
    [("gaussian", 9, 40, 8 / 10), ("gaussian", 100, 60, 41 / 51), ("poisson", 100, 40, 41 / 51)],
    ids=["jackknife", "split", "split with counts"],
)
def test_coverage_is_that_of_a_rank_among_the_left_out_clusters(family, clusters, n_sets, expected):
    rng = np.random.default_rng(2)
    shares = [
        coverage(skewed_clusters(rng, clusters, family), skewed_clusters(rng, 200, family), family, 0.8)
        for _ in range(n_sets)
    ]
    assert np.mean(shares) == pytest.approx(expected, abs=3 * stats.sem(shares))


def test_a_balanced_design_gives_the_textbook_jackknife_plus():
    """Far apart and of one size, the clusters' totals are a plain sample, each scaled by the others' sd."""
    rng = np.random.default_rng(3)
    y = 1000 * rng.exponential(size=(19, 1)) + rng.normal(size=(19, 2))
    model = bc.fit("y ~ 1 + (1 | g)", pd.DataFrame({"y": y.ravel(), "g": np.arange(38) // 2}))
    totals = y.sum(axis=1)
    centres = (totals.sum() - totals) / 18
    errors = np.abs(totals - centres)
    expected = np.sort(centres - errors)[1], np.sort(centres + errors)[-2]
    prediction = bc.predict(model, pd.DataFrame({"g": [99, 99]}), by="g", method="conformal")
    np.testing.assert_allclose(ends(prediction, 0.9)[0], expected, rtol=1e-6)


@pytest.mark.parametrize(("clusters", "level", "needed"), [(18, 0.95, 19), (120, 0.99, 197)])
def test_too_few_clusters_says_how_many_are_needed(clusters, level, needed):
    def intervals(count):
        model = bc.fit("y ~ x + (1 | g)", skewed_clusters(np.random.default_rng(1), count, "gaussian"))
        return ends(bc.predict(model, by="g", target="new", method="conformal", seed=1), level)

    for count in (clusters, needed - 1):
        with pytest.raises(bc.NotApplicableError, match=f"at least {needed} clusters"):
            intervals(count)
    assert np.isfinite(intervals(needed)).all()


@pytest.mark.parametrize(
    ("structure", "options", "reason"),
    [
        ("intercept", {"by": "g"}, "new clusters"),
        ("intercept", {"by": "g", "target": "new", "quantity": "mean"}, "totals only"),
        ("intercept", {"target": "new"}, "one whole cluster"),
        ("intercept", {"by": [], "target": "new"}, "one whole cluster"),
        ("nested", {"by": ["g", "inner"], "target": {"inner": "new"}}, "new clusters of 'g'"),
        ("crossed", {"by": "g", "target": "new"}, "crossed"),
    ],
)
def test_it_says_where_it_does_not_apply(structure, options, reason):
    with pytest.raises(bc.NotApplicableError, match=reason):
        bc.predict(make_case("poisson", structure).fit(), method="conformal", **options)


def test_a_coefficient_that_rests_on_one_cluster_is_refused():
    case = make_case("poisson", "intercept")
    model = case.fit(case.table.assign(f=np.where(case.table["g"] == 5, "q", "p")))
    with pytest.raises(bc.NotApplicableError, match="cannot be estimated"):
        bc.predict(model, by="g", target="new", method="conformal")
