"""The most extreme value that a quantity takes where the log-likelihood is within a cut-off of its peak."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from bootcover.arrays import Floats
from bootcover.inference.quantities import Quantity
from bootcover.inference.surface import Surface

_STEP = 1e-6
_TOLERANCE = 1e-7  # in standard errors of the quantity, and in log-likelihood
_OUTSIDE, _INSIDE = 1e-5, 1e-2  # of the log-likelihood, from the cut-off
_ENDLESS = 100.0  # standard errors
_MISALIGNED = 1e-7  # one less the cosine between the two gradients, which are parallel at a limit
_STIFFNESS = 10.0  # in log-likelihood, for falling a whole stride short
_MOST_STRIDES = 150


def _smooth(quantity: Quantity, values: Any) -> Any:
    """A scale on which a boundary is a smooth minimum, at zero."""
    if quantity.is_sd:
        return np.square(values)
    if (extra := quantity.extra) and extra.limit:
        return np.exp(2 * extra.departure * extra.link(values))
    return values


class _EndlessError(Exception):
    """The likelihood never falls to the cut-off on this side."""


class _SolvedError(Exception):
    """Stops the solver."""


class LimitSearch:
    """For one limit: the lower if `side` is -1."""

    def __init__(self, surface: Surface, quantity: Quantity, cut: float, side: int) -> None:
        self._surface, self._quantity, self._cut = surface, quantity, cut
        self._edge = quantity.limits[side > 0]
        falls = quantity.extra is not None and quantity.extra.limit and quantity.extra.departure < 0
        self._sign = -side if falls else side
        self._moves = _STEP * np.eye(surface.size + 1, surface.size, -1)
        self._place, self._scale, self._base = np.full(surface.size, np.nan), 1.0, 0.0
        # Of the places tried that are within the cut-off: the best score, its value, its slack and itself.
        self._best: tuple[float, float, float, Floats] = (np.inf, np.nan, np.nan, surface.peak)

    def _visit(self, place: Floats) -> tuple[float, Floats, float, Floats]:
        """The score to minimise and the slack to keep positive, each with its gradient."""
        if not np.array_equal(place, self._place):
            drop, gradient = self._surface.drop(place)
            values = self._quantity.values(self._surface.states(place + self._moves))
            scores = -self._sign * (_smooth(self._quantity, values) - self._base) / self._scale
            slack = self._cut - drop
            if not np.isfinite(scores).all():
                scores, slack = np.zeros_like(scores), min(slack, -1e10)
            self._place = place.copy()
            self._last = scores[0], (scores[1:] - scores[0]) / _STEP, slack, -gradient
            if slack > -_OUTSIDE and scores[0] < self._best[0]:
                self._best = scores[0], values[0], slack, self._place
                if min(np.abs(place).max(), -scores[0]) > _ENDLESS:
                    raise _EndlessError
        return self._last

    def _first_guess(self) -> Floats | None:
        """The Wald limit. Also scales the score so that the search's first curvature is about right."""
        values = _smooth(self._quantity, self._quantity.values(self._surface.states(self._moves)))
        slope, radius = (values[1:] - values[0]) / _STEP, np.sqrt(2 * self._cut)
        length = float(np.linalg.norm(slope))
        if not length > 0:
            return None
        self._base, self._scale = values[0], length / radius
        self._visit(self._surface.peak)
        step = self._sign * slope / self._scale
        for _ in range(12):
            if self._visit(self._surface.peak + step)[2] > -2 * self._cut:
                break
            step *= 0.7
        return self._surface.peak + step

    def run(self) -> float:
        """NaN if it cannot be found."""
        try:
            start = self._first_guess()
            if start is None or not (self._leap(start) or self._walk()):
                return np.nan
        except _EndlessError:
            return self._edge
        _, value, slack, _ = self._best
        # A parameter's only extreme short of the cut-off is the end of its range.
        return self._edge if slack > _INSIDE and not self._quantity.is_statistic else value

    def _is_at_edge(self) -> bool:
        gap = _smooth(self._quantity, self._best[1]) - _smooth(self._quantity, np.float64(self._edge))
        return bool(abs(gap) < _OUTSIDE * self._scale)

    def _leap(self, start: Floats) -> bool:
        """Solve the constrained problem outright: quick, and enough unless the surface is far from round."""

        def score(at: Floats) -> float:
            # The solver's own rule asks for more digits than an approximate likelihood has.
            value, slope, slack, slack_slope = self._visit(at)
            alignment = slope @ slack_slope / (np.linalg.norm(slope) * np.linalg.norm(slack_slope))
            if (
                abs(slack) < _OUTSIDE
                and alignment > 1 - _MISALIGNED
                and value < self._best[0] + 100 * _OUTSIDE
            ):
                raise _SolvedError
            return value

        within = {"type": "ineq", "fun": lambda at: self._visit(at)[2], "jac": lambda at: self._visit(at)[3]}
        try:
            found = minimize(
                score,
                start,
                jac=lambda at: self._visit(at)[1],
                method="SLSQP",
                constraints=within,
                options={"ftol": _TOLERANCE, "maxiter": 40 + len(start)},
            )
        except _SolvedError:
            return True
        value, _, slack, _ = self._visit(found.x)
        is_solved = found.success and abs(slack) < _OUTSIDE and value < self._best[0] + 100 * _OUTSIDE
        return bool(is_solved) or self._is_at_edge()

    def _walk(self) -> bool:
        """Follow the profile outwards, pulled by a spring. Wherever the spring comes to rest is on it."""
        place, stride, growth = self._best[3], 1.0, 2.0
        for _ in range(_MOST_STRIDES):
            score = self._visit(place)[0]
            if stride < 1e-6 * max(1, abs(score)) or self._is_at_edge():
                return bool(np.isfinite(self._best[0]))

            def tension(
                at: Floats, goal: float = score - stride, stride: float = stride
            ) -> tuple[float, Floats]:
                own, own_slope, slack, slack_slope = self._visit(at)
                short = (own - goal) / stride
                return (
                    _STIFFNESS * short**2 - slack,
                    2 * _STIFFNESS * short / stride * own_slope - slack_slope,
                )

            # Every slope is zero on a boundary, so start a little towards the origin, which is off them all.
            start = place * (1 - 0.02 * min(stride, 1))
            options = {"ftol": 1e-9, "maxiter": 60 + len(start)}
            rest = minimize(tension, start, jac=True, method="L-BFGS-B", options=options).x
            reached, _, slack, _ = self._visit(rest)
            if slack < 0:
                stride, growth = stride / 3, 1.0
            else:
                stride *= growth if score - reached > stride / 2 else 0.25
                place = rest if reached < score else place
        return False
