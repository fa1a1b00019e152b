"""A prediction's observed totals, from rows that hold its model's response."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.coverage.matching import match_observed
from bootcover.errors import BootcoverError
from bootcover.tables.reading import read_table


def match_responses(
    prediction: Any, intervals: pd.DataFrame, observed: Any, reading: Mapping[str, Any]
) -> tuple[Floats, list[str]]:
    """As `match_observed`, which serves where `observed` has no response, or has a column `observed`."""
    if observed is None:
        if prediction.observed is None:
            raise BootcoverError("The predicted rows do not hold each outcome. Give the rows that do.")
        return prediction.observed[None], []
    is_file = isinstance(observed, str | os.PathLike) and os.path.isfile(os.path.expanduser(observed))
    rows = (
        _responses(prediction, observed, reading) if is_file or isinstance(observed, pd.DataFrame) else None
    )
    if rows is None:
        return match_observed(intervals, observed, None, reading)
    totals, notes = match_observed(intervals, rows, "observed", reading)
    notes = [note.replace("'observed'", repr(prediction.model.design.response)) for note in notes]
    return totals + _fitted_part(prediction, intervals, rows, reading), notes


def _responses(prediction: Any, source: Any, reading: Mapping[str, Any]) -> pd.DataFrame | None:
    """The units' ids, and the response as the fit codes it."""
    design, by = prediction.model.design, list(prediction.targets.by or ())
    needed = list(dict.fromkeys([*design.response_columns, *design.trial_columns]))
    table = read_table(source, text=by, optional=[*needed, "observed"], **reading)
    if "observed" in table or not set(needed) <= set(table.columns):
        return None
    table = read_table(source, columns=needed, text=by, optional=["target"], **reading)
    try:
        values = design.observed(table)
    except BootcoverError:
        if needed != [design.response]:
            raise
        values = table[design.response]  # perhaps already totals, as of a 0/1 response
    ids = [name for name in (*by, "target") if name in table]
    if by and not set(by) & set(ids) and table.shape[1] > len(needed):  # a lone column pairs in order
        raise BootcoverError(f"The observed rows have no column {by[0]!r}, so they are in no unit.")
    return table[ids].assign(observed=values)


def _fitted_part(prediction: Any, intervals: pd.DataFrame, rows: pd.DataFrame, reading: Any) -> Any:
    """What a finite population's totals still lack. Its rows may be the unfitted members, or all of them."""
    counts, added = prediction.targets.rows.frequency, prediction.added
    if counts is None and added is None:
        return 0.0
    found = match_observed(intervals, rows.assign(observed=1), "observed", reading)[0][0]
    predicted = np.bincount(prediction.targets.unit, counts)
    if np.array_equal(found, predicted):
        return added.totals if added else 0.0
    if added and np.array_equal(found, predicted + np.bincount(added.unit, minlength=len(found))):
        return 0.0
    raise BootcoverError(
        "The observed rows are not one for each member of the units. If they hold whole totals, name their "
        "`column`."
    )
