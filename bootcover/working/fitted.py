"""The working model that a prediction uses: the richest of the choices that can be sampled."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bootcover.design.time.periods import Periods
from bootcover.errors import FitError
from bootcover.model.conditional import TYPICAL_STATES, EffectsGivenData
from bootcover.model.fitted import Model
from bootcover.working.choice import FIT_ERRORS, Candidate, cause_of, choose
from bootcover.working.momentum import Momentum, fit_momentum
from bootcover.working.panel import Panel
from bootcover.working.sampling import ParameterSample, sample_parameters
from bootcover.working.shapes import InterceptShape, shape_of

_DRAWS_PER_POINT, _EFFECTIVE_RANGE = 8, (96, 4096)
_PILOT_DRAWS = 8


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """With no `choice`, the formula stands as it is."""

    typed: Model
    panel: Panel
    failures: dict[str, str]  # each part that could not be fitted, and why
    choice: Candidate | None = None
    sample: ParameterSample | None = None
    effects: EffectsGivenData | None = None
    _shapes: dict[int, InterceptShape | None] = field(default_factory=dict)

    def shape(self, term: int) -> InterceptShape | None:
        """Of the effects of one of the formula's terms; None leaves them normal."""
        if term not in self._shapes:
            self._shapes[term] = None if term in self.panel.period_terms else shape_of(self.typed, term)
        return self._shapes[term]

    @cached_property
    def momentum(self) -> Momentum | None:
        """Only a forecast has any."""
        periods = self.panel.periods
        return fit_momentum(self.choice.mode) if self.choice and periods and periods.are_new else None

    @property
    def model(self) -> Model:
        return self.choice.mode.model if self.choice else self.typed


def working_model(
    typed: Model, periods: Periods | None, n_draws: int, rng: np.random.Generator
) -> WorkingModel:
    panel = Panel(typed.design, periods)
    choices, failures = choose(typed, panel, periods is not None and periods.are_new)
    effective = int(np.clip(n_draws // _DRAWS_PER_POINT, *_EFFECTIVE_RANGE))
    for choice in choices:
        try:
            sample, mode = sample_parameters(choice.mode, effective, rng), choice.mode
            typical = sample.draw(TYPICAL_STATES, rng)
            effects = EffectsGivenData(mode.problem, typical, mode.y)
            if not np.isfinite(effects.draw(_PILOT_DRAWS, rng, typical[:_PILOT_DRAWS])).all():
                raise FitError("Its effects could not be drawn.")
            return WorkingModel(typed, panel, failures, choice, sample, effects)
        except FIT_ERRORS as error:
            failures.setdefault(choice.name, cause_of(error))
    return WorkingModel(typed, panel, failures)
