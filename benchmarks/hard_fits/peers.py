"""R's log-likelihoods, each kept in a file so that R runs once for a data set."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pandas as pd

from hard_fits.datasets import Dataset

SCRIPT = Path(__file__).with_name("peers.R")


def r_logliks(datasets: list[Dataset], cache: Path) -> list[float]:
    cache.mkdir(parents=True, exist_ok=True)
    outs, jobs = [], []
    for dataset in datasets:
        text = dataset.table.to_csv(index=False)
        name = hashlib.sha256(f"{dataset.formula} {dataset.outcome} {text}".encode()).hexdigest()[:20]
        outs.append(out := cache / f"{name}.txt")
        if not out.exists():
            (path := out.with_suffix(".csv")).write_text(text)
            jobs.append({"path": path, "out": out, "formula": dataset.formula} | dataset.options)
    if jobs:
        if not shutil.which("Rscript"):
            raise SystemExit("This needs Rscript, with lme4 and glmmTMB.")
        pd.DataFrame(jobs).to_csv(cache / "jobs.csv", index=False)
        subprocess.run(["Rscript", SCRIPT, cache / "jobs.csv"], check=True)
    return [float(out.read_text()) for out in outs]
