"""What each use of numba's internals saves: the first call's CPU time, with all of them and without one."""

import os
import subprocess
import sys

from timings.measure import print_table
from timings.workloads import Bench

# Each is run, with `compiler` imported, before any kernel is defined.
_WITHOUT = {
    "nothing": "",
    "helpers left unoptimised": "del compiler._HelperLibrary._optimize_final_module",
    "helpers left without machine code": "del compiler._HelperLibrary._finalize_final_module",
    "one optimising pass": "del compiler._EntryLibrary._optimize_final_module",
    "no garbage collection": "compiler.gc.disable = lambda: None",
    "no reference counts": "del compiler._OPTIONS['_nrt']",
    "no wrappers": "del compiler._OPTIONS['no_cfunc_wrapper']; compiler._HELPER_OPTIONS.clear()",
}
_PROGRAM = """
import time
from bootcover.kernels import compiler
{change}
import bootcover as bc

table = bc.example("salamanders")
started = time.process_time()
model = bc.fit("mass ~ length + (1 | site)", table)
first_call = time.process_time() - started
responses = bc.simulate(model, 20_000, seed=1)
bc.refit(model, responses, n_jobs=1)
started = time.process_time()
bc.refit(model, responses, n_jobs=1)
print(first_call, (time.process_time() - started) / len(responses))
"""


def each_internal(bench: Bench) -> None:
    rows, environment = [], os.environ | {"BOOTCOVER_NO_CACHE": "1"}
    for name, change in _WITHOUT.items():
        command = [sys.executable, "-c", _PROGRAM.format(change=change)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        row: dict[str, object] = {"without": name, "first fit, s": "fails"}
        if not done.returncode:
            first_call, refit = map(float, done.stdout.split())
            row |= {"first fit, s": first_call, "a refit, µs": 1e6 * refit}
        rows.append(row)
    print_table("CPU time of a Gaussian fit that compiles, and of a refit afterwards.", rows)
