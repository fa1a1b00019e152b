"""Gauss-Hermite rules, as the kernels take them."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander

from bootcover.arrays import Floats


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
def lump_rule(n_nodes: int, link: str) -> dict[str, Any]:
    """For `Lumps`. They are centred on a mean and scaled by an sd, so the farthest nodes are of no use."""
    nodes, weights = hermegauss(n_nodes)
    nodes, weights = nodes[weights > 1e-12], weights[weights > 1e-12]
    weights /= weights.sum()
    hermite = (hermevander(nodes, 4)[:, 3:] / np.sqrt([6, 24])).T * weights
    bend = np.pi / 2 if link in ("probit", "cloglog") else np.pi  # how gently a chance turns, in eta
    rule = {"n_nodes": len(nodes), "nodes": nodes, "node_weights": weights, "hermite": hermite}
    return rule | {"widest_sd": 2 * bend * np.sqrt(n_nodes)}
