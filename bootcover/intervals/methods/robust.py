"""The default: draws from a working model that has the variation which the data show. See docs/robust.md."""

from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.design.periods import periods_of
from bootcover.errors import FitError
from bootcover.intervals.methods import shared_stream
from bootcover.intervals.methods.pivot import pivot_sampler
from bootcover.intervals.targets import Targets
from bootcover.intervals.task import Forecast, Sampler, Task
from bootcover.intervals.working_units import working_units
from bootcover.model.conditional import draw_given_data
from bootcover.model.coordinates import State
from bootcover.resampling.blocks import MAX_FAILED_SHARE, Block
from bootcover.working.fitted import Working, working_model
from bootcover.working.volatility import bounded_normal

# The sd of the log scale of a shared shock. A few periods cannot show the tails, and real ones are heavy.
_SHOCK_SD = 0.4
# Under a log link, how far volatility may raise a typical sd. Beyond lie only absurd upper limits.
_LARGEST_EXCESS = 0.5


def robust(task: Task) -> Sampler:
    working = _working(task)
    if working.choice is None:
        return replace(
            pivot_sampler(task, working_units(working, task.targets)),
            finish=lambda draws: Forecast(draws, working=working),
        )
    draw = _Draws(working, task.targets)

    def finish(draws: Floats) -> Forecast:
        if len(draws) < (1 - MAX_FAILED_SHARE) * task.n_boot:
            raise FitError(f"{task.n_boot - len(draws)} of {task.n_boot} draws failed. Use method='pivot'.")
        return Forecast(draws, additive=True, working=working)

    return Sampler(draw, finish=finish)


def _working(task: Task) -> Working:
    """Chosen once for a model and a seed, whatever is predicted."""
    model, stream = task.model, shared_stream(task)
    periods = periods_of(model.design, task.targets.rows)
    key = (periods and periods.column, task.n_boot, stream)
    if (last := model.memo.get("working")) is None or last[0] != key:
        last = model.memo["working"] = key, working_model(model, periods, task.n_boot, stream.rng())
    return last[1]


class _Draws:
    """Joint draws of the units: parameters, then the fitted effects given the data, new effects and noise."""

    def __init__(self, working: Working, targets: Targets) -> None:
        assert working.choice and working.sample
        self._sample, self._volatility, self._mode = (
            working.sample,
            working.choice.volatility,
            working.choice.mode,
        )
        self._units, design = working_units(working, targets), self._mode.design
        self._steps, self._fitted_scales = (
            working.panel.steps_of(targets.rows),
            design.row_scales(targets.rows),
        )
        self._shocks, _ = self._new_steps(design.shared_term)
        self._drifts, self._drift_rows = self._new_steps(design.drift_term)

    def _new_steps(self, term: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Which new effects are steps of this AR(1) term, and a row of each. A chain's start is no step."""
        placement = self._units.placement
        if term is None:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        effect, chain = placement.effect[placement.problem.coordinates.first_slot[term]], placement.chain
        new, row = np.unique(effect - chain.first, return_index=True)
        new, row = new[new >= 0], row[new >= 0]
        is_step = (chain.before[new] >= 0) | (chain.after[new] >= 0)
        return new[is_step], row[is_step]

    def _effects(self, state: State, fitted: Floats, noise: Floats) -> Floats:
        return self._units.placement.chain.extend(self._mode.problem.coordinates, state.point, fitted, noise)

    def __call__(self, block: Block, rng: np.random.Generator) -> Floats:
        units, state = self._units, self._sample.draw(block.count, rng)
        fitted = draw_given_data(self._mode.problem, state, self._mode.y, block.count, rng)
        drawn = np.isfinite(fitted).all(axis=1)
        state, fitted = state[drawn], fitted[drawn]
        noise = state.sigma * units.placement.noise(len(state), rng)
        noise[:, self._shocks] *= np.exp(_SHOCK_SD * bounded_normal(rng, (len(state), len(self._shocks))))
        extras = units.extras(state)
        if self._volatility:
            drift_scales, row_scales = self._scales(state, fitted, noise, rng)
            noise[:, self._drifts] *= drift_scales
            if units.targets.quantity == "total" and (extra := units.family.dispersion):
                extras = extras._replace(
                    dispersion=extras.dispersion * row_scales ** (-2 * extra.weight_power)
                )
        effects = self._effects(state, fitted, noise)
        if units.targets.quantity == "mean":
            return units.expected_totals(units.means(state, effects))
        return units.outcomes(units.locations(state, effects), extras, rng)

    def _scales(self, state: State, fitted: Floats, noise: Floats, rng: np.random.Generator) -> list[Floats]:
        """Of each step of drift and of each row's noise, as multiples of what the working model has."""
        volatility, units = self._volatility, self._units
        assert volatility
        calm = noise.copy()
        calm[:, self._shocks] = calm[:, self._drifts] = 0
        eta = units.placement.predictor(state, self._effects(state, fitted, calm))
        scales = volatility.draw_scales(units.rows, self._steps, eta, rng) / self._fitted_scales
        most = 1 + _LARGEST_EXCESS / (volatility.typical_sd + 1e-12) if units.family.link == "log" else np.inf
        return [
            np.minimum(each * np.exp(volatility.row_sd * bounded_normal(rng, each.shape)), most)
            for each in (scales[:, self._drift_rows], scales)
        ]
