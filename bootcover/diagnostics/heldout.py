"""One fold: a fit from scratch to some rows, and intervals for the totals of others."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.coverage.distributions import OF_DRAWS, score_draws
from bootcover.design import Design
from bootcover.diagnostics.folds import Split
from bootcover.errors import BootcoverError, OutOfMemoryError
from bootcover.grouping import distinct_rows
from bootcover.intervals.driver import run_methods
from bootcover.intervals.methods import method_name
from bootcover.intervals.task import Forecast, Method, Task
from bootcover.intervals.totals.expectation import expected_totals
from bootcover.intervals.totals.targets import Targets, build_targets
from bootcover.intervals.totals.units import Units
from bootcover.model.fitted import Model
from bootcover.model.fitting import fit
from bootcover.resampling.blocks import Tally
from bootcover.resampling.streams import Stream
from bootcover.tables.labels import group_rows

GRAND = "grand total"
_MOST_SEARCHES = 200  # for the units that a fold cannot predict; any that remain then fail together
_ROW_IN_FOLD = re.compile(r"row \d+ \(index (\d+)\)")


@dataclass
class FoldResult:
    """In each list of tables, `row` is the position in the fitted data of one of the unit's rows."""

    intervals: list[pd.DataFrame] = field(default_factory=list)
    failures: list[pd.DataFrame] = field(default_factory=list)
    grand: list[pd.DataFrame] = field(default_factory=list)  # intervals for the sum of a fold's totals
    grand_failures: list[pd.DataFrame] = field(default_factory=list)
    tallies: list[tuple[str, Tally]] = field(default_factory=list)

    def fail(self, rows: Ints, methods: Sequence[str | Method], stage: str, error: BootcoverError) -> None:
        cause = _ROW_IN_FOLD.sub(r"row \1", str(error))
        for method in methods:
            columns = {"row": rows, "method": method_name(method), "stage": stage, "cause": cause}
            (self.grand_failures if stage == GRAND else self.failures).append(pd.DataFrame(columns))


