"""A whole prediction against its parts and against bootMer, and what a second worker adds."""

import time
from functools import partial

import numpy as np

import bootcover as bc
from timings.lme4 import run_lme4
from timings.measure import print_mean_ratio, print_table, seconds
from timings.workloads import STANDARD, Bench

N_BOOT = 1999


def intervals(model: bc.Model, by: str, n_boot: int = N_BOOT, n_jobs: int = 1) -> None:
    bc.predict(model, by=by, method="pivot", n_boot=n_boot, seed=1, n_jobs=n_jobs).intervals(0.95)


def _draw_outcomes(model: bc.Model) -> None:
    """An outcome for every row of every replicate, at the fixed effects."""
    rows, rng = model.design.rows, np.random.default_rng(1)
    mean = model.family.inverse_link(rows.x @ model.coef.to_numpy() + rows.offset)
    for block in np.array_split(np.arange(N_BOOT), 1 + N_BOOT * len(rows) // 2**18):
        model.family.draw(rng, np.tile(mean, (len(block), 1)), rows.trials, model.extras(rows))


def predict(bench: Bench) -> None:
    rows, jobs = {}, {}
    for name, workload, model in bench.each(STANDARD):
        intervals(model, workload.by, 39)
        whole = seconds(partial(intervals, model, workload.by))
        refits = seconds(partial(bc.bootstrap, model, N_BOOT, seed=1, n_jobs=1))
        draws = seconds(partial(_draw_outcomes, model), 0.1)
        rows[name] = {"workload": name, "predict": 1e3 * whole, "simulate and refit": 1e3 * refits}
        rows[name] |= {"outcome draws": 1e3 * draws, "predict / parts": whole / (refits + draws)}
        jobs[name] = workload, None
    speedups = {}
    for name, run in run_lme4(bench, jobs, 0.5).items():
        speedups[name] = 1e3 * run.seconds * N_BOOT / rows[name]["predict"]
        rows[name] |= {
            "bootMer, each": 1e3 * run.seconds,
            "timed on": len(run.loglik),
            "ratio": speedups[name],
        }
    caption = f"CPU ms for {N_BOOT:,} replicates on one thread; bootMer, in its defaults, per replicate."
    print_table(caption, list(rows.values()))
    generalised = {name: ratio for name, ratio in speedups.items() if STANDARD[name].family != "gaussian"}
    print_mean_ratio("GLMMs against bootMer", generalised)


def workers(bench: Bench) -> None:
    replicates = {
        "cbpp": (199, N_BOOT),
        "sleepstudy": (199, N_BOOT),
        "contraception": (9999,),
        "fleets": (N_BOOT,),
    }
    rows = []
    for name, workload, model in bench.each(STANDARD, *replicates):
        intervals(model, workload.by, 39)
        verbs = {
            "bootstrap": partial(bc.bootstrap, model, seed=1),
            "predict": partial(intervals, model, workload.by),
        }
        for n_boot in replicates[name]:
            for verb, job in verbs.items():
                one, two = (seconds(partial(job, n_boot, n_jobs=n), clock=time.perf_counter) for n in (1, 2))
                times = {"one worker": 1e3 * one, "two": 1e3 * two, "speed-up": one / two}
                rows.append({"workload": name, "verb": verb, "replicates": n_boot} | times)
    print_table("Elapsed ms. This needs two idle cores.", rows)
