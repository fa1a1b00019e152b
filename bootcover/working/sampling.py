"""A working model's parameters given the data, by adaptive importance sampling.

Only the variances and extra parameters are sampled. Given those, the coefficients are taken as normal,
and then skewed where they rest on few events.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bootcover.arrays import Floats
from bootcover.errors import FitError
from bootcover.limits import require_memory
from bootcover.model.state import State
from bootcover.working.mode import PosteriorMode
from bootcover.working.skewness import Skewness, find_skewness

_PROPOSAL_DF = 7  # of the t proposals
_TRIAL_SIZE, _TRIAL_ROUNDS, _MOST_ROUNDS = 64, 2, 8
_LEAST_EFFECTIVE = 8
_QUADRATIC_GAIN = 0.5  # past this, one Newton step for the coefficients is checked by another


def _effective_size(weights: Floats) -> float:
    return float(1 / np.sum(weights**2))


@dataclass(frozen=True)
class ParameterSample:
    mode: PosteriorMode
    weights: Floats
    states: State  # with the coefficients at their best, and no modes
    roots: Floats  # of the coefficients' covariance, before sigma; empty if there are levels
    residual_df: float | None  # of a sigma that is profiled

    @cached_property
    def skewness(self) -> Skewness | None:
        return find_skewness(self.mode, self.states, self.weights)

    @property
    def effective_size(self) -> float:
        return _effective_size(self.weights)

    def draw(self, count: int, rng: np.random.Generator) -> State:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        state = self.states[chosen]
        sigma = state.sigma
        if self.residual_df:
            sigma = sigma * np.sqrt(self.residual_df / rng.chisquare(self.residual_df, sigma.shape))
        if self.mode.problem.n_levels:
            errors = self.mode.sparse_information(state).draw(rng)[:, 0]
        else:
            noise = rng.standard_normal(state.beta.shape)
            errors = np.array([self.roots[k] @ own for k, own in zip(chosen, noise, strict=True)])
        if self.skewness:
            errors = self.skewness(errors)
        return replace(state, beta=state.beta + sigma * errors, sigma=sigma)

    def unbiased(self, drawn: State) -> State:
        """For predictions, once the effects have been drawn: see skewness.py."""
        return replace(drawn, beta=drawn.beta - self.skewness.excess) if self.skewness else drawn


class _Proposal(NamedTuple):
    centre: Floats
    root: Floats
    size: int

    def draw(self, rng: np.random.Generator) -> Floats:
        half = self.size // 2
        noise = rng.standard_normal((half, len(self.centre)))
        noise *= np.sqrt(_PROPOSAL_DF / rng.chisquare(_PROPOSAL_DF, (half, 1)))
        return self.centre + np.vstack([noise, -noise]) @ self.root.T

    def log_density(self, values: Floats) -> Floats:
        """Times its size, but for a constant that all proposals share."""
        squares = (np.linalg.solve(self.root, (values - self.centre).T) ** 2).sum(axis=0)
        tail = (_PROPOSAL_DF + len(self.centre)) / 2 * np.log1p(squares / _PROPOSAL_DF)
        return np.log(self.size) - np.log(np.diag(self.root)).sum() - tail


def _roots(mode: PosteriorMode, state: State) -> tuple[Floats, Floats]:
    """At each state: the symmetric root of S^-1, which has no arbitrary signs, and log|S|."""
    eigenvalues, vectors = np.linalg.eigh(mode.information(state))
    eigenvalues = np.maximum(eigenvalues, 1e-12)
    roots = vectors / np.sqrt(eigenvalues)[:, None]
    return roots @ vectors.transpose(0, 2, 1), np.log(eigenvalues).sum(axis=1)


def _integrate_coefficients(mode: PosteriorMode, values: Floats) -> tuple[Floats, State, Floats]:
    """The log posterior with the coefficients integrated out; and their mean and root at each point."""
    p, has_levels = mode.n_betas, mode.problem.n_levels > 0
    positions = np.hstack([np.tile(mode.position[:p], (len(values), 1)), values])
    fits, log_posterior, gradient = mode.evaluate(positions)
    beta, roots, log_determinants = fits.state.beta, np.empty((len(values), 0, 0)), np.zeros(len(values))
    if not has_levels:
        roots, log_determinants = _roots(mode, fits.state)

    def newton(slopes: Floats, points: Any) -> tuple[Floats, Floats]:
        """The coefficients' step at these points, and what it gains."""
        if has_levels:
            information = mode.sparse_information(fits.state[points])
            solved, log_determinants[points] = information.solve(slopes)
            return -solved, np.sum(solved * slopes, axis=1) / 2
        white = np.einsum("rjk,rk->rj", roots[points], slopes)
        return -np.einsum("rjk,rk->rj", roots[points], white), (white**2).sum(axis=1) / 2

    if p:
        step, gain = newton(gradient[:, :p], slice(None))
        beta = beta + step
        if (far := np.isfinite(log_posterior) & (gain > _QUADRATIC_GAIN)).any():
            positions[:, :p] = beta
            _, log_posterior[far], gradient = mode.evaluate(positions[far])
            gain[far] = np.minimum(newton(gradient[:, :p], far)[1], _QUADRATIC_GAIN)
        log_posterior = log_posterior + gain - log_determinants / 2
    return log_posterior, replace(fits.state, beta=beta, modes=beta[:, :0]), roots


