"""Whether the clusters are moving apart, which AR(1) drift, with its steady variance, cannot say."""

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.model.placement import Placement
from bootcover.working.mode import Mode


def added_variance(mode: Mode, steps: Ints) -> Floats:
    """On the link scale, for a new cluster that starts at these steps: what the trend in the spread adds.

    Drift that began with the data, as a random walk does, leaves a late newcomer that much further out.
    """
    design, grouping, fitted = mode.design, mode.panel.clusters, mode.panel.steps
    assert grouping is not None
    # Slopes already say how their clusters move apart.
    levels = [
        design.is_within(k, grouping) and own.z.shape[1] == 1 for k, own in enumerate(design.rows.terms)
    ]
    placement = Placement(mode.problem, design.rows, [not each for each in levels])
    squares = placement.add_effects(np.zeros((1, 1)), mode.state, mode.state.modes)[0] ** 2
    cluster = mode.typed.design.rows.terms[grouping].cluster
    time = fitted - (np.bincount(cluster, fitted) / np.bincount(cluster))[cluster]
    growth = max(time @ squares, 0) / max(time @ time, 1e-9)
    return growth * np.clip(steps - fitted.mean(), 0, 2 * np.ptp(fitted))
