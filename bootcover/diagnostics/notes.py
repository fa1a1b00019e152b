"""The notes under a validation's table: what was not scored, and how to read the rest."""

import pandas as pd

from bootcover.design import Design
from bootcover.diagnostics.heldout import GRAND, FoldResult
from bootcover.diagnostics.naming import first_few, id_texts
from bootcover.resampling.blocks import Tally

_STAGES = {
    "fit": "their fold could not be fitted",
    "predict": "their fold's fit could not predict them",
    "method": "the method gave no interval",
}


def failure_notes(failed: pd.DataFrame, ids: pd.DataFrame, n_folds: int, named: bool) -> list[str]:
    notes = []
    for (model, stage), part in failed.groupby(["model", "stage"], sort=False):
        by_method = list(part.groupby("method", sort=False))
        if stage != "method":  # only a method's own failures differ between methods
            by_method = by_method[:1]
        for method, rows in by_method:
            owners = [str(model)] if named else []
            if stage == "method":
                owners.append(str(method))
            whose = f" for {', '.join(owners)}" if owners else ""
            notes.append(
                f"Not scored{whose}: {len(rows):,} total(s) "
                f"({first_few(id_texts(ids.iloc[rows['row']]))}) in {rows['fold'].nunique():,} of "
                f"{n_folds:,} fold(s) ({first_few(rows['fold'])}), because {_STAGES[str(stage)]}. "
                f"The first cause: {rows['cause'].iloc[0]}"
            )
    if notes:
        notes.append(
            "Totals that were not scored may be the hardest ones. The table of failures lists them all."
        )
    return notes


def grand_notes(grand: pd.DataFrame, failed: pd.DataFrame) -> list[str]:
    meaning = (
        f"{GRAND}: the sum of a fold's totals. It undercovers if they are more correlated than modelled."
    )
    return [meaning] * (not grand.empty) + [
        f"No {GRAND} for {method} in {rows['fold'].nunique():,} fold(s): {rows['cause'].iloc[0]}"
        for method, rows in failed.groupby("method", sort=False)
    ]


def run_notes(design: Design, found: pd.DataFrame, outcomes: list[FoldResult]) -> list[str]:
    notes = []
    if (found["target"] == "new").all():
        notes.append("This tests intervals for new clusters like these, and says nothing of existing ones.")
    if (found["target"] == "mixed").any():
        notes.append("mixed: the total involves both fitted and new random effects.")
    if empty := found.loc[found["size"] == 0, "row"].nunique():
        notes.append(f"{empty:,} total(s) have no trials, so they are covered whatever the method.")
    if design.scale_note:
        notes.append(design.scale_note)
    if design.n_dropped:
        notes.append(f"{design.n_dropped:,} rows with {design.why_dropped} are left out.")
    tallies: dict[str, Tally] = {}
    for method, tally in (pair for each in outcomes for pair in each.tallies):
        tallies[method] = tallies.get(method, Tally()) + tally
    return notes + [f"{method}: {note}" for method, tally in tallies.items() for note in tally.notes]
