"""Where new clusters lie: among the fitted ones, even where the working model would put them elsewhere."""

from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.model.placement import Placement
from bootcover.model.uncertainty import UnitErrors
from bootcover.working.design import ClusterScales
from bootcover.working.mode import PosteriorMode


def _levels(mode: PosteriorMode) -> tuple[Placement, list[bool], Floats, Ints]:
    """The terms that move a whole cluster, with each fitted row's sum of them, and its cluster."""
    design, grouping = mode.design, mode.panel.clusters
    assert grouping is not None
    terms = [design.is_within(k, grouping) and own.z.shape[1] == 1 for k, own in enumerate(design.rows.terms)]
    placement = Placement(mode.problem, design.rows, [not each for each in terms])
    levels = placement.add_effects(np.zeros((1, 1)), mode.state, mode.state.modes)[0]
    return placement, terms, levels, mode.typed.design.rows.terms[grouping].cluster


def with_newcomers(mode: PosteriorMode) -> ClusterScales:
    """The scales, with new clusters given the mean and variance of the fitted ones' levels.

    Drift holds part of a cluster's level. Once it is scaled, the intercept leans towards the calm clusters.
    """
    scales, drift = mode.parts.scales, mode.design.drift_term
    assert scales is not None and drift is not None
    placement, terms, levels, cluster = _levels(mode)
    weights = 1 / np.bincount(cluster)[cluster] / (cluster.max() + 1)
    errors = UnitErrors(placement, np.arange(len(levels)))
    variances, _ = errors.of_effects(mode.state, mode.y, np.ones(len(levels)))
    shift = weights @ levels
    variance = weights @ ((levels - shift) ** 2 + variances[0])
    terms[drift] = False
    rest = np.mean(placement.prior_variance(mode.state, terms))
    ratio = (variance - rest) / mode.problem.terms[drift].covariance(mode.state).item()
    scale = np.sqrt(np.clip(ratio, scales.clusters.min() ** 2, scales.clusters.max() ** 2))
    return replace(scales, new_shift=float(shift), new_drift=float(scale))


def added_variance(mode: PosteriorMode, steps: Ints) -> Floats:
    """On the link scale, for a new cluster that starts at these steps: what the trend in the spread adds.

    AR(1) drift has a steady variance. Drift that began with the data leaves a late newcomer further out.
    """
    _, _, levels, cluster = _levels(mode)
    fitted = mode.panel.steps
    time = fitted - (np.bincount(cluster, fitted) / np.bincount(cluster))[cluster]
    growth = np.maximum(time @ (levels - levels.mean()) ** 2, 0) / (time @ time + 1e-9)
    return growth * np.clip(steps - fitted.mean(), 0, 2 * np.ptp(fitted))
