"""Quadratics in both predictors, as five numbers.

On a grid, they are the coefficients of x, x^2, y, x y and y^2. Off it, they are in the same order: eta's
slope and curvature, zeta's slope, the cross curvature, and zeta's own. grid.py says what a frame is.
"""

from bootcover.kernels.language.compiler import inlined
from bootcover.kernels.language.lanes import Lanes, Mask, splat, where
from bootcover.kernels.language.structs import LaneVector

Quadratic = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]
Frame = tuple[Lanes, Lanes, Lanes]
Move = tuple[Lanes, Lanes]  # of eta and zeta


@inlined
def nothing() -> Quadratic:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero


@inlined
def read(values: LaneVector, first: int) -> Quadratic:
    return values[first], values[first + 1], values[first + 2], values[first + 3], values[first + 4]


@inlined
def plus(one: Quadratic, scale: Lanes, other: Quadratic) -> Quadratic:
    (a, b, c, d, e), (x, xx, y, xy, yy) = one, other
    return a + scale * x, b + scale * xx, c + scale * y, d + scale * xy, e + scale * yy


@inlined
def either(mask: Mask, yes: Quadratic, no: Quadratic) -> Quadratic:
    x, xx, y = where(mask, yes[0], no[0]), where(mask, yes[1], no[1]), where(mask, yes[2], no[2])
    return x, xx, y, where(mask, yes[3], no[3]), where(mask, yes[4], no[4])


@inlined
def moved(terms: Quadratic, move: Move) -> Quadratic:
    """The same quadratic, with its slopes taken this far on."""
    slope, curvature, zero_slope, cross, zero_curvature = terms
    slope -= curvature * move[0] + cross * move[1]
    zero_slope -= cross * move[0] + zero_curvature * move[1]
    return slope, curvature, zero_slope, cross, zero_curvature


@inlined
def on_grid(terms: Quadratic, frame: Frame) -> Quadratic:
    (slope, curvature, zero_slope, cross, zero_curvature), (sd, shear, rest) = terms, frame
    sheared = cross * sd + zero_curvature * shear
    x, xx = slope * sd + zero_slope * shear, -0.5 * (sd * (curvature * sd + cross * shear) + shear * sheared)
    return x, xx, zero_slope * rest, -sheared * rest, -0.5 * zero_curvature * rest * rest


@inlined
def off_grid(coefficients: Quadratic, frame: Frame) -> Quadratic:
    (x, xx, y, xy, yy), per_sd, shear, per_rest = coefficients, 1.0 / frame[0], frame[1], 1.0 / frame[2]
    zero_slope, sheared, zero_curvature = y * per_rest, -xy * per_rest, -2.0 * yy * per_rest * per_rest
    cross = (sheared - zero_curvature * shear) * per_sd
    curvature = ((-2.0 * xx - shear * sheared) * per_sd - cross * shear) * per_sd
    return (x - zero_slope * shear) * per_sd, curvature, zero_slope, cross, zero_curvature
