"""With very many clusters, a large sd is no reason to refit from cold."""

from unittest import mock

import numpy as np
import pandas as pd

import bootcover as bc
from bootcover.model.search import warm


def test_many_clusters_with_a_large_sd_are_not_refitted_from_cold():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(1000), 2)
    x = rng.normal(size=len(g))
    eta = x + 12 * rng.normal(size=1000)[g] + rng.normal(size=100)[g // 10]
    table = pd.DataFrame({"g": g, "h": g // 10, "x": x, "y": 1 * (rng.logistic(size=len(g)) < eta + 4)})
    model = bc.fit("y ~ x + (1 | g) + (1 | h)", table, family="binomial", quadrature=1)
    responses = bc.simulate(model, 8, seed=1)
    with mock.patch.object(warm, "fit_cold", side_effect=AssertionError):
        refits = bc.refit(model, responses, n_jobs=1)
    np.testing.assert_allclose(
        refits.loglik, [model.fitter.fit(y).loglik for y in responses], atol=1e-5, rtol=0
    )
