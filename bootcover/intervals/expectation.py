"""The estimate beside each interval: the expected total at the fitted parameters, given the data."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.units import Units
from bootcover.model.conditional import EffectsGivenData
from bootcover.model.fitted import Model
from bootcover.model.uncertainty import UnitErrors
from bootcover.resampling.blocks import split_replicates
from bootcover.resampling.streams import Stream

_NODES = (8, 5)  # forty, laid out to fill the lanes
_DRAWS, _SAMPLED_VALUES = (1024, 4096), 2**20  # small models can afford more


def expected_totals(model: Model, units: Units) -> Floats:
    placement, state, n_effects = units.placement, model.state, model.problem.n_effects
    if model.family.is_linear:
        return units.expected_totals(units.means(state, placement.extend(state, state.modes)))[0]
    given_data = EffectsGivenData(model.problem, state, model.y)
    errors = UnitErrors(placement, np.arange(len(units.rows)))
    fitted, new = errors.of_effects(state, model.y, np.ones(len(units.rows)))
    unseen = new + placement.prior_variance(state, units.targets.integrated)
    is_scalar = model.fitter.has_one_scalar_effect and not model.problem.is_profiled  # whose law is normal
    if fitted.any() and not is_scalar and not given_data.is_nearly_normal:
        return units.expected_totals(_by_sampling(model, given_data, units, unseen))
    means = _row_means(model, units, given_data.mean, unseen + fitted)[0]
    if is_scalar and units.has_any_existing:
        means = np.where(placement.effect[0] < n_effects, _by_quadrature(model, units), means)
    return units.expected_totals(means)


def _row_means(model: Model, units: Units, effects: Floats, variance: Floats) -> Floats:
    """Given the fitted effects, and normal noise of this variance in each row's eta."""
    eta = units.placement.predictor(model.state, units.placement.extend(model.state, effects))
    return units.integrated_means(eta, variance, model.extras(units.rows, noise=False))


def _by_sampling(model: Model, given_data: EffectsGivenData, units: Units, unseen: Floats) -> Floats:
    """The draws depend on the model alone, so no estimate depends on the seed or on other rows."""
    count = int(np.clip(_SAMPLED_VALUES // len(model.y), *_DRAWS))
    total, drawn = np.zeros(len(units.rows)), 0
    for effects in given_data.sample(count, Stream(0).child("estimate").rng()):
        drawn += len(effects)
        for block in split_replicates(len(effects), len(units.rows)):
            total += _row_means(model, units, effects[block], unseen).sum(axis=0)
    return total / drawn


def _by_quadrature(model: Model, units: Units) -> Floats:
    """Each row's mean over its cluster's exact posterior; meaningless for the rows of new clusters."""
    n_effects, placement = model.problem.n_effects, units.placement
    nodes, weights = np.polynomial.hermite_e.hermegauss(np.prod(_NODES))
    noise = np.broadcast_to(nodes.reshape(*_NODES, 1), (*_NODES, n_effects))
    found = model.problem.condition(model.state, model.y, noise)
    log_posteriors = (
        np.nan_to_num(found.log_posteriors, nan=-np.inf).reshape(len(nodes), -1)
        + (np.log(weights) + nodes**2 / 2)[:, None]
    )
    shares = np.exp(log_posteriors - log_posteriors.max(axis=0))
    shares /= shares.sum(axis=0)
    own, means = np.minimum(placement.effect[0], n_effects - 1), np.zeros(len(units.rows))
    effects = found.effects.reshape(len(nodes), -1)
    for block in split_replicates(len(nodes), len(units.rows)):
        at_nodes = units.means(model.state, placement.extend(model.state, effects[block]))
        means += np.einsum("kr,kr->r", shares[block].take(own, axis=1), at_nodes)
    return means
