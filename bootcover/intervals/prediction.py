"""`predict`, and the intervals that it returns."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, NotApplicableError, require_choice
from bootcover.intervals.driver import run_methods
from bootcover.intervals.methods import method_name
from bootcover.intervals.targets import By, NewData, Target, Targets, build_targets
from bootcover.intervals.task import Forecast, Method
from bootcover.intervals.working_units import new_terms
from bootcover.model.fitted import Model, require_model
from bootcover.resampling.quantiles import quantiles, require_probability, require_tail
from bootcover.resampling.streams import Stream, resolve_seed
from bootcover.resampling.workers import resolve_jobs
from bootcover.tables.labels import group_rows, label
from bootcover.working.explanation import describe_widening, explain

_COMPARED_REPLICATES = 199  # of the pivot, to say how much wider a working model's intervals are


@dataclass(frozen=True)
class _Run:
    """All that it takes to make the same replicates again."""

    model: Model
    method: str | Method
    n_boot: int
    seed: int
    n_jobs: int

    def __call__(self, targets: Targets) -> Forecast:
        if self.model.design.is_logged and targets.n_units < len(targets.rows):
            warnings.warn(str(self.model.design.scale_note), stacklevel=3)
        options: dict[str, Any] = {"n_boot": self.n_boot, "stream": Stream(self.seed), "n_jobs": self.n_jobs}
        outcome = run_methods(self.model, [targets], [self.method], **options)[0][0]
        if isinstance(outcome, BootcoverError):
            raise outcome
        # Where another method's draws of a mean never vary, the outcome is certain under every estimate.
        if self.method == "plugin" and targets.quantity == "mean" and _never_vary(outcome.draws):
            raise NotApplicableError(
                "The method 'plugin' would give these means intervals of no width: it takes the estimates "
                "as exact, and they leave no effect to draw. Use the default method."
            )
        return outcome


def _never_vary(draws: Any) -> bool:
    """A mean that the design holds at zero, as one with no trials, is exact by right."""
    lowest, highest = draws.min(axis=0), draws.max(axis=0)
    return len(draws) > 1 and bool(highest.any()) and np.allclose(lowest, highest, rtol=1e-12, atol=0)


class Prediction:
    """Intervals for each unit's total, or for its mean."""

    def __init__(self, run: _Run, targets: Targets, forecast: Forecast) -> None:
        self._run, self.targets, self.forecast = run, targets, forecast
        self.model, self.seed, self.method = run.model, run.seed, method_name(run.method)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.targets.labels.assign(estimate=self.forecast.estimate(self.model, self.targets))

    @property
    def working(self) -> Model:
        """The model that gave the intervals: the fitted one, or what `robust` made of it."""
        return self.forecast.working.model if self.forecast.working else self.model

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """A row per unit: the `by` columns, then target, size, estimate, lower and upper."""
        lower, upper = self.forecast.endpoints(level)
        table = self._table.assign(lower=lower, upper=upper)
        table.attrs.update(level=level, quantity=self.targets.quantity)  # for `score`
        return table

    def bound(self, level: float = 0.95, side: str = "upper") -> pd.DataFrame:
        """A one-sided interval: the total is at most `upper` (or at least `lower`) at this `level`."""
        require_choice("side", side, ("lower", "upper"))
        require_probability("level", level)
        return self._table.assign(**{side: self._quantile(level if side == "upper" else 1 - level, side)})

    def quantile(self, p: float) -> pd.DataFrame:
        """Each unit's `p` quantile, in the column `quantile`."""
        require_probability("probability", p)
        return self._table.assign(quantile=self._quantile(p))

    def _quantile(self, p: float, side: str | None = None) -> Floats:
        if self.forecast.draws is None:
            return self.forecast.endpoints(max(abs(2 * p - 1), 1e-9))[int(p > 0.5)]
        require_tail(len(self.forecast.draws), min(p, 1 - p), f"The {100 * p:g}% point")
        return quantiles(self.forecast.draws, [p], side)[0]

    def exceedance(self, threshold: Any) -> pd.DataFrame:
        """The `probability` that each total is above `threshold`: one number, or one per unit.

        A Series or a dict is matched to the units by label, as `draws` names them.
        """
        if isinstance(threshold, pd.Series | dict):
            threshold = self._by_label(pd.Series(threshold))
        try:
            thresholds = np.broadcast_to(np.asarray(threshold, float), self.targets.n_units)
        except (TypeError, ValueError):
            thresholds = np.array(np.nan)
        if np.isnan(thresholds).any():
            raise BootcoverError(
                f"The threshold must be one number, or one for each of the {self.targets.n_units} units."
            )
        if self.forecast.draws is None:
            raise NotApplicableError(
                f"The method {self.method!r} gives endpoints only, and so no probabilities."
            )
        return self._table.assign(
            threshold=thresholds, probability=(self.forecast.draws > thresholds).mean(axis=0)
        )

    @property
    def _names(self) -> pd.Index:
        labels, by = self.targets.labels, list(self.targets.by or ())
        return labels.set_index(by).index if by else labels.index

    def _by_label(self, values: pd.Series) -> Any:
        if values.index.equals(self._names):
            return values.to_numpy()
        given = pd.Series(values.to_numpy(), values.index.map(_as_text))
        wanted = self._names.map(_as_text)
        if not given.index.is_unique or not wanted.isin(given.index).all():
            name = [*wanted[~wanted.isin(given.index)], *given.index[given.index.duplicated()]][0]
            raise BootcoverError(f"The thresholds must name each unit once, and do not for {name!r}.")
        return given[wanted].to_numpy()

    @property
    def draws(self) -> pd.DataFrame | None:
        """A row per replicate and a column per unit; None for a method that gives only endpoints.

        The pivot studentises each unit apart, so its columns must not be added: use `aggregate`.
        """
        if self.forecast.draws is None:
            return None
        values = self.forecast.draws.view()
        values.flags.writeable = False  # the intervals are read from these
        return pd.DataFrame(values, columns=self._names, copy=False)

    def aggregate(self, by: By = None) -> "Prediction":
        """The total over all rows, or subtotals by any of their columns, from the same replicates."""
        targets, draws = self.targets.regrouped([] if by is None else by), self.forecast.draws
        owner = (
            group_rows(self.targets.rows.table, list(targets.by))[0] if targets.by else 0 * self.targets.unit
        )
        unit_owner = np.zeros(self.targets.n_units, np.int64)
        unit_owner[self.targets.unit] = owner
        if draws is None or not self.forecast.additive or np.any(unit_owner[self.targets.unit] != owner):
            return Prediction(self._run, targets, self._run(targets))
        sums = np.array([np.bincount(unit_owner, replicate) for replicate in draws], float)
        return Prediction(self._run, targets, replace(self.forecast, draws=sums))

    @cached_property
    def observed(self) -> Floats | None:
        """Each unit's total, if its rows hold the response."""
        try:
            return np.bincount(self.targets.unit, self.model.design.observed(self.targets.rows.table)).astype(
                float
            )
        except BootcoverError:
            return None

    @property
    def _highest(self) -> Any:
        return np.inf if self.forecast.draws is None else quantiles(self.forecast.draws, [0.975])[0]

    @cached_property
    def _explanation(self) -> list[str]:
        if (working := self.forecast.working) is None:
            return []
        sentences = explain(working, new_terms(self.targets))
        if working.choice and (ratio := self._widening()):
            sentences.append(describe_widening(ratio))
        return sentences

    def _widening(self) -> float | None:
        """The typical ratio of the 95% intervals' widths to those from the formula alone."""
        try:
            trusting = replace(self._run, method="pivot", n_boot=_COMPARED_REPLICATES)(self.targets)
            own, other = (np.diff(each.endpoints(0.95), axis=0)[0] for each in (self.forecast, trusting))
        except BootcoverError:
            return None
        return float(np.median(own[other > 0] / other[other > 0])) if other.any() else None

    @property
    def notes(self) -> list[str]:
        """What a reader of the intervals should know: ids seen and new, what the data needed, the seed."""
        targets = self.targets
        notes: dict[str, None] = {}  # terms with one grouping say the same
        for term, rows, integrated in zip(
            self.model.design.terms, targets.rows.terms, targets.integrated, strict=True
        ):
            is_new = np.unique(rows.cluster) >= len(term.levels)
            counts = "averaged over" if integrated else f"{np.sum(~is_new)} existing, {is_new.sum()} new"
            notes[f"{term.group}: {counts}."] = None
        for name in targets.rows.assumed:
            period = label(targets.rows.table[name].iloc[0])
            notes[f"The rows have no {name}, so they are in the next period: {period}."] = None
        if self.model.design.n_dropped:
            notes[f"{self.model.design.n_dropped} rows with missing values were left out of the fit."] = None
        if note := self.model.design.scale_note:
            notes[note] = None
        if np.any(self._table["estimate"] > 10 * np.maximum(self._highest, 1)):
            notes["Some estimates lie far above their intervals: a rare huge effect dominates the mean."] = (
                None
            )
        notes |= dict.fromkeys(self._explanation)
        notes |= dict.fromkeys(self.forecast.tally.notes)
        replicates = "" if self.forecast.draws is None else f", {len(self.forecast.draws)} replicates"
        return [*notes, f"Method {self.method}{replicates}, seed {self.seed}."]

    def _overview(self) -> tuple[list[str], pd.DataFrame]:
        kind = (
            "prediction intervals for totals"
            if self.targets.quantity == "total"
            else "confidence intervals for means"
        )
        try:
            heading, table = f"95% {kind}.", self.intervals()
        except BootcoverError as error:
            heading, table = str(error), self._table
        brief = [note for note in self.notes if note not in self._explanation]
        return [" ".join([heading, *brief]), *self._explanation], table

    def __repr__(self) -> str:
        lines, table = self._overview()
        return "\n".join([*lines, repr(table)])

    def _repr_html_(self) -> str:
        lines, table = self._overview()
        return f"<p>{'<br>'.join(map(escape, lines))}</p>{table.to_html(max_rows=60)}"


def _as_text(name: Any) -> str:
    """Ids read from a file are text, and the same ids typed in Python are often numbers."""
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def predict(
    model: Model,
    newdata: NewData = None,
    *,
    by: By = None,
    target: Target = "auto",
    quantity: str = "total",
    method: str | Method = "robust",
    n_boot: int = 1999,
    seed: int | None = None,
    n_jobs: int | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Prediction:
    """Intervals for the totals of `newdata`'s rows, added up within the columns `by`.

    `target` is "existing", "new", "population", "auto", or a mapping from grouping factors to those.
    `quantity` is "total" (what will be observed) or "mean" (its expectation given the effects).
    `method` is a name, or a function of a `Task`: "robust" adds the variation that the data show to the
    model, and "pivot" trusts the formula. `newdata=None` means a fresh outcome on the fitted rows.
    """
    require_model(model)
    run = _Run(model, method, n_boot, resolve_seed(seed), resolve_jobs(n_jobs))
    targets = build_targets(model.design, newdata, by=by, target=target, quantity=quantity, reading=reading)
    return Prediction(run, targets, run(targets))