def _normalised(log_weights: Floats) -> Floats:
    """Truncated, so that one point cannot take over."""
    if not np.isfinite(log_weights).any():
        raise FitError("Its likelihood is not finite.")
    weights = np.exp(log_weights - log_weights.max())
    weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    return weights / weights.sum()


def sample_parameters(mode: PosteriorMode, effective: int, rng: np.random.Generator) -> ParameterSample:
    """Each round's proposal is fitted to all rounds so far. It stops at this `effective` size."""
    freedom = mode.problem.residual_df if mode.problem.profiles_sigma else None
    if len(mode.position) == mode.n_betas:  # there are only coefficients, and perhaps sigma
        _, state, root = _integrate_coefficients(mode, np.empty((1, 0)))
        return ParameterSample(mode, np.ones(1), state, root, freedom)
    centre, covariance = mode.position[mode.n_betas :], 1.2 * mode.quadratic.covariance
    full_size = max(_TRIAL_SIZE, 8 * math.ceil(effective / 8))
    proposals: list[_Proposal] = []
    values, found = np.empty((0, len(centre))), []
    for round_number in range(_MOST_ROUNDS):
        size = _TRIAL_SIZE if round_number < _TRIAL_ROUNDS else full_size
        if not mode.problem.n_levels:
            require_memory(24 * (len(values) + size) * mode.problem.n_fixed**2, "The coefficients' errors")
        proposals.append(_Proposal(centre, np.linalg.cholesky(covariance).astype(float), size))
        values = np.vstack([values, proposals[-1].draw(rng)])
        found.append(_integrate_coefficients(mode, values[-size:]))
        log_posteriors = np.concatenate([log_posterior for log_posterior, _, _ in found])
        weights = _normalised(
            log_posteriors - logsumexp([each.log_density(values) for each in proposals], axis=0)
        )
        reached = _effective_size(weights)
        if reached >= effective:
            break
        trust, mean = reached / (reached + len(centre)), weights @ values
        covariance = trust * ((values - mean).T * weights) @ (values - mean) + (1 - trust) * covariance
        centre = trust * mean + (1 - trust) * centre
    if reached < _LEAST_EFFECTIVE:
        raise FitError("Its parameters' distribution is too irregular to sample.")
    _, states, roots = zip(*found, strict=True)
    return ParameterSample(mode, weights, State.joined(states), np.concatenate(roots), freedom)
