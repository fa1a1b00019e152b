"""One method on one data set, by `validate`; and split conformal prediction, as the yardstick."""

import math
import time
from typing import Any

import numpy as np
import pandas as pd

import bootcover as bc
from bootcover.coverage import randomised_misses
from bootcover.diagnostics.tabulating import with_scores
from field_trial.cases import Case

CONFORMAL = "split conformal"
LEVELS = [0.8, 0.95]
_HELD, _FEWEST_FITTED, _CALIBRATING = 4, 3, 3  # periods
AHEAD = 3
_COUNTS = ("binomial", "poisson", "negative_binomial")
_SPREAD_POWER = {"gaussian": 0, "tweedie": 0.75, "gamma": 1} | dict.fromkeys(_COUNTS, 0.5)  # of the mean

Figures = dict[str, Any]


def measure(case: Case, method: str, n_boot: int, seed: int) -> Figures:
    """Coverage is at 95% with ties randomised, unless its name says otherwise."""
    started = time.process_time()
    named = None if case.time == "year" else case.time  # a year is left for `fit` to find
    table = case.load()
    model = bc.fit(case.formula, table, family=case.family, time=named)
    options = {"by": case.cluster, "level": LEVELS, "seed": seed, "n_jobs": 1}
    figures: Figures = {"unscored": 0}

    def validated(**holdout: Any) -> Any:
        result = bc.validate(model, method=method, n_boot=n_boot, **holdout, **options)
        figures["unscored"] += len(result.failures)
        return result

    if case.time:
        n_periods = model.design.rows.table[case.time].nunique()
        last = min(_HELD, n_periods - _FEWEST_FITTED)
        reach = min(last + _CALIBRATING, n_periods - 2)
        plain = bc.validate(model, holdout="periods", last=reach, method="plugin", n_boot=39, **options)
        yardstick = _conformal(case, plain.intervals.query("level == 0.95"), last)
        result = None if method == CONFORMAL else validated(holdout="periods", last=last)
        figures |= _forecasts(case, yardstick if result is None else result.intervals, yardstick)
        if result is not None and result.grand:
            figures |= {f"grand {name}": value for name, value in _covered(result.grand.intervals).items()}
        if method != CONFORMAL:
            figures |= _further_ahead(case, table[np.asarray(model.design.kept)], method, n_boot, seed)
    elif method != CONFORMAL:
        figures |= _covered(validated(holdout="rows", folds=3).intervals)
    if method != CONFORMAL:
        figures["new"] = _covered(validated(holdout="clusters", folds=4).intervals)["at 95"]
    return figures | {"seconds": time.process_time() - started}


def _further_ahead(case: Case, table: pd.DataFrame, method: str, n_boot: int, seed: int) -> Figures:
    """The same periods, each from a history that ends `AHEAD` periods before it."""
    period, misses = table[case.time].rank(method="dense").astype(int), []
    for held in range(max(period.max() - _HELD + 1, _FEWEST_FITTED + AHEAD), period.max() + 1):
        history, new = table[period <= held - AHEAD], table[period == held]
        try:
            model = bc.fit(case.formula, history, family=case.family, time=case.time)
            found = bc.predict(model, new, by=case.cluster, method=method, n_boot=n_boot, seed=seed, n_jobs=1)
        except bc.BootcoverError:  # as when a covariate has not yet varied
            return {}
        draws, observed = found.forecast.draws, found.observed[None]
        misses.append([np.ravel(sum(randomised_misses(draws, observed, level))) for level in LEVELS])
    if not misses:
        return {}
    rates = 1 - np.hstack(misses).mean(axis=1)
    return {f"ahead at {100 * level:g}": 100 * rate for level, rate in zip(LEVELS, rates, strict=True)}


def _covered(intervals: pd.DataFrame) -> Figures:
    covered = intervals["covered_randomised"].fillna(intervals["covered"] * 1.0).groupby(intervals["level"])
    rates = {f"at {100 * level:g}": 100 * rate for level, rate in covered.mean().items()}
    return {"totals": len(intervals) // len(LEVELS), **rates}


def _forecasts(case: Case, intervals: pd.DataFrame, yardstick: pd.DataFrame) -> Figures:
    keys = [case.cluster, case.time, "level"]
    both = intervals.merge(yardstick[[*keys, "estimate", "score"]], on=keys, suffixes=("", " plain"))
    largest = both[both["estimate plain"] >= both["estimate plain"].quantile(0.75)]
    weight = (1 - both["level"]) / 2  # which makes the sum a weighted interval score
    ratio = (weight @ both["score"]) / (weight @ both["score plain"])
    return _covered(intervals) | {"largest": _covered(largest)["at 95"], "score": ratio}


def _conformal(case: Case, plain: pd.DataFrame, last: int) -> pd.DataFrame:
    """Intervals around the typed model's estimates, from its scaled errors in the periods just before."""
    spread = np.maximum(plain["estimate"].abs(), 1e-9) ** _SPREAD_POWER[case.family]
    plain = plain.assign(spread=spread, error=(plain["observed"] - plain["estimate"]).abs() / spread)
    periods = [part for _, part in plain.groupby(case.time)]
    parts = []
    for place in range(max(len(periods) - last, 1), len(periods)):
        errors = np.sort(pd.concat(periods[max(place - _CALIBRATING, 0) : place])["error"])
        for level in LEVELS:
            rank = min(math.ceil(level * (len(errors) + 1)), len(errors))
            parts.append(periods[place].assign(level=level, reach=errors[rank - 1]))
    table = pd.concat(parts, ignore_index=True)
    ends = pd.DataFrame(
        {
            name: table["estimate"] + sign * table["reach"] * table["spread"]
            for name, sign in (("lower", -1), ("upper", 1))
        }
    )
    ends = ends.round() if case.family in _COUNTS else ends
    ends = ends if case.family == "gaussian" else ends.clip(lower=0)
    return with_scores(table.assign(**ends, below_randomised=np.nan, above_randomised=np.nan))
