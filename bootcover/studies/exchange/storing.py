"""Scoring imported answers, and storing them as checkpoints."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from bootcover.errors import BootcoverError
from bootcover.studies.estimands.estimand import Answer, Outcome, TrueValue
from bootcover.studies.exchange.answers import Tagged
from bootcover.studies.results.cells import Cell, Manifest, levels_of, new_cell
from bootcover.studies.results.folder import Folder
from bootcover.studies.running.experiment import Evaluation, Experiment
from bootcover.studies.running.records import Records
from bootcover.studies.spec.scenarios import Scenario
from bootcover.tables.writing import write_table

_ANSWERS_IN_A_CHECKPOINT = 200_000


def answers_path(folder: Folder, key: str) -> Path:
    return folder.path / "imported" / f"{key}.parquet"


def store_answers(
    folder: Folder,
    name: str,
    answers: pd.DataFrame,
    scenarios: list[Scenario],
    tagged: list[Tagged],
    seed: int,
) -> Manifest:
    """Score the answers under a key of their own. They count once the manifest has the record returned."""
    content = (
        name.encode(errors="backslashreplace") + pd.util.hash_pandas_object(answers).to_numpy().tobytes()
    )
    key = hashlib.sha256(content).hexdigest()[:20]
    cell_keys: dict[str, list[str]] = {}
    by_tag = dict(list(answers.groupby("tag")))
    for scenario, (tag, entry, *_) in zip(scenarios, tagged, strict=True):
        if tag not in by_tag:
            continue
        given, cells = by_tag[tag], {}
        present = set(given[["estimand", "level"]].drop_duplicates().itertuples(index=False, name=None))
        for estimand in entry["estimands"]:
            for level in levels_of(entry, estimand):
                if (place := (estimand["key"], level or 0.0)) in present:
                    # Each level is a method of its own here, since each may have other data sets.
                    cells[place] = new_cell(estimand, f"{name} {level}", key, level)
        cell_keys.setdefault(entry["key"], []).extend(cell.key for cell in cells.values())
        if cells:
            _score(folder, entry["key"], Experiment(scenario, seed), cells, given)
    folder.make("imported")
    write_table(answers, answers_path(folder, key))
    return {"key": key, "cells": cell_keys}


def _score(
    folder: Folder,
    key: str,
    experiment: Experiment,
    cells: dict[tuple[str, float], Cell],
    answers: pd.DataFrame,
) -> None:
    """`answers` are in the order of their KEYS."""
    first_row = answers["dataset"].searchsorted(answers["dataset"])
    for _, part in answers.groupby(first_row // _ANSWERS_IN_A_CHECKPOINT):
        records, rows = Records(list(cells.values())), part.to_records(index=False)
        by_dataset = np.split(rows, np.flatnonzero(np.diff(rows["dataset"])) + 1)
        for group in experiment.groups_of(range(len(by_dataset))):
            records.add([_evaluation(experiment, cells, by_dataset[place]) for place in group])
        datasets = range(int(rows["dataset"][0]), int(rows["dataset"][-1]) + 1)
        folder.store(key, datasets, list(cells.values()), records.table())


def _evaluation(experiment: Experiment, cells: dict[tuple[str, float], Cell], rows: np.ndarray) -> Evaluation:
    """Of one data set's rows. Our own fit plays no part, and may have failed."""
    given = {}
    for place, cell in cells.items():
        if (is_own := (rows["estimand"] == place[0]) & (rows["level"] == place[1])).any():
            given[cell.estimand, cell.method] = rows[is_own]
    evaluation = experiment.draw(int(rows["dataset"][0]), list(given))[0]
    for question, own in given.items():
        evaluation.outcomes.setdefault(question, _outcome(own, evaluation.true_values.get(question[0])))
    return evaluation


def _outcome(rows: np.ndarray, true_value: TrueValue | None) -> Outcome:
    cause = next(filter(None, rows["failure"]), None)
    if true_value is None:
        if np.isnan(rows["p_value"][0]):
            return BootcoverError(cause or "The imported p-value is missing.")
        return Answer(statistic=rows["statistic"][0], p_value=rows["p_value"][0])
    limits = np.array([rows["lower"], rows["upper"]])
    if np.isnan(limits).any():
        return BootcoverError(cause or "An imported limit is missing.")
    if not np.array_equal(rows["unit"], np.arange(len(true_value.size))):
        # Scoring the rest would reward a method for leaving out its hard cases.
        return BootcoverError("The imported intervals are not one for each unit.")
    estimate, se = (
        None if np.isnan(rows[name]).any() else np.array(rows[name]) for name in ("estimate", "se")
    )
    return Answer(limits={rows["level"][0]: limits}, estimate=estimate, se=se)
