"""lme4 on the same data sets. It needs Rscript, with lme4."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import bootcover as bc
from league_inference.cells import Cell
from league_inference.measuring import Outcome

N_BOOT, N_TIMED = 99, 60
_SCRIPT = Path(__file__).with_name("lme4.R")


def _run(job: str, cell: Cell, datasets: int, count: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        sets, out = Path(folder, "sets.csv"), Path(folder, "out.csv")
        pd.concat(cell.table(k).assign(dataset=k) for k in range(datasets)).to_csv(sets, index=False)
        subprocess.run(["Rscript", _SCRIPT, job, sets, cell.family, str(count), out], check=True)
        return pd.read_csv(out)


def intervals(method: str, cell: Cell, count: int) -> Iterator[Outcome]:
    """Its Wald method has no interval for an sd."""
    for dataset, name, lower, upper in _run(method, cell, count, N_BOOT).itertuples(index=False):
        if method != "Wald" or name == "w":
            yield dataset, name, method, lower <= cell.truth[name] <= upper


def seconds_per_replicate(cell: Cell) -> tuple[float, float]:
    """The CPU time of a test of `w`: ours, and then that of lme4's plain bootstrap."""
    pair = [bc.fit(f, cell.table(0), family=cell.family) for f in ("y ~ x + (1 | g)", cell.formula)]
    ours = []
    for seed in range(5):
        started = time.process_time()
        bc.compare(*pair, n_boot=1999, seed=seed, n_jobs=1)
        ours.append((time.process_time() - started) / 1999)
    return float(np.median(ours)), _run("speed", cell, 1, N_TIMED)["seconds"].item()
