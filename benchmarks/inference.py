"""How often do confidence intervals cover, how often do tests reject a true null, and how fast are they?

    python benchmarks/inference.py             all of it, in about ten minutes on one core
    python benchmarks/inference.py coverage    or `lme4`, or `speed`; those two need Rscript, with lme4

Each cell's results are kept in benchmarks/results/inference. Delete them to measure again.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from inference_trial.cells import CELLS, Cell

import bootcover as bc

HERE = Path(__file__).resolve().parent
OUT = HERE / "results" / "inference"
# The default interval and the tests have all the data sets, and the other methods the first third.
N_BOOT, N_TEST = 399, 99  # a 5% test is exact with 99
BOOTSTRAPS = ("percentile", "basic", "bca", "studentised")
LME4 = [  # the cell, their method, ours, and the data sets
    (0, "Wald", "wald", 400),
    (0, "profile", "profile", 100),
    (0, "boot", "percentile", 50),
    (1, "Wald", "wald", 200),
]
LME4_N_BOOT = 99


def holds(limits: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """A missing limit is a miss."""
    return (limits["lower"] <= truth) & (truth <= limits["upper"])


def outcomes(cell: Cell, dataset: int) -> Iterator[tuple[str, str, bool]]:
    """What was asked about, the method, and whether its interval held or its test rejected."""
    has_all_methods = dataset < cell.datasets / 3
    fit = partial(bc.fit, data=cell.table(dataset), family=cell.family, time=False)
    model, truth = fit(f"y ~ x + w + {cell.random}"), pd.Series(cell.truth)
    if cell.family == "gaussian" and not cell.slope_sd and has_all_methods:
        truth["icc"] = cell.sd**2 / (cell.sd**2 + 1)
    names = list(truth.index)
    tables = {"adjusted": model.confint(parameters=names)}
    if has_all_methods:
        replicates = bc.bootstrap(model, N_BOOT, seed=dataset, n_jobs=1)
        tables |= {method: model.confint(method=method, parameters=names) for method in ("profile", "wald")}
        tables |= {method: replicates.confint(method=method, parameters=names[:3]) for method in BOOTSTRAPS}
    for method, limits in tables.items():
        yield from ((name, method, held) for name, held in holds(limits, truth[limits.index]).items())
    simpler = " + (1 | g)" if cell.slope_sd else ""
    pairs = {
        "test of w": (fit(f"y ~ x + {cell.random}"), model),
        "test of a variance": (fit(f"flat ~ x + w{simpler}"), fit(f"flat ~ x + w + {cell.random}")),
    }
    for name, pair in pairs.items():
        test = bc.compare(*pair, n_boot=N_TEST, seed=dataset, n_jobs=1).table.iloc[1]
        yield from ((name, method, test[f"p_{method}"] <= 0.05) for method in ("chisq", "bootstrap"))


def measure(cell: Cell) -> pd.DataFrame:
    rows = []
    for dataset in range(cell.datasets):
        try:
            rows += [(dataset, *outcome) for outcome in outcomes(cell, dataset)]
        except bc.BootcoverError:
            rows.append((dataset, "refused", "", True))
    return pd.DataFrame(rows, columns=["dataset", "about", "method", "outcome"])


def kept(name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    path = OUT / f"{name}.csv"
    if not path.exists():
        OUT.mkdir(parents=True, exist_ok=True)
        make().to_csv(path, index=False)
    return pd.read_csv(path)


def run_lme4(job: str, cell: Cell, datasets: int, count: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        sets, out = Path(folder, "sets.csv"), Path(folder, "out.csv")
        pd.concat(cell.table(k).assign(dataset=k) for k in range(datasets)).to_csv(sets, index=False)
        script = HERE / "inference_trial" / "lme4.R"
        subprocess.run(["Rscript", script, job, sets, cell.family, str(count), out], check=True)
        return pd.read_csv(out)


def coverage() -> None:
    rows = pd.concat(
        kept(cell.name, partial(measure, cell)).assign(cell=cell.name, datasets=cell.datasets)
        for cell in CELLS
    )
    print("Data sets refused:", rows[rows["about"] == "refused"]["cell"].value_counts().to_dict())
    for about, part in rows[rows["about"] != "refused"].groupby("about", sort=False):
        table = part.pivot_table("outcome", "cell", "method", sort=False)
        if "adjusted" in table:
            shared = part[(part["method"] == "adjusted") & (part["dataset"] < part["datasets"] / 3)]
            table.insert(1, "on a third", shared.groupby("cell")["outcome"].mean())
        if about in ("w", "x"):  # the hull of two intervals that overlap holds where either does
            both = part[part["method"].isin(["adjusted", "studentised"])].groupby(["cell", "dataset"])[
                "outcome"
            ]
            table["auto"] = both.any()[both.size() == 2].groupby("cell").mean()
        print(f"\n{about}, %\n{(100 * table).round(1).to_string()}")


def lme4() -> None:
    """Beside our method of the same kind and our default, on the same data sets."""
    for place, method, own, datasets in LME4:
        cell = CELLS[place]
        limits = kept(f"lme4 {method}, {cell.name}", partial(run_lme4, method, cell, datasets, LME4_N_BOOT))
        held = holds(limits, limits["parameter"].map(cell.truth)).groupby(limits["parameter"]).mean()
        rows = kept(cell.name, partial(measure, cell))
        ours = rows[rows["dataset"] < datasets].pivot_table("outcome", "about", "method")
        table = held.to_frame(f"lme4 {method}").join(ours[[own, "adjusted"]])
        table["lme4 gave none"] = limits["lower"].isna().groupby(limits["parameter"]).mean()
        print(f"\n{cell.name}; {datasets} data sets, %\n{(100 * table).round(1).to_string()}")


def speed() -> None:
    for cell in (Cell("gaussian", 6), Cell("gaussian", 30), Cell("poisson", 30), Cell("binomial", 12)):
        fit = partial(bc.fit, data=cell.table(0), family=cell.family)
        pair = fit("y ~ x + (1 | g)"), fit("y ~ x + w + (1 | g)")
        seconds = []
        for seed in range(5):
            started = time.process_time()
            bc.compare(*pair, n_boot=1999, seed=seed, n_jobs=1)
            seconds.append((time.process_time() - started) / 1999)
        ours, theirs = sorted(seconds)[2], run_lme4("speed", cell, 1, 60)["seconds"].item()
        print(f"{cell.name}: {1e6 * ours:.1f} us; lme4 {1e3 * theirs:.1f} ms; {theirs / ours:.0f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, lme4, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    warnings.simplefilter("ignore")  # of refits with no maximum; a limit that was not found counts as a miss
    for name in [chosen] if chosen else parts:
        parts[name]()
