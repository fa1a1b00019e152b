import numpy as np
import pandas as pd
import pytest

import bootcover as bc
from bootcover.model.layout import pattern


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_lapack_on_the_corner_agrees_with_the_general_factorisation(family, monkeypatch):
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(60, size=300), rng.integers(25, size=300), rng.normal(size=300)
    a[:30], b[:30] = 60 + a[:30] % 5, 25 + b[:30] % 2  # a second component, which has no corner
    y = rng.poisson(np.exp(1 + 0.3 * x + 0.5 * rng.normal(size=65)[a] + 0.4 * rng.normal(size=27)[b]))
    results = []
    for narrowest in (10, 1000):
        monkeypatch.setattr(pattern, "_NARROWEST_CORNER", narrowest)
        model = bc.fit("y ~ x + (1 | a) + (1 | b)", pd.DataFrame(dict(y=y, x=x, a=a, b=b)), family=family)
        assert (model.problem.layout.corner_size > 0) == (narrowest == 10)
        refits = bc.bootstrap(model, 12, seed=1)
        results.append([model.loglik, *model.params, *model.se, *model.effects["sd"], *refits.loglik])
    np.testing.assert_allclose(*results, rtol=1e-6)
