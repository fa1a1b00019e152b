"""Exact binomial tests of coverage, as sentences."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtri

from bootcover.diagnostics.folds import SUM

_TAIL = 0.025  # each side of a two-sided test at 5%
_POWER = 0.8


def verdict(covered: int, count: int, level: float, randomised: float | None) -> str:
    """An exact binomial test of the count with ties randomised, since whole-number limits overcover.

    Where that is unknown (None), only a shortfall can be judged.
    """
    tested = covered if randomised is None else randomised
    nominal, seen = f"{100 * level:g}%", f"{covered:,} of {count:,} covered"
    if round(tested) != covered:
        seen = f"{tested:,.1f} of {count:,} covered with ties randomised ({covered:,} without)"
    probability = _lower_tail(tested, count, level)
    if probability < _TAIL:
        return f"{seen} is too few for {nominal}: so few would happen {_how_often(probability)}."
    aside = f" (so few happen {_how_often(probability)})" if probability < 0.2 else ""
    if _lower_tail(count - tested, count, 1 - level) < _TAIL:
        if randomised is not None:
            return f"{seen} is above {nominal}: the intervals are wider than they need be."
        aside = " (whole-number limits cover more than their level)"
    return f"{seen} is no evidence against {nominal}{aside}. {_detectable(count, level)}"


def _lower_tail(hits: float, count: int, chance: float) -> float:
    return float(bdtr(math.ceil(hits - 1e-9), count, chance))


def _how_often(probability: float) -> str:
    return "less than 0.1% of the time" if probability < 0.001 else f"{probability:.1%} of the time"


def _detectable(count: int, level: float) -> str:
    """The true coverage against which the test has 80% power."""
    most_rejected = int(np.sum(bdtr(np.arange(count + 1), count, level) < _TAIL)) - 1
    if most_rejected < 0:
        return "With so few intervals the test has no power."
    detected, digits = bdtri(most_rejected, count, _POWER), int(count > 100)
    return f"The test has 80% power only against a coverage below {detected:.{digits}%}."


def verdicts(table: pd.DataFrame, discrete: Mapping[str, bool]) -> list[str]:
    """A sentence for each row of a coverage table. `discrete` says which models' totals are counts."""
    sentences, misleading = [], False
    for row in table.to_dict("records"):
        count, level, tested = int(row["n_intervals"]), row["level"], row["coverage_randomised"]
        covered = round(row["coverage"] * count)
        if np.isnan(tested):  # with no draws, an excess among counts cannot be told from ties
            is_discrete = discrete[row["model"]] if "model" in row else any(discrete.values())
            tested = None if is_discrete else row["coverage"]
        words = verdict(covered, count, level, None if tested is None else tested * count)
        sentences.append(f"{_subject(row)}, {row['target']}: {words}")
        misleading |= row["coverage_high"] < level and "too few" not in words
    if misleading:
        sentences.append(
            "Where Wilson's limits just exclude the level, rely on these tests, which are exact."
        )
    return sentences


def shortfalls(largest: pd.DataFrame, keys: list[str]) -> list[str]:
    """Undercoverage among the largest totals, which the overall coverage can hide."""
    sentences = []
    for _, part in largest.groupby([*keys, "method", "level"], sort=False):
        row, tested = (
            part[[*keys, "method", "level"]].iloc[0].to_dict(),
            part["covered_randomised"].fillna(part["covered"] * 1.0).sum(),
        )
        if _lower_tail(tested, len(part), row["level"]) < _TAIL:
            words = verdict(int(part["covered"].sum()), len(part), row["level"], tested)
            sentences.append(f"{_subject(row)}, the quarter with the largest estimates: {words}")
    return sentences


def _subject(row: Mapping[Any, Any]) -> str:
    return (f"{row['model']}, " if "model" in row else "") + row["method"] + horizon_text(row)


def horizon_text(row: Mapping[Any, Any]) -> str:
    if "ahead" not in row:
        return ""
    return " (the sum)" if row["ahead"] == SUM else f" ({row['ahead']} ahead)"
