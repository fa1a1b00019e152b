"""From a formula and a table to a Design."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.design.aliasing import find_aliasing
from bootcover.design.arrays import RandomTerm
from bootcover.design.clusters import fit_ids, fit_terms, require_distinct_effects
from bootcover.design.frozen import Design
from bootcover.design.rows import assemble_rows, extra_matrices, fixed_matrix
from bootcover.design.specification import Specification, specify
from bootcover.design.time_detection import find_timelines, lone_periods, named_timeline
from bootcover.errors import BootcoverError
from bootcover.families import Family
from bootcover.formula.expressions import Scope
from bootcover.formula.syntax import column_names
from bootcover.tables.columns import Columns, Mask
from bootcover.tables.names import name_key
from bootcover.tables.reading import Source, read_table


def build_design(
    formula: str,
    data: Source,
    *,
    family: str,
    weights: str | None = None,
    dispersion: str | None = None,
    known_variance: str | None = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    time: str | Literal[False] | None = None,
    season: float | None = None,
    response: bool = True,
    pickle_all_columns: bool = False,
    reading: Mapping[str, Any] | None = None,
) -> Design:
    """Check the model and its data, and freeze them. Rows with a missing value are left out.

    With `response=False` the table needs no response, and `Design.y` is None.
    `reading` holds options for `read_table`.
    """
    options: dict[str, Any] = {"weights": weights, "dispersion": dispersion, "known_variance": known_variance}
    options |= {"zero_inflation": zero_inflation, "hurdle": hurdle}
    spec = specify(formula, family, options)
    time = _checked_time(time, spec)
    columns, kept = _complete_rows(spec, data, response, time or None, reading or {})
    scope = Scope(columns, {}, fitting=True)
    if response:
        spec = replace(spec, response=spec.response.with_coding(scope))
    y = spec.response.values(scope) if response else None
    trials = spec.response.trials(scope)
    _require_trials(spec.response.family, trials)
    x, x_names = fixed_matrix(spec, scope)
    fixed = find_aliasing(x if trials.all() else x[trials > 0], x_names)
    matrices = extra_matrices(spec, scope)
    aliasing = {slot: find_aliasing(*matrix) for slot, matrix in matrices.items()}
    extras = {slot: aliasing[slot].reduce(matrix) for slot, (matrix, _) in matrices.items()}
    ids = {name: fit_ids(columns, name) for name in spec.formula.ids}
    pairs = list(fit_terms(spec.formula.random, scope, ids))
    fitted_terms, term_rows = tuple(term for term, _ in pairs), tuple(own for _, own in pairs)
    terms = tuple(fitted.term for fitted in fitted_terms)
    require_distinct_effects(terms)
    if spec.response.family.is_profiled and not spec.known_variance:
        _require_residual(spec.response.family, terms, len(columns), len(fixed.kept))
    rows = assemble_rows(spec, scope, fixed.reduce(x), extras, trials, term_rows)
    measures = {*spec.response.columns, *spec.response.trial_columns, spec.noise_column or ""}
    measures.update(column_names(spec.formula.offsets))
    if time is None:
        timelines = find_timelines(columns, fitted_terms, [each.cluster for each in term_rows], measures)
    else:
        timelines = [named_timeline(columns, fitted_terms, time)] if time else []
    lone = lone_periods(columns, measures) if time is None and not timelines else []
    if not pickle_all_columns:
        times = (name for timeline in timelines + lone for name in timeline.columns)
        rows = replace(rows, used=frozenset({*measures, *spec.predictors, *spec.formula.ids, *times}))
    options["time"] = timelines[0].column if len(timelines) == 1 else time
    options["season"] = _checked_season(season, time)
    return Design(
        formula=formula,
        options=options,
        rows=rows,
        y=y,
        kept=kept,
        terms=terms,
        _spec=spec,
        _state=scope.state,
        _fixed=fixed,
        _extras=aliasing,
        _ids={name: factor.labels for name, factor in ids.items()},
        _fitted_terms=fitted_terms,
        timelines=tuple(timelines),
        index=columns.table.index,
        lone_periods=tuple(lone),
    )


def _checked_time(time: object, spec: Specification) -> str | Literal[False] | None:
    """Spelled as the formula spells it."""
    if time is None or time is False:
        return time
    if not isinstance(time, str) or not time:
        raise BootcoverError(f"time must be the name of one column, None or False, not {time!r}.")
    names = [*spec.response.columns, *spec.predictors, *spec.formula.ids]
    if time not in names:
        time = next((name for name in names if name_key(name) == name_key(time)), time)
    if time in spec.response.columns:
        raise BootcoverError(f"time must be a column of periods, and {time!r} is the response.")
    return time


def _checked_season(season: object, time: object) -> float | None:
    if season is None:
        return None
    length = float(season) if isinstance(season, Real) and not isinstance(season, bool) else 0.0
    if length != 1 and not 2 <= length < np.inf:
        raise BootcoverError(
            f"season must be the number of periods in a cycle, 2 or more, or 1 for none; not {season!r}."
        )
    if time is False and length > 1:
        raise BootcoverError("season needs periods, and time is False. Leave out one of them.")
    return int(length) if length.is_integer() else length


def _complete_rows(
    spec: Specification, data: Source, response: bool, time: str | None, reading: Mapping[str, Any]
) -> tuple[Columns, Mask]:
    noise = [] if spec.noise_column is None else [spec.noise_column]
    computed = [*(spec.response.columns if response else ()), *spec.predictors]
    needed = list(dict.fromkeys([*(name for name in computed if name != "pi"), *noise, *spec.formula.ids]))
    text = [name for name in spec.formula.ids if name not in computed]
    table = read_table(data, columns=[*needed, *([time] if time else [])], text=text, **reading)
    columns = Columns(table, indexed=isinstance(data, pd.DataFrame))
    if "pi" in computed and "pi" in columns:  # a column, if there is one; else the constant
        needed.append("pi")
    missing = {name: columns.missing(name) for name in needed}
    kept = ~np.logical_or.reduce([np.zeros(len(columns), bool), *missing.values()])
    if not kept.any():
        worst = max(missing, key=lambda name: missing[name].sum())
        raise BootcoverError(
            f"Every row has a missing value: column {worst!r} is missing in {missing[worst].sum():,} of "
            f"{len(kept):,} rows. Fill it in, or leave it out of the model."
        )
    return (columns if kept.all() else columns.take(kept)), kept


def _require_trials(family: Family, trials: Floats) -> None:
    if not trials.any():
        raise BootcoverError("Every row has zero trials, so there is nothing to fit.")
    if family.has_trials and family.extras and trials.max() == 1:
        raise BootcoverError(
            f"A 0/1 outcome's mean fixes its whole distribution, so {family.zeros or family.name} needs "
            "rows of several trials, as in cbind(successes, failures). Use the plain binomial family."
        )


def _require_residual(family: Family, terms: tuple[RandomTerm, ...], rows: int, coefficients: int) -> None:
    for term in terms:
        if len(term.levels) == rows:
            other = ", or give known_variance" if family.is_linear else ""
            raise BootcoverError(
                f"{term.group!r} has one row per cluster, so in a {family.name} model its variance cannot be "
                f"told from the residual variance. Remove the term{other}."
            )
    if coefficients >= rows:
        raise BootcoverError(
            f"The model has as many coefficients as rows ({rows:,}), which leaves "
            "nothing to estimate variances from. Remove terms."
        )
