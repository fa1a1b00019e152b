"""lme4, or glmmTMB for the models that it lacks, run in one R process for a batch of workloads."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bootcover.arrays import Floats
from timings.peers import Run
from timings.workloads import Bench, Workload


def run_lme4(bench: Bench, jobs: dict[str, tuple[Workload, Floats | None]], budget: float) -> dict[str, Run]:
    """`refit` on each job's responses, or `bootMer` where it has none. Empty without R."""
    with tempfile.TemporaryDirectory() as folder:
        described = {}
        for name, (workload, responses) in jobs.items():
            described[name] = asdict(workload) | {"data": str(bench.path(workload)), "budget": budget}
            if responses is not None:
                described[name]["responses"] = f"{folder}/{name}.csv"
                np.savetxt(described[name]["responses"], responses, "%.17g", ",")
        Path(folder, "jobs.json").write_text(json.dumps(described))
        output = bench.run_r(Path(__file__).with_suffix(".R"), Path(folder, "jobs.json")) if jobs else None
    results = json.loads(output or "{}")
    return {
        name: Run(run["peer"], run["seconds"], np.array(run["loglik"], float))
        for name, run in results.items()
    }
