"""R's interval tools as methods of a study: R runs first on the study's data sets, and its draws are kept."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

from bootcover.errors import BootcoverError
from bootcover.intervals.task import Task
from bootcover.studies import Study, replay

PEERS = ("bootMer", "predictInterval")  # in the order of peers.R
SCRIPT = Path(__file__).with_suffix(".R")


def _digest(y: np.ndarray) -> str:
    """Draws are filed under their response, so they can never be scored on another data set."""
    return hashlib.sha256((np.round(y.astype(float), 6) + 0.0).tobytes()).hexdigest()[:20]


def _draws_path(cache: Path, y: np.ndarray, n_boot: int) -> Path:
    return cache / f"{_digest(y)}-{n_boot}.f32"


class Peer:
    def __init__(self, name: str, cache: Path) -> None:
        self.__name__, self.cache = name, cache

    def __call__(self, task: Task) -> np.ndarray:
        fitted = task.model.design.rows.table
        assert np.array_equal(task.newdata["x"], fitted["x"]), "R drew the fitted rows, in their order"
        draws = np.fromfile(_draws_path(self.cache, task.model.y, task.n_boot), dtype=np.float32)
        (target,) = set(task.labels["target"])
        draws = draws.reshape(len(PEERS), 2, task.n_boot, len(fitted))
        draws = draws[PEERS.index(self.__name__), ("existing", "new").index(target)].astype(float)
        return draws[~np.isnan(draws).any(axis=1)] @ np.eye(task.targets.n_units)[task.unit]


def run_r(study: Study, cache: Path) -> None:
    """Run R on those of the study's data sets whose draws are not yet in `cache`."""
    cache.mkdir(parents=True, exist_ok=True)
    spec, jobs = study.scenario().spec, []
    model = {"formula": spec.truth.formula, "family": spec.truth.family, "n_boot": spec.n_boot}
    for index in range(spec.n_datasets):
        table = replay(study, index).table
        y = table["y"].to_numpy()
        if not (out := _draws_path(cache, y, spec.n_boot)).exists():
            table.to_csv(path := out.with_suffix(".csv"), index=False)
            jobs.append({"path": path, "out": out, "seed": int(_digest(y)[:7], 16)} | model)
    if not jobs:
        return
    if not shutil.which("Rscript"):
        raise BootcoverError("The section `peers` needs Rscript, with lme4 and merTools. Name the others.")
    pd.DataFrame(jobs).to_csv(cache / "jobs.csv", index=False)
    subprocess.run(["Rscript", SCRIPT, cache / "jobs.csv"], check=True)
