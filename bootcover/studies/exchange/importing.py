"""`import_intervals`: another program's answers, scored and stored as one more method of a result."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bootcover.blas import one_blas_thread
from bootcover.errors import BootcoverError, require_choice
from bootcover.studies.estimands.estimand import Answer, Outcome, TrueValue
from bootcover.studies.exchange.answers import KEYS, VALUES, Tagged, identify, read_answers
from bootcover.studies.exchange.ids import dataset_id, scenario_tag
from bootcover.studies.results.cells import Cell, Manifest, levels_of, new_cell
from bootcover.studies.results.folder import Folder
from bootcover.studies.results.result import StudyResult, load_result
from bootcover.studies.running.experiment import Evaluation, Experiment
from bootcover.studies.running.manifest import build_manifest
from bootcover.studies.running.rebuilding import PathLike, study_of
from bootcover.studies.running.records import Records
from bootcover.studies.running.resuming import require_same_truth
from bootcover.studies.spec.methods import FIT
from bootcover.studies.spec.scenarios import Scenario
from bootcover.tables.writing import write_table

_STORED = [*KEYS, *VALUES, "failure"]
_ANSWERS_IN_A_CHECKPOINT = 200_000


def import_intervals(
    result: StudyResult | PathLike,
    intervals: Any,
    *,
    method: str | None = None,
    description: str | None = None,
    replace: bool = False,
    code: PathLike | None = None,
    reading: Mapping[str, Any] | None = None,
) -> StudyResult:
    """Add another program's intervals, or p-values, for exported data sets to a result or its folder.

    `intervals` is a table or a file, or a list of them. Its `method` column, or else this argument, names
    the method. The answers are added to that method's earlier ones, unless they `replace` them.
    """
    result = _current(result)
    study, folder = study_of(result, code), result.store
    sources = list(intervals) if isinstance(intervals, list | tuple) else [intervals]
    if not sources:
        raise BootcoverError("There is no table of intervals to import.")
    with folder.locked("import", wait=True), one_blas_thread():
        result = _current(result)
        if any(scenario.truth_functions for scenario in study.scenarios):
            require_same_truth(folder, result.manifest, build_manifest(study, result.seed, 1), study)
        scenarios = list(zip(study.scenarios, result.manifest["scenarios"], strict=True))
        tagged = [_tagged(scenario, entry, result.seed) for scenario, entry in scenarios]
        answers = pd.concat([_read(source, tagged, method, reading or {}) for source in sources])
        merged = {
            name: _merged(result, name, own, replace) for name, own in answers.groupby("method", sort=False)
        }
        records = {}
        for name, own in merged.items():
            earlier = None if replace else result.manifest["imported"].get(name)
            about = description or (earlier["description"] if earlier else _origin(sources))
            records[name] = _store(folder, name, own, study.scenarios, tagged, result.seed) | {
                "description": about
            }
        return _with_imported(result, result.manifest["imported"] | records)


def remove_imported(result: StudyResult | PathLike, method: str) -> StudyResult:
    """Take an imported method out of a result's tables."""
    result = _current(result)
    with result.store.locked("import", wait=True):
        imported = _current(result).manifest["imported"]
        require_choice("imported method", method, imported)
        return _with_imported(result, {name: record for name, record in imported.items() if name != method})


def _current(result: StudyResult | PathLike) -> StudyResult:
    """As its folder is now. A study that has since been changed there is no longer known."""
    if not isinstance(result, StudyResult):
        return load_result(result)
    if (manifest := result.store.read_manifest()) is None:
        raise BootcoverError(f"{str(result.folder)!r} no longer holds the study.")
    is_same = manifest["scenarios"] == result.manifest["scenarios"] and manifest["seed"] == result.seed
    return StudyResult(result.store, manifest, result.study if is_same else None)


def _with_imported(result: StudyResult, imported: Manifest) -> StudyResult:
    with result.store.locked("folder", wait=True):
        result.store.write_manifest(_current(result).manifest | {"imported": imported})
        if (result := _current(result)).complete:
            result.write_tables()
    return result


