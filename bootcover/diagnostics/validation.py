"""`validate`: how often the intervals hold on parts of the data that their fit never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bootcover.coverage import Coverage, score
from bootcover.design import Design
from bootcover.diagnostics import folds as splits
from bootcover.diagnostics.grouping import Names, cluster_columns, column_names, first_few, id_texts, with_ids
from bootcover.diagnostics.heldout import Folds, Outcome
from bootcover.diagnostics.verdicts import verdicts
from bootcover.errors import BootcoverError, require_choice
from bootcover.intervals.methods import get_method, method_name
from bootcover.intervals.task import Method
from bootcover.model.fitted import Model, require_model
from bootcover.resampling.blocks import Tally, require_count
from bootcover.resampling.quantiles import require_replicates
from bootcover.resampling.streams import Stream, resolve_seed
from bootcover.resampling.workers import map_threads, resolve_jobs
from bootcover.tables.labels import group_rows

_COLUMNS = ["fold", "method", "target", "level", "size", "estimate", "lower", "upper", "observed", "singular"]
_RANDOMISED = ["below_randomised", "above_randomised"]
_STAGES = {
    "fit": "their fold could not be fitted",
    "predict": "their fold's fit could not predict them",
    "method": "the method gave no interval",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Coverage):
    """A `Coverage` of held-out totals. `failures` has a row for each total and method that was not scored."""

    holdout: str
    n_ids: int  # how many of the first columns of `intervals` and `failures` name a total
    failures: pd.DataFrame
    response: str
    seed: int

    @property
    def heading(self) -> str:
        if self.holdout == "none":
            return "Coverage of the fitted totals (optimistic)"
        return f"Coverage of held-out {self.holdout}"

    def __repr__(self) -> str:
        return f"{self.heading}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<h4>{self.heading}</h4>{super()._repr_html_()}"


def validate(
    model: Model,
    *,
    holdout: str = "clusters",
    by: Names = None,
    folds: int | str | None = None,
    time: str | None = None,
    last: int | None = None,
    method: str | Method | Sequence[str | Method] = "pivot",
    level: float | Sequence[float] = 0.95,
    breakdown: Names = None,
    n_boot: int = 999,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Validation:
    """Hold part of the data out, refit from scratch, and count the held-out totals that are covered.

    `holdout` is "clusters" (whole ones, predicted as new), "rows" (part of each, predicted as existing),
    "periods" (each of the `last` periods of the column `time`, from those before it) or "none" (optimistic).
    `by` names the clusters; by default, the first grouping factor that is not nested in another.
    `folds` is a number, 10 by default, or "each" for one at a time.
    `method` and `level` may be lists. `breakdown` names columns to break the coverage down by.
    """
    require_model(model)
    design, seed = model.design, resolve_seed(seed)
    methods, levels = _checked_methods(method), _checked_levels(level, n_boot)
    split = _split(design, holdout, cluster_columns(design, by), folds, time, last, Stream(seed))
    groups = _checked_breakdown(design, split, breakdown)
    runner = Folds(model, split, methods, levels, n_boot, Stream(seed), resolve_jobs(n_jobs))
    # The workers share each fold's replicates, so that only one fold is in memory at a time.
    outcomes = list(map_threads(runner.run, range(len(split.names)), n_jobs=1, progress="Folds"))

    failed = _joined([part for each in outcomes for part in each.failures], split, methods)
    if not any(each.intervals for each in outcomes):
        raise BootcoverError(f"No total could be scored. In fold {failed['fold'][0]}: {failed['cause'][0]}")
    found = _joined([part for each in outcomes for part in each.intervals], split, methods)
    data = design.rows.table
    scored = with_ids(data[groups].iloc[found["row"]], found[_COLUMNS + _RANDOMISED])
    coverage = score(scored, "observed", breakdown=list(scored.columns[: len(groups)]))
    assert coverage.intervals is not None
    ids = list(dict.fromkeys([*split.by, *groups]))
    intervals = with_ids(data[ids].iloc[found["row"]], coverage.intervals[[*_COLUMNS, "covered"]])
    failures = with_ids(data[split.by].iloc[failed["row"]], failed[["fold", "method", "stage", "cause"]])
    notes = [
        *split.notes,
        *([] if holdout == "none" else verdicts(coverage.table, model.family.is_discrete)),
        *_failure_notes(failures, len(split.by), len(split.names)),
        *_run_notes(design, found, outcomes),
        f"{len(split.names):,} fit(s) with {n_boot:,} replicates each, seed {seed}.",
    ]
    described: dict[str, Any] = {
        "holdout": holdout,
        "n_ids": len(split.by),
        "response": design.response,
        "seed": seed,
    }
    # The label goes wherever the numbers go, such as into a file.
    tag = "none (optimistic)" if holdout == "none" else holdout
    table, by_group = (each.assign(holdout=tag) for each in (coverage.table, coverage.breakdown))
    return Validation(table, by_group, intervals, notes, failures=failures, **described)


def _listed(option: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if not values:
        raise BootcoverError(f"Give at least one {option}.")
    return values


def _checked_methods(given: Any) -> list[str | Method]:
    methods = _listed("method", given)
    for method in methods:
        get_method(method)
    names = [method_name(method) for method in methods]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise BootcoverError(f"Two methods are called {repeated[0]!r}. Give each once, under its own name.")
    return methods


def _checked_levels(given: Any, n_boot: int) -> list[float]:
    require_count("n_boot", n_boot)
    levels = _listed("level", given)
    for level in levels:
        require_replicates(n_boot, level)
    return sorted(set(map(float, levels)))


def _split(
    design: Design,
    holdout: str,
    by: list[str],
    folds: int | str | None,
    time: str | None,
    last: int | None,
    stream: Stream,
) -> splits.Split:
    require_choice("holdout", holdout, splits.HOLDOUTS)
    if holdout != "periods" and (time is not None or last is not None):
        raise BootcoverError(f'time and last belong to holdout="periods", and holdout is "{holdout}".')
    if holdout in ("clusters", "rows"):
        deal = splits.split_clusters if holdout == "clusters" else splits.split_rows
        return deal(design, by, 10 if folds is None else folds, stream.child("split").rng())
    if folds is not None:
        raise BootcoverError(f'folds belongs to holdout="clusters" or "rows", and holdout is "{holdout}".')
    if holdout == "none":
        return splits.split_nothing(design, by)
    if time is None:
        raise BootcoverError('holdout="periods" needs time, the name of the column that holds the periods.')
    return splits.split_periods(design, by, time, 1 if last is None else last)


def _checked_breakdown(design: Design, split: splits.Split, breakdown: Names) -> list[str]:
    names, table = column_names(design, breakdown, "breakdown"), design.rows.table
    units = [split.fold, group_rows(table, split.by)[0]]
    for name in names:
        if (table[name].groupby(units).nunique(dropna=False).loc[0:] > 1).any():
            raise BootcoverError(
                f"{name!r} varies within a held-out total, so coverage cannot be broken down by it."
            )
    return names


def _joined(parts: list[pd.DataFrame], split: splits.Split, methods: list[str | Method]) -> pd.DataFrame:
    """The folds' tables as one, with the methods side by side within each target."""
    if not parts:
        return pd.DataFrame(
            {"row": np.empty(0, np.int64), "fold": "", "method": "", "stage": "", "cause": ""}
        )
    table = pd.concat(parts, ignore_index=True)
    position = {method_name(method): index for index, method in enumerate(methods)}
    table = table.assign(
        fold=np.take(split.names, split.fold[table["row"]]), place=table["method"].map(position)
    )
    order = [key for key in ("level", "target", "place", "row") if key in table]
    return table.sort_values(order, ignore_index=True)


