"""Whether a user's functions still give the results that a folder holds for them.

A method that does not is a new revision, with results of its own. Such a truth is another study.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bootcover.coverage.measures import SUMS
from bootcover.studies.results.cells import Cell, Manifest, cells_of
from bootcover.studies.results.checkpoints import VALUES, read_results
from bootcover.studies.results.folder import Folder
from bootcover.studies.running.batches import Batch, run_batch
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.running.growth import different_study
from bootcover.studies.spec.fingerprints import CODE, Fingerprint, fingerprint
from bootcover.studies.spec.methods import MethodSpec
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.spec.schema import MAX_DATASETS
from bootcover.studies.spec.study import Study

Variables = dict[str, Fingerprint]  # of each of the user's methods, by its identity

# In each scenario: so many data sets with an answer, and the first for each of so many causes of failure.
SPOT_CHECKS, SPOT_CHECKED_CAUSES = 2, 5
_TOLERANCE = 1e-6  # another processor rounds differently


class _Check(NamedTuple):
    """A stored data set, and the call that runs it again."""

    dataset: int
    stored: pa.Table
    run: Callable[[], pa.Table]
    is_spot_check: bool


def function_variables(study: Study) -> Variables:
    """Call this before any of the functions has run, which may alter its variables."""
    return {identity: fingerprint(method.function) for identity, method in _functions(study).items()}


def _functions(study: Study) -> dict[str, MethodSpec]:
    methods = [method for scenario in study.scenarios for method in scenario.spec.used_methods]
    return {method.identity: method for method in methods if method.function is not None}


def settle_revisions(
    folder: Folder, stored: Manifest | None, manifest: Manifest, study: Study, variables: Variables
) -> Manifest:
    """The manifest, with each function's key now that of the revision whose results it gives."""
    revisions = deepcopy(stored["functions"]) if stored else []
    keys: dict[str, str] = {}
    for identity, method in _functions(study).items():
        namesakes = [revision for revision in revisions if revision["name"] == method.name]
        free = [revision for revision in reversed(namesakes) if revision["key"] not in keys.values()]
        for revision in sorted(free, key=lambda revision: revision["variables"] != variables[identity]):
            checks = _method_checks(
                folder, _with_keys(manifest, {identity: revision["key"]}), study, revision["key"]
            )
            if _is_unchanged(method.function, revision["variables"], checks):
                break
        else:
            revisions.append(revision := {"name": method.name, "key": f"{method.name} #{len(namesakes) + 1}"})
        revision["variables"], keys[identity] = variables[identity], revision["key"]
    return _with_keys(manifest, keys) | {"functions": revisions}


def _with_keys(manifest: Manifest, keys: dict[str, str]) -> Manifest:
    def renamed(estimand: Manifest) -> Manifest:
        return estimand | {"methods": {name: keys.get(key, key) for name, key in estimand["methods"].items()}}

    entries = [
        entry | {"estimands": list(map(renamed, entry["estimands"]))} for entry in manifest["scenarios"]
    ]
    return manifest | {"scenarios": entries}


def _is_unchanged(function: object, recorded: Fingerprint, checks: Iterator[_Check]) -> bool:
    """Runs a few stored data sets again; or all of them, if a variable that the method reads has changed."""
    before, has_results = fingerprint(function), False
    changed = {name for name in before | recorded if before.get(name) != recorded.get(name)}
    if any(name.endswith(CODE) and name in before and name in recorded for name in changed):
        return False
    for check in checks:
        if not (changed or check.is_spot_check):
            continue
        again = check.run()
        is_same = _agree(check.stored, again)
        if not is_same and _agree(again, check.run()):
            return False
        if changed:  # what the method itself writes to, such as a count of its calls, is no setting
            after = fingerprint(function)
            changed = {name for name in changed if after.get(name) == before.get(name)}
        if not is_same:  # it has random numbers of its own, so only its variables can tell
            return not changed
        has_results = True
    return has_results or not changed


