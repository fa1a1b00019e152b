"""What one interval scores against draws of its truth. A single draw is an observed total."""

import math

import numpy as np

from bootcover.arrays import Floats

# What is added up over intervals. Each measure is the ratio of two of these sums.
SUMS = (
    "intervals",
    "size",
    "covered",
    "covered_size",
    "below",
    "above",
    "covered_randomised",
    "below_randomised",
    "above_randomised",
    "width",
    "score",
)
MEASURES = {
    "coverage": ("covered", "intervals"),
    "coverage_weighted": ("covered_size", "size"),
    "below": ("below", "intervals"),
    "above": ("above", "intervals"),
    "coverage_randomised": ("covered_randomised", "intervals"),
    "below_randomised": ("below_randomised", "intervals"),
    "above_randomised": ("above_randomised", "intervals"),
    "mean_width": ("width", "intervals"),
    "interval_score": ("score", "intervals"),
}
WIDTH = SUMS.index("width")


def mark_intervals(
    lower: Floats,
    upper: Floats,
    truth: Floats,
    *,
    size: Floats,
    level: float | Floats,
    randomised: tuple[Floats, Floats] | None = None,
) -> Floats:
    """(intervals, SUMS), averaged over `truth` (draws, intervals). Endpoints count as covered.

    The score is the interval score: the width, plus 2 / alpha times the distance of a miss.
    """
    n_draws = len(truth)
    below, above = (truth < lower).sum(axis=0) / n_draws, (truth > upper).sum(axis=0) / n_draws
    distance = np.abs(truth - np.minimum(np.maximum(truth, lower), upper)).sum(axis=0) / n_draws
    covered, width = 1 - below - above, upper - lower
    rank_below, rank_above = randomised or np.full((2, len(lower)), np.nan)
    marks = (np.ones(len(lower)), size, covered, covered * size, below, above)
    ranks = (1 - rank_below - rank_above, rank_below, rank_above)
    return np.array([*marks, *ranks, width, width + 2 / (1 - level) * distance]).T


def randomised_misses(draws: Floats, truth: Floats, level: float) -> tuple[Floats, Floats]:
    """The chance of a miss below and above, per unit, with ties broken at random.

    Among the B `draws` (B, units) a truth has the rank `below + U (ties + 1)`, and is covered when
    rank / (B + 1) lies in [alpha / 2, 1 - alpha / 2]. U and `truth` (draws, units) are averaged over.
    """
    ordered = np.array(draws.T, order="C")
    ordered.sort(axis=1)
    tail = round((1 - level) / 2 * (len(draws) + 1), 9)
    below = _rank_cdf(ordered, truth, tail)
    return below, 1 - _rank_cdf(ordered, truth, len(draws) + 1 - tail)


def _rank_cdf(ordered: Floats, truth: Floats, rank: float) -> Floats:
    """P(randomised rank < `rank`). It is linear between whole ranks, so two order statistics settle it."""
    whole = math.floor(rank)
    share = rank - whole
    if share:
        return (1 - share) * _rank_cdf(ordered, truth, whole) + share * _rank_cdf(ordered, truth, whole + 1)
    if not 0 < whole <= ordered.shape[1]:
        return np.full(len(ordered), float(whole > 0))
    cut = ordered[:, whole - 1, None]
    smaller, ties = (ordered < cut).sum(axis=1), (ordered == cut).sum(axis=1)
    tied_and_under = (truth == cut.T).sum(axis=0) * (whole - smaller) / (ties + 1)
    return ((truth < cut.T).sum(axis=0) + tied_and_under) / len(truth)
