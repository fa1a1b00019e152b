"""Outcomes of a unit whose link, psi, is given: its rows keep their pattern and shift together."""

from typing import Any

import numpy as np

from bootcover.design.arrays import Floats
from bootcover.intervals.units import Units

_TOLERANCE = 1e-3  # Newton's last step, which leaves an error of about its square
_MAX_STEPS = 60
_WIDEST_LINK = {"logit": 30.0, "probit": 7.0, "cloglog": 3.3}  # a probability is all but one beyond these


def outcomes_at(units: Units, eta: Floats, psi: Floats, scale: Any, rng: np.random.Generator) -> Floats:
    """`eta` is the rows' pattern, as (1, rows); `psi` is (replicates, units)."""
    family = units.family
    if units.targets.quantity == "mean" or family.name in ("poisson", "gaussian"):
        return units.outcomes_of_totals(units.trials * family.inverse_link(psi), scale, rng)
    if units.are_rows:
        return units.outcomes(family.inverse_link(psi), scale, rng)
    shift = psi - units.link_of(family.inverse_link(eta))
    if family.link != "log":
        shift = _solve_shift(
            units, eta, np.clip(psi, -_WIDEST_LINK["logit"], _WIDEST_LINK[family.link]), shift
        )
    return units.outcomes(family.inverse_link(eta + units.spread(shift)), scale, rng)


def _solve_shift(units: Units, eta: Floats, psi: Floats, shift: Floats) -> Floats:
    """Newton's method. The root lies between the shifts that take the highest and the lowest row to psi."""
    family = units.family
    low, high = psi - units.largest(eta), psi + units.largest(-eta)
    shift = np.clip(shift, low, high)
    for _ in range(_MAX_STEPS):
        shifted = eta + units.spread(shift)
        means = family.inverse_link(shifted)
        reached = units.link_of(means)
        slope = units.sum(family.mean_slope(shifted, means) * units.weights)
        low, high = np.where(reached < psi, shift, low), np.where(reached > psi, shift, high)
        step = (
            (psi - reached)
            * family.mean_slope(reached, family.inverse_link(reached))
            / np.maximum(slope, 1e-300)
        )
        step = np.where((shift + step >= low) & (shift + step <= high), step, (low + high) / 2 - shift)
        shift = shift + step
        if np.abs(step).max() < _TOLERANCE:
            break
    return shift