def _method_checks(folder: Folder, manifest: Manifest, study: Study, key: str) -> Iterator[_Check]:
    for entry, scenario in zip(manifest["scenarios"], study.scenarios, strict=True):
        names = {name for each in entry["estimands"] for name, own in each["methods"].items() if own == key}
        cells = [cell for cell in cells_of(entry) if cell.method in names]
        yield from _checks(folder, scenario, manifest["seed"], cells, _run_again)


def _checks(
    folder: Folder, scenario: Scenario, seed: int, cells: Sequence[Cell], run: Callable[..., pa.Table]
) -> Iterator[_Check]:
    if not (stored := folder.stored(scenario.key, range(MAX_DATASETS), cells)):
        return
    experiment, n_answered = Experiment(scenario, seed), 0
    causes: set[frozenset[str]] = set()
    for index, rows, failures in _by_dataset(read_results(stored, cells, MAX_DATASETS)):
        if failures:
            is_spot_check = failures not in causes and len(causes) < SPOT_CHECKED_CAUSES
            causes.update([failures] if is_spot_check else [])
        else:
            is_spot_check, n_answered = n_answered < SPOT_CHECKS, n_answered + 1
        yield _Check(index, rows, partial(run, experiment, cells, index, rows), is_spot_check)


def _by_dataset(tables: Iterator[pa.Table]) -> Iterator[tuple[int, pa.Table, frozenset[str]]]:
    """Each data set's number, rows and causes of failure. A method that does not apply has not failed."""
    for table in tables:
        causes = pc.if_else(table["not_applicable"], "", table["failure"]).to_pylist()
        indices, starts = np.unique(table["dataset"], return_index=True)
        for index, (start, stop) in zip(indices.tolist(), pairwise([*starts, len(table)]), strict=True):
            yield index, table[start:stop], frozenset(causes[start:stop]) - {""}


def _run_again(experiment: Experiment, cells: Sequence[Cell], index: int, stored: pa.Table) -> pa.Table:
    held = tuple(cells[place] for place in pc.unique(stored["cell"]).to_pylist())
    return run_batch(Batch("", experiment, range(index, index + 1), held)).table


def _agree(one: pa.Table, other: pa.Table, names: Sequence[str] = (*SUMS, *VALUES)) -> bool:
    return len(one) == len(other) and all(
        np.allclose(one[name], other[name], rtol=_TOLERANCE, atol=0, equal_nan=True) for name in names
    )


def require_same_truth(folder: Folder, stored: Manifest, manifest: Manifest, study: Study) -> None:
    """Draws a few stored data sets again; or all of them, if the function or its variables have changed."""
    earlier = {entry["key"]: entry for entry in stored["scenarios"]}
    for entry, scenario in zip(manifest["scenarios"], study.scenarios, strict=True):
        if not scenario.truth_functions or scenario.key not in earlier:
            continue
        has_changed = earlier[scenario.key].get("truth_variables") != entry["truth_variables"]
        cells = {cell.key: cell for cell in (*cells_of(earlier[scenario.key]), *cells_of(entry))}
        draw_again = partial(_draw_again, {cell.key for cell in cells_of(entry) if cell.is_estimate})
        for check in _checks(folder, scenario, manifest["seed"], list(cells.values()), draw_again):
            is_checked = has_changed or check.is_spot_check
            if is_checked and not _agree(check.stored, check.run(), ("checksum", "true")):
                raise different_study(
                    folder,
                    f"its truth no longer gives data set {check.dataset} of {scenario.name!r}, so it has "
                    "changed, or draws from a generator of its own",
                )


def _draw_again(
    estimates: set[str], experiment: Experiment, cells: Sequence[Cell], index: int, stored: pa.Table
) -> pa.Table:
    """The stored rows' checksum and true values, as they now come out. It fits nothing."""
    own = [cells[place] for place in stored["cell"].to_pylist()]
    evaluation = experiment.draw(
        index, [(cell.estimand, cell.method) for cell in own if cell.key in estimates]
    )[0]
    true = stored["true"].to_numpy().copy()
    for row, cell in enumerate(own):
        if cell.key in estimates and not np.isnan(true[row]):
            value: Any = evaluation.true_values.get(cell.estimand)
            true[row] = np.nan if value is None else value.draws.mean()
    return pa.table({"checksum": np.full(len(own), evaluation.checksum), "true": true})
