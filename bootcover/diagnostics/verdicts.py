"""What a count of covered totals can and cannot show, in words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtri

_TAIL = 0.025  # each side of a two-sided test at 5%
_POWER = 0.8


def verdict(covered: int, count: int, level: float, without_ties: float | None) -> str:
    """An exact binomial test of the count `without_ties`, since whole-number limits overcover.

    Where that is unknown (None), only a shortfall can be judged.
    """
    fair = covered if without_ties is None else without_ties
    nominal, seen = f"{100 * level:g}%", f"{covered:,} of {count:,} covered"
    if round(fair) != covered:
        seen = f"{fair:,.1f} of {count:,} covered with ties randomised ({covered:,} without)"
    as_few = _as_few(fair, count, level)
    if as_few < _TAIL:
        return f"{seen} is too few for {nominal}: so few would happen {_how_often(as_few)}."
    aside = f" (so few happen {_how_often(as_few)})" if as_few < 0.2 else ""
    if _as_few(count - fair, count, 1 - level) < _TAIL:
        if without_ties is not None:
            return f"{seen} is more than {nominal} needs: the intervals are wider than they have to be."
        aside = " (whole-number limits cover more than their level)"
    return f"{seen} is no evidence against {nominal}{aside}. {_reach(count, level)}"


def _as_few(hits: float, count: int, chance: float) -> float:
    return float(bdtr(math.ceil(hits - 1e-9), count, chance))


def _how_often(probability: float) -> str:
    return "less than 0.1% of the time" if probability < 0.001 else f"{probability:.1%} of the time"


def _reach(count: int, level: float) -> str:
    """The true coverage that the test would expose four times in five."""
    damning = int(np.sum(bdtr(np.arange(count + 1), count, level) < _TAIL)) - 1
    if damning < 0:
        return "So few intervals can show nothing."
    exposed, digits = bdtri(damning, count, _POWER), int(count > 100)
    return f"It would reliably expose only a coverage below {exposed:.{digits}%}."


def verdicts(table: pd.DataFrame, discrete: Mapping[str, bool]) -> list[str]:
    """A sentence for each row of a coverage table. `discrete` says which models' totals are counts."""
    sentences, misleading = [], False
    for row in table.to_dict("records"):
        count, level, fair = int(row["n_intervals"]), row["level"], row["coverage_randomised"]
        covered = round(row["coverage"] * count)
        if np.isnan(fair):  # with no draws, an excess among counts cannot be told from ties
            is_discrete = discrete[row["model"]] if "model" in row else any(discrete.values())
            fair = None if is_discrete else row["coverage"]
        words = verdict(covered, count, level, None if fair is None else fair * count)
        sentences.append(f"{_subject(row, 'model' in row)}, {row['target']}: {words}")
        misleading |= row["coverage_high"] < level and "too few" not in words
    if misleading:
        sentences.append(
            "Where Wilson's limits just exclude the level, trust these sentences: they are exact."
        )
    return sentences


def shortfalls(largest: pd.DataFrame, named: bool) -> list[str]:
    """Where the intervals of the largest totals fail, which matter most and which an average hides."""
    sentences = []
    for _, part in largest.groupby(["model", "method", "level"], sort=False):
        row, fair = part.iloc[0].to_dict(), part["covered_randomised"].fillna(part["covered"] * 1.0).sum()
        if _as_few(fair, len(part), row["level"]) < _TAIL:
            words = verdict(int(part["covered"].sum()), len(part), row["level"], fair)
            sentences.append(f"{_subject(row, named)}, the quarter with the largest estimates: {words}")
    return sentences


def _subject(row: Mapping[Any, Any], named: bool) -> str:
    return f"{row['model']}, {row['method']}" if named else row["method"]
