"""Joint draws of the units from a working model: parameters, fitted effects, new effects and then noise."""

from collections.abc import Iterator

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.intervals.targets import Targets
from bootcover.intervals.working_units import WorkingPlacement, working_units
from bootcover.model.state import State
from bootcover.resampling.blocks import Block
from bootcover.working.fitted import WorkingModel
from bootcover.working.horizon import step_scales
from bootcover.working.newcomers import added_variance
from bootcover.working.shocks import draw_shock_scales
from bootcover.working.volatility import Volatility, bounded_normal

# Under a log link, how far a scale may raise a typical variance. Beyond lie only absurd upper limits.
# A shared shock is held closer, as its long tail does not average out in a sum over clusters.
_LARGEST_EXCESS, _LARGEST_SHARED_EXCESS = 0.75, 0.1


class JointDraws:
    def __init__(self, working: WorkingModel, targets: Targets) -> None:
        assert working.choice and working.sample and working.effects
        self._given_data = working.effects
        self._sample, self._volatility = working.sample, working.choice.volatility
        self._mode, design = working.choice.mode, working.choice.mode.design
        self._units, self._rows = working_units(working, targets), targets.rows
        assert isinstance(self._units.placement, WorkingPlacement)
        self._onward, self._has_momentum = self._units.placement.onward, working.momentum is not None
        self._steps, self._fitted_scales = working.panel.steps_of(self._rows), design.row_scales(self._rows)
        self._shocks, _ = self._new_effects(design.shared_term, linked=True)
        self._drifts, self._drift_rows = self._new_effects(design.drift_term, linked=True)
        self._starts, self._start_rows = self._new_effects(design.drift_term, linked=False)
        self._added_start_variance = np.empty(0)
        if len(self._starts):
            self._added_start_variance = added_variance(self._mode, self._steps[self._start_rows])
        self._far_steps = list(self._find_far_steps())

    def _find_far_steps(self) -> Iterator[tuple[int, Ints, Floats, Floats]]:
        """For each added term, the steps that end over a period past the data: how far, and their gaps."""
        panel, chain = self._mode.panel, self._units.placement.chain
        for term in range(len(panel.design.terms), len(self._mode.design.terms)):
            new, rows = self._new_effects(term, linked=True)
            ahead = (self._steps[rows] - panel.steps.max()) / panel.steps_per_period
            # A new cluster's chain starts at its whole variance, and has no more to gain.
            is_far = (ahead > 1) & (
                self._units.rows.terms[term].cluster[rows] < len(self._mode.design.terms[term].levels)
            )
            if is_far.any():
                yield term, new[is_far], ahead[is_far], chain.gap_before[new[is_far]] / panel.steps_per_period

    def _new_effects(self, term: int | None, linked: bool) -> tuple[Ints, Ints]:
        """Of an AR(1) term, with a row of each: the steps from another effect, or the starts of chains."""
        if term is None:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        chain = self._units.placement.chain
        new, row = self._units.placement.new_effects(term)
        chosen = ((chain.before[new] >= 0) | (chain.after[new] >= 0)) == linked
        return new[chosen], row[chosen]

    def __call__(self, block: Block, rng: np.random.Generator) -> Floats:
        units, state = self._units, self._sample.draw(block.count, rng)
        fitted = self._given_data.draw(block.count, rng, state)
        drawn = np.isfinite(fitted).all(axis=1)
        state, fitted = self._sample.unbiased(state[drawn]), fitted[drawn]
        noise = self._innovations(state, fitted, rng)
        extras = units.extras(state)
        if self._volatility:
            drift_scales, row_scales = self._volatility_scales(self._volatility, state, fitted, noise, rng)
            noise[:, self._drifts] *= drift_scales
            if units.targets.quantity == "total" and (extra := units.family.dispersion):
                extras = extras._replace(
                    dispersion=extras.dispersion / row_scales ** (2 * extra.weight_power)
                )
        effects = units.placement.extend_with(state, fitted, noise)
        if units.targets.quantity == "mean":
            return units.expected_totals(units.means(state, effects))
        return units.outcomes(units.locations(state, effects), extras, rng)

    def _innovations(self, state: State, fitted: Floats, rng: np.random.Generator) -> Floats:
        """What the new effects are made from, before the volatility's scales."""
        noise = state.sigma * self._units.placement.noise(len(state), rng)
        for onward in self._onward:
            noise[:, onward.columns] = onward.surprises(state, noise[:, onward.columns], rng)
        if len(self._shocks) and (term := self._mode.design.shared_term) is not None:
            scales = draw_shock_scales(self._mode, state, fitted, term, len(self._shocks), rng)
            noise[:, self._shocks] *= self._capped(
                scales, self._mode.step_variance(state, term), _LARGEST_SHARED_EXCESS
            )
        for term, steps, ahead, gap in self._far_steps:
            noise[:, steps] *= step_scales(self._mode.rho(state, term), ahead, gap, self._has_momentum)
        if self._added_start_variance.any():
            noise[:, self._starts] *= np.sqrt(1 + self._added_start_variance / self._start_variance(state))
        return noise

    def _capped(self, scales: Floats, variance: Floats | float, excess: float = _LARGEST_EXCESS) -> Floats:
        if self._units.family.link != "log":
            return scales
        return np.minimum(scales, np.sqrt(1 + excess / (variance + 1e-24)))

    def _start_variance(self, state: State) -> Floats:
        """Of the start of each new cluster's drift."""
        term = self._mode.design.drift_term
        assert term is not None
        scales = self._fitted_scales.drift[self._start_rows]
        return self._mode.problem.terms[term].covariance(state)[:, 0] * scales**2

    def _volatility_scales(
        self, volatility: Volatility, state: State, fitted: Floats, noise: Floats, rng: np.random.Generator
    ) -> list[Floats]:
        """Of each step of drift and of each row's noise, as multiples of what the working model has."""
        units, unsurprising = self._units, noise.copy()
        unsurprising[:, self._shocks] = unsurprising[:, self._drifts] = 0
        eta = units.placement.predictor(state, units.placement.extend_with(state, fitted, unsurprising))
        scales = volatility.draw_scales(self._rows, self._steps, eta, rng)
        drift, row = scales / self._fitted_scales.drift, scales / self._fitted_scales.noise
        typical = volatility.typical_sd**2
        return [
            self._capped(each * np.exp(volatility.row_sd * bounded_normal(rng, each.shape)), typical)
            for each in (drift[:, self._drift_rows], row)
        ]
