"""The effects given the data, by long runs of an exact sampler. The notation is that of `dense`."""

import numpy as np

from support import dense


def metropolis(density, fixed, loadings, *, chains=100, sweeps=300, seed=0):
    """A random walk along the axes of the Laplace approximation. Returns eta, as (sweeps, chains, rows)."""
    rng = np.random.default_rng(seed)
    mode, _, information = dense.find_mode(density, fixed, loadings)
    axes = np.linalg.inv(np.linalg.cholesky(information))
    u = np.tile(mode, (chains, 1))
    eta = fixed + u @ loadings.T
    height, kept = density(eta).sum(axis=1) - (u**2).sum(axis=1) / 2, []
    for _ in range(sweeps + sweeps // 4):
        for axis in axes:
            step = 2.5 * rng.standard_normal((chains, 1))
            moved, moved_eta = u + step * axis, eta + step * (loadings @ axis)
            with np.errstate(all="ignore"):
                moved_height = density(moved_eta).sum(axis=1) - (moved**2).sum(axis=1) / 2
            taken = moved_height - height > -rng.standard_exponential(chains)
            u[taken], eta[taken], height[taken] = moved[taken], moved_eta[taken], moved_height[taken]
        kept.append(eta.copy())
    return np.array(kept[-sweeps:])
