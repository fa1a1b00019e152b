"""Tables with a fixed factor of many levels."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd

from bootcover import orthonormal
from bootcover.formula import matrices


@contextmanager
def dense_columns():
    """Treat every column as dense, as a small model's are."""
    with patch.object(orthonormal, "FEWEST_LEVELS", 10**6), patch.object(matrices, "FEWEST_LEVELS", 10**6):
        yield


def level_table(family="gaussian", *, rows=1200, levels=36, clusters=30, nested=False, base=0.5, seed=0):
    """`f` and `h` have many levels and `a` has three. `g` is crossed with `f`, or nested in it."""
    rng = np.random.default_rng(seed)
    g, x = rng.integers(clusters, size=rows), rng.standard_normal(rows)
    f = g % levels if nested else rng.integers(levels, size=rows)
    eta = base + 0.3 * x + rng.normal(0, 0.5, levels)[f] + rng.normal(0, 0.6, clusters)[g]
    mean = np.exp(eta)
    responses = {
        "gaussian": eta + rng.standard_normal(rows),
        "student_t": eta + rng.standard_t(4, rows),
        "poisson": rng.poisson(mean),
        "binomial": rng.binomial(1, mean / (1 + mean)),
        "negative_binomial": rng.poisson(mean * rng.gamma(2, 0.5, rows)),
        "gamma": mean * rng.gamma(3, 1 / 3, rows),
        "tweedie": rng.gamma(2 * rng.poisson(mean**0.7), mean**0.3 / 2),
    }
    h, a, t = rng.integers(25, size=rows), rng.choice(list("abc"), rows), rng.integers(5, size=rows)
    labels = {"f": [f"f{k:04}" for k in f], "h": [f"h{k:02}" for k in h], "a": a}
    return pd.DataFrame(
        {"y": responses[family], "x": x, "g": g, "t": t, "w": rng.uniform(1, 3, rows)} | labels
    )
