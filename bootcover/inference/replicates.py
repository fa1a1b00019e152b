"""The result of refitting many responses, and confidence intervals from it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, require_choice
from bootcover.inference.bca import bca_limits
from bootcover.inference.profile import profile_limits
from bootcover.inference.quantities import (
    Quantity,
    StatisticValues,
    limits_table,
    named_quantities,
    values_of,
)
from bootcover.inference.sources import Source
from bootcover.model.fitted import Model
from bootcover.model.parameters import parameter_table
from bootcover.model.problem import Fits
from bootcover.model.standard_errors import standard_errors
from bootcover.resampling.blocks import Tally, statuses
from bootcover.resampling.quantiles import central_interval, require_replicates

INTERVAL_METHODS = ("percentile", "basic", "bca", "studentised")
_TIED = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Replicates:
    """A row per replicate. A failed one keeps its row, with NaN values and the cause as its status."""

    model: Model
    seed: int | None
    scheme: str | None  # None for a user's own responses
    _fits: Fits
    _source: Source
    statistic: pd.DataFrame | None = None
    _statistic: StatisticValues | None = None

    def __len__(self) -> int:
        return len(self._fits.failure)

    @cached_property
    def params(self) -> pd.DataFrame:
        names, values = parameter_table(self.model.design, self.model.problem, self._fits.state)
        values[self._fits.failure > 0] = np.nan
        return pd.DataFrame(values, columns=names)

    @cached_property
    def loglik(self) -> pd.Series:
        return pd.Series(np.where(self._fits.failure > 0, np.nan, self._fits.loglik), name="loglik")

    @cached_property
    def status(self) -> pd.Series:
        """Each refit's outcome: "ok", "singular", why its likelihood has no maximum, or why it failed."""
        return pd.Series(statuses(self.model, self._fits), name="status")

    def values(self, parameters: Sequence[str] | str) -> pd.DataFrame:
        """These parameters in each replicate. Unlike `params`, it can give "icc"."""
        quantities = named_quantities(self.model, parameters)
        return pd.DataFrame(self._draws(quantities), columns=[each.name for each in quantities])

    def _draws(self, quantities: list[Quantity]) -> Floats:
        return np.where(self._fits.failure[:, None] > 0, np.nan, values_of(quantities, self._fits.state))

    def confint(
        self, level: float = 0.95, method: str = "auto", *, parameters: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """An interval for each parameter, or those named ("icc" too), and for each value of the statistic.

        With few clusters no quantile of the replicates covers, so "auto" always holds the adjusted profile's
        interval too: see docs/inference.md.
        `replicates` counts those in which the value exists: a correlation does not, beside a zero sd.
        """
        method = "studentised" if method == "studentized" else method
        require_choice("interval method", method, ("auto", *INTERVAL_METHODS))
        quantities = named_quantities(self.model, parameters)
        tally = Tally.of(self.model, self._fits)
        tally.require_few_failures()
        for note in tally.notes:
            warnings.warn(note, stacklevel=2)
        require_replicates(int((self._fits.failure == 0).sum()), level)
        draws = self._draws(quantities)
        if self._statistic is not None and self.statistic is not None:
            quantities = [*quantities, *self._statistic.quantities]
            draws = np.hstack([draws, self.statistic.to_numpy()])
        if method == "auto":
            limits = self._recommended(quantities, draws, level)
        else:
            limits = self._limits(quantities, draws, level, method)
        return limits_table(quantities, limits).assign(replicates=(~np.isnan(draws)).sum(axis=0))

    def _is_parametric(self, quantity: Quantity) -> bool:
        own = self._statistic
        return own is None or not quantity.is_statistic or own.is_parametric[own.quantities.index(quantity)]

    def _recommended(self, quantities: list[Quantity], draws: Floats, level: float) -> Floats:
        limits = _intervals(draws, level)
        if self.scheme in (None, "condition"):  # these replicates are not of the model's sampling law
            return limits
        if own := [k for k, each in enumerate(quantities) if each.is_coefficient]:
            limits[own] = self._limits([quantities[k] for k in own], draws[:, own], level, "studentised")
        if own := [k for k, each in enumerate(quantities) if self._is_parametric(each)]:
            profiled = profile_limits(self.model, [quantities[k] for k in own], level, adjusted=True)
            # A variance's replicates add nothing, unless their scheme can see departures from the model.
            is_variance = np.array(
                [[not (quantities[k].is_coefficient or quantities[k].is_statistic)] for k in own]
            )
            alone = (self.scheme == "redraw") & is_variance & ~np.isnan(profiled)
            limits[own] = np.where(alone, profiled, _hull(profiled, limits[own]))
        return limits

    def _limits(self, quantities: list[Quantity], draws: Floats, level: float, method: str) -> Floats:
        centre, percentile = np.array([each.estimate for each in quantities]), _intervals(draws, level)
        if method == "percentile":
            return percentile
        if method == "bca":
            influences = np.vstack([self._source.influences(block) for block in self._source.blocks])
            limits = bca_limits(centre, draws, influences, level)
        elif method == "basic":
            limits = _intervals(2 * centre - draws, level)
        else:
            with np.errstate(divide="ignore", invalid="ignore"):
                limits = _intervals(centre - self._error_ratios(quantities) * (draws - centre), level)
        # A boundary cuts off the tail that these methods carry into the opposite limit.
        cut_off = _near_a_boundary(quantities, draws, percentile)
        limits[cut_off] = _hull(limits, percentile)[cut_off]
        ranges = np.array([each.limits for each in quantities]).reshape(-1, 2)
        return np.clip(limits, ranges[:, :1], ranges[:, 1:])

    def _error_ratios(self, quantities: list[Quantity]) -> Floats:
        """The estimate's standard error over each replicate's. What depends on the data has none."""
        model, ratios = self.model, np.full((len(self), len(quantities)), np.nan)
        known = [k for k, each in enumerate(quantities) if self._is_parametric(each)]
        values, points = partial(values_of, [quantities[k] for k in known]), self._fits.state.point
        errors = np.vstack(
            [self._source.errors(block, points[block], values) for block in self._source.blocks]
        )
        ratios[:, known] = standard_errors(model.problem, model.state, model.y, values) / errors
        return ratios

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


def _hull(one: Floats, other: Floats) -> Floats:
    return np.column_stack([np.fmin(one, other)[:, 0], np.fmax(one, other)[:, 1]])


def _near_a_boundary(quantities: list[Quantity], draws: Floats, percentile: Floats) -> Any:
    """Columns whose values pile up at an extreme as far in as a limit, and their terms' other columns."""
    every = np.vstack([[each.estimate for each in quantities], draws])
    piled = np.zeros(len(quantities), bool)
    for extreme, limit in zip((np.fmin.reduce(every), np.fmax.reduce(every)), percentile.T, strict=True):
        tied = np.isclose(every, extreme, rtol=_TIED, atol=0)
        reached = tied[0] | np.isclose(limit, extreme, rtol=_TIED, atol=0)
        piled |= reached & (tied.sum(axis=0) > 1)
    groups = {each.term_group for each, is_piled in zip(quantities, piled, strict=True) if is_piled} - {None}
    return piled | np.array([each.term_group in groups for each in quantities], bool)


def _intervals(values: Floats, level: float) -> Floats:
    return np.array([_interval_or_nan(column[~np.isnan(column)], level) for column in values.T]).reshape(
        -1, 2
    )


def _interval_or_nan(values: Floats, level: float) -> list[float]:
    try:
        return [end[0] for end in central_interval(values[:, None], level)]
    except BootcoverError:  # defined in too few replicates
        return [np.nan, np.nan]
