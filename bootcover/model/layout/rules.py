"""Rules of quadrature, as the kernels take them."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander

from bootcover.arrays import Floats

_REACH = 8.0  # in sds, of a stretched rule


@cache
def cluster_rule(n_nodes: int) -> dict[str, Floats | int]:
    """For a `Layout`. The mode comes first, so an even rule gets it as an extra node of no weight."""
    nodes, weights = hermegauss(n_nodes)
    if n_nodes % 2 == 0:
        nodes, weights = np.append(nodes, 0), np.append(weights, 0)
    order = np.argsort(np.abs(nodes))
    weights = weights * np.exp(nodes**2 / 2) / weights.sum()
    return {"n_nodes": len(nodes), "nodes": nodes[order], "node_weights": weights[order]}


@cache
def lump_rule(n_nodes: int, link: str, is_stretched: bool) -> dict[str, Any]:
    """For `Lumps`. They are centred on a mean and scaled by an sd, so the farthest nodes are of no use.

    For long tails, as many are *stretched*: the trapezoid rule in asinh(x) is fine at the peak, and goes far.
    """
    nodes, weights = hermegauss(n_nodes)
    nodes, weights = nodes[weights > 1e-12], weights[weights > 1e-12]
    if is_stretched:
        nodes = np.sinh(np.linspace(-1, 1, len(nodes)) * np.arcsinh(_REACH))
        weights = np.exp(-(nodes**2) / 2) * np.hypot(1, nodes)
    weights /= weights.sum()
    nodes /= np.sqrt(weights @ nodes**2)
    root = np.sqrt(weights)
    hermite = np.linalg.qr(hermevander(nodes, 4) * root[:, None]).Q[:, 3:].T * root
    bend = np.pi / 2 if link in ("probit", "cloglog") else np.pi  # how gently a chance turns, in eta
    rule = {"n_nodes": len(nodes), "nodes": nodes, "node_weights": weights, "hermite": hermite}
    return rule | {"widest_sd": 2 * bend * np.sqrt(n_nodes), "widest_zero_sd": 2 * np.pi * np.sqrt(n_nodes)}