def _failure_notes(failures: pd.DataFrame, n_ids: int, n_folds: int) -> list[str]:
    notes = []
    for stage, part in failures.groupby("stage", sort=False):
        # Only a method's own failures differ between methods.
        each = list(part.groupby("method", sort=False))
        for method, rows in each if stage == "method" else each[:1]:
            notes.append(
                f"Not scored{f' for {method}' if stage == 'method' else ''}: {len(rows):,} total(s) "
                f"({first_few(id_texts(rows.iloc[:, :n_ids]))}) in {rows['fold'].nunique():,} of {n_folds:,} "
                f"fold(s) ({first_few(rows['fold'])}), because {_STAGES[str(stage)]}. "
                f"The first cause: {rows['cause'].iloc[0]}"
            )
    if notes:
        notes.append(
            "Totals that were not scored may be the hardest ones. The table of failures lists them all."
        )
    return notes


def _run_notes(design: Design, found: pd.DataFrame, outcomes: list[Outcome]) -> list[str]:
    notes = []
    if (found["target"] == "new").all():
        notes.append("This tests intervals for new clusters like these, and says nothing of existing ones.")
    if (found["target"] == "mixed").any():
        notes.append("mixed: the total has both effects that its fit saw and new ones.")
    if empty := found.loc[found["size"] == 0, "row"].nunique():
        notes.append(f"{empty:,} total(s) have no trials, so they are covered whatever the method.")
    if design.n_dropped:
        notes.append(f"{design.n_dropped:,} rows with missing values are in no fit and no total.")
    tallies: dict[str, Tally] = {}
    for method, tally in (pair for each in outcomes for pair in each.tallies):
        tallies[method] = tallies.get(method, Tally()) + tally
    return notes + [
        f"{method}: {tally.describe_failures()} and are left out."
        for method, tally in tallies.items()
        if tally.failures
    ]
