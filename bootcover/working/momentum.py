"""Momentum: a cluster that has been rising tends to go on rising, which AR(1) alone cannot say.

An AR(1) term's innovations are split into white noise and a slope. The slope has a `share` of their variance,
and is itself AR(1), with some `persistence`. This is the damped trend of exponential smoothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.model.conditional import EffectsGivenData
from bootcover.model.placement import Placement
from bootcover.model.state import State
from bootcover.model.terms import ModelTerm
from bootcover.working.mode import PosteriorMode

_SHARES, _PERSISTENCES = np.linspace(0.05, 0.95, 10).tolist(), (0.3, 0.45, 0.6, 0.75, 0.85, 0.95)
_MOMENTUM_GAIN = 1.5  # in log-likelihood, averaged over draws of the effects: about a test at 5%
_LATEST = 12  # innovations of a chain
_MOST_CHAINS, _DRAWS = 500, 16  # that the fit looks at
_LARGEST_LOG_STEP = 0.25  # a variance: under a log link, larger steps that add up give absurd upper limits


@dataclass(frozen=True)
class Momentum:
    share: float
    persistence: float

    def covariance(self, size: int) -> Floats:
        """Of successive innovations."""
        lags = np.abs(np.arange(size)[:, None] - np.arange(size))
        return np.where(lags, self.share * self.persistence**lags, 1.0)

    def filter(self, lengths: Ints) -> tuple[Floats, Floats]:
        """For the next slope of chains this long: weights on the innovations, latest first, and its sd."""
        covariance = self.covariance(_LATEST + 1)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance[1:, 1:]))
        gains = whitening @ covariance[0, 1:] * (np.arange(_LATEST) < lengths[:, None])
        return gains @ whitening, np.sqrt(self.share - (gains**2).sum(axis=1))


class _FittedChains:
    """An AR(1) term's chains. A cluster that was not seen in a stretch of a long history has none there."""

    def __init__(self, term: ModelTerm) -> None:
        assert term.site_step is not None
        self.clusters, n_sites = np.unique(term.site_cluster, return_counts=True)
        self.last_steps = term.site_step[np.cumsum(n_sites) - 1]
        # Each chain's places in `term.innovations`, latest first, and how many of those it has.
        self.places = np.maximum(np.cumsum(n_sites - 1)[:, None] - 1 - np.arange(_LATEST), 0)
        self.lengths = np.minimum(n_sites - 1, _LATEST)


def fit_momentum(mode: PosteriorMode) -> Momentum | None:
    """Of the clusters' drift, if it shows any."""
    if (number := mode.design.drift_term) is None:
        return None
    if mode.problem.family.link == "log" and mode.step_variance(mode.state, number) > _LARGEST_LOG_STEP:
        return None
    term = mode.problem.terms[number]
    chains = _FittedChains(term)
    used = np.flatnonzero(chains.lengths > 1)
    if not len(used):
        return None
    used = used[:: math.ceil(len(used) / _MOST_CHAINS)]
    # The draws are the same for every seed, since the estimates depend on them.
    effects = EffectsGivenData(mode.problem, mode.state, mode.y).draw(_DRAWS, np.random.default_rng(0))
    places, lengths = chains.places[used], chains.lengths[used]
    # The innovations alone would show momentum in a random walk too, whenever rho is estimated below one.
    if _most_likely(term.changes(effects)[:, places], lengths)[1] < _MOMENTUM_GAIN:
        return None
    return _most_likely(term.innovations(mode.state, effects)[:, places], lengths)[0]


def _most_likely(steps: Floats, lengths: Ints) -> tuple[Momentum, float]:
    """For steps as (draws, chains, lags), where each chain has its own scale; and its gain over none."""
    is_seen = np.arange(_LATEST) < lengths[:, None]

    def loglik(momentum: Momentum) -> float:
        whitening = np.linalg.inv(np.linalg.cholesky(momentum.covariance(_LATEST)))
        squares = ((steps @ whitening.T * is_seen) ** 2).sum(axis=2)
        return np.log(np.diag(whitening)) @ is_seen.sum(axis=0) - np.mean(np.log(squares) @ lengths) / 2

    best = max((Momentum(s, p) for s in _SHARES for p in _PERSISTENCES), key=loglik)
    return best, loglik(best) - loglik(Momentum(0, 0))


class OnwardSteps:
    """The innovations that carry one AR(1) term's fitted chains past their ends. `columns` are theirs."""

    def __init__(self, momentum: Momentum, placement: Placement, number: int) -> None:
        term, rows = placement.problem.terms[number], placement.rows.terms[number]
        assert term.site_step is not None and rows.step is not None
        self._momentum, self._term = momentum, term
        new, row = placement.new_effects(number)
        chains, cluster = _FittedChains(term), rows.cluster[row]
        chain = np.minimum(np.searchsorted(chains.clusters, cluster), len(chains.clusters) - 1)
        ahead = rows.step[row] - chains.last_steps[chain]
        is_onward = (chains.clusters[chain] == cluster) & (ahead > 0)
        self.columns = new[is_onward]
        used, self._chain = np.unique(chain[is_onward], return_inverse=True)
        self._places = chains.places[used]
        self._weights, self._slope_sds = momentum.filter(chains.lengths[used])
        # Times are in the usual gap between a chain's fitted effects.
        self._period = np.median(np.diff(term.site_step)[np.diff(term.site_cluster) == 0])
        self._ends = ahead[is_onward] / self._period
        self._gaps = placement.chain.gap_before[self.columns] / self._period

    def expected(self, state: State, fitted: Floats) -> Floats:
        """Given the fitted effects."""
        slope = (self._term.innovations(state, fitted)[:, self._places] * self._weights).sum(axis=2)
        return self._summed(state, (slope * self._momentum.persistence**k for k in count()))

    def surprises(self, state: State, white: Floats, rng: np.random.Generator) -> Floats:
        """What is added to the expected innovations, from the independent ones that AR(1) would have."""
        errors = self._summed(state, self._slope_errors(len(white), rng))
        return np.sqrt(1 - self._momentum.share) * white + state.sigma * errors

    def _slope_errors(self, n_draws: int, rng: np.random.Generator) -> Iterator[Floats]:
        share, persistence = self._momentum.share, self._momentum.persistence
        error = self._slope_sds * rng.standard_normal((n_draws, len(self._slope_sds)))
        while True:
            yield error
            error = persistence * error + rng.normal(0, np.sqrt(share * (1 - persistence**2)), error.shape)

    def _summed(self, state: State, slopes: Iterator[Floats]) -> Floats:
        """From each chain's slope in successive periods, its part in each innovation, whatever the gap."""
        rho, total = np.abs(self._term.autocorrelation(state)) ** self._period, 0.0
        for period, slope in zip(range(1, math.ceil(self._ends.max()) + 1), slopes, strict=False):
            overlap = np.minimum(self._ends, period) - np.maximum(self._ends - self._gaps, period - 1)
            total += overlap.clip(0) * rho ** np.maximum(self._ends - period, 0) * slope[:, self._chain]
        return total * np.sqrt((1 - rho**2) / (1 - rho ** (2 * self._gaps)))


def onward_steps(momentum: Momentum, placement: Placement) -> list[OnwardSteps]:
    """Every AR(1) term takes the clusters' momentum: a shared level is too short to show its own."""
    found = [
        OnwardSteps(momentum, placement, number)
        for number, term in enumerate(placement.problem.terms)
        if term.is_serial and not placement.integrated[number] and _FittedChains(term).lengths.any()
    ]
    return [steps for steps in found if len(steps.columns)]
