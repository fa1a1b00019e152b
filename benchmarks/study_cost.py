"""What a study costs beyond its simulations, refits and outcome draws; with two workers; and in memory.

python benchmarks/study_cost.py --cbpp PATH/cbpp.csv
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import bootcover as bc
from bootcover.blas import one_blas_thread
from bootcover.studies import EXAMPLES, replay

CBPP = Path(__file__).resolve().parent / "results/data/cbpp.csv"  # where speed.py exports it from R
ROUNDS = 3
REPLICATES = 400_000  # in each round of the cost benchmark


def tanks() -> bc.Study:
    return bc.Study.from_file(EXAMPLES["tanks"]).replace(methods="pivot", targets="existing")


def cbpp(path: Path) -> bc.Study:
    formula = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
    return bc.Study(
        seed=1, targets="existing", truth={"formula": formula, "family": "binomial", "data": path}
    )


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def bare_work(models: list[bc.Model], n_boot: int) -> None:
    """A simulation, a refit and an outcome draw for each replicate, and nothing else."""
    rng = np.random.default_rng(1)
    for model in models:
        responses, trials = bc.simulate(model, n_boot, seed=1), model.design.rows.trials
        bc.refit(model, responses, n_jobs=1)
        model.family.draw(rng, (responses + 0.5) / (trials + 1), trials, model.extras(model.design.rows))


def cost(name: str, study: bc.Study) -> None:
    """CPU time per replicate. The bare work is on the study's own first data sets."""
    models = [replay(study, index).model for index in range(50)]
    for n_boot in (199, 999, 1999):
        n_datasets = REPLICATES // n_boot
        options = {"n_boot": n_boot, "n_datasets": n_datasets, "n_jobs": 1, "progress": False}
        with one_blas_thread():
            rounds = [
                (seconds(bare_work, models, n_boot), seconds(bc.run_study, study, **options))
                for _ in range(ROUNDS)
            ]
        bare, whole = 1e6 * np.min(rounds, axis=0) / [len(models), n_datasets] / n_boot
        print(
            f"{name}, {n_boot} replicates: study {whole:.1f} us, bare {bare:.1f} us, ratio {whole / bare:.2f}"
        )


def peak_memory(n_datasets: int) -> float:
    """In MB. The cheapest method gives the most data sets to store for the time."""
    study = tanks().replace(methods="plugin", n_boot=39, n_truth=1)
    bc.run_study(study, n_datasets=n_datasets, n_jobs=1, progress=False)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory() -> None:
    for n_datasets in (25_000, 100_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peak = pool.submit(peak_memory, n_datasets).result()
        print(f"{n_datasets:,} data sets: peak memory {peak:.0f} MB", flush=True)


def workers(n_datasets: int) -> None:
    """Wall time, the workers' start-up included."""
    times = []
    for n_jobs in (1, 2):
        started = time.perf_counter()
        bc.run_study(tanks(), n_datasets=n_datasets, n_boot=999, n_jobs=n_jobs, progress=False)
        times.append(time.perf_counter() - started)
    one, two = times
    print(f"{n_datasets:,} data sets: one worker {one:.1f} s, two {two:.1f} s, ratio {one / two:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cost", "workers", "memory"])
    parser.add_argument("--cbpp", type=Path, default=CBPP, help="lme4's cbpp data, as CSV")
    parser.add_argument("--datasets", type=int, default=10_000, help="for the comparison of workers")
    arguments = parser.parse_args()
    bc.run_study(tanks(), n_datasets=2, n_jobs=1, progress=False)  # compiles
    # Memory goes first: on Linux a child's peak starts from its parent's.
    if arguments.only in (None, "memory"):
        memory()
    if arguments.only in (None, "cost"):
        cost("tanks", tanks())
        if arguments.cbpp.exists():
            cost("cbpp", cbpp(arguments.cbpp.resolve()))
        else:
            print("cbpp is left out: give --cbpp.")
    if arguments.only in (None, "workers"):
        workers(arguments.datasets)


if __name__ == "__main__":
    main()
