"""Do fits reach the highest peak of the likelihood, and do refits reach what a fresh fit does?

    python benchmarks/optima.py                          100 hard data sets for each structure
    python benchmarks/optima.py slope --datasets 300     the structures whose names have this word

Needs Rscript, with lme4 and glmmTMB. Exits with 1 if a fit is more than 0.01 below R's, or if 1% of a
structure's refits are that far below a fresh fit.
"""

import argparse
import contextlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from hard_fits.datasets import STRUCTURES, Dataset, make_dataset
from hard_fits.peers import r_logliks

import bootcover as bc

OUT = Path(__file__).resolve().parent / "results" / "optima"
SHORT, MOST_SHORT_REFITS = 0.01, 0.01
LARGEST_RESPONSE = 1e9  # a steep slope can simulate counts whose log-likelihood has no second decimal


def measure(dataset: Dataset, r_loglik: float, n_refits: int) -> dict[str, Any]:
    row = {"structure": dataset.structure, "seed": dataset.seed, "outcome": dataset.outcome, "R": r_loglik}
    try:
        model = dataset.fit()
    except bc.BootcoverError as error:
        return row | {"refused": str(error)}
    responses = bc.simulate(model, n_refits, seed=dataset.seed)
    responses = responses[np.abs(responses).max(axis=1) < LARGEST_RESPONSE]
    if not len(responses):
        return row | {"loglik": model.loglik}
    fresh = np.full(len(responses), np.nan)
    for index, y in enumerate(responses):
        with contextlib.suppress(bc.BootcoverError):  # such as a replicate with no events
            fresh[index] = model.fitter.fit(y).loglik
    started = time.process_time()
    refits = model.estimate.refit(responses)
    seconds, has_fit = time.process_time() - started, ~np.isnan(fresh)
    reached = (refits.loglik > fresh - SHORT) & (refits.failure == 0)
    counts = {"refits": has_fit.sum(), "short_refits": (has_fit & ~reached).sum(), "refit_seconds": seconds}
    return row | {"loglik": model.loglik} | counts


def summarise(rows: pd.DataFrame) -> pd.Series:
    gain = rows["loglik"] - rows["R"]
    return pd.Series(
        {
            "data sets": len(rows),
            "refused": rows["loglik"].isna().sum(),
            "R failed": rows["R"].isna().sum(),
            "below R": (gain < -SHORT).sum(),
            "above R": (gain > SHORT).sum(),
            "refits": rows["refits"].sum(),
            "% below fresh": 100 * rows["short_refits"].sum() / rows["refits"].sum(),
            "ms a refit": 1000 * rows["refit_seconds"].sum() / rows["refits"].sum(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--datasets", type=int, default=100)
    parser.add_argument("--refits", type=int, default=16, help="for each data set")
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    structures = [name for name in STRUCTURES if options.word in name]
    datasets = [make_dataset(name, seed) for name in structures for seed in range(options.datasets)]
    pairs = zip(datasets, r_logliks(datasets, options.out / "r"), strict=True)
    rows = pd.DataFrame([measure(dataset, r_loglik, options.refits) for dataset, r_loglik in pairs])
    rows.to_csv(options.out / "datasets.csv", index=False)
    table = rows.groupby("structure", sort=False).apply(summarise, include_groups=False)
    print(table.to_string(float_format="{:.4g}".format))
    raise SystemExit(int(table["below R"].any() or (table["% below fresh"] >= 100 * MOST_SHORT_REFITS).any()))


if __name__ == "__main__":
    main()
