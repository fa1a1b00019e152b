"""A studentised bootstrap with a boundary-avoiding estimator. docs/pivot.md derives it."""

from collections.abc import Callable

import numpy as np

from bootcover.arrays import Floats
from bootcover.intervals.joint_scaling import JointScaling
from bootcover.intervals.shifting import LinkShifter
from bootcover.intervals.studentising import predict_at_modes
from bootcover.intervals.task import Sampler, Task
from bootcover.intervals.units import Units
from bootcover.model.inflation import Inflation
from bootcover.model.state import State
from bootcover.resampling.blocks import Refits

# The pivot's tails shorten as a variance nears zero, and an underestimated variance would hand that on.
# So the replicates come from larger sds; more so for means, which have no outcome noise to steady them.
INFLATION = {
    "total": Inflation(errors=0.5, most=0.15, noise_errors=1.0, noise_most=0.35),
    "mean": Inflation(errors=1.0, most=0.7, noise_errors=1.5, noise_most=0.8),
}
# Under a log link, how far a reflected sd may exceed its estimate. Beyond lie only absurd upper limits.
_LARGEST_EXCESS = 1.5
_TINY = 1e-300

Draw = Callable[[Refits, np.random.Generator], Floats]


def pivot(task: Task) -> Sampler:
    return pivot_sampler(task, task.units)


def pivot_sampler(task: Task, units: Units) -> Sampler:
    estimate, inflation = task.model.penalised_estimate, INFLATION[task.targets.quantity]
    scheme = _whole_total if task.model.family.is_linear else _link_then_outcome
    draw = scheme(units, task.model.y, estimate.state, estimate.inflated(inflation))
    return Sampler(lambda block, rng: draw(block.refits("redraw", penalised=True, inflation=inflation), rng))


def _whole_total(units: Units, y: Floats, estimate: State, parent: State) -> Draw:
    """A Gaussian total is linear in everything, so its whole error is studentised at once."""

    def predicted(state: State, y: Floats) -> tuple[Floats, Floats]:
        known, extras = predict_at_modes(units, state, y, penalised=True), units.extras(state)
        variance = units.trials**2 * (known.variance + known.new_variance)
        return units.trials * known.psi, np.sqrt(variance + units.noise_variance(extras) + _TINY)

    own_total, own_error = predicted(estimate, y)

    def draw(refits: Refits, rng: np.random.Generator) -> Floats:
        total, error = predicted(refits.state, refits.y)
        return own_total + own_error * (units.draw(parent, refits.effects, rng) - total) / error

    return draw


def _link_then_outcome(units: Units, y: Floats, estimate: State, parent: State) -> Draw:
    """Studentise, on each unit's link, what the data speak of: the coefficients and the existing effects.

    The rest is drawn at reflected parameters: where a refit underestimated an sd, the draw is wider.
    """
    family, placement, integrated = units.family, units.placement, units.targets.integrated
    own = predict_at_modes(units, estimate, y, penalised=True)
    pattern = LinkShifter(units, own.eta, np.sqrt(own.variance))
    rivalry = JointScaling(units, estimate, parent, own) if len(units.problem.noise_ratio.thetas) else None
    widest = np.array(np.inf)  # each row's limit on a reflected sd, as a multiple of the parent's
    if family.link == "log":
        variances = [
            placement.prior_variance(state, [True] * len(integrated)) for state in (estimate, parent)
        ]
        widest = (np.sqrt(variances[0]) + _LARGEST_EXCESS) / np.sqrt(variances[1] + _TINY)

    def draw(refits: Refits, rng: np.random.Generator) -> Floats:
        true_effects = placement.extend(parent, refits.effects)
        true_psi = units.link_of_eta(placement.predictor(parent, true_effects))
        _, predicted, variance, new_variance = predict_at_modes(units, refits.state, refits.y, penalised=True)
        if rivalry:
            known_ratio, extras = rivalry.scales(refits.state, variance + new_variance)
            new_ratio = known_ratio
        else:
            known_ratio, extras = (
                np.sqrt(own.variance / (variance + _TINY)),
                units.extras(estimate, refits.state),
            )
            new_ratio = np.sqrt(own.new_variance / (new_variance + _TINY))
        psi = own.psi + (true_psi - predicted) * known_ratio
        if not placement.n_new and not any(integrated):
            return pattern.outcomes(psi, extras, rng)

        eta = pattern.shifted(psi)
        if placement.n_new:
            new_effects = placement.extend(parent, refits.effects, rng) - true_effects
            ratio = np.minimum(units.per_row(new_ratio), widest)
            eta += placement.add_effects(np.zeros((1, 1)), parent, new_effects) * ratio
        if not any(integrated):
            return units.outcomes(family.inverse_link(eta), extras, rng)
        estimated, true, refitted = (
            placement.prior_variance(s, integrated) for s in (estimate, parent, refits.state)
        )
        reflected_variance = true * np.minimum(estimated / (refitted + _TINY), widest**2)
        return units.expected_totals(units.integrated_means(eta, reflected_variance, extras))

    return draw
