"""Which parts the data need, and what to fall back on when a model cannot be fitted."""

from dataclasses import dataclass, replace

import numpy as np

from bootcover.errors import BootcoverError
from bootcover.model.fitted import Model
from bootcover.working.design import ClusterScales, Parts
from bootcover.working.mode import PosteriorMode
from bootcover.working.newcomers import with_newcomers
from bootcover.working.panel import Panel
from bootcover.working.volatility import Volatility

# The log-likelihood that a part must add, between posterior modes. A part that is not there adds about -0.3.
# The first is far below a test's: leaving out a real part costs more than keeping a needless one.
_DRIFT_GAIN, _OPTIONAL_GAIN, _ZEROS_GAIN, _VOLATILITY_GAIN = 0.0, 1.0, 3.0, 4.0
# Needless overdispersion costs more the fewer rows there are to bound it. From this many, any gain will do.
_ENOUGH_ROWS, _MOST_OVERDISPERSION_GAIN = 14.0, 3.0
_FEWEST_ERRORS = 8
# Weights from a few errors cost the estimates more than they gain. At this many, the gain needed is doubled.
_FEW_ERRORS = 25
_PERIODS_TO_SHOW_DRIFT = 3  # with fewer it cannot be ruled out, so it is kept

FIT_ERRORS = (BootcoverError, np.linalg.LinAlgError)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, BootcoverError) else "It is lost in rounding errors."


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str  # of the part that it was last given
    mode: PosteriorMode
    volatility: Volatility | None = None


class _Search:
    def __init__(self, typed: Model, panel: Panel) -> None:
        self._typed, self._panel = typed, panel
        self.failures: dict[str, str] = {}
        self.kept: list[Candidate] = []

    @property
    def mode(self) -> PosteriorMode:
        return self.kept[-1].mode

    def consider(self, name: str, parts: Parts, gain: float = -np.inf) -> bool:
        """Keep the model with these parts if it adds more than `gain` to the last one kept."""
        before = self.mode if self.kept else None
        try:
            mode = PosteriorMode(self._typed, self._panel, parts, before)
        except FIT_ERRORS as error:
            self.failures[name] = cause_of(error)
            return False
        if is_kept := before is None or mode.loglik - before.loglik > gain:
            self.kept.append(Candidate(name, mode))
        return is_kept

    def add_volatility(self, only_if_clear: bool = False) -> Volatility | None:
        try:
            volatility = Volatility(self.mode)
        except FIT_ERRORS as error:
            self.failures["volatility"] = cause_of(error)
            return None
        if volatility.n_errors < _FEWEST_ERRORS or (only_if_clear and not _is_clear(volatility)):
            return None
        self.kept[-1] = replace(self.kept[-1], volatility=volatility)
        return volatility


def _is_clear(volatility: Volatility) -> bool:
    return volatility.gain >= _VOLATILITY_GAIN * (1 + _FEW_ERRORS / volatility.n_errors)


def _overdispersion_gain(typed: Model) -> float:
    """Rows count for less where events are rare, where a few rows have most, and as effects use them up."""
    rows = typed.design.rows
    variance = typed.family.working_moments(typed.eta, rows.trials, typed.extras(rows))[2]
    spare = max(1 - (typed.problem.n_effects + rows.x.shape[1]) / len(rows), 0.2)
    evenness = variance.mean() ** 2 / np.mean(variance**2)
    informative = spare * evenness * np.sum(variance / (variance + 0.5))
    return float(np.clip(_ENOUGH_ROWS / (informative + 1e-9) - 1, 0, _MOST_OVERDISPERSION_GAIN))


def _is_binary(typed: Model) -> bool:
    """A 0/1 row has no variance, and no chance of zero, apart from its mean."""
    return typed.family.has_trials and typed.design.rows.trials.max() <= 1


def _can_overdisperse(typed: Model, panel: Panel) -> bool:
    return bool(typed.family.overdispersed) and not _is_binary(typed) and not panel.has_row_effect


