"""How time grows with the job, and the memory of the largest jobs."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import bootcover as bc
from timings.measure import print_table, seconds
from timings.predictions import intervals
from timings.synthetic import CROSSED, FLEETS, NESTED, fleets
from timings.workloads import Bench

_FORMULAS = {"single": FLEETS, "nested": NESTED, "crossed": CROSSED}
_BASE = {"clusters": 300, "rows_each": 10, "n_boot": 99}


def _times(formula: str, clusters: int, rows_each: int, n_boot: int) -> tuple[float, float | None]:
    """CPU seconds of a fit and, if there are replicates, of intervals for every fleet."""
    intervals(bc.fit(formula, fleets(90, 5, formula), family="poisson"), "fleet", 39)  # compiles
    fit = partial(bc.fit, formula, fleets(clusters, rows_each, formula), family="poisson")
    return seconds(fit), seconds(partial(intervals, fit(), "fleet", n_boot)) if n_boot else None


def growth(bench: Bench) -> None:
    rows = []
    for structure, formula in _FORMULAS.items():
        fit, predict = _times(formula, **_BASE)
        for what, size in _BASE.items():
            larger_fit, larger_predict = _times(formula, **_BASE | {what: 10 * size})
            row = {
                "factors": structure,
                "ten times the": what,
                "fit": 1e3 * larger_fit,
                "fit grew": larger_fit / fit,
            }
            rows.append(row | {"predict": 1e3 * larger_predict, "predict grew": larger_predict / predict})
    print_table(f"CPU ms of Poisson models, and their growth from {_BASE}.", rows)


def _times_and_peak(*job: str | int) -> tuple[float, float | None, float]:
    times = _times(*job)
    unit = 1 if sys.platform == "darwin" else 1024
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def large_jobs(bench: Bench) -> None:
    jobs = {
        "30,000 rows: 3,000 clusters in 100": (NESTED, 3000, 10, 0),
        "300,000 rows: 30,000 clusters in 1,000": (NESTED, 30_000, 10, 0),
        "100,000 clusters of 10 rows, 999 replicates": (FLEETS, 100_000, 10, 999),
    }
    rows = []
    for name, job in jobs.items():
        # A child of the fork server starts small; any other child would inherit this process's peak.
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            fit, predict, peak = pool.submit(_times_and_peak, *job).result()
        rows.append({"Poisson model": name, "fit": fit, "predict": predict, "peak MB": peak})
    print_table("CPU seconds, and the peak memory of a fresh process, table included.", rows)
    print(f"Ten times the nested model takes {rows[1]['fit'] / rows[0]['fit']:.1f} times as long to fit.")
