"""Which parts the data need, and what to fall back on when a model cannot be fitted."""

from dataclasses import dataclass, replace

import numpy as np

from bootcover.errors import BootcoverError
from bootcover.model.fitted import Model
from bootcover.working.design import Parts
from bootcover.working.mode import Mode
from bootcover.working.panel import Panel
from bootcover.working.volatility import Volatility

# The log-likelihood that a part must add, between posterior modes. A part that is not there adds about -0.3.
# These are far below a test's: leaving out a real part costs more than keeping a needless one.
_DRIFT_GAIN, _FURTHER_DRIFT_GAIN, _OVERDISPERSION_GAIN, _ZEROS_GAIN = 0.0, 1.0, 0.0, 1.5
_VOLATILITY_GAIN = 4.0  # without periods; with them it is always kept
_FEWEST_ERRORS = 8
_PERIODS_TO_SHOW_DRIFT = 3  # with fewer it cannot be ruled out, so it is kept

Failure = (BootcoverError, np.linalg.LinAlgError)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, BootcoverError) else "It is lost in rounding errors."


@dataclass(frozen=True, eq=False)
class Choice:
    name: str  # of the part that it was last given
    mode: Mode
    volatility: Volatility | None = None


class _Search:
    def __init__(self, typed: Model, panel: Panel) -> None:
        self._typed, self._panel = typed, panel
        self.failures: dict[str, str] = {}
        self.kept: list[Choice] = []

    @property
    def mode(self) -> Mode:
        return self.kept[-1].mode

    def consider(self, name: str, parts: Parts, gain: float = -np.inf) -> bool:
        """Keep the model with these parts if it adds more than `gain` to the last one kept."""
        before = self.mode if self.kept else None
        try:
            mode = Mode(self._typed, self._panel, parts, before)
        except Failure as error:
            self.failures[name] = cause_of(error)
            return False
        if is_kept := before is None or mode.loglik - before.loglik > gain:
            self.kept.append(Choice(name, mode))
        return is_kept

    def add_volatility(self, gain: float = -np.inf) -> Volatility | None:
        try:
            volatility = Volatility(self.mode)
        except Failure as error:
            self.failures["volatility"] = cause_of(error)
            return None
        if volatility.n_errors < _FEWEST_ERRORS or volatility.gain < gain:
            return None
        self.kept[-1] = replace(self.kept[-1], volatility=volatility)
        return volatility


def _can_overdisperse(typed: Model, panel: Panel) -> bool:
    single_trials = typed.family.has_trials and typed.design.rows.trials.max() <= 1
    return bool(typed.family.overdispersed) and not single_trials and not panel.has_row_effect


def _has_spare_zeros(mode: Mode) -> bool:
    """More than are expected at the fitted effects, which fit the zeros as well as they can."""
    family, rows, state = mode.problem.family, mode.design.rows, mode.state
    if not family.can_inflate or family.zeros or (family.has_trials and rows.trials.max() <= 1):
        return False
    location = family.inverse_link(mode.fitter.simulator.placement.predictor(state, state.modes))
    expected = family.zero_chance(location, rows.trials, mode.problem.coordinates.extras(state, rows))
    is_surprising = (mode.y == 0) & (expected[0] < 0.01)
    return bool(np.sum(mode.y == 0) > expected.sum() or is_surprising.any())


def _can_vary(mode: Mode) -> bool:
    family, design = mode.problem.family, mode.design
    has_own_tails = family.is_signed and family.form is not None
    is_scalable = family.dispersion is not None or design.drift_term is not None
    return is_scalable and not has_own_tails and not design.known_variance


def choose(typed: Model, panel: Panel) -> tuple[list[Choice], dict[str, str]]:
    """The model that the data need, and then simpler ones; and each part that could not be fitted, and why.

    The formula's own model is not among them.
    """
    search = _Search(typed, panel)
    if not (panel.can_share and search.consider("shared", Parts(shared=True))) and not search.consider(
        "formula", Parts()
    ):
        return [], search.failures
    if _can_overdisperse(typed, panel):
        search.consider(
            "overdispersion", replace(search.mode.parts, overdispersion=True), _OVERDISPERSION_GAIN
        )
    for term in panel.can_drift:
        gain = _DRIFT_GAIN if panel.n_periods >= _PERIODS_TO_SHOW_DRIFT else -np.inf
        parts = replace(search.mode.parts, drifts=(*search.mode.parts.drifts, term))
        search.consider("drift", parts, gain if term == panel.clusters else _FURTHER_DRIFT_GAIN)
    with_zeros = replace(search.mode.parts, zeros=True)
    if (
        _has_spare_zeros(search.mode)
        and search.consider("zeros", with_zeros, _ZEROS_GAIN)
        and with_zeros.overdispersion
    ):
        # The zeros may have been all of the overdispersion.
        search.consider("zeros", replace(with_zeros, overdispersion=False), -_OVERDISPERSION_GAIN)
    if _can_vary(search.mode):
        volatility = search.add_volatility(_VOLATILITY_GAIN if panel.periods is None else -np.inf)
        scales = volatility and volatility.cluster_scales()
        if scales is not None and search.consider("volatility", replace(search.mode.parts, scales=scales)):
            search.add_volatility()
    return [each for each in reversed(search.kept) if each.mode.parts or each.volatility], search.failures