@dataclass(frozen=True, eq=False)
class FoldRunner:
    model: Model
    split: Split
    methods: Sequence[str | Method]
    levels: Sequence[float]
    n_boot: int
    stream: Stream
    n_jobs: int

    def run(self, fold: int) -> dict[str, FoldResult]:
        """For each horizon. They share one fit, and its replicates."""
        design, split = self.model.design, self.split
        outcomes, asked = {horizon: FoldResult() for horizon in split.horizons}, []
        fitted: Model | BootcoverError
        try:
            fitted = self._refit(np.flatnonzero(split.fitted_rows(fold)))
        except OutOfMemoryError:
            raise
        except BootcoverError as error:
            fitted = error
        for horizon, outcome in outcomes.items():
            held, by = split.held_rows(fold, horizon, design.rows.table), split.by_at(horizon)
            if not len(held):
                continue
            unit = group_rows(self._table(held), list(map(design.column, by)))[0]
            first, usable = _first_rows(held, unit), np.ones(unit.max() + 1, bool)
            if isinstance(fitted, BootcoverError):
                outcome.fail(first, self.methods, "fit", fitted)
                continue
            for units, cause in self._unpredictable(fitted.design, held, unit):
                outcome.fail(first[units], self.methods, "predict", cause)
                usable[units] = False
            if usable.any():
                asked += [(outcome, *each) for each in self._questions(fitted, held[usable[unit]], by)]
        if asked and isinstance(fitted, Model):
            self._predict(fitted, asked, self.stream.child("fold", fold))
            # These refer back to their owners, so a fold would stay in memory until Python next collects.
            fitted.memo.clear()
            for _, targets, _ in asked:
                targets.cache.clear()
        return outcomes

    def _questions(self, fitted: Model, held: Ints, by: list[str]) -> Iterator[tuple[Targets, pd.DataFrame]]:
        """Existing and new units are separate targets, as a method may apply to only one kind."""
        whole, unit = self._targets(fitted.design, held, by)
        kind = whole.labels["target"].to_numpy(str)[unit]
        for name in (kinds := np.unique(kind)):
            rows = held[kind == name]
            part, part_unit = (whole, unit) if len(kinds) == 1 else self._targets(fitted.design, rows, by)
            yield part, self._totals(fitted, part, rows, part_unit)
        if whole.n_units > 1 and self.split.holdout != "none":
            grand = whole.regrouped([])
            table = self._totals(fitted, grand, held, np.zeros_like(unit))
            yield grand, table.assign(target=GRAND, n_parts=whole.n_units)

    def _predict(
        self, fitted: Model, asked: list[tuple[FoldResult, Targets, pd.DataFrame]], stream: Stream
    ) -> None:
        methods, targets = self.methods, [each for _, each, _ in asked]
        if any(table["target"].iloc[0] == GRAND for _, _, table in asked):
            methods = [_tolerant(method) if callable(method) else method for method in methods]
        forecasts = run_methods(
            fitted, targets, methods, n_boot=self.n_boot, stream=stream, n_jobs=self.n_jobs
        )
        for method, answers in zip(self.methods, forecasts, strict=True):
            for (outcome, _, table), answer in zip(asked, answers, strict=True):
                if isinstance(answer, Forecast) and answer.expected is not None:
                    table = table.assign(estimate=answer.expected)
                self._record(outcome, table, method, answer)
            tallies = [answer.tally for answer in answers if isinstance(answer, Forecast)]
            if tallies:  # the targets share their refits
                asked[0][0].tallies.append((method_name(method), tallies[0]))

    def _totals(self, fitted: Model, targets: Targets, rows: Ints, unit: Ints) -> pd.DataFrame:
        """Each unit's estimate and observed total."""
        return _beside(
            targets.labels[["target", "size"]],
            row=_first_rows(rows, unit),
            estimate=expected_totals(fitted, Units.of(fitted.problem, targets)),
            observed=np.bincount(unit, self.model.y[rows]),
            singular=fitted.singular,
            n_parts=1,
        )

    def _table(self, rows: Ints) -> pd.DataFrame:
        """Indexed by the rows' numbers in the user's data, for error messages."""
        design = self.model.design
        return design.rows.table.iloc[rows].set_axis(np.flatnonzero(design.kept)[rows] + 1)

    def _refit(self, rows: Ints) -> Model:
        """From the formula and the table, so that no transform or level depends on held-out rows."""
        model, design = self.model, self.model.design
        options = dict(design.options)
        if (axis := self.split.time) and options["time"] is not False:
            options |= {"time": list(axis.columns), "season": axis.season}
        elif self.split.is_timeless:
            options |= {"time": False, "season": None}
        return fit(
            design.formula,
            self._table(rows),
            family=design.family,
            link=model.family.link,
            reml=model.reml,
            quadrature=model.quadrature,
            **options,
        )

    def _targets(self, design: Design, rows: Ints, by: list[str]) -> tuple[Targets, Ints]:
        """Also each row's unit. The response is taken out of the table that a user's own method sees."""
        full = design.new_rows(self._table(rows), by=by)
        hidden = [name for name in design.response_columns if name not in by]
        table = full.table.drop(columns=hidden)
        return build_targets(design, replace(full, table=table), by=by), group_rows(table, by)[0]

    def _unpredictable(self, design: Design, held: Ints, unit: Ints) -> Iterator[tuple[Ints, BootcoverError]]:
        """The units that this fit cannot predict, as with an unseen factor level. Found by bisection."""
        pending, searches = [np.arange(unit.max() + 1)], 0
        while pending:
            units = pending.pop()
            try:
                design.new_rows(self._table(held[np.isin(unit, units)]))
            except OutOfMemoryError:
                raise
            except BootcoverError as error:
                searches += 1
                if len(units) == 1 or searches > _MOST_SEARCHES:
                    yield units, error
                else:
                    pending += np.array_split(units, 2)[::-1]

    def _record(
        self,
        outcome: FoldResult,
        table: pd.DataFrame,
        method: str | Method,
        answer: Forecast | BootcoverError,
    ) -> None:
        is_grand = table["target"].iloc[0] == GRAND
        try:
            if isinstance(answer, BootcoverError):
                raise answer
            truth = table["observed"].to_numpy()
            found = outcome.grand if is_grand else outcome.intervals
            found += [
                _beside(table, method=method_name(method), **columns)
                for columns in _at_each_level(answer, truth, self.levels)
            ]
        except BootcoverError as error:
            outcome.fail(table["row"].to_numpy(), [method], GRAND if is_grand else "method", error)


def _tolerant(method: Method) -> Method:
    """A user's method may need the `by` columns, which a grand total lacks. Its failure there is recorded."""

    def guarded(function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except (BootcoverError, MemoryError):
            raise
        except Exception as error:
            raise BootcoverError(f"The method raised {error!r}.") from error

    def tolerant(task: Task) -> Any:
        if task.targets.by:
            return method(task)
        answer = guarded(method, task)
        return partial(guarded, answer) if callable(answer) else answer

    tolerant.__name__ = method_name(method)
    return tolerant


def _beside(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """With these new columns. `assign` would insert them one by one, which can outlast a fold's fit."""
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)


def _first_rows(rows: Ints, unit: Ints) -> Ints:
    return rows[distinct_rows(unit)[1]]


def _at_each_level(forecast: Forecast, observed: Floats, levels: Sequence[float]) -> Iterator[dict[str, Any]]:
    of_draws = np.full((len(levels), len(OF_DRAWS), len(observed)), np.nan)
    if forecast.draws is not None:
        of_draws = score_draws(forecast.draws, observed[None], levels)
    for level, scores in zip(levels, of_draws, strict=True):
        lower, upper = forecast.endpoints(level)
        yield {"level": level, "lower": lower, "upper": upper} | dict(zip(OF_DRAWS, scores, strict=True))
