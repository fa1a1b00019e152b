"""The number of clusters that reaches a stated power or interval width, read from a study's grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.studies.results.factors import StudyFactor, find_factor
from bootcover.studies.results.monte_carlo import mean_limits, rate_limits

_MOST_CANDIDATES = 20_000
_NOT_FINITE = 1e6  # stands for an infinite value on the straightened scale, so that it can be interpolated


@dataclass(frozen=True)
class _Curve:
    """A measure against the sample size, on scales where it rises, and nearly in a straight line."""

    sizes: Floats
    straightened: Callable[[Floats], Floats]  # of a size
    value: Floats
    low: Floats
    high: Floats
    goal: float


def clusters_for_power(
    tests: pd.DataFrame, factors: list[StudyFactor], power: float, over: str | None
) -> pd.DataFrame:
    """A z test's probit of power is linear in the root of the sample size, and other tests' nearly so."""
    if not isinstance(power, Real) or not 0 < power < 1:
        raise BootcoverError(f"power lies between 0 and 1, such as 0.8, not {power!r}.")
    tests = tests[~tests["null_is_true"].astype("boolean").fillna(False)]
    if tests.empty:
        raise BootcoverError(
            "The study has no test of a false null model, so it gives no power. Add `tests`."
        )

    def curve(rows: pd.DataFrame, sizes: Floats) -> _Curve:
        half_a_data_set = 0.5 / (rows["n_datasets"].to_numpy() + 1)
        rate = np.clip(rows["rejected"].to_numpy(), half_a_data_set, 1 - half_a_data_set)
        low, high = rate_limits(rows, "rejected")
        return _Curve(sizes, np.sqrt, ndtri(rate), ndtri(low), ndtri(high), ndtri(power))

    table = _table(tests, "rejected", ["test", "alpha", "method"], factors, over, curve)
    table.attrs["goal"] = f"a power of {100 * power:g}%"
    return table


def clusters_for_width(
    table: pd.DataFrame, factors: list[StudyFactor], width: float, over: str | None
) -> pd.DataFrame:
    """A width falls as a power of the sample size, so the logarithms of both lie near a line."""
    if not isinstance(width, Real) or not 0 < width < math.inf:
        raise BootcoverError(f"width must be a positive number, not {width!r}.")
    if table.empty:
        raise BootcoverError("The study has no intervals, so it gives no width. Add `targets` to it.")

    def curve(rows: pd.DataFrame, sizes: Floats) -> _Curve:
        narrowest, widest = mean_limits(rows, "mean_width")
        widths = [rows["mean_width"], np.nan_to_num(widest, nan=np.inf), np.fmax(narrowest, 0)]
        with np.errstate(divide="ignore"):
            value, low, high = -np.log(widths)
        return _Curve(sizes, np.log, value, low, high, -math.log(width))

    table = _table(table, "mean_width", ["target", "level", "method"], factors, over, curve)
    table.attrs["goal"] = f"a mean width of {width:g}"
    return table


def _table(
    rows: pd.DataFrame,
    measure: str,
    keys: Sequence[str],
    factors: list[StudyFactor],
    over: str | None,
    curve: Callable[[pd.DataFrame, Floats], _Curve],
) -> pd.DataFrame:
    """A row for each of `keys` and each combination of the other factors."""
    size = _size_factor(factors, over)
    others = {factor.key: factor.of(rows) for factor in factors if factor is not size}
    labels = pd.DataFrame(others | {key: rows[key] for key in keys})
    rows = rows.assign(sample_size=size.of(rows).astype(float)).dropna(subset=measure)
    answers = []
    for names, part in rows.groupby([labels[name] for name in labels], sort=False):
        part = part.sort_values("sample_size")
        sizes = part["sample_size"].to_numpy()
        answer = _crossing(curve(part, sizes))
        if "coverage" in part:  # a narrow interval is of no use unless it covers
            answer["coverage"] = np.interp(answer["clusters"], sizes, part["coverage"], right=np.nan)
        answers.append(dict(zip(labels, names, strict=True)) | answer)
    if not answers:
        raise BootcoverError("No data set of the study has given a result yet.")
    table = pd.DataFrame(answers).infer_objects()
    table.attrs["over"] = size.key
    return table


def _size_factor(factors: list[StudyFactor], over: str | None) -> StudyFactor:
    if over is None:
        counts = [factor for factor in factors if factor.counts_clusters]
        if len(counts) != 1:
            raise BootcoverError(
                f"The study's grid varies {len(counts) or 'no'} counts of clusters. Vary one, as in "
                "design.clusters.site = [10, 20, 40], or name the factor with `over`."
            )
        return counts[0]
    factor = find_factor(factors, over)
    if not all(type(value) is int and value > 0 for value in factor.by_scenario.values()):
        raise BootcoverError(f"{factor.key} is no sample size: its values must be whole numbers above zero.")
    return factor


def _crossing(curve: _Curve) -> dict[str, Any]:
    """The smallest whole size at which the interpolated curve reaches the goal, with 95% limits.

    The limits enclose the sizes at which the curve cannot be told from the goal. Scenarios of different
    sizes have independent data sets, so between two of them the errors add in quadrature.
    """
    smallest, largest = curve.sizes[[0, -1]]
    candidates = np.unique(
        np.linspace(smallest, largest, int(min(largest - smallest + 1, _MOST_CANDIDATES))).round()
    )
    knots, points = curve.straightened(curve.sizes), curve.straightened(candidates)
    weights = np.array([np.interp(points, knots, unit) for unit in np.eye(len(knots))]).T
    value, low, high = np.clip([curve.value, curve.low, curve.high], -_NOT_FINITE, _NOT_FINITE)

    middle = weights @ value
    possibly = middle + np.linalg.norm(weights * (high - value), axis=1) >= curve.goal
    surely = middle - np.linalg.norm(weights * (value - low), axis=1) >= curve.goal
    from_here_on = np.logical_and.accumulate(surely[::-1])[::-1]
    reached = (weights @ isotonic_regression(value).x >= curve.goal) & possibly | from_here_on

    def first(holds: np.ndarray, otherwise: float) -> float:
        return float(candidates[holds.argmax()]) if holds.any() else otherwise

    estimate, most = first(reached, math.nan), first(from_here_on, math.nan)
    fewest = math.nan if possibly[0] else first(possibly, largest + 1)
    answer = _in_words(estimate, fewest, most, smallest, largest)
    return {"clusters": estimate, "clusters_low": fewest, "clusters_high": most, "answer": answer}


def _in_words(estimate: float, low: float, high: float, smallest: float, largest: float) -> str:
    if low > largest:
        return f"more than {largest:,.0f}, the most tried"
    if high == smallest:
        return f"at most {smallest:,.0f}, the fewest tried"
    start = f"{smallest:,.0f} or fewer" if math.isnan(low) else f"{low:,.0f}"
    end = f"more than {largest:,.0f}" if math.isnan(high) else f"{high:,.0f}"
    if math.isnan(estimate):
        return f"not reached by {largest:,.0f}, the most tried (95% limits {start} to {end})"
    return f"{estimate:,.0f}{' or fewer' * bool(estimate == smallest)} (95% limits {start} to {end})"
