"""Each family as the rest of the package sees it: its link, its mean, its variance and its draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, did_you_mean, require_choice
from bootcover.kernels import families as codes

_CODES = {
    "gaussian": {"identity": codes.GAUSSIAN},
    "binomial": {"logit": codes.LOGIT, "probit": codes.PROBIT, "cloglog": codes.CLOGLOG},
    "poisson": {"log": codes.POISSON},
    "negative_binomial": {"log": codes.NEGATIVE_BINOMIAL},
    "gamma": {"log": codes.GAMMA},
}
_LARGEST_ETA = 300.0  # squares and sums of exp(eta) stay finite
# Beyond these a probability is all but zero or one, and its link can no longer be recovered from it.
_RESOLVED_ETA = {"logit": (-30.0, 30.0), "probit": (-20.0, 7.0), "cloglog": (-30.0, 3.3)}
_LARGEST_POISSON_MEAN = 1e15  # beyond it the noise is under one part in ten million, and numpy refuses


def _exp(eta: Floats) -> Floats:
    held = np.clip(np.atleast_1d(eta), -_LARGEST_ETA, _LARGEST_ETA, dtype=float)
    return np.exp(held, out=held).reshape(np.shape(eta))


def _inverse_logit(eta: Floats) -> Floats:
    values = np.negative(np.atleast_1d(eta), dtype=float)
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return np.divide(1, values, out=values).reshape(np.shape(eta))


def _probability(mean: Floats) -> Floats:
    return np.clip(mean, 1e-300, 1 - 1e-16)


def _logit(mean: Floats) -> Floats:
    mean = _probability(mean)
    return np.log(mean / (1 - mean))


@dataclass(frozen=True)
class _Link:
    function: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]  # of the inverse, from eta and the mean


_LINKS = {
    "identity": _Link(lambda mean: mean, lambda eta: eta, lambda eta, mean: np.ones_like(eta)),
    "log": _Link(np.log, _exp, lambda eta, mean: mean),
    "logit": _Link(_logit, _inverse_logit, lambda eta, mean: mean * (1 - mean)),
    "probit": _Link(
        lambda mean: ndtri(_probability(mean)),
        ndtr,
        lambda eta, mean: _exp(-0.5 * eta**2) / np.sqrt(2 * np.pi),
    ),
    "cloglog": _Link(
        lambda mean: np.log(-np.log1p(-_probability(mean))),
        lambda eta: -np.expm1(-_exp(eta)),
        lambda eta, mean: _exp(eta - _exp(eta)),
    ),
}


@dataclass(frozen=True)
class Family:
    """`scale` below is the residual sd (Gaussian) or the shape (negative binomial, gamma)."""

    name: str
    link: str

    @property
    def code(self) -> int:
        return _CODES[self.name][self.link]

    @property
    def has_shape(self) -> bool:
        return self.name in ("negative_binomial", "gamma")

    @property
    def is_discrete(self) -> bool:
        return self.name not in ("gaussian", "gamma")

    def link_function(self, mean: Floats) -> Floats:
        return _LINKS[self.link].function(mean)

    def inverse_link(self, eta: Floats) -> Floats:
        return _LINKS[self.link].inverse(eta)

    def resolved(self, eta: Floats) -> Floats:
        """eta, held where the link and its inverse still undo each other."""
        if self.link not in _RESOLVED_ETA:
            return eta
        low, high = _RESOLVED_ETA[self.link]
        return eta if low <= eta.min() and eta.max() <= high else np.clip(eta, low, high)

    def mean_slope(self, eta: Floats, mean: Floats) -> Floats:
        return _LINKS[self.link].slope(eta, mean)

    def variance(self, mean: Floats, trials: Any, scale: Any) -> Floats:
        """Of one row's outcome, given its mean per trial."""
        if self.name == "gaussian":
            return np.zeros_like(mean) + scale**2
        if self.name == "binomial":
            return trials * mean * (1 - mean)
        return mean * (self.is_discrete + (mean / scale if self.has_shape else 0))

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any, scale: Any) -> Floats:
        if self.name == "gaussian":
            return mean + scale * rng.standard_normal(mean.shape)
        if self.name == "binomial":
            if np.all(trials == 1):
                return (rng.random(mean.shape) < mean).astype(float)
            return rng.binomial(np.asarray(trials, np.int64), mean).astype(float)
        if self.has_shape:
            mean = mean / scale * rng.standard_gamma(scale, mean.shape)
        if self.name == "gamma":
            return np.maximum(mean, 1e-300)  # a small shape underflows to zero, which has no density
        if mean.max(initial=0) <= _LARGEST_POISSON_MEAN:
            return rng.poisson(mean).astype(float)
        ordinary = mean <= _LARGEST_POISSON_MEAN
        return np.where(ordinary, rng.poisson(np.where(ordinary, mean, 0)), np.rint(mean))

    def integrated_mean(self, eta: Floats, variance: Any) -> Floats:
        """E inverse_link(eta + sqrt(variance) Z) for standard normal Z."""
        if self.link == "identity":
            return eta + 0 * variance
        if self.link == "log":
            return _exp(eta + variance / 2)
        if self.link == "probit":
            return ndtr(eta / np.sqrt(1 + variance))
        # The trapezoid rule converges geometrically here, once its step resolves the link's bend.
        sd = np.sqrt(variance)
        bend = 0.9 if self.link == "logit" else 0.45
        step = np.clip(bend / np.max(sd, initial=1e-9), 0.02, 0.8)
        nodes = np.arange(-np.ceil(6.5 / step), np.ceil(6.5 / step) + 1) * step
        weights = np.exp(-(nodes**2) / 2)
        terms = (
            weight * self.inverse_link(eta + sd * node) for node, weight in zip(nodes, weights, strict=True)
        )
        return sum(terms) / weights.sum()


def get_family(name: str, link: str | None = None) -> Family:
    require_choice("family", name, _CODES)
    links = _CODES[name]
    if link is not None and link not in list(links):
        raise BootcoverError(
            f"The link {link!r} is not supported for the {name} family.{did_you_mean(link, links)}"
        )
    return Family(name, link or next(iter(links)))
