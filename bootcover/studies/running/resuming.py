"""Whether a user's methods still give the results that a folder holds for them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bootcover.blas import one_blas_thread
from bootcover.coverage.measures import SUMS
from bootcover.errors import BootcoverError
from bootcover.intervals.methods import method_name
from bootcover.intervals.task import Method
from bootcover.studies.results.folder import Folder, Manifest
from bootcover.studies.running.batches import run_batch
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.fingerprints import Fingerprint, fingerprint
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.spec.schema import MAX_DATASETS

SPOT_CHECKS = 2  # data sets on which the method gave intervals
_MOST_TRIED = 20
_TOLERANCE = 1e-6  # another processor rounds differently


def require_same_methods(folder: Folder, stored: Manifest, scenarios: list[Scenario]) -> None:
    entries = {entry["key"]: entry for entry in stored["scenarios"]}
    for scenario in (scenario for scenario in scenarios if scenario.key in entries):
        for method in filter(callable, scenario.spec.methods):
            name = method_name(method)
            recorded = entries[scenario.key].get("fingerprints", {}).get(name, {})
            alone = replace(scenario, spec=scenario.spec.model_copy(update={"methods": [method]}))
            with one_blas_thread():
                reason = _change(
                    method, Experiment(alone, stored["seed"]), _results(folder, scenario, name), recorded
                )
            if reason:
                raise BootcoverError(
                    f"{str(folder.path)!r} holds a different study: the method {name!r} has changed, as "
                    f"{reason} in {scenario.name!r}. Choose another folder."
                )


def _change(
    method: Method, experiment: Experiment, results: Iterator[tuple[int, pa.Table]], recorded: Fingerprint
) -> str | None:
    """Runs a few stored data sets again; or all of them, if a variable that the method reads has changed."""
    before, n_scored = fingerprint(method), 0
    changed = {name for name in before if recorded.get(name, before[name]) != before[name]}
    for n_tried, (index, stored) in enumerate(results, 1):
        task = ("", experiment, range(index, index + 1))
        again = run_batch(task).table
        same = _agree(stored, again)
        if not same and _agree(again, run_batch(task).table):
            return f"it no longer gives the stored result for data set {index}"
        if changed:  # what the method itself writes to, such as a count of its calls, is no setting
            after = fingerprint(method)
            changed = {name for name in changed if after.get(name) == before[name]}
        if not same:  # it has random numbers of its own, so only its variables can tell
            return f"{min(changed).removeprefix('method.')!r} differs" if changed else None
        n_scored += "" in stored["failure"].to_pylist()
        if not changed and (n_scored >= SPOT_CHECKS or n_tried >= _MOST_TRIED):
            break
    return None


def _results(folder: Folder, scenario: Scenario, method: str) -> Iterator[tuple[int, pa.Table]]:
    for table in folder.read(scenario.key, folder.stored(scenario.key, range(MAX_DATASETS)), MAX_DATASETS):
        own = table.filter(pc.field("method") == method)
        for index in pc.unique(own["dataset"]).to_pylist():
            yield index, own.filter(pc.field("dataset") == index)


def _agree(one: pa.Table, other: pa.Table) -> bool:
    return len(one) == len(other) and all(
        np.allclose(one[name], other[name], rtol=_TOLERANCE, atol=0, equal_nan=True)
        for name in (*SUMS, "example_lower", "example_upper")
    )
