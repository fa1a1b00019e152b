"""The estimate beside each interval: the expected total at the fitted parameters, given the data."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.units import Units
from bootcover.model.fitted import Model
from bootcover.model.uncertainty import UnitErrors
from bootcover.resampling.blocks import split_replicates

_NODES = (8, 5)  # forty, laid out to fill the lanes


def expected_totals(model: Model, units: Units) -> Floats:
    placement, state = units.placement, model.state
    if model.family.link == "identity":
        return units.expected_totals(units.means(state, placement.extend(state, state.modes)))[0]
    # The posterior mean and variance of each row's eta, to second order.
    centre = model.problem.condition(state, model.y, np.zeros((1, 1, model.problem.effects.count))).effects[
        :, 0
    ]
    parts = UnitErrors(placement, np.arange(len(units.rows)))(state, model.y, np.ones(len(units.rows)))
    variance = parts.fitted + parts.new + placement.prior_variance(state, units.targets.integrated)
    means = model.family.integrated_mean(
        placement.predictor(state, placement.extend(state, centre)), variance
    )[0]
    if model.fitter.has_one_scalar_effect and units.touch_data:
        means = np.where(
            placement.effect[0] < model.problem.effects.count, _by_quadrature(model, units), means
        )
    return units.expected_totals(means)


def _by_quadrature(model: Model, units: Units) -> Floats:
    """Each row's mean over its cluster's exact posterior; meaningless for the rows of new clusters."""
    n_effects, placement = model.problem.effects.count, units.placement
    nodes, weights = np.polynomial.hermite_e.hermegauss(np.prod(_NODES))
    noise = np.broadcast_to(nodes.reshape(*_NODES, 1), (*_NODES, n_effects))
    found = model.problem.condition(model.state, model.y, noise)
    heights = found.heights.reshape(len(nodes), -1) + (np.log(weights) + nodes**2 / 2)[:, None]
    shares = np.exp(heights - heights.max(axis=0))
    shares /= shares.sum(axis=0)
    own, means = np.minimum(placement.effect[0], n_effects - 1), np.zeros(len(units.rows))
    effects = found.effects.reshape(len(nodes), -1)
    for block in split_replicates(len(nodes), len(units.rows)):
        at_nodes = units.means(model.state, placement.extend(model.state, effects[block]))
        means += np.einsum("kr,kr->r", shares[block].take(own, axis=1), at_nodes)
    return means
