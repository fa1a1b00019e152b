"""What a count of covered totals can and cannot show, in words."""

import math

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtri

_TAIL = 0.025  # each side of a two-sided test at 5%
_POWER = 0.8


def verdict(covered: int, count: int, level: float, without_ties: float) -> str:
    """An exact binomial test. Counts overcover by construction, so an excess is judged `without_ties`."""
    nominal, seen = f"{100 * level:g}%", f"{covered:,} of {count:,} covered"
    as_few = bdtr(covered, count, level)
    if as_few < _TAIL:
        return f"{seen} is too few for {nominal}: so few would happen {_how_often(as_few)}."
    aside = f" (so few happen {_how_often(as_few)})" if as_few < 0.2 else ""
    if _is_too_many(covered, count, level):
        if _is_too_many(math.floor(without_ties + 1e-9), count, level):
            return f"{seen} is more than {nominal} needs: the intervals are wider than they have to be."
        aside = " (whole-number limits cover more than their level)"
    return f"{seen} is no evidence against {nominal}{aside}. {_reach(count, level)}"


def _is_too_many(covered: int, count: int, level: float) -> bool:
    return bool(bdtr(count - covered, count, 1 - level) < _TAIL)


def _how_often(probability: float) -> str:
    return "less than 0.1% of the time" if probability < 0.001 else f"{probability:.1%} of the time"


def _reach(count: int, level: float) -> str:
    """The true coverage that the test would expose four times in five."""
    damning = int(np.sum(bdtr(np.arange(count + 1), count, level) < _TAIL)) - 1
    if damning < 0:
        return "So few intervals can show nothing."
    exposed, digits = bdtri(damning, count, _POWER), int(count > 100)
    return f"It would reliably expose only a coverage below {exposed:.{digits}%}."


def verdicts(table: pd.DataFrame, is_discrete: bool) -> list[str]:
    """A sentence for each row of a coverage table."""
    sentences, misleading = [], False
    for row in table.to_dict("records"):
        count, level, fair = int(row["n_intervals"]), row["level"], row["coverage_randomised"]
        covered = round(row["coverage"] * count)
        if np.isnan(fair):  # with no draws, an excess among counts cannot be told from ties
            fair = level if is_discrete else row["coverage"]
        words = verdict(covered, count, level, fair * count)
        sentences.append(f"{row['method']}, {row['target']}: {words}")
        misleading |= row["coverage_high"] < level and bdtr(covered, count, level) >= _TAIL
    if misleading:
        sentences.append(
            "Where Wilson's limits just exclude the level, trust these sentences: they are exact."
        )
    return sentences
