"""A dry run: what a study would do, and how long it would take."""

import math
import statistics
import time
from dataclasses import dataclass

import pandas as pd

from bootcover.blas import one_blas_thread
from bootcover.intervals.methods import count_refits
from bootcover.resampling.streams import resolve_seed
from bootcover.studies.running.batches import run_data_set
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.spec.study import Study

PILOT_SECONDS = 0.3
PILOT_DATASETS = 7


@dataclass(frozen=True, eq=False, repr=False)
class StudyPlan:
    """`table` has a row per scenario. `seconds` is on one core, and `coverage_se` an upper bound."""

    table: pd.DataFrame
    n_workers: int

    def __repr__(self) -> str:
        table, seconds = self.table, self.table["seconds"].sum()
        shown = pd.DataFrame(
            {
                "scenario": table["scenario"],
                "rows": table["rows"].map("{:,}".format),
                "data sets": table["n_datasets"].map("{:,}".format),
                "refits": table["n_refits"].map("{:,}".format),
                "time on one core": table["seconds"].map(_duration),
                "Monte Carlo error": table["coverage_se"].map(
                    lambda error: f"under {100 * error:.2g} points"
                ),
            }
        )
        lines = [
            f"{len(table):,} scenario(s) and {table['n_refits'].sum():,} refits.",
            f"Expected time: {_duration(seconds / self.n_workers)} on {self.n_workers} core(s) like these.",
            "The error is the worst case at the nominal level: a data set's intervals hit or miss together.",
        ]
        return "\n".join([shown.to_string(index=False), "", *lines])


def plan_study(study: Study, n_workers: int) -> StudyPlan:
    seed = resolve_seed(study.seed)
    with one_blas_thread():
        return StudyPlan(pd.DataFrame(_plan(scenario, seed) for scenario in study.scenarios), n_workers)


def _plan(scenario: Scenario, seed: int) -> dict[str, object]:
    spec, experiment = scenario.spec, Experiment(scenario, seed)
    quantities = {aim.fitted.quantity for aim in experiment.setting.targets}
    return {
        "scenario": scenario.name,
        "rows": len(experiment.setting.truth.design.rows),
        "n_datasets": spec.n_datasets,
        "n_refits": spec.n_datasets * count_refits(spec.methods, spec.n_boot, len(quantities)),
        "seconds": spec.n_datasets * _time_data_set(experiment),
        "coverage_se": max(math.sqrt(level * (1 - level) / spec.n_datasets) for level in spec.levels),
    }


def _time_data_set(experiment: Experiment) -> float:
    seconds: list[float] = []
    # The first may load or compile kernels, so it does not count.
    while len(seconds) <= PILOT_DATASETS and sum(seconds[1:]) < PILOT_SECONDS:
        started = time.perf_counter()
        run_data_set(experiment, len(seconds))
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"
