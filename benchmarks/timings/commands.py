"""Start-up, and each verb through Python and through the command line."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bootcover as bc
from timings.measure import print_table, seconds
from timings.workloads import STANDARD, Bench, Workload

N_BOOT = 199
_STUDY = {"small": 10, "large": 200}  # data sets of the built-in study


def _command(*arguments: Any, budget: float = 0, **environment: str) -> float:
    """Elapsed seconds of a whole `bootcover` process."""
    command = [Path(sys.executable).with_name("bootcover"), *map(str, arguments)]
    run = partial(subprocess.run, command, env=os.environ | environment, capture_output=True, check=True)
    return seconds(run, budget, time.perf_counter)


def _model_arguments(bench: Bench, workload: Workload) -> list[Any]:
    return [bench.path(workload), "--formula", workload.formula, "--family", workload.family]


def start(bench: Bench) -> None:
    rows = [{"command": "--help", "elapsed s": _command("--help", budget=1)}]
    for name, workload, _ in bench.each(STANDARD, "cbpp"):
        arguments = ["predict", *_model_arguments(bench, workload), "--by", workload.by]
        with tempfile.TemporaryDirectory() as cache:
            for when in ("compiling", "compiled"):
                elapsed = _command(*arguments, NUMBA_CACHE_DIR=cache)
                rows.append({"command": f"predict on {name}, {when}", "elapsed s": elapsed})
    print_table("Whole processes.", rows)


def _both_ways(
    bench: Bench, workload: Workload, model: bc.Model, folder: Path
) -> dict[str, tuple[Any, list]]:
    """Each verb as a call, and as a command's arguments where it has one."""
    draws, fitted = {"n_boot": N_BOOT, "seed": 1}, _model_arguments(bench, workload)
    drawn = [*fitted, "--n-boot", N_BOOT, "--seed", 1]
    responses, prediction = (
        bc.simulate(model, N_BOOT, seed=1),
        bc.predict(model, by=workload.by, method="pivot", **draws),
    )
    table = prediction.intervals()
    observed = np.round(table["estimate"])
    table.assign(observed=observed).to_csv(folder / "intervals.csv", index=False)
    return {
        "fit": (lambda: str(workload.fit(fitted[0])), fitted),
        "simulate": (lambda: bc.simulate(model, N_BOOT, seed=1), []),
        "refit": (lambda: bc.refit(model, responses), []),
        "bootstrap": (lambda: bc.bootstrap(model, **draws).confint(), drawn),
        "predict": (
            lambda: bc.predict(model, by=workload.by, method="pivot", **draws).intervals(),
            [*drawn, "--by", workload.by, "--method", "pivot"],
        ),
        "score": (lambda: str(bc.score(table, observed)), [folder / "intervals.csv"]),
        "validate": (lambda: str(bc.validate(model, folds=5, **draws)), [*drawn, "--folds", 5]),
        "check": (lambda: str(bc.check(model, **draws)), drawn),
        "plot": (lambda: bc.plot(prediction).savefig(folder / "plot.png"), []),
    }


def _study_both_ways(n_datasets: int, folder: Path) -> tuple[float, float]:
    def call() -> None:
        bc.run_study(
            "tanks", out=tempfile.mkdtemp(dir=folder), n_datasets=n_datasets, n_boot=N_BOOT, progress=False
        )

    arguments = ["--out", tempfile.mkdtemp(dir=folder), "--n-datasets", n_datasets, "--n-boot", N_BOOT]
    return seconds(call, clock=time.perf_counter), _command("study", *arguments)


def verbs(bench: Bench) -> None:
    rows: dict[str, dict[str, Any]] = {}
    sizes = {"cbpp": "small", "fleets": "large"}
    with tempfile.TemporaryDirectory() as folder:
        for name, workload, model in bench.each(STANDARD, *sizes):
            size, times = sizes[name], {}
            for verb, (call, arguments) in _both_ways(bench, workload, model, Path(folder)).items():
                if size == "small":
                    call()  # imports on first use
                times[verb] = (
                    seconds(call, 0.1, time.perf_counter),
                    _command(verb, *arguments) if arguments else None,
                )
            times["study"] = _study_both_ways(_STUDY[size], Path(folder))
            for verb, (python, command) in times.items():
                rows.setdefault(verb, {"verb": verb}).update(
                    {f"{size}: Python": python, f"{size}: command": command}
                )
    caption = (
        f"Elapsed seconds on all cores, {N_BOOT} replicates. Small is cbpp (56 rows) and large is fleets\n"
        f"(20,000 rows); for the built-in study they are {_STUDY['small']} and {_STUDY['large']} data sets."
    )
    print_table(caption, list(rows.values()))