def _has_excess_zeros(mode: PosteriorMode) -> bool:
    """More than are expected at the fitted effects, which fit the zeros as well as they can."""
    family, rows, state = mode.problem.family, mode.design.rows, mode.state
    if not family.can_inflate or family.zeros or _is_binary(mode.typed):
        return False
    location = family.inverse_link(mode.model.eta)
    expected = family.zero_chance(location, rows.trials, mode.problem.extras(state, rows))
    is_surprising = (mode.y == 0) & (expected[0] < 0.01)
    return bool(np.sum(mode.y == 0) > expected.sum() or is_surprising.any())


def _can_have_volatility(mode: PosteriorMode) -> bool:
    family, design = mode.problem.family, mode.design
    has_own_tails = family.is_signed and family.form is not None
    is_scalable = family.dispersion is not None or design.drift_term is not None
    return is_scalable and not has_own_tails and not design.known_variance


def _add_shared(search: _Search, panel: Panel, is_forecast: bool) -> None:
    """A new period's shock is allowed for however little the fitted ones show. A fitted one's is known."""
    can_share = panel.can_share(is_forecast)
    if not (can_share and is_forecast and search.consider("shared", Parts(shared=True))):
        is_fitted = search.consider("formula", Parts())
        if is_fitted and can_share and not is_forecast:
            search.consider("shared", Parts(shared=True), _OPTIONAL_GAIN)


def _add_drift(search: _Search, panel: Panel, is_forecast: bool) -> None:
    for term in [k for k in panel.can_drift if k not in search.mode.parts.drifts]:
        gain = _OPTIONAL_GAIN
        if is_forecast and term == panel.clusters:
            gain = _DRIFT_GAIN if panel.n_periods >= _PERIODS_TO_SHOW_DRIFT else -np.inf
        search.consider("drift", replace(search.mode.parts, drifts=(*search.mode.parts.drifts, term)), gain)


def _add_zeros(search: _Search, overdispersion_gain: float) -> None:
    parts = replace(search.mode.parts, zeros=True)
    if (
        _has_excess_zeros(search.mode)
        and search.consider("zeros", parts, _ZEROS_GAIN)
        and parts.overdispersion
    ):
        # The zeros may have been all of the overdispersion.
        search.consider("zeros", replace(parts, overdispersion=False), -overdispersion_gain)


def _add_volatility(search: _Search, is_forecast: bool) -> None:
    """A new period's may differ however steady it has been. Clear differences go into the fit as well."""
    volatility = search.add_volatility(only_if_clear=not is_forecast)
    if volatility is None or not _is_clear(volatility) or (scales := volatility.cluster_scales()) is None:
        return
    if search.consider("volatility", replace(search.mode.parts, scales=ClusterScales(scales))):
        if search.mode.design.drift_term is not None:
            search.consider("volatility", replace(search.mode.parts, scales=with_newcomers(search.mode)))
        search.add_volatility()


def choose(typed: Model, panel: Panel, is_forecast: bool) -> tuple[list[Candidate], dict[str, str]]:
    """The model that the data need, and then simpler ones; and each part that could not be fitted, and why.

    The formula's own model is not among them. A forecast is for a period that was not fitted.
    """
    search, gain = _Search(typed, panel), 0.0
    _add_shared(search, panel, is_forecast)
    if not search.kept:
        return [], search.failures
    if _can_overdisperse(typed, panel):
        gain = _overdispersion_gain(typed)
        search.consider("overdispersion", replace(search.mode.parts, overdispersion=True), gain)
    _add_drift(search, panel, is_forecast)
    _add_zeros(search, gain)
    if search.mode.parts.zeros:  # which may have hidden the drift
        _add_drift(search, panel, is_forecast)
    if _can_have_volatility(search.mode):
        _add_volatility(search, is_forecast)
    return [each for each in reversed(search.kept) if each.mode.parts or each.volatility], search.failures