def _tagged(scenario: Scenario, entry: Manifest, seed: int) -> Tagged:
    experiment = Experiment(scenario, seed)
    n_units: dict[str, int | None] = dict.fromkeys(experiment.estimands, 1)
    for target in experiment.setting.targets:
        is_fixed = experiment.has_one_design or target.fitted.by == ()
        n_units[target.name] = target.fitted.n_units if is_fixed else None
    return Tagged(scenario_tag(scenario, experiment, seed), entry, n_units)


def _origin(sources: list[Any]) -> str:
    names = [Path(source).name for source in sources if isinstance(source, str | os.PathLike)]
    return f"Imported from {names[0]}{' and other files' * (len(names) > 1)}." if names else "Imported."


def _read(
    source: Any, scenarios: list[Tagged], method: str | None, reading: Mapping[str, Any]
) -> pd.DataFrame:
    is_file = isinstance(source, str | os.PathLike)
    try:
        answers = identify(read_answers(source, reading), scenarios)
    except BootcoverError as error:
        is_named = not is_file or os.fspath(source) in str(error)
        raise BootcoverError(str(error) if is_named else f"{os.fspath(source)}: {error}") from None
    if method is not None and answers["method"].nunique() > 1:
        raise BootcoverError("The table's column `method` names several methods. Leave out the argument.")
    return answers if method is None else answers.assign(method=method)


def _merged(result: StudyResult, name: str, answers: pd.DataFrame, replace: bool) -> pd.DataFrame:
    """With the method's earlier answers. An answer may replace a failure, but not another answer."""
    if not isinstance(name, str) or not 0 < len(name) <= 200:
        raise BootcoverError("Name the method, with `method` or in a column of that name.")
    if name == FIT or name in result.manifest["methods"]:
        raise BootcoverError(f"The study already has a method {name!r}. Give the imported one another name.")
    answers = _distinct(
        answers[_STORED], "has two different answers. Are `target`, `level` and `unit` given?"
    )
    if replace or name not in result.manifest["imported"]:
        return answers
    path = _answers_path(result.store, result.manifest["imported"][name]["key"])
    try:
        earlier = pd.read_parquet(path)
    except (OSError, ValueError):
        raise BootcoverError(
            f"{str(path)!r} is damaged. Import all of {name!r} again, with `replace`."
        ) from None
    fault = f"has another answer from an earlier import of {name!r}. To discard all of those, use `replace`."
    return _distinct(pd.concat([earlier, answers]), fault)


def _distinct(answers: pd.DataFrame, fault: str) -> pd.DataFrame:
    answers = answers.reset_index(drop=True)
    is_answer = answers[["lower", "upper"]].notna().all(axis=1) | answers["p_value"].notna()
    answers = answers.assign(is_failure=~is_answer).sort_values([*KEYS, "is_failure"], kind="stable")
    is_repeat = answers.duplicated(KEYS).to_numpy()
    values = answers[["lower", "upper", "p_value"]].to_numpy()
    # A spreadsheet keeps 15 digits of a number, or as few as it shows.
    is_same = np.isclose(values, np.roll(values, 1, axis=0), rtol=1e-8, atol=0, equal_nan=True).all(axis=1)
    if (clashes := is_repeat & ~is_same & ~answers["is_failure"].to_numpy()).any():
        row = answers.iloc[clashes.argmax()]
        raise BootcoverError(f"The data set {dataset_id(row['tag'], row['dataset'])} {fault}")
    return answers.loc[~is_repeat, _STORED].reset_index(drop=True)


def _answers_path(folder: Folder, key: str) -> Path:
    return folder.path / "imported" / f"{key}.parquet"


def _store(
    folder: Folder,
    name: str,
    answers: pd.DataFrame,
    scenarios: list[Scenario],
    tagged: list[Tagged],
    seed: int,
) -> Manifest:
    """Score the answers under a key of their own. They count once the manifest has the record returned."""
    key = hashlib.sha256(pd.util.hash_pandas_object(answers).to_numpy().tobytes()).hexdigest()[:20]
    cell_keys: dict[str, list[str]] = {}
    by_tag = dict(list(answers.groupby("tag")))
    for scenario, (tag, entry, _) in zip(scenarios, tagged, strict=True):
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
    write_table(answers, _answers_path(folder, key))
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
