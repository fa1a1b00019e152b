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
    return units.outcomes(family.inverse_link(shifted(units, eta, psi)), scale, rng)


def shifted(units: Units, eta: Floats, psi: Floats) -> Floats:
    """The rows' eta, moved so that each unit's link is psi."""
    if units.are_rows:
        return psi
    shift = psi - units.link_of_eta(eta)
    if widest := _WIDEST_LINK.get(units.family.link):
        shift = _solve_shift(units, eta, np.clip(psi, -_WIDEST_LINK["logit"], widest), shift)
    return eta + units.spread(shift)


def _solve_shift(units: Units, eta: Floats, psi: Floats, shift: Floats) -> Floats:
    """Newton's method. The root lies between the shifts that take the highest and the lowest row to psi."""
    family = units.family
    low, high = psi - units.largest(eta), psi + units.largest(-eta)
    shift = np.clip(shift, low, high)
    for _ in range(_MAX_STEPS):
        moved = eta + units.spread(shift)
        means = family.inverse_link(moved)
        reached = units.link_of(means)
        slope = units.sum(family.mean_slope(moved, means) * units.weights)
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
