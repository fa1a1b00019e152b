"""lme4 on the same data sets. It needs Rscript, with lme4."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bootcover as bc
from league_inference.cells import Cell
from league_inference.measuring import Outcome, time_per_replicate

N_BOOT, N_TIMED = 99, 60
_SCRIPT = Path(__file__).with_name("lme4.R")


def _run(job: str, cell: Cell, datasets: int, count: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        sets, out = Path(folder, "sets.csv"), Path(folder, "out.csv")
        pd.concat(cell.table(k).assign(dataset=k) for k in range(datasets)).to_csv(sets, index=False)
        subprocess.run(["Rscript", _SCRIPT, job, sets, cell.family, str(count), out], check=True)
        return pd.read_csv(out)


def intervals(method: str, cell: Cell, count: int) -> Iterator[Outcome]:
    """The outcome is NaN where lme4 gives no interval. Its Wald method never has one for an sd."""
    for dataset, name, lower, upper in _run(method, cell, count, N_BOOT).itertuples(index=False):
        if method != "Wald" or name == "w":
            held = lower <= cell.truth[name] <= upper
            yield dataset, name, method, np.nan if np.isnan([lower, upper]).any() else held


def seconds_per_replicate(cell: Cell) -> tuple[float, float]:
    """The CPU time of a test of `w`: ours, and then that of lme4's plain bootstrap."""
    pair = [
        bc.fit(f, cell.table(0), family=cell.family, quadrature=1) for f in ("y ~ x + (1 | g)", cell.formula)
    ]
    ours = time_per_replicate(partial(bc.compare, *pair))
    return ours, _run("speed", cell, 1, N_TIMED)["seconds"].item()
