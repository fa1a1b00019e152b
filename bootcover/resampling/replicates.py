"""The result of refitting many responses, and confidence intervals from it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, require_choice
from bootcover.model.fitted import Model
from bootcover.model.parameters import limits_of, parameter_table
from bootcover.model.problem import Fits
from bootcover.model.standard_errors import standard_errors
from bootcover.resampling.blocks import Tally, statuses
from bootcover.resampling.quantiles import central_interval, require_replicates

INTERVAL_METHODS = ("percentile", "basic", "studentised")
_TIED = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Replicates:
    """A row per replicate. A failed one keeps its row, with NaN values and the cause as its status."""

    model: Model
    seed: int | None
    _fits: Fits
    _find_errors: Callable[[], Floats]  # only studentised intervals need them, so they are not kept
    statistic: pd.DataFrame | None = None
    _observed_statistic: pd.Series | None = None

    def __len__(self) -> int:
        return len(self._fits.failure)

    @cached_property
    def params(self) -> pd.DataFrame:
        names, values = parameter_table(self.model.design, self.model.problem.coordinates, self._fits.state)
        values[self._fits.failure > 0] = np.nan
        return pd.DataFrame(values, columns=names)

    @cached_property
    def loglik(self) -> pd.Series:
        return pd.Series(np.where(self._fits.failure > 0, np.nan, self._fits.loglik), name="loglik")

    @cached_property
    def status(self) -> pd.Series:
        """Each refit's outcome: "ok", "singular", why its likelihood has no maximum, or why it failed."""
        return pd.Series(statuses(self.model, self._fits), name="status")

    @cached_property
    def _errors(self) -> Floats:
        return self._find_errors()

    def confint(self, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """An interval for each parameter, and (but for "studentised") for each value of the statistic.

        `replicates` counts those in which the value exists: a correlation does not, beside a zero sd.
        """
        method = "studentised" if method == "studentized" else method
        require_choice("interval method", method, INTERVAL_METHODS)
        tally = Tally.of(self.model, self._fits)
        tally.require_few_failures()
        for note in tally.notes:
            warnings.warn(note, stacklevel=2)
        require_replicates(int((self._fits.failure == 0).sum()), level)
        estimate, draws = self.model.params, self.params
        if self.statistic is not None and method != "studentised":
            estimate = pd.concat([estimate, self._observed_statistic])
            draws = pd.concat([draws, self.statistic], axis=1)
        centre, values = estimate.to_numpy(float), draws.to_numpy(float)
        percentile = _intervals(values, level)
        cut_off = self._near_a_boundary(centre, values, percentile)
        if method == "basic":
            values = 2 * centre - values
        elif method == "studentised":
            own_errors = standard_errors(self.model, self.model.state, self.model.y)
            with np.errstate(divide="ignore", invalid="ignore"):
                values = centre - own_errors * (values - centre) / self._errors
        ends = _intervals(values, level)
        # A boundary cuts off the tail that these methods reflect into the opposite limit.
        ends[cut_off, 0] = np.fmin(ends, percentile)[cut_off, 0]
        ends[cut_off, 1] = np.fmax(ends, percentile)[cut_off, 1]
        for row, name in enumerate(self.params.columns[len(self.model.coef) :], len(self.model.coef)):
            ends[row] = np.clip(ends[row], *limits_of(name, self.model.family))
        table = {
            "estimate": centre,
            "lower": ends[:, 0],
            "upper": ends[:, 1],
            "replicates": (~np.isnan(values)).sum(axis=0),
        }
        return pd.DataFrame(table, pd.Index(estimate.index, name="parameter"))

    def _near_a_boundary(self, centre: Floats, values: Floats, percentile: Floats) -> Any:
        """Columns whose values pile up at an extreme as far in as a limit, and their terms' other columns."""
        every = np.vstack([centre, values])
        piled = np.zeros(len(centre), bool)
        for extreme, limit in zip((np.fmin.reduce(every), np.fmax.reduce(every)), percentile.T, strict=True):
            tied = np.isclose(every, extreme, rtol=_TIED, atol=0)
            reached = tied[0] | np.isclose(limit, extreme, rtol=_TIED, atol=0)
            piled |= reached & (tied.sum(axis=0) > 1)
        for term in self.model.design.terms:
            own = np.flatnonzero(self.params.columns.str.endswith(f" | {term.group})"))
            piled[own] = piled[own].any()
        return piled

    def _overview(self) -> tuple[str, pd.DataFrame]:
        counts = ", ".join(f"{count} {status}" for status, count in self.status.value_counts().items())
        heading = f"{len(self)} refits ({counts})" + ("" if self.seed is None else f", seed {self.seed}")
        return heading, pd.DataFrame(
            {"estimate": self.model.params, "mean": self.params.mean(), "sd": self.params.std()}
        )

    def __repr__(self) -> str:
        heading, table = self._overview()
        return f"{heading}\n{table.to_string()}"

    def _repr_html_(self) -> str:
        heading, table = self._overview()
        return f"<p>{heading}</p>{table.to_html()}"


def _intervals(values: Floats, level: float) -> Floats:
    return np.array([_interval_or_nan(column[~np.isnan(column)], level) for column in values.T])


def _interval_or_nan(values: Floats, level: float) -> list[float]:
    try:
        return [end[0] for end in central_interval(values[:, None], level)]
    except BootcoverError:  # defined in too few replicates
        return [np.nan, np.nan]
